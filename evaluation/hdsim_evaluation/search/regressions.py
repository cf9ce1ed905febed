"""`--search evolve` with `--against`: a differential search, for encounters that only one of two stacks fails.

Where the two drive alike, the change between them plays no part, however badly both do. Where the stack under test
has less to spare, the encounter is made harder until it fails, and easier if the other fails too.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hdsim.engine.weather import WEATHER
from hdsim_evaluation.search.design import STANDING, CoveringDesign
from hdsim_evaluation.search.map_elites import EASY, HARDER, REFINING_SHARE, WORTH_REFINING, Elite, MapElites
from hdsim_evaluation.search.measures import danger_of
from hdsim_evaluation.search.space import Random, SearchSpace, meeting_of, varied, with_urgency
from hdsim_scenarios.encounters import Encounter
from hdsim_scenarios.hazards.meetings import MEETINGS
from hdsim_scenarios.hazards.stage import ON_FOOT

# Kinds of meeting that test the same ability. In each, the one that leaves a stack the least to spare comes first.
ABILITIES = {
    "pedestrians": ("steps_out", "walks_across", "walks_along"),
    "entering traffic": ("cuts_in", "pulls_out", "driver_merging"),
    "following": ("lead_brakes", "lead_slow", "driver_behind", "driver_ahead"),
    "crossing traffic": ("runs_through", "takes_the_gap", "runs_through_hidden", "driver_across"),
    "standing objects": ("stopped", "revealed", "partly_in_lane", "stands_across", "close_beside"),
    "giving way": ("turn_across", "has_priority", "priority_stream", "priority_hidden", "driver_oncoming"),
    "traffic alongside": ("in_next_lane", "along_the_kerb", "driver_beside"),
    "red lights": ("has_green", "crosses_at_red", "queue"),
}
ABILITY_OF = {meeting: ability for ability, meetings in ABILITIES.items() for meeting in meetings}
CLASSES = {**dict.fromkeys(ON_FOOT, "on foot"), "truck": "long", "bus": "long"}  # of road users; else their kind
UNUSUAL = ("long", "cyclist", "motorcycle")

LEAST_BATCH, GROWTH = 2, 0.15  # a batch is that share of the episodes so far, so that first signs are followed up soon
FIRST_OPENINGS = 6  # episodes before any is refined
RANKED, UNSCRIPTED = 0.7, 2.0  # how much rarer a kind of meeting is for each that comes before it; and with a driver
TURN_BONUS = 5.0  # how much more often an ability or a kind of meeting comes, for a mean suspicion of 1
TRAIT_BONUS, UNUSUAL_BONUS = 6.0, 4.0  # in the design's score: likewise for a trait; for the first of an unusual class
OPENING_GAP = (0.1, 0.9)  # the offsets at which stacks begin to take a gap
LONGER, SHORTER, FINEST_OFFSET = 0.6, 0.5, 0.15  # steps of that offset
# For each margin: the most that matters, and what is added to both stacks' before they are divided.
MARGINS = {"ttc": (4.0, 0.3), "clearance": (4.0, 0.5), "pet": (3.0, 0.8)}
IMPACT_SPEED = 3.0  # m/s by which one impact is harder than another, for a loss of 1
DIFFERING = 0.7  # the suspicion of drives that differ at all, if no others have
AT_REST = 0.3  # the factor on it for something that stands, which no urgency makes much harder
FOUND, RETIMING = 0.5, 1.05 * WORTH_REFINING  # an elite's promise: after a regression; if it only missed both stacks
EASED = 2  # regressions of one ability, after each of which an easier one is sought
FADING, GAIN = 0.7, 0.1  # the factor on a promise for each try that raises the suspicion by less than this
ELSEWHERE, SLIPPERY = 0.35, 0.7  # chances that a refinement is a new encounter, after such a try; or is on less grip


def loss_of(findings: Mapping[str, Any]) -> float:
    """How much less the stack had to spare than the other, from 0 to 1: the largest log ratio of any margin."""
    theirs, losses = {each["actor"]: each for each in findings["against"].get("approaches", ())}, [0.0]
    for own in (each for each in findings["approaches"] if each["actor"] in theirs):
        pair = own, theirs[own["actor"]]
        for name, (most, added) in MARGINS.items():
            new, old = (min(abs(most if each[name] is None else each[name]), most) + added for each in pair)
            losses.append(math.log(old / new))
        if own["actor"] in (failure["other"] for failure in findings["failures"]):
            losses.append(((own["closing_speed"] or 0.0) - (pair[1]["closing_speed"] or 0.0)) / IMPACT_SPEED)
    return min(max(losses), 1.0)


def _traits(encounter: Encounter) -> tuple[str, str | None]:
    """The class of its road user, and its weather."""
    user = encounter.hazard.user if encounter.hazard else encounter.drivers[0].kind
    return CLASSES.get(user, user), encounter.weather


def _has_gap(encounter: Encounter) -> bool:
    return bool(encounter.hazard and MEETINGS[encounter.hazard.meeting].gap)


def _with_offset(encounter: Encounter, offset: float) -> Encounter:
    assert encounter.hazard is not None
    return replace(encounter, hazard=replace(encounter.hazard, offset=offset))


class GuidedDesign(CoveringDesign):
    """Tries each ability in turn, at its hardest. What has told the stacks apart comes more often."""

    def __init__(self, space: SearchSpace, random: Random) -> None:
        super().__init__(space, random)
        self.urgencies.default_factory = lambda: 1.0
        offered = ([name for name in names if name in self.meetings] for names in ABILITIES.values())
        self._abilities = list(filter(None, offered))
        # Both are by ability, by kind of meeting and by trait.
        self._opened, self._suspicions = Counter[Hashable](), defaultdict[Hashable, list[float]](list)

    def note_suspicion(self, encounter: Encounter, suspicion: float) -> None:
        for key in (*_traits(encounter), name := meeting_of(encounter), ABILITY_OF[name]):
            self._suspicions[key].append(suspicion)

    def _suspicion(self, key: Hashable) -> float:
        return sum(self._suspicions[key]) / (len(self._suspicions[key]) + 1)

    def _turn(self, key: str) -> float:
        """The lowest comes next."""
        return (self._opened[key] + 0.7 * (key in ABILITY_OF)) / (1.0 + TURN_BONUS * self._suspicion(key))

    def _next_meeting(self) -> str:
        names = min(self._abilities, key=lambda names: self._turn(ABILITY_OF[names[0]]))
        rarity = {name: (1 + RANKED * n) * (1.0 if name in MEETINGS else UNSCRIPTED) for n, name in enumerate(names)}
        return min(names, key=lambda name: rarity[name] * self._turn(name))

    def next(self, meeting: str | None = None) -> Encounter:
        encounter = super().next(name := meeting or self._next_meeting())
        self._opened.update([name, ABILITY_OF[name], *_traits(encounter)])
        hardest = encounter
        if _has_gap(encounter):
            hardest = _with_offset(encounter, self.random.uniform(*OPENING_GAP))
        elif encounter.hazard and self._opened[name] == 1 and encounter.hazard.user not in ON_FOOT:
            hardest = with_urgency(encounter, 1.0)  # at which a pedestrian may come too late
        return hardest if self.space.stage(hardest) else encounter

    def _interest(self, encounter: Encounter) -> float:
        user, _ = traits = _traits(encounter)
        unusual = UNUSUAL_BONUS * (user in UNUSUAL) / (1 + self._opened[user])
        return super()._interest(encounter) + unusual + TRAIT_BONUS * sum(map(self._suspicion, traits))


@dataclass
class _Progress:
    """Of an elite."""

    suspicion: float = -math.inf  # the highest
    tries: int = 0  # since that last rose


class RegressionSearch(MapElites):
    design: GuidedDesign
    design_kind, refining_share = GuidedDesign, 0.0

    def __init__(self, space: SearchSpace, random: Random) -> None:
        super().__init__(space, random)
        self._progress = defaultdict[Elite, _Progress](_Progress)
        self._done = self._differing = 0  # episodes
        self._found = Counter[str]()  # regressions, by ability
        self._slippery = min(space.weathers, key=lambda name: WEATHER[name].grip, default=None)

    def is_sought(self, failure: Mapping[str, Any], findings: Mapping[str, Any]) -> bool:
        return bool(failure.get("regression"))

    def fitness(self, approach: Mapping[str, Any], findings: Mapping[str, Any]) -> float:
        return 0.5 * (danger_of(approach) + loss_of(findings))

    def batch_size(self, usual: int) -> int:
        return min(max(LEAST_BATCH, round(GROWTH * self._done)), usual)

    def _refined(self, elite: Elite, draw: int) -> Encounter:
        encounter, hazard, random = elite.encounter, elite.encounter.hazard, self.random
        if hazard is None or elite.failed < math.inf or (elite.is_mistimed and not draw):
            return super()._refined(elite, draw)
        if _has_gap(encounter) and not draw:  # two stacks differ most at the shortest gap that either takes
            refused, taken = max(elite.ahead_at, -1.0), elite.behind_at
            if taken == math.inf and hazard.offset < 1.0:
                return _with_offset(encounter, min(hazard.offset + LONGER, 1.0))
            if FINEST_OFFSET < taken - refused < math.inf:
                return _with_offset(encounter, max(0.5 * (refused + taken), taken - SHORTER))
        if hazard.meeting in STANDING or draw > 1 or (self._progress[elite].tries and random.random() < ELSEWHERE):
            elite.passed, elite.pet, elite.ahead_at, elite.behind_at = -math.inf, None, -math.inf, math.inf
            return self.design.next(hazard.meeting)
        if encounter.weather != self._slippery and random.random() < SLIPPERY:
            encounter = replace(encounter, weather=self._slippery)
        elif not elite.is_late:
            encounter = varied(random, encounter)
        return with_urgency(encounter, hazard.urgency + (-0.5 if elite.is_late else 1.0) * HARDER)

    def learn(self, findings: Sequence[Mapping[str, Any]]) -> None:
        super().learn(findings)
        for (encounter, elite), found in zip(self._proposals, findings, strict=True):
            self._done += 1
            if "against" in found:  # or else the simulator failed
                self._note_difference(encounter, elite, found)
        self.refining_share = REFINING_SHARE * (self._done >= FIRST_OPENINGS)

    def _suspicion(self, encounter: Encounter, found: Mapping[str, Any]) -> float:
        """How strongly drives that differ suggest a regression nearby. The fewer do, the more each one says."""
        rarity = 1.0 - self._differing / (self._done + 1)
        danger = max(map(danger_of, found["approaches"]), default=0.0)
        suspicion = DIFFERING * rarity**2 + loss_of(found) * (0.5 + danger)
        return suspicion * (AT_REST if meeting_of(encounter) in STANDING else 1.0)

    def _note_difference(self, encounter: Encounter, elite: Elite, found: Mapping[str, Any]) -> None:
        differs = found["against"]["differs_from"] is not None and not found["against"]["error"]
        self._differing += differs
        is_found = any(self.is_sought(failure, found) for failure in found["failures"])
        self._found[ability := ABILITY_OF[meeting_of(encounter)]] += is_found
        # A change may have broken several things, so what has been shown gives way to what has not.
        suspicion = self._suspicion(encounter, found) * differs / (1 + self._found[ability]) ** 2
        progress = self._progress[elite]
        self.design.note_suspicion(encounter, suspicion)
        progress.tries = 0 if suspicion > progress.suspicion + GAIN else progress.tries + 1
        progress.suspicion = max(progress.suspicion, suspicion)
        promise = progress.suspicion * FADING**progress.tries
        if encounter.hazard and _has_gap(encounter) and elite.behind_at == math.inf:  # it has taken no gap yet
            elite.ahead_at = encounter.hazard.offset
            elite.encounter = elite.encounter if elite.is_mistimed else encounter
        if is_found:
            elite.promise = min(elite.promise, FOUND if self._found[ability] <= EASED else 0.0)
        elif elite.failed < math.inf or found["failures"]:
            elite.promise = promise if elite.promise else 0.0
        else:
            elite.promise = max(promise, RETIMING * elite.is_mistimed)

    def _set_urgency(self, encounter: Encounter, is_passed: bool) -> None:
        """Niches open as hard as they can be, unless the stack fails them: then the other may, too."""
        if not _has_gap(encounter):
            urgency = self.design.urgencies[name := meeting_of(encounter)] + (0.5 if is_passed else -1.0) * HARDER
            self.design.urgencies[name] = min(max(urgency, EASY), 1.0)
