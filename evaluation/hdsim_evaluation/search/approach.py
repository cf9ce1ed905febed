"""How near each driver of an encounter came to the stack, and how their timing fell out."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hdsim.jit import Table
from hdsim.measures.margins import pose_margins
from hdsim.recording.episode import Episode
from hdsim_evaluation.tracks import poses_by_actor
from hdsim_scenarios.cockpit import EGO_ID
from hdsim_scenarios.encounters.encounter import Encounter

UNDISTURBED = 2.0  # s before a meeting, until when neither has braked for the other
CRAWL = 2.0  # m/s


class Meeting(NamedTuple):
    """Where the stack and a driver are expected to meet, each on its own line."""

    actor: int
    own: tuple[float, float]
    other: tuple[float, float]


def meetings_of(encounter: Encounter) -> tuple[Meeting, ...]:
    course = encounter.site.course
    return tuple(
        Meeting(actor, course.pose(way.meeting, 0.0)[:2], way.course.pose(way.anchor, 0.0)[:2])
        for actor, way in enumerate((driver.way for driver in encounter.drivers), 1)
    )


def _arrival(poses: Table, spot: tuple[float, float]) -> float | None:
    """When an actor would have reached a spot, had it kept the speed that it had shortly before."""
    to_go = np.hypot(poses["x"] - spot[0], poses["y"] - spot[1]) / np.maximum(poses["speed"], CRAWL)
    near = np.flatnonzero(to_go < UNDISTURBED)
    return round(float(poses["t"][near[0]] + to_go[near[0]]), 2) if len(near) else None


def read_approaches(episode: Episode, meetings: Sequence[Meeting]) -> list[dict[str, Any]]:
    """For each driver that found room. A measure that does not apply is None."""
    poses, approaches = poses_by_actor(episode), []
    for meeting in meetings:
        if EGO_ID in poses and meeting.actor in poses:
            own, other = poses[EGO_ID], poses[meeting.actor]
            found = pose_margins(own, other, episode.summary["settings"]["dt"])._asdict()
            names = ("clearance", "ttc", "closing_speed", "pet", "pet_angle")
            approach = {name: round(found[name], 3) if math.isfinite(found[name]) else None for name in names}
            arrivals = {"own_arrival": _arrival(own, meeting.own), "other_arrival": _arrival(other, meeting.other)}
            approaches.append({"actor": meeting.actor, **approach, **arrivals})
    return approaches
