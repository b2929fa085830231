"""The comparisons within our own results: columns, margins, ranks and study effects."""

from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from gtbench.report import statistics
from gtbench.report.results import CellResult, Results, Row
from gtbench.report.statistics import Estimate


def mean_score(cell: CellResult, part: str = "test") -> float:
    return round(fmean(cell.scores(part).values()), 9)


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
    others = [row for row in cells if row != best]
    p_values = statistics.holm([statistics.paired(cells[best].pairable, cells[row].pairable).p for row in others])
    adjusted = dict(zip(others, p_values, strict=True))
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
    for dataset in results.columns(split):
        rivals = results.complete(candidates, dataset, split)
        if rivals and (own := results.complete([contender], dataset, split)):
            rival = max(rivals, key=lambda row: mean_score(rivals[row], best_on))
            estimate = statistics.paired(own[contender].pairable, rivals[rival].pairable)
            found[dataset] = Margin(rival, estimate, len(candidates) - len(rivals))
    return found


@dataclass(frozen=True)
class Ranking:
    mean_ranks: dict[Row, float]
    columns: list[str]
    left_out: list[str]  # the columns and the models that are not ranked, by display name
    friedman_p: float
    critical_difference: float


def ranking(results: Results, split: str) -> Ranking | None:
    """Over the columns that every ranked model has finished. A model that has finished none is left out."""
    complete = {dataset: results.complete(results.rows(split), dataset, split) for dataset in results.columns(split)}
    rows = [row for row in results.rows(split) if any(row in cells for cells in complete.values())]
    columns = [dataset for dataset, cells in complete.items() if len(cells) == len(rows)]
    if len(rows) < 2 or not columns:
        return None
    scores = np.array([[mean_score(complete[dataset][row]) for row in rows] for dataset in columns])
    left_out = [results.title(dataset) for dataset in complete if dataset not in columns]
    left_out += [row.display for row in results.rows(split) if row not in rows]
    return Ranking(
        dict(zip(rows, statistics.ranks(scores).mean(axis=0).tolist(), strict=True)),
        columns,
        left_out,
        statistics.friedman(scores),
        statistics.critical_difference(len(rows), len(columns)),
    )


@dataclass(frozen=True)
class StudyResult:
    """One study on one kind of split."""

    name: str  # of its figure
    title: str
    caveat: str
    split: str
    cells: dict[str, dict[str, CellResult]]  # by dataset and variant

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(variant for cells in self.cells.values() for variant in cells))

    def baseline(self, dataset: str) -> CellResult:
        """The variant that changes nothing; the first, if each changes something."""
        cells = list(self.cells[dataset].values())
        return next((cell for cell in cells if cell.reference), cells[0])

    def effect(self, dataset: str, variant: str) -> Estimate | None:
        cell, baseline = self.cells[dataset].get(variant), self.baseline(dataset)
        if cell is None or {cell.status, baseline.status} != {"complete"}:
            return None
        return statistics.paired(cell.pairable, baseline.pairable)

    def effects(self, variant: str) -> list[Estimate]:
        return [effect for dataset in self.cells if (effect := self.effect(dataset, variant))]

    def is_baseline(self, variant: str) -> bool:
        return all(self.baseline(dataset).variant == variant for dataset in self.cells)


def study_results(results: Results) -> list[StudyResult]:
    found = []
    ablations = {key: info for key, info in results.studies.items() if not info.as_published}
    for (model, study), info in ablations.items():
        # The first model with a study of this name keeps the plain name, unless that is another figure's.
        first = next(key for key in ablations if key[1] == study)
        taken = first != (model, study) or study in ("margin", "ranks", "cost", "versus_paper")
        for split in results.splits:
            cells: dict[str, dict[str, CellResult]] = {dataset: {} for dataset in results.columns(split)}
            for cell in results.cells:
                if (cell.model, cell.study, cell.split) == (model, study, split):
                    cells[cell.dataset][cell.variant] = cell
            if cells := {dataset: variants for dataset, variants in cells.items() if variants}:
                name, title = (
                    f"{model}_{study}" if taken else study,
                    f"{results.models[model].display}: {info.title}",
                )
                found.append(StudyResult(name, title, info.caveat, split, cells))
    return found
