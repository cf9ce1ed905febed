import math

import pytest
from pytest import approx

from hdsim.jit import table
from hdsim.metrics.route_monitor import route_measures
from hdsim.metrics.scored_collisions import ScoredCollisions
from hdsim.recording.trace import TRACE
from hdsim.roads.tables import AMBER, GREEN, RED
from hdsim.stack.control import Control
from hdsim_sim.review.traffic_law import lines_run
from support import opendrive as od
from support.scenes import (
    LIGHT_CODE,
    LIMIT,
    LINE,
    STOP_CODE,
    YIELD_CODE,
    Scene,
    blind,
    controlled,
    crossroads,
    east,
    route_along,
    route_east,
    straight,
    through,
)


def on_road(road_map, stack, **options):
    return Scene(road_map, route_east(road_map), stack, **options)


def measures(scene):
    return route_measures(scene.simulation.route_monitor)


def test_a_route_driven_to_its_end_is_complete_and_clean():
    scene = on_road(straight(length=500), blind(10.0)).run(100)
    assert scene.simulation.status == "completed"
    assert measures(scene) == {
        "route_completion": 100.0,
        "outside_lanes_percent": 0.0,
        "distance_m": approx(457.0, abs=3.0),
        "speeding_s": 0.0,
        "min_speed_percents": [],
    }


@pytest.mark.parametrize(("speed", "dt"), [(2.0, 0.05), (13.0, 0.1), (35.0, 0.2)])
@pytest.mark.parametrize(
    ("code", "state", "infractions"),
    [
        (LIGHT_CODE, RED, {"red_light": 1}),
        (LIGHT_CODE, AMBER, {}),
        (LIGHT_CODE, GREEN, {}),
        (STOP_CODE, RED, {"stop_infraction": 1}),
        (YIELD_CODE, RED, {}),
    ],
)
@pytest.mark.parametrize("at_junction", [False, True])
def test_a_blind_stack_is_charged_once_for_each_line(at_junction, code, state, infractions, speed, dt):
    road_map = crossroads(code) if at_junction else controlled(code)
    route = route_along(road_map, through(road_map, "WE")) if at_junction else route_east(road_map)
    scene = Scene(road_map, route, blind(speed), dt=dt)
    scene.hold_lights(state)
    assert scene.run(300).simulation.status == "completed"
    assert +scene.event_log.infractions == infractions
    assert [event["kind"] for event in scene.event_log.events] == list(infractions)


def test_each_of_several_lines_counts():
    codes = [LIGHT_CODE, STOP_CODE, STOP_CODE, LIGHT_CODE]
    signs = od.signals(*(od.signal(n, code, 100 + 30 * n) for n, code in enumerate(codes)))
    scene = on_road(straight(length=300, extra=signs), blind(10.0))
    scene.hold_lights(RED)
    assert +scene.run(60).event_log.infractions == {"red_light": 2, "stop_infraction": 2}


@pytest.mark.parametrize(("short", "infractions"), [(-1.0, 0), (1.0, 0), (4.0, 0), (15.0, 1)])
def test_a_halt_counts_only_near_the_sign(short, infractions):
    def halt_then_go(frame):
        if frame["t"] > 70.0:
            return Control(accel=1.0)
        to_go = LINE - short - frame["ego"]["x"] - frame["ego"]["length"] / 2
        return Control(accel=4.0 * (min(to_go, 4.0) - frame["ego"]["speed"]))

    scene = on_road(controlled(STOP_CODE), halt_then_go).run(80)
    assert scene.actor(0)["x"] > LINE + 10.0
    assert scene.event_log.infractions["stop_infraction"] == infractions


@pytest.mark.parametrize("rules", ["1.0", "2.1"])
@pytest.mark.parametrize(
    ("before", "nose_past", "after", "points", "violations"),
    [
        (AMBER, -0.5, RED, 1, 1),
        (AMBER, 0.5, RED, 1, 0),
        (AMBER, 5.2, RED, 1, 0),  # the car is 4.7 m long, and its tail counts for a metre more
        (AMBER, 5.9, RED, 0, 0),
        (RED, 3.5, GREEN, 0, 1),
    ],
)
def test_a_red_light_costs_points_by_the_tail_and_is_a_violation_by_the_nose(
    rules, before, nose_past, after, points, violations
):
    scene = on_road(controlled(LIGHT_CODE), blind(2.0), rules=rules)
    scene.hold_lights(before)
    while scene.actor(0)["x"] + scene.actor(0)["length"] / 2 < LINE + nose_past:
        scene.run(0.1)
    scene.hold_lights(after)
    log = scene.run(10).event_log
    assert (log.infractions["red_light"], len(list(lines_run(log.events)))) == (points, violations)
    assert [event.get("scored", True) for event in log.events] == [bool(points)] * max(points, violations)


