"""Which lanes a vehicle fits, from its length and its turning circle."""

import math
from typing import NamedTuple

import numpy as np

from hdsim.jit import Table
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import SMALL_VEHICLE_LENGTH, TIGHTEST_RADIUS, Roads
from hdsim.routes.route import Route

_TOLERANCE = 1.1  # factor by which a bend may be sharper than a turning circle, since the vehicle cuts it a little


class VehicleSize(NamedTuple):
    length: float = SMALL_VEHICLE_LENGTH  # m
    radius: float = TIGHTEST_RADIUS  # m, of the tightest circle that its centre can follow


CAR = VehicleSize()  # it fits every lane of a compiled map


def size_of(length: float, wheelbase: float, max_steer: float) -> VehicleSize:
    """All vehicles that fit wherever a car does have the size CAR."""
    radius = wheelbase * math.hypot(0.5, 1.0 / math.tan(max_steer))
    return VehicleSize(max(length, CAR.length), max(radius, CAR.radius))


def fitting_lanes(roads: Roads, size: VehicleSize) -> Table:
    """Whether the vehicle fits each lane."""
    fits = roads.lanes["max_length"] >= np.float32(size.length)
    if size.radius > CAR.radius:
        sharpest = np.maximum.reduceat(np.abs(roads.points["curvature"]), roads.lanes["first_point"])
        fits &= sharpest * size.radius <= _TOLERANCE
    return fits


def misfit_notes(road_map: RoadMap, route: Route, size: VehicleSize) -> list[str]:
    """A note if the route has turns that the vehicle does not fit, as one from a file may."""
    unfit = route.lanes[~fitting_lanes(road_map.roads, size)[route.lanes]] if size != CAR else ()
    if not len(unfit):
        return []
    places = ", ".join(list(dict.fromkeys(map(road_map.place, unfit)))[:6])
    return [
        f"Route '{route.id}' has lanes that are too tight for a vehicle {size.length:g} m long with a turning radius "
        f"of {size.radius:.1f} m, or that lead only to such, at {places}. A failure there may be the map's doing."
    ]
