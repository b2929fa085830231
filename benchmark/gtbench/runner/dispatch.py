"""Hands the missing fits to an executor, and keeps each record as it comes back."""

import subprocess
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from functools import cache
from importlib.metadata import version

from msgspec.structs import replace

from gtbench._files import PACKAGE
from gtbench._messages import GtbenchError
from gtbench.model.config import BareConfig
from gtbench.runner.executors import Executor
from gtbench.runner.fit import Fit, Result
from gtbench.runner.plan import Plan
from gtbench.runner.tuner import bars, next_cohort, sampler_seed
from gtbench.store.cell import Cell, Progress
from gtbench.store.record import Environment, Record

_POLL_SECONDS = 2  # how soon a cluster's new workers are noticed


def run_fits(executor: Executor, next_fit: Callable[[set[str]], Fit | None]) -> Iterator[Result]:
    """Keep the workers busy, and yield results as they finish. `next_fit` gets the keys that are in flight."""
    running: dict[Future, Fit] = {}
    retried: set[str] = set()
    while True:
        slots = executor.slots()
        while len(running) < slots and (fit := next_fit({fit.key for fit in running.values()})):
            running[executor.submit(fit)] = fit
        if not running:
            return
        # One at a time, so that a retry never finds its slot taken by another finished fit's.
        for future in list(wait(running, _POLL_SECONDS, FIRST_COMPLETED).done)[:1]:
            fit = running.pop(future)
            try:
                result = future.result()
            except CancelledError:
                raise GtbenchError("the cluster cancelled the work. Finished work is kept") from None
            except executor.lost:
                if fit.key not in retried:
                    retried.add(fit.key)
                    running[executor.submit(fit)] = fit
                    continue
                result = fit.failed("its worker died twice: a crash, or too little memory", Environment(machine=""))
            yield result


class Dispatcher:
    """Trains what cells lack, earlier cells first. A cell's cohorts run in order, and all else is parallel."""

    def __init__(self, plan: Plan, executor: Executor) -> None:
        self._plan, self._executor = plan, executor
        self._fresh: dict[str, Sequence[Record]] = {}  # so that a fit that fails again is not retried again
        self.records = ChainMap(self._fresh, plan.store.standing(plan.request.retry_failed))  # type: ignore[arg-type]
        self._owners: dict[str, Cell] = {}
        self._drawn: dict[str, BareConfig] = {}

    def fill(self, cells: list[Cell]) -> Iterator[tuple[Progress, Record]]:
        store, waiting = self._plan.store, list(cells)

        def next_fit(in_flight: set[str]) -> Fit | None:
            for cell in list(waiting):
                store.refresh(cell)
                progress = cell.progress(self.records)
                if not progress.missing:
                    waiting.remove(cell)
                elif fit := self._next_of(progress, in_flight):
                    self._owners[fit.key] = cell
                    return fit
            return None

        for result in run_fits(self._executor, next_fit):
            versions = result.environment.versions | _own_versions()
            environment = replace(result.environment, versions=versions)
            record, cell = replace(result.record, environment=environment.name), self._owners.pop(result.record.key)
            store.add(cell, record, environment)
            self._fresh[record.key] = store.records[record.key]
            yield cell.progress(self.records), record

    def _next_of(self, progress: Progress, in_flight: set[str]) -> Fit | None:
        plan, cell, earlier = self._plan, progress.cell, progress.trials[: progress.settled]
        cohort = cell.cohort_keys(earlier)
        keys = cohort if progress.config is None else {n: cell.run_key(progress.config, n) for n in range(cell.runs)}
        number = next((n for n, key in keys.items() if key not in in_flight and key not in self.records), None)
        if number is None:
            return None
        data, key = plan.roster.datasets[cell.dataset].graph_for(cell.split), keys[number]
        where = (plan.roster.registry.entries[cell.model], self._executor.share(data), cell.conditions)
        if progress.config is not None:
            return Fit(key, "run", number, *where, progress.config, label=cell.label)
        if key not in self._drawn:
            seed = sampler_seed(cell.model, cell.split, data)
            configs = next_cohort(plan.protocol.tuner, plan.searches[cell.search], earlier, seed)
            self._drawn |= dict(zip(cohort.values(), configs, strict=False))
        config, rungs = self._drawn[key]._values(), bars(plan.protocol.tuner, earlier)
        return Fit(key, "trial", number, *where, config, rungs, label=cell.label)


@cache
def _own_versions() -> dict[str, str]:
    """What the command knows and a worker may not: the sampler that drew, and the checkout's commit."""
    versions, checkout = {"optuna": version("optuna")}, PACKAGE.parents[1]
    if (checkout / ".git").exists():
        try:
            command = ["git", "rev-parse", "--short=12", "HEAD"]
            commit = subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=False).stdout.strip()
        except OSError:
            commit = ""
        versions |= {"commit": commit} if commit else {}
    return versions
