"""The sentence for each kind of cause, with the values that the drivers' perception edits really had."""

from collections.abc import Mapping

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.metrics.crash_types import LOOK_BACK
from hdsim_drivers.perception.program import BOUNDS, EditKind
from hdsim_evaluation.verdicts import mistakes
from hdsim_evaluation.verdicts.counterfactuals import OUTRIGHT, CounterfactualReplay, DriverEdit
from hdsim_evaluation.verdicts.crash import name_in
from hdsim_evaluation.verdicts.mistakes import Involvement, RankedMistake, running_words, straying_words
from hdsim_evaluation.verdicts.road_user import HALTED
from hdsim_evaluation.verdicts.rules import KMH

NAMED_ERRORS = 3  # at most, in one cause
EMERGENCY_STOP = -6.0  # m/s²; less is not worth a word, in front of a stack that broke a rule
OWN_MISTAKE = "The stack's own mistake: it"

_BREACHES = {  # by rule
    "reversing": "reversed into {other}",
    "red light": "ran the red light",
    "stop sign": "ran the stop sign",
    "give way": "did not give way to {other}",
    "lane change": "changed lane without room for {other}",
    "pulling out": "pulled out in front of {other}",
    "wrong side": "drove on the wrong side of the road",
    "left the road": "left the road",
    "scenery": "left the road",
    "clear distance": "did not keep a clear distance from {other}",
    "speeding": "was speeding",
    "abrupt braking": "braked hard for no reason",
    "needless stop": "slowed or stopped for no reason",
}
# For a value above zero, and for one below.
_PHRASES: dict[EditKind, tuple[str, str]] = {
    "others_speed": ("saw others as {share} faster than they were", "saw others as {share} slower than they were"),
    "own_speed": ("felt {share} faster than it was going", "felt {share} slower than it was going"),
    "distance": ("saw gaps as {share} longer than they were", "saw gaps as {share} shorter than they were"),
    "size": ("saw others as {share} bigger than they were", "saw others as {share} smaller than they were"),
    "lateral": ("saw others {size} m too far to the side", "saw others {size} m too near its path"),
    "miss_object": ("overlooked {victim}",) * 2,
    "lane_bend": ("saw the road bend {size} m too far left", "saw the road bend {size} m too far right"),
    "lane_offset": ("saw its lane {size} m too far left", "saw its lane {size} m too far right"),
    "light_colour": ("still saw green for {size} s after the light changed", "took amber for red"),
    "miss_sign": ("overlooked the {sign} ahead",) * 2,
    "delay": ("reacted {size} s more slowly than usual",) * 2,
    "glance": ("looked away for {size} s",) * 2,
}
_NOUNS: dict[EditKind, str] = {
    "glance": "glance",
    "delay": "delay",
    "miss_object": "oversight",
    "miss_sign": "oversight",
}


def _listed(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:]


def _misperceptions(
    values: Mapping[DriverEdit, float], actor: int, victim: str = "other traffic", sign: str = "light or sign"
) -> list[str]:
    """A phrase for each kind of edit of one driver. Edits of one kind add up, within its bounds."""
    phrases = []
    for kind in dict.fromkeys(edit.kind for edit in values if edit.actor == actor):
        alike = {edit: value for edit, value in values.items() if (edit.actor, edit.kind) == (actor, kind)}
        low, high = BOUNDS[kind]
        value = max(alike.values()) if kind == "glance" else min(max(sum(alike.values()), low), high)
        phrase = _PHRASES[kind][value < 0.0]
        if kind == "glance" and all(edit.layer == "physiology" for edit in alike):
            phrase = "nodded off for {size} s"
        share = f"{abs(value):.0%}" if abs(value) > 0.005 else "under 1%"
        size = f"{abs(value):.1f}" if abs(value) > 0.05 else "under 0.1"
        phrases.append(phrase.format(share=share, size=size, victim=victim, sign=sign))
    return phrases


def _those(values: Mapping[DriverEdit, float]) -> str:
    (first, *rest) = {(edit.actor, edit.kind): edit for edit in values}.values()
    if rest:
        return "those errors"
    dozed = first.kind == "glance" and all(edit.layer == "physiology" for edit in values)
    return f"that {'lapse' if dozed else _NOUNS.get(first.kind, 'misjudgement')}"


