import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from hdsim_evaluation.statistics import bounded_mean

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
