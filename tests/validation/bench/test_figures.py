"""The arithmetic from timings to figures and verdicts, on timings that are made up."""

from pathlib import Path

import pytest

from hdsim_validation.bench import cores, episode, memory, peers, scale
from hdsim_validation.bench.simulators import HDSIM, LIBSUMO, Workload
from hdsim_validation.bench.timing import Timing, pooled


def verdicts(findings):
    return [(gate.measured, gate.passed) for gate in findings.gates]


def test_runs_are_pooled_by_their_steps():
    assert pooled([Timing(100, 1.0, 2.0, 10.0), Timing(300, 3.0, 6.0, 30.0)]) == Timing(400, 4.0, 5.0, 20.0)


def entry(simulator, *cpu_s, road="maps/Town05.xodr", speed=7.0):
    runs = [Timing(900_000, seconds, speed, 150.0) for seconds in cpu_s]
    return peers.Entry(simulator, Workload(road, 150, 600.0, 0, Path()), runs)


@pytest.fixture
def any_version(monkeypatch):
    monkeypatch.setattr(peers, "version", lambda package: "1.0")


def test_the_ratio_is_the_median_of_runs_that_took_turns(any_version):
    findings = peers.compare([entry(HDSIM, 1.0, 2.0, 3.0), entry(LIBSUMO, 11.0, 18.0, 36.0)], [])
    assert verdicts(findings) == [("11.0 (9.0 to 12.0)", True), ("7.0", True)]  # the medians' ratio is 9
    assert [(row["map"], row["rate"]) for row in findings.results["simulators"]] == [
        ("Town05", 450e3),
        ("Town05", 50e3),
    ]


def test_fast_steps_of_standing_traffic_do_not_pass(any_version):
    findings = peers.compare([entry(HDSIM, 1.0, speed=3.9), entry(LIBSUMO, 20.0)], [])
    assert verdicts(findings) == [("20.0", True), ("3.9", False)]


def test_sumo_on_another_map_gives_no_verdict(any_version):
    findings = peers.compare([entry(HDSIM, 1.0), entry(LIBSUMO, 20.0, road="grid")], [])
    assert not any("libsumo" in gate.claim for gate in findings.gates)


def test_growth_is_from_the_smallest_world_to_the_largest():
    def size(vehicles, cpu_s, peak_mb):
        repeat = scale.Repeat(Timing(1_000_000, cpu_s, 5.0, vehicles), 0.1)
        return scale.Size(vehicles, scale.Loading(vehicles / 10, 1.0, 0.1), [repeat], peak_mb)

    findings = scale.compare([size(200, 1.0, 300.0), size(2000, 9.0, 400.0), size(20_000, 1.6, 1900.0)])
    assert verdicts(findings) == [("1.60", False), ("1,900", True), ("5.0", True)]
    rows = findings.results["sizes"]
    assert [(row["step_us"], row["vehicles_per_lane_km"]) for row in rows] == [(1.0, 10.0), (9.0, 10.0), (1.6, 10.0)]


@pytest.mark.parametrize(("hashes", "same"), [(["a", "b", "c"], 3), (["a", "x", "c"], 2)])
def test_a_speed_up_comes_with_a_check_of_the_hashes(hashes, same):
    runs = {1: [cores.Run(18.0, ["a", "b", "c"])], 2: [cores.Run(10.0, hashes)]}
    findings = cores.compare({cores.Job("campaign", "a campaign", None, 1): runs})
    assert verdicts(findings) == [("1.80", True), (f"{same} of 3", same == 3)]


def test_two_failures_of_the_simulator_are_not_the_same_result():
    runs = {1: [cores.Run(18.0, [None])], 2: [cores.Run(10.0, [None])]}
    assert not cores.compare({cores.Job("campaign", "a campaign", None, 1): runs}).passed


def test_times_real_time_is_by_the_wall_and_a_failing_stack_is_flagged():
    batches = {
        "basic": [episode.Batch(900.0, 2.0, 1.0, [100.0], ["completed"])],
        "own_process": [episode.Batch(1.0, 0.001, 0.001, [0.0], ["stack_error"])],
    }
    findings = episode.compare(batches, {"own_process": [90.0, 70.0, 200.0]}, "mine.py:Mine")
    assert verdicts(findings) == [("450", False), ("1", False)]
    assert findings.results["basic"]["by_cpu_time"] == 900.0 and findings.results["own_process"]["call_us"] == 90.0


def test_each_process_must_stay_flat():
    peaks = [{"driver": 300.0, "worker": 200.0}, {"driver": 450.0, "worker": 210.0}]
    assert verdicts(memory.compare("A campaign", ["1", "10"], peaks)) == [("1.50", False), ("1.05", True)]
