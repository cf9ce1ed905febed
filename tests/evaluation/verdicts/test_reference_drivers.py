"""The two questions behind `avoidable`, and a crash that is only made milder."""

from dataclasses import replace

import numpy as np
import pytest

from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_validation.runner import StudyOptions
from hdsim_validation.studies.failures.verdicts import STACKS, run_encounter
from support.crashes import at_crossroads, on_road
from support.scenes import (
    LIGHT_CODE,
    LIMIT,
    LINE,
    OBSTACLE,
    PEDESTRIAN,
    TRUCK,
    approaching,
    controlled,
    east,
    straight,
    west,
)
from support.stages import RED_AHEAD, RIGHT_LANE, WEST_GREEN, one_lane, swerve, walking

PARKED_TRUCK = TRUCK._replace(kind="obstacle")


def judged(stage, folder):
    (failure,) = judge_collisions(stage.run(folder))
    return failure, failure["evidence"]


def test_moving_aside_escapes_an_oncoming_car_that_braking_does_not(tmp_path):
    failure, evidence = judged(on_road(12.0, one_lane()).add(west(220.0, 12.0, y=1.5)), tmp_path)
    assert (failure["verdict"], failure["to_fix"], evidence["decided_by"]) == ("avoidable", True, "escape")
    assert "steering 0.6 m to the right" in evidence["manoeuvre"]
    assert evidence["manoeuvre"] in evidence["text"]
    ghost = evidence["ghost"]
    assert min(ghost["y"]) < -0.4
    assert 0.1 < evidence["least_gap"] < 0.5
    assert ghost["other"]["x"][-1] < ghost["x"][-1] - 5.0, "it plays on until the other has passed"


def test_nobody_escapes_off_the_road_and_stopping_makes_it_milder(tmp_path):
    failure, evidence = judged(on_road(12.0, one_lane()).add(west(220.0, 12.0, y=0.9)), tmp_path)
    assert (failure["verdict"], failure["to_fix"], evidence["decided_by"]) == ("unavoidable", True, "mitigation")
    assert (evidence["last_takeover_t"], evidence["least_gap"], evidence["ghost"]["avoids"]) == (None, None, False)
    assert (failure["relative_speed"], evidence["reference_speed"]) == pytest.approx((24.0, 12.0), abs=0.2)


@pytest.mark.parametrize(("lined", "verdict"), [(False, "avoidable"), (True, "unavoidable")])
def test_nobody_escapes_into_somebody_else(lined, verdict, tmp_path):
    stage = on_road(12.0, settings={"vehicles": 16}).add(west(220.0, 12.0, y=0.7))
    for x in range(120, 190, 9) if lined else ():
        stage.add(east(x, y=-2.5), body=PARKED_TRUCK)
    assert judged(stage, tmp_path)[0]["verdict"] == verdict


def test_a_defensive_gap_avoids_what_no_reaction_does(tmp_path):
    """The stack follows at 1.2 s, and its leader is stopped dead."""
    stage = on_road(20.0, straight(kmh=72)).add(east(128.5, 20.0)).add(east(380.0), body=OBSTACLE)
    failure, evidence = judged(stage, tmp_path)
    assert (failure["verdict"], evidence["decided_by"], evidence["last_takeover_t"]) == ("avoidable", "approach", None)
    assert evidence["least_gap"] > 1.0
    assert evidence["ghost"]["speed"][-1] < 0.5


@pytest.mark.parametrize("distance", [50.0, 70.0, 90.0])
def test_arriving_after_the_hazard_has_gone_proves_nothing(distance, tmp_path):
    """The defensive driver takes junctions slowly, and left alone would be seconds late. Its sensors are too slow."""
    settings = {"sensors": {"range": 30.0, "latency": 1.0}}
    stage = at_crossroads(distance, LIMIT, code=LIGHT_CODE, lights=WEST_GREEN - 1.0, settings=settings)
    runner = approaching("S", (distance + 11.75) / LIMIT * 30.0 - 9.0, 30.0)
    failure, evidence = judged(stage.add(runner), tmp_path)
    assert failure["verdict"] == "unavoidable"
    assert evidence["ghost"]["t"][-1] == pytest.approx(failure["t"], abs=0.5)


def test_the_defensive_driver_meets_a_hidden_pedestrian_at_its_own_speed(tmp_path):
    stage = on_road(LIMIT, one_lane()).add(walking(200.0, -3.0, 0.0), body=PEDESTRIAN, drive=[(5.0, 3.0), (5.5, 0.0)])
    failure, evidence = judged(stage.add(east(194.5, y=-2.8), body=PARKED_TRUCK), tmp_path)
    assert (failure["verdict"], evidence["decided_by"]) == ("avoidable", "approach")
    ghost = evidence["ghost"]
    speed, x = (np.interp(evidence["hazard_t"], ghost["t"], ghost[name]) for name in ("speed", "x"))
    assert speed < 0.7 * LIMIT
    assert (200.0 - x) / speed < 2.0, "it is as near to the place, in seconds, as the stack was"


