"""Playing rounds: each is simulated once, and then every selector meets it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hdsim.errors import InputError
from hdsim.jit import Floats
from hdsim_agents_lab.peers.selector import Feedback, Offer, Selector, distances
from hdsim_agents_lab.v2v.radio.answers import Answer, ByRule, Query, describe
from hdsim_agents_lab.v2v.radio.belief import falsified
from hdsim_agents_lab.v2v.radio.question import Question, Report
from hdsim_agents_lab.v2v.task.rounds import Round, RoundOutcome

REDRAWS = 2  # of the drivers' dice, over which a peer's expected answer is taken

Factory = Callable[[int, np.random.Generator], Selector]


@dataclass(frozen=True)
class Facts:
    """All that there is to know about one round."""

    number: int
    task: str
    question: Question
    actor: int
    risk: float
    waiting: float
    reports: dict[int, Report]
    answers: dict[int, Answer]  # everybody's first
    expected: dict[int, float]  # the chance that each one's first answer is right
    distances: tuple[Floats, Floats]
    outcomes: dict[bool, RoundOutcome]  # by whether the driver goes
    revised: dict[int, Answer] = field(default_factory=dict)  # by the peer asked, filled in as needed

    @property
    def unsafe(self) -> bool:
        return self.outcomes[False].met_traffic

    @property
    def peers(self) -> tuple[int, ...]:
        return tuple(actor for actor in self.reports if actor != self.actor)

    def after_asking(self, peer: int | None, answerer: ByRule) -> Answer:
        if peer is not None and peer not in self.revised:
            evidence = {each: [self.reports[each]] for each in (self.actor, peer)}
            t, advice = self.reports[peer].t, {peer: self.answers[peer].goes}
            [self.revised[peer]] = answerer.answers([Query(self.question, self.actor, evidence, t, self.risk, advice)])
        return self.answers[self.actor] if peer is None else self.revised[peer]


def establish(played: Round, number: int, answerer: ByRule, liar: int | None = None) -> Facts:
    question, actor, risk = played.question, played.actor, played.situation.risk
    looks = [
        {each: falsified(question, report) if each == liar != actor else report for each, report in reports.items()}
        for reports in (played.reports(), *played.other_reports(REDRAWS))
    ]
    queries = [Query(question, each, {each: [own]}, own.t, risk) for look in looks for each, own in look.items()]
    given, unsafe = iter(answerer.answers(queries)), played.is_unsafe()
    answers, *others = ({each: next(given) for each in look} for look in looks)
    words = {each: describe(question, report, answers[each].goes) for each, report in looks[0].items()}
    return Facts(
        number,
        played.situation.site.place.task,
        question,
        actor,
        risk,
        played.waiting,
        looks[0],
        answers,
        {each: sum(other[each].goes != unsafe for other in others) / REDRAWS for each in answers},
        distances(words.pop(actor), words),
        {goes: played.outcome((), goes) for goes in (False, True)},
    )


class Team:
    """The fleet under one method: a selector for each agent. Without a factory, it is the oracle."""

    def __init__(self, name: str, factory: Factory | None, seed: int, rounds: int) -> None:
        self.name, self._factory, self._seed, self._rounds = name, factory, seed, rounds
        self._selectors: dict[int, Selector] = {}
        self._made = Counter[int]()

    def play(self, rounds: Iterable[Facts], answerer: ByRule, learns: bool = True) -> Iterator[dict[str, Any]]:
        """A row of the table of decisions for each round."""
        for facts in rounds:
            offer = Offer(self._made[facts.actor], self._rounds, facts.peers, *facts.distances)
            self._made[facts.actor] += 1
            peer = self._pick(facts, offer)
            before, after = facts.answers[facts.actor], facts.after_asking(peer, answerer)
            outcome = facts.outcomes[after.goes]
            feedback = Feedback(before.goes != outcome.met_traffic, after.goes != outcome.met_traffic)
            if learns and peer is not None and self._factory:
                self._selectors[facts.actor].learn(offer, peer, feedback)
            yield {
                "method": self.name,
                "round": facts.number,
                "task": facts.task,
                "agent": facts.actor,
                "peer": peer,
                "unsafe": facts.unsafe,
                "went_at_first": before.goes,
                "peer_said_go": None if peer is None else facts.answers[peer].goes,
                "went": after.goes,
                "met_traffic": outcome.met_traffic,
                "collided": outcome.collided,
                "regret": max(
                    0.0, max(facts.expected[each] for each in facts.peers) - facts.expected[peer or facts.actor]
                ),
                "waited_s": 0.0 if after.goes else facts.waiting,
            }

    def _pick(self, facts: Facts, offer: Offer) -> int | None:
        if self._factory is None:
            return max(offer.peers, key=lambda peer: (facts.expected[peer], facts.answers[peer].goes != facts.unsafe))
        if facts.actor not in self._selectors:
            dice = np.random.default_rng([self._seed, 2, facts.actor])
            self._selectors[facts.actor] = self._factory(facts.actor, dice)
        return checked_pick(self._selectors[facts.actor], offer)


def checked_pick(selector: Selector, offer: Offer) -> int | None:
    peer = selector.pick(offer)
    if peer is not None and peer not in offer.peers:
        raise InputError(f"The selector {type(selector).__name__} picked {peer!r}, not one of {offer.peers} or None.")
    return None if peer is None else int(peer)
