"""Turns the objects that are speed signs, as in CARLA's towns, into signals."""

import math

import numpy as np

from hdsim.roads.opendrive.geometry import cross_section
from hdsim.roads.opendrive.model import Placement, Road, RoadObject, Signal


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
