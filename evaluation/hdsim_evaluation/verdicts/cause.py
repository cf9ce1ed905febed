"""The minimal cause set of a crash: the fewest perception edits without which, in replay, it does not happen."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.stack.errors import StackError
from hdsim_evaluation.verdicts import counterfactuals, wording
from hdsim_evaluation.verdicts.counterfactuals import CounterfactualReplay, DriverEdit, Edits, Nudge
from hdsim_evaluation.verdicts.mistakes import ABOUT_SIGNS, OUT_OF_LANE, RankedMistake, involvement_of, mistakes_removed
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.settings import EMBEDDED

LATELY = 5.0  # s before the impact, within which an error counts as recent
LISTED_DRIVERS = 2
NUDGES = (Nudge(0.2, 0.1), Nudge(-0.2, -0.1), Nudge(0.2, -0.1), Nudge(-0.2, 0.1))


class Budget(NamedTuple):
    runs: int  # replays after which nothing new is tried, though a finding is still checked
    drivers: int  # how many of the nearest drivers are tried one by one
    nudges: int


BUILT_IN, RERUN = Budget(200, 8, 4), Budget(18, 3, 2)


def _union(groups: Iterable[Edits]) -> Edits:
    return frozenset().union(*groups)


class _CauseSearch:
    def __init__(self, replay: CounterfactualReplay) -> None:
        self._replay, self._budget = replay, BUILT_IN if replay.is_built_in else RERUN
        self._effects = counterfactuals.Misperceptions(replay)
        self._lately = replay.impact - round(LATELY / replay.dt)
        self._party = cache(partial(involvement_of, replay))

    @property
    def _has_budget(self) -> bool:
        return self._replay.runs < self._budget.runs

    def _prevents(self, fork: int, removed: Edits) -> bool:
        return not self._replay.run(fork, removed).crashes

    def _reduced(self, fork: int, groups: list[Edits]) -> Edits:
        """Delta debugging: leaves out each group that is not needed, the last first."""
        needed = _union(groups)
        for group in reversed(groups):
            if self._has_budget and needed - group and self._prevents(fork, needed - group):
                needed -= group
        return needed

    def _driver_sets(self) -> Iterator[Edits]:
        """The edits of each driver whose being normal removes the crash, else those of the fewest drivers.

        Where the stack broke a rule, no third driver's error is the cause.
        """
        replay, fork, found = self._replay, self._replay.forks[-1], False
        near = [edits for actor, edits in replay.edits_by_driver.items() if actor == replay.other or not replay.rule]
        near = near[: self._budget.drivers]
        for edits in near:
            if self._has_budget and self._prevents(fork, edits):
                found = True
                yield edits
        if not found and len(near) > 1 and self._prevents(fork, _union(near)):
            yield self._reduced(fork, near)

    def _smallest(self, fork: int, edits: Edits) -> Edits:
        layers = dict.fromkeys(edit[:2] for edit in sorted(edits))
        edits = self._reduced(fork, [frozenset(edit for edit in edits if edit[:2] == layer) for layer in layers])
        return self._reduced(fork, [frozenset([edit]) for edit in sorted(edits)])

    def _explains(self, edit: DriverEdit, found: RankedMistake, since: int) -> bool:
        if edit.kind not in found.mistake.explained_by or not self._effects.value(edit, since):
            return False
        if self._replay.rule and not found.mistake.is_wrong and edit.kind not in counterfactuals.BLINDING:
            return False  # nobody need respond perfectly to a stack that breaks a rule
        return edit.kind != "miss_object" or self._effects.overlooked(edit.actor, found.party.victim, since)

    def _mistakes(self, fork: int, removed: Edits) -> dict[int, RankedMistake]:
        """By driver, a mistake that is gone with these edits and that they can explain. Empty if the crash stays."""
        run, mistakes = self._replay.run(fork, removed), {}
        for actor in sorted({edit.actor for edit in removed}) if not run.crashes else ():
            party = self._party(actor)
            for found in reversed(mistakes_removed(self._replay, party, run, fork) if party else []):
                if any(self._explains(edit, found, fork) for edit in removed if edit.actor == actor):
                    mistakes[actor] = found
        return mistakes

    def _is_gross(self, edit: DriverEdit, fork: int, found: RankedMistake) -> bool:
        """An outright error, or a lane seen far off, that was at work lately. A light is missed well before that."""
        since = fork if found.mistake.explained_by == ABOUT_SIGNS else max(fork, self._lately)
        far_off = edit.kind == "lane_offset" and abs(self._effects.value(edit, since)) > OUT_OF_LANE
        return (far_off or edit.kind in counterfactuals.OUTRIGHT) and self._explains(edit, found, since)

    def _errors(self, fork: int, edits: Edits, mistakes: Mapping[int, RankedMistake]) -> dict[Edits, bool]:
        """The errors that can explain the mistakes, the likeliest first, and whether each is gross.

        A driver's edits of one kind are one error.
        """
        errors, gross = defaultdict(set), defaultdict[tuple[int, int, int], bool](bool)
        for edit in edits:
            if (found := mistakes.get(edit.actor)) and self._explains(edit, found, fork):
                key = found.rank, found.mistake.explained_by.index(edit.kind), edit.actor
                errors[key].add(edit)
                gross[key] |= self._is_gross(edit, fork, found)
        ordered = sorted(errors, key=lambda key: (key[0], not gross[key], key))
        return {frozenset(errors[key]): gross[key] for key in ordered}

    def _tries(self, fork: int, edits: Edits, mistakes: Mapping[int, RankedMistake]) -> Iterator[tuple[int, Edits]]:
        """Sets of edits to remove, with priorities: each gross error; all of those; those plus each lesser error."""
        errors = self._errors(fork, edits, mistakes)
        gross = [error for error, is_gross in errors.items() if is_gross]
        for error in gross:
            found = mistakes[min(error).actor]
            missed_a_light = min(error).kind == "miss_sign" and found.party.sign == "light"
            if not missed_a_light or found.mistake.explained_by == ABOUT_SIGNS:  # to miss a green one is no mistake
                yield 0, error
        yield from [(1, _union(gross))] if gross else []
        yield from ((2, _union([*gross, error])) for error in errors if error not in gross)

    def _candidates(self, edits: Edits) -> Iterator[tuple[int, Edits]]:
        """Forks and edits to try: first mistakes before those that follow from them, and late forks before early
        ones, which leave more to chance. Last come the fewest edits of any kind.
        """
        by_fork = {fork: self._mistakes(fork, edits) for fork in self._replay.forks if self._has_budget}
        ranks = {fork: min(found.rank for found in each.values()) for fork, each in by_fork.items() if each}
        for rank in sorted(set(ranks.values())):
            forks = [fork for fork in ranks if ranks[fork] == rank]
            tried = forks if self._replay.is_built_in else dict.fromkeys((forks[0], forks[-1]))
            tries = [(*each, fork) for fork in tried for each in self._tries(fork, edits, by_fork[fork])]
            for _, removed, fork in sorted(tries, key=itemgetter(0)):
                if self._has_budget:
                    yield fork, removed
            for fork in forks:
                yield fork, self._smallest(fork, edits)

    def _is_robust(self, fork: int, removed: Edits) -> bool:
        """Whether, with the driver nudged ahead or behind, the crash stays with the edits and goes without them."""
        nudged = [(min(removed).actor, nudge) for nudge in NUDGES[: self._budget.nudges]]
        if 4 * sum(self._replay.run(fork, removed, nudge).crashes for nudge in nudged) > len(nudged):
            return False
        return 2 * sum(self._replay.run(fork, frozenset(), nudge).crashes for nudge in nudged) >= len(nudged)

    def _is_plain(self, fork: int, removed: Edits, mistakes: Mapping[int, RankedMistake]) -> bool:
        """Whether the other party made a gross error. That is no matter of luck, however close the crash."""
        found = mistakes.get(self._replay.other)
        if found is None or (self._replay.rule and not found.mistake.is_wrong):
            return False
        return any(self._is_gross(edit, fork, found) for edit in removed if edit.actor == self._replay.other)

    def _shown(self, edits: Edits) -> tuple[int, Edits] | None:
        """A fork, and a subset of the edits whose removal there shows a cause; or None."""
        self._effects.read(edits)
        for fork, removed in self._candidates(edits):
            mistakes = self._mistakes(fork, removed)
            if mistakes and len({(edit.actor, edit.kind) for edit in removed}) == 1:  # one edit of the kind may do
                fewer = self._reduced(fork, [frozenset([edit]) for edit in sorted(removed)])
                removed = fewer if self._mistakes(fork, fewer) == mistakes else removed
            if mistakes and (self._is_plain(fork, removed, mistakes) or self._is_robust(fork, removed)):
                return fork, removed
        return None

    def _by_edits(self, fork: int, removed: Edits) -> dict[str, Any]:
        replay, mistakes = self._replay, self._mistakes(fork, removed)
        errors = list(self._errors(fork, removed, mistakes))[: wording.NAMED_ERRORS]
        named = {edit: value for error in errors for edit, value in self._values(fork, error).items()}
        clean = all(hit["actor"] != EGO_ID for hit in replay.run(fork, removed).collisions)
        text = wording.edits_text(replay, named, mistakes, clean, others=len(removed) > len(named))
        return self._found(text, "edits", fork, self._values(fork, removed))

    def cause(self) -> dict[str, Any]:
        replay, earliest = self._replay, self._replay.forks[-1]
        everything, party = _union(replay.edits_by_driver.values()), self._party(replay.other)
        if not everything:
            return _cause(wording.normal_traffic_text(replay, party), "normal_traffic")
        replay.run(earliest, frozenset())
        if not self._prevents(earliest, everything):
            return self._found(wording.normal_traffic_text(replay, party), "normal_traffic", earliest, {})
        first_set = None
        for edits in self._driver_sets():
            first_set = first_set or edits
            if shown := self._shown(edits):
                return self._by_edits(*shown)
        if replay.rule:
            return self._found(wording.stack_text(replay, party), "stack", earliest, {})
        values = self._values(earliest, self._smallest(earliest, first_set)) if first_set else {}
        return self._found(wording.timing_text(replay, party, values), "timing", earliest, values)

    def active_edits(self) -> dict[str, Any]:
        """For a world that cannot be run again: the edits of the nearest drivers that had any effect."""
        replay = self._replay
        edits = _union(list(replay.edits_by_driver.values())[:LISTED_DRIVERS])
        self._effects.read(edits)
        values = {edit: value for edit, value in self._values(replay.forks[-1], edits).items() if value}
        return self._found(wording.active_edits_text(replay, values), "active_edits", replay.forks[-1], values)

    def _values(self, fork: int, edits: Edits) -> dict[DriverEdit, float]:
        return {edit: self._effects.value(edit, fork) for edit in sorted(edits)}

    def _found(self, text: str, kind: str, fork: int, values: dict[DriverEdit, float]) -> dict[str, Any]:
        edits = [
            {"actor": edit.actor, "layer": edit.layer, "kind": edit.kind, "value": round(value, 3)}
            for edit, value in values.items()
        ]
        fork_t = round(fork * self._replay.dt, 9)
        return _cause(text, kind) | {"edits": edits, "fork_t": fork_t, "runs": self._replay.runs}


def _cause(text: str, kind: str) -> dict[str, Any]:
    return {"text": text, "kind": kind, "edits": [], "fork_t": None, "runs": 0}


def find_cause(episode: EpisodeRecord, failure: Mapping[str, Any]) -> dict[str, Any]:
    """The `cause` of a failure from `judge_collisions`. A user's stack is run again, about twenty times at most."""
    replay = CounterfactualReplay(episode, failure["t"], failure["other"], failure["evidence"]["rule"])
    cause = _search(episode, replay)
    if replay.is_scripted and "scripted" not in cause["text"]:
        cause["text"] += f" {wording.scripted_text(replay)}"
    return cause


def _search(episode: EpisodeRecord, replay: CounterfactualReplay) -> dict[str, Any]:
    if episode.settings.backend != EMBEDDED:
        return _CauseSearch(replay).active_edits()
    try:
        return _CauseSearch(replay).cause()
    except counterfactuals.NotDeterministicError as error:
        text = f"No cause can be shown, as the stack is not deterministic: run again on the same input, {error}."
        return _cause(text, "not_deterministic") | {"first_differing_t": error.t}
    except (StackError, InputError) as error:
        last_line = str(error).strip().splitlines()[-1:]
        text = f"No cause can be shown, as the stack failed when it was run again: {''.join(last_line)}"
        return _cause(text, "unknown")
