"""Reads the numbers, keywords and speeds in the attributes of OpenDRIVE's elements."""

import math
from xml.etree.ElementTree import Element

MAX_MAGNITUDE = 1e12  # of any number

SPEED_UNITS = {"m/s": 1.0, "km/h": 1 / 3.6, "kmh": 1 / 3.6, "kph": 1 / 3.6, "mph": 0.44704}


class Malformed(ValueError):
    """One element of a map is unusable. The rest can still be read."""


def number(element: Element, name: str, default: float | None = None) -> float:
    text = element.get(name)
    if not text:
        if default is None:
            raise Malformed(f"<{element.tag}> has no '{name}'")
        return default
    try:
        value = float(text.replace(",", "."))  # some exporters write the decimal mark of their locale
    except ValueError:
        value = math.nan
    if not abs(value) < MAX_MAGNITUDE:
        raise Malformed(f"<{element.tag}> has {name}='{text[:40]}', which is not a usable number")
    return value


def optional_number(element: Element, name: str) -> float | None:
    try:
        return number(element, name)
    except Malformed:
        return None


def word(element: Element, name: str) -> str:
    """A keyword, in lower case."""
    return element.get(name, "").strip().lower()


def identifier(element: Element, name: str = "id") -> str:
    return element.get(name, "").strip()


def speed(element: Element, name: str, default_unit: str) -> float:
    """A speed attribute in m/s. NaN unless it is a number in a known unit, and at least 0.5 m/s."""
    value = (optional_number(element, name) or 0.0) * SPEED_UNITS.get(word(element, "unit") or default_unit, math.nan)
    return value if value >= 0.5 else math.nan
