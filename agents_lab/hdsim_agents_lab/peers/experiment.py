"""One seed of `hdsim lab explore`: a fleet of drivers learns whom to ask by radio, under each bandit algorithm.

Then come a sweep of diversity, another map, and a peer who changes. Each round is simulated once, for all selectors.
"""

import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from hdsim.jit import Floats
from hdsim_agents_lab.peers.bandits import IN_CONTEXT, ORACLE
from hdsim_agents_lab.peers.selector import Feedback, Offer, Selector, SelectorFactory, checked_pick, distances
from hdsim_agents_lab.v2v.fleet_setup import Advance, FleetSetup
from hdsim_agents_lab.v2v.radio.answers import Answer, ByRule, Query, describe
from hdsim_agents_lab.v2v.radio.belief import falsified
from hdsim_agents_lab.v2v.radio.question import Question, Report
from hdsim_agents_lab.v2v.tables import Tables
from hdsim_agents_lab.v2v.task.fleet import SETTINGS, SEVERITY, Diversity, Member, draw_fleet, draw_round
from hdsim_agents_lab.v2v.task.rounds import Round, RoundOutcome
from hdsim_agents_lab.v2v.task.survey import TaskSite

REDRAWS = 2  # reruns with other perception errors, to estimate how often a peer is right
MAIN, SWEEP, TRANSFER, TURNS_DRUNK, LIES = "main", "sweep", "transfer", "turns_drunk", "lies"
PARAMETRIC, IDENTICAL = "parametric", "identical"
HALF_WAY = 0.5  # the diversity at the sweep's middle point, between 0 and 1
AFTERWARDS = 0.2  # rounds on the other map, and after a peer has changed, as a share of the learning rounds
AFRESH = "mace_afresh"  # a MACE selector that starts untrained on the other map

Sites = Mapping[str, Sequence[TaskSite]]


@dataclass(frozen=True)
class RoundData:
    """All that was simulated of one round, without the simulation itself."""

    number: int
    task: str
    question: Question
    actor: int
    risk: float
    waiting: float
    reports: dict[int, Report]
    answers: dict[int, Answer]  # each driver's answer before anybody is asked, by id
    expected: dict[int, float]  # the chance that each one's first answer is right
    distances: tuple[Floats, Floats]
    outcomes: dict[bool, RoundOutcome]  # by whether the driver goes
    revised: dict[int, Answer] = field(default_factory=dict)  # the driver's answer after asking, by peer; a cache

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


