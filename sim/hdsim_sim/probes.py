"""Probes: hooks that measure something as an episode runs. What they note is saved, and drawn under its replays."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from hdsim_sim.hooks import Hook

EVERYBODY = -1  # as a point's actor: every replay shows it


class Point(NamedTuple):
    t: float
    chart: str
    unit: str
    curve: str
    tone: str  # as in the viewer's `Curve`
    actor: int  # whom it is about: only replays that follow this actor show it
    value: float


class Probe(Hook):
    def __init__(self) -> None:
        self.points: list[Point] = []


def curves_table(hooks: Sequence[Hook]) -> pa.Table | None:
    points = [point for hook in hooks if isinstance(hook, Probe) for point in hook.points]
    return pa.table(dict(zip(Point._fields, zip(*points, strict=True), strict=True))) if points else None
