"""A table for a paper: the rows and columns that an author names, in that order, with short notes."""

from dataclasses import replace

import pandas as pd

from gtbench._messages import GtbenchError
from gtbench._names import resolve
from gtbench.analysis.comparisons import Standing, compare, mean_score
from gtbench.analysis.results import CellResult, Results
from gtbench.protocol.splits import SplitKind
from gtbench.report.tables.formats import Entry, Table
from gtbench.report.tables.scores import Footnotes, budget_of, cell_record, runs_of, score_entry
from gtbench.request import Selection
from gtbench.store.lookup import dataset_name, with_core


def paper_table(results: Results, selection: Selection, against: str | None, name: str) -> Table:
    split = resolve((selection.splits or [""])[0], results.splits, "recorded split")
    known = {row.model: row for row in results.rows(split)}
    typed = with_core(selection.models, known) if selection.models else known
    rows = list(dict.fromkeys(known[resolve(model, known, f"model of the {split} split")] for model in typed))
    named = map(dataset_name, selection.datasets or ())
    columns = [resolve(dataset, results.columns(split), f"dataset of the {split} split") for dataset in named]
    columns = list(dict.fromkeys(columns)) or results.begun(split)
    marked = known[resolve(against, known, f"model of the {split} split")] if against else None
    if marked and marked not in rows:
        raise GtbenchError(f"--against {marked.model} must be one of the rows; add it to --models")
    footnotes, groups, records = Footnotes(), [list[list[Entry]]()], []
    for row in rows:
        cells = [results.cell(row, dataset, split) for dataset in columns]
        notes = [_own_notes(results, cell) for cell in cells if cell]
        shared = [note for own in notes[:1] for note in own if all(note in others for others in notes)]
        entries = [Entry(row.display, marks=footnotes.letters(shared), bold=row == marked)]
        for dataset, cell in zip(columns, cells, strict=True):
            means = {one: mean_score(own) for one, own in results.complete(rows, dataset, split).items()}
            place = (
                sorted(set(means.values()), reverse=True).index(means[row]) + 1
                if row in means and len(means) > 1
                else None
            )
            own_notes = [note for note in _own_notes(results, cell) if note not in shared] if cell else []
            entry = score_entry(cell, footnotes, Standing(place, None) if place else None, own_notes)
            change = (
                compare(results, row, marked, dataset, split)
                if marked and marked != row and {row, marked} <= set(means)
                else None
            )
            entries.append(replace(entry, marks="*" * bool(change and change.sign) + entry.marks))
            extras = {"place": place, "difference": change and change.mean, "p_holm": change and change.p_holm}
            records.append(cell_record(row, dataset, split, cell) | extras)
        if row == marked:  # between two rules
            groups += [[entries], []]
        else:
            groups[-1].append(entries)
    star = [f"(*) Differs from {marked.display}: paired t-test, Holm-corrected, at 0.05."] if marked else []
    header = ["Model", *(results.heading(dataset, split) for dataset in columns)]
    frame = results.marked(pd.DataFrame(records).astype({"place": "Int64"}))
    caption = _caption(
        results, split, [cell for row in rows for name in columns if (cell := results.cell(row, name, split))]
    )
    return Table(name, SplitKind.of(split).title, caption, header, groups, frame, star + footnotes.lines())


def _own_notes(results: Results, cell: CellResult) -> list[str]:
    """Less the bounds that hold for all models, which the caption covers."""
    bounds = {note.lower() for note in results.protocol.bounds}
    return [note for note in cell.notes if note.lower() not in bounds and not note.startswith("Width capped")]


def _caption(results: Results, split: str, cells: list[CellResult]) -> str:
    content = results.protocol.content
    width = content and content.budget(split).width
    return (
        f"Test {results.metric(split)} (%): mean ± standard deviation of {runs_of(results, cells)}"
        f"{' on one fixed split' * results.protocol.overrides.fixed_split}. {budget_of(results, cells)}"
        f"{f', width at most {width}' * bool(width)}. Best in bold, second underlined."
    )
