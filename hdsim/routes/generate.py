"""Generates seeded random routes on any map, each a chain of shortest paths to goals drawn at random."""

from dataclasses import dataclass

import numpy as np

from hdsim.errors import InputError
from hdsim.roads.road_map import RoadMap
from hdsim.routes.fit import CAR, VehicleSize
from hdsim.routes.route import Route
from hdsim.routes.router import Router, ShortestPaths, trace
from hdsim.routes.stations import Indices, positions

MAX_COUNT = 10_000
SHORTEST, LONGEST = 800.0, 1200.0  # m, where the map allows
LEG = 400.0  # m, the most that one leg (a shortest path) adds; a single long one would seldom turn, or fit a small town
SLACK = 60.0  # m by which a leg may fall short
ATTEMPTS = 12

START_BEFORE_STOP = 20.0  # m to the first stop line or junction
START_BEFORE_END = 150.0  # m to where the lane or the map runs out
GOAL_BEFORE_END = 50.0  # m, likewise
CLEARANCE = 8.0  # m of open road around both ends, so that the whole car is on it
RUN_UP = 15.0  # m in which to move off before any lane change
APART = 30.0  # m between start and goal, so that a loop's ends are not mistaken for each other


def generate_routes(road_map: RoadMap, count: int, seed: int, size: VehicleSize = CAR) -> list[Route]:
    """Route k depends on the map, the vehicle, the seed and k alone. None drives a road twice in one direction.

    A vehicle that fits no road of the map gets a car's routes, and its episodes say so.
    """
    check_count(count)
    generator = _Generator(road_map, size)
    if not len(generator.starts):
        generator = _Generator(road_map, CAR)
    return [generator.route(str(number), np.random.default_rng([seed, number])) for number in range(count)]


def check_count(count: int) -> None:
    if not 1 <= count <= MAX_COUNT:
        raise InputError(f"The number of routes is '{count}', and should be from 1 to {MAX_COUNT:,}.")


@dataclass(frozen=True)
class _Walk:
    path: list[int]
    length: float
    merit: float  # its length, up to SHORTEST, and halved if it misses all of the map's junctions


class _Generator:
    def __init__(self, road_map: RoadMap, size: VehicleSize) -> None:
        self.name = road_map.name
        self.router = router = Router(road_map.roads, True, size)
        self.stations = stations = router.stations
        self.xy = positions(road_map.roads, stations.lane, stations.s)[:, :2]
        self.has_junctions = bool(stations.in_junction.any())
        has_previous = np.bincount(stations.forward.indices, minlength=len(stations)) > 0
        clear = router.fit & (stations.distance_from(stations.in_junction | ~router.fit | ~has_previous) >= CLEARANCE)
        scale = min(router.to_end.max() / (2 * START_BEFORE_END), 1.0)  # margins shrink on a very short road
        self.starts = np.flatnonzero(
            clear & (router.to_stop >= START_BEFORE_STOP) & (router.to_end >= scale * START_BEFORE_END)
        )
        self.is_goal = clear & (router.to_stop >= CLEARANCE) & (router.to_end >= scale * GOAL_BEFORE_END)

    def route(self, route_id: str, random: np.random.Generator) -> Route:
        wanted = random.uniform(SHORTEST + SLACK, LONGEST)
        best = _Walk([], 0.0, 0.0)
        for start in random.choice(self.starts, ATTEMPTS) if len(self.starts) else ():
            best = max(best, self._walk(int(start), wanted, random), key=lambda walk: walk.merit)
            if best.merit >= SHORTEST:
                break
        if not best.path:
            raise InputError(f"The map '{self.name}' has no stretch of road that is long enough for a route.")
        return trace(self.router, best.path, route_id)

    def _walk(self, start: int, wanted: float, random: np.random.Generator) -> _Walk:
        settled = [start]
        while self._length(settled) < RUN_UP and self.router.ahead[settled[-1]] >= 0:
            settled.append(int(self.router.ahead[settled[-1]]))
        path = [start]
        while self._length(path) < wanted - SLACK:
            reach = min(wanted - self._length(settled), self._length(path) - self._length(settled) + LEG)
            longer = self._extended(settled, reach, random)
            if self._length(longer) < self._length(path) + CLEARANCE:
                break
            # The next leg starts over from the last junction, so that it can change lanes early in the block.
            inside = np.flatnonzero(self.stations.in_junction[longer])
            path, settled = longer, longer[: max(len(settled), inside[-1] + 2 if len(inside) else 0)]
        length = self._length(path)
        misses_junctions = self.has_junctions and not self.stations.in_junction[path].any()
        return _Walk(path, length, min(length, SHORTEST) / (2 if misses_junctions else 1))

    def _extended(self, path: list[int], reach: float, random: np.random.Generator) -> list[int]:
        """The path with one more leg, as near to `reach` metres as the roads allow. Empty if there is no way on."""
        search = self.router.search(path[-1], reach)
        goals = self._goals(search, path[0])
        # Farthest first, give or take the slack. A goal that needs a road twice rules out all those beyond that road.
        goals = goals[np.argsort(random.uniform(0, SLACK, len(goals)) - search.cost[goals])]
        driven = set(self.stations.row[path].tolist())
        ruled_out: set[int] = set()
        for goal in goals.tolist():
            if goal not in ruled_out:
                leg = search.path_to(goal)[1:]
                repeats = [index for index, row in enumerate(self.stations.row[leg].tolist()) if row in driven]
                if not repeats:
                    return path + leg
                ruled_out.update(leg[repeats[0] :])
        return []

    def _goals(self, search: ShortestPaths, start: int) -> Indices:
        """The stations that a leg may end at. Of those abreast only the cheapest counts, to spare a lane change."""
        reached = np.flatnonzero(np.isfinite(search.cost) & self.is_goal)
        reached = reached[np.argsort(search.cost[reached], kind="stable")]
        goals = reached[np.unique(self.stations.row[reached], return_index=True)[1]]
        return goals[np.hypot(*(self.xy[goals] - self.xy[start]).T) >= APART]

    def _length(self, path: list[int]) -> float:
        return float(np.hypot(*np.diff(self.xy[path], axis=0).T).sum())
