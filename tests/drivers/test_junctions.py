import numpy as np
import pytest
from pytest import approx

from hdsim.roads.builtin.alignment import Alignment, Piece
from hdsim.roads.builtin.alignment import Pose as Start
from hdsim.roads.builtin.layout import DRIVING, Layout, Section
from hdsim.roads.builtin.writer import opendrive
from hdsim.roads.load import load_map, map_from_text
from hdsim.roads.tables import AMBER, GREEN, LEFT, RED, RIGHT, YIELD_SIGN
from support import opendrive as od
from support.scenes import (
    CAR,
    LIGHT_CODE,
    LIMIT,
    LINE,
    MOUTH,
    STOP_CODE,
    YIELD_CODE,
    Scene,
    approaching,
    controlled,
    crossroads,
    east,
    lane_at,
    pose_on,
    through,
)

NOSE = CAR.length / 2


def cross(scene, turn, distance, speed=0.0, style="normal", rule="RHT"):
    return scene.add(approaching(turn[0], distance, speed, rule), style, lanes=through(scene.road_map, turn))


def reaches_middle(scene, actor):
    return scene.when(actor, lambda rows: np.maximum(abs(rows["x"]), abs(rows["y"])) < MOUTH - 4.0)


def has_left_by(scene, actor, arm):
    return (complex(scene.actor(actor)["x"], scene.actor(actor)["y"]) / -od.ARMS[arm]).real > MOUTH + NOSE


def test_a_driver_waits_at_a_red_light_and_goes_on_green():
    scene = Scene(controlled(LIGHT_CODE))
    scene.hold_lights(RED)
    car = scene.add(east(50.0, LIMIT), "normal")
    scene.run(40)
    assert scene.actor(car)["speed"] == 0.0
    assert LINE - 3.0 < scene.actor(car)["x"] + NOSE < LINE
    assert scene.track(car)["accel"].min() > -3.0
    assert "light" in scene.causes(car)
    scene.hold_lights(GREEN)
    assert 0.2 < scene.run(5).when(car, lambda rows: (rows["tick"] > 400) & (rows["speed"] > 0.1)) - 40.0 < 2.0


@pytest.mark.parametrize("distance", range(5, 80, 5))
def test_at_amber_a_driver_stops_or_is_over_the_line_before_red(distance):
    scene = Scene(controlled(LIGHT_CODE), seed=distance)
    amber = float(scene.road_map.roads.signals["amber"][0])
    scene.hold_lights(GREEN)
    car = scene.add(east(50.0, LIMIT), "normal")
    while scene.actor(car)["x"] + NOSE < LINE - distance:
        scene.run(0.1)
    scene.hold_lights(AMBER)
    went = scene.run(amber).actor(car)["x"] + NOSE > LINE
    scene.hold_lights(RED)
    assert (scene.run(12).actor(car)["x"] + NOSE > LINE) == went
    assert went if distance <= 15 else not went or distance < 55
    assert scene.track(car)["accel"].min() > -6.5


def test_each_driver_of_a_queue_halts_at_a_stop_sign():
    scene = Scene(controlled(STOP_CODE))
    cars = [scene.add(east(x, 10.0), "normal") for x in (140.0, 115.0, 90.0)]
    scene.run(40)
    for car in cars:
        rows = scene.track(car)
        assert ((rows["speed"] < 0.1) & (abs(rows["x"] + NOSE - LINE + 2.0) <= 2.0)).any()
        assert rows["x"][-1] > LINE + 20.0
        assert "stop_sign" in scene.causes(car)


@pytest.mark.parametrize("seed", [0, 1, 200, 209, 210, 224])
@pytest.mark.parametrize("turns", ["WE SN EW NS", "WN SW ES NE", "WE SW EN NS"])
@pytest.mark.parametrize("code", [STOP_CODE, None], ids=["all-way stop", "priority to the right"])
def test_four_who_arrive_together_all_get_through(code, turns, seed):
    scene = Scene(crossroads(code), seed=seed)
    cars = {turn: cross(scene, turn, 40.0, 10.0) for turn in turns.split()}
    assert not scene.run(50).events("collision")
    assert all(has_left_by(scene, car, turn[1]) for turn, car in cars.items())


