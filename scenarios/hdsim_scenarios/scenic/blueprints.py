"""The names and sizes of CARLA's blueprints, from Scenic's own table."""

import runpy
from pathlib import Path

import scenic
from scenic.core.distributions import distributionFunction

CARLA_VERSION = "0.9.16"  # fixed, so that a scene does not depend on which client is installed

# The table is run as a file: importing it would also bring in CARLA's client and pygame.
_TABLE = runpy.run_path(str(Path(scenic.__file__).parent / "simulators" / "carla" / "_blueprintData.py"))
_NAMES, _SIZES = _TABLE["_IDS"][CARLA_VERSION], _TABLE["_DIMS"][CARLA_VERSION]


def blueprintsInCategory(category: str) -> list[str]:
    return _NAMES[f"{category}Models"]


def __getattr__(name: str) -> list[str]:
    """Lists of blueprint names, such as `carModels`, as attributes of this module."""
    if name not in _NAMES:
        raise AttributeError(f"there is no list of blueprints named '{name}'")
    return _NAMES[name]


def _size(blueprint: str | None, dimension: str, default: float) -> float:
    return _SIZES.get(blueprint, {}).get(dimension) or default


size = distributionFunction(_size)
