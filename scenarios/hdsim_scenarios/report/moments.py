"""The moments of an episode that are worth a replay: its collisions, with whatever has been found out about them."""

from dataclasses import dataclass, field
from typing import Any

from hdsim.recording.episode import FINDINGS_FILE, Episode
from hdsim_scenarios.cockpit import EGO_ID
from hdsim_scenarios.report.collisions import Event, all_collisions, stack_collisions

SAME_TIME = 1e-3  # s


@dataclass(frozen=True)
class Moment:
    t: float
    actors: tuple[int, ...]  # the two that met, the stack's first
    x: float
    y: float
    place: str | None
    closing_speed: float | None = None  # m/s; None if they did not touch
    type: str | None = None
    verdict: str | None = None
    evidence: dict[str, Any] = field(default_factory=dict)
    cause: dict[str, Any] = field(default_factory=dict)

    @property
    def title(self) -> str:
        name = "near miss" if self.closing_speed is None else self.type or "crash in the traffic"
        return "Collision" if name == "other" else name.replace("_", " ").capitalize()

    @property
    def drivers(self) -> list[int]:
        """Those whose perception may explain it: first whoever the cause names."""
        return list(dict.fromkeys([*(edit["actor"] for edit in self.cause.get("edits", ())), *self.actors]))

    def is_about(self, failure: dict[str, Any]) -> bool:
        return abs(failure["t"] - self.t) < SAME_TIME and failure["other"] in self.actors


def collision_moments(episode: Episode) -> tuple[list[Moment], list[Moment]]:
    """The stack's collisions, judged if the folder has findings, and those among the traffic."""
    own, failures = stack_collisions(episode), _findings(episode, "failures")
    others = [_moment(each) for each in all_collisions(episode) if each not in own]
    return [_judged(_moment(each), failures) for each in own], others


def near_miss_moments(episode: Episode) -> list[Moment]:
    return list(map(near_miss_moment, _findings(episode, "near_misses")))


def failure_moment(failure: dict[str, Any]) -> Moment:
    known = {name: failure[name] for name in ("t", "x", "y", "place", "closing_speed", "type", "verdict")}
    return Moment(
        **known, actors=(EGO_ID, failure["other"]), evidence=failure["evidence"], cause=failure["cause"] or {}
    )


def near_miss_moment(miss: dict[str, Any]) -> Moment:
    return Moment(miss["t"], (EGO_ID, miss["other"]), miss["x"], miss["y"], miss["place"])


def _findings(episode: Episode, key: str) -> list[dict[str, Any]]:
    return episode.document(FINDINGS_FILE)[key] if (episode.folder / FINDINGS_FILE).exists() else []


def _judged(moment: Moment, failures: list[dict[str, Any]]) -> Moment:
    return next(map(failure_moment, filter(moment.is_about, failures)), moment)


def _moment(event: Event) -> Moment:
    known = {name: event[name] for name in ("t", "x", "y", "place", "closing_speed")}
    return Moment(**known, actors=tuple(event["actors"]), type=event.get("type"))
