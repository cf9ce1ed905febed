"""Matches CARLA's traffic lights to the map's signals, and keeps their states in step."""

from collections import defaultdict
from typing import Any

import numpy as np

from hdsim.engine.embedded import EmbeddedBackend
from hdsim.engine.weather import WEATHER
from hdsim.jit import Floats, Ints
from hdsim.roads.load import map_from_text
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import AMBER, GREEN, RED, positions
from hdsim_carla.level import file_id

REACH = 12.0  # m from a stop line to the middle of its light's trigger volume


def traffic_lights(world: Any) -> list[Any]:
    return list(world.get_actors().filter("traffic.traffic_light*"))


def is_readable(light: Any) -> bool:
    """CARLA sends only zeros for a light without a controller. They read as red, whatever it shows."""
    return bool(light.get_opendrive_id() or light.get_green_time() or light.get_yellow_time() or light.get_red_time())


def heads_of(road_map: RoadMap, lights: list[Any]) -> list[list[Any]]:
    """For each signal: the light with its OpenDRIVE id, and then the others whose trigger volumes lie at its line."""
    names, ids = [file_id(name) for name in road_map.signal_ids], [light.get_opendrive_id() for light in lights]
    by_id, taken = dict(zip(ids, lights, strict=True)), {*names, *map(file_id, road_map.unlit)}
    heads = [[by_id[name]] if name in by_id else [] for name in names]
    if not heads or taken.issuperset(ids):
        return heads
    network = road_map.network
    not_for_cars = {each.id for road in network.roads.values() for each in road.signals if each.meaning != "light"}
    controller_of = {signal: controller.id for controller in network.controllers for signal in controller.signals}
    controllers = np.array([controller_of.get(name, "") for name in names])
    for name, light in zip(ids, lights, strict=True):
        if name in taken or name in not_for_cars:
            continue
        centre = light.get_transform().transform(light.trigger_volume.location)
        distances = np.abs(positions(road_map.roads.signals) - complex(centre.x, -centre.y))
        if (siblings := np.flatnonzero(controllers == controller_of.get(name, "?"))).size:
            heads[siblings[distances[siblings].argmin()]].append(light)
        elif distances.min() < REACH:
            heads[distances.argmin()].append(light)
    return [sorted(found, key=lambda light: not is_readable(light)) for found in heads]


def with_lights(road_map: RoadMap, signals: str, lights: list[Any]) -> RoadMap:
    """The map without the signals that none of `lights` shows. Nobody could see those, or keep them in step."""
    unlit = tuple(
        name for name, heads in zip(road_map.signal_ids, heads_of(road_map, lights), strict=True) if not heads
    )
    return map_from_text(road_map.opendrive, road_map.name, signals, unlit) if unlit else road_map


class TrafficLightSync:
    """States are read from CARLA until `override`. From then on CARLA follows our programme.

    States can be read only if `all_readable`.
    """

    def __init__(self, carla: Any, world: Any, road_map: RoadMap, dt: float) -> None:
        self._world, self.heads = world, heads_of(road_map, traffic_lights(world))
        self.unmatched = sum(not heads for heads in self.heads)  # drivers obey these, though no camera sees them
        self.all_readable = all(heads and is_readable(heads[0]) for heads in self.heads)
        self._programme = EmbeddedBackend(road_map.roads, 1, dt, 0, WEATHER["clear"], 1.0)
        self.overriding = False
        self._states, self._until = np.full(len(self.heads), -1, np.int32), np.zeros(len(self.heads))
        states = carla.TrafficLightState
        self._theirs = {GREEN: states.Green, AMBER: states.Yellow, RED: states.Red}
        self._ours = {theirs: ours for ours, theirs in self._theirs.items()}
        phases = defaultdict[int, dict[float, int]](dict)  # by junction, a signal of each phase
        for number, signal in enumerate(road_map.roads.signals):
            phases[int(signal["junction"])].setdefault(signal["green_start"], number)
        self._rivals = [
            [other for start, other in phases[junction].items() if junction >= 0 and start != own]
            for junction, own in road_map.roads.signals[["junction", "green_start"]].tolist()
        ]

    def programme(self, tick: int) -> EmbeddedBackend:
        """An empty world in which the map's own programme has run up to `tick`."""
        while self._programme.clock.tick < tick:
            self._programme.advance()
            self._programme.take_events()
        return self._programme

    def override(self) -> None:
        if not self.overriding:
            self.overriding, self._states = True, np.full_like(self._states, -1)
            self._world.freeze_all_traffic_lights(True)

    def states(self, tick: int) -> tuple[Ints, Floats]:
        """Each signal's state, and when it is due to end. A light that is off counts as green."""
        if self.overriding:
            lights = self.programme(tick).world.lights
            states, self._until = lights["state"].copy(), lights["until"].copy()
            for number in np.flatnonzero(states != self._states).tolist():
                for head in self.heads[number]:
                    head.set_state(self._theirs[states[number]])
        else:
            states = np.array([self._ours.get(heads[0].state, GREEN) for heads in self.heads], np.int32)
            for number in np.flatnonzero(states != self._states).tolist():
                self._until[number] = tick * self._programme.clock.dt + self._time_left(number, states)
        self._states = states
        return states, self._until

    def _time_left(self, number: int, states: Ints) -> float:
        """By CARLA's times. A junction's phases take turns, and each ends with a time in which all are red."""
        if states[number] != RED:
            return self._stages_left(number, states)[0]
        rivals = self._rivals[number]
        if self._states[number] < 0:  # its place in the cycle is not known, so it may be the next to go
            return max((sum(self._stages_left(each, states)) for each in rivals if states[each] != RED), default=0.0)
        return self._times(number)[RED] + sum(sum(self._times(each)) for each in rivals)

    def _times(self, number: int) -> list[float]:
        """Seconds of green, amber and red."""
        light = self.heads[number][0]
        return [light.get_green_time(), light.get_yellow_time(), light.get_red_time()]

    def _stages_left(self, number: int, states: Ints) -> list[float]:
        present, *later = self._times(number)[states[number] :]
        return [max(present - self.heads[number][0].get_elapsed_time(), 0.0), *later]
