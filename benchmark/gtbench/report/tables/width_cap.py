"""The built-in models' study of the cap on width, as one table: a row for each model, and a column for each graph."""

from statistics import fmean

import pandas as pd

from gtbench._messages import plural
from gtbench.analysis import statistics
from gtbench.analysis.comparisons import mean_score
from gtbench.analysis.results import CellResult, Results
from gtbench.analysis.statistics import Estimate, signed
from gtbench.report.tables.formats import Entry, Table

NAME = "width_cap"
_Column = tuple[str, str]  # a dataset and a split
_Pairs = dict[str, tuple[CellResult, CellResult]]  # by model: the tuned cell and the wide one
_CSV_COLUMNS = ["model", "dataset", "split", "tuned", "wide", "difference", "low", "high", "p_holm"]


def is_width_cap(results: Results, model: str, study: str) -> bool:
    return study == NAME and results.models[model].builtin


def width_cap_tables(results: Results) -> list[Table]:
    """One, or none until some model has both variants complete."""
    if not (columns := _complete_pairs(results)):
        return []
    changes = {column: _changes(pairs) for column, pairs in columns.items()}
    records = [
        (model, *column, *map(mean_score, columns[column][model]), one.mean, one.low, one.high, one.p_corrected)
        for column, found in changes.items()
        for model, one in found.items()
    ]
    frame, rows = pd.DataFrame(records, columns=_CSV_COLUMNS), []
    for model in (model for model in results.models if model in set(frame["model"])):
        own = [found.get(model) for found in changes.values()]
        means = [one.mean for one in own if one]
        mean = Entry(signed(fmean(means)), fmean(means)) if len(means) == len(own) else Entry("")
        rows.append([Entry(results.models[model].display), *map(_entry, own), mean])
    runs = max(len(cell.runs) for pairs in columns.values() for cell, _ in pairs.values())
    study = results.studies[frame["model"].iloc[0], NAME]
    caption = (
        "The change in the test score, in points, when each run's tuned configuration is made four times as wide: the "
        f"mean of {plural(runs, 'run')}, with its 95% interval. {_finding(results, frame)}"
    )
    header = ["Model", *(f"{results.title(dataset)}, {split}" for dataset, split in columns), "Mean"]
    notes = ["(*) Differs from zero: paired t-test, Holm-corrected within the column, at 0.05.", study.caveat]
    return [Table(NAME, study.title, caption, header, [rows], frame, notes)]


def _complete_pairs(results: Results) -> dict[_Column, _Pairs]:
    cells = [one for one in results.cells if one.status == "complete" and is_width_cap(results, one.model, one.study)]
    tuned = {(one.model, one.dataset, one.split): one for one in cells if one.reference}
    found: dict[_Column, _Pairs] = {}
    for wide in cells:
        if not wide.reference and (base := tuned.get((wide.model, wide.dataset, wide.split))):
            found.setdefault((wide.dataset, wide.split), {})[wide.model] = base, wide
    return found


def _changes(pairs: _Pairs) -> dict[str, Estimate]:
    paired = {model: statistics.paired(wide.pairable, tuned.pairable) for model, (tuned, wide) in pairs.items()}
    return statistics.corrected(paired)


def _entry(change: Estimate | None) -> Entry:
    return Entry(str(change), change.mean, "*" if change.sign else "") if change else Entry("not run")


def _finding(results: Results, frame: pd.DataFrame) -> str:
    means = frame.groupby(frame["model"].map(results.family), sort=False)["difference"].mean()
    families = " and ".join(f"{signed(mean)} for {family}s" for family, mean in means.items())
    decided = frame.loc[frame["p_holm"] < statistics.LEVEL, "difference"]
    return (
        f"On average it is {families}. Of {plural(len(frame), 'cell')}, the gain is significant in "
        f"{(decided > 0).sum()}, and the loss in {(decided < 0).sum()}."
    )
