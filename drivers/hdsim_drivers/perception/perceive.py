"""A driver's perception in one tick: looks (scans of the road), their delay, and its own motion in between."""

from hdsim import rng
from hdsim.engine.state import World
from hdsim.engine.step import TIME_TOLERANCE
from hdsim.geometry import clamp
from hdsim.jit import Ints, Record, hot_kernel, kernel
from hdsim.roads.locate import point_number
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.perception.edits import speed_factor
from hdsim_drivers.perception.program import DELAY, GLANCE, LANE_BEND, LANE_OFFSET
from hdsim_drivers.perception.self_pacing import seems_steady, something_looms
from hdsim_drivers.perception.sensing import scan
from hdsim_drivers.perception.state import LAPSE_FADE, LOOK_SECONDS, MAX_LOOKS, update_levels

GLANCE_DRIFT = 0.12  # m/s², standard deviation of the sideways slip while the eyes are off the road
LANE_SETTLING = 0.3  # s, time constant that smooths the perceived lane between looks
WANDER_SPEED = 13.0  # m/s; below it, and in narrow lanes, drivers place themselves more exactly
WANDER_ROOM = 1.6  # m of spare lane width
LEAST_WANDER = 0.2  # share of the lane offset that is left in the narrowest lane
MOST_OFFSET = 2.5  # m by which a lane can seem to be displaced
EYES_OFF_FROM = 0.5  # level of the glance edit above which the eyes are off the road
BEND_SECONDS, BEND_RANGE = 2.0, 20.0  # s ahead, and m at least, at which a lane_bend edit has its stated size
STALE_SECONDS = 1.5 * LOOK_SECONDS  # without a new look, after which the last one is extrapolated again


@kernel
def copy_ego_motion(own: Record, scene: Record) -> None:
    scene.x, scene.y, scene.z, scene.cos, scene.sin = own.x, own.y, own.z, own.cos, own.sin
    scene.speed = own.speed


@kernel
def _misread_lane(roads: Roads, perception: Record, own: Record, t: float) -> None:
    offset = perception.levels[LANE_OFFSET]
    if perception.eyes_off_since >= 0.0:
        offset += 0.5 * perception.glance_drift * (t - perception.eyes_off_since + 1.0) ** 2
    looseness = min(own.speed / WANDER_SPEED, 1.0)
    if own.lane >= 0:
        width = 2.0 * roads.points[point_number(roads.lanes[own.lane], own.s)].half_width
        looseness *= clamp((width - own.width) / WANDER_ROOM, LEAST_WANDER, 1.0)
    perception.lane_offset = looseness * clamp(offset, -MOST_OFFSET, MOST_OFFSET)
    perception.lane_bend = 2.0 * perception.levels[LANE_BEND] / max(BEND_SECONDS * own.speed, BEND_RANGE) ** 2


@kernel
def take_look(
    roads: Roads, world: World, own: Record, perception: Record, controller: Record, attention: Record, found: Ints
) -> None:
    """Take a look and queue it for the reaction delay, unless the driver's eyes are off the road."""
    clock = world.clock[0]
    t, first = clock.t, perception.current < 0
    is_glancing = perception.self_paced and perception.eyes_off_since >= 0.0 and t < perception.lapse_end
    if is_glancing and (not seems_steady(controller, own.speed) or something_looms(world, own, found)):
        perception.lapse_end = t - LAPSE_FADE
    update_levels(perception, t, clock.seed, own.id)
    if perception.levels[GLANCE] > EYES_OFF_FROM and not first:
        if perception.eyes_off_since < 0.0:
            perception.eyes_off_since = t
            perception.glances += 1
            draw = rng.triangular(clock.seed, own.id, rng.GLANCE_DRIFT, perception.glances)
            perception.glance_drift = GLANCE_DRIFT * draw
    else:
        perception.eyes_off_since = -1.0
        for free in range(MAX_LOOKS):
            if perception.due[free] == 0.0 and free != perception.current:
                last = perception.looks[perception.latest if not first else MAX_LOOKS - 1]
                scan(roads, world, own, controller, attention, found, last, perception.looks[free])
                # Half a step early, so that rounding to ticks does not lengthen the delay.
                due = t + (0.0 if first else perception.levels[DELAY]) - 0.5 * clock.dt
                perception.due[free] = max(due, perception.due[perception.latest] + TIME_TOLERANCE, TIME_TOLERANCE)
                perception.next_due = min(perception.next_due, perception.due[free]) if not first else 0.0
                perception.latest = free
                break
    _misread_lane(roads, perception, own, t)
    if first:
        perception.next_look = t - LOOK_SECONDS * rng.uniform(clock.seed, own.id, rng.PHASE, 0)
    perception.next_look += LOOK_SECONDS


@kernel
def apply_delay(perception: Record, t: float) -> None:
    """Take up the newest look whose delay has passed."""
    t += 2.0 * TIME_TOLERANCE
    newest, perception.next_due = 0.0, FAR
    for number in range(MAX_LOOKS):
        due = perception.due[number]
        if due > t:
            perception.next_due = min(perception.next_due, due)
        elif due > 0.0:
            perception.due[number] = 0.0
            if due > newest:
                newest, perception.current = due, number


@hot_kernel
def is_look_due(perception: Record, t: float) -> bool:
    return bool(t + 2.0 * TIME_TOLERANCE >= perception.next_look)


@hot_kernel
def update_ego_state(clock: Record, own: Record, perception: Record, scene: Record) -> None:
    """Perceive the own vehicle and its lane, as in every tick, and note whether the scene is to be renewed."""
    now = clock.t + 2.0 * TIME_TOLERANCE
    copy_ego_motion(own, scene)
    scene.t, scene.standing, scene.waiting, scene.grip = clock.t, own.standing, own.waiting, clock.grip
    scene.speed *= speed_factor(perception, own.speed)
    share = clock.dt / (LANE_SETTLING + 0.5 * clock.dt)
    scene.lane_offset += share * (perception.lane_offset - scene.lane_offset)
    scene.lane_bend += share * (perception.lane_bend - scene.lane_bend)
    scene.fresh = (now >= perception.next_due) | (now >= perception.renewed_at + STALE_SECONDS)
