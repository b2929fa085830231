"""The Python calls that can train: `run`, which is the command, `compare`, and `fit`, which gives one model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import astuple

from gtbench.model.model import Model
from gtbench.protocol.selection import Selection
from gtbench.report.ownership import require_report_folder
from gtbench.report.publish import publish
from gtbench.request import Request
from gtbench.runner.completion import announce, complete
from gtbench.runner.executors import worker_devices
from gtbench.runner.fit import Fitter
from gtbench.runner.plan import Plan, make_plan
from gtbench.runner.prediction import job_for_model, plan_of_one, prediction_frame
from gtbench.runner.process import as_a_worker
from gtbench.runner.run import outputs_of
from gtbench.store.frames import RUN_COLUMNS, frames, recorded
from gtbench.store.listing import Listed
from gtbench.store.record import Point


def run(
    models: Sequence[Any] | Any = None, datasets: Sequence[Any] | Any = None, dry_run: bool = False, **options: Any
) -> pd.DataFrame:
    """Tune and train whatever is missing, write the reports, and return the selected runs as `runs.csv` has them.

    Args:
        models: names, subclasses of `gtbench.Model`, and classes of plain torch modules.
        datasets: names, paths, PyG `Data` and networkx graphs.
        dry_run: print what is missing and how long it would take. Nothing is trained or written.
        options: the command's flags: profile, splits, trials, runs, fixed_split, set (a dict), metric, studies, sweep
            and perturb (dicts of lists), plugins, jobs, device, scheduler, timeout, budget, retry_failed, results and
            reports.

    Bad input raises `GtbenchError`. A failed run is a row whose `status` is "failed".
    """
    plan = make_plan(Request.of(models=models, datasets=datasets, **options))
    if dry_run:
        announce(plan, in_detail=True)
    else:
        require_report_folder(plan.request.paths.reports_folder(plan.protocol.label))
        complete(plan)
        if report := report_on(plan):
            print(f"Reports: {report[1] / 'index.html'}")
    return recorded(frames(Listed(task.cell, task.runs()) for task in plan.tasks)[0], RUN_COLUMNS)


def compare(
    first: Any, second: Any, datasets: Sequence[Any] | Any = None, split: str | None = None, **options: Any
) -> pd.DataFrame:
    """Two models' test scores and their paired difference: overall, and by degree, local homophily and class.

    The arguments are as for `run`, and the columns as in the command's CSV file. Only what has no record is trained.
    """
    from gtbench.analysis.pairs import pair_of  # SciPy's statistics are slow to import

    names = {"models": [first, second], "datasets": datasets, "splits": split or options.get("splits"), "studies": []}
    return pair_of(Request.of(**options | names)).frame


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
        outputs = outputs_of(trainer.model, trainer.best.output, fitter.split)
    predictions = prediction_frame(data, fitter.split, outputs, job.cell.conditions.metric)
    history = pd.DataFrame(map(astuple, trainer.curve), columns=Point.__struct_fields__, dtype=float)
    history["validation_score"] *= 100
    return Fitted(trainer.model, predictions, history.astype({"epoch": int}))


def report_on(plan: Plan) -> tuple[str, Path] | None:
    """Write the report of all that is recorded under the plan's protocol, if anything is. Returns its summary too."""
    if not (protocol := plan.store.protocols.get(plan.protocol.identity)):
        return None
    request, folder = plan.request, plan.request.paths.reports_folder(plan.protocol.label)
    everything = Selection(plugins=request.selection.plugins)
    summary = publish(plan.store, protocol, folder, everything, request.overrides.runs)
    return summary.about(list(plan.roster.models), list(plan.roster.datasets)), folder
