"""The trajectories in a replay: the recorded actors', and the "ghost", a reference driver in the stack's place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from hdsim.jit import Floats, Table
from hdsim.recording.parquet import to_numpy
from hdsim_sim.perceived import BOX
from hdsim_viewer.page.facts import kmh, metres

BRAKE_LIGHTS = -0.8  # m/s² below which brake lights are on: more than lifting off gives
HAZARDS = 2  # the value of `indicator` when both sides flash
SAME_TIME = 1e-3  # s within which two times count as equal
NEARBY = 75.0  # m from those involved, within which others are shown


@dataclass(frozen=True)
class Track:
    id: int
    name: str
    called: str  # its name in the episode's scenario, or empty
    kind: str
    style: str  # empty if nobody drives it
    role: str  # stack, other (the first whom the stack met), second (anybody else involved), or bystander
    first: int  # the step of its first row
    boxes: Floats  # (n, 6) in the order of BOX
    z: Floats
    indicator: Table  # 1 left, -1 right, or HAZARDS
    braking: Table  # bool

    @property
    def caption(self) -> str:
        return " · ".join(filter(None, (self.called if self.called != self.kind else "", self.name, self.style)))

    def padded(self, steps: int) -> Floats:
        """Its boxes at every step, NaN while it is absent."""
        boxes = np.full((steps, len(BOX)), np.nan)
        boxes[self.first : self.first + len(self.boxes)] = self.boxes
        return boxes


def read_tracks(
    table: pa.Table, ticks: Table, dt: float, around: Sequence[int], involved: Sequence[int], names: Mapping[int, str]
) -> dict[int, Track]:
    """Tracks of the actors who come near one of `around`, or of all if it is empty. `involved` omits the stack."""
    row_ticks = np.round(to_numpy(table["t"]) / dt).astype(np.int64)
    rows = np.flatnonzero(np.isin(row_ticks, ticks))
    rows = rows[np.argsort(to_numpy(table["id"])[rows], kind="stable")]
    steps = np.searchsorted(ticks, row_ticks[rows])
    column = {name: to_numpy(table[name])[rows] for name in (*BOX, "id", "z", "accel", "indicator", "wrecked")}
    boxes = np.column_stack([column[name] for name in BOX])
    near = np.full(len(rows), not around)
    for actor in around:
        centre, own = np.full((len(ticks), 2), np.inf), column["id"] == actor
        centre[steps[own]] = boxes[own, :2]
        near |= np.hypot(*(boxes[:, :2] - centre[steps]).T) < NEARBY
    indicator = np.where(column["wrecked"], HAZARDS, column["indicator"])
    braking = (column["accel"] < BRAKE_LIGHTS) | (np.abs(column["speed"]) < 0.1)
    roles, tracks = dict.fromkeys(involved, "second") | dict.fromkeys(involved[:1], "other"), {}
    ids, starts, counts = np.unique(column["id"], return_index=True, return_counts=True)
    for actor, start, count in zip(ids.tolist(), starts.tolist(), counts.tolist(), strict=True):
        own = np.arange(start, start + count)  # not a slice, whose view would keep everybody's rows in memory
        if near[own].any():
            kind, style = (table[name][int(rows[start])].as_py() for name in ("kind", "style"))
            tracks[actor] = Track(
                id=actor,
                name=actor_name(actor, kind),
                called=names.get(actor, ""),
                kind=kind,
                style="" if kind == "ego" or style == "none" else style,
                role="stack" if kind == "ego" else roles.get(actor, "bystander"),
                first=int(steps[start]),
                boxes=boxes[own],
                z=column["z"][own],
                indicator=indicator[own],
                braking=braking[own] & (kind != "obstacle"),
            )
    return tracks


def speeds_before(table: pa.Table, dt: float, impacts: set[tuple[int, int]]) -> dict[tuple[int, int], float]:
    """For each (actor, tick), its speed a tick earlier: the row of an impact is from after the contact."""
    ids, next_ticks = to_numpy(table["id"]), np.round(to_numpy(table["t"]) / dt).astype(np.int64) + 1
    rows = np.isin(ids, [actor for actor, _ in impacts]) & np.isin(next_ticks, [tick for _, tick in impacts])
    keys = zip(ids[rows].tolist(), next_ticks[rows].tolist(), strict=True)
    speeds = to_numpy(table["speed"])[rows].tolist()
    return {key: speed for key, speed in zip(keys, speeds, strict=True) if key in impacts}


def velocity(track: Track, step: int) -> complex:
    """The velocity along the way that the actor came, since a wreck need not slide where it points."""
    row = step - track.first
    x, y, heading, _, _, speed = track.boxes[row]
    moved = complex(x, y) - complex(*track.boxes[max(row - 1, 0), :2])
    return complex(abs(speed) * moved / abs(moved) if abs(moved) > 0.01 else speed * np.exp(1j * heading))


def actor_name(actor: int, kind: str) -> str:
    return "the stack" if kind == "ego" else f"{kind} {actor}"


def corners(boxes: Floats) -> Floats:
    """The boxes' corners, (..., 4, 2), anticlockwise from the front left."""
    x, y, heading, length, width = (boxes[..., [number]] for number in range(5))
    ahead, left = length / 2 * np.array([1, -1, -1, 1]), width / 2 * np.array([1, 1, -1, -1])
    cos, sin = np.cos(heading), np.sin(heading)
    return np.stack([x + ahead * cos - left * sin, y + ahead * sin + left * cos], axis=-1)


