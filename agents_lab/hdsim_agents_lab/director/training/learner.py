"""Weights under an optimiser, and episodes as padded tensors."""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hdsim_agents_lab.director.batched_rollouts import Rollout
from hdsim_agents_lab.director.grammar import MOMENTS
from hdsim_agents_lab.director.policy import Director, Scores

_MOMENTS_OF_ADAM = ("step", "exp_avg", "exp_avg_sq")


class Learner:
    def __init__(self, parameters: Mapping[str, Tensor], rate: float, largest_gradient: float = 1.0) -> None:
        self._parameters, self._largest_gradient = parameters, largest_gradient
        self._optimiser = torch.optim.AdamW(parameters.values(), rate, fused=True)

    def step(self) -> None:
        """With the gradients that have been gathered since the last."""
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
                self._optimiser.state[value] = {
                    key: state[f"{name}:{key}"].to(value.device) for key in _MOMENTS_OF_ADAM
                }


def score_episodes(director: Director, episodes: Sequence[Rollout]) -> tuple[Scores, Tensor]:
    """[episode, token], padded with zeros, and which tokens are real."""
    counts = [sum(director.choice_counts(episode.steps)) for episode in episodes]
    flat = director.score([step for episode in episodes for step in episode.steps])
    scores = Scores(*(pad_sequence(column.split(counts), batch_first=True) for column in flat))
    mask = torch.arange(max(counts)) < torch.tensor(counts)[:, None]
    return scores, mask.to(scores.log_probs.device)


def portions(director: Director, count: int) -> Iterator[slice]:
    """Of so many episodes, each few enough for one pass with gradients."""
    size = max(director.batch_size // len(MOMENTS), 1)
    return (slice(first, first + size) for first in range(0, count, size))
