from functools import cache

import numpy as np
import pytest
from pytest import approx

from hdsim.roads.load import load_map
from hdsim.roads.tables import LEFT, RIGHT
from support import opendrive as od
from support.scenes import CAR, CYCLIST, LIMIT, OBSTACLE, TRUCK, Scene, east, lane_at, pose_on, straight, west


def test_a_driver_reaches_the_limit_and_settles_in_the_middle_of_the_lane():
    scene = Scene(straight())
    car = scene.add(east(20.0, y=0.7))
    rows = scene.run(30).track(car)
    assert (rows["speed"][-1], rows["speed"].max(), rows["y"][-1]) == approx((LIMIT, LIMIT, 0.0), abs=0.1)
    assert 1.0 < rows["accel"].max() < 3.0


@pytest.mark.parametrize("body", [CAR, TRUCK], ids=lambda body: body.kind)
@pytest.mark.parametrize("weather", ["clear", "rain"])
def test_a_platoon_survives_an_emergency_stop(weather, body):
    scene = Scene(straight(length=3000, kmh=80), weather=weather)
    leader = scene.add(east(200.0, 18.0), None)
    cars = [scene.add(east(x, 18.0), "normal", body) for x in (160.0, 120.0, 80.0)]
    scene.run(30).drive(leader, accel=-6.0)
    assert not scene.run(25).events("collision")
    gaps = -np.diff([scene.actor(car)["x"] for car in cars]) - body.length
    assert ((gaps > 0.5) & (gaps < 5.0)).all()


def test_in_fog_a_driver_can_stop_for_what_appears():
    scene = Scene(straight(kmh=120), weather="fog")
    car = scene.add(east(20.0, 10.0), "normal")
    scene.add(east(500.0), None, OBSTACLE)
    assert not scene.run(60).events("collision")
    assert "poor_visibility" in scene.causes(car)
    assert 480.0 < scene.actor(car)["x"] < 500.0


@cache
def lane_drop():
    """The right of two lanes closes between x = 200 and x = 240."""
    closing = od.cubic("width", od.WIDTH, -od.WIDTH / 40)
    sections = (
        od.section(od.lane(-1, after=-1), od.lane(-2, after=-2))
        + od.section(od.lane(-1, before=-1, after=-1), od.lane(-2, closing, before=-2), s=200)
        + od.section(od.lane(-1, before=-1), s=240)
    )
    return od.build(od.road(1, 1500, sections, extra=od.road_type("town", 50), at=0.5j * od.WIDTH))


@pytest.mark.parametrize("seed", range(4))
def test_two_standing_queues_zip_together(seed):
    scene = Scene(lane_drop(), seed=seed)
    queues = [[scene.add(east(195.0 - 7.0 * n, y=y), "normal") for n in range(8)] for y in (0.0, -od.WIDTH)]
    assert not scene.run(80).events("collision")
    order = sorted((*queues[0], *queues[1]), key=lambda car: -scene.actor(car)["x"])
    assert scene.actor(order[-1])["x"] > 260.0
    assert 2 <= len(set(order[:8]) & set(queues[1])) <= 6


def test_a_car_standing_at_the_end_of_its_lane_is_let_into_a_steady_stream():
    scene = Scene(lane_drop())
    stuck = scene.add(east(203.0, y=-od.WIDTH), "normal")
    stream = [scene.add(east(200.0 - 14.0 * n, 6.0), "normal", CAR._replace(max_speed=6.0)) for n in range(14)]
    assert not scene.run(50).events("collision")
    assert scene.actor(stuck)["x"] > scene.actor(stream[-1])["x"] > 240.0


@pytest.mark.parametrize("lead", [0.0, 15.0, 30.0, 45.0])
def test_a_car_from_the_ramp_joins_a_motorway_at_speed(lead):
    road_map = load_map("highway")
    scene = Scene(road_map)
    sources = np.flatnonzero((road_map.roads.lanes["previous_count"] == 0) & (road_map.roads.lanes["usable_from"] == 0))
    ramp = min(sources, key=lambda lane: road_map.centre_line(lane)[0, 1])
    car = scene.add(pose_on(road_map, ramp, -100.0, 20.0), "normal")
    for y in (-1.75, -5.25, -8.75):
        for x in range(100, 450, 60):
            scene.add(pose_on(road_map, lane_at(road_map, 250.0, y), x + lead, 30.0), "normal")
    assert not scene.run(26).events("collision")
    rows = scene.track(car)
    assert rows["speed"].min() > 12.0
    assert rows["x"][-1] > 900.0 and LEFT in rows["indicator"]
    assert scene.track()["accel"].min() > -5.0


