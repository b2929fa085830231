"""A table for a paper: the rows and columns that an author names, in that order, with short notes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from gtbench._messages import GtbenchError
from gtbench._names import resolve
from gtbench.analysis.comparisons import Standing, compare, mean_score
from gtbench.analysis.results import CellResult, Results, Row, metric_of
from gtbench.analysis.statistics import RULE, mean_and_deviation
from gtbench.protocol.protocol import LOSSES
from gtbench.protocol.splits import SplitKind
from gtbench.report.tables.formats import Entry, Table
from gtbench.report.tables.scores import Footnotes, budget_of, cell_record, runs_of, score_entry

RESULTS = {
    "default": " Each model is at its default configuration.",
    "tuned": "",
    "ensemble": " Each run is the mean of its best three trials' probabilities.",
}
_STARS = {1: "*↑", -1: "*↓", 0: ""}


@dataclass(frozen=True)
class Wanted:
    name: str
    split: str
    models: Sequence[str] = ()  # none is all
    datasets: Sequence[str] = ()
    against: str | None = None
    result: str = "tuned"
    score: str | None = None


def paper_table(recorded: Results, wanted: Wanted) -> Table:
    split = resolve(wanted.split, recorded.splits, "recorded split")
    known, kind = {row.model: row for row in recorded.rows(split)}, f"model of the {split} split"
    rows = list(dict.fromkeys(known[resolve(model, known, kind)] for model in wanted.models or known))
    columns = [resolve(name, recorded.columns(split), f"dataset of the {split} split") for name in wanted.datasets]
    columns = list(dict.fromkeys(columns)) or recorded.begun(split)
    marked = known[resolve(wanted.against, known, kind)] if wanted.against else None
    if marked and marked not in rows:
        raise GtbenchError(f"--against {marked.model} must be one of the rows; add it to --models")
    results = (
        recorded if (wanted.result, wanted.score) == ("tuned", None) else recorded.viewed(wanted.result, wanted.score)
    )
    cells = [cell for row in rows for dataset in columns if (cell := results.cell(row, dataset, split))]
    if results is not recorded and not any(len(cell.runs) for cell in cells):
        raise GtbenchError(
            f"these records of the profile {results.protocol.profile} have no {wanted.result} {results.metric(split)}. "
            "Only a profile with a search in every run, such as next, records them all"
        )
    footnotes, groups, records = Footnotes(), [list[list[Entry]]()], list[dict[str, object]]()
    for row in rows:
        notes = [_own_notes(results, cell) for cell in cells if cell.model == row.model]
        shared = [note for own in notes[:1] for note in own if all(note in others for others in notes)]
        entries = [Entry(row.display, marks=footnotes.letters(shared), bold=row == marked)]
        for dataset in columns:
            cell, whole = results.cell(row, dataset, split), results.complete(rows, dataset, split)
            place = _place(whole, row, wanted.score in LOSSES)
            own_notes = [note for note in _own_notes(results, cell) if note not in shared] if cell else []
            entry = score_entry(cell, footnotes, Standing(place, None) if place else None, own_notes)
            if row in whole and wanted.score == "log_loss":
                entry = replace(entry, text=mean_and_deviation(list(whole[row].scores().values()), digits=3))
            is_compared = marked != row and {row, marked} <= set(whole)
            change = compare(results, row, marked, dataset, split) if marked and is_compared else None
            entries.append(replace(entry, marks=_STARS[change.sign if change else 0] + entry.marks))
            extras = {
                "place": place,
                "difference": change and change.mean,
                "p_corrected": change and change.p_corrected,
            }
            records.append(cell_record(row, dataset, split, cell) | extras)
        if row == marked:  # between two rules
            groups += [[entries], []]
        else:
            groups[-1].append(entries)
    header = ["Model", *(results.heading(dataset, split) for dataset in columns)]
    frame = results.marked(pd.DataFrame(records).astype({"place": "Int64"}))
    caption = _caption(results, split, cells, wanted)
    if marked:
        caption += f" Stars mark cells above (*↑) or below (*↓) {marked.display}, by {RULE}."
    return Table(wanted.name, SplitKind.of(split).title, caption, header, groups, frame, footnotes.lines())


def _place(whole: dict[Row, CellResult], row: Row, less_is_better: bool) -> int | None:
    if row not in whole or len(whole) < 2:
        return None
    return sorted(set(map(mean_score, whole.values())), reverse=not less_is_better).index(mean_score(whole[row])) + 1


def _own_notes(results: Results, cell: CellResult) -> list[str]:
    """Less the bounds that hold for all models, which the caption covers."""
    bounds = {note.lower() for note in results.protocol.bounds}
    return [note for note in cell.notes if note.lower() not in bounds and not note.startswith("Width capped")]


def _caption(results: Results, split: str, cells: list[CellResult], wanted: Wanted) -> str:
    content = results.protocol.content
    width = content and content.budget(split).width
    unit = {"log_loss": "lower is better", "calibration_error": "%, lower is better"}.get(wanted.score or "", "%")
    fixed = " on one fixed split" if results.protocol.overrides.fixed_split else ""
    return (
        f"Test {metric_of(cells)} ({unit}): mean ± standard deviation of {runs_of(results, cells)}{fixed}. "
        f"{budget_of(results, cells)}{f', width at most {width}' if width else ''}.{RESULTS[wanted.result]} "
        + ("Each dataset's own metric chose the settings and the epoch. " if wanted.score else "")
        + "Best in bold, second underlined."
    )
