"""The verdict on each collision of the stack, with its evidence.

It is `at_fault` if the stack broke a rule, `avoidable` if a reference driver stays clear, and else `unavoidable`.
"""

import math
from typing import Any

from hdsim.engine.kinds import EGO_ID
from hdsim_evaluation.verdicts.crash import (
    Crash,
    against_scenery,
    followed_a_script,
    impact_tick,
    name_in,
    reconstruct,
    watched_forks,
)
from hdsim_evaluation.verdicts.defensive_driver import DEFENSIVELY, best_against_rear_end, best_approach
from hdsim_evaluation.verdicts.hazard_onset import EARLIEST, hazard_onset
from hdsim_evaluation.verdicts.reference_driver import REACTION, RISK_PERCEPTION, ReferenceRun, best_escape, mildest
from hdsim_evaluation.verdicts.rules import KMH, Breach, broken_rule
from hdsim_evaluation.verdicts.slowing import was_waiting
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.replay import Forks
from hdsim_sim.settings import EMBEDDED

ON_RECORD = " It was tried against the others' recorded paths, as CARLA cannot be rerun exactly."
UNSEEN_CUE = 1.0  # s before the impact, taken as the onset of a hazard that the sensors never showed

_EVIDENCE = ("hazard_t", "last_takeover_t", "ghost", "manoeuvre", "least_gap", "reference_speed")


def _best_reference_run(crash: Crash, onset: int | None, earliest: int) -> ReferenceRun | None:
    """The reference run that does best. `onset` and `earliest` are ticks of the episode."""
    if crash.rear_ended:
        return best_against_rear_end(crash, earliest)
    escape = None if onset is None else best_escape(crash, max(onset, earliest))
    if escape and escape.avoids:
        return escape
    cue = max(crash.impact - crash.ticks(UNSEEN_CUE) if onset is None else onset, earliest)
    return mildest([escape, best_approach(crash, cue, earliest)])


def _about_hazard(crash: Crash, onset: int | None, waiting: str | None) -> str:
    if waiting:
        return f"It was waiting {waiting} when {crash.name} hit it."
    if crash.rear_ended:
        return f"It was in its lane when {crash.name} ran into it from behind."
    if onset is None:
        return f"Its sensors never showed {crash.name} as a hazard."
    seconds, needed = crash.before(onset), RISK_PERCEPTION + REACTION
    late = f", and a person needs {needed:g} s to respond" * (seconds <= needed + 0.5 * crash.dt)
    name = crash.name if crash.other.rows["wrecked"][onset] else name_in(crash.other.rows, crash.other_id)
    return f"It could see {name} as a hazard {seconds:.1f} s before the impact{late}."


def _about_reference_run(crash: Crash, run: ReferenceRun | None, decided_by: str | None) -> str:
    if run is None:
        return ""
    who = "A defensive driver who meets the same hazard" if run.perceived_at is None else "An attentive person"
    if run.severity is None and run.perceived_at is None:
        how = f" by {run.manoeuvre}" * (run.manoeuvre != DEFENSIVELY)
        return f"{who} stays out of the conflict{how}."
    if run.severity is None:
        left = (crash.impact - (run.perceived_at or 0)) * crash.dt
        return f"{who} who notices it as late as {left:.1f} s before the impact escapes by {run.manoeuvre}."
    best, recorded = (f"{max(each.relative_speed * KMH, 1.0):.0f}" for each in (run.severity, crash.severity))
    if decided_by == "mitigation":
        how = "" if run.perceived_at is None else f" by {run.manoeuvre}"
        return f"{who} crashes too, but cuts the relative speed from {recorded} to {best} km/h{how}."
    if decided_by == "rule":
        return ""
    return f"No reference driver escapes: the mildest crash has a relative speed of {best} km/h, against {recorded}."


def _decided_by(crash: Crash, breach: Breach | None, run: ReferenceRun | None) -> str | None:
    if breach or run is None:
        return "rule" if breach else None
    if run.severity is None:
        return "approach" if run.perceived_at is None else "escape"
    return "mitigation" if run.severity.is_much_milder_than(crash.severity) else None


