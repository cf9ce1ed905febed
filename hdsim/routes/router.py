"""Lane-level routing by Dijkstra's algorithm. Costs are in metres: a cost of 100 is worth a detour of 100 m."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from hdsim.jit import Floats
from hdsim.roads.tables import LEFT, RIGHT, SMALL_VEHICLE_LENGTH, Roads
from hdsim.routes.stations import Indices, Stations

# A lane change is one edge that spans the whole manoeuvre, so changes cannot overlap each other or a junction.
EASY_CHANGE = 25.0  # m
TIGHT_CHANGES = (9.0, 16.0)  # m
LEISURELY_CHANGE_TIME = 3.0  # s at the speed limit
LONGEST_CHANGE = 100.0  # m

# The worst change costs less than a lap of a small block, so that a route keeps to the streets that its file means.
CHANGE_COST = 15.0  # more than the inside of a bend saves, so that routes do not weave
HURRY_COST = 15.0  # times the share by which a change is shorter than leisurely
TIGHT_COST = 5.0  # for each metre short of EASY_CHANGE
SOLID_LINE_COST = 50.0
LATE_COST = 8.0  # for a change that ends at a junction or the lane's end; half as much LATE_DISTANCE before
LATE_DISTANCE = 40.0  # m
UNFIT_COST = 20.0  # for each metre of a lane that is too narrow or too sharp for a car

_ENOUGH = 1500.0  # a search goes this far past its first arrival; no other choice could make up for more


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
    """With `easy_only`, tight lane changes and solid lines are ruled out rather than dear."""

    def __init__(self, roads: Roads, easy_only: bool = False) -> None:
        self.stations = stations = Stations(roads)
        self.to_stop, self.to_end = stations.distance_to_stop(), stations.distance_to_end()
        self.fit = stations.usable & (roads.lanes["max_length"][stations.lane] >= SMALL_VEHICLE_LENGTH)
        forward = stations.forward.tocoo()
        # The one station that comes next on the open road, or -1, and the distance to it.
        plain = (np.diff(stations.forward.indptr) == 1)[forward.row] & ~stations.in_junction[forward.col]
        self.ahead, self._step = np.full(len(stations), -1), np.zeros(len(stations))
        self.ahead[forward.row[plain]], self._step[forward.row[plain]] = forward.col[plain], forward.data[plain]

        edges = [(forward.row, forward.col, forward.data * np.where(self.fit[forward.col], 1.0, UNFIT_COST))]
        edges += (change for side in (LEFT, RIGHT) for change in self._lane_changes(side, easy_only))
        sources, targets, costs = map(np.concatenate, zip(*edges, strict=True))
        self._graph = scipy.sparse.csr_matrix((costs, (sources, targets)), shape=forward.shape)

    def search(self, start: int, limit: float) -> ShortestPaths:
        from scipy.sparse.csgraph import dijkstra  # slow to import, and traffic alone needs no route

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
        """The cheapest way on to each target. Most legs are short, so the whole map is searched only if need be."""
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
        """Sources, targets and costs. All changes grow together a station at a time, while both lanes go on."""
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
