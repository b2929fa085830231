"""The `run` job as one Python call."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import pandas as pd

from gtbench._names import resolve
from gtbench.experiment.options import Options, keep_scratch_out_of_git
from gtbench.experiment.plan import make_plan
from gtbench.experiment.sweep import sweep
from gtbench.report.results import load_results, runs_frame
from gtbench.report.write import write_report


def run(models: Sequence[Any] | Any = None, datasets: Sequence[Any] | Any = None, **options: Any) -> pd.DataFrame:
    """Tune and train whatever is missing, write the reports, and return the selected runs as `runs.csv` has them.

    Args:
        models: names and subclasses of `gtbench.Model`.
        datasets: names, paths and PyG `Data`.
        options: the command's flags: profile, splits, trials, runs, fixed_split, set (a dict), metric, studies,
            plugins, jobs, device, scheduler, retry_failed, results and reports.

    Bad input raises `GtbenchError`. A failed run is a row whose `status` is "failed".
    """
    known = [field.name for field in fields(Options)]
    chosen = Options(models, datasets, **{resolve(name, known, "option"): value for name, value in options.items()})
    plan, store = make_plan(chosen), chosen.open_store()
    sweep(plan, store)
    keep_scratch_out_of_git(chosen.reports_folder())
    write_report(load_results(store, chosen), chosen.reports_folder())
    print(f"Reports: {chosen.reports_folder() / 'index.html'}")
    return runs_frame(cell.progress(store.records) for cell in plan.cells if not cell.study)