def _breach(replay: CounterfactualReplay) -> str:
    """The stack's breach of the rule, in words."""
    words = _BREACHES.get(replay.rule or "", f"broke the rule '{replay.rule}'")
    return words.format(other=name_in(replay.record.rows, replay.other))


def edits_text(
    replay: CounterfactualReplay,
    values: Mapping[DriverEdit, float],
    mistake_of: Mapping[int, RankedMistake],
    clean: bool,
    others: bool,
) -> str:
    """The cause in words. `clean`: without these edits the stack hits nobody. `others`: more edits go unnamed."""
    rows, clauses = replay.record.rows, []
    for actor in dict.fromkeys(edit.actor for edit in values):
        mistake, party = mistake_of[actor].mistake, mistake_of[actor].party
        victim = name_in(rows, party.victim)
        parts = _misperceptions(values, actor, victim, party.sign)
        named = any(victim in each for each in parts[-1:])
        drifted = all(edit.kind in ("lane_offset", "lane_bend") for edit in values if edit.actor == actor)
        words = straying_words(party.offset) if drifted and mistake.words == mistakes.MOVED_OVER else mistake.words
        parts.append(words.format(whom="it" if named else victim, whose="its" if named else f"{victim}'s"))
        if party.hit and party.victim != EGO_ID:
            parts.append(f"hit {'it' if any(victim in each for each in parts) else victim}")
        clauses.append(f"{name_in(rows, actor)} {_listed(parts)}")
    ending = "there is no crash" if clean else "this crash does not happen"
    if replay.other not in mistake_of:
        ending = f"the stack and {name_in(rows, replay.other)} do not collide"
    removed = ", among other errors; without those errors" if others else f"; without {_those(values)}"
    text = _sentence(f"{'; '.join(clauses)}{removed} {ending}.")
    if not replay.rule:
        return text
    shared = any(found.mistake.is_wrong and found.party.victim == EGO_ID for found in mistake_of.values())
    return f"{'Both erred. The stack' if shared else OWN_MISTAKE} {_breach(replay)}. {text}"


def _manoeuvre(replay: CounterfactualReplay, party: Involvement | None) -> str | None:
    """What the other party did that brought it to the stack, if anything."""
    if party is not None and party.hit and party.victim != EGO_ID:
        seconds = (replay.impact - 1 - party.did.rows["tick"][-1]) * replay.dt
        return f"had collided with {name_in(replay.record.rows, party.victim)}, {seconds:.1f} s before"
    if party is None or party.type is None:
        return None
    rows = party.did.rows[-round(LOOK_BACK / party.did.dt) :]
    if party.line and party.line.ran:
        return running_words(party.line)
    if party.reversed_into:
        return "reversed into the stack"
    if party.had_to_yield and party.type not in mistakes.IN_LINE:
        return "did not give way to the stack"
    if party.type == "cut_in" and party.rule != "give way":  # else it was the stack that turned across it
        return "moved over into the stack's path"
    if party.type == "oncoming" and abs(party.offset) > mistakes.OUT_OF_LANE:
        return straying_words(party.offset)
    notable = replay.is_scripted or rows["accel"].min() < (EMERGENCY_STOP if party.rule else mistakes.HARD_BRAKING)
    if party.type == "lead_braking" and notable:
        return f"braked at {-rows['accel'].min():.1f} m/s² in front of the stack"
    if party.rule:
        return None
    if party.type in mistakes.AT_A_JUNCTION:
        return "crossed the stack's path"
    return "ran into the stack from behind" if party.type == "struck_from_behind" else None


