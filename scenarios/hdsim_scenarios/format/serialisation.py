"""Converts a timeline and its route to the keys of a concrete scenario's file, and back.

A step's key is the name under which timelines store its intervention, and its value holds that intervention's fields.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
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
from hdsim_scenarios.format.concrete_schema import EGO_STEPS, Action, ConcreteFile, ConcreteRoute, DriverFields, Light
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import (
    STORED_NAMES,
    AssignDriver,
    Choose,
    Enter,
    Intervention,
    Leave,
    Revise,
    SetLight,
    ShiftLights,
)

DIGITS = 3
BEYOND = 5.0  # m past either end of its first lane, at which a route may still start
ABOUT_A_LANE = ("gap", "amber")

_KINDS = {key: kind for kind, key in STORED_NAMES.items()}
# The field that is a step's value.
_MAIN_FIELD = {
    "lapse": "duration",
    "leave": "reason",
    "deliberate": "on",
    "revise": "program",
    "follow": "poses",
    "alarm": "hand_over",
}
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
    """The keys `ego`, `actors`, `order`, `lights`, `styles` and `route`.

    Unless `rounded`, they lose nothing. A route's points are never rounded, since a planner may differentiate them.
    """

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
                content["ego"] = pose | {"do": []}
                continue
            kind, *sizes = done.body
            is_usual = done.body == _usual_body(kind, spec.settings.seed, done.actor)
            body = None if is_usual else dict(zip(Body._fields[1:], sizes, strict=True))
            driver = {name: fields[name] for name in DriverFields.model_fields} | {"severity": number(done.severity)}
            actors[done.actor] = driver | {"kind": kind, "enters": at, "pose": pose, "body": body, "do": []}
        elif done.actor == EGO_ID and STORED_NAMES[type(done)] in EGO_STEPS:
            content["ego"]["do"].append({"at": at, **_step(done, fields, None)})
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
    names = road_map.lane_ids
    points = zip(
        range(len(route.points)), *route.points.T.tolist(), (names[lane] for lane in route.point_lanes), strict=True
    )
    content["route"] = {"id": route.id, "lanes": [names[lane] for lane in route.lanes], "start": start}
    content["route"] |= {"points": list(points), "speed": route.speed, "is_path": route.is_path}
    if not rounded:
        content["route"] |= {"start_s": route.start_s, "length": route.length}
        content["order"] = _orders(spec)
    return content


def _orders(spec: EpisodeSpec) -> list[dict[str, Any]]:
    by_tick = defaultdict(list)
    for done in spec.timeline or ():
        if isinstance(done, Enter | Leave):
            by_tick[done.tick].append(done.actor)
    return [
        {"at": round(tick * spec.settings.dt, 6), "actors": actors}
        for tick, actors in by_tick.items()
        if actors != sorted(actors)
    ]


def _program_of(style: str, severity: float, written: Mapping[str, Program]) -> Program:
    return at_severity(written.get(style) or library_program(style), severity)


def _usual_body(kind: str, seed: int, actor: int) -> Body:
    return draw_body("car" if kind == "obstacle" else kind, seed, actor)._replace(kind=kind)


def _step(done: Intervention, fields: dict[str, Any], before: Program | None) -> dict[str, Any]:
    key = STORED_NAMES[type(done)]
    if isinstance(done, Revise):
        return {key: {name: value for name, value in done.program if before is None or value != getattr(before, name)}}
    return {key: fields.pop(_MAIN_FIELD[key]), **fields} if key in _MAIN_FIELD else {key: fields}


def route_from(ids: MapIds, route: ConcreteRoute) -> Route:
    numbers, *axes = np.array([point[:4] for point in route.points]).T
    lanes = np.array([ids.lane(point[4]) for point in route.points], np.int32)
    every = np.arange(numbers[-1] + 1)
    points = np.column_stack([np.interp(every, numbers, axis) for axis in axes])
    point_lanes = lanes[np.searchsorted(numbers, every, "right") - 1]
    whole = Route(route.id, np.array(list(map(ids.lane, route.lanes)), np.int32), 0.0, 0.0, points, point_lanes, 0.0)
    measured = route_part(ids.road_map, replace(whole, speed=route.speed, is_path=route.is_path), 0, len(points))
    if route.start_s is not None:
        if not -BEYOND <= route.start_s <= ids.road_map.roads.lanes["length"][whole.lanes[0]] + BEYOND:
            raise ValueError(f"start_s is {route.start_s:g}, which is not on the lane {route.lanes[0]!r:.60}")
        measured = replace(measured, lanes=whole.lanes, start_s=route.start_s)
    return measured if route.length is None else replace(measured, length=route.length)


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
    yield from steps_of(ids, scenario, number, actor.do, program)


def steps_of(
    ids: MapIds, scenario: ConcreteFile, number: int, actions: Iterable[Action], program: Program
) -> Iterator[Intervention]:
    """One intervention for each of an actor's steps. `program` is its driver's at first."""
    for action in actions:
        key, value = action.key, getattr(action, action.key)
        if action.seat and action.seat.style:
            program = _program_of(action.seat.style, action.seat.severity, scenario.programs)
        if key == "revise":
            value = program = program.model_copy(update={name: getattr(value, name) for name in value.model_fields_set})
        fields = {_MAIN_FIELD[key]: value} if key in _MAIN_FIELD else ids.numbered(dict(value))
        fields |= {"strength": action.strength} if key == "lapse" else {}
        yield _KINDS[key](round(action.at / scenario.dt), number, **fields)
