"""MAP-Elites, a quality-diversity search for encounters that the stack fails: `--search evolve`.

The archive has a cell for each category of encounter and place, holding the one that came nearest to a failure there.
An episode either refines a promising cell or opens a new one. A cell is closed once its type has failed at its place.
"""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.metrics.margins import pose_margins
from hdsim.metrics.tracks import COLUMNS, poses_of
from hdsim.recording.files import TRAJECTORIES_FILE
from hdsim.recording.parquet import to_numpy
from hdsim.roads.tables import LEFT, STRAIGHT
from hdsim_evaluation.metrics.near_misses import CROSSING
from hdsim_evaluation.search.space import Random, RandomSearch, SearchSpace, mutated, pick, retimed, transplanted
from hdsim_scenarios import encounters
from hdsim_scenarios import encounters as bounds
from hdsim_scenarios.encounters import LAPSES, Adversary, Encounter, PlannedLapse, speed_factor_of
from hdsim_scenarios.sites.site import ALONGSIDE, Approach, Site
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.timeline import Enter

CYCLIST = "cyclist"
IN_THE_NEXT_LANE = ("beside", "merging")
IN_FRONT = -0.3  # s of offset, below which a driver in the next lane is ahead of the stack
DRIVER_DRAWS = 12
SCREENED = 0.3  # chance that a crossing driver gets a neighbour, behind whom it may be hidden

MEASURES = ("clearance", "ttc", "closing_speed", "pet", "pet_angle")

UNIFORM_SHARE = 0.05  # share of new encounters drawn uniformly, so that what the guesses rule out is still tried
TRANSPLANT_SHARE = 0.6  # share of new cells that copy a failure from their category, if it has one
BYSTANDER_CHANCE = 0.1  # chance of each further driver in a new encounter
WORTH_REFINING = 0.35  # the least `_promise` at which a cell is refined
FADING = 0.8  # the factor on a cell's promise for each try
UNAVOIDABLE_DANGER = 0.8  # the fitness of a crash that is not the stack's to fix
GREED = 2.0  # a category is chosen in proportion to its expected gain to this power
MOST_GAIN = 1.2  # caps a category's bonus in `_promise`, so that a rich one does not spend all on its poor cells
PRIOR_EPISODES, PRIOR_YIELD = 6.0, 0.06  # a category starts as if it had so many episodes, at this failure rate
NEAR_MISS_CREDIT = 0.15  # what a new encounter of the greatest danger earns, where a failure earns 1
REVISITING = 0.4  # chance of opening a cell again, against one that was never tried
DRAWS = 8  # attempts to find an encounter that is new, and has room for its driver


class EncounterCategory(NamedTuple):
    """Who meets the stack, and how. With the place, this is the behaviour descriptor of MAP-Elites."""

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
            if CYCLIST in space.fleet.names and way.family.role != "behind" and encounters.admits(way, CYCLIST):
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
    driver = max(draws, key=lambda each: (each.lapse is not None, sense * speed_factor_of(space.programs[each.style])))
    (offsets, ends), name = _timing(category, way), pick(random, _lapses_that_matter(category, site, way))
    kinds = [CYCLIST] if category.type == CYCLIST else [each.kind for each in draws if each.kind != CYCLIST]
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


def approaches(episode: EpisodeRecord) -> list[dict[str, Any]]:
    """How near each driver came to the stack, which guides the search. A measure that does not apply is None."""
    rows, dt = episode.table(TRAJECTORIES_FILE, ["id", *COLUMNS]), episode.summary["settings"]["dt"]
    everybody = {name: to_numpy(rows[name]) for name in rows.column_names}
    ids = everybody["id"]
    poses = {
        actor: poses_of({name: everybody[name][ids == actor] for name in COLUMNS}, dt)
        for actor in np.unique(ids).tolist()
    }
    found = {actor: pose_margins(poses[EGO_ID], poses[actor], dt)._asdict() for actor in poses if actor != EGO_ID}
    return [
        {"actor": actor} | {name: round(each[name], 3) if math.isfinite(each[name]) else None for name in MEASURES}
        for actor, each in found.items()
    ]


class Cell(NamedTuple):
    category: EncounterCategory
    map: str
    place: str