@pytest.mark.parametrize("seconds_standing", [0.0, 3.0])
@pytest.mark.parametrize("threat", ["behind", "oncoming"])
def test_a_stack_that_waits_at_red_has_nothing_to_fix(threat, seconds_standing, tmp_path):
    stage = on_road(4.0, controlled(LIGHT_CODE), LINE - 8.0, lights=RED_AHEAD, at=0.0, accel=-2.0)
    run_up = 14.0 * (2.6 + seconds_standing)
    pose = east(LINE - 8.6 - run_up, 14.0) if threat == "behind" else west(LINE + 0.6 + run_up, 14.0, y=1.5)
    failure, evidence = judged(stage.add(pose), tmp_path)
    assert (failure["verdict"], failure["to_fix"], evidence["ghost"]) == ("unavoidable", False, None)
    assert "waiting at a red light" in evidence["text"]


@pytest.mark.parametrize(
    ("braking", "rule"),
    [(8.0, "abrupt braking"), (4.4, "abrupt braking"), (3.0, "needless stop"), (1.5, "needless stop")],
)
def test_stopping_for_nothing_is_a_fault_however_gently(braking, rule, tmp_path):
    stage = on_road(25.0, straight(kmh=100), at=2.0, accel=-braking, settings={"duration": 25.0})
    failure, evidence = judged(stage.add(east(50.0, 25.0)).add(east(190.0, 25.0)), tmp_path)
    assert (failure["verdict"], evidence["rule"]) == ("at_fault", rule)


def test_a_steady_stack_is_not_charged_with_a_follower_who_does_not_brake(tmp_path):
    failure, _ = judged(on_road(LIMIT).add(east(80.0, LIMIT + 4.0)), tmp_path)
    assert (failure["verdict"], failure["to_fix"]) == ("unavoidable", False)


def test_changing_lane_and_braking_in_front_of_a_faster_car_is_a_fault(tmp_path):
    stage = on_road(13.0, at=1.0, accel=-2.0, left=RIGHT_LANE).add(east(66.0, 14.0, RIGHT_LANE))
    assert judged(stage, tmp_path)[1]["rule"] == "lane change"


def test_a_lane_change_that_is_under_way_at_the_start_is_still_one(tmp_path):
    stage = on_road(13.0, at=0.0, left=RIGHT_LANE, over=0.01)
    stage.timeline[1] = replace(stage.timeline[1], pose=east(100.0, 13.0, -1.8)._replace(heading=-0.06))
    assert judged(stage.add(east(101.0, 12.0, RIGHT_LANE - 1.0), body=TRUCK), tmp_path)[1]["rule"] == "lane change"


@pytest.mark.parametrize(("accel", "words"), [(0.0, "did not brake for it"), (-8.0, "could not stop")])
def test_only_a_stack_that_braked_could_not_stop(accel, words, tmp_path):
    stage = on_road(33.0, straight(kmh=120), at=3.4, accel=accel, settings={"weather": "fog"}).add(east(260.0))
    _, evidence = judged(stage, tmp_path)
    assert evidence["rule"] == "clear distance"
    assert words in evidence["text"]


def test_not_braking_at_all_for_a_standing_car_is_a_fault_even_where_it_takes_hard_braking(tmp_path):
    assert judged(on_road(18.0, straight(kmh=70)).add(east(160.0)), tmp_path)[1]["rule"] == "clear distance"


def test_a_swerve_at_the_last_moment_leaves_nothing_to_fix(tmp_path):
    failure, _ = judged(on_road(13.0).add(east(100.0, 13.0, RIGHT_LANE), drive=swerve(3.0, 0.2, 1.0)), tmp_path)
    assert (failure["verdict"], failure["to_fix"]) == ("unavoidable", False)


def test_the_study_gives_every_stack_one_encounter_and_resumes(tmp_path):
    outcomes = run_encounter(StudyOptions(folder=tmp_path), 6)
    assert list(outcomes) == list(STACKS)
    assert outcomes["blind"]["failure"]["to_fix"]
    assert any(outcomes["blind"]["failure"]["other"] in outcome["met"] for outcome in outcomes.values())
    assert run_encounter(StudyOptions(folder=tmp_path), 6) == outcomes


def test_a_red_light_runner_on_the_road_that_the_stack_turns_into_is_seen_in_time(tmp_path):
    stage = at_crossroads(18.0, 5.5, "WN", code=LIGHT_CODE, lights=WEST_GREEN).add(approaching("N", 56.0, 12.0))
    failure, evidence = judged(stage, tmp_path)
    assert failure["t"] - evidence["hazard_t"] > 2.5
    assert (failure["verdict"], evidence["manoeuvre"]) == ("avoidable", "braking")


def test_braking_too_softly_for_a_leader_who_brakes_into_a_crash_is_a_fault(tmp_path):
    stage = on_road(20.0, straight(kmh=72), at=3.5, accel=-2.0).add(east(145.0, 20.0), drive=[(2.0, -4.0)])
    assert judged(stage.add(east(228.0), body=OBSTACLE), tmp_path)[1]["rule"] == "clear distance"
