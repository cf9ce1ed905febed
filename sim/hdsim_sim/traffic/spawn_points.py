"""Spawn points for vehicles, and whether and at what speed a vehicle can safely join the traffic at one."""

import math
from functools import lru_cache

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.kinds import CYCLIST, EGO, PEDESTRIAN
from hdsim.engine.state import World
from hdsim.jit import Ints, Record, Table, entry, kernel, record, table
from hdsim.jit.by_reference import by_reference
from hdsim.roads.locate import neighbour, point_number
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import FAR, REFERENCE_SLOWING, UNCONTROLLED, Roads
from hdsim_drivers.controller.navigation import CYCLING_LIMIT

SPACING = 7.5  # m
END_MARGIN = 6.0  # m from a spawn point to the end of its lane
MERGING_ROOM = 40.0  # m before a lane runs out

SPAWN_POINT = record(
    ("x", "f8"),
    ("y", "f8"),
    ("s", "f8"),
    ("free_run", "f8"),  # m to where a vehicle may have to stop
    ("point", "i4"),
    ("lane", "i4"),
    ("source", "?"),  # the first on a lane that comes in from the edge of the map
)

BLOCKED = -1.0
STANDSTILL_GAP = 2.5  # m
TIME_GAP = 1.3  # s
FOLLOWERS_SECONDS = 2.0  # s of gap behind, since a newcomer takes a moment to be noticed
IN_FLOW = 0.9  # share of the traffic's speed below which a vehicle would rather wait to enter


@lru_cache(maxsize=4)
def spawn_points_of(road_map: RoadMap) -> Table:
    """Spawn points on lanes outside junctions, SPACING apart and clear of conflict zones. In order of lane and `s`."""
    roads, parts = road_map.roads, [table(0, SPAWN_POINT)]
    for number in np.flatnonzero(roads.lanes["junction"] < 0).tolist():
        lane = roads.lanes[number]
        end = min(lane["usable_to"] - END_MARGIN, lane["merge_by"] - MERGING_ROOM)
        steps = np.rint(np.arange(end, lane["usable_from"] + 4.0, -SPACING)[::-1] / lane["step"]).astype(np.int32)
        s = steps * lane["step"]
        free_run = np.minimum(lane["length"] + lane["to_junction"], lane["merge_by"] - 15.0) - s
        clear = np.ones(len(s), bool)
        barriers = [(zone["enter"], zone["leave"]) for zone in roads.conflicts_of(number)]
        if lane["control"] != UNCONTROLLED:
            barriers.append((lane["stop_s"], lane["stop_s"]))
        for enter, leave in barriers:
            clear &= (s < enter - END_MARGIN) | (s > leave + END_MARGIN)
            free_run = np.where(s < enter, np.minimum(free_run, enter - s), free_run)
        if lane["next_count"] and roads.lanes["conflict_count"][roads.links[lane["first_next"]]]:
            free_run = np.minimum(free_run, lane["length"] - s)
        part = table(int(clear.sum()), SPAWN_POINT)
        part["s"], part["lane"], part["point"] = s[clear], number, lane["first_point"] + steps[clear]
        part["free_run"] = np.minimum(free_run[clear], FAR)
        part["source"][:1] = lane["previous_count"] == 0 and lane["usable_from"] == 0.0
        parts.append(part)
    spawns = np.concatenate(parts).view(SPAWN_POINT)
    spawns["x"], spawns["y"] = roads.points["x"][spawns["point"]], roads.points["y"][spawns["point"]]
    return spawns


def pose_on(road_map: RoadMap, spawn: Record, speed: float) -> Pose:
    point = road_map.roads.points[spawn["point"]]
    return Pose(float(point["x"]), float(point["y"]), float(point["z"]), math.atan2(point["sin"], point["cos"]), speed)


@kernel
def road_speed(roads: Roads, spawn: Record, length: float, top_speed: float) -> float:
    """A speed from which whatever the road has ahead can be met in comfort."""
    point = roads.points[spawn.point]
    to_stop = math.sqrt(2.0 * REFERENCE_SLOWING * max(spawn.free_run - 0.5 * length - 4.0, 0.0))
    return min(0.95 * min(point.limit_ahead, 0.85 * point.bend_speed, top_speed), to_stop)


@kernel
def speed_behind(gap: float, lead_speed: float) -> float:
    spare = max(gap - STANDSTILL_GAP, 0.0)
    closing = math.sqrt(lead_speed**2 + 2.0 * REFERENCE_SLOWING * max(spare - TIME_GAP * lead_speed, 0.0))
    return min(spare / TIME_GAP, closing)


@kernel
def _slant(roads: Roads, actor: Record) -> float:
    """Metres by which a vehicle's ends stick out of its line, as it stands askew in its lane."""
    point = roads.points[point_number(roads.lanes[actor.lane], actor.s)]
    return 0.5 * actor.length * abs(actor.sin * point.cos - actor.cos * point.sin)


