"""A small planner to try hdsim on. docs/tutorial.md finds its failures, and fixes some.

It follows its route, keeps its distance, and stops for lights and stop signs. It never gives way, never looks before a
lane change, and reacts only to what is in its path already, unless `horizon` lets it look ahead in time.
"""

import math

import numpy as np

from hdsim import Control, Observation

TIME_GAP = 1.5  # s
STANDING_GAP = 3.0  # m
ACCELERATION = 2.0  # m/s²
BRAKING = 3.0  # m/s², in comfort
CORNERING = 2.0  # m/s²
SIDE_MARGIN = 0.4  # m
CHORD = 6  # route points over which a bend is measured


class Planner:
    def __init__(self, horizon: float = 0.0) -> None:
        self.moments = np.arange(0.0, horizon + 0.25, 0.5)  # s from now, at which others' places are checked
        self.stopped_at: set[str] = set()

    def step(self, obs: Observation) -> Control:
        if len(obs.route) < 3:
            return Control(accel=0.0, steer=0.0)
        here = complex(obs.ego.x, obs.ego.y)
        route = obs.route[:, 0] + 1j * obs.route[:, 1]  # points are about 1 m apart, so an index is a distance
        obstacles = self.lines_to_stop_at(obs) + self.objects_in_the_way(obs, route)

        speed = obs.ego.speed
        accel = ACCELERATION * (1.0 - (speed / safe_speed(route, obs.speed_limit)) ** 4)
        for gap, its_speed in obstacles:  # the Intelligent Driver Model, in its IDM+ form
            closing = speed * (speed - its_speed) / (2.0 * math.sqrt(ACCELERATION * BRAKING))
            wanted_gap = STANDING_GAP + max(0.0, speed * TIME_GAP + closing)
            accel = min(accel, ACCELERATION * (1.0 - (wanted_gap / max(gap, 0.1)) ** 2))

        aim = route[min(int(3.0 + 0.4 * speed), len(route) - 1)] - here  # pure pursuit
        bearing = math.atan2(aim.imag, aim.real) - obs.ego.heading
        return Control(accel=accel, steer=math.atan2(2.0 * obs.ego.wheelbase * math.sin(bearing), abs(aim)))

    def lines_to_stop_at(self, obs: Observation) -> list[tuple[float, float]]:
        """Each stop line that applies, as an obstacle: its gap, and a speed of zero."""
        lines = []
        for signal in obs.signals:
            if signal.distance is None or signal.distance < 0.0:
                continue
            if signal.state == "stop" and signal.distance < 4.0 and obs.ego.speed < 0.05:
                self.stopped_at.add(signal.id)
            can_stop = obs.ego.speed**2 < 2.0 * BRAKING * signal.distance
            must_halt = signal.state == "stop" and signal.id not in self.stopped_at
            if signal.state == "red" or (signal.state == "amber" and can_stop) or must_halt:
                lines.append((signal.distance, 0.0))
        return lines

    def objects_in_the_way(self, obs: Observation, route: np.ndarray) -> list[tuple[float, float]]:
        """The gap to each object that is on the route within the horizon, and its speed along the route."""
        found = []
        for other in obs.objects:
            velocity = complex(other.vx, other.vy)
            places = complex(other.x, other.y) + velocity * self.moments
            apart = np.abs(route[:, None] - places)  # (route points, moments)
            touched = np.flatnonzero(apart.min(axis=1) < (obs.ego.width + other.width) / 2.0 + SIDE_MARGIN)
            if len(touched) and 0 < touched[0] < len(route) - 1:
                ahead = touched[0]
                direction = np.angle(route[ahead + 1] - route[ahead])
                along = velocity.real * math.cos(direction) + velocity.imag * math.sin(direction)
                found.append((ahead - (obs.ego.length + other.length) / 2.0, max(along, 0.0)))
        return found


def safe_speed(route: np.ndarray, limit: float) -> float:
    """The limit, or less if a bend is coming."""
    chords = route[CHORD:] - route[:-CHORD]
    curvature = np.abs(np.angle(chords[CHORD:] * chords[:-CHORD].conj())) / CHORD + 1e-6  # 1/m
    squares = CORNERING / curvature + BRAKING * np.arange(len(curvature))
    return math.sqrt(np.min(squares, initial=limit**2))
