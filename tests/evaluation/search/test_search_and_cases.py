"""From a search to a regression suite, as a user goes."""

import shutil

import pytest

from hdsim import InputError
from hdsim_evaluation import stress
from hdsim_evaluation.cases.shrinking import shrink
from hdsim_evaluation.report.text import campaign_text
from hdsim_scenarios import run
from hdsim_scenarios.format.writer import write_scenario
from hdsim_scenarios.format.yaml_reader import read_document
from hdsim_scenarios.loaders import load_scenarios
from hdsim_sim.replay import replay
from hdsim_validation.studies.failures.drops import points_lost
from hdsim_validation.studies.failures.search import to_fix

FAULTY = {"stack": "hdsim_validation.planted:Faulty", "stack_arg": {"bugs": "late_cut_in"}, "stack_process": False}
SEARCH = {"search": "evolve", "budget": 60, "routes": 6, **FAULTY}
BLIND = """
import numpy as np
from hdsim import Control

class Blind:
    def __init__(self, speed):
        self.speed = speed
    def step(self, obs):
        x, y = obs.route[min(5, len(obs.route) - 1)] - (obs.ego.x, obs.ego.y)
        return Control(2 * (self.speed - obs.ego.speed), np.sin(np.arctan2(y, x) - obs.ego.heading))
"""


def first_actor(case):
    return next(iter(case["actors"].values()))


def failures_of(result):
    return [failure for row in result.episodes for failure in row["failures"]]


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return stress(**SEARCH, workers=2, out=tmp_path_factory.mktemp("found"))