def _reference(run: ReferenceRun) -> dict[str, Any]:
    found: dict[str, Any] = {"manoeuvre": run.manoeuvre, "ghost": run.ghost()}
    if run.severity:
        return found | {"reference_speed": round(run.severity.relative_speed, 3)}
    if run.perceived_at is not None:
        found["last_takeover_t"] = round(run.perceived_at * run.dt, 9)
    gap = run.margins.clearance
    return found | {"least_gap": round(gap, 2) if math.isfinite(gap) else None}


def _findings(episode: EpisodeRecord, crash: Crash, earliest: int) -> dict[str, Any]:
    onset = hazard_onset(crash)
    waiting = was_waiting(crash, onset)
    if breach := None if waiting else broken_rule(crash, onset):
        onset = max(min(breach.warned, crash.last if onset is None else onset), len(crash.seen) - crash.ticks(EARLIEST))
    tick = None if onset is None else onset - crash.index(0)
    run = None if waiting else _best_reference_run(crash, tick, earliest)
    decided_by, on_record = _decided_by(crash, breach, run), episode.settings.backend != EMBEDDED
    opening = breach.text if breach else f"The stack broke no rule. {_about_hazard(crash, onset, waiting)}"
    reference_text = _about_reference_run(crash, run, decided_by)
    evidence = {
        "text": f"{opening} {reference_text}".rstrip() + ON_RECORD * (on_record and bool(reference_text)),
        "rule": breach.rule if breach else None,
        "decided_by": decided_by,
        **dict.fromkeys(_EVIDENCE),
        "hazard_t": None if tick is None else round(tick * crash.dt, 9),
        **(_reference(run) if run else {}),
        **({"against_record": True} if on_record else {}),
    }
    verdict = "at_fault" if breach else "avoidable" if decided_by in ("approach", "escape") else "unavoidable"
    return {"other_kind": crash.kind, "verdict": verdict, "to_fix": decided_by is not None, "evidence": evidence}


def _into_scenery(episode: EpisodeRecord, event: dict[str, Any]) -> dict[str, Any]:
    dt = episode.summary["settings"]["dt"]
    rows = episode.trajectories(event["t"] - 1.5 * dt, event["t"] - 0.5 * dt).to_pylist()
    speed = max((abs(row["speed"]) for row in rows if row["id"] == EGO_ID), default=event["closing_speed"])
    text = "The stack drove into the scenery, such as a wall or a pole, which stands off the lanes."
    evidence = {"text": text, "rule": "scenery", "decided_by": "rule", **dict.fromkeys(_EVIDENCE)}
    found = {"other_kind": "obstacle", "verdict": "at_fault", "to_fix": True, "evidence": evidence}
    return against_scenery(speed, event["closing_speed"]).figures() | found


def _judge(episode: EpisodeRecord, forks: Forks, event: dict[str, Any], earliest: int) -> dict[str, Any]:
    facts = {name: event[name] for name in ("t", "x", "y", "closing_speed", "type", "place")}
    other = event["actors"][1]
    style = event["styles"][1]
    if style != "none" and followed_a_script(episode, event["t"], other):
        style = "none"
    facts |= {"other": other, "other_style": style, "cause": None}
    if event.get("scenery"):
        return facts | _into_scenery(episode, event)
    crash = reconstruct(episode, forks, event["t"], other)
    return facts | crash.severity.figures() | _findings(episode, crash, earliest)


def judge_collisions(episode: EpisodeRecord, forks: Forks | None = None) -> list[dict[str, Any]]:
    """The stack's collisions in order of time, each shaped as `documents.Failure`. `find_cause` adds the cause.

    `forks` stand in for `watched_forks`, for an episode that its timeline does not wholly decide.
    """
    events = [event for event in episode.events if event["kind"] == "collision" and event["actors"][0] == EGO_ID]
    if not events or episode.route is None:
        return []
    forks = forks or watched_forks(episode)
    # Taking over before an earlier crash would avoid this one only by avoiding that.
    earliest = [0, *(impact_tick(episode, event["t"]) for event in events)]
    return [_judge(episode, forks, event, tick) for event, tick in zip(events, earliest, strict=False)]
