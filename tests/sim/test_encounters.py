"""Scripted crashes of a blind stack, whose types are known by construction."""

import math

import pytest

from hdsim.engine.backend import Pose
from hdsim.stack.control import Control
from support import opendrive as od
from support.scenes import (
    CAR,
    CYCLIST,
    MOUTH,
    OBSTACLE,
    PEDESTRIAN,
    Scene,
    approaching,
    blind,
    crossroads,
    east,
    lane_at,
    route_along,
    straight,
    through,
    west,
)


def on_road(start=None, stack=None, **options):
    road_map, start = straight(lanes=2, oncoming=1), start or east(100.0, 12.0)
    return Scene(
        road_map,
        route_along(road_map, [lane_at(road_map, 100.0, 0.0)], 90),
        stack or blind(start.speed),
        start,
        **options,
    )


def crash_type(scene):
    (crash,) = [event for event in scene.run(20).events("collision") if 0 in event["actors"]]
    return crash["type"]


@pytest.mark.parametrize("dt", [0.05, 0.1])
@pytest.mark.parametrize(
    ("pose", "body", "accel", "expected"),
    [
        (east(160.0), CAR, 0.0, "lead_stopped"),
        (east(160.0, y=1.2), CAR, 0.0, "lead_stopped"),
        (east(200.0, 8.0), CAR, -4.0, "lead_stopped"),
        (east(115.0, 12.0), CAR, -4.0, "lead_braking"),
        (east(140.0, 6.0), CAR, 0.0, "lead_slower"),
        (east(140.0, 6.0, y=-1.2), CAR, 0.0, "lead_slower"),
        (east(60.0, 20.0), CAR, 0.0, "struck_from_behind"),
        (east(60.0, 20.0, y=1.2), CAR, 0.0, "struck_from_behind"),
        (east(130.0, 9.0, y=-3.5)._replace(heading=0.04), CAR, 0.0, "cut_in"),
        (east(100.5, 12.0, y=-3.5)._replace(heading=0.05), CAR, 0.0, "cut_in"),
        (west(200.0, 12.0, y=1.0), CAR, 0.0, "oncoming"),
        (Pose(160.0, -7.5, 0.0, math.pi / 2, 1.5), PEDESTRIAN, 0.0, "pedestrian"),
        (east(140.0, 4.0, y=-0.9), CYCLIST, 0.0, "cyclist"),
        (east(140.0), OBSTACLE, 0.0, "obstacle"),
    ],
)
def test_crashes_on_the_open_road(pose, body, accel, expected, dt):
    scene = on_road(dt=dt)
    scene.drive(scene.add(pose, None, body), accel=accel)
    assert crash_type(scene) == expected


@pytest.mark.parametrize("speed", [10.0, 25.0, 40.0])
@pytest.mark.parametrize("x", [200.0, 200.7, 201.4, 202.1, 202.8, 203.5])
def test_a_stopped_lead_is_one_however_deep_the_last_step_goes(x, speed):
    scene = on_road(east(100.0, speed), dt=0.2)
    scene.add(east(x), None)
    assert crash_type(scene) == "lead_stopped"


@pytest.mark.parametrize("other", [east(100.0, 12.0, y=-3.5), east(75.0, 18.0, y=-3.5)])
def test_the_stacks_own_lane_change(other):
    scene = on_road(east(100.0, 12.0)._replace(heading=-0.06))
    scene.add(other, None)
    assert crash_type(scene) == "own_lane_change"


def test_a_wreck_is_a_stopped_lead_whichever_way_it_faces():
    scene = on_road(east(100.0, 12.0, y=-0.5))
    scene.add(west(180.0, 2.0, y=0.0), None)
    scene.add(east(175.0, y=1.7), None, OBSTACLE)
    assert crash_type(scene) == "lead_stopped"


def test_a_standing_stack_is_struck_from_behind():
    scene = on_road(east(100.0), lambda frame: Control())
    scene.add(east(50.0, 12.0), None)
    assert crash_type(scene) == "struck_from_behind"


def at_crossroads(distance):
    road_map = crossroads()
    return Scene(
        road_map, route_along(road_map, through(road_map, "WE"), 50), blind(10.0), approaching("W", distance, 10.0)
    )


@pytest.mark.parametrize(("arm", "distance"), [("S", 43.5), ("N", 36.5)])
def test_crossing_paths(arm, distance):
    scene = at_crossroads(40.0)
    scene.add(approaching(arm, distance, 10.0), None)
    assert crash_type(scene) == "crossing_paths"
    assert scene.events("collision")[0]["place"] == "J"


def test_a_stack_that_is_only_about_to_turn_is_hit_by_oncoming_traffic():
    road_map = crossroads()
    route = route_along(road_map, through(road_map, "WN"), 99)
    scene = Scene(road_map, route, lambda frame: Control(accel=-1.0, indicator="left"), approaching("W", 0.5, 2.0))
    scene.add(west(30.0, 10.0, y=-0.3), None)
    assert crash_type(scene) == "oncoming"


def test_a_lane_change_that_is_over_does_not_name_the_crash():
    steering = [-0.04] * 14 + [0.04] * 14
    scene = on_road(stack=lambda frame: Control(steer=steering.pop(0) if steering else 0.0))
    scene.add(east(153.0, y=-4.0), None)
    assert crash_type(scene) == "lead_stopped"


@pytest.mark.parametrize("distance", [24.0, 27.0, 30.0])
def test_a_turn_across_the_stacks_path(distance):
    scene = at_crossroads(distance)
    turning = scene.add(approaching("E", 10.0, 5.0), None)
    scene.run(2.0).drive(turning, steer=math.atan(CAR.wheelbase / (MOUTH + od.WIDTH / 2 - 2.0)))
    assert crash_type(scene) == "turn_across_path"
