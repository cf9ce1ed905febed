"""The search space of encounters: uniform draws from it, and mutations that stay within its bounds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from hdsim.routes.route import Route
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.mix import Mix
from hdsim_scenarios import encounters as bounds
from hdsim_scenarios.encounters import LAPSES, Adversary, Encounter, PlannedLapse, encounter_spec, offset_bounds
from hdsim_scenarios.sites.site import Approach, Site
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec

Random = np.random.Generator
Item = TypeVar("Item")

SEARCH_TRAFFIC = "search"  # what an encounter has in place of a mix
FINEST = 0.2  # s between two offsets, below which there is nothing to find between them
OVERSHOOT = 0.25  # s by which a retiming step goes past the measured margin
LONGEST_STEP = 0.8  # s of one retiming step; most of a long margin comes from one of the two giving way
_MIRRORED = {"drift_left": "drift_right", "drift_right": "drift_left"}


def pick(random: Random, items: Sequence[Item], weights: Sequence[float] | None = None) -> Item:
    chances = None if weights is None else np.divide(weights, sum(weights))
    return items[random.choice(len(items), p=chances)]


@dataclass(frozen=True)
class SearchSpace:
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

    def way(self, random: Random, site: Site) -> Approach:
        """Draw an approach. Each role is as likely as any other, however many lanes it can take."""
        role = pick(random, sorted({way.family.role for way in site.ways}))
        return pick(random, [way for way in site.ways if way.family.role == role])

    def driver(self, random: Random, way: Approach) -> Adversary:
        style = self.styles.pick(random.random())
        return Adversary(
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
    """Random search. A search that learns overrides `propose` and `learn`."""

    def __init__(self, space: SearchSpace, random: Random) -> None:
        self.space, self.random = space, random

    def propose(self, count: int) -> list[Encounter]:
        return [self.space.encounter(self.random) for _ in range(count)]

    def spec(self, encounter: Encounter) -> EpisodeSpec:
        return self.space.spec(encounter)

    def learn(self, findings: Sequence[Mapping[str, Any]]) -> None:
        """Be told the findings of the encounters proposed last, in their order."""


def _within(value: float, limits: tuple[float, float]) -> float:
    return min(max(value, limits[0]), limits[1])


def _with(encounter: Encounter, number: int, driver: Adversary) -> Encounter:
    return replace(encounter, drivers=(*encounter.drivers[:number], driver, *encounter.drivers[number + 1 :]))


def retimed(
    encounter: Encounter, number: int, pet: float | None, ahead_at: float, behind_at: float
) -> Encounter | None:
    """Shift a driver's timing towards that at which neither passes first. None if there is no step to take."""
    driver = encounter.drivers[number]
    if pet is None or behind_at - ahead_at < FINEST or driver.way.family.role in ("ahead", "behind"):
        return None
    if math.isfinite(behind_at - ahead_at):
        offset = 0.5 * (ahead_at + behind_at)
    else:
        offset = driver.offset - math.copysign(min(abs(pet) + OVERSHOOT, LONGEST_STEP), pet)
    offset = _within(offset, offset_bounds(driver.way))
    return _with(encounter, number, replace(driver, offset=offset)) if abs(offset - driver.offset) > 0.05 else None


def mutated(space: SearchSpace, random: Random, encounter: Encounter, number: int) -> Encounter:
    """Small changes to one driver, and now and then another vehicle, another seed or one more bystander."""
    driver = encounter.drivers[number]
    lapse, fresh = driver.lapse, space.driver(random, driver.way)
    if lapse:
        duration = _within(lapse.duration + random.normal(0.0, 0.4), LAPSES[lapse.kind][1])
        lapse = replace(lapse, end=_within(lapse.end + random.normal(0.0, 0.6), bounds.LAPSE_END), duration=duration)
    driver = replace(
        driver,
        offset=_within(driver.offset + random.normal(-0.1, 0.25), offset_bounds(driver.way)),
        pace=_within(driver.pace + random.normal(0.0, 0.05), bounds.PACE),
        severity=_within(driver.severity + random.normal(0.05, 0.15), bounds.SEVERITY),
        kind=fresh.kind if random.random() < 0.2 and "cyclist" not in (fresh.kind, driver.kind) else driver.kind,
        lapse=lapse,
    )
    encounter = _with(encounter, number, driver)
    if random.random() < 0.25:
        encounter = replace(encounter, seed=space.seed(random))
    if random.random() < 0.25 and len(encounter.drivers) < space.settings.vehicles:
        bystander = space.driver(random, space.way(random, encounter.site))
        encounter = replace(encounter, drivers=(*encounter.drivers, bystander))
    return encounter


def transplanted(encounter: Encounter, number: int, site: Site, way: Approach) -> Encounter:
    """The encounter at another site: one driver first, on the given way, and each other on a way like its own."""
    drivers = []
    for place, driver in sorted(enumerate(encounter.drivers), key=lambda pair: pair[0] != number):
        alike = way if place == number else next((each for each in site.ways if each.family == driver.way.family), None)
        if alike:
            lapse = driver.lapse
            if lapse and alike.family.role in ("beside", "merging") and alike.family.side != driver.way.family.side:
                lapse = replace(lapse, kind=_MIRRORED.get(lapse.kind, lapse.kind))
            drivers.append(replace(driver, way=alike, lapse=lapse))
    return replace(encounter, site=site, drivers=tuple(drivers))