@pytest.mark.parametrize("turns", [("WE", "SN"), ("SN", "WE")])
def test_at_an_all_way_stop_the_first_to_stop_goes_first(turns):
    scene = Scene(crossroads(STOP_CODE))
    first, second = cross(scene, turns[0], 30.0, 8.0), cross(scene, turns[1], 45.0, 8.0)
    assert not scene.run(30).events("collision")
    assert reaches_middle(scene, first) < reaches_middle(scene, second) < 25.0


@pytest.mark.parametrize(("rule", "first", "second"), [("RHT", "SN", "WE"), ("RHT", "WE", "NS")])
def test_without_signs_traffic_from_the_right_goes_first(rule, first, second):
    scene = Scene(crossroads(rule=rule))
    second, first = (cross(scene, turn, 50.0, 10.0, rule=rule) for turn in (second, first))
    assert not scene.run(25).events("collision")
    assert reaches_middle(scene, first) < reaches_middle(scene, second) < 20.0


def stream(scene, turn, rule="RHT"):
    """Three cars at 2.2 s from each other, of which the first is at the line in 2.5 s."""
    return [cross(scene, turn, distance, LIMIT, rule=rule) for distance in (35.0, 65.0, 95.0)]


def assert_gave_way(scene, car, others, arm):
    assert not scene.run(25).events("collision")
    lane = through(scene.road_map, arm)[-1]
    gone = scene.when(car, lambda rows: rows["lane"] == lane)
    assert max(reaches_middle(scene, other) for other in others) < gone < 22.0
    assert min(scene.track(other)["speed"][:90].min() for other in others) > 9.0
    assert "giving_way" in scene.causes(car)


@pytest.mark.parametrize("turn", ["SN", "SE", "SW"])
@pytest.mark.parametrize("code", [YIELD_CODE, STOP_CODE])
def test_the_minor_road_gives_way_without_slowing_the_major(code, turn):
    scene = Scene(crossroads(code, "SN"))
    assert_gave_way(scene, cross(scene, turn, 12.0, 4.0), stream(scene, "WE"), turn)


def test_nobody_stops_at_a_yield_sign_on_an_empty_road():
    scene = Scene(crossroads(YIELD_CODE, "SN"))
    car = cross(scene, "SN", 60.0, LIMIT)
    assert scene.run(14).track(car)["speed"].min() > 2.0
    assert has_left_by(scene, car, "N")


@pytest.mark.parametrize(("rule", "turn"), [("RHT", "WN"), ("LHT", "WS")])
@pytest.mark.parametrize(("code", "arms"), [(YIELD_CODE, "SN"), (LIGHT_CODE, "WSEN")])
def test_a_turn_across_traffic_waits_for_it(code, arms, rule, turn):
    scene = Scene(crossroads(code, arms, rule))
    scene.hold_lights(GREEN)
    assert_gave_way(scene, cross(scene, turn, 15.0, 5.0, rule=rule), stream(scene, "EW", rule), turn)


@pytest.mark.parametrize("rule", ["RHT", "LHT"])
@pytest.mark.parametrize(("turn", "side"), [("WN", LEFT), ("WS", RIGHT), ("WE", 0)])
def test_a_turn_is_signalled_beforehand_and_taken_in_lane_at_a_comfortable_speed(turn, side, rule):
    scene = Scene(crossroads(rule=rule))
    car = cross(scene, turn, 90.0, LIMIT, rule=rule)
    rows = scene.run(20).track(car)
    assert set(rows["indicator"][(rows["x"] > -MOUTH - 25.0) & (rows["x"] < -MOUTH)]) == {side}
    assert rows["indicator"][0] == rows["indicator"][-1] == 0
    assert np.abs(np.diff(np.unwrap(rows["heading"])) / scene.dt * rows["speed"][1:]).max() < 3.5
    assert np.abs(rows["d"]).max() < 0.7
    assert has_left_by(scene, car, turn[1])


