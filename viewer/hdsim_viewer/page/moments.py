"""The moments of an episode that are worth a replay: collisions, near misses, violations and closest approaches."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import BaseModel

from hdsim.engine.kinds import EGO_ID
from hdsim.io.json_input import validated
from hdsim.jit import Table
from hdsim.metrics.margins import Margins, pose_margins
from hdsim.metrics.tracks import COLUMNS, poses_of
from hdsim.recording.documents import Id
from hdsim.recording.files import SUMMARY_FILE, TRAJECTORIES_FILE
from hdsim.recording.parquet import to_numpy
from hdsim_sim.record import EpisodeRecord
from hdsim_viewer.page.tracks import SAME_TIME, actor_name

# The verdicts in words, the worst first. An unavoidable crash is to fix if the reference driver makes it much milder.
GRADES = {
    "at_fault": "at fault",
    "avoidable": "avoidable",
    "mitigable": "unavoidable, but to fix",
    "unavoidable": "unavoidable",
}

Event = dict[str, Any]

CRITICAL_TTC = 3.0  # s; an encounter with a lower time to collision is shown at its least TTC, not its least gap


def grade_of(verdict: str, to_fix: bool) -> str:
    return "mitigable" if to_fix and verdict == "unavoidable" else verdict


def is_to_fix(failure: Mapping[str, Any]) -> bool:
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
    name: str = "near miss"  # the title of a moment that is no collision
    to_fix: bool = False
    # Of a collision; speeds are in m/s, from just before contact. Failures saved by hdsim 0.1 have none of these.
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
        """The actors whose perception may explain the moment, starting with those that its cause names."""
        return list(dict.fromkeys([*(edit["actor"] for edit in self.cause.get("edits", ())), *self.actors]))

    def is_about(self, failure: Mapping[str, Any]) -> bool:
        return abs(failure["t"] - self.t) < SAME_TIME and failure["other"] in self.actors


def collision_moments(episode: EpisodeRecord) -> tuple[list[Moment], list[Moment]]:
    """The stack's collisions, judged if the folder has findings, and those among the traffic."""
    own, failures = stack_collisions(episode), episode.findings["failures"] if episode.findings else []
    others = [_moment(each) for each in all_collisions(episode) if each not in own]
    return [next(map(failure_moment, filter(each.is_about, failures)), each) for each in map(_moment, own)], others


def near_miss_moments(episode: EpisodeRecord) -> list[Moment]:
    return list(map(near_miss_moment, episode.findings["near_misses"] if episode.findings else ()))


def violation_moments(episode: EpisodeRecord) -> list[Moment]:
    """The stack's violations. They are known before the episode is judged, unless hdsim 0.1 recorded it."""
    reviewed = episode.summary.get("review") or episode.findings
    found = reviewed.get("violations", []) if reviewed else []
    return [violation_moment(each) for each in found if each["t"] <= episode.summary["simulated_s"] + SAME_TIME]


def failure_moment(failure: Mapping[str, Any]) -> Moment:
    known = {name: failure[name] for name in ("t", "x", "y", "place", "closing_speed", "type", "verdict")}
    known |= {name: failure.get(name) for name in ("speed", "other_speed", "relative_speed", "delta_v", "harm")}
    known |= {"evidence": failure["evidence"], "cause": failure["cause"] or {}, "to_fix": is_to_fix(failure)}
    return Moment(**known, actors=(EGO_ID, failure["other"]))


def near_miss_moment(miss: Mapping[str, Any]) -> Moment:
    return Moment(miss["t"], (EGO_ID, miss["other"]), miss["x"], miss["y"], miss["place"])


def violation_moment(violation: Mapping[str, Any]) -> Moment:
    known = {name: violation[name] for name in ("t", "x", "y", "place")}
    return Moment(**known, actors=(EGO_ID,), evidence={"text": violation["text"]}, name=violation["kind"])


def _moment(event: Event) -> Moment:
    known = {name: event[name] for name in ("t", "x", "y", "place", "closing_speed")}
    return Moment(**known, actors=tuple(event["actors"]), type=event.get("type"))


