"""Whether it is safe to cross, from the lights and from the vehicles in view."""

import math

from hdsim.engine.kinds import PEDESTRIAN
from hdsim.engine.neighbours import gather
from hdsim.engine.state import ACTIVE, World
from hdsim.geometry import clamp, reach
from hdsim.jit import Record, kernel
from hdsim.roads.footways.tables import AT_THE_LINE, MARKED, SHORTEST_WALK, Footways
from hdsim.roads.tables import FAR, RED, STRAIGHT
from hdsim_drivers.pedestrians.state import WAITING
from hdsim_drivers.perception.sensing import is_hidden, is_steeply_off

GO, HURRY, WAIT, BLOCKED = range(4)

SIGHT = 170.0  # m
BODY_ROOM = 0.55  # m that a walker keeps between their centre and a standing vehicle
BERTH = 0.95  # m, likewise from the side of one that passes
PAUSE_WITHIN = 1.4  # m from a vehicle's track, at which a walker stops for it
SPARE_SECONDS = 1.5
GENTLE_BRAKE, FIRM_BRAKE, HARD_BRAKE = 1.5, 3.0, 4.5  # m/s²
UNWARNED, WARNED = 1.3, 0.3  # s that a driver needs to react, who has not seen the walker, or has
WALK_SECONDS = 7.0  # for which a light invites people to set off, unless it has
TURNING_SECONDS = 10.0  # s left for turning traffic after they have crossed
COURTESY = (10.0, 25.0)  # s of standing between which a vehicle at the crossing is let through first


@kernel
def lights_allow(world: World, crossing: Record, pace: float) -> bool:
    t, shown, left = world.clock[0].t, FAR, FAR
    for number in range(crossing.light_count):
        light = world.lights[crossing.lights[number]]
        if light.state != RED:
            return False
        shown, left = min(shown, t - light.since), min(left, light.until - t)
    return bool(left > SHORTEST_WALK and (shown < WALK_SECONDS or left > crossing.length / pace + TURNING_SECONDS))


@kernel
def frame(crossing: Record, thing: Record) -> tuple[float, float]:
    """How far along a crossing something is, and how far to its left."""
    dx, dy = thing.x - crossing.x, thing.y - crossing.y
    return dx * crossing.cos + dy * crossing.sin, dy * crossing.cos - dx * crossing.sin


@kernel
def _needed_brake(vehicle: Record, gap: float, reaction: float) -> float:
    speed = max(vehicle.speed + max(vehicle.accel, 0.0) * reaction, 0.0)
    room = gap - 0.5 * (speed + vehicle.speed) * reaction - min(speed, 1.5)
    return speed * speed / (2.0 * room) if room > 0.0 else FAR


@kernel
def _judge_approach(
    walker: Record, vehicle: Record, gap: float, near: float, far: float, brake: float, t: float
) -> int:
    """For a vehicle `gap` metres from the walker's line, whose track lies from `near` to `far` metres ahead."""
    speed, waiting = vehicle.speed, walker.activity == WAITING
    if far < 0.0 or (speed < 0.1 and gap > 0.0):
        return GO
    enters, leaves = max(near, 0.0) / walker.pace, far / walker.pace + SPARE_SECONDS
    gone = (gap + vehicle.length + 2.0 * BODY_ROOM) / max(speed + 2.0 * min(vehicle.accel, 0.0), 0.1)
    if gone < enters - (SPARE_SECONDS if waiting else 0.4) or gap > leaves * (
        speed + 0.5 * min(clamp(vehicle.accel, 0.0, 2.0) * leaves, 6.0)
    ):
        return GO
    if waiting:
        return GO if _needed_brake(vehicle, gap, UNWARNED + min(enters + 0.5, 3.5)) < brake else WAIT
    if _needed_brake(vehicle, gap, UNWARNED) < FIRM_BRAKE:
        return GO
    # Once under way, people trust a driver who has had them in plain view.
    if t - walker.unseen_at > UNWARNED and _needed_brake(vehicle, gap, WARNED) < HARD_BRAKE:
        return HURRY if near < 0.0 else GO
    if near > PAUSE_WITHIN:
        return GO
    return HURRY if near < -0.3 else WAIT if speed > 0.1 else BLOCKED


@kernel
def _vehicles_in_range(world: World, own: Record) -> int:
    """Leaves their slots in `world.near.found`."""
    found, count = world.near.found, 0
    for index in range(gather(world.near, own.x, own.y, min(SIGHT, world.clock[0].visibility))):
        other = world.actors[found[index]]
        if other.kind != PEDESTRIAN and not is_steeply_off(own, other):
            found[count] = found[index]
            count += 1
    return count


