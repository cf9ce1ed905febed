"""Crashes of two or three road users whose type, verdict and cause are known from how they are staged."""

from typing import NamedTuple

import pytest

from hdsim_evaluation.verdicts.cause import find_cause
from hdsim_evaluation.verdicts.verdict import judge_collisions
from support.crashes import GLANCING, HARMLESS, Stage, at_crossroads, impaired, on_road
from support.scenes import (
    CYCLIST,
    LIGHT_CODE,
    LIMIT,
    LINE,
    OBSTACLE,
    PEDESTRIAN,
    STOP_CODE,
    TRUCK,
    YIELD_CODE,
    approaching,
    controlled,
    east,
    straight,
    west,
)
from support.stages import (
    RED_AHEAD,
    RIGHT_LANE,
    TURN_LEFT,
    WEST_GREEN,
    at_roundabout,
    before_a_child,
    from_the_south,
    late_from_the_south,
    one_lane,
    swerve,
    waiting_at_red,
    walking,
)


class Known(NamedTuple):
    stage: Stage
    type: str
    verdict: str
    rule: str | None = None
    edits: tuple = ()  # (actor, layer, kind) of the cause; none if the crash happens among normal drivers
    words: str = ""  # in the cause's sentence
    kind: str | None = None  # of the cause, if it is neither of the usual two


def fault(stage, crash_type, rule, *cause):
    return Known(stage, crash_type, "at_fault", rule, *cause)


def avoidable(stage, crash_type, *cause):
    return Known(stage, crash_type, "avoidable", None, *cause)


def unavoidable(stage, crash_type, *cause):
    return Known(stage, crash_type, "unavoidable", None, *cause)


GLANCE = ((1, "attention", "glance"),)

AT_FAULT = {
    "into a standing car": fault(on_road(12.0).add(east(170.0)), "lead_stopped", "clear distance"),
    "into a braking lead": fault(
        on_road(12.0).add(east(125.0, 12.0), drive=[(3.0, -4.0)]), "lead_braking", "clear distance"
    ),
    "into a slower lead": fault(on_road(12.0).add(east(140.0, 6.0)), "lead_slower", "clear distance"),
    "into a parked car": fault(on_road(12.0).add(east(160.0, y=-1.3), body=OBSTACLE), "obstacle", "clear distance"),
    "into a cyclist": fault(on_road(12.0).add(east(140.0, 4.0, -0.9), body=CYCLIST), "cyclist", "clear distance"),
    "into somebody who has long been crossing": fault(
        on_road(12.0).add(walking(170.0, -7.5, 1.4), body=PEDESTRIAN), "pedestrian", "clear distance"
    ),
    "too fast for the fog": fault(
        on_road(24.0, straight(kmh=100), settings={"weather": "fog"}).add(east(260.0)), "lead_stopped", "clear distance"
    ),
    "into a drunk who waits at red": fault(
        on_road(12.0, controlled(LIGHT_CODE), 120.0, lights=RED_AHEAD).add(
            east(LINE - 4.0), impaired(physiology={"delay": 0.8, "miss_object": 1.0})
        ),
        "lead_stopped",
        "clear distance",
        (),
        "among normal drivers too",
    ),
    "through a red light": fault(
        at_crossroads(40.0, 10.0, code=LIGHT_CODE).add(approaching("S", 43.5, 10.0)), "crossing_paths", "red light"
    ),
    "through a red light, keeping left": fault(
        at_crossroads(40.0, 10.0, code=LIGHT_CODE, rule="LHT").add(approaching("N", 43.5, 10.0, "LHT")),
        "crossing_paths",
        "red light",
    ),
    "through a red light into somebody just past the line": fault(
        on_road(12.0, controlled(LIGHT_CODE), 150.0, lights=RED_AHEAD).add(
            walking(LINE + 1.0, -3.0, 0.0), body=PEDESTRIAN, drive=[(3.0, 4.0)]
        ),
        "pedestrian",
        "red light",
    ),
    "past a stop sign": fault(
        at_crossroads(40.0, 10.0, code=STOP_CODE, arms="WE").add(approaching("N", 36.5, 10.0)),
        "crossing_paths",
        "stop sign",
    ),
    "past a yield sign": fault(
        at_crossroads(40.0, 10.0, code=YIELD_CODE, arms="WE").add(approaching("N", 36.5, 10.0)),
        "crossing_paths",
        "give way",
    ),
    "ahead of traffic from the right": fault(
        at_crossroads(40.0, 10.0).add(approaching("S", 43.5, 10.0)), "crossing_paths", "give way"
    ),
    "left across oncoming traffic": fault(
        at_crossroads(20.0, 6.0, "WN").add(approaching("E", 52.0, 12.0)), "turn_across_path", "give way"
    ),
    "right across oncoming traffic, keeping left": fault(
        at_crossroads(20.0, 6.0, "WS", rule="LHT").add(approaching("E", 52.0, 12.0, "LHT")),
        "turn_across_path",
        "give way",
    ),
    "out of a side road, and struck from behind": fault(
        at_crossroads(10.0, 5.0, "WS", YIELD_CODE, "WE").add(approaching("N", 58.0, LIMIT)),
        "crossing_paths",
        "give way",
    ),
    "onto a roundabout, in front of a driver who overlooks it": fault(
        at_roundabout(entering=True),
        "crossing_paths",
        "give way",
        ((1, "personality", "miss_object"),),
        "Car 1 overlooked the stack and did not stop for it",
    ),
    "out of turn at an all-way stop": fault(
        at_crossroads(2.85, 0.0, code=STOP_CODE, at=2.5, accel=2.5).add(approaching("N", 2.8), drive=[(0.5, 0.9)]),
        "crossing_paths",
        "give way",
    ),
    "sideways into a neighbour": fault(
        on_road(12.0, at=3.0, left=-3.5).add(east(100.0, 12.0, RIGHT_LANE)), "own_lane_change", "lane change"
    ),
    "in front of a faster car": fault(
        on_road(8.0, at=3.0, left=-3.5).add(east(62.0, 14.0, RIGHT_LANE)), "own_lane_change", "lane change"
    ),
    "pulling out from a standstill": fault(
        on_road(0.0, at=2.0, accel=1.5, left=-3.5, over=0.1).add(east(42.0, 13.0, RIGHT_LANE)),
        "own_lane_change",
        "pulling out",
    ),
    "on the wrong side": fault(on_road(12.0, at=2.0, left=3.0).add(west(230.0, 12.0)), "oncoming", "wrong side"),
    "off the road": fault(
        on_road(12.0, one_lane(), at=2.0, left=-4.0).add(walking(160.0, -4.0, 0.0), body=PEDESTRIAN),
        "pedestrian",
        "left the road",
    ),
    "backwards": fault(on_road(0.0, at=1.0, accel=1.0, reverse=True).add(east(90.0)), "other", "reversing"),
    "speeding, where the limit leaves room to stop": fault(
        on_road(24.0, one_lane()).add(walking(200.0, -2.6, 0.0), body=PEDESTRIAN, drive=[(2.0, 3.0), (2.4, 0.0)]),
        "pedestrian",
        "speeding",
    ),
    "into a driver who is slow only because it feels fast": fault(
        on_road(13.0).add(east(120.0, 10.0), impaired(personality={"own_speed": 0.5, **HARMLESS})),
        "lead_slower",
        "clear distance",
        (),
        "did not keep a clear distance from car 1",
        "stack",
    ),
    "braking for nothing": fault(
        on_road(13.0, at=4.0, accel=-8.0).add(east(88.0, 13.0), drive=[(5.2, -6.0)]),
        "struck_from_behind",
        "abrupt braking",
    ),
    "hit while stalled across a road that has priority": fault(
        at_crossroads(0.0, 5.0, code=YIELD_CODE, arms="WE", at=1.5, accel=-2.0).add(approaching("S", 95.0, 12.0)),
        "crossing_paths",
        "needless stop",
    ),
}

