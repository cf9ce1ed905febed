"""What keeps people safe: a second look, turning back, steering away, and glancing only when it is quiet."""

import numpy as np
import pytest

from hdsim.roads.tables import LEFT
from hdsim_drivers.perception.program import Edit, Program
from hdsim_drivers.perception.self_pacing import mark_calm
from hdsim_drivers.styles.library import library_program
from hdsim_sim.timeline import Lapse
from support import opendrive as od
from support.scenes import CAR, OBSTACLE, TRUCK, Scene, east, program_of, straight, west

RIGHT_LANE, SPEED = -od.WIDTH, 100 / 3.6
GLANCES = Program(attention=(Edit(kind="glance", amount=1.0),))
PACED = GLANCES.model_copy(update={"self_paced": True})


def behind_a_slow_truck(style, lanes=2):
    scene, y = Scene(straight(lanes=lanes, kmh=100)), (lanes - 1) * RIGHT_LANE
    scene.add(east(150.0, 15.0, y), None, TRUCK)
    return scene, scene.add(east(100.0, 18.0, y), style)


def until(scene, condition):
    return next(t for t in scene.ticks(30) if condition())


def test_nobody_moves_over_on_a_look_from_before_a_glance():
    scene, car = behind_a_slow_truck(GLANCES)
    now = until(scene, lambda: scene.actor(car)["indicator"] == LEFT)
    scene.simulation.apply(Lapse(scene.simulation.tick, car, 4.0))
    assert now + 4.0 < until(scene, lambda: scene.driver(car)["controller"]["changing"]) < now + 7.0


def test_a_change_is_abandoned_for_a_fast_car_that_was_not_there_before():
    scene, car = behind_a_slow_truck(program_of(delay=0.3))
    until(scene, lambda: scene.driver(car)["controller"]["changing"])
    fast = scene.add(east(scene.actor(car)["x"] - 32.0, 30.0), None)
    assert not scene.run(5).events("collision")
    assert scene.actor(fast)["x"] > scene.actor(car)["x"]


@pytest.mark.parametrize("ahead", [-14.0, -6.0, 0.0, 6.0, 14.0])
def test_two_slow_witted_drivers_do_not_take_one_gap_from_either_side(ahead):
    scene, car = behind_a_slow_truck(program_of(delay=1.1), lanes=3)
    other = scene.add(east(100.0 + ahead, 18.0), program_of(delay=1.1))
    assert not scene.run(25).events("collision")
    assert any(abs(scene.track(each)["y"] - RIGHT_LANE).min() < 0.3 for each in (car, other))


def test_a_driver_steers_away_from_one_who_drifts_in_and_comes_back():
    scene = Scene(straight(lanes=2, kmh=100))
    car = scene.add(east(100.0, SPEED, RIGHT_LANE), program_of(delay=0.3))
    drifter = scene.add(east(98.0, SPEED)._replace(heading=-0.018), None)
    until(scene, lambda: scene.actor(drifter)["y"] < -1.9)
    scene.drive(drifter, accel=-3.0, steer=0.002)
    assert not scene.run(8).events("collision")
    y = scene.track(car)["y"]
    assert RIGHT_LANE - 0.9 < y.min() < RIGHT_LANE - 0.3 and y[-1] == pytest.approx(RIGHT_LANE, abs=0.1)


@pytest.mark.parametrize(("program", "crashes"), [(PACED, False), (GLANCES, True)])
def test_a_leader_who_looms_ends_a_glance_that_the_driver_chose(program, crashes):
    scene = Scene(straight(kmh=30))
    leader, car = scene.add(east(100.0, 5.0), None), scene.add(east(85.0, 5.0), program)
    scene.run(10).simulation.apply(Lapse(scene.simulation.tick, car, 6.0))
    scene.run(0.5).drive(leader, accel=-2.0)
    assert bool(scene.run(8).events("collision")) == crashes


@pytest.mark.parametrize(
    ("other", "indicator", "is_calm"),
    [(None, 0, True), (east(130.0, 3.0), 0, False), (east(115.0, 13.9), -1, False), (east(115.0, 13.9), 0, True)],
)
def test_a_glance_needs_a_quiet_next_lane(other, indicator, is_calm):
    scene, calm = Scene(straight(lanes=2)), np.empty(1, np.int32)
    car = scene.add(east(100.0, 13.9, RIGHT_LANE), PACED)
    if other:
        scene.drive(scene.add(other, None), indicator=indicator)
    simulation = scene.run(0.5).simulation
    mark_calm(simulation.pool.drivers, simulation.world.actors, simulation.backend.slot_of(car), calm)
    assert (calm[0] == car) == is_calm


def test_a_parked_car_is_noticed_however_much_oncoming_traffic_is_being_watched():
    scene = Scene(straight(oncoming=1))
    car = scene.add(east(60.0, 5.0), "normal")
    scene.driver(car)["controller"]["wants_to_pass"] = True
    for place in range(10):
        scene.add(west(66.0 + 6.0 * place), None)
    parked = scene.add(east(95.0, y=-1.0), None, OBSTACLE)
    scene.driver(car)["controller"]["wants_to_pass"] = True
    assert parked in scene.run(0.1).seen_by(car)


def test_a_bus_alongside_is_seen_though_both_its_ends_are_hidden():
    scene = Scene(straight(lanes=2))
    car = scene.add(east(100.0, y=RIGHT_LANE))
    bus = scene.add(east(100.0), None, TRUCK._replace(length=12.0))
    for x in (95.0, 105.0):
        scene.add(east(x, y=RIGHT_LANE + 0.8), None, CAR._replace(height=3.5, length=5.0, width=2.5))
    assert bus in scene.run(0.1).seen_by(car)


def test_a_dose_of_alcohol_overlooks_far_more_as_it_grows():
    def overlooked(dose):
        return next(edit.amount for edit in library_program(f"drunk:{dose}").physiology if edit.kind == "miss_object")

    assert 0.0 < 3.0 * overlooked(0.08) < overlooked(0.16) < 0.1
