"""`ConcreteScenario`: a regression case, cut out of a failed episode and fixed down to each pose.

For a stack of another speed, the traffic and the lights keep their timeline. Only the stack's start is moved along the
route, until a trial run brings it to the right place at the hazard's onset. So nobody pops up or changes speed for it.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.roads.load import load_map
from hdsim.routes.route import Route
from hdsim.routes.subroute import route_part
from hdsim_drivers.perception.program import Program
from hdsim_scenarios.base import ENTITY_FLAGS, Scenario, refuse_flags, under_flags
from hdsim_scenarios.encounters import is_clear_of
from hdsim_scenarios.evaluators import PassCriteria
from hdsim_scenarios.format.concrete_schema import ConcreteActor, ConcreteFile, Hazard
from hdsim_scenarios.format.serialisation import MapIds, interventions_of, light_from, route_from, steps_of
from hdsim_scenarios.format.yaml_reader import KeyPath, YamlDocument
from hdsim_scenarios.sites.lane_path import LanePath, path_of
from hdsim_sim.ego import ego_body
from hdsim_sim.episode import rehearse
from hdsim_sim.flags import flag_values
from hdsim_sim.hooks import TraceCollector
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter, Intervention, OfLights

CASE_TRAFFIC = "case"
FIXED_FLAGS = ("map", "signals", "vehicles", "traffic", "fleet", "pedestrians", "parked", "seed", "dt", "describe")

_SETTINGS = ("signals", "weather", "duration", "seed", "dt", "rules", "after_collision", "wreck_seconds", "sensors")

REHEARSALS = 4
ON_TIME = 1.5  # m by which the stack may miss its place at the hazard's onset
SAME_SPEED = 0.5  # m/s within which its speed counts as the recorded one
MOVING = 1.0  # m/s above which it counts as moving


@dataclass(frozen=True, eq=False)
class RecordedCase:
    spec: EpisodeSpec  # with no stack. Its route begins before the stack's start, to leave room for a faster one
    start: int  # the point of the route at which the stack starts
    hazard: Hazard

    @property
    def route(self) -> Route:
        assert self.spec.route is not None
        return self.spec.route


class ConcreteScenario(Scenario):
    """A case keeps the vehicle, sensors and weather with which it was found, unless flags override them."""

    passes_on_its_id = True  # to its collision, when that happens again

    def __init__(self, name: str, scenario: ConcreteFile, document: YamlDocument, folder: Path) -> None:
        self.name, self.scenario, self.failure = name, scenario, scenario.hazard.failure
        content = scenario.model_copy(update={"actors": dict(sorted(scenario.actors.items()))})
        # The hash omits defaults, so that a key which a later release adds changes neither it nor a baseline.
        dumped = content.model_dump_json(exclude={"description", "map"}, exclude_defaults=True)
        self.digest = hashlib.sha256(dumped.encode()).hexdigest()
        on_foot = sum(each.kind == "pedestrian" and _walks(each) for each in scenario.actors.values())
        settings = EpisodeSettings(
            **{name: getattr(scenario, name) for name in _SETTINGS},
            map=scenario.map_source(document, folder),
            ego=scenario.vehicle,
            vehicles=len(scenario.actors) - on_foot,
            pedestrians=on_foot,
            traffic=CASE_TRAFFIC,
        )
        ids = MapIds(load_map(settings.map, settings.signals))
        try:
            route = route_from(ids, scenario.route)
        except ValueError as error:
            raise document.error(("route",), f"{error}.") from None
        timeline = _timeline(scenario, document, ids, settings)
        spec = EpisodeSpec(settings, route, timeline, scenario.programs)
        self.recording = RecordedCase(spec, scenario.route.start, scenario.hazard)

    def settings(self, flags: Mapping[str, Any]) -> EpisodeSettings:
        refuse_flags(flags, "does not go with saved cases: each has its own", (*FIXED_FLAGS, "param", *ENTITY_FLAGS))
        return under_flags(flag_values(self.recording.spec.settings), flags)

    def episode(self, settings: EpisodeSettings, quantiles: Sequence[float] | None = None) -> EpisodeSpec:
        hazard = self.scenario.hazard
        about: dict[str, Any] = {"name": self.name, "actors": {"hazard": hazard.actor}}
        if self.passes_on_its_id and re.fullmatch(r"\w{1,60}", hazard.failure):  # results hold no other kind of id
            about["failure"] = {"id": hazard.failure, "other": hazard.actor, "t": hazard.impact or 0.0}
        spec = _synchronised(self.recording, settings)
        return replace(spec, hooks=lambda _: [_HazardDetector(self.scenario)], scenario=about)


class _HazardDetector(PassCriteria):
    """Checks the pass criteria, and also says whether the stack met the case's hazard."""

    def __init__(self, scenario: ConcreteFile) -> None:
        super().__init__(scenario)
        self._hazard = scenario.hazard

    def findings(self, simulation: Simulation, review: Mapping[str, Any]) -> dict[str, Any]:
        met = self.has_met(self._hazard.actor, simulation.settings.dt, since=self._hazard.cue)
        return super().findings(simulation, review) | {"encountered": met}


def _walks(actor: ConcreteActor) -> bool:
    return bool(actor.style or any(action.seat and action.seat.style for action in actor.do))


