"""The actions that set an entity's speed: speed, speed profile, longitudinal distance and synchronisation."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from hdsim.geometry import clamp
from hdsim_scenarios.openscenario import distances
from hdsim_scenarios.openscenario.distances import LONGITUDINAL, Metric, distance, read_metric
from hdsim_scenarios.openscenario.document import TOLERANCE, Node
from hdsim_scenarios.openscenario.entities import FASTEST, Entity
from hdsim_scenarios.openscenario.positions import place_of, read_position
from hdsim_scenarios.openscenario.shapes import Spot
from hdsim_scenarios.openscenario.stage import Stage
from hdsim_scenarios.openscenario.transitions import (
    Behaviour,
    Constraints,
    Dynamics,
    advanced,
    read_constraints,
    read_dynamics,
    spring,
)

THERE = 0.1  # m within which a distance counts as reached
ON_THE_LINE = 0.1  # m/s within which a speed is the one from which a steady acceleration arrives on time
BESIDE_A_PATH = 10.0  # m within which a position is measured along an entity's trajectory
HARDEST_STOP = 8.0  # m/s², of an entity that is far too early


def _speed_of(stage: Stage, node: Node, other: Entity | None = None) -> Callable[[], float]:
    """An absolute speed, or one that is relative to an entity's."""
    if node.tag.startswith("Absolute"):
        speed = node.number("value", low=-FASTEST, high=FASTEST)
        return lambda: speed
    master, value = other or stage.entity(node), node.number("value")
    is_factor = node.word("speedTargetValueType", ("delta", "factor")) == "factor"
    return lambda: clamp(master.speed * value if is_factor else master.speed + value, -FASTEST, FASTEST)


def _seconds_for(dynamics: Dynamics, own: Entity, end: float) -> float:
    """How long a change of speed takes. Only a step is not held to the vehicle's performance."""
    start, change = own.speed, abs(end - own.speed)
    seconds = dynamics.span(change)
    if dynamics.dimension == "distance":
        mean = 0.5 * (abs(start + end) if start * end >= 0.0 else (start**2 + end**2) / change)
        seconds = seconds / mean if change > TOLERANCE else 0.0
    most = own.max_accel if end > start else own.max_brake
    return seconds and max(seconds, dynamics.curve.steepest * change / max(most, 1e-9))


def speed(stage: Stage, node: Node) -> Behaviour:
    dynamics, goal = read_dynamics(node.child("SpeedActionDynamics")), node.child("SpeedActionTarget").choice()
    wanted, continuous = _speed_of(stage, goal), goal.flag("continuous", False)

    def change(own: Entity) -> Iterator[None]:
        def target() -> float:
            return clamp(wanted(), -own.max_speed, own.max_speed)

        start, share, began, since = own.speed, 0.0, own.travelled, stage.t
        span = _seconds_for(dynamics, own, target())
        own.speed = start if span else target()
        while True:
            yield
            share = advanced(share, stage.dt, span)
            aim = start + dynamics.curve.value(share) * (target() - start)
            lowest, highest = own.speed - own.max_brake * stage.dt, own.speed + own.max_accel * stage.dt
            own.speed = clamp(aim, lowest, highest) if span and stage.dt else aim
            # ScenarioRunner holds the speed for the action's time or distance.
            done = own.travelled - began if dynamics.dimension == "distance" else stage.t - since
            is_held = stage.is_carla and dynamics.dimension != "rate" and done < dynamics.value
            if share == 1.0 and abs(own.speed - target()) < TOLERANCE and not (continuous or is_held):
                return

    return change


def _jerk_seconds(limits: Constraints, before: float, after: float) -> float:
    return abs(after - before) / max(limits.accel_rate if after > before else limits.brake_rate, 1e-9)


def _smoothed(
    times: list[float], speeds: list[float], limits: Constraints
) -> tuple[list[float], list[tuple[float, float, float]]]:
    """A profile under a limit on jerk: its times, and each corner's time, half its length and its change of slope.

    The first corner moves on by that half, since it cannot be rounded before the profile begins.
    """
    for _ in range(5):
        slopes = [0.0, *(np.diff(speeds) / np.diff(times)).tolist(), 0.0]
        halves = [0.5 * _jerk_seconds(limits, *pair) for pair in pairwise(slopes)]
        times = [min(halves[0], 0.4 * times[1]), *times[1:]]
    return times, list(zip(times, halves, np.diff(slopes).tolist(), strict=True))


