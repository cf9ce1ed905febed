"""`Site`: a junction or a piece of road on the ego's route, with the ways by which others can approach it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import FORK, LEFT, LIGHT, RIGHT, STRAIGHT, Roads
from hdsim.routes.route import Route
from hdsim_drivers.controller.navigation import CYCLING_LIMIT
from hdsim_scenarios.sites.lane_path import CRUISE, SETTLED_SECONDS, LanePath, chain, path_via

RUN_UP_SECONDS = SETTLED_SECONDS + 6.0  # from the stack's start to the site, where the road is long enough
SHORTEST_RUN_UP = 30.0  # m; a shorter link is too short to start on
LONGEST_RUN_UP = 260.0  # m
RUN_OUT = 60.0  # m for which an approach's path goes on after a site
# Costs in the choice of the ego's start, each in seconds of run-up.
STANDING_START, TOO_NEAR, JUNCTION_BETWEEN = 8.0, 8.0, 12.0

RelativePosition = Literal["ahead", "behind", "beside", "merging", "oncoming", "from_left", "from_right"]
ALONGSIDE = ("ahead", "behind", "beside", "merging")  # placed from the stack's start; the rest by its arrival


class ApproachType(NamedTuple):
    """How another driver's path lies to the ego's. Approaches at different sites are alike if they share it."""

    role: RelativePosition
    side: int  # the turn that it takes, or the side on which it drives beside the stack
    duty: Literal["none", "yields", "has_priority", "other_phase"] = "none"


@dataclass(frozen=True, eq=False)
class Approach:
    family: ApproachType
    path: LanePath
    anchor: int  # the point of `path` level with the stack's start (if ALONGSIDE), or where it meets the route
    meeting: int  # the point of the stack's route at which the two meet
    onward: tuple[int, ...] = ()  # lanes that it changes to, and takes from there

    def lanes_from(self, index: int) -> tuple[int, ...]:
        lanes = self.path.lanes[index:]
        ahead = lanes[np.diff(lanes, prepend=-1) != 0].tolist()
        if self.onward:
            bundles = self.path.road_map.roads.lanes["bundle"]
            level = [number for number, lane in enumerate(ahead) if bundles[lane] == bundles[self.onward[0]]]
            return (*ahead[: level[0] + 1], *self.onward) if level else tuple(ahead)
        return tuple(ahead)


@dataclass(frozen=True, eq=False)
class Site:
    road_map: RoadMap
    route: Route
    path: LanePath  # of the whole route, point for point
    start: int  # the point at which the stack starts
    focus: int  # the point that it is coming to: a junction's entry, or a point of an open road
    end: int  # the point at which it has left the site

    @cached_property
    def lane(self) -> int:
        return int(self.route.point_lanes[self.focus])

    @cached_property
    def place(self) -> str:
        return self.road_map.place(self.lane)

    @cached_property
    def manoeuvre(self) -> tuple[str, int]:
        """What the stack does here. Encounters carry over best between sites that agree in it."""
        lanes = self.road_map.roads.lanes
        if lanes[self.lane]["junction"] >= 0:
            return "lights" if self.signal >= 0 else "junction", int(lanes[self.lane]["turn"])
        return "road", self.lane_change

    @cached_property
    def lane_change(self) -> int:
        """The side to which the route moves on the way here, or 0."""
        driven = self.road_map.roads.lanes[self.route.point_lanes[self.start : self.focus + 1]]
        return int(np.sign(np.diff(driven["rank"])[np.diff(driven["bundle"]) == 0].sum()))

    def green_phase(self, share: float) -> float:
        """The `light_phase` at which `share` of the stack's green has gone."""
        if self.signal < 0:
            return share
        signal = self.road_map.roads.signals[self.signal]
        return share * float(signal["green"] / signal["cycle"])

    @cached_property
    def signal(self) -> int:
        """The last light that the stack comes to on its way through, or -1."""
        lanes = self.road_map.roads.lanes[self.route.point_lanes[self.start : self.focus + 1]]
        return int(lanes["signal"][lanes["control"] == LIGHT][-1]) if (lanes["control"] == LIGHT).any() else -1

    @cached_property
    def ways(self) -> tuple[Approach, ...]:
        return (*_ways_alongside(self), *_ways_across(self), *_ways_oncoming(self))


def admits(way: Approach, kind: str, length: float = 0.0) -> bool:
    roads = way.path.road_map.roads
    if kind == "cyclist":
        return bool(roads.points["limit"][way.path.rows[way.anchor]] <= CYCLING_LIMIT)
    return bool(length <= roads.lanes["max_length"][list(way.lanes_from(way.anchor))].min())


def earliest_start(path: LanePath, last: int) -> int:
    """The beginning of the last stretch of open road from which `last` is far enough to get going."""
    clear = path.open_road()
    usable = np.flatnonzero(clear & (path.s <= path.s[last] - SHORTEST_RUN_UP))
    if not len(usable):
        return int(clear.argmax())
    return int(np.flatnonzero(~clear[: usable[-1]]).max(initial=-1)) + 1


