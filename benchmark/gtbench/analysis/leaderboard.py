"""The leaderboard's statistics, after TabArena (Erickson et al., NeurIPS 2025). Models meet run by run."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.sparse.csgraph import connected_components

from gtbench._files import builtin_names
from gtbench.analysis.comparisons import merit_on
from gtbench.analysis.results import CellResult, Results
from gtbench.analysis.statistics import Estimate
from gtbench.protocol.splits import SplitKind

ANCHOR_RATING, RESAMPLES = 1000, 200
FEW_LABELS = 0.1  # of the nodes, in training
_RIDGE = 5e-7  # keeps an unbeaten model's rating finite


@dataclass(frozen=True)
class Column:
    dataset: str
    split: str
    graph: str  # a graph's columns are resampled together
    cells: dict[str, CellResult]  # the complete ones, by model

    @property
    def errors(self) -> np.ndarray:
        """Models × the runs that all of them have."""
        scores = [cell.scores() for cell in self.cells.values()]
        runs = sorted(set.intersection(*map(set, scores)))
        return np.array([[100 - own[run] for run in runs] for own in scores]).round(9)


@dataclass(frozen=True)
class Board:
    """One slice of the columns."""

    name: str
    columns: list[Column]
    frame: pd.DataFrame  # by model, the best first
    win_rates: pd.DataFrame  # of the row over the column
    families: Estimate | None  # by graph: the graph Transformer that is best on validation, less the GNN that is

    @property
    def graphs(self) -> int:
        return len({column.graph for column in self.columns})

    @property
    def is_connected(self) -> bool:
        """Whether every two models have met, at least through others. If not, their ratings say nothing of the pair."""
        return connected_components(self.win_rates.notna().to_numpy(), return_labels=False) == 1


def boards(results: Results) -> list[Board]:
    """All columns, then each slice that holds some of them but not all. None, until two models have met."""
    columns = [
        Column(dataset, split, results.datasets[dataset].graph, {row.model: cell for row, cell in cells.items()})
        for split in results.splits
        for dataset in results.distinct(split)
        if len(cells := results.complete(results.rows(split), dataset, split)) > 1
    ]
    slices: dict[str, Callable[[Column], bool]] = {
        "few labels": lambda column: training_share(results, column.dataset, column.split) <= FEW_LABELS,
        "many labels": lambda column: training_share(results, column.dataset, column.split) > FEW_LABELS,
        "homophilous": lambda column: _beyond_chance(results, column.dataset) >= 0.5,
        "heterophilous": lambda column: _beyond_chance(results, column.dataset) < 0.5,
    }
    parts = {name: list(filter(holds, columns)) for name, holds in slices.items()}
    parts = {name: part for name, part in parts.items() if len(part) < len(columns)}
    return [_board(results, name, part) for name, part in {"all": columns, **parts}.items() if part]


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


def _board(results: Results, name: str, columns: list[Column]) -> Board:
    models = [model for model in results.models if any(model in column.cells for column in columns)]
    wins, measures = dict[str, np.ndarray](), list[tuple[str, float, float, str]]()
    for column in columns:
        errors, places = column.errors, [models.index(model) for model in column.cells]
        beats = (np.sign(errors[None] - errors[:, None]).mean(axis=2) + 1 - np.eye(len(errors))) / 2
        wins.setdefault(column.graph, np.zeros((len(models),) * 2))[np.ix_(places, places)] += beats
        shortfall = np.divide(errors - errors.min(axis=0), errors, out=np.zeros_like(errors), where=errors > 0)
        ranks = stats.rankdata(errors, axis=0).mean(axis=1)
        measures += zip(column.cells, ranks, shortfall.mean(axis=1), [column.graph] * len(errors), strict=True)
    by_model = pd.DataFrame(measures, columns=["model", "mean_rank", "improvability", "graph"]).groupby("model")
    total, anchor = sum(wins.values(), np.zeros(())), builtin_names()["anchor"][0]
    ratings = elo(total)
    shift = ANCHOR_RATING - (ratings[models.index(anchor)] if anchor in models else ratings.mean())
    low, high = _interval(np.array(list(wins.values())), ratings)
    games = total + total.T
    frame = pd.DataFrame(
        {"elo": ratings + shift, "elo_low": low + shift, "elo_high": high + shift}, index=models
    ).round(1)
    frame["win_rate"] = total.sum(axis=1) / games.sum(axis=1)
    frame = frame.join(by_model[["mean_rank", "improvability"]].mean())
    frame = frame.assign(columns=by_model.size(), graphs=by_model["graph"].nunique())
    frame.loc[frame["graphs"] < 2, ["elo_low", "elo_high"]] = math.nan  # one graph cannot show how graphs differ
    frame = frame.sort_values("elo", ascending=False, kind="stable")
    rates = pd.DataFrame(total / np.where(games > 0, games, np.nan), models, models).loc[frame.index, frame.index]
    return Board(name, columns, frame, rates, _families(results, columns))


def elo(wins: np.ndarray) -> np.ndarray:
    """400 x, for the x that minimises Σ wins_ab ln(1 + 10^(x_b − x_a)) + ridge ‖x‖², by Newton's method."""
    x, games, unit = np.zeros(len(wins)), wins + wins.T, math.log(10)
    for _ in range(200):
        chances = special.expit(unit * (x[:, None] - x))
        gradient = unit * (games * chances - wins).sum(axis=1) + 2 * _RIDGE * x
        curvature = unit**2 * games * chances * chances.T
        step = np.linalg.solve(np.diag(curvature.sum(axis=1) + 2 * _RIDGE) - curvature, gradient)
        x -= step / max(1, np.abs(step).max())  # far from the minimum, a whole step can overshoot
        if np.abs(step).max() < 1e-8:
            break
    return 400 * x


def _interval(wins_by_graph: np.ndarray, ratings: np.ndarray) -> np.ndarray:
    """From resamples of whole graphs. Each is centred on the mean of its field, not on the anchor."""
    generator, draws = np.random.RandomState(0), []
    for _ in range(RESAMPLES):
        wins = wins_by_graph[generator.randint(len(wins_by_graph), size=len(wins_by_graph))].sum(axis=0)
        present, drawn = (wins + wins.T).any(axis=1), elo(wins)
        field = _field(wins, present)
        draws.append(np.where(present, drawn - drawn[field].mean() + ratings[field].mean(), np.nan))
    return np.nanquantile(draws, [0.025, 0.975], axis=0)


def _field(wins: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The largest group of models that have beaten one another, at least through others, or else all that are present.

    Only the ridge limits how far from that group another model is rated, and its rating would drag a mean with it.
    """
    _, groups = connected_components(wins > 0, connection="strong")
    largest = groups == np.bincount(groups).argmax()
    return largest if largest.sum() > 1 else present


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
