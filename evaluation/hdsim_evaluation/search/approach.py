"""How near each driver of an encounter came to the stack: what guides a search."""

import math
from typing import Any

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Table
from hdsim.metrics.margins import pose_margins
from hdsim.metrics.tracks import COLUMNS, Track, poses_of
from hdsim.recording.columns import to_numpy
from hdsim.recording.episode import TRAJECTORIES_FILE, Episode
from hdsim.recording.writer import NUMBERS, seconds

MEASURES = ("clearance", "ttc", "closing_speed", "pet", "pet_angle")


def recorded_approaches(episode: Episode) -> list[dict[str, Any]]:
    names, dt = ["id", *COLUMNS], episode.summary["settings"]["dt"]
    rows = episode.table(TRAJECTORIES_FILE, columns=names)
    return _approaches({name: to_numpy(rows[name]) for name in names}, dt)


def traced_approaches(rows: Table, dt: float) -> list[dict[str, Any]]:
    """From the TRACE rows of an episode in memory."""
    return _approaches({"t": seconds(rows["tick"], dt), **{name: rows[name] for name in ("id", *NUMBERS)}}, dt)


def _approaches(everybody: Track, dt: float) -> list[dict[str, Any]]:
    """A measure that does not apply is None."""
    ids = everybody["id"]
    poses = {
        actor: poses_of({name: everybody[name][ids == actor] for name in COLUMNS}, dt)
        for actor in np.unique(ids).tolist()
    }
    found = {actor: pose_margins(poses[EGO_ID], poses[actor], dt)._asdict() for actor in poses if actor != EGO_ID}
    return [
        {"actor": actor} | {name: round(each[name], 3) if math.isfinite(each[name]) else None for name in MEASURES}
        for actor, each in found.items()
    ]
