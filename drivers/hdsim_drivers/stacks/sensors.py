"""The ego's object-level sensor model: range, occlusion, noise, dropout and latency."""

import math

from hdsim import rng
from hdsim.engine.neighbours import gather
from hdsim.engine.state import World
from hdsim.geometry import smoothstep
from hdsim.jit import Record, Table, kernel, record
from hdsim.roads.locate import point_number
from hdsim.roads.tables import LIGHT, Roads
from hdsim.stack.frame import MAX_OBJECTS, MAX_SIGNALS
from hdsim_drivers.perception.sensing import SIGN_SIGHT, is_hidden, on_another_level, shows_hazards

NOISE_SECONDS = 0.5  # between independent errors
DROPOUT_SECONDS = 0.3  # the shortest dropout
LONG = 12.0  # m; something longer, such as a wall, may hide what is nearer than its own centre
BRAKE_LIGHTS = -0.8  # m/s²
SIGNAL_BEHIND, NEAR_SHARE = 8.0, 0.4  # m behind which a stop line is still reported; share of the range that is near
SIGNAL_ASIDE, ASIDE_SLOPE = 14.0, 0.7  # the field of view for signals: m to each side, and m more for each m ahead
SIGNAL_ABOVE, ABOVE_SLOPE = 3.5, 0.1  # likewise up and down
SIGNAL_FACING = 0.4  # cosine of the angle between the headings of its lane and of the ego

SENSORS = record(
    ("range", "f8"),
    ("position_noise", "f8"),
    ("speed_noise", "f8"),
    ("dropout", "f8"),
    ("set_speed", "f8"),  # m/s that are reported in place of the road's limit, or 0
    ("occlusion", "?"),
    ("weatherproof", "?"),
)

STOP_LINE = record(("x", "f8"), ("y", "f8"), ("z", "f8"), ("cos", "f8"), ("sin", "f8"), ("lane", "i4"))


@kernel
def _error(clock: Record, actor: int, channel: int) -> float:
    """Noise that is smooth in time, with a standard deviation of 1."""
    position = clock.t / NOISE_SECONDS
    knot = math.floor(position)
    share = smoothstep(position - knot)
    before = rng.triangular(clock.seed, actor, rng.SENSOR + channel, knot)
    after = rng.triangular(clock.seed, actor, rng.SENSOR + channel, knot + 1)
    return ((1.0 - share) * before + share * after) / math.sqrt((1.0 - share) ** 2 + share**2)


@kernel
def _report(clock: Record, sensors: Record, actor: Record, seen: Record) -> None:
    seen.x, seen.y, seen.z, seen.heading = actor.x, actor.y, actor.z, actor.heading
    seen.vx, seen.vy = actor.vx, actor.vy
    seen.length, seen.width, seen.height = actor.length, actor.width, actor.height
    seen.id, seen.kind, seen.indicator, seen.hazards = actor.id, actor.kind, actor.indicator, shows_hazards(actor)
    seen.braking = not seen.hazards and (actor.accel < BRAKE_LIGHTS or actor.standing > 0.0)
    if sensors.position_noise > 0.0 or sensors.speed_noise > 0.0:
        seen.x += sensors.position_noise * _error(clock, actor.id, 0)
        seen.y += sensors.position_noise * _error(clock, actor.id, 1)
        seen.vx += sensors.speed_noise * _error(clock, actor.id, 2)
        seen.vy += sensors.speed_noise * _error(clock, actor.id, 3)


