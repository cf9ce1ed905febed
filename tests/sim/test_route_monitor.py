import math

import pytest
from pytest import approx

from hdsim.metrics.route_monitor import route_measures
from hdsim.roads.tables import AMBER, GREEN, RED
from hdsim.stack.control import Control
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


@pytest.mark.parametrize(("nose_past", "infractions"), [(0.5, 0), (-0.5, 1)])
def test_a_nose_over_the_line_before_red_is_excused(nose_past, infractions):
    scene = on_road(controlled(LIGHT_CODE), blind(2.0))
    scene.hold_lights(AMBER)
    while scene.actor(0)["x"] + scene.actor(0)["length"] / 2 < LINE + nose_past:
        scene.run(0.1)
    scene.hold_lights(RED)
    assert scene.run(10).event_log.infractions["red_light"] == infractions


@pytest.mark.parametrize(
    ("length", "rules", "status", "seconds"),
    [(1500, "1.0", "blocked", 180.0), (141, "1.0", "timeout", 85.0), (141, "2.0", "blocked", 180.0)],
)
def test_a_stack_that_stands_is_blocked_or_runs_out_of_time(length, rules, status, seconds):
    scene = on_road(straight(length=length), lambda frame: Control(), rules=rules).run(400)
    assert (scene.simulation.status, scene.simulation.tick / 10) == (status, approx(seconds, abs=1.0))
    assert measures(scene)["route_completion"] == 0.0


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
