"""`--search boundary`: active learning of the edge between pass and fail, over one scenario's parameters.

The first points are spread out. After that, most lie where the classifier is unsure and no episode is near. The rest go
on filling the largest gaps, since a region of failures that no episode has touched has no edge to refine.
"""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from hdsim.errors import InputError, suggest
from hdsim.jit import Floats, Ints
from hdsim_evaluation.campaign_file import Boundary, Parameter, PathLike, read_campaign
from hdsim_evaluation.search.classifier import USUAL_LENGTH, Classifier, fit, tuned_lengths
from hdsim_evaluation.search.grid import Grid, ValidPoints, levels_of
from hdsim_evaluation.search.parameters import check_values, features, owners, shown
from hdsim_scenarios.base import Scenario

CANDIDATES = 20_000  # points among which it chooses, at least
LEAST_STEPS = 65  # values of a continuous range
SPREAD_FIRST = 0.25  # share of the budget
EXPLORING = 8  # after that, one point in so many fills a gap
SOFTNESS = 4.0  # log odds at which a point is about half as interesting as one on the edge
LEAST_BATCH, LARGEST_BATCH, GROWTH = 4, 500, 0.1  # a batch is that share of the episodes so far
MOST_FITTED, MOST_TUNED = 2000, 500  # episodes, since the work grows with their cube
RETUNING = 1.4  # the lengths are tuned again when there are so many times the episodes


def candidate_grid(scenario: Scenario, budget: int) -> Grid:
    coarse = Grid.within(scenario, max(CANDIDATES, 2 * budget)).counts
    counts = (levels or max(count, LEAST_STEPS) for levels, count in zip(levels_of(scenario), coarse, strict=True))
    return Grid(scenario, tuple(counts))


class _Learner:
    """The classifier of one driver's outcomes, kept to a size that can be fitted quickly."""

    def __init__(self, points: Floats, owners: Ints) -> None:
        self._points, self._owners, self._tuned_at = points, owners, 0
        self.outcomes: dict[int, bool] = {}  # by candidate: whether it failed
        self.lengths = np.full(len(owners), USUAL_LENGTH)
        self.fitted: list[int] = []
        self.classifier: Classifier | None = None

    def refit(self, last: bool = False) -> None:
        known, fails = np.array(list(self.outcomes), np.int64), np.array(list(self.outcomes.values()), bool)
        if not len(known):
            return
        if fails.any() and not fails.all() and (last or len(known) >= RETUNING * self._tuned_at):
            some, self._tuned_at = _thinned(len(known), MOST_TUNED), len(known)
            self.lengths = tuned_lengths(self._points[known[some]], fails[some].tolist(), self._owners)
        some = _thinned(len(known), MOST_FITTED)
        self.fitted = known[some].tolist()
        self.classifier = fit(self._points[known[some]], fails[some].tolist(), self.lengths)


