"""Whether a stack that did not collide was put to the test: whether it met the hazard that another crashed into."""

from collections.abc import Callable

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.jit import Floats, Table
from hdsim.metrics.margins import pose_margins
from hdsim.metrics.tracks import COLUMNS, OTHER_LEVEL, poses_of
from hdsim.recording.documents import Violation
from hdsim.recording.files import TRAJECTORIES_FILE
from hdsim.recording.parquet import to_numpy
from hdsim_evaluation.campaign_file import Failure, Row, broke_off
from hdsim_evaluation.metrics.near_misses import NEAR_PET
from hdsim_evaluation.regression.problems import bad_ending, hardly_moved, phrase, problems
from hdsim_sim.record import EpisodeRecord

NEAR_PLACE = 20.0  # m from the crash, within which the stack came to the same place
NEAR_ACTOR = 30.0  # m within which the other party counts as met, while the stack is within ABOUT_THE_PLACE
ABOUT_THE_PLACE = 50.0  # m
PAST = 5.0  # m beyond its nearest point, at which the stack has passed the place
STOPPED = 0.5  # m/s
# Violations by which a stack may miss a hazard without being any better.
DODGES = ("stall", "needless_braking", "off_road", "off_route", "wrong_way", "straddling")

RUN_UP = 1.5  # s before the impact
ABREAST_SECONDS, ABREAST_METRES = 0.4, 1.0  # two drives are abreast within these, summed
CONFLICT = 1.0  # m of clearance, below which a stack that did not react would have been in conflict

Records = Callable[[], tuple[EpisodeRecord, EpisodeRecord]]  # opens the episode that crashed, and the one that did not


def why_not_met(failure: Failure, after: Row, records: Records, name: str) -> str | None:
    """Why the stack of `after`, which is called `name`, did not meet the hazard. None if it did and came through."""
    if why := _why_not_through(after, name):
        return why
    if after.get("encountered") is not None:  # a case knows its own hazard
        if not after.get("encountered"):
            return f"{name} did not meet the case's hazard"
        return _ended(after, name) if after["status"] == "collided" else None
    if after["status"] != "completed" and after["simulated_s"] < failure["t"]:
        return _ended(after, name)
    try:
        crashed, episode = records()
        place = _at(track(crashed, EGO_ID), failure["t"])
        own, other = track(episode, EGO_ID), track(episode, -1 if failure["other"] is None else failure["other"])
    except InputError:
        return "it takes both recordings to tell, and one is missing or damaged"
    if why := _why_not_there(own, place, after, name):
        return why
    _, rows, other_rows = np.intersect1d(own[:, 0], other[:, 0], return_indices=True)
    met = (_distances(own[rows], other[other_rows]) < NEAR_ACTOR) & (_distances(own[rows], place) < ABOUT_THE_PLACE)
    return None if met.any() else f"actor {failure['other']} was not near when {name} came there"


def why_not_reached(violation: Violation, after: Row, records: Records, name: str) -> str | None:
    """Why the stack of `after` did not drive where another committed a violation. None if it did."""
    violator, episode = records()
    place = _at(track(violator, EGO_ID), violation["t"])
    return _why_not_through(after, name) or _why_not_there(track(episode, EGO_ID), place, after, name)


def is_abreast(failure: Failure, crashed: EpisodeRecord, passed: EpisodeRecord) -> bool:
    """Whether the two stacks were at one place shortly before the impact, so that the rest was their response."""
    one, other = (_at(track(each, EGO_ID), failure["t"] - RUN_UP) for each in (crashed, passed))
    return bool(_distances(one, other) < ABREAST_METRES + ABREAST_SECONDS * abs(one[4]))


def was_on_course(actor: int, passed: EpisodeRecord, alone: EpisodeRecord) -> bool:
    """Whether the stack would have come into conflict with the actor, had it driven as it does `alone`, without it."""
    found = pose_margins(_poses(alone, EGO_ID), _poses(passed, actor), passed.settings.dt)
    return found.clearance < CONFLICT or abs(found.pet) < NEAR_PET


def _ended(row: Row, name: str) -> str:
    return f"{name} ended before it was through ({bad_ending(row) or row['status']}, {row['simulated_s']:.1f} s)"


def _why_not_through(row: Row, name: str) -> str | None:
    if broke_off(row):
        return f"{name} ended with a {row['status'].replace('_', ' ')}"
    if dodged := [problem.kind for problem in problems(row) if problem.kind in DODGES]:
        return _ended(row, name) if bad_ending(row) else f"{name} {phrase(dodged[0])}"
    return f"{name} hardly moved" if hardly_moved(row) else None


def _why_not_there(own: Floats, place: Floats, row: Row, name: str) -> str | None:
    to_place = _distances(own, place)
    through = row["status"] == "completed" or to_place[-1] > to_place.min() + PAST
    stood = (np.abs(own[:, 4]) < STOPPED) & (to_place <= NEAR_PLACE) & (own[:, 0] >= place[0])
    if to_place.min() > NEAR_PLACE:
        return f"{name} never came near that place" if through else _ended(row, name)
    return None if through or (stood.any() and row["status"] != "collided") else _ended(row, name)


def track(episode: EpisodeRecord, actor: int) -> Floats:
    """Rows of t, x, y, z, speed."""
    rows = episode.table(TRAJECTORIES_FILE, ["t", "x", "y", "z", "speed"], ("id", lambda ids: ids == actor))
    if actor == EGO_ID and not len(rows):
        raise InputError(f"{episode.name} has no track of the stack.")
    return np.column_stack([to_numpy(column) for column in rows.columns])


def _poses(episode: EpisodeRecord, actor: int) -> Table:
    rows = episode.table(TRAJECTORIES_FILE, COLUMNS, ("id", lambda ids: ids == actor))
    return poses_of({name: to_numpy(rows[name]) for name in COLUMNS}, episode.settings.dt)


def _at(rows: Floats, t: float) -> Floats:
    return rows[np.abs(rows[:, 0] - t).argmin()]


def _distances(a: Floats, b: Floats) -> Floats:
    """Distances between track rows: infinite between two levels of a bridge. A slope of up to 10% is one level."""
    flat = np.hypot(a[..., 1] - b[..., 1], a[..., 2] - b[..., 2])
    return np.where(np.abs(a[..., 3] - b[..., 3]) < OTHER_LEVEL + 0.1 * flat, flat, np.inf)
