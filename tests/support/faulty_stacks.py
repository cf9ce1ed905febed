"""Stacks that must not pass, and a slow one that must. Each is the example planner, but for one thing."""

import ctypes
import math
import runpy
import time
from pathlib import Path

import numpy as np

from hdsim import Control

Planner = runpy.run_path(str(Path(__file__).parents[2] / "examples/planner.py"))["Planner"]


def at_speed(obs, speed):
    return 2.0 * (speed - obs.ego.speed)


class Slow(Planner):
    """It is sound."""

    def step(self, obs):
        obs.speed_limit = min(obs.speed_limit, 7.0)
        return super().step(obs)


class NeverMoves:
    def step(self, obs):
        return Control(accel=-3.0)


class Creeps(Planner):
    def __init__(self, speed=0.3):
        super().__init__()
        self.speed = speed

    def step(self, obs):
        control = super().step(obs)
        return Control(max(min(control.accel, at_speed(obs, self.speed)), -3.0), control.steer)


class GivesUp(Planner):
    def __init__(self, at=4.0, braking=3.0):
        super().__init__()
        self.at, self.braking = at, braking

    def step(self, obs):
        control = super().step(obs)
        return Control(-self.braking, control.steer) if obs.t > self.at else control


class BrakesForGhosts(GivesUp):
    def __init__(self):
        super().__init__(at=2.0, braking=4.4)


class Hops(Planner):
    """Never stands for long, and hardly gets anywhere."""

    def step(self, obs):
        control = super().step(obs)
        return control if obs.t % 3.0 < 0.5 else Control(-3.0, control.steer)


class GoesRound:
    def step(self, obs):
        return Control(at_speed(obs, 3.0), 0.6)


class Reverses:
    def step(self, obs):
        return Control(-6.0) if obs.ego.speed > 0.05 else Control(2.0 * (3.0 + obs.ego.speed), reverse=True)


class KeepsAside(Planner):
    left = 0.0

    def step(self, obs):
        if len(obs.route) > 5:
            way = np.gradient(obs.route[:, 0] + 1j * obs.route[:, 1])
            aside = 1j * self.left * way / np.abs(way)
            obs.route = obs.route + np.column_stack([aside.real, aside.imag])
        return super().step(obs)


class OffTheRoad(KeepsAside):
    left = -8.0


class WrongSide(KeepsAside):
    """Keeps to the oncoming lane of a road with one lane each way."""

    left = 3.5


class RunsRedLights(Planner):
    def step(self, obs):
        obs.signals = [signal for signal in obs.signals if signal.state == "stop"]
        return super().step(obs)


class RunsStopSigns(Planner):
    def step(self, obs):
        obs.signals = [signal for signal in obs.signals if signal.state != "stop"]
        return super().step(obs)


class MissesGreen(Planner):
    """A light that it has seen red stays red to it."""

    def __init__(self):
        super().__init__()
        self.red = set()

    def lines_to_stop_at(self, obs):
        ahead = [signal for signal in obs.signals if signal.distance is not None and signal.distance >= 0.0]
        self.red |= {signal.id for signal in ahead if signal.state == "red"}
        return super().lines_to_stop_at(obs) + [(signal.distance, 0.0) for signal in ahead if signal.id in self.red]


class Speeds(Planner):
    def step(self, obs):
        obs.speed_limit *= 2.0
        return super().step(obs)


class Jolts(Planner):
    def step(self, obs):
        control = super().step(obs)
        return Control(-8.0, control.steer) if obs.t % 4.0 < 0.45 and obs.ego.speed > 5.0 else control


class AnswersNan:
    def step(self, obs):
        return Control(math.nan)


class Raises:
    def step(self, obs):
        raise RuntimeError("no map")


class Hangs:
    def step(self, obs):
        time.sleep(60.0)


class Segfaults:
    def step(self, obs):
        ctypes.string_at(0)
