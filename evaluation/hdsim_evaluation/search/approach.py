"""How near each driver of an encounter came to the stack: what guides a search."""

import math
from typing import Any

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.metrics.margins import pose_margins
from hdsim.metrics.tracks import COLUMNS, poses_of
from hdsim.recording.columns import to_numpy
from hdsim.recording.files import TRAJECTORIES_FILE
from hdsim_sim.record import EpisodeRecord

MEASURES = ("clearance", "ttc", "closing_speed", "pet", "pet_angle")


def approaches(episode: EpisodeRecord) -> list[dict[str, Any]]:
    """A measure that does not apply is None."""
    rows, dt = episode.table(TRAJECTORIES_FILE, ["id", *COLUMNS]), episode.summary["settings"]["dt"]
    everybody = {name: to_numpy(rows[name]) for name in rows.column_names}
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
