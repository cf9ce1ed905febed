"""Finding the places of a map that fit a scenario, each with a route through it."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hdsim.roads.build.roundabouts import MAX_RING_LENGTH
from hdsim.roads.locate import neighbour
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import FAR, LEFT, LIGHT, MERGE, RIGHT, STOP_SIGN, STRAIGHT, UNCONTROLLED, YIELD_SIGN, Roads
from hdsim.routes.route import Route
from hdsim.routes.router import Router
from hdsim.routes.tracing import trace
from hdsim_scenarios.format.logical_schema import Place
from hdsim_scenarios.format.yaml_reader import KeyPath
from hdsim_scenarios.sites.lane_path import CRUISE as CRUISE
from hdsim_scenarios.sites.lane_path import SETTLED_SECONDS, Course, chain, course_of
from hdsim_scenarios.sites.site import (
    LEAST_ROAD,
    LONGEST_RUN_UP,
    ROUTE_LEFT,
    SHORTEST_RUN_UP,
    SITE_SPACING,
    Site,
    open_road,
    start_for,
)

TURNS = {"left": LEFT, "straight": STRAIGHT, "right": RIGHT}
CONTROLS = {"none": UNCONTROLLED, "lights": LIGHT, "stop": STOP_SIGN, "yield": YIELD_SIGN}
SPACING = 40.0  # m between the starts that are tried on a road
ONWARD = 700.0  # m of route after a place
ROUTE_END = 3  # stations left off, so that the stack is not asked to drive off the map
SIGN_REACH = 12.0  # m before a junction in which a sign or a light belongs to it
GENTLE = 0.65  # share of the usual speed at which a bend that is not sharp can be taken
MERGE_SECONDS = (5.0, 9.0)  # from the stack's start to the end of the lane beside it
RING_CURVATURE = 1 / 120  # 1/m


class Unmet(Exception):
    """A need that a place does not meet."""

    def __init__(self, key: KeyPath, need: str) -> None:
        super().__init__(need)
        self.key = key


class Spot(NamedTuple):
    """Where the stack starts on a road, or the connector by which it crosses a junction."""

    lane: int
    s: float


def control_of(roads: Roads, lane: int) -> int:
    """What governs the way into a connector."""
    controls = roads.lanes["control"][[lane, *chain(roads, lane, SIGN_REACH, True)[::-1]]]
    return int(controls[(controls != UNCONTROLLED).argmax()])


def ending_side(roads: Roads, spot: Spot) -> int:
    """The side on which a lane ends soon, or 0."""
    lane = roads.lanes[spot.lane]
    for side, beside in ((LEFT, lane["left"]), (RIGHT, lane["right"])):
        seconds = (roads.lanes["merge_by"][beside] - spot.s) / min(_limit(roads, spot), CRUISE)
        if beside >= 0 and lane["merge_by"] >= FAR and MERGE_SECONDS[0] < seconds < MERGE_SECONDS[1]:
            return side
    return 0


def _limit(roads: Roads, spot: Spot) -> float:
    lane = roads.lanes[spot.lane]
    return float(roads.points["limit"][lane["first_point"] + min(int(spot.s / lane["step"]), lane["point_count"] - 1)])


def _from_the_kerb(roads: Roads, number: int) -> int:
    lane = roads.lanes[number]
    return 1 if (outer := neighbour(lane, lane["kerb_side"])) < 0 else 1 + _from_the_kerb(roads, outer)


def _following(roads: Roads, lane: int) -> list[int]:
    return roads.links[roads.lanes["first_next"][lane] :][: roads.lanes["next_count"][lane]].tolist()


@lru_cache(maxsize=4096)
def _on_a_ring(road_map: RoadMap, lane: int) -> bool:
    """Whether lanes that bend away from the kerb soon lead back to this one."""
    roads, reached, waiting = road_map.roads, set[int](), [(lane, 0.0)]
    while waiting:
        here, metres = waiting.pop(0)
        inwards = -roads.lanes["kerb_side"][here] * road_map.lane_points(here)["curvature"].mean()
        if (inwards > RING_CURVATURE or roads.lanes["length"][here] < 10.0) and metres < MAX_RING_LENGTH:
            onward = set(_following(roads, here)) - reached
            reached |= onward
            waiting += [(each, metres + roads.lanes["length"][here]) for each in onward]
    return lane in reached


def _enters_a_ring(road_map: RoadMap, number: int) -> bool:
    lane = road_map.roads.lanes[number]
    zones = road_map.roads.conflicts[lane["first_conflict"] :][: lane["conflict_count"]]
    joined = zones["other"][zones["kind"] == MERGE].tolist()
    return not _on_a_ring(road_map, number) and any(_on_a_ring(road_map, other) for other in joined)


def _needs(road_map: RoadMap, place: Place) -> Iterator[tuple[str, str, Callable[[Spot], object]]]:
    """Each with its key and its words. They ask only what a lane alone can tell."""
    roads, lanes = road_map.roads, road_map.roads.lanes
    if place.kind == "junction":
        yield "kind", "a junction", lambda at: lanes["junction"][at.lane] >= 0 and lanes["conflict_count"][at.lane]
    elif place.kind == "roundabout":
        yield "kind", "a roundabout", lambda at: lanes["junction"][at.lane] >= 0 and _enters_a_ring(road_map, at.lane)
    else:
        yield "kind", "a road", lambda at: lanes["junction"][at.lane] < 0
    if place.kind == "merge":
        yield "kind", "a lane that ends beside the stack's", lambda at: ending_side(roads, at)
    if control := place.control:
        words = {"none": "no light or sign", "lights": "lights"}.get(control, f"a {control} sign")
        yield "control", f"{words} for the stack", lambda at: control_of(roads, at.lane) == CONTROLS[control]
    if turn := place.turn:
        yield "turn", f"a way to go {turn}", lambda at: lanes["turn"][at.lane] == TURNS[turn]
    if lane := place.lane:
        yield "lane", f"a lane number {lane} from the kerb", lambda at: _from_the_kerb(roads, at.lane) == lane
    if least := place.min_limit:
        yield "min_limit", f"a limit of {least:g} m/s or more", lambda at: _limit(roads, at) >= least - 0.05
    if most := place.max_limit:
        yield "max_limit", f"a limit of {most:g} m/s or less", lambda at: _limit(roads, at) <= most + 0.05
    if place.kind == "road":
        room = lanes["length"] + lanes["to_junction"]
        yield "open_road", f"{place.open_road:g} m of open road", lambda at: room[at.lane] - at.s >= place.open_road


def fitting(road_map: RoadMap, place: Place, spots: Sequence[Spot]) -> list[Spot]:
    met: list[str] = []
    for key, words, test in _needs(road_map, place):
        if not (spots := [spot for spot in spots if test(spot)]):
            raise Unmet(("place", key), f"{met[0]} with {' and '.join([*met[1:], words])}" if met else words)
        met.append(words)
    return list(spots)


@lru_cache(maxsize=4)
def spots_on(road_map: RoadMap) -> tuple[Spot, ...]:
    return tuple(
        Spot(number, float(s))
        for number, lane in enumerate(road_map.roads.lanes)
        for s in ([0.0] if lane["junction"] >= 0 else np.arange(lane["usable_from"] + 8.0, lane["usable_to"], SPACING))
    )


def spots_along(road_map: RoadMap, route: Route) -> dict[Spot, int]:
    """Each with its point of the route."""
    course, found = course_of(road_map, route), dict[Spot, int]()
    lanes = road_map.roads.lanes[course.lanes]
    entries = (lanes["junction"] >= 0) & (np.diff(course.lanes, prepend=-1) != 0)
    starts = (lanes["junction"] < 0) & (np.arange(len(lanes)) % round(SPACING) == 0)
    for index in np.flatnonzero(entries | starts).tolist():
        s = (course.rows[index] - lanes["first_point"][index]) * lanes["step"][index]
        found.setdefault(Spot(int(course.lanes[index]), float(s)), index)
    return found


@lru_cache(maxsize=4)
def _router(road_map: RoadMap) -> Router:
    return Router(road_map.roads, easy_only=True)


@lru_cache(maxsize=512)
def route_through(road_map: RoadMap, spot: Spot) -> tuple[Route, Course, int] | None:
    """As straight on as can be, with no lane change; and the spot's point on it. None if no car fits there."""
    roads, router = road_map.roads, _router(road_map)
    lanes, metres = [spot.lane], roads.lanes["length"][spot.lane] - spot.s
    for earlier in chain(roads, spot.lane, LONGEST_RUN_UP - spot.s, True)[::-1]:
        if earlier in lanes:
            break
        lanes.insert(0, earlier)
    while metres < ONWARD and (options := [lane for lane in _following(roads, lanes[-1]) if lane not in lanes]):
        lanes.append(min(options, key=lambda lane: abs(roads.lanes["turn"][lane])))
        metres += roads.lanes["length"][lanes[-1]]
    stations = router.stations
    path = np.concatenate([np.arange(stations.first[lane], stations.last[lane] + 1) for lane in lanes])
    here = int((path == stations.around(spot.lane, spot.s)[0]).argmax())
    unfit = np.flatnonzero(~router.fit[path])
    first, last = unfit[unfit <= here].max(initial=-1) + 1, unfit[unfit > here].min(initial=len(path)) - ROUTE_END
    if first > here or last < here + 2:
        return None
    route = trace(router, path[first:last].tolist(), f"{road_map.lane_ids[spot.lane]}@{spot.s:.0f}")
    course, lane = course_of(road_map, route), roads.lanes[spot.lane]
    if not len(on_it := np.flatnonzero(course.lanes == spot.lane)):
        return None
    return route, course, int(on_it[np.abs(course.rows[on_it] - lane["first_point"] - spot.s / lane["step"]).argmin()])


