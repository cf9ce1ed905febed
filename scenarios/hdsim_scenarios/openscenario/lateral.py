"""The actions that steer an entity: lane change, lane offset and lateral distance."""

import math
from collections.abc import Iterator

from hdsim.geometry import clamp
from hdsim.roads.opendrive.coordinates import lane_beside
from hdsim_scenarios.openscenario.distances import LATERAL, Metric, distance, read_metric
from hdsim_scenarios.openscenario.document import Node
from hdsim_scenarios.openscenario.entities import Entity
from hdsim_scenarios.openscenario.stage import Stage
from hdsim_scenarios.openscenario.transitions import (
    CURVES,
    Behaviour,
    advanced,
    read_constraints,
    read_dynamics,
    spring,
)

THERE = 0.1  # m within which a distance counts as reached
FARTHEST = 1000.0  # m of a lateral offset
STEEPEST = math.pi / 2 - 1e-3  # rad to the road; any more would turn the entity round
ACROSS_THE_ROAD = Metric(LATERAL, "road", False)


def _left(own: Entity) -> float:
    """Metres to the left of its lane's centre, as it faces."""
    return own.place.offset * own.direction


def _shift(stage: Stage, own: Entity, left: float, rate: float, along: float) -> None:
    """Take one step: to an offset, at m/s sideways, while it does m/s along the road."""
    direction = own.direction
    own.set_place(own.place._replace(offset=left * direction), direction)
    slant = math.atan(rate / along) if along else math.copysign(STEEPEST, rate) * bool(rate and own.speed)
    own.go_along(along * stage.dt, clamp(slant, -STEEPEST, STEEPEST))
    own.has_moved = True


def _straighten(own: Entity) -> None:
    own.set_place(own.place.in_lane(own.lane), own.direction)
    own.is_between_lanes = False


def change_lane(stage: Stage, node: Node) -> Behaviour:
    dynamics, goal = read_dynamics(node.child("LaneChangeActionDynamics")), node.child("LaneChangeTarget").choice()
    other, value = stage.entity(goal) if goal.tag == "RelativeTargetLane" else None, goal.whole("value")
    offset = node.number("targetLaneOffset", 0.0, -FARTHEST, FARTHEST)

    def change(own: Entity) -> Iterator[None]:
        place, direction, lane = stage.placed(own, node).place, own.direction, value
        if other:
            found = stage.roads.between(place, 1, stage.placed(other, node).place)
            lane = lane_beside(other.lane, value * other.direction) * (found[1] if found else 1)
        if place.frame.lane(place.s, lane) is None:
            raise goal.error(
                f"leads {own.name!r:.60} to lane {lane} at {stage.t:g} s, which road {place.frame.id} lacks"
            )
        own.set_place(place.in_lane(lane), direction)
        start, share = _left(own), 0.0
        change, own.is_between_lanes = offset * direction - start, True
        span, by_distance = dynamics.span(change), dynamics.dimension == "distance"
        try:
            while share < 1.0 and own.at_the_end < 0.0:
                yield
                if not own.speed:
                    continue
                slope, speed = change * dynamics.curve.slope(share) / span if span else 0.0, abs(own.speed)
                if by_distance:
                    along = speed / math.hypot(1.0, slope)
                    rate, share = slope * along, advanced(share, along * stage.dt, span)
                else:  # its speed is along its path, and it cannot go sideways faster than that
                    rate = clamp(slope, -speed, speed)
                    along, share = (
                        math.sqrt(speed**2 - rate**2),
                        advanced(share, stage.dt * (rate / slope if slope else 1.0), span),
                    )
                _shift(stage, own, start + change * dynamics.curve.value(share), rate, math.copysign(along, own.speed))
        finally:
            own.is_between_lanes = share < 1.0
            _straighten(own)

    return change


def offset_in_lane(stage: Stage, node: Node) -> Behaviour:
    dynamics, goal = node.child("LaneOffsetActionDynamics"), node.child("LaneOffsetTarget").choice()
    curve, most = CURVES[dynamics.word("dynamicsShape", CURVES)], dynamics.amount("maxLateralAcc", math.inf)
    other = stage.entity(goal) if goal.tag == "RelativeTargetLaneOffset" else None
    value, continuous = goal.number("value", low=-FARTHEST, high=FARTHEST), node.flag("continuous", False)

    def wanted(own: Entity) -> float:
        left = -value if stage.is_carla else value * (1 if other else own.direction)
        return left + _left(own) + distance(stage, own, stage.placed(other, node), ACROSS_THE_ROAD) if other else left

    def shift(own: Entity) -> Iterator[None]:
        start, share = _left(stage.placed(own, node)), 0.0
        change = wanted(own) - start
        span = math.sqrt(curve.sharpest * abs(change) / most) if most else math.inf
        try:
            while True:
                yield
                change = wanted(own) - start if continuous and other not in (None, own) else change
                rate = change * curve.slope(share) / span if share < 1.0 and span else 0.0
                _shift(stage, own, start + change * curve.value(share if span else 1.0), rate, own.speed)
                if (share == 1.0 or not span) and not continuous:
                    return
                share = advanced(share, stage.dt, span)
        finally:
            _straighten(own)

    return shift


def keep_distance(stage: Stage, node: Node) -> Behaviour:
    other, metric, limits = stage.entity(node), read_metric(node, LATERAL), read_constraints(node)
    metres, continuous = abs(node.number("distance", 0.0, -FARTHEST, FARTHEST)), node.flag("continuous")
    sides = {"leftToReferencedEntity": 1.0, "rightToReferencedEntity": -1.0, "any": 0.0}
    side, between_points = sides[node.word("displacement", sides, "any")], metric._replace(freespace=False)

    def keep(own: Entity) -> Iterator[None]:
        sign = side or math.copysign(
            1.0, distance(stage, stage.placed(other, node), stage.placed(own, node), between_points)
        )
        wanted, rate, accel = sign * (metres + 0.5 * (own.width + other.width) * metric.freespace), 0.0, 0.0
        try:
            while True:
                yield
                error = wanted - distance(stage, other, own, between_points)
                error *= math.copysign(1.0, (own.facing / other.facing).real)
                top = min(limits.speed, abs(own.speed))
                if min(limits.speed, limits.accel) >= 1e9:  # rigidly, then
                    _shift(stage, own, _left(own) + error, 0.0, own.speed)
                else:
                    if limits.accel < 1e9:
                        pull = spring(error, rate, limits.accel)
                        change = clamp(pull - accel, -limits.accel_rate * stage.dt, limits.accel_rate * stage.dt)
                        accel = clamp(accel + change, -limits.accel, limits.accel)
                    rate = clamp(
                        rate + accel * stage.dt if limits.accel < 1e9 else error / max(stage.dt, 1e-9), -top, top
                    )
                    along = math.copysign(math.sqrt(own.speed**2 - rate**2), own.speed)
                    _shift(stage, own, _left(own) + rate * stage.dt, rate, along)
                if not continuous and abs(error) < THERE:
                    return
        finally:
            own.is_between_lanes = True
            _straighten(own)

    return keep
