"""Spawning background vehicles at the start, and respawning them to keep their number up around the ego's route."""

import math

import numpy as np

from hdsim import rng
from hdsim.engine.bodies import Body
from hdsim.engine.kinds import EGO, EGO_ID, PEDESTRIAN
from hdsim.engine.state import ACTIVE, LEAVE
from hdsim.errors import InputError
from hdsim.jit import Table
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import FAR, SMALL_VEHICLE_LENGTH
from hdsim_sim.hooks import NEVER, Hook
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Enter, Leave
from hdsim_sim.traffic import spawn_points
from hdsim_sim.traffic.actor_sampler import FIRST_PARKED_ID, GOLDEN, ActorSampler
from hdsim_sim.traffic.spawn_points import SPACING, pose_on, spawn_points_of, starting_speed, suits

NEIGHBOURHOOD = 150.0  # m around the stack in which its traffic starts
POINTS_PER_VEHICLE = 6  # that radius grows until there are this many spawn points for each vehicle
POINTS_KEPT_CLEAR = 8  # the most spawn points that the stack or a parked vehicle blocks
INITIAL_TRIES = 200  # spawn points that are tried for a vehicle's own body, before it becomes a car

RESPAWN_SECONDS = 1.0
RETRY_SECONDS = 0.2  # while vehicles are missing
TRIES = 40  # spawn points that are tried for each vehicle that enters
LONG_QUEUE = 6  # vehicles standing on the stack's route, from which no more are put on it
LEAST_SIGHT = 100.0  # m; nobody comes or goes nearer to the stack than this, or than its sensors reach
SIGHT_MARGIN = 15.0  # m added to that distance
ENTRY_BELT = 70.0  # m beyond that, in which vehicles enter by preference
MEETING_POINT = 130  # m down the route to the point around which vehicles enter
LEFT_BEHIND = 140.0  # m from that point, beyond which an unseen vehicle is respawned nearer

_SPREAD = GOLDEN * np.arange(TRIES)  # turns one random number into many, evenly spread


def vehicle_capacity(road_map: RoadMap, others: int) -> int:
    """How many vehicles can start on a map, clear of so many other actors."""
    return max(len(spawn_points_of(road_map)) - POINTS_KEPT_CLEAR * others, 0)


def check_vehicle_capacity(road_map: RoadMap, settings: EpisodeSettings) -> None:
    if settings.vehicles > (capacity := vehicle_capacity(road_map, settings.parked + (settings.stack is not None))):
        raise InputError(f"--vehicles '{settings.vehicles}' is more than fit on map '{road_map.name}': {capacity} do.")


def _free_points(points: Table, present: list[Enter]) -> tuple[Table, Table]:
    """Which spawn points are clear of what is already there, and the distance ahead of each to any of it."""
    free, ahead = np.ones(len(points), bool), np.full(len(points), FAR)
    for entry in present:
        cos, sin = math.cos(entry.pose.heading), math.sin(entry.pose.heading)
        dx, dy = entry.pose.x - points["x"], entry.pose.y - points["y"]
        along, aside = dx * cos + dy * sin, np.abs(dy * cos - dx * sin)
        clearance = 12.0 if entry.body.kind == "obstacle" else 5.5
        free &= (np.abs(along) > 0.5 * entry.body.length + clearance) | (aside > 2.4 + 0.1 * np.abs(along))
        behind = (along > 0) & (aside < 2.4 + 0.3 * along)
        ahead[behind] = np.minimum(ahead[behind], along[behind] - 0.5 * entry.body.length)
    return free, ahead


def _order(points: Table, settings: EpisodeSettings, around: Enter | None) -> list[int]:
    shuffle = np.random.default_rng([settings.seed, rng.PLACE]).random(len(points))
    if around is not None and len(points):
        distances = np.hypot(points["x"] - around.pose.x, points["y"] - around.pose.y)
        enough = np.sort(distances)[min(POINTS_PER_VEHICLE * settings.vehicles, len(points) - 1)]
        shuffle += np.where(distances > max(NEIGHBOURHOOD, enough), distances, 0.0)
    return np.argsort(shuffle).tolist()


