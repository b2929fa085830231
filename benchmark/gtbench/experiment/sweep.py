"""The `run` job up to the report: plan, say what is missing, load the graphs, and train with a progress bar."""

import sys
from collections import Counter
from contextlib import closing
from statistics import fmean

from rich.console import Console
from rich.progress import BarColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.progress import Progress as ProgressBar

from gtbench._files import shipped
from gtbench._messages import notice, plural
from gtbench.data.download import UnavailableError
from gtbench.data.splits import evaluation_split
from gtbench.experiment.estimate import Estimator, duration
from gtbench.experiment.executors import Executor, open_executor, worker_devices
from gtbench.experiment.options import keep_scratch_out_of_git
from gtbench.experiment.plan import Plan
from gtbench.experiment.runner import fill, standing_records
from gtbench.records.cell import Cell, Progress
from gtbench.records.store import Store


def missing_fits(plan: Plan, store: Store) -> list[tuple[Cell, int]]:
    """Each unfinished cell with the number of fits that it adds: variants that are equal share their runs."""
    records = standing_records(store, plan.options.retry_failed)
    seen: set[str] = set()
    missing = []
    for cell in plan.cells:
        progress = cell.progress(records)
        count = progress.missing
        if progress.config is not None:
            keys = {cell.run_key(progress.config, number) for number in range(cell.runs)}
            count = len([key for key in keys - seen if key not in records])
            seen |= keys
        if count:
            missing.append((cell, count))
    return missing


def announce(plan: Plan, store: Store, in_detail: bool = False) -> None:
    """Print the plan and the time that it will take."""
    missing, workers = missing_fits(plan, store), len(worker_devices(plan.options))
    estimator = _estimator(plan, store)
    counts = (len(plan.selection.models), "model"), (len(plan.selection.datasets), "dataset"), (len(plan.cells), "cell")
    print(f"Plan ({plan.options.label}): {', '.join(plural(*count) for count in counts)}.")
    if in_detail:
        fits: Counter[str] = Counter()
        seconds: dict[str, float] = {}
        for cell, count in missing:
            label = cell.label.partition(":")[0] if cell.study else cell.label
            fits[label] += count
            seconds[label] = seconds.get(label, 0) + count * estimator.seconds_a_fit(cell)
        for label, count in fits.items():
            print(f"  {label}: {plural(count, 'fit')}, about {duration(seconds[label])}")
    if not missing:
        print("Nothing to train.", flush=True)
        return
    total = sum(count * estimator.seconds_a_fit(cell) for cell, count in missing)
    time = (
        f"{duration(total)} of worker time"
        if plan.options.scheduler
        else (f"{duration(total / workers)} on {plural(workers, 'worker')}")
    )
    print(f"To train: {plural(sum(count for _, count in missing), 'fit')}, about {time}.", flush=True)


def sweep(plan: Plan, store: Store) -> list[Progress]:
    """Train what is missing, and return the plan's cells that hold a failure."""
    announce(plan, store)
    missing = _with_data(plan, missing_fits(plan, store))
    keep_scratch_out_of_git(store.home)
    plan.manifest().save_into(store)
    if missing:
        with closing(open_executor(plan.options)) as executor:
            _train(plan, store, missing, executor)
    return [progress for cell in plan.cells if (progress := cell.progress(store.records)).failures]


def _with_data(plan: Plan, missing: list[tuple[Cell, int]]) -> list[tuple[Cell, int]]:
    """Load and split every graph now, so that bad input is told before hours of work."""
    unavailable = set()
    for name, split in dict.fromkeys((cell.dataset, cell.split) for cell, _ in missing):
        try:
            if name not in unavailable:
                evaluation_split(plan.selection.datasets[name].graph, split, 0)
        except UnavailableError as error:
            if plan.options.datasets:
                raise
            notice(f"{error}. It is left out")
            unavailable.add(name)
    return [(cell, count) for cell, count in missing if cell.dataset not in unavailable]


def _estimator(plan: Plan, store: Store) -> Estimator:
    # The shipped times serve as a guide, even for a store that does not use the shipped results.
    guide = {} if shipped("results") in store.folders else Store([shipped("results")]).records
    nodes = {name: dataset.describe()["nodes"] for name, dataset in plan.selection.datasets.items()}
    return Estimator({**guide, **store.records}.values(), nodes, on_cpu=worker_devices(plan.options)[0] == "cpu")


def _train(plan: Plan, store: Store, missing: list[tuple[Cell, int]], executor: Executor) -> None:
    estimator, console = _estimator(plan, store), Console(stderr=True)
    total = sum(count for _, count in missing)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("remaining"),
        TimeRemainingColumn(),
    )
    with ProgressBar(*columns, console=console, speed_estimate_period=86400, disable=not console.is_terminal) as bar:
        seconds = sum(count * estimator.seconds_a_fit(cell) for cell, count in missing)
        job = bar.add_task(f"0/{total} fits", total=seconds)
        bar.advance(job, 1e-9)  # the speed is measured between samples, so the start needs one
        for done, (progress, record) in enumerate(fill(plan, [cell for cell, _ in missing], store, executor), start=1):
            cell = progress.cell
            bar.update(job, advance=estimator.seconds_a_fit(cell), description=f"{done}/{total} fits")
            if record["status"] == "failed":
                notice(f"{cell.label}: {record['kind']} {record['number']} failed: {record['error']}")
            if progress.status == "complete":
                left = bar.tasks[0].time_remaining
                remaining = f", {duration(left)} left" if left and not console.is_terminal else ""
                mean = fmean(progress.scores().values())
                print(f"[{done}/{total}{remaining}] {cell.label}: {mean:.2f}", file=sys.stderr, flush=True)
        bar.update(job, completed=seconds)
