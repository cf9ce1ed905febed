"""Delta debugging: the fewest actors and seconds that keep a failure's type, verdict and group.

If no cut keeps them, the case is the whole episode, which a deterministic stack drives exactly as it did.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hdsim.errors import InputError
from hdsim.recording.documents import Failure
from hdsim_evaluation.campaign_file import STACK_FAULTS, recurrence
from hdsim_evaluation.cases.drafting import AFTERMATH, Cut, Drafter, onset, stack_collisions
from hdsim_evaluation.mechanisms.grouping import find_group
from hdsim_evaluation.regression.other_stack import OtherStack
from hdsim_evaluation.report.incidents import reference_escapes
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios.concrete import ConcreteScenario, as_recorded
from hdsim_scenarios.format.concrete_schema import ConcreteFile
from hdsim_scenarios.format.writer import concrete_content, scenario_text
from hdsim_scenarios.format.yaml_reader import MAX_BYTES, YamlDocument, checked, parse_document
from hdsim_sim.episode import simulate
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.settings import EpisodeSettings

LEAD_INS = (2.0, 2.4, 2.8, 3.6, 4.8, 6.4, 9.6, 14.0)  # s before the hazard; with less, a stack cannot show its speed
LONG_LEAD_INS = (25.0, 50.0)  # s, for a stack with a long memory
NEARBY = 70.0  # m from the stack, within which other actors are tried
SMALL = 4  # actors, the stack among them; a case with more is tried with scripted actors too
BUDGET = 2400.0  # s that the stack may drive in cuts, and half as many again in reducing the whole episode
GROUPING_RUNS = 6  # that `find_group` is charged for
CHECKS = 2  # runs of a finished case, in which the stack must drive as it did
TRIES = 5  # of a stack that does not drive the same way each time

_STACK_SETTINGS = ("stack", "stack_args", "stack_process", "stack_timeout")


class Shrunk(NamedTuple):
    case: ConcreteFile
    text: str  # of its file


class _Repeat(NamedTuple):
    """A draft in which the same two collided again, in the same type of crash."""

    draft: ConcreteFile
    run: EpisodeRecord
    number: int  # among the run's collisions


class Shrinker:
    """Shrinks the failure whose id is `name`, to a case in `folder`.

    `settings` are the episode's, with the stack as it is to be run, and the map as a file relative to that folder.
    If it is a regression, the `other` stack must meet the hazard of a cut, and pass.
    """

    def __init__(
        self,
        episode: EpisodeRecord,
        failure: Failure,
        name: str,
        settings: EpisodeSettings,
        folder: Path,
        other: OtherStack | None = None,
    ) -> None:
        self._episode, self._failure, self._name, self._folder, self._other = episode, failure, name, folder, other
        self._stack, self._dt = {key: getattr(settings, key) for key in _STACK_SETTINGS}, settings.dt
        self._firsts = self._ticks_before(LEAD_INS)
        self._drafter = Drafter(episode, failure, name, settings.map, self._firsts)
        self._repeats: dict[Cut, _Repeat | None] = {}
        self._cases: dict[Cut, ConcreteFile | None] = {}
        self._seconds_left = BUDGET

    def shrink(self) -> Shrunk:
        """The smallest case found. If its hazard has `failed_in`, it is the one that failed most often."""
        best: tuple[int, Shrunk] | None = None
        for case, run in self._finalists():
            if len((text := scenario_text(concrete_content(case))).encode()) > MAX_BYTES:
                self._drafter.refusal = f"it would take over {MAX_BYTES >> 20} MB"
                continue
            document = parse_document(text, self._name)
            written = self._loaded(checked(ConcreteFile, document.content, document))
            runs = [self._run_as_written(written) for _ in range(CHECKS)]
            ticks = round((case.hazard.impact or 0.0) / self._dt)
            if all(_drove_alike(run, again, ticks) and _hit(case, again) is not None for again in runs):
                return Shrunk(case, text)
            runs += [self._run_as_written(written) for _ in range(TRIES - CHECKS)]
            failed = sum(_hit(case, each) is not None for each in runs)
            if best is None or failed > best[0]:
                case = case.model_copy(update={"hazard": case.hazard.model_copy(update={"failed_in": (failed, TRIES)})})
                best = failed, Shrunk(case, scenario_text(concrete_content(case)))
            if failed == TRIES:
                break
        if best is None:
            raise InputError(
                f"{self._episode.name}: no part of it repeats failure {self._name}, "
                f"and a case cannot hold the whole ({self._drafter.refusal:.200})."
            )
        return best[1]

    def _finalists(self) -> Iterator[tuple[ConcreteFile, EpisodeRecord]]:
        """The smallest cut, if there is one, and then the whole episode: each with a run in which it failed."""
        whole = Cut(0, self._with_the_other(self._drafter.cutter.everybody()), exact=True)
        cut = self._smallest_cut() or self._smallest_from_the_start(whole)
        if cut and (case := self._cases[cut]) and (repeat := self._repeats[cut]):
            yield case, repeat.run
        if draft := self._drafter.draft(whole):
            case = self._drafter.timed(draft, self._episode, self._failure)
            if not self._other_passes(case):  # it did pass from the recorded start
                case = case.model_copy(update={"hazard": case.hazard.model_copy(update={"keeps": "nothing"})})
            yield case, self._episode

    def _ticks_before(self, lead_ins: Sequence[float]) -> list[int]:
        ticks = (max(round((onset(self._failure) - lead_in) / self._dt), 0) for lead_in in lead_ins)
        return list(dict.fromkeys(ticks))

    def _with_the_other(self, actors: Sequence[int]) -> tuple[int, ...]:
        return tuple(dict.fromkeys([self._failure["other"], *actors]))

    def _smallest_cut(self) -> Cut | None:
        found: list[Cut] = []
        for scripted, firsts in ((False, self._firsts), (True, self._firsts[::2])):
            for cut in self._cuts(firsts, scripted):
                found.append(cut)
                if len(cut.actors) + 1 <= SMALL:
                    return cut
        if found:
            return min(found, key=lambda cut: len(cut.actors))
        longer = self._ticks_before(LONG_LEAD_INS)
        return next(self._cuts(longer, False), None) or next(self._cuts(longer, True), None)

    def _smallest_from_the_start(self, whole: Cut) -> Cut | None:
        self._seconds_left = BUDGET / 2.0
        if self._keeps_the_failure(pair := whole._replace(actors=whole.actors[:1])):
            return pair
        return None if (reduced := self._with_the_fewest(whole)) == whole else reduced

    def _cuts(self, firsts: Sequence[int], scripted: bool) -> Iterator[Cut]:
        """Try the stack and the other party alone, from each start; then with everybody near, less the needless."""
        yield from filter(self._keeps_the_failure, (Cut(first, self._with_the_other([]), scripted) for first in firsts))
        for first in firsts:
            cut = Cut(first, self._with_the_other(self._drafter.cutter.by_nearness(first, NEARBY)), scripted)
            if reduced := self._with_the_fewest(cut):
                yield reduced

    def _with_the_fewest(self, cut: Cut) -> Cut | None:
        """Judging and grouping cost many runs, so at first the collision alone decides who is needed."""
        if not self._collides(cut):
            return None
        if self._keeps_the_failure(reduced := self._reduced(cut, self._collides)):
            return reduced
        return self._reduced(cut, self._keeps_the_failure) if self._keeps_the_failure(cut) else None

    def _reduced(self, best: Cut, will_do: Callable[[Cut], bool]) -> Cut:
        """Drop the actors that the failure does not need, in ever smaller groups, the farthest first."""
        size = len(best.actors)
        while size > 1:
            size, spare = (size + 1) // 2, best.actors[:0:-1]
            for group in (spare[start : start + size] for start in range(0, len(spare), size)):
                fewer = best._replace(actors=tuple(actor for actor in best.actors if actor not in group))
                best = fewer if will_do(fewer) else best
        return best

    def _loaded(self, case: ConcreteFile) -> ConcreteScenario:
        return ConcreteScenario(self._name, case, YamlDocument(self._name, {}), self._folder)

    def _settings_in(self, case: ConcreteScenario) -> EpisodeSettings:
        return case.recording.spec.settings.model_copy(update=self._stack)

    def _run_as_written(self, case: ConcreteScenario) -> EpisodeRecord:
        """The episode that `hdsim stress` will make of the case."""
        return simulate(case.episode(self._settings_in(case)).with_settings(record=False), review=False)

    def _other_passes(self, case: ConcreteFile) -> bool:
        if self._other is None:
            return True
        loaded = self._loaded(case)
        with self._other.driving():
            run = simulate(loaded.episode(self._other.in_place_of(self._settings_in(loaded))), review=False)
        self._seconds_left -= run.summary["simulated_s"]
        has_met = run.summary["status"] not in STACK_FAULTS and run.summary["scenario"]["encountered"]
        return bool(has_met) and not stack_collisions(run)

    def _collides(self, cut: Cut) -> bool:
        """Whether the same two collide again, in the same type of crash."""
        if cut not in self._repeats and self._seconds_left > 0.0:
            self._repeats[cut] = None
            if draft := self._drafter.draft(cut):
                case = self._loaded(draft)
                run = simulate(as_recorded(case.recording, self._settings_in(case)), review=False)
                self._seconds_left -= run.summary["simulated_s"] + AFTERMATH
                number = _hit(draft, run)
                if number is not None and stack_collisions(run)[number]["type"] == draft.hazard.type:
                    self._repeats[cut] = _Repeat(draft, run, number)
        return self._repeats.get(cut) is not None

    def _keeps_the_failure(self, cut: Cut) -> bool:
        if cut not in self._cases:
            if not (self._collides(cut) and (repeat := self._repeats[cut])):
                return False
            self._cases[cut] = self._confirmed(repeat)
        return self._cases[cut] is not None

    def _confirmed(self, repeat: _Repeat) -> ConcreteFile | None:
        """The finished case, if its collision is judged and grouped as the failure was. The dearest test is last."""
        failure, group = judge_collisions(repeat.run)[repeat.number], self._failure.get("group")
        is_comparable = not self._episode.version_note  # another release may have judged the same crash otherwise
        if is_comparable and not _is_judged_alike(failure, self._failure):
            return None
        case = self._drafter.timed(repeat.draft, repeat.run, failure)
        if not self._other_passes(case):
            return None
        if not (group and is_comparable):
            return case
        self._seconds_left -= GROUPING_RUNS * repeat.run.summary["simulated_s"]
        return case if find_group(repeat.run, failure)[0] == group else None


def _is_judged_alike(again: dict[str, Any], failure: Failure) -> bool:
    """A cut must also stay one that a reference driver escapes, or no mended stack could be expected to pass it."""
    stays_to_fix = again["to_fix"] or not failure.get("to_fix")
    stays_fair = reference_escapes(again) or not reference_escapes(failure)
    return again["verdict"] == failure["verdict"] and stays_to_fix and stays_fair


def _hit(case: ConcreteFile, run: EpisodeRecord) -> int | None:
    """The number of the case's own collision, among the stack's in a run."""
    hits = [(event["actors"][1], event["t"]) for event in stack_collisions(run)]
    return recurrence(hits, case.hazard.actor, case.hazard.impact or 0.0)


def _drove_alike(one: EpisodeRecord, other: EpisodeRecord, ticks: int) -> bool:
    assert one.commands is not None and other.commands is not None
    return all(np.array_equal(one.commands[name][:ticks], other.commands[name][:ticks]) for name in ("accel", "steer"))