def _thinned(count: int, most: int) -> list[int]:
    """Evenly from all the episodes. Keeping only the doubtful ones would let a ragged edge crowd out the rest."""
    return [number * count // min(count, most) for number in range(min(count, most))]


class BoundarySearch:
    """`valid` has drawn as many points as there are episodes to spend, so the candidates never run out."""

    def __init__(self, valid: ValidPoints, parameters: Sequence[Parameter], seed: int) -> None:
        self._grid, self._parameters, self._budget = valid.grid, parameters, len(valid.drawn)
        more = islice(self._grid.shuffled(seed), max(CANDIDATES, 2 * self._budget))
        self._candidates = list(dict.fromkeys([*valid.drawn, *more]))
        self._points = features(parameters, map(self._values, range(len(self._candidates))))
        self._open = np.ones(len(self._candidates), bool)
        self._stack, self._reference = (_Learner(self._points, owners(parameters)) for _ in range(2))
        self._tried: list[int] = []

    def quantiles(self, candidate: int) -> tuple[float, ...]:
        return self._grid.quantiles(self._candidates[candidate])

    def _values(self, candidate: int) -> Mapping[str, Any]:
        return self._grid.scenario.values(self.quantiles(candidate))

    def propose(self) -> list[int]:
        """The next batch of candidates. It is empty once the budget is spent."""
        done, spread = len(self._tried), round(SPREAD_FIRST * self._budget)
        size = min(max(LEAST_BATCH, round(GROWTH * done), spread - done), LARGEST_BATCH, self._budget - done)
        if not size:
            return []
        self._stack.refit()
        classifier, doubt = self._stack.classifier, np.ones(len(self._points))
        if classifier and len(set(self._stack.outcomes.values())) == 2 and done >= spread:
            doubt = expit(-np.abs(classifier.log_odds(self._points)) / SOFTNESS)
        scaled = self._points / self._stack.lengths
        gaps = KDTree(scaled[self._tried]).query(scaled)[0] if done else np.full(len(scaled), 1e3)
        while len(self._tried) < done + size:
            worth = gaps * (doubt if (len(self._tried) + 1) % EXPLORING else 1.0)
            self._tried.append(chosen := self._best_valid(worth))
            gaps = np.minimum(gaps, np.linalg.norm(scaled - scaled[chosen], axis=1))
        return self._tried[done:]

    def _best_valid(self, worth: Floats) -> int:
        """Constraints are checked only here, as that is slow. Near ties go by the candidates' random order."""
        worth = np.where(self._open, np.log(worth + 1e-300).round(3), -np.inf)
        while True:
            chosen = int(worth.argmax())
            self._open[chosen], worth[chosen] = False, -np.inf
            if chosen < self._budget or self._grid.scenario.admits(self.quantiles(chosen)):
                return chosen

    def learn(self, candidate: int, fails: bool | None, reference_fails: bool | None) -> None:
        """None is for an outcome that is not known."""
        for learner, outcome in ((self._stack, fails), (self._reference, reference_fails)):
            if outcome is not None:
                learner.outcomes[candidate] = outcome

    def boundaries(self) -> tuple[Boundary | None, Boundary | None]:
        """The stack's and the reference driver's, for campaign.json."""
        return self._stored(self._stack), self._stored(self._reference)

    def _stored(self, learner: _Learner) -> Boundary | None:
        learner.refit(last=True)
        if not learner.classifier:
            return None
        lengths = dict(zip(owners(self._parameters).tolist(), learner.lengths.tolist(), strict=True))
        points = [
            [
                shown(values.get(each["name"], "")) if "choices" in each else values[each["name"]]
                for each in self._parameters
            ]
            for values in map(self._values, learner.fitted)
        ]
        weights = learner.classifier.weights.round(4).tolist()
        return {"lengths": list(lengths.values()), "points": points, "weights": weights}


def log_odds(parameters: Sequence[Parameter], boundary: Boundary, points: Sequence[Mapping[str, Any]]) -> Floats:
    """Of a failure at each point, by a stored boundary."""
    names = [each["name"] for each in parameters]
    known = features(parameters, (dict(zip(names, point, strict=True)) for point in boundary["points"]))
    classifier = Classifier(known, np.array(boundary["weights"]), np.array(boundary["lengths"])[owners(parameters)])
    return classifier.log_odds(features(parameters, points)) if points else np.zeros(0)


def classify(campaign: PathLike, points: Sequence[Mapping[str, Any]], scenario: str | None = None) -> list[bool]:
    """Whether the stack fails at each point, by the edge that `--search boundary` found.

    A point has a value for each varied parameter, as an episode's `values` has. `scenario` names one of several.
    """
    found = {each["scenario"]: each for each in read_campaign(campaign).get("sweeps", ()) if "boundary" in each}
    if not found:
        raise InputError(f"'{campaign}' has no boundary. `hdsim stress SCENARIO --search boundary` finds one.")
    if (name := next(iter(found)) if scenario is None and len(found) == 1 else scenario) not in found:
        raise InputError(f"Name one of the scenarios of '{campaign}'. {suggest(str(name), found)}")
    sweep = found[str(name)]
    for values in points:
        check_values(sweep["parameters"], values)
    return [odds > 0.0 for odds in log_odds(sweep["parameters"], sweep["boundary"], points).tolist()]
