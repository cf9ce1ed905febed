"""The tracker in closed loop with the engine's vehicle."""

from collections import deque

import numpy as np
import pytest
import shapely

from hdsim import Control, Observation, Trajectory
from hdsim.engine.dynamics import move_vehicle
from hdsim.engine.state import ACTOR
from hdsim.jit import table
from hdsim.stack.observation import Ego, Vehicle
from hdsim.stack.tracker import Tracker

DT = 0.1


def drive(planner, seconds, delay=0.0, speed=0.0, y=0.0):
    """Rows t, x, y and speed of a car that starts at (0, y), heading along x."""
    vehicle = Vehicle(4.7, 1.9, 2.8, 50.0, 3.5, 8.0, 0.65, 0.9, delay)
    actor = table(1, ACTOR)[0]
    for name in Vehicle.__slots__:
        actor.vehicle[name] = getattr(vehicle, name)
    actor.cos, actor.speed, actor.y = 1.0, speed, y
    tracker, queue, rows = Tracker(vehicle, DT), deque([Control()] * round(delay / DT)), []
    for tick in range(round(seconds / DT)):
        ego = Ego(actor.x, actor.y, 0, actor.heading, actor.speed, actor.accel, 0, actor.steer, 4.7, 1.9, 2.8, 1.4)
        obs = Observation(tick * DT, 14.0, ego, np.zeros((0, 2)), [], [])
        rows.append((obs.t, ego.x, ego.y, ego.speed))
        queue.append(tracker.follow(planner(obs), obs))
        tracker.note(queue[-1])
        due = queue.popleft()
        actor.command.accel, actor.command.steer, actor.command.reverse = due.accel, due.steer, due.reverse
        move_vehicle(actor, 9.0, DT)
    return np.array(rows).T


def reference(speed, curvature, seconds):
    """Rows t, x, y, heading, speed, from speed by time and curvature by distance."""
    t = np.arange(0, seconds, 0.01)
    v = speed(t) + 0 * t
    steps = np.concatenate([[0], (v[1:] + v[:-1]) / 2 * 0.01])
    heading = np.cumsum(curvature(np.cumsum(steps)) * steps)
    return np.array([t, np.cumsum(steps * np.cos(heading)), np.cumsum(steps * np.sin(heading)), heading, v])[:, ::10]


def window(plan, obs, relative=False):
    t, *rest = plan[:, round(obs.t / DT) :][:, :40]
    return Trajectory(t - obs.t if relative else t, *rest)


def misses(plan, x, y):
    return shapely.distance(shapely.linestrings(plan[1:3].T), shapely.points(x, y))


CORNER = reference(lambda t: np.interp(t, [1, 5, 12, 16], [0, 5, 5, 0]), lambda s: (abs(s - 30) < 8) / 10, 26)
WAYS_TO_GIVE_IT = {
    "absolute": lambda obs: window(CORNER, obs),
    "relative": lambda obs: window(CORNER, obs, relative=True),
    "once": lambda obs: Trajectory(*CORNER),
    "from the past, growing": lambda obs: Trajectory(*CORNER[:, : round(obs.t / DT) + 40]),
}


@pytest.mark.parametrize("delay", [0.0, 0.5])
@pytest.mark.parametrize("way", WAYS_TO_GIVE_IT)
def test_pulls_away_corners_and_stops_where_planned(way, delay):
    t, x, y, speed = drive(WAYS_TO_GIVE_IT[way], 20, delay)
    assert misses(CORNER, x, y).max() < 0.2
    assert np.abs(speed - CORNER[4, : len(t)]).max() < 0.1
    assert np.hypot(x[-1] - CORNER[1, -1], y[-1] - CORNER[2, -1]) < 0.2
    assert speed[-1] == 0


@pytest.mark.parametrize("delay", [0.0, 0.3, 1.0])
def test_holds_a_winding_road_at_motorway_speed(delay):
    plan = reference(lambda t: 30.0, lambda s: np.sin(np.maximum(s - 40, 0) / 40) / 300, 25)
    _, x, y, _ = drive(lambda obs: window(plan, obs), 20, delay, speed=30.0)
    assert misses(plan, x, y).max() < 0.15


@pytest.mark.parametrize("speed", [3.0, 12.0, 30.0])
def test_joins_a_path_one_lane_away_without_weaving(speed):
    plan = reference(lambda t: speed, lambda s: 0 * s, 20)
    _, _, y, _ = drive(lambda obs: window(plan, obs), 12, delay=0.4, speed=speed, y=3.5)
    assert y.min() > -0.3
    assert np.abs(y[-30:]).max() < 0.02


@pytest.mark.parametrize("points", [1, 5])
def test_does_not_creep_towards_a_plan_that_stands_still(points):
    zeros = np.zeros(points)
    _, x, _, _ = drive(lambda obs: Trajectory(np.arange(points), zeros + 0.8, zeros, zeros, zeros), 5, delay=0.3)
    assert not x.any()


def test_follows_a_plan_that_restarts_from_the_present_state():
    def planner(obs):
        t = np.arange(1, 9) * 0.5
        speed = np.minimum(obs.ego.speed + 2 * t, 10.0)
        return Trajectory(t, obs.ego.x + np.cumsum(speed) * 0.5, 0 * t, 0 * t, speed)

    *_, speed = drive(planner, 15, delay=0.2)
    assert speed[-1] == pytest.approx(10.0, abs=0.05)


def test_reverses_round_a_bend_after_driving_forwards():
    plan = reference(
        lambda t: np.interp(t, [0, 2, 4, 5, 7, 14, 16], [0, 2, 0, 0, -2, -2, 0]), lambda s: (s < -3) / 12, 20
    )
    _, x, y, speed = drive(lambda obs: Trajectory(*plan), 18, delay=0.2)
    assert speed.min() == pytest.approx(-2.0, abs=0.15)
    assert misses(plan, x, y).max() < 0.4
    assert np.hypot(x[-1] - plan[1, -1], y[-1] - plan[2, -1]) < 0.3


def test_stops_when_the_plan_runs_out():
    plan = reference(lambda t: 5.0, lambda s: 0 * s, 3)
    *_, speed = drive(lambda obs: Trajectory(*plan), 7, speed=5.0)
    assert (speed[25], speed[-1]) == (pytest.approx(5.0), 0.0)
