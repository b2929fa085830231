"""`predict`: label a graph's nodes with one run's model, which is tuned and trained if need be, or loaded."""

import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import numpy as np

from gtbench._files import require_target, write_text
from gtbench._messages import GtbenchError, notice, plural
from gtbench._names import resolve
from gtbench._reads import changed
from gtbench.analysis.statistics import mean_and_deviation
from gtbench.cli.main import FAILED
from gtbench.data.graph import UNLABELLED, GraphData
from gtbench.data.splits import Split
from gtbench.protocol.protocol import METRICS
from gtbench.report.tables.formats import to_csv
from gtbench.request import Request
from gtbench.runner.completion import complete
from gtbench.runner.executors import open_executor, worker_devices
from gtbench.runner.job import Outputs
from gtbench.runner.metrics import scores_of
from gtbench.runner.prediction import job_for_model, plan_of_one, prediction_frame, restored
from gtbench.runner.process import as_a_worker
from gtbench.runner.roster import roster_of
from gtbench.runner.weights import Header, Weights, holds_weights
from gtbench.store.record import Run
from gtbench.store.staleness import revisions_of

_COLUMNS = ["id", "label", "probability"]


def main(arguments: Namespace) -> int:
    arguments.nodes = resolve(arguments.nodes, ("unlabelled", "test", "all"), "choice of nodes")
    out, save, header = arguments.out, arguments.save, ",".join(_COLUMNS).encode()
    if save and arguments.load:
        raise GtbenchError("--save and --load cannot go together")
    if save and out and save.resolve() == out.resolve():
        raise GtbenchError("--save and --out need two files")
    if not (out or save):
        raise GtbenchError("predict needs --out FILE for the predictions, or --save FILE for the model")
    if out:
        require_target(out, "predictions", lambda path: path.read_bytes().startswith(header))
    if save:
        require_target(save, "a saved model", holds_weights)
    names = {"models": [arguments.model], "datasets": [arguments.dataset], "studies": []}
    return (_load if arguments.load else _train)(arguments, Request.from_arguments(arguments, **names))


def _train(arguments: Namespace, request: Request) -> int:
    plan = plan_of_one(request, number := arguments.run or 0)
    (task,) = plan.tasks
    cell, data = task.cell, task.dataset.graph_for(task.cell.split)
    _require_nodes(arguments, data, cell.dataset.name)
    if failed := complete(plan):
        return _failed(failed[0])
    if plan.unavailable:
        raise GtbenchError("; ".join(plan.unavailable.values()))
    with closing(open_executor(request.resources)) as executor:
        outcome = executor.submit(job := job_for_model(plan, number), lambda trials: None).result()
    if not (outputs := outcome.outputs):
        return _failed(outcome.run)
    tests = {number: run.tuned.test for number, run in task.runs().items() if run.tuned}
    accuracy = _write(arguments, data, job.split(data), outputs, f"Run {number} of the {cell.split} split")
    if arguments.save:
        made = (number, outcome.run.fit.config, cell.model.behaviour, outputs.stage, outputs.output)
        header = Header(cell.conditions, cell.dataset.name, *made, reads=outcome.run.reads)
        Weights(header, outputs.state, outputs.logits.argmax(axis=1).astype(np.int16)).save(arguments.save)
        print(f"Saved the model to {arguments.save}.")
    if accuracy != tests[number].accuracy:
        notice(
            f"the recorded run has {100 * tests[number].accuracy:.2f}%. A run repeats exactly only on the same "
            "CPU, with the same versions of the model and the libraries"
        )
    for metric in dict.fromkeys(("accuracy", cell.conditions.metric)):
        scores = [100 * getattr(test, metric) for test in tests.values()]
        print(f"Held-out {METRICS[metric]} to expect: {mean_and_deviation(scores)}% over {plural(len(scores), 'run')}.")
    if arguments.out and arguments.nodes == "unlabelled":
        print("That holds if the unlabelled nodes are like the labelled ones.")
    return 0


def _load(arguments: Namespace, request: Request) -> int:
    path: Path = arguments.load
    if arguments.set or arguments.metric:
        raise GtbenchError("a saved model keeps its own settings; leave out --set and --metric")
    weights, roster = Weights.load(path), roster_of(request.selection, request.profile)
    header, saved = weights.header, weights.header.conditions
    if list(roster.models) != [saved.model]:
        raise GtbenchError(f"{path} holds the model {saved.model}, not {arguments.model}")
    entry, (dataset,) = roster.models[saved.model], roster.datasets.values()
    if entry.lacking:
        raise GtbenchError(entry.lacking)
    own = revisions_of(entry.code) if entry.code and not entry.builtin else {entry.revision}
    if (header.behaviour or saved.revision) not in own or (entry.code and changed(header.reads, entry.code.root)):
        raise GtbenchError(
            f"the code or a data file of {entry.name} has changed since {path} was saved; train and save it again"
        )
    if dataset.content_hash != saved.graph:
        raise GtbenchError(
            f"{path} was trained on {header.dataset}, and the features, edges, labels or given splits of "
            f"{arguments.dataset} are not the same. A model belongs to the graph that it was trained on"
        )
    if arguments.run not in (None, header.run) or saved.split not in (request.selection.splits or [saved.split]):
        raise GtbenchError(f"{path} holds run {header.run} of the {saved.split} split; leave out --split and --run")
    _require_nodes(arguments, data := dataset.graph_for(saved.split), dataset.name)
    with as_a_worker(), restored(weights, entry, data, worker_devices(request.resources)[0]) as (outputs, split):
        _write(arguments, data, split, outputs, f"Run {header.run} of the {saved.split} split")
    return 0


def _require_nodes(arguments: Namespace, data: GraphData, name: str) -> None:
    if arguments.out and arguments.nodes == "unlabelled" and not (data.labels == UNLABELLED).any():
        raise GtbenchError(f"every node of {name} has a label; use --nodes test or --nodes all")


def _write(arguments: Namespace, data: GraphData, split: Split, outputs: Outputs, run: str) -> float:
    """Returns the test accuracy, as a record would hold it."""
    if arguments.out:
        frame = prediction_frame(data, split, outputs)
        frame = frame if arguments.nodes == "all" else frame[frame["part"] == arguments.nodes]
        frame = frame[_COLUMNS] if arguments.nodes == "unlabelled" else frame
        write_text(arguments.out, to_csv(frame, float_format="%.4f"))
        print(f"Wrote {plural(len(frame), 'prediction')} to {arguments.out}.")
    accuracy = scores_of(outputs.logits[split.test], data.labels[split.test]).accuracy
    print(f"{run} has a test accuracy of {100 * accuracy:.2f}%.")
    return accuracy


def _failed(run: Run) -> int:
    print(f"failed: {run.cell.label}: {run.fit.error}", file=sys.stderr)
    return FAILED
