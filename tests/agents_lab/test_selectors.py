"""Selectors, apart from the simulator."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim import InputError
from hdsim_agents_lab.peers.bandits import FEATURES, SELECTORS, Fixed, Greedy, LinUCB, Mace, TryOnce, Ucb1
from hdsim_agents_lab.peers.selector import Feedback, Offer, checked_pick, distances


def offer(number=0, peers=(2, 3, 4), diversity=None):
    same = np.zeros((len(peers), 3))
    return Offer(number, 200, peers, same if diversity is None else diversity, same)


def new(kind, agent=1):
    return kind(agent, np.random.default_rng(0))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(0, 60), st.floats(0.05, 20.0), st.floats(0.0, 2.0))
def test_linucb_is_ridge_regression_with_a_confidence_bound(seed, count, ridge, alpha):
    rng = np.random.default_rng(seed)
    rows, rewards, probe = rng.normal(size=(count, FEATURES)), rng.normal(size=count), rng.normal(size=FEATURES)
    model = LinUCB(FEATURES, ridge)
    for row, reward in zip(rows, rewards, strict=True):
        model.update(row, reward)
    padded = np.vstack([rows, math.sqrt(ridge) * np.eye(FEATURES)])
    weights = np.linalg.lstsq(padded, np.concatenate([rewards, np.zeros(FEATURES)]), rcond=None)[0]
    width = math.sqrt(probe @ np.linalg.solve(padded.T @ padded, probe))
    assert model.weights == pytest.approx(weights, abs=1e-8)
    assert model.bound(probe, alpha) == pytest.approx(weights @ probe + alpha * width, abs=1e-7)


def test_distances_are_those_of_the_n_grams():
    diversity, distinctiveness = distances("a b c", {2: "A b, c.", 3: "a b d", 4: "x y z"})
    assert diversity == pytest.approx(np.array([[0, 0, 0], [1 / 2, 2 / 3, 1], [1, 1, 1]]))
    assert distinctiveness[:, 0] == pytest.approx([0.75, 0.75, 1.0])


def test_mace_learns_from_context_what_no_count_can():
    """Each peer is right half of the time, and then its words differ from the agent's."""
    right = {}
    for kind in (Mace, TryOnce):
        selector, rng, hits = new(kind), np.random.default_rng(1), []
        for number in range(200):
            knows = rng.integers(2)
            offered = offer(number, (2, 3), np.outer(np.arange(2) == knows, np.ones(3)))
            peer = selector.pick(offered)
            hits.append(peer == offered.peers[knows])
            selector.learn(offered, peer, Feedback(False, hits[-1]))
        right[kind] = np.mean(hits[100:])
    assert right[Mace] > 0.95 and right[TryOnce] < 0.65


def test_mace_stops_exploring_late_in_the_run():
    selector = new(type("Curious", (Mace,), {"alpha": 5.0}))
    for _ in range(30):
        selector.learn(offer(), 2, Feedback(False, True))
    assert selector.pick(offer(119)) != 2 and selector.pick(offer(120)) == 2


def test_the_counting_baselines_differ_in_whom_they_try():
    picks = {}
    for kind in (Greedy, TryOnce, Ucb1):
        selector = new(kind)
        for peer, times, right in ((2, 10, 7), (3, 1, 0)):
            for number in range(times):
                selector.learn(offer(), peer, Feedback(False, number < right))
        picks[kind] = selector.pick(offer()), selector.pick(offer(peers=(2, 3)))
    assert picks == {Greedy: (2, 2), TryOnce: (4, 2), Ucb1: (4, 3)}


def test_fixed_is_a_ring():
    assert [new(Fixed, agent).pick(offer(peers=tuple({1, 2, 3} - {agent}))) for agent in (1, 2, 3)] == [2, 3, 1]


def test_a_pick_of_somebody_who_is_not_there_is_refused():
    with pytest.raises(InputError, match="Wild picked 9"):
        checked_pick(new(type("Wild", (SELECTORS["alone"],), {"pick": lambda self, offer: 9})), offer())
