"""Bench tests: how the stack responds, on an empty straight road, to a car that exists only in its observations.

They tell what holds for the stack everywhere, such as its dead time, from what is particular to one crash.
"""

import cmath
import json
import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.kinds import CAR, EGO_ID
from hdsim.jit import Floats, Record, Table, table
from hdsim.roads.builtin.alignment import Alignment, Piece
from hdsim.roads.builtin.alignment import Pose as RoadPose
from hdsim.roads.builtin.layout import DRIVING, LANE_WIDTH, Layout, Section
from hdsim.roads.builtin.writer import opendrive
from hdsim.roads.load import map_from_text
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LEFT, RIGHT
from hdsim.routes.route import Route
from hdsim.routes.router import Router, trace
from hdsim.stack.frame import OBJECT
from hdsim_evaluation.mechanisms.reruns import Change, edited_simulation
from hdsim_sim.ego import ego_body, start_pose
from hdsim_sim.hooks import TraceCollector, play
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.timeline import Enter
from hdsim_sim.user_stack import handle_for

ROAD_LENGTH, LIMIT_KMH = 600.0, 70
CAR_SIZE = (4.5, 1.8, 1.5)  # m
SETTLING, WATCHED = 1.5, 4.0  # s before the car appears, and after
LEAST_SPEED = 5.0  # m/s at which a test tells anything
RESPONSE = 0.4  # m/s² of braking, beyond that on the empty road
SLOW = 3.0  # m/s of a car ahead; a standing one might be ignored for that reason
SUDDEN_GAP, LONGEST_DEAD_TIME = 6.0, 1.2  # m and s
FARTHEST, APPROACHING = 95.0, 22.0  # m at which a car ahead appears; m/s at which it is brought nearer
CROSSING_SPEED, DRIFTING_SPEED = 7.0, 0.6  # m/s
BEARINGS = (15, 25, 35, 50, 65)  # degrees from straight ahead
EARLY_CROSSING, EARLY_DRIFTING = 2.5, 0.8  # m beside the path, from which a response anticipates

Phantom = Callable[[float, Record], tuple[complex, complex]]  # at a time since it appeared: its position and velocity


class Looks(NamedTuple):
    """Those fields of an OBJECT that do not change as it moves."""

    kind: int = CAR
    length: float = CAR_SIZE[0]
    width: float = CAR_SIZE[1]
    height: float = CAR_SIZE[2]
    hazards: bool = False


A_CAR = Looks()


class StepResponse(NamedTuple):
    dead_time: float  # s from a car's sudden appearance to the first braking
    rise_time: float  # s from then to four fifths of the hardest
    hardest: float  # m/s²


@cache
def _road() -> tuple[RoadMap, Route]:
    """Three lanes that run east, and a route along the middle one."""
    layout = Layout("bench")
    line = Alignment(RoadPose(0j, 0.0), [Piece(ROAD_LENGTH)])
    layout.road(line, [Section(0.0, (DRIVING,) * 3)], LIMIT_KMH, "motorway")
    road_map = map_from_text(opendrive(layout), layout.name, "map")
    lanes, router = road_map.roads.lanes, Router(road_map.roads)
    middle = int(np.flatnonzero((lanes["left"] >= 0) & (lanes["right"] >= 0))[0])
    return road_map, trace(router, list(range(router.stations.first[middle], router.stations.last[middle])), "bench")


def _position(ego: Record) -> complex:
    return complex(ego["x"], ego["y"])


