"""The evidence behind a verdict, and the limits of the search for a cause."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim.errors import InputError
from hdsim.roads.load import load_map
from hdsim.roads.tables import LIGHT
from hdsim_evaluation.verdicts.cause import find_cause
from hdsim_evaluation.verdicts.counterfactuals import CounterfactualReplay
from hdsim_evaluation.verdicts.paths import FrenetView
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_sim.ego import start_pose
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_validation.studies.failures.blame import run_part
from support import opendrive as od
from support.crashes import GLANCING, HARMLESS, Stage, at_crossroads, impaired, on_road
from support.scenes import CYCLIST, LIGHT_CODE, LIMIT, approaching, east, lane_at, route_along, straight, through, west

SLOW = impaired(personality={"own_speed": 0.5})


def judged(stage, folder):
    episode = stage.run(folder)
    (failure,) = judge_collisions(episode)
    return episode, failure


@pytest.mark.parametrize("dt", [0.05, 0.1, 0.2])
def test_the_last_takeover_leaves_r157s_stopping_distance(dt, tmp_path):
    _, failure = judged(on_road(20.0, settings={"dt": dt}).add(east(200.0)), tmp_path)
    # 0.4 s to perceive the risk, 0.75 s to react, half of the 0.6 s in which the brakes build up, and 7.59 m/s².
    needed = 0.4 + 0.75 + 0.3 + 20.0 / (2 * 7.59)
    evidence = failure["evidence"]
    assert failure["t"] - evidence["last_takeover_t"] == pytest.approx(needed, abs=0.05 + 1.5 * dt)
    ghost = evidence["ghost"]
    assert ghost["avoids"]
    assert ghost["t"][0] == evidence["last_takeover_t"]
    assert 200.0 - 4.6 - 25.0 * dt < max(ghost["x"]) < 200.0 - 4.6
    assert json.loads(json.dumps(failure, allow_nan=False)) == failure


def test_being_visible_is_no_cue(tmp_path):
    """It is alongside in plain view for five seconds before it swerves."""
    _, failure = judged(on_road(13.0).add(east(100.0, 13.0, -3.5), drive=[(5.0, 0.0, 0.05)]), tmp_path)
    assert 5.2 < failure["evidence"]["hazard_t"] < 5.6
    assert failure["verdict"] == "unavoidable"


@pytest.mark.parametrize(("sensors", "verdict"), [({}, "avoidable"), ({"range": 12.0}, "unavoidable")])
def test_the_careful_driver_has_only_the_stacks_sensors(sensors, verdict, tmp_path):
    stage = at_crossroads(27.0, 8.0, code=LIGHT_CODE, lights=15.0, settings={"sensors": sensors})
    assert judged(stage.add(approaching("S", 60.0, LIMIT)), tmp_path)[1]["verdict"] == verdict


def test_each_collision_of_a_stack_that_drives_on_is_judged(tmp_path):
    stage = on_road(10.0, settings={"after_collision": "continue", "wreck_seconds": 1.0})
    first, second = judge_collisions(stage.add(east(130.0)).add(east(20.0, 14.0)).run(tmp_path))[:2]
    assert (first["other"], first["verdict"]) == (1, "at_fault")
    assert (second["other"], second["type"], second["verdict"]) == (2, "struck_from_behind", "unavoidable")


@pytest.mark.parametrize("x", [102.0, 105.0, 106.0, 112.0])
def test_a_stack_is_not_blamed_for_where_it_is_put(x, tmp_path):
    episode, failure = judged(on_road(13.0).add(east(x), SLOW), tmp_path)
    assert failure["verdict"] == "unavoidable"
    assert find_cause(episode, failure)["kind"] == "normal_traffic"


def test_no_collision_no_failure(tmp_path):
    assert judge_collisions(on_road(10.0).add(east(130.0, 10.0)).run(tmp_path)) == []


def test_a_record_that_does_not_replay_is_refused(tmp_path):
    episode = on_road(12.0).add(east(170.0)).run(tmp_path)
    timeline = episode.folder / "timeline.json"
    timeline.write_text(timeline.read_text().replace("170.0", "190.0"))
    with pytest.raises(InputError, match="does not replay"):
        judge_collisions(SavedEpisode(episode.folder))


def test_a_bystander_is_not_named_and_changes_nothing(tmp_path):
    stage = at_crossroads(27.0, 8.0, code=LIGHT_CODE, lights=15.0)
    stage.add(approaching("N", 30.0, 8.0), GLANCING, glance=(0.5, 1.0))
    heedless = impaired(personality={"miss_sign": 1.0, **HARMLESS})
    episode, failure = judged(
        stage.add(approaching("S", 60.0, LIMIT), heedless, way=through(stage.road_map, "SN")), tmp_path
    )
    replay = CounterfactualReplay(episode, failure["t"], 2)
    assert replay.run(0, replay.edits_by_driver[1]).crashes
    cause = find_cause(episode, failure)
    assert [(edit["actor"], edit["kind"]) for edit in cause["edits"]] == [(2, "miss_sign")]
    assert cause["runs"] <= 22


def test_a_stack_that_is_not_deterministic_is_reported(tmp_path):
    episode, failure = judged(on_road(13.0, stack="support.crashes:Moody").add(east(120.0, 10.0), SLOW), tmp_path)
    cause = find_cause(episode, failure)
    assert (cause["kind"], cause["first_differing_t"]) == ("not_deterministic", 1.0)


def test_a_stack_that_fails_when_it_is_run_again_is_reported(tmp_path):
    (needed := tmp_path / "weights").touch()
    stage = on_road(13.0, stack="support.crashes:Brittle", needs=str(needed)).add(east(120.0, 10.0), SLOW)
    episode, failure = judged(stage, tmp_path)
    needed.unlink()
    cause = find_cause(episode, failure)
    assert cause["kind"] == "unknown"
    assert "FileNotFoundError" in cause["text"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.floats(8.0, 30.0), st.floats(0.0, 0.7), st.floats(2.0, 4.0))
def test_the_needed_braking_is_that_of_the_textbook(speed, share, seconds):
    """For a leader at a steady speed."""
    times, closing = np.arange(0.0, seconds, 0.1), speed * (1.0 - share)
    gap, ones = closing * (times[-1] - times), np.ones(len(times))
    view = FrenetView(
        0.1, speed * times, speed * ones, gap, gap + 4.5, 0 * ones, -ones, ones, share * speed * ones, 0 * ones
    )
    assert view.needed_brake(0, 1.0) == pytest.approx(closing**2 / (2.0 * gap[10]), rel=0.02)


def test_the_parts_of_the_study():
    assert [row["verdict"] for row in run_part("blind", "grid", 0)] == ["at_fault"]
    assert [(row["type"], row["rule"]) for row in run_part("at_red", "town", 2)] == [("struck_from_behind", None)]


@pytest.mark.parametrize(("strayed", "start", "rule"), [(1.6, 46.0, None), (0.0, 70.0, "give way")])
def test_edging_into_a_turn_is_no_fault_if_the_other_left_its_lane_to_get_there(tmp_path, strayed, start, rule):
    oncoming = approaching("E", start, 15.0)
    stage = at_crossroads(2.0, 1.5, "WN").add(oncoming._replace(y=oncoming.y - strayed))
    (failure,) = judge_collisions(stage.run(tmp_path))
    assert failure["evidence"]["rule"] == rule


def test_turning_across_a_cyclist_who_rides_beside_is_a_failure_to_give_way(tmp_path):
    rider = approaching("W", 20.0, 5.0)
    stage = at_crossroads(20.0, 5.0, "WS").add(rider._replace(y=rider.y - 2.0), body=CYCLIST)
    (failure,) = judge_collisions(stage.run(tmp_path))
    assert (failure["type"], failure["verdict"], failure["evidence"]["rule"]) == ("cyclist", "at_fault", "give way")


def test_a_lane_change_on_its_own_side_is_no_fault_when_oncoming_traffic_has_crossed_over(tmp_path):
    road_map = straight(lanes=2, oncoming=1)
    route = route_along(road_map, [lane_at(road_map, 1.0, -3.5)], 100)
    stage = Stage(road_map, route, east(100.0, 12.0, -3.5), at=1.0, left=3.5).add(west(210.0, 12.0, y=1.2))
    (failure,) = judge_collisions(stage.run(tmp_path))
    assert (failure["type"], failure["evidence"]["rule"]) == ("oncoming", None)


def test_a_lane_change_before_a_junction_is_not_driving_on_the_wrong_side(tmp_path):
    road_map = load_map("grid")
    lanes = road_map.roads.lanes
    across = int(np.flatnonzero((lanes["junction"] >= 0) & (lanes["turn"] == 0) & (lanes["control"] == LIGHT))[0])
    way = [od.predecessors(road_map, across)[0], across, od.successors(road_map, across)[0]]
    route = route_along(road_map, way, round(lanes["length"][way[0]]) - 40)
    start = start_pose(route)._replace(speed=12.0)
    side = 3.5 * (1 if lanes["left"][way[0]] >= 0 else -1)
    beside = start._replace(x=start.x - side * np.sin(start.heading), y=start.y + side * np.cos(start.heading))
    x, y, _ = route.points[72]
    stage = Stage(road_map, route, beside).add(start._replace(x=x, y=y, heading=start.heading + np.pi, speed=5.0))
    (failure,) = judge_collisions(stage.run(tmp_path))
    assert failure["evidence"]["rule"] not in ("wrong side", "lane change")


def test_stopping_across_a_cyclists_path_is_turning_across_it(tmp_path):
    rider = approaching("W", 23.0, 5.0)
    stage = at_crossroads(20.0, 5.0, "WS", at=4.2, accel=-8.0).add(rider._replace(y=rider.y - 2.0), body=CYCLIST)
    (failure,) = judge_collisions(stage.run(tmp_path))
    assert (failure["speed"], failure["evidence"]["rule"]) == (0.0, "give way")
