"""Hands the missing fits to the workers, and keeps each record as it comes back."""

import subprocess
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from functools import cache

from gtbench._files import PACKAGE
from gtbench._messages import GtbenchError
from gtbench.data.graph import GraphData
from gtbench.experiment.executors import Executor
from gtbench.experiment.plan import Plan
from gtbench.experiment.task import Task
from gtbench.records.cell import Cell, Progress, Record
from gtbench.records.store import Store

_POLL_SECONDS = 2  # how soon a cluster's new workers are noticed


def standing_records(store: Store, retry_failed: bool) -> Mapping[str, Record]:
    """The records that need not be made again."""
    if not retry_failed:
        return store.records
    return {key: record for key, record in store.records.items() if record["status"] != "failed"}


def run_tasks(executor: Executor, next_task: Callable[[set[str]], tuple[Task, GraphData] | None]) -> Iterator[Record]:
    """Keep the workers busy, and yield records as they finish. `next_task` gets the keys that are in flight."""
    running: dict[Future, tuple[Task, GraphData]] = {}
    retried: set[str] = set()
    while True:
        slots = executor.slots()
        while len(running) < slots and (work := next_task({task.key for task, _ in running.values()})):
            running[executor.submit(*work)] = work
        if not running:
            return
        # One at a time, so that a retry never finds its slot taken by another finished task's.
        for future in list(wait(running, _POLL_SECONDS, FIRST_COMPLETED).done)[:1]:
            task, data = running.pop(future)
            try:
                record = future.result()
            except CancelledError:
                raise GtbenchError("the cluster cancelled the work. Finished work is kept") from None
            except executor.lost:
                if task.key not in retried:
                    retried.add(task.key)
                    running[executor.submit(task, data)] = (task, data)
                    continue
                record = task.record("failed", error="its worker died twice: a crash, or too little memory")
            yield record


def fill(plan: Plan, cells: list[Cell], store: Store, executor: Executor) -> Iterator[tuple[Progress, Record]]:
    """Train what `cells` lack, earlier cells first. A cell's trials run in order; all else is parallel."""
    fresh: dict[str, Record] = {}
    records = ChainMap(fresh, standing_records(store, plan.options.retry_failed))  # type: ignore[arg-type]
    waiting, owners = list(cells), {}

    def next_task(in_flight: set[str]) -> tuple[Task, GraphData] | None:
        for cell in list(waiting):
            store.refresh(cell.dataset, cell.split, cell.model)
            progress = cell.progress(records)
            if not progress.missing:
                waiting.remove(cell)
            elif task := _next_of(plan, progress, in_flight):
                owners[task.key] = cell
                return task, plan.selection.datasets[cell.dataset].graph
        return None

    for record in run_tasks(executor, next_task):
        record.setdefault("provenance", {})["commit"] = _commit()
        store.add(record)
        fresh[record["key"]] = store.records[record["key"]]
        yield owners[record["key"]].progress(records), record


def _next_of(plan: Plan, progress: Progress, in_flight: set[str]) -> Task | None:
    cell, trials = progress.cell, progress.trials
    where = (plan.selection.registry.entries[cell.model], cell.dataset, cell.conditions)
    if progress.config is None:
        if (key := cell.trial_key(trials)) in in_flight:
            return None
        search = plan.searches[cell.search]
        config = search.next_config(cell, trials)._values()
        return Task(key, "trial", len(trials), *where, config, cell.search, search.prune_below(trials))
    done = {run["number"] for run in progress.runs}
    for number in range(cell.runs):
        if number not in done and (key := cell.run_key(progress.config, number)) not in in_flight:
            return Task(key, "run", number, *where, progress.config)
    return None


@cache
def _commit() -> str | None:
    """The checkout's commit; None for an installed package."""
    checkout = PACKAGE.parents[1]
    if not (checkout / ".git").exists():
        return None
    try:
        command = ["git", "rev-parse", "--short=12", "HEAD"]
        return subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=False).stdout.strip() or None
    except OSError:
        return None
