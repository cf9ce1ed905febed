"""One seed of the study: every scorer put to its three uses."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from hdsim_agents_lab.director.advantage.choosing import Choosing, no_scores, weighted_vote
from hdsim_agents_lab.director.advantage.decisive import RULES, Decided, decisive_lapses, decisive_mistakes
from hdsim_agents_lab.director.advantage.implicit import BETA, LOSSES, train_reward_model
from hdsim_agents_lab.director.advantage.scorers import Reader, Scorer, baselines
from hdsim_agents_lab.director.batched_rollouts import Rollout, Writer, groups_of, roll_out
from hdsim_agents_lab.director.env import DirectorEnv
from hdsim_agents_lab.director.policy import Director
from hdsim_evaluation.metrics.statistics import auroc

# The reward models learn from so many casts, with so many episodes by the director and as many by its reference.
LABELLED_CASTS, LABELLED = 128, 3
VALIDATION_SHARE = 0.5  # further encounters, for each of the test's

Row = dict[str, float | None]


class _Groups:
    """So many episodes of each of some encounters."""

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


def _attributions(scorer: Scorer, lapses: Sequence[Decided], mistakes: Sequence[Decided]) -> Row:
    """The paper's rules seek the worst step. For the lapse that made a failure, they get the scores negated."""
    row: Row = {}
    for name, cases, sign, pooling in (("lapse", lapses, -1.0, "sum"), ("mistake", mistakes, 1.0, "min")):
        scores = [sign * scorer.pooling_tokens_by(pooling).steps(case.steps) for case in cases]
        for rule, named in RULES.items() if cases else ():
            errors = [abs(named(own) - case.step) for own, case in zip(scores, cases, strict=True)]
            row[f"{name}_{rule}"] = fmean(error == 0 for error in errors)
            row |= {f"{name}_error": fmean(errors)} if rule == "lowest" else {}
    return row


def _by_chance(name: str, cases: Sequence[Decided]) -> Row:
    if not cases:
        return {}
    error = fmean(abs(np.arange(len(case.steps)) - case.step).mean() for case in cases)
    chance = fmean(1 / len(case.steps) for case in cases)
    return {f"{name}_error": error, **{f"{name}_{rule}": chance for rule in RULES}}


def scorers_for(director: Director, reference: Director, home: DirectorEnv, seed: int) -> dict[str, Scorer]:
    policy, before = Reader(director), Reader(reference)
    scorers = {"progress_advantage": Scorer(policy.log_probs, before.log_probs)}
    numbers = np.random.default_rng(seed).permutation(len(home.casts))[:LABELLED_CASTS]
    starts = groups_of(numbers.tolist(), LABELLED)
    labelled = [each for writer in (director, reference) for each in roll_out(writer.sample, home, starts, [seed, 0])]
    for loss in LOSSES:
        model = Reader(train_reward_model(reference, labelled, loss, np.random.default_rng([seed, 1])))
        scorers[f"prm_{loss}"] = Scorer(model.log_probs, before.log_probs, BETA, "sum", "min", ("of_steps",))
    return scorers | baselines(policy, before)


def trial(
    writer: Writer, scorers: dict[str, Scorer], env: DirectorEnv, count: int, draws: int, seed: int
) -> dict[str, Any]:
    """Each scorer's aggregations are chosen, for each use, on encounters that are not the test's."""
    numbers, others = range(count), range(count, count + max(round(VALIDATION_SHARE * count), 1))
    test, validation = (
        _Groups(roll_out(writer, env, groups_of(own, draws), [seed, 2]), draws) for own in (numbers, others)
    )
    lapses, mistakes = decisive_lapses(env, test.episodes), decisive_mistakes(writer, env, test.episodes, [seed, 3])

    def success(choosing: Choosing) -> float:
        return fmean(each.outcome.reward for each in roll_out(choosing, env, groups_of(numbers, 1), [seed, 4]))

    rows, chosen, plain = defaultdict[str, Row](dict), {}, float(test.rewards.mean())
    rows["random"] = {"best_direction": plain, "best_episode": plain, "auroc": 0.5, "spearman": 0.0}
    rows["random"] |= {"vote": success(Choosing(writer, draws, no_scores, weighted_vote))}
    rows["random"] |= _by_chance("lapse", lapses) | _by_chance("mistake", mistakes)
    for name, scorer in scorers.items():
        tried = [(variant, validation.measure(variant)) for variant in scorer.variants()]
        picker = max(tried, key=lambda pair: (pair[1]["best_episode"], pair[1]["auroc"] or 0.0))[0]
        foreteller = max(tried, key=lambda pair: pair[1]["auroc"] or 0.0)[0]
        chosen[name] = [f"{each.of_tokens}/{each.of_steps}" for each in (picker, foreteller)]
        rows[name] = test.measure(foreteller) | {"best_episode": test.measure(picker)["best_episode"]}
        if not name.startswith("deepconf"):  # on a single step they are self-certainty
            rows[name] |= {"best_direction": success(Choosing(writer, draws, picker.steps))}
            rows[name] |= _attributions(scorer, lapses, mistakes)
        if scorer.reference:
            rows[name]["vote"] = success(Choosing(writer, draws, picker.steps, weighted_vote))
    cases = {"lapses": len(lapses), "mistakes": len(mistakes), "oracle": float(test.rewards.max(axis=1).mean())}
    for name, own in (("lapse", lapses), ("mistake", mistakes)):
        cases[f"first_{name}"] = sum(case.step == 0 for case in own)
    return {"rows": rows, "aggregations": chosen, "cases": cases}
