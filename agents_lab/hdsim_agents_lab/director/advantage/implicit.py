"""Implicit PRM: a process reward model that is trained offline, on nothing but the outcomes of whole episodes."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

import torch
from torch import Tensor

from hdsim_agents_lab.director.batched_rollouts import Rollout
from hdsim_agents_lab.director.grammar import WAIT, Step
from hdsim_agents_lab.director.policy import Director
from hdsim_agents_lab.director.training.learner import Learner, portions, score_episodes
from hdsim_agents_lab.director.training.objectives import ce_loss, dpo_loss, kto_loss, nca_loss
from hdsim_agents_lab.director.training.recipe import LORA_LEARNING_RATE
from hdsim_evaluation.search.space import Random, pick

LOSSES = ("ce", "dpo", "kto", "nca")
BETA = 0.5
UPDATES, BATCH, LEARNING_RATE = 40, 32, 3e-3  # the same for every loss

_OF_PAIRS = {"dpo": dpo_loss, "nca": nca_loss}


def _mismatched(episodes: Sequence[Rollout]) -> list[Rollout]:
    """Each with its neighbour's directions, where the grammar allows them. KTO's baseline comes from these."""

    def said(step: Step, other: Step | None) -> Step:
        return Step(step.account, other.direction if other and other.direction[0] in step.account.names else WAIT)

    return [
        episode._replace(steps=tuple(said(*pair) for pair in zip_longest(episode.steps, other.steps) if pair[0]))
        for episode, other in zip(episodes, [*episodes[1:], episodes[0]], strict=True)
    ]


def train_reward_model(reference: Director, episodes: Sequence[Rollout], loss: str, random: Random) -> Director:
    """A pair is a good and a bad episode of one encounter. A loss that needs pairs learns nothing if there are none."""
    model, by_encounter = reference.copy(), defaultdict[int, tuple[list[Rollout], list[Rollout]]](lambda: ([], []))
    learner = Learner(model.parameters(), LORA_LEARNING_RATE if reference.source else LEARNING_RATE)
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
        for part in portions(model, BATCH):
            own = rewards(batch[part])
            labels = own.new_tensor([episode.outcome.reward for episode in batch[part]])
            if loss in _OF_PAIRS:
                losses = 2.0 * _OF_PAIRS[loss](own[::2], own[1::2])
            else:
                losses = kto_loss(own, labels, baseline) if loss == "kto" else ce_loss(own, labels)
            (losses.sum() / BATCH).backward()
        learner.step()
    return model
