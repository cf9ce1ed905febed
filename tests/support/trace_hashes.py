"""Varied episodes whose trace hashes are stored, so that a change of behaviour is never an accident.

After a deliberate change, `python tests/support/trace_hashes.py` stores the new ones. With `checked` it prints those of
the bounds-checked episodes instead, which also compiles what their test needs.
"""

import json
import os
import platform
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from hdsim.io.files import cache_folder

ROOT = Path(__file__).parents[2]
FILE = ROOT / "tests" / "release" / "trace_hashes.json"
NOISY_SENSORS = {"sensor_position_noise": 0.3, "sensor_speed_noise": 0.3, "sensor_dropout": 0.1, "sensor_latency": 0.2}

EPISODES = {
    "town_normal": {"duration": 60, "seed": 1},
    "town_urban_mixed": {"traffic": "mixed", "fleet": "urban", "pedestrians": 30, "parked": 10, "duration": 90},
    "highway_everyday": {"map": "highway", "vehicles": 80, "traffic": "everyday", "duration": 90, "seed": 5},
    "roundabout_drunk_fog": {"map": "roundabout", "vehicles": 20, "traffic": "drunk", "weather": "fog", "seed": 2},
    "grid_two_threads": {"map": "grid:6x6", "vehicles": 600, "traffic": "mixed", "duration": 20, "threads": 2},
    "basic_among_distracted": {"stack": "basic", "traffic": "aggressive+distracted", "pedestrians": 10, "seed": 3},
    "careful_noisy_at_night": {"stack": "careful", "map": "grid", "weather": "night", "seed": 4, **NOISY_SENSORS},
    "python_stack_in_rain": {"stack": f"{ROOT}/examples/planner.py:Planner", "weather": "rain", "duration": 40},
    "red_light_runner": {"scenario": "red-light-runner", "stack": "basic", "seed": 1},
    "hidden_pedestrian": {"scenario": "hidden-pedestrian", "stack": "careful", "seed": 2},
    "cut_in": {"scenario": "aggressive-cut-in", "stack": "basic", "seed": 3},
    "saved_case": {"scenario": next((ROOT / "docs/images/failure-case").glob("*.yaml")), "stack": "basic"},
    "described_driver": {"describe": ["a tailgater who keeps looking at the phone"], "duration": 40, "seed": 6},
    "drivers_ask_peers": {"peers": "mace", "vehicles": 40, "duration": 40, "seed": 7},
}

# Stock numba with bounds checks. Without optimisation it compiles soonest.
CHECKED = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0"}
CHECKED_EPISODES = list(EPISODES)

# The last bit of a sine depends on the C library and on numpy's version and instructions, and so do compiled maps.
_SIMD = np.show_config(mode="dicts")["SIMD Extensions"]
_FEATURES = {*_SIMD.get("baseline", ()), *_SIMD.get("found", ())}
_AS_STORED = platform.libc_ver()[0] == "glibc" and np.__version__.startswith("2.4.")
STORED_HOLD_HERE = _AS_STORED and bool({"AVX2", "X86_V3"} & _FEATURES)


def _as_stored():
    """Variables that hold an x86-64 machine to AVX2, with a cache of maps of its own and the usual one of kernels."""
    cache, kernels = cache_folder() / "trace-hashes", cache_folder() / "kernels"
    for folder in (cache, kernels):
        folder.mkdir(exist_ok=True)
    with suppress(FileExistsError):
        (cache / "kernels").symlink_to("../kernels")
    wider = " ".join(name for name in _SIMD["found"] if name.startswith(("AVX512", "X86_V4")))
    return {"NPY_DISABLE_CPU_FEATURES": wider, "OPENBLAS_CORETYPE": "Haswell", "HDSIM_CACHE": str(cache)}


def hashes(names, **variables):
    """From one new process, since numpy and numba read their variables on import."""
    environment = {**os.environ, **(_as_stored() if STORED_HOLD_HERE else {}), **variables}
    done = subprocess.run([sys.executable, __file__, "run", *names], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def _trace_hash(name):
    from hdsim_scenarios import run

    with tempfile.TemporaryDirectory() as folder:
        return run(out=folder, record=False, **EPISODES[name]).trace_hash


def stored():
    return json.loads(FILE.read_text("utf-8"))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["run", *names]:
            print(json.dumps({name: _trace_hash(name) for name in names}))
        case ["checked"]:
            print(json.dumps(hashes(CHECKED_EPISODES, **CHECKED), indent=2))
        case []:
            assert STORED_HOLD_HERE, "Hashes are stored from Linux with glibc on x86-64 with AVX2, and numpy 2.4."
            FILE.write_text(json.dumps(hashes(EPISODES), indent=2) + "\n", "utf-8")
        case _:
            sys.exit(__doc__)