def simulate_round(played: Round, number: int, answerer: ByRule, liar: int | None = None) -> RoundData:
    question, actor, risk = played.question, played.actor, played.spec.risk
    looks = [
        {each: falsified(question, report) if each == liar != actor else report for each, report in reports.items()}
        for reports in (played.reports(), *played.other_reports(REDRAWS))
    ]
    queries = [Query(question, each, {each: [own]}, own.t, risk) for look in looks for each, own in look.items()]
    given, unsafe = iter(answerer.answers(queries)), played.is_unsafe()
    answers, *others = ({each: next(given) for each in look} for look in looks)
    words = {each: describe(question, report, answers[each].goes) for each, report in looks[0].items()}
    return RoundData(
        number,
        played.spec.site.place.task,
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
    """The fleet under one selection algorithm: a selector for each agent. Without a factory, it is the oracle."""

    def __init__(self, name: str, factory: SelectorFactory | None, seed: int, rounds: int) -> None:
        self.name, self._factory, self._seed, self._rounds = name, factory, seed, rounds
        self._selectors: dict[int, Selector] = {}
        self._made = Counter[int]()

    def play(self, rounds: Iterable[RoundData], answerer: ByRule, learns: bool = True) -> Iterator[dict[str, Any]]:
        """Play the rounds, and yield a row of the `decisions` table for each."""
        for data in rounds:
            offer = Offer(self._made[data.actor], self._rounds, data.peers, *data.distances)
            self._made[data.actor] += 1
            peer = self._pick(data, offer)
            before, after = data.answers[data.actor], data.after_asking(peer, answerer)
            outcome = data.outcomes[after.goes]
            feedback = Feedback(before.goes != outcome.met_traffic, after.goes != outcome.met_traffic)
            if learns and peer is not None and self._factory:
                self._selectors[data.actor].learn(offer, peer, feedback)
            best = max(data.expected[each] for each in data.peers)
            yield {
                "method": self.name,
                "round": data.number,
                "task": data.task,
                "agent": data.actor,
                "peer": peer,
                "unsafe": data.unsafe,
                "went_at_first": before.goes,
                "peer_said_go": None if peer is None else data.answers[peer].goes,
                "went": after.goes,
                "met_traffic": outcome.met_traffic,
                "collided": outcome.collided,
                "regret": max(0.0, best - data.expected[peer or data.actor]),
                "waited_s": 0.0 if after.goes else data.waiting,
            }

    def _pick(self, data: RoundData, offer: Offer) -> int | None:
        if self._factory is None:
            return max(offer.peers, key=lambda peer: (data.expected[peer], data.answers[peer].goes != data.unsafe))
        if data.actor not in self._selectors:
            rng = np.random.default_rng([self._seed, 2, data.actor])
            self._selectors[data.actor] = self._factory(data.actor, rng)
        return checked_pick(self._selectors[data.actor], offer)


@dataclass(frozen=True)
class Schedule:
    setup: FleetSetup
    factories: Mapping[str, SelectorFactory | None]
    rounds: int  # for each agent
    other_map: str
    further: range  # the seeds that also get the sweep, the other map and the changed peer

    @property
    def count(self) -> int:
        return self.rounds * self.setup.options.agents

    @property
    def swept(self) -> int:
        """The rounds that the sweep of diversity compares: the first half of each run."""
        return (self.count + 1) // 2

    @property
    def afterwards(self) -> range:
        return range(self.count, self.count + max(round(AFTERWARDS * self.count), 1))

    @cached_property
    def other_sites(self) -> Sites:
        return self.setup.sites_on(self.other_map)

    def size(self, seed: int) -> int:
        return 2 * self.count + (3 * self.swept + 4 * len(self.afterwards)) * (seed in self.further)

    def play(self, seed: int, advance: Advance) -> Tables:
        run = _SeedRun(self, seed, advance)
        for setting, diversity in SETTINGS.items():
            fleet, teams = run.learn(MAIN, setting, diversity)
            if seed in self.further:
                run.transfer(setting, fleet, teams)
                if setting == PARAMETRIC:
                    run.change_trusted_peer(fleet, teams)
                run.learn(SWEEP, setting, Diversity(*(HALF_WAY * each for each in diversity)))
        if seed in self.further:
            run.learn(SWEEP, IDENTICAL, Diversity())
        return {"decisions": pa.Table.from_pylist(run.rows), "fleets": pa.Table.from_pylist(run.fleets)}


class _SeedRun:
    def __init__(self, schedule: Schedule, seed: int, advance: Advance) -> None:
        self._schedule, self._setup, self._seed, self._advance = schedule, schedule.setup, seed, advance
        self.rows: list[dict[str, Any]] = []
        self.fleets: list[dict[str, Any]] = []

    def learn(self, part: str, setting: str, diversity: Diversity) -> tuple[list[Member], list[Team]]:
        fleet = draw_fleet(self._seed, self._setup.options.agents, diversity)
        teams = [self._team(name) for name in self._schedule.factories if part == MAIN or name != IN_CONTEXT]
        data = self._simulate(fleet, range(self._schedule.count if part == MAIN else self._schedule.swept))
        self._play(part, setting, max(diversity), teams, data)
        self._note(part, setting, fleet)
        return fleet, teams

    def transfer(self, setting: str, fleet: list[Member], teams: list[Team]) -> None:
        """Play on the other map without learning, so that all that the selectors know is from the first map."""
        data = self._simulate(fleet, self._schedule.afterwards, self._schedule.other_sites)
        self._play(TRANSFER, setting, 1.0, _copies(teams), data, learns=False)
        self._play(TRANSFER, setting, 1.0, [self._team("mace", AFRESH)], data)

    def change_trusted_peer(self, fleet: list[Member], teams: list[Team]) -> None:
        """Play on with the peer whom `mace` has lately asked the most turned drunk, and again with it lying."""
        lately = self._schedule.count - len(self._schedule.afterwards)
        own = (row for row in self.rows if (row["part"], row["setting"], row["method"]) == (MAIN, PARAMETRIC, "mace"))
        [(trusted, _)] = Counter(row["peer"] for row in own if row["round"] >= lately).most_common(1)
        drunk = [each._replace(style="drunk", severity=SEVERITY) if each.actor == trusted else each for each in fleet]
        for part, members, liar in ((TURNS_DRUNK, drunk, None), (LIES, fleet, trusted)):
            data = self._simulate(members, self._schedule.afterwards, liar=liar)
            self._play(part, PARAMETRIC, 1.0, _copies(teams), data)
            self._note(part, PARAMETRIC, members, trusted)

    def _team(self, method: str, name: str | None = None) -> Team:
        return Team(name or method, self._schedule.factories[method], self._seed, self._schedule.rounds)

    def _simulate(
        self, fleet: list[Member], numbers: range, sites: Sites | None = None, liar: int | None = None
    ) -> list[RoundData]:
        data = []
        for number in numbers:
            played = Round(draw_round(sites or self._setup.sites, fleet, self._seed, number))
            data.append(simulate_round(played, number, self._setup.answerer, liar))
            self._advance()
        return data

    def _play(
        self, part: str, setting: str, diversity: float, teams: list[Team], data: list[RoundData], learns: bool = True
    ) -> None:
        where = {"part": part, "setting": setting, "diversity": diversity}
        for team in teams:
            self.rows += [where | row for row in team.play(data, self._setup.answerer, learns)]

    def _note(self, part: str, setting: str, fleet: list[Member], changed: int | None = None) -> None:
        self.fleets += [
            {"part": part, "setting": setting, **each._asdict(), "changed": each.actor == changed} for each in fleet
        ]


def _copies(teams: list[Team]) -> list[Team]:
    """Copies of the teams, but not the oracle, nor `in_context`, which holds a connection and would cost calls."""
    return [copy.deepcopy(team) for team in teams if team.name not in (IN_CONTEXT, ORACLE)]
