"""First guesses at drivers who endanger the stack: who comes by which way, when, and with which lapse."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from hdsim.roads.tables import LEFT, STRAIGHT
from hdsim_evaluation.search.space import Random, SearchSpace, pick
from hdsim_scenarios import encounters
from hdsim_scenarios.encounters import LAPSE_SECONDS, Adversary, PlannedLapse, speed_factor_of
from hdsim_scenarios.sites.site import ALONGSIDE, Approach, Site, admits

CYCLIST = "cyclist"
IN_THE_NEXT_LANE = ("beside", "merging")
IN_FRONT = -0.3  # s of offset, below which a driver in the next lane is ahead of the stack
DRIVER_DRAWS = 12
SCREENED = 0.3  # chance that a crossing driver gets a neighbour, behind whom it may be hidden
SHORT_GAP = (-2.0, -0.3)  # s of offset, for a driver who sees the stack and goes first all the same


class EncounterCategory(NamedTuple):
    """Who meets the stack, and how."""

    type: str  # the crash type that would follow
    role: str
    duty: str


def category_of(site: Site, way: Approach, kind: str, offset: float) -> EncounterCategory:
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
        return EncounterCategory(
            CYCLIST, "along" if duty == "none" else "across", "none" if duty != "has_priority" else duty
        )
    return EncounterCategory(type_, seen_as, duty)


def sites_by_category(space: SearchSpace) -> dict[EncounterCategory, list[tuple[Site, Approach]]]:
    """The sites and approaches at which each category of encounter can take place."""
    found = defaultdict(list)
    for site in space.sites:
        for way in site.ways:
            categories = {category_of(site, way, "car", offset) for offset in encounters.offset_bounds(way)}
            if CYCLIST in space.fleet.names and way.family.role != "behind" and admits(way, CYCLIST):
                categories.add(category_of(site, way, CYCLIST, 0.0))
            for category in categories:
                found[category].append((site, way))
    return dict(sorted(found.items()))


def _lapses_that_matter(category: EncounterCategory, site: Site, way: Approach) -> Sequence[str]:
    role, side, duty = way.family
    if category.type == "own_lane_change" or role == "behind":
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


def _timing(category: EncounterCategory, way: Approach) -> tuple[tuple[float, float], tuple[float, float]]:
    """The ranges of the offset, and of the end of the lapse."""
    if category.type == "own_lane_change":
        return (0.9, 1.7), (-4.0, -1.0)
    if way.family.role in IN_THE_NEXT_LANE:
        return (IN_FRONT, 0.8) if category.role == "abreast" else (-1.4, IN_FRONT), (-3.0, 1.5)
    return (encounters.offset_bounds(way), (-3.0, 1.5)) if way.family.role in ALONGSIDE else ((0.0, 2.0), (0.3, 1.5))


def adversarial_drivers(
    space: SearchSpace, random: Random, category: EncounterCategory, site: Site, way: Approach
) -> tuple[Adversary, ...]:
    """A first guess: a driver due at about the stack's time, with a long lapse just then, hasty unless in front."""
    draws = [space.driver(random, way) for _ in range(DRIVER_DRAWS)]
    sense = -1.0 if category.role == "in_front" else 1.0
    programs = [space.programs[each.style] for each in draws]
    driver = max(
        zip(draws, programs, strict=True), key=lambda pair: (bool(pair[1].attention), sense * speed_factor_of(pair[1]))
    )[0]
    (offsets, ends), name = _timing(category, way), pick(random, _lapses_that_matter(category, site, way))
    kinds = [CYCLIST] if category.type == CYCLIST else [each.kind for each in draws if each.kind != CYCLIST]
    driver = replace(
        driver,
        kind=pick(random, sorted(set(kinds))) if kinds else driver.kind,
        offset=random.uniform(*offsets),
        severity=random.uniform(1.0, encounters.SEVERITY[1]),
        pace=random.uniform(0.8, encounters.PACE[1]),
        lapse=PlannedLapse(name, random.uniform(*ends), LAPSE_SECONDS[name][1])
        if space.programs[driver.style].attention
        else None,
    )
    alike = [each for each in site.ways if each.family.role == way.family.role and each is not way]
    if way.family.role in ALONGSIDE or not alike or space.settings.vehicles < 2 or random.random() > SCREENED:
        return (driver,)
    return driver, replace(space.driver(random, pick(random, alike)), offset=random.uniform(-1.5, 0.5), lapse=None)


def with_own_lapse(
    space: SearchSpace, random: Random, category: EncounterCategory, site: Site, driver: Adversary
) -> Adversary | None:
    """The driver with a style that is drawn afresh, and a lapse or a spell of that style which matters here, if any."""
    way, style = driver.way, space.styles.pick(random.random())
    kinds = {*_lapses_that_matter(category, site, way)}
    kinds |= {"glance"} if way.family.duty == "other_phase" else set()
    kinds |= {"misjudge"} if way.family.duty == "yields" or way.family.role in ("behind", "merging") else set()
    if not (options := [(kind, is_spell) for kind, is_spell in space.lapses_of(style) if kind in kinds]):
        return None
    kind, is_spell = pick(random, [each for each in options if not each[1]] or options)
    lapse = PlannedLapse(kind, random.uniform(*_timing(category, way)[1]), LAPSE_SECONDS[kind][1], is_spell)
    if kind == "misjudge":
        offset = encounters.offset_bounds(way)[0] if way.family.role == "behind" else random.uniform(*SHORT_GAP)
        return replace(driver, style=style, offset=offset, lapse=replace(lapse, end=encounters.LAPSE_END[1]))
    return replace(driver, style=style, lapse=lapse)
