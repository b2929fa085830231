"""The Python calls: `run`, which is the command, and `fit`, which gives one trained model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import astuple

from gtbench.model.model import Model
from gtbench.protocol.selection import Selection
from gtbench.report.publish import publish
from gtbench.request import Request
from gtbench.runner.completion import complete
from gtbench.runner.executors import worker_devices
from gtbench.runner.fit import Fitter
from gtbench.runner.plan import Plan, make_plan
from gtbench.runner.prediction import job_for_model, plan_of_one, prediction_frame
from gtbench.runner.process import as_a_worker
from gtbench.runner.run import outputs_of
from gtbench.store.frames import RUN_COLUMNS, frames, recorded
from gtbench.store.listing import Listed
from gtbench.store.record import Point


def run(models: Sequence[Any] | Any = None, datasets: Sequence[Any] | Any = None, **options: Any) -> pd.DataFrame:
    """Tune and train whatever is missing, write the reports, and return the selected runs as `runs.csv` has them.

    Args:
        models: names and subclasses of `gtbench.Model`.
        datasets: names, paths and PyG `Data`.
        options: the command's flags: profile, splits, trials, runs, fixed_split, set (a dict), metric, studies,
            sweep (a dict of lists), plugins, jobs, device, scheduler, timeout, retry_failed, results and reports.

    Bad input raises `GtbenchError`. A failed run is a row whose `status` is "failed".
    """
    plan = make_plan(Request.of(models=models, datasets=datasets, **options))
    complete(plan)
    if report := report_on(plan):
        print(f"Reports: {report[1] / 'index.html'}")
    return recorded(frames(Listed(task.cell, task.runs()) for task in plan.tasks)[0], RUN_COLUMNS)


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
    """Train one run of a cell in this process, after its search if that is not recorded.

    `model`, `dataset` and `options` are as for `run`. An error in this fit is raised, not recorded.
    """
    names = {"models": [model], "datasets": [dataset], "splits": split or options.get("splits"), "studies": []}
    run = int(run) if isinstance(run, np.integer) else run
    plan = plan_of_one(request := Request.of(**options | names), run)
    if (task := plan.tasks[0]).cell.trials and task.config(run) is None:
        task.numbers = [0 if task.cell.shared_search else run]
        complete(plan)
    job = job_for_model(plan, run)
    data, device = job.graph.open(), worker_devices(request.resources)[0]
    with as_a_worker(), task.model.active(afresh=True) as model_class:
        fitter = Fitter(job, model_class, data, job.split(data), device)
        fitter.fit(type(model_class.starts[0])(**job.config or {}))
        trainer = fitter.trainer
        assert trainer is not None
        predictions = prediction_frame(data, fitter.split, outputs_of(trainer.model, trainer.best.output, fitter.split))
    history = pd.DataFrame(map(astuple, trainer.curve), columns=Point.__struct_fields__, dtype=float)
    history["validation_score"] *= 100
    return Fitted(trainer.model, predictions, history.astype({"epoch": int}))


def report_on(plan: Plan) -> tuple[str, Path] | None:
    """Write the report of all that is recorded under the plan's protocol, if anything is. Returns its summary too."""
    if not (protocol := plan.store.protocols.get(plan.protocol.identity)):
        return None
    request, folder = plan.request, plan.request.paths.reports_folder(plan.protocol.label)
    everything = Selection(plugins=request.selection.plugins)
    return publish(plan.store, protocol, folder, everything, request.overrides.runs), folder
