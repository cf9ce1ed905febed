"""<TransitionDynamics>: how a speed or a lateral offset goes from one value to another."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hdsim_scenarios.openscenario.document import Node
from hdsim_scenarios.openscenario.entities import Entity

# What an action does to an entity. It runs up to its first `yield` as it starts, and from there once in each step.
Behaviour = Callable[[Entity], Iterator[None]]


class Curve(NamedTuple):
    """From 0 to 1, over 0 to 1."""

    value: Callable[[float], float]
    slope: Callable[[float], float]
    steepest: float
    sharpest: float  # its greatest second derivative


CURVES = {
    "step": Curve(lambda x: 1.0, lambda x: 0.0, 0.0, 0.0),
    "linear": Curve(lambda x: x, lambda x: 1.0, 1.0, 6.0),  # it has no finite one, and takes as long as the cubic
    "cubic": Curve(lambda x: x * x * (3.0 - 2.0 * x), lambda x: 6.0 * x * (1.0 - x), 1.5, 6.0),
    "sinusoidal": Curve(
        lambda x: 0.5 - 0.5 * math.cos(math.pi * x),
        lambda x: 0.5 * math.pi * math.sin(math.pi * x),
        math.pi / 2,
        math.pi**2 / 2,
    ),
}


class Dynamics(NamedTuple):
    curve: Curve
    dimension: str  # time, distance or rate
    value: float  # a rate is the peak one, whatever its sign

    def span(self, change: float) -> float:
        """The seconds or metres that a change takes. At a rate of 0 it never ends, unless there is none to make."""
        if not self.curve.steepest:
            return 0.0
        if self.dimension != "rate":
            return self.value
        return 0.0 if abs(change) < 1e-6 else self.curve.steepest * abs(change) / self.value if self.value else math.inf


def read_dynamics(node: Node) -> Dynamics:
    node.word("followingMode", ("position", "follow"), "")
    dimension = node.word("dynamicsDimension", ("time", "distance", "rate"))
    value = abs(node.number("value")) if dimension == "rate" else node.amount("value")
    return Dynamics(CURVES[node.word("dynamicsShape", CURVES)], dimension, value)


def advanced(share: float, step: float, span: float) -> float:
    return 1.0 if share * span + step > span - 1e-6 else share + step / span


class Constraints(NamedTuple):
    accel: float
    brake: float
    accel_rate: float
    brake_rate: float
    speed: float

    def limited(self, wanted: float, last: float, dt: float) -> float:
        """The acceleration that follows `last`, as near to `wanted` as allowed."""
        wanted = min(max(wanted, -self.brake), self.accel)
        if wanted < 0.0:
            return max(wanted, last - self.brake_rate * dt)
        return min(wanted, last + self.accel_rate * dt)


def read_constraints(node: Node) -> Constraints:
    names = "maxAcceleration", "maxDeceleration", "maxAccelerationRate", "maxDecelerationRate", "maxSpeed"
    given = node.optional("DynamicConstraints")
    return Constraints(*(min(given.amount(name, 1e9), 1e9) if given else 1e9 for name in names))


def spring(error: float, rate: float, most: float) -> float:
    """The acceleration that closes an error without overshoot. The standard leaves it open; this is as esmini's."""
    stiffness = 0.4 * min(most, 100.0)
    return stiffness * error - 2.0 * math.sqrt(stiffness) * rate