AVOIDABLE = {
    "a red light is overlooked": avoidable(
        from_the_south(impaired(personality=HARMLESS, physiology={"miss_sign": 1.0, "size": -0.02}), LIGHT_CODE),
        "crossing_paths",
        ((1, "physiology", "miss_sign"),),
        "Car 1 overlooked the light ahead and ran the red light; without that oversight there is no crash.",
    ),
    "a stop sign is overlooked": avoidable(
        from_the_south(impaired(personality=HARMLESS, physiology={"miss_sign": 1.0}), STOP_CODE, "SN", 51.0),
        "crossing_paths",
        ((1, "physiology", "miss_sign"),),
        "ran the stop sign",
    ),
    "a red light is missed in a glance": avoidable(
        late_from_the_south(GLANCING, glance=(0.1, 9.0)), "crossing_paths", GLANCE, "and ran the red light"
    ),
    "green seems to linger": avoidable(
        late_from_the_south(impaired(personality={"light_colour": 6.0, **HARMLESS})),
        "crossing_paths",
        ((1, "personality", "light_colour"),),
        "still saw green for 6.0 s after the light changed and ran the red light",
    ),
    "either of two errors is enough to run the red light": avoidable(
        late_from_the_south(
            impaired(personality={"light_colour": 6.0, **HARMLESS}, attention={"glance": 1.0}), (0.1, 9.0)
        ),
        "crossing_paths",
        ((1, "attention", "glance"), (1, "personality", "light_colour")),
        "without those errors",
    ),
    "a red light is run by a car that would have priority if the lights were off": avoidable(
        at_crossroads(27.0, 8.0, code=LIGHT_CODE, lights=WEST_GREEN).add(approaching("S", 60.0, LIMIT)),
        "crossing_paths",
    ),
    "a driver enters the roundabout without yielding": avoidable(
        at_roundabout(entering=False), "crossing_paths", ((1, "personality", "miss_sign"),), "did not give way"
    ),
    "oncoming traffic turns across": avoidable(
        at_crossroads(45.0, 10.0).add(
            approaching("E", 20.0, 5.0), drive=[(0.0, 0.0, 0.0, 1), (4.0, 0.0, TURN_LEFT, 1)]
        ),
        "turn_across_path",
    ),
    "a slower car cuts in": avoidable(
        on_road(13.0).add(east(135.0, 7.0, RIGHT_LANE), drive=swerve(2.4, 0.05, 1.9, 1)), "cut_in"
    ),
    "somebody steps out some way ahead": avoidable(
        on_road(12.0, one_lane()).add(walking(160.0, -3.2, 0.0), body=PEDESTRIAN, drive=[(2.0, 3.0), (2.4, 0.0)]),
        "pedestrian",
    ),
    "an oncoming driver misplaces its lane": avoidable(
        on_road(12.0, one_lane(), at=0.0, left=0.6).add(
            west(220.0, LIMIT), impaired(personality=HARMLESS, attention={"lane_offset": 2.0}), glance=(1.5, 6.0)
        ),
        "oncoming",
        ((1, "attention", "lane_offset"),),
        "saw its lane 2.0 m too far left",
    ),
    "the lead is stopped dead by a crash": avoidable(
        on_road(13.0).add(east(118.0, 13.0)).add(east(180.0), body=OBSTACLE), "lead_braking"
    ),
    "a follower misjudges its gap, and the stack brakes harder than it need": avoidable(
        before_a_child(impaired(personality={"distance": 1.5, **HARMLESS}), 9.0),
        "struck_from_behind",
        ((1, "personality", "distance"),),
        "saw gaps as 150% longer than they were",
    ),
    "a follower is slow to react, and the stack brakes harder than it need": avoidable(
        before_a_child(impaired(personality=HARMLESS, physiology={"delay": 1.5}), 12.0, 0.3),
        "struck_from_behind",
        ((1, "physiology", "delay"),),
        "s more slowly than usual and braked",
    ),
}

