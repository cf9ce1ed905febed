"""A stack that heeds nobody, and whose features say how near the nearest one ahead is."""

import math

from hdsim import Control


class Mute:
    def step(self, obs):
        self.obs, ego = obs, obs.ego
        x, y = obs.route[min(6, len(obs.route) - 1)]
        bearing = math.remainder(math.atan2(y - ego.y, x - ego.x) - ego.heading, math.tau)
        return Control(accel=obs.speed_limit - ego.speed, steer=0.9 * bearing)


class Coaster(Mute):
    def features(self):
        ego = self.obs.ego
        return [math.exp(-0.1 * min((math.hypot(o.x - ego.x, o.y - ego.y) for o in self.obs.objects), default=99)), 1.0]
