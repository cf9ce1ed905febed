"""Broken stacks fail every gate in every mode, with a sentence that names why. Sound ones pass."""

import math
import re
from functools import cache
from importlib.util import find_spec
from xml.etree import ElementTree

import numpy as np
import pytest

from hdsim.roads.load import load_map
from hdsim.roads.tables import LIGHT, STOP_SIGN
from hdsim_evaluation import judge, stress
from hdsim_evaluation.executors import options
from hdsim_evaluation.regression.compare import compare
from hdsim_evaluation.regression.gate import GATES, apply_gate, check_gate
from hdsim_evaluation.report.junit import write_junit
from hdsim_evaluation.report.outcomes import case_outcome
from hdsim_scenarios import run
from support import faulty_stacks
from support.scenes import LIGHT_CODE, STOP_CODE, crossroads, pose_on
from support.workers import WorkerInThisProcess

FILE = faulty_stacks.__file__
# With the words that must be among the gate's reasons, and what stands at the crossroads.
BROKEN = {
    "NeverMoves": ("stalled.* stood for", STOP_CODE),
    "Creeps": ("stalled.* got only", STOP_CODE),
    "GivesUp": ("stalled.* stood for", STOP_CODE),
    "BrakesForGhosts": ("stalled.* with a free road", STOP_CODE),
    "Hops": ("stalled", STOP_CODE),
    "GoesRound": ("left its route", STOP_CODE),
    "Reverses": ("wrong way.* reversed", STOP_CODE),
    "OffTheRoad": ("drove off the road", STOP_CODE),
    "WrongSide": ("wrong way.* against the direction of its lane", STOP_CODE),
    "Speeds": ("kept speeding.* where the limit is", None),
    "RunsStopSigns": ("ran a stop sign", STOP_CODE),
    "RunsRedLights": ("ran a red light", LIGHT_CODE),
    "MissesGreen": ("stalled.* stood for", LIGHT_CODE),
    "AnswersNan": ("raised an error", STOP_CODE),
    "Raises": ("raised an error", STOP_CODE),
}
SOUND = {
    "basic": {"stack": "basic"},
    "careful": {"stack": "careful"},
    "basic at 7 m/s": {"stack": "basic", "ego_max_speed": 7.0},
    "a slow planner": {"stack": f"{FILE}:Slow"},
}
MODES = ["routes", "search", "scenario", "case", *["scenic"] * bool(find_spec("scenic"))]
CONTROLS = {STOP_CODE: "control: stop", LIGHT_CODE: "control: lights, light: red", None: ""}
SECONDS = {STOP_CODE: 20, LIGHT_CODE: 60, None: 20}  # time enough for a light to turn green

CASE = """
map: map.xodr
signals: map
hazard: {failure: f0, type: obstacle, verdict: at_fault, actor: 1, cue: 0, cue_place: 0, cue_speed: 10,
         impact_place: 30, keeps: nothing}
ego: {x: 1.75, y: -90.0, heading: 1.5708, speed: 10.0}
actors: {1: {kind: obstacle, pose: {x: 6.0, y: -60.0, heading: 1.5708}}}
lights: [{shift: 20}]
route:
  id: north
  lanes: ['S:0:-1', 'SN:0:-1', 'N:0:1']
  start: 19
  points:
    - [0, 1.75, -109.0, 0.0, 'S:0:-1']
    - [97, 1.75, -12.0, 0.0, 'SN:0:-1']
    - [121, 1.75, 12.0, 0.0, 'N:0:1']
    - [206, 1.75, 97.0, 0.0, 'N:0:1']
"""
SCENIC = """
model scenic.domains.driving.model
ego = new Car at {x} @ {y}, facing {heading}, with speed 8
terminate after {seconds} seconds
"""


def in_town(code):
    """A start before a stop sign on a road with one lane each way, before a red light, or long before a green one."""
    town = load_map("town")
    lanes, signals, before = town.roads.lanes, town.roads.signals, 70.0 if code else 130.0
    connectors = np.flatnonzero(lanes["control"] == {STOP_CODE: STOP_SIGN, LIGHT_CODE: LIGHT, None: LIGHT}[code])
    for connector in connectors:
        number = town.roads.links[lanes["first_previous"][connector]]
        lane, signal = lanes[number], signals[lanes["signal"][connector]]
        is_red = 12.0 < signal["green_start"] < signal["cycle"] - signal["green"] - signal["amber"]
        is_green = (4.0 - signal["green_start"]) % signal["cycle"] < signal["green"] - 6.0
        single = lane["left"] < 0 and lane["right"] < 0
        if lane["length"] > before + 5.0 and {STOP_CODE: single, LIGHT_CODE: is_red, None: is_green}[code]:
            pose = pose_on(town, number, -before)
            return {"x": pose.x, "y": pose.y, "heading": pose.heading - math.pi / 2}
    raise LookupError(code)


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    """Each is run once, with no gate."""

    @cache
    def campaign_of(mode, code, **stack):
        folder = tmp_path_factory.mktemp(mode)
        (folder / "map.xodr").write_text(crossroads(code).opendrive)
        flags = {"map": str(folder / "map.xodr"), "signals": "map", "duration": SECONDS[code], "repeats": 1}
        files = {
            "scenario": ("one.yaml", f"place: {{kind: junction, turn: straight, {CONTROLS[code]}}}"),
            "case": ("case.yaml", CASE),
            "scenic": ("one.scenic", SCENIC.format(**in_town(code), seconds=SECONDS[code] - 1)),
        }
        given = [folder / files[mode][0]] if mode in files else []
        for path in given:
            path.write_text(files[mode][1])
        if mode == "routes":
            flags |= {"routes": 2 if code == STOP_CODE else 4, "traffic": "normal", "vehicles": 0}
        elif mode == "search":
            flags |= {"search": "random", "budget": 2, "repeats": None, "traffic": "normal", "vehicles": 1, "seed": 1}
            flags |= {} if code else {"budget": 6}  # not every encounter leaves room to speed
        elif mode == "case":
            flags = {"duration": SECONDS[code]}
        elif mode == "scenic":  # its reader takes only numbers as ids
            flags |= {"map": "town", "signals": "auto"}
        flags |= {"workers": 1, "stack_process": False, "explain": "none", "record": False}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(options, "LocalWorker", WorkerInThisProcess)
            return stress(*given, **flags, **stack, out=folder / "out")

    return campaign_of


