"""A study as a table: a row for each variant, and a column for each graph."""

from dataclasses import replace

import pandas as pd

from gtbench._messages import plural
from gtbench.analysis.results import Results
from gtbench.report.figures.studies import study_records
from gtbench.report.markup import authored
from gtbench.report.studies import StudyResult
from gtbench.report.tables.formats import Entry, Table
from gtbench.report.tables.scores import Footnotes, score_entry


def study_table(results: Results, study: StudyResult) -> Table:
    footnotes, rows = Footnotes(), []
    for variant in study.variants:
        row = [Entry(authored(variant))]
        for dataset, cells in study.cells.items():
            entry, effect = score_entry(cell := cells.get(variant), footnotes), study.effect(dataset, variant)
            is_base = cell is study.baseline(dataset)
            row.append(replace(entry, bold=is_base, marks=("*" if effect and effect.sign else "") + entry.marks))
        if study.pools_several:
            change = study.pooled.get(variant)
            row.append(Entry(str(change), change.mean, "*" if change.sign else "") if change else Entry(""))
        rows.append(row)
    header = [
        "Variant",
        *(results.heading(name, study.split) for name in study.cells),
        *(["Mean change"] if study.pools_several else []),
    ]
    runs = max(cell.planned_runs for cells in study.cells.values() for cell in cells.values())
    caption = (
        f"Test {results.metric(study.split)} in percent: mean ± sample standard deviation of {plural(runs, 'run')}. "
        f"{study.base} {study.result}"
    )
    unchanged = all(study.baseline(dataset).reference for dataset in study.cells)
    notes = [
        f"Bold is {'the base' if unchanged else 'the base, or the first variant where each changes the base'}. "
        "(*) Differs from it: paired t-test, Holm-corrected within the column, at 0.05.",
        *footnotes.lines(),
        *study.definitions,
        *filter(None, [study.caveat]),
    ]
    title, frame = (
        f"{study.title}, {study.split} split",
        results.marked(pd.DataFrame(study_records(study)), study.model),
    )
    return Table(study.file, title, caption.strip(), header, [rows], frame, notes, tab=study.split.capitalize())
