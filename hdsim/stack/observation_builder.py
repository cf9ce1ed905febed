"""Builds an `Observation` from the bytes of a frame."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from hdsim.engine.kinds import KIND_NAMES
from hdsim.stack.control import SIDES
from hdsim.stack.observation import Ego, Observation, RouteInfo, SensedObject, Signal

_STILL_AHEAD = -10.0  # m; a route may cross one line twice, and a crossing further behind than this is over


@dataclass(frozen=True, slots=True)
class StaticSignal:
    """The fixed part of a `Signal`."""

    id: str
    kind: str
    states: tuple[str, ...]  # the name of each state number in a frame
    lanes: tuple[str, ...]
    stop_line: NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class FrameLayout:
    """How to read the frames of one map. It is plain data, so a stack's process does not have to import numba."""

    dtype: np.dtype[np.void]
    route_points: int
    static_signals: dict[int, StaticSignal]  # by the number of each governed lane


class ObservationBuilder:
    def __init__(self, key: FrameLayout, route: RouteInfo) -> None:
        self._key = key
        self._ego = key.dtype["ego"][[field.name for field in fields(Ego)]]
        self._object = key.dtype["objects"].base[[field.name for field in fields(SensedObject)]]
        self._points = route.points[:, :2].copy()
        self._steps = np.diff(self._points, axis=0)
        self._along = np.concatenate([[0.0], np.cumsum(np.hypot(*self._steps.T))])
        on_route = set(route.lane_ids)
        on_the_route = {
            fixed.id: fixed for fixed in key.static_signals.values() if not on_route.isdisjoint(fixed.lanes)
        }
        self._crossings = {name: self._find_crossings(fixed.stop_line) for name, fixed in on_the_route.items()}

    def observe(self, data: bytes) -> Observation:
        frame = np.frombuffer(data, self._key.dtype)
        ego = Ego(*frame["ego"].view(self._ego).item())
        rows = frame["objects"][0, : frame["object_count"].item()].view(self._object).tolist()
        objects = [SensedObject(row[0], KIND_NAMES[row[1]], SIDES[row[2]], *row[3:]) for row in rows]
        start = frame["route_start"].item()
        route = self._points[start : start + self._key.route_points].copy()
        governed = frame["signals"][0, : frame["signal_count"].item()]
        signals = self._signals(governed, ego, start) if len(governed) else []
        return Observation(frame["t"].item(), frame["speed_limit"].item(), ego, route, objects, signals)

    def _signals(self, governed: NDArray[np.void], ego: Ego, start: int) -> list[Signal]:
        index = min(start, len(self._steps) - 1)
        step = self._steps[index]
        past_point = np.dot((ego.x, ego.y) - self._points[index], step) / max(np.hypot(*step), 1e-9)
        bumper = float(self._along[index] + past_point) + ego.length / 2
        signals: dict[str, Signal] = {}
        for lane, state in zip(governed["lane"].tolist(), governed["state"].tolist(), strict=True):
            fixed = self._key.static_signals[lane]
            if fixed.id not in signals:
                gaps = (along - bumper for along in self._crossings.get(fixed.id, ()))
                distance = next((gap for gap in gaps if gap > _STILL_AHEAD), None)
                line = fixed.stop_line.copy()
                signals[fixed.id] = Signal(fixed.id, fixed.kind, fixed.states[state], fixed.lanes, line, distance)
        return list(signals.values())

    def _find_crossings(self, line: NDArray[np.float64]) -> list[float]:
        """The distances along the route at which it crosses a stop line forwards."""
        width = max(float(np.hypot(*(line[0] - line[1]))), 1e-9)
        left = (line[0] - line[1]) / width
        offsets = self._points - line.mean(axis=0)
        beyond, aside = offsets @ (left[1], -left[0]), np.abs(offsets @ left)
        found = np.flatnonzero((beyond[:-1] < 0) & (beyond[1:] >= 0) & (aside[:-1] < width / 2 + 1.0))
        return (self._along[found] - beyond[found]).tolist()