@dataclass
class Elite:
    encounter: Encounter
    driver: int  # its index among the encounter's drivers
    danger: float
    pet: float | None  # s by which the driver passed after the stack
    tries: int = 0
    # Offsets at which the driver passed before the stack, and after it. A crash, if there is one, lies between.
    ahead_at: float = -math.inf
    behind_at: float = math.inf


class Proposal(NamedTuple):
    encounter: Encounter
    driver: int = 0
    cell: Cell | None = None
    parent: Elite | None = None
    is_retiming: bool = False


def danger_of(approach: Mapping[str, Any]) -> float:
    """The fitness of an encounter: from 0 to 1, by the least of the margins."""
    clearance, ttc, pet = (math.inf if approach[key] is None else approach[key] for key in ("clearance", "ttc", "pet"))
    crossing = (approach["pet_angle"] or 0.0) > CROSSING
    force = min((approach["closing_speed"] or 0.0) / 5.0, 1.0)
    return max(0.8 * math.exp(-clearance / 0.5), force * math.exp(-ttc / 1.5), crossing * math.exp(-abs(pet) / 1.8))


def _cell(category: EncounterCategory, site: Site) -> Cell:
    return Cell(category, site.road_map.name, site.place)


class MapElites(RandomSearch):
    def __init__(self, space: SearchSpace, random: Random) -> None:
        super().__init__(space, random)
        self._sites = sites_by_category(space)
        self._cells = {
            category: list(dict.fromkeys(_cell(category, site) for site, _ in sites))
            for category, sites in self._sites.items()
        }
        self._archive: dict[Cell, Elite] = {}
        self._failed: set[tuple[str, str, str]] = set()  # type, map and place
        self._templates: dict[EncounterCategory, list[Elite]] = defaultdict(list)  # encounters that gave a failure
        self._spent, self._earned = Counter[EncounterCategory](), defaultdict[EncounterCategory, float](float)
        self._opened = Counter[Cell]()
        self._proposed: set[tuple[Any, ...]] = set()
        self._proposals: list[Proposal] = []

    def propose(self, count: int) -> list[Encounter]:
        usual = statistics.mean(map(self._expected_gain, self._sites))
        promises = {cell: self._promise(cell, usual) for cell in self._archive if not self._is_closed(cell)}
        best = sorted(promises, key=promises.__getitem__, reverse=True)[:count]
        self._proposals = [self._novel(partial(self._refine, cell)) for cell in best if promises[cell] > WORTH_REFINING]
        self._proposals += [self._novel(self._open) for _ in range(count - len(self._proposals))]
        return [proposal.encounter for proposal in self._proposals]

    def _novel(self, make: Callable[[], Proposal]) -> Proposal:
        """Draw until a proposal is new and its driver fits in. Building a timeline is far cheaper than an episode."""
        for draw in range(DRAWS):
            proposal = make() if draw < DRAWS // 2 else self._open()
            timeline = self.space.spec(proposal.encounter).timeline or ()
            is_in = any(isinstance(done, Enter) and done.actor == proposal.driver + 1 for done in timeline)
            if is_in and (proposal.encounter.seed, timeline) not in self._proposed:
                break
            if proposal.parent:
                proposal.parent.pet = None
        self._proposed.add((proposal.encounter.seed, timeline))
        if proposal.cell:
            self._spent[proposal.cell.category] += 1
        if proposal.parent:
            proposal.parent.tries += 1
        return proposal

    def _is_closed(self, cell: Cell) -> bool:
        return (cell.category.type, cell.map, cell.place) in self._failed

    def _expected_gain(self, category: EncounterCategory) -> float:
        """What an episode in a category is worth. The n-th failure of a type is worth 1/n of the first."""
        yields = (self._earned[category] + PRIOR_YIELD * PRIOR_EPISODES) / (self._spent[category] + PRIOR_EPISODES)
        return yields / (1 + sum(type_ == category.type for type_, _, _ in self._failed))

    def _promise(self, cell: Cell, usual_gain: float) -> float:
        elite = self._archive[cell]
        return (
            elite.danger
            * FADING**elite.tries
            * min(math.sqrt(self._expected_gain(cell.category) / usual_gain), MOST_GAIN)
        )

    def _freshness(self, cell: Cell) -> float:
        return 1e-9 if self._is_closed(cell) else REVISITING ** self._opened[cell] + 1e-9

    def _refine(self, cell: Cell) -> Proposal:
        elite = self._archive[cell]
        if encounter := retimed(elite.encounter, elite.driver, elite.pet, elite.ahead_at, elite.behind_at):
            return Proposal(encounter, elite.driver, cell, elite, is_retiming=True)
        return Proposal(mutated(self.space, self.random, elite.encounter, elite.driver), elite.driver, cell, elite)

    def _open(self) -> Proposal:
        random, space, categories = self.random, self.space, list(self._sites)
        if random.random() < UNIFORM_SHARE:
            return Proposal(space.encounter(random))
        siblings = Counter(category.type for category in categories)
        room = [min(sum(map(self._freshness, self._cells[category])), 2.0) ** 0.5 for category in categories]
        gains = [self._expected_gain(category) ** GREED / math.sqrt(siblings[category.type]) for category in categories]
        category = pick(random, categories, [a * b for a, b in zip(room, gains, strict=True)])
        templates, sites = self._templates[category], self._sites[category]
        template = pick(random, templates) if templates and random.random() < TRANSPLANT_SHARE else None
        site, way = pick(random, sites, [self._suitability(category, *each, template) for each in sites])
        self._opened[_cell(category, site)] += 1
        if template:
            return Proposal(transplanted(template.encounter, template.driver, site, way), 0, _cell(category, site))
        drivers = adversarial_drivers(space, random, category, site, way)
        bystanders = random.binomial(space.settings.vehicles - len(drivers), BYSTANDER_CHANCE)
        drivers += tuple(space.driver(random, space.way(random, site)) for _ in range(bystanders))
        encounter = Encounter(site, site.green_phase(random.uniform(0.1, 0.9)), space.seed(random), drivers)
        return Proposal(encounter, 0, _cell(category, site))

    def _suitability(self, category: EncounterCategory, site: Site, way: Approach, template: Elite | None) -> float:
        """A site's weight: high if it is untried, like the `template`'s own, or fast, which leaves less time."""
        weight = self._freshness(_cell(category, site)) * float(site.path.speeds[site.focus] + 1.0)
        if template:
            weight *= 10.0 if way.family == template.encounter.drivers[template.driver].way.family else 1.0
            weight *= 10.0 if site.manoeuvre == template.encounter.site.manoeuvre else 1.0
        return weight

    def learn(self, findings: Sequence[Mapping[str, Any]]) -> None:
        for proposal, found in zip(self._proposals, findings, strict=True):
            failures = {failure["other"]: failure for failure in found["failures"]}
            for approach in found.get("approaches", ()):
                self._update_archive(proposal, approach, failures.get(approach["actor"]))

    def _update_archive(
        self, proposal: Proposal, approach: Mapping[str, Any], failure: Mapping[str, Any] | None
    ) -> None:
        encounter, number = proposal.encounter, approach["actor"] - 1
        driver, site = encounter.drivers[number], encounter.site
        cell = _cell(category_of(site, driver.way, driver.kind, driver.offset), site)
        danger, pet = (UNAVOIDABLE_DANGER, None) if failure else (danger_of(approach), approach["pet"])
        result = Elite(encounter, number, danger, pet)
        if failure and failure["to_fix"]:
            distinct = failure["type"], cell.map, failure["place"]
            self._earned[cell.category] += distinct not in self._failed
            self._failed.add(distinct)
            self._templates[cell.category].append(result)
            self._archive.pop(cell, None)
            return
        parent, held = proposal.parent if number == proposal.driver else None, self._archive.get(cell)
        if parent is None:
            self._earned[cell.category] += NEAR_MISS_CREDIT * danger**2
            if held and held.danger * FADING**held.tries >= danger:
                return
        elif proposal.is_retiming and (pet is not None or failure):
            result.danger = max(danger, parent.danger)
            result.tries, result.ahead_at, result.behind_at = parent.tries, parent.ahead_at, parent.behind_at
        elif danger >= parent.danger:
            result.tries = parent.tries
        else:
            parent.pet = None
            return
        if pet is not None:
            setattr(result, "behind_at" if pet > 0.0 else "ahead_at", driver.offset)
        self._archive[cell] = result
