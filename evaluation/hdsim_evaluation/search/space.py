"""The space that every method of search shares, and uniform draws from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from hdsim.routes.route import Route
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.mix import Mix
from hdsim_scenarios.encounters import encounter as bounds
from hdsim_scenarios.encounters.encounter import LAPSES, Driver, Encounter, PlannedLapse, offset_bounds
from hdsim_scenarios.encounters.initial_state import encounter_spec
from hdsim_scenarios.encounters.sites import Site, Way
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec

Random = np.random.Generator
Item = TypeVar("Item")


def pick(random: Random, items: Sequence[Item], weights: Sequence[float] | None = None) -> Item:
    chances = None if weights is None else np.divide(weights, sum(weights))
    return items[random.choice(len(items), p=chances)]


SEARCH_TRAFFIC = "search"  # what an encounter has in place of a mix


@dataclass(frozen=True)
class Space:
    sites: Sequence[Site]
    styles: Mix
    programs: Mapping[str, Program]  # of each of the styles
    fleet: Mix
    settings: EpisodeSettings  # its `vehicles` is the most drivers in an encounter
    maps: Mapping[Route, str] = field(default_factory=dict)  # of the sites' routes, where it is not the settings' map

    def spec(self, encounter: Encounter) -> EpisodeSpec:
        source = self.maps.get(encounter.site.route, self.settings.map)
        return encounter_spec(encounter, self.settings, self.programs).with_settings(map=source, traffic=SEARCH_TRAFFIC)

    def encounter(self, random: Random, site: Site | None = None) -> Encounter:
        site = site or pick(random, self.sites)
        drivers = tuple(self.driver(random, self.way(random, site)) for _ in range(self.settings.vehicles))
        return Encounter(site, random.uniform(*bounds.LIGHT_PHASE), self.seed(random), drivers)

    def seed(self, random: Random) -> int:
        return int(random.integers(2**31))

    def way(self, random: Random, site: Site) -> Way:
        """Each role is as likely as any other, however many lanes it can take."""
        role = pick(random, sorted({way.family.role for way in site.ways}))
        return pick(random, [way for way in site.ways if way.family.role == role])

    def driver(self, random: Random, way: Way) -> Driver:
        style = self.styles.pick(random.random())
        return Driver(
            way=way,
            offset=random.uniform(*offset_bounds(way)),
            pace=random.uniform(*bounds.PACE),
            kind=self.fleet.pick(random.random()),
            style=style,
            severity=random.uniform(*bounds.SEVERITY),
            lapse=self.lapse(random, style),
        )

    def lapse(self, random: Random, style: str) -> PlannedLapse | None:
        if not self.programs[style].attention:
            return None
        kind = pick(random, list(LAPSES))
        return PlannedLapse(kind, random.uniform(*bounds.LAPSE_END), random.uniform(*LAPSES[kind][1]))


class RandomSearch:
    """Uniform draws. A method that learns overrides `propose` and `learn`."""

    def __init__(self, space: Space, random: Random) -> None:
        self.space, self.random = space, random

    def propose(self, count: int) -> list[Encounter]:
        return [self.space.encounter(self.random) for _ in range(count)]

    def spec(self, encounter: Encounter) -> EpisodeSpec:
        return self.space.spec(encounter)

    def learn(self, findings: Sequence[Mapping[str, Any]]) -> None:
        """Be told the findings of the encounters proposed last, in their order."""
