"""Reads where a lane is closed to cars, and takes those stretches out of a network's driving lanes."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from xml.etree.ElementTree import Element

import numpy as np

from hdsim.roads.opendrive.attributes import optional_number, word
from hdsim.roads.opendrive.model import CLOSED, RESERVED_TYPES, Network, Section, Steps
from hdsim.roads.opendrive.notes import FOUND, Notebook

CARS = frozenset({"passengercar", "simulator", "autonomoustraffic"})

_SHORTEST = 0.1  # m of a stretch that is open or closed
_MOST_CUTS = 100  # in one lane section; past them, a lane that is closed anywhere is closed throughout


def road_users(access: Element) -> set[str]:
    """Whom a record names: in an attribute before OpenDRIVE 1.8, and in children from then on."""
    names = [word(access, "restriction"), *(word(row, "type") for row in access.findall("restriction"))]
    return {name.replace(" ", "") for name in names} - {""}


def read_closures(lane: Element, origin: float) -> Steps:
    """1 where cars have no access. Records at one `sOffset` hold together. One without a `rule`, as in 1.4, denies."""
    if word(lane, "roadWorks") == "true":
        return Steps((origin,), (1.0,))
    rules = defaultdict[float, tuple[set[str], set[str]]](lambda: (set(), set()))
    for access in lane.findall("access"):
        allowed, denied = rules[round(optional_number(access, "sOffset") or 0.0, 3)]
        (allowed if word(access, "rule") == "allow" else denied).update(road_users(access))
    rows = [
        (origin + offset, float(bool(denied & CARS or (allowed and not allowed & {*CARS, "throughtraffic", "none"}))))
        for offset, (allowed, denied) in sorted(rules.items())
    ]
    return Steps(*zip(*rows, strict=True))


def close_lanes(network: Network, notebook: Notebook) -> None:
    """Cut lane sections where access changes, and give the closed stretches the type CLOSED."""
    for road in network.roads.values():
        road.sections = [part for section in road.sections for part in _by_access(section)]
        for lane in (lane for section in road.sections for lane in section.lanes if lane.type in RESERVED_TYPES):
            notebook.add(FOUND, "Lanes that are closed to cars get no traffic", f"road {road.id} lane {lane.id}")


def _by_access(section: Section) -> list[Section]:
    limited = {lane.id: lane.closed for lane in section.driving_lanes() if any(lane.closed.values)}
    if not limited:
        return [section]
    changes = {
        start
        for closed in limited.values()
        for start, (before, value) in zip(closed.starts, pairwise((0.0, *closed.values)), strict=True)
        if value != before
    }
    bounds = [section.start]
    for start in sorted(changes) if len(changes) <= _MOST_CUTS else ():
        bounds += [start] if bounds[-1] + _SHORTEST < start < section.end - _SHORTEST else []
    parts = []
    for start, end in pairwise([*bounds, section.end]):
        middle = np.array([(start + end) / 2])
        lanes = [
            replace(
                lane,
                type=CLOSED
                if lane.id in limited and (len(changes) > _MOST_CUTS or lane.closed(middle, 0)[0])
                else lane.type,
                predecessors=lane.predecessors if start == section.start else (lane.id,),
                successors=lane.successors if end == section.end else (lane.id,),
            )
            for lane in section.lanes
        ]
        parts.append(replace(section, start=start, end=end, lanes=lanes))
    return parts
