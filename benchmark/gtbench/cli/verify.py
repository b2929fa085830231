"""`verify`: retrain what recorded runs chose, from their records alone, and report the difference."""

from argparse import Namespace
from contextlib import closing

from tabulate import tabulate

from gtbench._files import table_order
from gtbench._machine import describe_machine
from gtbench._messages import GtbenchError, notice, plural
from gtbench.cli.main import FAILED
from gtbench.data.catalog import open_dataset, registered_datasets
from gtbench.data.shared import GraphReference
from gtbench.model.registry import Registry
from gtbench.request import Request
from gtbench.runner.dispatch import run_jobs
from gtbench.runner.executors import open_executor
from gtbench.runner.job import Job
from gtbench.runner.plan import describe
from gtbench.store.listing import Listed
from gtbench.store.lookup import find_protocol, namesakes, require_recorded, selected
from gtbench.store.record import Run
from gtbench.store.store import Store

_ROUNDING = 1e-4  # of a recorded score, in points


def main(arguments: Namespace) -> int:
    request = Request.from_arguments(arguments)
    selection, store, number = request.selection, request.paths.open_store(request.protocol.label), arguments.run or 0
    recorded = _chosen_runs(request, store, number)
    registry, datasets = Registry.discover(selection.plugins), registered_datasets()
    datasets |= {one.name: one for one in (open_dataset(name, datasets) for name in selection.datasets or ())}
    work = []
    for run in recorded:
        conditions, name = run.cell.conditions, run.cell.dataset.name
        entry = registry.entries.get(conditions.model)
        if entry is None or describe(entry, store).revision != conditions.revision:
            notice(f"skipping {conditions.model}: its code has changed since the record, or needs --plugin")
        elif name not in datasets or datasets[name].content_hash != conditions.graph:
            notice(f"skipping {conditions.model} on {name}: that graph has changed, or needs its path in --datasets")
        else:
            graph = GraphReference.of(datasets[name].graph_for(conditions.split))
            work.append((run, Job(run.cell, run.number, entry, graph, run.fit.config)))
    if not work:
        raise GtbenchError(f"there is no recorded run {number} that can be retrained")
    print(f"Retraining {plural(len(work), 'run')}.", flush=True)
    with closing(open_executor(request.resources)) as executor:
        jobs = (job for _, job in work)
        again = {id(job): outcome.run for job, outcome in run_jobs(executor, lambda _: next(jobs, None))}
    rows = [_compare(run, again[id(job)]) for run, job in work]
    header = ["Model", "Dataset", "Split", "Run", "Recorded", "Retrained", "Difference", "Epochs", ""]
    print(tabulate(rows, header, disable_numparse=True))
    if differing := sum(row[-1] != "same" for row in rows):
        print(f"{differing} of {len(rows)} differ. Exact repeats need the same CPU and library versions, and no GPU.")
    return FAILED if differing else 0


def _selected_cells(request: Request, store: Store) -> list[Listed]:
    """A model that the protocol lacks is verified under an earlier one."""
    protocol, cells = find_protocol(store, request.protocol, request.selection)[0], list[Listed]()
    require_recorded(store, protocol, request.selection)
    for other in (protocol, *namesakes(store, protocol.profile, protocol.overrides)):
        models = {one.cell.model.name for one in cells}
        found = selected(store, other, request.selection, request.overrides.runs)
        cells += [one for one in found if one.cell.model.name not in models]
    return cells


def _chosen_runs(request: Request, store: Store, number: int) -> list[Run]:
    """That run of each selected cell. With no dataset named, each model's cheapest of those likeliest to repeat."""
    selection, listed = request.selection, _selected_cells(request, store)
    cells = [one for one in listed if bool(one.cell.study) == bool(selection.studies)]
    if not selection.studies:  # a model without a row of its own is verified through its studies
        with_rows = {one.cell.model.name for one in cells}
        cells += [one for one in listed if one.cell.model.name not in with_rows]
    cells.sort(key=lambda one: table_order(one.cell.model.name, "models"))
    runs = [run for one in cells if (run := one.runs.get(number)) and run.tuned]
    if not selection.datasets:
        by_model: dict[str, list[Run]] = {}
        for run in runs:
            by_model.setdefault(run.cell.model.name, []).append(run)
        runs = [min(own, key=_cost) for own in by_model.values()]
    return list({run.fit.key: run for run in runs}.values())


def _cost(run: Run) -> tuple[bool, bool, float]:
    return run.environment.device != "cpu", run.fit.machine != describe_machine(), run.fit.seconds


def _compare(run: Run, again: Run) -> list[object]:
    assert run.tuned is not None
    cell = run.cell
    before = 100 * getattr(run.tuned.test, cell.conditions.metric)
    start = [cell.model.name, cell.dataset.name, cell.split, run.number]
    start.append(f"{before:.2f}" + ("" if run.environment.device == "cpu" else " (GPU)"))
    if not again.tuned:
        return [*start, "", "", "", f"failed: {again.fit.error}"]
    after, epochs = 100 * getattr(again.tuned.test, cell.conditions.metric), (run.fit.epochs, again.fit.epochs)
    verdict = "same" if abs(after - before) < _ROUNDING and epochs[0] == epochs[1] else "differs"
    return [*start, f"{after:.2f}", f"{round(after - before, 2) + 0.0:+.2f}", f"{epochs[0]}, {epochs[1]}", verdict]
