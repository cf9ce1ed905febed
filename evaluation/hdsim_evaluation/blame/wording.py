"""A cause as a sentence, with the values that the drivers' edits really had."""

from collections.abc import Mapping

from hdsim_drivers.perception.program import EditKind
from hdsim_evaluation.blame.consequences import Consequence
from hdsim_evaluation.blame.crash import name_in
from hdsim_evaluation.blame.experiments import Experiments, Suspect
from hdsim_evaluation.blame.rules import KMH
from hdsim_scenarios.cockpit import EGO_ID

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


def _misperceptions(values: Mapping[Suspect, float], actor: int, victim: str, deed: str = "") -> list[str]:
    """Edits of one kind add up."""
    phrases, sign = [], "light" if "light" in deed else "sign" if "sign" in deed else "light or sign"
    for kind in dict.fromkeys(edit.kind for edit in values if edit.actor == actor):
        alike = {edit: value for edit, value in values.items() if (edit.actor, edit.kind) == (actor, kind)}
        value = max(alike.values()) if kind == "glance" else sum(alike.values())
        phrase = _PHRASES[kind][value < 0.0]
        if kind == "glance" and all(edit.layer == "physiology" for edit in alike):
            phrase = "nodded off for {size} s"
        share = f"{abs(value):.0%}" if abs(value) > 0.005 else "under 1%"
        size = f"{abs(value):.1f}" if abs(value) > 0.05 else "under 0.1"
        phrases.append(phrase.format(share=share, size=size, victim=victim, sign=sign))
    return phrases


def _those(values: Mapping[Suspect, float]) -> str:
    (first, *rest) = {(edit.actor, edit.kind): edit for edit in values}.values()
    if rest:
        return "those errors"
    dozed = first.kind == "glance" and first.layer == "physiology"
    return f"that {'lapse' if dozed else _NOUNS.get(first.kind, 'misjudgement')}"


def because(
    experiments: Experiments, values: Mapping[Suspect, float], deeds: Mapping[int, Consequence], clean: bool
) -> str:
    """`clean` if the stack hits nobody else either, once the edits are gone."""
    rows, clauses = experiments.record.rows, []
    for actor in dict.fromkeys(edit.actor for edit in values):
        deed = deeds.get(actor)
        victim = name_in(rows, deed.victim) if deed else "other traffic"
        parts = _misperceptions(values, actor, victim, deed.deed if deed else "")
        if deed:
            named = any(victim in part for part in parts)
            parts.append(deed.deed.format(whom="it" if named else victim, whose="its" if named else f"{victim}'s"))
            if deed.hit and deed.victim != EGO_ID:
                parts.append(f"hit {'it' if any(victim in part for part in parts) else victim}")
        clauses.append(f"{name_in(rows, actor)} {_listed(parts)}")
    ending = "there is no crash" if clean else "this crash does not happen"
    if experiments.other not in deeds:
        ending = f"the stack and {name_in(rows, experiments.other)} do not collide"
    return _sentence(f"{'; '.join(clauses)}; without {_those(values)} {ending}.")


def by_timing(experiments: Experiments, values: Mapping[Suspect, float]) -> str:
    rows, actors = experiments.record.rows, list(dict.fromkeys(edit.actor for edit in values))
    if len(actors) > 2 or len(values) > 3:
        whose = _listed([name_in(rows, actor) for actor in actors]) if len(actors) <= 3 else "the drivers around"
        return f"A matter of timing: no one error explains it, but without those of {whose} the two miss each other."
    clauses = [f"{name_in(rows, actor)} {_listed(_misperceptions(values, actor, 'other traffic'))}" for actor in actors]
    return (
        f"A matter of timing: {' and '.join(clauses)}. Without {_those(values)} the two miss each other,"
        " but only because they are placed differently."
    )


def merely_at_work(experiments: Experiments, values: Mapping[Suspect, float]) -> str:
    rows, seconds = experiments.record.rows, (experiments.impact - experiments.forks[-1]) * experiments.dt
    actors = [actor for actor in experiments.suspects if any(edit.actor == actor for edit in values)]
    clauses = [f"{name_in(rows, actor)} {_listed(_misperceptions(values, actor, 'other traffic'))}" for actor in actors]
    found = "; ".join(clauses) or "no nearby driver misperceived anything"
    return f"No cause is proven, as CARLA cannot be rerun exactly. In the last {seconds:.0f} s, {found}."


def among_normal_drivers(experiments: Experiments) -> str:
    rows, dt = experiments.record.rows, experiments.dt
    theirs, name = rows[rows["id"] == experiments.other], name_in(rows, experiments.other)
    seconds = (experiments.impact - experiments.forks[-1]) * dt
    if theirs["wrecked"][theirs["tick"] >= experiments.forks[-1]].all():
        return _sentence(f"{name} had crashed over {seconds:.0f} s before; no driver's error since then plays a part.")
    if name.startswith("pedestrian"):
        own = rows[rows["id"] == EGO_ID]
        what = f"was moving at {theirs['speed'][-1]:.1f} m/s" if theirs["speed"][-1] > 0.3 else "stood still"
        met = f"{name} {what} when the stack came at {abs(own['speed'][-1]) * KMH:.0f} km/h"
        return _sentence(f"{met}; the crash happens among normal drivers too.")
    if not experiments.suspects:
        return "No driver was impaired at the time: the crash happens among normal drivers too."
    return f"The crash happens among normal drivers too: it stays when all are made normal {seconds:.0f} s before it."
