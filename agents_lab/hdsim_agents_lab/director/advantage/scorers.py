"""From a model's log-probabilities to the score of a step, and of an episode."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hdsim.jit import Floats
from hdsim_agents_lab.director.grammar import Step

if TYPE_CHECKING:
    from hdsim_agents_lab.director.policy import Director

OF_TOKENS: dict[str, Callable[[Floats], Any]] = {
    "mean": np.mean,
    "sum": np.sum,
    "last": lambda values: values[-1],
    "min": np.min,
    "max": np.max,
}
OF_STEPS = OF_TOKENS | {"bottom10": lambda values: np.sort(values)[: math.ceil(len(values) / 10)].mean()}

Reading = Callable[[Sequence[Step]], list[Floats]]  # a value for each token of each step


class Reader:
    """Runs a model over each step once."""

    def __init__(self, director: "Director") -> None:
        self._director = director
        self._read: dict[Step, Floats] = {}

    def _rows(self, steps: Sequence[Step], row: int) -> list[Floats]:
        import torch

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
    """With a trained policy's reading and its reference's, this is progress advantage."""

    reading: Reading
    reference: Reading | None = None
    beta: float = 1.0
    of_tokens: str = "mean"
    of_steps: str = "mean"
    may_vary: tuple[str, ...] = ("of_tokens", "of_steps")  # the others are part of its definition

    def steps(self, steps: Sequence[Step]) -> Floats:
        """Each model's tokens are pooled before the two are subtracted. For `min` and `max` the order matters."""
        pool, unique = OF_TOKENS[self.of_tokens], list(dict.fromkeys(steps))
        scores = np.array([pool(values) for values in self.reading(unique)])
        if self.reference:
            scores -= [pool(values) for values in self.reference(unique)]
        by_step = dict(zip(unique, self.beta * scores, strict=True))
        return np.array([by_step[step] for step in steps])

    def episodes(self, episodes: Sequence[Sequence[Step]]) -> Floats:
        """One in which the director was never asked scores 0."""
        scores = self.steps([step for steps in episodes for step in steps])
        parts = np.split(scores, np.cumsum([len(steps) for steps in episodes])[:-1])
        return np.array([OF_STEPS[self.of_steps](part) if len(part) else 0.0 for part in parts])

    def pooling_tokens_by(self, name: str) -> "Scorer":
        return replace(self, of_tokens=name) if "of_tokens" in self.may_vary else self

    def variants(self) -> list["Scorer"]:
        tokens = OF_TOKENS if "of_tokens" in self.may_vary else [self.of_tokens]
        steps = OF_STEPS if "of_steps" in self.may_vary else [self.of_steps]
        return [replace(self, of_tokens=first, of_steps=second) for first in tokens for second in steps]


def baselines(policy: Reader, reference: Reader) -> dict[str, Scorer]:
    return {
        "policy_log_prob": Scorer(policy.log_probs),
        "reference_log_prob": Scorer(reference.log_probs),
        "self_certainty": Scorer(policy.certainty, may_vary=()),
        "deepconf_tail": Scorer(policy.certainty, of_steps="last", may_vary=()),
        "deepconf_bottom10": Scorer(policy.certainty, of_steps="bottom10", may_vary=()),
    }
