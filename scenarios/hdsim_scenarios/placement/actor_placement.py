"""Putting a scenario's actors around one site."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hdsim.engine.bodies import Body, draw_body
from hdsim.roads.locate import neighbour
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import FAR, LEFT, RIGHT, STOP_SIGN, STRAIGHT
from hdsim.routes.route import Route
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.severity import at_severity
from hdsim_scenarios.encounters import Driver, admits, entry_for, haste_of, is_clear_of
from hdsim_scenarios.format.logical_schema import Actor
from hdsim_scenarios.sites.finder import ONWARD, TURNS, Spot, Unmet, control_of, ending_side
from hdsim_scenarios.sites.lane_path import Course, course_via, nearest_on
from hdsim_scenarios.sites.site import Family, Site, Way
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.timeline import Enter
from hdsim_sim.traffic.initial_vehicles import SPOTS_KEPT_CLEAR, check_room, first_vehicles
from hdsim_sim.traffic.parked import check_parking, parked_vehicles
from hdsim_sim.traffic.pedestrian_spawner import check_sidewalks, first_walkers
from hdsim_sim.traffic.spawn_points import spawn_points_of

OFF_THE_LANE = 0.35  # m between a lane's edge and a vehicle at the kerb
ON_THE_PAVEMENT = 1.4  # m between that edge and a pedestrian
SMALLEST_GAP = 0.1  # m between any two at the start

_ROLES = {"left": ("from_left",), "right": ("from_right",), "side": ("from_left", "from_right")}
_DUTIES = {"red_light": "other_phase", "stop_sign": "yields", "give_way": "yields", "priority": "has_priority"}
_LANES = {"kerb": "a kerb beside the stack's lane", "ending": "a lane that ends", "beside": "a second lane"}

Line = NDArray[np.complex128]

KEPT_FREE = 150.0  # m down each actor's way
LANE_REACH = 2.0  # m from its centre


@dataclass(frozen=True, eq=False)
class Role:
    name: str
    actor: Actor
    entry: Enter
    line: Line  # that it follows when no driver steers it
    towards: int  # the side on which it has the stack's lane, or 0
    s: float  # of its start along the stack's route
    way: Way | None = None  # if it comes from another road
    on_time: bool = True  # for its meeting with the stack


@dataclass(frozen=True, eq=False)
class ActorPlacement:
    site: Site
    ego: Enter
    settings: EpisodeSettings
    programs: Mapping[str, Program]

    def body(self, actor: Actor, number: int, allowed: float) -> Body:
        """Its `pace` is a share of the speed `allowed`."""
        body = draw_body(actor.kind, self.settings.seed, number)
        if actor.kind == "pedestrian":
            return body._replace(max_speed=max([body.max_speed, *(step.cross or 0.0 for step in actor.do)]))
        if actor.lane == "kerb" and not (actor.speed or actor.pace or actor.do):
            return body._replace(kind="obstacle")
        top = actor.speed or (actor.pace or 0.0) * allowed or body.max_speed
        if any(step.accelerate for step in actor.do):
            top = max(top, body.max_speed)
        return body._replace(max_speed=round(top, 2))

    def ways_for(self, name: str, actor: Actor) -> list[Way]:
        roads, own = self.site.road_map.roads, set(self.site.route.lanes.tolist())
        roles = _ROLES.get(str(actor.origin), ("oncoming",))
        ways = [way for way in self.site.ways if way.family.role in roles and admits(way, actor.kind, 0.0)]
        need, key = f"a way for the {actor.kind} '{name}' with `from: {actor.origin}`", "from"

        def lane(way: Way) -> int:
            return int(way.course.lanes[way.anchor])

        def joins(way: Way) -> bool:
            return bool(own & set(way.lanes_from(way.anchor)[:2]))

        if ways and actor.turn:
            ways = [way for way in ways if way.family.side == TURNS[actor.turn]]
            need, key = f"{need}, `turn: {actor.turn}`", "turn"
        if ways and actor.faces:
            ways = [way for way in ways if way.family.duty == _DUTIES[actor.faces]]
            ways = [way for way in ways if (actor.faces == "stop_sign") == (control_of(roads, lane(way)) == STOP_SIGN)]
            need, key = f"{need}, `faces: {actor.faces}`", "faces"
        if ways and actor.path:
            ways = [way for way in ways if joins(way) == (actor.path == "joins")]
            need, key = f"{need}, `path: {actor.path}`", "path"
        if not ways:
            raise Unmet(("actors", name, key), need)
        return ways

    def across(self, name: str, actor: Actor, number: int, way: Way, due: float) -> Role:
        """To be at the meeting place at the time `due`."""
        body = self.body(actor, number, float(way.course.speeds[: way.anchor + 1].max()))
        driver = Driver(way, 0.0, 1.0, actor.kind, actor.style, actor.severity, None)
        haste = haste_of(at_severity(self.programs[actor.style], actor.severity))
        entry = entry_for(driver, number, body, haste, self.ego, due, self.settings.dt)
        if entry is None or not admits(way, body.kind, body.length):
            raise Unmet(("actors", name, "kind"), f"a way that is wide enough for {name}, a {actor.kind}")
        towards = -int(way.course.road_map.roads.lanes["kerb_side"][entry.way[0]])
        return Role(name, actor, replace(entry, driven_for=actor.driven_for), _line(way.course), towards, 0.0, way)

    def alongside(self, name: str, actor: Actor, number: int, placed: Mapping[str, Role], due: float) -> Role:
        """`due` is when the stack comes to the place."""
        site, course, roads = self.site, self.site.course, self.site.road_map.roads
        body = self.body(actor, number, self.ego.pose.speed)
        s = self._distance(actor, body, placed, due)
        if not course.s[0] <= s <= course.s[-1]:
            raise Unmet(("actors", name), f"road for {name} at {s - course.s[site.start]:.0f} m from the stack")
        index = course.index_at(s)
        here, lane = course.pose(index, 0.0), roads.lanes[course.lanes[index]]
        side, offset = self._side(name, actor, index), 0.0
        if actor.lane == "kerb":
            margin = ON_THE_PAVEMENT if actor.kind == "pedestrian" else OFF_THE_LANE + body.width / 2
            offset = side * (float(roads.points["half_width"][course.rows[index]]) + margin)
        elif side:
            beside = int(neighbour(lane, side))
            course = course_via(site.road_map, [beside], 0.0, ONWARD)
            index = nearest_on(course, beside, here.x, here.y)
        way = Way(Family("ahead", STRAIGHT), course, index, site.focus)
        narrow = 2.0 * roads.points["half_width"][course.rows[index]] < body.width + 0.2
        if actor.has_driver and (narrow or not admits(way, body.kind)):
            raise Unmet(("actors", name, "kind"), f"a lane that {name}, a {actor.kind}, may use")
        speed = actor.speed or (actor.pace or 0.0) * self.ego.pose.speed
        if actor.has_driver and not speed:
            speed = min(course.safe_speed(index, body.length), body.max_speed)
        pose, line = course.pose(index, speed), _line(course, offset)
        start = line[index] + (s - site.course.s[site.course.index_at(s)]) * np.exp(1j * pose.heading)
        pose = pose._replace(x=round(float(start.real), 4), y=round(float(start.imag), 4))
        if actor.kind == "pedestrian":
            pose = pose._replace(heading=pose.heading - (side or int(lane["kerb_side"])) * math.pi / 2)
        elif offset and roads.lanes["junction"][site.lane] >= 0:  # it keeps to the kerb's line, whatever the stack does
            onward = np.exp(1j * course.pose(site.focus - 1, 0.0).heading) * np.arange(1.0, 80.0)
            line = np.concatenate([line[: site.focus], line[site.focus - 1] + onward])
        if not actor.has_driver:
            return Role(name, actor, Enter(0, number, body, pose, None), line, -side, s)
        entry = Enter(0, number, body, pose, actor.style, "start", actor.severity, way.lanes_from(index))
        return Role(name, actor, replace(entry, driven_for=actor.driven_for), line, -side, s)

    def _distance(self, actor: Actor, body: Body, placed: Mapping[str, Role], due: float) -> float:
        site, s = self.site, self.site.course.s
        if actor.late is not None:
            speed = min(body.max_speed, site.course.speeds[site.start])
            return float(s[(site.focus + site.end) // 2] - speed * (due + actor.late))
        origin, length = (s[site.focus], 0.0) if actor.of == "place" else (s[site.start], self.ego.body.length)
        if actor.of in placed:
            origin, length = placed[actor.of].s, placed[actor.of].entry.body.length
        if actor.headway is None:
            return float(origin + (actor.ahead or 0.0))
        return float(
            origin + actor.headway * self.ego.pose.speed + math.copysign((length + body.length) / 2, actor.headway)
        )

    def _side(self, name: str, actor: Actor, index: int) -> int:
        """Of the stack's lane."""
        roads, course = self.site.road_map.roads, self.site.course
        lane, first = roads.lanes[course.lanes[index]], roads.lanes[course.lanes[self.site.start]]
        kerb = int(lane["kerb_side"])
        open_sides = [side for side in (LEFT, RIGHT) if neighbour(lane, side) >= 0]
        if actor.lane not in ("ending", "kerb"):
            open_sides = [side for side in open_sides if roads.lanes["merge_by"][neighbour(lane, side)] >= FAR]
        if actor.lane == "same":
            if any(step.change_lane == "away" for step in actor.do) and not open_sides:
                raise Unmet(("actors", name, "do"), f"a second lane for {name} to change to")
            return 0
        if actor.lane == "kerb" and kerb not in open_sides and lane["junction"] < 0:
            return kerb
        start = (course.rows[self.site.start] - first["first_point"]) * first["step"]
        sides = {"left": LEFT, "right": RIGHT, "outer": kerb, "inner": -kerb, "beside": next(iter(open_sides), 0)}
        sides["ending"] = ending_side(roads, Spot(int(course.lanes[self.site.start]), start))
        if sides.get(actor.lane) not in open_sides:
            need = _LANES.get(actor.lane, f"a lane on the {actor.lane} side of the stack's")
            raise Unmet(("actors", name, "lane"), f"{need}, for {name}")
        return sides[actor.lane]


