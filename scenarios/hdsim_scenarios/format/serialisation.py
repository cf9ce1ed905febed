"""Between a timeline with its route and the exact form of a scenario file, both ways."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import BaseModel

from hdsim.backend import Pose
from hdsim.engine.bodies import Body, draw_body
from hdsim.engine.kinds import EGO_ID
from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route
from hdsim.routes.subroute import route_part
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.library import STYLES, library_program
from hdsim_drivers.styles.severity import at_severity
from hdsim_scenarios.encounters import LAPSES
from hdsim_scenarios.format.concrete_schema import Action, ConcreteActor, ConcreteRoute, DriverFields, Light
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import (
    STORED_NAMES,
    AssignDriver,
    Choose,
    Deliberate,
    Drive,
    Enter,
    Intervention,
    Lapse,
    Leave,
    OfLights,
    Place,
    Revise,
    SetLight,
    ShiftLights,
)

STRAYING = 0.05  # m by which a rounded route may differ
DIGITS = 3
ABOUT_A_LANE = ("gap", "amber")


class Ids:
    """Between the ids of a map's lanes and lights, which a file holds, and their numbers."""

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

    def numbered(self, part: BaseModel, names: Iterable[str]) -> dict[str, Any]:
        """Those fields of a part of a file, as an intervention takes them."""
        fields = {name: getattr(part, name) for name in names}
        if "way" in fields:
            fields["way"] = tuple(map(self.lane, fields["way"]))
        if isinstance(fields.get("subject"), str):
            fields["subject"] = self.lane(fields["subject"])
        return fields

    def named(self, done: Intervention) -> dict[str, Any]:
        """The fields of an intervention, as a file holds them."""
        fields = {name: value for name, value in vars(done).items() if name not in ("tick", "actor", "details")}
        if isinstance(done, Enter | AssignDriver):
            fields["way"] = [self.road_map.lane_ids[lane] for lane in done.way]
        elif isinstance(done, SetLight):
            fields["signal"] = self.road_map.signal_ids[done.signal]
        elif isinstance(done, Choose) and done.about in ABOUT_A_LANE and done.subject >= 0:
            fields["subject"] = self.road_map.lane_ids[done.subject]
        return fields


def spell(road_map: RoadMap, spec: EpisodeSpec, route: Route, start: int, rounded: bool) -> dict[str, Any]:
    """The keys `ego`, `actors`, `lights`, `styles` and `route`. Unless `rounded`, they lose nothing."""
    actors: dict[int, dict[str, Any]] = {}
    programs: dict[int, Program] = {}
    spelled: dict[str, Any] = {"actors": actors, "lights": []}
    ids, seed, dt = Ids(road_map), spec.settings.seed, spec.settings.dt
    for done in spec.timeline or ():
        at = round(done.tick * dt, 6)
        if isinstance(done, OfLights):
            spelled["lights"].append(
                {"at": at, **(ids.named(done) if isinstance(done, SetLight) else {"shift": done.seconds})}
            )
        elif isinstance(done, Enter):
            pose = {
                name: round(float(value), DIGITS + (name == "heading")) if rounded else float(value)
                for name, value in done.pose._asdict().items()
            }
            if done.actor == EGO_ID:
                spelled["ego"] = pose
                continue
            severity = round(done.severity, DIGITS) if rounded else done.severity
            body = None if done.body == usual_body(done.body.kind, seed, done.actor) else done.body._asdict()
            driver_fields = {
                name: value for name, value in ids.named(done).items() if name in DriverFields.model_fields
            }
            actors[done.actor] = driver_fields | {
                "kind": done.body.kind,
                "severity": severity,
                "enters": at,
                "pose": pose,
                "body": body and {name: value for name, value in body.items() if name != "kind"},
                "do": [],
            }
        elif done.actor in actors:
            actors[done.actor]["do"].append({"at": at, **_deed(ids, done, programs.get(done.actor))})
        if isinstance(done, Enter | AssignDriver) and done.style:
            programs[done.actor] = at_severity(program_of(done.style, spec.programs), done.severity)
        elif isinstance(done, Revise):
            programs[done.actor] = done.program
    written = {
        style: each for style, each in spec.programs.items() if style not in STYLES or each != library_program(style)
    }
    spelled["styles"] = [{"style": style, "program": program} for style, program in written.items()]
    points = [
        (
            number,
            *(round(float(each), 2) if rounded else float(each) for each in route.points[number]),
            road_map.lane_ids[route.point_lanes[number]],
        )
        for number in (_corners(route) if rounded else range(len(route.points)))
    ]
    lanes = [road_map.lane_ids[lane] for lane in route.lanes]
    return spelled | {"route": {"id": route.id, "lanes": lanes, "start": start, "points": points}}


