"""That each benchmark does the work that it says. Nothing here depends on how long that takes."""

import os

import pytest

from hdsim.roads.load import load_map
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.user_stack import close_stack
from hdsim_validation.bench import cores, episode, scale
from hdsim_validation.bench.api import DEFAULT_STACK
from hdsim_validation.bench.peers import HDSIM, PEERS
from hdsim_validation.bench.simulators import Workload
from hdsim_validation.bench.timing import FreshProcess
from hdsim_validation.runner import StudyOptions


@pytest.mark.parametrize("simulator", [HDSIM, *PEERS], ids=lambda simulator: simulator.package)
def test_each_simulator_moves_the_vehicles_for_the_steps_that_it_counts(simulator, tmp_path):
    if not simulator.is_installed:
        pytest.skip("needs the extra 'bench'")
    seconds = min(simulator.seconds[0], 30.0)
    timing = simulator.run(Workload("grid:2x3", 10, seconds, 1, tmp_path))
    assert timing.vehicle_steps == pytest.approx(10 * seconds / 0.1, rel=0.02)
    assert timing.mean_vehicles == pytest.approx(10, rel=0.02) and timing.mean_speed > 3.0


def test_the_grids_have_one_density():
    def lane_km(columns, rows):
        return load_map(f"grid:{columns}x{rows}").roads.lanes["length"].sum() / 1000

    # Each further column, row and block adds the same, so small grids tell the length of a large one.
    least, column, block = lane_km(2, 2), lane_km(3, 2) - lane_km(2, 2), lane_km(3, 3) - 2 * lane_km(3, 2)
    densities = []
    for vehicles, name in scale.GRIDS.items():
        across, up = (int(count) - 2 for count in name.removeprefix("grid:").split("x"))
        densities.append(vehicles / (least + column * (across + up) + (block + least) * across * up))
    assert densities == pytest.approx([200 / lane_km(4, 4)] * 3, rel=0.02)


def test_a_repeat_counts_every_episode():
    stepping = scale.drive(scale.world(200, 2.0, 0), 3).stepping
    assert stepping.vehicle_steps == pytest.approx(3 * 200 * 20, rel=0.01)


def test_a_world_has_one_hash_on_one_thread_and_on_two(tmp_path, monkeypatch):
    monkeypatch.setattr(cores, "sizes", lambda quick: [200])
    monkeypatch.setattr(cores, "WORLD_SECONDS", 2.0)
    options = StudyOptions(folder=tmp_path)
    one, two, other = (cores.world_run(options, *args).hashes for args in [(0, 1), (0, 2), (1, 1)])
    assert one == two != other


def test_the_python_stack_drives_its_route_and_is_scored(tmp_path):
    batch = episode.drive(EpisodeSettings(map="roundabout", vehicles=0, stack=DEFAULT_STACK), 1, tmp_path)
    close_stack()
    assert batch.statuses == ["completed"] and batch.scores == [100.0] and batch.simulated_s > 10.0
    assert not list(tmp_path.iterdir())


def test_calls_are_timed_against_the_very_same_episode(monkeypatch):
    monkeypatch.setattr(episode, "MOST_TICKS", 30)
    costs = episode.call_cost_us(EpisodeSettings(map="roundabout", vehicles=5), 1)  # raises if the hashes differ
    assert {name: len(found) for name, found in costs.items()} == {"in_process": 1, "own_process": 1}


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux pins a process")
def test_a_fresh_process_keeps_to_its_core_and_off_stdout(capfd):
    before = os.sched_getaffinity(0)
    with FreshProcess(cores=1) as process:
        assert len(process(os.sched_getaffinity, 0)) == 1 and process(os.getpid) != os.getpid()
        process(os.write, 1, b"a library's warning")
    assert os.sched_getaffinity(0) == before
    printed = capfd.readouterr()
    assert printed.out == "" and "a library's warning" in printed.err