@kernel
def _sense_objects(roads: Roads, world: World, ego: Record, sensors: Record, sight: float, frame: Record) -> None:
    clock, actors, found = world.clock[0], world.actors, world.near.found
    count, has_long_one = 0, False
    for index in range(gather(world.near, ego.x, ego.y, sight)):  # sorted in place, nearest first
        slot = found[index]
        distance = math.sqrt((actors[slot].x - ego.x) ** 2 + (actors[slot].y - ego.y) ** 2)
        if actors[slot].id == ego.id or on_another_level(roads, ego, actors[slot]):
            continue
        place = count
        while place > 0:
            nearer = actors[found[place - 1]]
            if (nearer.x - ego.x) ** 2 + (nearer.y - ego.y) ** 2 <= distance * distance:
                break
            found[place] = found[place - 1]
            place -= 1
        found[place] = slot
        count, has_long_one = count + 1, has_long_one or actors[slot].length > LONG
    frame.object_count = 0
    for index in range(count):
        actor = actors[found[index]]
        if frame.object_count == MAX_OBJECTS:
            return
        if sensors.occlusion and is_hidden(actors, ego.x, ego.y, actor, found, count if has_long_one else index, False):
            continue
        if sensors.dropout > 0.0:
            interval = math.floor(clock.t / DROPOUT_SECONDS + rng.uniform(clock.seed, actor.id, rng.SENSOR + 4, 0))
            if rng.uniform(clock.seed, actor.id, rng.SENSOR + 5, interval) < sensors.dropout:
                continue
        _report(clock, sensors, actor, frame.objects[frame.object_count])
        frame.object_count += 1


@kernel
def _sense_signals(roads: Roads, world: World, ego: Record, lines: Table, sight: float, frame: Record) -> None:
    """Report the lights and signs in view. The near ones come first, in case there are too many."""
    frame.signal_count = 0
    for near, far in ((-SIGNAL_BEHIND, NEAR_SHARE * sight), (NEAR_SHARE * sight, sight)):
        for index in range(len(lines)):
            line = lines[index]
            dx, dy = line.x - ego.x, line.y - ego.y
            ahead, aside = dx * ego.cos + dy * ego.sin, abs(dy * ego.cos - dx * ego.sin)
            if not near <= ahead < far or aside > SIGNAL_ASIDE + ASIDE_SLOPE * ahead:
                continue
            faces = line.cos * ego.cos + line.sin * ego.sin > SIGNAL_FACING
            if faces and abs(line.z - ego.z) < SIGNAL_ABOVE + ABOVE_SLOPE * ahead and frame.signal_count < MAX_SIGNALS:
                lane, signal = roads.lanes[line.lane], frame.signals[frame.signal_count]
                signal.lane, signal.state = line.lane, world.lights[lane.signal].state if lane.control == LIGHT else 0
                frame.signal_count += 1


@kernel
def observe(
    roads: Roads, world: World, ego: Record, sensors: Record, lines: Table, backlog: Table, frame: Record
) -> None:
    """Fill a FRAME, except for its route. `backlog` is a ring of frames, one longer than the latency in ticks."""
    clock = world.clock[0]
    visibility = math.inf if sensors.weatherproof else clock.visibility
    newest = backlog[clock.tick % len(backlog)]
    _sense_objects(roads, world, ego, sensors, min(sensors.range, visibility), newest)
    _sense_signals(roads, world, ego, lines, min(sensors.range, SIGN_SIGHT * visibility), newest)
    stale = backlog[max(clock.tick - len(backlog) + 1, 0) % len(backlog)]
    frame.t, frame.object_count, frame.signal_count = clock.t, stale.object_count, stale.signal_count
    for index in range(stale.object_count):
        frame.objects[index] = stale.objects[index]
    for index in range(stale.signal_count):
        frame.signals[index] = stale.signals[index]
    own = frame.ego
    own.x, own.y, own.z, own.heading, own.speed, own.accel = ego.x, ego.y, ego.z, ego.heading, ego.speed, ego.accel
    own.yaw_rate, own.steer, own.length, own.width = ego.yaw_rate, ego.steer, ego.length, ego.width
    own.wheelbase, own.rear_axle_offset = ego.vehicle.wheelbase, 0.5 * ego.vehicle.wheelbase
    if sensors.set_speed > 0.0:
        frame.speed_limit = sensors.set_speed
    elif ego.lane >= 0:
        frame.speed_limit = roads.points[point_number(roads.lanes[ego.lane], ego.s)].limit
