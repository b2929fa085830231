"""The tables of scores: one for each kind of split, the authors' settings, and ours against the paper's."""

import math
from string import ascii_lowercase
from typing import Any

import pandas as pd

from gtbench._messages import plural
from gtbench.records.cell import Progress
from gtbench.report.comparisons import Standing, mean_score, ranking, standings
from gtbench.report.formats import Entry, Table
from gtbench.report.paper import AUDIT_POINTS, Versus, flagged, paper_means
from gtbench.report.results import Results, Row
from gtbench.report.statistics import deviation, mean_and_deviation, signed

_SPLITS = {"dense": "Dense split (50/25/25)", "sparse": "Sparse split (2.5/2.5/95)", "given": "Given split"}
_MARKS = {
    "≈": "Undecided against the best: paired t-test, Holm-corrected within the column, at 0.05.",
    "†": "At least one run reached the epoch limit.",
    "‡": "At least one run did no better than the largest class.",
    "!": "Some trials failed; they count against the budget.",
}


class Footnotes:
    """Gives each note a mark on first use, and lists those that were used."""

    def __init__(self) -> None:
        self._marks: dict[str, str] = {}

    def letters(self, notes: list[str]) -> str:
        for note in notes:
            used = sum(mark in ascii_lowercase for mark in self._marks.values())
            self._marks.setdefault(f"{note}.", ascii_lowercase[used % len(ascii_lowercase)])
        return "".join(sorted(self._marks[f"{note}."] for note in notes))

    def symbol(self, mark: str, applies: bool) -> str:
        return self._marks.setdefault(_MARKS[mark], mark) if applies else ""

    def lines(self) -> list[str]:
        return [f"({mark}) {note}" for note, mark in sorted(self._marks.items(), key=lambda item: item[1])]


def score_entry(
    progress: Progress | None, footnotes: Footnotes, standing: Standing | None = None, notes: list[str] | None = None
) -> Entry:
    if progress is None or progress.status == "not run":
        return Entry("not run")
    cell, scores = progress.cell, list(progress.scores().values())
    if progress.status == "failed":
        count = "in tuning" if progress.tuning_failed else f"{len(progress.failures)}/{cell.runs}"
        return Entry(f"failed {count}", progress=progress)
    if not scores:
        return Entry(f"tuning {len(progress.trials)}/{cell.trials}", progress=progress)
    marks = footnotes.letters(notes or [])
    marks += footnotes.symbol("≈", standing is not None and standing.undecided)
    marks += footnotes.symbol("†", any(run["hit_limit"] for run in progress.runs))
    marks += footnotes.symbol("‡", any(run["test"]["accuracy"] <= run["largest_class"] for run in progress.runs))
    marks += footnotes.symbol("!", any(trial["status"] == "failed" for trial in progress.trials))
    text = mean_and_deviation(scores) + (f" ({len(scores)}/{cell.runs} runs)" if progress.status == "partial" else "")
    place = standing.place if standing else 0
    return Entry(text, mean_score(progress), marks, place == 1, place == 2, progress)


def main_table(results: Results, split: str) -> Table:
    columns, footnotes, ranked = results.columns(split), Footnotes(), ranking(results, split)
    places = {dataset: standings(results, dataset, split) for dataset in columns}
    homophily = [results.datasets[dataset].get("homophily") for dataset in columns]
    first = [Entry("Homophily"), *(Entry("" if value is None else f"{value:.2f}") for value in homophily)]
    groups: dict[str, list[list[Entry]]] = {"": [first + [Entry("")] * bool(ranked)]}
    records = []
    for row in results.rows(split) + results.published_rows(split):
        cells = [results.cell(row, dataset, split) for dataset in columns]
        noted = [progress.cell.notes for progress in cells if progress]
        shared = [note for note in noted[0] if all(note in notes for notes in noted)]
        entries = [Entry(row.display, marks=footnotes.letters(shared))]
        for dataset, progress in zip(columns, cells, strict=True):
            own = [note for note in progress.cell.notes if note not in shared] if progress else []
            standing = places[dataset].get(row)
            entries.append(score_entry(progress, footnotes, standing, own))
            records.append(
                _record(row, dataset, split, progress)
                | {
                    "place": standing and standing.place,
                    "p_against_best": standing and standing.p_against_best,
                    "mean_rank": ranked and ranked.mean_ranks.get(row),
                }
            )
        if ranked:
            rank = ranked.mean_ranks.get(row)
            entries.append(Entry("" if rank is None else f"{rank:.1f}", rank))
        info = results.models[row.model]
        groups.setdefault(row.study or (info["family"] if info["builtin"] else "the user's"), []).append(entries)
    notes = footnotes.lines() + _protocol_notes(results, split)
    if ranked:
        left_out = f" Left out as unfinished: {', '.join(ranked.left_out)}." if ranked.left_out else ""
        notes.append(f"Rank is the mean over {plural(len(ranked.columns), 'complete column')}.{left_out}")
    header = ["Model", *map(results.title, columns), *["Rank"] * bool(ranked)]
    frame = pd.DataFrame(records).astype({"place": "Int64"}) if records else pd.DataFrame()
    return Table(split, _SPLITS[split], _caption(results, split), header, list(groups.values()), frame, notes)


