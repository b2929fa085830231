"""The leaderboard's statistics, after TabArena (Erickson et al., NeurIPS 2025). Models meet run by run."""

import math
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
import pandas as pd
from scipy import stats

from gtbench._files import builtin_names
from gtbench.analysis.comparisons import common_ground, merit_on
from gtbench.analysis.elo import elo, intervals
from gtbench.analysis.results import CellResult, Results
from gtbench.analysis.statistics import Estimate
from gtbench.protocol.protocol import SMALL_GRAPH
from gtbench.protocol.splits import SplitKind

ANCHOR_RATING = 1000
FEW_LABELS = 0.1  # of the nodes, in training
# The ways to slice the columns, each with the values that it is known to have.
FACETS = {
    "labels": ("few labels", "many labels"),
    "homophily": ("homophilous", "heterophilous"),
    "size": ("small", "large"),
    "field": (),
}


@dataclass(frozen=True)
class Column:
    dataset: str
    split: str
    graph: str  # a graph's columns are resampled together
    cells: dict[str, CellResult]  # the complete ones, by model
    tags: dict[str, str]  # by facet; empty where it is not known

    @property
    def runs(self) -> list[int]:
        return sorted(set.intersection(*(set(cell.scores()) for cell in self.cells.values())))

    @property
    def errors(self) -> np.ndarray:
        """Models × runs."""
        runs = self.runs
        return np.array([[100 - cell.scores()[run] for run in runs] for cell in self.cells.values()]).round(9)


@dataclass(frozen=True)
class Board:
    """Some columns, and models that have finished them all."""

    name: str
    facet: str
    columns: list[Column]
    frame: pd.DataFrame  # by model, the best first
    win_rates: pd.DataFrame  # of the row over the column
    families: Estimate | None  # by graph: the graph Transformer that is best on validation, less the GNN that is

    @property
    def graphs(self) -> int:
        return len({column.graph for column in self.columns})


def columns_of(results: Results) -> list[Column]:
    """Each one in which two models have met."""
    return [
        Column(
            dataset,
            split,
            results.datasets[dataset].graph,
            {row.model: cell for row, cell in cells.items()},
            _tags(results, dataset, split),
        )
        for split in results.splits
        for dataset in results.distinct(split)
        if len(cells := results.complete(results.rows(split), dataset, split)) > 1
    ]


def boards(results: Results) -> list[Board]:
    """The columns that count, then each slice that holds some of them but not all. A field needs two graphs."""
    if not (columns := _on_common_ground(columns_of(results))):
        return []
    found = [_board(results, "all", "", columns)]
    for facet, known in FACETS.items():
        for name in known or sorted({column.tags[facet] for column in columns} - {""}):
            part = [column for column in columns if column.tags[facet] == name]
            if len(part) < len(columns) and len({column.graph for column in part}) >= (1 if known else 2):
                found.append(_board(results, name, facet, part))
    return found


def own_board(results: Results, model: str) -> Board | None:
    """For a model without a place: its own columns, with the others that have them."""
    columns = _on_common_ground([column for column in columns_of(results) if model in column.cells])
    return _board(results, model, "", columns, resample=False) if columns else None


def _on_common_ground(columns: list[Column]) -> list[Column]:
    placed, counted = common_ground({number: column.cells for number, column in enumerate(columns)})
    return [
        replace(columns[number], cells={name: cell for name, cell in columns[number].cells.items() if name in placed})
        for number in counted
    ]


def _tags(results: Results, dataset: str, split: str) -> dict[str, str]:
    info = results.datasets[dataset]
    excesses = {
        "labels": training_share(results, dataset, split) - FEW_LABELS,
        "homophily": 0.5 - _beyond_chance(results, dataset),
        "size": (info.nodes or math.nan) - SMALL_GRAPH,
    }
    tags = {facet: "" if math.isnan(one) else FACETS[facet][int(one > 0)] for facet, one in excesses.items()}
    return tags | {"field": info.field}


def training_share(results: Results, dataset: str, split: str) -> float:
    """NaN where it is not known."""
    kind, info = SplitKind.of(split), results.datasets[dataset]
    if kind.percentages:
        return kind.percentages[0] / 100
    count = kind.shots * (info.classes or math.nan) if kind.shots else info.given_training or math.nan
    return count / (info.nodes or math.nan)


def _beyond_chance(results: Results, dataset: str) -> float:
    """Homophily from 0, which random edges give equal classes, to 1."""
    info = results.datasets[dataset]
    if info.homophily is None or not info.classes:
        return math.nan
    return (info.homophily - 1 / info.classes) / (1 - 1 / info.classes)


def _board(results: Results, name: str, facet: str, columns: list[Column], resample: bool = True) -> Board:
    models, wins, ranks, shortfalls = list(columns[0].cells), dict[str, np.ndarray](), [], []
    for column in columns:
        errors = column.errors
        beats = (np.sign(errors[None] - errors[:, None]).mean(axis=2) + 1 - np.eye(len(models))) / 2
        wins[column.graph] = beats + wins.get(column.graph, 0)
        shortfall = np.divide(errors - errors.min(axis=0), errors, out=np.zeros_like(errors), where=errors > 0)
        ranks.append(stats.rankdata(errors, axis=0).mean(axis=1))
        shortfalls.append(shortfall.mean(axis=1))
    by_graph, anchor = np.array(list(wins.values())), builtin_names()["anchor"][0]
    ratings = elo(total := by_graph.sum(axis=0))
    shift = ANCHOR_RATING - (ratings[models.index(anchor)] if anchor in models else ratings.mean())
    low, high = intervals(by_graph, ratings) if resample else (math.nan, math.nan)
    frame = pd.DataFrame({"elo": ratings + shift, "elo_low": low + shift, "elo_high": high + shift}, models).round(1)
    frame = frame.assign(
        win_rate=total.sum(axis=1) / (len(columns) * (len(models) - 1)),
        mean_rank=np.mean(ranks, axis=0),
        improvability=np.mean(shortfalls, axis=0),
        columns=len(columns),
        graphs=len(wins),
    ).sort_values("elo", ascending=False, kind="stable")
    rates = pd.DataFrame(np.where(np.eye(len(models)), np.nan, total / len(columns)), models, models)
    return Board(name, facet, columns, frame, rates.loc[frame.index, frame.index], _families(results, columns))


def _families(results: Results, columns: list[Column]) -> Estimate | None:
    differences: dict[str, list[float]] = {}
    for column in columns:
        cells = {model: cell for model, cell in column.cells.items() if results.models[model].builtin}
        sides = [
            [cell for model, cell in cells.items() if results.family(model) == family]
            for family in ("graph Transformer", "GNN")
        ]
        if all(sides):
            first, second = (
                fmean(max(side, key=lambda cell: merit_on(cell, "val")).scores().values()) for side in sides
            )
            differences.setdefault(column.graph, []).append(first - second)
    return Estimate.of(list(map(fmean, differences.values()))) if differences else None
