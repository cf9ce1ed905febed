"""Reads and sets traffic lights from a Scenic program, by the functions of Scenic's CARLA model."""

from typing import Any

import numpy as np
from scenic.syntax.veneer import simulation as running

from hdsim.errors import suggest
from hdsim.roads.tables import AMBER, GREEN, LIGHT, LIGHT_NAMES, RED
from hdsim_scenarios.scenic.actor_adapter import ActorAdapter
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import SetLight, ShiftLights

__all__ = [
    "freezeTrafficLights",
    "getClosestTrafficLightStatus",
    "getTrafficLightStatus",
    "setAllIntersectionTrafficLightsStatus",
    "setClosestTrafficLightStatus",
    "setTrafficLightStatus",
    "unfreezeTrafficLights",
    "withinDistanceToRedYellowTrafficLight",
    "withinDistanceToTrafficLight",
]

COLOURS = {"green": GREEN, "yellow": AMBER, "red": RED}
NO_LIGHT = "None"
FOR_GOOD = 1e9  # s for which a frozen light holds its state


def state_named(colour: str) -> int:
    if (name := str(colour).lower().replace("amber", "yellow")) not in COLOURS:
        raise ValueError(f"a light cannot be '{colour}'. {suggest(name, COLOURS)}")
    return COLOURS[name]


class Lights:
    """Lights are rows of `Roads.signals`. Whatever a step asks of one light becomes at most one intervention."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._roads, self._states = simulation, simulation.roads, simulation.world.lights
        self._frozen = False
        self._asked: dict[int, int] = {}

    def ahead_of(self, adapter: ActorAdapter, distance: float) -> list[int]:
        """The lights of the first stop line within `distance`, the one for going straight on first."""
        state, lanes = adapter.state, self._roads.lanes
        if state is None or state["lane"] < 0:
            return []
        ways, start = [int(state["lane"])], -float(state["s"])
        while ways and start <= distance:
            lit = [lane for lane in lanes[ways] if lane["control"] == LIGHT and start + lane["stop_s"] >= 0.0]
            if lit:
                return list(dict.fromkeys(int(lane["signal"]) for lane in lit if start + lane["stop_s"] <= distance))
            ways, start = self._roads.successors(ways[0]), start + float(lanes["length"][ways[0]])
        return []

    def of_signal(self, signal: Any) -> list[int]:
        if not signal.isTrafficLight:
            raise ValueError(f"the signal {signal.openDriveID} is not a traffic light")
        ids = self._simulation.road_map.signal_ids
        return [light for light, name in enumerate(ids) if name == str(signal.openDriveID)]

    def of_intersection(self, intersection: Any) -> list[int]:
        ids, name = self._simulation.road_map.junction_ids, str(intersection.id)
        return np.flatnonzero(self._roads.signals["junction"] == ids.index(name)).tolist() if name in ids else []

    def _state(self, light: int) -> int:
        return self._asked.get(light, int(self._states["state"][light]))

    def colour(self, lights: list[int]) -> str:
        return list(COLOURS)[self._state(lights[0])] if lights else NO_LIGHT

    def show(self, lights: list[int], colour: str) -> None:
        self._asked |= dict.fromkeys(lights, state_named(colour))

    def freeze(self) -> None:
        if not self._frozen:
            self._frozen, self._asked = True, {light: self._state(light) for light in range(len(self._states))}

    def unfreeze(self) -> None:
        if self._frozen:
            self._frozen, self._asked = False, {}
            self._simulation.apply(ShiftLights(self._simulation.tick, 0.0))

    def send(self) -> None:
        """Apply this step's requests. Unless lights are frozen, a set light holds for its colour's usual time."""
        tick, dt = self._simulation.tick, self._simulation.settings.dt
        for light, state in self._asked.items():
            now, signal = self._states[light], self._roads.signals[light]
            if now["state"] != state or now["until"] < (FOR_GOOD / 2 if self._frozen else (tick + 2) * dt):
                usual = signal["green"], signal["amber"], signal["cycle"] - signal["green"] - signal["amber"]
                seconds = FOR_GOOD if self._frozen else max(round(float(usual[state]), 3), 1.0)
                self._simulation.apply(SetLight(tick, light, LIGHT_NAMES[state], seconds))
        self._asked = {}


def _lights() -> Lights:
    return running().lights


def freezeTrafficLights() -> None:
    _lights().freeze()


def unfreezeTrafficLights() -> None:
    _lights().unfreeze()


def getTrafficLightStatus(signal: Any) -> str:
    return _lights().colour(_lights().of_signal(signal))


def setTrafficLightStatus(signal: Any, color: str) -> None:
    _lights().show(_lights().of_signal(signal), color)


def setAllIntersectionTrafficLightsStatus(intersection: Any, color: str) -> None:
    _lights().show(_lights().of_intersection(intersection), color)


def getClosestTrafficLightStatus(vehicle: Any, distance: float = 100.0) -> str:
    return _lights().colour(_lights().ahead_of(vehicle.adapter, distance))


def setClosestTrafficLightStatus(vehicle: Any, color: str, distance: float = 100.0) -> None:
    _lights().show(_lights().ahead_of(vehicle.adapter, distance), color)


def withinDistanceToTrafficLight(vehicle: Any, thresholdDistance: float) -> bool:
    return getClosestTrafficLightStatus(vehicle, thresholdDistance) != NO_LIGHT


def withinDistanceToRedYellowTrafficLight(vehicle: Any, thresholdDistance: float) -> bool:
    return getClosestTrafficLightStatus(vehicle, thresholdDistance) in ("red", "yellow")