def test_a_driver_keeps_out_of_a_junction_whose_exit_is_full():
    scene = Scene(crossroads(YIELD_CODE, "SN"))
    blocker = scene.add(east(MOUTH + 1.0, y=-1.75), None)
    car, crossing = cross(scene, "WE", 60.0, 10.0), cross(scene, "SN", 90.0, 5.0)
    scene.run(30)
    assert scene.actor(car)["x"] + NOSE < -6.0
    assert "keeping_clear" in scene.causes(car)
    assert has_left_by(scene, crossing, "N")
    scene.drive(blocker, accel=1.0)
    assert not scene.run(12).events("collision")
    assert has_left_by(scene, car, "E")


def staggered_crossings(link):
    """A road east along y = -1.75 with side roads across it at x = 0 and farther on, and a light at the second."""
    layout, lanes = Layout("short link"), [Section(0.0, (DRIVING,))]

    def road(start, length, heading=0.0):
        return layout.road(Alignment(Start(start, heading), [Piece(length)]), lanes, 50)

    main = [road(-110 + 0j, 100), road(10 + 0j, link), road(30 + link + 0j, 200)]
    for before, after, x in ((*main[:2], 0.0), (*main[1:], 20.0 + link)):
        junction, below, above = layout.junction(), road(x - 110j, 100, np.pi / 2), road(x + 10j, 100, np.pi / 2)
        layout.connect(junction, before.end, after.start)
        layout.connect(junction, below.end, above.start)
        layout.signal(below.end, "yield")
    layout.signal(main[1].end, "light")
    layout.phase(junction, [main[1].end])
    return map_from_text(opendrive(layout), layout.name, "map")


@pytest.mark.parametrize("link", [3.0, 9.0])
def test_a_queue_on_a_short_link_leaves_the_junction_behind_it_clear(link):
    scene = Scene(staggered_crossings(link))
    scene.hold_lights(RED)
    cars = [scene.add(east(x, 10.0, y=-1.75), "normal") for x in (-40.0, -60.0, -80.0, -100.0)]
    scene.run(25)
    assert all(
        abs(scene.actor(car)["x"] - 1.75) > NOSE + CAR.width / 2 and scene.actor(car)["speed"] < 0.1 for car in cars
    )
    crossing = scene.add(pose_on(scene.road_map, lane_at(scene.road_map, 1.75, -50.0), -40.0, 8.0), "normal")
    assert scene.run(20).actor(crossing)["y"] > 10.0  # it first offers the long-waiting queue its turn
    scene.hold_lights(GREEN)
    assert not scene.run(20).events("collision")
    assert all(scene.track(car)["x"][-1] > 30.0 + link for car in cars)


def roundabout_entries(road_map):
    lanes = np.flatnonzero(road_map.roads.lanes["control"] == YIELD_SIGN)
    return [od.predecessors(road_map, lane)[0] for lane in lanes]


@pytest.mark.parametrize("seed", range(3))
def test_a_roundabout_drains_queues_on_all_arms(seed):
    scene = Scene(load_map("roundabout"), seed=seed)
    for lane in roundabout_entries(scene.road_map):
        for back in (5.0, 13.0, 21.0, 29.0):
            scene.add(pose_on(scene.road_map, lane, -back), "normal")
    assert not scene.run(150).events("collision")
    assert [event["reason"] for event in scene.events("leave")] == ["dead_end"] * 16
    assert np.abs(scene.track()["d"]).max() < 1.2


def on_ring(road_map, lane):
    return np.hypot(*road_map.centre_line(lane)[:, :2].T) == approx(20.0, abs=0.5)


@pytest.mark.parametrize("back", [10.0, 16.0, 22.0, 28.0])
def test_traffic_on_a_roundabout_is_not_held_up_by_a_car_that_enters(back):
    road_map = load_map("roundabout")
    entry = od.successors(road_map, roundabout_entries(road_map)[0])[0]
    ring = od.successors(road_map, entry)
    for _ in range(3):
        ring.insert(0, next(lane for lane in od.predecessors(road_map, ring[0]) if on_ring(road_map, lane)))
    scene = Scene(road_map)
    circling = scene.add(pose_on(road_map, ring[0], 5.0, 6.0), lanes=ring)
    entering = scene.add(pose_on(road_map, roundabout_entries(road_map)[0], -back, 6.0), "normal")
    assert not scene.run(15).events("collision")
    assert scene.track(circling)["speed"][:70].min() > 5.0
    assert scene.when(entering, lambda rows: rows["lane"] == ring[-1]) < 15.0
