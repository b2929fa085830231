"""The Python calls: `run`, which is the command, and `fit`, which gives one trained model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import astuple

from gtbench.analysis.results import Results, load_results
from gtbench.data.shared import GraphReference
from gtbench.model.model import Model
from gtbench.report.publish import publish
from gtbench.request import Request
from gtbench.runner.completion import complete
from gtbench.runner.executors import worker_devices
from gtbench.runner.fit import as_a_worker, outputs_of, train_and_score
from gtbench.runner.plan import Plan, make_plan
from gtbench.runner.prediction import Subject, prediction_frame
from gtbench.store.frames import RUN_COLUMNS, frames, recorded
from gtbench.store.index import Listed
from gtbench.store.record import Point


def run(models: Sequence[Any] | Any = None, datasets: Sequence[Any] | Any = None, **options: Any) -> pd.DataFrame:
    """Tune and train whatever is missing, write the reports, and return the selected runs as `runs.csv` has them.

    Args:
        models: names and subclasses of `gtbench.Model`.
        datasets: names, paths and PyG `Data`.
        options: the command's flags: profile, splits, trials, runs, fixed_split, set (a dict), metric, studies,
            sweep (a dict of lists), plugins, jobs, device, scheduler, retry_failed, results and reports.

    Bad input raises `GtbenchError`. A failed run is a row whose `status` is "failed".
    """
    plan = make_plan(Request.of(models=models, datasets=datasets, **options))
    complete(plan)
    print(f"Reports: {report_on(plan)[1] / 'index.html'}")
    entries, graphs = plan.roster.registry.entries, plan.roster.datasets
    listed = [Listed(cell, entries[cell.model].describe(), graphs[cell.dataset].describe()) for cell in plan.cells]
    return recorded(frames(listed, plan.store)[0], RUN_COLUMNS)


@dataclass(frozen=True)
class Fitted:
    """What `fit` returns.

    Attributes:
        model: in evaluation mode, with the weights that validation kept. Its `config` is the tuned one.
        predictions: a row for each node, as `predict --nodes all` writes it.
        history: a row for each validated epoch: epoch, training_loss, validation_score in percent, validation_loss.
    """

    model: Model
    predictions: pd.DataFrame
    history: pd.DataFrame


def fit(model: Any, dataset: Any, split: str | None = None, run: int = 0, **options: Any) -> Fitted:
    """Train one run of a cell in this process, after tuning the cell if no tuning is recorded.

    `model`, `dataset` and `options` are as for `run`. An error in this fit is raised, not recorded.
    """
    names = {"models": [model], "datasets": [dataset], "splits": split or options.get("splits"), "studies": []}
    run = int(run) if isinstance(run, np.integer) else run
    subject = Subject.of(request := Request.of(**options | names), run)
    complete(subject.plan, tuning_only=True)
    data, device = subject.data, worker_devices(request.resources)[0]
    one = subject.fit(run, GraphReference(data.content_hash, data))
    with as_a_worker(), subject.entry.active() as model_class:
        _, trainer, output = train_and_score(one, model_class, data, device)
        predictions = prediction_frame(data, one.split(data), outputs_of(trainer.model, output, one.split(data)))
    history = pd.DataFrame(map(astuple, trainer.curve), columns=Point.__struct_fields__, dtype=float)
    history["validation_score"] *= 100
    return Fitted(trainer.model, predictions, history.astype({"epoch": int}))


def report_on(plan: Plan) -> tuple[Results, Path]:
    """Write the report of all that is recorded under the plan's protocol."""
    results = load_results(
        plan.store, plan.store.index.protocols[plan.protocol.identity], plugins=plan.request.selection.plugins
    )
    folder = plan.request.paths.reports_folder(plan.protocol.label)
    publish(results, plan.store, folder)
    return results, folder
