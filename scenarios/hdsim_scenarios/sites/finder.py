"""Finds the places on a map that meet requirements, for logical scenarios, for search and for the lab's tasks.

`find_locations` filters candidate `Location`s, of a whole map or along a route. `site_at` and `sites_on` then give a
location the run-up that the ego needs, which makes it a `Site`.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

import numpy as np

from hdsim.jit import Record
from hdsim.roads.build.junctions import MAX_RING_LENGTH
from hdsim.roads.locate import neighbour
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import FAR, LEFT, MERGE, RIGHT, UNCONTROLLED
from hdsim.routes.fit import VehicleSize
from hdsim.routes.route import Route
from hdsim.routes.router import Router, trace
from hdsim_scenarios.sites.lane_path import CRUISE, SETTLED_SECONDS, LanePath, chain, path_of
from hdsim_scenarios.sites.site import LONGEST_RUN_UP, SHORTEST_RUN_UP, Site, start_for

SPACING = 40.0  # m between the candidates on a road
ONWARD = 700.0  # m of route after a location
ROUTE_END = 3  # route stations left off at the end, so that the stack is not asked to drive off the map
SIGN_REACH = 12.0  # m before a junction in which a sign or a light belongs to it
GENTLE = 0.65  # a bend is not sharp if it can be taken at this share of the usual speed
MERGE_SECONDS = (5.0, 9.0)  # from the stack's start to the end of the lane beside it
RING_CURVATURE = 1 / 120  # 1/m; the least curvature of a roundabout's lanes
# For choosing the sites along a given route.
SITE_SPACING = 120.0  # m between sites on an open road
SITE_POINTS = 20  # route points that a site on an open road covers
LEAST_ROAD = 35.0  # m of open road that a site needs
ROUTE_LEFT = 60.0  # m of route that must follow a site

_router = lru_cache(maxsize=4)(lambda road_map, size: Router(road_map.roads, True, size))


class Unmet(Exception):
    """A requirement that a place does not meet, with the key of the scenario file that states it."""

    def __init__(self, key: tuple[str, ...], requirement: str) -> None:
        super().__init__(requirement)
        self.key = key


@dataclass(frozen=True)
class Location:
    """A point on a lane. Its properties are what requirements ask about."""

    road_map: RoadMap
    lane: int
    s: float = 0.0  # m along the lane
    point: int = field(default=-1, compare=False)  # its index on the route that it was found on

    @property
    def row(self) -> Record:
        return self.road_map.roads.lanes[self.lane]

    @property
    def in_junction(self) -> bool:
        return bool(self.row["junction"] >= 0)

    @property
    def limit(self) -> float:
        points = self.road_map.lane_points(self.lane)
        return float(points["limit"][min(int(self.s / self.row["step"]), len(points) - 1)])

    @property
    def control(self) -> int:
        """The light or sign that governs the entry into this lane of a junction."""
        roads = self.road_map.roads
        controls = roads.lanes["control"][[self.lane, *chain(roads, self.lane, SIGN_REACH, True)[::-1]]]
        return int(controls[(controls != UNCONTROLLED).argmax()])

    @property
    def lane_number(self) -> int:
        """The lane's number, counted from 1 at the kerb."""
        outer = neighbour(self.row, self.row["kerb_side"])
        return 1 if outer < 0 else 1 + Location(self.road_map, outer).lane_number

    @property
    def ending_side(self) -> int:
        """The side on which a lane ends soon, or 0."""
        lane = self.row
        for side, beside in ((LEFT, lane["left"]), (RIGHT, lane["right"])):
            seconds = (self.road_map.roads.lanes["merge_by"][beside] - self.s) / min(self.limit, CRUISE)
            if beside >= 0 and lane["merge_by"] >= FAR and MERGE_SECONDS[0] < seconds < MERGE_SECONDS[1]:
                return side
        return 0

    @property
    def enters_roundabout(self) -> bool:
        zones = self.road_map.roads.conflicts_of(self.lane)
        joined = zones["other"][zones["kind"] == MERGE].tolist()
        return not _on_a_ring(self.road_map, self.lane) and any(_on_a_ring(self.road_map, other) for other in joined)


Requirement = Callable[[Location], object]


def find_locations(candidates: Iterable[Location], *requirements: Requirement) -> list[Location]:
    """The candidates that meet every requirement, in the order given."""
    return [at for at in candidates if all(holds(at) for holds in requirements)]


@lru_cache(maxsize=4)
def locations_on(road_map: RoadMap) -> tuple[Location, ...]:
    """Candidates all over a map: the start of each lane of a junction, and every SPACING metres of the others."""
    return tuple(
        Location(road_map, number, float(s))
        for number, lane in enumerate(road_map.roads.lanes)
        for s in ([0.0] if lane["junction"] >= 0 else np.arange(lane["usable_from"] + 8.0, lane["usable_to"], SPACING))
    )


def locations_along(path: LanePath) -> list[Location]:
    """The same candidates along a route's path. A location that it passes twice counts the first time."""
    inside = path.road_map.roads.lanes["junction"][path.lanes] >= 0
    is_candidate = np.where(inside, np.diff(path.lanes, prepend=-1) != 0, np.arange(len(inside)) % SPACING == 0)
    return list(dict.fromkeys(location_at(path, point) for point in np.flatnonzero(is_candidate).tolist()))


def location_at(path: LanePath, point: int) -> Location:
    roads, row = path.road_map.roads, path.rows[point]
    lane = int(roads.points["lane"][row])
    s = (row - roads.lanes["first_point"][lane]) * roads.lanes["step"][lane]
    return Location(path.road_map, lane, float(s), point)


