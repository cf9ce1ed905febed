"""Plays a storyboard by itself, to learn what it has in mind for those whom the stack or a driver will move.

Their scripted paths become their routes, and their scripted speeds the speeds of the test.
"""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hdsim.errors import InputError
from hdsim.jit import Floats
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import positions
from hdsim.routes.leaderboard import RouteRequest
from hdsim.routes.matching import match_route
from hdsim.routes.route import Route, arc_lengths
from hdsim.routes.router import Router
from hdsim_scenarios.openscenario.entities import Entity
from hdsim_scenarios.openscenario.following import put_on_path
from hdsim_scenarios.openscenario.storyboard import Storyboard

STEP, LONGEST = 0.1, 1000.0  # s
NOTHING_HAPPENS = 60.0  # s for which everybody stands, after which a rehearsal is given up
STEADY, MOVING = 1.0, 0.1  # s for which a speed has to hold to be the test's; the least m/s of it
JUMP = 15.0  # m in a step, from which a path has been left by a teleport
MORE_SHARE, MORE, ALL_ITS_OWN = 0.5, 300.0, 1000.0  # a route goes on by this share plus these m; m if none is scripted
STRIDE, SHORT_OF_THE_END = 2.0, 2  # m between the points that extend a path; points left off at the end of the roads
SHORTEST = 5.0  # m of a route
WAYPOINT_STRIDE = 10  # points

_router = lru_cache(maxsize=4)(lambda road_map: Router(road_map.roads))


class Intent(NamedTuple):
    path: Floats  # (n, 3): of its box's centre, and on beyond the storyboard's end
    speed: float  # m/s, negative in reverse; 0 if it never moves
    distance: float  # m that it covers


class Rehearsal(NamedTuple):
    intents: dict[str, Intent]
    seconds: float | None  # until the storyboard ends, if it does


def rehearse(storyboard: Storyboard, names: list[str], duration: float | None) -> Rehearsal:
    stage = storyboard.stage
    watched = [stage.entities[name] for name in names]
    poses = {own: list[tuple[float, ...]]() for own in watched}
    storyboard.start()
    while not storyboard.is_over and stage.t < (duration or max(LONGEST, stage.stop_time + STEP)):
        for own in watched:
            poses[own] += [own.pose] * own.is_present
        storyboard.step(STEP)
        if all(each.standing > NOTHING_HAPPENS or not each.is_present for each in stage.entities.values()):
            break
    intents = {own.name: _intent(own, np.array(poses[own] or [own.pose])) for own in watched}
    return Rehearsal(intents, stage.t if storyboard.is_over else None)


def _intent(own: Entity, poses: Floats) -> Intent:
    speeds, window = poses[:, 4], round(STEADY / STEP)
    holds = (np.abs(speeds[window:] - speeds[:-window]) < 1e-3) & (np.abs(speeds[window:]) > MOVING)
    speed = float(speeds[holds.argmax() if holds.any() else np.abs(speeds).argmax()]) * bool(
        np.abs(speeds).max() > MOVING
    )
    if len(jumps := np.flatnonzero(np.diff(arc_lengths(poses)) > JUMP)):
        return Intent(poses[: jumps[0] + 1, :3], speed, own.travelled)
    length = float(arc_lengths(poses)[-1])
    onward = _onward(own, MORE_SHARE * length + MORE if speed else ALL_ITS_OWN, -1.0 if speed < 0.0 else 1.0)
    return Intent(np.concatenate([poses[:, :3], np.reshape(onward, (-1, 3))]), speed, length)


def along_its_lane(own: Entity, intent: Intent) -> Intent:
    """In place of a scripted path: as far along the lane in which an entity starts."""
    own.path, start = None, own.pose[:3]
    own.set_place(own.place.in_lane(own.lane)._replace(offset=0.0), own.direction)
    return intent._replace(path=np.array([start, *_onward(own, float(arc_lengths(intent.path)[-1]), 1.0)]))


def _onward(own: Entity, metres: float, sign: float) -> list[tuple[float, ...]]:
    """Where an entity would go next: along the rest of its trajectory, and then of its lane and route."""
    points, path = list[tuple[float, ...]](), own.path
    for _ in range(round(metres / STRIDE)):
        if path and own.path_s + STRIDE < path.length:
            put_on_path(own, path, path.parameter(own.path_s + STRIDE), int(sign))
        else:
            own.go_on(sign * STRIDE)
            if own.at_the_end >= 0.0:
                return points[:-SHORT_OF_THE_END]
        points.append(own.pose[:3])
    return points


def route_of(road_map: RoadMap, intent: Intent, source: Path) -> tuple[Route, bool] | None:
    """The route along a path, and whether it keeps to lanes in their direction. None if the path is too short."""
    along = arc_lengths(intent.path)
    if along[-1] < SHORTEST:
        return None
    even = np.linspace(0.0, along[-1], round(along[-1]) + 1)
    points = np.column_stack([np.interp(even, along, axis) for axis in intent.path.T]).round(3)
    matched = _matched(road_map, points, source) if intent.speed >= 0.0 else None
    if matched:
        point_lanes = matched.point_lanes[np.rint(even / even[-1] * (len(matched.points) - 1)).astype(int)]
        route = replace(matched, points=points, point_lanes=point_lanes)
    else:
        every = road_map.roads.points
        lane = every["lane"][np.abs(positions(every) - complex(*points[0, :2])).argmin()]
        route = Route("", np.array([lane], np.int32), 0.0, 0.0, points, np.full(len(points), lane, np.int32), 0.0)
    facts = {"id": source.stem, "source": source.name, "length": float(arc_lengths(points)[-1])}
    return replace(route, **facts, speed=intent.speed or None, is_path=True), matched is not None  # type: ignore[arg-type]


def _matched(road_map: RoadMap, points: Floats, source: Path) -> Route | None:
    waypoints = np.concatenate([points[:-1:WAYPOINT_STRIDE], points[-1:]])
    try:
        route = match_route(_router(road_map), RouteRequest(source, source.stem, "", waypoints, 0), road_map.name)
    except InputError:
        return None
    length = arc_lengths(points)[-1]
    return route if abs(route.length - length) < 0.05 * length + 2.0 * SHORTEST else None
