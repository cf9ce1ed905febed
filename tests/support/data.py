"""Outside data, which is not part of the repository."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("HDSIM_DATA") or Path(__file__).parents[3] / "shared" / "data")


def data_file(relative):
    path = DATA / relative
    if not path.exists():
        pytest.skip(f"{relative} is not in ../shared/data or $HDSIM_DATA")
    return path