def published_table(results: Results) -> Table:
    columns, footnotes, groups, records = list(results.datasets), Footnotes(), [], []
    focus, notes = results.protocol["focus"], []
    for split in results.splits:
        group = []
        theirs = [paper_means().get((split, focus, dataset)) for dataset in columns]
        for row in results.published_rows(split):
            cells = [results.cell(row, dataset, split) for dataset in columns]
            group.append([Entry(split), Entry(row.display), *(score_entry(progress, footnotes) for progress in cells)])
            records += [
                _record(row, dataset, split, progress) | {"paper_accuracy": figure}
                for dataset, progress, figure in zip(columns, cells, theirs, strict=True)
            ]
        if group:
            figures = [Entry("" if figure is None else f"{figure:.2f}", figure) for figure in theirs]
            groups.append([*group, [Entry(split), Entry("The paper's accuracy"), *figures]])
            notes.append(f"Our {split} rows have {_published_runs(results, split)} a cell.")
    caption = (
        f"Test {results.metric} in percent, untuned and at full width, with the authors' schedule and patience, on the "
        "shared splits."
    )
    header = ["Split", "Model", *map(results.title, columns)]
    frame = pd.DataFrame(records, columns=[*_record(Row("", ""), "", "", None), "paper_accuracy"])
    return Table("published", "The authors' settings", caption, header, groups, frame, footnotes.lines() + notes, 2)


def versus_table(results: Results, comparisons: list[Versus]) -> Table:
    columns = [name for name in results.datasets if any(name in versus.correlations for versus in comparisons)]
    groups, records = [], []

    def line(split: str, label: str, values: list[float | None], audit: bool = False) -> list[Entry]:
        entries = [
            Entry("")
            if value is None or math.isnan(value)
            else Entry(signed(value), value, bold=audit and flagged(value))
            for value in values
        ]
        return [Entry(split), Entry(label), *entries]

    for versus in comparisons:
        split = versus.split
        differences = {row: [versus.difference(row, name) for name in columns] for row in versus.rows}
        groups.append([line(split, row.display, values, audit=True) for row, values in differences.items()])
        summary = [line(split, "Rank correlation (Spearman)", [versus.correlations.get(name) for name in columns])]
        summary.append(line(split, "Margin in the paper", [versus.paper_margins.get(name) for name in columns]))
        for label, by_row in (("On test", versus.margins_on_test), ("Our margin", versus.our_margins)):
            for row, found in by_row.items():
                ours = [found[name].estimate.mean if name in found else None for name in columns]
                summary += [line(split, f"{label}: {row.display}", ours)] * bool(found)
        groups.append(summary)
        records += [
            (split, row.model, row.study, dataset, ours, theirs, ours - theirs, flagged(ours - theirs))
            for (row, dataset), (ours, theirs) in versus.pairs.items()
        ]
    caption = (
        f"Our mean test accuracy less the paper's, in points, for complete cells. Bold is more than {AUDIT_POINTS} "
        "points off. The paper's margin is over its best baseline on test, and ‘On test’ is that measure on our runs. "
        "Our margin is over whichever of those baselines is best on validation."
    )
    frame = pd.DataFrame(
        records, columns=["split", "model", "study", "dataset", "ours", "paper", "difference", "flagged"]
    )
    header = ["Split", "Model", *map(results.title, columns)]
    return Table("versus_paper", "Against the paper", caption, header, groups, frame, text_columns=2)


def _record(row: Row, dataset: str, split: str, progress: Progress | None) -> dict[str, Any]:
    scores = list(progress.scores().values()) if progress else []
    return {
        "model": row.model,
        "study": row.study,
        "dataset": dataset,
        "split": split,
        "mean": mean_score(progress) if progress and scores and not progress.failures else math.nan,
        "std": deviation(scores) if progress and not progress.failures else math.nan,
        "runs": len(scores),
        "trials": len(progress.trials) if progress else 0,
        "status": progress.status if progress else "not run",
    }


def _caption(results: Results, split: str) -> str:
    protocol = results.protocol
    cells = [progress.cell for progress in results.main_cells() if progress.cell.split == split]
    trials, runs = (max((getattr(cell, name) for cell in cells), default=0) for name in ("trials", "runs"))
    tuning = f"{plural(trials, 'trial')} a cell" if trials else "untuned"
    fixed = "".join(f", {name} = {value}" for name, value in protocol["set"].items())
    return (
        f"Test {results.metric} in percent: mean ± sample standard deviation of {plural(runs, 'run')}"
        f"{' on one fixed split' * protocol['fixed_split']}. Profile {protocol['profile']}, {tuning}{fixed}. "
        "Best in bold, second underlined, among a column's complete cells."
    )


def _published_runs(results: Results, split: str) -> str:
    """A profile may give these costly rows fewer runs than the rest of the table."""
    cells = [results.cell(row, dataset, split) for row in results.published_rows(split) for dataset in results.datasets]
    counts = sorted({progress.cell.runs for progress in cells if progress})
    return " or ".join(plural(count, "run") for count in counts)


def _protocol_notes(results: Results, split: str) -> list[str]:
    """The profile's bounds, and any way in which the cells of this table were not treated alike."""
    bounds = results.protocol["bounds"]
    notes = [f"The profile bounds the searches: {'; '.join(bounds)}."] if bounds else []
    if results.published_rows(split):
        notes.append(
            f"Rows at the authors' settings are untuned and uncapped, have {_published_runs(results, split)} a cell, "
            "and take no part in bold or ranks."
        )
    cells = [progress for progress in results.main_cells() if progress.cell.split == split]
    most = max((progress.cell.trials for progress in cells), default=0)
    if fewer := [progress.cell.label for progress in cells if progress.cell.trials < most]:
        notes.append(f"Tuned with fewer trials: {'; '.join(fewer)}.")
    hashes: dict[tuple[str, int], str] = {}
    strays = [
        progress.cell.label
        for progress in cells
        for run in progress.runs
        if "split_hash" in run
        and hashes.setdefault((progress.cell.dataset, run["number"]), run["split_hash"]) != run["split_hash"]
    ]
    if strays:
        notes.append(f"Run on other splits than the rest of their column: {'; '.join(dict.fromkeys(strays))}.")
    return notes
