"""The tables of the authors' settings, and of ours against published scores."""

import math
from dataclasses import replace

import pandas as pd

from gtbench.analysis.gaps import reason_for
from gtbench.analysis.published import AUDIT_POINTS, Versus, figures_for, flagged
from gtbench.analysis.results import Results, Row
from gtbench.analysis.statistics import signed
from gtbench.protocol.protocol import METRICS
from gtbench.report.tables.formats import ROWS_A_PAGE, Entry, Table
from gtbench.report.tables.scores import Footnotes, cell_record, published_runs, score_entry

_VERSUS_COLUMNS = ["split", "model", "study", "dataset", "ours", "paper", "difference", "flagged", "metric", "source"]
_VERSUS_COLUMNS += ["reason"]


def published_table(results: Results) -> Table:
    splits = [split for split in results.splits if results.published_rows(split)]
    columns = [name for name in results.datasets if not splits or any(name in results.columns(one) for one in splits)]
    shown = [name for name in columns if any(name in results.begun(split) for split in splits)]
    footnotes, groups, records, notes = Footnotes(), [], [], []
    for split in splits:
        # Rows that answer to the same figures stand together above them.
        by_figures: dict[tuple[float | None, ...], list[list[Entry]]] = {}
        for row in results.published_rows(split):
            cells = [results.cell(row, dataset, split) for dataset in columns]
            theirs = [next((one.mean for one in figures_for(results, row, name, split)), None) for name in columns]
            scores = (score_entry(cells[columns.index(name)], footnotes) for name in shown)
            figures = tuple(theirs[columns.index(name)] for name in shown)
            by_figures.setdefault(figures, []).append([Entry(split), Entry(row.display), *scores])
            records += [
                cell_record(row, dataset, split, cell) | {"paper_accuracy": figure}
                for dataset, cell, figure in zip(columns, cells, theirs, strict=True)
            ]
        for figures, group in by_figures.items():
            entries = [Entry("" if figure is None else f"{figure:.2f}", figure) for figure in figures]
            groups += [group, [[Entry(split), Entry("The paper's accuracy"), *entries]] if any(figures) else []]
        notes.append(f"Our {split} rows have {published_runs(results, split)} a cell.")
    caption = (
        f"Test {results.metric(splits[0] if splits else None)} in percent, untuned and at full width, with the "
        "authors' schedule and patience, on the shared splits."
    )
    if splits and (empty := [results.title(name) for name in columns if name not in shown]):
        notes.append(f"Not run: {', '.join(empty)}.")
    header, summaries = ["Split", "Model", *map(results.title, shown)], tuple(range(1, len(groups), 2))
    frame = pd.DataFrame(records, columns=[*cell_record(Row("", ""), "", "", None), "paper_accuracy"])
    return Table(
        "published",
        "The authors' settings",
        caption,
        header,
        groups,
        frame,
        footnotes.lines() + notes,
        2,
        summaries=summaries,
    )


def versus_tables(results: Results, comparisons: list[Versus]) -> list[Table]:
    """One paper's whole tables as differences; then the scores that come from many sources, one a row."""
    whole = [versus for versus in comparisons if versus.paper_margins]
    single = [versus for versus in comparisons if not versus.paper_margins]
    tables = [
        replace(
            _differences(results, [versus]),
            part="" if versus is whole[0] else f"_{versus.split}",
            tab=versus.split.capitalize(),
        )
        for versus in whole
    ] or ([] if single else [_differences(results, [])])
    return tables + ([_by_source(results, single)] if single else [])


def _differences(results: Results, comparisons: list[Versus]) -> Table:
    columns = [name for name in results.datasets if any(name in versus.datasets for versus in comparisons)]
    groups = []

    def line(split: str, label: str, values: list[float | None]) -> list[Entry]:
        entries = [Entry("") if value is None or math.isnan(value) else Entry(signed(value), value) for value in values]
        return [Entry(split), Entry(label), *entries]

    def gap(versus: Versus, row: Row, dataset: str) -> Entry:
        if (row, dataset) not in versus.pairs:
            return Entry("")
        (ours, theirs), cell = versus.pairs[row, dataset], results.cell(row, dataset, versus.split)
        aside = f"{ours:.1f} vs {theirs:.1f}"
        return Entry(signed(ours - theirs), ours - theirs, bold=flagged(ours - theirs), cell=cell, aside=aside)

    for versus in comparisons:
        split = versus.split
        groups.append(
            [[Entry(split), Entry(row.display), *(gap(versus, row, name) for name in columns)] for row in versus.rows]
        )
        summary = [line(split, "Rank correlation (Spearman)", [versus.correlations.get(name) for name in columns])]
        summary.append(line(split, "Margin in the paper", [versus.paper_margins.get(name) for name in columns]))
        for label, by_row in (("On test", versus.margins_on_test), ("Our margin", versus.our_margins)):
            for row, found in by_row.items():
                ours = [found[name].estimate.mean if name in found else None for name in columns]
                summary += [line(split, f"{label}: {row.display}", ours)] if found else []
        groups.append(summary)
    caption = (
        f"Our mean test accuracy less the paper's, in points, for complete cells. Bold is more than {AUDIT_POINTS} "
        "points off. The paper's margin is over its best baseline on test, and ‘On test’ is that measure on our runs. "
        "Our margin is over whichever of those baselines is best on validation."
    )
    header, frame = ["Split", "Model", *map(results.title, columns)], _frame(results, comparisons)
    notes = [f"Source: {source}." for source in frame["source"].unique()]
    return Table(
        "versus_paper",
        "Against the paper",
        caption,
        header,
        groups,
        frame,
        notes,
        2,
        summaries=tuple(range(1, len(groups), 2)),
    )


def _by_source(results: Results, comparisons: list[Versus]) -> Table:
    frame = _frame(results, comparisons)
    sources, groups = frame["source"].unique().tolist(), dict[str, list[list[Entry]]]()
    for one in frame.itertuples():
        cell = results.cell(Row(one.model, "", one.study), one.dataset, one.split)
        groups.setdefault(one.dataset, []).append(
            [
                *map(Entry, (results.title(one.dataset), results.models[one.model].display, METRICS[one.metric])),
                *(Entry(f"{score:.2f}", score) for score in (one.ours, one.paper)),
                Entry(signed(one.difference), one.difference, bold=one.flagged, cell=cell, published=one.source),
                Entry(f"[{sources.index(one.source) + 1}]"),
            ]
        )
    return Table(
        "versus_paper",
        "Against published scores",
        f"Mean test score on the given splits, in percent. Bold is more than {AUDIT_POINTS} points off.",
        ["Dataset", "Model", "Metric", "Ours", "Published", "Difference", "Source"],
        [groups[name] for name in results.datasets if name in groups],
        frame,
        [f"[{number}] {source}." for number, source in enumerate(sources, start=1)],
        text_columns=3,
        part="_official",
        tab="Given",
        long=len(frame) > ROWS_A_PAGE,
    )


def _frame(results: Results, comparisons: list[Versus]) -> pd.DataFrame:
    records = []
    for versus in comparisons:
        for (row, dataset), (ours, _) in versus.pairs.items():
            for figure in figures_for(results, row, dataset, versus.split):
                scores = (ours, figure.mean, ours - figure.mean, flagged(ours - figure.mean))
                reason = reason_for(results, row, dataset, versus.split, figure)
                about = results.metrics[dataset], figure.source, reason
                records.append((versus.split, row.model, row.study, dataset, *scores, *about))
    return pd.DataFrame(records, columns=_VERSUS_COLUMNS)