def gaps(one: Floats, other: Floats) -> Floats:
    """The clear distance between two boxes at each step; NaN where either is absent."""
    both, distances = ~np.isnan(one[:, 0] + other[:, 0]), np.full(len(one), np.nan)
    distances[both] = shapely.distance(*(shapely.polygons(corners(boxes[both])) for boxes in (one, other)))
    return distances


@dataclass(frozen=True)
class Ghost:
    outcome: str  # in a few words
    boxes: Floats  # by step: NaN before the reference driver takes over, and its last pose once its drive has ended
    speeds: Floats  # by step: NaN outside its drive
    path: Floats  # (n, 2)
    other: Floats | None  # the boxes of the other party in that run, if they were stored


def ghost_span(evidence: Mapping[str, Any]) -> Sequence[float]:
    """When the ghost's drive begins and ends. Empty if there is none."""
    times = (evidence.get("ghost") or {}).get("t")
    return (times[0], times[-1]) if times else ()


def ghost_of(evidence: Mapping[str, Any], met: Track | None, stack: Track, times: Sequence[float]) -> Ghost:
    """The reference driver's run, from a verdict's evidence. `met` is the other party's track."""
    drive, end = evidence["ghost"], ghost_span(evidence)[1]
    speeds = drive["speed"]
    if not drive["avoids"] and len(speeds) > 1:  # its last row is from after the impact
        speeds = [*speeds[:-1], speeds[-2]]
    boxes, other = _interpolated(drive | {"speed": speeds}, stack, times, end), drive.get("other")
    return Ghost(
        outcome=_outcome(evidence),
        boxes=boxes,
        speeds=np.where(np.arange(len(times)) <= np.searchsorted(times, end - SAME_TIME), boxes[:, -1], np.nan),
        path=np.column_stack([drive["x"], drive["y"]]),
        other=_interpolated(other, met, times, end) if other and other["t"] and met else None,
    )


def _outcome(evidence: Mapping[str, Any]) -> str:
    if not evidence["ghost"]["avoids"]:
        speed = evidence.get("reference_speed")
        return "also crashes" + ("" if speed is None else f", at {kmh(speed)}")
    how, gap = evidence.get("manoeuvre"), evidence.get("least_gap")
    return "avoids it" + (f" by {how}" if how else "") + ("" if gap is None else f", with {metres(gap)} to spare")


def _interpolated(drive: dict[str, Any], track: Track, times: Sequence[float], end: float) -> Floats:
    """A box at each time. An actor that is there when the run ends stays there."""
    known = np.round(drive["t"], 6)
    sizes = (np.full(len(known), size) for size in track.boxes[0, 3:5])
    columns = (drive["x"], drive["y"], np.unwrap(drive["heading"]), *sizes, drive.get("speed", np.zeros(len(known))))
    after = None if known[-1] > end - SAME_TIME else np.nan
    return np.column_stack([np.interp(times, known, column, left=np.nan, right=after) for column in columns])
