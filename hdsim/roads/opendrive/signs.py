"""Reads signals, and the objects that stand for signs: what each means, and which traffic it is for."""

import math
import re
from xml.etree.ElementTree import Element

from hdsim.roads.opendrive import model
from hdsim.roads.opendrive.attributes import identifier, number, optional_number, speed, word

# Signal types: OpenDRIVE's own, and the German and US codes. Swedish ones are in `_meaning`.
_VEHICLE_LIGHTS = frozenset({"1000001", "1000008", "1000009", "1000010", "1000011", "1000012", "trafficlight"})
_UNTYPED = frozenset({"", "-1", "none"})
_STOP_SIGNS = frozenset({"206", "r1-1", "stop"})
_YIELD_SIGNS = frozenset({"205", "r1-2", "yield"})
_SPEED_SIGNS = {"274": "km/h", "274.1": "km/h", "r2-1": "mph"}  # with the unit that they imply
_LIMIT_ENDS = frozenset({"278", "274.2", "282"})

_SPEED_OBJECT = re.compile(r"speed_(?:static_)?([1-9]\d{0,2})(?!\d)")  # RoadRunner's names, which CARLA reads


def _placement(element: Element) -> model.Placement:
    ranges = [(int(number(row, "fromLane")), int(number(row, "toLane"))) for row in element.findall("validity")]
    forward = {"+": True, "-": False}.get(word(element, "orientation"))
    return model.Placement(number(element, "s"), forward, tuple((min(ends), max(ends)) for ends in ranges))


def read_signal(element: Element) -> model.Signal:
    return model.Signal(identifier(element), *_meaning(element), number(element, "t", 0.0), _placement(element))


def read_reference(element: Element) -> tuple[str, model.Placement]:
    return identifier(element), _placement(element)


def object_sign(element: Element) -> tuple[model.Meaning, float]:
    """The sign that an object's name makes of it, and its limit in m/s. CARLA's server takes the number as km/h."""
    name = word(element, "name")
    if found := _SPEED_OBJECT.match(name):
        return "speed", int(found[1]) / 3.6
    return ("stop" if "stencil_stop" in name else "other"), math.nan


def _meaning(signal: Element) -> tuple[model.Meaning, float]:
    """What a signal is, and the limit in m/s that a speed sign sets (NaN where it ends one)."""
    code, subtype = word(signal, "type").replace("1.000.", "1000"), word(signal, "subtype")
    swedish = code + subtype if word(signal, "country") in ("se", "swe") else ""
    if code in _VEHICLE_LIGHTS or (code in _UNTYPED and word(signal, "dynamic") == "yes"):
        return "light", math.nan
    if code in _STOP_SIGNS or swedish == "b2":
        return "stop", math.nan
    if code in _YIELD_SIGNS or swedish == "b1":
        return "yield", math.nan
    if code in _LIMIT_ENDS:
        return "speed", math.nan
    limit = math.nan
    if code in _SPEED_SIGNS:
        limit = speed(signal, "value", _SPEED_SIGNS[code])
        if math.isnan(limit):
            limit = speed(signal, "subtype", _SPEED_SIGNS[code])
    elif swedish == "c31":  # Swedish speed signs are numbered in tens of km/h
        limit = speed(signal, "value", "km/h") * (10 if (optional_number(signal, "value") or 0) <= 12 else 1)
    return ("other" if math.isnan(limit) else "speed"), limit
