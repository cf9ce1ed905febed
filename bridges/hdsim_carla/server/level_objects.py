"""Derives what CARLA's levels hold and OpenDRIVE does not: spawn points, and signal poles with trigger volumes."""

import math
from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from hdsim.jit import Table, record, table
from hdsim.roads.locate import point_number
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LIGHT, STOP_SIGN, YIELD_SIGN, Roads
from hdsim_carla.server.protocol import Transform, Vector
from hdsim_sim.traffic.spawn_points import pose_on, spawn_points_of

SPAWN_HEIGHT = 0.5  # m above the road
SPAWN_POINT_STRIDE = 4  # one in so many of the engine's spawn points is offered to clients
LIGHT_SETBACK, SIGN_SETBACK = 3.0, 2.0  # m from the middle of a trigger volume to the stop line
HALF_DEPTH, HALF_HEIGHT = 1.5, 1.0  # m, of a trigger volume
POLE_ASIDE, POLE_BEYOND = 1.5, 1.0  # m outside the lanes, and past the line
LIGHT_NOTICE = 150.0  # m upstream that a lane knows its next light

_SIGNS = {STOP_SIGN: "traffic.stop", YIELD_SIGN: "traffic.yield"}

StopLine = tuple[int, float]  # a lane, and s on it
LIGHT_AHEAD = record(("distance", "f8"), ("signal", "i4"))  # the next light on from the start of a lane


class Pole(NamedTuple):
    """A pole faces across the road, so that the x axis of its trigger volume spans the lanes."""

    transform: Transform
    centre: Vector  # of the volume, in the pole's frame
    extent: Vector


def spawn_points(road_map: RoadMap) -> list[Transform]:
    points = spawn_points_of(road_map)
    place_on_lane = np.arange(len(points)) - np.searchsorted(points["lane"], points["lane"])
    poses = (pose_on(road_map, point, 0.0) for point in points[place_on_lane % SPAWN_POINT_STRIDE == 0])
    return [((pose.x, -pose.y, pose.z + SPAWN_HEIGHT), (0.0, -math.degrees(pose.heading), 0.0)) for pose in poses]


def _lines_of(roads: Roads, lane: int) -> list[StopLine]:
    """A lane's stop lines. A connector's are at the ends of the lanes before it."""
    row = roads.lanes[lane]
    entries = roads.predecessors(lane) if row.junction >= 0 else []
    return [(entry, float(roads.lanes[entry].length)) for entry in entries] or [(lane, float(row.stop_s))]


def _stop_lines(roads: Roads, control: int) -> dict[StopLine, int]:
    """The signal at each stop line. Where several share one, the straightest way decides."""
    lines: dict[StopLine, int] = {}
    governed = np.flatnonzero(roads.lanes["control"] == control).tolist()
    for lane in sorted(governed, key=lambda lane: abs(roads.lanes[lane].turn)):
        for line in _lines_of(roads, lane):
            lines.setdefault(line, int(roads.lanes[lane].signal))
    return lines


def _pole(roads: Roads, lines: list[StopLine], setback: float) -> Pole:
    points = roads.points[[point_number(roads.lanes[lane], max(s - setback, 0.0)) for lane, s in lines]]
    places = points["x"] + 1j * points["y"]
    ahead = complex(points["cos"][0], points["sin"][0])
    offsets = (places - places[0]) / ahead  # along the road, and to its left
    low, high = (offsets.imag - points["half_width"]).min(), (offsets.imag + points["half_width"]).max()
    centre = places[0] + ahead * complex(offsets.real.mean(), 0.5 * (low + high))
    half_span = float(0.5 * (high - low))
    left = int(roads.lanes[lines[0][0]].kerb_side) * (half_span + POLE_ASIDE)
    base = centre + ahead * complex(setback + POLE_BEYOND, left)
    yaw = math.remainder(90.0 - math.degrees(math.atan2(ahead.imag, ahead.real)), 360.0)  # its x is the traffic's right
    transform = (float(base.real), float(-base.imag), float(points["z"].mean())), (0.0, yaw, 0.0)
    return Pole(transform, (left, setback + POLE_BEYOND, HALF_HEIGHT), (half_span, HALF_DEPTH, HALF_HEIGHT))


def light_poles(roads: Roads) -> list[Pole]:
    """A pole for each of the map's signals."""
    lines = defaultdict[int, list[StopLine]](list)
    for lane in np.flatnonzero(roads.lanes["control"] == LIGHT).tolist():
        lines[int(roads.lanes[lane].signal)] += _lines_of(roads, lane)
    return [_pole(roads, lines[signal], LIGHT_SETBACK) for signal in range(len(roads.signals))]


def sign_poles(roads: Roads) -> list[tuple[str, Pole]]:
    """Blueprint and pole. Each lane has its own, as ScenarioRunner takes a sign's volume to be about square."""
    return [
        (name, _pole(roads, [line], SIGN_SETBACK))
        for control, name in _SIGNS.items()
        for line in _stop_lines(roads, control)
    ]


def lights_ahead(roads: Roads) -> Table:
    """The next traffic light of each lane, as LIGHT_AHEAD rows."""
    ahead = table(len(roads.lanes), LIGHT_AHEAD)
    ahead["signal"] = -1
    pending = deque((lane, s, signal) for (lane, s), signal in _stop_lines(roads, LIGHT).items())
    while pending:
        lane, distance, signal = pending.popleft()
        if ahead[lane].signal < 0:
            ahead[lane].signal, ahead[lane].distance = signal, distance
            for before in roads.predecessors(lane) if distance < LIGHT_NOTICE else ():
                if roads.lanes[before].junction < 0 and roads.lanes[before].next_count == 1:
                    pending.append((before, distance + roads.lanes[before].length, signal))
    return ahead
