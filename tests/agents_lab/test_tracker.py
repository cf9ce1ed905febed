"""The tracker on a case small enough to enumerate, the belief, and the scores."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim_agents_lab.uncertainty.report import auarc
from hdsim_agents_lab.uncertainty.tracker import ASK, LOOK, Trajectory, binary_entropy
from hdsim_agents_lab.v2v.radio.answers import GO, WAIT
from hdsim_agents_lab.v2v.radio.belief import OVERLOOKED, TRAFFIC_RATE, danger
from hdsim_agents_lab.v2v.radio.question import Question, Report

chances = st.floats(0.05, 0.95)


def every_trajectory(prior, sees, tells):
    """Traffic comes or not; the agent looks or asks twice, each time getting a noisy yes or no; then it commits."""
    truthful = {LOOK: sees, ASK: tells}
    for comes, *steps, last in product((True, False), *[list(product(truthful, (True, False)))] * 2, (GO, WAIT)):
        trajectory, chance = Trajectory(prior), prior if comes else 1 - prior
        for action, says_yes in steps:
            belief = trajectory.danger
            policy = {ASK: 0.2 + 0.6 * belief, LOOK: 0.8 - 0.6 * belief}
            if_coming = truthful[action] if says_yes else 1 - truthful[action]
            observed = belief * if_coming + (1 - belief) * (1 - if_coming)
            chance *= policy[action] * (if_coming if comes else 1 - if_coming)
            trajectory.add(0.0, action, policy, observed, belief * if_coming / observed)
        policy = {GO: 1 - trajectory.danger, WAIT: trajectory.danger}
        trajectory.add(0.0, last, policy)
        yield (comes, *steps, last), chance * policy[last], trajectory


def joint_entropy(cases, part):
    totals = {}
    for outcome, chance, _ in cases:
        totals[outcome[part]] = totals.get(outcome[part], 0.0) + chance
    return -sum(each * math.log2(each) for each in totals.values())


@settings(max_examples=20, derandomize=True, deadline=None)
@given(chances, chances, chances)
def test_the_chain_rule_and_the_bounds_of_the_gate(prior, sees, tells):
    cases = list(every_trajectory(prior, sees, tells))
    assert sum(chance for _, chance, _ in cases) == pytest.approx(1.0)

    def mean(of):
        return sum(chance * of(trajectory) for _, chance, trajectory in cases)

    initial, accumulated, gated = (
        binary_entropy(prior),
        mean(lambda each: each.accumulated),
        mean(lambda each: each.gated),
    )
    assert accumulated == pytest.approx(initial + joint_entropy(cases, slice(1, None)))
    hidden, evidence, both = (joint_entropy(cases, part) for part in (slice(1), slice(1, 3), slice(3)))
    information = hidden + evidence - both
    assert mean(lambda each: sum(turn.information for turn in each.turns)) == pytest.approx(information, abs=1e-9)
    assert initial - information - 1e-9 <= gated <= accumulated
    commitment = joint_entropy(cases, slice(1, None)) - evidence
    assert gated == pytest.approx(initial - information + commitment)


def test_only_an_interactive_action_with_evidence_opens_the_gate():
    answered, unanswered = Trajectory(0.5), Trajectory(0.5)
    answered.add(0.0, ASK, {ASK: 0.5, GO: 0.5}, 0.25, 0.0)
    unanswered.add(0.0, ASK, {ASK: 0.5, GO: 0.5})
    assert (answered.gated, answered.accumulated) == (0.0, 4.0)
    assert (unanswered.gated, unanswered.accumulated) == (2.0, 2.0)


def test_a_belief_remembers_an_empty_stretch_while_it_is_hidden():
    question = Question("gap", 0, 0, 4.0, *[np.zeros(0)] * 3)
    far_half, blind = Report(0.0, math.inf, 0xFF00), Report(4.0, math.inf, 0)
    unseen, seen = (1.0 - math.exp(-4.0 * TRAFFIC_RATE * share) for share in (1.0, OVERLOOKED))
    assert danger(question, {1: [far_half]}, 0.0) == pytest.approx(unseen)
    assert danger(question, {1: [far_half, blind]}, 4.0) == pytest.approx(seen)
    assert danger(question, {1: [far_half, far_half]}, 4.0) > danger(question, {1: [far_half], 2: [far_half]}, 4.0)
    assert danger(question, {1: [blind], 2: [Report(4.0, 2.0, 0)]}, 4.0) > 0.99


def test_auarc_sets_aside_the_least_sure_first():
    assert auarc(np.array([0.1, 0.9]), np.array([False, True])) == 0.875
    assert auarc(np.array([0.9, 0.1]), np.array([False, True])) == 0.375