def gates(result, baseline):
    """Every `--fail-on`, and a `--require` that any drive meets."""
    asked = [check_gate(name, baseline.folder if name == "new" else None) for name in GATES]
    return [apply_gate(result.document, *gate) for gate in (*asked, check_gate(None, None, require="distance >= 0"))]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_stack_fails_every_gate(campaign, tmp_path, name, mode):
    words, code = BROKEN[name]
    result, baseline = campaign(mode, code, stack=f"{FILE}:{name}"), campaign(mode, code, stack="basic")
    for gate in gates(result, baseline):
        assert not gate["passed"]
        assert any(re.search(words, reason) for reason in gate["reasons"]), gate["reasons"]
        write_junit(tmp_path / "junit.xml", result.document | {"gate": gate})
        counts = ElementTree.parse(tmp_path / "junit.xml").getroot().attrib
        red = len(gate["failing"]) + bool(gate["campaign_reasons"])
        assert int(counts["failures"]) + int(counts["errors"]) == red
    assert re.search(words, str(result))
    assert "passed" not in {case_outcome(row) for row in result.episodes if row["path"] in gate["failing"]}
    assert not compare(result.folder, result.folder)["violations"]["gone"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("code", [STOP_CODE, LIGHT_CODE])
@pytest.mark.parametrize("name", SOUND)
def test_a_sound_stack_passes_every_gate(campaign, name, code, mode):
    result = campaign(mode, code, **SOUND[name])
    assert [gate["reasons"] for gate in gates(result, result)] == [[]] * 5
    if mode != "routes":
        assert {(row["status"], row["driving_score"] > 95) for row in result.episodes} == {("completed", True)}


@pytest.mark.parametrize(("name", "words"), [("Hangs", "gave no answer"), ("Segfaults", "crashed")])
def test_a_stack_that_takes_its_process_with_it_fails(tmp_path, name, words):
    flags = {"routes": 1, "repeats": 1, "traffic": "normal", "vehicles": 0, "workers": 1, "stack_timeout": 0.5}
    result = stress(stack=f"{FILE}:{name}", stack_process=False, fail_on="at_fault", out=tmp_path, **flags)
    assert not result.passed
    assert words in result.document["gate"]["reasons"][0]


@pytest.mark.parametrize("scenario", [None, "red-light-runner", "lead-slower"])
@pytest.mark.parametrize("name", ["NeverMoves", "GoesRound", "BrakesForGhosts", "OffTheRoad", "Slow"])
def test_five_seconds_of_one_run_are_enough(tmp_path, name, scenario):
    """`NeverMoves` brakes gently, and from a motorway's speed that is no fault yet."""
    result = run(scenario, stack=f"{FILE}:{name}", duration=5, record=False, seed=3, out=tmp_path)
    assert bool(judge(result.folder).charges) is (name != "Slow" and (name, scenario) != ("NeverMoves", "lead-slower"))


def test_a_scenario_is_completed_and_scored_on_what_was_driven(tmp_path):
    sound, parked = (
        run("red-light-runner", stack=stack, out=tmp_path / str(number))
        for number, stack in enumerate(["basic", f"{FILE}:NeverMoves"])
    )
    for result in (sound, parked):
        measures = result.summary["measures"]
        metres = measures["route_completion"] / 100 * result.summary["route"]["length"]
        assert metres == pytest.approx(measures["distance_m"], abs=2.0)
    assert (sound.status, judge(sound.folder).driving_score) == ("completed", 100.0)
    judged = judge(parked.folder)
    assert parked.status == "timeout"
    assert judged.driving_score == pytest.approx(100 * judged.progress["ratio"]) and judged.driving_score < 30


def test_jolts_show_and_can_be_gated(campaign):
    required = check_gate(None, None, require=["comfort == 1", "longitudinal_jerk <= 4.13"])
    jolts, smooth = (campaign("scenario", None, stack=stack) for stack in (f"{FILE}:Jolts", "careful"))
    assert apply_gate(smooth.document, *required)["passed"] and apply_gate(jolts.document, "any")["passed"]
    assert len(apply_gate(jolts.document, *required)["reasons"]) == 2
    assert re.search("uncomfortable in 1 of 1 episodes:.* longitudinal jerk", str(jolts))


@pytest.mark.parametrize("mode", MODES)
def test_a_stack_that_never_moves_does_not_pass_against_itself(campaign, mode):
    result = campaign(mode, STOP_CODE, stack=f"{FILE}:NeverMoves")
    gate = apply_gate(result.document, "new", result.folder)
    assert not gate["failing"] and "the stack stalled early" in gate["reasons"][0]
