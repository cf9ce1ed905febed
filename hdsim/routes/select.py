"""Resolves `--map` and `--routes` into pairs of a map and a route."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hdsim.errors import InputError, suggest
from hdsim.roads.builtin import is_builtin
from hdsim.roads.load import load_map
from hdsim.routes.fit import CAR, VehicleSize
from hdsim.routes.generate import check_count, generate_routes
from hdsim.routes.leaderboard import RouteRequest, read_route_file
from hdsim.routes.matching import lies_on_lanes, match_rough_route
from hdsim.routes.route import Route
from hdsim.routes.router import Router

FIRST = ""  # no route has this id


class UnknownRouteError(InputError):
    """A route file has no route with the id that was asked for."""


class RouteChoice(NamedTuple):
    """The number of routes and their maps, known at once, and a function that does the slow work of tracing them."""

    total: int
    maps: list[str]
    routes: Callable[[], list[tuple[str, Route]]]


def select_routes(
    map_source: str, routes: str | int, signals: str, seed: int, only: str | None = None, size: VehicleSize = CAR
) -> list[tuple[str, Route]]:
    """Pairs of a source for `load_map` and a route on that map, with distinct ids."""
    return choose_routes(map_source, routes, signals, seed, only, size).routes()


def choose_routes(
    map_source: str, routes: str | int, signals: str, seed: int, only: str | None = None, size: VehicleSize = CAR
) -> RouteChoice:
    """`map_source` is a built-in name, a file, or a folder of towns. `routes` is a count or a Leaderboard file.

    `only` is the id of the one route of a file that is wanted, or FIRST. The others then need not fit any map.
    """
    folder = Path(map_source).expanduser()
    is_folder = bool(map_source) and not is_builtin(map_source) and folder.is_dir()
    maps = maps_in(folder) if is_folder else [map_source]
    if isinstance(routes, int) or re.fullmatch(r"\s*[-+]?\d{1,18}\s*", routes):
        check_count(count := int(routes))
        return RouteChoice(count, maps[:count], partial(_generated, maps, count, signals, seed, size))
    if not routes or not Path(routes).expanduser().exists():
        raise InputError(f"The routes '{routes}' are neither a whole number nor a file that exists.")

    requests = read_route_file(Path(routes).expanduser())
    towns = {request.town: map_of(request.town, maps) for request in requests}
    if len(maps) == 1 and not all(towns.values()) and _drawn_on(maps[0], requests, signals):
        towns = dict.fromkeys(towns, maps[0])
    requests = wanted_routes(requests, only)
    towns = {request.town: towns[request.town] for request in requests}
    if missing := [request for request in requests if not towns[request.town]]:
        raise InputError(_missing_towns(missing, map_source, maps if is_folder else None))
    used = list(dict.fromkeys(filter(None, towns.values())))
    return RouteChoice(len(requests), used, partial(_matched, requests, towns, signals, size))


def wanted_routes(requests: list[RouteRequest], only: str | None) -> list[RouteRequest]:
    if only is None:
        return requests
    ids = [request.id for request in requests]
    if only not in (FIRST, *ids):
        raise UnknownRouteError(f"The route '{only}' is not among the routes. {suggest(only, ids)}")
    return [requests[0 if only == FIRST else ids.index(only)]]


def _matched(
    requests: list[RouteRequest], towns: dict[str, str | None], signals: str, size: VehicleSize
) -> list[tuple[str, Route]]:
    selected: dict[str, tuple[str, Route]] = {}
    for source in dict.fromkeys(filter(None, towns.values())):
        router = Router(load_map(source, signals).roads, size=size)
        on_this_map = [request for request in requests if towns[request.town] == source]
        selected |= {request.id: (source, match_rough_route(router, request, source)) for request in on_this_map}
    return [selected[request.id] for request in requests]


def maps_in(folder: Path) -> list[str]:
    try:
        files = sorted(str(path) for path in folder.iterdir() if path.suffix.lower() == ".xodr" and path.name[0] != ".")
    except OSError as error:
        raise InputError(f"The folder '{folder}' cannot be read: {error.strerror}.") from None
    if not files:
        raise InputError(f"The folder '{folder}' holds no .xodr map.")
    return files


def _generated(maps: list[str], count: int, signals: str, seed: int, size: VehicleSize) -> list[tuple[str, Route]]:
    """Generate routes on each map in turn. With several maps, each id starts with its map's name."""
    selected: dict[int, tuple[str, Route]] = {}
    for turn, source in enumerate(maps[:count]):
        places = range(turn, count, len(maps))
        routes = generate_routes(load_map(source, signals), len(places), seed, size)
        for place, route in zip(places, routes, strict=True):
            selected[place] = source, replace(route, id=f"{Path(source).stem}-{place}") if len(maps) > 1 else route
    return [selected[place] for place in range(count)]


def map_of(town: str, maps: list[str]) -> str | None:
    """The map named after the town, else one whose name differs by a suffix such as `_Opt`."""
    if not town:
        return maps[0] if len(maps) == 1 else None
    wanted = town.rpartition("/")[2].casefold()
    for source in sorted(maps, key=lambda source: Path(source).stem.casefold() != wanted):
        shorter, longer = sorted((wanted, Path(source).stem.casefold()), key=len)
        if longer.startswith(shorter) and not longer[len(shorter) :][:1].isalnum():
            return source
    return None


def _drawn_on(map_source: str, requests: list[RouteRequest], signals: str) -> bool:
    """Whether routes that all name one town fit this map, whatever the map is called."""
    roads = load_map(map_source, signals).roads
    towns = {request.town.casefold() for request in requests if request.town}
    return len(towns) == 1 and lies_on_lanes(roads, requests)


def _missing_towns(missing: list[RouteRequest], map_source: str, folder_maps: list[str] | None) -> str:
    first_of_each = {request.town: request for request in reversed(missing)}
    needs = ", ".join(f"'{town}' (route '{request.id}')" for town, request in sorted(first_of_each.items()))
    if folder_maps is None:
        at_hand = f"the map is '{map_source}'. Give --map that town's file, or a folder of towns"
    else:
        at_hand = f"the folder '{map_source}' has only {', '.join(Path(source).stem for source in folder_maps)}"
    return f"'{missing[0].path}' needs the town {needs}, but {at_hand}."
