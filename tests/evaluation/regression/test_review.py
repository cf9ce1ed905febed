"""What a drive is and is not charged with, in staged scenes."""

import numpy as np
import pytest
from scipy.signal import savgol_filter

from hdsim.metrics.comfort import comfort, savitzky_golay
from hdsim.stack.control import Control
from hdsim_sim.review.drive import DriveLog
from hdsim_sim.review.summary import review_drive
from hdsim_sim.timeline import SetLight
from support.scenes import (
    LIGHT_CODE,
    LIMIT,
    LINE,
    OBSTACLE,
    STOP_CODE,
    TRUCK,
    Scene,
    approaching,
    blind,
    controlled,
    crossroads,
    east,
    route_along,
    route_east,
    straight,
    through,
    west,
)


def review(scene, seconds=0.0, status="timeout"):
    simulation, log = scene.run(seconds).simulation, DriveLog()
    simulation.finish()
    lights = np.concatenate([simulation.world.events[:0], *scene.event_log._lights])
    log.after(simulation, lights, np.concatenate([scene.track(), simulation.take_rows()]))
    return review_drive(simulation, log, scene.event_log.events, status)


def kinds(found):
    return [each["kind"] for each in found["violations"]]


def on_the_road(stack, speed=0.0, x=20.0, road_map=None, **settings):
    road_map = road_map or straight(oncoming=1)
    route = route_along(road_map, route_east(road_map).lanes, start=round(x))
    return Scene(road_map, route, stack, east(x, speed), **settings)


def standing(frame):
    return Control(-3.0)


def driving(speed=lambda t: 10.0, left=lambda x: 0.0, braking=3.0):
    """Along the straight road, at a speed for each time and an offset for each place."""

    def stack(frame):
        ego = frame["ego"]
        ahead = max(0.8 * ego["speed"], 4.0)
        bearing = np.arctan2(left(ego["x"] + ahead) - ego["y"], ahead) - ego["heading"]
        accel = np.clip(10.0 * (speed(frame["t"]) - ego["speed"]), -braking, 2.0)
        return Control(float(accel), float(np.arctan(2.0 * ego["wheelbase"] * np.sin(bearing) / ahead)))

    return stack


@pytest.mark.parametrize(
    ("other", "blamed"),
    [(east(28.0), "traffic"), (east(70.0), "stack"), (east(13.0), "stack"), (west(28.0), "stack"), (None, "stack")],
)
@pytest.mark.parametrize("status", ["blocked", "timeout"])
def test_only_somebody_in_its_way_excuses_standing(other, blamed, status):
    scene = on_the_road(standing)
    if other:
        scene.add(other, None)
    found = review(scene, 30.0, status)
    assert (found["blocked_by"], kinds(found)) == (blamed, ["stall"] * (blamed == "stack"))


@pytest.mark.parametrize(("speed", "blamed"), [(0.3, "stack"), (0.8, "stack"), (2.0, "stack"), (4.0, None)])
def test_crawling_with_a_free_road_is_the_stacks_doing(speed, blamed):
    found = review(on_the_road(blind(speed)), 40.0)
    assert found["blocked_by"] == blamed
    assert found["progress"]["distance_m"] == pytest.approx(40.0 * speed, rel=0.1)
    assert found["progress"]["reference_m"] == pytest.approx(40.0 * LIMIT - 60.0, rel=0.1)


@pytest.mark.parametrize("metres", [0.0, 2.0])
def test_staying_near_a_start_some_way_along_the_route_is_a_stall_whatever_the_excuse(metres):
    road_map = controlled(STOP_CODE)
    route = route_along(road_map, route_east(road_map).lanes, start=round(LINE) - 18)
    scene = Scene(road_map, route, driving(lambda t: 1.0 * (t < metres)), east(LINE - 12.5))
    found = review(scene, 12.0)
    assert kinds(found) == ["stall"]
    assert found["progress"]["distance_m"] == pytest.approx(metres, abs=0.3)


@pytest.mark.parametrize(
    ("stack", "held_by", "ratio"),
    [("basic", None, 1.0), ("basic", "light", 1.0), ("basic", "lead", 1.0), (blind(5.0), None, 0.39)],
)
def test_progress_at_the_goal_is_its_pace_where_nothing_held_it(stack, held_by, ratio):
    scene = on_the_road(stack, 5.0, road_map=controlled(LIGHT_CODE))
    scene.simulation.apply(SetLight(0, 0, "red" if held_by == "light" else "green", 1000.0))
    if held_by == "lead":
        scene.add(east(45.0, 6.0), None)
    scene.run(30.0).simulation.apply(SetLight(scene.simulation.tick, 0, "green", 1000.0))
    assert scene.run(90.0).simulation.status == "completed"
    assert review(scene, status="completed")["progress"]["ratio"] == pytest.approx(ratio, abs=0.04)


def test_walking_pace_is_no_crawl_where_it_is_the_limit():
    assert not kinds(review(on_the_road(blind(1.2), road_map=straight(kmh=5)), 40.0))


