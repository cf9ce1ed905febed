"""Varied episodes whose trace hashes are stored, so that a change of behaviour is never an accident.

After a deliberate change, `python tests/support/trace_hashes.py` stores the new ones.
"""

import json
import tempfile
from pathlib import Path

from hdsim_scenarios import run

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


def trace_hash(name):
    with tempfile.TemporaryDirectory() as folder:
        return run(out=folder, record=False, **EPISODES[name]).trace_hash


def stored():
    return json.loads(FILE.read_text("utf-8"))


if __name__ == "__main__":
    FILE.write_text(json.dumps({name: trace_hash(name) for name in EPISODES}, indent=2) + "\n", "utf-8")
