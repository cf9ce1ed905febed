"""Reads a road's signals: where each applies, and to which direction of traffic."""

import math
import re
from xml.etree.ElementTree import Element

import numpy as np

from hdsim.roads.opendrive.attributes import identifier, number, word
from hdsim.roads.opendrive.catalogues import Sense, senses
from hdsim.roads.opendrive.lamps import lamps_of
from hdsim.roads.opendrive.model import END, START, Meaning, Network, Placement, Road, Signal

JUNCTION_REACH = 30.0  # m before a junction within which a signal is the junction's

_MOTORWAY_SPEED = 99 / 3.6  # m/s above which a road has no lights
_ON_CENTRE_LINE = 0.5  # m
_AT_START = 1.0  # m from a road's start at which osm2xodr puts the road's limit
_OSM_NODES = frozenset({"traffic_light", "stop", "give_way"})  # osm2xodr's types
_NAMED_LIGHT = re.compile(r"traffic.?(light|signal)|signal.?\d.?light|ampel|\blsa")
_NAMED_DISPLAY = re.compile(r"matrix|display|panel|variable|gantry|vms|speed")


def read_signal(element: Element) -> list[Signal]:
    """A signal for each thing that the element says."""
    kind, name, t = word(element, "type"), word(element, "name"), number(element, "t", 0.0)
    placement = _placement(element)
    if kind == "speed" and word(element, "subtype") == "max":
        kind = "maxspeed"
    if kind in _OSM_NODES and abs(t) < _ON_CENTRE_LINE:  # its orientation is the sign of a rounding error
        placement = placement._replace(forward={"forward": True, "backward": False}.get(word(element, "text")))
    found = senses(element) or [Sense("other")]
    if found[0].meaning == "untyped" and (_NAMED_LIGHT.search(name) or _NAMED_DISPLAY.search(name)):
        found = [Sense("light" if _NAMED_LIGHT.search(name) else "other")]
    lamps = lamps_of(kind, word(element, "subtype"))
    return [Signal(identifier(element), it.meaning, it.speed, t, placement, it.zone, kind, lamps) for it in found]


def read_reference(element: Element) -> tuple[str, Placement]:
    return identifier(element), _placement(element)


def _placement(element: Element) -> Placement:
    ranges = [(int(number(row, "fromLane")), int(number(row, "toLane"))) for row in element.findall("validity")]
    forward = {"+": True, "-": False}.get(word(element, "orientation"))
    return Placement(number(element, "s"), forward, tuple((min(ends), max(ends)) for ends in ranges))


def settle_signals(network: Network) -> None:
    """Decide from their surroundings what the signals' own attributes leave open."""
    controlled = {signal for controller in network.controllers for signal in controller.signals}
    for road in network.roads.values():
        for index, signal in enumerate(road.signals):
            if signal.meaning == "untyped":
                road.signals[index] = signal._replace(meaning=_untyped(network, road, signal, controlled))
            elif signal.kind in _OSM_NODES and signal.placement.forward is None:
                road.signals[index] = _facing_junction(road, signal)
        road.signals = _with_limits_both_ways(road)


def _junction_end(road: Road, s: float) -> int | None:
    """The nearer end of a road that meets a junction within reach of `s`, if any."""
    ends = [(abs(s - at), end) for end, at in ((START, 0.0), (END, road.length))]
    near = (end for away, end in sorted(ends) if away <= JUNCTION_REACH and (to := road.links[end]) and to.to_junction)
    return next(near, None)


def _untyped(network: Network, road: Road, signal: Signal, controlled: set[str]) -> Meaning:
    """A changing signal of no type is a light if it has a controller or stands where streets meet. Else, a display."""
    s = np.array([signal.placement.s])
    if road.speed(s)[0] > _MOTORWAY_SPEED or (
        math.isnan(road.speed(s)[0]) and road.usual_speed(s)[0] > _MOTORWAY_SPEED
    ):
        return "other"
    end = _junction_end(road, signal.placement.s)
    link = None if end is None else road.links[end]
    junction = network.junctions.get(road.junction or (link.id if link else ""))
    arms = {connection.incoming for connection in junction.connections} if junction else set()
    return "light" if signal.id in controlled or len(arms) > 2 else "other"


def _facing_junction(road: Road, signal: Signal) -> Signal:
    """In OpenStreetMap, a light or sign without a direction is for the traffic that nears the junction beside it."""
    end = _junction_end(road, signal.placement.s)
    ways = {lane.forward for section in road.sections for lane in section.driving_lanes()}
    if end is None or len(ways) < 2:
        return signal
    return signal._replace(placement=signal.placement._replace(forward=end == END))


def _with_limits_both_ways(road: Road) -> list[Signal]:
    """OpenStreetMap's `maxspeed` holds for a stretch of road in both directions, but becomes one signal."""
    limits = [signal for signal in road.signals if signal.kind == "maxspeed" and signal.meaning == "speed"]
    if not limits or any(signal.placement.forward is False or signal.placement.validity for signal in limits):
        return road.signals
    limits.sort(key=lambda signal: signal.placement.s)
    starts = [signal.placement.s * (signal.placement.s > _AT_START) for signal in limits]
    ways = {lane.forward for section in road.sections for lane in section.driving_lanes()}
    both = [
        signal._replace(placement=Placement(start if forward else end, forward, ()))
        for signal, start, end in zip(limits, starts, [*starts[1:], road.length], strict=True)
        for forward in sorted(ways)
    ]
    return [signal for signal in road.signals if signal.kind != "maxspeed" or signal.meaning != "speed"] + both
