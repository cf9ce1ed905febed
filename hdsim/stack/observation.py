"""`Observation`: the ego, objects and signals that a stack's `step` gets, as a copy that it may keep or change."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hdsim.stack.control import Side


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
