"""Frenet geometry: one road user as seen from the driven path of another, and the braking that keeps them apart."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from hdsim.jit import Floats, Ints, Record, Table
from hdsim.roads.tables import Roads

Mask: TypeAlias = NDArray[np.bool_]
Positions: TypeAlias = NDArray[np.complex128]  # x + iy

EXTENSION = 120  # m of path before the first row and after the last
FORESEEN = 3.0  # s for which the other is taken to carry on after the impact
MOST_SLIP = 0.7  # rad; a step at a greater angle to the heading was not driven
BRUSHING = 0.15  # m of clearance that count as being in the way


def positions(rows: Table) -> Positions:
    return np.asarray(rows["x"] + 1j * rows["y"], np.complex128)


def first_true(mask: Mask) -> int | None:
    return int(mask.argmax()) if mask.any() else None


def last_run_start(mask: Mask, bridged: int = 0) -> int | None:
    """Where the last run of true values starts. Gaps of up to `bridged` values do not end a run."""
    true = np.flatnonzero(mask)
    if not len(true):
        return None
    breaks = np.flatnonzero(np.diff(true) > bridged + 1)
    return int(true[breaks[-1] + 1 if len(breaks) else 0])


def lanes_ahead(roads: Roads, row: Record, route: Ints) -> list[int]:
    """A road user's lane and those that it will take next: by its route, else by its indicator."""
    lanes, length = [int(row["lane"])], 0.0
    while lanes[0] >= 0 and length < EXTENSION and (onward := roads.successors(lanes[-1])):
        lanes.append(max(onward, key=lambda lane: (lane in route, roads.lanes["turn"][lane] == row["indicator"])))
        length += float(roads.lanes["length"][lanes[-1]])
    return lanes if lanes[0] >= 0 else []


def _extension(roads: Roads, row: Record, route: Ints) -> Positions:
    """A path beyond its last row: along the road user's lanes if it follows them, else straight on."""
    here, direction = complex(row["x"], row["y"]), np.exp(1j * float(row["heading"]))
    if not row["wrecked"] and (lanes := lanes_ahead(roads, row, route)):
        points = np.concatenate([roads.points_of(lane)[:-1] for lane in lanes])
        line, along = positions(points), points["cos"] + 1j * points["sin"]
        at = int(np.abs(line[: roads.lanes["point_count"][lanes[0]]] - here).argmin())
        if (along[at] / direction).real > 0.8 and at + 2 < len(line):
            aside = ((here - line[at]) / along[at]).imag
            return np.asarray(line + 1j * aside * along)[at + 2 : at + EXTENSION]
    return np.asarray(here + direction * np.arange(1, EXTENSION))


class Path:
    """The line that a road user's centre took, carried on at both ends."""

    def __init__(self, roads: Roads, rows: Table, route: Ints) -> None:
        track, directions = positions(rows), np.exp(1j * rows["heading"].astype(float))
        progress = np.append(0.0, np.cumsum((np.diff(track) / directions[1:]).real))
        farthest = np.maximum.accumulate(progress)
        _, kept = np.unique(np.floor(2.0 * farthest), return_index=True)  # half a metre apart, and never backwards
        before = track[0] - directions[0] * np.arange(EXTENSION, 0, -2)
        self.line = np.concatenate([before, track[kept], _extension(roads, rows[farthest.argmax()], route)])
        steps = np.diff(self.line)
        self._lengths = np.maximum(np.abs(steps), 1e-6)
        self._directions = np.where(self._lengths > 1e-6, steps / self._lengths, 1.0)
        self._starts = np.cumsum(self._lengths) - self._lengths - EXTENSION
        self.along = np.interp(progress, progress[kept], self._starts[len(before) : len(before) + len(kept)])
        self.along += progress - np.clip(progress, 0.0, progress[kept[-1]])  # m along the path, of each row

    def locate(self, points: Positions) -> tuple[Floats, Floats, Positions]:
        """For each point: metres along the path, metres to its left, and the path's direction there."""
        local = (points[:, None] - self.line[None, :-1]) / self._directions
        onward = np.clip(local.real, 0.0, self._lengths)
        distances = np.abs(local - onward)
        nearest, each = distances.argmin(axis=1), np.arange(len(points))
        left = np.copysign(distances[each, nearest], local.imag[each, nearest])
        return self._starts[nearest] + onward[each, nearest], left, self._directions[nearest]