def _check_settled(course: Course, start: int) -> None:
    if course.lane_keeping_speeds()[start] < min(course.speeds[start], CRUISE):
        raise Unmet(("place",), f"a start from which the route keeps its lane for {SETTLED_SECONDS:g} s")


def site_at(route: Route, course: Course, index: int, place: Place, lead_in: float) -> Site:
    road_map, s = course.road_map, course.s
    if place.kind in ("junction", "roundabout"):
        junctions = road_map.roads.lanes["junction"][course.lanes[index:]]
        end = index + int(np.append(junctions != junctions[0], True).argmax()) - 1
        start = start_for(course, index, lead_in)
        between = road_map.roads.lanes[course.lanes[start : max(course.index_at(s[index] - SIGN_REACH), start)]]
        if s[index] - s[start] < SHORTEST_RUN_UP or (between["junction"] >= 0).any():
            raise Unmet(("place",), f"{SHORTEST_RUN_UP:g} m of road on which to come up to the {place.kind}")
        _check_settled(course, start)
        return Site(road_map, route, course, start, index, end)
    metres = place.open_road if place.kind == "road" else 0.0
    stretch = slice(index, course.index_at(s[index] + metres) + 1)
    limits = road_map.roads.points["limit"][course.rows[stretch]]
    gentle = road_map.roads.points["bend_speed"][course.rows[stretch]] >= GENTLE * np.minimum(limits, CRUISE)
    if s[-1] < s[index] + metres or not (open_road(course)[stretch] & gentle).all():
        raise Unmet(("place", "open_road"), f"{metres:g} m of open road without a sharp bend")
    _check_settled(course, index)
    focus = course.index_at(s[index] + min(lead_in * min(course.speeds[index], CRUISE), metres or np.inf))
    return Site(road_map, route, course, index, focus, focus)


def sites_on(road_map: RoadMap, route: Route) -> list[Site]:
    """Every junction, and the open road between them. A route too short for any has one at its end."""
    course, lanes = course_of(road_map, route), road_map.roads.lanes[route.point_lanes]
    inside, s = lanes["junction"] >= 0, course.s
    edges = [0, *(np.flatnonzero(np.diff(lanes["junction"])) + 1).tolist(), len(s)]
    spans = []
    for first, last in pairwise(edges):
        length = s[last - 1] - s[first]
        if inside[first]:
            spans.append((first, last - 1))
        elif length >= LEAST_ROAD:
            count = max(round(length / SITE_SPACING), 1)
            middles = [course.index_at(s[first] + length * (number + 0.75) / count) for number in range(count)]
            spans += [(focus, min(focus + 20, last - 1)) for focus in middles]
    spans = [(focus, end) for focus, end in spans if s[focus] >= SHORTEST_RUN_UP and s[-1] - s[focus] >= ROUTE_LEFT]
    spans = spans or [(len(s) - 1, len(s) - 1)]
    return [Site(road_map, route, course, start_for(course, focus), focus, end) for focus, end in spans]