@pytest.fixture(scope="module")
def cases(found, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    shrink(found.folder, every=True, workers=1, out=folder)
    return folder


def test_every_episode_is_listed_and_every_failure_is_judged_and_replays(found):
    assert len({row["key"] for row in found.episodes}) == len(list(found.folder.glob("episodes/*"))) == 60
    lasted = [row["simulated_s"] for row in found.episodes if row["status"] == "completed"]
    assert max(lasted) == 20
    assert sorted(lasted)[len(lasted) // 4] > 10  # one with a scripted hazard ends 5 s after the stack is due there
    assert any(to_fix(row) for row in found.episodes)
    assert all(replay(found.folder / row["path"])["identical"] for row in found.episodes if row["failures"])
    explained = [each["group"] for each in failures_of(found) if each["cause"]]
    assert sorted(explained) == sorted(each["group"] for each in found.document["groups"])


def test_coverage_counts_every_encounter_and_is_shown(found):
    lines = {(each["aspect"], each["name"]): each for each in found.document["coverage"]}
    for aspect in ("meeting", "road_user", "junction", "weather"):
        own = [each for each in lines.values() if each["aspect"] == aspect]
        assert sum(each["tried"] for each in own) == 60
        assert sum(each["failed"] for each in own) == sum(bool(to_fix(row)) for row in found.episodes)
    assert all(lines["road_user", user]["met"] for user in ("pedestrian", "car", "truck"))
    assert lines["speed", "over 90 km/h"]["not_offered"] == "The routes are slower"
    assert "over 90 km/h" in " ".join(campaign_text(found.document).partition("Not possible")[2].split())
    assert "The routes are slower" in (found.folder / "report.html").read_text()


def test_a_search_does_not_depend_on_the_workers_and_its_command_makes_it_again(found, tmp_path):
    shorter = stress(**SEARCH | {"budget": 30}, workers=1, explain="none", record=False, out=tmp_path)
    assert [row["trace_hash"] for row in shorter.episodes] == [row["trace_hash"] for row in found.episodes[:30]]
    assert not any(failure["cause"] for failure in failures_of(shorter))
    assert "--search evolve --budget 60 --routes 6" in found.document["command"]


def test_cases_are_small_and_give_their_type_and_verdict_again_wherever_they_are_moved(found, cases, tmp_path):
    moved = shutil.copytree(cases, tmp_path / "moved")
    again = stress(moved, **FAULTY, explain="none", fail_on="any", out=tmp_path / "again")
    wanted = {each["id"]: (each["type"], each["verdict"]) for each in failures_of(found)}
    got = {row["case_failure"]: (each["type"], each["verdict"]) for row in again.episodes for each in row["failures"]}
    assert got == wanted
    assert all(sum(row["styles"].values()) <= 3 and row["simulated_s"] < 15 for row in again.episodes)
    assert not again.passed
    first = min(moved.glob("*.yaml"))
    assert len(first.read_text().splitlines()) < 120
    alone = run(first, **FAULTY, record=False, out=tmp_path / "alone")
    assert alone.trace_hash == again.episodes[0]["trace_hash"]


def test_a_slower_stack_still_meets_a_crossing_hazard(tmp_path):
    (tmp_path / "blind.py").write_text(BLIND)
    flags = {"stack": f"{tmp_path / 'blind.py'}:Blind", "explain": "none", "workers": 1}
    first = stress(**flags, stack_arg={"speed": 11}, search="evolve", budget=30, routes=4, out=tmp_path / "first")
    crossing = [each["id"] for each in failures_of(first) if each["type"] in ("crossing_paths", "turn_across_path")]
    shrink(first.folder, failure=crossing[:3], workers=1, out=tmp_path / "cases")
    slower = stress(tmp_path / "cases", **flags, stack_arg={"speed": 6}, out=tmp_path / "slower")
    assert len(slower.episodes) >= 2
    assert all(row["encountered"] for row in slower.episodes)


def test_a_failure_on_a_whole_route_shrinks_from_thirty_vehicles(tmp_path):
    (tmp_path / "blind.py").write_text(BLIND)
    flags = {"stack": f"{tmp_path / 'blind.py'}:Blind", "stack_arg": {"speed": 10}, "explain": "none", "workers": 1}
    first = stress(**flags, traffic="normal", routes=3, repeats=1, out=tmp_path / "first")
    shrunk = shrink(first.folder, every=True, workers=1, out=tmp_path / "cases")["cases"]
    assert shrunk
    assert all(case["actors"] <= 4 and case["seconds"] < 25 for case in shrunk)


def test_a_case_is_read_however_it_was_saved(cases, tmp_path):
    folder = shutil.copytree(cases, tmp_path / "copy")
    for path in list(folder.glob("*.yaml")):
        path.with_suffix(".YML").write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
        path.unlink()
    assert [case.digest for case in load_scenarios([folder])] == [case.digest for case in load_scenarios([cases])]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda case: case.update(format=2), "has format 2, .* newer hdsim"),
        (lambda case: case["route"]["lanes"].append("999:0:-1"), "has no lane '999:0:-1'"),
        (lambda case: first_actor(case).update(do=[{"at": "soon", "lapse": 1}]), r"do\[0\].at: 'soon'"),
        (lambda case: first_actor(case).update(way=["999:0:-1"], style="normal"), "has no lane '999:0:-1'"),
        (lambda case: first_actor(case).update(style="drunc"), "Did you mean 'drunk'"),
        (lambda case: case.update(stack="exec:touch pwned"), "never names a stack"),
        (lambda case: case.pop("ego"), "ego: this key is needed"),
        (lambda case: case["hazard"].pop("cue"), "hazard.cue"),
    ],
)
def test_a_damaged_case_is_refused_by_name(cases, tmp_path, damage, message):
    path = next(shutil.copytree(cases, tmp_path / "copy").glob("*.yaml"))
    case = read_document(path).content
    damage(case)
    write_scenario(case, path)
    with pytest.raises(InputError, match=message) as error:
        load_scenarios([path])
    assert path.name in str(error.value)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"search": "evolv"}, "'evolv' is not known"),
        ({"budget": 10}, "needs --search"),
        ({"search": "random", "repeats": 2}, "takes --budget"),
        ({"search": "random", "budget": 0}, "1 or more"),
        ({"search": "random", "vehicles": 0}, "nobody to place"),
        ({"explain": "some"}, "'some' is not known"),
        (FAULTY | {"stack_arg": {"bugs": "typo"}}, "'typo' is not known"),
    ],
)
def test_flags_that_make_no_sense_are_refused(flags, message, tmp_path):
    with pytest.raises(InputError, match=message):
        stress(**flags, out=tmp_path)


def test_points_are_lost_to_each_factor_by_its_logarithm():
    failures = [{"verdict": verdict, "other_kind": "car"} for verdict in ("at_fault", "unavoidable", "unavoidable")]
    episode = {"driving_score": 100 * 0.6**4, "failures": failures, "blocked_by": "traffic", "route_completion": 60.0}
    quarter = (100 - episode["driving_score"]) / 4
    expected = {"at_fault": quarter, "avoidable": 0, "unavoidable": 2 * quarter, "held_up": quarter, "other": 0}
    assert points_lost(episode) == pytest.approx(expected)
