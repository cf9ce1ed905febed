"""No failure is lost in shrinking, whatever its stack depends on, and each keeps its identity."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from hdsim import InputError
from hdsim.engine.backend import Pose
from hdsim_cli.main import app
from hdsim_evaluation import api, stress
from hdsim_evaluation.cases.choosing import worth_a_case
from hdsim_evaluation.cases.cutting import Cutter
from hdsim_evaluation.cases.drafting import Cut, Drafter, stack_collisions
from hdsim_evaluation.cases.shrinking import shrink
from hdsim_evaluation.executors import options
from hdsim_evaluation.regression.compare import compare
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios.concrete import ConcreteScenario
from hdsim_scenarios.format.writer import concrete_content, write_scenario
from hdsim_scenarios.format.yaml_reader import read_document
from hdsim_scenarios.loaders import load_scenario
from hdsim_sim.episode import simulate
from hdsim_sim.hooks import Script
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Alarm, Drive, Enter, Follow, Leave
from support.campaigns import failure, row
from support.scenes import PEDESTRIAN
from support.stacks import town
from support.workers import WorkerInThisProcess

STACKS = '''
import os
import numpy as np
from hdsim import Control

class Blind:
    goes = True
    def step(self, obs):
        x, y = obs.route[min(5, len(obs.route) - 1)] - (obs.ego.x, obs.ego.y)
        return Control(2 * (12 * self.goes - obs.ego.speed), np.sin(np.arctan2(y, x) - obs.ego.heading))

class Particular(Blind):
    """It drives only the route that it was first given, down to the last bit."""
    def reset(self, info):
        told = repr((info.route.id, info.route.length, info.route.points.tolist(), info.route.lane_ids, info.seed))
        if not os.path.exists("route.txt"):
            open("route.txt", "w").write(told)
        self.goes = open("route.txt").read() == told

class Fickle(Blind):
    """It drives in every other episode."""
    def reset(self, info):
        with open("count.txt", "a") as file:
            self.goes = file.tell() % 2 == 0
            file.write(".")

class Timid(Blind):
    goes = False

class Wary(Blind):
    """It sees nothing for its first 7.5 s, so it fails a short case."""
    def step(self, obs):
        near = obs.t > 7.5 and any(np.hypot(it.x - obs.ego.x, it.y - obs.ego.y) < 19 for it in obs.objects)
        return Control(-6.0, 0.0) if near else super().step(obs)
'''
STOPPED = """
duration: 12
place: {kind: road, open_road: 140}
ego: {speed: 12}
actors:
  lead: {ahead: 110, speed: 0}
