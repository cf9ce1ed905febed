"""Spawning pedestrians on the sidewalks, and respawning them along the ego's route."""

import math
from functools import lru_cache

import numpy as np

from hdsim import rng
from hdsim.engine.backend import Pose
from hdsim.engine.bodies import draw_body
from hdsim.engine.kinds import EGO_ID, PEDESTRIAN
from hdsim.engine.state import ACTIVE, LEAVE
from hdsim.errors import InputError
from hdsim.jit import Floats, Record, Table
from hdsim.roads.footways.crossings import footways_of
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import positions
from hdsim.routes.route import Route
from hdsim_drivers.pedestrians.state import STROLLING, draw_walking_speed
from hdsim_drivers.styles.library import NORMAL
from hdsim_sim.hooks import NEVER, Hook
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Enter, Leave
from hdsim_sim.traffic.actor_sampler import FIRST_PEDESTRIAN_ID
from hdsim_sim.traffic.parked import distances_to
from hdsim_sim.traffic.vehicle_spawner import stack_sight

NODES_EACH = 3  # sidewalk nodes for each person that a map takes
RESPAWN_SECONDS = 2.0
ROUTE_AHEAD = 260  # m of the stack's route ahead along which pedestrians are kept
BESIDE_ROUTE = 25.0  # m from that part of the route within which they enter by preference
LEFT_BEHIND = 70.0  # m from it beyond which a pedestrian is respawned nearer
SPAWN_CLEARANCE = 3.0  # m from anybody else, on entering


@lru_cache(maxsize=4)
def _places_of(road_map: RoadMap) -> Table:
    """Nodes to start from. The verge of a fast road is used only on a map that has no street."""
    nodes = footways_of(road_map).nodes
    return (nodes[nodes["street"]] if nodes["street"].any() else nodes)[::NODES_EACH]


def pedestrian_capacity(road_map: RoadMap) -> int:
    """How many pedestrians a map takes: none if it has no sidewalk."""
    return len(_places_of(road_map))


def check_sidewalks(road_map: RoadMap, settings: EpisodeSettings) -> None:
    if settings.pedestrians and settings.pedestrians > (capacity := pedestrian_capacity(road_map)):
        asked, name = f"--pedestrians '{settings.pedestrians}'", f"map '{road_map.name}'"
        if not capacity:
            raise InputError(f"{asked} needs sidewalks, and {name} has none: they are lanes of type 'sidewalk'.")
        raise InputError(f"{asked} is more than fit on {name}: {capacity} do.")


def _from_route(things: Table, route: Route, passed: int) -> Floats:
    first = min(max(passed, 0), len(route.points) - 1)
    return distances_to(things, route.points[first : first + ROUTE_AHEAD])


def _in_order(places: Table, seed: int, tick: int, route: Route | None, passed: int) -> Table:
    """The places in random order, but with those beside the route first."""
    order = np.random.default_rng([seed, rng.WALK, tick]).random(len(places))
    if route is not None:
        away = _from_route(places, route, passed)
        order += np.where(away > BESIDE_ROUTE, away, 0.0)
    return places[np.argsort(order)]


def _entry(tick: int, actor: int, node: Record, seed: int, reason: str) -> Enter:
    sense = 1.0 if rng.draw_uniform(seed, actor, rng.PLACE, 0) < 0.5 else -1.0
    heading = math.atan2(sense * node["sin"], sense * node["cos"])
    pose = Pose(float(node["x"]), float(node["y"]), float(node["z"]), heading, draw_walking_speed(seed, actor))
    return Enter(tick, actor, draw_body("pedestrian", seed, actor), pose, NORMAL, reason)


def initial_pedestrians(road_map: RoadMap, settings: EpisodeSettings, route: Route | None) -> list[Enter]:
    if not settings.pedestrians:
        return []
    check_sidewalks(road_map, settings)
    places = _in_order(_places_of(road_map), settings.seed, 0, route, 0)[: settings.pedestrians]
    return [_entry(0, actor, node, settings.seed, "start") for actor, node in enumerate(places, FIRST_PEDESTRIAN_ID)]


class PedestrianSpawner(Hook):
    """Respawns pedestrians. None comes or goes within the stack's sight, or is taken from the middle of the road."""

    def __init__(self, simulation: Simulation) -> None:
        self._next_id = max([FIRST_PEDESTRIAN_ID - 1, *simulation.styles]) + 1
        self._due = 1

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        if len(events) and ((events["kind"] == LEAVE) & (events["actor"] >= FIRST_PEDESTRIAN_ID)).any():
            self._due = simulation.tick
        return False

    def before(self, simulation: Simulation) -> int:
        if not simulation.settings.pedestrians:
            return NEVER
        if simulation.tick >= self._due:
            self._respawn(simulation)
            self._due = simulation.tick + round(RESPAWN_SECONDS / simulation.settings.dt)
        return self._due

    def _respawn(self, simulation: Simulation) -> None:
        settings, route, actors = simulation.settings, simulation.route, simulation.world.actors
        walking = (actors["status"] > 0) & (actors["kind"] == PEDESTRIAN) & (actors["id"] >= FIRST_PEDESTRIAN_ID)
        missing, spent = settings.pedestrians - int(walking.sum()), actors[:0]
        places, passed = _places_of(simulation.road_map), int(simulation.route_monitor.progress[0]["passed"])
        if route is not None:
            ego, sight = positions(simulation.backend.actor(EGO_ID)), stack_sight(settings)
            places = places[np.abs(positions(places) - ego) > sight]
            spent = actors[
                walking & (actors["status"] == ACTIVE) & (simulation.pedestrians.rows["activity"] == STROLLING)
            ]
            spent = spent[(np.abs(positions(spent) - ego) > sight) & (_from_route(spent, route, passed) > LEFT_BEHIND)]
        if missing <= 0 and not len(spent):
            return
        others = actors[actors["status"] > 0]
        places = places[distances_to(places, np.column_stack([others["x"], others["y"]])) > SPAWN_CLEARANCE]
        places = _in_order(places, settings.seed, simulation.tick, route, passed)
        for node in places[: max(missing, 0)]:
            self._spawn(simulation, node, "replacement")
        if route is not None:
            places = places[max(missing, 0) :][: len(spent)]
            nearby = places[_from_route(places, route, passed) <= BESIDE_ROUTE]
            for actor, node in zip(spent["id"].tolist(), nearby, strict=False):
                simulation.apply(Leave(simulation.tick, actor, "far_from_the_stack"))
                self._spawn(simulation, node, "near_the_stack")

    def _spawn(self, simulation: Simulation, node: Record, reason: str) -> None:
        simulation.apply(_entry(simulation.tick, self._next_id, node, simulation.settings.seed, reason))
        self._next_id += 1