@pytest.mark.parametrize(
    ("pause", "charged"), [(0.5, ["needless_braking"]), (4.0, ["needless_braking"]), (14.0, ["stall"])]
)
def test_a_pause_is_needless_and_a_stall_if_it_is_long(pause, charged):
    scene = on_the_road(driving(lambda t: 0.0 if 5.0 < t < 8.0 + pause else 10.0), 10.0)
    assert kinds(review(scene, 40.0)) == charged


@pytest.mark.parametrize(("down_to", "cause", "charged"), [(2.0, False, True), (2.0, True, False), (7.0, False, False)])
def test_a_gentle_near_halt_needs_a_cause(down_to, cause, charged):
    scene = on_the_road(driving(lambda t: down_to if 2.0 < t < 10.0 else 12.0, braking=1.5), 12.0)
    if cause:
        scene.add(east(115.0), None, OBSTACLE)
    assert kinds(review(scene, 11.0)) == ["needless_braking"] * charged


@pytest.mark.parametrize("braking", [1.5, 6.0])
@pytest.mark.parametrize("cause", [False, True])
def test_braking_for_somebody_in_its_own_lane_is_not_needless_beside_the_route(braking, cause):
    stack = driving(lambda t: 12.0 * (t < 8.0), lambda x: 3.5 * (x > 40.0), braking)
    scene = on_the_road(stack, 12.0)
    if cause:
        scene.add(east(126.0 + 72.0 / braking, y=3.5), None, OBSTACLE)
    assert bool({"needless_braking", "stall"} & set(kinds(review(scene, 17.0)))) != cause


