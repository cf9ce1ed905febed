"""Loads an episode's map on the CARLA server, and fetches the OpenDRIVE of the server's own towns."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hdsim.errors import InputError, suggest
from hdsim.io.files import cache_folder, write_text
from hdsim.roads.builtin import BUILTIN_NAMES, is_builtin
from hdsim.roads.road_map import RoadMap
from hdsim.routes.leaderboard import read_route_file
from hdsim.routes.select import wanted_routes
from hdsim_carla.backend.connection import CarlaConnection, connect_by_flags

_ROADSIDE_HEIGHT = re.compile(r"""(<signal\s[^>]*?zOffset=["'])[0-2](?:\.\d*)?(?:[eE][-+]?0+)?(?=["'])""")  # under 3 m
_checked: dict[tuple[str, int], str] = {}  # by server and world, the digest of a map that it is known to hold


def short_name(path: str) -> str:
    return re.sub(r"[^\w.-]", "_", path.rpartition("/")[2]).lstrip(".") or "map"


def with_poles_grounded(text: str) -> str:
    """OpenDRIVE's `zOffset` is the height of a sign, but CARLA puts the foot of its pole there.

    Overhead signals are left in the air, since their poles would stand in the road.
    """
    return _ROADSIDE_HEIGHT.sub(r"\g<1>0", text)


def _essence(text: str) -> bytes:
    """A hash of OpenDRIVE text that ignores white space, the height of poles, and anything before the root element."""
    text = with_poles_grounded(text)
    return hashlib.sha256("".join(text[text.find("<OpenDRIVE") :].split()).encode()).digest()


def _holds(connection: CarlaConnection, road_map: RoadMap) -> bool:
    world = connection.client.get_world()
    known = _checked.get((connection.name, world.id)) == road_map.digest
    if known or _essence(world.get_map().to_opendrive()) == _essence(road_map.opendrive):
        _checked[connection.name, world.id] = road_map.digest
        return True
    return False


def _towns(connection: CarlaConnection) -> dict[str, str]:
    return {short_name(path).casefold(): short_name(path) for path in connection.client.get_available_maps()}


def load_on_server(connection: CarlaConnection, road_map: RoadMap) -> None:
    """Load the server's own town of that name, with its buildings, if its roads are the same; else the bare roads."""
    with connection.loading(f"loading the map '{road_map.name}'"):
        if _holds(connection, road_map):
            return
        if town := _towns(connection).get(road_map.name.casefold()):
            connection.client.load_world(town, False)
            if _holds(connection, road_map):
                return
        shape = connection.carla.OpendriveGenerationParameters()
        shape.wall_height = 0.0  # walls would keep a car from leaving the road
        connection.client.generate_opendrive_world(with_poles_grounded(road_map.opendrive), shape, False)


def _fetch(connection: CarlaConnection, folder: Path, town: str | None) -> Path:
    """Save the OpenDRIVE of one of the server's towns, or of its present map."""
    with connection.loading("sending its map"):
        theirs = connection.client.get_world().get_map()
        if town and (wanted := short_name(town).casefold()) != short_name(theirs.name).casefold():
            towns = _towns(connection)
            if wanted not in towns:
                known = [*sorted(towns.values()), *BUILTIN_NAMES]
                raise InputError(f"The map '{town}' is not a file, built in, or on the server. {suggest(town, known)}")
            theirs = connection.client.load_world(towns[wanted], False).get_map()
        path = folder / f"{short_name(theirs.name)}.xodr"
        write_text(path, theirs.to_opendrive())
    return path


def with_server_map(flags: Mapping[str, Any], routes: object = None, only: str | None = None) -> dict[str, Any]:
    """The flags with `map` as a file, fetched from the server if it named one of its towns or was left out."""
    given = flags.get("map")
    if given is not None and (is_builtin(os.fspath(given)) or Path(given).expanduser().exists()):
        return dict(flags)
    connection = connect_by_flags(flags)
    folder = cache_folder() / "carla" / short_name("-".join(connection.address.rsplit(":", 1)))
    towns: list[str | None] = [given and os.fspath(given)]
    if given is None and isinstance(routes, str | os.PathLike) and Path(routes).expanduser().is_file():
        requests = wanted_routes(read_route_file(Path(routes).expanduser()), only)
        towns = list(dict.fromkeys(request.town or None for request in requests))
    paths = [_fetch(connection, folder, town) for town in towns]
    return {**flags, "map": str(paths[0] if len(paths) == 1 else folder)}
