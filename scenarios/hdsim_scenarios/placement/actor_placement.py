"""Places a logical scenario's actors and background traffic around one site.

An actor is timed to the ego's arrival by simulating each of them alone, so a stack of any speed meets the same hazard.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import Body, draw_body
from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Table
from hdsim.roads.locate import neighbour
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import FAR, LEFT, RIGHT, STOP_SIGN, STRAIGHT
from hdsim.routes.route import Route
from hdsim.routes.subroute import route_part
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.library import at_severity
from hdsim_scenarios.encounters import Adversary, entry_for, is_clear_of, lights_for, speed_factor_of
from hdsim_scenarios.format.logical_schema import Actor, LogicalFile
from hdsim_scenarios.hazards.stage import OFF_THE_LANE, ON_THE_SIDEWALK
from hdsim_scenarios.placement.triggers import PlacedActor, Triggers
from hdsim_scenarios.sites.finder import ONWARD, Location, Unmet, location_at
from hdsim_scenarios.sites.lane_path import CRUISE, LanePath, path_via
from hdsim_scenarios.sites.site import Approach, ApproachType, Site, admits
from hdsim_sim.ego import ego_body
from hdsim_sim.episode import rehearse
from hdsim_sim.hooks import Hook, TraceCollector
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter
from hdsim_sim.traffic.parked import parked_vehicles
from hdsim_sim.traffic.pedestrian_spawner import initial_pedestrians
from hdsim_sim.traffic.spawn_points import spawn_points_of
from hdsim_sim.traffic.vehicle_spawner import POINTS_KEPT_CLEAR, initial_vehicles

SMALLEST_GAP = 0.1  # m between any two actors at the start
INTO_GREEN, INTO_RED = 0.5, 3.0  # when the stack is due: a share of the green, or seconds into the red
PLACES = 2  # the number of the seed's random stream that picks a site and its approaches
REHEARSALS, LONGEST_REHEARSAL = 3, 40.0  # trial runs for each actor, and the most s that one lasts
ON_TIME, OFF_TIME = 0.15, 1.0  # s of error: near enough to stop rehearsing, and enough to try another site
TOO_LATE = 8.0  # s for which a trial run goes on after the actor is due
PASSED = 3.0  # m within which a vehicle counts as having passed a point

TURNS = {"left": LEFT, "straight": STRAIGHT, "right": RIGHT}
_POSITIONS = {"left": ("from_left",), "right": ("from_right",), "side": ("from_left", "from_right")}
_DUTIES = {"red_light": "other_phase", "stop_sign": "yields", "give_way": "yields", "priority": "has_priority"}
_LANES = {"kerb": "a kerb beside the stack's lane", "ending": "a lane that ends", "beside": "a second lane"}


KEPT_FREE = 150.0  # m along each named actor's lanes that background traffic keeps clear of
LANE_REACH = 2.0  # m from a lane's centre, within which a vehicle is on that lane


class ActorPlacement:
    """The first state of `scenario` at `site`. Raises `Unmet` if an actor does not fit there."""

    def __init__(
        self, scenario: LogicalFile, site: Site, settings: EpisodeSettings, programs: Mapping[str, Program]
    ) -> None:
        self.scenario, self.site, self.settings, self.programs = scenario, site, settings, programs
        body, speed = ego_body(settings.ego), scenario.ego.speed
        speed = min(site.path.safe_speed(site.start, body.length), CRUISE) if speed is None else speed
        speed = min(speed, body.max_speed)
        self.ego = Enter(0, EGO_ID, body, site.path.pose(site.start, speed), None)
        self.route = route_part(site.road_map, site.route, site.start, len(site.route.points))
        if scenario.ego.hold_speed:
            self.route = replace(self.route, speed=speed)
        self._due = site.path.seconds(site.start, site.focus, speed)  # when an ordinary driver would be at the site
        self.lights = [lights_for(site, _phase(site, scenario.place.light), self._due)] if site.signal >= 0 else []
        self.actors: dict[str, PlacedActor] = {}

    def place_actors(self, synchronise: bool) -> None:
        site = self.site
        random = np.random.default_rng([self.settings.seed, PLACES, site.lane])
        for name in self.scenario.in_order():
            actor = self.scenario.actors[name]
            if actor.origin:
                way = (ways := self._ways_for(name, actor))[random.integers(len(ways))]
                placed = self._across(name, actor, way, self._due)
                placed = self._synchronised(name, actor, way) if synchronise else placed
            else:
                timed = synchronise and actor.late is not None
                due = self._ego_arrival((site.focus + site.end) // 2) if timed else self._due
                placed = self._alongside(name, actor, due)
            others = {"the stack": self.ego} | {each.name: each.entry for each in self.actors.values()}
            for other, entry in others.items():
                if _overlaps(entry, placed.entry):
                    raise Unmet(("actors", name), f"room for {name}, which would overlap {other}")
            self.actors[name] = placed

    @property
    def _next_id(self) -> int:
        return len(self.actors) + 1

    def _rehearsed(self, entry: Enter, seconds: float, *hooks: Hook) -> Table:
        """The TRACE rows of the stack or of an actor, alone on the map."""
        spec = EpisodeSpec(self.settings, self.route, (entry, *self.lights))
        if entry is not self.ego:
            spec = EpisodeSpec(self.settings, None, (*self.lights, entry), self.programs).with_settings(stack=None)
        ticks, collector = max(round(min(seconds, LONGEST_REHEARSAL) / self.settings.dt), 1), TraceCollector()
        rehearse(spec.with_settings(vehicles=1, pedestrians=0, record=True), ticks, *hooks, collector)
        return collector.rows()

    @cached_property
    def _ego_rows(self) -> Table:
        return self._rehearsed(self.ego, self.settings.duration or LONGEST_REHEARSAL)

    def _ego_arrival(self, point: int) -> float:
        """When the stack, alone, passes a point of the site's route. If it never does, when a driver would."""
        usual = self.site.path.seconds(self.site.start, point, self.ego.pose.speed, self.ego.body.max_speed)
        return self._time_at(self._ego_rows, self.site.path.pose(point, 0.0)) or usual

    def _time_at(self, rows: Table, pose: Pose) -> float | None:
        distances = np.hypot(rows["x"] - pose.x, rows["y"] - pose.y)
        if distances.min(initial=np.inf) > PASSED:
            return None
        return float(rows["tick"][distances.argmin()] * self.settings.dt)

    def _synchronised(self, name: str, actor: Actor, way: Approach) -> PlacedActor:
        """Place an actor to meet the stack on time. If a red light stops it, it is timed as if nothing did."""
        wanted = self._ego_arrival(way.meeting) + (actor.late or 0.0)
        aim, tried = wanted, []
        for _ in range(REHEARSALS):
            placed = self._across(name, actor, way, aim)
            rows = self._rehearsed(placed.entry, wanted + TOO_LATE, Triggers([placed]))
            error = (self._time_at(rows, way.path.pose(way.anchor, 0.0)) or math.inf) - wanted
            tried.append((abs(error), placed))
            if not ON_TIME < abs(error) < math.inf:
                break
            aim -= error
        error, placed = min(tried, key=lambda pair: pair[0])
        return replace(placed, on_time=error < OFF_TIME)

    def _body(self, actor: Actor, allowed: float) -> Body:
        """The actor's body. Its top speed is `speed`, or `pace` times the speed `allowed`."""
        body = draw_body(actor.kind, self.settings.seed, self._next_id)
        if actor.kind == "pedestrian":
            return body._replace(max_speed=max([body.max_speed, *(step.cross or 0.0 for step in actor.do)]))
        if actor.lane == "kerb" and not (actor.speed or actor.pace or actor.do):
            return body._replace(kind="obstacle")
        top = actor.speed or (actor.pace or 0.0) * allowed or body.max_speed
        if any(step.accelerate for step in actor.do):
            top = max(top, body.max_speed)
        return body._replace(max_speed=top if actor.hold_speed else round(top, 2))

    def _ways_for(self, name: str, actor: Actor) -> list[Approach]:
        own = set(self.site.route.lanes.tolist())
        positions = _POSITIONS.get(str(actor.origin), ("oncoming",))
        ways = [way for way in self.site.ways if way.family.role in positions and admits(way, actor.kind, 0.0)]
        need, key = f"a way for the {actor.kind} '{name}' with `from: {actor.origin}`", "from"

        def faces_stop_sign(way: Approach) -> bool:
            return Location(self.site.road_map, int(way.path.lanes[way.anchor])).control == STOP_SIGN

        def joins(way: Approach) -> bool:
            return bool(own & set(way.lanes_from(way.anchor)[:2]))

        if ways and actor.turn:
            ways = [way for way in ways if way.family.side == TURNS[actor.turn]]
            need, key = f"{need}, `turn: {actor.turn}`", "turn"
        if ways and actor.faces:
            ways = [way for way in ways if way.family.duty == _DUTIES[actor.faces]]
            ways = [way for way in ways if (actor.faces == "stop_sign") == faces_stop_sign(way)]
            need, key = f"{need}, `faces: {actor.faces}`", "faces"
        if ways and actor.path:
            ways = [way for way in ways if joins(way) == (actor.path == "joins")]
            need, key = f"{need}, `path: {actor.path}`", "path"
        if not ways:
            raise Unmet(("actors", name, key), need)
        return ways

    def _across(self, name: str, actor: Actor, way: Approach, due: float) -> PlacedActor:
        """An actor from another road, placed to reach the stack's route at the time `due`."""
        allowed = float(way.path.speeds[: way.anchor + 1].max())
        body, speed = self._body(actor, allowed), actor.speed or (actor.pace or 0.0) * allowed
        driver = Adversary(way, 0.0, 1.0, actor.kind, actor.style, actor.severity, None)
        factor = speed_factor_of(at_severity(self.programs[actor.style], actor.severity))
        entry = entry_for(driver, self._next_id, body, factor, self.ego, due, self.settings.dt)
        if entry and actor.hold_speed:  # it slows for nothing, so its start is a matter of distance alone
            index = way.path.index_at(max(way.path.s[way.anchor] - speed * max(due, 0.0), way.path.s[0]))
            early = due - (way.path.s[way.anchor] - way.path.s[index]) / speed
            entry = replace(entry, tick=max(round(early / self.settings.dt), 0), pose=way.path.pose(index, speed))
        if entry is None or not admits(way, body.kind, body.length):
            raise Unmet(("actors", name, "kind"), f"a way that is wide enough for {name}, a {actor.kind}")
        towards = -int(way.path.road_map.roads.lanes["kerb_side"][entry.way[0]])
        if actor.hold_speed:
            pose = _shifted(entry.pose, actor.offset)._replace(speed=speed)
            entry = Enter(entry.tick, entry.actor, body, pose, None, entry.reason)
            return PlacedActor(name, actor, entry, _line(way.path, actor.offset), towards, 0.0)
        return PlacedActor(name, actor, replace(entry, driven_for=actor.driven_for), _line(way.path), towards, 0.0)

    def _alongside(self, name: str, actor: Actor, due: float) -> PlacedActor:
        """An actor on the stack's road. `due` is when the stack comes to the site."""
        site, path, roads = self.site, self.site.path, self.site.road_map.roads
        body = self._body(actor, self.ego.pose.speed)
        s = self._distance(actor, body, due)
        if not path.s[0] <= s <= path.s[-1]:
            raise Unmet(("actors", name), f"road for {name} at {s - path.s[site.start]:.0f} m from the stack")
        index = path.index_at(s)
        here, lane = path.pose(index, 0.0), roads.lanes[path.lanes[index]]
        side, offset = self._side(name, actor, index), 0.0
        if actor.lane == "kerb":
            margin = ON_THE_SIDEWALK if actor.kind == "pedestrian" else OFF_THE_LANE + body.width / 2
            offset = side * (float(roads.points["half_width"][path.rows[index]]) + margin)
        elif side:
            beside = int(neighbour(lane, side))
            path = path_via(site.road_map, [beside], 0.0, ONWARD)
            index = path.nearest(beside, here.x, here.y)
        way = Approach(ApproachType("ahead", STRAIGHT), path, index, site.focus)
        narrow = 2.0 * roads.points["half_width"][path.rows[index]] < body.width + 0.2
        if actor.moves_in_a_lane and (narrow or not admits(way, body.kind)):
            raise Unmet(("actors", name, "kind"), f"a lane that {name}, a {actor.kind}, may use")
        speed = actor.speed or (actor.pace or 0.0) * self.ego.pose.speed
        if actor.has_driver and not speed:
            speed = min(path.safe_speed(index, body.length), body.max_speed)
        pose, line = path.pose(index, speed), _line(path, offset + actor.offset)
        pose = pose._replace(speed=speed) if actor.hold_speed else pose
        start = line[index] + (s - site.path.s[site.path.index_at(s)]) * np.exp(1j * pose.heading)
        pose = pose._replace(x=round(float(start.real), 4), y=round(float(start.imag), 4))
        if actor.kind == "pedestrian":
            pose = pose._replace(heading=pose.heading - (side or int(lane["kerb_side"])) * math.pi / 2)
        elif offset and roads.lanes["junction"][site.lane] >= 0:  # it keeps to the kerb's line, whatever the stack does
            onward = np.exp(1j * path.pose(site.focus - 1, 0.0).heading) * np.arange(1.0, 80.0)
            line = np.concatenate([line[: site.focus], line[site.focus - 1] + onward])
        if not actor.has_driver:
            return PlacedActor(name, actor, Enter(0, self._next_id, body, pose, None), line, -side, s)
        entry = Enter(0, self._next_id, body, pose, actor.style, "start", actor.severity, way.lanes_from(index))
        return PlacedActor(name, actor, replace(entry, driven_for=actor.driven_for), line, -side, s)

    def _distance(self, actor: Actor, body: Body, due: float) -> float:
        site, s = self.site, self.site.path.s
        if actor.late is not None:
            speed = min(body.max_speed, site.path.speeds[site.start])
            return float(s[(site.focus + site.end) // 2] - speed * (due + actor.late))
        origin, length = (s[site.focus], 0.0) if actor.of == "place" else (s[site.start], self.ego.body.length)
        if actor.of in self.actors:
            origin, length = self.actors[actor.of].s, self.actors[actor.of].entry.body.length
        if actor.headway is None:
            return float(origin + (actor.ahead or 0.0))
        half_lengths = math.copysign((length + body.length) / 2, actor.headway)
        return float(origin + actor.headway * self.ego.pose.speed + half_lengths)

    def _side(self, name: str, actor: Actor, index: int) -> int:
        """The side of the stack's lane on which the actor is, or 0."""
        roads, path = self.site.road_map.roads, self.site.path
        lane = roads.lanes[path.lanes[index]]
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
        sides = {"left": LEFT, "right": RIGHT, "outer": kerb, "inner": -kerb, "beside": next(iter(open_sides), 0)}
        sides["ending"] = location_at(path, self.site.start).ending_side
        if sides.get(actor.lane) not in open_sides:
            need = _LANES.get(actor.lane, f"a lane on the {actor.lane} side of the stack's")
            raise Unmet(("actors", name, "lane"), f"{need}, for {name}")
        return sides[actor.lane]


def _line(path: LanePath, offset: float = 0.0) -> NDArray[np.complex128]:
    points = path.points
    return points["x"] + 1j * points["y"] + 1j * offset * (points["cos"] + 1j * points["sin"]).astype(complex)


def _shifted(pose: Pose, left: float) -> Pose:
    x, y = pose.x - left * math.sin(pose.heading), pose.y + left * math.cos(pose.heading)
    return pose._replace(x=round(x, 4), y=round(y, 4))


def _phase(site: Site, light: str) -> float:
    """The share of its cycle at which the stack's light is well within a state."""
    signal = site.road_map.roads.signals[site.signal]
    green, amber = float(signal["green"]), float(signal["amber"])
    seconds = {"green": INTO_GREEN * green, "amber": green + amber / 2, "red": green + amber + INTO_RED}
    return seconds[light] / float(signal["cycle"])


def _overlaps(one: Enter, other: Enter) -> bool:
    """Whether two boxes overlap as they enter, judged in the frame of `one`."""
    if one.tick != other.tick:
        return False
    apart = complex(other.pose.x - one.pose.x, other.pose.y - one.pose.y) * np.exp(-1j * one.pose.heading)
    along, across = one.body.length + other.body.length, one.body.width + other.body.width
    return bool(abs(apart.real) < along / 2 + SMALLEST_GAP and abs(apart.imag) < across / 2 + SMALLEST_GAP)


def background(road_map: RoadMap, route: Route, settings: EpisodeSettings, named: Sequence[Enter]) -> list[Enter]:
    """The background traffic. `named` begins with the stack. Vehicles are drawn until enough are in nobody's way."""
    parked = parked_vehicles(road_map, settings, route)
    present, vehicles, count = [*named, *parked], list[Enter](), 0
    room = len(spawn_points_of(road_map)) - POINTS_KEPT_CLEAR * len(present)

    def is_out_of_the_way(entry: Enter) -> bool:
        return all(
            is_clear_of(entry, other, settings.dt)
            and not _is_on(road_map, entry, other, other.way or route.lanes.tolist())
            for other in named
        )

    while len(vehicles) < settings.vehicles and count < room:
        count = min(2 * max(count, settings.vehicles), room)
        drawn = initial_vehicles(road_map, settings.model_copy(update={"vehicles": count}), present)
        vehicles = list(filter(is_out_of_the_way, drawn))
    numbered = (replace(entry, actor=number) for number, entry in enumerate(vehicles[: settings.vehicles], len(named)))
    return [*numbered, *parked, *initial_pedestrians(road_map, settings, route)]


def _is_on(road_map: RoadMap, entry: Enter, other: Enter, way: Sequence[int]) -> bool:
    here = complex(entry.pose.x, entry.pose.y)
    if abs(here - complex(other.pose.x, other.pose.y)) > KEPT_FREE:
        return False
    lanes = (road_map.lane_points(lane) for lane in way)
    return any(abs(points["x"] + 1j * points["y"] - here).min() < LANE_REACH for points in lanes)