def speed_profile(stage: Stage, node: Node) -> Behaviour:
    limits, other = read_constraints(node), stage.entity(node) if node.has("entityRef") else None
    is_smooth = node.word("followingMode", ("position", "follow")) == "follow"
    if not (given := node.children("SpeedProfileEntry")):
        raise node.error("has no <SpeedProfileEntry>")
    entries = [(each.amount("time", math.nan), each.number("speed", low=-FASTEST, high=FASTEST)) for each in given]

    def follow(own: Entity) -> Iterator[None]:
        times, speeds, began = [0.0], [own.speed], stage.t
        top = min(own.max_speed, limits.speed if is_smooth else FASTEST)
        for seconds, value in entries:
            value = clamp(value + (other.speed if other else 0.0), -top, top)
            soonest = abs(value - speeds[-1]) / max(limits.accel if value > speeds[-1] else limits.brake, 1e-9)
            seconds = soonest if math.isnan(seconds) else max(seconds, soonest * is_smooth)
            if seconds or value != speeds[-1]:
                times, speeds = [*times, times[-1] + max(seconds, TOLERANCE)], [*speeds, value]
        corners = list[tuple[float, float, float]]()
        if is_smooth and len(times) > 1:
            times, corners = _smoothed(times, speeds, limits)
        while True:
            yield
            t = stage.t + stage.dt - began
            own.speed = float(np.interp(t, times, speeds))
            own.speed += sum(by * max(half - abs(t - at), 0.0) ** 2 / (4.0 * half) for at, half, by in corners if half)
            if t > times[-1] + (corners[-1][1] if corners else 0.0) - TOLERANCE:
                return

    return follow


def keep_distance(stage: Stage, node: Node) -> Behaviour:
    other, metric, limits = stage.entity(node), read_metric(node, LONGITUDINAL), read_constraints(node)
    if node.has("distance") == node.has("timeGap"):
        raise node.error("should have either `distance` or `timeGap`")
    metres, seconds, continuous = (
        abs(node.number("distance", 0.0)),
        node.amount("timeGap", 0.0),
        node.flag("continuous"),
    )
    sides = {"trailingReferencedEntity": 1.0, "leadingReferencedEntity": -1.0, "any": 0.0}
    side = sides[node.word("displacement", sides, "any" if stage.document.minor == 0 else "trailingReferencedEntity")]

    def keep(own: Entity) -> Iterator[None]:
        between_points = metric._replace(freespace=False)
        sign = side or math.copysign(
            1.0, distance(stage, stage.placed(own, node), stage.placed(other, node), between_points)
        )
        accel = 0.0
        while True:
            yield
            error = distance(stage, own, other, metric) - sign * (metres + seconds * abs(other.speed))
            if min(limits.accel, limits.brake) >= 1e9:  # rigidly, then
                own.go_along(error)
                own.speed = other.speed
            else:
                wanted = spring(error, own.speed - other.speed, limits.accel if error < 0.0 else limits.brake)
                accel, top = limits.limited(wanted, accel, stage.dt), min(limits.speed, own.max_speed)
                own.speed = clamp(own.speed + accel * stage.dt, -top, top)
            if not continuous and abs(error) < THERE:
                return

    return keep


def _remaining(stage: Stage, own: Entity, goal: Spot) -> Callable[[], tuple[float, float]]:
    """For an entity's way to a position: the metres that are left, and its speed towards there."""
    goal, measured = goal._replace(place=place_of(stage, goal)), dict[object, tuple[float, float]]()

    def left() -> tuple[float, float]:
        if own.path:
            s, aside = measured.get(own.path) or measured.setdefault(own.path, own.path.project(goal.position))
            if abs(aside) < BESIDE_A_PATH:
                way = own.path.at(own.path.parameter(own.path_s))[2]
                return abs(s - own.path_s), own.speed * math.copysign(
                    1.0, (s - own.path_s) * math.cos(own.heading - way)
                )
        is_across = abs(math.sin(own.heading - own.place.pose()[2])) > 0.5
        found = None if is_across else distances.on_road(stage, own, goal)
        ahead = found[0].real if found else distance(stage, own, goal, Metric(distances.STRAIGHT, "entity", False))
        return abs(ahead), own.speed * math.copysign(1.0, ahead)

    return left


