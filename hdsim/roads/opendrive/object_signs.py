"""The objects that are speed signs or painted stops, as in CARLA's towns."""

import math
import re

import numpy as np

from hdsim.roads.opendrive.geometry import cross_section
from hdsim.roads.opendrive.model import Meaning, Placement, Road, RoadObject, Signal

_SPEED_OBJECT = re.compile(r"speed_(?:static_)?([1-9][0-9]{0,2})(?![0-9])")  # RoadRunner's names, which CARLA reads


def object_sign(name: str) -> tuple[Meaning, float]:
    """The sign that an object's name makes of it, and its limit in m/s. CARLA's server takes the number as km/h."""
    if found := _SPEED_OBJECT.match(name):
        return "speed", int(found[1]) / 3.6
    return ("stop" if "stencil_stop" in name else "other"), math.nan


def speed_objects(road: Road) -> list[Signal]:
    """A vehicle in CARLA keeps the last limit that it passed, wherever it turns, so each sign begins a zone."""
    return [
        Signal(sign.id, "speed", sign.speed, sign.t, Placement(sign.s, _is_for_forward(road, sign), ()), zone=True)
        for sign in road.objects
        if sign.meaning == "speed"
    ]


def _is_for_forward(road: Road, sign: RoadObject) -> bool:
    """Whether a sign is for traffic towards greater s. `orientation` is no guide: RoadRunner writes it reversed."""
    section = min(road.sections, key=lambda section: section.distance_to(sign.s))
    lanes = section.driving_lanes()
    if not lanes or (sign.heading and len({lane.forward for lane in lanes}) == 1):
        return math.cos(sign.heading) > 0  # beside a one-way road may stand another road's sign
    middles = cross_section(road, section, np.array([sign.s])).middles[:, 0]
    return min(lanes, key=lambda lane: abs(middles[section.lanes.index(lane)] - sign.t)).forward
