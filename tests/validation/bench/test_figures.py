"""The arithmetic from timings to figures and targets, on timings that are made up."""

from pathlib import Path

import pytest

from hdsim_validation.bench import cores, episode, memory, peers, scale
from hdsim_validation.bench.simulators import HDSIM, LIBSUMO, Workload
from hdsim_validation.bench.timing import Timing, pooled


def checked(result):
    return [(target.measured, target.passed) for target in result.targets]


def test_runs_are_pooled_by_their_steps():
    assert pooled([Timing(100, 1.0, 2.0, 10.0), Timing(300, 3.0, 6.0, 30.0)]) == Timing(400, 4.0, 5.0, 20.0)


def timed(simulator, *cpu_s, road="maps/Town05.xodr", speed=7.0):
    runs = [Timing(900_000, seconds, speed, 150.0) for seconds in cpu_s]
    return {(simulator, Workload(road, 150, 600.0, 0, Path())): runs}


@pytest.fixture
def any_version(monkeypatch):
    monkeypatch.setattr(peers, "version", lambda package: "1.0")


def test_the_ratio_is_the_median_of_runs_that_took_turns(any_version):
    result = peers.compare(timed(HDSIM, 1.0, 2.0, 3.0) | timed(LIBSUMO, 11.0, 18.0, 36.0), [])
    assert checked(result) == [("11.0 (9.0 to 12.0)", True), ("7.0", True)]  # the medians' ratio is 9
    assert [(row["map"], row["rate"]) for row in result.results["simulators"]] == [
        ("Town05", 450e3),
        ("Town05", 50e3),
    ]


def test_fast_steps_of_standing_traffic_do_not_pass(any_version):
    result = peers.compare(timed(HDSIM, 1.0, speed=3.9) | timed(LIBSUMO, 20.0), [])
    assert checked(result) == [("20.0", True), ("3.9", False)]


def test_sumo_on_another_map_gives_no_target(any_version):
    result = peers.compare(timed(HDSIM, 1.0) | timed(LIBSUMO, 20.0, road="grid"), [])
    assert not any("libsumo" in target.claim for target in result.targets)


def test_growth_is_from_the_smallest_world_to_the_largest():
    cpu_s, peak_mb = {200: 1.0, 2000: 9.0, 20_000: 1.6}, {200: 300.0, 2000: 400.0, 20_000: 1900.0}
    repeats = {size: [scale.Repeat(Timing(1_000_000, cpu_s[size], 5.0, size), 0.1)] for size in cpu_s}
    loading = {"compile_s": 1.0, "load_s": 0.1}
    result = scale.compare(
        repeats, {size: {"peak_mb": peak_mb[size], "lane_km": size / 10, **loading} for size in cpu_s}
    )
    assert checked(result) == [("1.60", False), ("1,900", True), ("5.0", True)]
    rows = result.results["sizes"]
    assert [(row["step_us"], row["vehicles_per_lane_km"]) for row in rows] == [(1.0, 10.0), (9.0, 10.0), (1.6, 10.0)]


@pytest.mark.parametrize(("hashes", "same"), [(["a", "b", "c"], 3), (["a", "x", "c"], 2)])
def test_a_speed_up_comes_with_a_check_of_the_hashes(hashes, same):
    runs = {1: [cores.TimedRun(18.0, ["a", "b", "c"])], 2: [cores.TimedRun(10.0, hashes)]}
    result = cores.compare({"campaign": runs}, {"campaign": "a campaign"})
    assert checked(result) == [("1.80", True), (f"{same} of 3", same == 3)]


def test_two_failures_of_the_simulator_are_not_the_same_result():
    runs = {1: [cores.TimedRun(18.0, [None])], 2: [cores.TimedRun(10.0, [None])]}
    assert not cores.compare({"campaign": runs}, {"campaign": "a campaign"}).targets[1].passed


def test_times_real_time_is_by_the_wall_and_a_failing_stack_is_flagged():
    batches = {
        "basic": [episode.TimedEpisodes(900.0, 2.0, 1.0, [100.0], ["completed"])],
        "own_process": [episode.TimedEpisodes(1.0, 0.001, 0.001, [0.0], ["stack_error"])],
    }
    result = episode.compare(batches, {"own_process": [90.0, 70.0, 200.0]}, "mine.py:Mine")
    assert checked(result) == [("450", False), ("1", False)]
    assert result.results["basic"]["by_cpu_time"] == 900.0 and result.results["own_process"]["call_us"] == 90.0


def test_each_process_must_stay_flat():
    peaks = {"1": {"driver": 300.0, "worker": 200.0}, "10": {"driver": 450.0, "worker": 210.0}}
    assert checked(memory.compare("A campaign", peaks)) == [("1.50", False), ("1.05", True)]
