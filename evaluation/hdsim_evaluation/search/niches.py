"""The kinds of encounter that `evolve` keeps apart, and its first guess at each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from hdsim.roads.tables import LEFT, STRAIGHT
from hdsim_evaluation.search.space import Random, Space, pick
from hdsim_scenarios.encounters import encounter as bounds
from hdsim_scenarios.encounters.encounter import LAPSES, Driver, PlannedLapse, offset_bounds
from hdsim_scenarios.encounters.initial_state import admits, haste_of
from hdsim_scenarios.encounters.sites import ALONGSIDE, Site, Way

CYCLIST = "cyclist"
IN_THE_NEXT_LANE = ("beside", "merging")
IN_FRONT = -0.3  # s of offset, below which a driver in the next lane is ahead of the stack
DRAWS = 12
SCREENED = 0.3  # chance that a driver who comes across has a neighbour, behind whom it may be hidden


class Niche(NamedTuple):
    """Who meets the stack, and how."""

    type: str  # of the crash that would follow
    role: str
    duty: str


def niche_of(site: Site, way: Way, kind: str, offset: float) -> Niche:
    (role, side, duty), (where, own_side) = way.family, site.manoeuvre
    seen_as: str = "across" if role.startswith("from") else role
    if role in IN_THE_NEXT_LANE:
        seen_as = "in_front" if offset < IN_FRONT or kind == CYCLIST else "abreast"
        type_ = "own_lane_change" if (role, side, seen_as) == ("beside", site.lane_change, "abreast") else "cut_in"
    elif role == "oncoming":
        type_ = "oncoming" if where == "road" or side == own_side == STRAIGHT else "turn_across_path"
    else:
        type_ = {"ahead": "lead_braking", "behind": "struck_from_behind"}.get(role, "crossing_paths")
    if kind == CYCLIST:
        return Niche(CYCLIST, "along" if duty == "none" else "across", "none" if duty != "has_priority" else duty)
    return Niche(type_, seen_as, duty)


def settings_by_niche(space: Space) -> dict[Niche, list[tuple[Site, Way]]]:
    """Everywhere that each niche can be staged."""
    found = defaultdict(list)
    for site in space.sites:
        for way in site.ways:
            niches = {niche_of(site, way, "car", offset) for offset in offset_bounds(way)}
            if CYCLIST in space.fleet.names and way.family.role != "behind" and admits(way, CYCLIST):
                niches.add(niche_of(site, way, CYCLIST, 0.0))
            for niche in niches:
                found[niche].append((site, way))
    return dict(sorted(found.items()))


def _lapses_that_matter(niche: Niche, site: Site, way: Way) -> Sequence[str]:
    role, side, duty = way.family
    if niche.type == "own_lane_change" or role == "behind":
        return ("glance",)
    if role in IN_THE_NEXT_LANE:
        inwards = "drift_right" if side == LEFT else "drift_left"
        return (inwards, inwards, "overlook") if role == "merging" else (inwards,)
    if role == "ahead":
        return ("glance", "tunnel_vision")
    if duty == "other_phase" or (duty == "yields" and role != "oncoming"):
        return ("tunnel_vision",)
    inwards = "drift_right" if site.road_map.roads.lanes["kerb_side"][site.lane] == LEFT else "drift_left"
    return {"yields": (inwards, "overlook"), "has_priority": (inwards, "overlook", "glance")}.get(duty, (inwards,))


def _timing(niche: Niche, way: Way) -> tuple[tuple[float, float], tuple[float, float]]:
    """The ranges of the offset, and of the end of the lapse."""
    if niche.type == "own_lane_change":
        return (0.9, 1.7), (-4.0, -1.0)
    if way.family.role in IN_THE_NEXT_LANE:
        return (IN_FRONT, 0.8) if niche.role == "abreast" else (-1.4, IN_FRONT), (-3.0, 1.5)
    return (offset_bounds(way), (-3.0, 1.5)) if way.family.role in ALONGSIDE else ((0.0, 2.0), (0.3, 1.5))


def bold_drivers(space: Space, random: Random, niche: Niche, site: Site, way: Way) -> tuple[Driver, ...]:
    """One who is due at about the stack's time, with a long lapse just then, and hasty unless it is in front."""
    draws, sense = [space.driver(random, way) for _ in range(DRAWS)], -1.0 if niche.role == "in_front" else 1.0
    driver = max(draws, key=lambda each: (each.lapse is not None, sense * haste_of(space.programs[each.style])))
    (offsets, ends), name = _timing(niche, way), pick(random, _lapses_that_matter(niche, site, way))
    kinds = [CYCLIST] if niche.type == CYCLIST else [each.kind for each in draws if each.kind != CYCLIST]
    driver = replace(
        driver,
        kind=pick(random, sorted(set(kinds))) if kinds else driver.kind,
        offset=random.uniform(*offsets),
        severity=random.uniform(1.0, bounds.SEVERITY[1]),
        pace=random.uniform(0.8, bounds.PACE[1]),
        lapse=driver.lapse and PlannedLapse(name, random.uniform(*ends), LAPSES[name][1][1]),
    )
    alike = [each for each in site.ways if each.family.role == way.family.role and each is not way]
    if way.family.role in ALONGSIDE or not alike or space.settings.vehicles < 2 or random.random() > SCREENED:
        return (driver,)
    return driver, replace(space.driver(random, pick(random, alike)), offset=random.uniform(-1.5, 0.5), lapse=None)
