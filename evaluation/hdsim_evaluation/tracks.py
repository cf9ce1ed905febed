"""Every actor's track in a short episode."""

import numpy as np

from hdsim.jit import Table
from hdsim.measures.tracks import COLUMNS, poses_of
from hdsim.recording.columns import to_numpy
from hdsim.recording.episode import TRAJECTORIES_FILE, Episode


def poses_by_actor(episode: Episode) -> dict[int, Table]:
    rows, dt = episode.table(TRAJECTORIES_FILE, columns=["id", *COLUMNS]), episode.summary["settings"]["dt"]
    ids, columns = to_numpy(rows["id"]), {name: to_numpy(rows[name]) for name in COLUMNS}
    return {
        actor: poses_of({name: column[ids == actor] for name, column in columns.items()}, dt)
        for actor in np.unique(ids).tolist()
    }
