"""Kernels mean what Python means, and their cache is shared but never stale."""

import os
import shutil
import subprocess
import sys

import pytest

from hdsim.jit import entry, kernel, record, table
from support.trace_hashes import CHECKED

POINT = record(("x", "f8"), ("seen", "?"))

# A package whose entry gets one number through each form of import.
PACKAGE = {
    "__init__.py": "",
    "dotted.py": "NUMBER = 1",
    "relative.py": "from hdsim_probe.indirect import NUMBER",
    "indirect.py": "NUMBER = 10",
    "unused.py": "",
    "main.py": """
import sys
import numpy as np
import hdsim_probe.dotted
from hdsim.jit import entry, kernel
from .relative import NUMBER

@kernel
def pick(numbers, index):
    return numbers[index]

@entry
def total(numbers, index):
    return hdsim_probe.dotted.NUMBER + NUMBER + pick(numbers, index)

if __name__ == "__main__":
    print(total(np.zeros(2, int), int(sys.argv[1])), "loaded" if total.stats.cache_hits else "compiled")
""",
}


@kernel
def shuffle(points, xs, index):
    points[0] = points[-2]
    points[index].x = 1.0
    xs[index] = xs[-1] + 2.0
    points[-1].seen = False
    return points[index].x + points[0].x


@entry
def compiled_shuffle(points, xs, index):
    return shuffle(points, xs, index)


@pytest.mark.parametrize("index", [1, 2])
def test_negative_constant_indices_and_overlapping_views_are_as_in_python(index):
    results = []
    for function in (shuffle, compiled_shuffle):
        points = table(3, POINT)
        points["x"], points["seen"] = (10.0, 20.0, 30.0), (False, True, True)
        results.append((function(points, points["x"], index), points.tobytes()))
    assert results[0] == results[1]


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "first" / "hdsim_probe"
    folder.mkdir(parents=True)
    for name, text in PACKAGE.items():
        (folder / name).write_text(text)
    return folder


def run(package, index=0, **variables):
    variables |= {"HDSIM_CACHE": str(package.parents[1] / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    command, environment = [sys.executable, "-m", "hdsim_probe.main", str(index)], os.environ | variables
    done = subprocess.run(command, cwd=package.parent, env=environment, capture_output=True, text=True)
    return (done.stdout or done.stderr).splitlines()[-1]


def test_the_cache_follows_what_an_entry_imports_and_nothing_else(package, tmp_path):
    assert run(package) == "11 compiled"
    other = shutil.copytree(package, tmp_path / "second" / "hdsim_probe", copy_function=shutil.copy)
    (other / "unused.py").write_text("NUMBER = 5")
    assert run(other) == "11 loaded"
    (other / "dotted.py").write_text("NUMBER = 2")
    assert run(other) == "12 compiled"
    (other / "indirect.py").write_text("NUMBER = 20")
    assert run(other) == "22 compiled"
    assert not list(other.glob("__pycache__"))


def test_a_checked_run_does_not_get_unchecked_code_and_refuses_an_index_out_of_bounds(package):
    assert run(package, HDSIM_STOCK_NUMBA="1", NUMBA_BOUNDSCHECK="0", NUMBA_OPT="0") == "11 compiled"
    assert run(package, 2, **CHECKED) == "IndexError: index is out of bounds"
