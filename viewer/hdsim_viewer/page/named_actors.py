"""The actors whom an episode's scenario names, and how near each came to the stack."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from hdsim.engine.kinds import EGO_ID
from hdsim.io.json_input import validated
from hdsim.jit import Table
from hdsim.metrics.margins import Margins, pose_margins
from hdsim.metrics.tracks import COLUMNS, poses_of
from hdsim.recording.columns import to_numpy
from hdsim.recording.documents import Id
from hdsim.recording.files import SUMMARY_FILE, TRAJECTORIES_FILE
from hdsim_sim.record import EpisodeRecord
from hdsim_viewer.page.collisions import stack_collisions
from hdsim_viewer.page.moments import Moment
from hdsim_viewer.page.tracks import actor_name

PRESSING = 3.0  # s to a collision, below which the least of it marks an encounter better than the least gap does


class _Scenario(BaseModel):
    actors: dict[str, Id] = {}
    happened: dict[str, Any] = {}  # a list of words for each of `actors`; other keys are passed over
    encountered: bool | None = None


@dataclass(frozen=True)
class NamedActor:
    called: str  # by the scenario
    name: str  # by verdicts and causes
    style: str
    happened: list[str]  # what it did to the stack, in the words of the types of collision
    margins: dict[str, float | None]  # ttc, pet and clearance
    met: bool  # it had an encounter with the stack
    moment: Moment | None  # at which the two were nearest to a crash; None if they never shared the road


def actor_names(episode: EpisodeRecord) -> dict[int, str]:
    """By id. Of two names, the first holds."""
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
    """As among the findings, a follower's gap is no post-encroachment time."""
    pet = margins.pet if margins.pet_angle >= math.radians(30) else math.inf
    figures = {"ttc": margins.ttc, "pet": pet, "clearance": margins.clearance}
    return {name: round(value, 2) if math.isfinite(value) else None for name, value in figures.items()}


def _nearest(own: Table, actor: int, margins: Margins, name: str) -> Moment | None:
    t = margins.ttc_t if margins.ttc < PRESSING else margins.clearance_t
    if math.isnan(t):
        return None
    pose = own[np.abs(own["t"] - t).argmin()]
    return Moment(round(float(pose["t"]), 6), (EGO_ID, actor), float(pose["x"]), float(pose["y"]), None, name=name)