def all_collisions(episode: EpisodeRecord) -> list[Event]:
    return [event for event in episode.events if event["kind"] == "collision"]


def stack_collisions(episode: EpisodeRecord) -> list[Event]:
    return [event for event in all_collisions(episode) if episode.route and EGO_ID in event["actors"]]


class _Scenario(BaseModel):
    actors: dict[str, Id] = {}
    happened: dict[str, Any] = {}  # a list of words for each of `actors`; other keys are passed over
    encountered: bool | None = None


@dataclass(frozen=True)
class NamedActor:
    called: str  # its name in the scenario
    name: str  # its name in verdicts and causes
    style: str
    happened: list[str]  # what it did to the stack, in the words of the types of collision
    margins: dict[str, float | None]  # ttc, pet and clearance
    met: bool  # it had an encounter with the stack
    moment: Moment | None  # when it and the stack were nearest to a crash; None if they never shared the road


def actor_names(episode: EpisodeRecord) -> dict[int, str]:
    """The scenario's names for its actors, by id. An actor with two names keeps the first."""
    names: dict[int, str] = {}
    for called, actor in _scenario(episode).actors.items():
        names.setdefault(actor, called)
    return names


def named_actors(episode: EpisodeRecord) -> list[NamedActor]:
    scenario, dt = _scenario(episode), episode.summary["settings"]["dt"]
    if not scenario.actors or episode.route is None:
        return []
    wanted = [EGO_ID, *scenario.actors.values()]
    rows = episode.table(TRAJECTORIES_FILE, where=("id", lambda ids: np.isin(ids, wanted)))
    columns = {name: to_numpy(rows[name]) for name in ("id", *COLUMNS)}
    places = {actor: found for actor in wanted if len(found := np.flatnonzero(columns["id"] == actor))}
    poses = {actor: poses_of({name: columns[name][at] for name in COLUMNS}, dt) for actor, at in places.items()}
    crashes = {event["actors"][1]: event["t"] for event in reversed(stack_collisions(episode))}
    named = []
    for actor, called in actor_names(episode).items():
        if actor != EGO_ID and {actor, EGO_ID} <= places.keys():
            kind, style = (rows[name][int(places[actor][0])].as_py() for name in ("kind", "style"))
            margins = pose_margins(poses[EGO_ID], poses[actor], dt)
            if actor in crashes:
                margins = Margins(clearance=0.0, clearance_t=crashes[actor], ttc=0.0, ttc_t=crashes[actor])
            happened = words if isinstance(words := scenario.happened.get(called), list) else None
            met = actor in crashes or bool(scenario.encountered if happened is None else happened)
            moment = _nearest(poses[EGO_ID], actor, margins, "encounter" if met else "closest approach")
            name = actor_name(actor, kind)
            named.append(NamedActor(called, name, style, happened or [], _figures(margins), met, moment))
    return named


def _scenario(episode: EpisodeRecord) -> _Scenario:
    return validated(_Scenario, episode.summary.get("scenario", {}), f"{episode.name}: the scenario in {SUMMARY_FILE}")


def _figures(margins: Margins) -> dict[str, Any]:
    """The margins, rounded. As in findings.json, a follower's gap does not count as a post-encroachment time."""
    pet = margins.pet if margins.pet_angle >= math.radians(30) else math.inf
    figures = {"ttc": margins.ttc, "pet": pet, "clearance": margins.clearance}
    return {name: round(value, 2) if math.isfinite(value) else None for name, value in figures.items()}


def _nearest(own: Table, actor: int, margins: Margins, name: str) -> Moment | None:
    t = margins.ttc_t if margins.ttc < CRITICAL_TTC else margins.clearance_t
    if math.isnan(t):
        return None
    pose = own[np.abs(own["t"] - t).argmin()]
    return Moment(round(float(pose["t"]), 6), (EGO_ID, actor), float(pose["x"]), float(pose["y"]), None, name=name)
