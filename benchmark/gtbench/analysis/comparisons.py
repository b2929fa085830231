"""The comparisons within our own results: columns, margins and ranks."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from gtbench.analysis import statistics
from gtbench.analysis.results import CellResult, Results, Row
from gtbench.analysis.statistics import Estimate


def mean_score(cell: CellResult, part: str = "test") -> float:
    return round(fmean(cell.scores(part).values()), 9)


def merit_on(cell: CellResult, part: str) -> tuple[float, float]:
    """Larger is better. Small validation sets often tie, and then the lower loss wins."""
    return mean_score(cell, part), -cell.validation_loss


def compare(results: Results, first: Row, second: Row, dataset: str, split: str) -> Estimate:
    """first − second, tested among all of the column's models. So a pair has one verdict, wherever it is shown."""
    cells = results.complete([first, second], dataset, split)
    return results.test_of(dataset, split).test(cells[first].pairable, cells[second].pairable)


@dataclass(frozen=True)
class Standing:
    """A complete cell's place in its column."""

    place: int  # 1 is best; equal means share a place
    p_against_best: float | None  # corrected; None for the best itself

    @property
    def is_near_best(self) -> bool:
        """Whether it is lower, and not significantly."""
        return self.place > 1 and self.p_against_best is not None and not self.p_against_best < statistics.LEVEL


def standings(results: Results, dataset: str, split: str) -> dict[Row, Standing]:
    cells = results.complete(results.rows(split), dataset, split)
    if len(cells) < 2:
        return {}
    means = {row: mean_score(cell) for row, cell in cells.items()}
    best, levels = max(means, key=means.__getitem__), sorted(set(means.values()), reverse=True)
    adjusted = {row: compare(results, best, row, dataset, split).p_corrected for row in cells if row != best}
    return {row: Standing(levels.index(means[row]) + 1, adjusted.get(row)) for row in cells}


@dataclass(frozen=True)
class Margin:
    rival: Row
    estimate: Estimate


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
            found[dataset] = Margin(rival, estimate)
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


def common_ground[Column, Member](finished: Mapping[Column, Collection[Member]]) -> tuple[set[Member], list[Column]]:
    """The models that can be put in order, and on which columns. `finished` has each column's models.

    A column counts if it has at least half as many as the fullest, and a model needs every column that counts. So
    missing cells cost one model its place, and change nothing among the others. In a patchwork, the columns that have
    the fewest models go first.
    """
    fullest = max(map(len, finished.values()), default=0)
    columns = [column for column, members in finished.items() if len(members) >= max(2, fullest / 2)]
    while columns and len(members := set.intersection(*(set(finished[column]) for column in columns))) < 2:
        columns.remove(min(reversed(columns), key=lambda column: len(finished[column])))
    return (members, columns) if columns else (set(), [])


def beats_a_constant(cell: CellResult) -> bool:
    """Whether it is significantly above always answering the largest class. With one run, above it at all.

    Validation scores flatter, since they chose the epoch, so this takes the test scores.
    """
    lead = Estimate.of((cell.finished[f"test_{cell.metric}"] - cell.finished["constant"]).round(3).tolist())
    return lead.sign > 0 if len(lead.values) > 1 else lead.mean > 0


def best_on_validation(cells: Iterable[CellResult]) -> CellResult | None:
    """Validation alone chooses. None, if that choice is no better than a constant answer."""
    best = max(cells, key=lambda cell: merit_on(cell, "val"), default=None)
    return best if best and beats_a_constant(best) else None


def ranking(results: Results, split: str) -> Ranking | None:
    """Over the common ground of the split's columns."""
    complete = {dataset: results.complete(results.rows(split), dataset, split) for dataset in results.distinct(split)}
    placed, columns = common_ground(complete)
    if not (rows := [row for row in results.rows(split) if row in placed]):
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