def _footprint(points: Table, index: int, body: Body) -> slice:
    """The spawn points that a vehicle takes up."""
    extra = int(body.length > SMALL_VEHICLE_LENGTH)
    on_lane = [i for i in (index - extra, index, index + extra) if 0 <= i < len(points)]
    on_lane = [i for i in on_lane if points["lane"][i] == points["lane"][index]]
    return slice(on_lane[0], on_lane[-1] + 1)


def initial_vehicles(road_map: RoadMap, settings: EpisodeSettings, present: list[Enter]) -> list[Enter]:
    """Ids 1 to `settings.vehicles`, clear of the actors `present`, and around the stack if it is among those."""
    points, sampler = spawn_points_of(road_map), ActorSampler(settings)
    free, ahead = _free_points(points, present)
    check_vehicle_capacity(road_map, settings)
    spare = int(free.sum()) - settings.vehicles
    order = _order(points, settings, next((entry for entry in present if entry.body.kind == "ego"), None))[::-1]
    placed: dict[int, tuple[int, Body]] = {}
    for actor in range(1, settings.vehicles + 1):
        while not free[order[-1]]:
            order.pop()
        body, index = sampler.body(actor), None
        for offered in order[: -INITIAL_TRIES - 1 : -1]:
            footprint = free[_footprint(points, offered, body)]
            fits = footprint.all() and len(footprint) - 1 <= spare
            if fits and suits(road_map.roads, points, offered, body.length, body.kind == "cyclist"):
                index = offered
                break
        if index is None:
            body, index = sampler.car(actor), order[-1]
        footprint = free[_footprint(points, index, body)]
        footprint[:], spare = False, spare - len(footprint) + 1
        placed[index] = actor, body

    entries, indices = [], sorted(placed)
    for index, following in zip(indices, [*indices[1:], None], strict=True) if indices else ():
        (actor, body), point = placed[index], points[index]
        lane = road_map.roads.lanes[point["lane"]]
        to_next = FAR if lane["dead_end"] else lane["length"] - point["s"] + 0.2 * SPACING
        if following is not None and points[following]["lane"] == point["lane"]:
            to_next = points[following]["s"] - point["s"] - 0.5 * placed[following][1].length
        gap = float(min(to_next, ahead[index])) - 0.5 * body.length
        speed = starting_speed(road_map.roads, points, index, body.length, body.max_speed, gap)
        entries.append(Enter(0, actor, body, pose_on(road_map, point, speed), sampler.style(actor)))
    return sorted(entries, key=lambda entry: entry.actor)


def stack_sight(settings: EpisodeSettings) -> float:
    return max(settings.sensors.range, LEAST_SIGHT) + SIGHT_MARGIN


