"""The reference driver's run in the stack's place, at the steps of a clip."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Floats
from hdsim_viewer.page.facts import kmh, metres
from hdsim_viewer.page.moments import SAME_TIME, Moment
from hdsim_viewer.page.tracks import Track


@dataclass(frozen=True)
class Ghost:
    outcome: str  # in a few words
    boxes: Floats  # by step: NaN before it takes over, and its last pose once its drive has ended
    speeds: Floats  # by step: NaN outside its drive
    path: Floats  # (n, 2)
    other: Floats | None  # the boxes of the other party in that run, if they were stored


def ghost_span(moment: Moment) -> Sequence[float]:
    """When its drive begins and ends. Empty if there is none."""
    times = (moment.evidence.get("ghost") or {}).get("t")
    return (times[0], times[-1]) if times else ()


def ghost_of(moment: Moment, times: Sequence[float], tracks: dict[int, Track]) -> Ghost | None:
    if not ghost_span(moment) or EGO_ID not in tracks:
        return None
    drive, end = moment.evidence["ghost"], ghost_span(moment)[1]
    speeds = drive["speed"]
    if not drive["avoids"] and len(speeds) > 1:  # its last row is from after the blow
        speeds = [*speeds[:-1], speeds[-2]]
    boxes, other = _boxes(drive | {"speed": speeds}, tracks[EGO_ID], times, end), drive.get("other")
    met = tracks.get(moment.actors[-1])
    return Ghost(
        outcome=ghost_outcome(moment.evidence),
        boxes=boxes,
        speeds=np.where(np.arange(len(times)) <= np.searchsorted(times, end - SAME_TIME), boxes[:, -1], np.nan),
        path=np.column_stack([drive["x"], drive["y"]]),
        other=_boxes(other, met, times, end) if other and other["t"] and met else None,
    )


def ghost_outcome(evidence: dict[str, Any]) -> str:
    if not evidence["ghost"]["avoids"]:
        speed = evidence.get("reference_speed")
        return "also crashes" + ("" if speed is None else f", at {kmh(speed)}")
    how, gap = evidence.get("manoeuvre"), evidence.get("least_gap")
    return "avoids it" + (f" by {how}" if how else "") + ("" if gap is None else f", with {metres(gap)} to spare")


def _boxes(drive: dict[str, Any], track: Track, times: Sequence[float], end: float) -> Floats:
    """Whoever is there when the run ends stays there."""
    known = np.round(drive["t"], 6)
    sizes = (np.full(len(known), size) for size in track.boxes[0, 3:5])
    columns = (drive["x"], drive["y"], np.unwrap(drive["heading"]), *sizes, drive.get("speed", np.zeros(len(known))))
    after = None if known[-1] > end - SAME_TIME else np.nan
    return np.column_stack([np.interp(times, known, column, left=np.nan, right=after) for column in columns])
