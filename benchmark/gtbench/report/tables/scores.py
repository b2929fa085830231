"""The main tables of scores, one for each kind of split."""

import math
from string import ascii_lowercase
from typing import Any

import pandas as pd

from gtbench._messages import plural
from gtbench.analysis.comparisons import Standing, mean_score, ranking, standings
from gtbench.analysis.results import CellResult, Results, Row
from gtbench.analysis.statistics import RULE, deviation, mean_and_deviation
from gtbench.protocol.splits import SplitKind
from gtbench.report.tables.formats import Entry, Table
from gtbench.store.record import cell_label

_ROUNDING = 2e-4  # of a recorded score, in points
_MARKS = {
    "≈": f"Not significantly below the best, by {RULE}.",
    "†": "At least one run reached the epoch limit.",
    "‡": "At least one run did no better than always answering the largest class.",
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
    cell: CellResult | None, footnotes: Footnotes, standing: Standing | None = None, notes: list[str] | None = None
) -> Entry:
    if cell is None or cell.status == "not run":
        return Entry("not run")
    scores, runs = list(cell.scores().values()), cell.finished
    if cell.status == "failed":
        return Entry(f"failed {cell.failed_runs}/{cell.planned_runs}", cell=cell)
    marks = footnotes.letters(notes or [])
    marks += footnotes.symbol("≈", standing is not None and standing.is_near_best)
    marks += footnotes.symbol("†", runs["hit_limit"].any())
    marks += footnotes.symbol("‡", (runs[f"test_{cell.metric}"] <= runs["constant"] + _ROUNDING).any())
    marks += footnotes.symbol("!", (cell.trials["status"] == "failed").any())
    unfinished = f" ({len(scores)}/{cell.planned_runs} runs)" if cell.status == "partial" else ""
    text = mean_and_deviation(scores) + unfinished
    place = standing.place if standing else 0
    return Entry(text, mean_score(cell), marks, place == 1, place == 2, cell)


