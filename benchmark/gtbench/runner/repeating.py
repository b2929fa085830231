"""Recorded runs made again from their records alone: what each chose is trained once."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from gtbench._machine import describe_machine
from gtbench._messages import GtbenchError, notice, plural
from gtbench._names import file_and_class
from gtbench.data.cache import Arrays, keep, stored
from gtbench.data.catalog import Dataset
from gtbench.data.shared import GraphReference
from gtbench.model.registry import Registry
from gtbench.request import Request
from gtbench.runner.dispatch import run_jobs
from gtbench.runner.executors import open_executor
from gtbench.runner.job import Job, Outcome
from gtbench.runner.plan import describe
from gtbench.store.record import Run
from gtbench.store.store import Store


@dataclass
class Repeater:
    request: Request
    store: Store
    datasets: Mapping[str, Dataset]

    def __post_init__(self) -> None:
        self._registry = Registry.discover(self.request.selection.plugins)
        for wanted in self.request.selection.models or ():
            if not isinstance(wanted, str):
                self._registry.add_class(wanted)
            elif file_and_class(wanted):
                self._registry.add_typed(wanted)

    def obstacle(self, run: Run) -> str:
        """Why it cannot be made again; empty if it can."""
        conditions, name = run.cell.conditions, run.cell.dataset.name
        entry = self._registry.entries.get(conditions.model)
        if entry is None or describe(entry, self.store).revision != conditions.revision:
            return f"{conditions.model}: its code has changed since the record, or needs --plugin or FILE.py:Class"
        if name not in self.datasets or self.datasets[name].content_hash != conditions.graph:
            return f"{conditions.model} on {name}: that graph has changed, or needs its path in --datasets"
        return ""

    def repeat(self, runs: Sequence[Run]) -> Iterator[tuple[Run, Outcome]]:
        """As they finish."""
        jobs = [self._job(run) for run in runs]
        waiting, owners = iter(jobs), dict(zip(map(id, jobs), runs, strict=True))
        with closing(open_executor(self.request.resources)) as executor:
            for job, outcome in run_jobs(executor, lambda _: next(waiting, None)):
                yield owners[id(job)], outcome

    def _job(self, run: Run) -> Job:
        graph = GraphReference.of(self.datasets[run.cell.dataset.name].graph_for(run.cell.split))
        return Job(
            run.cell, run.number, self._registry.entries[run.cell.conditions.model].sealed, graph, run.fit.config
        )


def predictions_for(
    runs: Sequence[Run], request: Request, store: Store, datasets: Mapping[str, Dataset]
) -> list[Arrays]:
    """From the store. A run that was recorded without them is made again, once on each machine."""

    def known(run: Run) -> Arrays | None:
        return store.predictions(run) or stored("predictions", [run.fit.key, describe_machine()])

    if lacking := [run for run in runs if not known(run)]:
        repeater = Repeater(request, store, datasets)
        if obstacle := next(filter(None, map(repeater.obstacle, lacking)), ""):
            raise GtbenchError(f"the store has no predictions for {obstacle}")
        notice(f"{plural(len(lacking), 'run')} were recorded without predictions. What each chose is trained once more")
        for run, outcome in repeater.repeat(lacking):
            if not outcome.predictions:
                raise GtbenchError(f"{run.cell.label} failed: {outcome.run.fit.error}")
            keep("predictions", [run.fit.key, describe_machine()], outcome.predictions)
    return [known(run) or {} for run in runs]
