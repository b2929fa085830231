import math
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, strategies
from scipy import stats

from gtbench.analysis import statistics
from gtbench.analysis.statistics import ColumnTest, Estimate


def test_mean_and_deviation():
    assert statistics.mean_and_deviation([1, 2, 3]) == "2.00 ± 1.00"
    assert statistics.mean_and_deviation([7.126]) == "7.13"


def test_an_interval_by_hand():
    # The standard error is 1/√3, and t's 97.5% point with two degrees of freedom is 4.303.
    estimate = statistics.paired({0: 11, 1: 22, 2: 33, 7: 99}, {2: 30, 1: 20, 0: 10})
    assert str(estimate) == "+2.00 [−0.48, +4.48]" and estimate.sign == 0
    assert estimate.p == pytest.approx(1 - math.sqrt(12 / 14))


@given(strategies.integers(0, 10**6), strategies.integers(2, 10))
def test_paired_differences_agree_with_scipy(seed, runs):
    first, second = np.random.RandomState(seed).randn(2, runs) + np.array([[1], [0]])
    ours, theirs = statistics.paired(dict(enumerate(first)), dict(enumerate(second))), stats.ttest_rel(first, second)
    assert (ours.p, ours.low, ours.high) == pytest.approx((theirs.pvalue, *theirs.confidence_interval()), abs=1e-6)
    assert (ours.sign != 0) == (theirs.pvalue < 0.05)


def test_no_variance_and_one_run():
    same, shifted, single = Estimate.of([0, 0.1 + 0.2 - 0.3, 0]), Estimate.of([-2, -2]), Estimate.of([5])
    assert (same.p, same.sign, shifted.p, shifted.sign) == (1, 0, 0, -1)
    assert (str(single), single.sign, math.isnan(single.p)) == ("+5.00", 0, True)


def test_pooling_counts_each_graph_once():
    graphs = [Estimate.of(values) for values in ([0, 2], [2, 2, 2, 2], [3])]
    assert statistics.pooled(graphs) == Estimate.of([1, 2, 3]) and statistics.pooled(graphs[:1]) == graphs[0]


def test_holm_by_hand():
    assert statistics.holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert statistics.holm([0.02, math.nan, 0.02, 0.9]) == pytest.approx([0.08, 1, 0.08, 1])


def by_run(table):
    return [dict(enumerate(row)) for row in table.tolist()]


def significant_pairs(table):
    """By the test's limits, which is fast. `test_the_limits_are_the_test` ties them to it."""
    differences, test = table[:, None] - table, ColumnTest.of(by_run(table))
    own, means = differences.var(axis=2, ddof=1), abs(differences.mean(axis=2)) * table.shape[1] ** 0.5
    pooled_limit, own_limit = limits_of(*table.shape)
    return (means > pooled_limit * np.maximum(own, test.variance) ** 0.5) | (means > own_limit * own**0.5)


@cache
def limits_of(models, runs):
    return ColumnTest(models, 0).limits(runs)


@pytest.mark.parametrize("runs", [5, 10])
@pytest.mark.parametrize(
    "spreads",
    [[0.7] * 24, np.geomspace(0.3, 3, 24), [5] + [0.5] * 23, [3] * 3 + [0.5] * 21, [3] * 6 + [0.5] * 18, [3, 1, 1, 1]],
    ids=["equal", "tenfold", "one wild", "three wild", "six wild", "four models"],
)
def test_equal_models_differ_in_at_most_one_column_of_twenty(spreads, runs):
    generator = np.random.RandomState(0)
    tables = 80 + 2 * generator.randn(2000, 1, runs) + generator.randn(2000, len(spreads), runs) * np.c_[spreads]
    assert np.mean([significant_pairs(table).any() for table in tables]) <= 0.05


@pytest.mark.parametrize(("runs", "spreads", "share"), [(10, (0.3, 0.8), 0.95), (5, (0.2, 0.5), 0.9)])
def test_a_model_that_is_two_points_ahead_is_found(runs, spreads, share):
    generator, found = np.random.RandomState(0), []
    for _ in range(300):
        table = 80 + 2 * generator.randn(runs) + generator.randn(24, runs) * generator.uniform(*spreads, (24, 1))
        table[0] += 2
        found.append(significant_pairs(table)[0, 1:].mean())
    assert np.mean(found) > share


@pytest.mark.parametrize("models", [2, 3, 12])
def test_the_limits_are_the_test(models):
    generator, signs = np.random.RandomState(1), []
    for _ in range(8):
        table = generator.randn(models, 6) * np.geomspace(0.05, 2, models)[:, None] + 2 * generator.randn(models, 1)
        rows, test = by_run(table), ColumnTest.of(by_run(table))
        signs.append([[test.test(first, second).sign != 0 for second in rows] for first in rows])
        assert signs[-1] == significant_pairs(table).tolist()
    assert 0 < np.mean(signs) < 1 - 1 / models


def test_the_pooled_variance_and_the_range_agree_with_plain_calculations():
    table = np.random.RandomState(0).randn(5, 7)
    pairs = [np.var(first - second, ddof=1) for first, second in combinations(table, 2)]
    assert ColumnTest.of(by_run(table)).variance == pytest.approx(np.mean(pairs))
    for case in ((3.5, 3, 8), (7, 24, 8), (6, 24, 18), (20, 25, 2)):
        assert statistics.range_tail(*case) == pytest.approx(stats.studentized_range.sf(*case), rel=2e-3)


def test_ranks_and_friedman_by_hand():
    assert statistics.ranks(np.array([[90, 70, 90, 80]])).tolist() == [[1.5, 4, 1.5, 3]]
    # Four columns that agree on three models give χ² = 8, and with two degrees of freedom p = exp(−χ²/2).
    assert statistics.friedman(np.array([[3.0, 2, 1]] * 4)) == pytest.approx(math.exp(-4))
    tied = np.array([[1.0, 1, 2], [3, 1, 2], [2, 1, 3], [5, 5, 5]])
    assert statistics.friedman(tied) == pytest.approx(stats.friedmanchisquare(*tied.T).pvalue)
    assert all(math.isnan(statistics.friedman(scores)) for scores in (np.ones((4, 3)), tied[:1], tied[:, :2]))


def test_the_critical_difference_of_two_models_is_the_normal_bound():
    assert statistics.critical_difference(2, 9) == pytest.approx(1.96 / 3, abs=1e-4)
    # For many columns, 95% of the largest gaps between mean ranks of equal models stay within it.
    mean_ranks = np.random.RandomState(0).rand(4000, 60, 5).argsort(axis=2).mean(axis=1)
    assert (np.ptp(mean_ranks, axis=1) < statistics.critical_difference(5, 60)).mean() == pytest.approx(0.95, abs=0.015)


def test_rank_correlation_by_hand():
    assert statistics.rank_correlation([1, 2, 3, 4], [10, 30, 20, 90]) == pytest.approx(0.8)
    assert math.isnan(statistics.rank_correlation([1, 2, 3], [5, 5, 5]))
