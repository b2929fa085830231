"""`predict`: tune if need be, train, and label the unlabelled nodes."""

import sys
from argparse import Namespace
from contextlib import closing

import pandas as pd

from gtbench._files import write_text
from gtbench._messages import GtbenchError, plural
from gtbench.cli.main import FAILED
from gtbench.data.graph import UNLABELLED
from gtbench.experiment.executors import open_executor
from gtbench.experiment.options import Options
from gtbench.experiment.plan import make_plan
from gtbench.experiment.runner import run_tasks
from gtbench.experiment.sweep import sweep
from gtbench.experiment.task import Task
from gtbench.records.cell import METRICS
from gtbench.report.statistics import mean_and_deviation

_HEADER = "id,label,probability"


def main(arguments: Namespace) -> int:
    options = Options.from_arguments(arguments, models=[arguments.model], datasets=[arguments.dataset], studies=[])
    out = arguments.out
    if out.is_dir() or (out.is_file() and out.stat().st_size and not out.read_bytes().startswith(_HEADER.encode())):
        raise GtbenchError(f"{out} exists and does not hold predictions; name another file")
    plan, store = make_plan(options), options.open_store()
    if len(plan.selection.models) > 1:
        raise GtbenchError("predict takes one model")
    # Of the splits asked for, the one with the most training labels.
    plan.cells = [cell := min(plan.cells, key=lambda cell: cell.split == "sparse")]
    data = plan.selection.datasets[cell.dataset].graph
    if not (unlabelled := data.labels == UNLABELLED).any():
        raise GtbenchError(f"every node of {cell.dataset} has a label; leave the label blank for those to predict")
    failed = sweep(plan, store)
    progress = cell.progress(store.records)
    record = failed[0].failures[0] if failed else progress.runs[0]
    if not failed:
        # Records keep no weights, so run 0 is trained once more.
        entry = plan.selection.models[cell.model]
        work = [
            (
                Task(
                    record["key"],
                    "run",
                    0,
                    entry,
                    cell.dataset,
                    cell.conditions,
                    record["config"],
                    label_unlabelled=True,
                ),
                data,
            )
        ]
        with closing(open_executor(options)) as executor:
            (record,) = run_tasks(executor, lambda _: work.pop() if work else None)
    if record["status"] == "failed":
        print(f"failed: {cell.label}: {record['error']}", file=sys.stderr)
        return FAILED
    probabilities = record["probabilities"]
    columns = (data.ids[unlabelled], data.class_names[probabilities.argmax(axis=1)], probabilities.max(axis=1))
    frame = pd.DataFrame(dict(zip(_HEADER.split(","), columns, strict=True)))
    write_text(out, frame.to_csv(index=False, float_format="%.4f", lineterminator="\n"))
    print(f"Wrote {plural(len(frame), 'prediction')} to {out}.")
    for metric in dict.fromkeys(("accuracy", options.metric)):
        scores = [100 * run["test"][metric] for run in progress.runs]
        print(f"Held-out {METRICS[metric]} to expect: {mean_and_deviation(scores)}% over {plural(len(scores), 'run')}.")
    print("That holds if the unlabelled nodes are like the labelled ones.")
    return 0
