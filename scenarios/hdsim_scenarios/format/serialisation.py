"""Converts a timeline and its route to the keys of a concrete scenario's file, and back.

A step's key is the name under which timelines store its intervention, and its value holds that intervention's fields.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import Body, draw_body
from hdsim.engine.kinds import EGO_ID
from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route
from hdsim.routes.subroute import route_part
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.library import STYLES, at_severity, library_program
from hdsim_scenarios.format.concrete_schema import ConcreteFile, ConcreteRoute, DriverFields, Light
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import STORED_NAMES, AssignDriver, Choose, Enter, Intervention, Revise, SetLight, ShiftLights

STRAYING = 0.05  # m by which a simplified route may stray from the true one
DIGITS = 3
ABOUT_A_LANE = ("gap", "amber")

_KINDS = {key: kind for kind, key in STORED_NAMES.items()}
# The field that is a step's value.
_MAIN_FIELD = {"lapse": "duration", "leave": "reason", "deliberate": "on", "revise": "program", "follow": "poses"}
_NOT_WRITTEN = ("tick", "actor", "details", "log_density")


class MapIds:
    """Converts between the ids of a map's lanes and lights, which a file holds, and their numbers."""

    def __init__(self, road_map: RoadMap) -> None:
        self.road_map = road_map
        self._lanes = {name: number for number, name in enumerate(road_map.lane_ids)}

    def lane(self, name: str) -> int:
        if name not in self._lanes:
            raise ValueError(f"the map '{self.road_map.name}' has no lane {name!r:.60}")
        return self._lanes[name]

    def light(self, name: str) -> int:
        if name not in self.road_map.signal_ids:
            raise ValueError(f"the map '{self.road_map.name}' has no light {name!r:.60}")
        return self.road_map.signal_ids.index(name)

    def numbered(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields of a part of a file, as an intervention takes them."""
        if "way" in fields:
            fields["way"] = tuple(map(self.lane, fields["way"]))
        if isinstance(fields.get("subject"), str):
            fields["subject"] = self.lane(fields["subject"])
        return fields

    def named(self, done: Intervention) -> dict[str, Any]:
        """The fields of an intervention, as a file holds them."""
        fields = {name: value for name, value in vars(done).items() if name not in _NOT_WRITTEN}
        if isinstance(done, Enter | AssignDriver):
            fields["way"] = [self.road_map.lane_ids[lane] for lane in done.way]
        elif isinstance(done, SetLight):
            fields["signal"] = self.road_map.signal_ids[done.signal]
        elif isinstance(done, Choose) and done.about in ABOUT_A_LANE and done.subject >= 0:
            fields["subject"] = self.road_map.lane_ids[done.subject]
        return fields


def serialise(road_map: RoadMap, spec: EpisodeSpec, route: Route, start: int, rounded: bool) -> dict[str, Any]:
    """The keys `ego`, `actors`, `lights`, `styles` and `route`. Unless `rounded`, they lose nothing."""

    def number(value: float, digits: int = DIGITS) -> float:
        return round(float(value), digits) if rounded else float(value)

    actors: dict[int, dict[str, Any]] = {}
    programs: dict[int, Program] = {}  # each driver's latest perception program
    content: dict[str, Any] = {"actors": actors, "lights": []}
    ids = MapIds(road_map)
    for done in spec.timeline or ():
        at, fields = round(done.tick * spec.settings.dt, 6), ids.named(done)
        if isinstance(done, SetLight | ShiftLights):
            content["lights"].append({"at": at, **(fields if isinstance(done, SetLight) else {"shift": done.seconds})})
        elif isinstance(done, Enter):
            pose = {name: number(value, DIGITS + (name == "heading")) for name, value in done.pose._asdict().items()}
            if done.actor == EGO_ID:
                content["ego"] = pose
                continue
            kind, *sizes = done.body
            is_usual = done.body == _usual_body(kind, spec.settings.seed, done.actor)
            body = None if is_usual else dict(zip(Body._fields[1:], sizes, strict=True))
            driver = {name: fields[name] for name in DriverFields.model_fields} | {"severity": number(done.severity)}
            actors[done.actor] = driver | {"kind": kind, "enters": at, "pose": pose, "body": body, "do": []}
        elif done.actor in actors:
            actors[done.actor]["do"].append({"at": at, **_step(done, fields, programs.get(done.actor))})
        if isinstance(done, Enter | AssignDriver) and done.style:
            programs[done.actor] = _program_of(done.style, done.severity, spec.programs)
        elif isinstance(done, Revise):
            programs[done.actor] = done.program
    content["styles"] = [
        {"style": style, "program": program}
        for style, program in spec.programs.items()
        if style not in STYLES or program != library_program(style)
    ]
    points = [
        (point, *(number(each, 2) for each in route.points[point]), road_map.lane_ids[route.point_lanes[point]])
        for point in (_corners(route) if rounded else range(len(route.points)))
    ]
    lanes = [road_map.lane_ids[lane] for lane in route.lanes]
    test = {"speed": route.speed, "is_path": route.is_path}
    return content | {"route": {"id": route.id, "lanes": lanes, "start": start, "points": points, **test}}


def _program_of(style: str, severity: float, written: Mapping[str, Program]) -> Program:
    return at_severity(written.get(style) or library_program(style), severity)


def _usual_body(kind: str, seed: int, actor: int) -> Body:
    return draw_body("car" if kind == "obstacle" else kind, seed, actor)._replace(kind=kind)


def _step(done: Intervention, fields: dict[str, Any], before: Program | None) -> dict[str, Any]:
    key = STORED_NAMES[type(done)]
    if isinstance(done, Revise):
        return {key: {name: value for name, value in done.program if before is None or value != getattr(before, name)}}
    return {key: fields.pop(_MAIN_FIELD[key]), **fields} if key in _MAIN_FIELD else {key: fields}


def _corners(route: Route) -> list[int]:
    """The points at which the lane changes, and those that the Douglas-Peucker rule keeps between them."""
    kept = {0, len(route.points) - 1, *(np.flatnonzero(np.diff(route.point_lanes)) + 1).tolist()}
    spans = list(pairwise(sorted(kept)))
    while spans:
        first, last = spans.pop()
        points = route.points[first : last + 1]
        strays = np.linalg.norm(points - np.linspace(points[0], points[-1], len(points)), axis=1)
        if strays.max() > STRAYING:
            kept.add(corner := first + int(strays.argmax()))
            spans += [(first, corner), (corner, last)]
    return sorted(kept)


def route_from(ids: MapIds, route: ConcreteRoute) -> Route:
    numbers, *axes = np.array([point[:4] for point in route.points]).T
    lanes = np.array([ids.lane(point[4]) for point in route.points], np.int32)
    every = np.arange(numbers[-1] + 1)
    points = np.column_stack([np.interp(every, numbers, axis) for axis in axes])
    point_lanes = lanes[np.searchsorted(numbers, every, "right") - 1]
    whole = Route(route.id, np.array(list(map(ids.lane, route.lanes)), np.int32), 0.0, 0.0, points, point_lanes, 0.0)
    return route_part(ids.road_map, replace(whole, speed=route.speed, is_path=route.is_path), 0, len(points))


def light_from(ids: MapIds, light: Light, dt: float) -> Intervention:
    tick = round(light.at / dt)
    if light.signal is None:
        return ShiftLights(tick, light.shift)
    return SetLight(tick, ids.light(light.signal), light.state, light.seconds)


def interventions_of(ids: MapIds, scenario: ConcreteFile, number: int) -> Iterator[Intervention]:
    """An actor's entry, then one intervention for each of its steps."""
    actor, dt = scenario.actors[number], scenario.dt
    body = Body(actor.kind, **dict(actor.body)) if actor.body else _usual_body(actor.kind, scenario.seed, number)
    driver = ids.numbered({name: getattr(actor, name) for name in DriverFields.model_fields})
    yield Enter(round(actor.enters / dt), number, body, Pose(**dict(actor.pose)), **driver)
    program = _program_of(actor.style, actor.severity, scenario.programs) if actor.style else Program()
    for action in actor.do:
        key, value = action.key, getattr(action, action.key)
        if action.seat and action.seat.style:
            program = _program_of(action.seat.style, action.seat.severity, scenario.programs)
        if key == "revise":
            value = program = program.model_copy(update={name: getattr(value, name) for name in value.model_fields_set})
        fields = {_MAIN_FIELD[key]: value} if key in _MAIN_FIELD else ids.numbered(dict(value))
        fields |= {"strength": action.strength} if key == "lapse" else {}
        yield _KINDS[key](round(action.at / dt), number, **fields)
