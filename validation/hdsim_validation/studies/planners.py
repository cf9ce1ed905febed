"""Simple Python stacks for the studies of verdicts. They share nothing with the built-in stacks, or with the judge."""

import cmath
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdsim import Control, Observation

CORNERING = 3.0  # m/s²
SLOWING = 2.0  # m/s², before a bend
PREVIEW = 40  # points of the route, about a metre apart

TIME_GAP, STANDING_GAP = 1.4, 3.0  # s and m
BRAKING = 3.0  # m/s², in comfort
HORIZON = np.arange(0.2, 2.7, 0.2)  # s
PEDALS = np.array([np.nan, -4.0, -8.0])  # m/s²; NaN stands for the acceleration that following asks
SIDEWAYS = 3.0  # m/s²
MARGIN = 0.25  # m


def stack_settings(stack: type, **arguments: float) -> dict[str, Any]:
    return {"stack": f"{stack.__module__}:{stack.__name__}", "stack_args": arguments}


def pursue(obs: Observation, left: float = 0.0) -> float:
    """Pure pursuit: the steering angle for a line `left` metres beside the route."""
    ego, route = obs.ego, obs.route[:, 0] + 1j * obs.route[:, 1]
    if len(route) < 2:
        return 0.0
    aim = min(int(2.0 + 0.4 * abs(ego.speed)), len(route) - 1)
    direction = (route[aim] - route[aim - 1]) / abs(route[aim] - route[aim - 1])
    heading = cmath.exp(1j * ego.heading)
    target = (route[aim] + 1j * left * direction - complex(ego.x, ego.y)) / heading + ego.rear_axle_offset
    return math.atan(2.0 * ego.wheelbase * target.imag / abs(target) ** 2)


class Blind:
    """Follows its route at the speed limit, slows for bends, and looks at nothing else."""

    def step(self, obs: Observation) -> Control:
        steps = np.diff(obs.route[:PREVIEW, 0] + 1j * obs.route[:PREVIEW, 1])
        bends = np.abs(np.angle(steps[1:] / steps[:-1])) + 1e-4
        speed = np.sqrt(CORNERING / bends + 2.0 * SLOWING * np.arange(len(bends))).min(initial=obs.speed_limit)
        return Control(accel=1.5 * (float(speed) - obs.ego.speed), steer=pursue(obs))


def _along_route(obs: Observation) -> NDArray[np.float64]:
    """A row for each object, along and across the route: its position (m), velocity (m/s) and half extent (m)."""
    if not obs.objects or len(obs.route) < 3:
        return np.zeros((0, 6))
    route = obs.route[:, 0] + 1j * obs.route[:, 1]
    x, y, vx, vy, heading, length, width = np.transpose(
        [(it.x, it.y, it.vx, it.vy, it.heading, it.length, it.width) for it in obs.objects]
    )
    spots, velocity = x + 1j * y, vx + 1j * vy
    nearest = np.abs(spots[:, None] - route[:-1]).argmin(axis=1)
    back = np.exp(-1j * np.angle(route[nearest + 1] - route[nearest]))
    place, facing = nearest + (spots - route[nearest]) * back, np.exp(1j * heading) * back
    cos, sin = np.abs(facing.real), np.abs(facing.imag)
    extent = 0.5 * (length * cos + width * sin), 0.5 * (length * sin + width * cos)
    return np.column_stack([place.real, place.imag, (velocity * back).real, (velocity * back).imag, *extent])


class Follower(Blind):
    """Keeps its distance from what is in its path, and obeys lights and stop signs. It never gives way."""

    def __init__(self, time_gap: float = TIME_GAP) -> None:
        self._time_gap, self._stopped_at = time_gap, set[str]()

    def _lines(self, obs: Observation) -> list[tuple[float, float]]:
        lines = []
        for signal in obs.signals:
            if signal.distance is None or signal.distance < 0.0:
                continue
            if signal.state == "stop" and signal.distance < 5.0 and obs.ego.speed < 0.05:
                self._stopped_at.add(signal.id)
            amber = signal.state == "amber" and obs.ego.speed**2 < 2.0 * BRAKING * signal.distance
            if signal.state == "red" or amber or (signal.state == "stop" and signal.id not in self._stopped_at):
                lines.append((signal.distance, 0.0))
        return lines

    def follow(self, obs: Observation, objects: NDArray[np.float64]) -> float:
        ahead, left, onward, _, half_along, half_across = objects.T
        in_path = (ahead > 0.0) & (np.abs(left) < half_across + 0.5 * obs.ego.width + MARGIN)
        gaps, speed = (ahead - half_along - 0.5 * obs.ego.length)[in_path], obs.ego.speed
        accel = min(Blind.step(self, obs).accel, 2.0)
        for gap, its_speed in [*self._lines(obs), *zip(gaps, np.maximum(onward[in_path], 0.0), strict=True)]:
            wanted = STANDING_GAP + max(speed * self._time_gap + speed * (speed - its_speed) / 5.0, 0.0)
            accel = min(accel, 2.0 * (1.0 - (wanted / max(gap, 0.1)) ** 2))
        return max(float(accel), -8.0)

    def step(self, obs: Observation) -> Control:
        return Control(accel=self.follow(obs, _along_route(obs)), steer=pursue(obs))


class Evader(Follower):
    """A sampling planner: the mildest braking and swerve, of up to `reach` metres, that it predicts is clear."""

    def __init__(self, reach: float = 1.0, time_gap: float = TIME_GAP) -> None:
        super().__init__(time_gap)
        self._offsets = reach * np.array([0.0, -0.5, 0.5, -1.0, 1.0])

    def step(self, obs: Observation) -> Control:
        objects = _along_route(obs)
        accel, ego = self.follow(obs, objects), obs.ego
        if not len(objects):
            return Control(accel=accel, steer=pursue(obs))
        way = complex(*(obs.route[1, :2] - obs.route[0, :2]))
        now = ((complex(ego.x, ego.y) - complex(*obs.route[0, :2])) * abs(way) / way).imag
        pedals = np.fmin(PEDALS, accel)
        along = np.cumsum(np.maximum(ego.speed + pedals[:, None] * (HORIZON - 0.1), 0.0), axis=1) * 0.2  # (pedals, t)
        most = np.minimum(0.5 * SIDEWAYS * HORIZON**2, 0.3 * along)  # (pedals, t)
        aside = now + np.clip((self._offsets - now)[:, None, None], -most, most)  # (offsets, pedals, t)
        ahead, left, onward, leftward, half_along, half_across = objects.T[..., None]  # (objects, 1)
        apart_along = np.abs(ahead + onward * HORIZON - along[:, None]) - half_along - 0.5 * ego.length
        apart_across = np.abs(left + leftward * HORIZON - aside[:, :, None]) - half_across - 0.5 * ego.width
        touches = (apart_along < 2.0 * MARGIN) & (apart_across < MARGIN) & (ahead > -half_along - 1.0)
        costs = 100.0 * (touches / HORIZON).sum(axis=(2, 3)) + np.abs(self._offsets)[:, None] + np.arange(len(PEDALS))
        offset, pedal = np.unravel_index(costs.argmin(), costs.shape)
        return Control(accel=float(pedals[pedal]), steer=pursue(obs, float(self._offsets[offset])))
