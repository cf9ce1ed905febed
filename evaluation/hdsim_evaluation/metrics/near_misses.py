"""The stack's near misses and worst margins, from an episode's record."""

import math
from typing import Any

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Floats, Table
from hdsim.metrics.margins import Margins, pose_margins
from hdsim.metrics.tracks import COLUMNS, Track, poses_of
from hdsim.recording.files import TRAJECTORIES_FILE
from hdsim.recording.parquet import to_numpy
from hdsim.roads.locate import HEADING_COST
from hdsim_sim.record import EpisodeRecord

NEAR_TTC = 1.5  # s; a lower time to collision is a near miss, if it also needs NEAR_STOPPING
NEAR_STOPPING = 3.0  # m/s² that it takes to cancel the closing speed in that time; rolling up to a queue takes less
NEAR_PET = 1.0  # s; a lower post-encroachment time is a near miss
CROSSING = math.radians(30)  # the least angle at which two paths count as crossing
NEAR_CLEARANCE = 0.5  # m; a smaller gap is a near miss, at PASSING_SPEED or more
PASSING_SPEED = 2.0  # m/s of one past the other; slower than this, a small gap is only a tight manoeuvre
HARD_BRAKING = 4.0  # m/s², as a mean over BRAKING_SPAN
BRAKING_SPAN = 0.5  # s
BRAKING_TTC = 2.0  # s; hard braking with somebody this near is a near miss
AROUND = 2.0  # s before and after a near miss in which braking belongs to it
OUT_OF_REACH = 100.0  # m; an actor who never came nearer is not measured


def read_margins(episode: EpisodeRecord) -> dict[str, Any]:
    """The keys `near_misses` and `margins` of an episode with a stack."""
    dt = episode.summary["settings"]["dt"]
    rows = episode.table(TRAJECTORIES_FILE, ["id", *COLUMNS, "kind", "style"])
    columns = {name: to_numpy(rows[name]) for name in ("id", *COLUMNS)}
    is_own = columns["id"] == EGO_ID
    own = poses_of({name: column[is_own] for name, column in columns.items()}, dt)
    crashes = [event for event in episode.events if event["kind"] == "collision" and EGO_ID in event["actors"]]
    struck = {actor for event in crashes for actor in event["actors"]}
    braking = _braking(own, dt, [event["t"] for event in crashes])

    near_misses, found = [], []
    for actor, places in _within_reach(columns, own, dt).items():
        other = poses_of({name: columns[name][places] for name in COLUMNS}, dt)
        found.append(pose_margins(own, other, dt))
        t = None if actor in struck else _near_miss_time(found[-1], own, other, braking)
        if t is not None:
            who = {"other": actor} | {f"other_{name}": rows[name][places[0]].as_py() for name in ("kind", "style")}
            near_misses.append(_where(episode, own, t) | who | _figures([found[-1]], _braking_around(own, braking, t)))

    worst = _figures(found, float(braking.max(initial=0.0)))
    if crashes:  # the last row is from before the impact
        worst |= {"ttc": 0.0, "clearance": 0.0}
    hard = np.flatnonzero(braking >= HARD_BRAKING)
    worst["hard_brakings"] = int((np.diff(hard, prepend=-math.inf) * dt > 1.0).sum())
    return {"near_misses": sorted(near_misses, key=lambda miss: miss["t"]), "margins": worst}


def _within_reach(columns: Track, own: Table, dt: float) -> dict[int, Table]:
    """The numbers of all the rows of each other actor that ever came near."""
    if not len(own):
        return {}
    ids = columns["id"]
    at = np.clip(np.rint((columns["t"] - own["t"][0]) / dt).astype(np.intp), 0, len(own) - 1)
    near = (columns["x"] - own["x"][at]) ** 2 + (columns["y"] - own["y"][at]) ** 2 < OUT_OF_REACH**2
    return {actor: np.flatnonzero(ids == actor) for actor in np.unique(ids[near]).tolist() if actor != EGO_ID}


def _braking(own: Table, dt: float, crash_times: list[float]) -> Floats:
    """The mean deceleration over the span that starts at each row. A crash's impact is not braking."""
    span, speeds = max(round(BRAKING_SPAN / dt), 1), np.abs(own["speed"])
    braking = np.zeros(len(own))
    braking[:-span] = np.maximum(speeds[:-span] - speeds[span:], 0.0) / (span * dt)
    for t in crash_times:
        braking[(own["t"] > t - (span + 1.5) * dt) & (own["t"] < t + 1.0)] = 0.0
    return braking


def _braking_around(own: Table, braking: Floats, t: float) -> float:
    return float(braking[np.abs(own["t"] - t) <= AROUND].max(initial=0.0))


def _row(poses: Table, t: float) -> Table:
    return poses[np.abs(poses["t"] - t).argmin()]


def _near_miss_time(found: Margins, own: Table, other: Table, braking: Floats) -> float | None:
    """When the two nearly crashed, if they did."""
    if found.ttc < NEAR_TTC and found.closing_speed > 2.0 * NEAR_STOPPING * found.ttc:
        return found.ttc_t
    if found.ttc < BRAKING_TTC and _braking_around(own, braking, found.ttc_t) >= HARD_BRAKING:
        return found.ttc_t
    if abs(found.pet) < NEAR_PET and found.pet_angle >= CROSSING:
        return found.pet_t
    if found.clearance < NEAR_CLEARANCE:
        a, b = _row(own, found.clearance_t), _row(other, found.clearance_t)
        if math.hypot(*(a["speed"] * a[axis] - b["speed"] * b[axis] for axis in ("cos", "sin"))) > PASSING_SPEED:
            return found.clearance_t
    return None


def _figures(found: list[Margins], braking: float) -> dict[str, Any]:
    """The worst of each measure. A follower's gap does not count as a post-encroachment time."""
    figures = {
        "ttc": min((each.ttc for each in found), default=math.inf),
        "pet": min((each.pet for each in found if each.pet_angle >= CROSSING), key=abs, default=math.inf),
        "clearance": min((each.clearance for each in found), default=math.inf),
        "braking": braking,
        "rss_margin": min((each.rss_longitudinal for each in found), default=math.inf),
    }
    return {name: round(value, 2) if math.isfinite(value) else None for name, value in figures.items()}


def _where(episode: EpisodeRecord, own: Table, t: float) -> dict[str, Any]:
    pose, points = _row(own, t), episode.road_map.roads.points
    distances = np.hypot(points["x"] - pose["x"], points["y"] - pose["y"]) + np.abs(points["z"] - pose["z"])
    misfit = distances + HEADING_COST * (1.0 - points["cos"] * pose["cos"] - points["sin"] * pose["sin"])
    place = episode.road_map.place(int(points["lane"][misfit.argmin()]))
    return {name: round(float(pose[name]), 3) for name in ("t", "x", "y")} | {"place": place}
