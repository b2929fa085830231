"""The statistics, on plain numbers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import optimize, special, stats

LEVEL = 0.05
RULE = "Tukey's and Bonferroni's tests on paired runs, over all models of the column, together at 0.05"
TUKEYS_SHARE = 0.8  # of that level
_ROUNDING = 9  # scores are ratios of counts, so what differs beyond this is rounding


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% t interval, and the p-value against zero. One value has neither, which shows as NaN."""

    mean: float
    low: float
    high: float
    p: float
    values: tuple[float, ...]
    p_corrected: float | None = None  # where it is one of a family of comparisons

    @classmethod
    def of(cls, values: Sequence[float]) -> Estimate:
        values = tuple(round(value, _ROUNDING) for value in values)
        mean, freedom = float(np.mean(values)), len(values) - 1
        if freedom == 0:
            return cls(mean, math.nan, math.nan, math.nan, values)
        if len(set(values)) == 1:
            return cls(mean, mean, mean, float(values[0] == 0), values)
        error = float(np.std(values, ddof=1)) / math.sqrt(len(values))
        half = float(special.stdtrit(freedom, 1 - LEVEL / 2)) * error
        return cls(mean, mean - half, mean + half, float(2 * special.stdtr(freedom, -abs(mean) / error)), values)

    @property
    def sign(self) -> int:
        """1 or -1 if it is significant, and else 0."""
        return int(np.sign(self.mean)) if (self.p if self.p_corrected is None else self.p_corrected) < LEVEL else 0

    def __str__(self) -> str:
        return signed(self.mean) + ("" if math.isnan(self.low) else f" [{signed(self.low)}, {signed(self.high)}]")


def signed(value: float) -> str:
    return f"{round(value, 2) + 0.0:+.2f}".replace("-", "−")


def deviation(scores: Sequence[float]) -> float:
    return float(np.std(scores, ddof=1)) if len(scores) > 1 else math.nan


def mean_and_deviation(scores: Sequence[float], digits: int = 2) -> str:
    return f"{np.mean(scores):.{digits}f}" + (f" ± {deviation(scores):.{digits}f}" if len(scores) > 1 else "")


def paired(first: Mapping[int, float], second: Mapping[int, float]) -> Estimate:
    """first − second, over the runs that both have."""
    return Estimate.of([first[run] - second[run] for run in first if run in second])


@dataclass(frozen=True)
class ColumnTest:
    """The test of any two models of a column. If all are equal, at most 5% of columns show a significant difference.

    Tukey's test pools the error, and finds false differences in over a third of columns where a few models vary more
    than the rest. So a pair keeps its own variance if that is larger, and the degrees of freedom are only those of two
    pairs. That part of the promise rests on simulation, which the tests repeat. Those few models would also hide a
    steady difference between two others, so a fifth of the level goes to each pair's own t-test, with Bonferroni's
    correction. With two models, all this is the paired t-test.
    """

    models: int
    variance: float  # of a pair's differences, as a mean over all pairs

    @classmethod
    def of(cls, scores: Sequence[Mapping[int, float]]) -> ColumnTest:
        runs = sorted(set.intersection(*map(set, scores)))
        if len(scores) < 2 or len(runs) < 2:
            return cls(max(2, len(scores)), 0)
        table = np.array([[own[run] for run in runs] for own in scores])
        spreads = (table - table.mean(axis=0)).var(axis=1, ddof=1)
        return cls(len(scores), round(2 * spreads.sum() / (len(scores) - 1), _ROUNDING))

    def test(self, first: Mapping[int, float], second: Mapping[int, float]) -> Estimate:
        estimate = paired(first, second)
        runs, variance = len(estimate.values), max(self.variance, deviation(estimate.values) ** 2)
        if self.models == 2 or runs < 2 or variance == 0:
            return replace(estimate, p_corrected=estimate.p)
        statistic = abs(estimate.mean) * math.sqrt(2 * runs / variance)
        pooled_p = range_tail(statistic, self.models, 2 * (runs - 1)) / TUKEYS_SHARE
        own_p = estimate.p * math.comb(self.models, 2) / (1 - TUKEYS_SHARE)
        return replace(estimate, p_corrected=min(pooled_p, own_p, 1))

    def limits(self, runs: int) -> tuple[float, float]:
        """What a mean must pass, in standard errors: those of the larger variance, or those of the pair's own."""
        if self.models == 2:
            return (float(special.stdtrit(runs - 1, 1 - LEVEL / 2)),) * 2
        pooled = optimize.brentq(lambda q: range_tail(q, self.models, 2 * (runs - 1)) - LEVEL * TUKEYS_SHARE, 1, 100)
        own = special.stdtrit(runs - 1, 1 - LEVEL * (1 - TUKEYS_SHARE) / math.comb(self.models, 2) / 2)
        return pooled / math.sqrt(2), float(own)


def range_tail(statistic: float, count: int, freedom: int) -> float:
    """As `scipy.stats.studentized_range.sf`, which would add seconds to every report."""
    ranges, chances = _normal_ranges(count)
    return float(chances @ special.chdtr(freedom, freedom * (ranges / statistic) ** 2)) if statistic else 1.0


@cache
def _normal_ranges(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distribution of the range of `count` normal values, in narrow bins."""
    edges, (top, step) = np.linspace(0, 12, 601), np.linspace(-8, 8, 161, retstep=True)
    within = special.ndtr(top) - special.ndtr(top - edges[:, None])
    below = count * step * within ** (count - 1) @ (np.exp(-(top**2) / 2) / math.sqrt(2 * math.pi))
    return (edges[1:] + edges[:-1]) / 2, np.diff(below)


def pooled(estimates: Sequence[Estimate]) -> Estimate:
    """Each graph counts once, and the interval reflects how graphs differ. One graph keeps its own interval."""
    return estimates[0] if len(estimates) == 1 else Estimate.of([estimate.mean for estimate in estimates])


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted p-values. An undefined one counts as 1."""
    values = np.nan_to_num(np.array(p_values, dtype=float), nan=1.0)
    order = np.argsort(values, kind="stable")
    adjusted = np.empty(len(values))
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def corrected[Key](family: Mapping[Key, Estimate]) -> dict[Key, Estimate]:
    p_values = holm([estimate.p for estimate in family.values()])
    return {key: replace(family[key], p_corrected=p) for key, p in zip(family, p_values, strict=True)}


def ranks(scores: np.ndarray) -> np.ndarray:
    """For columns × models: 1 is the best of a column, and ties share their mean rank."""
    return stats.rankdata(-scores.round(_ROUNDING), axis=1)


def friedman(scores: np.ndarray) -> float:
    """The p-value; NaN without two columns, three models and some difference."""
    if scores.shape[0] < 2 or scores.shape[1] < 3 or not np.ptp(ranks(scores), axis=1).any():
        return math.nan
    return float(stats.friedmanchisquare(*ranks(scores).T).pvalue)


def critical_difference(models: int, columns: int) -> float:
    """Nemenyi's: mean ranks closer than this cannot be told apart (Demšar 2006)."""
    quantile = stats.studentized_range.ppf(1 - LEVEL, models, np.inf) / math.sqrt(2)
    return float(quantile * math.sqrt(models * (models + 1) / (6 * columns)))


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float:
    """Spearman's; NaN for fewer than three pairs, or if one side is constant."""
    if len(first) < 3 or len(set(first)) == 1 or len(set(second)) == 1:
        return math.nan
    return float(stats.spearmanr(first, second).statistic)
