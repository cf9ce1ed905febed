"""Finds blind spots on a map: places where trucks can be put to hide the traffic that a driver must give way to."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import Body
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import CROSS, LIGHT, STRAIGHT, UNCONTROLLED
from hdsim_agents_lab.v2v.radio.question import CAR_LENGTH, Question, gap_question, give_way_zones, overtake_question
from hdsim_drivers.controller.constants import GATE_MARGIN
from hdsim_scenarios.sites.finder import Location, find_locations, locations_on
from hdsim_scenarios.sites.lane_path import LanePath, chain, path_via

TRUCK = Body("obstacle", 10.0, 2.5, 3.5, 6.0, 25.0, 1.2, 6.0, 0.9, 1.0)
RUN_UP, RUN_OUT = 260.0, 220.0  # m of the road with priority, before and after the spot
TRUCKS, TRUCK_SPACING = 3, 11.5  # trucks in a row, and m between their centres
VERGE = 3.3  # m from a lane's centre to that of a truck beside it
BEHIND_TRUCK = 8.5  # m, the gap that the controller keeps to something that it may have to pass
TURNING_ROOM = 4.2  # m between the turning driver's path and the head of a queue of trucks
OVERTAKING_AT, ROOM_TO_PASS = 25.0, 55.0  # m into a lane at which the driver waits, and m of lane needed beyond


class PullOver(NamedTuple):
    """A stretch of lane beside which peers can pull over. A driver who means to take `way` watches the spot."""

    way: tuple[int, ...]
    first: float  # its start and, below, its end: m along the first lane of `way`
    last: float


@dataclass(frozen=True, eq=False)
class Layout:
    question: Question
    start: Pose  # of the driver who chooses
    way: tuple[int, ...]  # that driver's lanes
    trucks: tuple[Pose, ...]
    priority: LanePath  # the path of the hidden traffic, through the question's spot
    pull_overs: tuple[PullOver, ...]


class Task(ABC):
    """Finds the layouts of one task. Subclass it for a task of your own. Layouts that fail the survey are dropped."""

    @abstractmethod
    def layouts(self, road_map: RoadMap) -> Iterator[Layout]: ...


class BlindJunction(Task):
    """Crossing a major road, with trucks parked on the verge beside the driver."""

    def layouts(self, road_map: RoadMap) -> Iterator[Layout]:
        for lane, other, facing, question in _crossings(road_map):
            if abs(facing) < 0.5 and other == _first_crossed(road_map, lane):
                path, start = priority_path(road_map, other), _waiting_at_entry(road_map, lane)
                spot, aside = distance_to(path, *question.spots[0]), VERGE * road_map.roads.lanes["kerb_side"][other]
                for nearest in range(10, 30):
                    trucks = _truck_row(path, spot - nearest, aside)
                    if all(is_off_road(road_map, pose, TRUCK, 0.15) for pose in trucks):
                        yield Layout(question, *start, trucks, path, _pull_overs(road_map, other))
                        break


class TurnBehindTruck(Task):
    """Turning across an oncoming lane, which a queue of trucks in the lane beside it hides."""

    def layouts(self, road_map: RoadMap) -> Iterator[Layout]:
        lanes = road_map.roads.lanes
        for lane, other, facing, question in _crossings(road_map):
            approach = lanes[road_map.roads.predecessors(other)[0]]
            inner = int(approach["left" if approach["kerb_side"] < 0 else "right"])
            if facing < -0.8 and inner >= 0 and lanes["length"][inner] > TRUCKS * TRUCK_SPACING:
                queue = path_via(road_map, [inner], after=1.0)
                turn, head = road_map.centre_line(lane)[:, :2], float(lanes["length"][inner])
                # The queue's head comes as far into the junction as leaves the driver room to turn.
                while head < queue.s[-1] and np.hypot(*(turn - pose_on(queue, head)[:2]).T).min() > TURNING_ROOM:
                    head += 0.5
                trucks, path = _truck_row(queue, head - 0.5 * TRUCK.length), priority_path(road_map, other)
                yield Layout(question, *_waiting_at_entry(road_map, lane), trucks, path, _pull_overs(road_map, other))


class Overtake(Task):
    """Passing a truck that has stopped on a street with one lane each way."""

    def layouts(self, road_map: RoadMap) -> Iterator[Layout]:
        lanes = road_map.roads.lanes
        streets = find_locations(
            (Location(road_map, lane, OVERTAKING_AT) for lane in range(len(lanes))),
            lambda at: not at.in_junction and at.row["left"] < 0 and at.row["right"] < 0,
            lambda at: at.row["length"] > at.s + ROOM_TO_PASS,
        )
        for lane in (at.lane for at in streets):
            if question := overtake_question(road_map, lane, round(OVERTAKING_AT / lanes["step"][lane])):
                own = path_via(road_map, [lane])
                rear = OVERTAKING_AT + 0.5 * CAR_LENGTH + BEHIND_TRUCK
                truck = pose_on(own, rear + 0.5 * TRUCK.length)
                path = priority_path(road_map, lanes["oncoming"][lane])
                pull_overs = (PullOver((lane,), rear - 30.0, rear + 4.0),)
                yield Layout(question, pose_on(own, OVERTAKING_AT), (lane,), (truck,), path, pull_overs)


TASKS: dict[str, type[Task]] = {"junction": BlindJunction, "turn": TurnBehindTruck, "overtake": Overtake}


def pose_on(path: LanePath, s: float, left: float = 0.0, speed: float = 0.0) -> Pose:
    index = path.index_at(s)
    x, y, z, heading, _ = path.pose(index, 0.0)
    on, cos, sin = float(s - path.s[index]), math.cos(heading), math.sin(heading)
    return Pose(float(x + on * cos - left * sin), float(y + on * sin + left * cos), z, heading, speed)


def distance_to(path: LanePath, x: float, y: float) -> float:
    return float(path.s[np.hypot(path.points["x"] - x, path.points["y"] - y).argmin()])


def is_off_road(road_map: RoadMap, pose: Pose, body: Body, margin: float) -> bool:
    spine = 0.5 * (body.length - body.width) * np.linspace(-1.0, 1.0, 5)[:, None]
    apart, nearest = _point_index(road_map).query(pose[:2] + spine * (math.cos(pose.heading), math.sin(pose.heading)))
    return bool((apart > road_map.roads.points["half_width"][nearest] + 0.5 * body.width + margin).all())


@lru_cache(maxsize=4)
def _point_index(road_map: RoadMap) -> KDTree:
    return KDTree(np.column_stack([road_map.roads.points[axis] for axis in "xy"]))


def _truck_row(path: LanePath, first: float, left: float = 0.0) -> tuple[Pose, ...]:
    return tuple(pose_on(path, first - number * TRUCK_SPACING, left) for number in range(TRUCKS))


def priority_path(road_map: RoadMap, lane: int) -> LanePath:
    """The path straight through a lane, from after the last place at which traffic has to give way."""
    roads, before = road_map.roads, chain(road_map.roads, lane, RUN_UP, backwards=True)
    for index in reversed(range(len(before))):
        row = roads.lanes[before[index]]
        if row["control"] not in (UNCONTROLLED, LIGHT) or len(give_way_zones(road_map, before[index])):
            before = before[index + 1 :]
            break
    return path_via(road_map, [*before, lane], after=RUN_OUT)


def _crossings(road_map: RoadMap) -> Iterator[tuple[int, int, float, Question]]:
    """Yield each lane that gives way to straight traffic, that traffic's lane, their cosine, and the question."""
    lanes = road_map.roads.lanes
    entries = find_locations(locations_on(road_map), lambda at: at.in_junction and at.row["previous_count"])
    for lane in (at.lane for at in entries):
        zones = give_way_zones(road_map, lane)
        for other in dict.fromkeys(zones["other"][zones["kind"] == CROSS].tolist()):
            free = lanes["turn"][other] == STRAIGHT and lanes["control"][other] in (UNCONTROLLED, LIGHT)
            if free and lanes["previous_count"][other] and (question := gap_question(road_map, lane, other)):
                own, theirs = road_map.lane_points(lane)[0], road_map.lane_points(other)[0]
                yield lane, other, float(own["cos"] * theirs["cos"] + own["sin"] * theirs["sin"]), question


