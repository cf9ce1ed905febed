import math

import numpy as np
import pytest
from pytest import approx

from hdsim.engine.backend import Pose
from hdsim.engine.state import ACTIVE, WRECK
from hdsim.stack.control import Control
from support import opendrive as od
from support.scenes import CAR, OBSTACLE, PEDESTRIAN, TRUCK, Scene, blind, east, route_east, straight, west


def test_a_rear_end_crash_is_one_event_at_the_right_time_and_speed():
    scene = Scene(straight())
    scene.add(east(100.0, 15.0), None)
    scene.add(east(100.0 + CAR.length + 19.5, 5.0), None)
    (crash,) = scene.run(10).events("collision")
    assert (crash["t"], crash["actors"], crash["closing_speed"], crash["place"]) == (2.0, [1, 2], 10.0, "1")
    assert crash["x"] == approx(132.0)


@pytest.mark.parametrize(("clearance", "crashes"), [(0.02, 0), (-0.02, 1)])
def test_passing_by_a_hair(clearance, crashes):
    scene = Scene(straight(oncoming=1))
    scene.add(east(100.0, 10.0), None)
    scene.add(west(150.0, 10.0, y=CAR.width + clearance), None)
    assert len(scene.run(5).events("collision")) == crashes


@pytest.mark.parametrize("phase", np.linspace(0.0, 20.0, 7))
@pytest.mark.parametrize(("body", "speed"), [(CAR, 50.0), (PEDESTRIAN, 0.0), (OBSTACLE._replace(length=0.2), 0.0)])
def test_nothing_tunnels_at_the_longest_step(body, speed, phase):
    scene = Scene(straight(), dt=0.2)
    scene.add(east(100.0, 50.0), None)
    scene.add(west(160.0 + phase, speed, y=0.0), None, body)
    (crash,) = scene.run(3).events("collision")
    assert crash["closing_speed"] == approx(50.0 + speed)


@pytest.mark.parametrize(
    ("height", "body", "crashes"), [(6.0, TRUCK, 0), (2.5, CAR, 0), (2.5, TRUCK, 1), (0.0, CAR, 1)]
)
def test_a_flyover_keeps_apart_what_fits_under_it(height, body, crashes):
    deck = f"<elevationProfile>{od.cubic('elevation', height)}</elevationProfile>"
    scene = Scene(od.build(od.road(1, 200), od.road(2, 200, at=100 - 100j, heading=math.pi / 2, extra=deck)))
    scene.add(east(71.75, 10.0, y=-1.75), None, body)
    above = scene.add(Pose(101.75, -31.75, height, math.pi / 2, 10.0), None)
    assert len(scene.run(6).events("collision")) == crashes
    assert scene.track(above)["z"] == approx(height)


def test_a_crash_conserves_momentum():
    scene = Scene(straight())
    scene.add(east(100.0, 12.0), None, TRUCK)
    scene.add(east(120.0), None)
    while not scene.events("collision"):
        scene.run(0.1)
    truck, car = (body.length * body.width * body.height for body in (TRUCK, CAR))
    assert scene.actor(1)["vx"] == approx(scene.actor(2)["vx"]) == approx(12.0 * truck / (truck + car))


def test_wrecks_stop_block_the_road_and_are_cleared_with_an_event():
    scene = Scene(straight(), wreck_seconds=25.0)
    scene.add(east(200.0, 10.0), None)
    scene.add(east(209.0), None)
    scene.drive(1, accel=2.0)
    follower = scene.add(east(100.0, 12.0))
    scene.run(24)
    assert [scene.actor(actor)["status"] for actor in (1, 2, follower)] == [WRECK, WRECK, ACTIVE]
    assert [scene.actor(actor)["speed"] for actor in (1, 2, follower)] == [0.0, 0.0, 0.0]
    assert CAR.length < scene.actor(1)["x"] - scene.actor(follower)["x"] < 20.0
    (crash,) = scene.run(15).events("collision")
    left = [(event["actors"], event["reason"], event["t"]) for event in scene.events("leave")]
    assert left == [([actor], "wreck_cleared", approx(crash["t"] + 25.0)) for actor in (1, 2)]
    assert scene.actor(follower)["x"] > 230.0


def test_driving_into_a_wreck_is_a_crash_of_its_own():
    scene = Scene(straight())
    for pose in (east(200.0, 5.0), east(206.0), east(150.0, 10.0)):
        scene.add(pose, None)
    assert [crash["actors"] for crash in scene.run(15).events("collision")] == [[1, 2], [1, 3]]


def test_an_obstacle_stays_where_it_is():
    scene = Scene(straight(), wreck_seconds=2.0)
    scene.add(east(100.0, 20.0), None, TRUCK)
    obstacle = scene.add(east(120.0), None, OBSTACLE)
    assert [event["actors"] for event in scene.run(10).events("leave")] == [[1]]
    assert set(scene.track(obstacle)["x"]) == {120.0}


def test_people_brush_past_each_other_and_past_standing_cars():
    scene = Scene(straight())
    scene.add(east(100.0, 1.5), None, PEDESTRIAN)
    scene.add(west(104.0, 1.5, y=0.0), None, PEDESTRIAN)
    scene.add(east(110.0), None)
    assert not scene.run(10).events("collision")


def pushing(body):
    scene = Scene(straight(), route_east(straight()), blind(10.0), after_collision="continue", wreck_seconds=60.0)
    scene.add(east(60.0), None, body)
    return scene.run(55)


@pytest.mark.parametrize("body", [CAR, TRUCK, OBSTACLE, PEDESTRIAN], ids=lambda body: body.kind)
def test_a_stack_that_pushes_on_has_one_collision(body):
    scene = pushing(body)
    assert [crash["actors"] for crash in scene.events("collision")] == [[0, 1]]
    key = "collisions_pedestrian" if body is PEDESTRIAN else "collisions_vehicle"
    assert +scene.event_log.infractions == {key: 1}
    assert scene.actor(0)["status"] == ACTIVE


@pytest.mark.parametrize("body", [CAR, OBSTACLE], ids=lambda body: body.kind)
def test_a_stack_cannot_push_through_what_it_has_hit(body):
    scene = pushing(body)
    assert scene.actor(0)["x"] < scene.actor(1)["x"] - 2.0


def test_hitting_the_same_thing_again_later_is_another_crash():
    def stack(frame):
        if frame["t"] < 8:
            return Control(accel=1.0 if frame["t"] < 3 else 0.0)
        return Control(accel=0.5, reverse=True) if frame["t"] < 14 else Control(accel=2.0)

    scene = Scene(straight(), route_east(straight()), stack, after_collision="continue")
    scene.add(east(38.0), None, OBSTACLE)
    assert len(scene.run(22).events("collision")) == 2


def test_a_wreck_does_not_slide_through_an_obstacle():
    scene = Scene(straight())
    scene.add(east(100.0, 25.0), None, TRUCK)
    scene.add(east(112.0), None)
    scene.add(east(122.0), None, OBSTACLE)
    assert scene.run(8).actor(2)["x"] < 122.0
