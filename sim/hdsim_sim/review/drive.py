"""The ego's drive, as the review's checks see it: logged, resampled and projected onto its route."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import EVENT, LIGHT_CHANGE
from hdsim.jit import Floats, Ints, Table, joined
from hdsim.metrics.route_monitor import DEVIATION
from hdsim.recording.trace import BUFFER_ROWS, TRACE
from hdsim.roads.tables import GREEN, UNCONTROLLED, positions
from hdsim.routes.route import Route
from hdsim_sim.hooks import Hook
from hdsim_sim.simulation import Simulation

IN_RANGE = 150.0  # m from the stack

SAMPLE = 0.2  # s
AFTER_IMPACT = 3.0  # s after a collision, in which the stack's motion is not its own doing

Mask = NDArray[np.bool_]
Points = NDArray[np.complex128]
Violation = dict[str, Any]


class DriveLog(Hook):
    """Keeps the trace near the ego, and the light changes, while the episode runs."""

    def __init__(self) -> None:
        self._filtered: list[Table] = []
        self._fresh: list[Table] = []
        self._fresh_count = 0
        self._events: list[Table] = []

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        if len(events):
            self._events.append(events)
        self._fresh.append(rows)
        self._fresh_count += len(rows)
        if self._fresh_count > 2 * BUFFER_ROWS:
            self._filter()
        return False

    def _filter(self) -> None:
        rows = joined(self._fresh, TRACE)
        own = rows[rows["id"] == EGO_ID]
        if len(own):
            dx, dy = (rows[axis] - np.interp(rows["tick"], own["tick"], own[axis]) for axis in "xy")
            self._filtered.append(rows.compress(dx * dx + dy * dy < IN_RANGE**2))
        self._fresh, self._fresh_count = [], 0

    def rows(self) -> Table:
        """TRACE rows in order of time: the stack's, and at least those of whoever was in range of it."""
        return joined([*self._filtered, *self._fresh], TRACE)

    def light_changes(self) -> Table:
        """The EVENT rows of light changes."""
        events = joined(self._events, EVENT)
        return events[events["kind"] == LIGHT_CHANGE]


def true_runs(mask: Mask) -> list[slice]:
    """A slice for each run of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(map(slice, edges[::2], edges[1::2]))


class RouteLine:
    """A route's line, as complex numbers. A *station* is the index of one of its points."""

    def __init__(self, route: Route) -> None:
        self.points: Points = route.points[:, 0] + 1j * route.points[:, 1]
        self.tangents: Points = np.exp(1j * np.angle(np.gradient(self.points)))
        self.s = route.distances()

    def follow(self, places: Points, station: int = 0) -> tuple[Ints, Floats]:
        """For each place in turn, the last station passed and the furthest distance reached, as `RouteMonitor` does."""
        points, against, last, found = self.points.tolist(), self.tangents.conj().tolist(), len(self.points) - 1, []
        for place in places.tolist():
            while station < last:
                offset = (place - points[station + 1]) * against[station + 1]
                if offset.real < 0.0 or abs(offset) > DEVIATION:
                    break
                station += 1
            found.append(station)
        stations = np.array(found, np.int32)
        beyond = ((places - self.points[stations]) / self.tangents[stations]).real
        reached = np.clip(self.s[stations] + beyond, self.s[stations], self.s[np.minimum(stations + 1, last)])
        return stations, np.maximum.accumulate(reached)


