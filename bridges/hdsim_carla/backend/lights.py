"""Matches CARLA's traffic lights to the map's signals, and keeps their states in step."""

from typing import Any

import numpy as np

from hdsim.engine.embedded import EmbeddedBackend
from hdsim.engine.weather import WEATHER
from hdsim.jit import Ints
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import AMBER, GREEN, RED

REACH = 12.0  # m from a stop line to the middle of its light's trigger volume


def traffic_lights(world: Any) -> list[Any]:
    return list(world.get_actors().filter("traffic.traffic_light*"))


def _match(road_map: RoadMap, actors: list[Any]) -> list[Any | None]:
    """For each signal: the light with its OpenDRIVE id, else a spare one whose trigger volume lies at its line."""
    by_id = {actor.get_opendrive_id(): actor for actor in actors}
    matched = [by_id.get(name) for name in road_map.signal_ids]
    spare = [actor for actor in actors if actor.get_opendrive_id() not in road_map.signal_ids]
    centres = [actor.get_transform().transform(actor.trigger_volume.location) for actor in spare]
    for number, signal in enumerate(road_map.roads.signals):
        if matched[number] is None and spare:
            distances = [np.hypot(centre.x - signal["x"], -centre.y - signal["y"]) for centre in centres]
            matched[number] = spare[int(np.argmin(distances))] if min(distances) < REACH else None
    return matched


class TrafficLightSync:
    """States are read from CARLA until an episode sets or shifts a light. From then on CARLA follows our programme.

    A signal for which CARLA has no light always follows our programme.
    """

    def __init__(self, carla: Any, world: Any, road_map: RoadMap, dt: float) -> None:
        self._world, self._actors = world, _match(road_map, traffic_lights(world))
        self._numbers = np.flatnonzero([actor is not None for actor in self._actors])
        self._matched = [actor for actor in self._actors if actor is not None]
        self.unmatched = len(self._actors) - len(self._matched)
        self._programme = EmbeddedBackend(road_map.roads, 1, dt, 0, WEATHER["clear"], 1.0)
        self.overriding = False
        self._sent = np.full(len(self._actors), -1, np.int32)
        states = carla.TrafficLightState
        self._theirs = {GREEN: states.Green, AMBER: states.Yellow, RED: states.Red}
        self._ours = {theirs: ours for ours, theirs in self._theirs.items()}

    def programme(self, tick: int) -> EmbeddedBackend:
        """An empty world in which the map's own programme has run up to `tick`."""
        while self._programme.clock.tick < tick:
            self._programme.advance()
            self._programme.take_events()
        return self._programme

    def override(self) -> None:
        if not self.overriding:
            self.overriding = True
            self._world.freeze_all_traffic_lights(True)

    def states(self, tick: int) -> Ints:
        """Each signal's state. A light that is off counts as green: drivers then go by the junction's priorities."""
        programme = self.programme(tick) if self.overriding or self.unmatched else self._programme
        states = programme.world.lights["state"].copy()
        if self.overriding:
            for number in np.flatnonzero(states != self._sent).tolist():
                if (actor := self._actors[number]) is not None:
                    actor.set_state(self._theirs[states[number]])
            self._sent = states
        else:
            states[self._numbers] = [self._ours.get(actor.state, GREEN) for actor in self._matched]
        return states
