"""Respawning background vehicles, to keep their number up and to keep them around the ego's route."""

import numpy as np

from hdsim import rng
from hdsim.engine.kinds import EGO, EGO_ID, PEDESTRIAN
from hdsim.engine.state import ACTIVE, LEAVE
from hdsim.jit import Table
from hdsim_sim.hooks import NEVER, Hook
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Enter, Leave
from hdsim_sim.traffic.actor_sampler import FIRST_PARKED_ID, GOLDEN, ActorSampler
from hdsim_sim.traffic.spawn_clearance import count_traffic, first_clear_spawn, suits
from hdsim_sim.traffic.spawn_points import pose_on, spawn_points_of

RESPAWN_SECONDS = 1.0
RETRY_SECONDS = 0.2  # while vehicles are missing
TRIES = 40  # spawn points for each entry
LONG_QUEUE = 6  # vehicles standing on the stack's route, from which no more are put on it
LEAST_SIGHT = 100.0  # m; nobody comes or goes nearer to the stack than this, or than its sensors reach,
SIGHT_MARGIN = 15.0  # and this much more
ENTRY_BELT = 70.0  # m beyond that, in which vehicles enter by preference
MEETING_POINT = 130  # m down the route, around which they do
LEFT_BEHIND = 140.0  # m from there

_SPREAD = GOLDEN * np.arange(TRIES)  # turns one random number into many, evenly spread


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
            missing = simulation.settings.vehicles - count_traffic(actors)
            if simulation.route is not None:  # those who enter now are not looked at
                movable = (actors["status"] == ACTIVE) & (actors["kind"] > EGO) & (actors["kind"] < PEDESTRIAN)
                movable = np.flatnonzero(movable & ~actors["drives_on"])  # those are other programs'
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
        index, speed = first_clear_spawn(
            roads, simulation.world, points, offered, body.length, body.max_speed, body.kind == "cyclist"
        )
        if index < 0:
            return None
        pose = pose_on(simulation.road_map, points[index], speed)
        return Enter(simulation.tick, actor, body, pose, self._sampler.style(actor), reason)
