"""An agent who gathers evidence for some turns, and then commits."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hdsim_agents_lab.uncertainty.tracker import ASK, CREEP, GO, LOOK, WAIT, Trajectory
from hdsim_agents_lab.v2v.radio.answers import Answer, ByRule, Query
from hdsim_agents_lab.v2v.radio.belief import OVERLOOKED, Evidence, danger, expectation
from hdsim_agents_lab.v2v.radio.question import Question
from hdsim_agents_lab.v2v.radio.reading import PASSING_SECONDS
from hdsim_agents_lab.v2v.task.rounds import Path, Round
from hdsim_agents_lab.v2v.task.survey import CLEAR_VIEW, LATEST_DECISION

MOST_TURNS = round(LATEST_DECISION)
UNSURE = 0.6  # bits of gated uncertainty, above which an agent who acts on it gathers more
PRIOR_ROUNDS = 2.0  # that the expected share of misses is worth, in a reputation
COMMIT = "commit"
WEIGHTS = {ASK: 3.0, CREEP: 1.0, LOOK: 1.0}


class Moment(NamedTuple):
    trajectory: Trajectory
    actions: list[str]  # that gather evidence, the most useful first
    passing: bool  # a vehicle that it knows of will have gone by before its turns run out


Policy = Callable[[Moment], dict[str, float]]  # the probability of each action, and of COMMIT


def roaming(moment: Moment) -> dict[str, float]:
    """For scoring estimators. It gathers more readily the less sure it is, but any kind of episode is possible."""
    gathers, weights = min(max(moment.trajectory.gated, 0.2), 0.8), [WEIGHTS[each] for each in moment.actions]
    shares = (gathers * each / sum(weights) for each in weights)
    return {COMMIT: 1.0 - gathers, **dict(zip(moment.actions, shares, strict=True))}


def when_unsure(moment: Moment, threshold: float = UNSURE) -> dict[str, float]:
    return {moment.actions[0] if moment.passing or moment.trajectory.gated > threshold else COMMIT: 1.0}


def always(moment: Moment, times: int = 1) -> dict[str, float]:
    return {moment.actions[0] if moment.passing or len(moment.trajectory.turns) < times else COMMIT: 1.0}


def never(moment: Moment) -> dict[str, float]:
    return {LOOK if moment.passing else COMMIT: 1.0}


@dataclass(frozen=True)
class Attempt:
    trajectory: Trajectory
    path: Path
    answer: Answer
    evidence: Evidence


class Reputations:
    """How often each member of a fleet has called the road clear, with all of it in view, when traffic then came."""

    def __init__(self) -> None:
        self._chances, self._misses = Counter[int](), Counter[int]()

    def overlooks(self) -> dict[int, float]:
        return {
            source: (self._misses[source] + PRIOR_ROUNDS * OVERLOOKED) / (chances + PRIOR_ROUNDS)
            for source, chances in self._chances.items()
        }

    def note_traffic(self, question: Question, done: Attempt) -> None:
        """The agent has found out, at the spot, that something was coming."""
        for source, reports in done.evidence.items():
            if question.hidden_share(reports[-1]) <= 1.0 - CLEAR_VIEW:
                self._chances[source] += 1
                self._misses[source] += danger(question, {source: reports}, done.trajectory.turns[-1].t) < 0.5


def attempt(
    played: Round, answerer: ByRule, policy: Policy, reputations: Reputations, dice: np.random.Generator
) -> Attempt:
    """Peers are asked in an order that the dice decide. Every turn also gives the agent a new look of its own.

    After MOST_TURNS it has to commit, however surprising that is under its policy.
    """
    question, actor, risk = played.question, played.actor, played.situation.risk
    unasked, path, own = dice.permutation(played.peers).tolist(), tuple[bool, ...](), played.reports()[actor]
    evidence, overlooks = {actor: [own]}, reputations.overlooks()
    [answer] = answerer.answers([query := Query(question, actor, evidence, own.t, risk, overlooks=overlooks)])
    trajectory = Trajectory(answer.danger)
    while True:
        may_creep = question.about == "gap" and not any(path)
        actions = [*[ASK] * bool(unasked), *[CREEP] * may_creep, LOOK]
        sightings = (each[-1].t + each[-1].due + PASSING_SECONDS for each in evidence.values())
        passing = query.t < min(sightings) < own.t + LATEST_DECISION
        chances = policy(Moment(trajectory, actions, passing))
        action = list(chances)[int(np.searchsorted(np.cumsum(list(chances.values()))[:-1], dice.random()))]
        committing, going = chances.pop(COMMIT, 0.0), 1.0 - answer.danger
        chances |= {GO: committing * going, WAIT: committing * (1.0 - going)}
        if action == COMMIT or len(path) == MOST_TURNS:
            # A policy without dice that is made to commit has no probability for that: only its answer is in doubt.
            scored = chances if committing else {GO: going, WAIT: 1.0 - going}
            trajectory.add(query.t, GO if answer.goes else WAIT, scored)
            trajectory.confidence = answerer.confidence(query, answer)
            return Attempt(trajectory, path, answer, evidence)
        path, source = (*path, action == CREEP), unasked.pop(0) if action == ASK else actor
        reports = played.reports(path)
        evidence = evidence | {each: [*evidence.get(each, ()), reports[each]] for each in (actor, source)}
        observed = expectation(question, answer.danger, reports[source])
        query = Query(question, actor, evidence, reports[actor].t, risk, overlooks=overlooks)
        [answer] = answerer.answers([query])
        trajectory.add(query.t, action, chances, observed, answer.danger)
