"""`verify`: retrain recorded runs from their records alone, and report the difference."""

from argparse import Namespace
from contextlib import closing
from dataclasses import dataclass

from tabulate import tabulate

from gtbench._files import table_order
from gtbench._machine import describe_machine
from gtbench._messages import GtbenchError, notice, plural
from gtbench.cli.main import FAILED
from gtbench.data.catalog import open_dataset, registered_datasets
from gtbench.model.registry import Registry
from gtbench.request import Request
from gtbench.runner.dispatch import run_fits
from gtbench.runner.executors import open_executor
from gtbench.runner.fit import Fit
from gtbench.store.cell import Cell
from gtbench.store.lookup import find_protocol, namesakes, require_recorded, selected
from gtbench.store.record import Environment, Failure, Record, Run
from gtbench.store.store import Store

_ROUNDING = 1e-4  # of a recorded score, in points


@dataclass(frozen=True)
class Recorded:
    cell: Cell
    run: Run
    environment: Environment


def main(arguments: Namespace) -> int:
    request = Request.from_arguments(arguments)
    selection, store, number = request.selection, request.paths.open_store(request.protocol.label), arguments.run or 0
    recorded = _chosen_runs(request, store, number)
    registry, datasets = Registry.discover(selection.plugins), registered_datasets()
    registry.adopt(store.index.models)
    datasets |= {one.name: one for one in (open_dataset(name, datasets) for name in selection.datasets or ())}
    work = []
    for one in recorded.values():
        conditions, name = one.cell.conditions, one.cell.dataset
        entry = registry.entries.get(conditions.model)
        if entry is None or entry.revision != conditions.revision:
            notice(f"skipping {conditions.model}: its code has changed since the record, or needs --plugin")
        elif name not in datasets or datasets[name].content_hash != conditions.graph:
            notice(f"skipping {conditions.model} on {name}: that graph has changed, or needs its path in --datasets")
        else:
            work.append((one, entry, datasets[name].graph_for(conditions.split)))
    if not work:
        raise GtbenchError(f"there is no recorded run {number} that can be retrained")
    print(f"Retraining {plural(len(work), 'run')}.", flush=True)
    with closing(open_executor(request.resources)) as executor:
        fits = (
            Fit(one.run.key, "run", one.run.number, entry, executor.share(graph), one.cell.conditions, one.run.config)
            for one, entry, graph in work
        )
        again = {result.record.key: result.record for result in run_fits(executor, lambda _: next(fits, None))}
    rows = [_compare(one, again[key]) for key, one in recorded.items() if key in again]
    header = ["Model", "Dataset", "Split", "Run", "Recorded", "Retrained", "Difference", "Epochs", ""]
    print(tabulate(rows, header, disable_numparse=True))
    if differing := sum(row[-1] != "same" for row in rows):
        print(f"{differing} of {len(rows)} differ. Exact repeats need the same CPU and library versions, and no GPU.")
    return FAILED if differing else 0


def _selected_cells(request: Request, store: Store) -> list[Cell]:
    """A model that the protocol lacks is verified under an earlier one."""
    protocol, cells = find_protocol(store, request)[0], list[Cell]()
    require_recorded(store, protocol, request.selection)
    for other in (protocol, *namesakes(store, protocol)):
        models = {cell.model for cell in cells}
        cells += [one.cell for one in selected(store, other, request.selection) if one.cell.model not in models]
    return cells


def _chosen_runs(request: Request, store: Store, number: int) -> dict[str, Recorded]:
    """That run of each selected cell. With no dataset named, each model's cheapest of those likeliest to repeat."""
    selection = request.selection
    listed = _selected_cells(request, store)
    cells = [cell for cell in listed if bool(cell.study) == bool(selection.studies)]
    if not selection.studies:  # a model without a row of its own is verified through its studies
        with_rows = {cell.model for cell in cells}
        cells += [cell for cell in listed if cell.model not in with_rows]
    runs = [
        Recorded(cell, run, store.environments.get(run.environment, Environment(machine="")))
        for cell in sorted(cells, key=lambda cell: table_order(cell.model, "models"))
        for run in cell.progress(store.records).runs
        if run.number == number and isinstance(run, Run)
    ]
    if not selection.datasets:
        machine, by_model = describe_machine(), dict[str, list[Recorded]]()

        def cost(one: Recorded) -> tuple[bool, bool, float]:
            return one.environment.device != "cpu", one.environment.machine != machine, one.run.seconds

        for one in runs:
            by_model.setdefault(one.cell.model, []).append(one)
        runs = [min(own, key=cost) for own in by_model.values()]
    return {one.run.key: one for one in runs}


def _compare(recorded: Recorded, again: Record) -> list[object]:
    cell, run = recorded.cell, recorded.run
    before = 100 * getattr(run.test, cell.conditions.metric)
    start = [cell.model, cell.dataset, cell.split, run.number]
    start.append(f"{before:.2f}" + " (GPU)" * (recorded.environment.device != "cpu"))
    if isinstance(again, Failure):
        return [*start, "", "", "", f"failed: {again.error}"]
    assert isinstance(again, Run)
    after = 100 * getattr(again.test, cell.conditions.metric)
    verdict = "same" if abs(after - before) < _ROUNDING and again.epochs == run.epochs else "differs"
    return [*start, f"{after:.2f}", f"{round(after - before, 2) + 0.0:+.2f}", f"{run.epochs}, {again.epochs}", verdict]
