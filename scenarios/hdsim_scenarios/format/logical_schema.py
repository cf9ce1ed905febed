"""The schema of a logical scenario's YAML file, once its ranges have been sampled. The JSON Schema is made from it."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hdsim.errors import InputError, suggest
from hdsim.io.plain_text import one_line
from hdsim.metrics.conditions import parse_condition
from hdsim.roads.builtin import is_builtin
from hdsim.roads.load import map_text
from hdsim_drivers.styles.library import parse_style
from hdsim_drivers.styles.mix import parse_fleet, parse_traffic
from hdsim_drivers.styles.style import is_style_file
from hdsim_scenarios.format.ranges import Drawn
from hdsim_scenarios.format.yaml_reader import InvalidKey, SchemaModel, YamlDocument, plain_word

MOST_ACTORS = 32
ORIGINS = ("ego", "place")


def _parsed_by(check: Any) -> AfterValidator:
    return AfterValidator(lambda text: (check(text), text)[1])


Count = Annotated[int, Field(ge=0, le=2000), BeforeValidator(lambda n: round(n) if isinstance(n, Drawn) else n)]
Name = Annotated[str, AfterValidator(plain_word)]
Condition = Annotated[str, _parsed_by(parse_condition)]
Turn = Literal["left", "straight", "right"]
EncounterType = Literal[
    "lead_stopped",
    "lead_braking",
    "lead_slower",
    "struck_from_behind",
    "cut_in",
    "turn_across_path",
    "crossing_paths",
    "oncoming",
    "pedestrian",
    "cyclist",
]


class Common(SchemaModel):
    format: Literal[1] = 1
    description: Annotated[str, Field(max_length=4000), AfterValidator(one_line)] = ""
    map: str = "town"
    """A built-in name, or an OpenDRIVE file relative to this one. --map overrules it."""
    signals: Literal["auto", "map", "none"] = "auto"
    weather: Literal["clear", "rain", "fog", "night"] = "clear"
    duration: float = Field(default=20.0, gt=0.0, le=3600.0)
    """Seconds."""
    passes: tuple[Condition, ...] = Field(default=(), alias="pass", max_length=32)
    """All must hold, as in `clearance > 0.5`."""
    fails: tuple[Condition, ...] = Field(default=(), alias="fail", max_length=32)
    """None may hold, as in `braking > 6`."""

    def map_source(self, document: YamlDocument, folder: Path) -> str:
        named = self.map.strip().replace("\\", "/")
        path = folder / Path(named).expanduser()
        source = named.lower() if is_builtin(named) else str(path) if path.suffix or path.exists() else named
        try:
            if path.exists() and not path.is_file() and not is_builtin(named):
                raise InputError(f"'{named}' is not a file.")
            map_text(source)
        except InputError as error:
            raise document.error(("map",), str(error)) from None
        return source


class PlaceRequirements(SchemaModel):
    """What the map must offer. The seed picks among the places that do."""

    kind: Literal["road", "junction", "roundabout", "merge"] = "road"
    """At a `merge`, a lane beside the stack's comes to an end."""
    control: Literal["lights", "stop", "yield", "none"] | None = None
    """What the stack faces at a junction."""
    light: Literal["green", "amber", "red"] = "green"
    """The light's state when the stack is due there."""
    turn: Turn | None = None
    """The stack's turn."""
    lane: int | None = Field(default=None, ge=1, le=12)
    """The stack's lane on a road, counted from 1 at the kerb."""
    open_road: float = Field(default=100.0, ge=10.0, le=2000.0)
    """Metres without a junction or a sharp bend, from the stack's start on a road."""
    min_limit: float = Field(default=0.0, ge=0.0)
    """The lowest speed limit, in m/s."""
    max_limit: float | None = Field(default=None, gt=0.0)

    @model_validator(mode="after")
    def _check(self) -> "PlaceRequirements":
        for key in ("control", "turn", "light"):
            if key in self.model_fields_set and self.kind != "junction":
                raise InvalidKey((key,), "this needs `kind: junction`")
        if self.lane and self.kind not in ("road", "merge"):
            raise InvalidKey(("lane",), "this needs `kind: road`")
        return self


