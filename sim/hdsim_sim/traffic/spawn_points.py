"""Spawn points for vehicles: a car's length and a gap apart, on ordinary lanes, clear of all conflict zones."""

import math
from functools import lru_cache

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.jit import Record, Table, record, table
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import FAR, UNCONTROLLED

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


@lru_cache(maxsize=4)
def spawn_points_of(road_map: RoadMap) -> Table:
    """In order of lane and `s`."""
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
