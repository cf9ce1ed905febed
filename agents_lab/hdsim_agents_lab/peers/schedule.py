"""One seed of `hdsim lab explore`: the two settings, the sweep of diversity, and what follows the learning."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from hdsim_agents_lab.peers.bandits import IN_CONTEXT, ORACLE
from hdsim_agents_lab.peers.play import Factory, Facts, Team, establish
from hdsim_agents_lab.v2v.fleet_setup import Advance, FleetSetup
from hdsim_agents_lab.v2v.tables import Tables
from hdsim_agents_lab.v2v.task.fleet import SETTINGS, SEVERITY, Diversity, Member, draw_fleet, draw_situation
from hdsim_agents_lab.v2v.task.rounds import Round
from hdsim_agents_lab.v2v.task.survey import Site

MAIN, SWEEP, TRANSFER, TURNS_DRUNK, LIES = "main", "sweep", "transfer", "turns_drunk", "lies"
PARAMETRIC, IDENTICAL = "parametric", "identical"
HALF_WAY = 0.5  # the diversity between none and all
AFTERWARDS = 0.2  # rounds on the other map, and after a peer has changed, as a share of those before
AFRESH = "mace_afresh"  # on the other map: one that has learnt nothing yet

Sites = Mapping[str, Sequence[Site]]


@dataclass(frozen=True)
class Schedule:
    setup: FleetSetup
    factories: Mapping[str, Factory | None]
    rounds: int  # for each agent
    other_map: str
    further: range  # the seeds that also get the sweep and what follows

    @property
    def count(self) -> int:
        return self.rounds * self.setup.options.agents

    @property
    def swept(self) -> int:
        """The sweep compares the first half of each run."""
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
        run = _Run(self, seed, advance)
        for setting, diversity in SETTINGS.items():
            fleet, teams = run.learn(MAIN, setting, diversity)
            if seed in self.further:
                run.transfer(setting, fleet, teams)
                if setting == PARAMETRIC:
                    run.betray(fleet, teams)
                run.learn(SWEEP, setting, Diversity(*(HALF_WAY * each for each in diversity)))
        if seed in self.further:
            run.learn(SWEEP, IDENTICAL, Diversity())
        return {"decisions": pa.Table.from_pylist(run.rows), "fleets": pa.Table.from_pylist(run.fleets)}


class _Run:
    def __init__(self, schedule: Schedule, seed: int, advance: Advance) -> None:
        self._schedule, self._setup, self._seed, self._advance = schedule, schedule.setup, seed, advance
        self.rows: list[dict[str, Any]] = []
        self.fleets: list[dict[str, Any]] = []

    def learn(self, part: str, setting: str, diversity: Diversity) -> tuple[list[Member], list[Team]]:
        fleet = draw_fleet(self._seed, self._setup.options.agents, diversity)
        teams = [self._team(name) for name in self._schedule.factories if part == MAIN or name != IN_CONTEXT]
        facts = self._facts(fleet, range(self._schedule.count if part == MAIN else self._schedule.swept))
        self._play(part, setting, max(diversity), teams, facts)
        self._note(part, setting, fleet)
        return fleet, teams

    def transfer(self, setting: str, fleet: list[Member], teams: list[Team]) -> None:
        """Nobody learns any more, so all that they know is from the first map."""
        facts = self._facts(fleet, self._schedule.afterwards, self._schedule.other_sites)
        self._play(TRANSFER, setting, 1.0, _copies(teams), facts, learns=False)
        self._play(TRANSFER, setting, 1.0, [self._team("mace", AFRESH)], facts)

    def betray(self, fleet: list[Member], teams: list[Team]) -> None:
        """The peer whom `mace` has lately asked the most turns drunk; or else it starts to lie."""
        lately = self._schedule.count - len(self._schedule.afterwards)
        own = (row for row in self.rows if (row["part"], row["setting"], row["method"]) == (MAIN, PARAMETRIC, "mace"))
        [(trusted, _)] = Counter(row["peer"] for row in own if row["round"] >= lately).most_common(1)
        drunk = [each._replace(style="drunk", severity=SEVERITY) if each.actor == trusted else each for each in fleet]
        for part, members, liar in ((TURNS_DRUNK, drunk, None), (LIES, fleet, trusted)):
            self._play(
                part, PARAMETRIC, 1.0, _copies(teams), self._facts(members, self._schedule.afterwards, liar=liar)
            )
            self._note(part, PARAMETRIC, members, trusted)

    def _team(self, method: str, name: str | None = None) -> Team:
        return Team(name or method, self._schedule.factories[method], self._seed, self._schedule.rounds)

    def _facts(
        self, fleet: list[Member], numbers: range, sites: Sites | None = None, liar: int | None = None
    ) -> list[Facts]:
        facts = []
        for number in numbers:
            played = Round(draw_situation(sites or self._setup.sites, fleet, self._seed, number))
            facts.append(establish(played, number, self._setup.answerer, liar))
            self._advance()
        return facts

    def _play(
        self, part: str, setting: str, diversity: float, teams: list[Team], facts: list[Facts], learns: bool = True
    ) -> None:
        where = {"part": part, "setting": setting, "diversity": diversity}
        for team in teams:
            self.rows += [where | row for row in team.play(facts, self._setup.answerer, learns)]

    def _note(self, part: str, setting: str, fleet: list[Member], changed: int | None = None) -> None:
        self.fleets += [
            {"part": part, "setting": setting, **each._asdict(), "changed": each.actor == changed} for each in fleet
        ]


def _copies(teams: list[Team]) -> list[Team]:
    """A model's selector stays behind: it holds a connection, and would cost calls."""
    return [copy.deepcopy(team) for team in teams if team.name not in (IN_CONTEXT, ORACLE)]
