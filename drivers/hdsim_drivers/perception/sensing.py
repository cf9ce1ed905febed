"""Sensing, with occlusion. One look at the road gives what is within range, in the field of view and not hidden."""

import math

from hdsim.engine.kinds import OBSTACLE
from hdsim.engine.neighbours import gather_roughly
from hdsim.engine.state import WRECK, World
from hdsim.geometry import crosses_sight, reach
from hdsim.jit import Ints, Record, Table, kernel
from hdsim.roads.tables import GREEN, LIGHT, RED, UNCONTROLLED, Roads
from hdsim_drivers.perception.attention import BEHIND, IGNORED, TALL, direct_attention, notice, rank_of
from hdsim_drivers.scene import MAX_SIGNS, describe

SIGHT = 200.0  # m in clear weather
SIGN_SIGHT = 1.5  # lights carry this much farther through bad weather
MEMORY_SECONDS = 2.0  # for which a hidden object is expected to carry on
MIRROR_REACH = 0.4  # m out from the side
STEEPEST_ROAD, LEVEL_HEIGHT = 0.09, 3.0  # gradient, and m beyond it, that tell a bridge from a slope
WINDOWS = 0.4  # share of the view that a car in between takes away
NARROW = 1.2  # m of width: a two-wheeler or pedestrian, who hides nothing and cannot be seen through windows
COVERED = 0.8  # share of a target's height and width that must be covered to hide it
WIDE_TARGET = 2.5  # m from the middle to the edge, from which a target may show between two things that hide its ends
VIEW_LEAD = 0.35  # share of its range by which the field of view lies ahead, when nothing behind matters


@kernel
def shows_hazards(actor: Record) -> bool:
    return bool(actor.status == WRECK or actor.kind == OBSTACLE)


@kernel
def is_steeply_off(own: Record, other: Record) -> bool:
    """Whether `other` is too far above or below to be on the same ground."""
    rise = abs(other.z - own.z) - LEVEL_HEIGHT
    return bool(rise > 0.0 and rise * rise > STEEPEST_ROAD**2 * ((other.x - own.x) ** 2 + (other.y - own.y) ** 2))


@kernel
def on_another_level(roads: Roads, own: Record, other: Record) -> bool:
    if not is_steeply_off(own, other):
        return False
    if own.lane < 0 or other.lane < 0:
        return True
    lane, bundle = roads.lanes[own.lane], roads.lanes[other.lane].bundle
    return bool(bundle != lane.bundle and (lane.oncoming < 0 or bundle != roads.lanes[lane.oncoming].bundle))


@kernel
def opacity(blocker: Record, target: Record, through_windows: bool) -> float:
    is_narrow = blocker.width < NARROW and (blocker.kind != OBSTACLE or blocker.length < NARROW)  # a wall is thin too
    if blocker.height < COVERED * target.height or is_narrow:
        return 0.0
    return WINDOWS if through_windows and blocker.height < TALL and target.width > NARROW else 1.0


@kernel
def is_hidden(
    actors: Table, eye_x: float, eye_y: float, target: Record, blockers: Table, count: int, through_windows: bool
) -> bool:
    """Whether both edges of a target, and the middle of a wide one, are behind others. `blockers` holds slots."""
    dx, dy = target.x - eye_x, target.y - eye_y
    distance = math.sqrt(dx * dx + dy * dy) + 1e-9
    side_x, side_y = -dy / distance, dx / distance
    half = COVERED * reach(target, side_x, side_y)
    for edge in (-half, half, 0.0):
        if edge == 0.0 and half < WIDE_TARGET:
            break
        x, y, blocked = target.x + edge * side_x, target.y + edge * side_y, 0.0
        for index in range(count):
            blocker = actors[blockers[index]]
            if blocker.id != target.id and crosses_sight(blocker, eye_x, eye_y, x, y):
                blocked += opacity(blocker, target, through_windows)
                if blocked >= 1.0:
                    break
        if blocked < 1.0:
            return False
    return True


@kernel
def _read_signs(roads: Roads, world: World, controller: Record, look: Record, sight: float) -> None:
    path, look.sign_count = controller.path, 0
    for index in range(path.count):
        lane = roads.lanes[path.lanes[index]]
        if path.starts[index] - controller.s > sight or look.sign_count == MAX_SIGNS:
            return
        if lane.control != UNCONTROLLED and path.starts[index] + lane.stop_s - controller.s < sight:
            sign = look.signs[look.sign_count]
            sign.lane, sign.signal, sign.control = path.lanes[index], lane.signal, lane.control
            sign.state, sign.age = GREEN, 0.0
            if lane.control == LIGHT:
                light = world.lights[lane.signal]
                sign.state, sign.age = light.state, look.t - light.since
                if light.state == RED:
                    sign.age += roads.signals[lane.signal].amber
            look.sign_count += 1


@kernel
def scan(
    roads: Roads,
    world: World,
    own: Record,
    controller: Record,
    attention: Record,
    found: Ints,
    last: Record,
    look: Record,
) -> None:
    clock, actors = world.clock[0], world.actors
    look.t, look.sight, look.count = clock.t, min(SIGHT, clock.visibility), 0
    direct_attention(roads, controller, own.speed, attention)
    blockers, tall, radius = 0, False, min(look.sight, attention.radius)
    looks_only_ahead = (attention.mirror == 0) & (attention.spot_count == 0) & (not controller.looks_back)
    lead = VIEW_LEAD * radius if looks_only_ahead else 0.0
    x, y, radius = own.x + lead * own.cos, own.y + lead * own.sin, radius - lead
    for index in range(gather_roughly(world.near, x, y, radius, radius, found)):
        slot = found[index]
        other = actors[slot]
        if other.id == own.id or (other.x - x) ** 2 + (other.y - y) ** 2 > radius * radius:
            continue
        group, rank = rank_of(roads, controller, attention, own, other, shows_hazards(other))
        if (group != IGNORED or other.height >= TALL) and not on_another_level(roads, own, other):
            found[blockers] = slot  # `found` is reused for the blockers, behind the entry being read
            blockers += 1
            tall |= other.height >= TALL
            if group != IGNORED:
                notice(attention, slot, group, rank)
    for index in range(attention.count):
        noticed = attention.noticed[index]
        other = actors[noticed.index]
        side = attention.mirror * (0.5 * own.width + MIRROR_REACH) if noticed.group == BEHIND else 0.0
        eye_x, eye_y = own.x - side * own.sin, own.y + side * own.cos
        can_hide = tall or other.width <= NARROW or (blockers > 3 and noticed.group != BEHIND)
        if not (can_hide and is_hidden(actors, eye_x, eye_y, other, found, blockers, True)):
            describe(roads, look.objects[look.count], other, clock.t, shows_hazards(other))
            look.count += 1
            continue
        for before in range(last.count):
            if last.objects[before].id == other.id and clock.t - last.objects[before].t < MEMORY_SECONDS:
                look.objects[look.count] = last.objects[before]
                look.count += 1
                break
    _read_signs(roads, world, controller, look, min(SIGHT, SIGN_SIGHT * clock.visibility))
