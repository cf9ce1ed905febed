"""The schema of a concrete scenario's YAML file, which `hdsim shrink` writes: one episode, down to each pose."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from hdsim.errors import suggest
from hdsim_drivers.perception.program import Program
from hdsim_scenarios.encounters import LAPSES
from hdsim_scenarios.format.logical_schema import Common
from hdsim_scenarios.format.yaml_reader import InvalidKey, SchemaModel
from hdsim_sim.settings import EgoSettings, SensorSettings
from hdsim_sim.timeline import MOST

MOST_POINTS = 100_000
EGO_STEPS = ("follow", "place", "alarm")

Seconds = Annotated[float, Field(ge=0.0, le=1e6)]
Metres = Annotated[float, Field(ge=-1e8, le=1e8)]
Angle = Annotated[float, Field(ge=-100.0, le=100.0)]
Speed = Annotated[float, Field(ge=-100.0, le=100.0)]
# Lanes and lights go by their ids in the map, since another release may number them otherwise.
Lane = Annotated[str, Field(max_length=300)]  # road:section:lane
Side = Annotated[int, Field(ge=-1, le=1)]
Id = Annotated[int, Field(ge=0, lt=2**31)]


class Hazard(SchemaModel):
    """What the case is about, and where the stack has to be for it. Places are points of the route."""

    failure: Annotated[str, BeforeValidator(str)]
    """The id of the failure that it was cut from."""
    group: Annotated[str, Field(max_length=100)] | None = None
    type: str
    verdict: str
    actor: Id
    impact: Seconds | None = None
    """When the two collided. Of several collisions between them, the nearest in time is the failure."""
    cue: Seconds
    """The hazard's onset: until then the stack has nothing to react to."""
    cue_place: float = Field(ge=0.0, le=MOST_POINTS)
    cue_speed: float = Field(ge=0.0, le=200.0)
    impact_place: float = Field(ge=0.0)
    keeps: Literal["arrival", "place", "nothing"]
    """What is kept for a stack of another speed: its time to the place of impact, or its place at the onset."""
    failed_in: tuple[Id, Id] | None = None
    """In how many of how many trial runs it failed, if the stack did not drive the same way each time."""


class ConcretePose(SchemaModel):
    x: Metres
    y: Metres
    z: Metres = 0.0
    heading: float = Field(default=0.0, ge=-100.0, le=100.0)
    speed: Speed = 0.0


class ConcreteBody(SchemaModel):
    length: float = Field(gt=0.0, le=MOST)
    width: float = Field(gt=0.0, le=MOST)
    height: float = Field(gt=0.0, le=MOST)
    wheelbase: float = Field(gt=0.0, le=MOST)
    max_speed: float = Field(ge=0.0, le=200.0)
    max_accel: float = Field(ge=0.0, le=1000.0)
    max_brake: float = Field(ge=0.0, le=1000.0)
    max_steer: float = Field(ge=0.0, le=4.0)
    max_steer_rate: float = Field(ge=0.0, le=1000.0)
    delay: float = Field(default=0.0, ge=0.0, le=1.0)


class DriverFields(SchemaModel):
    style: str | None = None
    severity: float = Field(default=1.0, ge=0.0, le=10.0)
    way: tuple[Lane, ...] = ()
    """The lane that it is on, then those that it means to take."""
    driven_for: Seconds = 0.0


class PoseChange(SchemaModel):
    x: Metres | None = None
    y: Metres | None = None
    z: Metres | None = None
    heading: float | None = Field(default=None, ge=-100.0, le=100.0)
    speed: Speed | None = None


class Controls(SchemaModel):
    accel: float = Field(ge=-1000.0, le=1000.0)
    steer: float = Field(default=0.0, ge=-10.0, le=10.0)
    indicator: Side = 0
    reverse: bool = False


class Choice(SchemaModel):
    about: Literal["gap", "lane_change", "overtake", "amber"]
    subject: Side | Lane
    """The side for a lane change or for overtaking; the lane for a gap or a light."""
    other: int = Field(ge=-(2**31), lt=2**31)
    proceed: bool | None = None


def _named_attention(layers: Any) -> Any:
    if not isinstance(layers, str):
        return layers
    if layers.lower() not in LAPSES:
        raise ValueError(f"{layers!r:.60} is not known. {suggest(layers, LAPSES)}")
    return {"attention": LAPSES[layers.lower()][0]}


class Action(SchemaModel):
    """One intervention on an actor, under the key by which a timeline stores its kind."""

    at: Seconds
    revise: Annotated[Program, BeforeValidator(_named_attention, json_schema_input_type=Program | str)] | None = None
    """Layers that replace its driver's own, or the name of a kind of lapse for its attention."""
    lapse: Seconds | None = None
    """Seconds for which its attention layer is on."""
    strength: float = Field(default=1.0, ge=0.0, le=10.0)
    drive: Controls | None = None
    """For an actor without a driver, until the next."""
    seat: DriverFields | None = None
    """A new driver or, without a style, none."""
    place: PoseChange | None = None
    follow: tuple[tuple[Metres, Metres, Metres, Angle, Speed], ...] | None = None
    """Its x, y, z, heading and speed in each step from the next on."""
    deliberate: bool | None = None
    choose: Choice | None = None
    leave: str | None = None
    """The reason for leaving."""
    alarm: bool | None = None
    """Only for the ego: a monitor's alarm. If true, `careful` drives from then on."""

    @model_validator(mode="after")
    def _check(self) -> "Action":
        if len(self.model_fields_set - {"at", "strength"}) != 1:
            raise ValueError("a step has `at`, and just one thing to do")
        return self

    @property
    def key(self) -> str:
        return min(self.model_fields_set - {"at", "strength"})


