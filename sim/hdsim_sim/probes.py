"""Hooks that measure something as an episode runs. What they note is saved, and drawn under its replays."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from hdsim.recording.episode import CURVES_FILE
from hdsim.recording.writer import write_table
from hdsim_sim.hooks import Hook

EVERYBODY = -1  # as a point's actor: every replay shows it


class Point(NamedTuple):
    t: float
    chart: str
    unit: str
    curve: str
    tone: str  # as in `report.charts.Curve`
    actor: int  # whom it is about: only replays that follow this actor show it
    value: float


class Probe(Hook):
    def __init__(self) -> None:
        self.points: list[Point] = []


def save_curves(folder: Path, hooks: Sequence[Hook]) -> None:
    if points := [point for hook in hooks if isinstance(hook, Probe) for point in hook.points]:
        write_table(folder / CURVES_FILE, pa.table(dict(zip(Point._fields, zip(*points, strict=True), strict=True))))
