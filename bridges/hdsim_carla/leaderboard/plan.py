"""Converts a route into the CARLA Leaderboard's dense global plan."""

import math
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import shapely

from hdsim.jit import Floats
from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route, arc_lengths

STRAIGHT_WITHIN = math.radians(35.0)  # as in CARLA's route planner
LANE_CHANGE_POINTS = 3  # dropped on each side of a lane change, across which CARLA's planner steps about 6 m


class PlanPoint(NamedTuple):
    """A point of the global plan, in CARLA's frame and in degrees."""

    x: float
    y: float
    z: float
    pitch: float
    yaw: float
    roll: float
    option: str  # the name of a RoadOption


def global_plan(road_map: RoadMap, route: Route) -> list[PlanPoint]:
    """Points on lane centres, about 1 m apart. A lane change is one longer step, with both its ends marked."""
    lanes, numbers = road_map.roads.lanes, route.point_lanes
    runs = np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(numbers)) + 1)
    poses = np.concatenate([_on_lane(road_map, int(numbers[run[0]]), route.points[run]) for run in runs])
    options, kept = ["LANEFOLLOW"] * len(numbers), np.ones(len(numbers), bool)
    for in_junction, group in groupby(runs, lambda run: lanes[numbers[run[0]]]["junction"] >= 0):
        if in_junction:
            inside = np.concatenate(list(group))
            first, last = inside[0], inside[-1]
            headings = np.unwrap(poses[max(first - 1, 0) : last + 2, 4])
            turn = headings[-1] - headings[0]
            name = "STRAIGHT" if abs(turn) < STRAIGHT_WITHIN else "LEFT" if turn > 0.0 else "RIGHT"
            options[first : last + 1] = [name] * len(inside)
    for old, new in pairwise(runs):
        if side := _side_changed_to(poses[old[-1]], poses[new[0]]):
            leave = old[-min(LANE_CHANGE_POINTS + 1, (len(old) + 1) // 2)]
            join = new[min(LANE_CHANGE_POINTS - 1, (len(new) - 1) // 2)]
            options[leave] = options[join] = f"CHANGELANE{side}"
            kept[leave + 1 : join] = False
    return [
        PlanPoint(x, -y, z, math.degrees(slope), -math.degrees(heading), 0.0, option)
        for (x, y, z, slope, heading), option, keep in zip(poses.tolist(), options, kept, strict=True)
        if keep
    ]


def _on_lane(road_map: RoadMap, lane: int, points: Floats) -> Floats:
    """(n, 5): x, y, z, slope and heading of the lane's centre beside each point."""
    table, centre = road_map.lane_points(lane), road_map.centre_line(lane)
    along = arc_lengths(centre)
    heading = np.unwrap(np.arctan2(table["sin"], table["cos"]))
    slope = np.arctan2(np.gradient(centre[:, 2]), np.gradient(along))
    # A lane can cross itself, as a ramp does, so each point is sought just ahead of the last.
    s, found = along[np.linalg.norm(centre - points[0], axis=1).argmin()], []
    for point in points:
        first = min(max(int(np.searchsorted(along, s)) - 3, 0), len(along) - 2)
        s = along[first] + shapely.LineString(centre[first : first + 10, :2]).project(shapely.Point(point[:2]))
        found.append(s)
    return np.column_stack([np.interp(found, along, values) for values in (*centre.T, slope, heading)])


def _side_changed_to(here: Floats, there: Floats) -> str | None:
    """LEFT or RIGHT if the step between two points is a lane change, or None if it is nearly straight ahead."""
    leftwards = (there[1] - here[1]) * math.cos(here[4]) - (there[0] - here[0]) * math.sin(here[4])
    return None if abs(leftwards) < 1.0 else "LEFT" if leftwards > 0.0 else "RIGHT"
