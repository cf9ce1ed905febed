"""The smallest set of the drivers' edits without which a crash does not happen."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.stack.errors import StackError
from hdsim_evaluation.verdicts.counterfactuals import (
    BLINDING,
    OUTRIGHT,
    Experiments,
    Misperceptions,
    NotDeterministicError,
    Nudge,
    Suspect,
)
from hdsim_evaluation.verdicts.mistakes import ABOUT_SIGNS, OUT_OF_LANE, Consequence, consequences, involvement_of
from hdsim_evaluation.verdicts.wording import (
    NAMED_ERRORS,
    among_normal_drivers,
    because,
    by_the_stack,
    by_timing,
    merely_at_work,
)
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.settings import EMBEDDED

Edits = frozenset[Suspect]

LATELY = 5.0  # s before the impact
LISTED_DRIVERS = 2
NUDGES = (Nudge(0.2, 0.1), Nudge(-0.2, -0.1), Nudge(0.2, -0.1), Nudge(-0.2, 0.1))


class Effort(NamedTuple):
    runs: int  # after which nothing new is tried, though a finding is still checked
    drivers: int  # the nearest, who are tried one by one
    nudges: int


BUILT_IN, RERUN = Effort(200, 8, 4), Effort(18, 3, 2)


def _union(groups: Iterable[Edits]) -> Edits:
    return frozenset().union(*groups)


class _Inquiry:
    def __init__(self, experiments: Experiments) -> None:
        self._lab, self._effort = experiments, BUILT_IN if experiments.is_built_in else RERUN
        self._seen = Misperceptions(experiments)
        self._lately = experiments.impact - round(LATELY / experiments.dt)
        self._part = cache(partial(involvement_of, experiments))

    @property
    def _has_time(self) -> bool:
        return self._lab.runs < self._effort.runs

    def _works(self, fork: int, removed: Edits) -> bool:
        return not self._lab.run(fork, removed).crashes

    def _reduced(self, fork: int, groups: list[Edits]) -> Edits:
        """Leaves out each group that is not needed, the last first."""
        needed = _union(groups)
        for group in reversed(groups):
            if self._has_time and needed - group and self._works(fork, needed - group):
                needed -= group
        return needed

    def _driver_sets(self) -> Iterator[Edits]:
        """The edits of each driver whose being normal removes the crash, else those of the fewest drivers.

        Where the stack broke a rule, no third driver's error is the cause.
        """
        fork, found = self._lab.forks[-1], False
        near = [edits for actor, edits in self._lab.suspects.items() if actor == self._lab.other or not self._lab.rule]
        near = near[: self._effort.drivers]
        for edits in near:
            if self._has_time and self._works(fork, edits):
                found = True
                yield edits
        if not found and len(near) > 1 and self._works(fork, _union(near)):
            yield self._reduced(fork, near)

    def _smallest(self, fork: int, edits: Edits) -> Edits:
        layers = dict.fromkeys(edit[:2] for edit in sorted(edits))
        edits = self._reduced(fork, [frozenset(edit for edit in edits if edit[:2] == layer) for layer in layers])
        return self._reduced(fork, [frozenset([edit]) for edit in sorted(edits)])

    def _explains(self, edit: Suspect, found: Consequence, since: int) -> bool:
        if edit.kind not in found.deed.explained_by or not self._seen.value(edit, since):
            return False
        if self._lab.rule and not found.deed.is_wrong and edit.kind not in BLINDING:
            return False  # nobody need respond perfectly to a stack that breaks a rule
        return edit.kind != "miss_object" or self._seen.overlooked(edit.actor, found.part.victim, since)

    def _deeds(self, fork: int, removed: Edits) -> dict[int, Consequence]:
        """By driver, a mistake that is gone with these edits and that they can explain. Empty if the crash stays."""
        trial, deeds = self._lab.run(fork, removed), {}
        for actor in sorted({edit.actor for edit in removed}) if not trial.crashes else ():
            part = self._part(actor)
            for deed in reversed(consequences(self._lab, part, trial, fork) if part else []):
                if any(self._explains(edit, deed, fork) for edit in removed if edit.actor == actor):
                    deeds[actor] = deed
        return deeds

    def _is_gross(self, edit: Suspect, fork: int, found: Consequence) -> bool:
        """An outright error, or a lane seen far off, that was at work lately. A light is missed well before that."""
        since = fork if found.deed.explained_by == ABOUT_SIGNS else max(fork, self._lately)
        far_off = edit.kind == "lane_offset" and abs(self._seen.value(edit, since)) > OUT_OF_LANE
        return (far_off or edit.kind in OUTRIGHT) and self._explains(edit, found, since)

    def _errors(self, fork: int, edits: Edits, deeds: Mapping[int, Consequence]) -> dict[Edits, bool]:
        """Those that can explain the deeds, the likeliest first, and whether each is gross.

        A driver's edits of one kind are one error.
        """
        errors, gross = defaultdict(set), defaultdict[tuple[int, int, int], bool](bool)
        for edit in edits:
            if (found := deeds.get(edit.actor)) and self._explains(edit, found, fork):
                key = found.rank, found.deed.explained_by.index(edit.kind), edit.actor
                errors[key].add(edit)
                gross[key] |= self._is_gross(edit, fork, found)
        ordered = sorted(errors, key=lambda key: (key[0], not gross[key], key))
        return {frozenset(errors[key]): gross[key] for key in ordered}

    def _tries(self, fork: int, edits: Edits, deeds: Mapping[int, Consequence]) -> Iterator[tuple[int, Edits]]:
        """With its turn: each gross error, all of them, and then those with each matter of degree."""
        errors = self._errors(fork, edits, deeds)
        gross = [error for error, is_gross in errors.items() if is_gross]
        for error in gross:
            found = deeds[min(error).actor]
            # To miss a green light is no mistake by itself.
            if min(error).kind != "miss_sign" or found.part.sign != "light" or found.deed.explained_by == ABOUT_SIGNS:
                yield 0, error
        yield from [(1, _union(gross))] if gross else []
        yield from ((2, _union([*gross, error])) for error in errors if error not in gross)

    def _candidates(self, edits: Edits) -> Iterator[tuple[int, Edits]]:
        """First mistakes before those that follow from them, and late forks before early ones, which leave more to
        chance. Last come the fewest edits of any kind.
        """
        telling = {fork: deeds for fork in self._lab.forks if self._has_time and (deeds := self._deeds(fork, edits))}
        ranks = {fork: min(found.rank for found in deeds.values()) for fork, deeds in telling.items()}
        for rank in sorted(set(ranks.values())):
            forks = [fork for fork in telling if ranks[fork] == rank]
            tried = forks if self._lab.is_built_in else dict.fromkeys((forks[0], forks[-1]))
            tries = [(*each, fork) for fork in tried for each in self._tries(fork, edits, telling[fork])]
            for _, removed, fork in sorted(tries, key=itemgetter(0)):
                if self._has_time:
                    yield fork, removed
            for fork in forks:
                yield fork, self._smallest(fork, edits)

    def _is_robust(self, fork: int, removed: Edits) -> bool:
        """With the driver a little ahead or behind, the crash stays with the edits and goes without them."""
        nudged = [(min(removed).actor, nudge) for nudge in NUDGES[: self._effort.nudges]]
        if 4 * sum(self._lab.run(fork, removed, nudge).crashes for nudge in nudged) > len(nudged):
            return False
        return 2 * sum(self._lab.run(fork, frozenset(), nudge).crashes for nudge in nudged) >= len(nudged)

    def _is_plain(self, fork: int, removed: Edits, deeds: Mapping[int, Consequence]) -> bool:
        """A gross error of the other party is no matter of luck, however close the crash."""
        found = deeds.get(self._lab.other)
        if found is None or (self._lab.rule and not found.deed.is_wrong):
            return False
        return any(self._is_gross(edit, fork, found) for edit in removed if edit.actor == self._lab.other)

    def _shown(self, edits: Edits) -> tuple[int, Edits] | None:
        """The fork, and those of the edits, that show a cause."""
        self._seen.read(edits)
        for fork, removed in self._candidates(edits):
            deeds = self._deeds(fork, removed)
            if deeds and len({(edit.actor, edit.kind) for edit in removed}) == 1:  # one edit of the kind may do
                fewer = self._reduced(fork, [frozenset([edit]) for edit in sorted(removed)])
                removed = fewer if self._deeds(fork, fewer) == deeds else removed
            if deeds and (self._is_plain(fork, removed, deeds) or self._is_robust(fork, removed)):
                return fork, removed
        return None

    def _by_edits(self, fork: int, removed: Edits) -> dict[str, Any]:
        lab, deeds = self._lab, self._deeds(fork, removed)
        errors = list(self._errors(fork, removed, deeds))[:NAMED_ERRORS]
        named = {edit: value for error in errors for edit, value in self._values(fork, error).items()}
        clean = all(hit["actor"] != EGO_ID for hit in lab.run(fork, removed).collisions)
        text = because(lab, named, deeds, clean, others=len(removed) > len(named))
        return self._found(text, "edits", fork, self._values(fork, removed))

    def cause(self) -> dict[str, Any]:
        lab, earliest = self._lab, self._lab.forks[-1]
        everything, part = _union(lab.suspects.values()), self._part(lab.other)
        if not everything:
            return _cause(among_normal_drivers(lab, part), "normal_traffic")
        lab.run(earliest, frozenset())
        if not self._works(earliest, everything):
            return self._found(among_normal_drivers(lab, part), "normal_traffic", earliest, {})
        first_set = None
        for edits in self._driver_sets():
            first_set = first_set or edits
            if shown := self._shown(edits):
                return self._by_edits(*shown)
        if lab.rule:
            return self._found(by_the_stack(lab, part), "stack", earliest, {})
        values = self._values(earliest, self._smallest(earliest, first_set)) if first_set else {}
        return self._found(by_timing(lab, part, values), "timing", earliest, values)

    def at_work(self) -> dict[str, Any]:
        """For a world that cannot be run again: the edits of the nearest drivers that had any effect."""
        lab = self._lab
        edits = _union(list(lab.suspects.values())[:LISTED_DRIVERS])
        self._seen.read(edits)
        values = {edit: value for edit, value in self._values(lab.forks[-1], edits).items() if value}
        return self._found(merely_at_work(lab, values), "active_edits", lab.forks[-1], values)

    def _values(self, fork: int, edits: Edits) -> dict[Suspect, float]:
        return {edit: self._seen.value(edit, fork) for edit in sorted(edits)}

    def _found(self, text: str, kind: str, fork: int, values: dict[Suspect, float]) -> dict[str, Any]:
        edits = [
            {"actor": edit.actor, "layer": edit.layer, "kind": edit.kind, "value": round(value, 3)}
            for edit, value in values.items()
        ]
        return _cause(text, kind) | {"edits": edits, "fork_t": round(fork * self._lab.dt, 9), "runs": self._lab.runs}


def _cause(text: str, kind: str) -> dict[str, Any]:
    return {"text": text, "kind": kind, "edits": [], "fork_t": None, "runs": 0}


def find_cause(episode: EpisodeRecord, failure: dict[str, Any]) -> dict[str, Any]:
    """`failure` is one of those of `judge_collisions`. A user's stack is run again, about twenty times at most."""
    experiments = Experiments(episode, failure["t"], failure["other"], failure["evidence"]["rule"])
    if episode.settings.backend != EMBEDDED:
        return _Inquiry(experiments).at_work()
    try:
        return _Inquiry(experiments).cause()
    except NotDeterministicError as error:
        text = f"No cause can be shown, as the stack is not deterministic: run again on the same input, {error}."
        return _cause(text, "not_deterministic") | {"first_differing_t": error.t}
    except (StackError, InputError) as error:
        last_line = str(error).strip().splitlines()[-1:]
        return _cause(
            f"No cause can be shown, as the stack failed when it was run again: {''.join(last_line)}", "unknown"
        )
