"""`score`: record predictions that were made elsewhere, and write the reports."""

from argparse import Namespace

from gtbench._messages import GtbenchError, plural
from gtbench.analysis.statistics import mean_and_deviation
from gtbench.cli.report import show
from gtbench.data.catalog import open_dataset, registered_datasets
from gtbench.protocol.protocol import METRICS
from gtbench.protocol.selection import Selection
from gtbench.report.publish import publish
from gtbench.request import Request, keep_scratch_out_of_git
from gtbench.runner.external import record_predictions


def main(arguments: Namespace) -> int:
    request = Request.from_arguments(arguments, splits=[arguments.split])
    if request.overrides.set:
        raise GtbenchError("--set is for models that gtbench trains")
    (split,), dataset = request.selection.splits or (), open_dataset(arguments.dataset, registered_datasets())
    dataset.require_split(split)
    store = request.paths.open_store(request.protocol.label)
    runs = record_predictions(arguments.file, arguments.name, dataset, split, request, store)
    keep_scratch_out_of_git(store.home)
    cell, folder = runs[0].cell, request.paths.reports_folder(request.protocol.label)
    summary = publish(store, cell.protocol, folder, Selection(), request.overrides.runs)
    show(summary.about([cell.model.name], [cell.dataset.name]), folder)
    scores = [100 * getattr(run.tuned.test, cell.conditions.metric) for run in runs if run.tuned]
    metric = METRICS[cell.conditions.metric]
    print(f"{cell.label}: a test {metric} of {mean_and_deviation(scores)} over {plural(len(runs), 'run')}.")
    return 0