def start_for(path: LanePath, focus: int, seconds: float = RUN_UP_SECONDS) -> int:
    """The ego's start: on open road, `seconds` before `focus`, and clear of any lane change of the route."""
    earliest, clear, keeping = earliest_start(path, focus), path.open_road(), path.lane_keeping_speeds()
    wanted = max(path.run_up(focus, seconds), earliest)
    wanted = int(np.flatnonzero(clear[: wanted + 1]).max(initial=earliest))
    speeds = np.clip(path.speeds, 0.5, CRUISE)
    options = np.flatnonzero((clear & (keeping >= 0.0))[: focus + 1])
    if keeping[wanted] >= speeds[wanted] or not len(options):
        return wanted
    times = np.cumsum(np.gradient(path.s) / speeds)
    costs = np.abs(times - times[wanted]) + STANDING_START * np.maximum(1.0 - keeping / speeds, 0.0)
    costs += TOO_NEAR * (path.s[focus] - path.s < np.maximum(SHORTEST_RUN_UP, 2.0 * SETTLED_SECONDS * speeds))
    costs[:earliest] += JUNCTION_BETWEEN
    return int(options[costs[options].argmin()])


def _lanes_to_exits(roads: Roads, lane: int, metres: float) -> Iterator[list[int]]:
    """The lanes from `lane` to each exit of the first junction within reach."""
    lanes = [lane]
    for following in chain(roads, lane, metres, False):
        if len(options := roads.successors(lanes[-1])) > 1 or roads.lanes["junction"][following] >= 0:
            yield from ([*lanes, option] for option in options)
            return
        lanes.append(following)
    yield lanes


def _ways_alongside(site: Site) -> Iterator[Approach]:
    road_map, roads, x, y = site.road_map, site.road_map.roads, *site.route.points[site.start, :2]
    own, reach = int(site.route.point_lanes[site.start]), site.path.s[site.end] - site.path.s[site.start]

    def way(family: ApproachType, lanes: list[int], onward: list[int]) -> Approach:
        path = path_via(road_map, lanes, 80.0, RUN_OUT)
        return Approach(family, path, path.nearest(lanes[0], x, y), site.focus, tuple(onward))

    options = list(_lanes_to_exits(roads, own, reach))
    for lanes in options:
        yield way(ApproachType("ahead", int(roads.lanes["turn"][lanes[-1]])), lanes, [])
    yield way(
        ApproachType("behind", STRAIGHT), next((lanes for lanes in options if site.lane in lanes), options[0]), []
    )
    for side, name in ((LEFT, "left"), (RIGHT, "right")):
        beside = int(roads.lanes[own][name])
        if beside >= 0:
            lanes = next(_lanes_to_exits(roads, beside, reach))
            yield way(ApproachType("beside", side), lanes, [])
            outermost = max(options, key=lambda option: -side * roads.lanes["turn"][option[-1]])
            yield way(ApproachType("merging", side), lanes, outermost)


def _ways_across(site: Site) -> Iterator[Approach]:
    road_map, roads = site.road_map, site.road_map.roads
    heading, seen = roads.points[site.path.rows[site.focus]], set()
    for own in dict.fromkeys(site.route.point_lanes[site.focus : site.end + 1].tolist()):
        row = roads.lanes[own]
        for zone in roads.conflicts_of(own):
            other = int(zone["other"])
            if zone["kind"] == FORK or zone["large"] or other in seen:
                continue
            seen.add(other)
            entry, path = road_map.lane_points(other)[0], path_via(road_map, [other], LONGEST_RUN_UP, RUN_OUT)
            facing = entry["cos"] * heading["cos"] + entry["sin"] * heading["sin"]
            rightwards = entry["cos"] * heading["sin"] - entry["sin"] * heading["cos"] > 0.0
            role: RelativePosition = "oncoming" if facing < -0.7 else "from_left" if rightwards else "from_right"
            duty = "other_phase" if not zone["together"] else "yields" if zone["has_priority"] else "has_priority"
            point = road_map.lane_points(own)[min(round((zone["enter"] + 2.0) / row["step"]), row["point_count"] - 1)]
            stretch = site.route.points[site.focus : site.end + 1]
            meeting = site.focus + int(np.hypot(stretch[:, 0] - point["x"], stretch[:, 1] - point["y"]).argmin())
            family = ApproachType(role, int(roads.lanes["turn"][other]), duty)  # type: ignore[arg-type]
            yield Approach(family, path, path.nearest(other, point["x"], point["y"]), meeting)


def _ways_oncoming(site: Site) -> Iterator[Approach]:
    lane = site.road_map.roads.lanes[site.lane]
    if lane["junction"] < 0 and lane["oncoming"] >= 0:
        path = path_via(site.road_map, [int(lane["oncoming"])], LONGEST_RUN_UP, RUN_OUT)
        anchor = path.nearest(lane["oncoming"], *site.route.points[site.focus, :2])
        yield Approach(ApproachType("oncoming", STRAIGHT), path, anchor, site.focus)
