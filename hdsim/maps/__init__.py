"""Built-in maps. Each is generated as OpenDRIVE, and read like any other map."""

from hdsim.maps.grid import grid_named
from hdsim.maps.highway import highway
from hdsim.maps.roundabout import roundabout
from hdsim.maps.town import town
from hdsim.maps.writer import opendrive

_FIXED = {"town": town, "highway": highway, "roundabout": roundabout}
BUILTIN_NAMES = (*_FIXED, "grid")


def builtin_opendrive(name: str) -> str | None:
    """The text of a built-in map, or None if `name` is not one. `grid` takes a size, as in `grid:3x5`."""
    key = name.strip().lower()
    if key == "grid" or key.startswith("grid:"):
        return opendrive(grid_named(name))
    return opendrive(_FIXED[key]()) if key in _FIXED else None
