"""Derives what CARLA's levels hold and OpenDRIVE does not: spawn points, and lights and signs with trigger volumes."""

import cmath
import math
from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from hdsim.jit import Table, record, table
from hdsim.roads.locate import point_number
from hdsim.roads.opendrive.geometry import pose_at
from hdsim.roads.opendrive.model import Placement, Road
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LIGHT, STOP_SIGN, YIELD_SIGN, Roads, positions
from hdsim_carla.level import file_id, file_lights
from hdsim_carla.server.protocol import Transform, Vector
from hdsim_sim.traffic.spawn_points import pose_on, spawn_points_of

SPAWN_HEIGHT = 0.5  # m above the road
SPAWN_POINT_STRIDE = 4  # one in so many of the engine's spawn points is offered to clients
LIGHT_SETBACK, SIGN_SETBACK = 3.0, 2.0  # m from the middle of a trigger volume to the stop line
HALF_DEPTH, HALF_HEIGHT = 1.5, 1.0  # m, of a trigger volume
POLE_ASIDE, POLE_BEYOND = 1.5, 1.0  # m outside the lanes, and past the line
LIGHT_NOTICE = 150.0  # m upstream that a lane knows its next light
HEAD_REACH = 45.0  # m from a stop line, within which a light that faces its traffic is one of its heads
SIGNED_SPEEDS = range(30, 121, 10)  # km/h for which CARLA has a sign

_SIGNS = {STOP_SIGN: "traffic.stop", YIELD_SIGN: "traffic.yield"}

StopLine = tuple[int, float]  # a lane, and s on it
LIGHT_AHEAD = record(("distance", "f8"), ("signal", "i4"))  # the next head on from the start of a lane


class Pole(NamedTuple):
    """A pole faces across the road, so that the x axis of its trigger volume spans the lanes."""

    transform: Transform
    centre: Vector  # of the volume, in the pole's frame
    extent: Vector


class Head(NamedTuple):
    """A light actor."""

    id: str
    junction: str | None  # of its group; None if CARLA gives it none
    turn: float  # heads of one junction and turn change together
    pole: Pole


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


def _light_poles(roads: Roads) -> list[Pole]:
    """A pole for each of the map's signals."""
    lines = defaultdict[int, list[StopLine]](list)
    for lane in np.flatnonzero(roads.lanes["control"] == LIGHT).tolist():
        lines[int(roads.lanes[lane].signal)] += _lines_of(roads, lane)
    return [_pole(roads, lines[signal], LIGHT_SETBACK) for signal in range(len(roads.signals))]


def _lone_pole(place: complex, z: float, heading: float) -> Pole:
    """A pole with its volume around its foot."""
    yaw = math.remainder(90.0 - math.degrees(heading), 360.0)
    return Pole(
        ((place.real, -place.imag, z), (0.0, yaw, 0.0)), (0.0, 0.0, HALF_HEIGHT), (HALF_DEPTH, HALF_DEPTH, HALF_HEIGHT)
    )


def _facing(road: Road, placement: Placement, t: float) -> tuple[complex, float, float]:
    """The position and height of a signal, and the heading of the traffic that it is for."""
    place, z, heading = pose_at(road, placement.s, t)
    sides = {lane < 0 for lanes in placement.validity for lane in lanes if lane}
    forward = sides.pop() != road.left_hand if len(sides) == 1 else placement.forward is not False
    return place, z, heading + math.pi * (not forward)


def light_heads(road_map: RoadMap, from_file: bool) -> list[Head]:
    """The lights that CARLA makes of the file, and those that hdsim has given a map which has none."""
    signals, poles, roads = road_map.roads.signals, _light_poles(road_map.roads), road_map.network.roads.values()
    heads, own_poles = [], dict(zip(road_map.signal_ids, poles, strict=True))
    if all(name.startswith("auto:") for name in own_poles):
        for (name, pole), signal in zip(own_poles.items(), signals, strict=True):
            heads.append(Head(name, f"auto:{signal.junction}", float(signal.green_start), pole))
    found = {signal.id: (road, signal) for road in roads for signal in road.signals}
    references = {name: (road, placement) for road in roads for name, placement in road.signal_references}
    ways = np.exp(1j * np.radians([90.0 - pole.transform[1][1] for pole in poles]))
    for light in (each for each in file_lights(road_map) if from_file and each.id in found):
        if light.id in own_poles:
            pole = own_poles[light.id]
        else:
            road, signal = found[light.id]
            place, z, heading = _facing(*references.get(light.id, (road, signal.placement)), signal.t)
            aligned = (ways / cmath.rect(1.0, heading)).real > 0.5
            distances = np.where(aligned, np.abs(positions(signals) - place), math.inf)
            shares_a_line = signal.meaning == "light" and distances.min(initial=math.inf) < HEAD_REACH
            pole = poles[int(distances.argmin())] if shares_a_line else _lone_pole(place, z, heading)
        heads.append(Head(*light, pole))
    return heads


def speed_poles(road_map: RoadMap) -> list[tuple[str, Pole]]:
    return [
        (f"traffic.speed_limit.{kmh}", _lone_pole(complex(sign.x, sign.y), sign.z, sign.heading))
        for sign in road_map.speed_signs
        if (kmh := round(3.6 * sign.limit)) in SIGNED_SPEEDS
    ]


def sign_poles(roads: Roads) -> list[tuple[str, Pole]]:
    """Blueprint and pole. Each lane has its own, as ScenarioRunner takes a sign's volume to be about square."""
    return [
        (name, _pole(roads, [line], SIGN_SETBACK))
        for control, name in _SIGNS.items()
        for line in _stop_lines(roads, control)
    ]


def lights_ahead(road_map: RoadMap, heads: list[Head]) -> Table:
    """The next traffic light of each lane, as LIGHT_AHEAD rows."""
    roads, numbers = road_map.roads, {head.id: number for number, head in enumerate(heads)}
    head_of = [numbers.get(file_id(name), -1) for name in road_map.signal_ids]
    ahead = table(len(roads.lanes), LIGHT_AHEAD)
    ahead["signal"] = -1
    pending = deque((lane, s, head_of[at]) for (lane, s), at in _stop_lines(roads, LIGHT).items() if head_of[at] >= 0)
    while pending:
        lane, distance, signal = pending.popleft()
        if ahead[lane].signal < 0:
            ahead[lane].signal, ahead[lane].distance = signal, distance
            for before in roads.predecessors(lane) if distance < LIGHT_NOTICE else ():
                if roads.lanes[before].junction < 0 and roads.lanes[before].next_count == 1:
                    pending.append((before, distance + roads.lanes[before].length, signal))
    return ahead
