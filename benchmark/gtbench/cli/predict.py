"""`predict`: tune if need be, train, and label the unlabelled nodes."""

import sys
from argparse import Namespace
from contextlib import closing

import pandas as pd

from gtbench._files import write_text
from gtbench._messages import GtbenchError, plural
from gtbench.cli.main import FAILED
from gtbench.data.graph import UNLABELLED
from gtbench.experiment.completion import complete
from gtbench.experiment.dispatch import run_fits
from gtbench.experiment.executors import open_executor
from gtbench.experiment.fit import Fit
from gtbench.experiment.plan import make_plan
from gtbench.protocol.protocol import METRICS
from gtbench.records.record import Failure, Record, Run
from gtbench.report.statistics import mean_and_deviation
from gtbench.request import Request

_HEADER = "id,label,probability"


def main(arguments: Namespace) -> int:
    request = Request.from_arguments(arguments, models=[arguments.model], datasets=[arguments.dataset], studies=[])
    out = arguments.out
    if out.is_dir() or (out.is_file() and out.stat().st_size and not out.read_bytes().startswith(_HEADER.encode())):
        raise GtbenchError(f"{out} exists and does not hold predictions; name another file")
    plan = make_plan(request)
    if len(plan.roster.models) > 1:
        raise GtbenchError("predict takes one model")
    (entry,) = plan.roster.models.values()
    if entry.lacking:
        raise GtbenchError(entry.lacking)
    # Of the splits asked for, one with many training labels.
    plan.groups = [min(plan.groups, key=lambda group: group.cells[0].split == "sparse")]
    (cell,) = plan.cells
    data = plan.roster.datasets[cell.dataset].graph_for(cell.split)
    if not (unlabelled := data.labels == UNLABELLED).any():
        raise GtbenchError(f"every node of {cell.dataset} has a label; leave the label blank for those to predict")
    failed, probabilities = complete(plan), None
    progress = cell.progress(plan.store.records)
    record: Record = failed[0].failures[0] if failed else progress.runs[0]
    if not failed:
        # Records keep no weights, so run 0 is trained once more.
        with closing(open_executor(request.resources)) as executor:
            where = (entry, executor.share(data), cell.conditions)
            fits = iter([Fit(record.key, "run", 0, *where, record.config, label_unlabelled=True)])
            (result,) = run_fits(executor, lambda _: next(fits, None))
        record, probabilities = result.record, result.probabilities
    if isinstance(record, Failure):
        print(f"failed: {cell.label}: {record.error}", file=sys.stderr)
        return FAILED
    assert probabilities is not None
    columns = (data.ids[unlabelled], data.class_names[probabilities.argmax(axis=1)], probabilities.max(axis=1))
    frame = pd.DataFrame(dict(zip(_HEADER.split(","), columns, strict=True)))
    write_text(out, frame.to_csv(index=False, float_format="%.4f", lineterminator="\n"))
    print(f"Wrote {plural(len(frame), 'prediction')} to {out}.")
    for metric in dict.fromkeys(("accuracy", cell.conditions.metric)):
        scores = [100 * getattr(run.test, metric) for run in progress.runs if isinstance(run, Run)]
        print(f"Held-out {METRICS[metric]} to expect: {mean_and_deviation(scores)}% over {plural(len(scores), 'run')}.")
    print("That holds if the unlabelled nodes are like the labelled ones.")
    return 0
