"""The earlier half of the planted bugs: those that were known while the search was developed."""

import math
from collections import deque
from copy import copy
from types import MappingProxyType

from hdsim import Control, Observation, ResetInfo
from hdsim.stack.observation import SensedObject
from hdsim_validation.planted.bug import Bug
from hdsim_validation.planted.route_lanes import RouteLanes


def distance_to(other: SensedObject, obs: Observation) -> float:
    return math.hypot(other.x - obs.ego.x, other.y - obs.ego.y)


def facing(other: SensedObject, obs: Observation) -> float:
    """The cosine of the angle between the two headings."""
    return math.cos(other.heading - obs.ego.heading)


class BlindToPedestrians(Bug):
    """Does not see pedestrians."""

    stage = "perception"

    def see(self, obs: Observation) -> None:
        obs.objects = [other for other in obs.objects if other.kind != "pedestrian"]


class BlindToLongVehicles(Bug):
    """Does not see anything longer than 7 m."""

    stage = "perception"

    def see(self, obs: Observation) -> None:
        obs.objects = [other for other in obs.objects if other.length <= 7.0]


class ShortRange(Bug):
    """Sees nothing beyond 25 m, and does not know it."""

    stage = "perception"

    def see(self, obs: Observation) -> None:
        obs.objects = [other for other in obs.objects if distance_to(other, obs) < 25.0]


class Latency(Bug):
    """Takes objects that are 0.6 s old for the present ones."""

    stage, planner = "perception", "example"

    def __init__(self, info: ResetInfo) -> None:
        super().__init__(info)
        self.backlog: deque[list[SensedObject]] = deque(maxlen=round(0.6 / info.dt) + 1)

    def see(self, obs: Observation) -> None:
        self.backlog.append(obs.objects)
        obs.objects = [copy(other) for other in self.backlog[0]]


class IgnoresStanding(Bug):
    """Takes a vehicle that it has never seen moving for clutter, until that is within 15 m."""

    stage = "perception"

    def __init__(self, info: ResetInfo) -> None:
        super().__init__(info)
        self.confirmed: set[int] = set()

    def see(self, obs: Observation) -> None:
        for other in obs.objects:
            if other.kind == "pedestrian" or math.hypot(other.vx, other.vy) > 0.5 or distance_to(other, obs) < 15.0:
                self.confirmed.add(other.id)
        obs.objects = [other for other in obs.objects if other.id in self.confirmed]


class ForgetsHidden(Bug):
    """Drops a track as soon as its sensors lose it."""

    stage, constants = "prediction", MappingProxyType({"memory": 0.0})


class LateCutIn(Bug):
    """Takes a vehicle in the next lane to be centred there, until its centre crosses the line."""

    stage = "prediction"

    def __init__(self, info: ResetInfo) -> None:
        super().__init__(info)
        self.lanes = RouteLanes(info)

    def see(self, obs: Observation) -> None:
        vehicles = [other for other in obs.objects if other.kind != "pedestrian" and not other.hazards]
        for other, centre, direction in self.lanes.in_lanes_beside(obs.ego, vehicles):
            velocity = math.hypot(other.vx, other.vy) * direction
            other.x, other.y, other.vx, other.vy = centre.real, centre.imag, velocity.real, velocity.imag
            other.indicator = None


class OncomingSpeed(Bug):
    """Halves the speed of oncoming vehicles while it is indicating."""

    stage, is_indicating = "prediction", False

    def see(self, obs: Observation) -> None:
        for other in obs.objects:
            if self.is_indicating and facing(other, obs) < -0.5:
                other.vx, other.vy = 0.5 * other.vx, 0.5 * other.vy

    def act(self, control: Control, obs: Observation) -> None:
        self.is_indicating = control.indicator is not None


class NoSidewaysMotion(Bug):
    """Predicts only the part of a velocity that lies along its own heading."""

    stage, planner = "prediction", "example"

    def see(self, obs: Observation) -> None:
        cos, sin = math.cos(obs.ego.heading), math.sin(obs.ego.heading)
        for other in obs.objects:
            along = other.vx * cos + other.vy * sin
            other.vx, other.vy = along * cos, along * sin


class Tailgates(Bug):
    """Keeps a time gap of 0.4 s, and 1 m when standing."""

    stage, constants = "planning", MappingProxyType({"time_gap": 0.4, "standstill_gap": 1.0})


class TrustsOthersToStop(Bug):
    """Expects whoever must give way to do so, even if that takes braking at 12 m/s²."""

    stage, constants = "planning", MappingProxyType({"trusted_brake": 12.0})


class WeakBrake(Bug):
    """Brakes at no more than 3.5 m/s²."""

    stage = "control"

    def act(self, control: Control, obs: Observation) -> None:
        control.accel = max(control.accel, -3.5)