class TrafficSpawner(Hook):
    def __init__(self, simulation: Simulation) -> None:
        self._sampler, self._points = ActorSampler(simulation.settings), spawn_points_of(simulation.road_map)
        self._sources = np.flatnonzero(self._points["source"])
        self._sight = stack_sight(simulation.settings)
        self._next_id = max((actor for actor in simulation.styles if actor < FIRST_PARKED_ID), default=EGO_ID) + 1
        self._due = 1
        self._measured: tuple[Table, Table] | None = None  # the spawn points' distances in this tick

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        if len(events) and (events["kind"] == LEAVE).any():
            self._due = simulation.tick
        return False

    def before(self, simulation: Simulation) -> int:
        if simulation.tick >= self._due:
            actors, dt, self._measured = simulation.world.actors, simulation.settings.dt, None
            missing = simulation.settings.vehicles - spawn_points.count_traffic(actors)
            if simulation.route is not None:  # chosen before any enter, so newcomers are not recycled
                movable = (actors["status"] == ACTIVE) & (actors["kind"] > EGO) & (actors["kind"] < PEDESTRIAN)
                movable = np.flatnonzero(movable & ~actors["drives_on"])  # leave other programs' vehicles alone
            while missing > 0 and (entry := self._find_entry(simulation, "replacement")):
                self._spawn(simulation, entry)
                missing -= 1
            if simulation.route is not None:
                self._recycle(simulation, {name: actors[name][movable] for name in ("id", "x", "y")})
            wait = RESPAWN_SECONDS if simulation.route else RETRY_SECONDS if missing > 0 else None
            self._due = simulation.tick + max(round(wait / dt), 1) if wait else NEVER
        return self._due

    def _spawn(self, simulation: Simulation, entry: Enter) -> None:
        simulation.apply(entry)
        self._next_id += 1

    def _distances(self, simulation: Simulation, things: Table) -> tuple[Table, Table]:
        """Distances from the stack, and from the meeting point."""
        assert simulation.route is not None
        ego, points = simulation.backend.actor(EGO_ID), simulation.route.points
        x, y, _ = points[min(simulation.route_monitor.progress[0]["passed"] + MEETING_POINT, len(points) - 1)]
        xs, ys = things["x"], things["y"]
        return np.sqrt((xs - ego["x"]) ** 2 + (ys - ego["y"]) ** 2), np.sqrt((xs - x) ** 2 + (ys - y) ** 2)

    def _point_distances(self, simulation: Simulation) -> tuple[Table, Table]:
        if self._measured is None:
            self._measured = self._distances(simulation, self._points)
        return self._measured

    def _recycle(self, simulation: Simulation, vehicles: Table) -> None:
        from_ego, from_meeting = self._distances(simulation, vehicles)
        useless = (from_ego > self._sight) & (from_meeting > LEFT_BEHIND)
        for actor, distance in zip(vehicles["id"][useless].tolist(), from_meeting[useless], strict=True):
            entry = self._find_entry(simulation, "near_the_stack", min(distance - 40.0, LEFT_BEHIND - 20.0))
            if entry is None:
                return
            simulation.apply(Leave(simulation.tick, actor, "far_from_the_stack"))
            self._spawn(simulation, entry)

    def _candidates(self, simulation: Simulation, within: float) -> Table:
        """Numbers of spawn points, in the order in which to try them."""
        draws = (rng.draw_uniform(simulation.settings.seed, self._next_id, rng.PLACE, simulation.tick) + _SPREAD) % 1.0
        if simulation.route is None:
            first, count = int(draws[0] * len(self._sources)), len(self._sources)
            sources = self._sources[(np.arange(min(count, TRIES)) - first) % max(count, 1)]
            return np.concatenate([sources, (draws * len(self._points)).astype(int)])
        from_ego, from_meeting = self._point_distances(simulation)
        eligible = (from_ego > self._sight) & (from_meeting < within)
        actors, on_route = simulation.world.actors, simulation.route_monitor.on_route
        queueing = (actors["status"] == ACTIVE) & (actors["speed"] < 2.0) & on_route[actors["lane"]]
        if queueing.sum() >= LONG_QUEUE:
            eligible &= ~on_route[self._points["lane"]]
        unseen = np.flatnonzero(eligible)
        if not len(unseen):
            return unseen
        remoteness = from_meeting[unseen] + np.maximum(from_ego[unseen] - self._sight - ENTRY_BELT, 0.0)
        weights = np.cumsum(np.exp((remoteness.min() - remoteness) / 60.0))
        return unseen[np.searchsorted(weights, draws * weights[-1])]

    def _find_entry(self, simulation: Simulation, reason: str, within: float = np.inf) -> Enter | None:
        actor, roads, offered = self._next_id, simulation.roads, self._candidates(simulation, within).astype(np.int32)
        body, points = self._sampler.body(actor), self._points
        if not any(suits(roads, points, index, body.length, body.kind == "cyclist") for index in offered.tolist()):
            body = self._sampler.car(actor)
        index, speed = spawn_points.first_clear_spawn(
            roads, simulation.world, points, offered, body.length, body.max_speed, body.kind == "cyclist"
        )
        if index < 0:
            return None
        pose = pose_on(simulation.road_map, points[index], speed)
        return Enter(simulation.tick, actor, body, pose, self._sampler.style(actor), reason)
