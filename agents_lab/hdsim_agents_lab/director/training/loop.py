"""The learnt adversary's training loop: rollouts in groups, policy updates, diagnostics and checkpoints."""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hdsim.errors import InputError
from hdsim_agents_lab.director.env import DirectorEnv, Rollout, WorkerRunner, groups_of, roll_out
from hdsim_agents_lab.director.grammar import WAIT
from hdsim_agents_lab.director.policy import Director
from hdsim_agents_lab.director.saved import load_tensors, save_tensors
from hdsim_agents_lab.director.training import objectives
from hdsim_agents_lab.director.training.methods import METHODS, Batch, Optimiser, micro_batches, score_episodes
from hdsim_agents_lab.director.training.options import SEAL, Hyperparameters

CHECKPOINT_EVERY = 5.0  # s

LogEntry = dict[str, Any]


class Training:
    """One training run. An iteration's random numbers depend only on the seed and its number, so resuming is exact."""

    def __init__(
        self,
        reference: Director,
        env: DirectorEnv,
        method: str,
        recipe: Hyperparameters,
        seed: int,
        runner: WorkerRunner | None = None,
    ) -> None:
        self._runner = runner
        self.director, self._env, self._recipe, self._seed = reference.copy(), env, recipe, seed
        self.log: list[LogEntry] = []
        rate, parameters = recipe.rate_for(method, reference.source is not None), self.director.parameters()
        self._method, self._head = METHODS[method.removesuffix(SEAL)](recipe, reference, rate), None
        if method.endswith(SEAL):
            torch.manual_seed(seed)
            width = reference.model.get_output_embeddings().in_features
            self._head = objectives.separation_head(width).to(reference.model.device)
            parameters |= dict(self._head.named_parameters("separation"))
        self._optimisers = {"policy": Optimiser(parameters, rate), **self._method.optimisers}

    def iterate(self) -> None:
        recipe, stream, count = self._recipe, [self._seed, len(self.log)], len(self._env.templates)
        numbers = np.random.default_rng([*stream, 1]).choice(count, recipe.prompts, replace=count < recipe.prompts)
        starts = groups_of(numbers.tolist(), recipe.group)
        episodes = roll_out(self.director.sample, self._env, starts, [*stream, 2], self._runner)
        with torch.no_grad():
            old, mask = score_episodes(self.director, episodes)
        shape = recipe.prompts, recipe.group
        rewards = torch.tensor([episode.outcome.reward for episode in episodes], device=mask.device).view(shape)
        groups = self._method.keeps(rewards)
        if groups.any():
            rows = groups.repeat_interleave(recipe.group)
            kept = [episode for episode, keep in zip(episodes, rows.tolist(), strict=True) if keep]
            advantages = self._method.advantages(Batch(kept, rewards[groups], mask.unflatten(0, shape)[groups]))
            torch.manual_seed(int(np.random.default_rng([*stream, 3]).integers(2**31)))
            for _ in range(recipe.passes):
                self._update(kept, old.log_probs[rows], advantages.flatten(0, 1), int(mask[rows].sum()))
        self.log.append(
            {
                "episodes": (len(self.log) + 1) * len(episodes),
                "reward": float(rewards.mean()),
                "groups_kept": int(groups.sum()),
                "entropy": float(old.entropy[mask].mean()),
                "overlap": overlap(old.hidden.unflatten(0, shape), rewards),
                "repetition": repetition(episodes),
            }
        )

    def _update(self, episodes: list[Rollout], old_log_probs: Tensor, advantages: Tensor, tokens: int) -> None:
        for part in micro_batches(self.director, len(episodes)):
            scores, mask = score_episodes(self.director, episodes[part])
            old, own = (values[part, : mask.shape[1]][mask] for values in (old_log_probs, advantages))
            losses = self._method.loss(scores.log_probs[mask] - old, own)
            if self._head is not None:
                logits = self._head(scores.hidden[mask])[:, 0]
                losses = losses + self._recipe.seal_weight * objectives.separation_loss(logits, own)
            (losses.sum() / tokens).backward()
        self._optimisers["policy"].step()

    def save(self, path: Path) -> None:
        save_tensors(
            path, {name: each.state() for name, each in self._optimisers.items()}, {"log": json.dumps(self.log)}
        )

    def restore(self, path: Path) -> None:
        states, notes = load_tensors(path)
        try:
            for name, optimiser in self._optimisers.items():
                optimiser.restore(states[name])
            self.log = json.loads(notes["log"])
        except (KeyError, ValueError, RuntimeError):
            raise InputError(f"'{path}' is not a checkpoint of this run. Delete it to start the run again.") from None

    def run(self, iterations: int, checkpoint: Path, on_progress: Callable[[int], None] = lambda count: None) -> None:
        """Train until `iterations` are done in all, starting from the checkpoint if there is one."""
        if checkpoint.exists():
            self.restore(checkpoint)
            on_progress(len(self.log))
        saved = time.monotonic()
        while len(self.log) < iterations:
            self.iterate()
            if len(self.log) == iterations or time.monotonic() > saved + CHECKPOINT_EVERY:
                self.save(checkpoint)
                saved = time.monotonic()
            on_progress(1)


def overlap(hidden: Tensor, rewards: Tensor) -> float | None:
    """Mean cosine between the states of a group's good and bad episodes. `hidden`: [group, episode, token, width]."""
    states = hidden.sum(2)
    states = states / states.norm(dim=-1, keepdim=True)
    pairs = rewards[:, :, None] > rewards[:, None, :]
    return float((states @ states.transpose(1, 2))[pairs].mean()) if pairs.any() else None


def repetition(episodes: Sequence[Rollout]) -> float | None:
    """The share of an episode's later lapses that repeat the kind and degree of an earlier one."""
    lapses = [[step.direction[1:] for step in episode.steps if step.direction != WAIT] for episode in episodes]
    repeats = [own[place] in own[:place] for own in lapses for place in range(1, len(own))]
    return fmean(repeats) if repeats else None