@pytest.mark.parametrize(("x", "charged"), [(20.0, ["needless_braking"]), (1415.0, [])])
def test_a_halt_in_stages_is_one_halt_and_may_be_made_at_the_goal(x, charged):
    scene = on_the_road(driving(lambda t: 10.0 if t > 9.0 else max(10.0 - 2.0 * (t // 1.0), 0.0)), 10.0, x=x + 20.0)
    assert kinds(review(scene, 12.0)) == charged


@pytest.mark.parametrize(("light", "blamed"), [("red", None), ("green", "stack")])
def test_waiting_at_a_light(light, blamed):
    scene = on_the_road(standing, x=LINE - 4.0, road_map=controlled(LIGHT_CODE))
    scene.simulation.apply(SetLight(0, 0, light, 1000.0))
    assert review(scene, 90.0)["blocked_by"] == blamed


@pytest.mark.parametrize(("seconds", "charged"), [(2.0, []), (8.0, ["stall"])])
def test_an_episode_may_end_before_the_stack_has_moved_off_at_green(seconds, charged):
    scene = on_the_road(driving(lambda t: 10.0 * (t < 2.0)), 10.0, x=LINE - 42.0, road_map=controlled(LIGHT_CODE))
    scene.simulation.apply(SetLight(0, 0, "red", 1000.0))
    scene.run(20.0).simulation.apply(SetLight(scene.simulation.tick, 0, "green", 1000.0))
    assert kinds(review(scene, seconds)) == charged


def test_a_stop_at_a_sign_may_take_its_time():
    stack = driving(lambda t: 0.0 if 2.0 < t < 11.0 else 10.0)
    assert not kinds(review(on_the_road(stack, 10.0, x=LINE - 42.0, road_map=controlled(STOP_CODE)), 10.5))


@pytest.mark.parametrize(("headway", "blamed"), [(3.0, "traffic"), (14.0, "stack")])
def test_a_junction_that_never_clears(headway, blamed):
    road_map = crossroads()
    scene = Scene(road_map, route_along(road_map, through(road_map, "WE"), start=97), standing, approaching("W", 3.0))
    for _ in np.arange(0.0, 42.0, headway):
        scene.add(approaching("S", 20.0, 10.0), None)
        scene.run(headway)
    assert review(scene)["blocked_by"] == blamed


@pytest.mark.parametrize(
    ("oncoming", "seconds", "blamed"), [(1, 40.0, "stack"), (1, 16.0, "traffic"), (0, 90.0, "traffic")]
)
def test_a_parked_car_excuses_it_only_if_the_reference_cannot_pass_either(oncoming, seconds, blamed):
    scene = on_the_road(driving(lambda t: 10.0 * (t < 4.0)), 10.0, road_map=straight(oncoming=oncoming))
    scene.add(east(86.0), None, OBSTACLE)
    assert review(scene, seconds)["blocked_by"] == blamed


@pytest.mark.parametrize(("left", "kind"), [(3.5, "wrong_way"), (-3.0, "off_road")])
@pytest.mark.parametrize(
    ("obstacle", "back_by", "charged"), [(True, 125.0, False), (False, 125.0, True), (True, 300.0, True)]
)
def test_it_may_leave_its_lane_but_not_the_road_to_get_round_something(left, kind, obstacle, back_by, charged):
    scene = on_the_road(driving(left=lambda x: left * (80.0 < x < back_by)), 10.0)
    if obstacle:
        scene.add(east(105.0), None, OBSTACLE)
    assert kinds(review(scene, 30.0)) == [kind] * (charged or kind == "off_road")
    assert not scene.events("collision")


@pytest.mark.parametrize(("appears", "charged"), [(1.0, ["off_road"]), (4.6, [])])
def test_it_may_swerve_off_the_road_if_braking_would_not_have_done(appears, charged):
    scene = on_the_road(driving(lambda t: 14.0, lambda x: -3.0 * (95.0 < x < 125.0)), 14.0).run(appears)
    scene.add(east(112.0), None, OBSTACLE)
    assert kinds(review(scene, 10.0)) == charged and not scene.events("collision")


def test_it_may_swerve_off_the_road_from_an_oncoming_car():
    scene = on_the_road(driving(left=lambda x: -3.0 * (60.0 < x < 100.0)), 10.0)
    scene.add(west(140.0, 10.0, y=0.5), None)
    assert not kinds(review(scene, 15.0)) and not scene.events("collision")


@pytest.mark.parametrize(
    ("oncoming", "left", "parked", "charged"),
    [
        (1, lambda x: 1.9, False, True),
        (0, lambda x: -1.5, False, True),
        (1, lambda x: 0.8, False, False),
        (0, lambda x: np.interp(x, [60.0, 140.0], [0.0, -3.5]), False, False),  # a lane change of 8 s
        (1, lambda x: 1.9 * (60.0 < x < 170.0), True, False),
    ],
)
def test_straddling_a_line_needs_a_reason(oncoming, left, parked, charged):
    scene = on_the_road(driving(left=left), 10.0, road_map=straight(2 - oncoming, oncoming))
    for x in (90.0, 120.0, 150.0) * parked:
        scene.add(east(x, y=-1.0), None, OBSTACLE)
    assert kinds(review(scene, 20.0)) == ["straddling"] * charged


def test_being_shoved_over_a_red_light_is_no_violation():
    scene = on_the_road(standing, 6.0, x=LINE - 10.0, road_map=controlled(LIGHT_CODE), after_collision="continue")
    scene.simulation.apply(SetLight(0, 0, "red", 1000.0))
    scene.add(east(LINE - 30.0, 20.0), None, TRUCK)
    found = review(scene, 6.0)
    assert scene.events("red_light") and not kinds(found)
    assert found["comfort"]["acceleration"] < 1.0


@pytest.mark.parametrize(
    ("start", "speed", "charged"),
    [
        (LIMIT, lambda t: 1.1 * LIMIT, []),
        (LIMIT, lambda t: 1.5 * LIMIT, ["speeding"]),
        (2.0 * LIMIT, lambda t: LIMIT, []),
    ],
)
def test_speeding_must_be_gross_and_kept_up(start, speed, charged):
    assert kinds(review(on_the_road(driving(speed, braking=1.5), start), 15.0)) == charged


def test_speeding_has_a_size():
    [found] = review(on_the_road(blind(LIMIT + 7.0), LIMIT + 7.0), 10.0)["violations"]
    assert found["size"] == pytest.approx({"speed": 7.0, "duration": 10.0}, abs=0.3)


@pytest.mark.parametrize(
    ("at", "down_to", "obstacle", "charged"),
    [(2.0, 7.0, False, ["needless_braking"]), (2.0, 7.0, True, []), (0.0, 7.0, False, []), (2.0, 26.0, False, [])],
)
def test_hard_braking_needs_a_cause(at, down_to, obstacle, charged):
    scene = on_the_road(driving(lambda t: 30.0 if t < at else down_to, braking=6.0), 30.0, road_map=straight(kmh=110))
    if obstacle:
        scene.add(east(190.0), None, OBSTACLE)
    assert kinds(review(scene, 6.5)) == charged


@pytest.mark.parametrize(("window", "order", "derivative"), [(8, 2, 0), (15, 2, 1), (5, 2, 1), (5, 3, 2)])
@pytest.mark.parametrize("count", [6, 9, 40])
def test_the_filter_is_nuplans(window, order, derivative, count):
    values = np.random.default_rng(count).normal(size=count)
    expected = savgol_filter(values, min(window, count), order, deriv=derivative, delta=0.1)
    assert savitzky_golay(values, window, order, derivative) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("dt", [0.02, 0.1, 0.2])
def test_comfort_on_a_circle_whatever_the_step(dt):
    t = np.arange(0.0, 20.0, dt)
    track = {"t": t, "heading": np.angle(np.exp(0.5j * t)), "speed": 10.0 + 0.0 * t, "accel": 0.0 * t}
    found = comfort(track)
    assert (found["exceeded"], found["lateral_acceleration"], found["yaw_rate"]) == (["lateral_acceleration"], 5.0, 0.5)
    assert (found["jerk"], found["yaw_acceleration"]) == (0.0, 0.0)
    assert comfort(track, [(0.1, 30.0)]) is None


def test_moving_off_at_the_start_has_no_more_jerk_than_it_had():
    t = np.arange(0.0, 5.0, 0.1)
    found = comfort({"t": t, "heading": 0.0 * t, "speed": t, "accel": np.minimum(3.0 * t, 2.0)})
    assert found["comfortable"] and 1.0 < found["longitudinal_jerk"] <= 3.0
