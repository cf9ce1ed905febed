"""<FollowTrajectoryAction>: at the entity's own speed, or by the trajectory's times."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from hdsim_scenarios.openscenario.document import TOLERANCE, Node
from hdsim_scenarios.openscenario.entities import FASTEST, Entity
from hdsim_scenarios.openscenario.positions import read_shape
from hdsim_scenarios.openscenario.shapes import Path, Spot
from hdsim_scenarios.openscenario.stage import Stage
from hdsim_scenarios.openscenario.transitions import Behaviour


class _Timing(NamedTuple):
    scale: float
    offset: float  # s
    is_relative: bool  # to the action's start


def put_on_path(own: Entity, path: Path, parameter: float, sign: int) -> None:
    """`sign` is -1 for an entity that faces against the path."""
    position, own.path_s, way, stated = path.at(parameter)
    own.move_to(position, way + math.pi * (sign < 0) if stated is None else stated)


def _by_speed(stage: Stage, own: Entity, path: Path, sign: int, closed: bool) -> Iterator[None]:
    while True:
        yield
        s, onwards = own.path_s, sign * own.speed
        if own.is_scripted:
            s = (s + onwards * stage.dt) % path.length if closed and path.length else s + onwards * stage.dt
            put_on_path(own, path, path.parameter(s), sign)
            own.move_to(own.position + sign * (s - own.path_s) * own.facing, own.heading)  # what is left of the step
            own.has_moved = True
        has_ended = (onwards > 0.0 and s > path.length - TOLERANCE) or (onwards < 0.0 and s < TOLERANCE)
        if has_ended and stage.dt and not closed:
            return


def _by_time(stage: Stage, own: Entity, path: Path, sign: int, timing: _Timing, start: float) -> Iterator[None]:
    assert path.times
    times, k = path.times, min(int(start), len(path.s) - 2)
    skipped = times[k] + (start - k) * (times[k + 1] - times[k]) if start else 0.0
    began = timing.offset + (stage.t - skipped * timing.scale) * timing.is_relative
    if own.is_scripted:
        seconds = max(timing.scale * (times[k + 1] - times[k]), TOLERANCE)
        own.speed = sign * min((path.s[k + 1] - path.s[k]) / seconds, FASTEST)
    while True:
        yield
        t = (stage.t + stage.dt - began) / timing.scale
        if own.is_scripted and stage.dt:
            before, parameter = own.path_s, path.parameter(t, by_time=True)
            put_on_path(own, path, parameter, sign)
            beyond = min(max(t - times[-1], 0.0) * timing.scale, stage.dt)
            if beyond < stage.dt - TOLERANCE:
                speed = min(abs(own.path_s - before) / (stage.dt - beyond), FASTEST)
                own.speed = speed if math.cos(own.heading - path.at(parameter)[2]) > -TOLERANCE else -speed
            own.move_to(own.position + beyond * own.speed * own.facing, own.heading)
            own.has_moved = True
        if t > times[-1] - TOLERANCE:
            return


def follow_trajectory(stage: Stage, node: Node) -> tuple[Behaviour, bool]:
    """Also says whether the trajectory is timed, and so sets the speed too."""
    (shape, closed), skipped = read_shape(stage, node), node.amount("initialDistanceOffset", 0.0)
    if mode := node.optional("TrajectoryFollowingMode"):
        mode.word("followingMode", ("position", "follow"))
    node.optional("TimeReference/None")
    timing = None
    if given := node.optional("TimeReference/Timing"):
        is_relative = given.word("domainAbsoluteRelative", ("absolute", "relative")) == "relative"
        timing = _Timing(given.number("scale", 1.0, 1e-6), given.number("offset", 0.0), is_relative)

    def follow(own: Entity) -> Iterator[None]:
        own.path = path = shape(Spot(own.position, own.heading) if own.is_present else None)
        if timing and not path.times:
            raise node.error("has a <Timing>, but its trajectory has no times")
        position, _, way, stated = path.at(start := path.parameter(skipped) if skipped else 0.0)
        faces_back = own.speed < 0.0 and not timing if stated is None else math.cos(stated - way) < -TOLERANCE
        sign = -1 if faces_back else 1
        try:
            if not own.is_present:
                own.teleport(Spot(position, way))
            if own.is_scripted:
                put_on_path(own, path, start, sign)
            else:
                own.path_s = path.project(own.position)[0]
            yield from (
                _by_time(stage, own, path, sign, timing, start) if timing else _by_speed(stage, own, path, sign, closed)
            )
        finally:
            own.path = None if own.path is path else own.path

    return follow, timing is not None
