"""The `run` job as one Python call."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from gtbench.experiment.completion import complete
from gtbench.experiment.plan import Plan, make_plan
from gtbench.records.frames import RUN_COLUMNS, frames, recorded
from gtbench.records.index import Listed
from gtbench.report.publish import publish
from gtbench.report.results import Results, load_results
from gtbench.request import Request


def run(models: Sequence[Any] | Any = None, datasets: Sequence[Any] | Any = None, **options: Any) -> pd.DataFrame:
    """Tune and train whatever is missing, write the reports, and return the selected runs as `runs.csv` has them.

    Args:
        models: names and subclasses of `gtbench.Model`.
        datasets: names, paths and PyG `Data`.
        options: the command's flags: profile, splits, trials, runs, fixed_split, set (a dict), metric, studies,
            plugins, jobs, device, scheduler, retry_failed, results and reports.

    Bad input raises `GtbenchError`. A failed run is a row whose `status` is "failed".
    """
    plan = make_plan(Request.of(models=models, datasets=datasets, **options))
    complete(plan)
    print(f"Reports: {report_on(plan)[1] / 'index.html'}")
    entries, graphs = plan.roster.registry.entries, plan.roster.datasets
    listed = [Listed(cell, entries[cell.model].describe(), graphs[cell.dataset].describe()) for cell in plan.cells]
    return recorded(frames(listed, plan.store)[0], RUN_COLUMNS)


def report_on(plan: Plan) -> tuple[Results, Path]:
    """Write the report of all that is recorded under the plan's protocol."""
    results = load_results(plan.store, plan.store.index.protocols[plan.protocol.identity])
    folder = plan.request.paths.reports_folder(plan.protocol.label)
    publish(results, plan.store, folder)
    return results, folder
