"""Elo ratings: the Bradley–Terry fit to games, with intervals from resampling whole graphs."""

import math

import numpy as np
from scipy import optimize, special, stats
from scipy.sparse.csgraph import connected_components

RESAMPLES = 2000
# No resample leaves the graphs' own range, and the range of five misses their median more than 5% of the time.
FEWEST_GRAPHS = 6
_RIDGE = 5e-7  # keeps an unbeaten model's rating finite
_UNIT = math.log(10)


def elo(wins: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """400 x, for the x that minimises Σ wins_ab ln(1 + 10^(x_b − x_a)) + ridge ‖x‖², by Newton's method.

    `wins` is models × models, or a stack of those.
    """
    stack = wins.reshape(-1, *wins.shape[-2:])
    x = np.zeros(stack.shape[:2]) + (0 if start is None else start / 400)
    games, diagonal, moving = stack + stack.mT, np.arange(x.shape[1]), np.arange(len(stack))
    for _ in range(200):
        strengths = np.exp(_UNIT * x[moving])
        chances = strengths[:, :, None] / (strengths[:, :, None] + strengths[:, None])
        expected = games[moving] * chances
        gradient = _UNIT * (expected.sum(axis=2) - stack[moving].sum(axis=2)) + 2 * _RIDGE * x[moving]
        curvature = -(_UNIT**2) * expected * chances.mT
        curvature[:, diagonal, diagonal] = 2 * _RIDGE - curvature.sum(axis=2)
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        sizes = np.abs(step).max(axis=1)
        x[moving] -= step / np.maximum(1, sizes)[:, None]  # far from the minimum, a whole step can overshoot
        if not len(moving := moving[sizes > 1e-5]):
            break
    return 400 * x.reshape(wins.shape[:-1])


def intervals(wins_by_graph: np.ndarray, ratings: np.ndarray) -> np.ndarray:
    """95%, as low and high, or NaN. Each resample is centred on the mean of its field, not on one model."""
    if (graphs := len(wins_by_graph)) < FEWEST_GRAPHS:
        return np.full((2, len(ratings)), math.nan)
    drawn = np.random.RandomState(0).multinomial(graphs, [1 / graphs] * graphs, RESAMPLES)
    counts, repeats = np.unique(drawn, axis=0, return_counts=True)
    wins = np.tensordot(counts.astype(float), wins_by_graph, axes=1)
    draws, patterns = elo(wins, ratings), dict[bytes, np.ndarray]()
    for draw, beaten in zip(draws, wins > 0, strict=True):
        if (key := beaten.tobytes()) not in patterns:
            patterns[key] = _field(beaten)
        draw += (ratings - draw)[patterns[key]].mean()
    ends = np.quantile(draws.repeat(repeats, axis=0), [0.025, 0.975], axis=0)
    # Resamples of few graphs spread too little: by this factor for a mean, against its t interval.
    widening = math.sqrt(graphs / (graphs - 1)) * stats.t.ppf(0.975, graphs - 1) / stats.norm.ppf(0.975)
    return ratings + widening * (ends - ratings)


def _field(beaten: np.ndarray) -> np.ndarray:
    """The largest group of models that have beaten one another, at least through others, or else all.

    Only the ridge limits how far from that group another model is rated, and its rating would drag a mean with it.
    """
    if ((beaten & beaten.T).sum(axis=1) == len(beaten) - 1).any():
        return np.ones(len(beaten), bool)
    _, groups = connected_components(beaten, connection="strong")
    largest = groups == np.bincount(groups).argmax()
    return largest if largest.sum() > 1 else np.ones(len(beaten), bool)


def rating_against(ratings: np.ndarray, win_rate: float) -> float:
    """Of a newcomer that wins that share of its games against this field, which it leaves as it is."""
    win_rate = min(max(win_rate, 0.001), 0.999)

    def excess(rating: float) -> float:
        return special.expit(_UNIT * (rating - ratings) / 400).mean() - win_rate

    return optimize.brentq(excess, ratings.min() - 2000, ratings.max() + 2000)