def _arriving(now: float, final: float, metres: float, seconds: float, dt: float) -> tuple[float, float]:
    """The next speed on the way to arriving on time at a final speed, and which way that is off the steady line.

    It accelerates, and then brakes as hard, or the other way round. Where that would mean reversing, it stops.
    """
    line = 2.0 * metres / seconds - final  # the speed from which a steady acceleration would do
    side = math.copysign(1.0, line - now)
    root = math.sqrt(
        max(4.0 * metres * (metres - (now + final) * seconds) + 2.0 * (now**2 + final**2) * seconds**2, 0.0)
    )
    apex = (2.0 * metres + side * root) / (2.0 * seconds)
    if apex < 0.0:
        brake = (now**2 + final**2) / max(2.0 * metres, 1e-9)
        return max(now - dt * (HARDEST_STOP if now > final else brake), 0.0), side
    return now + side * dt * (abs(apex - now) + abs(apex - final)) / seconds, side


def synchronise(stage: Stage, node: Node) -> Behaviour:
    master = stage.entity(node, "masterEntityRef")
    goal, masters_goal = (read_position(stage, node.child(tag)) for tag in ("TargetPosition", "TargetPositionMaster"))
    tolerance, masters_tolerance = node.amount("targetTolerance", 0.0), node.amount("targetToleranceMaster", 0.0)
    final, steady_metres, steady_seconds = None, 0.0, 0.0
    if ending := node.optional("FinalSpeed"):
        final = _speed_of(stage, given := ending.choice(), master)
        steady_metres = each.amount("distance") if (each := given.optional("TargetDistanceSteadyState")) else 0.0
        steady_seconds = each.amount("time") if (each := given.optional("TargetTimeSteadyState")) else 0.0

    def arrive(own: Entity) -> Iterator[None]:
        own_way = _remaining(stage, stage.placed(own, node), goal())
        masters_way = _remaining(stage, stage.placed(master, node), masters_goal())
        last, is_steady, is_on_line, side = (math.inf, math.inf), False, False, 0.0
        steady = steady_metres + steady_seconds * (final() if final else 0.0)
        while True:
            yield
            (metres, _), (masters_metres, masters_speed) = own_way(), masters_way()
            has_passed = metres > last[0] + TOLERANCE or masters_metres > last[1] + (
                TOLERANCE if master.is_scripted else THERE
            )
            last, metres, masters_metres = (
                (metres, masters_metres),
                metres - tolerance,
                masters_metres - masters_tolerance,
            )
            seconds = masters_metres / masters_speed if masters_speed > TOLERANCE else math.inf
            if has_passed or min(metres, masters_metres) < TOLERANCE or seconds < stage.dt:
                own.speed = final() if final else own.speed
                return
            if seconds == math.inf:
                own.speed, is_steady, is_on_line, side = 0.0, False, False, 0.0
            elif final is None:
                own.speed += 2.0 * (metres / seconds - own.speed) / seconds * stage.dt
            else:
                metres, seconds = metres - steady, seconds - steady / max(final(), TOLERANCE)
                if is_steady := is_steady or min(metres, seconds) < TOLERANCE:
                    own.speed = final()
                    continue
                line = 2.0 * metres / seconds - max(final(), 0.0)
                next_speed, now_side = _arriving(own.speed, final(), metres, seconds, stage.dt)
                is_on_line |= line > 0.0 and (abs(own.speed - line) < ON_THE_LINE or now_side == -side)
                own.speed, side = max(line, 0.0) if is_on_line else next_speed, now_side
            own.speed = clamp(own.speed, 0.0, FASTEST)

    return arrive
