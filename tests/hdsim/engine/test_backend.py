import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from hdsim import rng
from hdsim.engine.backend import Pose
from hdsim.engine.embedded import EmbeddedBackend
from hdsim.engine.state import COLLISION, DEAD_END, LEAVE, LIGHT_CHANGE
from hdsim.engine.weather import WEATHER
from hdsim.roads.tables import AMBER, GREEN, LEFT, RED
from support.scenes import CAR, LIGHT_CODE, crossroads, east, lane_at, straight


def backend_on(road_map, capacity=3):
    return EmbeddedBackend(road_map.roads, capacity, 0.1, 0, WEATHER["clear"], 30.0)


def advance(backend, ticks):
    for _ in range(ticks):
        backend.advance()
    return backend.take_events()


def test_each_actor_holds_its_own_control_until_the_next():
    backend = backend_on(straight(lanes=2))
    backend.spawn(7, CAR, east(10.0))
    backend.spawn(3, CAR, east(10.0, 5.0, y=-3.5))
    backend.apply_control(7, 1.0, 0.0, indicator=LEFT)
    assert not len(advance(backend, 20))
    backend.apply_control(7, 0.0, 0.0)
    assert backend.actor(7)["indicator"] == LEFT
    advance(backend, 10)
    assert (backend.actor(7)["x"], backend.actor(7)["indicator"], backend.actor(3)["x"]) == approx((14.0, 0, 25.0))
    assert (backend.clock["tick"], backend.clock["t"]) == (30, 3.0)


def test_a_pose_gives_the_velocity_and_the_place_in_a_lane():
    road_map = straight(lanes=2)
    backend = backend_on(road_map)
    backend.spawn(1, CAR, east(10.0))
    backend.set_pose(1, Pose(400.25, -3.0, 0.0, math.tau + 0.1, 2.0))
    actor = backend.actor(1)
    assert actor["lane"] == lane_at(road_map, 400.0, -3.5)
    assert (actor["s"], actor["d"], actor["heading"], actor["vy"]) == approx((400.25, 0.5, 0.1, 2.0 * math.sin(0.1)))
    advance(backend, 40)
    assert actor["lane"] == lane_at(road_map, 400.0, -3.5)
    advance(backend, 40)
    assert (actor["lane"], actor["d"]) == (lane_at(road_map, 400.0, 0.0), approx(actor["y"]))


def test_a_destroyed_actor_is_gone_and_leaves_nothing_in_its_slot():
    backend = backend_on(straight(), capacity=2)
    slot = backend.spawn(1, CAR, east(50.0))
    backend.apply_control(1, 3.0, 0.5)
    backend.spawn(2, CAR, east(40.0, 10.0))
    with pytest.raises(RuntimeError, match="room for 2"):
        backend.spawn(3, CAR, east(300.0))
    backend.destroy(1)
    with pytest.raises(KeyError, match="no actor 1"):
        backend.apply_control(1, 0.0, 0.0)
    assert not len(advance(backend, 20))
    assert backend.spawn(4, CAR, east(300.0)) == slot
    advance(backend, 5)
    assert (backend.actor(4)["x"], backend.actor(4)["steer"]) == (300.0, 0.0)


def test_events_are_taken_once():
    backend = backend_on(straight(length=100))
    backend.spawn(9, CAR, east(10.0, 10.0))
    backend.spawn(4, CAR, east(20.0))
    backend.spawn(5, CAR, east(80.0, 10.0))
    events = advance(backend, 30)
    assert events[["tick", "kind", "actor", "detail"]].tolist() == [(6, COLLISION, 4, 9), (18, LEAVE, 5, DEAD_END)]
    assert not len(backend.take_events())
    assert backend.slot_of(5) is None


def light_states(backend, ticks):
    states = []
    for _ in range(ticks):
        backend.advance()
        states.append(backend.world.lights["state"].copy())
    return np.array(states)


def test_lights_keep_to_their_programme():
    road_map = crossroads(LIGHT_CODE)
    signals = road_map.roads.signals
    states = light_states(backend_on(road_map), round(10 * float(signals["cycle"][0])))
    assert (states == GREEN).sum(axis=0) / 10 == approx(signals["green"], abs=0.11)
    assert (states == AMBER).sum(axis=0) / 10 == approx(signals["amber"], abs=0.11)
    changed = states[:-1] != states[1:]
    assert set(zip(states[:-1][changed], states[1:][changed], strict=True)) <= {
        (GREEN, AMBER),
        (AMBER, RED),
        (RED, GREEN),
    }


def test_a_held_light_goes_back_to_its_programme():
    held, free = backend_on(crossroads(LIGHT_CODE)), backend_on(crossroads(LIGHT_CODE))
    held.take_events()
    held.set_light(1, AMBER, 50.0)
    assert held.take_events()[["kind", "actor", "detail"]].tolist() == [(LIGHT_CHANGE, 1, AMBER)]
    expected = light_states(free, 1500)
    expected[:499, 1] = AMBER
    assert (light_states(held, 1500) == expected).all()


@pytest.mark.parametrize("varied", range(4), ids=["seed", "actor", "purpose", "count"])
def test_dice_are_uniform_and_independent_along_each_argument(varied):
    def rolls(*base):
        return np.array([rng.draw_uniform(*base[:varied], n, *base[varied + 1 :]) for n in range(4000)])

    first, second = rolls(1, 2, rng.LAPSE, 3), rolls(2, 3, rng.LAPSE + 1, 4)
    assert (first == rolls(1, 2, rng.LAPSE, 3)).all()
    assert stats.kstest(first, "uniform").pvalue > 0.001
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.06
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.06


def test_bell_dice_have_unit_variance_and_bounds():
    with np.errstate(over="ignore"):
        values = np.array([rng.triangular(2**63 - 1, 1, rng.SENSOR, count) for count in range(4000)])
    assert (values.mean(), values.std()) == approx((0.0, 1.0), abs=0.05)
    assert 2.2 < np.abs(values).max() < math.sqrt(6.0)
