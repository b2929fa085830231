"""`predict`: label a graph's nodes with one run's model, which is tuned and trained if need be, or loaded."""

import sys
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from gtbench._files import begins_with, require_target, write_text
from gtbench._messages import GtbenchError, notice, plural
from gtbench._names import resolve
from gtbench._reads import changed
from gtbench.analysis.comparisons import best_on_validation
from gtbench.analysis.results import load_results
from gtbench.analysis.statistics import mean_and_deviation
from gtbench.cli.main import FAILED
from gtbench.data.graph import UNLABELLED, GraphData
from gtbench.data.splits import Split
from gtbench.model.registry import Registry
from gtbench.protocol.profile import load_profile
from gtbench.protocol.protocol import METRICS, RANKING_METRICS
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
from gtbench.store.lookup import find_protocol, require_recorded
from gtbench.store.record import Conditions, Run
from gtbench.store.staleness import revisions_of

_OF_LABELLED_NODES = ["part", "true_label", "degree", "local_homophily"]


def main(arguments: Namespace) -> int:
    arguments.nodes = resolve(arguments.nodes, ("unlabelled", "test", "all"), "choice of nodes")
    out, save = arguments.out, arguments.save
    if save and arguments.load:
        raise GtbenchError("--save and --load cannot go together")
    if save and out and save.resolve() == out.resolve():
        raise GtbenchError("--save and --out need two files")
    if not (out or save):
        raise GtbenchError("predict needs --out FILE for the predictions, or --save FILE for the model")
    if out:
        require_target(out, "predictions", begins_with(rb"id,label,probability[,\n]"))
    if save:
        require_target(save, "a saved model", holds_weights)
    names = {"models": [arguments.model], "datasets": [arguments.dataset], "studies": []}
    request = Request.from_arguments(arguments, **names)
    if arguments.load:
        return _load(arguments, request)
    return _train(arguments, _with_the_best(request) if arguments.model.lower() == "best" else request)


def _with_the_best(request: Request) -> Request:
    """The request for the recorded model that is best on validation, under the protocol that it was recorded with."""
    store, selection = request.paths.open_store(request.protocol.label), replace(request.selection, models=None)
    (typed,) = selection.datasets or ()
    try:
        protocol = find_protocol(store, request.protocol, selection)[0]
        require_recorded(store, protocol, selection)
    except GtbenchError as error:
        raise GtbenchError(
            f"best is the best of what is recorded, so run gtbench --datasets {typed} first. {error}"
        ) from None
    results = load_results(store, protocol, selection, request.overrides.runs)
    cells = [cell for cell in results.main_cells() if cell.status == "complete" and "@" not in cell.model]
    cells = [cell for cell in cells if not results.models[cell.model].external and cell.model not in results.stale]
    if not cells:
        raise GtbenchError(f"no model is complete on {typed}; run gtbench --datasets {typed} first")
    split = max(results.splits, key=lambda one: (one != "sparse", sum(cell.split == one for cell in cells)))
    cells = [cell for cell in cells if cell.split == split] or cells
    if (best := best_on_validation(cells)) is None:
        raise GtbenchError(
            f"on {typed}, the best of {plural(len(cells), 'model')} is not shown to beat always answering the largest "
            "class, so none is recommended. Name one with --model to use it anyway"
        )
    model = results.models[best.model]
    print(f"{model.display} is the best of {plural(len(cells), 'recorded model')} on validation.")
    known = model.builtin or best.model in Registry.discover(selection.plugins).entries or not model.source
    name = best.model if known else f"{model.source}:{best.model}"
    profile = load_profile(protocol.profile)
    is_usual = best.planned_runs == profile.protocol().runs(
        best.split, best.dataset, results.datasets[best.dataset].nodes
    )
    flags = msgspec.structs.replace(protocol.overrides, runs=None if is_usual else best.planned_runs)
    selection = replace(selection, models=[name], splits=[best.split])
    return replace(request, profile=profile, overrides=flags, selection=selection)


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
    metric, score = cell.conditions.metric, _write(arguments, data, job.split(data), outputs, cell.conditions, number)
    if arguments.save:
        made = (number, outcome.run.fit.config, cell.model.behaviour, outputs.stage, outputs.output)
        header = Header(cell.conditions, cell.dataset.name, *made, reads=outcome.run.reads)
        Weights(header, outputs.state, outputs.logits.argmax(axis=1).astype(np.int16)).save(arguments.save)
        print(f"Saved the model to {arguments.save}.")
    if score != (recorded := getattr(tests[number], metric)):
        notice(
            f"the recorded run has {100 * recorded:.2f}%. A run repeats exactly only on the same CPU, with the same "
            "versions of the model and the libraries"
        )
    for name in [metric] if metric in RANKING_METRICS else dict.fromkeys(("accuracy", metric)):
        scores = [100 * getattr(test, name) for test in tests.values()]
        print(f"Held-out {METRICS[name]} to expect: {mean_and_deviation(scores)}% over {plural(len(scores), 'run')}.")
    if arguments.out and arguments.nodes == "unlabelled":
        print("That holds if the unlabelled nodes are like the labelled ones.")
    return 0


def _load(arguments: Namespace, request: Request) -> int:
    path: Path = arguments.load
    if arguments.set or arguments.metric:
        raise GtbenchError("a saved model keeps its own settings; leave out --set and --metric")
    weights = Weights.load(path)
    header, saved = weights.header, weights.header.conditions
    named = saved.model if arguments.model.lower() == "best" else arguments.model
    registry = Registry.discover(request.selection.plugins)
    if named == saved.model and named not in registry.entries and not registry.broken_file_of(named):
        raise GtbenchError(f"{path} holds the weights of {named}, not its code; name that with --model FILE.py:Class")
    roster = roster_of(replace(request.selection, models=[named]), request.profile, registry=registry)
    if list(roster.models) != [saved.model]:
        raise GtbenchError(f"{path} holds the model {saved.model}, not {arguments.model}")
    entry, (dataset,) = roster.models[saved.model], roster.datasets.values()
    if entry.lacking:
        raise GtbenchError(entry.lacking)
    own = revisions_of(entry.code, entry.marks) if entry.code and not entry.builtin else {entry.revision}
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
        _write(arguments, data, split, outputs, saved, header.run)
    return 0


def _require_nodes(arguments: Namespace, data: GraphData, name: str) -> None:
    if arguments.out and arguments.nodes == "unlabelled" and not (data.labels == UNLABELLED).any():
        raise GtbenchError(f"every node of {name} has a label; use --nodes test or --nodes all")


def _write(arguments: Namespace, data: GraphData, split: Split, outputs: Outputs, rules: Conditions, run: int) -> float:
    """Returns the test score, as a record would hold it."""
    if arguments.out:
        frame = prediction_frame(data, split, outputs, rules.metric)
        frame = frame if arguments.nodes == "all" else frame[frame["part"] == arguments.nodes]
        frame = frame.drop(columns=_OF_LABELLED_NODES) if arguments.nodes == "unlabelled" else frame
        write_text(arguments.out, to_csv(frame, float_format="%.6f"))
        print(f"Wrote {plural(len(frame), 'prediction')} to {arguments.out}.")
    score = getattr(scores_of(outputs.logits[split.test], data.labels[split.test]), rules.metric)
    print(f"Run {run} of the {rules.split} split has a test {METRICS[rules.metric]} of {100 * score:.2f}%.")
    return score


def _failed(run: Run) -> int:
    print(f"failed: {run.cell.label}: {run.fit.error}", file=sys.stderr)
    return FAILED