def sites_on(road_map: RoadMap, route: Route) -> list[Site]:
    """A site at every junction of a route, and on the open road between. A route too short has one at its end."""
    path, sites = path_of(road_map, route), []
    s, last = path.s, location_at(path, len(route.points) - 1)
    found = find_locations(
        (location_at(path, point) for point in _site_points(path)),
        lambda at: s[at.point] >= SHORTEST_RUN_UP,
        lambda at: s[-1] - s[at.point] >= ROUTE_LEFT,
    )
    for at in found or [last]:
        end = _end_of_stretch(path, at.point)
        end = end if at.in_junction else min(at.point + SITE_POINTS, end)
        sites.append(Site(road_map, route, path, start_for(path, at.point), at.point, end))
    return sites


def _site_points(path: LanePath) -> Iterator[int]:
    """The entry of each junction, and points spread evenly over each road between two."""
    junctions, s = path.road_map.roads.lanes["junction"][path.lanes], path.s
    for first, last in pairwise([0, *(np.flatnonzero(np.diff(junctions)) + 1).tolist(), len(s)]):
        if junctions[first] >= 0:
            yield first
        elif (length := s[last - 1] - s[first]) >= LEAST_ROAD:
            count = max(round(length / SITE_SPACING), 1)
            yield from (path.index_at(s[first] + length * (number + 0.75) / count) for number in range(count))


def _end_of_stretch(path: LanePath, point: int) -> int:
    """The last point of the junction, or of the road between junctions, that `point` is in."""
    junctions = path.road_map.roads.lanes["junction"][path.lanes[point:]]
    return point + int(np.append(junctions != junctions[0], True).argmax()) - 1


def site_at(route: Route, path: LanePath, point: int, kind: str, open_road: float, lead_in: float) -> Site:
    """A logical scenario's site: a junction that is entered at `point`, or a road on which the ego starts there."""
    roads, s = path.road_map.roads, path.s
    if kind in ("junction", "roundabout"):
        start, focus, end = start_for(path, point, lead_in), point, _end_of_stretch(path, point)
        between = roads.lanes[path.lanes[start : max(path.index_at(s[point] - SIGN_REACH), start)]]
        if s[point] - s[start] < SHORTEST_RUN_UP or (between["junction"] >= 0).any():
            raise Unmet(("place",), f"{SHORTEST_RUN_UP:g} m of road on which to come up to the {kind}")
    else:
        start, metres = point, open_road if kind == "road" else 0.0
        stretch = slice(start, path.index_at(s[start] + metres) + 1)
        points = roads.points[path.rows[stretch]]
        gentle = points["bend_speed"] >= GENTLE * np.minimum(points["limit"], CRUISE)
        if s[-1] < s[start] + metres or not (path.open_road()[stretch] & gentle).all():
            raise Unmet(("place", "open_road"), f"{metres:g} m of open road without a sharp bend")
        focus = end = path.index_at(s[start] + min(lead_in * min(path.speeds[start], CRUISE), metres or np.inf))
    if path.lane_keeping_speeds()[start] < min(path.speeds[start], CRUISE):
        raise Unmet(("place",), f"a start from which the route keeps its lane for {SETTLED_SECONDS:g} s")
    return Site(path.road_map, route, path, start, focus, end)


@lru_cache(maxsize=512)
def route_through(at: Location, size: VehicleSize) -> tuple[Route, LanePath, int] | None:
    """The straightest route with no lane change, its path, and the location's point on it. None if none fits."""
    road_map, roads, router = at.road_map, at.road_map.roads, _router(at.road_map, size)
    lanes, metres = [at.lane], roads.lanes["length"][at.lane] - at.s
    for earlier in chain(roads, at.lane, LONGEST_RUN_UP - at.s, True)[::-1]:
        if earlier in lanes:
            break
        lanes.insert(0, earlier)
    while metres < ONWARD and (options := [lane for lane in roads.successors(lanes[-1]) if lane not in lanes]):
        lanes.append(min(options, key=lambda lane: abs(roads.lanes["turn"][lane])))
        metres += roads.lanes["length"][lanes[-1]]
    stations = router.stations
    passed = np.concatenate([np.arange(stations.first[lane], stations.last[lane] + 1) for lane in lanes])
    here = int((passed == stations.around(at.lane, at.s)[0]).argmax())
    unfit = np.flatnonzero(~router.fit[passed])
    first, last = unfit[unfit <= here].max(initial=-1) + 1, unfit[unfit > here].min(initial=len(passed)) - ROUTE_END
    if first > here or last < here + 2:
        return None
    route = trace(router, passed[first:last].tolist(), f"{road_map.lane_ids[at.lane]}@{at.s:.0f}")
    path, lane = path_of(road_map, route), at.row
    if not len(on_it := np.flatnonzero(path.lanes == at.lane)):
        return None
    return route, path, int(on_it[np.abs(path.rows[on_it] - lane["first_point"] - at.s / lane["step"]).argmin()])


@lru_cache(maxsize=4096)
def _on_a_ring(road_map: RoadMap, lane: int) -> bool:
    """Whether lanes that bend away from the kerb soon lead back to this one."""
    roads, reached, waiting = road_map.roads, set[int](), [(lane, 0.0)]
    while waiting:
        here, metres = waiting.pop(0)
        inwards = -roads.lanes["kerb_side"][here] * road_map.lane_points(here)["curvature"].mean()
        if (inwards > RING_CURVATURE or roads.lanes["length"][here] < 10.0) and metres < MAX_RING_LENGTH:
            onward = set(roads.successors(here)) - reached
            reached |= onward
            waiting += [(each, metres + roads.lanes["length"][here]) for each in onward]
    return lane in reached