UNAVOIDABLE = {
    "hit at a red light by a driver who looks away": unavoidable(
        waiting_at_red(at=0.0, accel=-2.0),
        "struck_from_behind",
        GLANCE,
        "and braked too late for the stack; without that glance there is no crash.",
    ),
    "`basic` is hit as it stops at a red light": unavoidable(
        waiting_at_red(5.0, 20.0, stack="basic"), "struck_from_behind", GLANCE
    ),
    "a standing car is pushed into the stack": unavoidable(
        waiting_at_red(at=0.0, accel=-2.0).add(east(LINE - 21.2, 7.0), drive=[(0.0, -2.0)]),
        "struck_from_behind",
        GLANCE,
        "the stack and car 2 do not collide",
    ),
    "hit from behind while running a red light": unavoidable(
        at_crossroads(20.0, 5.0, code=LIGHT_CODE).add(approaching("W", 70.0, LIMIT)), "struck_from_behind"
    ),
    "hit from behind while braking hard for a child": unavoidable(
        on_road(13.0, one_lane(), at=4.0, accel=-8.0)
        .add(east(91.0, 13.0))
        .add(walking(169.0, -3.0, 0.0), body=PEDESTRIAN, drive=[(3.0, 3.0), (3.5, 0.0)]),
        "struck_from_behind",
    ),
    "hit from behind long after changing lane": unavoidable(
        on_road(8.0, at=0.5, left=-3.5).add(east(40.0, 14.0, RIGHT_LANE)), "struck_from_behind"
    ),
    "a neighbour swerves into the stack's side": unavoidable(
        on_road(13.0).add(east(99.0, 13.0, RIGHT_LANE), drive=swerve(3.0, 0.06, 1.0)), "cut_in"
    ),
    "somebody runs out from behind a truck": unavoidable(
        on_road(12.0)
        .add(walking(160.0, -4.0, 0.0), body=PEDESTRIAN, drive=[(3.4, 6.0)])
        .add(east(154.0, y=-3.0), body=TRUCK._replace(kind="obstacle")),
        "pedestrian",
    ),
    "the car in front reverses": unavoidable(on_road(0.0).add(east(110.0, -2.0)), "other"),
}

KNOWN = AT_FAULT | AVOIDABLE | UNAVOIDABLE


@pytest.mark.parametrize("name", KNOWN)
def test_type_verdict_and_cause(name, tmp_path):
    known = KNOWN[name]
    episode = known.stage.run(tmp_path)
    (failure,) = judge_collisions(episode)
    evidence = failure["evidence"]
    assert (failure["type"], failure["verdict"], evidence["rule"]) == (known.type, known.verdict, known.rule)
    cause = find_cause(episode, failure)
    assert cause["kind"] == (known.kind or ("edits" if known.edits else "normal_traffic"))
    assert tuple((edit["actor"], edit["layer"], edit["kind"]) for edit in cause["edits"]) == known.edits
    assert known.words in cause["text"]
