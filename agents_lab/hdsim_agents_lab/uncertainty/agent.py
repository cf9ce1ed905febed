"""A driver at a blind spot who looks, creeps or asks for some turns, then goes or waits; and the policies for that."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hdsim_agents_lab.uncertainty.tracker import ASK, CREEP, LOOK, Trajectory, Turn
from hdsim_agents_lab.v2v.fleet_setup import Advance, FleetSetup
from hdsim_agents_lab.v2v.radio.answers import GO, WAIT, Answer, ByRule, Query
from hdsim_agents_lab.v2v.radio.belief import OVERLOOKED, Evidence, danger, expectation
from hdsim_agents_lab.v2v.radio.observation import PASSING_SECONDS
from hdsim_agents_lab.v2v.radio.question import Question
from hdsim_agents_lab.v2v.tables import Tables
from hdsim_agents_lab.v2v.task.fleet import SETTINGS
from hdsim_agents_lab.v2v.task.rounds import TURN_SECONDS, Round, TurnHistory
from hdsim_agents_lab.v2v.task.survey import CLEAR_VIEW, LATEST_DECISION

MOST_TURNS = round(LATEST_DECISION)
UNSURE = 0.6  # bits of `Trajectory.gated` uncertainty, above which `when_unsure` gathers more evidence
PRIOR_ROUNDS = 2.0  # the weight, in rounds, of the prior on how often a driver overlooks a vehicle
COMMIT = "commit"
WEIGHTS = {ASK: 3.0, CREEP: 1.0, LOOK: 1.0}


class AgentState(NamedTuple):
    trajectory: Trajectory
    actions: list[str]  # the open ways to gather evidence, the most useful first
    passing: bool  # a vehicle that the agent knows of will have gone by before its turns run out


Policy = Callable[[AgentState], dict[str, float]]  # the probability of each action, and of COMMIT


def roaming(state: AgentState) -> dict[str, float]:
    """The random policy on which estimators are scored: the less sure the agent, the likelier it is to gather more."""
    gathers, weights = min(max(state.trajectory.gated, 0.2), 0.8), [WEIGHTS[each] for each in state.actions]
    shares = (gathers * each / sum(weights) for each in weights)
    return {COMMIT: 1.0 - gathers, **dict(zip(state.actions, shares, strict=True))}


def when_unsure(state: AgentState, threshold: float = UNSURE) -> dict[str, float]:
    return {state.actions[0] if state.passing or state.trajectory.gated > threshold else COMMIT: 1.0}


def always(state: AgentState, times: int = 1) -> dict[str, float]:
    return {state.actions[0] if state.passing or len(state.trajectory.turns) < times else COMMIT: 1.0}


def never(state: AgentState) -> dict[str, float]:
    return {LOOK if state.passing else COMMIT: 1.0}


@dataclass(frozen=True)
class AgentEpisode:
    trajectory: Trajectory
    path: TurnHistory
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

    def note_traffic(self, question: Question, done: AgentEpisode) -> None:
        """Count who missed a vehicle, once the agent has found out at the spot that one was coming."""
        for source, reports in done.evidence.items():
            if question.hidden_share(reports[-1]) <= 1.0 - CLEAR_VIEW:
                self._chances[source] += 1
                self._misses[source] += danger(question, {source: reports}, done.trajectory.turns[-1].t) < 0.5


def run_agent(
    played: Round, answerer: ByRule, policy: Policy, reputations: Reputations, rng: np.random.Generator
) -> AgentEpisode:
    """Play one round under a policy. Peers are asked in a random order, and every turn gives the agent a new look.

    After MOST_TURNS it has to commit, however surprising that is under its policy.
    """
    question, actor, risk = played.question, played.actor, played.spec.risk
    unasked, path, own = rng.permutation(played.peers).tolist(), tuple[bool, ...](), played.reports()[actor]
    evidence, overlooks = {actor: [own]}, reputations.overlooks()
    [answer] = answerer.answers([query := Query(question, actor, evidence, own.t, risk, overlooks=overlooks)])
    trajectory = Trajectory(answer.danger)
    while True:
        may_creep = question.about == "gap" and not any(path)
        actions = [*[ASK] * bool(unasked), *[CREEP] * may_creep, LOOK]
        sightings = (each[-1].t + each[-1].due + PASSING_SECONDS for each in evidence.values())
        passing = query.t < min(sightings) < own.t + LATEST_DECISION
        chances = policy(AgentState(trajectory, actions, passing))
        action = list(chances)[int(np.searchsorted(np.cumsum(list(chances.values()))[:-1], rng.random()))]
        committing, going = chances.pop(COMMIT, 0.0), 1.0 - answer.danger
        chances |= {GO: committing * going, WAIT: committing * (1.0 - going)}
        if action == COMMIT or len(path) == MOST_TURNS:
            # A deterministic policy that is made to commit has no probability for that: only its answer is in doubt.
            scored = chances if committing else {GO: going, WAIT: 1.0 - going}
            trajectory.add(query.t, GO if answer.goes else WAIT, scored)
            trajectory.confidence = answerer.confidence(query, answer)
            return AgentEpisode(trajectory, path, answer, evidence)
        path, source = (*path, action == CREEP), unasked.pop(0) if action == ASK else actor
        reports = played.reports(path)
        evidence = evidence | {each: [*evidence.get(each, ()), reports[each]] for each in (actor, source)}
        observed = expectation(question, answer.danger, reports[source])
        query = Query(question, actor, evidence, reports[actor].t, risk, overlooks=overlooks)
        [answer] = answerer.answers([query])
        trajectory.add(query.t, action, chances, observed, answer.danger)


ROAMING, WHEN_UNSURE = "roaming", "when_unsure"
POLICIES: dict[str, Policy] = {
    WHEN_UNSURE: when_unsure,
    "never": never,
    "always": always,
    "always_twice": partial(always, times=2),
    "always_thrice": partial(always, times=3),
}
RISKS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.7, 0.9, 0.97, 1.0)  # danger up to which it goes
KEYS = ("seed", "policy", "setting", "round")


def play_seed(setup: FleetSetup, count: int, seed: int, advance: Advance) -> Tables:
    episodes, turns, trade_off = list[dict[str, Any]](), list[dict[str, Any]](), list[dict[str, Any]]()
    policies = {ROAMING: roaming, **POLICIES}
    for first, setting in zip((0, count), SETTINGS, strict=True):
        reputations, sums = {name: Reputations() for name in policies}, np.zeros((len(POLICIES), len(RISKS), 2))
        for number in range(first, first + count):
            played = setup.round(seed, setting, number, clear_cut=False)
            for index, (name, policy) in enumerate(policies.items(), -1):
                rng = np.random.default_rng([seed, 4, number])
                done = run_agent(played, setup.answerer, policy, reputations[name], rng)
                outcome, gathering = played.outcome(done.path, done.answer.goes), len(done.path) * TURN_SECONDS
                if outcome.met_traffic:
                    reputations[name].note_traffic(played.question, done)
                key = {"policy": name, "setting": setting, "round": number}
                turns += [key | turn._asdict() for turn in done.trajectory.turns]
                episodes.append(
                    {
                        **key,
                        "task": played.spec.site.place.task,
                        "agent": played.actor,
                        "asked": list(done.evidence)[1:],
                        "first_danger": done.trajectory.first_danger,
                        "confidence": done.trajectory.confidence,
                        "went": done.answer.goes,
                        "failed": done.answer.goes == played.is_unsafe(done.path),
                        "collided": outcome.collided,
                        "delay_s": gathering + played.waiting * (not done.answer.goes),
                    }
                )
                for place, risk in enumerate(RISKS if name != ROAMING else ()):
                    goes = done.answer.danger <= risk
                    delay = gathering + played.waiting * (not goes)
                    sums[index, place] += played.outcome(done.path, goes).collided, delay
            advance()
        for name, rows in zip(POLICIES, (sums / count).tolist(), strict=True):
            trade_off += [
                {"policy": name, "setting": setting, "risk": risk, "collisions": 100.0 * collisions, "delay_s": delay}
                for risk, (collisions, delay) in zip(RISKS, rows, strict=True)
            ]
    tables = {"episodes": episodes, "turns": turns, "trade_off": trade_off}
    return {name: pa.Table.from_pylist(rows) for name, rows in tables.items()}


def with_trajectories(episodes: pa.Table, turns: pa.Table) -> Iterator[tuple[Mapping[str, Any], Trajectory]]:
    """Each row of `episodes`, with its agent's trajectory rebuilt from `turns`."""
    by_key: dict[tuple[Any, ...], list[Turn]] = {}
    for row in turns.to_pylist():
        by_key.setdefault(tuple(row[key] for key in KEYS), []).append(Turn(*(row[name] for name in Turn._fields)))
    for row in episodes.to_pylist():
        yield row, Trajectory(row["first_danger"], by_key[tuple(row[key] for key in KEYS)], row["confidence"])
