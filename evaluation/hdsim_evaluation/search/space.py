"""The search space of encounters: uniform draws from it, and mutations that stay within its bounds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np

from hdsim.roads.footways.tables import STREET_LIMIT
from hdsim.roads.tables import STOP_SIGN, YIELD_SIGN
from hdsim.routes.route import Route
from hdsim_drivers.controller.navigation import CYCLING_LIMIT
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.library import NORMAL
from hdsim_drivers.styles.mix import Mix
from hdsim_scenarios import encounters as bounds
from hdsim_scenarios.encounters import (
    LAPSE_SECONDS,
    LAPSES,
    Adversary,
    Encounter,
    PlannedLapse,
    encounter_spec,
    offset_bounds,
    staged,
)
from hdsim_scenarios.hazards.meetings import MEETINGS, MOTORS, VEHICLES, Slot
from hdsim_scenarios.hazards.stage import ON_FOOT, PARKED, NoRoom, ScriptedHazard, Stage
from hdsim_scenarios.sites.finder import Location
from hdsim_scenarios.sites.site import Approach, Site
from hdsim_scenarios.spells import spells_of
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec

Random = np.random.Generator
Item = TypeVar("Item")

SEARCH_TRAFFIC = "search"  # what an encounter has in place of a mix
# What a search has, where it differs from a run, unless a flag is given. With no weather, it varies that.
SEARCH_DEFAULTS: dict[str, Any] = {"fleet": "urban", "pedestrians": 5, "parked": 6, "weather": None}
FINEST = 0.2  # s between two offsets, below which there is nothing to find between them
OVERSHOOT = 0.25  # s by which a retiming step goes past the measured margin
LONGEST_STEP = 0.8  # s of one retiming step; most of a long margin comes from one of the two giving way
SCRIPTED_SHARE = 2 / 3  # of uniform draws that have a scripted hazard
ROADSIDE_SHARE = 1 / 3  # of those, that have parked cars and people along the road
DRAWS = 12  # attempts at a hazard that fits
# The kind of meeting with a driver, by its role.
DRIVER_MEETINGS = {
    **{role: f"driver_{role}" for role in ("ahead", "behind", "beside", "merging", "oncoming")},
    **dict.fromkeys(("from_left", "from_right"), "driver_across"),
}
JUNCTIONS = ("open road", "lights", "stop sign", "give-way sign", "no sign", "roundabout")


def pick(random: Random, items: Sequence[Item], weights: Sequence[float] | None = None) -> Item:
    chances = None if weights is None else np.divide(weights, sum(weights))
    return items[random.choice(len(items), p=chances)]


def meeting_of(encounter: Encounter) -> str:
    return encounter.hazard.meeting if encounter.hazard else DRIVER_MEETINGS[encounter.drivers[0].way.family.role]


@lru_cache(maxsize=4096)
def junction_at(site: Site) -> str:
    """One of JUNCTIONS: what governs the stack's way through a site."""
    if site.manoeuvre[0] != "junction":
        return "lights" if site.manoeuvre[0] == "lights" else "open road"
    if (entry := Location(site.road_map, site.lane)).enters_roundabout:
        return "roundabout"
    return {STOP_SIGN: "stop sign", YIELD_SIGN: "give-way sign"}.get(entry.control, "no sign")


def light_of(encounter: Encounter) -> str | None:
    """The colour of the stack's light when the stack is due there. None if the site has no light."""
    site = encounter.site
    if site.signal < 0:
        return None
    if encounter.hazard:
        return "red" if MEETINGS[encounter.hazard.meeting].is_at_red else "green"
    signal = site.road_map.roads.signals[site.signal]
    after_green = encounter.light_phase * signal["cycle"] - signal["green"]
    return "green" if after_green < 0.0 else "amber" if after_green < signal["amber"] else "red"


