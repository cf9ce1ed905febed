import json
from itertools import count, islice
from operator import neg, sub
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

from hdsim.errors import InputError
from hdsim_cli.main import app
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.perception.program import Edit, Program
from hdsim_evaluation.calibration.following import Overrides
from hdsim_evaluation.executors.parallel_map import in_order
from hdsim_validation import runner
from hdsim_validation.runner import StudyOptions
from hdsim_validation.studies.drivers import behaviour
from hdsim_validation.studies.drivers.behaviour import MEASURES, Behaviour, observe, paired, reaction_time
from hdsim_validation.studies.failures import bugs
from hdsim_validation.studies.registry import run_study
from hdsim_validation.studies.traffic import capacity, clean


@pytest.mark.parametrize("dt", [0.05, 0.1])
@pytest.mark.parametrize("onset", [3.0, 3.04, 3.07])
def test_a_reaction_is_timed_between_ticks(dt, onset):
    braking_for = np.maximum(dt * np.arange(400) - onset - 0.8, 0.0)  # with a jerk of 2 m/s³
    assert reaction_time(100.0 - braking_for**2, dt, onset) == pytest.approx(0.8 + 0.5, abs=1e-6)


def test_no_reaction_and_braking_beforehand_are_told_apart():
    assert reaction_time(np.full(200, 10.0), 0.1, 3.0) == behaviour.LONGEST_REACTION
    assert np.isnan(reaction_time(30.0 - 0.1 * np.arange(200), 0.1, 3.0))


def test_a_paired_interval_ignores_what_both_drives_share():
    random = np.random.default_rng(1)
    shared, change = random.normal(20.0, 5.0, 400), random.normal(0.0, 1.0, 400)
    first, second = (Behaviour(*[values] * 4) for values in (shared + change, shared))
    estimate = paired(first, second, MEASURES["speed"], sub)
    assert estimate.mean == pytest.approx(change.mean())
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * change.std() / 20.0, rel=0.1)


def test_planted_edits_are_measured_from_behaviour():
    def measured(delay, own_speed):
        edits = Edit(kind="delay", amount=delay), Edit(kind="own_speed", amount=own_speed)
        return observe("normal", 2, 0, 0.1, Overrides(programs={"normal": Program(baseline=edits)}))

    exact, slow = measured(0.3, 0.0), measured(0.9, 0.1)
    assert exact.speed == pytest.approx(25.0, abs=0.05) and slow.speed == pytest.approx(25.0 / 1.1, abs=0.05)
    assert exact.lane_spread.max() < 0.01
    assert slow.reactions.mean() - exact.reactions.mean() == pytest.approx(0.6, abs=0.12)


def test_discharge_flows_have_known_values():
    crossings = [np.array([3.0, 6.0, 8.5, *np.arange(11.0, 32.0, 2.0)])]
    assert capacity.saturation_flow(crossings) == pytest.approx(1800.0)
    assert capacity.whole_green_flow(crossings) == pytest.approx(14 * 120.0)


def test_a_ring_of_exact_drivers_carries_what_their_gap_allows():
    overrides = Overrides(Constants(time_gap=1.5, standstill_gap=2.0), {"normal": Program()})
    assert capacity.ring_run(5, 0, 60.0, 20.0, overrides).flow == pytest.approx(5 * 120.0, rel=0.01)
    assert capacity.ring_run(25, 0, 60.0, 20.0, overrides).flow == pytest.approx(25 * 3.6 * (40 - 6.5) / 1.5, rel=0.02)


def test_timid_drivers_fail_the_capacity_targets():
    result = capacity.run(StudyOptions(quick=True, overrides=Overrides(Constants(time_gap=2.5))))
    assert [target.passed for target in result.targets] == [False, False, False, True]


def test_workers_keep_the_order_of_an_endless_list():
    results = in_order(neg, ((number,) for number in count()), workers=2)
    assert list(islice(results, 9)) == [-number for number in range(9)]
    results.close()


def test_the_command_saves_its_findings_and_keeps_them(tmp_path):
    command = ["study", "capacity", "--quick", "--workers", "1", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, [*command, "--json"])
    assert result.exit_code == 0, result.output
    document = json.loads((tmp_path / "results.json").read_text())
    assert document == json.loads(result.stdout) and document["format"] == 1 and document["passed"]
    assert (tmp_path / "capacity.png").read_bytes().startswith(b"\x89PNG")
    again = CliRunner().invoke(app, command)
    assert again.exit_code == 2 and "--overwrite" in again.output