def _first_crossed(road_map: RoadMap, lane: int) -> int:
    zones = give_way_zones(road_map, lane)
    return int(zones["other"][(zones["kind"] == CROSS) & (road_map.roads.lanes["turn"][zones["other"]] == STRAIGHT)][0])


def _waiting_at_entry(road_map: RoadMap, lane: int) -> tuple[Pose, tuple[int, ...]]:
    roads = road_map.roads
    before = chain(roads, lane, 1.0, backwards=True)
    path = path_via(road_map, [*before, lane])
    s = roads.lanes["length"][before].sum() + float(roads.lanes[lane]["gate"]) - GATE_MARGIN - 0.5 * CAR_LENGTH
    way = dict.fromkeys([*path.lanes[path.index_at(s) :].tolist(), *chain(roads, lane, 1.0, backwards=False)])
    return pose_on(path, s), tuple(way)


def _pull_overs(road_map: RoadMap, other: int) -> tuple[PullOver, ...]:
    """Pull-overs beside every lane that crosses `other`, and the last metres before those that have no light."""
    roads, zones, found = road_map.roads, road_map.roads.conflicts_of(other), []
    for lane in dict.fromkeys(zones["other"][(zones["kind"] == CROSS) & ~zones["large"]].tolist()):
        found.append(PullOver((lane,), 0.0, float(roads.lanes["length"][lane]) - 2.0))
        for before in chain(roads, lane, 1e-3, backwards=True) if roads.lanes["control"][lane] != LIGHT else ():
            length = float(roads.lanes["length"][before])
            found.append(PullOver((before, lane), length - 12.0, length - 1.0))
    return tuple(found)