def test_a_slow_truck_is_overtaken_with_a_signal_but_not_in_front_of_a_fast_car():
    scene = Scene(straight(lanes=2, kmh=100))
    truck = scene.add(east(200.0, 15.0, y=-od.WIDTH), None, TRUCK)
    car = scene.add(east(165.0, 15.0, y=-od.WIDTH), "normal")
    fast = scene.add(east(115.0, 28.0), None)
    assert not scene.run(30).events("collision")
    moves_over = scene.when(car, lambda rows: rows["y"] > -od.WIDTH + 0.9)
    assert scene.when(car, lambda rows: rows["indicator"] == LEFT) < moves_over - 0.9
    assert scene.track(fast)["x"][round(moves_over * 10)] > scene.track(car)["x"][round(moves_over * 10)]
    assert scene.actor(car)["x"] > scene.actor(truck)["x"]


def block(scene, wreck, y=0.0):
    if wreck:
        scene.add(east(197.0, 2.0, y), None)
    scene.add(east(202.0, y=y), None, CAR if wreck else OBSTACLE)


@pytest.mark.parametrize("wreck", [False, True])
@pytest.mark.parametrize(("y", "side"), [(0.0, RIGHT), (-od.WIDTH, LEFT)])
@pytest.mark.parametrize("start", [(100.0, LIMIT), (188.0, 0.0)])
def test_a_blocked_lane_is_left_for_its_neighbour(start, y, side, wreck):
    scene = Scene(straight(lanes=2), wreck_seconds=100.0)
    block(scene, wreck, y)
    car = scene.add(east(*start, y), "normal")
    assert len(scene.run(20).events("collision")) == wreck
    assert scene.actor(car)["x"] > 230.0
    assert side in scene.track(car)["indicator"]


@pytest.mark.parametrize("wreck", [False, True])
@pytest.mark.parametrize(("rule", "outward"), [("RHT", LEFT), ("LHT", RIGHT)])
def test_the_oncoming_lane_is_used_once_its_traffic_has_gone_by(rule, outward, wreck):
    scene = Scene(straight(oncoming=1, rule=rule), wreck_seconds=100.0)
    block(scene, wreck)
    car = scene.add(east(130.0, LIMIT), "normal")
    oncoming = [scene.add(west(x, LIMIT, y=outward * od.WIDTH), None) for x in (290.0, 340.0, 390.0, 440.0)]
    assert len(scene.run(40).events("collision")) == wreck
    rows = scene.track(car)
    pulls_out = np.argmax(rows["y"] * outward > 1.0)
    assert scene.track(oncoming[-1])["x"][pulls_out] < rows["x"][pulls_out]
    assert rows["indicator"][pulls_out] == outward
    assert rows["x"][-1] > 260.0 and abs(rows["y"][-1]) < 0.6


def test_drivers_from_both_ends_take_turns_at_an_obstacle():
    scene = Scene(straight(oncoming=1))
    block(scene, wreck=False)
    blocked = [scene.add(east(x, 10.0), "normal") for x in (150.0, 125.0, 100.0)]
    free = [scene.add(west(x, LIMIT), "normal") for x in (300.0, 480.0, 700.0)]
    assert not scene.run(80).events("collision")
    assert all(scene.track(car)["x"][-1] > 230.0 for car in blocked)
    assert all(scene.track(car)["x"][-1] < 150.0 for car in free)


@pytest.mark.parametrize("oncoming", [(), (260.0, 310.0, 360.0)])
def test_a_cyclist_is_overtaken_with_room_to_spare(oncoming):
    scene = Scene(straight(oncoming=1))
    cyclist, car = scene.add(east(150.0, 5.0), "normal", CYCLIST), scene.add(east(90.0, LIMIT), "normal")
    for x in oncoming:
        scene.add(west(x, LIMIT), None)
    assert not scene.run(40).events("collision")
    own, theirs = scene.track(car), scene.track(cyclist)
    abreast = np.abs(own["x"] - theirs["x"]) < (CAR.length + CYCLIST.length) / 2
    assert (own["y"] - theirs["y"])[abreast].min() - (CAR.width + CYCLIST.width) / 2 > 0.7
    assert own["x"][-1] > theirs["x"][-1] + 30.0 and abs(own["y"][-1]) < 0.6
