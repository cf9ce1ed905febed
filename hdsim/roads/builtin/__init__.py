"""Built-in maps. Each is generated as OpenDRIVE, and read like any other map."""

from functools import lru_cache

from hdsim.roads.builtin.maps import grid_named, highway, roundabout, town
from hdsim.roads.builtin.writer import opendrive

_FIXED = {"town": town, "highway": highway, "roundabout": roundabout}
BUILTIN_NAMES = (*_FIXED, "grid")


def is_builtin(name: str) -> bool:
    return name.lower() in BUILTIN_NAMES or name.lower().startswith("grid:")


@lru_cache(maxsize=4)
def builtin_opendrive(name: str) -> str | None:
    """The text of a built-in map, or None if `name` is not one. `grid` takes a size, as in `grid:3x5`."""
    if not is_builtin(name):
        return None
    return opendrive(_FIXED[name.lower()]() if name.lower() in _FIXED else grid_named(name))
