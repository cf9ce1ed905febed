"""A scenario in its exact form: a failure that was cut out of its episode."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hdsim.backend import Pose
from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.roads.load import load_map
from hdsim_scenarios.base import Scenario
from hdsim_scenarios.flags import map_of, refuse_flags, under_flags
from hdsim_scenarios.format.concrete_schema import ConcreteFile
from hdsim_scenarios.format.serialisation import Ids, deeds_of, light_from, route_from
from hdsim_scenarios.format.yaml_reader import KeyPath, YamlDocument
from hdsim_scenarios.pass_criteria import Tracks
from hdsim_scenarios.placement.synchronisation import Recording, timed_for_the_stack
from hdsim_sim.ego import ego_body
from hdsim_sim.flags import flag_values
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter, Intervention

CASE_TRAFFIC = "case"
DECIDED_BY_A_CASE = (
    "map",
    "signals",
    "vehicles",
    "traffic",
    "fleet",
    "pedestrians",
    "parked",
    "seed",
    "dt",
    "describe",
)
MET_CLEARANCE = 8.0  # m
MET_SECONDS = 4.0  # of time to collision, or of post-encroachment time

_SETTINGS = ("signals", "weather", "duration", "seed", "dt", "rules", "wreck_seconds", "sensors")


class ConcreteScenario(Scenario):
    """It keeps the vehicle, sensors and weather with which it was found, but for the flags that are given."""

    def __init__(self, name: str, scenario: ConcreteFile, document: YamlDocument, folder: Path) -> None:
        self.name, self.scenario, self.failure = name, scenario, scenario.hazard.failure
        content = scenario.model_copy(update={"actors": dict(sorted(scenario.actors.items()))})
        # Without defaults, so that a key which a later release adds leaves it, and its baselines, as they are.
        told = content.model_dump_json(exclude={"description", "map"}, exclude_defaults=True)
        self.digest = hashlib.sha256(told.encode()).hexdigest()
        walkers = sum(each.kind == "pedestrian" and _walks(each) for each in scenario.actors.values())
        settings = EpisodeSettings(
            **{name: getattr(scenario, name) for name in _SETTINGS},
            map=map_of(scenario, document, folder),
            ego=scenario.vehicle,
            vehicles=len(scenario.actors) - walkers,
            pedestrians=walkers,
            traffic=CASE_TRAFFIC,
        )
        ids = Ids(load_map(settings.map, settings.signals))
        try:
            route = route_from(ids, scenario.route)
        except ValueError as error:
            raise document.error(("route",), f"{error}.") from None
        programs = {each.style: each.program for each in scenario.styles}
        timeline = _timeline(scenario, document, ids, settings)
        self.recording = Recording(
            EpisodeSpec(settings, route, timeline, programs), scenario.route.start, scenario.hazard
        )

    def settings(self, flags: Mapping[str, Any]) -> EpisodeSettings:
        refuse_flags(flags, DECIDED_BY_A_CASE, "saved cases: each has its own")
        return under_flags(flag_values(self.recording.spec.settings), flags)

    def episode(self, settings: EpisodeSettings, quantiles: Sequence[float] | None = None) -> EpisodeSpec:
        about = {"name": self.name, "actors": {"hazard": self.scenario.hazard.actor}}
        return replace(
            timed_for_the_stack(self.recording, settings), hooks=lambda _: [_Met(self.scenario)], scenario=about
        )


class _Met(Tracks):
    def __init__(self, scenario: ConcreteFile) -> None:
        super().__init__(scenario)
        self._hazard = scenario.hazard

    def findings(self, simulation: Simulation, review: Mapping[str, Any]) -> dict[str, Any]:
        found = self.margins(self._hazard.actor, simulation.settings.dt, since=self._hazard.cue)
        met = found.clearance < MET_CLEARANCE or min(found.ttc, math.fabs(found.pet)) < MET_SECONDS
        return super().findings(simulation, review) | {"encountered": met}


def _walks(actor: Any) -> bool:
    return bool(actor.style or any(action.seat and action.seat.style for action in actor.do))


def _timeline(
    scenario: ConcreteFile, document: YamlDocument, ids: Ids, settings: EpisodeSettings
) -> tuple[Intervention, ...]:
    """Each part is tried out as it is read, since only the simulation knows what the map and the styles allow."""
    programs = {each.style: each.program for each in scenario.styles}
    trial = Simulation(ids.road_map, settings, programs=programs)
    timeline: list[Intervention] = []
    key: KeyPath = ()
    try:
        for number, light in enumerate(scenario.lights):
            key = ("lights", number)
            timeline.append(light_from(ids, light, scenario.dt))
            trial.apply(timeline[-1])
        timeline.append(Enter(0, EGO_ID, ego_body(scenario.vehicle), Pose(**dict(scenario.ego)), None))
        for number, actor in sorted(scenario.actors.items()):
            key = ("actors", str(number))
            for step, done in enumerate(deeds_of(ids, number, actor, scenario.seed, scenario.dt, programs)):
                trial.apply(done)
                timeline.append(done)
                key = ("actors", str(number), "do", step)
    except (InputError, ValueError) as error:
        raise document.error(key, f"{str(error).rstrip('.')}.") from None
    return tuple(sorted(timeline, key=lambda done: done.tick))
