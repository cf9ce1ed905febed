"""Outside data, which is not part of the repository."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("HDSIM_DATA") or Path(__file__).parents[3] / "shared" / "data")

_TOWNS = "01 02 04 05 06 10HD"
_ESMINI = """circle_300m curves_elevation e6mini e6mini-lht fabriksgatan_traffic_lights multi_intersections soderleden
    straight_500m_signs two_plus_one velodrome"""
# Each is maps/NAME.xodr.
TOWNS = [f"carla/Town{number}" for number in _TOWNS.split()]
MAPS = TOWNS + [f"esmini/{name}" for name in _ESMINI.split()]


def data_file(relative):
    """The path of a file or folder. Skips the test if it is missing."""
    path = DATA / relative
    if not path.exists():
        missing = relative if DATA.exists() else "the outside data"
        pytest.skip(f"{missing} is not in ../shared/data or $HDSIM_DATA")
    return path
