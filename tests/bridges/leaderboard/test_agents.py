"""`--stack leaderboard:`, through the real client and `hdsim carla serve`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.carla import run_client, serving

SAMPLES = Path(__file__).with_name("samples")
EXAMPLE = Path(__file__).parents[3] / "examples" / "behavior_agent.py"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("agents")


@pytest.fixture(scope="module")
def results(folder):
    with serving() as server:
        return run_client(SAMPLES / "episodes.py", server.port, folder, server.process.pid, timeout=600)


def test_an_agent_takes_a_corner_by_the_gps_plan_and_its_sensors_at_20_hz(results):
    drive = results["drive"]
    assert (drive["status"], drive["settings"]["dt"]) == ("completed", 0.05), drive["error"]


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("raise", "stack_error", "ValueError: lost the plot"),
        ("abort", "stack_error", "was ended by signal 9"),
        ("hang", "stack_timeout", "no answer within 2 s during tick 3"),
        ("nan", "stack_error", "returned steer=nan"),
        ("camera", "refused", "the sensor 'front', a sensor.camera.rgb"),
        ("server", "simulator_error", "failed while serving the agent"),
    ],
)
def test_a_fault_is_named(results, fault, status, words):
    assert results[fault]["status"] == status
    assert words in results[fault]["error"]


def test_the_episode_after_a_fault_has_a_new_process(results):
    assert (results["after"]["status"], results["after"]["error"]) == ("timeout", None)


def test_no_episode_leaves_a_sensor_or_a_vehicle(results):
    assert {name: result["left"] for name, result in results.items()} == {name: [] for name in results}


@pytest.mark.parametrize(
    ("shape", "calls"),
    [
        ("One", [["init"], ["setup", True], ["plan", "LANEFOLLOW"]]),
        ("Two", [["init", "127.0.0.1", False], ["plan", "LANEFOLLOW"], ["setup", True]]),
        ("Fork", [["init", "corner"], ["plan", "LANEFOLLOW"], ["setup", True]]),
        (
            "Bench",
            [
                ["init", "127.0.0.1", False],
                ["plan", "LANEFOLLOW"],
                ["setup", True],
                "RouteScenario_corner_rep0_town_hdsim_0",
            ],
        ),
    ],
)
def test_each_version_is_built_in_its_own_order_and_set_up_once(results, folder, shape, calls):
    assert results[shape]["error"] is None
    assert json.loads((folder / f"{shape}.json").read_text())["calls"] == calls


def test_the_provider_and_the_pseudo_sensors_follow_the_world(results, folder):
    steps = json.loads((folder / "Two.json").read_text())["steps"]
    assert {(step["actors"], step["hero"]) for step in steps} == {(4, "vehicle.lincoln.mkz_2020")}
    assert json.loads((folder / "One.json").read_text())["steps"][0]["hero"] == "vehicle.lincoln.mkz_2017"
    assert [step["tags"] for step in steps] == [["map", "speed"], ["speed"], ["speed"], ["speed"]] * 5
    assert [step["length"] for step in steps] == pytest.approx([4.9] * 20, abs=0.05)
    # It reverses, so the speedometer reads below zero.
    assert steps[-1]["speed"] < -1.0
    driven = -0.05 * sum(step["speed"] for step in steps)
    assert steps[-1]["from_start"] - steps[0]["from_start"] == pytest.approx(driven, abs=0.2)
    assert (folder / "destroyed.txt").read_text() == "0"


def test_the_example_completes_a_route_with_the_real_packages(tmp_path):
    if not (path := os.environ.get("HDSIM_LEADERBOARD_PATH")):
        pytest.skip("HDSIM_LEADERBOARD_PATH does not name the Leaderboard, ScenarioRunner and CARLA's PythonAPI/carla")
    python = os.environ.get("HDSIM_LEADERBOARD_PYTHON", sys.executable)
    command = [sys.executable, "-c", "from hdsim_cli.main import main; main()", "run", "--json", "--out", tmp_path]
    command += ["--backend", "carla", "--vehicles", "0", "--signals", "none", "--stack", f"leaderboard:{EXAMPLE}"]
    command += ["--stack-arg", f"path={path}", "--stack-arg", f"python={python}"]
    with serving() as server:
        done = subprocess.run([*command, "--port", str(server.port)], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["status"] == "completed"
