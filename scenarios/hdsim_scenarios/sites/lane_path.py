"""Paths along lane centres, with the speed profile and travel time of an unhindered driver."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.jit import Floats, Ints, Table
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import FORK, REFERENCE_SLOWING, UNCONTROLLED, YIELD_SIGN, Roads
from hdsim.routes.route import Route
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.controller.junctions import GIVE_WAY_SPEED
from hdsim_drivers.perception.edits import MISJUDGED_FROM

USUAL_ACCEL = 1.6  # m/s², on average up to cruising speed
STOPPING = 2.0  # m/s² with which anybody must be able to stop at the first line, from the speed that they start at
CRUISE = 25.0  # m/s, the fastest usual start: sensors that reach 100 m allow no more
SETTLED_SECONDS = 2.5  # after the start, in which the stack only has to keep its lane and its speed
OFF_CENTRE = 0.08  # m from a lane's centre, beyond which a route is changing lane
EASING = 8.0  # m before and after those points, which also count as part of the lane change
STEERING_AHEAD = 0.7  # s by which a stack may steer for a change before it comes to it
CLEAR_OF_JUNCTION = 4.0  # m from a junction, beyond which the road counts as open


@dataclass(frozen=True, eq=False)
class LanePath:
    road_map: RoadMap
    rows: Ints  # indices into `Roads.points`
    s: Floats  # m from the first point
    speeds: Floats  # m/s that the road allows
    lines: Floats  # `s` of the places where a driver may have to stop
    changes: Floats = field(default_factory=lambda: np.zeros(0))  # `s` of the points at which a route is changing lane

    @property
    def lanes(self) -> Ints:
        return self.road_map.roads.points["lane"][self.rows]

    @property
    def points(self) -> Table:
        return self.road_map.roads.points[self.rows]

    def sped_up(self, factor: float) -> "LanePath":
        """The path for a driver who goes `factor` times as fast. As in perception, that fades out at low speed."""
        fading = np.minimum(self.speeds / MISJUDGED_FROM, 1.0)
        return replace(self, speeds=self.speeds * (1.0 + (factor - 1.0) * fading))

    def nearest(self, lane: int, x: float, y: float) -> int:
        on_it = np.flatnonzero(self.lanes == lane)
        points = self.road_map.roads.points[self.rows[on_it]]
        return int(on_it[np.hypot(points["x"] - x, points["y"] - y).argmin()])

    def open_road(self) -> Table:
        """For each point, whether a car there is clear of junctions."""
        inside = self.s[self.road_map.roads.lanes["junction"][self.lanes] >= 0]
        after = np.searchsorted(inside, self.s)
        fenced = np.concatenate([[-math.inf], inside, [math.inf]])
        return np.minimum(self.s - fenced[after], fenced[after + 1] - self.s) >= CLEAR_OF_JUNCTION

    def index_at(self, s: float) -> int:
        return min(int(np.searchsorted(self.s, s)), len(self.s) - 1)

    def pose(self, index: int, speed: float) -> Pose:
        point = self.road_map.roads.points[self.rows[index]]
        x, y, z = (float(point[name]) for name in "xyz")
        return Pose(x, y, z, math.atan2(point["sin"], point["cos"]), round(float(speed), 2))

    def safe_speed(self, index: int, length: float) -> float:
        """The highest starting speed from which a vehicle can stop at the next line."""
        return min(float(self.speeds[index]), math.sqrt(2.0 * STOPPING * self._room_to_stop(index, length)))

    def _room_to_stop(self, index: int, length: float) -> float:
        gaps = self.lines[self.lines > self.s[index]] - self.s[index] - 0.5 * length - 2.0
        return max(gaps.min(initial=math.inf), 0.0)

    def lane_keeping_speeds(self) -> Floats:
        """For each point, the highest starting speed that meets no lane change at first. Negative within a change."""
        changes = np.append(self.changes, math.inf)
        room = changes[np.searchsorted(changes, self.s - EASING)] - self.s - EASING
        return room / (SETTLED_SECONDS + STEERING_AHEAD)

    def settled_speed(self, index: int, length: float) -> float:
        """The highest starting speed that a vehicle can hold for SETTLED_SECONDS, in its lane."""
        ahead = self.s[index:] - self.s[index]
        allowed = np.maximum(self.speeds[index:], ahead / SETTLED_SECONDS).min()
        held = STOPPING * SETTLED_SECONDS
        stoppable = math.sqrt(held**2 + 2.0 * STOPPING * self._room_to_stop(index, length)) - held
        return max(min(float(allowed), stoppable, float(self.lane_keeping_speeds()[index]), CRUISE), 0.0)

    def times(self, first: int, last: int, speed: float, top_speed: float = math.inf) -> Floats:
        """The travel time from the point `first` to each up to `last`, starting at `speed`."""
        s, most = self.s[first : last + 1], np.minimum(self.speeds[first : last + 1], top_speed) ** 2
        if len(s) < 2:
            return np.zeros(1)
        most[0] = min(most[0], speed**2)
        speeds = np.sqrt(np.maximum(np.minimum.accumulate(most - 2 * USUAL_ACCEL * s) + 2 * USUAL_ACCEL * s, 0.0))
        return np.append(0.0, np.cumsum(2.0 * np.diff(s) / np.maximum(speeds[1:] + speeds[:-1], 0.5)))

    def seconds(self, first: int, last: int, speed: float, top_speed: float = math.inf) -> float:
        return float(self.times(first, last, speed, top_speed)[-1])

    def run_up(self, last: int, seconds: float, top_speed: float = math.inf) -> int:
        """The point from which cruising to `last` takes `seconds`, or 0 if there is none."""
        steps = np.diff(self.s[: last + 1]) / np.clip(self.speeds[:last], 0.5, top_speed)
        return max(last - int(np.searchsorted(np.cumsum(steps[::-1]), seconds)), 0)


def path_via(road_map: RoadMap, lanes: Sequence[int], before: float = 0.0, after: float = 0.0) -> LanePath:
    """The path through `lanes`, continued straight on for at least `before` and `after` metres."""
    roads = road_map.roads
    whole = [*chain(roads, lanes[0], before, True), *lanes, *chain(roads, lanes[-1], after, False)]
    spans = roads.lanes[whole][["first_point", "point_count"]].tolist()
    rows = np.concatenate([np.arange(first, first + count - 1, dtype=np.int32) for first, count in spans])
    steps = np.hypot(np.diff(roads.points["x"][rows]), np.diff(roads.points["y"][rows]))
    return _through(road_map, rows, np.concatenate([[0.0], np.cumsum(steps)]))


def _through(road_map: RoadMap, rows: Ints, s: Floats) -> LanePath:
    roads, points = road_map.roads, road_map.roads.points[rows]
    speeds, lines = np.minimum(points["limit_ahead"], points["bend_speed"]).astype(float), []
    for first in np.flatnonzero(np.diff(points["lane"], prepend=-1)):
        lane = roads.lanes[points["lane"][first]]
        start = s[first] - (rows[first] - lane["first_point"]) * lane["step"]
        zones = roads.conflicts_of(points["lane"][first])
        zones = zones[(zones["kind"] != FORK) & ~zones["large"]]
        if lane["control"] != UNCONTROLLED:
            lines.append(start + lane["stop_s"])
        if len(zones) and lane["junction"] >= 0:
            lines.append(start + zones["enter"].min())
            gives_way = lane["control"] >= YIELD_SIGN or (zones["together"] & ~zones["has_priority"]).any()
            gate = min(int(np.searchsorted(s, lines[-1] - 2.5)), len(s) - 1)
            speeds[gate] = min(speeds[gate], GIVE_WAY_SPEED if gives_way else Constants.junction_speed)
    reach = 2.0 * REFERENCE_SLOWING * s
    speeds = np.sqrt(np.maximum(np.minimum.accumulate((speeds**2 + reach)[::-1])[::-1] - reach, 0.0))
    return LanePath(road_map, rows, s, speeds, np.array(lines))


def path_of(road_map: RoadMap, route: Route) -> LanePath:
    """The path of a route: point for point with it, but on the centres of its lanes."""
    rows = np.zeros(len(route.points), np.int32)
    for lane in np.unique(route.point_lanes):
        on_it, points = route.point_lanes == lane, road_map.lane_points(lane)
        apart = np.hypot(route.points[on_it, :1] - points["x"], route.points[on_it, 1:2] - points["y"])
        rows[on_it] = road_map.roads.lanes["first_point"][lane] + apart.argmin(axis=1)
    path, centres = _through(road_map, rows, route.distances()), road_map.roads.points[rows]
    dx, dy = route.points[:, 0] - centres["x"], route.points[:, 1] - centres["y"]
    return replace(path, changes=path.s[np.abs(dy * centres["cos"] - dx * centres["sin"]) > OFF_CENTRE])


def chain(roads: Roads, lane: int, metres: float, backwards: bool) -> list[int]:
    """The straightest lanes before or after `lane`, for at least `metres`, in the order in which they are driven."""
    found: list[int] = []
    while metres > 0.0 and (options := roads.predecessors(lane) if backwards else roads.successors(lane)):
        lane = min(options, key=lambda option: abs(roads.lanes["turn"][option]))
        found.append(lane)
        metres -= roads.lanes["length"][lane]
    return found[::-1] if backwards else found
