import math

import numpy as np
import pytest
from pytest import approx

from hdsim.engine.embedded import EmbeddedBackend
from hdsim.engine.weather import WEATHER
from support.scenes import CAR, east, straight


def drive(seconds, speed=0.0, body=CAR, weather="clear", dt=0.1, steering=0.0, **control):
    """The car's state at the start and after each step. Its wheels begin at the angle `steering`."""
    backend = EmbeddedBackend(straight().roads, 4, dt, 0, WEATHER[weather], 30.0)
    slot = backend.spawn(1, body, east(100.0, speed))
    backend.actor(1)["steer"] = steering
    backend.apply_control(1, **{"accel": 0.0, "steer": steering, **control})
    states = [backend.world.actors[slot : slot + 1].copy()]
    for _ in range(round(seconds / dt)):
        backend.advance()
        states.append(backend.world.actors[slot : slot + 1].copy())
    return np.concatenate(states)


@pytest.mark.parametrize("dt", [0.02, 0.1, 0.2])
@pytest.mark.parametrize("steer", [0.2, -0.5])
def test_the_rear_axle_runs_on_the_turning_circle(steer, dt):
    states = drive(30, speed=3.0, steering=steer, dt=dt)
    radius, to_axle = CAR.wheelbase / math.tan(steer), CAR.wheelbase / 2
    axle = states["x"] + 1j * states["y"] - to_axle * np.exp(1j * states["heading"])
    assert np.abs(axle - complex(100.0 - to_axle, radius)) == approx(abs(radius), abs=0.005)
    assert states["yaw_rate"][1:] == approx(math.copysign(3.0 / math.hypot(radius, to_axle), steer))
    assert np.abs(states["heading"]).max() == approx(math.pi, abs=0.15)
    assert np.abs(states["heading"]).max() <= math.pi


def test_steady_acceleration_covers_half_a_t_squared():
    last = drive(4, accel=2.0)[-1]
    assert (last["x"], last["speed"], last["vx"], last["accel"]) == approx((116.0, 8.0, 8.0, 2.0))


def test_acceleration_is_held_to_traction_then_to_power_then_to_top_speed():
    states = drive(20, accel=50.0, body=CAR._replace(max_speed=30.0))
    assert states["accel"][1] == approx(CAR.max_accel)
    assert states["accel"][np.searchsorted(states["speed"], 24.0)] == approx(CAR.max_accel / 2, rel=0.02)
    assert states["speed"].max() == states["speed"][-1] == 30.0


@pytest.mark.parametrize("dt", [0.05, 0.2])
@pytest.mark.parametrize(("weather", "brake"), [("clear", CAR.max_brake), ("rain", WEATHER["rain"].grip)])
def test_braking_is_held_to_brakes_and_grip_and_stops_at_zero(weather, brake, dt):
    states = drive(6, speed=21.0, accel=-50.0, weather=weather, dt=dt)
    assert states["accel"].min() == approx(-brake)
    assert states["x"][-1] == states["x"].max() == approx(100.0 + 21.0**2 / (2 * brake))
    assert states["speed"].min() == states["speed"][-1] == 0.0
    assert states["standing"][-1] == approx(6 - 21.0 / brake, abs=1.5 * dt)


def test_the_wheels_turn_at_their_rate_up_to_their_lock():
    states = drive(1.2, steer=-3.0)
    assert states["steer"] == approx(-np.minimum(np.arange(13) * 0.1 * CAR.max_steer_rate, CAR.max_steer))
    assert not states["heading"].any()


@pytest.mark.parametrize("weather", ["clear", "rain"])
def test_past_the_grip_a_car_runs_wide(weather):
    states = drive(2, speed=25.0, steering=0.5, weather=weather)[1:]
    assert states["yaw_rate"] * states["speed"] == approx(WEATHER[weather].grip)


def test_braking_and_cornering_share_the_grip():
    states = drive(1, speed=25.0, steering=0.5, accel=-6.0)[1:]
    assert np.hypot(states["yaw_rate"] * states["speed"], states["accel"]) == approx(WEATHER["clear"].grip, rel=0.02)


def test_reverse_backs_up_and_swings_the_nose_the_other_way():
    last = drive(2, accel=1.0, reverse=True)[-1]
    assert (last["x"], last["speed"], last["vx"]) == approx((98.0, -2.0, -2.0))
    assert drive(2, accel=1.0, reverse=True, steering=0.3)[-1]["heading"] < -0.1


def test_reverse_while_rolling_forward_first_brakes_to_a_halt():
    speeds = drive(3, speed=2.05, accel=1.0, reverse=True)["speed"]
    assert np.abs(np.diff(speeds)).max() <= 0.1 + 1e-9
    assert 0.0 in speeds and speeds[-1] == approx(-0.9)


def test_braking_in_reverse_stops_at_zero():
    assert drive(3, speed=-2.0, accel=-2.0, reverse=True)[-1][["x", "speed"]].tolist() == approx((99.0, 0.0))
