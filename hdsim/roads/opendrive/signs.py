"""Classifies a signal as a light, or a stop, yield or speed sign, by OpenDRIVE, German, US and Swedish codes."""

import math
from xml.etree.ElementTree import Element

from hdsim.roads.opendrive.attributes import optional_number, speed, word
from hdsim.roads.opendrive.model import Meaning

_VEHICLE_LIGHTS = frozenset({"1000001", "1000008", "1000009", "1000010", "1000011", "1000012", "trafficlight"})
_UNTYPED = frozenset({"", "-1", "none"})
_STOP_SIGNS = frozenset({"206", "r1-1", "stop"})
_YIELD_SIGNS = frozenset({"205", "r1-2", "yield"})
_SPEED_SIGNS = {"274": "km/h", "274.1": "km/h", "r2-1": "mph"}  # with the unit that they imply
_LIMIT_ENDS = frozenset({"278", "274.2", "282"})


def interpret(signal: Element) -> tuple[Meaning, float]:
    """The meaning, and the limit in m/s that a speed sign sets (NaN where it ends one)."""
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
    elif swedish == "c31":  # numbered in tens of km/h
        limit = speed(signal, "value", "km/h") * (10 if (optional_number(signal, "value") or 0) <= 12 else 1)
    return ("other" if math.isnan(limit) else "speed"), limit
