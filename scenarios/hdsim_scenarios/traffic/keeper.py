"""Keeping the number of vehicles up, and keeping them where the stack is going."""

from collections.abc import Iterator

import numpy as np

from hdsim import dice
from hdsim.engine.kinds import EGO, PEDESTRIAN
from hdsim.engine.state import ACTIVE, LEAVE
from hdsim.jit import Table
from hdsim_scenarios.cockpit import EGO_ID
from hdsim_scenarios.hooks import NEVER, Hook
from hdsim_scenarios.settings import EpisodeSettings
from hdsim_scenarios.simulation import Simulation
from hdsim_scenarios.timeline import Enter, Leave
from hdsim_scenarios.traffic.cast import FIRST_PARKED_ID, Cast
from hdsim_scenarios.traffic.room import entry_speed
from hdsim_scenarios.traffic.spots import pose_on, spots_of, suits

REVIEW_SECONDS = 1.0
RETRY_SECONDS = 0.2  # while vehicles are missing
TRIES = 24  # spots for each entry
LEAST_SIGHT = 100.0  # m; nobody comes or goes nearer to the stack than this, or than its sensors reach,
SIGHT_MARGIN = 15.0  # and this much more
ENTRY_BELT = 70.0  # m beyond that, in which vehicles enter by preference
MEETING_POINT = 130  # m down the route, around which they do
LEFT_BEHIND = 140.0  # m from there


def stack_sight(settings: EpisodeSettings) -> float:
    return max(settings.sensors.range, LEAST_SIGHT) + SIGHT_MARGIN


class Keeper(Hook):
    def __init__(self, simulation: Simulation) -> None:
        self._cast, self._spots = Cast(simulation.settings), spots_of(simulation.road_map)
        self._sources = np.flatnonzero(self._spots["source"])
        self._sight = stack_sight(simulation.settings)
        self._next_id = max((actor for actor in simulation.styles if actor < FIRST_PARKED_ID), default=EGO_ID) + 1
        self._due = 1

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        if len(events) and (events["kind"] == LEAVE).any():
            self._due = simulation.tick
        return False

    def before(self, simulation: Simulation) -> int:
        if simulation.tick >= self._due:
            actors, dt = simulation.world.actors, simulation.settings.dt
            vehicles = (actors["status"] > 0) & (actors["kind"] > EGO) & (actors["kind"] < PEDESTRIAN)
            missing = simulation.settings.vehicles - int(vehicles.sum())
            while missing > 0 and (entry := self._find_entry(simulation, "replacement")):
                self._admit(simulation, entry)
                missing -= 1
            if simulation.route is not None:
                self._recycle(simulation, actors[vehicles & (actors["status"] == ACTIVE)])
            wait = RETRY_SECONDS if missing > 0 else REVIEW_SECONDS if simulation.route else None
            self._due = simulation.tick + max(round(wait / dt), 1) if wait else NEVER
        return self._due

    def _admit(self, simulation: Simulation, entry: Enter) -> None:
        simulation.apply(entry)
        self._next_id += 1

    def _distances(self, simulation: Simulation, things: Table) -> tuple[Table, Table]:
        """From the stack, and from the meeting point."""
        assert simulation.route is not None
        ego, points = simulation.backend.actor(EGO_ID), simulation.route.points
        x, y, _ = points[min(simulation.referee.verdict[0]["passed"] + MEETING_POINT, len(points) - 1)]
        return np.hypot(things["x"] - ego["x"], things["y"] - ego["y"]), np.hypot(things["x"] - x, things["y"] - y)

    def _recycle(self, simulation: Simulation, vehicles: Table) -> None:
        from_ego, from_meeting = self._distances(simulation, vehicles)
        useless = (from_ego > self._sight) & (from_meeting > LEFT_BEHIND)
        for actor, distance in zip(vehicles["id"][useless].tolist(), from_meeting[useless], strict=True):
            entry = self._find_entry(simulation, "near_the_stack", min(distance - 40.0, LEFT_BEHIND - 20.0))
            if entry is None:
                return
            simulation.apply(Leave(simulation.tick, actor, "far_from_the_stack"))
            self._admit(simulation, entry)

    def _candidates(self, simulation: Simulation, within: float) -> Iterator[int]:
        first_roll = simulation.tick * 2 * TRIES
        rolls = (
            dice.roll(simulation.settings.seed, self._next_id, dice.PLACE, first_roll + n) for n in range(2 * TRIES)
        )
        if simulation.route is None:
            if len(self._sources):
                first = int(next(rolls) * len(self._sources))
                yield from np.roll(self._sources, first)[:TRIES].tolist()
            yield from (int(roll * len(self._spots)) for roll in rolls)
            return
        from_ego, from_meeting = self._distances(simulation, self._spots)
        unseen = np.flatnonzero((from_ego > self._sight) & (from_meeting < within))
        if len(unseen):
            remoteness = from_meeting[unseen] + np.maximum(from_ego[unseen] - self._sight - ENTRY_BELT, 0.0)
            weights = np.cumsum(np.exp((remoteness.min() - remoteness) / 60.0))
            yield from (int(unseen[np.searchsorted(weights, roll * weights[-1])]) for roll in rolls)

    def _find_entry(self, simulation: Simulation, reason: str, within: float = np.inf) -> Enter | None:
        actor, road_map = self._next_id, simulation.road_map
        body = self._cast.body(actor)
        for attempt, index in enumerate(self._candidates(simulation, within)):
            if attempt == TRIES + TRIES // 2:
                body = self._cast.car(actor)
            if suits(road_map, self._spots[index], body):
                speed = entry_speed(simulation.roads, simulation.world, self._spots, index, body.length, body.max_speed)
                if speed >= 0.0:
                    pose = pose_on(road_map, self._spots[index], speed)
                    return Enter(simulation.tick, actor, body, pose, self._cast.style(actor), reason)
        return None
