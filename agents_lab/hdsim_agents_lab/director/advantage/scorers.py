"""Scores the learnt adversary's steps from log-probabilities: progress advantage, confidence and implicit rewards."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hdsim.jit import Floats
from hdsim_agents_lab.director.env import Rollout
from hdsim_agents_lab.director.grammar import WAIT, Step
from hdsim_agents_lab.director.policy import Director
from hdsim_agents_lab.director.training.methods import Optimiser, micro_batches, score_episodes
from hdsim_agents_lab.director.training.objectives import ce_loss, dpo_loss, kto_loss, nca_loss
from hdsim_agents_lab.director.training.options import LORA_LEARNING_RATE
from hdsim_evaluation.search.space import Random, pick

OF_TOKENS: dict[str, Callable[[Floats], Any]] = {
    "mean": np.mean,
    "sum": np.sum,
    "last": lambda values: values[-1],
    "min": np.min,
    "max": np.max,
}
OF_STEPS = OF_TOKENS | {"bottom10": lambda values: np.sort(values)[: math.ceil(len(values) / 10)].mean()}

TokenValues = Callable[[Sequence[Step]], list[Floats]]  # a value for each token of each step

LOSSES = ("ce", "dpo", "kto", "nca")
BETA = 0.5
UPDATES, BATCH, LEARNING_RATE = 40, 32, 3e-3  # the same for every loss

_OF_PAIRS = {"dpo": dpo_loss, "nca": nca_loss}


class CachedModel:
    """A model's values for each token, cached so that the model reads each step only once."""

    def __init__(self, director: Director) -> None:
        self._director = director
        self._read: dict[Step, Floats] = {}

    def _rows(self, steps: Sequence[Step], row: int) -> list[Floats]:
        if new := [step for step in dict.fromkeys(steps) if step not in self._read]:
            with torch.no_grad():
                scores = self._director.score(new)
            parts = torch.stack([scores.log_probs, scores.certainty]).cpu().split(self._director.choice_counts(new), 1)
            self._read.update(zip(new, (part.double().numpy() for part in parts), strict=True))
        return [self._read[step][row] for step in steps]

    def log_probs(self, steps: Sequence[Step]) -> list[Floats]:
        return self._rows(steps, 0)

    def certainty(self, steps: Sequence[Step]) -> list[Floats]:
        return self._rows(steps, 1)


@dataclass(frozen=True)
class Scorer:
    """Pools token values into scores. Progress advantage is trained minus untrained (`reference`) log-probability."""

    reading: TokenValues
    reference: TokenValues | None = None
    beta: float = 1.0
    of_tokens: str = "mean"
    of_steps: str = "mean"
    may_vary: tuple[str, ...] = ("of_tokens", "of_steps")  # the poolings that validation may choose

    def steps(self, steps: Sequence[Step]) -> Floats:
        """A score for each step. Each model's tokens are pooled before subtracting, which matters for min and max."""
        pool, unique = OF_TOKENS[self.of_tokens], list(dict.fromkeys(steps))
        scores = np.array([pool(values) for values in self.reading(unique)])
        if self.reference:
            scores -= [pool(values) for values in self.reference(unique)]
        by_step = dict(zip(unique, self.beta * scores, strict=True))
        return np.array([by_step[step] for step in steps])

    def episodes(self, episodes: Sequence[Sequence[Step]]) -> Floats:
        """A score for each episode: 0 if the director was never asked."""
        scores = self.steps([step for steps in episodes for step in steps])
        parts = np.split(scores, np.cumsum([len(steps) for steps in episodes])[:-1])
        return np.array([OF_STEPS[self.of_steps](part) if len(part) else 0.0 for part in parts])

    def pooling_tokens_by(self, name: str) -> "Scorer":
        return replace(self, of_tokens=name) if "of_tokens" in self.may_vary else self

    def variants(self) -> list["Scorer"]:
        tokens = OF_TOKENS if "of_tokens" in self.may_vary else [self.of_tokens]
        steps = OF_STEPS if "of_steps" in self.may_vary else [self.of_steps]
        return [replace(self, of_tokens=first, of_steps=second) for first in tokens for second in steps]


def baselines(policy: CachedModel, reference: CachedModel) -> dict[str, Scorer]:
    return {
        "policy_log_prob": Scorer(policy.log_probs),
        "reference_log_prob": Scorer(reference.log_probs),
        "self_certainty": Scorer(policy.certainty, may_vary=()),
        "deepconf_tail": Scorer(policy.certainty, of_steps="last", may_vary=()),
        "deepconf_bottom10": Scorer(policy.certainty, of_steps="bottom10", may_vary=()),
    }


def _mismatched(episodes: Sequence[Rollout]) -> list[Rollout]:
    """Each episode with the next episode's directions, where the grammar allows them: for KTO's baseline."""

    def said(step: Step, other: Step | None) -> Step:
        return Step(step.scene, other.direction if other and other.direction[0] in step.scene.names else WAIT)

    return [
        episode._replace(steps=tuple(said(*pair) for pair in zip_longest(episode.steps, other.steps) if pair[0]))
        for episode, other in zip(episodes, [*episodes[1:], episodes[0]], strict=True)
    ]


def train_reward_model(reference: Director, episodes: Sequence[Rollout], loss: str, random: Random) -> Director:
    """Train an implicit process reward model (PRM), offline, on nothing but the outcomes of whole episodes.

    A pair is a good and a bad episode of one encounter. A loss that needs pairs learns nothing if there are none.
    """
    model, by_encounter = reference.copy(), defaultdict[int, tuple[list[Rollout], list[Rollout]]](lambda: ([], []))
    optimiser = Optimiser(model.parameters(), LORA_LEARNING_RATE if reference.source else LEARNING_RATE)
    for episode in episodes:
        by_encounter[episode.number][not episode.outcome.reward].append(episode)
    mixed = [sides for sides in by_encounter.values() if all(sides)]

    def rewards(some: Sequence[Rollout]) -> Tensor:
        with torch.no_grad():
            before = score_episodes(reference, some)[0].log_probs
        return BETA * (score_episodes(model, some)[0].log_probs - before).sum(1)

    for _ in range(UPDATES if mixed or loss not in _OF_PAIRS else 0):
        if loss in _OF_PAIRS:
            batch = [pick(random, side) for _ in range(BATCH // 2) for side in pick(random, mixed)]
        else:
            batch = [pick(random, episodes) for _ in range(BATCH)]
        with torch.no_grad():
            baseline = max(float(rewards(_mismatched(batch)).mean()), 0.0) if loss == "kto" else 0.0
        for part in micro_batches(model, BATCH):
            own = rewards(batch[part])
            labels = own.new_tensor([episode.outcome.reward for episode in batch[part]])
            if loss in _OF_PAIRS:
                losses = 2.0 * _OF_PAIRS[loss](own[::2], own[1::2])
            else:
                losses = kto_loss(own, labels, baseline) if loss == "kto" else ce_loss(own, labels)
            (losses.sum() / BATCH).backward()
        optimiser.step()
    return model