@pytest.mark.parametrize(("rules", "scored"), [("1.0", 1), ("longest6", 1), ("2.0", 0), ("2.1", 0), ("bench2drive", 0)])
def test_being_hit_while_standing_costs_points_only_under_the_first_rules(rules, scored):
    scene = on_road(straight(), lambda frame: Control(), start=east(20.0), rules=rules)
    scene.add(east(5.0, 10.0), None)
    log = scene.run(5).event_log
    assert (log.infractions["collisions_vehicle"], log.unscored_collisions, log.collided) == (scored, 1 - scored, True)
    assert [event.get("scored", True) for event in log.events if event["kind"] == "collision"] == [bool(scored)]


@pytest.mark.parametrize(
    ("rules", "t", "other", "x", "been_to", "counts"),
    [
        ("1.0", 9.0, 2, 2.5, 2.5, False),
        ("1.0", 9.0, 2, 4.0, 4.0, True),
        ("2.0", 9.0, 2, 4.0, 4.0, False),
        ("2.0", 9.0, 2, 1.0, 6.0, True),
        ("2.0", 4.0, 1, 20.0, 20.0, False),
        ("1.0", 4.0, 1, 20.0, 20.0, False),
        ("2.0", 6.0, 1, 20.0, 20.0, True),
    ],
)
def test_a_second_collision_in_one_place_or_with_one_actor_is_not_scored(rules, t, other, x, been_to, counts):
    scored, rows = ScoredCollisions(rules), table(2, TRACE)
    assert scored.counts(0.0, 1, 0.0, 0.0, 5.0)
    rows["x"] = been_to, x
    scored.follow(rows, 0)
    assert scored.counts(t, other, x, 0.0, 5.0) == counts


@pytest.mark.parametrize(
    ("length", "rules", "status", "seconds"),
    [
        (1500, "1.0", "blocked", 180.0),
        (141, "1.0", "timeout", 85.0),
        (141, "2.0", "blocked", 180.0),
        (141, "bench2drive", "blocked", 60.0),
    ],
)
def test_a_stack_that_stands_is_blocked_or_runs_out_of_time(length, rules, status, seconds):
    scene = on_road(straight(length=length), lambda frame: Control(), rules=rules).run(400)
    assert (scene.simulation.status, scene.simulation.tick / 10) == (status, approx(seconds, abs=1.0))
    assert measures(scene)["route_completion"] == 0.0


@pytest.mark.parametrize(
    ("rules", "status", "seconds"), [("2.0", "completed", 229.0), ("bench2drive", "timeout", 200.0)]
)
def test_bench2drive_ends_a_route_after_4000_ticks_however_it_progresses(rules, status, seconds):
    scene = on_road(straight(length=500), blind(2.0), rules=rules).run(400)
    assert (scene.simulation.status, scene.simulation.tick / 10) == (status, approx(seconds, abs=2.0))


def test_a_stack_that_crawls_times_out_with_the_share_that_it_drove():
    scene = on_road(straight(length=241), blind(0.5)).run(400)
    assert scene.simulation.status == "timeout"
    assert measures(scene)["route_completion"] == approx(100 * 0.5 * 165 / 200, abs=1.0)


@pytest.mark.parametrize("heading", [0.3, -math.pi / 2, math.pi])
def test_a_stack_that_drives_off_has_deviated_at_30_m(heading):
    scene = on_road(straight(), blind(5.0), start=east(20.0)._replace(heading=heading)).run(60)
    ego = scene.actor(0)
    assert scene.simulation.status == "deviated"
    assert math.hypot(ego["y"], min(ego["x"] - 20.0, 0.0)) == approx(30.0, abs=0.6)


@pytest.mark.parametrize(
    ("y", "rules", "outside"),
    [(-3.5, "1.0", False), (3.5, "1.0", True), (-6.2, "1.0", False), (-6.2, "2.0", True), (-7.0, "1.0", True)],
)
def test_the_share_of_the_route_outside_its_lanes(y, rules, outside):
    scene = on_road(straight(lanes=2, oncoming=1, length=440), blind(10.0), start=east(20.0, 10.0), rules=rules)
    scene.run(30).simulation.backend.set_pose(0, east(320.0, 10.0, y))
    assert scene.run(30).simulation.status == "completed"
    assert measures(scene)["outside_lanes_percent"] == approx(25.0 * outside, abs=1.5)


def test_speeding_and_dawdling_are_measured():
    assert measures(on_road(straight(), blind(20.0), start=east(20.0, 20.0)).run(12))["speeding_s"] == approx(12.0)
    scene = on_road(straight(length=240), blind(LIMIT / 2), start=east(20.0, LIMIT / 2))
    scene.add(east(0.0, LIMIT, y=200.0), None)
    assert measures(scene.run(60))["min_speed_percents"] == approx([50.0] * 4)
