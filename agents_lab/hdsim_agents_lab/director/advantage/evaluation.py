"""Measures step scorers on one seed: at best-of-N sampling, at predicting failures, and at credit assignment."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from scipy.stats import spearmanr

from hdsim.jit import Floats
from hdsim_agents_lab.director.advantage.scorers import BETA, LOSSES, CachedModel, Scorer, baselines, train_reward_model
from hdsim_agents_lab.director.env import DirectorEnv, Rollout, Sampler, groups_of, roll_out
from hdsim_agents_lab.director.grammar import WAIT, Direction, SceneText, Step
from hdsim_agents_lab.director.policy import Director
from hdsim_agents_lab.director.rollout import Steps
from hdsim_evaluation.metrics.statistics import auroc
from hdsim_evaluation.search.space import Random

CONTINUATIONS = 16  # rollouts from each step, to estimate the chance that the stack fails from there
LEAST_LOSS = 0.25  # by which one step must lower that chance, to count as the decisive mistake

# The reward models' data: so many templates, each run so many times by the trained and by the untrained director.
LABELLED_TEMPLATES, LABELLED = 128, 3
VALIDATION_SHARE = 0.5  # validation encounters for each test encounter

Row = dict[str, float | None]


def _lowest_below_zero(values: Floats) -> int:
    return int(values.argmin()) if values.min() < 0.0 else 0


RULES: dict[str, Callable[[Floats], int]] = {
    "running_sum": lambda scores: int(scores.cumsum().argmin()),
    "lowest": _lowest_below_zero,
    "drop": lambda scores: _lowest_below_zero(np.diff(scores, prepend=scores[0])),
}


class DecisiveStep(NamedTuple):
    steps: Steps
    step: int


def decisive_lapses(env: DirectorEnv, episodes: Sequence[Rollout]) -> list[DecisiveStep]:
    """The failures in which exactly one step is needed: if it becomes `wait`, the stack does not fail."""
    found = []
    for number, steps, outcome in dict.fromkeys(episodes):
        if outcome.failure and len(steps) > 1:
            tree, script = env.tree(number), {step.scene.decision: step.direction for step in steps}
            needed = [not tree.scripted(script | {decision: WAIT}).failure for decision in script]
            found += [DecisiveStep(steps, needed.index(True))] if sum(needed) == 1 else []
            tree.release()
    return found


def decisive_mistakes(
    sampler: Sampler, env: DirectorEnv, episodes: Sequence[Rollout], seed: Sequence[int]
) -> list[DecisiveStep]:
    """For each episode with no failure, in an encounter that can give one: the step that most lowered the chance."""
    winnable = {episode.number for episode in episodes if episode.outcome.failure}
    misses = [each for each in dict.fromkeys(episodes) if each.number in winnable and not each.outcome.failure]
    starts = list(dict.fromkeys((each.number, each.steps[:end]) for each in misses for end in range(len(each.steps))))
    ends = roll_out(sampler, env, [start for start in starts for _ in range(CONTINUATIONS)], seed)
    rewards = np.reshape([end.outcome.reward for end in ends], (len(starts), CONTINUATIONS))
    chances, found = dict(zip(starts, rewards.mean(axis=1), strict=True)), []
    for number, steps, _ in (each for each in misses if len(each.steps) > 1):
        losses = -np.diff([*(chances[number, steps[:end]] for end in range(len(steps))), 0.0])
        found += [DecisiveStep(steps, int(losses.argmax()))] if losses.max() >= LEAST_LOSS else []
    return found


def best(directions: Sequence[Direction], scores: Floats) -> Direction:
    return directions[int(scores.argmax())]


def weighted_vote(directions: Sequence[Direction], scores: Floats) -> Direction:
    """The direction with the most votes, where a draw's vote is σ(score). With equal scores it is a majority vote."""
    votes = defaultdict[Direction, float](float)
    for direction, weight in zip(directions, expit(scores), strict=True):
        votes[direction] += weight
    return max(votes, key=votes.__getitem__)


@dataclass(frozen=True)
class BestOfN:
    """A `Sampler` that draws several directions for a scene and picks one by its score, without simulating any."""

    sampler: Sampler
    draws: int
    score: Callable[[Sequence[Step]], Floats]
    rule: Callable[[Sequence[Direction], Floats], Direction] = best

    def __call__(self, scenes: Sequence[SceneText], random: Random) -> list[Direction]:
        asked = [scene for scene in scenes for _ in range(self.draws)]
        drawn = self.sampler(asked, random)
        scores = self.score(list(map(Step, asked, drawn)))
        spans = (slice(first, first + self.draws) for first in range(0, len(asked), self.draws))
        return [self.rule(drawn[span], scores[span]) for span in spans]


def no_scores(steps: Sequence[Step]) -> Floats:
    return np.zeros(len(steps))