@kernel
def _entry_speed(roads: Roads, world: World, spawn: Record, length: float, top_speed: float) -> float:
    point, bundle = roads.points[spawn.point], roads.lanes[spawn.lane].bundle
    speed = flow = road_speed(roads, spawn, length, top_speed)
    slowest = 0.0  # the least speed that traffic behind can cope with
    for slot in range(world.clock[0].slots_used):
        actor, place = world.actors[slot], world.near.places[slot]
        dx, dy = place.x - spawn.x, place.y - spawn.y
        if dx * dx + dy * dy > 300.0**2 or not actor.status:
            continue
        if abs(actor.z - point.z) > 4.0 and actor.lane != spawn.lane:
            continue
        ahead, aside = dx * point.cos + dy * point.sin, abs(dy * point.cos - dx * point.sin)
        distance, facing = math.sqrt(dx * dx + dy * dy), actor.cos * point.cos + actor.sin * point.sin
        gap = distance - 0.5 * (length + actor.length)
        if gap < STANDSTILL_GAP and aside < 2.6:
            return BLOCKED
        pulling_out = abs(actor.d) > 0.5 or actor.indicator == -roads.lanes[spawn.lane].kerb_side
        if facing < -0.7 and 0.0 < ahead < 150.0 and aside < 6.0 + 0.2 * ahead and pulling_out and actor.kind < CYCLIST:
            return BLOCKED  # it may be overtaking in this lane
        if actor.lane >= 0 and roads.lanes[actor.lane].bundle == bundle:
            if actor.lane != spawn.lane and actor.indicator == 0 and abs(actor.d) + _slant(roads, actor) < 0.7:
                continue
            ahead = actor.s - spawn.s
        elif aside > 2.6 + 0.5 * abs(ahead) or (facing < -0.3 and (aside > 2.0 or ahead < 0.0)):
            if gap > 4.0 + 4.0 * actor.speed or dx * actor.vx + dy * actor.vy >= 0.0 or facing < -0.3:
                continue
            return BLOCKED  # it may be about to turn into this lane
        if gap < STANDSTILL_GAP:
            return BLOCKED
        if ahead > 0.0:
            lead_speed = max(actor.speed * facing, 0.0) if facing < 0.9 else actor.speed
            speed = min(speed, speed_behind(gap, lead_speed))
            flow = min(flow, lead_speed + 0.05 * gap)
        else:
            spare = gap - STANDSTILL_GAP - FOLLOWERS_SECONDS * actor.speed
            if spare < 0.0:
                return BLOCKED
            slowest = max(slowest, actor.speed - math.sqrt(REFERENCE_SLOWING * spare))
    return speed if speed >= max(slowest, IN_FLOW * flow) else BLOCKED


@kernel
def _suits(roads: Roads, spawn: Record, length: float, cyclist: bool) -> bool:
    lane = roads.lanes[spawn.lane]
    if cyclist:
        return bool(roads.points[spawn.point].limit <= CYCLING_LIMIT and neighbour(lane, lane.kerb_side) < 0)
    overhangs = 0.5 * length > spawn.free_run - 2.0 or (lane.previous_count > 0 and 0.5 * length > spawn.s)
    return bool(length <= lane.max_length and not overhangs)


@entry
def count_traffic(actors: Table) -> int:
    """The number of background vehicles, with wrecks, but without the ego or other programs' vehicles."""
    count = 0
    for slot in range(len(actors)):
        actor = actors[slot]
        count += (actor.status != 0) & (actor.kind > EGO) & (actor.kind < PEDESTRIAN) & (not actor.drives_on)
    return count


@entry
def suits(roads: Roads, spawns: Table, index: int, length: float, cyclist: bool) -> bool:
    return _suits(by_reference(roads), spawns[index], length, cyclist)


@entry
def first_clear_spawn(
    roads: Roads, world: World, spawns: Table, offered: Ints, length: float, top_speed: float, cyclist: bool
) -> tuple[int, float]:
    """The first of the offered spawn points at which a vehicle can join, or -1, and its speed there."""
    roads, world = by_reference(roads), by_reference(world)
    for number in range(len(offered)):
        spawn = spawns[offered[number]]
        if _suits(roads, spawn, length, cyclist):
            speed = _entry_speed(roads, world, spawn, length, top_speed)
            if speed != BLOCKED:
                return offered[number], speed
    return -1, BLOCKED


@entry
def starting_speed(roads: Roads, spawns: Table, index: int, length: float, top_speed: float, gap: float) -> float:
    """The speed at an episode's start, when the vehicle `gap` metres ahead may be standing."""
    return min(road_speed(by_reference(roads), spawns[index], length, top_speed), speed_behind(gap, 0.0))
