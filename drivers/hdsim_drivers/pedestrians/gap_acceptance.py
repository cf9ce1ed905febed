"""Pedestrian gap acceptance: whether it is safe to cross, from the lights and from the vehicles in view."""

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
BODY_ROOM = 0.55  # m that a pedestrian keeps between their centre and a standing vehicle
BERTH = 0.95  # m that a pedestrian keeps between their centre and the side of a passing vehicle
PAUSE_WITHIN = 1.4  # m from a vehicle's track, at which a pedestrian stops for it
SPARE_SECONDS, SPARE_UNDER_WAY = 1.5, 0.4  # s to cross behind a passing vehicle: when waiting; once crossing
GENTLE_BRAKE, FIRM_BRAKE, HARD_BRAKE = 1.5, 3.0, 4.5  # m/s²
UNWARNED, WARNED = 1.3, 0.3  # s that a driver needs to react: who has not seen the pedestrian; who has
WALK_SECONDS = 7.0  # s after the traffic's lights turn red, in which people may set off
TURNING_SECONDS = 10.0  # later they need time to cross, plus these s for turning traffic
COURTESY_FROM, COURTESY_TO = 10.0, 25.0  # a vehicle that has stood between these many s is let through first
COURTESY_RANGE = 10.0  # m from the crossing within which a vehicle gets that courtesy
AT_REST, ROLLING = 0.1, 2.0  # m/s of a vehicle
STOP_MARGIN = 1.5  # m that a vehicle is expected to stop short of a person, and may run over a stop line
SLOWING_SECONDS, RED_SECONDS = 2.0, 2.0  # s that a vehicle is expected to keep slowing; s that its light must stay red
MOST_ACCEL, MOST_GAIN = 2.0, 6.0  # m/s² and m/s by which a vehicle is expected to speed up
NOTICE_SECONDS, LONGEST_NOTICE = 0.5, 3.5  # s for a driver to notice a person in its track; most s from setting off
IN_THE_TRACK = 0.3  # m into a vehicle's track, from which hurrying on is better than stopping
IMPATIENT_AFTER = 12.0  # s of waiting, by when a person of middling boldness steps out as if entitled
LEAST_SQUARENESS = 0.5  # the least sine that is assumed for the angle between a lane and the crossing
WATCH_RANGE, WATCH_SECONDS = 5.0, 6.0  # m, and s of travel more, within which a driver's view of a person matters
NEXT_STEP, NEARING = 0.6, 0.05  # m ahead that are checked for vehicles; m nearer that count as approaching one
HELD_SECONDS, MID_TURN, SWING_ROOM = 5.0, 0.1, 3.5  # s that a vehicle has stood, rad of its wheels, and m from it
SEARCH_RADIUS, OTHER_LEVEL = 16.0, 2.5  # m
HALF_SWEEP_SECONDS = 0.4  # a vehicle's box is extended forwards by twice this many s of its travel
MOVING_MARGIN, BODY_SLACK = 0.25, 0.15  # m more from a vehicle that moves at 1 m/s or more; m less from any


@kernel
def lights_allow(world: World, crossing: Record, speed: float) -> bool:
    t, shown, left = world.clock[0].t, FAR, FAR
    for number in range(crossing.light_count):
        light = world.lights[crossing.lights[number]]
        if light.state != RED:
            return False
        shown, left = min(shown, t - light.since), min(left, light.until - t)
    return bool(left > SHORTEST_WALK and (shown < WALK_SECONDS or left > crossing.length / speed + TURNING_SECONDS))


@kernel
def crossing_frame(crossing: Record, thing: Record) -> tuple[float, float]:
    """How far along a crossing something is, and how far to its left."""
    dx, dy = thing.x - crossing.x, thing.y - crossing.y
    return dx * crossing.cos + dy * crossing.sin, dy * crossing.cos - dx * crossing.sin