def main_table(results: Results, split: str) -> Table:
    columns, footnotes, ranked = results.columns(split), Footnotes(), ranking(results, split)
    places = {dataset: standings(results, dataset, split) for dataset in columns}
    shown = results.begun(split)
    homophily = [results.datasets[dataset].homophily for dataset in shown]
    first = [Entry("Homophily"), *(Entry("" if value is None else f"{value:.2f}") for value in homophily)]
    groups: dict[str, list[list[Entry]]] = {"": [[*first, Entry("")] if ranked else first]}
    records = []
    for row in results.rows(split) + results.published_rows(split):
        cells = [results.cell(row, dataset, split) for dataset in columns]
        noted = [cell.notes for cell in cells if cell]
        shared = [note for note in noted[0] if all(note in notes for notes in noted)]
        entries = [Entry(row.display, marks=footnotes.letters(shared))]
        for dataset, cell in zip(columns, cells, strict=True):
            own = [note for note in cell.notes if note not in shared] if cell else []
            standing = places[dataset].get(row)
            if dataset in shown:
                entries.append(score_entry(cell, footnotes, standing, own))
            records.append(
                cell_record(row, dataset, split, cell)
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
        groups.setdefault(row.study or (info.family if info.builtin else "the user's"), []).append(entries)
    notes = footnotes.lines() + _protocol_notes(results, split)
    if empty := [results.title(dataset) for dataset in columns if dataset not in shown]:
        notes.append(f"Not run: {', '.join(empty)}.")
    if featureless := [results.title(dataset) for dataset in shown if results.datasets[dataset].stand_in]:
        notes.append(f"Without features, so all models get the degree and eigenvectors: {', '.join(featureless)}.")
    notes += results.repeats(split)
    if ranked:
        left_out = f" Left out as unfinished: {', '.join(ranked.left_out)}." if ranked.left_out else ""
        notes.append(f"Rank is the mean over {plural(len(ranked.columns), 'complete column')}.{left_out}")
    header = ["Model", *(results.heading(name, split) for name in shown), *(["Rank"] if ranked else [])]
    frame = pd.DataFrame(records).astype({"place": "Int64"}) if records else pd.DataFrame()
    words = split, SplitKind.of(split).title, _caption(results, split), header
    return Table(*words, list(groups.values()), frame, notes, tab=split.capitalize(), summaries=(0,))


def cell_record(row: Row, dataset: str, split: str, cell: CellResult | None) -> dict[str, Any]:
    scores = list(cell.scores().values()) if cell else []
    return {
        "model": row.model,
        "study": row.study,
        "dataset": dataset,
        "split": split,
        "mean": mean_score(cell) if cell and scores and cell.status != "failed" else math.nan,
        "std": deviation(scores) if cell and cell.status != "failed" else math.nan,
        "runs": len(scores),
        "trials": cell.planned_trials if cell else 0,
        "status": cell.status if cell else "not run",
    }


def _caption(results: Results, split: str) -> str:
    flags, metric = results.protocol.overrides, results.metric(split)
    cells = [cell for cell in results.main_cells() if cell.split == split]
    return (
        f"Test {metric} in percent{', by the metric in each heading' if metric == 'score' else ''}: mean ± sample "
        f"standard deviation of {runs_of(results, cells)}{' on one fixed split' if flags.fixed_split else ''}. "
        f"{budget_of(results, cells)}. "
        "Best in bold, second underlined, among a column's complete cells."
    )


def runs_of(results: Results, cells: list[CellResult]) -> str:
    """The usual number, and the graphs that have another."""
    counts = {cell.dataset: cell.planned_runs for cell in cells if not cell.study} or {"": 0}
    usual = max(counts.values())
    others = [
        f"{count} on {', '.join(results.title(name) for name in counts if counts[name] == count)}"
        for count in sorted(set(counts.values()) - {usual}, reverse=True)
    ]
    return plural(usual, "run") + (f" ({'; '.join(others)})" if others else "")


def budget_of(results: Results, cells: list[CellResult]) -> str:
    trials = max((cell.planned_trials for cell in cells), default=0)
    fixed = "".join(f", {name} = {value}" for name, value in results.protocol.overrides.set.items())
    budget = f"{plural(trials, 'trial')} a {'cell' if any(cell.shared_search for cell in cells) else 'run'}"
    return f"Profile {results.protocol.profile}, {budget if trials else 'untuned'}{fixed}"


def published_runs(results: Results, split: str) -> str:
    """A profile may give these costly rows fewer runs than the rest of the table."""
    cells = [results.cell(row, dataset, split) for row in results.published_rows(split) for dataset in results.datasets]
    counts = sorted({cell.planned_runs for cell in cells if cell})
    return " or ".join(plural(count, "run") for count in counts)


def _protocol_notes(results: Results, split: str) -> list[str]:
    """The profile's bounds, and any way in which the cells of this table were not treated alike."""
    bounds = results.protocol.bounds
    notes = [f"The profile bounds the searches: {'; '.join(bounds)}."] if bounds else []
    if results.published_rows(split):
        notes.append(
            f"Rows at the authors' settings are untuned and uncapped, have {published_runs(results, split)} a cell, "
            "and take no part in bold or ranks."
        )
    cells = [cell for cell in results.main_cells() if cell.split == split and not results.models[cell.model].external]
    most = max((cell.planned_trials for cell in cells), default=0)
    if fewer := [cell.label for cell in cells if cell.planned_trials < most]:
        notes.append(f"Tuned with fewer trials: {'; '.join(fewer)}.")
    runs = results.runs[(results.runs["split"] == split) & (results.runs["study"] == "")].dropna(subset="split_hash")
    usual = runs.groupby(["dataset", "run"])["split_hash"].transform("first")
    strays = runs.loc[runs["split_hash"] != usual, ["model", "dataset"]].drop_duplicates()
    if labels := [cell_label(model, dataset, split) for model, dataset in strays.to_numpy()]:
        notes.append(f"Run on other splits than the rest of their column: {'; '.join(labels)}.")
    counts = runs.groupby("dataset", sort=False)["split_hash"].nunique()
    if (
        split == "given"
        and any(cell.shared_search for cell in cells)
        and (several := counts.index[counts > 1].tolist())
    ):
        notes.append(
            f"On {', '.join(map(results.title, several))}, tuning uses the first split's training and validation "
            "nodes, many of which are test nodes in the other splits, equally for all models."
        )
    return notes
