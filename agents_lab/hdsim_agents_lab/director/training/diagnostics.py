"""What is watched during training, whatever the method."""

from collections.abc import Sequence
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from hdsim.jit import Floats
from hdsim_agents_lab.director.batched_rollouts import Rollout
from hdsim_agents_lab.director.grammar import WAIT

if TYPE_CHECKING:
    from torch import Tensor

SMOOTHING = 5  # iterations
ERUPTION_FACTOR, ERUPTION_NATS = 1.25, 0.05  # by which entropy must rise over its last low


def overlap(hidden: "Tensor", rewards: "Tensor") -> float | None:
    """The mean cosine between a good and a bad episode of one group. `hidden` is [group, episode, token, width]."""
    states = hidden.sum(2)
    states = states / states.norm(dim=-1, keepdim=True)
    pairs = rewards[:, :, None] > rewards[:, None, :]
    return float((states @ states.transpose(1, 2))[pairs].mean()) if pairs.any() else None


def repetition(episodes: Sequence[Rollout]) -> float | None:
    """The share of an episode's later lapses that repeat the kind and degree of an earlier one."""
    lapses = [[step.direction[1:] for step in episode.steps if step.direction != WAIT] for episode in episodes]
    repeats = [own[place] in own[:place] for own in lapses for place in range(1, len(own))]
    return fmean(repeats) if repeats else None


def smoothed(values: Sequence[float]) -> Floats:
    """Each is the mean of the last few."""
    return np.array([fmean(values[max(end - SMOOTHING, 0) : end]) for end in range(1, len(values) + 1)])


def eruptions(entropies: Sequence[float]) -> list[int]:
    """The iterations at which one begins. The next can begin only once entropy has subsided by as much."""
    found, extreme, is_erupting = [], np.inf, False
    for iteration, value in enumerate(smoothed(entropies)):
        extreme = max(extreme, value) if is_erupting else min(extreme, value)
        low, high = sorted((extreme, value))
        if high >= max(ERUPTION_FACTOR * low, low + ERUPTION_NATS):
            found += [] if is_erupting else [iteration]
            extreme, is_erupting = value, not is_erupting
    return found
