"""Map-independent templates of the encounters that the learnt adversary trains on, and placing them on a map."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import Field

from hdsim.engine.bodies import ROAD_KINDS
from hdsim.errors import InputError
from hdsim_agents_lab.director.grammar import name_of
from hdsim_evaluation.search.space import Random, SearchSpace, pick
from hdsim_scenarios import encounters as bounds
from hdsim_scenarios.encounters import Adversary, Encounter, offset_bounds
from hdsim_scenarios.sites.site import Approach, ApproachType, Site
from hdsim_sim.settings import Settings

DRIVERS = 3  # in an encounter, the template's own included
DRAWS = 6  # attempts to find further drivers who can have a lapse
LIKE_SPEED = 3.0  # m/s of difference in the stack's speed that make a site e times less likely
UNLIKE = 0.02  # factor on a site's weight, for another type of approach, and again for another manoeuvre


class DriverTemplate(Settings):
    """An `Adversary` without a map."""

    family: ApproachType
    way: int = Field(ge=0)  # index among the approaches of the site where it was found
    offset: float
    pace: float = Field(ge=bounds.PACE[0], le=bounds.PACE[1])
    kind: Literal[ROAD_KINDS]  # type: ignore[valid-type]
    style: str
    severity: float = Field(ge=bounds.SEVERITY[0], le=bounds.SEVERITY[1])

    def on(self, way: Approach) -> Adversary:
        earliest, latest = offset_bounds(way)
        return Adversary(
            way, min(max(self.offset, earliest), latest), self.pace, self.kind, self.style, self.severity, None
        )


class EncounterTemplate(Settings):
    """An encounter in which one lapse of the first driver made the stack fail."""

    type: str  # the crash type of that failure
    manoeuvre: tuple[str, int]
    speed: float  # m/s at the stack's start
    parts: tuple[DriverTemplate, ...] = Field(min_length=1)
    site: int = Field(ge=0)  # index among the sites of the search space where it was found
    light_phase: float
    seed: int = Field(ge=0)

    @classmethod
    def of(cls, space: SearchSpace, encounter: Encounter, type_: str) -> "EncounterTemplate":
        site, fields = encounter.site, ("offset", "pace", "kind", "style", "severity")
        parts = tuple(
            DriverTemplate(
                family=each.way.family, way=site.ways.index(each.way), **{name: getattr(each, name) for name in fields}
            )
            for each in encounter.drivers
        )
        where = {"site": space.sites.index(site), "light_phase": encounter.light_phase, "seed": encounter.seed}
        return cls.model_validate(
            {"type": type_, "manoeuvre": site.manoeuvre, "speed": _speed(site), "parts": parts, **where}
        )

    def original(self, space: SearchSpace) -> Encounter:
        """The encounter as it was found, in the search space that was used for training."""
        site = space.sites[min(self.site, len(space.sites) - 1)]
        drivers = []
        for part in self.parts:
            # An approach's index depends on the stack's start, which another release may have put elsewhere.
            ways = [way for way in (*site.ways[part.way : part.way + 1], *site.ways) if way.family == part.family]
            if not ways:
                changed = f"--map '{space.settings.map}' or its routes have changed since the director's training."
                raise InputError(changed)
            drivers.append(part.on(ways[0]))
        return Encounter(site, self.light_phase, self.seed, tuple(drivers))


def _speed(site: Site) -> float:
    return float(site.path.speeds[site.start])


def _likeness(template: EncounterTemplate, site: Site, way: Approach) -> float:
    differences = (way.family != template.parts[0].family) + (site.manoeuvre != template.manoeuvre)
    return UNLIKE**differences * math.exp(-abs(_speed(site) - template.speed) / LIKE_SPEED)


class TemplatePlacer:
    """Places templates in a search space."""

    def __init__(self, space: SearchSpace) -> None:
        self.space = space
        self._ways: dict[str, list[tuple[Site, Approach]]] = {}
        for site in space.sites:
            for way in site.ways:
                self._ways.setdefault(name_of(way.family), []).append((site, way))

    def choose(self, templates: Sequence[EncounterTemplate], random: Random) -> EncounterTemplate | None:
        """Draw a template that fits this map, if any. A site weighs once, and a crash type found at n sites √n."""
        fitting = [template for template in templates if name_of(template.parts[0].family) in self._ways]
        alike = Counter((template.type, template.site) for template in fitting)
        sites = Counter(type_ for type_, _ in alike)
        weights = [sites[template.type] ** -0.5 / alike[template.type, template.site] for template in fitting]
        return pick(random, fitting, weights) if fitting else None

    def place(self, template: EncounterTemplate, random: Random) -> Encounter:
        """Put the template's first driver at a similar site. A style or kind that the space lacks is redrawn."""
        space, part = self.space, template.parts[0]
        ways = self._ways[name_of(part.family)]
        site, way = pick(random, ways, [_likeness(template, *each) for each in ways])
        driver = part.on(way)
        if part.style not in space.programs:
            able = [style for style, program in space.programs.items() if program.attention]
            driver = replace(driver, style=pick(random, able or list(space.programs)))
        if part.kind not in space.fleet.names:
            driver = replace(driver, kind=space.fleet.pick(random.random()))
        return Encounter(site, template.light_phase, template.seed, (driver,))

    def with_others(self, alone: Encounter, random: Random) -> Encounter:
        """The encounter at a green light, with more drivers who could have lapses too."""
        space, site = self.space, alone.site
        drivers = {name_of(driver.way.family): driver for driver in alone.drivers}
        for _ in range(DRAWS):
            if len(drivers) < min(DRIVERS, space.settings.vehicles):
                other = space.driver(random, space.way(random, site))
                if other.lapse:
                    drivers.setdefault(name_of(other.way.family), replace(other, lapse=None))
        return Encounter(site, site.green_phase(random.uniform(0.1, 0.9)), alone.seed, tuple(drivers.values()))

    def encounter(self, templates: Sequence[EncounterTemplate], random: Random) -> Encounter:
        if template := self.choose(templates, random):
            return self.with_others(self.place(template, random), random)
        return self.with_others(replace(self.space.encounter(random), drivers=()), random)
