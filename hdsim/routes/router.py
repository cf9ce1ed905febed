"""Lane-level routing by Dijkstra's algorithm, and the tracing of a path into a route with a smooth line of points."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra

from hdsim.jit import Floats
from hdsim.roads.tables import LEFT, RIGHT, Roads
from hdsim.routes.fit import CAR, VehicleSize, fitting_lanes
from hdsim.routes.route import Route, arc_lengths
from hdsim.routes.stations import Indices, Stations, positions

# A lane change is one edge that spans the whole manoeuvre, so changes cannot overlap each other or a junction.
EASY_CHANGE = 25.0  # m
TIGHT_CHANGES = (9.0, 16.0)  # m
LEISURELY_CHANGE_TIME = 3.0  # s at the speed limit
LONGEST_CHANGE = 100.0  # m

# Costs are in metres: a cost of 100 is worth a detour of 100 m.
# The worst change costs less than a lap of a small block, so that a route keeps to the streets that its file means.
CHANGE_COST = 15.0  # more than the inside of a bend saves, so that routes do not weave
HURRY_COST = 15.0  # times the share by which a change is shorter than leisurely
TIGHT_COST = 5.0  # for each metre short of EASY_CHANGE
SOLID_LINE_COST = 50.0
LATE_COST = 8.0  # for a change that ends at a junction or the lane's end; half as much LATE_DISTANCE before
LATE_DISTANCE = 40.0  # m
UNFIT_COST = 20.0  # for each metre of a lane that is too narrow or too sharp for the vehicle

_ENOUGH = 1500.0  # cost limit of a first, local search; only if that finds no cheap path is the whole map searched

_SAMPLES = np.linspace(0.0, 1.0, 11)  # shares of the way from one station to the next, at which the line is sampled


class NoPathError(Exception):
    def __init__(self, waypoint: int) -> None:
        super().__init__(f"waypoint {waypoint} cannot be reached")
        self.waypoint = waypoint


class ShortestPaths(NamedTuple):
    cost: Floats  # of reaching each station; infinite past the search's limit
    previous: Indices

    def path_to(self, station: int) -> list[int]:
        path = [station]
        while self.previous[path[-1]] >= 0:
            path.append(int(self.previous[path[-1]]))
        return path[::-1]


class Router:
    """Finds cheapest paths between stations.

    `easy_only` rules out tight lane changes, crossing solid lines,
    and lanes that a vehicle of this `size` does not fit. Otherwise they only cost more.
    """

    def __init__(self, roads: Roads, easy_only: bool = False, size: VehicleSize = CAR) -> None:
        self.stations = stations = Stations(roads)
        self.to_stop, self.to_end = stations.distance_to_stop(), stations.distance_to_end()
        has_room = fitting_lanes(roads, size)[stations.lane]
        self.fit = stations.usable & has_room
        forward = stations.forward.tocoo()
        # The one station that comes next on the open road, or -1, and the distance to it.
        plain = (np.diff(stations.forward.indptr) == 1)[forward.row] & ~stations.in_junction[forward.col]
        self.ahead, self._step = np.full(len(stations), -1), np.zeros(len(stations))
        self.ahead[forward.row[plain]], self._step[forward.row[plain]] = forward.col[plain], forward.data[plain]

        edges = [(forward.row, forward.col, forward.data * np.where(self.fit[forward.col], 1.0, UNFIT_COST))]
        edges += (change for side in (LEFT, RIGHT) for change in self._lane_changes(side, easy_only))
        sources, targets, costs = map(np.concatenate, zip(*edges, strict=True))
        kept = has_room[targets] | (not easy_only)
        self._graph = csr_matrix((costs[kept], (sources[kept], targets[kept])), shape=forward.shape)

    def search(self, start: int, limit: float) -> ShortestPaths:
        return ShortestPaths(*dijkstra(self._graph, indices=start, limit=limit, return_predecessors=True))

    def through(self, waypoints: Sequence[Mapping[int, float]]) -> list[int]:
        """The cheapest path through the waypoints in turn. Each maps its candidate stations to their costs."""
        best = {station: (cost, [station]) for station, cost in waypoints[0].items()}
        for number, waypoint in enumerate(waypoints[1:], 1):
            best = self._arrivals(best, list(waypoint))
            if not best:
                raise NoPathError(number)
            best = {station: (cost + waypoint[station], path) for station, (cost, path) in best.items()}
        return min(best.values())[1]

    def _arrivals(
        self, starts: dict[int, tuple[float, list[int]]], targets: list[int]
    ) -> dict[int, tuple[float, list[int]]]:
        """The cost and path to each target. Most waypoints are close, so the whole map is searched only if need be."""
        arrivals: dict[int, tuple[float, list[int]]] = {}
        cheapest = min(cost for cost, _ in starts.values())
        for limit in (_ENOUGH, np.inf):
            for start, (spent, path) in starts.items():
                search = self.search(start, max(limit + cheapest - spent, 0.0))
                for target in targets:
                    cost = spent + float(search.cost[target])
                    if cost < arrivals.get(target, (np.inf,))[0]:
                        arrivals[target] = cost, path + search.path_to(target)[1:]
            if any(cost - cheapest < _ENOUGH / 2 for cost, _ in arrivals.values()):
                break
        return arrivals

    def _lane_changes(self, side: int, easy_only: bool) -> Iterator[tuple[Indices, Indices, Floats]]:
        """Edges for lane changes: sources, targets and costs. All are lengthened together, a station at a time."""
        stations, points = self.stations, self.stations.roads.points
        beside = stations.beside[side]
        solid_at = points["solid_left" if side == LEFT else "solid_right"][stations.point]
        start = here = np.flatnonzero(beside >= 0)
        leisurely_at = np.clip(LEISURELY_CHANGE_TIME * points["limit"][stations.point], EASY_CHANGE, LONGEST_CHANGE)
        length, solid = np.zeros(len(start)), solid_at[start]
        while len(start):
            onward = self.ahead[here]
            goes_on = (onward >= 0) & (beside[onward] >= 0) & (beside[onward] == self.ahead[beside[here]])
            goes_on &= length < leisurely_at[start]
            start, before, length = start[goes_on], length[goes_on], (length + self._step[here])[goes_on]
            here, solid, leisurely = onward[goes_on], (solid | solid_at[onward])[goes_on], leisurely_at[start]

            offered = (EASY_CHANGE, (EASY_CHANGE + leisurely) / 2, leisurely, *(() if easy_only else TIGHT_CHANGES))
            ends = np.any([(before < size) & (size <= length) for size in offered], axis=0) & ~(solid & easy_only)
            room = np.minimum(self.to_stop[here], self.to_end[here])
            cost = (
                length
                + CHANGE_COST
                + HURRY_COST * np.maximum(1 - length / leisurely, 0)
                + TIGHT_COST * np.maximum(EASY_CHANGE - length, 0)
                + SOLID_LINE_COST * solid
                + LATE_COST / (1 + room / LATE_DISTANCE)
            )
            yield start[ends], beside[here[ends]], cost[ends]


class _Stretch(NamedTuple):
    lane: int
    line: Floats  # (samples, 3)
    enters_lane: bool = False


def trace(router: Router, path: list[int], route_id: str, ends: tuple[float, float] | None = None) -> Route:
    """Turn a path of stations into a `Route`. `ends` extends it to these s on its first and last lanes."""
    stations = router.stations
    start_s, end_s = ends or (stations.s[path[0]], stations.s[path[-1]])
    stretches = [_along(stations, path[0], start_s, stations.s[path[0]])._replace(enters_lane=True)]
    for here, there in pairwise(path):
        if stations.leads_to(here, there):
            stretches.append(_step(stations, here, there))
        else:
            stretches += _lane_change(router, here, there)
    stretches.append(_along(stations, path[-1], stations.s[path[-1]], end_s))

    line = np.concatenate([stretch.line for stretch in stretches])
    line_lanes = np.concatenate([np.full(len(stretch.line), stretch.lane, np.int32) for stretch in stretches])
    along = arc_lengths(line)
    even = np.linspace(0.0, along[-1], max(round(along[-1]), 1) + 1)
    points = np.column_stack([np.interp(even, along, axis) for axis in line.T])
    return Route(
        id=route_id,
        lanes=np.array([stretch.lane for stretch in stretches if stretch.enters_lane], np.int32),
        start_s=float(start_s),
        end_s=float(end_s),
        points=points,
        point_lanes=line_lanes[[*np.searchsorted(along, even[:-1]), -1]],
        length=float(arc_lengths(points)[-1]),
    )


def _along(stations: Stations, station: int, start: float, end: float) -> _Stretch:
    lane = int(stations.lane[station])
    return _Stretch(lane, positions(stations.roads, np.full(len(_SAMPLES), lane), start + (end - start) * _SAMPLES))


def _step(stations: Stations, here: int, there: int) -> _Stretch:
    if there == stations.first[stations.lane[there]]:
        return _along(stations, there, 0.0, 0.0)._replace(enters_lane=True)
    return _along(stations, there, stations.s[here], stations.s[there])


def _lane_change(router: Router, start: int, target: int) -> Iterator[_Stretch]:
    """The stretches of a lane change, easing from one lane to the other. Either lane may pass into a successor."""
    stations = router.stations
    old = [start]
    while stations.row[old[-1]] != stations.row[target]:
        old.append(int(router.ahead[old[-1]]))
    beside = next(beside for beside in stations.beside.values() if beside[old[-1]] == target)
    leaving, joining = ([_step(stations, *pair) for pair in pairwise(chain)] for chain in (old, list(beside[old])))
    along = arc_lengths(np.concatenate([stretch.line for stretch in leaving]))
    has_crossed = False
    for before, after, share in zip(leaving, joining, np.split(along / along[-1], len(leaving)), strict=True):
        line = before.line + (share**2 * (3 - 2 * share))[:, None] * (after.line - before.line)
        if has_crossed or share[-1] < 0.5:
            yield (after if has_crossed else before)._replace(line=line)
        else:
            yield before._replace(line=line[share < 0.5])
            yield _Stretch(after.lane, line[share >= 0.5], enters_lane=True)
            has_crossed = True
