"""A stack that follows its route and looks at nothing else."""

import cmath
import math

import numpy as np

from hdsim import Control, Observation

CORNERING = 3.0  # m/s²
SLOWING = 2.0  # m/s², before a bend
PREVIEW = 40  # points of the route, about a metre apart


def pursue(obs: Observation, left: float = 0.0) -> float:
    """The steering angle for a line `left` metres beside the route."""
    ego, route = obs.ego, obs.route[:, 0] + 1j * obs.route[:, 1]
    if len(route) < 2:
        return 0.0
    aim = min(int(2.0 + 0.4 * abs(ego.speed)), len(route) - 1)
    direction = (route[aim] - route[aim - 1]) / abs(route[aim] - route[aim - 1])
    heading = cmath.exp(1j * ego.heading)
    target = (route[aim] + 1j * left * direction - complex(ego.x, ego.y)) / heading + ego.rear_axle_offset
    return math.atan(2.0 * ego.wheelbase * target.imag / abs(target) ** 2)


class Blind:
    """It keeps to the speed limit, and slows for bends."""

    def step(self, obs: Observation) -> Control:
        steps = np.diff(obs.route[:PREVIEW, 0] + 1j * obs.route[:PREVIEW, 1])
        bends = np.abs(np.angle(steps[1:] / steps[:-1])) + 1e-4
        speed = np.sqrt(CORNERING / bends + 2.0 * SLOWING * np.arange(len(bends))).min(initial=obs.speed_limit)
        return Control(accel=1.5 * (float(speed) - obs.ego.speed), steer=pursue(obs))
