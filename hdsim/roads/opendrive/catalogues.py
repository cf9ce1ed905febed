"""What a signal means, by its semantics, by its code in a national catalogue of signs, or by a converter's word."""

import math
import re
from typing import NamedTuple
from xml.etree.ElementTree import Element

from hdsim.roads.opendrive.attributes import SPEED_UNITS, optional_number, speed, word
from hdsim.roads.opendrive.model import Meaning


class Sense(NamedTuple):
    meaning: Meaning
    speed: float = math.nan  # m/s that a speed sign sets; NaN where it ends a limit
    zone: bool = False


def _catalogue(**codes: str) -> dict[str, str]:
    return {code: kind.rstrip("_") for kind, listed in codes.items() for code in listed.split()}


# Codes are in lower case, without hyphens, underscores and spaces. A country's own are looked up first.
_ANYWHERE = _catalogue(
    light="1000001 1000008 1000009 1000010 1000011 1000012 trafficlight trafficlights trafficsignal trafficsignals",
    stop="206 r11 stop stopsign",
    yield_="205 r12 yield yieldsign giveway",
    priority="priorityroad",
    limit="274 r21 speed maxspeed speedlimit",
    zone="274.1",
    end="278 274.2 282",
)
_GERMAN = _catalogue(priority="301 306", calmed="325 325.1", end="326 325.2")
_NATIONAL = {
    "de deu germany opendrive": _GERMAN,
    "se swe sweden": _catalogue(stop="b2", yield_="b1", priority="b4", tens="c31"),
    "fr fra france": _catalogue(
        stop="ab4", yield_="ab3a", priority="ab2 ab6", limit="b14", zone="b30", end="b31 b33 b51"
    ),
    "gb gbr uk": _catalogue(stop="601.1", yield_="602", limit="670", end="671"),
    "es esp spain": _catalogue(stop="r2", yield_="r1", priority="r3", limit="r301", end="r500 r501"),
    "nl nld netherlands": _catalogue(stop="b7", yield_="b6", priority="b1", limit="a1", end="a2"),
    "pl pol poland": _catalogue(stop="b20", yield_="a7", priority="d1", limit="b33", zone="b43", end="b34 b42 b44"),
}
_BY_COUNTRY = {country: codes for names, codes in _NATIONAL.items() for country in names.split()} | {"": _GERMAN}
_IN_MPH = frozenset({"us", "usa", "gb", "gbr", "uk"})

_UNTYPED = frozenset({"", "-1", "none"})
_SELDOM_RED = frozenset({"blinker", "emergency", "tram_priority", "tunnel"})  # OpenStreetMap's kinds of light
_NO_MAXIMUM = frozenset({"min", "minimum", "advisory", "recommended"})
_NUMBERED = re.compile(r"(.+?)(?:-(\d+)|\[(\d+)\])")  # such as 274-60 and 274[60]
_ZONE_SPEED, _CALMED_SPEED = 30 / 3.6, 10 / 3.6

_PRIORITIES: dict[str, Meaning] = {
    "stop": "stop",
    "4way": "stop",
    "yield": "yield",
    "priorityroad": "priority",
    "trafficlight": "light",
}
_CONDITIONS = ("supplementaryTime", "supplementaryEnvironment", "supplementaryProhibits")


def senses(signal: Element) -> list[Sense]:
    """All that a signal says which hdsim obeys. A pole may bear several signs."""
    code, country = word(signal, "type").replace("1.000.", "1000"), word(signal, "country")
    if word(signal, "invalidated") == "true":
        return []
    if (semantics := signal.find("semantics")) is not None:
        in_advance = any(word(row, "type") == "in" for row in semantics.findall("supplementaryDistance"))
        if in_advance or any(row.tag in _CONDITIONS for row in semantics):
            return []
        # OpenDRIVE's own codes tell a light for vehicles from one for pedestrians, and the semantics do not.
        if not re.fullmatch(r"1000\d{3}", code) and (stated := [*filter(None, map(_stated, semantics))]):
            return stated
    if code in _UNTYPED:
        return [Sense("untyped")] if word(signal, "dynamic") == "yes" else []
    found = []
    for part in re.split("[;,]", code)[:8]:  # as in OpenStreetMap: DE:270.2;274-50
        prefix, _, part = part.rpartition(":")
        country = prefix.strip() or country
        found.append(_coded(signal, part, country))
    return [*filter(None, found)]


def _stated(row: Element) -> Sense | None:
    kind = word(row, "type")
    if row.tag == "priority" and kind in _PRIORITIES:
        return Sense(_PRIORITIES[kind])
    if row.tag == "speed" and kind in ("maximumend", "zoneend"):
        return Sense("speed")
    if row.tag == "speed" and kind in ("maximum", "zone") and (limit := speed(row, "value", "km/h")) > 0:
        return Sense("speed", limit, kind == "zone")
    return None


def _kind(code: str, country: str) -> str | None:
    code = re.sub("[-_ ]", "", code)
    return _BY_COUNTRY.get(country, {}).get(code) or _ANYWHERE.get(code)


def _coded(signal: Element, code: str, country: str) -> Sense | None:
    subtype = word(signal, "subtype")
    kind = _kind(code, country)
    if kind is None and code[:1].isalpha() and subtype not in _UNTYPED:  # a code in two parts, such as C and 31
        kind, subtype = _kind(code + subtype, country), ""
    if kind is None and (numbered := _NUMBERED.fullmatch(code)):
        code, subtype = numbered[1], numbered[2] or numbered[3]
        kind = _kind(code, country)
    match kind:
        case "light" if subtype not in _SELDOM_RED:
            return Sense("light")
        case "stop" | "yield" | "priority":
            return Sense(kind)
        case "end":
            return Sense("speed")
        case "calmed":
            return Sense("speed", _CALMED_SPEED, zone=True)
        case "zone":  # a subtype above 30 is the number of a design, and no speed
            limit = _limit(signal, code, subtype if subtype in ("10", "20") else "", country)
            return Sense("speed", limit if limit > 0 else _ZONE_SPEED, zone=True)
        case "limit" | "tens" if subtype not in _NO_MAXIMUM and (limit := _limit(signal, code, subtype, country)) > 0:
            return Sense("speed", limit * (10 if kind == "tens" and limit < 12.5 / 3.6 else 1))
    return None


def _limit(signal: Element, code: str, subtype: str, country: str) -> float:
    """The m/s on a speed sign: its value, or else its subtype. NaN if neither gives one."""
    unit = "mph" if country in _IN_MPH or code.startswith("r2") else "km/h"
    if (limit := speed(signal, "value", unit)) > 0 or not re.fullmatch(r"[1-9][0-9]{0,2}", subtype):
        return limit
    number = int(subtype)
    # Before 2017, German signs 274-51 to 274-63 were for 10 to 130 km/h. Only 274-60 is in both catalogues.
    old = number != 60 or (optional_number(signal, "countryRevision") or math.inf) < 2017
    if code == "274" and unit == "km/h" and 51 <= number <= 63 and old:
        return (number - 50) * 10 / 3.6
    return number * SPEED_UNITS.get(word(signal, "unit") or unit, math.nan)