def _line(course: Course, offset: float = 0.0) -> Line:
    points = course.road_map.roads.points[course.rows]
    return points["x"] + 1j * points["y"] + 1j * offset * (points["cos"] + 1j * points["sin"]).astype(complex)


def overlaps(one: Enter, other: Enter) -> bool:
    """At their entries, in the frame of `one`."""
    if one.tick != other.tick:
        return False
    apart = complex(other.pose.x - one.pose.x, other.pose.y - one.pose.y) * np.exp(-1j * one.pose.heading)
    along, across = one.body.length + other.body.length, one.body.width + other.body.width
    return bool(abs(apart.real) < along / 2 + SMALLEST_GAP and abs(apart.imag) < across / 2 + SMALLEST_GAP)


def check_background(road_map: RoadMap, settings: EpisodeSettings) -> None:
    check_sidewalks(road_map, settings)
    check_parking(road_map, settings, True)
    check_room(road_map, settings)


def background(site: Site, route: Route, settings: EpisodeSettings, named: Sequence[Enter]) -> list[Enter]:
    """`named` begins with the stack. More and more vehicles are drawn, until enough are in nobody's way."""
    road_map = site.road_map
    parked = parked_vehicles(road_map, settings, route)
    present, vehicles, count = [*named, *parked], list[Enter](), 0
    room = len(spawn_points_of(road_map)) - SPOTS_KEPT_CLEAR * len(present)

    def is_out_of_the_way(entry: Enter) -> bool:
        return all(
            is_clear_of(entry, other, settings.dt)
            and not _is_on(road_map, entry, other, other.way or route.lanes.tolist())
            for other in named
        )

    while len(vehicles) < settings.vehicles and count < room:
        count = min(2 * max(count, settings.vehicles), room)
        drawn = first_vehicles(road_map, settings.model_copy(update={"vehicles": count}), present)
        vehicles = list(filter(is_out_of_the_way, drawn))
    numbered = (replace(entry, actor=number) for number, entry in enumerate(vehicles[: settings.vehicles], len(named)))
    return [*numbered, *parked, *first_walkers(road_map, settings, route)]


def _is_on(road_map: RoadMap, entry: Enter, other: Enter, way: Sequence[int]) -> bool:
    here = complex(entry.pose.x, entry.pose.y)
    if abs(here - complex(other.pose.x, other.pose.y)) > KEPT_FREE:
        return False
    lanes = (road_map.lane_points(lane) for lane in way)
    return any(abs(points["x"] + 1j * points["y"] - here).min() < LANE_REACH for points in lanes)
