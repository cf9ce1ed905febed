"""Reads the route files of CARLA Leaderboard 1.0 and 2.x. Only the positions are used."""

import math
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from hdsim.errors import InputError
from hdsim.io.xml_input import read_xml
from hdsim.jit import Floats

MAX_POINTS = 200_000  # in one file
MAX_NAME = 200  # characters of a route's id or town
MAX_COORDINATE = 1e9  # m


@dataclass(frozen=True, eq=False)
class RouteRequest:
    """A route as its file gives it."""

    path: Path
    id: str  # unique in the file
    town: str  # empty if it names none
    points: Floats  # (n, 3), in OpenDRIVE's frame; z is NaN where it is not given
    scenario_count: int

    @property
    def where(self) -> str:
        return f"'{self.path}', route '{self.id}'"


def read_route_file(path: Path) -> list[RouteRequest]:
    root = read_xml(path)
    for element in root.iter():
        element.tag = element.tag.lower()
        element.attrib = {name.lower(): value.strip() for name, value in element.attrib.items()}
    routes = list(root.iter("route"))
    if not routes:
        raise InputError(f"'{path}' has no <route> in its <{root.tag}>, so it is not a Leaderboard route file.")
    waypoints = [route.findall("waypoint") or route.findall("waypoints/*") for route in routes]
    if (count := sum(map(len, waypoints))) > MAX_POINTS:
        raise InputError(f"'{path}' has {count:,} points, more than the limit of {MAX_POINTS:,}.")
    for name in (route.get(key, "") for route in routes for key in ("id", "town")):
        if len(name) > MAX_NAME or not name.isprintable():
            raise InputError(f"'{path}': {name!r:.60} is not a name of up to {MAX_NAME} printable characters.")
    ids = _unique([route.get("id") or str(number) for number, route in enumerate(routes)])
    return [
        RouteRequest(
            path,
            route_id,
            town=route.get("town", ""),
            points=_points(elements, f"'{path}', route '{route_id}'"),
            scenario_count=len(list(route.iter("scenario"))),
        )
        for route, route_id, elements in zip(routes, ids, waypoints, strict=True)
    ]


def _unique(ids: list[str]) -> list[str]:
    """A second `7` becomes `7-2`, unless the file has that id too."""
    taken, copies, unique = set(ids), dict.fromkeys(ids, 0), []
    for name in ids:
        copies[name] += 1
        while copies[name] > 1 and f"{name}-{copies[name]}" in taken:
            copies[name] += 1
        unique.append(name if copies[name] == 1 else f"{name}-{copies[name]}")
    return unique


def _points(elements: list[Element], where: str) -> Floats:
    if len(elements) < 2:
        raise InputError(f"{where} needs at least 2 points, and has {len(elements)}.")
    points = [
        [_coordinate(element, axis, f"{where}, point {number}") for axis in "xyz"]
        for number, element in enumerate(elements, 1)
    ]
    return np.array(points) * (1, -1, 1)  # CARLA's frame is left-handed


def _coordinate(element: Element, axis: str, where: str) -> float:
    text = element.get(axis)
    if text is None:
        if axis == "z":
            return math.nan
        raise InputError(f"{where} has no '{axis}'.")
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) <= MAX_COORDINATE:
        raise InputError(f"{where}: {axis} is {text[:40]!r}, and should be a number of metres such as -12.5.")
    return value
