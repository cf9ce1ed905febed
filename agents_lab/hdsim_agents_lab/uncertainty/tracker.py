"""Tracks a driver's uncertainty, in bits, over its turns before it goes or waits; split as in arXiv 2602.05073."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from hdsim_sim.hooks import Point

LOOK, CREEP, ASK = "look", "creep", "ask"
INTERACTIVE = frozenset({LOOK, CREEP, ASK})  # the actions that gather evidence, unlike going or waiting

_LEAST = 1e-6  # probability, so that no surprise is infinite

CHART, PARTS_CHART, UNIT = "Uncertainty", "Its parts, summed", "bits"


def surprise(probability: float) -> float:
    return -math.log2(min(max(probability, _LEAST), 1.0)) + 0.0


def entropy(probabilities: Iterable[float]) -> float:
    return sum(each * surprise(each) for each in probabilities)


def binary_entropy(danger: float) -> float:
    """The entropy of a belief about whether something is coming."""
    return entropy((danger, 1.0 - danger))


class Turn(NamedTuple):
    t: float
    action: str
    action_nll: float  # the surprise of the action under the agent's own policy
    action_entropy: float  # the entropy of that policy
    observation_nll: float  # the surprise of what the agent then saw or heard
    evidential: bool  # the observation said something about the road
    information: float  # by how much the entropy of the agent's belief fell. It can be negative; on average it cannot
    danger: float  # the agent's belief after the turn: the probability that a vehicle is coming

    @property
    def uncertainty(self) -> float:
        return self.action_nll + self.observation_nll

    @property
    def gated(self) -> float:
        """The turn's share of the gated total: minus its information if it gathered evidence, else its surprise."""
        return -self.information if self.action in INTERACTIVE and self.evidential else self.uncertainty


@dataclass
class Trajectory:
    """An agent's turns, up to its commitment. It holds only what the agent knew."""

    first_danger: float
    turns: list[Turn] = field(default_factory=list)
    confidence: float | None = None  # as the agent states it on committing

    @property
    def initial(self) -> float:
        return binary_entropy(self.first_danger)

    @property
    def danger(self) -> float:
        return self.turns[-1].danger if self.turns else self.first_danger

    @property
    def gated(self) -> float:
        return self.initial + sum(turn.gated for turn in self.turns)

    @property
    def accumulated(self) -> float:
        return self.initial + sum(turn.uncertainty for turn in self.turns)

    def add(
        self,
        t: float,
        action: str,
        policy: dict[str, float],
        observed: float | None = None,
        danger: float | None = None,
    ) -> None:
        """Add a turn. `observed` is the probability that the agent gave to what it then saw; None if it saw nothing."""
        after = self.danger if danger is None else danger
        of_action = surprise(policy[action]), entropy(policy.values())
        of_observation = surprise(1.0 if observed is None else observed), observed is not None
        self.turns.append(
            Turn(t, action, *of_action, *of_observation, binary_entropy(self.danger) - binary_entropy(after), after)
        )


def latest_points(trajectory: Trajectory, actor: int, t: float) -> Iterator[Point]:
    """Points for a replay's charts: the gated total, and the three parts that add up to the accumulated total."""
    turns = trajectory.turns
    yield Point(t, CHART, UNIT, f"driver {actor}", "other", actor, trajectory.gated)
    for name, tone, value in (
        ("initial", "ink", trajectory.initial),
        ("action", "second", sum(each.action_nll for each in turns)),
        ("observation", "bystander", sum(each.observation_nll for each in turns)),
    ):
        yield Point(t, PARTS_CHART, UNIT, f"driver {actor}'s {name}", tone, actor, float(value))


def all_points(trajectory: Trajectory, actor: int, start: float, turn_seconds: float) -> Iterator[Point]:
    """The chart points of a whole trajectory. Each turn is drawn at its end."""
    for count in range(len(trajectory.turns) + 1):
        so_far = Trajectory(trajectory.first_danger, trajectory.turns[:count])
        yield from latest_points(so_far, actor, start + count * turn_seconds)
