"""Traffic signals in OpenSCENARIO: their states as text, the controllers that cycle them, and the map's lights."""

import math
from typing import NamedTuple

from hdsim.errors import suggest
from hdsim.roads.road_map import RoadMap
from hdsim_scenarios.openscenario.document import TOLERANCE, Node

NEAR = 30.0  # m from ScenarioRunner's `pos=X,Y`, within which a light's stop line has to be

_COLOURS = {"red": "red", "yellow": "amber", "amber": "amber", "green": "green"}
_LAMPS = {1: ("red",), 2: ("red", "green"), 3: ("red", "amber", "green")}  # by their number, if the type is silent
_LAMP_STATES = ("on", "off", "flashing", "true", "false", "")


class Setting(NamedTuple):
    signal: str
    state: str
    light: int | None  # the map's, if the signal is one that governs traffic
    colour: str  # of that light


class _Phase(NamedTuple):
    name: str
    duration: float
    settings: list[Setting]


class _Controller:
    def __init__(self, phases: list[_Phase]) -> None:
        self.phases, self.cycle = phases, sum(each.duration for each in phases)
        self.began = 0.0  # s at which its first phase began
        self.phase: _Phase | None = None

    def phase_at(self, t: float) -> _Phase:
        into = (t - self.began + TOLERANCE) % self.cycle if 0.0 < self.cycle < math.inf else t - self.began + TOLERANCE
        for phase in self.phases:
            if (into := into - phase.duration) < 0.0:
                break
        return phase


class Signals:
    def __init__(self, network: Node, road_map: RoadMap) -> None:
        self._road_map = road_map
        self.states: dict[str, str] = {}
        self.set_by_the_file: set[str] = set()
        self.changes: list[Setting] = []  # that have yet to be passed on to the world
        self.controllers: dict[str, _Controller] = {}
        nodes = group.children("TrafficSignalController") if (group := network.optional("TrafficSignals")) else []
        for node in nodes:
            phases = [
                _Phase(
                    each.text("name"),
                    math.inf if each.text("duration").lower() == "inf" else each.amount("duration"),
                    [self.setting(state, "trafficSignalId") for state in each.children("TrafficSignalState")],
                )
                for each in node.children("Phase")
            ]
            if not phases:
                raise node.error("has no <Phase>")
            self.controllers[node.text("name")] = _Controller(phases)
        for node in nodes:
            leader = self.controller(node, "reference").began if node.text("reference", "") else 0.0
            self.controllers[node.text("name")].began = leader + node.amount("delay", 0.0)

    def controller(self, node: Node, attribute: str = "trafficSignalControllerRef") -> _Controller:
        if (name := node.text(attribute)) not in self.controllers:
            raise node.error(
                f"names the controller {name!r:.60}, which is not there. {suggest(name, self.controllers)}"
            )
        return self.controllers[name]

    def phase(self, node: Node) -> tuple[_Controller, _Phase]:
        controller = self.controller(node)
        phases = {each.name: each for each in controller.phases}
        return controller, phases[node.word("phase", phases)]

    def signal(self, node: Node, attribute: str) -> str:
        """A signal's id in the map. ScenarioRunner writes `id=7`, or `pos=X,Y` in its own coordinates."""
        name, road_map = node.text(attribute).removeprefix("id="), self._road_map
        if name.startswith("pos="):
            try:
                x, y = map(float, name[4:].split(","))
            except ValueError:
                raise node.error(f"has {name!r:.60}, where pos=X,Y is expected") from None
            lights = road_map.roads.signals
            away = [math.hypot(each["x"] - x, each["y"] + y) for each in lights]
            name = road_map.signal_ids[away.index(min(away))] if min(away, default=NEAR) < NEAR else name
        if not any(each.id == name for road in road_map.network.roads.values() for each in road.signals):
            raise node.error(f"names the signal {name!r:.60}, which the map '{road_map.name}' lacks")
        return name

    def setting(self, node: Node, attribute: str) -> Setting:
        signal, state, ids = self.signal(node, attribute), normalised(node.text("state")), self._road_map.signal_ids
        self.set_by_the_file.add(signal)
        if signal not in ids:
            return Setting(signal, state, None, "")
        if state in _COLOURS:
            return Setting(signal, state, ids.index(signal), _COLOURS[state])
        shown, roads = state.split(";"), self._road_map.network.roads.values()
        typed = (each.lamps for road in roads for each in road.signals if each.id == signal)
        lamps = next((each for each in typed if each and len(each) == len(shown)), _LAMPS.get(len(shown), ()))
        lit = [colour for colour, lamp in zip(lamps, shown, strict=False) if lamp in ("on", "true")]
        dark = [colour for colour in ("green", "red") if lamps and colour not in lamps]  # what it has no lamp for
        if not (set(shown) <= set(_LAMP_STATES) and (lit or dark)):
            raise node.unsupported(f" with the state {state!r:.60}: a light is red, amber or green")
        return Setting(signal, state, ids.index(signal), (lit or dark)[0])

    def show(self, setting: Setting) -> None:
        self.states[setting.signal] = setting.state
        self.changes += [setting] * (setting.light is not None)

    def go_to(self, controller: _Controller, phase: _Phase, t: float) -> None:
        controller.began = t - sum(each.duration for each in controller.phases[: controller.phases.index(phase)])
        self.step(t)

    def step(self, t: float) -> None:
        for controller in self.controllers.values():
            if (phase := controller.phase_at(t)) is not controller.phase:
                controller.phase = phase
                for setting in phase.settings:
                    self.show(setting)


def normalised(state: str) -> str:
    return "".join(state.lower().split())
