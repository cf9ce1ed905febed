"""Parses OpenDRIVE text into a `Network`. A malformed road, signal or link is left out, with a note."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import chain, pairwise
from typing import TypeVar
from xml.etree.ElementTree import Element

import numpy as np

from hdsim.errors import InputError
from hdsim.io.xml_input import iterate_xml
from hdsim.roads.opendrive import model
from hdsim.roads.opendrive.access import read_closures
from hdsim.roads.opendrive.attributes import Malformed, identifier, number, optional_number, speed, word
from hdsim.roads.opendrive.geometry import cubic_lengths
from hdsim.roads.opendrive.model import (
    END,
    FROM_INSIDE,
    FROM_OUTSIDE,
    START,
    Cubics,
    Geometry,
    Lane,
    Network,
    Road,
    Section,
    Steps,
)
from hdsim.roads.opendrive.notes import IGNORED, REPAIRED, Notebook
from hdsim.roads.opendrive.object_signs import object_sign
from hdsim.roads.opendrive.rule import infer_rule
from hdsim.roads.opendrive.signs import read_reference, read_signal, settle_signals
from hdsim.roads.opendrive.unused import note_unused

MAX_LANE_KM = 30_000  # of lanes of every type
MAX_ROAD_LENGTH = 200_000.0  # m
MAX_TURN = 200.0  # rad in one geometry

TOWN_SPEED = 50 / 3.6

_NO_LENGTH = 1e-6  # m
_ROUNDING = 1e-5  # m; a smaller mismatch of s is not worth a note
_CONTACTS = {"start": START, "end": END}
_USUAL_KMH = {"motorway": 100, "rural": 100, "lowspeed": 30, "bicycle": 30, "pedestrian": 10, "townplaystreet": 10}
_SOLID_MARKS = dict.fromkeys(("solid", "solid solid", "curb", "grass", "edge"), FROM_INSIDE | FROM_OUTSIDE)
_SOLID_MARKS |= {"solid broken": FROM_INSIDE, "broken solid": FROM_OUTSIDE}
_NO_CUBICS, _NO_STEPS = Cubics(), Steps()

Part = TypeVar("Part")


def read_network(text: str, name: str, notebook: Notebook) -> Network:
    network = Network({}, {}, [])
    connecting: dict[str, str] = {}
    for element in iterate_xml(text, name):
        place = f"{element.tag} {identifier(element)}"
        if element.tag == "road" and identifier(element) in network.roads:
            notebook.add(IGNORED, "A second road with the same id was left out", place)
        elif element.tag == "road":
            try:
                network.roads[identifier(element)] = _road(element, place, notebook)
            except Malformed as error:
                notebook.add(IGNORED, "A road that cannot be read was left out", f"{place} ({error})")
        elif element.tag == "junction":
            network.junctions[identifier(element)] = _junction(element, place, notebook)
            for connection in element.findall("connection") if word(element, "type") != "direct" else ():
                connecting[identifier(connection, "connectingRoad")] = identifier(element)
        elif element.tag == "controller":
            signals = tuple(identifier(control, "signalId") for control in element.findall("control"))
            network.controllers.append(model.Controller(identifier(element), _sequence(element), signals))
        elif element.tag == "include":
            notebook.add(IGNORED, "An included file was not read", element.get("file", "")[:80])
        element.clear()
    if element.tag.lower() != "opendrive":
        raise InputError(f"'{name}' is not an OpenDRIVE map: its root is <{element.tag}>.")
    for road in network.roads.values():
        road.junction = road.junction or connecting.get(road.id)
    infer_rule(network, notebook)
    settle_signals(network)
    sections = (section for road in network.roads.values() for section in road.sections)
    lane_km = sum(section.length * len(section.lanes) for section in sections) / 1000
    if lane_km > MAX_LANE_KM:
        raise InputError(f"'{name}' has {lane_km:,.0f} km of lanes, more than the limit of {MAX_LANE_KM:,} km.")
    return network


@lru_cache(maxsize=4096, typed=True)
def _interned(value: Part) -> Part:
    """A shared copy of an equal value, to save memory: most lanes repeat the widths, markings and links of others."""
    return value


def _children(element: Element, group: str, tag: str) -> list[Element]:
    return [child for parent in element.findall(group) for child in parent.findall(tag)]


def _readable(
    read: Callable[[Element], Part], elements: Iterable[Element], place: str, notebook: Notebook
) -> list[Part]:
    parts = []
    for element in elements:
        try:
            parts.append(read(element))
        except Malformed as error:
            notebook.add(IGNORED, f"A <{element.tag}> that cannot be read was left out", f"{place} ({error})")
    return parts


def _road(element: Element, place: str, notebook: Notebook) -> Road:
    geometries = _plan_view(element, place, notebook)
    length = max(geometries[-1].s + geometries[-1].length, 0.0)
    if abs((optional_number(element, "length") or 0.0) - length) > _ROUNDING:
        notebook.add(REPAIRED, "A road's stated length differs from its geometry's, which was used", place)
    left_hand = word(element, "rule") == "lht"
    types = element.findall("type")
    junction = identifier(element, "junction")
    permanent = [lanes for lanes in element.findall("lanes") if word(lanes, "layer") != "temporary"]
    road = Road(
        id=identifier(element),
        length=length,
        junction=None if junction in ("", "-1") else junction,
        left_hand=left_hand,
        states_rule=bool(word(element, "rule")),
        links=(_road_link(element, "predecessor"), _road_link(element, "successor")),
        geometries=geometries,
        elevation=_cubics(_children(element, "elevationProfile", "elevation"), "s"),
        lane_offset=_cubics([row for lanes in permanent for row in lanes.findall("laneOffset")], "s"),
        sections=_sections([row for lanes in permanent for row in lanes.findall("laneSection")], length, left_hand),
        speed=_steps(types, "s", _type_speed),
        usual_speed=_steps(types, "s", _usual_speed),
        signals=[*chain(*_readable(read_signal, _children(element, "signals", "signal"), place, notebook))],
        signal_references=_readable(read_reference, _children(element, "signals", "signalReference"), place, notebook),
        objects=_readable(_object, _children(element, "objects", "object"), place, notebook),
    )
    note_unused(element, road, notebook)
    return road


def _plan_view(road: Element, place: str, notebook: Notebook) -> list[Geometry]:
    """The geometries, sorted by s. A road of no length keeps one geometry, which says where it is."""
    elements = _children(road, "planView", "geometry")
    if not elements:
        raise Malformed("it has no <geometry>")
    geometries = sorted((_geometry(element) for element in elements), key=lambda geometry: geometry.s)
    kept = [geometry for geometry in geometries if geometry.length > _NO_LENGTH]
    if len(kept) < len(geometries):
        notebook.add(REPAIRED, "Geometry of no length was dropped and its links kept", place)
    if any(abs(before.s + before.length - after.s) > _ROUNDING for before, after in pairwise(kept)):
        notebook.add(REPAIRED, "Values of s miss the summed lengths of the geometries, and were taken as given", place)
    return kept or geometries[:1]


def _geometry(element: Element) -> Geometry:
    s, x, y, heading, length = (number(element, name) for name in ("s", "x", "y", "hdg", "length"))
    if max(abs(s), s + length) > MAX_ROAD_LENGTH:
        raise Malformed(f"it reaches s={s + length:g}, past the limit of {MAX_ROAD_LENGTH:,.0f} m")
    if length <= _NO_LENGTH:
        return Geometry(s, x, y, heading, 0.0, "clothoid", (0.0, 0.0))
    for curve in element:
        if curve.tag in ("line", "arc", "spiral"):
            return Geometry(s, x, y, heading, length, "clothoid", _curvatures(curve, length))
        if curve.tag in ("poly3", "paramPoly3"):
            return Geometry(s, x, y, heading, length, "cubic", _cubic_shape(curve, length))
    raise Malformed(f"the <geometry> at s={s:g} is of no known kind")


def _curvatures(curve: Element, length: float) -> tuple[float, float]:
    if curve.tag == "line":
        return 0.0, 0.0
    names = ("curvature", "curvature") if curve.tag == "arc" else ("curvStart", "curvEnd")
    first, last = (number(curve, name) for name in names)
    sharpest = max(first, last, key=abs)
    if abs(sharpest) * length > MAX_TURN:
        raise Malformed(f"its <{curve.tag}> keeps a curvature of up to {sharpest:g} for {length:g} m")
    return first, last


def _cubic_shape(curve: Element, length: float) -> tuple[float, ...]:
    if curve.tag == "poly3":
        factors = (0.0, 1.0, 0.0, 0.0, *(number(curve, name, 0.0) for name in "abcd"))
        knots, lengths = cubic_lengths((*factors, length), length)
        return (*factors, float(np.interp(length, lengths, knots)))
    factors = tuple(number(curve, name + axis, 0.0) for axis in "UV" for name in "abcd")

    def misfit(last: float) -> float:
        return abs(cubic_lengths((*factors, last), 0.0)[1][-1] - length)

    last = {"arclength": length, "normalized": 1.0}.get(word(curve, "pRange")) or min(1.0, length, key=misfit)
    if misfit(last) > max(length / 2, 1.0):
        raise Malformed(f"its <paramPoly3> is far from the stated length of {length:g} m")
    return (*factors, last)


def _road_link(road: Element, tag: str) -> model.RoadLink | None:
    for link in _children(road, "link", tag):
        if identifier(link, "elementId"):
            contact = _CONTACTS.get(word(link, "contactPoint"))
            return model.RoadLink(word(link, "elementType") == "junction", identifier(link, "elementId"), contact)
    return None


def _cubics(elements: list[Element], start: str, origin: float = 0.0) -> Cubics:
    if not elements:
        return _NO_CUBICS
    rows = [(origin + number(row, start, 0.0), *[number(row, name, 0.0) for name in "abcd"]) for row in elements]
    return _interned(Cubics(tuple(sorted(rows, key=lambda row: row[0]))))


def _steps(elements: list[Element], start: str, value: Callable[[Element], float], origin: float = 0.0) -> Steps:
    if not elements:
        return _NO_STEPS
    rows = [(origin + (optional_number(element, start) or 0.0), value(element)) for element in elements]
    return _interned(Steps(*zip(*sorted(rows, key=lambda row: row[0]), strict=True)))


def _speed_record(record: Element) -> float:
    return 130 / 3.6 if word(record, "max") == "no limit" else speed(record, "max", "m/s")


def _type_speed(road_type: Element) -> float:
    record = road_type.find("speed")
    return math.nan if record is None else _speed_record(record)


def _usual_speed(road_type: Element) -> float:
    name = word(road_type, "type")
    if name in _USUAL_KMH:
        return _USUAL_KMH[name] / 3.6
    return math.nan if name in ("", "unknown") else TOWN_SPEED


def _solid(lane: Element, origin: float) -> Steps:
    return _steps(lane.findall("roadMark"), "sOffset", lambda mark: _SOLID_MARKS.get(word(mark, "type"), 0), origin)


def _sections(elements: list[Element], length: float, left_hand: bool) -> list[Section]:
    if not elements:
        raise Malformed("it has no <laneSection>")
    sections: list[Section] = []
    for index, element in sorted(enumerate(elements), key=lambda entry: number(entry[1], "s", 0.0)):
        origin = number(element, "s", 0.0)
        lanes = {}
        for side, sign in (("left", 1), ("right", -1)):
            found = [_lane(lane, origin, left_hand) for lane in _children(element, side, "lane")]
            if not found and sections and word(element, "singleSide") == "true":
                found = [lane for lane in sections[-1].lanes if lane.id * sign > 0]
            lanes.update({lane.id: lane for lane in found if lane.id})
        centre = _children(element, "center", "lane")
        start = min(max(origin, 0.0), length)
        if sections:
            sections[-1].end = start
        ordered = [lanes[lane_id] for lane_id in sorted(lanes, reverse=True)]
        sections.append(Section(index, start, length, ordered, _solid(centre[0], origin) if centre else _NO_STEPS))
    return sections


def _lane(element: Element, origin: float, left_hand: bool) -> Lane:
    def linked(tag: str) -> tuple[int, ...]:
        ids = [optional_number(link, "id") for link in _children(element, "link", tag)]
        return _interned(tuple(int(lane_id) for lane_id in ids if lane_id))

    lane_id = int(number(element, "id"))
    return Lane(
        id=lane_id,
        type=_interned(word(element, "type")),
        forward=(lane_id < 0) ^ left_hand ^ (word(element, "direction") == "reversed"),
        width=_cubics(element.findall("width"), "sOffset", origin),
        border=_cubics(element.findall("border"), "sOffset", origin),
        predecessors=linked("predecessor"),
        successors=linked("successor"),
        speed=_steps(element.findall("speed"), "sOffset", _speed_record, origin),
        solid=_solid(element, origin),
        closed=_interned(read_closures(element, origin)),
    )


def _object(element: Element) -> model.RoadObject:
    return model.RoadObject(
        identifier(element),
        word(element, "type"),
        number(element, "s"),
        number(element, "t", 0.0),
        number(element, "hdg", 0.0),
        number(element, "length", 0.0),
        number(element, "width", 0.0),
        tuple((number(corner, "u"), number(corner, "v")) for corner in element.iter("cornerLocal")),
        tuple((number(corner, "s"), number(corner, "t")) for corner in element.iter("cornerRoad")),
        *object_sign(word(element, "name")),
    )


def _sequence(element: Element) -> int | None:
    sequence = optional_number(element, "sequence")
    return None if sequence is None else int(sequence)


def _junction(element: Element, place: str, notebook: Notebook) -> model.Junction:
    if word(element, "type") == "virtual":
        notebook.add(IGNORED, "Links into the middle of a road, as in a virtual junction, are not followed", place)
    if word(element, "type") == "crossing":
        notebook.add(IGNORED, "A crossing without connections, such as a railway's, has no effect", place)
    return model.Junction(
        id=identifier(element),
        connections=_readable(_connection, element.findall("connection"), place, notebook),
        priorities=[(identifier(row, "high"), identifier(row, "low")) for row in element.findall("priority")],
        controllers={identifier(row): _sequence(row) for row in element.findall("controller")},
    )


def _connection(element: Element) -> model.Connection:
    return model.Connection(
        incoming=identifier(element, "incomingRoad"),
        onward=identifier(element, "connectingRoad") or identifier(element, "linkedRoad"),
        contact=_CONTACTS.get(word(element, "contactPoint")),
        lanes=tuple((int(number(link, "from")), int(number(link, "to"))) for link in element.findall("laneLink")),
    )