def test_a_failed_gate_gives_exit_1(tmp_path):
    rows = "".join(f"{pair},{t},2,25,0\n" for pair in range(3) for t in range(3))  # about to hit a standing leader
    (tmp_path / "far.csv").write_text("pair,t,gap,v_follower,v_leader\n" + rows)
    flags = ["--pairs", str(tmp_path / "far.csv"), "--quick", "--workers", "1", "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(app, ["study", "following", *flags])
    assert result.exit_code == 1 and "FAIL  no follower collides" in result.output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["capacty"], "Did you mean 'capacity'?"),
        (["step", "--km", "5"], "takes no --km"),
        (["step", "--workers", "0"], "--workers 0"),
        (["step", "--seed", "x"], "--seed 'x'"),
        (["clean", "--km", "-5"], "--km '-5'"),
        (["clean", "--maps", "nowhere"], "--maps 'nowhere'"),
        (["catalogue", "--maps", "nowhere"], "--maps 'nowhere' is not a folder"),
        (["following", "--pairs", "nothing.csv"], "'nothing.csv'"),
    ],
)
def test_bad_input_gives_exit_2(words, message, tmp_path):
    result = CliRunner().invoke(app, ["study", *words, "--out", str(tmp_path / "out")])
    assert result.exit_code == 2 and message in result.output


def test_overwrite_reaches_the_campaigns_of_a_study_that_was_stopped(tmp_path, monkeypatch):
    overwritten = []

    def stopped(overwrite, **flags):
        overwritten.append(overwrite)
        raise KeyboardInterrupt

    monkeypatch.setattr("hdsim_validation.runner.stress", stopped)
    for overwrite in (False, True):
        with pytest.raises(KeyboardInterrupt):
            run_study("drops", tmp_path, overwrite=overwrite)
    assert overwritten == [False, True]


def test_a_folder_of_maps_is_read_as_people_fill_it(tmp_path):
    for name in ("b.xodr", "A.XODR", "._b.xodr", "notes.txt"):
        (tmp_path / name).touch()
    assert [path.name for path in StudyOptions(maps=tmp_path).map_files()] == ["A.XODR", "b.xodr"]


def test_a_stopped_study_keeps_its_finished_campaigns_and_refuses_other_flags(tmp_path, monkeypatch):
    begun = []

    def stress(out, **flags):
        begun.append(out.parent.name)
        if len(begun) == 2:
            raise KeyboardInterrupt
        return SimpleNamespace(episodes=[])

    monkeypatch.setattr(bugs, "stress", stress)
    with pytest.raises(KeyboardInterrupt):
        run_study("bugs", tmp_path, quick=True, workers=1)
    with pytest.raises(InputError, match="unfinished study with --quick True, not False"):
        run_study("bugs", tmp_path)
    with pytest.raises(InputError, match="unfinished study with another name"):
        run_study("drops", tmp_path, quick=True)
    run_study("bugs", tmp_path, quick=True, workers=1)
    assert (begun.count(begun[0]), begun.count(begun[1])) == (1, 2)
    assert [path.name for path in tmp_path.iterdir()] == ["results.json"]


def test_clean_drives_until_the_distance_and_keeps_only_faulty_episodes(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "BUILTIN_NAMES", ("roundabout",))
    monkeypatch.setattr(clean, "SECONDS", 20.0)
    episodes = run_study("clean", tmp_path, workers=1, km=20.0).document["episodes"]
    distances = [episode["km"] for episode in episodes]
    assert sum(distances[:-1]) < 20.0 <= sum(distances)
    assert len({(episode["density"], episode["fleet"]) for episode in episodes[:4]}) == 4
    kept = {f"episodes/{path.name}" for path in tmp_path.glob("episodes/*")}
    assert kept == {episode["path"] for episode in episodes if episode["faults"]}


def test_the_bugs_study_counts_seeds_and_sets_by_evolve_and_harmless_changes_by_any_search():
    found = {
        ("late_cut_in", "evolve"): [None, 7, 9, 30, 4],
        ("late_cut_in", "random"): [80, None, None, None, None],
        ("rounded_controls", "evolve"): [None],
        ("rounded_controls", "random"): [12],
    }
    runs = [{"bug": bug, "map": "m", "method": by, "episode": n} for (bug, by), seeds in found.items() for n in seeds]
    (by_bug, by_set), targets = bugs.summarise(runs)
    assert by_bug[1][3:] == ["- 7 9 30 4", "80 - - - -"]
    assert by_set[1:] == [["earlier", "0 of 1", "1 of 1"], ["harmless", "0 of 1", "1 of 1"]]
    assert [(target.measured, target.passed) for target in targets] == [("4 of 5 (80.0%)", True), ("1", False)]


def test_the_bugs_study_exposes_a_blatant_bug(tmp_path):
    found = bugs._first_exposure(bugs.Search("blind_to_long_vehicles", "town", "evolve", 0), 10, tmp_path)
    assert found["group"] == "misses_long_vehicles" and (tmp_path / "cases" / found["case"]).is_file()


def test_the_bugs_study_is_divided_by_bugs_and_sets():
    assert bugs.chosen_bugs("harmless, latency") == {"no_brake_lights": 1, "rounded_controls": 1, "latency": 1}
    assert bugs.chosen_bugs("repeated,earlier")["late_cut_in"] == bugs.chosen_bugs(None)["late_cut_in"] == 5
    with pytest.raises(InputError, match="'earlier'"):
        bugs.chosen_bugs("earlyer")