"""
HERE = {"workers": 1, "stack_process": False}
QUICKLY = {"explain": "none", **HERE}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(options, "LocalWorker", WorkerInThisProcess)
    monkeypatch.setattr(api, "write_report", lambda *_, **__: None)  # which takes longer than these campaigns
    monkeypatch.setattr("hdsim_evaluation.cases.drafting.ROUTE_AFTER", 60)  # as does writing a long route
    monkeypatch.setattr("hdsim_evaluation.regression.against.RUNS", 1)
    Path("stacks.py").write_text(STACKS)
    Path("stopped.yaml").write_text(STOPPED)


def found_by(stack):
    [episode] = stress("stopped.yaml", stack=f"stacks.py:{stack}", repeats=1, out="found", **QUICKLY).episodes
    return episode


def identity(episode):
    return [(each["id"], each["group"], each["verdict"]) for each in episode["failures"]]


def test_a_failure_keeps_its_route_id_and_group_from_case_to_case():
    first = found_by("Blind")
    [case] = shrink("found", workers=1, out="cases")["cases"]
    assert Path(case["file"]).name == "{group}-{type}-{failure}.yaml".format(**case)
    assert load_scenario(case["file"]).scenario.hazard.group == first["failures"][0]["group"]
    assert case["seconds"] < first["simulated_s"] + 5
    [again] = stress("cases", stack="stacks.py:Blind", out="again", **HERE).episodes
    assert identity(again) == identity(first) and again["failures"][0]["cause"]
    before, after = (
        SavedEpisode(f"{name}/{it['path']}").route.points for name, it in (("found", first), ("again", again))
    )
    [start] = np.flatnonzero((before == after[0]).all(axis=1))
    assert start > 0 and np.array_equal(after, before[start : start + len(after)])
    assert [each["id"] for each in compare("found", "again")["still_failing"]] == [case["failure"]]
    assert f"Failure {case['failure']}" in Path("again/junit.xml").read_text()

    [second] = shrink(f"again/{again['path']}", workers=1, out="second")["cases"]
    assert Path(second["file"]).name == Path(case["file"]).name
    Path("second/z.yaml").write_text(Path(second["file"]).read_text() + "pass: [collisions == 0]\n")
    third = stress("second", stack="stacks.py:Blind", fail_on="new", baseline="found", out="third", **QUICKLY)
    own, copy = third.episodes
    assert identity(own) == identity(first) and copy["failures"][0]["id"] != case["failure"]
    assert third.document["gate"]["failing"] == [copy["path"]]  # for its condition: the collision is known


def test_a_stack_that_no_cut_suits_gets_the_whole_episode():
    first = found_by("Particular")
    [case] = shrink("found", workers=1, out="cases")["cases"]
    [again] = stress("cases", stack="stacks.py:Particular", out="again", **QUICKLY).episodes
    assert (case["failed"], case["tries"]) == (1, 1)
    assert again["trace_hash"] == first["trace_hash"] and identity(again) == identity(first)


@pytest.mark.parametrize(("stack", "counts"), [("Fickle", (2, 3)), ("Timid", (0,))])
def test_a_stack_that_does_not_repeat_itself_still_gets_a_case(stack, counts):
    found_by("Blind")
    words = ["shrink", "found", "--stack", f"stacks.py:{stack}", "--workers", "1", "--out", "cases"]
    said = CliRunner().invoke(app, words, catch_exceptions=False).stdout
    [case] = json.loads(CliRunner().invoke(app, [*words, "--json"]).stdout)["cases"]  # from the file, this time
    assert case["failed"] in counts and f"failed in {case['failed']} of 5 tries" in said
    assert load_scenario(case["file"]).failure == case["failure"]


def test_a_case_is_kept_under_its_old_name_but_not_in_the_place_of_another_failure():
    found_by("Blind")
    [case] = shrink("found", workers=1, out="cases")["cases"]
    old = shutil.move(case["file"], "cases/{type}-{failure}.yaml".format(**case))
    assert [each["file"] for each in shrink("found", workers=1, out="cases")["cases"]] == [old]
    content = read_document(Path(old)).content
    content |= {"actors": {9: content["actors"]["1"]}, "hazard": content["hazard"] | {"actor": 9}}
    write_scenario(content, Path(case["file"]))
    Path(old).unlink()
    shrink("found", workers=1, out="cases")
    assert sorted(load_scenario(path).scenario.hazard.actor for path in Path("cases").glob("*.yaml")) == [1, 9]


def test_the_other_stack_passes_the_case_of_a_regression():
    Path("old.py").write_text(STACKS)
    stress("stopped.yaml", stack="stacks.py:Blind", against="old.py:Wary", repeats=1, out="found", **QUICKLY)
    [case] = shrink("found", workers=1, out="cases")["cases"]
    [old] = stress("cases", stack="old.py:Wary", out="old", **QUICKLY).episodes
    assert old["encountered"] and not old["failures"] and case["note"] is None

    Path("old.py").unlink()
    [untried] = shrink("found", workers=1, out="untried")["cases"]
    assert "was not tried" in untried["note"] and untried["seconds"] < case["seconds"]


def whole_case(episode, number):
    """The whole episode as a case of one of its collisions, written and read again."""
    failure = judge_collisions(episode)[number]
    drafter = Drafter(episode, failure, "abc", "town", ())
    draft = drafter.draft(Cut(0, tuple(drafter.cutter.everybody()), exact=True))
    write_scenario(concrete_content(drafter.timed(draft, episode, failure)), Path("whole.yaml"))
    return load_scenario("whole.yaml")


def states(episode, until):
    return episode.trajectories(end=until).drop_columns(["style"]).to_pydict()


def test_a_whole_route_in_traffic_repeats_exactly_past_its_first_collision():
    flags = {"stack": "stacks.py:Blind", "after_collision": "continue"}
    busy = EpisodeSettings(**flags, traffic="drunk+distracted", pedestrians=10, parked=5, duration=25.0)
    route = town()[1]
    in_the_way = [Enter(1, 900 + n, PEDESTRIAN, Pose(*route.points[n].tolist(), 0.0), None) for n in (15, 140)]
    episode = simulate(EpisodeSpec(busy, route, hooks=lambda _: [Script(in_the_way)]), review=False)
    hits = stack_collisions(episode)
    assert any(isinstance(done, Leave) and done.tick < 10 * hits[1]["t"] for done in episode.timeline)
    case = whole_case(episode, 1)
    again = simulate(case.episode(case.settings({"stack": flags["stack"]})), review=False)
    assert states(again, hits[1]["t"]) == states(episode, hits[1]["t"])  # in the same order, too
    assert again.summary["scenario"]["failure"] == {"id": "abc", "other": hits[1]["actors"][1], "t": hits[1]["t"]}


def test_the_whole_episode_keeps_what_moved_the_ego_besides_the_stack():
    scenario = load_scenario("stopped.yaml")
    spec = scenario.episode(scenario.settings({"stack": "stacks.py:Timid"}))
    way = spec.route.points[2:100:2]
    headings = np.arctan2(*np.gradient(way, axis=0).T[1::-1])
    carried = Follow(0, 0, tuple((*pose, 20.0) for pose in np.column_stack([way, headings]).tolist()))
    timeline = (*spec.timeline, carried, Alarm(len(way), 0, hand_over=True))
    episode = simulate(EpisodeSpec(spec.settings, spec.route, timeline, spec.programs, spec.hooks), review=False)
    case = whole_case(episode, 0)
    assert isinstance(case, ConcreteScenario) and [step.key for step in case.scenario.ego.do] == ["follow", "alarm"]
    [again] = stress("whole.yaml", stack="stacks.py:Timid", out="again", **QUICKLY).episodes
    assert again["trace_hash"] == episode.summary["trace_hash"] and again["failures"][0]["id"] == "abc"

    for old, new, message in (
        ("alarm: true", "lapse: 1", "the ego takes only"),
        ("start_s: ", "start_s: 9000 #", "not on the lane"),
    ):
        Path("bad.yaml").write_text(Path("whole.yaml").read_text().replace(old, new))
        with pytest.raises(InputError, match=message):
            load_scenario("bad.yaml")


def test_a_cut_keeps_an_indicator_that_was_set_before_it():
    scenario = load_scenario("stopped.yaml")
    spec = scenario.episode(scenario.settings({"stack": "careful", "duration": 2}))
    episode = simulate(replace(spec, timeline=(*spec.timeline, Drive(3, 1, 0.0, indicator=-1))), review=False)
    _, cut = Cutter(episode, 15, 20).cut(10, [1], scripted=False)
    assert Drive(0, 1, 0.0, indicator=-1) in cut.timeline


def test_a_group_is_stood_for_by_its_simplest_its_gravest_and_the_most_unlike():
    def episode(name, group="late", drivers=2, harm=0.1, spare=1.0, **more):
        one = failure(name, **more) | {"group": group, "harm": harm}
        one["evidence"] |= {"hazard_t": 2.0, "last_takeover_t": None if spare is None else 2.0 + spare}
        return row(name, one, styles={"normal": drivers})

    rows = [
        episode("alike"),
        episode("elsewhere", place="9"),
        episode("unlike", type="oncoming"),
        episode("gravest", drivers=5, harm=0.5),
        episode("simplest", drivers=1),
        episode("barely", drivers=1, harm=0.7, spare=0.0, type="cyclist"),
        episode("hopeless", drivers=1, harm=0.9, spare=None, type="pedestrian"),
        episode("only", "other", spare=None),
        episode("blameless", "unavoidable_cut_in", verdict="unavoidable"),
    ]
    assert [each.details["id"] for each in worth_a_case(rows)] == ["simplest", "gravest", "unlike", "only"]
    assert [each.details["id"] for each in worth_a_case(rows[4:7])] == ["simplest", "barely"]
