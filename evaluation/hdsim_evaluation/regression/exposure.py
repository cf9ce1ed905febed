"""Whether a stack that did not repeat a collision met its hazard at all."""

from pathlib import Path

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.jit import Floats
from hdsim.metrics.tracks import OTHER_LEVEL
from hdsim.recording.columns import to_numpy
from hdsim.recording.files import TRAJECTORIES_FILE
from hdsim_evaluation.campaign.document import Failure, Row
from hdsim_evaluation.regression.charges import bad_ending, charges, deed, hardly_moved
from hdsim_sim.saved_episode import SavedEpisode

NEAR_PLACE = 20.0  # m
NEAR_ACTOR = 30.0  # m, at a moment when the stack is within ABOUT_THE_PLACE
ABOUT_THE_PLACE = 50.0  # m
PAST = 5.0  # m further from the place than it has been
STOPPED = 0.5  # m/s
# Ways to miss a hazard that cure nothing.
DODGES = ("stall", "needless_braking", "off_road", "off_route", "wrong_way", "straddling")


def why_not_met(failure: Failure, before: Row, after: Row, folders: tuple[Path, Path]) -> str | None:
    """None if `after` met the hazard that `before` crashed into, and came through. `folders` are their campaigns'."""
    ended = f"B ended before it was through ({bad_ending(after) or after.status}, {after.simulated_s:.1f} s)"
    if after.broke_off:
        return f"B ended with a {after.status.replace('_', ' ')}"
    if dodged := [charge.kind for charge in charges(after) if charge.kind in DODGES]:
        return ended if bad_ending(after) else f"in B the stack {deed(dodged[0])}"
    if hardly_moved(after):
        return "in B the stack hardly moved"
    if after.encountered is not None:  # a case knows its own hazard
        if not after.encountered:
            return "the stack did not meet the case's hazard"
        return ended if after.status == "collided" else None
    if after.status != "completed" and after.simulated_s < failure.t:
        return ended
    try:
        crashed = _track(SavedEpisode(folders[0] / before.path), EGO_ID)
        episode = SavedEpisode(folders[1] / after.path)
        own, other = _track(episode, EGO_ID), _track(episode, -1 if failure.other is None else failure.other)
    except InputError:
        return "it takes both recordings to tell, and one is missing or damaged"
    to_place = _distances(own, crashed[np.abs(crashed[:, 0] - failure.t).argmin()])
    through = after.status == "completed" or to_place[-1] > to_place.min() + PAST
    stood = (np.abs(own[:, 4]) < STOPPED) & (to_place <= NEAR_PLACE) & (own[:, 0] >= failure.t)
    waited = stood.any() and after.status != "collided"
    if to_place.min() > NEAR_PLACE:
        return "the stack never came near that place" if through else ended
    if not (through or waited):
        return ended
    _, rows, other_rows = np.intersect1d(own[:, 0], other[:, 0], return_indices=True)
    met = (_distances(own[rows], other[other_rows]) < NEAR_ACTOR) & (to_place[rows] < ABOUT_THE_PLACE)
    return None if met.any() else f"actor {failure.other} was not near when the stack came there"


def _track(episode: SavedEpisode, actor: int) -> Floats:
    """Rows of t, x, y, z, speed."""
    rows = episode.table(
        TRAJECTORIES_FILE, columns=["t", "x", "y", "z", "speed"], where=("id", lambda ids: ids == actor)
    )
    if actor == EGO_ID and not len(rows):
        raise InputError(f"'{episode.folder}' has no track of the stack.")
    return np.column_stack([to_numpy(column) for column in rows.columns])


def _distances(a: Floats, b: Floats) -> Floats:
    """Infinite between two levels of a bridge; a slope of up to 10% is one level."""
    flat = np.hypot(a[..., 1] - b[..., 1], a[..., 2] - b[..., 2])
    return np.where(np.abs(a[..., 3] - b[..., 3]) < OTHER_LEVEL + 0.1 * flat, flat, np.inf)