@kernel
def _needed_brake(vehicle: Record, gap: float, reaction: float) -> float:
    speed = max(vehicle.speed + max(vehicle.accel, 0.0) * reaction, 0.0)
    room = gap - 0.5 * (speed + vehicle.speed) * reaction - min(speed, STOP_MARGIN)
    return speed * speed / (2.0 * room) if room > 0.0 else FAR


@kernel
def _judge_approach(state: Record, vehicle: Record, gap: float, near: float, far: float, brake: float, t: float) -> int:
    """For a vehicle `gap` metres from the pedestrian's line, whose track lies from `near` to `far` metres ahead."""
    speed, waiting = vehicle.speed, state.activity == WAITING
    if far < 0.0 or (speed < AT_REST and gap > 0.0):
        return GO
    enters, leaves = max(near, 0.0) / state.usual_speed, far / state.usual_speed + SPARE_SECONDS
    gone = (gap + vehicle.length + 2.0 * BODY_ROOM) / max(speed + SLOWING_SECONDS * min(vehicle.accel, 0.0), AT_REST)
    mean_speed = speed + 0.5 * min(clamp(vehicle.accel, 0.0, MOST_ACCEL) * leaves, MOST_GAIN)
    if gone < enters - (SPARE_SECONDS if waiting else SPARE_UNDER_WAY) or gap > leaves * mean_speed:
        return GO
    if waiting:
        reaction = UNWARNED + min(enters + NOTICE_SECONDS, LONGEST_NOTICE)
        return GO if _needed_brake(vehicle, gap, reaction) < brake else WAIT
    if _needed_brake(vehicle, gap, UNWARNED) < FIRM_BRAKE:
        return GO
    # Once under way, people trust a driver who has had them in plain view.
    if t - state.unseen_at > UNWARNED and _needed_brake(vehicle, gap, WARNED) < HARD_BRAKE:
        return HURRY if near < 0.0 else GO
    if near > PAUSE_WITHIN:
        return GO
    return HURRY if near < -IN_THE_TRACK else WAIT if speed > AT_REST else BLOCKED


@kernel
def _vehicles_in_range(world: World, own: Record) -> int:
    """Count the vehicles in sight range, and leave their slots in `world.near.found`."""
    found, count = world.near.found, 0
    for index in range(gather(world.near, own.x, own.y, min(SIGHT, world.clock[0].visibility))):
        other = world.actors[found[index]]
        if other.kind != PEDESTRIAN and not is_steeply_off(own, other):
            found[count] = found[index]
            count += 1
    return count


@kernel
def judge_traffic(footways: Footways, world: World, own: Record, state: Record, line: float) -> int:
    """The strictest decision on any vehicle, for a person who keeps `line` metres to the left of their crossing."""
    crossing, t, found = footways.crossings[state.crossing], world.clock[0].t, world.near.found
    waiting, done = state.activity == WAITING, crossing_frame(crossing, own)[0]
    # With the right of way, or tired of waiting, people step out in front of a driver who can stop.
    entitled = crossing.kind == MARKED or crossing.light_count > 0
    urge = 1.0 if entitled else clamp((t - state.since) / IMPATIENT_AFTER + 2.0 * state.boldness - 1.0, 0.0, 1.0)
    brake = urge * (GENTLE_BRAKE + (FIRM_BRAKE - GENTLE_BRAKE) * state.boldness)
    strictest, count = GO, _vehicles_in_range(world, own)
    for index in range(count):
        vehicle = world.actors[found[index]]
        along, aside = crossing_frame(crossing, vehicle)
        off_line = abs(aside - line) - reach(vehicle, -crossing.sin, crossing.cos)
        if waiting and 0.0 < along < crossing.length and off_line < BODY_ROOM and vehicle.speed < ROLLING:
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
                squareness = max(abs(cut.from_left), LEAST_SQUARENESS)
                to_cut = feeder.distance + cut.s - vehicle.s - 0.5 * vehicle.length
                gap = to_cut - line * cut.from_left - BODY_ROOM
                if gap < -vehicle.length - 2.0 * BODY_ROOM:
                    break
                unsignalled = feeder.turn != STRAIGHT and feeder.turn != vehicle.indicator
                if unsignalled and feeder.from_turn + cut.s > AT_THE_LINE:
                    break
                if feeder.signal >= 0 and feeder.from_line + cut.s > 0.0:
                    light, to_line = world.lights[feeder.signal], to_cut - feeder.from_line - cut.s
                    stays_red = light.state == RED and light.until > t + RED_SECONDS
                    if stays_red and _needed_brake(vehicle, to_line + STOP_MARGIN, 0.0) < FIRM_BRAKE:
                        break
                if waiting and gap < COURTESY_RANGE and COURTESY_FROM < vehicle.standing < COURTESY_TO:
                    decision = WAIT
                track = cut.at + vehicle.d * math.copysign(1.0, cut.from_left) - done
                half = (0.5 * vehicle.width + BERTH) / squareness
                matters |= track + half > 0.0 and gap < WATCH_RANGE + WATCH_SECONDS * vehicle.speed
                decision = max(decision, _judge_approach(state, vehicle, gap, track - half, track + half, brake, t))
                break
        if matters and not waiting and is_hidden(world.actors, vehicle.x, vehicle.y, own, found, count, True):
            state.unseen_at = t
        if decision > strictest and not is_hidden(world.actors, own.x, own.y, vehicle, found, count, True):
            strictest = decision
    return strictest


