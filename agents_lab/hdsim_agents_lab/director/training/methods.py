"""What a method decides: which groups to learn from, each token's advantage, and its loss."""

from typing import NamedTuple

import torch
from torch import Tensor

from hdsim_agents_lab.director.batched_rollouts import Rollout
from hdsim_agents_lab.director.policy import Director
from hdsim_agents_lab.director.training import objectives
from hdsim_agents_lab.director.training.learner import Learner, portions, score_episodes
from hdsim_agents_lab.director.training.recipe import Recipe

REWARD_MODEL_RATE, REWARD_MODEL_GRADIENT = 2.0, 10.0  # times the policy's, as in PRIME


class Batch(NamedTuple):
    episodes: list[Rollout]  # group after group
    rewards: Tensor  # [group, episode]
    mask: Tensor  # [group, episode, token]


class Grpo:
    def __init__(self, recipe: Recipe, reference: Director, rate: float) -> None:
        self.recipe = recipe
        self.learners: dict[str, Learner] = {}  # of its own, for checkpoints

    def keeps(self, rewards: Tensor) -> Tensor:
        """A group of equal rewards has no advantages."""
        return rewards.amax(1) > rewards.amin(1)

    def advantages(self, batch: Batch) -> Tensor:
        return objectives.group_normalised(batch.rewards)[..., None] * batch.mask

    def loss(self, log_ratios: Tensor, advantages: Tensor) -> Tensor:
        return objectives.clipped_loss(log_ratios, advantages, self.recipe.clip)


class Rloo(Grpo):
    def advantages(self, batch: Batch) -> Tensor:
        return objectives.leave_one_out(batch.rewards)[..., None] * batch.mask


class Lad(Grpo):
    def loss(self, log_ratios: Tensor, advantages: Tensor) -> Tensor:
        return objectives.lad_loss(log_ratios, advantages, self.recipe.divergence, self.recipe.eta)


class Prime(Grpo):
    def __init__(self, recipe: Recipe, reference: Director, rate: float) -> None:
        super().__init__(recipe, reference, rate)
        self._reference, self._judge = reference, reference.copy()
        self.learners["reward_model"] = Learner(
            self._judge.parameters(), REWARD_MODEL_RATE * rate, REWARD_MODEL_GRADIENT
        )

    def keeps(self, rewards: Tensor) -> Tensor:
        return objectives.is_middling(rewards)

    def advantages(self, batch: Batch) -> Tensor:
        """The reward model learns from the batch too. The token rewards are those from before it did."""
        episodes, labels = batch.episodes, batch.rewards.flatten()
        token_rewards = torch.zeros_like(batch.mask, dtype=torch.float32).flatten(0, 1)
        for part in portions(self._judge, len(episodes)):
            with torch.no_grad():
                before = score_episodes(self._reference, episodes[part])[0].log_probs
            own = self.recipe.beta * (score_episodes(self._judge, episodes[part])[0].log_probs - before)
            (objectives.ce_loss(own.sum(1), labels[part]).sum() / len(episodes)).backward()
            token_rewards[part, : own.shape[1]] = own.detach()
        self.learners["reward_model"].step()
        token_rewards = token_rewards.view(batch.mask.shape)
        if self.recipe.prime_form == "paper":
            return objectives.prime_advantages(token_rewards, batch.mask, batch.rewards)
        scaled = token_rewards / (objectives.suffix_sums(token_rewards).abs().max() + 1e-6)
        return objectives.whitened(objectives.prime_advantages(scaled, batch.mask, batch.rewards, True), batch.mask)


METHODS: dict[str, type[Grpo]] = {"grpo": Grpo, "rloo": Rloo, "prime": Prime, "lad": Lad}
