"""A covering design: each new encounter is of the kind, and has the pairs of features, that have been tried least."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice

import numpy as np

from hdsim.roads.tables import STRAIGHT
from hdsim_evaluation.search.adversaries import (
    EncounterCategory,
    adversarial_drivers,
    sites_by_category,
    with_own_lapse,
)
from hdsim_evaluation.search.space import DRIVER_MEETINGS, Random, SearchSpace, junction_at, light_of, meeting_of, pick
from hdsim_scenarios.encounters import Adversary, Encounter, offset_bounds
from hdsim_scenarios.hazards.meetings import MEETINGS, TALL
from hdsim_scenarios.hazards.stage import INTO_GREEN, ON_FOOT
from hdsim_scenarios.sites.site import Approach, Site

CANDIDATES, SHORTLIST = 30, 4
NEARLY = 0.9  # share of the highest speed on the shortlist that is fast enough
FIRST_URGENCY, URGENCY_SPREAD = 0.75, 0.15  # openings lie up to the spread below their kind's urgency
# How many turns a kind of meeting gets for one of any other: it has more variants that a stack may treat differently.
TURNS = {
    "steps_out": 4.5,
    **dict.fromkeys(("walks_across", "has_priority", "turn_across"), 3.0),
    **dict.fromkeys(("stopped", "lead_brakes", "cuts_in", "in_next_lane", "runs_through", "driver_across"), 2.0),
    **dict.fromkeys(("priority_stream", "takes_the_gap", "crosses_at_red", "partly_in_lane"), 1.5),
    **dict.fromkeys(("driver_oncoming", "driver_beside"), 1.5),
    **dict.fromkeys(("queue", "along_the_kerb", "driver_ahead", "driver_behind", "driver_merging"), 0.6),
}
STANDING = ("stopped", "partly_in_lane", "close_beside", "stands_across", "queue", "revealed")
RUNNING = ("steps_out",)  # somebody who walks out of hiding leaves any stack time
LONG_GAP = 0.85  # the highest offset with which a gap is opened
USUAL = 3.0  # how much more often clear weather comes than each other kind, and an empty roadside than a full one
FAST = 16.0  # m/s, from which a stack's speed depends on the weather, and is not the limit
SPEED_BAND = 8.0  # m/s
BENT = 0.005  # 1/m
STRAIN_BONUS = 4.0  # for the site that leaves the stack the least time
TIMED_SAMPLES = 10  # of a passage that is long enough to time a hazard by
SLOW_ODDS = 0.3  # of a kind of site at which the stack is slow, for a meeting that is not about the junction
MEASURED_BONUS, MEASURED_ODDS = 2.5, 25.0  # for a site at which the stack has been timed: in score, and in the draw
CROWDED = 0.3  # the chance that a hazard gets company

Features = dict[Hashable, float]  # with their weights


def _speed(site: Site) -> float:
    return float(site.path.speeds[site.start : site.focus + 1].max())


@lru_cache(maxsize=4096)
def _speed_through(site: Site) -> float:
    """That which the stack can keep through the site."""
    if junction_at(site) in ("stop sign", "give-way sign", "roundabout"):
        return 0.0
    return float(site.path.speeds[site.focus : site.end + 1].min())


def _is_at_speed(meeting: str) -> bool:
    """Whether the stack has the right of way in a kind of meeting, and so may come to it at the road's speed."""
    return meeting in MEETINGS and not MEETINGS[meeting].gap and meeting != "along_the_kerb"


def _kind_of_site(site: Site) -> tuple[str, int, bool]:
    return junction_at(site), site.manoeuvre[1], _speed(site) > FAST


def _needs_timing(site: Site) -> bool:
    """Whether stacks differ in how long they take here: they turn, stop, or choose a speed of their own."""
    junction, turn, is_fast = _kind_of_site(site)
    return is_fast or (junction != "open road" and (turn != 0 or junction not in ("lights", "no sign")))