class Ego(SchemaModel):
    """The stack's start."""

    speed: float | None = Field(default=None, ge=0.0, le=70.0)
    """m/s. Without it: what the road allows, up to 25."""
    hold_speed: bool = False
    """The stack is told `speed` as the test's speed, in place of the road's limit."""
    lead_in: float = Field(default=7.0, ge=1.0, le=30.0)
    """Seconds from its start to the place, where the road is long enough."""
    routes: str | None = None
    """A Leaderboard route file, relative to this one. Then the place is sought along its routes."""
    route: int | str | None = None
    """The id of one of those routes."""

    @model_validator(mode="after")
    def _check(self) -> "Ego":
        if self.hold_speed and not self.speed:
            raise InvalidKey(("hold_speed",), "this needs a `speed` above 0")
        return self


class Background(SchemaModel):
    """Traffic that starts clear of the named actors' lanes."""

    vehicles: Count = 0
    traffic: Annotated[str, _parsed_by(parse_traffic)] = "normal"
    fleet: Annotated[str, _parsed_by(parse_fleet)] = "car"
    pedestrians: Count = 0
    parked: Count = 0


class When(SchemaModel):
    """All that are given must hold."""

    time: float = Field(default=0.0, ge=0.0)
    """Seconds since the start."""
    distance: float | None = Field(default=None, ge=0.0)
    """Metres between the stack and the actor, at most."""
    ttc: float | None = Field(default=None, ge=0.0)
    """Seconds in which the two close that distance, at most."""


class Step(SchemaModel):
    """One lapse or manoeuvre. It happens once."""

    when: When = When()
    lapse: Literal["glance", "overlook", "tunnel_vision", "drift", "drift_left", "drift_right"] | None = None
    """`drift` is towards the stack."""
    brake: float | None = Field(default=None, gt=0.0, le=12.0)
    """m/s²."""
    accelerate: float | None = Field(default=None, gt=0.0, le=12.0)
    """m/s²."""
    to: float | None = Field(default=None, ge=0.0, le=70.0)
    """m/s at which braking or accelerating ends."""
    change_lane: Literal["left", "right", "towards", "away"] | None = None
    """`towards` the stack's lane, or `away` from it."""
    cross: float | None = Field(default=None, gt=0.0, le=6.0)
    """m/s at which a pedestrian crosses the road."""
    seconds: float | None = Field(default=None, alias="for", gt=0.0, le=600.0)
    """How long it lasts. Without it: 3 s for a lapse or a lane change, and else to the end."""

    @model_validator(mode="after")
    def _check(self) -> "Step":
        actions = ("lapse", "brake", "accelerate", "change_lane", "cross")
        if sum(getattr(self, action) is not None for action in actions) != 1:
            raise ValueError(f"a step has just one of {', '.join(actions)}")
        if self.to is not None and not (self.brake or self.accelerate):
            raise InvalidKey(("to",), "this goes with `brake` or `accelerate`")
        return self