class ConcreteEgo(ConcretePose):
    do: tuple[Action, ...] = ()
    """Steps that take the vehicle out of the stack's hands: `follow`, `place` or `alarm`."""


class ConcreteActor(DriverFields):
    kind: Literal["car", "van", "truck", "bus", "motorcycle", "cyclist", "pedestrian", "obstacle"] = "car"
    enters: Seconds = 0.0
    pose: ConcretePose
    body: ConcreteBody | None = None
    """Without it: the one that the seed draws."""
    do: tuple[Action, ...] = ()


class Light(SchemaModel):
    """Every light moves on by `shift` seconds; or one `signal` holds a `state` for so many `seconds`."""

    at: Seconds = 0.0
    shift: float = Field(default=0.0, ge=-1e6, le=1e6)
    signal: Annotated[str, BeforeValidator(str)] | None = None
    state: Literal["green", "amber", "red"] = "red"
    seconds: float = Field(default=0.0, ge=0.0, le=1e9)


class Order(SchemaModel):
    """The order in which actors enter and leave at one time, if not by id. It settles ties, as in a pile-up."""

    at: Seconds = 0.0
    actors: tuple[Id, ...]


class ConcreteRoute(SchemaModel):
    """The route begins before the stack's start, to leave room for a faster one."""

    id: Annotated[str, BeforeValidator(str)]
    lanes: tuple[Lane, ...] = Field(min_length=1)
    start: int = Field(ge=0)
    """The number of the point at which the stack starts."""
    points: tuple[tuple[Annotated[int, Field(ge=0, le=MOST_POINTS)], Metres, Metres, Metres, Lane], ...]
    """Number, x, y, z and lane. Those that are left out lie evenly on a straight line."""
    start_s: float | None = Field(default=None, ge=-1e6, le=1e6)
    """Metres along the first lane to the first point. Without it: to that lane's nearest point."""
    length: float | None = Field(default=None, ge=0.0, le=1e8)
    """What the stack is told, if it starts at the first point. Without it: the length along the points."""
    speed: Speed | None = None
    """m/s that a test prescribes in place of the limits; below zero, in reverse."""
    is_path: bool = False
    """The points may leave the lanes."""

    @model_validator(mode="after")
    def _check(self) -> "ConcreteRoute":
        numbers = [point[0] for point in self.points]
        if len(numbers) < 2 or numbers[0] != 0 or numbers != sorted(set(numbers)):
            raise InvalidKey(("points",), "there should be two or more, numbered upwards from 0")
        if self.start >= numbers[-1]:
            raise InvalidKey(("start",), f"{self.start} lies beyond the end of the route")
        return self


class WrittenStyle(SchemaModel):
    style: str
    program: Program


class ConcreteFile(Common):
    """A concrete scenario: one episode on one map."""

    hazard: Hazard
    seed: int = Field(default=0, ge=0, lt=2**63)
    dt: float = Field(default=0.1, ge=0.01, le=0.2)
    rules: Annotated[Literal["1.0", "2.0", "2.1", "longest6", "bench2drive"], BeforeValidator(str)] = "1.0"
    after_collision: Literal["stop", "continue"] = "stop"
    wreck_seconds: float = Field(default=30.0, gt=0.0)
    vehicle: EgoSettings = EgoSettings()
    sensors: SensorSettings = SensorSettings()
    ego: ConcreteEgo
    actors: dict[Annotated[int, Field(ge=1, lt=2**31)], ConcreteActor] = Field(max_length=5000)
    """By id, which with the seed decides a driver's random numbers."""
    order: tuple[Order, ...] = ()
    lights: tuple[Light, ...] = ()
    styles: tuple[WrittenStyle, ...] = ()
    """The styles that are not the library's."""
    route: ConcreteRoute

    @property
    def programs(self) -> dict[str, Program]:
        return {each.style: each.program for each in self.styles}

    @model_validator(mode="after")
    def _check(self) -> "ConcreteFile":
        if self.hazard.actor not in self.actors:
            raise InvalidKey(("hazard", "actor"), f"{self.hazard.actor} is not an actor")
        for number, action in enumerate(self.ego.do):
            if action.key not in EGO_STEPS:
                raise InvalidKey(("ego", "do", number), f"the ego takes only {', '.join(EGO_STEPS)}, not {action.key}")
        for number, actor in self.actors.items():
            if any(action.key == "alarm" for action in actor.do):
                raise InvalidKey(("actors", str(number), "do"), "only the ego takes an alarm")
        if self.hazard.impact_place > self.route.points[-1][0]:
            raise InvalidKey(("hazard", "impact_place"), f"{self.hazard.impact_place} lies beyond the end of the route")
        return self
