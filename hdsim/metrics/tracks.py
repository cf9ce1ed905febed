"""Geometry of recorded trajectories: interpolation in time and along the path, and distances between boxes."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hdsim.geometry import separation
from hdsim.jit import Record, Table, kernel, record, table

Track: TypeAlias = Mapping[str, NDArray[Any]]  # the COLUMNS, a row for each tick

COLUMNS = ("t", "x", "y", "z", "heading", "speed", "length", "width")
POSE = record(*((name, "f8") for name in (*COLUMNS, "cos", "sin", "s")))  # `s` is metres travelled

OTHER_LEVEL = 2.5  # m of difference in height from which two actors are on different levels
RUN_ON = 8.0  # m for which a path is taken to go on after its last row
BEND_OVER = 3.0  # m at the end of a path over which the curvature of its continuation is measured
SHARPEST_BEND = 0.25  # 1/m


def poses_of(track: Track, dt: float) -> Table:
    poses = table(len(track["t"]), POSE)
    for name in COLUMNS:
        poses[name] = track[name]
    times = poses["t"]
    if len(times) and abs(times[-1] - times[0] - (len(times) - 1) * dt) > 0.5 * dt:
        raise ValueError(f"A track needs a row every {dt} s, but has {len(times)} from {times[0]} to {times[-1]} s.")
    poses["cos"], poses["sin"] = np.cos(poses["heading"]), np.sin(poses["heading"])
    poses["s"][1:] = np.cumsum(np.hypot(np.diff(poses["x"]), np.diff(poses["y"])))
    return poses


@kernel
def between_rows(poses: Table, row: float, out: Record) -> None:
    """Set `out` to the pose at a fractional row."""
    row = min(max(row, 0.0), len(poses) - 1.0)
    a, b, share = poses[int(row)], poses[min(int(row) + 1, len(poses) - 1)], row - int(row)
    out.t, out.x, out.y = a.t + share * (b.t - a.t), a.x + share * (b.x - a.x), a.y + share * (b.y - a.y)
    cos, sin = a.cos + share * (b.cos - a.cos), a.sin + share * (b.sin - a.sin)
    norm = max(math.sqrt(cos * cos + sin * sin), 1e-9)
    out.cos, out.sin, out.z, out.length, out.width, out.speed = cos / norm, sin / norm, a.z, a.length, a.width, a.speed


@kernel
def _row_at(poses: Table, s: float) -> int:
    """The last row that is no further along the path than `s`, or the first."""
    low, high = 0, len(poses) - 1
    while low < high:
        middle = (low + high + 1) // 2
        if poses[middle].s <= s:
            low = middle
        else:
            high = middle - 1
    return low


@kernel
def along_path(poses: Table, s: float, out: Record) -> bool:
    """Set `out` to the pose after `s` metres. False if that is too far beyond the recorded path."""
    last = poses[len(poses) - 1]
    if s < last.s:
        row = _row_at(poses, s)
        stride = poses[min(row + 1, len(poses) - 1)].s - poses[row].s
        between_rows(poses, row + (s - poses[row].s) / max(stride, 1e-9), out)
        return s >= 0.0
    between_rows(poses, len(poses) - 1.0, out)
    before, beyond = poses[_row_at(poses, last.s - BEND_OVER)], (s - last.s) * (-1.0 if last.speed < 0.0 else 1.0)
    bend = (before.cos * last.sin - before.sin * last.cos) / max(last.s - before.s, BEND_OVER)
    turn = min(max(bend, -SHARPEST_BEND), SHARPEST_BEND) * abs(beyond)
    out.x += beyond * math.cos(last.heading + 0.5 * turn)
    out.y += beyond * math.sin(last.heading + 0.5 * turn)
    out.cos, out.sin = math.cos(last.heading + turn), math.sin(last.heading + turn)
    return bool(abs(beyond) <= RUN_ON)


@kernel
def least_gap(a: Record, b: Record) -> float:
    """A cheap lower bound on the distance between two boxes."""
    return math.sqrt((a.x - b.x) ** 2 + (a.y - b.y) ** 2) - 0.5 * (a.length + a.width + b.length + b.width)


@kernel
def on_one_level(a: Record, b: Record) -> bool:
    # The allowance grows with distance, since a slope of up to 15% also separates two vehicles in height.
    return bool(abs(a.z - b.z) < OTHER_LEVEL + 0.15 * max(least_gap(a, b), 0.0))


@kernel
def _nearest_corner(box: Record, other: Record) -> float:
    least = math.inf
    for corner in range(4):
        along, across = other.length * (corner // 2 - 0.5), other.width * (corner % 2 - 0.5)
        dx = other.x + along * other.cos - across * other.sin - box.x
        dy = other.y + along * other.sin + across * other.cos - box.y
        ahead = max(abs(dx * box.cos + dy * box.sin) - 0.5 * box.length, 0.0)
        beside = max(abs(dy * box.cos - dx * box.sin) - 0.5 * box.width, 0.0)
        least = min(least, ahead * ahead + beside * beside)
    return math.sqrt(least)


@kernel
def box_distance(a: Record, b: Record) -> float:
    return min(_nearest_corner(a, b), _nearest_corner(b, a)) if separation(a, b) > 0.0 else 0.0
