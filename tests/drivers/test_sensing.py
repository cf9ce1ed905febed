import numpy as np
import pytest
from pytest import approx

from hdsim.engine.weather import WEATHER
from hdsim.roads.tables import GREEN, LEFT, RED
from hdsim.stack.control import Control
from hdsim.stack.frame import MAX_OBJECTS
from support.scenes import (
    CAR,
    LIGHT_CODE,
    LIMIT,
    LINE,
    OBSTACLE,
    PEDESTRIAN,
    TRUCK,
    Scene,
    controlled,
    east,
    route_east,
    straight,
)


@pytest.mark.parametrize(
    ("weather", "distance"), [("fog", 45), ("fog", 55), ("night", 70), ("night", 80), ("clear", 150)]
)
def test_a_driver_sees_as_far_as_the_weather_allows(weather, distance):
    scene = Scene(straight(kmh=120), weather=weather)
    driver, other = scene.add(east(20.0, 25.0)), scene.add(east(20.0 + distance), None)
    assert (other in scene.run(0.1).seen_by(driver)) == (distance < WEATHER[weather].visibility)


@pytest.mark.parametrize(
    ("between", "target", "hidden"),
    [(CAR, CAR, False), (TRUCK, CAR, True), (CAR, TRUCK, False), (TRUCK, PEDESTRIAN, True)],
)
def test_a_driver_sees_through_a_car_but_not_a_truck(between, target, hidden):
    scene = Scene(straight())
    driver, near, far = (
        scene.add(east(20.0, 10.0)),
        scene.add(east(40.0, 10.0), None, between),
        scene.add(east(60.0), None, target),
    )
    assert set(scene.run(0.1).seen_by(driver)) == ({near} if hidden else {near, far})


def test_a_driver_does_not_see_behind_without_a_reason_to_look():
    scene = Scene(straight())
    driver = scene.add(east(60.0, LIMIT))
    scene.add(east(40.0, LIMIT), None)
    assert not scene.run(1).seen_by(driver)


class Watcher:
    """A stack that stands at x = 20 and keeps its frames."""

    def __init__(self, road_map=None, weather="clear", vehicles=40, **sensors):
        road_map, self.frames = road_map or straight(lanes=2), []
        self.scene = Scene(road_map, route_east(road_map), self, weather=weather, sensors=sensors, vehicles=vehicles)

    def __call__(self, frame):
        self.frames.append(frame.copy())
        return Control()

    def sees(self, seconds=0.1):
        frame = self.scene.run(seconds) and self.frames[-1]
        return {int(seen["id"]): seen for seen in frame["objects"][: frame["object_count"]]}

    def first_objects(self):
        return np.array([frame["objects"][0] for frame in self.frames])


@pytest.mark.parametrize(
    ("options", "sight"),
    [
        ({}, 100),
        ({"range": 30}, 30),
        ({"range": 300}, 300),
        ({"weather": "fog"}, 50),
        ({"weather": "rain", "range": 60}, 60),
        ({"weather": "fog", "ground_truth": True}, 100),
    ],
)
def test_the_stack_sees_all_round_as_far_as_range_and_weather_allow(options, sight):
    watcher = Watcher(**options)
    within = [watcher.scene.add(east(20.0 + side * (sight - 1)), None) for side in (1, -1)]
    watcher.scene.add(east(20.0, y=sight + 1.0), None)
    assert sorted(watcher.sees()) == within


@pytest.mark.parametrize(
    ("options", "target", "y", "hidden"),
    [
        ({}, CAR, 0.0, True),
        ({}, PEDESTRIAN, 0.0, True),
        ({}, TRUCK, 0.0, False),
        ({}, CAR, -3.5, False),
        ({"occlusion": False}, CAR, 0.0, False),
        ({"ground_truth": True}, CAR, 0.0, False),
    ],
)
def test_a_car_hides_from_the_stack_what_is_right_behind_it(options, target, y, hidden):
    watcher = Watcher(**options)
    near, far = watcher.scene.add(east(35.0), None), watcher.scene.add(east(55.0, y=y), None, target)
    assert list(watcher.sees()) == ([near] if hidden else [near, far])


def test_in_a_crowd_the_nearest_are_reported():
    watcher = Watcher(vehicles=90, occlusion=False)
    pool = [watcher.scene.add(east(115.0 - n, y=8.0), None, PEDESTRIAN) for n in range(90)]
    assert list(watcher.sees()) == pool[::-1][:MAX_OBJECTS]


FAULTS = {"position_noise": 0.5, "speed_noise": 0.2, "dropout": 0.3, "latency": 0.4}


@pytest.mark.parametrize("options", [{}, {"ground_truth": True, **FAULTS}])
def test_without_faults_the_stack_is_told_the_truth(options):
    watcher = Watcher(**options)
    watcher.scene.add(east(40.0, 3.0, y=-3.5), None)
    watcher.sees(10)
    assert watcher.first_objects()["x"] == approx(40.0 + 0.3 * np.arange(100))
    assert set(watcher.first_objects()[["y", "vx", "vy", "length", "width"]].tolist()) == {(-3.5, 3.0, 0.0, 4.5, 1.8)}
    assert (watcher.frames[-1]["t"], watcher.frames[-1]["speed_limit"]) == approx((9.9, LIMIT))


def test_noise_has_the_set_size():
    watcher = Watcher(position_noise=0.5, speed_noise=0.2)
    watcher.scene.add(east(40.0), None)
    watcher.sees(170)
    errors = np.array(watcher.first_objects()[["x", "y", "vx", "vy"]].tolist()) - [40.0, 0.0, 0.0, 0.0]
    assert errors.std(axis=0) == approx([0.5, 0.5, 0.2, 0.2], rel=0.12)
    assert errors.mean(axis=0) == approx(0.0, abs=0.1)
    assert np.corrcoef(errors.T) == approx(np.eye(4), abs=0.2)


@pytest.mark.parametrize("dropout", [0.3, 1.0])
def test_dropouts_take_the_set_share_of_the_time(dropout):
    watcher = Watcher(dropout=dropout)
    watcher.scene.add(east(40.0), None)
    watcher.sees(170)
    assert np.mean([frame["object_count"] for frame in watcher.frames]) == approx(1.0 - dropout, abs=0.06)


def test_latency_makes_objects_and_lights_late():
    watcher = Watcher(controlled(LIGHT_CODE), latency=0.4, range=LINE)
    watcher.scene.add(east(40.0, 5.0), None)
    watcher.scene.hold_lights(GREEN)
    watcher.scene.run(2).hold_lights(RED)
    watcher.sees(1)
    assert watcher.first_objects()["x"] == approx(40.0 + 0.5 * np.maximum(np.arange(30) - 4, 0))
    assert [frame["signals"][0]["state"] for frame in watcher.frames] == [GREEN] * 24 + [RED] * 6


def test_indicators_brake_lights_and_hazard_lights_can_be_seen():
    watcher = Watcher(occlusion=False)
    cruising, braking = (watcher.scene.add(east(x, 10.0), None) for x in (80.0, 40.0))
    parked = watcher.scene.add(east(60.0, y=-3.5), None, OBSTACLE)
    watcher.scene.drive(cruising, indicator=LEFT)
    watcher.scene.drive(braking, accel=-2.0)
    lamps = {actor: seen[["indicator", "braking", "hazards"]].tolist() for actor, seen in watcher.sees(0.5).items()}
    assert lamps == {cruising: (LEFT, False, False), braking: (0, True, False), parked: (0, False, True)}