class _Groups:
    """Episodes in groups of `size`, one group for each encounter."""

    def __init__(self, episodes: Sequence[Rollout], size: int) -> None:
        self.episodes = episodes
        self.rewards = np.reshape([episode.outcome.reward for episode in episodes], (-1, size))

    def measure(self, scorer: Scorer) -> Row:
        scores, rewards = scorer.episodes([episode.steps for episode in self.episodes]), self.rewards
        kept = rewards[np.arange(len(rewards)), scores.reshape(rewards.shape).argmax(axis=1)]
        varies = np.ptp(scores) > 0.0 and np.ptp(rewards) > 0.0
        return {
            "best_episode": float(kept.mean()),
            "auroc": auroc(scores, rewards.ravel() > 0.0),
            "spearman": float(spearmanr(scores, rewards.ravel()).statistic) if varies else None,
        }


def _attributions(scorer: Scorer, lapses: Sequence[DecisiveStep], mistakes: Sequence[DecisiveStep]) -> Row:
    """How often each rule finds the decisive step. The rules seek the worst step, so scores are negated for lapses."""
    row: Row = {}
    for name, cases, sign, pooling in (("lapse", lapses, -1.0, "sum"), ("mistake", mistakes, 1.0, "min")):
        scores = [sign * scorer.pooling_tokens_by(pooling).steps(case.steps) for case in cases]
        for rule, named in RULES.items() if cases else ():
            errors = [abs(named(own) - case.step) for own, case in zip(scores, cases, strict=True)]
            row[f"{name}_{rule}"] = fmean(error == 0 for error in errors)
            row |= {f"{name}_error": fmean(errors)} if rule == "lowest" else {}
    return row


def _by_chance(name: str, cases: Sequence[DecisiveStep]) -> Row:
    if not cases:
        return {}
    error = fmean(abs(np.arange(len(case.steps)) - case.step).mean() for case in cases)
    chance = fmean(1 / len(case.steps) for case in cases)
    return {f"{name}_error": error, **{f"{name}_{rule}": chance for rule in RULES}}


def scorers_for(director: Director, reference: Director, training_env: DirectorEnv, seed: int) -> dict[str, Scorer]:
    policy, before = CachedModel(director), CachedModel(reference)
    scorers = {"progress_advantage": Scorer(policy.log_probs, before.log_probs)}
    numbers = np.random.default_rng(seed).permutation(len(training_env.templates))[:LABELLED_TEMPLATES]
    starts = groups_of(numbers.tolist(), LABELLED)
    labelled = [
        each for sampler in (director, reference) for each in roll_out(sampler.sample, training_env, starts, [seed, 0])
    ]
    for loss in LOSSES:
        model = CachedModel(train_reward_model(reference, labelled, loss, np.random.default_rng([seed, 1])))
        scorers[f"prm_{loss}"] = Scorer(model.log_probs, before.log_probs, BETA, "sum", "min", ("of_steps",))
    return scorers | baselines(policy, before)


def evaluate_scorers(
    sampler: Sampler, scorers: dict[str, Scorer], env: DirectorEnv, count: int, draws: int, seed: int
) -> dict[str, Any]:
    """Measure each scorer on `count` encounters. How it pools scores is chosen on separate validation encounters."""
    numbers, others = range(count), range(count, count + max(round(VALIDATION_SHARE * count), 1))
    test, validation = (
        _Groups(roll_out(sampler, env, groups_of(own, draws), [seed, 2]), draws) for own in (numbers, others)
    )
    lapses, mistakes = decisive_lapses(env, test.episodes), decisive_mistakes(sampler, env, test.episodes, [seed, 3])

    def success(choosing: BestOfN) -> float:
        return fmean(each.outcome.reward for each in roll_out(choosing, env, groups_of(numbers, 1), [seed, 4]))

    rows, chosen, plain = defaultdict[str, Row](dict), {}, float(test.rewards.mean())
    rows["random"] = {"best_direction": plain, "best_episode": plain, "auroc": 0.5, "spearman": 0.0}
    rows["random"] |= {"vote": success(BestOfN(sampler, draws, no_scores, weighted_vote))}
    rows["random"] |= _by_chance("lapse", lapses) | _by_chance("mistake", mistakes)
    for name, scorer in scorers.items():
        tried = [(variant, validation.measure(variant)) for variant in scorer.variants()]
        picker = max(tried, key=lambda pair: (pair[1]["best_episode"], pair[1]["auroc"] or 0.0))[0]
        predictor = max(tried, key=lambda pair: pair[1]["auroc"] or 0.0)[0]
        chosen[name] = [f"{each.of_tokens}/{each.of_steps}" for each in (picker, predictor)]
        rows[name] = test.measure(predictor) | {"best_episode": test.measure(picker)["best_episode"]}
        if not name.startswith("deepconf"):  # on a single step, DeepConf equals self-certainty
            rows[name] |= {"best_direction": success(BestOfN(sampler, draws, picker.steps))}
            rows[name] |= _attributions(scorer, lapses, mistakes)
        if scorer.reference:
            rows[name]["vote"] = success(BestOfN(sampler, draws, picker.steps, weighted_vote))
    cases = {"lapses": len(lapses), "mistakes": len(mistakes), "oracle": float(test.rewards.max(axis=1).mean())}
    for name, own in (("lapse", lapses), ("mistake", mistakes)):
        cases[f"first_{name}"] = sum(case.step == 0 for case in own)
    return {"rows": rows, "aggregations": chosen, "cases": cases}