@kernel
def is_barred(world: World, own: Record, way_x: float, way_y: float) -> bool:
    """Whether the next steps in a direction lead into a vehicle, or into the place where one is about to be."""
    x, y = own.x + NEXT_STEP * way_x, own.y + NEXT_STEP * way_y
    for index in range(gather(world.near, x, y, SEARCH_RADIUS)):
        other = world.actors[world.near.found[index]]
        if other.kind == PEDESTRIAN or abs(other.z - own.z) > OTHER_LEVEL:
            continue
        sweep = HALF_SWEEP_SECONDS * other.speed
        room = BODY_ROOM + MOVING_MARGIN * min(abs(other.speed), 1.0) - BODY_SLACK
        then = _outside(other, sweep, x, y)
        # Whoever is in a vehicle's way already is better off moving on.
        now = _outside(other, sweep, own.x, own.y)
        if then < room and then < now - NEARING and now > 0.0:
            return True
    return False


@kernel
def away_from_vehicles(world: World, own: Record) -> tuple[float, float]:
    """A vector that leads away from the nearest vehicle."""
    nearest, way = math.inf, (own.cos, own.sin)
    for index in range(gather(world.near, own.x, own.y, SEARCH_RADIUS)):
        other = world.actors[world.near.found[index]]
        if other.kind != PEDESTRIAN and _outside(other, 0.0, own.x, own.y) < nearest:
            dx, dy = own.x - other.x, own.y - other.y
            along = clamp(dx * other.cos + dy * other.sin, -0.4 * other.length, 0.4 * other.length)
            nearest, way = _outside(other, 0.0, own.x, own.y), (dx - along * other.cos, dy - along * other.sin)
    return way


@kernel
def holds_up_a_turn(world: World, own: Record) -> bool:
    """Whether a vehicle has stopped in mid-turn with its nose near the person, whom it cannot swing past."""
    for index in range(gather(world.near, own.x, own.y, SEARCH_RADIUS)):
        other = world.actors[world.near.found[index]]
        ahead = (own.x - other.x) * other.cos + (own.y - other.y) * other.sin > 0.0
        is_held = other.kind < PEDESTRIAN and other.standing > HELD_SECONDS and abs(other.steer) > MID_TURN
        if is_held and ahead and _outside(other, 0.0, own.x, own.y) < SWING_ROOM:
            return True
    return False


@kernel
def _outside(box: Record, sweep: float, x: float, y: float) -> float:
    """How far a point is outside a box that is extended forwards by twice `sweep`."""
    dx, dy = x - box.x, y - box.y
    along, across = abs(dx * box.cos + dy * box.sin - sweep), abs(dy * box.cos - dx * box.sin)
    return max(along - 0.5 * box.length - abs(sweep), across - 0.5 * box.width)
