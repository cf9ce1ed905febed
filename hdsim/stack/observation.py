"""`Observation` and `ResetInfo`: what a stack's `step` and `reset` get, as copies that it may keep or change.

`ObservationBuilder` makes each `Observation` from the bytes of a frame.
"""

from dataclasses import dataclass, field, fields
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from hdsim.engine.kinds import KIND_NAMES
from hdsim.stack.control import SIDES, Side

_STILL_AHEAD = -10.0  # m; a stop line further behind than this is done with, since a route may cross it again later


@dataclass(slots=True)
class Lane:
    """A driving lane. Its points run in the direction of travel, at most 1 m apart."""

    id: str
    centre: NDArray[np.float64]  # (n, 3)
    left_boundary: NDArray[np.float64]  # (n, 2)
    right_boundary: NDArray[np.float64]  # (n, 2)
    speed_limit: NDArray[np.float64]  # (n,), m/s
    successors: tuple[str, ...]
    predecessors: tuple[str, ...]
    left: str | None  # the neighbour that runs the same way
    right: str | None
    junction: str | None  # the junction that it lies in
    control: str | None  # light, stop or yield
    stop_line: NDArray[np.float64] | None  # (2, 2): the left end, then the right end


@dataclass(slots=True)
class RouteInfo:
    id: str
    length: float  # m
    points: NDArray[np.float64]  # (n, 3), about 1 m apart, with lane changes blended
    lane_ids: list[str]  # in driving order: each is a successor or a neighbour of the one before
    point_lane_ids: list[str]  # the lane of each point
    speed: float | None = None  # m/s that a test prescribes, negative in reverse. `speed_limit` is then its size
    start_s: float = 0.0  # m along its first lane at which it starts


@dataclass(slots=True)
class Vehicle:
    """The size and limits of the stack's vehicle."""

    length: float  # m
    width: float
    wheelbase: float
    max_speed: float  # m/s
    max_accel: float  # m/s²
    max_brake: float
    max_steer: float  # rad
    max_steer_rate: float  # rad/s
    delay: float  # s from a command to the actuators


@dataclass(slots=True)
class ResetInfo:
    seed: int
    dt: float  # s between steps
    vehicle: Vehicle
    route: RouteInfo = field(repr=False)
    map_name: str
    lanes: dict[str, Lane] = field(repr=False)  # the lane graph, by id
    opendrive: str = field(repr=False)
    sight: float = 100.0  # m that the sensors are rated for in this weather
    grip: float = 9.0  # m/s² that the tyres are rated for in this weather
    signals_mode: str = "auto"  # --signals, under which `lanes` were made from `opendrive`
    unlit: tuple[str, ...] = ()  # ids of the lights that were left out, since another simulator does not show them


class Conditions(TypedDict):
    """The fields of a `ResetInfo` that come from the episode's weather, sensors and lights."""

    sight: float
    grip: float
    signals_mode: str
    unlit: tuple[str, ...]


@dataclass(slots=True)
class Ego:
    """The stack's own vehicle. The position is the centre of its box."""

    x: float
    y: float
    z: float
    heading: float  # rad, anticlockwise from +x
    speed: float  # m/s, negative in reverse
    accel: float
    yaw_rate: float
    steer: float  # rad, the front-wheel angle, left positive
    length: float
    width: float
    wheelbase: float
    rear_axle_offset: float  # m from the box centre back to the rear axle, positive


@dataclass(slots=True)
class SensedObject:
    """Another road user or an obstacle, as the sensors report it."""

    id: int  # stable, and never reused
    kind: str  # car, van, truck, bus, motorcycle, cyclist, pedestrian or obstacle
    indicator: Side | None
    x: float
    y: float
    z: float
    heading: float
    vx: float
    vy: float
    length: float
    width: float
    height: float
    braking: bool  # brake lights
    hazards: bool  # hazard lights: a wreck, or a parked vehicle


