import math

import numpy as np
import pytest
from hypothesis import given, strategies
from scipy import stats

from gtbench.analysis import statistics
from gtbench.analysis.statistics import Estimate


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