class BenchTests:
    """Each test is run when it is first asked for. A stack's fault raises `StackError`."""

    def __init__(self, settings: EpisodeSettings) -> None:
        self._settings, self._dt = settings, settings.dt
        self._first = round(SETTLING / settings.dt)
        self._lengths = 0.5 * (CAR_SIZE[0] + settings.ego.length)  # m between the centres, at a gap of 0

    def _run(self, phantom: Phantom | None, looks: Looks = A_CAR) -> tuple[Floats, Table]:
        """The commanded accelerations and the ego's TRACE rows, from the car's appearance."""
        (road_map, route), body = _road(), ego_body(self._settings.ego)

        def shown(simulation: object, ego: Record, objects: Table) -> Table:
            assert phantom
            position, velocity = phantom((run.tick - self._first) * self._dt, ego)
            car = table(1, OBJECT)
            car["x"], car["y"], car["z"], car["heading"] = position.real, position.imag, ego["z"], cmath.phase(velocity)
            car["vx"], car["vy"], car["id"] = velocity.real, velocity.imag, 1
            car[list(Looks._fields)] = tuple(looks)
            return car

        run = edited_simulation(road_map, self._settings, route, {}, Change(self._first, shown if phantom else None))
        pose = Pose(*start_pose(route)[:4], min(LIMIT_KMH / 3.6, body.max_speed))
        run.apply(Enter(0, EGO_ID, body, pose, None))
        play(run, [rows := TraceCollector()], self._first + round(WATCHED / self._dt))
        return run.ego_buffers.commands["accel"][self._first : run.tick].astype(float), rows.rows()[self._first :]

    @cached_property
    def _alone(self) -> tuple[Floats, Table]:
        return self._run(None)

    @cached_property
    def are_valid(self) -> bool:
        """Whether the stack drives on in its lane when it is alone."""
        rows = self._alone[1]
        lasts = len(rows) >= round(WATCHED / self._dt)
        return bool(lasts and rows["speed"].min() > LEAST_SPEED and np.ptp(rows["y"]) < 0.5 * LANE_WIDTH)

    def _response(self, phantom: Phantom, looks: Looks = A_CAR) -> tuple[int | None, Floats]:
        """The first tick of braking for the car, if there is any, and the commanded accelerations."""
        accels = self._run(phantom, looks)[0]
        usual = self._alone[0][: len(accels)]
        ticks = np.flatnonzero(accels[: len(usual)] < usual - RESPONSE)
        return int(ticks[0]) if len(ticks) else None, accels

    @cached_property
    def step_response(self) -> StepResponse | None:
        """To a slow car that appears just ahead, and stays there."""
        start, speed = _position(self._alone[1][0]), float(self._alone[1]["speed"][0])
        began, accels = self._response(self._just_ahead(0.0))
        if began != 0:  # a stack whose objects are out of date takes that car to be behind it
            ahead = start + self._lengths + LONGEST_DEAD_TIME * speed
            farther, _ = self._response(lambda t, ego: (ahead + SLOW * t, SLOW))
            began = min((each for each in (began, farther) if each is not None), default=None)
            if began is None:
                return None
            accels = self._run(self._just_ahead(began * self._dt))[0][began:]
        hardest = min(-float(accels.min()), self._settings.ego.max_brake)
        return StepResponse(began * self._dt, int((accels <= -0.8 * hardest).argmax()) * self._dt, hardest)

    def _just_ahead(self, dead_time: float, length: float = CAR_SIZE[0]) -> Phantom:
        ahead = self._lengths + SUDDEN_GAP + 0.5 * (length - CAR_SIZE[0])
        return lambda t, ego: (_position(ego) + ahead + dead_time * ego["speed"], SLOW)

    def overlooks(self, looks: Looks) -> bool:
        """Whether something just ahead gets no response, where a car gets one."""
        if self.step_response is None:
            return False
        return self._response(self._just_ahead(self.step_response.dead_time, looks.length), looks)[0] is None

    @cached_property
    def reach(self) -> float | None:
        """The m between centres at which it first responds to a slow car ahead, if that is too late to stop gently."""
        began, _ = self._response(lambda t, ego: (_position(ego) + FARTHEST - APPROACHING * t, SLOW))
        if began is None or self.step_response is None:
            return None
        metres = FARTHEST - APPROACHING * (began * self._dt - self.step_response.dead_time)
        speed = float(self._alone[1]["speed"][began])
        return metres if metres < CAR_SIZE[0] + 0.5 * speed + (speed - SLOW) ** 2 / (2.0 * 3.0) else None

    def _anticipates_crossing(self, side: int, crossing_speed: float) -> bool:
        meeting, across = _position(self._alone[1][-1]), -1j * side * crossing_speed
        late = self.step_response.dead_time if self.step_response else 0.0
        began, _ = self._response(lambda t, ego: (meeting + across * (t - WATCHED), across))
        to_go = -math.inf if began is None else crossing_speed * (WATCHED - began * self._dt + late)
        return to_go - 0.5 * (self._settings.ego.width + CAR_SIZE[0]) > EARLY_CROSSING

    def _anticipates(self, side: int) -> bool:
        if self._anticipates_crossing(side, CROSSING_SPEED):
            return True
        rows, half = self._alone[1], 0.5 * self._settings.ego.width
        start, speed = _position(rows[0]), float(rows["speed"].mean())
        late = self.step_response.dead_time if self.step_response else 0.0
        drift = 0.75 * speed - 1j * side * DRIFTING_SPEED
        began, _ = self._response(lambda t, ego: (start + 1.3 * speed + 1j * side * LANE_WIDTH + drift * t, drift))
        to_go = -math.inf if began is None else LANE_WIDTH - DRIFTING_SPEED * (began * self._dt - late)
        return to_go - half - 0.5 * CAR_SIZE[1] > EARLY_DRIFTING

    @cached_property
    def blind_sides(self) -> tuple[int, ...]:
        """The sides from which neither a crossing car nor a drifting one gets a response until it is in the path."""
        return tuple(side for side in (LEFT, RIGHT) if not self._anticipates(side))

    @cached_property
    def field_of_view(self) -> tuple[int, int] | None:
        """Two bearings in degrees, if a car on a collision course is anticipated at the first and not at the second."""
        speed, seen = float(self._alone[1]["speed"].mean()), 0
        for bearing in BEARINGS:
            crossing_speed = speed * math.tan(math.radians(bearing))
            if not any(self._anticipates_crossing(side, crossing_speed) for side in (LEFT, RIGHT)):
                return (seen, bearing) if seen else None
            seen = bearing
        return None


_by_stack: WeakKeyDictionary[object, dict[str, BenchTests]] = WeakKeyDictionary()


def bench_tests(given: EpisodeSettings) -> BenchTests:
    """The tests of a stack in its vehicle. They are kept for as long as the stack stays open."""
    own = ("stack", "stack_args", "stack_process", "stack_timeout", "ego", "dt")
    settings = EpisodeSettings(vehicles=0).model_copy(update={name: getattr(given, name) for name in own})
    kept = _by_stack.setdefault(handle_for(settings) or BenchTests, {})
    return kept.setdefault(json.dumps(settings.model_dump(), default=repr), BenchTests(settings))
