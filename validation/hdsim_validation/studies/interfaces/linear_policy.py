"""A tiny policy for the Gymnasium environment, and the cross-entropy method that finds it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hdsim.jit import Floats
from hdsim_scenarios.learning import FEATURES, DriveEnv

# The features that the policy reads, each with a factor that brings its usual size near 1.
INPUTS = {
    "speed": 5.0,
    "speed_limit": 4.0,
    "offset": 2.0,
    "route_5_left": 4.0,
    "route_10_left": 4.0,
    "line_nearness": 1.0,
    "line_green": 1.0,
    "lead_nearness": 1.0,
    "lead_closing": 2.0,
}
POPULATION, ELITE, EPISODES = 32, 6, 3
FIRST_SPREAD, LEAST_SPREAD = 0.5, 0.05

_PLACES, _FACTORS = np.array([FEATURES.index(name) for name in INPUTS]), np.array(list(INPUTS.values()))


class LinearPolicy:
    def __init__(self, weights: ArrayLike) -> None:
        self.weights = np.reshape(weights, (2, len(INPUTS)))

    def __call__(self, seen: Any) -> Floats:
        return np.tanh(self.weights @ (seen[_PLACES] * _FACTORS))


def drive(env: DriveEnv, policy: Callable[[Any], Any], seed: int) -> tuple[float, str]:
    """The return of one episode, and how it ended."""
    seen, total = env.reset(seed=seed)[0], 0.0
    while True:
        seen, reward, terminated, truncated, info = env.step(policy(seen))
        total += reward
        if terminated or truncated:
            return total, info["status"]


def search_policy(env: DriveEnv, generations: int, random: np.random.Generator) -> LinearPolicy:
    """Find a policy by the cross-entropy method, from zero weights. A generation's members drive the same episodes."""
    mean, spread = np.zeros(2 * len(INPUTS)), np.full(2 * len(INPUTS), FIRST_SPREAD)
    for _ in range(generations):
        members = random.normal(mean, spread, (POPULATION, len(mean)))
        seeds = random.integers(2**31, size=EPISODES).tolist()
        returns = [sum(drive(env, LinearPolicy(member), seed)[0] for seed in seeds) for member in members]
        best = members[np.argsort(returns)[-ELITE:]]
        mean, spread = best.mean(axis=0), np.maximum(0.5 * (spread + best.std(axis=0)), LEAST_SPREAD)
    return LinearPolicy(mean)
