from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from hdsim_evaluation.metrics.statistics import (
    auroc,
    bounded_mean,
    mcnemar_p,
    paired_difference,
    ratio_of_means,
    share_bounds,
    student_mean,
)

SCORES = (0.0, 100.0)


def test_repeats_of_a_route_count_as_one_sample():
    routes = [30.0, 45.0, 50.0, 62.0, 80.0]
    expected = stats.t.interval(0.95, 4, loc=np.mean(routes), scale=stats.sem(routes))
    estimate = bounded_mean(routes * 20, list(range(5)) * 20, SCORES)
    assert (estimate.low, estimate.high) == pytest.approx(expected)


def test_the_episodes_of_a_single_route_are_the_samples():
    values = [10.0, 90.0] * 10
    estimate = bounded_mean(values, ["only"] * 20, SCORES)
    assert (estimate.low, estimate.high) == pytest.approx(stats.t.interval(0.95, 19, loc=50, scale=stats.sem(values)))


def test_a_perfect_record_gets_the_binomial_bound():
    estimate = bounded_mean([100.0] * 30, list(range(10)) * 3, SCORES)
    bound = stats.binomtest(30, 30, alternative="greater").proportion_ci().low
    assert (estimate.low, estimate.high) == pytest.approx((100 * bound, 100))


def test_one_episode_says_nothing_and_none_gives_no_estimate():
    estimate = bounded_mean([70.0], [0], SCORES)
    assert (estimate.mean, estimate.low, estimate.high) == (70, 0, 100)
    assert bounded_mean([], [], SCORES) is None


@pytest.mark.parametrize("crash_rate", [0.03, 0.15, 0.5])
def test_intervals_cover_the_true_mean_when_routes_differ(crash_rate):
    random = np.random.default_rng(0)
    truth, covered = 100 - 70 * crash_rate, 0
    for _ in range(1000):
        rates = np.repeat(random.beta(4 * crash_rate, 4 * (1 - crash_rate), 10), 3)
        scores = np.where(random.random(30) < rates, random.uniform(0, 60, 30), 100.0)
        estimate = bounded_mean(scores.tolist(), np.repeat(range(10), 3).tolist(), SCORES)
        covered += estimate.low <= truth <= estimate.high
    assert covered >= 930


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 100), st.integers(0, 4)), min_size=1, max_size=30))
def test_an_interval_has_width_and_stays_within_bounds(samples):
    estimate = bounded_mean(*zip(*samples, strict=True), SCORES)
    assert 0 <= estimate.low <= estimate.mean <= estimate.high <= 100
    assert estimate.high - estimate.low > 1


def test_independent_values_get_students_interval():
    values = [3.0, 4.5, 5.0, 8.0]
    estimate = student_mean(values)
    assert (estimate.low, estimate.high) == pytest.approx(stats.t.interval(0.95, 3, 5.125, stats.sem(values)))
    assert f"{student_mean([0.25], (0.0, 1.0)):.0%}" == "25% [0%, 100%]"


@pytest.mark.parametrize("count", [0, 3, 10])
def test_a_share_gets_the_exact_binomial_interval(count):
    assert share_bounds(count, 10) == pytest.approx(stats.binomtest(count, 10).proportion_ci())


def test_a_ratio_is_paired_and_needs_a_positive_denominator():
    assert f"{ratio_of_means([2.0, 6.0, 0.0], [1.0, 3.0, 0.0]):g}" == "2 [2, 2]"
    assert ratio_of_means([1.0], [0.0]) is ratio_of_means([0.2, 0.1], [-0.3, -0.1]) is None


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.booleans(), st.integers(0, 1)), min_size=1, max_size=12))
def test_auroc_is_the_share_of_pairs_in_order(rows):
    scores, failed, groups = map(np.array, zip(*rows, strict=True))
    pairs = [(a[0] > b[0]) + (a[0] == b[0]) / 2 for a, b in product(rows, rows) if a[1] > b[1] and a[2] == b[2]]
    assert auroc(scores, failed, groups) == (pytest.approx(np.mean(pairs)) if pairs else None)


@pytest.mark.parametrize(("up", "down"), [(0.01, 0.01), (0.05, 0.0), (0.2, 0.05), (0.4, 0.4)])
def test_a_paired_difference_is_covered_and_its_test_keeps_its_size(up, down):
    pairs = 40
    tables = np.array([(a, b, pairs - a - b) for a in range(pairs + 1) for b in range(pairs + 1 - a)])
    chances = stats.multinomial.pmf(tables, pairs, [up, down, 1.0 - up - down])
    estimates = (paired_difference(a, b, pairs) for a, b, _ in tables)
    assert chances @ [each.low <= up - down <= each.high for each in estimates] > 0.94
    if up == down:
        assert chances @ [mcnemar_p(a, b) < 0.05 for a, b, _ in tables] < 0.05
    assert mcnemar_p(3, 11) == pytest.approx(stats.binomtest(3, 14).pvalue)