def _in_the_record(replay: CounterfactualReplay, party: Involvement | None) -> str:
    """A sentence on who did what, where no edit is the cause. It is empty if nobody did anything."""
    name, manoeuvre = name_in(replay.record.rows, replay.other), _manoeuvre(replay, party)
    as_scripted = replay.is_scripted and party is not None and party.victim == EGO_ID
    theirs = _sentence(f"{name} {manoeuvre}{', as scripted' * as_scripted}.") if manoeuvre else ""
    if replay.rule:
        return f"{OWN_MISTAKE} {_breach(replay)}. {theirs}".strip()
    was_ahead = party is not None and party.victim == EGO_ID and party.type in mistakes.IN_LINE
    return theirs or (f"The stack ran into {name}, which was ahead of it." if was_ahead else "")


def stack_text(replay: CounterfactualReplay, party: Involvement | None) -> str:
    return f"{_in_the_record(replay, party)} No other driver's misperception led to it."


def _gravest(values: Mapping[DriverEdit, float]) -> dict[DriverEdit, float]:
    """The edits worth naming: outright errors, and then those that use most of their bounds."""
    active = [edit for edit, value in values.items() if value]
    active.sort(key=lambda edit: (edit.kind not in OUTRIGHT, -abs(values[edit]) / max(map(abs, BOUNDS[edit.kind]))))
    named = list(dict.fromkeys((edit.actor, edit.kind) for edit in active))[:NAMED_ERRORS]
    return {edit: values[edit] for edit in active if (edit.actor, edit.kind) in named}


def _clauses(replay: CounterfactualReplay, values: Mapping[DriverEdit, float]) -> list[str]:
    rows, actors = replay.record.rows, dict.fromkeys(edit.actor for edit in values)
    return [f"{name_in(rows, actor)} {_listed(_misperceptions(values, actor))}" for actor in actors]


def timing_text(replay: CounterfactualReplay, party: Involvement | None, values: Mapping[DriverEdit, float]) -> str:
    story, named = _in_the_record(replay, party), _gravest(values)
    if story:
        return f"{story} No misperception explains it: among normal drivers the two are only placed differently."
    if not named or len(named) < len(values):
        return "A matter of timing: no one error explains it, but among normal drivers the two miss each other."
    return (
        f"A matter of timing: {' and '.join(_clauses(replay, named))}. Without {_those(named)} the two miss each"
        " other, but only because they are placed differently."
    )


def active_edits_text(replay: CounterfactualReplay, values: Mapping[DriverEdit, float]) -> str:
    seconds = (replay.impact - replay.forks[-1]) * replay.dt
    found = "; ".join(_clauses(replay, _gravest(values))) or "no nearby driver misperceived anything"
    return f"No cause is proven, as CARLA cannot be rerun exactly. In the last {seconds:.0f} s, {found}."


def scripted_text(replay: CounterfactualReplay) -> str:
    rows = replay.record.rows
    what = "stood" if np.abs(rows["speed"][rows["id"] == replay.other]).max() < HALTED else "moved"
    return _sentence(f"{name_in(rows, replay.other)} {what} as scripted.")


def normal_traffic_text(replay: CounterfactualReplay, party: Involvement | None) -> str:
    rows, story = replay.record.rows, _in_the_record(replay, party)
    theirs, name = rows[rows["id"] == replay.other], name_in(rows, replay.other)
    seconds = (replay.impact - replay.forks[-1]) * replay.dt
    if theirs["wrecked"][theirs["tick"] >= replay.forks[-1]].all():
        ending = f"{name} had crashed over {seconds:.0f} s before; no driver's error since then plays a part."
    elif name.startswith("pedestrian"):
        what = f"was moving at {theirs['speed'][-1] * KMH:.0f} km/h" if theirs["speed"][-1] > 0.3 else "stood still"
        speed = abs(rows["speed"][rows["id"] == EGO_ID][-1]) * KMH
        ending = f"{name} {what}{', as scripted,' * replay.is_scripted} when the stack came at {speed:.0f} km/h."
    elif replay.is_scripted:
        is_told = _manoeuvre(replay, party) is not None
        ending = "No driver's misperception plays a part." if is_told else scripted_text(replay)
    elif not replay.edits_by_driver:
        ending = "No driver was impaired at the time: the crash happens among normal drivers too."
    else:
        ending = "The crash happens among normal drivers too:"
        ending += f" it stays when all are made normal {seconds:.0f} s before it."
    return f"{story} {_sentence(ending)}".strip()