class Actor(SchemaModel):
    """An actor is placed along the stack's road, by `ahead`, `headway` or `late`, or it comes `from` another."""

    kind: Literal["car", "van", "truck", "bus", "motorcycle", "cyclist", "pedestrian"] = "car"
    style: Annotated[str, AfterValidator(lambda name: name if is_style_file(name) else parse_style(name))] = "normal"
    """Traits joined by `+`, or a style's file, relative to this one."""
    severity: float = Field(default=1.0, ge=0.0, le=3.0)
    """Times the style's usual misperceptions."""
    driven_for: float = Field(default=0.0, ge=0.0, le=86_400.0)
    """Seconds at the wheel so far. Fatigue is full after 600."""
    speed: float | None = Field(default=None, ge=0.0, le=70.0)
    """m/s at which it starts, and that it never exceeds by itself. At 0 it has no driver."""
    pace: float | None = Field(default=None, gt=0.0, le=2.0)
    """The same, as a share of the stack's first speed or, `from` another road, of what that allows."""
    hold_speed: bool = False
    """It has no driver, and keeps that speed and its line whatever happens, except for its steps."""
    offset: float = Field(default=0.0, ge=-10.0, le=10.0)
    """Metres to the left of its lane's centre, or of its place at the kerb. It needs an actor with no driver."""
    lane: Literal["same", "left", "right", "inner", "outer", "beside", "ending", "kerb"] = "same"
    """Beside the stack's: `outer` is towards the kerb, `beside` is either, and `kerb` is just off the road."""
    ahead: float | None = Field(default=None, ge=-250.0, le=600.0)
    """Metres from centre to centre; below zero, behind."""
    headway: float | None = Field(default=None, ge=-10.0, le=20.0)
    """Seconds between bumpers, at the stack's first speed; below zero, behind."""
    of: Name = "ego"
    """What those count from: `ego`, `place`, or an actor."""
    origin: Literal["left", "right", "side", "oncoming"] | None = Field(default=None, alias="from")
    turn: Turn | None = None
    faces: Literal["red_light", "stop_sign", "give_way", "priority"] | None = None
    path: Literal["crosses", "joins"] | None = None
    """How its way meets the stack's."""
    late: float | None = Field(default=None, ge=-15.0, le=15.0)
    """Seconds by which it comes to the meeting after the stack; below zero, before."""
    do: tuple[Step, ...] = Field(default=(), max_length=32)

    @property
    def moves_in_a_lane(self) -> bool:
        return self.kind != "pedestrian" and self.lane != "kerb" and self.speed != 0.0

    @property
    def has_driver(self) -> bool:
        return self.moves_in_a_lane and not self.hold_speed

    @model_validator(mode="after")
    def _check(self) -> "Actor":
        given = {key for key in self.model_fields_set if getattr(self, key) is not None}
        for one, other in (("speed", "pace"), ("ahead", "headway"), ("ahead", "late"), ("headway", "late")):
            if {one, other} <= given:
                raise InvalidKey((other,), f"this does not go with `{one}`")
        for key in sorted(given & ({"ahead", "headway", "lane", "of"} if self.origin else {"faces", "path", "turn"})):
            raise InvalidKey((key,), "this does not go with `from`" if self.origin else "this needs `from`")
        if not given & {"origin", "ahead", "headway", "late"}:
            raise ValueError("it needs a position: `ahead`, `headway`, `late` or `from`")
        if self.hold_speed and (self.kind == "pedestrian" or not given & {"speed", "pace"}):
            raise InvalidKey(("hold_speed",), "this needs a vehicle with `speed` or `pace`")
        if self.offset and self.has_driver:
            raise InvalidKey(("offset",), "a driver steers back to the lane's centre, so this needs `hold_speed: true`")
        if self.origin and not self.moves_in_a_lane:
            raise InvalidKey(("from",), "only a moving vehicle can come from another road")
        without = "a vehicle that holds its speed" if self.hold_speed else "a standing vehicle, or one at the kerb,"
        for number, step in enumerate(self.do):
            if (step.cross is None) == (self.kind == "pedestrian"):
                raise InvalidKey(("do", number), "a pedestrian can only `cross`, and nobody else can")
            if step.lapse and not self.has_driver:
                raise InvalidKey(("do", number, "lapse"), f"{without} has no driver")
        return self


class Expect(SchemaModel):
    """The encounter that the scenario is about. It is judged from the trajectories."""

    actor: Name
    type: EncounterType


class LogicalFile(Common):
    """A logical scenario: a situation that is found on any map."""

    place: PlaceRequirements = PlaceRequirements()
    ego: Ego = Ego()
    background: Background = Background()
    actors: dict[str, Actor] = Field(default={}, max_length=MOST_ACTORS)
    expect: Expect | None = None

    @model_validator(mode="after")
    def _check(self) -> "LogicalFile":
        for name, actor in self.actors.items():
            if name in ORIGINS or not re.fullmatch(r"\w{1,40}", name):
                raise InvalidKey(("actors", name), "a name is one word, other than `ego` and `place`")
            if actor.of not in (known := [*ORIGINS, *self.actors]):
                raise InvalidKey(("actors", name, "of"), f"'{actor.of}' is not known. {suggest(actor.of, known)}")
        self.in_order()
        if self.expect and self.expect.actor not in self.actors:
            hint = suggest(self.expect.actor, self.actors)
            raise InvalidKey(("expect", "actor"), f"'{self.expect.actor}' is not an actor. {hint}")
        return self

    def in_order(self) -> list[str]:
        """The actors by name, but each after the one that it is placed by."""
        ordered: list[str] = []
        while waiting := sorted(self.actors.keys() - set(ordered)):
            known = [*ORIGINS, *(name for name in ordered if not self.actors[name].origin)]
            if not (ready := [name for name in waiting if self.actors[name].of in known]):
                raise InvalidKey(("actors", waiting[0], "of"), "this leads in a circle, or to an actor on another road")
            ordered += ready
        return ordered
