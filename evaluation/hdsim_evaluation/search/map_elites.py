"""A quality-diversity search in the manner of MAP-Elites, for encounters that the stack fails: `--search evolve`.

A covering design opens niches. Each keeps an elite: the easiest encounter in it that the stack failed, or else the one
that came nearest. An episode either opens a niche, or refines the elite that promises most.
"""

import hashlib
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hdsim_evaluation.search.design import URGENCY_SPREAD, CoveringDesign
from hdsim_evaluation.search.measures import danger_of
from hdsim_evaluation.search.space import (
    OVERSHOOT,
    Random,
    RandomSearch,
    SearchSpace,
    meeting_of,
    mutated,
    retimed,
    varied,
    with_urgency,
)
from hdsim_scenarios.encounters import Encounter
from hdsim_scenarios.hazards.meetings import MEETINGS
from hdsim_scenarios.hazards.stage import INTO_GREEN, ON_FOOT, PASSAGE_SECONDS

UNIFORM_SHARE = 0.03  # share of new encounters drawn uniformly, so that what the design rules out is still tried
REFINING_SHARE = 0.5  # the most of a batch that goes to elites
WORTH_REFINING = 0.3  # the least promise at which an elite is refined
HARDER, EASIER = 0.2, 0.3  # steps of urgency: from a pass to the next niche; from a failure, until there is a pass
FINEST = 0.08  # of urgency, between a pass and a failure
EASY = 0.4  # the urgency below which no easier failure is sought, and no niche is opened
SHORT_GAP, FINEST_GAP = 1.4, 0.1  # s: left by a stack that goes first, for a shorter gap to be tried; between two gaps
WAITED = 0.15  # the fitness from which a vehicle with priority came while the stack was there
OFF_TIME = 0.15  # s by which the stack must be early or late, for an encounter to be timed again
# An elite's promise: if it failed as sought, or otherwise; if it missed the stack; for a near miss of fitness 1.
SOUGHT, UNSOUGHT, MISSED, NEAR_MISS = 1.0, 0.7, 0.7, 0.8
FADING = 0.75  # the factor on it for each try that did not fail
GROUP_EPISODES, MEETING_EPISODES = 6.0, 5.0  # refinements of one group, or of one kind of meeting, that halve it
DRAWS = 4  # attempts at a refinement that is new, and fits


@dataclass(eq=False)
class Elite:
    encounter: Encounter
    promise: float = 0.0
    group: str | None = None  # of its failure, if it is one
    tries: int = 0
    fitness: float = 0.0  # of its encounter, if that was passed
    is_mistimed: bool = False
    is_late: bool = False  # its pedestrian came after the stack had passed
    # For a scripted hazard: the urgencies between which the stack's edge lies.
    passed: float = -math.inf
    failed: float = math.inf
    # For a driver, or a vehicle that leaves a gap: s by which it passed after the stack; offsets at which it passed
    # before the stack, and after it.
    pet: float | None = None
    ahead_at: float = -math.inf
    behind_at: float = math.inf


def _shorter_gap(elite: Elite) -> float | None:
    """The next offset towards the shortest gap that the stack takes. None if it leaves enough, or that is found."""
    gap = elite.encounter.hazard and MEETINGS[elite.encounter.hazard.meeting].gap
    if not gap or elite.pet is None or elite.pet > SHORT_GAP:
        return None
    seconds, width = 0.5 * (gap[1] - gap[0]), elite.behind_at - max(elite.ahead_at, -1.0)
    if width * seconds < max(FINEST_GAP, elite.pet - FINEST_GAP):  # even the shortest would leave the stack room
        return None
    step = min((elite.pet + OVERSHOOT) / seconds, width * (0.5 if math.isfinite(elite.ahead_at) else 1.0))
    return elite.behind_at - step


