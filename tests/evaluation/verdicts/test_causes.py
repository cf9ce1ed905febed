"""A cause is the mistake that led to this crash, and it agrees with the verdict."""

import pytest

from hdsim_drivers.perception.program import Edit
from hdsim_evaluation.verdicts.cause import find_cause
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_sim.timeline import AssignDriver, Follow
from support.crashes import at_crossroads, impaired, on_road
from support.scenes import LIGHT_CODE, LIMIT, OBSTACLE, YIELD_CODE, approaching, east, through
from support.stages import RIGHT_LANE, from_the_south, swerve


def explained(stage, folder):
    episode = stage.run(folder)
    (failure,) = judge_collisions(episode)
    return failure, find_cause(episode, failure)


def kinds(cause):
    return [edit["kind"] for edit in cause["edits"]]


def test_a_red_light_that_was_run_earlier_does_not_explain_a_head_on_crash(tmp_path):
    program = impaired(physiology={"miss_sign": 1.0}, attention={"lane_offset": 2.0})
    stage = at_crossroads(95.0, 10.0, code=LIGHT_CODE, at=0.0, left=0.6)
    stage.add(approaching("E", 45.0, LIMIT), program, way=through(stage.road_map, "EW"), glance=(4.0, 4.0))
    failure, cause = explained(stage, tmp_path)
    assert (failure["type"], kinds(cause)) == ("oncoming", ["lane_offset"])
    assert "strayed" in cause["text"]


@pytest.mark.parametrize("x", [86.0, 90.0])
def test_a_driver_who_overlooks_traffic_and_pulls_out(x, tmp_path):
    program = impaired().model_copy(
        update={"personality": (Edit(kind="miss_object", amount=1.0, where=("beside", "behind")),)}
    )
    stage = on_road(13.0, x=x).add(east(160.0, 0.0, RIGHT_LANE), program)
    failure, cause = explained(stage.add(east(171.0, y=RIGHT_LANE), body=OBSTACLE), tmp_path)
    assert (failure["type"], kinds(cause)) == ("cut_in", ["miss_object"])
    assert cause["text"].startswith("Car 1 overlooked the stack and moved over into its path;")


def test_a_driver_with_priority_is_not_blamed_for_its_misjudgements(tmp_path):
    stage = at_crossroads(20.0, 6.0, "WN")
    hasty = impaired(personality={"distance": 1.2, "own_speed": -0.2, "others_speed": -0.3}, physiology={"delay": 0.8})
    stage.add(approaching("E", 40.0, LIMIT), hasty, way=through(stage.road_map, "EW"))
    failure, cause = explained(stage, tmp_path)
    assert (failure["evidence"]["rule"], cause["kind"], cause["edits"]) == ("give way", "stack", [])
    assert cause["text"].startswith("The stack's own mistake: it did not give way to car 1.")


def test_a_stack_that_runs_a_red_light_is_the_cause(tmp_path):
    stage = at_crossroads(27.0, 8.0, code=LIGHT_CODE)
    slow = impaired(physiology={"miss_object": 1.0, "delay": 0.8})
    stage.add(approaching("N", 40.0, LIMIT), slow, way=through(stage.road_map, "NS"))
    failure, cause = explained(stage, tmp_path)
    assert failure["evidence"]["rule"] == "red light"
    assert cause["text"].startswith("The stack's own mistake: it ran the red light.")
    assert "car 1" not in cause["text"].lower()


def test_a_driver_with_ten_errors_has_at_most_three_named(tmp_path):
    blind = {"miss_sign": 1.0, "miss_object": 1.0}
    program = impaired(
        personality={**blind, "distance": 1.2, "own_speed": -0.15, "others_speed": -0.4, "light_colour": 1.0},
        physiology={**blind, "delay": 0.5, "lane_offset": 0.2, "size": -0.1},
    )
    _, cause = explained(from_the_south(program, YIELD_CODE, "SN", 36.0), tmp_path)
    mistake, _ = cause["text"].split(" and did not give way")
    assert mistake.startswith("Car 1 overlooked")
    assert mistake.count(",") <= 2


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        (
            on_road(13.0).add(east(99.0, 13.0, RIGHT_LANE), drive=swerve(3.0, 0.06, 1.0)),
            "Car 1 moved over into the stack's path, as scripted.",
        ),
        (
            on_road(12.0).add(east(115.0, 12.0), drive=[(2.0, -6.0)]),
            "Car 1 braked at 6.0 m/s² in front of the stack, as scripted.",
        ),
        (
            on_road(13.0).add(east(118.0, 13.0)).add(east(180.0), body=OBSTACLE),
            "Car 1 had collided with parked vehicle 2, ",
        ),
        (on_road(12.0).add(east(150.0)), "it did not keep a clear distance from car 1. Car 1 stood as scripted"),
    ],
)
def test_a_scripted_manoeuvre_is_not_put_down_to_normal_drivers(stage, words, tmp_path):
    _, cause = explained(stage, tmp_path)
    assert words in cause["text"]
    assert "normal drivers" not in cause["text"]


def test_a_script_is_not_put_down_to_the_driver_who_takes_over_at_its_end(tmp_path):
    stage = on_road(13.0).add(east(150.0))
    stage.timeline += [Follow(0, 1, ((150.0, 0.0, 0.0, 0.0, 0.0),) * 32), AssignDriver(32, 1, "normal")]
    failure, cause = explained(stage, tmp_path)
    assert failure["other_style"] == "none"
    assert "as scripted" in cause["text"] and "normal drivers" not in cause["text"]
