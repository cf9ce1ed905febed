"""`Observation` and `ResetInfo`: what a stack's `step` and `reset` get, as copies that it may keep or change."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hdsim.stack.control import Side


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