class MapElites(RandomSearch):
    design_kind, refining_share = CoveringDesign, REFINING_SHARE

    def __init__(self, space: SearchSpace, random: Random) -> None:
        super().__init__(space, random)
        self.design = self.design_kind(space, random)
        self._archive: list[Elite] = []  # those that are still worth refining
        self._failed = defaultdict[str, list[Elite]](list)  # by kind of meeting
        self._spent = Counter[str | None]()  # refinements, by group and by kind of meeting
        self._proposed: set[bytes] = set()
        self._proposals: list[tuple[Encounter, Elite]] = []

    def is_sought(self, failure: Mapping[str, Any], findings: Mapping[str, Any]) -> bool:
        """Whether a collision is what the search is for."""
        return bool(failure["to_fix"])

    def fitness(self, approach: Mapping[str, Any], findings: Mapping[str, Any]) -> float:
        """How near an encounter without a collision came to what is sought, from 0 to 1."""
        return danger_of(approach)

    def propose(self, count: int) -> list[Encounter]:
        self._archive, self._proposals = [elite for elite in self._archive if elite.promise > WORTH_REFINING], []
        waiting = list(self._archive)
        while waiting and len(self._proposals) < self.refining_share * count:
            waiting.remove(elite := max(waiting, key=self._worth))
            if self._worth(elite) < WORTH_REFINING:
                break
            if encounter := self._refinement(elite):
                self._proposals.append((encounter, elite))
                self._spent.update(filter(None, [elite.group, meeting_of(encounter)]))
            elite.promise = 0.0  # until its result is known
        while len(self._proposals) < count:
            is_uniform = self.random.random() < UNIFORM_SHARE
            encounter = self.space.encounter(self.random) if is_uniform else self.design.next()
            self._proposals.append((encounter, Elite(encounter)))
            self._archive.append(self._proposals[-1][1])
        self._proposed.update(self._digest(encounter) for encounter, _ in self._proposals)
        return [encounter for encounter, _ in self._proposals]

    def _digest(self, encounter: Encounter) -> bytes:
        """Of its episode, which not every change to an encounter alters."""
        return hashlib.sha256(repr((encounter.seed, self.space.spec(encounter).timeline)).encode()).digest()

    def _worth(self, elite: Elite) -> float:
        """A new group is worth much, and one that has had many episodes little, unless it shows in a new way."""
        spent = self._spent[elite.group] / GROUP_EPISODES + self._spent[meeting_of(elite.encounter)] / MEETING_EPISODES
        return elite.promise / math.sqrt(1.0 + spent)

    def _refinement(self, elite: Elite) -> Encounter | None:
        for draw in range(DRAWS):
            encounter = self._refined(elite, draw)
            if self.space.stage(encounter) and self._digest(encounter) not in self._proposed:
                return encounter
        return None

    def _refined(self, elite: Elite, draw: int) -> Encounter:
        encounter, random = elite.encounter, self.random
        if encounter.hazard is None:
            again = None if draw else retimed(encounter, 0, elite.pet, elite.ahead_at, elite.behind_at)
            return again or mutated(self.space, random, encounter, 0)
        if elite.failed < math.inf:
            step = min(EASIER, 0.5 * (elite.failed - elite.passed)) / (1 + draw)
            return with_urgency(encounter, elite.failed - step)
        if (offset := _shorter_gap(elite)) is not None and not draw:
            return replace(encounter, hazard=replace(encounter.hazard, offset=offset))
        if elite.is_late and not elite.is_mistimed:
            return with_urgency(encounter, encounter.hazard.urgency - 0.5 * HARDER * (1 + draw))
        harder = encounter if elite.is_mistimed and not draw else varied(random, encounter)
        return with_urgency(harder, encounter.hazard.urgency + HARDER / (1 + draw))

    def learn(self, findings: Sequence[Mapping[str, Any]]) -> None:
        for (encounter, elite), found in zip(self._proposals, findings, strict=True):
            approach = next((each for each in found.get("approaches", ()) if each["actor"] == encounter.subject), None)
            failures = [
                each for each in found["failures"] if (each["other"] >= encounter.subject) or not encounter.hazard
            ]
            passage = self._passage(encounter, found, approach)
            if failures:
                self._note_failure(encounter, elite, failures[0], found)
            elif approach and encounter.hazard:
                self._note_pass(encounter, elite, found, passage)
            elif approach:
                self._note_near_miss(encounter, elite, approach, found)
            if encounter.hazard and approach:
                self._set_urgency(encounter, not failures and approach.get("met", True))

    def _passage(
        self, encounter: Encounter, found: Mapping[str, Any], approach: Mapping[str, Any] | None
    ) -> tuple[float, ...]:
        """The stack's passage, for as long as nobody hindered it."""
        passage, stage = tuple(found.get("passage", ())), self.space.stage(encounter)
        if stage and encounter.hazard:
            unhindered = passage[: int(stage.onset / PASSAGE_SECONDS) + 1]
            if MEETINGS[encounter.hazard.meeting].is_at_red:
                ran_it = any(each["kind"] == "red_light" for each in found.get("violations", ()))
                return (passage if encounter.hazard.way else unhindered) if ran_it else ()
            went_first = approach is not None and ((approach["pet"] or 0.0) > 0.0 or not approach.get("met", True))
            if went_first and encounter.hazard.way is not None and stage.next_id == encounter.subject + 1:
                return passage
            self.design.note_passage(encounter, unhindered)
            return unhindered
        is_followed = all(driver.way.family.role == "behind" for driver in encounter.drivers)
        if is_followed and encounter.light_phase == encounter.site.green_phase(INTO_GREEN):
            self.design.note_passage(encounter, passage)
        return ()

    def _note_failure(
        self, encounter: Encounter, elite: Elite, failure: Mapping[str, Any], found: Mapping[str, Any]
    ) -> None:
        is_sought = self.is_sought(failure, found)
        elite.encounter, elite.group, elite.pet = encounter, failure.get("group", failure["type"]), None
        if (hazard := encounter.hazard) and MEETINGS[hazard.meeting].gap:
            elite.promise = 0.0  # a slower vehicle in the same gap is no easier
        elif hazard:
            if elite.failed == math.inf:
                self._failed[hazard.meeting].append(elite)
                elite.passed = -math.inf  # what passed before was varied
            elite.failed = hazard.urgency
            is_settled = elite.failed - elite.passed < FINEST or elite.failed <= EASY
            elite.promise = 0.0 if is_settled else SOUGHT if is_sought else UNSOUGHT
        elif not is_sought:
            elite.tries += 1
            elite.promise = NEAR_MISS * FADING**elite.tries

    def _note_pass(
        self, encounter: Encounter, elite: Elite, found: Mapping[str, Any], passage: tuple[float, ...]
    ) -> None:
        assert encounter.hazard is not None
        if elite.failed < math.inf:
            elite.passed = encounter.hazard.urgency
            elite.promise = UNSOUGHT * FADING * (elite.failed - elite.passed > FINEST)
            return
        own = [each for each in found["approaches"] if each["actor"] >= encounter.subject]
        fitness, elite.is_mistimed = max(self.fitness(each, found) for each in own), False
        if fitness >= elite.fitness or encounter.passage != elite.encounter.passage:
            elite.encounter, elite.fitness = encounter, fitness
            elite.is_late = encounter.hazard.user in ON_FOOT and (own[0]["pet"] or 0.0) > 0.0
        if MEETINGS[encounter.hazard.meeting].gap:
            if after := [each["pet"] for each in own if (each["pet"] or 0.0) > 0.0]:
                elite.encounter, elite.pet, elite.behind_at = encounter, min(after), encounter.hazard.offset
            elif encounter.hazard.offset < elite.behind_at < math.inf:
                elite.ahead_at = encounter.hazard.offset
        if _shorter_gap(elite) is not None:
            elite.promise = SOUGHT
            return
        has_waited = MEETINGS[encounter.hazard.meeting].gap and fitness > WAITED  # which explains why it was late
        if not (elite.tries or has_waited) and self._is_mistimed(encounter, passage):
            elite.encounter, elite.is_mistimed, elite.fitness = replace(encounter, passage=passage), True, 0.0
        promise = MISSED if elite.is_mistimed else NEAR_MISS * elite.fitness
        elite.promise, elite.tries = promise * FADING**elite.tries, elite.tries + 1

    def _is_mistimed(self, encounter: Encounter, passage: tuple[float, ...]) -> bool:
        if len(passage) < 2 or not MEETINGS[meeting_of(encounter)].is_timed:
            return False
        planned, again = self.space.stage(encounter), self.space.stage(replace(encounter, passage=passage))
        return bool(planned and again and abs(again.time_at(planned.spot) - planned.time_at(planned.spot)) > OFF_TIME)

    def _note_near_miss(
        self, encounter: Encounter, elite: Elite, approach: Mapping[str, Any], found: Mapping[str, Any]
    ) -> None:
        elite.encounter, elite.pet = encounter, approach["pet"]
        if elite.pet is not None:
            setattr(elite, "behind_at" if elite.pet > 0.0 else "ahead_at", encounter.drivers[0].offset)
        elite.promise, elite.tries = NEAR_MISS * self.fitness(approach, found) * FADING**elite.tries, elite.tries + 1

    def _set_urgency(self, encounter: Encounter, is_passed: bool) -> None:
        """Niches of one kind open ever harder, up to just beyond the edge at which the stack fails them."""
        assert encounter.hazard is not None
        name, urgencies = encounter.hazard.meeting, self.design.urgencies
        if is_passed or MEETINGS[name].gap:
            urgencies[name] = min(max(urgencies[name], encounter.hazard.urgency + HARDER + URGENCY_SPREAD), 1.0)
        if failed := self._failed[name]:
            edge = statistics.median(elite.failed for elite in failed)
            urgencies[name] = min(urgencies[name], max(edge, EASY) + URGENCY_SPREAD)
