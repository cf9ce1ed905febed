"""Uncertainty estimators. Each scores a driver's steps towards a choice: the higher, the likelier a mistake."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from statistics import fmean

from hdsim_agents_lab.uncertainty.tracker import Trajectory


class Estimator(ABC):
    """A score of uncertainty: the higher, the likelier a failure. Subclass it for `--method`."""

    @abstractmethod
    def score(self, trajectory: Trajectory) -> float: ...


Score = Callable[[Trajectory], float]

ESTIMATORS: dict[str, Score] = {
    "gated": lambda trajectory: trajectory.gated,
    "accumulated": lambda trajectory: trajectory.accumulated,
    "nll": lambda trajectory: fmean(turn.action_nll for turn in trajectory.turns),
    "entropy": lambda trajectory: fmean(turn.action_entropy for turn in trajectory.turns),
    "confidence": lambda trajectory: 1.0 - (trajectory.confidence or 0.0),
    "length": lambda trajectory: len(trajectory.turns),  # a baseline that only counts the turns
}
