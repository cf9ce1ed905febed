"""The policy-gradient methods. Each decides which groups to learn from, each token's advantage, and its loss."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hdsim_agents_lab.director.env import Rollout
from hdsim_agents_lab.director.grammar import DECISION_TIMES
from hdsim_agents_lab.director.policy import Director, Scores
from hdsim_agents_lab.director.training import objectives
from hdsim_agents_lab.director.training.options import Hyperparameters

_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")

REWARD_MODEL_RATE, REWARD_MODEL_GRADIENT = 2.0, 10.0  # factors on the policy's rate and clip, as in PRIME


class Optimiser:
    """AdamW with gradient clipping, whose state goes into a checkpoint with the weights."""

    def __init__(self, parameters: Mapping[str, Tensor], rate: float, largest_gradient: float = 1.0) -> None:
        self._parameters, self._largest_gradient = parameters, largest_gradient
        self._optimiser = torch.optim.AdamW(parameters.values(), rate, fused=True)

    def step(self) -> None:
        """Apply the gradients that have accumulated since the last step."""
        torch.nn.utils.clip_grad_norm_(self._parameters.values(), self._largest_gradient)
        self._optimiser.step()
        self._optimiser.zero_grad()

    def state(self) -> dict[str, Tensor]:
        held = self._optimiser.state
        adam = {
            f"{name}:{key}": each
            for name, value in self._parameters.items()
            for key, each in held.get(value, {}).items()
        }
        return {**self._parameters, **adam}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for name, value in self._parameters.items():
            value.data.copy_(state[name])
            if f"{name}:step" in state:
                self._optimiser.state[value] = {key: state[f"{name}:{key}"].to(value.device) for key in _ADAM_STATE}


def score_episodes(director: Director, episodes: Sequence[Rollout]) -> tuple[Scores, Tensor]:
    """Scores as [episode, token], padded with zeros, and the mask of real tokens."""
    counts = [sum(director.choice_counts(episode.steps)) for episode in episodes]
    flat = director.score([step for episode in episodes for step in episode.steps])
    scores = Scores(*(pad_sequence(column.split(counts), batch_first=True) for column in flat))
    mask = torch.arange(max(counts)) < torch.tensor(counts)[:, None]
    return scores, mask.to(scores.log_probs.device)


def micro_batches(director: Director, count: int) -> Iterator[slice]:
    """Slices of `count` episodes, each small enough for one pass with gradients."""
    size = max(director.batch_size // len(DECISION_TIMES), 1)
    return (slice(first, first + size) for first in range(0, count, size))


class Batch(NamedTuple):
    episodes: list[Rollout]  # group after group
    rewards: Tensor  # [group, episode]
    mask: Tensor  # [group, episode, token]


class Grpo:
    def __init__(self, recipe: Hyperparameters, reference: Director, rate: float) -> None:
        self.recipe = recipe
        self.optimisers: dict[str, Optimiser] = {}  # the method's extra optimisers, for checkpoints

    def keeps(self, rewards: Tensor) -> Tensor:
        """Which groups to learn from. A group with equal rewards has no advantages, so it is dropped."""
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
    def __init__(self, recipe: Hyperparameters, reference: Director, rate: float) -> None:
        super().__init__(recipe, reference, rate)
        self._reference, self._reward_model = reference, reference.copy()
        self.optimisers["reward_model"] = Optimiser(
            self._reward_model.parameters(), REWARD_MODEL_RATE * rate, REWARD_MODEL_GRADIENT
        )

    def keeps(self, rewards: Tensor) -> Tensor:
        return objectives.is_middling(rewards)

    def advantages(self, batch: Batch) -> Tensor:
        """Also updates the reward model on the batch. The token rewards come from before that update."""
        episodes, labels = batch.episodes, batch.rewards.flatten()
        token_rewards = torch.zeros_like(batch.mask, dtype=torch.float32).flatten(0, 1)
        for part in micro_batches(self._reward_model, len(episodes)):
            with torch.no_grad():
                before = score_episodes(self._reference, episodes[part])[0].log_probs
            own = self.recipe.beta * (score_episodes(self._reward_model, episodes[part])[0].log_probs - before)
            (objectives.ce_loss(own.sum(1), labels[part]).sum() / len(episodes)).backward()
            token_rewards[part, : own.shape[1]] = own.detach()
        self.optimisers["reward_model"].step()
        token_rewards = token_rewards.view(batch.mask.shape)
        if self.recipe.prime_form == "paper":
            return objectives.prime_advantages(token_rewards, batch.mask, batch.rewards)
        scaled = token_rewards / (objectives.suffix_sums(token_rewards).abs().max() + 1e-6)
        return objectives.whitened(objectives.prime_advantages(scaled, batch.mask, batch.rewards, True), batch.mask)


METHODS: dict[str, type[Grpo]] = {"grpo": Grpo, "rloo": Rloo, "prime": Prime, "lad": Lad}
