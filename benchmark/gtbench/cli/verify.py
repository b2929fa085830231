"""`verify`: retrain recorded runs from their records alone, and report the difference."""

from argparse import Namespace
from contextlib import closing

from tabulate import tabulate

from gtbench._machine import describe_machine
from gtbench._messages import GtbenchError, notice, plural
from gtbench.cli.main import FAILED
from gtbench.contract.registry import Registry
from gtbench.data.catalog import open_dataset, registered_datasets
from gtbench.experiment.executors import open_executor
from gtbench.experiment.options import Options
from gtbench.experiment.runner import run_tasks
from gtbench.experiment.task import Task
from gtbench.records.cell import Conditions, Record
from gtbench.report.results import load_results


def main(arguments: Namespace) -> int:
    options = Options.from_arguments(arguments)
    recorded = _chosen_runs(options, arguments.run)
    registry, datasets = Registry.discover(options.plugins), registered_datasets()
    datasets |= {dataset.name: dataset for dataset in (open_dataset(name, datasets) for name in options.datasets or ())}
    work = []
    for record in recorded.values():
        conditions, name = Conditions(**record["conditions"]), record["dataset"]
        entry = registry.entries.get(conditions.model)
        if entry is None or entry.revision != conditions.revision:
            notice(f"skipping {conditions.model}: its code has changed since the record, or needs --plugin")
        elif name not in datasets or datasets[name].content_hash != conditions.graph:
            notice(f"skipping {conditions.model} on {name}: that graph has changed, or needs its path in --datasets")
        else:
            task = Task(record["key"], "run", record["number"], entry, name, conditions, record["config"])
            work.append((task, datasets[name].graph))
    if not work:
        raise GtbenchError(f"there is no recorded run {arguments.run} that can be retrained")
    print(f"Retraining {plural(len(work), 'run')}.", flush=True)
    with closing(open_executor(options)) as executor:
        again = {record["key"]: record for record in run_tasks(executor, lambda _: work.pop(0) if work else None)}
    rows = [_compare(record, again[key]) for key, record in recorded.items() if key in again]
    header = ["Model", "Dataset", "Split", "Run", "Recorded", "Retrained", "Difference", "Epochs", ""]
    print(tabulate(rows, header, disable_numparse=True))
    if differing := sum(row[-1] != "same" for row in rows):
        print(f"{differing} of {len(rows)} differ. Exact repeats need the same CPU and library versions, and no GPU.")
    return FAILED if differing else 0


def _chosen_runs(options: Options, number: int) -> dict[str, Record]:
    """That run of each selected cell. With no dataset named, each model's cheapest of those likeliest to repeat."""
    results = load_results(options.open_store(), options, narrow=True)
    cells = [progress for progress in results.cells if bool(progress.cell.study) == bool(options.studies)]
    cells += [  # a model without a row of its own is verified through its studies
        progress for progress in results.cells if not any(other.cell.model == progress.cell.model for other in cells)
    ] * (not options.studies)
    runs = [
        run for progress in cells for run in progress.runs if run["number"] == number and run["status"] == "complete"
    ]
    if not options.datasets:
        machine = describe_machine()

        def cost(run: Record) -> tuple[bool, bool, float]:
            return run["provenance"]["device"] != "cpu", run["provenance"]["machine"] != machine, run["seconds"]

        cheapest = {run["conditions"]["model"]: run for run in sorted(runs, key=cost, reverse=True)}
        runs = [cheapest[model] for model in results.models if model in cheapest]
    return {run["key"]: run for run in runs}


def _compare(record: Record, again: Record) -> list[object]:
    metric = record["conditions"]["metric"]
    before = 100 * record["test"][metric]
    start = [record["conditions"]["model"], record["dataset"], record["split"], record["number"]]
    start.append(f"{before:.2f}" + " (GPU)" * (record["provenance"]["device"] != "cpu"))
    if again["status"] != "complete":
        return [*start, "", "", "", f"failed: {again['error']}"]
    after = 100 * again["test"][metric]
    verdict = "same" if (after, again["epochs"]) == (before, record["epochs"]) else "differs"
    return [*start, f"{after:.2f}", f"{after - before:+.2f}", f"{record['epochs']}, {again['epochs']}", verdict]
