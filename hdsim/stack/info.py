"""`ResetInfo`: the lane graph, route and vehicle that a stack's `reset` gets, as a copy that it may keep or change."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray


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
