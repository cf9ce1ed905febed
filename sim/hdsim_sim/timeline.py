"""Interventions: everything that is done to an episode from outside. With the settings, they decide it wholly."""

from dataclasses import dataclass, field, fields
from functools import cache
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, Field, FiniteFloat, TypeAdapter

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import Body
from hdsim.engine.kinds import KIND_NAMES
from hdsim.recording.documents import LARGEST, Id, Number
from hdsim_drivers.perception.program import Program

# Reasons for entering. An external actor is another program's, and hdsim never wrecks it or takes it away.
EXTERNAL, SCENERY = "stranger", "scenery"

MOST = 1e4  # upper bound on a speed, a size or a vehicle's limit, in SI units


def _checked_body(body: Body) -> Body:
    if body.kind not in KIND_NAMES or not all(0.0 <= value <= MOST for value in body[1:]):
        raise ValueError(f"a body is of a known kind, with sizes and limits from 0 to {MOST:g}")
    return body


def _checked_pose(pose: Pose) -> Pose:
    if not (all(abs(value) <= LARGEST for value in pose) and abs(pose.speed) <= MOST):
        raise ValueError(f"a pose is within {LARGEST:g} m of the origin, at up to {MOST:g} m/s")
    return pose


# These bounds are checked on what is read from a file, since kernels take their numbers on trust.
Strength = Annotated[float, Field(ge=0.0, le=MOST)]
Speed = Annotated[float, Field(ge=-MOST, le=MOST)]
Waypoint = tuple[Number, Number, Number, Number, Speed]  # the fields of a `Pose`
Code = Annotated[int, Field(ge=-(2**31), lt=2**31)]


@dataclass(frozen=True)
class Enter:
    tick: Id
    actor: Id
    body: Annotated[Body, AfterValidator(_checked_body)]
    pose: Annotated[Pose, AfterValidator(_checked_pose)]
    style: str | None  # of its driver; None if it has none. A pedestrian who has one finds their own way
    reason: str = "start"
    severity: Strength = 1.0  # of the style
    way: tuple[Id, ...] = ()  # the lane that it is on, then those that its driver means to take
    driven_for: Number = 0.0  # s that its driver has been driving, for fatigue and drink, before the episode


@dataclass(frozen=True)
class Leave:
    tick: Id
    actor: Id
    reason: str


@dataclass(frozen=True)
class Lapse:
    """Switches on the attention layer of a driver's program."""

    tick: Id
    actor: Id
    duration: Number  # s
    strength: Strength = 1.0
    log_density: float | None = None  # under the sampler that drew it, if one did


@dataclass(frozen=True)
class Drive:
    """Sets the controls of an actor that has no driver, until the next."""

    tick: Id
    actor: Id
    accel: FiniteFloat
    steer: FiniteFloat = 0.0
    indicator: Annotated[int, Field(ge=-1, le=1)] = 0
    reverse: bool = False


@dataclass(frozen=True)
class Place:
    """Moves an actor, or changes its speed, at once. What is None stays as it is."""

    tick: Id
    actor: Id
    x: Number | None = None
    y: Number | None = None
    z: Number | None = None
    heading: Number | None = None
    speed: Speed | None = None


@dataclass(frozen=True)
class Follow:
    """Takes an actor through poses, one for each tick after this. After the last, its controls move it again."""

    tick: Id
    actor: Id
    poses: tuple[Waypoint, ...]

    def since(self, tick: int) -> "Follow":
        """The rest of it from a later tick, as it would be given in a timeline that starts there."""
        return Follow(max(self.tick - tick, 0), self.actor, self.poses[max(tick - self.tick, 0) :])


@dataclass(frozen=True)
class AssignDriver:
    """Gives an actor a driver with no memory, in place of any that it has. The fields are as in `Enter`."""

    tick: Id
    actor: Id
    style: str | None  # None takes its driver away
    severity: Strength = 1.0
    way: tuple[Id, ...] = ()
    driven_for: Number = 0.0


@dataclass(frozen=True)
class Revise:
    """Replaces a driver's program. Its memory stays, and so do the random numbers of each edit that keeps its place."""

    tick: Id
    actor: Id
    program: Program


@dataclass(frozen=True)
class ShiftLights:
    """Moves every light on in its cycle."""

    tick: Id
    seconds: Number


@dataclass(frozen=True)
class SetLight:
    """Holds one light in a state. After that time, or at a `ShiftLights`, it goes back to its cycle."""

    tick: Id
    signal: Id  # row of `Roads.signals`
    state: str  # one of LIGHT_NAMES
    seconds: Number


@dataclass(frozen=True)
class Deliberate:
    """Makes a driver hand over its tactical choices, or stop doing so."""

    tick: Id
    actor: Id
    on: bool = True


@dataclass(frozen=True)
class Choose:
    """Answers a deliberating driver's question. `details` are only a record."""

    tick: Id
    actor: Id
    about: str  # one of CHOICE_NAMES
    subject: Code  # as in the question
    other: Code
    proceed: bool | None  # None leaves it to the controller
    details: dict[str, Any] = field(default_factory=dict, compare=False)  # for the event


@dataclass(frozen=True)
class Alarm:
    """A monitor expects the stack to crash. With `hand_over`, `careful` drives its vehicle from now on."""

    tick: Id
    actor: Id
    hand_over: bool


AssignsDriver = Enter | AssignDriver  # interventions that give an actor a driver, if they have a style
OfLights = ShiftLights | SetLight  # interventions on lights; all others concern an actor
OfMotion = Drive | Place | Follow
Intervention = Enter | Leave | Lapse | OfMotion | AssignDriver | Revise | OfLights | Deliberate | Choose | Alarm

# What stored files call each kind.
STORED_NAMES = {kind: kind.__name__.lower() for kind in get_args(Intervention)} | {AssignDriver: "seat"}
_KINDS = {name: kind for kind, name in STORED_NAMES.items()}


def intervention_to_json(intervention: Intervention) -> dict[str, Any]:
    values = {each.name: getattr(intervention, each.name) for each in fields(intervention)}
    if isinstance(intervention, Enter):
        values |= {"body": intervention.body._asdict(), "pose": intervention.pose._asdict()}
    elif isinstance(intervention, Revise):
        values["program"] = intervention.program.model_dump(mode="json", exclude_defaults=True)
    return {"kind": STORED_NAMES[type(intervention)], **values}


@cache
def _reader(kind: str) -> TypeAdapter[Intervention]:
    return TypeAdapter(_KINDS[kind])


def intervention_from_json(document: dict[str, Any]) -> Intervention:
    """Parse a stored intervention. Raises `ValueError`, which may be pydantic's `ValidationError`."""
    if not isinstance(kind := document.get("kind"), str) or kind not in _KINDS:
        raise ValueError(f"{kind!r:.60} is not a kind of intervention")
    return _reader(kind).validate_python(document)