class EgoDrive:
    """The ego's drive. Arrays have a value for each sample (every SAMPLE s, up to the last state) unless noted."""

    def __init__(self, simulation: Simulation, log: DriveLog, events: list[dict[str, Any]]) -> None:
        assert simulation.route is not None
        self.road_map, self.route, self.settings = simulation.road_map, simulation.route, simulation.settings
        self.line, self._light_changes = RouteLine(self.route), log.light_changes()
        self.rows = log.rows()  # TRACE rows of all actors
        self.track = self.rows.take(np.flatnonzero(self.rows["id"] == EGO_ID))  # the ego's rows, at every tick
        every = max(round(SAMPLE / self.settings.dt), 1)
        self.own = self.track[(len(self.track) - 1) % every :: every]
        self.step, self.t = every * self.settings.dt, self.own["tick"] * self.settings.dt
        self.places, self.speed = positions(self.own), self.own["speed"].astype(float)
        self.stations, self.reached = self.line.follow(self.places)
        self.distance = float(np.ptp(self.reached)) if len(self.t) else 0.0  # m; it may start some way along its route
        self.crashes = [event["t"] for event in events if event["kind"] == "collision" and EGO_ID in event["actors"]]

    def samples(self, seconds: float) -> int:
        return round(seconds / self.step)

    def marking(self, *parts: slice | Ints) -> Mask:
        """A mask that is true at these samples."""
        mask = np.zeros(len(self.t), bool)
        for part in parts:
            mask[part] = True
        return mask

    def is_after_impact(self, t: float, within: float = AFTER_IMPACT) -> bool:
        return any(-self.step <= t - crash <= within for crash in self.crashes)

    @cached_property
    def road(self) -> Table:
        """The POINT of the route's lane at each station."""
        numbers, lanes = np.zeros(len(self.line.points), np.intp), self.route.point_lanes
        firsts = np.flatnonzero(np.diff(lanes, prepend=-1)).tolist()
        for first, end in zip(firsts, [*firsts[1:], len(lanes)], strict=True):
            lane, points = self.road_map.roads.lanes[lanes[first]], self.road_map.lane_points(lanes[first])
            start = np.abs(positions(points) - self.line.points[first]).argmin()
            onward = start + np.rint((self.line.s[first:end] - self.line.s[first]) * lane["per_metre"])
            numbers[first:end] = lane["first_point"] + np.minimum(onward, len(points) - 1)
        return self.route.with_limits(self.road_map.roads.points.take(numbers))

    @cached_property
    def in_junction(self) -> Mask:
        """Whether each station is in a junction."""
        return self.road_map.roads.lanes["junction"][self.route.point_lanes] >= 0

    @cached_property
    def stop_lines(self) -> list[tuple[float, int, int]]:
        """Each stop line's distance along the route, what controls it, and the number of its light."""
        roads, lanes, found = self.road_map.roads, self.route.point_lanes, []
        for first in np.flatnonzero(np.diff(lanes, prepend=-1) * (roads.lanes["control"][lanes] != UNCONTROLLED)):
            lane, point = roads.lanes[lanes[first]], self.road[first]
            offsets = positions(self.road_map.lane_points(lanes[first])) - positions(point)
            come = np.abs(offsets).argmin() * lane["step"]
            found.append((float(self.line.s[first] + lane["stop_s"] - come), int(lane["control"]), int(lane["signal"])))
        return found

    def is_green(self, signal: int) -> Mask:
        changes = self._light_changes[self._light_changes["actor"] == signal]
        return np.append(GREEN, changes["detail"])[np.searchsorted(changes["tick"], self.own["tick"], "right")] == GREEN

    def violation(self, kind: str, sample: int, text: str, **size: float) -> Violation:
        own = self.own[sample]
        lane = own["lane"] if own["lane"] >= 0 else self.route.point_lanes[self.stations[sample]]
        return violation(kind, self.t[sample], own["x"], own["y"], self.road_map.place(lane), text, **size)


def violation(kind: str, t: float, x: float, y: float, place: str | None, text: str, **size: float) -> Violation:
    """A violation's entry. `text` is what the stack did: `ran a red light`. `size` has speed, duration or distance."""
    where = {name: round(float(value), 3) for name, value in (("t", t), ("x", x), ("y", y))}
    size = {name: round(float(value), 2) for name, value in size.items()}
    return {"kind": kind, **where, "place": place, "text": f"The stack {text}.", "size": size}
