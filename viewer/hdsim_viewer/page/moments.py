"""The moments of an episode that are worth a replay: collisions, near misses and violations."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hdsim.engine.kinds import EGO_ID
from hdsim_sim.record import EpisodeRecord
from hdsim_viewer.page.collisions import Event, all_collisions, stack_collisions

SAME_TIME = 1e-3  # s

# The verdicts in words, the worst first. An unavoidable crash is to fix if the reference driver makes it much milder.
GRADES = {
    "at_fault": "at fault",
    "avoidable": "avoidable",
    "mitigable": "unavoidable, but to fix",
    "unavoidable": "unavoidable",
}


def grade_of(verdict: str, to_fix: bool) -> str:
    return "mitigable" if to_fix and verdict == "unavoidable" else verdict


def is_to_fix(failure: dict[str, Any]) -> bool:
    return bool(failure["verdict"] != "unavoidable" or failure.get("to_fix"))


@dataclass(frozen=True)
class Moment:
    t: float
    actors: tuple[int, ...]  # the two that met, the stack's first; of a violation, the stack alone
    x: float
    y: float
    place: str | None
    closing_speed: float | None = None  # m/s; None if they did not touch
    type: str | None = None
    verdict: str | None = None
    evidence: dict[str, Any] = field(default_factory=dict)
    cause: dict[str, Any] = field(default_factory=dict)
    name: str = "near miss"  # of one that is no collision
    to_fix: bool = False
    # Of a collision, in m/s from just before contact. A failure that 0.1 stored has none of these.
    speed: float | None = None
    other_speed: float | None = None
    relative_speed: float | None = None
    delta_v: float | None = None
    harm: float | None = None

    @property
    def is_collision(self) -> bool:
        return self.closing_speed is not None

    @property
    def title(self) -> str:
        name = (self.type or "crash in the traffic") if self.is_collision else self.name
        return "Collision" if name == "other" else name.replace("_", " ").capitalize()

    @property
    def grade(self) -> str | None:
        """A key of GRADES, if it was judged."""
        return grade_of(self.verdict, self.to_fix) if self.verdict else None

    @property
    def drivers(self) -> list[int]:
        """Those whose perception may explain it: first whoever the cause names."""
        return list(dict.fromkeys([*(edit["actor"] for edit in self.cause.get("edits", ())), *self.actors]))

    def is_about(self, failure: dict[str, Any]) -> bool:
        return abs(failure["t"] - self.t) < SAME_TIME and failure["other"] in self.actors


def collision_moments(episode: EpisodeRecord) -> tuple[list[Moment], list[Moment]]:
    """The stack's collisions, judged if the folder has findings, and those among the traffic."""
    own, failures = stack_collisions(episode), findings_of(episode).get("failures", [])
    others = [_moment(each) for each in all_collisions(episode) if each not in own]
    return [_judged(_moment(each), failures) for each in own], others


def near_miss_moments(episode: EpisodeRecord) -> list[Moment]:
    return list(map(near_miss_moment, findings_of(episode).get("near_misses", ())))


def violation_moments(episode: EpisodeRecord) -> list[Moment]:
    """They are known before the episode is judged, unless 0.1 recorded it."""
    found = (episode.summary.get("review") or findings_of(episode)).get("violations", ())
    return [violation_moment(each) for each in found if each["t"] <= episode.summary["simulated_s"] + SAME_TIME]


def failure_moment(failure: dict[str, Any]) -> Moment:
    known = {name: failure[name] for name in ("t", "x", "y", "place", "closing_speed", "type", "verdict")}
    known |= {name: failure.get(name) for name in ("speed", "other_speed", "relative_speed", "delta_v", "harm")}
    known |= {"evidence": failure["evidence"], "cause": failure["cause"] or {}, "to_fix": is_to_fix(failure)}
    return Moment(**known, actors=(EGO_ID, failure["other"]))


def near_miss_moment(miss: dict[str, Any]) -> Moment:
    return Moment(miss["t"], (EGO_ID, miss["other"]), miss["x"], miss["y"], miss["place"])


def violation_moment(violation: Mapping[str, Any]) -> Moment:
    known = {name: violation[name] for name in ("t", "x", "y", "place")}
    return Moment(**known, actors=(EGO_ID,), evidence={"text": violation["text"]}, name=violation["kind"])


def findings_of(episode: EpisodeRecord) -> dict[str, Any]:
    """Empty if it was not judged."""
    return dict(episode.findings or {})


def _judged(moment: Moment, failures: list[dict[str, Any]]) -> Moment:
    return next(map(failure_moment, filter(moment.is_about, failures)), moment)


def _moment(event: Event) -> Moment:
    known = {name: event[name] for name in ("t", "x", "y", "place", "closing_speed")}
    return Moment(**known, actors=tuple(event["actors"]), type=event.get("type"))
