"""A verdict on each collision of the stack, with its evidence."""

from typing import Any

from hdsim.recording.documents import complete_failure
from hdsim.recording.episode import Episode
from hdsim_evaluation.blame.careful_driver import REACTION, Attempt, best_attempt, watched_forks
from hdsim_evaluation.blame.crash import Crash, impact_tick, reconstruct
from hdsim_evaluation.blame.onset import EARLIEST, hazard_onset
from hdsim_evaluation.blame.rules import KMH, Breach, broken_rule
from hdsim_scenarios.cockpit import EGO_ID
from hdsim_scenarios.forks import Forks

ON_RECORD = " It was tried against the others' recorded paths, as CARLA cannot be rerun exactly."


def _account(crash: Crash, breach: Breach | None, onset: int | None, attempt: Attempt | None) -> str:
    if breach:
        opening = breach.text
    elif onset is None:
        return f"The stack broke no rule, and its sensors never showed {crash.name} as a hazard."
    else:
        opening = f"The stack broke no rule. It could see {crash.name} as a hazard {crash.before(onset):.1f} s before"
        if attempt is None:
            return f"{opening} the impact, too late for a reaction time of {REACTION:g} s."
        opening += " the impact."
    if attempt is None:
        return opening
    if attempt.closing_speed is None:
        left = (crash.impact - attempt.seen) * crash.dt
        how = " with an emergency stop" if attempt.emergency else ""
        return f"{opening} A careful driver who reacts as late as {left:.1f} s before the impact avoids it{how}."
    if breach:
        return opening
    speed = max(attempt.closing_speed * KMH, 1.0)
    return f"{opening} A careful driver still crashes, with a closing speed of {speed:.0f} km/h at best."


def _facts(event: dict[str, Any], kind: str) -> dict[str, Any]:
    facts = {name: event[name] for name in ("t", "x", "y", "closing_speed", "type", "place")}
    return facts | {"other": event["actors"][1], "other_kind": kind, "other_style": event["styles"][1], "cause": None}


def _into_scenery(event: dict[str, Any]) -> dict[str, Any]:
    text = "The stack drove into the scenery, such as a wall or a pole, which stands off the lanes."
    evidence = {"text": text, "rule": "scenery", **dict.fromkeys(("hazard_t", "last_takeover_t", "ghost"))}
    return _facts(event, "obstacle") | {"verdict": "at_fault", "evidence": evidence}


def _judge(episode: Episode, forks: Forks, event: dict[str, Any], earliest: int) -> dict[str, Any]:
    if event.get("scenery"):
        return _into_scenery(event)
    crash, on_record = reconstruct(episode, forks, event["t"], event["actors"][1]), episode.backend != "embedded"
    onset = hazard_onset(crash)
    breach = broken_rule(crash, onset)
    if breach:
        onset = max(min(breach.warned, crash.last if onset is None else onset), len(crash.seen) - crash.ticks(EARLIEST))
    attempt, hazard_t = None, None
    if onset is not None:
        tick = crash.impact - len(crash.seen) + onset
        attempt, hazard_t = best_attempt(forks, crash, max(tick, earliest)), round(tick * crash.dt, 9)
    avoided = attempt if attempt and attempt.avoids else None
    return {
        **_facts(event, crash.kind),
        "verdict": "at_fault" if breach else "avoidable" if avoided else "unavoidable",
        "evidence": {
            "text": _account(crash, breach, onset, attempt) + ON_RECORD * (on_record and attempt is not None),
            "rule": breach.rule if breach else None,
            "hazard_t": hazard_t,
            "last_takeover_t": round(avoided.seen * crash.dt, 9) if avoided else None,
            "ghost": attempt.ghost(crash.dt) if attempt else None,
            **({"against_record": True} if on_record else {}),
        },
    }


def judge_collisions(episode: Episode, forks: Forks | None = None) -> list[dict[str, Any]]:
    """In the order in which they happened. Their `cause` is left to `find_cause`.

    `forks` stand in for `watched_forks`, for an episode that its timeline does not wholly decide.
    """
    events = [event for event in episode.events if event["kind"] == "collision" and event["actors"][0] == EGO_ID]
    if not events or episode.route is None:
        return []
    forks = forks or watched_forks(episode)
    # Taking over before an earlier crash would avoid this one only by avoiding that.
    earliest = [0, *(impact_tick(episode, event["t"]) for event in events)]
    failures = [_judge(episode, forks, event, tick) for event, tick in zip(events, earliest, strict=False)]
    for failure in failures:
        complete_failure(failure)
    return failures
