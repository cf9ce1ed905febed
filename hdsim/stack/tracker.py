"""Trajectory tracking: turns a `Trajectory` into controls, by pure pursuit with delay compensation.

The tracker first rolls the vehicle forward through the commands that the actuators have yet to carry out, so delay
does not make it weave. From there it steers the box centre onto the path by pure pursuit, and sets the acceleration
from the plan's own, corrected for errors of speed and of progress.
"""

import math
from collections import deque
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hdsim.stack.control import Control, Trajectory, checked_indicator, checked_plan
from hdsim.stack.observation import Ego, Observation, Vehicle

SPEED_GAIN = 2.0  # 1/s
PROGRESS_GAIN = 0.4  # 1/s
CATCH_UP = 0.25  # the share of the planned speed by which an error of progress may change it
LOOK_AHEAD_TIME = 0.4  # s
MIN_LOOK_AHEAD = 2.0  # m
STANDING = 0.01  # m/s
HOLDING_BRAKE = 1.0  # m/s²

Plan = NDArray[np.float64]  # rows t, x, y, heading, speed


class Tracker:
    def __init__(self, vehicle: Vehicle, dt: float) -> None:
        self._vehicle, self._dt = vehicle, dt
        delay_ticks = round(vehicle.delay / dt)
        self._pending = deque([Control()] * delay_ticks, maxlen=delay_ticks)
        self._plan: Plan = np.full((5, 1), np.nan)
        self._clock_start = 0.0  # the `obs.t` at which the plan's `t` is zero

    def note(self, control: Control) -> None:
        """Call with every command that is sent, whether or not it came from `follow`."""
        self._pending.append(control)

    def follow(self, trajectory: Trajectory, obs: Observation) -> Control:
        plan = checked_plan(trajectory)
        if not np.array_equal(plan[:, : self._plan.shape[1]], self._plan):  # a plan that goes on keeps its clock
            self._clock_start = _clock_start(plan, obs)
        self._plan = plan
        now = obs.t - self._clock_start + len(self._pending) * self._dt
        ego = self._predict(obs.ego)
        speed, next_speed = np.interp([now, now + self._dt], plan[0], plan[4]).tolist()
        if self._clock_start + plan[0, -1] < obs.t - self._dt / 2:
            speed = next_speed = 0.0  # the plan has run out
        gear = math.copysign(1.0, speed + next_speed if speed + next_speed else ego.speed)
        steer, behind = _pursue(_same_gear_part(plan, now, gear), now, gear, ego)
        if max(abs(speed), abs(next_speed)) < STANDING or gear * ego.speed < -STANDING:
            gear = -1.0 if ego.speed < 0 else 1.0
            accel = -max(HOLDING_BRAKE, 2 * SPEED_GAIN * abs(ego.speed))
        else:
            catch_up = _clip(PROGRESS_GAIN * behind, CATCH_UP * abs(speed))
            accel = gear * (next_speed - speed) / self._dt + SPEED_GAIN * (gear * (speed - ego.speed) + catch_up)
        accel = min(max(accel, -self._vehicle.max_brake), self._vehicle.max_accel)
        return Control(accel, _clip(steer, self._vehicle.max_steer), checked_indicator(trajectory.indicator), gear < 0)

    def _predict(self, ego: Ego) -> Ego:
        """The vehicle as it will be when the next command takes effect."""
        ego, dt, vehicle = replace(ego), self._dt, self._vehicle
        for control in self._pending:
            ego.steer += _clip(_clip(control.steer, vehicle.max_steer) - ego.steer, vehicle.max_steer_rate * dt)
            gear = math.copysign(1.0, ego.speed) if ego.speed else -1.0 if control.reverse else 1.0
            speed = gear * min(max(abs(ego.speed) + control.accel * dt, 0.0), vehicle.max_speed)
            travel = (ego.speed + speed) / 2 * dt
            slip = math.atan(ego.rear_axle_offset / ego.wheelbase * math.tan(ego.steer))
            turn = travel * math.cos(slip) * math.tan(ego.steer) / ego.wheelbase
            ego.x += travel * math.cos(ego.heading + slip + turn / 2)
            ego.y += travel * math.sin(ego.heading + slip + turn / 2)
            ego.heading += turn
            ego.speed = speed
        return ego


def _clock_start(plan: Plan, obs: Observation) -> float:
    """0 if the plan is on the episode's clock, and `obs.t` if it counts from now."""
    t, x, y, heading, speed = plan
    if t[-1] < obs.t - 1e-6:
        return obs.t

    def miss(now: float) -> float:
        early = min(now - t[0], 0.0) * speed[0]
        planned_x = np.interp(now, t, x) + early * math.cos(heading[0])
        planned_y = np.interp(now, t, y) + early * math.sin(heading[0])
        return math.hypot(planned_x - obs.ego.x, planned_y - obs.ego.y)

    evidence = miss(0.0) - miss(obs.t)  # m, in favour of the episode's clock
    absolute = evidence > 0 if abs(evidence) > 1.0 else abs(t[0] - obs.t) < abs(t[0])
    return 0.0 if absolute else obs.t


def _same_gear_part(plan: Plan, now: float, gear: float) -> Plan:
    """The part of the plan around `now` that is driven in one gear."""
    opposed = plan[0, gear * plan[4] < 0]
    first, last = opposed[opposed <= now].max(initial=-math.inf), opposed[opposed > now].min(initial=math.inf)
    kept = (plan[0] > first) & (plan[0] < last)
    return plan[:, kept] if kept.any() else plan


def _pursue(plan: Plan, now: float, gear: float, ego: Ego) -> tuple[float, float]:
    """The steering angle, and the metres by which the vehicle is behind the plan."""
    t, x, y, heading, speed = plan
    look_ahead = max(MIN_LOOK_AHEAD, LOOK_AHEAD_TIME * abs(ego.speed)) + (2 * ego.rear_axle_offset if gear < 0 else 0)
    # Points are complex numbers in the vehicle's frame. The path runs straight on beyond both of its ends.
    points = ((x - ego.x) + 1j * (y - ego.y)) * np.exp(-1j * ego.heading)
    ends = gear * np.exp(1j * (heading[[0, -1]] - ego.heading))
    reach = abs(points[0]) + 2 * look_ahead
    points = np.concatenate([[points[0] - reach * ends[0]], points, [points[-1] + reach * ends[1]]])
    steps = np.diff(points)
    lengths = np.abs(steps)
    along = np.concatenate([[0.0], np.cumsum(lengths)])
    planned = np.interp(now, t, along[1:-1]) + min(now - t[0], 0.0) * abs(speed[0])

    shares = np.clip(-(points[:-1] * steps.conj()).real / np.maximum(lengths**2, 1e-12), 0.0, 1.0)
    misses, progress = np.abs(points[:-1] + shares * steps), along[:-1] + shares * lengths
    nearest = np.argmin(misses + 0.02 * np.abs(progress - planned))  # where a path meets itself, time decides
    target = complex(np.interp(progress[nearest] + look_ahead + 2 * misses[nearest], along, points))
    # The curvature at the rear axle that takes the box centre through the target.
    curvature = 2 * target.imag / max(abs(target) ** 2 + 2 * target.real * ego.rear_axle_offset, 1e-6)
    return math.atan(ego.wheelbase * curvature), float(planned - progress[nearest])


def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
