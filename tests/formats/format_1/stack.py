"""It heeds nobody, so it crashes whatever becomes of the other drivers."""

import math

from hdsim import Control


class Blind:
    def step(self, obs):
        self.speed, (x, y) = obs.ego.speed, obs.route[min(6, len(obs.route) - 1)]
        bearing = math.remainder(math.atan2(y - obs.ego.y, x - obs.ego.x) - obs.ego.heading, math.tau)
        return Control(accel=10.0 - self.speed, steer=0.9 * bearing)

    def features(self):
        return [self.speed]