@kernel
def judge_traffic(footways: Footways, world: World, own: Record, walker: Record, line: float) -> int:
    """The gravest verdict on any vehicle, for a walker who keeps `line` metres to the left of their crossing."""
    crossing, t, found = footways.crossings[walker.crossing], world.clock[0].t, world.near.found
    waiting, done = walker.activity == WAITING, frame(crossing, own)[0]
    # With the right of way, or tired of waiting, people step out in front of a driver who can stop.
    entitled = crossing.kind == MARKED or crossing.light_count > 0
    urge = 1.0 if entitled else clamp((t - walker.since) / 12.0 + 2.0 * walker.boldness - 1.0, 0.0, 1.0)
    brake = urge * (GENTLE_BRAKE + (FIRM_BRAKE - GENTLE_BRAKE) * walker.boldness)
    gravest, count = GO, _vehicles_in_range(world, own)
    for index in range(count):
        vehicle = world.actors[found[index]]
        along, aside = frame(crossing, vehicle)
        off_line = abs(aside - line) - reach(vehicle, -crossing.sin, crossing.cos)
        if waiting and 0.0 < along < crossing.length and off_line < BODY_ROOM and vehicle.speed < 2.0:
            return WAIT
        if vehicle.status != ACTIVE or vehicle.kind > PEDESTRIAN:
            continue
        decision, matters = GO, False
        for row in range(crossing.first_cut, crossing.first_cut + crossing.cut_count):
            cut = footways.cuts[row]
            for entry in range(footways.feeder_start[cut.lane], footways.feeder_start[cut.lane + 1]):
                feeder = footways.feeders[entry]
                if feeder.lane != vehicle.lane:
                    continue
                squareness = max(abs(cut.from_left), 0.5)
                to_cut = feeder.distance + cut.s - vehicle.s - 0.5 * vehicle.length
                gap = to_cut - line * cut.from_left - BODY_ROOM
                if gap < -vehicle.length - 2.0 * BODY_ROOM:
                    break
                if (
                    feeder.turn != STRAIGHT
                    and feeder.turn != vehicle.indicator
                    and feeder.from_turn + cut.s > AT_THE_LINE
                ):
                    break
                if feeder.signal >= 0 and feeder.from_line + cut.s > 0.0:
                    light, to_line = world.lights[feeder.signal], to_cut - feeder.from_line - cut.s
                    if (
                        light.state == RED
                        and light.until > t + 2.0
                        and _needed_brake(vehicle, to_line + 1.5, 0.0) < FIRM_BRAKE
                    ):
                        break
                if waiting and gap < 10.0 and COURTESY[0] < vehicle.standing < COURTESY[1]:
                    decision = WAIT
                track = cut.at + vehicle.d * math.copysign(1.0, cut.from_left) - done
                half = (0.5 * vehicle.width + BERTH) / squareness
                matters |= track + half > 0.0 and gap < 5.0 + 6.0 * vehicle.speed
                decision = max(decision, _judge_approach(walker, vehicle, gap, track - half, track + half, brake, t))
                break
        if matters and not waiting and is_hidden(world.actors, vehicle.x, vehicle.y, own, found, count, True):
            walker.unseen_at = t
        if decision > gravest and not is_hidden(world.actors, own.x, own.y, vehicle, found, count, True):
            gravest = decision
    return gravest


@kernel
def is_barred(world: World, own: Record, way_x: float, way_y: float) -> bool:
    """Whether the next steps in a direction lead into a vehicle, or into the place where one is about to be."""
    x, y = own.x + 0.6 * way_x, own.y + 0.6 * way_y
    for index in range(gather(world.near, x, y, 16.0)):
        other = world.actors[world.near.found[index]]
        if other.kind == PEDESTRIAN or abs(other.z - own.z) > 2.5:
            continue
        sweep, room = 0.4 * other.speed, BODY_ROOM + 0.25 * min(abs(other.speed), 1.0) - 0.15
        then = _outside(other, sweep, x, y)
        # Whoever is in a vehicle's way already is better off moving on.
        now = _outside(other, sweep, own.x, own.y)
        if then < room and then < now - 0.05 and now > 0.0:
            return True
    return False


@kernel
def _outside(box: Record, sweep: float, x: float, y: float) -> float:
    """How far a point is outside a box that is drawn out forwards by twice `sweep`."""
    dx, dy = x - box.x, y - box.y
    along, across = abs(dx * box.cos + dy * box.sin - sweep), abs(dy * box.cos - dx * box.sin)
    return max(along - 0.5 * box.length - abs(sweep), across - 0.5 * box.width)
