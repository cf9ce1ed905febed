"""The worked checks of Hide-and-Seek and SAFE, and what the conformal alarm and the measures promise."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom

from hdsim_agents_lab.monitor.conformal import (
    FLAT,
    calibrate,
    clustered_rank,
    confident_rank,
    exact_rank,
    extended,
    first_alarm,
    functional_band,
    least_runs,
)
from hdsim_agents_lab.monitor.dataset import LabelledRun
from hdsim_agents_lab.monitor.evaluation import ScoredRuns, matched_auroc

SHAPING = [np.array([0.0, 0.0]), np.array([0.2, 0.4])]
RANKED = [k * np.array([0.1, 0.2]) for k in (1, 2, 3, 4)]


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="training needs the extra `lab`")


@pytest.fixture(scope="module")
def training(torch):
    from hdsim_agents_lab.monitor import training

    return training


@pytest.fixture
def pair(torch):
    """A failed run and a shorter successful one, whose padding would be its peak."""
    scores = torch.tensor([[0.1, 0.2, 0.5, 0.6], [0.1, 0.3, 0.2, 0.99]], dtype=torch.float64)
    return scores, torch.tensor([[True] * 4, [True, True, True, False]]), torch.tensor([True, False])


def test_the_worked_losses(training, pair):
    scores, valid, failed = pair
    assert training.inter_loss(scores, valid, failed).item() == pytest.approx(0.7)
    assert training.onsets(scores[:1], valid[:1]).tolist() == [2]
    assert training.intra_loss(scores[:1], valid[:1]).item() == pytest.approx(0.1)
    assert training.hide_and_seek_loss(scores.logit(), valid, failed).item() == pytest.approx(0.8)
    assert training.onsets(scores[1:], valid[1:]).tolist() == [1]


def test_the_gradient_reaches_only_the_peaks_and_the_two_means(training, pair):
    scores, valid, failed = pair
    scores.requires_grad_()
    (training.inter_loss(scores, valid, failed) + training.intra_loss(scores[:1], valid[:1])).backward()
    assert scores.grad.tolist() == [[0.5, 0.5, -0.5, -1.5], [0.0, 1.0, 0.0, 0.0]]


def test_the_losses_of_safe(training, pair):
    scores, valid, failed = pair
    copied = -np.log([0.1, 0.2, 0.5, 0.6]).mean() - np.log([0.9, 0.7, 0.8]).mean()
    assert training.safe_lstm_loss(scores.logit(), valid, failed).item() == pytest.approx(copied / 2)
    summed = np.mean([0.1, 0.4, 0.6]) - np.mean([0.1, 0.3, 0.8, 1.4])
    assert training.safe_mlp_loss(scores.logit(), valid, failed).item() == pytest.approx(summed / 2)


@pytest.mark.parametrize("recurrent", [True, False])
def test_the_network_in_numpy_is_the_one_in_torch(torch, recurrent):
    from hdsim_agents_lab.monitor.training import as_network

    layer, readout = torch.nn.LSTM(3, 5) if recurrent else torch.nn.Linear(3, 5), torch.nn.Linear(5, 1)
    inputs = torch.randn(7, 3)
    outputs = readout(layer(inputs)[0] if recurrent else layer(inputs).relu()).sigmoid().detach().numpy()[:, 0]
    network, raw = as_network(np.full(3, 4.0), np.full(3, 2.0), layer, readout), 4.0 + 2.0 * inputs.numpy()
    whole, part = network.scores([raw, raw[:4]])
    assert whole == pytest.approx(outputs if recurrent else outputs.cumsum(), abs=1e-5)
    assert part == pytest.approx(whole[:4])


def test_the_worked_band():
    band = functional_band(SHAPING, 0.2)
    assert band.centre == pytest.approx([0.1, 0.2]) and band.scale == pytest.approx([0.1, 0.2])
    heights = band.heights(RANKED)
    assert heights == pytest.approx([0, 1, 2, 3], abs=1e-6)
    assert band.thresholds(RANKED, exact_rank(4, 0.2)) == pytest.approx([0.4, 0.8])
    assert band.thresholds(RANKED, clustered_rank(heights, "abcd", 0.2)) == pytest.approx([0.4, 0.8])
    interpolated = band.centre + np.quantile(heights, 0.8) * band.scale  # SAFE's, which lets one run in four through
    assert interpolated == pytest.approx([0.34, 0.68]) and first_alarm(RANKED[-1], interpolated) == 0


def test_an_outlier_does_not_widen_the_band():
    curves = [np.array([value]) for value in (*[0.0] * 4, *[1.0] * 4, 5.0)]
    assert functional_band(curves, 0.2).scale == pytest.approx([1.0])


def test_too_few_runs_give_no_alarm_and_a_tie_is_none():
    assert least_runs(0.2) == 4
    assert FLAT.thresholds(RANKED[:3], exact_rank(3, 0.2)).tolist() == [math.inf]
    assert first_alarm(np.array([0.5, 0.5, 0.6]), np.array([0.5])) == 2
    assert extended([np.array([1.0, 2.0])], 4).tolist() == [[1, 2, 2, 2]]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 3000), st.floats(0.01, 0.5))
def test_ranks_keep_their_promises(count, alpha):
    exact, confident = exact_rank(count, alpha), confident_rank(count, alpha)
    assert 1 - exact / (count + 1) <= alpha + 1e-9 < 1 - (exact - 1) / (count + 1) + 2e-9
    assert (exact <= count) == (count >= least_runs(alpha))
    # The rate exceeds alpha just when so many calibration runs fall below the true quantile.
    assert confident >= exact and (confident >= count or binom.sf(confident - 1, count, 1 - alpha) <= 0.05 + 1e-9)


def test_the_threshold_allows_for_routes_that_differ():
    random, rates = np.random.default_rng(0), {"by route": [], "by run": []}

    def draw(routes):
        return (random.normal(size=(routes, 1)) + random.normal(size=(routes, 20))).ravel()

    fresh = draw(5000)
    for _ in range(300):
        peaks = draw(10)
        for name, routes in (("by route", np.arange(200) // 20), ("by run", np.zeros(200))):
            _, thresholds = calibrate(list(peaks[:, None]), routes.tolist(), 0.2, False, random)
            rates[name].append(np.mean(fresh > thresholds))
    assert np.quantile(rates["by route"], 0.8) <= 0.2 < np.quantile(rates["by run"], 0.8)


def run(impact):
    return LabelledRun(("map", "route"), 0.1, impact, None, np.zeros((0, 0)), None, None)


def test_the_measures_of_alarms():
    runs = [run(21), run(7), run(9), run(None), run(None)]
    curves = [np.array(each, float) for each in ([0, 1] + [0] * 8, [0, 0, 1], [0] * 4, [0] * 20, [0] * 19 + [0.7])]
    scored = ScoredRuns(runs, curves)
    assert scored.warnings(np.array([0.5])).tolist() == [1.7, 0.1, 0.0]
    assert scored.of_alarms(np.array([0.5])) == pytest.approx(
        {
            "balanced_accuracy": (2 / 3 + 1 / 2) / 2,
            "detected": 2 / 3,
            "false_alarm_rate": 1 / 2,
            "median_warning": 0.1,
            "timely": 1 / 3,
            "time_weighted_accuracy": ((17 / 21 + 1 / 7) / 3 + 1 / 2) / 2,
        }
    )
    assert scored.of_scores()["auroc"] == pytest.approx(4.5 / 6)
    assert [scored.false_alarms(scored.allowing(FLAT, count)) for count in (0, 1)] == [0, 1]


def test_length_is_no_signal_at_equal_lengths():
    for clock in (np.arange(50.0), -np.arange(50.0), np.sin(np.arange(50.0))):
        assert matched_auroc([clock[:5], clock[:30]], [clock, clock[:20]]) == 0.5
    assert matched_auroc([np.array([0.0, 1.0])], [np.array([0.0, 0.5, 9.0])]) == 1.0