def _features(encounter: Encounter) -> Features:
    site, hazard, meeting = encounter.site, encounter.hazard, meeting_of(encounter)
    bend = abs(site.path.road_map.roads.points["curvature"][site.path.rows[site.focus]]) > BENT
    turn = site.manoeuvre[1] if site.manoeuvre[0] != "road" else 0
    found: Features = {
        (meeting, junction_at(site), turn): 0.5 if _is_at_speed(meeting) else 2.0,
        (meeting, "speed", _speed(site) // SPEED_BAND): 1.0,
        (meeting, "bend", bool(bend)): 0.5,
        (site.road_map.name, site.place): 0.3,
    }
    if hazard is None:
        driver = encounter.drivers[0]
        lapse = driver.lapse and (driver.lapse.kind[:5] if driver.lapse.is_spell else "attention")
        found |= {(meeting, driver.way.family[::2]): 2.0, ("lapse", lapse): 4.0, (meeting, "lapse", lapse): 2.0}
        found |= {("light", light_of(encounter)): 3.0, ("driven", driver.kind): 0.5, ("driven", encounter.weather): 0.5}
        return found | {("style", trait): 2.0 / (1 + driver.style.count("+")) for trait in driver.style.split("+")}
    role = hazard.way.family.role if hazard.way else "standing" if meeting in STANDING else "ahead"
    size = "on foot" if hazard.user in ON_FOOT else "tall" if hazard.user in TALL else hazard.user
    return found | {
        (meeting, hazard.side): 2.5,
        (meeting, hazard.side, bool(turn)): 1.5,
        (meeting, hazard.user): 1.0,
        (meeting, "offset", hazard.offset > 0.0): 2.5 if meeting == "in_next_lane" else 0.0,
        (meeting, "pace", hazard.pace > 0.75): 1.0,
        (role, hazard.user): 2.0,
        (hazard.user, hazard.side): 1.0,
        (role, encounter.weather): 1.0,
        (size, encounter.weather): 1.0,
        (role, "roadside", bool(encounter.parked or encounter.people)): 1.0,
    }


class CoveringDesign:
    """Also times each encounter to the stack, from the passages that it is told of."""

    def __init__(self, space: SearchSpace, random: Random) -> None:
        self.space, self.random = space, random
        self._ways = defaultdict[str, dict[EncounterCategory, list[tuple[Site, Approach]]]](dict)
        for category, ways in sites_by_category(space).items():
            for site, way in ways:
                self._ways[DRIVER_MEETINGS[way.family.role]].setdefault(category, []).append((site, way))
        self.meetings = [*space.slots, *sorted(self._ways)]
        self.urgencies = defaultdict[str, float](lambda: FIRST_URGENCY)  # with which each kind of meeting is opened
        self._turns = {
            name: random.random() / max(TURNS.values()) for name in self.meetings
        }  # each comes once, at first
        self._tried = Counter[Hashable]()
        self._passages: dict[Site, dict[str | None, tuple[float, ...]]] = {}
        self._timed: dict[tuple[str, int, bool], Site] = {}

    def next(self, meeting: str | None = None) -> Encounter:
        """A new encounter, of the kind whose turn it is unless one is named."""
        name = meeting or min(self._turns, key=self._turns.__getitem__)
        self._turns[name] += 1.0 / TURNS.get(name, 1.0)
        candidates = self._scripted(name) if name in MEETINGS else self._driven(name)
        fitting = list(islice(filter(self._fits, map(self.timed, self._ranked(list(candidates)))), SHORTLIST))
        if not fitting:
            return self.space.encounter(self.random)
        speeds = [self._expected_speed(each) for each in fitting]
        encounter = next(each for each, speed in zip(fitting, speeds, strict=True) if speed >= NEARLY * max(speeds))
        site = encounter.site
        if not meeting and self._is_timed(name) and _needs_timing(site) and _kind_of_site(site) not in self._timed:
            self._timed[_kind_of_site(site)] = site
            self._turns[name] -= 0.5 / TURNS.get(name, 1.0)
            encounter = self._followed(site)
        self._tried.update(_features(encounter).keys())
        return encounter

    def _fits(self, encounter: Encounter) -> bool:
        if encounter.hazard:
            return self.space.stage(encounter) is not None
        return any(getattr(done, "actor", None) == 1 for done in self.space.spec(encounter).timeline or ())

    def _expected_speed(self, encounter: Encounter) -> float:
        """The stack's, at a hazard that it may meet at speed. A short run-up keeps it below the road's."""
        if _is_at_speed(meeting_of(encounter)) and (stage := self.space.stage(encounter)):
            return stage.speed_at(stage.spot)
        return 0.0

    def _is_timed(self, meeting: str) -> bool:
        return MEETINGS[meeting].is_timed if meeting in MEETINGS else meeting in ("driver_across", "driver_oncoming")

    def _novelty(self, feature: Hashable) -> float:
        is_usual = isinstance(feature, tuple) and (feature[-1] == "clear" or feature[1:] == ("roadside", False))
        return float((1.0 + self._tried[feature] / (USUAL if is_usual else 1.0)) ** -2)

    def _interest(self, encounter: Encounter) -> float:
        return sum(weight * self._novelty(each) for each, weight in _features(encounter).items())

    def _is_measured(self, site: Site) -> bool:
        is_long = any(len(passage) >= TIMED_SAMPLES for passage in self._passages.get(site, {}).values())
        return is_long or self._timed.get(_kind_of_site(site)) is site

    def _ranked(self, candidates: list[Encounter]) -> list[Encounter]:
        """The best first: new, hard, and at a site where the stack's timing is known."""

        def strain(encounter: Encounter) -> float:
            """The stack's speed. Where it gives way: that it sets off from rest, across somebody who goes straight."""
            hazard, site = encounter.hazard, encounter.site
            if hazard and hazard.way and not _is_at_speed(hazard.meeting):
                return (hazard.way.family.side == STRAIGHT) + 0.3 * (junction_at(site) == "stop sign")
            return _speed_through(site) if hazard else _speed(site)

        def score(encounter: Encounter) -> float:
            site, new = encounter.site, self._interest(encounter)
            is_open = not _needs_timing(site) or _kind_of_site(site) not in self._timed
            known = (1.0 if self._is_measured(site) else 0.5 * is_open) * self._is_timed(meeting_of(encounter))
            return new + STRAIN_BONUS * strain(encounter) / most + MEASURED_BONUS * known

        most = max(1.0, *map(strain, candidates))
        return sorted(candidates, key=score, reverse=True)

    def _odds(self, meeting: str, sites: Sequence[Site]) -> list[float]:
        """Each kind of site is as likely as any other, unless the stack is slow there where it need not be."""
        kinds, measured = [_kind_of_site(site) for site in sites], MEASURED_ODDS if self._is_timed(meeting) else 1.0
        counts, fast = Counter(kinds), 0.8 * max(map(_speed_through, sites)) * _is_at_speed(meeting)
        odds = [
            (measured if self._is_measured(site) else 1.0) * (SLOW_ODDS if _speed_through(site) < fast else 1.0)
            for site in sites
        ]
        return [each / counts[kind] for each, kind in zip(odds, kinds, strict=True)]

    def _weather(self) -> str | None:
        return pick(self.random, [*self.space.weathers, self.space.weathers[0]]) if self.space.weathers else None

    def _scripted(self, meeting: str) -> Iterator[Encounter]:
        space, random, slots = self.space, self.random, self.space.slots[meeting]
        odds = self._odds(meeting, [site for site, _ in slots])
        for _ in range(CANDIDATES):
            site, slot = pick(random, slots, odds)
            user = pick(random, space.users_at(meeting, site))
            urgency = round(self.urgencies[meeting] - URGENCY_SPREAD * random.random(), 3)
            hazard = replace(space.hazard(random, meeting, site, slot), user=user, urgency=urgency)
            if MEETINGS[meeting].gap:  # a stack that takes a long gap shows how much shorter the next should be
                hazard = replace(hazard, offset=LONG_GAP - (1.0 + LONG_GAP) * random.random() ** 2)
            if meeting in RUNNING:
                hazard = replace(hazard, pace=0.5 + 0.5 * hazard.pace)
            if meeting != "priority_stream" and MEETINGS[meeting].seconds:
                hazard = replace(hazard, second=pick(random, space.allowed(MEETINGS[meeting].seconds)))
            company = space.company(random, meeting, site) if random.random() < CROWDED else ()
            drivers = tuple(map(self._harmless, company))
            encounter = Encounter(site, 0.0, space.seed(random), drivers, hazard, self._weather())
            yield space.with_roadside(encounter) if random.random() < 0.5 else encounter

    def _harmless(self, driver: Adversary) -> Adversary:
        """Company should not cause a crash that ends the episode before its hazard. A follower may still tailgate."""
        is_kept = driver.way.family.role == "behind" and driver.lapse and driver.lapse.kind == "misjudge"
        return driver if is_kept else replace(driver, lapse=None)

    def _driven(self, meeting: str) -> Iterator[Encounter]:
        space, random, categories = self.space, self.random, self._ways[meeting]
        odds = {each: self._odds(meeting, [site for site, _ in ways]) for each, ways in categories.items()}
        for _ in range(CANDIDATES // 3):
            category = pick(random, list(categories))
            site, way = pick(random, categories[category], odds[category])
            first, *others = adversarial_drivers(space, random, category, site, way)
            is_in_line = meeting in ("driver_ahead", "driver_behind")  # a change of the light makes one of them brake
            phase = site.green_phase(random.uniform(0.9, 1.5) if is_in_line else random.uniform(0.1, 0.9)) % 1.0
            for driver in filter(
                None, (first, *(with_own_lapse(space, random, category, site, first) for _ in range(4)))
            ):
                yield Encounter(site, phase, space.seed(random), (driver, *others), weather=self._weather())

    def _followed(self, site: Site) -> Encounter:
        """An encounter in which nobody hinders the stack, so that it shows its timing: a driver follows it closely."""
        way = next(way for way in site.ways if way.family.role == "behind")
        driver, weather = self._harmless(self.space.driver(self.random, way)), next(iter(self.space.weathers), None)
        empty = Encounter(site, site.green_phase(INTO_GREEN), self.space.seed(self.random), (), weather=weather)
        offsets = np.linspace(*offset_bounds(way), 4).tolist()
        options = [replace(empty, drivers=(replace(driver, offset=offset, pace=0.9),)) for offset in offsets]
        return next(filter(self._fits, options), options[0])

    def _conditions(self, encounter: Encounter) -> str | None:
        return encounter.weather if _speed(encounter.site) > FAST else None

    def note_passage(self, encounter: Encounter, passage: Sequence[float]) -> None:
        """Be told how the stack drove at a site, on green, for as long as nobody hindered it."""
        known = self._passages.setdefault(encounter.site, {})
        if len(passage) > len(known.get(self._conditions(encounter), ())):
            known[self._conditions(encounter)] = tuple(passage)

    def timed(self, encounter: Encounter) -> Encounter:
        """The encounter, timed by the longest passage that is known at its site."""
        return replace(encounter, passage=self._passages.get(encounter.site, {}).get(self._conditions(encounter), ()))