def _timeline(
    scenario: ConcreteFile, document: YamlDocument, ids: MapIds, settings: EpisodeSettings
) -> tuple[Intervention, ...]:
    """The file's timeline. Each part is applied as it is read: only a simulation knows what map and styles allow."""
    trial = Simulation(ids.road_map, settings, programs=scenario.programs)
    timeline: list[Intervention] = []
    key: KeyPath = ()
    try:
        for number, light in enumerate(scenario.lights):
            key = ("lights", number)
            timeline.append(light_from(ids, light, scenario.dt))
            trial.apply(timeline[-1])
        pose = Pose(*(getattr(scenario.ego, name) for name in Pose._fields))
        timeline.append(Enter(0, EGO_ID, ego_body(scenario.vehicle), pose, None))
        timeline += steps_of(ids, scenario, EGO_ID, scenario.ego.do, Program())
        for number in sorted(scenario.actors):
            key = ("actors", str(number))
            for step, done in enumerate(interventions_of(ids, scenario, number)):
                trial.apply(done)
                timeline.append(done)
                key = ("actors", str(number), "do", step)
    except (InputError, ValueError) as error:
        raise document.error(key, f"{str(error).rstrip('.')}.") from None
    ranks = {
        (round(order.at / scenario.dt), actor): rank
        for order in scenario.order
        for rank, actor in enumerate(order.actors)
    }

    def turn(done: Intervention) -> tuple[int, int]:
        return done.tick, 0 if isinstance(done, OfLights) else ranks.get((done.tick, done.actor), 0)

    return tuple(sorted(timeline, key=turn))


def place_along(route: Route, passed: int, x: float, y: float) -> float:
    """A position on a route: the number of the last point passed, plus the share of the way to the next."""
    passed = min(passed, len(route.points) - 2)
    here, step = route.points[passed, :2], np.diff(route.points[passed : passed + 2, :2], axis=0)[0]
    return passed + float(np.clip(((x, y) - here) @ step / max(step @ step, 1e-9), 0.0, 1.0))


def as_recorded(case: RecordedCase, settings: EpisodeSettings) -> EpisodeSpec:
    return _starting_at(case, settings, case.start, _entries(case)[0])


def _synchronised(case: RecordedCase, settings: EpisodeSettings) -> EpisodeSpec:
    """The episode, with the stack's start moved to meet the hazard on time. A stack as recorded is not moved."""
    hazard, (ego, *others) = case.hazard, _entries(case)
    if (body := ego_body(settings.ego)) != ego.body:
        ego = replace(ego, body=body, pose=ego.pose._replace(speed=min(ego.pose.speed, body.max_speed)))
    start = case.start
    for _ in range(REHEARSALS if hazard.keeps != "nothing" else 0):
        if (reached := _rehearse(case, settings, start, ego)) is None:
            break
        place, speed = reached
        wanted = hazard.cue_place
        if hazard.keeps == "arrival" and hazard.cue_speed > MOVING:
            wanted = hazard.impact_place - (hazard.impact_place - hazard.cue_place) * speed / hazard.cue_speed
        if abs(wanted - place) < ON_TIME and speed > hazard.cue_speed - SAME_SPEED:
            break
        start_speed = ego.pose.speed if speed > hazard.cue_speed - SAME_SPEED else min(ego.pose.speed, speed)
        path = path_of(load_map(settings.map, settings.signals), case.route)
        moved = _moved(case, path, round(start + wanted - place), ego, start_speed, others)
        if moved is None or (moved[0] == start and abs(moved[1].pose.speed - ego.pose.speed) < SAME_SPEED):
            break
        start, ego = moved
    return _starting_at(case, settings, start, ego)


def _entries(case: RecordedCase) -> list[Enter]:
    """The actors' entries, the stack's first."""
    return sorted((done for done in case.spec.timeline or () if isinstance(done, Enter)), key=lambda entry: entry.actor)


def _starting_at(case: RecordedCase, settings: EpisodeSettings, start: int, ego: Enter) -> EpisodeSpec:
    rest = (done for done in case.spec.timeline or () if not (isinstance(done, Enter) and done.actor == EGO_ID))
    road_map = load_map(settings.map, settings.signals)
    route = route_part(road_map, case.route, start, len(case.route.points)) if start else case.route
    return replace(case.spec, settings=settings, route=route, timeline=(ego, *rest))


def _rehearse(case: RecordedCase, settings: EpisodeSettings, start: int, ego: Enter) -> tuple[float, float] | None:
    """The stack's place and speed at the hazard's onset, in a trial run. None if it does not get that far."""
    spec, collector = _starting_at(case, settings, start, ego), TraceCollector(lambda collision: True)
    simulation = rehearse(spec, round(case.hazard.cue / settings.dt), collector)
    if simulation is None or simulation.route is None or collector.ending is not None or simulation.status != "running":
        return None
    actor, passed = simulation.backend.actor(EGO_ID), simulation.route_monitor.progress[0]["passed"]
    return start + place_along(simulation.route, int(passed), actor["x"], actor["y"]), max(float(actor["speed"]), 0.0)


def _moved(
    case: RecordedCase, path: LanePath, wanted: int, ego: Enter, speed: float, others: list[Enter]
) -> tuple[int, Enter] | None:
    """The fair start nearest to `wanted`: clear of everybody, and short of any stop line that lay ahead."""
    lines = path.lines[path.lines > path.s[case.start] + 0.5 * ego.body.length]
    limit = min(lines.min(initial=np.inf) - 0.5 * ego.body.length - 3.0, path.s[int(case.hazard.impact_place)] - 8.0)
    wanted = max(min(wanted, max(path.index_at(limit), case.start)), 0)
    for start in range(wanted, case.start + (1 if wanted < case.start else -1), 1 if wanted < case.start else -1):
        entry = replace(ego, pose=path.pose(start, min(speed, path.safe_speed(start, ego.body.length))))
        if all(is_clear_of(entry, other, case.spec.settings.dt) for other in others if other.tick == 0):
            return start, entry
    return None