@dataclass(frozen=True)
class SearchSpace:
    sites: Sequence[Site]
    styles: Mix
    programs: Mapping[str, Program]  # of each of the styles
    fleet: Mix
    settings: EpisodeSettings  # its `vehicles`, `pedestrians` and `parked` are the most in an encounter
    maps: Mapping[Route, str] = field(default_factory=dict)  # of the sites' routes, where it is not the settings' map
    weathers: Sequence[str] = ()  # to draw from, in place of the settings' weather
    is_whole: bool = False  # it has scripted hazards and spells, and not only drivers with lapses of attention

    def spec(self, encounter: Encounter) -> EpisodeSpec:
        source = self.maps.get(encounter.site.route, self.settings.map)
        return encounter_spec(encounter, self.settings, self.programs).with_settings(map=source, traffic=SEARCH_TRAFFIC)

    def stage(self, encounter: Encounter) -> Stage | None:
        """None if the encounter's hazard does not fit."""
        try:
            return staged(encounter, self.settings)
        except NoRoom:
            return None

    def allowed(self, users: Sequence[str]) -> list[str]:
        """Those kinds of road user that the flags allow."""
        flags = dict.fromkeys(ON_FOOT, self.settings.pedestrians) | {PARKED: self.settings.parked}
        return [user for user in users if (user in self.fleet.names if user in VEHICLES else flags.get(user, 1))]

    def users_at(self, meeting: str, site: Site) -> list[str]:
        limit = site.path.road_map.roads.points["limit"][site.path.rows[site.focus]]
        barred = ["cyclist"] * int(limit > CYCLING_LIMIT) + ["child"] * int(limit > STREET_LIMIT)
        return [user for user in self.allowed(MEETINGS[meeting].users) if user not in barred]

    def has_users(self, meeting: str) -> bool:
        """Whether the flags allow the road users that a kind of scripted meeting needs."""
        users, seconds = MEETINGS[meeting].users, MEETINGS[meeting].seconds
        is_paired = self.allowed(seconds) and self.settings.vehicles > (users[0] in VEHICLES)
        return bool(self.allowed(users) and (is_paired or not seconds))

    @cached_property
    def slots(self) -> dict[str, list[tuple[Site, Slot]]]:
        """For each kind of scripted meeting that fits anywhere, the places at which it may."""
        random, found = np.random.default_rng(0), {}
        for name in filter(self.has_users, MEETINGS) if self.is_whole else ():
            slots = [
                (site, slot) for site in self.sites if self.users_at(name, site) for slot in MEETINGS[name].slots(site)
            ]
            tries = (
                Encounter(site, 0.0, 0, (), self.hazard(random, name, site, slot))
                for _ in range(max(DRAWS * DRAWS // max(len(slots), 1), 1))
                for site, slot in slots
            )
            if any(map(self.stage, tries)):
                found[name] = slots
        return found

    def encounter(self, random: Random) -> Encounter:
        """A uniform draw. Each kind of scripted meeting is as likely as any other, however many places it has."""
        weather = pick(random, self.weathers) if self.weathers else None
        if self.slots and random.random() < SCRIPTED_SHARE:
            meeting = pick(random, list(self.slots))
            for _ in range(DRAWS):
                site, slot = pick(random, self.slots[meeting])
                drivers, hazard = self.company(random, meeting, site), self.hazard(random, meeting, site, slot)
                encounter = Encounter(site, 0.0, self.seed(random), drivers, hazard, weather)
                encounter = self.with_roadside(encounter) if random.random() < ROADSIDE_SHARE else encounter
                if self.stage(encounter):
                    return encounter
        site = pick(random, self.sites)
        drivers = tuple(self.driver(random, self.way(random, site)) for _ in range(self.settings.vehicles))
        return Encounter(site, random.uniform(*bounds.LIGHT_PHASE), self.seed(random), drivers, weather=weather)

    def hazard(self, random: Random, meeting: str, site: Site, slot: Slot) -> ScriptedHazard:
        user = self._road_user(random, self.users_at(meeting, site))
        second = self._road_user(random, self.allowed(MEETINGS[meeting].seconds or MOTORS) or [user])
        style = NORMAL if NORMAL in self.programs else self.styles.pick(random.random())
        urgency, pace, offset = random.random(), random.random(), random.uniform(-1.0, 1.0)
        return ScriptedHazard(meeting, user, *slot, urgency, pace, offset, second, style)

    def _road_user(self, random: Random, users: Sequence[str]) -> str:
        """Vehicles come in the fleet's shares. Any other kind is as likely as an average one of those."""
        shares = dict(zip(self.fleet.names, self.fleet.shares, strict=True))
        return pick(random, users, [shares.get(user, 1.0 / len(shares)) for user in users])

    def company(self, random: Random, meeting: str, site: Site) -> tuple[Adversary, ...]:
        """Drivers who join a scripted hazard: one or none in each role that cannot get in the way of its script."""
        roles = MEETINGS[meeting].company if site.manoeuvre[0] == "road" else ("behind",)
        ways = {way.family.role: way for way in site.ways if way.family.role in roles}
        room = self.settings.vehicles - MEETINGS[meeting].vehicles
        return tuple(self.driver(random, way) for way in ways.values() if random.random() < 0.5)[: max(room, 0)]

    def with_roadside(self, encounter: Encounter) -> Encounter:
        """The encounter with as many parked cars and people along its road as the flags leave, beside its hazard."""
        user, meeting = (encounter.hazard.user, encounter.hazard.meeting) if encounter.hazard else ("", "")
        parked = self.settings.parked - (user == PARKED or meeting == "steps_out")
        parked *= meeting != "along_the_kerb"  # they would stand in the cyclist's way
        return replace(encounter, parked=max(parked, 0), people=max(self.settings.pedestrians - (user in ON_FOOT), 0))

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

    def lapses_of(self, style: str) -> list[tuple[str, bool]]:
        """The kinds of lapse that a style can have, each with whether it is a spell."""
        program = self.programs[style]
        spells = [(kind, True) for kind in spells_of(program) if self.is_whole]
        return [(kind, False) for kind in LAPSES if program.attention] + spells

    def lapse(self, random: Random, style: str) -> PlannedLapse | None:
        if not (options := self.lapses_of(style)):
            return None
        kind, is_spell = pick(random, options)
        return PlannedLapse(kind, random.uniform(*bounds.LAPSE_END), random.uniform(*LAPSE_SECONDS[kind]), is_spell)


class RandomSearch:
    """Random search. A search that learns overrides `propose` and `learn`."""

    def __init__(self, space: SearchSpace, random: Random) -> None:
        self.space, self.random = space, random

    def batch_size(self, usual: int) -> int:
        """How many encounters to propose before it learns again."""
        return usual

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
        duration = _within(lapse.duration + random.normal(0.0, 0.4), LAPSE_SECONDS[lapse.kind])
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


def with_urgency(encounter: Encounter, urgency: float) -> Encounter:
    """The same encounter, with more or less time or room for the stack."""
    assert encounter.hazard is not None
    return replace(encounter, hazard=replace(encounter.hazard, urgency=round(_within(urgency, (0.0, 1.0)), 3)))


def varied(random: Random, encounter: Encounter) -> Encounter:
    """Small changes to a scripted hazard's speed and timing."""
    hazard = encounter.hazard
    assert hazard is not None
    pace = _within(hazard.pace + random.normal(0.05, 0.15), (0.0, 1.0))
    offset = _within(hazard.offset + random.normal(0.0, 0.4), (-1.0, 1.0))
    return replace(encounter, hazard=replace(hazard, pace=pace, offset=offset))
