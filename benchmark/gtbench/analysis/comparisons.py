"""The comparisons within our own results: columns, margins and ranks."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from gtbench.analysis import statistics
from gtbench.analysis.results import CellResult, Results, Row
from gtbench.analysis.statistics import Estimate


def mean_score(cell: CellResult, part: str = "test") -> float:
    return round(fmean(cell.scores(part).values()), 9)


def merit_on(cell: CellResult, part: str) -> tuple[float, float]:
    """Larger is better. Small validation sets often tie, and then the lower loss wins."""
    return mean_score(cell, part), -cell.finished["val_loss"].mean()


def compare(results: Results, first: Row, second: Row, dataset: str, split: str) -> Estimate:
    """first − second. Its test is Holm-corrected over the higher one's comparisons with the rest of the column.

    So a pair has one verdict, wherever it is shown.
    """
    cells = results.complete([*results.rows(split), first, second], dataset, split)
    higher, lower = sorted((first, second), key=lambda row: -mean_score(cells[row]))
    estimate = statistics.paired(cells[first].pairable, cells[second].pairable)
    return replace(estimate, p_holm=_leads(cells, higher)[lower].p_holm)


def _leads(cells: dict[Row, CellResult], own: Row) -> dict[Row, Estimate]:
    others = {row: cell for row, cell in cells.items() if row != own}
    return statistics.corrected(
        {row: statistics.paired(cells[own].pairable, one.pairable) for row, one in others.items()}
    )


@dataclass(frozen=True)
class Standing:
    """A complete cell's place in its column."""

    place: int  # 1 is best; equal means share a place
    p_against_best: float | None  # Holm-corrected; None for the best itself

    @property
    def undecided(self) -> bool:
        return self.place > 1 and self.p_against_best is not None and self.p_against_best >= statistics.LEVEL


def standings(results: Results, dataset: str, split: str) -> dict[Row, Standing]:
    cells = results.complete(results.rows(split), dataset, split)
    if len(cells) < 2:
        return {}
    means = {row: mean_score(cell) for row, cell in cells.items()}
    best, levels = max(means, key=means.__getitem__), sorted(set(means.values()), reverse=True)
    adjusted = {row: lead.p_holm for row, lead in _leads(cells, best).items()}
    return {row: Standing(levels.index(means[row]) + 1, adjusted.get(row)) for row in cells}


@dataclass(frozen=True)
class Margin:
    rival: Row
    estimate: Estimate
    unfinished: int  # rivals that could not be considered


def contenders(results: Results, split: str) -> list[Row]:
    """Whose margin is the headline: the user's models, then the profile's focus, tuned and as published."""
    rows = results.rows(split)
    users = [row for row in rows if not results.models[row.model].builtin]
    return users + [row for row in rows if row.model == results.protocol.focus] + results.published_rows(split)


def margins(
    results: Results, contender: Row, split: str, among: Collection[str] | None = None, best_on: str = "val"
) -> dict[str, Margin]:
    """By dataset: the paired difference from the rival that is best on validation.

    `best_on="test"` is the paper's measure. It serves only for comparing with the paper, since it favours the rival.
    """

    def is_rival(row: Row) -> bool:
        is_other = row.model != contender.model and not results.same_paper(row.model, contender.model)
        return is_other and (among is None or row.model in among)

    candidates, found = list(filter(is_rival, results.rows(split))), {}
    for dataset in results.distinct(split):
        rivals = results.complete(candidates, dataset, split)
        if rivals and results.complete([contender], dataset, split):
            rival = max(rivals, key=lambda row: merit_on(rivals[row], best_on))
            estimate = compare(results, contender, rival, dataset, split)
            found[dataset] = Margin(rival, estimate, len(candidates) - len(rivals))
    return found


def in_the_table(results: Results, row: Row, dataset: str, split: str) -> tuple[int, Row, Estimate] | None:
    """Ahead (1) of every other row, behind (-1) the best, or neither, as its marks say; the best other; the lead."""
    others = results.complete([other for other in results.rows(split) if other != row], dataset, split)
    if not others or not results.complete([row], dataset, split):
        return None
    best = max(others, key=lambda other: mean_score(others[other]))
    lead = compare(results, row, best, dataset, split)
    if lead.sign > 0 and not all(compare(results, row, other, dataset, split).sign for other in others):
        return 0, best, lead
    return lead.sign, best, lead


@dataclass(frozen=True)
class Ranking:
    mean_ranks: dict[Row, float]
    columns: list[str]
    left_out: list[str]  # the columns and the models that are not ranked, by display name
    friedman_p: float
    critical_difference: float


def ranking(results: Results, split: str) -> Ranking | None:
    """Over the columns that every ranked model has finished. A model that has finished none is left out."""
    complete = {dataset: results.complete(results.rows(split), dataset, split) for dataset in results.distinct(split)}
    rows = [row for row in results.rows(split) if any(row in cells for cells in complete.values())]
    columns = [dataset for dataset, cells in complete.items() if len(cells) == len(rows)]
    if len(rows) < 2 or not columns:
        return None
    scores = np.array([[mean_score(complete[dataset][row]) for row in rows] for dataset in columns])
    left_out = [
        results.title(dataset) for dataset in complete if dataset not in columns and dataset in results.begun(split)
    ]
    left_out += [row.display for row in results.rows(split) if row not in rows]
    return Ranking(
        dict(zip(rows, statistics.ranks(scores).mean(axis=0).tolist(), strict=True)),
        columns,
        left_out,
        statistics.friedman(scores),
        statistics.critical_difference(len(rows), len(columns)),
    )
