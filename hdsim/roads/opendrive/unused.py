"""Notes what a road has in the file that would change driving, and that hdsim does not use."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from xml.etree.ElementTree import Element

import numpy as np

from hdsim.roads.opendrive.access import CARS, road_users
from hdsim.roads.opendrive.attributes import identifier, optional_number, speed, word
from hdsim.roads.opendrive.geometry import cross_section
from hdsim.roads.opendrive.model import DRIVING_TYPES, Road
from hdsim.roads.opendrive.notes import IGNORED, Notebook
from hdsim.roads.opendrive.object_signs import object_sign

_NO_OBSTACLES = frozenset({"crosswalk", "gantry", "parkingspace", "patch", "roadmark", "wind"})
_NAMED_SIGN = re.compile(r"limit.?\d|speed.?\d|stop.?sign|sign.?stop|yield|give.?way|no.?turn|one.?way|do.?not.?enter")
_LEAST_HEIGHT = 0.05  # m of an untyped object that is more than paint
_HEADROOM = 2.5  # m
_LEAST_GRIP = 0.7  # a friction coefficient below this is a slippery road


def note_unused(element: Element, road: Road, notebook: Notebook) -> None:
    for finding in (*_of_road(element), *_of_lanes(element, road)):
        notebook.add(IGNORED, finding, f"road {road.id}")
    for found in element.iterfind("objects/object"):
        name, place = word(found, "name"), f"object {identifier(found)} on road {road.id}"
        if object_sign(name)[0] != "other":
            continue
        if _NAMED_SIGN.search(name):
            notebook.add(IGNORED, "Objects that are only named like signs have no effect", place)
        elif _stands_in_lane(found, road):
            notebook.add(IGNORED, "Objects that stand in a driving lane are not simulated", place)


def _of_road(element: Element) -> Iterator[str]:
    banking = (*element.iterfind("lateralProfile/superelevation"), *element.iterfind("lateralProfile/crossfall"))
    if any(optional_number(row, name) for row in banking for name in "abcd"):
        yield "Banking is not simulated, so the road was laid flat"
    if element.find("surface/CRG") is not None:
        yield "The road's surface and friction are not simulated"
    if any(word(lanes, "layer") == "temporary" for lanes in element.findall("lanes")):
        yield "Temporary lanes are not used"
    for record in element.iter("speed"):
        stated = word(record, "max") not in ("", "no limit", "undefined") and optional_number(record, "max") not in (
            0,
            -1,
        )
        if stated and math.isnan(speed(record, "max", "m/s")):
            yield "A speed limit with an unusable value or unit was left out"


def _of_lanes(element: Element, road: Road) -> Iterator[str]:
    for side in (*element.iter("left"), *element.iter("right")):
        lanes = sorted(side.findall("lane"), key=lambda lane: abs(optional_number(lane, "id") or 0))
        for lane, outer in pairwise([*lanes, None]):
            if lane is None or word(lane, "type") not in DRIVING_TYPES:
                continue
            if word(lane, "direction") == "both":
                yield "A lane that is open in both directions is driven one way"
            if "true" in (word(lane, "dynamicLaneDirection"), word(lane, "dynamicLaneType")):
                yield "A lane that can change its direction or type keeps the one in the file"
            between_lanes = road.junction is None and outer is not None and word(outer, "type") in DRIVING_TYPES
            yield from filter(None, (_of_record(record, between_lanes) for record in lane))


def _of_record(record: Element, between_lanes: bool) -> str | None:
    if record.tag == "roadMark":
        barred = word(record, "type") == "broken" and word(record, "laneChange") in ("none", "increase", "decrease")
        return "A broken line may be crossed, whatever its laneChange says" if barred and between_lanes else None
    if record.tag == "rule":
        return "Lane rules in free text are not used"
    if record.tag == "material" and 0 < (optional_number(record, "friction") or 0) < _LEAST_GRIP:
        return "The road's surface and friction are not simulated"
    if record.tag == "access":
        users = road_users(record)
        if users & {"passengercar"} if word(record, "rule") == "allow" else users - CARS - {"none", "pedestrian"}:
            return "A lane that is open to cars is open to all vehicles, whatever its access says"
    return None


def _stands_in_lane(found: Element, road: Road) -> bool:
    kind, height = word(found, "type"), optional_number(found, "height")
    if kind in _NO_OBSTACLES or (optional_number(found, "zOffset") or 0) > _HEADROOM:
        return False
    if kind in ("", "-1", "none") and (height or 0) < _LEAST_HEIGHT:
        return False
    places = [(optional_number(row, "s"), optional_number(row, "tStart")) for row in found.findall("repeat")]
    places += [(optional_number(row, "s"), optional_number(row, "t")) for row in found.iter("cornerRoad")]
    for s, t in places or [(optional_number(found, "s"), optional_number(found, "t"))]:
        if s is None or t is None or not 0 <= s <= road.length:
            continue
        section = min(road.sections, key=lambda section: section.distance_to(s))
        edges = cross_section(road, section, np.array([s])).edges[:, 0]
        driving = (section.lanes.index(lane) for lane in section.driving_lanes())
        if any(edges[k + 1] <= t <= edges[k] and edges[k] > edges[k + 1] for k in driving):
            return True
    return False
