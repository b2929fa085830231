"""`verify`: retrain what recorded runs chose, from their records alone, and report the difference."""

from argparse import Namespace

from tabulate import tabulate

from gtbench._files import table_order
from gtbench._machine import describe_machine
from gtbench._messages import GtbenchError, notice, plural
from gtbench.cli.main import FAILED
from gtbench.data.catalog import open_dataset, registered_datasets
from gtbench.request import Request
from gtbench.runner.repeating import Repeater
from gtbench.store.listing import Listed
from gtbench.store.lookup import find_protocol, namesakes, require_recorded, selected
from gtbench.store.record import Run
from gtbench.store.store import Store

_ROUNDING = 1e-4  # of a recorded score, in points


def main(arguments: Namespace) -> int:
    request = Request.from_arguments(arguments)
    selection, store, number = request.selection, request.paths.open_store(request.protocol.label), arguments.run or 0
    recorded = _chosen_runs(request, store, number)
    datasets = registered_datasets()
    datasets |= {one.name: one for one in (open_dataset(name, datasets) for name in selection.datasets or ())}
    repeater, runs = Repeater(request, store, datasets), []
    for run in recorded:
        if obstacle := repeater.obstacle(run):
            notice(f"skipping {obstacle}")
        else:
            runs.append(run)
    if not runs:
        raise GtbenchError(f"there is no recorded run {number} that can be retrained")
    print(f"Retraining {plural(len(runs), 'run')}.", flush=True)
    again = {id(run): outcome.run for run, outcome in repeater.repeat(runs)}
    rows = [_compare(run, again[id(run)]) for run in runs]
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
    runs = [run for one in cells if (run := one.runs.get(number)) and run.tuned and not run.cell.model.external]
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
