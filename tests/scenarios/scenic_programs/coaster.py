"""A stack that never brakes."""

from hdsim import Control


class Coaster:
    def step(self, obs):
        return Control(0.0, 0.0)
