"""What a search reads from an episode: whether and how near each road user met the stack, and the stack's passage."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Table
from hdsim.metrics.margins import pose_margins
from hdsim.metrics.tracks import COLUMNS, poses_of
from hdsim.recording.files import TRAJECTORIES_FILE
from hdsim.recording.parquet import to_numpy
from hdsim.roads.tables import directions, positions
from hdsim_evaluation.metrics.near_misses import CROSSING
from hdsim_evaluation.search.space import SEARCH_TRAFFIC
from hdsim_scenarios.hazards.line import Line
from hdsim_scenarios.hazards.stage import PASSAGE_SECONDS
from hdsim_sim.record import EpisodeRecord

MEASURES = ("clearance", "ttc", "closing_speed", "pet", "pet_angle")
BESIDE = 1.0  # m from the strip that the stack's route takes, within which a road user is in its way
AHEAD, AHEAD_SECONDS = 35.0, 3.0  # m, or s at the stack's speed, within which one that is in its way has met it
NEAR, NEAR_SECONDS = 2.5, 2.5  # m of clearance, or s between the two at one spot, that are a meeting too
APPROACH_SECONDS = 4.0  # before a meeting, over which the stack's highest speed is taken


def _poses(episode: EpisodeRecord) -> dict[int, Table]:
    rows, dt = episode.table(TRAJECTORIES_FILE, ["id", *COLUMNS]), episode.summary["settings"]["dt"]
    everybody = {name: to_numpy(rows[name]) for name in rows.column_names}
    ids = everybody["id"]
    return {
        actor: poses_of({name: everybody[name][ids == actor] for name in COLUMNS}, dt)
        for actor in np.unique(ids).tolist()
    }


def _approach(actor: int, margins: Mapping[str, float]) -> dict[str, Any]:
    return {"actor": actor} | {
        name: round(margins[name], 3) if math.isfinite(margins[name]) else None for name in MEASURES
    }


def approaches(episode: EpisodeRecord) -> list[dict[str, Any]]:
    """How near each road user came to the stack. A measure that does not apply is None."""
    poses, dt = _poses(episode), episode.summary["settings"]["dt"]
    own = poses.pop(EGO_ID)
    return [_approach(actor, pose_margins(own, other, dt)._asdict()) for actor, other in poses.items()]


def _in_the_way(route: Line, own: Table, other: Table) -> int | None:
    """The first row at which the other is on the route, shortly ahead of the stack. Both have the same times."""
    nose = 0.5 * other["length"] * directions(other)
    gaps = np.abs(positions(other) - positions(own))
    rows = np.flatnonzero(gaps - np.abs(nose) < np.maximum(AHEAD, AHEAD_SECONDS * own["speed"]))[::2]
    if not len(rows):
        return None
    near = route.between(own["s"][rows[0]] - AHEAD, own["s"][rows[-1]] + gaps[rows].max() + AHEAD)
    s, left = near.locate(np.concatenate([(positions(other) + end * nose)[rows] for end in (-1, 0, 1)]))
    room = 0.5 * (own["width"][0] + other["width"][0]) + BESIDE
    found = ((np.abs(left) < room) & (s > np.tile(own["s"][rows], 3))).reshape(3, -1).any(axis=0)
    return int(rows[found.argmax()]) if found.any() else None


def search_findings(episode: EpisodeRecord) -> dict[str, Any]:
    """The `approaches` of a scripted episode. For an encounter, also whom the stack met, and its `passage`."""
    found, dt = approaches(episode), episode.summary["settings"]["dt"]
    if episode.summary["settings"]["traffic"] != SEARCH_TRAFFIC or episode.route is None:
        return {"approaches": found}
    poses, points = _poses(episode), episode.route.points
    own, route = poses[EGO_ID], Line(points[:, 0] + 1j * points[:, 1], points[:, 2], episode.route.distances())
    for approach in found:
        other = poses[approach["actor"]]
        first = round((other["t"][0] - own["t"][0]) / dt)
        mine = own[first : first + len(other)]
        row = _in_the_way(route, mine, other[: len(mine)])
        clearance, pet = (math.inf if approach[name] is None else abs(approach[name]) for name in ("clearance", "pet"))
        approach["met"] = row is not None or clearance < NEAR or pet < NEAR_SECONDS
        row = first + (int(np.abs(positions(mine) - positions(other[: len(mine)])).argmin()) if row is None else row)
        approach["speed"] = round(
            float(np.abs(own["speed"][max(row - round(APPROACH_SECONDS / dt), 0) : row + 1]).max()), 1
        )
    passage = np.interp(np.arange(own["t"][0], own["t"][-1], PASSAGE_SECONDS), own["t"], own["s"] - own["s"][0])
    return {"approaches": found, "passage": passage.round(2).tolist()}


def danger_of(approach: Mapping[str, Any]) -> float:
    """The fitness of an encounter: from 0 to 1, by the least of the margins."""
    clearance, ttc, pet = (math.inf if approach[key] is None else approach[key] for key in ("clearance", "ttc", "pet"))
    crossing = (approach["pet_angle"] or 0.0) > CROSSING
    force = min((approach["closing_speed"] or 0.0) / 5.0, 1.0)
    return max(0.8 * math.exp(-clearance / 0.5), force * math.exp(-ttc / 1.5), crossing * math.exp(-abs(pet) / 1.8))
