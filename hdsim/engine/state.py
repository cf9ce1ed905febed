"""The whole state of the embedded world, as arrays. A copy of them is a snapshot."""

from typing import NamedTuple

from hdsim.engine.neighbours import NeighbourIndex, new_index
from hdsim.jit import Record, Table, grouped_record, kernel, record, table

EMPTY, ACTIVE, WRECK = range(3)

# What a vehicle is and can do. Its driver knows this.
VEHICLE_FIELDS = (
    "wheelbase",  # m; the axles are equally far from the box centre
    "max_speed",  # m/s
    "max_accel",  # m/s²
    "max_brake",  # m/s²
    "max_steer",  # rad
    "max_steer_rate",  # rad/s
    "delay",  # s from a command to the actuators
)
VEHICLE = record(("length", "f8"), ("width", "f8"), ("kind", "i1"), *((name, "f8") for name in VEHICLE_FIELDS))

COMMAND = record(
    ("accel", "f8"),  # m/s², in the direction of the gear; braking stops at zero speed
    ("steer", "f8"),  # rad at the front wheels. For a pedestrian, the turn to make in this step
    ("cause_actor", "i4"),  # id of the actor that the decision was about, or -1
    ("cause", "i1"),  # why, as a code of whoever gave the command
    ("indicator", "i1"),
    ("reverse", "?"),
)

_IDENTITY = (
    ("id", "i4"),  # never reused, unlike the slot
    ("lane", "i4"),  # -1 if none was ever near
    ("touched", "i4"),  # id of the last `drives_on` actor that hit this one, so that a crash is one event
    ("status", "i1"),
    ("kind", "i1"),
    ("indicator", "i1"),
    ("drives_on", "?"),  # if set, the engine never wrecks or removes the actor: its owner decides
)
_OUTWARD = (
    ("x", "f8"),
    ("y", "f8"),
    ("cos", "f8"),  # cosine of the heading
    ("sin", "f8"),
    ("vx", "f8"),
    ("vy", "f8"),
    ("z", "f8"),
    ("speed", "f8"),  # m/s, negative in reverse
    ("accel", "f8"),
    ("length", "f8"),
    ("width", "f8"),
    ("height", "f8"),
    ("s", "f8"),  # m along `lane`, the lane that an observer would say it is on
    ("d", "f8"),  # m to the left of that lane's centre
    ("standing", "f8"),  # s since it last moved
    ("waiting", "f8"),  # s, as `waited_for` counts them
)
_INWARD = (
    ("heading", "f8"),
    ("yaw_rate", "f8"),
    ("steer", "f8"),
    ("command", COMMAND),
    ("vehicle", VEHICLE),
    ("clear_at", "f8"),  # s, when a wreck is taken away
    ("touched_at", "f8"),  # s
    ("goal_x", "f8"),  # the pose to which a trajectory takes it in the coming step, if `has_goal`
    ("goal_y", "f8"),
    ("goal_z", "f4"),
    ("goal_heading", "f4"),
    ("goal_speed", "f4"),
    ("has_goal", "?"),
    ("scripted", "?"),  # it has been given a trajectory, and no driver since. Two such actors pass through each other
)
ACTOR = grouped_record(_IDENTITY, _OUTWARD, _INWARD)

EVENT_NAMES = ("collision", "leave", "light", "red_light", "stop_infraction", "tail_on_red")
COLLISION, LEAVE, LIGHT_CHANGE, RED_LIGHT, STOP_INFRACTION, TAIL_ON_RED = range(len(EVENT_NAMES))
LEAVE_REASONS = ("dead_end", "wreck_cleared", "vanished")
DEAD_END, WRECK_CLEARED, VANISHED = range(len(LEAVE_REASONS))

EVENT = record(
    ("x", "f8"),
    ("y", "f8"),
    ("value", "f8"),  # a collision's closing speed
    ("tick", "i4"),
    ("kind", "i4"),
    ("actor", "i4"),  # an id, or a light's number
    ("detail", "i4"),  # the other id, the reason for leaving, the light's state, or the lane of a stop line
    ("lane", "i4"),
)

LIGHT_STATE = record(("until", "f8"), ("since", "f8"), ("state", "i4"))  # `since` and `until` are in s

CLOCK = record(
    ("t", "f8"),
    ("dt", "f8"),
    ("grip", "f8"),  # m/s², the most that tyres transmit
    ("visibility", "f8"),  # m
    ("wreck_seconds", "f8"),
    ("next_light_change", "f8"),
    ("light_shift", "f8"),  # s by which every light is ahead in its cycle
    ("tick", "i8"),
    ("seed", "i8"),
    ("slots_used", "i4"),  # no slot from here on has ever held an actor
    ("event_count", "i4"),
)


class World(NamedTuple):
    clock: Table  # one CLOCK
    actors: Table  # ACTOR, by slot
    lights: Table  # LIGHT_STATE, in the order of `Roads.signals`
    events: Table  # EVENT rows that Python has not yet taken
    near: NeighbourIndex
    marks: Table  # int8 by slot: what one pass of a step leaves for the next


def new_world(capacity: int, light_count: int, origin: tuple[float, float]) -> World:
    """`origin` is any place on the map."""
    events = table(8 * capacity + 2 * light_count + 64, EVENT)
    clock, actors, lights = table(1, CLOCK), table(capacity, ACTOR), table(light_count, LIGHT_STATE)
    return World(clock, actors, lights, events, new_index(capacity, origin), table(capacity, "i1"))


@kernel
def add_event(world: World, kind: int, actor: int, detail: int) -> Record:
    """Append an event. The buffer holds more than any one tick yields, and is emptied before it is half full."""
    clock = world.clock[0]
    event = world.events[min(clock.event_count, len(world.events) - 1)]
    clock.event_count += 1
    event.tick, event.kind, event.actor, event.detail = clock.tick, kind, actor, detail
    event.x = event.y = event.value = 0.0
    event.lane = -1
    return event


@kernel
def add_actor_event(world: World, kind: int, actor: Record, detail: int) -> Record:
    event = add_event(world, kind, actor.id, detail)
    event.x, event.y, event.lane = actor.x, actor.y, actor.lane
    return event


@kernel
def take_away(world: World, actor: Record, reason: int) -> None:
    add_actor_event(world, LEAVE, actor, reason)
    actor.status = EMPTY