def program_of(style: str, written: Mapping[str, Program]) -> Program:
    return written.get(style) or library_program(style)


def usual_body(kind: str, seed: int, actor: int) -> Body:
    return draw_body("car" if kind == "obstacle" else kind, seed, actor)._replace(kind=kind)


def _deed(ids: Ids, done: Intervention, before: Program | None) -> dict[str, Any]:
    match done:
        case Revise(program=program):
            return {
                "revise": {name: value for name, value in program if before is None or value != getattr(before, name)}
            }
        case Lapse():
            return {"lapse": done.duration, "strength": done.strength}
        case Leave():
            return {"leave": done.reason}
        case Deliberate():
            return {"deliberate": done.on}
    return {STORED_NAMES[type(done)]: ids.named(done)}


def short_revision(program: Program) -> Any:
    """As it is written: the layers that were given, or the name of a lapse."""
    given, names = program.model_fields_set, {edits: name for name, (edits, _) in LAPSES.items()}
    if given == {"attention"} and program.attention in names:
        return names[program.attention]
    whole, changed = program.model_dump(mode="json"), program.model_dump(mode="json", exclude_defaults=True)
    return {name: changed.get(name, value) for name, value in whole.items() if name in given}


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


def route_from(ids: Ids, route: ConcreteRoute) -> Route:
    numbers, *axes = np.array([point[:4] for point in route.points]).T
    lanes = np.array([ids.lane(point[4]) for point in route.points], np.int32)
    every = np.arange(numbers[-1] + 1)
    points = np.column_stack([np.interp(every, numbers, axis) for axis in axes])
    point_lanes = lanes[np.searchsorted(numbers, every, "right") - 1]
    whole = Route(route.id, np.array(list(map(ids.lane, route.lanes)), np.int32), 0.0, 0.0, points, point_lanes, 0.0)
    return route_part(ids.road_map, whole, 0, len(points))


def light_from(ids: Ids, light: Light, dt: float) -> Intervention:
    tick = round(light.at / dt)
    return (
        ShiftLights(tick, light.shift)
        if light.signal is None
        else SetLight(tick, ids.light(light.signal), light.state, light.seconds)
    )


def deeds_of(
    ids: Ids, number: int, actor: ConcreteActor, seed: int, dt: float, written: Mapping[str, Program]
) -> Iterator[Intervention]:
    """Its entry, then one for each of its steps."""
    body = Body(actor.kind, **dict(actor.body)) if actor.body else usual_body(actor.kind, seed, number)
    driver_fields = ids.numbered(actor, DriverFields.model_fields)
    yield Enter(round(actor.enters / dt), number, body, Pose(**dict(actor.pose)), **driver_fields)
    program = at_severity(program_of(actor.style, written), actor.severity) if actor.style else Program()
    for action in actor.do:
        if action.seat and action.seat.style:
            program = at_severity(program_of(action.seat.style, written), action.seat.severity)
        elif action.revise:
            program = program.model_copy(
                update={name: getattr(action.revise, name) for name in action.revise.model_fields_set}
            )
        yield _intervention(ids, action, round(action.at / dt), number, program)


def _intervention(ids: Ids, action: Action, tick: int, actor: int, program: Program) -> Intervention:
    for part, kind in (
        (action.drive, Drive),
        (action.seat, AssignDriver),
        (action.place, Place),
        (action.choose, Choose),
    ):
        if part is not None:
            return kind(tick, actor, **ids.numbered(part, type(part).model_fields))
    if action.lapse is not None:
        return Lapse(tick, actor, action.lapse, action.strength)
    if action.deliberate is not None:
        return Deliberate(tick, actor, action.deliberate)
    return Revise(tick, actor, program) if action.leave is None else Leave(tick, actor, action.leave)