@dataclass(frozen=True)
class FrenetView:
    """Another road user in the Frenet frame of the viewer's path. Arrays have a value for each tick to the impact."""

    dt: float
    front: Floats  # m along the path, of the viewer's nose
    speed: Floats  # m/s, of the viewer
    gap: Floats  # m from the viewer's nose to the other's near end
    ahead: Floats  # m between their centres
    left: Floats  # m from the path to the other's centre
    clearance: Floats  # m between the other and the strip that the viewer covers; negative inside it
    facing: Floats  # cosine of the other's heading to the path
    onward: Floats  # m/s of the other along the path
    inward: Floats  # m/s of the other towards the path

    @property
    def in_path(self) -> Mask:
        """By tick, whether the other is in the path. Always true at the impact, even if a swinging tail hit."""
        return np.append(self.clearance[:-1] < BRUSHING, True)

    @property
    def entered(self) -> int:
        """The tick since which the other has been in the path."""
        return last_run_start(self.in_path, round(0.5 / self.dt)) or 0

    def needed_brake(self, seen: int, reaction: float, speed: float | None = None) -> float:
        """The least deceleration that stops short of the other, begun `reaction` seconds after tick `seen`.

        With `speed`, the viewer has that from `seen` on, in place of its own.
        """
        start, last = seen + round(reaction / self.dt), len(self.gap) - 1
        if start >= last:
            return np.inf
        front = self.front[start] if speed is None else self.front[seen] + speed * reaction
        speed = max(self.speed[start], 0.0) if speed is None else speed
        later = self.dt * np.arange(1, round(FORESEEN / self.dt))
        onward = self.onward[last] if self.facing[last] < -0.7 else max(self.onward[last], 0.0)
        ends = self.front + self.gap
        room = np.append(ends[start + 1 :], ends[last] + onward * later) - front
        times = self.dt * np.arange(1, len(room) + 1)
        blocks = np.append(self.in_path[start + 1 :], np.ones(len(later), bool)) & (room < speed * times)
        room, times = room[blocks], times[blocks]
        if (room <= 0.0).any():
            return np.inf
        rolling = room >= 0.5 * speed * times
        return float(np.where(rolling, 2.0 * (speed * times - room) / times**2, 0.5 * speed**2 / room).max(initial=0.0))


def velocities(rows: Table, dt: float) -> Positions:
    """Each row's velocity. In a turn, the centre moves at an angle to the heading; a wreck slides any way."""
    facing = np.exp(1j * rows["heading"].astype(float))
    driven = rows["speed"] * facing
    if len(rows) > 1:
        steps = np.diff(positions(rows)) / (facing[1:] + facing[:-1] + 1e-9) * np.sign(rows["speed"][1:])
        slip = np.where(np.abs(steps) > 1e-3, np.angle(steps), 0.0)
        driven[1:] *= np.exp(1j * np.where(np.abs(slip) < MOST_SLIP, slip, 0.0))
    slid = np.gradient(positions(rows), dt) if len(rows) > 1 else driven
    return np.asarray(np.where(rows["wrecked"], slid, driven), np.complex128)


def view_from(path: Path, viewer: Table, other: Table, dt: float) -> FrenetView:
    """`other` as seen from the `viewer`'s path. It may have fewer rows; both end at the same tick."""
    own, viewer = path.along[-len(other) :], viewer[-len(other) :]
    along, left, direction = path.locate(positions(other))
    facing, velocity = np.exp(1j * other["heading"].astype(float)) / direction, velocities(other, dt) / direction
    cos, sin = np.abs(facing.real), np.abs(facing.imag)
    front = own + 0.5 * viewer["length"]
    return FrenetView(
        dt=dt,
        front=front,
        speed=viewer["speed"].astype(float),
        gap=along - 0.5 * (other["length"] * cos + other["width"] * sin) - front,
        ahead=along - own,
        left=left,
        clearance=np.abs(left) - 0.5 * (other["length"] * sin + other["width"] * cos + viewer["width"]),
        facing=facing.real,
        onward=velocity.real,
        inward=-np.sign(left) * velocity.imag,
    )
