"""Completes a plan: says what is missing, loads the graphs, and trains with a progress bar."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace
from rich.console import Console
from rich.progress import BarColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.progress import Progress as ProgressBar

from gtbench._messages import notice, plural
from gtbench.data.download import UnavailableError
from gtbench.data.splits import evaluation_split, tell_of_small_classes
from gtbench.request import keep_scratch_out_of_git
from gtbench.runner.dispatch import Dispatcher
from gtbench.runner.estimate import Estimator, duration
from gtbench.runner.executors import open_executor, worker_devices
from gtbench.runner.plan import Plan
from gtbench.store.cell import Cell, Progress, Records
from gtbench.store.record import Failure, Record


class Lack(NamedTuple):
    """What an unfinished cell adds."""

    cell: Cell
    fits: int
    seconds_a_fit: float


Missing = list[Lack]


def missing_fits(cells: list[Cell], records: Records) -> list[tuple[Cell, int]]:
    """Variants that are equal share their runs, and count once."""
    seen: set[str] = set()
    missing = []
    for cell in cells:
        progress = cell.progress(records)
        if (count := progress.missing) and progress.config is not None:
            keys = {cell.run_key(progress.config, number) for number in range(cell.runs)}
            count = len([key for key in keys - seen if key not in records])
            seen |= keys
        if count:
            missing.append((cell, count))
    return missing


def announce(plan: Plan, in_detail: bool = False, tuning_only: bool = False) -> Missing:
    """Print the plan and the time that it will take."""
    cells = [replace(cell, runs=0) for cell in plan.cells] if tuning_only else plan.cells
    missing = _feasible(plan, missing_fits(cells, plan.store.standing(plan.request.retry_failed)))
    workers = len(worker_devices(plan.request.resources))
    counts = (len(plan.roster.models), "model"), (len(plan.roster.datasets), "dataset"), (len(plan.cells), "cell")
    print(f"Plan ({plan.protocol.label}): {', '.join(plural(*count) for count in counts)}.")
    if not missing:
        print("Nothing to train.", flush=True)
        return missing
    fits, seconds = Counter[str](), dict[str, float]()
    for cell, count, seconds_a_fit in missing:
        label = cell.label.partition(":")[0] if cell.study else cell.label
        fits[label] += count
        seconds[label] = seconds.get(label, 0) + count * seconds_a_fit
    for label in fits if in_detail else ():
        print(f"  {label}: {plural(fits[label], 'fit')}, about {duration(seconds[label])}")
    total = sum(seconds.values())
    local = f"{duration(total / workers)} on {plural(workers, 'worker')}"
    time = f"{duration(total)} of worker time" if plan.request.resources.scheduler else local
    print(f"To train: {plural(fits.total(), 'fit')}, about {time}.", flush=True)
    return missing


def complete(plan: Plan, tuning_only: bool = False) -> list[Progress]:
    """Train what is missing, and return the plan's cells that hold a failure."""
    missing = _with_data(plan, announce(plan, tuning_only=tuning_only))
    keep_scratch_out_of_git(plan.store.home)
    plan.store.describe(plan.descriptions())
    if missing:
        with closing(open_executor(plan.request.resources)) as executor:
            finished = _train(plan, [lack.cell for lack in missing], Dispatcher(plan, executor))
            _show_progress(missing, finished, with_bar=plan.request.resources.jobs != 0)  # it would hide a debugger
    return [progress for cell in plan.cells if (progress := cell.progress(plan.store.records)).failures]


def _train(plan: Plan, cells: list[Cell], dispatcher: Dispatcher) -> Iterator[tuple[Progress, Record]]:
    yield from dispatcher.fill([cell for cell in cells if not cell.awaits_base])
    if waiting := {cell.label for cell in cells if cell.awaits_base}:
        plan.lay_out(dispatcher.records)
        plan.store.describe(plan.descriptions())
        yield from dispatcher.fill([cell for cell in plan.cells if cell.label in waiting and not cell.awaits_base])


def _feasible(plan: Plan, counts: list[tuple[Cell, int]]) -> Missing:
    """Less the models that lack a package, and the cells that cannot finish on this machine."""
    names = dict.fromkeys(cell.model for cell, _ in counts)
    plan.unavailable = {name: advice for name in names if (advice := plan.roster.registry.entries[name].lacking)}
    counts, missing = [(cell, count) for cell, count in counts if cell.model not in plan.unavailable], []
    if counts:
        estimator = Estimator(plan, [cell for cell, _ in counts])
        for cell, count in counts:
            if reason := estimator.refusal(cell):
                plan.unavailable[cell.label] = reason
            else:
                missing.append(Lack(cell, count, estimator.seconds_a_fit(cell)))
    for reason in dict.fromkeys(plan.unavailable.values()):
        notice(f"{reason}. It is left out")
    return missing


def _with_data(plan: Plan, missing: Missing) -> Missing:
    """Load and split every graph now, so that bad input is told before hours of work."""
    unavailable: dict[tuple[str, str], str] = {}
    for name, split in dict.fromkeys((lack.cell.dataset, lack.cell.split) for lack in missing):
        try:
            graph = plan.roster.datasets[name].graph_for(split)
        except UnavailableError as error:
            if plan.request.selection.datasets:
                raise
            if str(error) not in unavailable.values():
                notice(f"{error}. It is left out")
            unavailable[name, split] = str(error)
            continue
        evaluation_split(graph, split, 0)
        tell_of_small_classes(name, graph, split)
    return [lack for lack in missing if (lack.cell.dataset, lack.cell.split) not in unavailable]


def _show_progress(missing: Missing, finished: Iterator[tuple[Progress, Record]], with_bar: bool) -> None:
    console, seconds_a_fit = Console(stderr=True), {lack.cell.label: lack.seconds_a_fit for lack in missing}
    total = sum(lack.fits for lack in missing)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("remaining"),
        TimeRemainingColumn(),
    )
    with_bar = with_bar and console.is_terminal
    with ProgressBar(*columns, console=console, speed_estimate_period=86400, disable=not with_bar) as bar:
        seconds = sum(lack.fits * lack.seconds_a_fit for lack in missing)
        job = bar.add_task(f"0/{total} fits", total=seconds)
        bar.advance(job, 1e-9)  # the speed is measured between samples, so the start needs one
        for done, (progress, record) in enumerate(finished, start=1):
            cell = progress.cell
            bar.update(job, advance=seconds_a_fit.get(cell.label, 0), description=f"{done}/{total} fits")
            if isinstance(record, Failure):
                notice(f"{cell.label}: {record.of} {record.number} failed: {record.error}")
            if cell.runs and not progress.missing and not progress.failures:
                left = bar.tasks[0].time_remaining
                remaining = f", {duration(left)} left" if left and not with_bar else ""
                mean = fmean(progress.scores())
                print(f"[{done}/{total}{remaining}] {cell.label}: {mean:.2f}", file=sys.stderr, flush=True)
        bar.update(job, completed=seconds)
