"""New encounters from old, always within the bounds of the space."""

import math
from dataclasses import replace

from hdsim_evaluation.search.space import Random, Space
from hdsim_scenarios.encounters import encounter as bounds
from hdsim_scenarios.encounters.encounter import LAPSES, Driver, Encounter, offset_bounds
from hdsim_scenarios.encounters.sites import Site, Way

FINEST = 0.2  # s between two offsets, below which there is nothing to find between them
OVERSHOOT = 0.25  # s
LONGEST_STEP = 0.8  # s; most of a long margin comes from one of the two giving way


def _within(value: float, limits: tuple[float, float]) -> float:
    return min(max(value, limits[0]), limits[1])


def _with(encounter: Encounter, number: int, driver: Driver) -> Encounter:
    return replace(encounter, drivers=(*encounter.drivers[:number], driver, *encounter.drivers[number + 1 :]))


def retimed(
    encounter: Encounter, number: int, pet: float | None, ahead_at: float, behind_at: float
) -> Encounter | None:
    """A step towards the offset at which neither passes first. None if there is no step to take."""
    driver = encounter.drivers[number]
    if pet is None or behind_at - ahead_at < FINEST or driver.way.family.role in ("ahead", "behind"):
        return None
    if math.isfinite(behind_at - ahead_at):
        offset = 0.5 * (ahead_at + behind_at)
    else:
        offset = driver.offset - math.copysign(min(abs(pet) + OVERSHOOT, LONGEST_STEP), pet)
    offset = _within(offset, offset_bounds(driver.way))
    return _with(encounter, number, replace(driver, offset=offset)) if abs(offset - driver.offset) > 0.05 else None


def mutated(space: Space, random: Random, encounter: Encounter, number: int) -> Encounter:
    """Small changes to one driver, and now and then another vehicle, other dice or other company."""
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
        company = space.driver(random, space.way(random, encounter.site))
        encounter = replace(encounter, drivers=(*encounter.drivers, company))
    return encounter


def transplanted(encounter: Encounter, number: int, site: Site, way: Way) -> Encounter:
    """At another site, with one driver first and on the given way, and each of the others on a way like its own."""
    drivers = []
    for place, driver in sorted(enumerate(encounter.drivers), key=lambda pair: pair[0] != number):
        alike = way if place == number else next((each for each in site.ways if each.family == driver.way.family), None)
        if alike:
            lapse = driver.lapse
            if lapse and alike.family.role in ("beside", "merging") and alike.family.side != driver.way.family.side:
                lapse = replace(lapse, kind=_MIRRORED.get(lapse.kind, lapse.kind))
            drivers.append(replace(driver, way=alike, lapse=lapse))
    return replace(encounter, site=site, drivers=tuple(drivers))


_MIRRORED = {"drift_left": "drift_right", "drift_right": "drift_left"}