@dataclass(slots=True)
class Signal:
    """A light or a sign that faces the vehicle."""

    id: str
    kind: str  # light, stop or yield
    state: str  # green, amber or red for a light; a sign's state is its kind
    lanes: tuple[str, ...]  # ids of the lanes that it governs
    stop_line: NDArray[np.float64]  # (2, 2): the left end, then the right end
    distance: float | None  # m along the route from the front bumper to the line; None unless it governs the route


@dataclass(slots=True)
class Observation:
    t: float  # s since the start
    speed_limit: float  # m/s
    ego: Ego
    route: NDArray[np.float64]  # (n, 2): points ahead, about 1 m apart
    objects: list[SensedObject]
    signals: list[Signal]


@dataclass(frozen=True, slots=True)
class StaticSignal:
    """The fixed part of a `Signal`."""

    id: str
    kind: str
    states: tuple[str, ...]  # the name of each state number in a frame
    lanes: tuple[str, ...]
    stop_line: NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class FrameLayout:
    """How to read the frames of one map. It is plain data, so a stack's process does not have to import numba."""

    dtype: np.dtype[np.void]
    route_points: int
    static_signals: dict[int, StaticSignal]  # by the number of each governed lane


class ObservationBuilder:
    def __init__(self, layout: FrameLayout, route: RouteInfo) -> None:
        self._layout = layout
        self._ego = layout.dtype["ego"][[field.name for field in fields(Ego)]]
        self._object = layout.dtype["objects"].base[[field.name for field in fields(SensedObject)]]
        self._points = route.points[:, :2].copy()
        self._steps = np.diff(self._points, axis=0)
        self._along = np.concatenate([[0.0], np.cumsum(np.hypot(*self._steps.T))])
        lanes = set(route.lane_ids)
        on_route = {fixed.id: fixed for fixed in layout.static_signals.values() if not lanes.isdisjoint(fixed.lanes)}
        self._crossings = {name: self._find_crossings(fixed.stop_line) for name, fixed in on_route.items()}

    def observe(self, data: bytes) -> Observation:
        frame = np.frombuffer(data, self._layout.dtype)
        ego = Ego(*frame["ego"].view(self._ego).item())
        rows = frame["objects"][0, : frame["object_count"].item()].view(self._object).tolist()
        objects = [SensedObject(row[0], KIND_NAMES[row[1]], SIDES[row[2]], *row[3:]) for row in rows]
        start = frame["route_start"].item()
        route = self._points[start : start + self._layout.route_points].copy()
        governed = frame["signals"][0, : frame["signal_count"].item()]
        signals = self._signals(governed, ego, start) if len(governed) else []
        return Observation(frame["t"].item(), frame["speed_limit"].item(), ego, route, objects, signals)

    def _signals(self, governed: NDArray[np.void], ego: Ego, start: int) -> list[Signal]:
        index = min(start, len(self._steps) - 1)
        step = self._steps[index]
        past_point = np.dot((ego.x, ego.y) - self._points[index], step) / max(np.hypot(*step), 1e-9)
        bumper = float(self._along[index] + past_point) + ego.length / 2
        signals: dict[str, Signal] = {}
        for lane, state in zip(governed["lane"].tolist(), governed["state"].tolist(), strict=True):
            fixed = self._layout.static_signals[lane]
            if fixed.id not in signals:
                gaps = (along - bumper for along in self._crossings.get(fixed.id, ()))
                distance = next((gap for gap in gaps if gap > _STILL_AHEAD), None)
                line = fixed.stop_line.copy()
                signals[fixed.id] = Signal(fixed.id, fixed.kind, fixed.states[state], fixed.lanes, line, distance)
        return list(signals.values())

    def _find_crossings(self, line: NDArray[np.float64]) -> list[float]:
        """The distances along the route at which it crosses a stop line forwards."""
        width = max(float(np.hypot(*(line[0] - line[1]))), 1e-9)
        left = (line[0] - line[1]) / width
        offsets = self._points - line.mean(axis=0)
        beyond, aside = offsets @ (left[1], -left[0]), np.abs(offsets @ left)
        found = np.flatnonzero((beyond[:-1] < 0) & (beyond[1:] >= 0) & (aside[:-1] < width / 2 + 1.0))
        return (self._along[found] - beyond[found]).tolist()
