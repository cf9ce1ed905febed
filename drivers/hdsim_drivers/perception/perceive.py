"""A driver's perception in one tick: look, understand after a delay, and fill the time between by expectation."""

from hdsim import rng
from hdsim.engine.state import World
from hdsim.engine.step import TIME_TOLERANCE
from hdsim.geometry import clamp
from hdsim.jit import Ints, Record, Table, hot_kernel, kernel
from hdsim.rng import triangular, uniform
from hdsim.roads.locate import point_number
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.perception.edits import edit_scene, pace_factor
from hdsim_drivers.perception.program import DELAY, GLANCE, LANE_BEND, LANE_OFFSET
from hdsim_drivers.perception.sensing import take_look
from hdsim_drivers.perception.state import LOOK_SECONDS, MAX_LOOKS, update_levels

GLANCE_DRIFT = 0.12  # m/s², standard deviation of the sideways slip while the eyes are off the road
LANE_SETTLING = 0.3  # s, time constant that smooths the perceived lane between looks
WANDER_SPEED = 13.0  # m/s; below it, and in narrow lanes, drivers place themselves more exactly
WANDER_ROOM = 1.6  # m of spare lane width


@kernel
def feel_own_motion(own: Record, scene: Record) -> None:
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
        looseness *= clamp((width - own.width) / WANDER_ROOM, 0.2, 1.0)
    perception.lane_offset = looseness * clamp(offset, -2.5, 2.5)
    perception.lane_bend = 2.0 * perception.levels[LANE_BEND] / max(2.0 * own.speed, 20.0) ** 2


@kernel
def look_up(
    roads: Roads,
    world: World,
    cues: Table,
    own: Record,
    perception: Record,
    controller: Record,
    attention: Record,
    found: Ints,
) -> None:
    clock = world.clock[0]
    t, first = clock.t, perception.current < 0
    update_levels(perception, t, clock.seed, own.id)
    if perception.levels[GLANCE] > 0.5 and not first:
        if perception.eyes_off_since < 0.0:
            perception.eyes_off_since = t
            perception.glances += 1
            perception.glance_drift = GLANCE_DRIFT * triangular(
                clock.seed, own.id, rng.GLANCE_DRIFT, perception.glances
            )
    else:
        perception.eyes_off_since = -1.0
        for free in range(MAX_LOOKS):
            if perception.due[free] == 0.0 and free != perception.current:
                last = perception.looks[perception.latest if not first else MAX_LOOKS - 1]
                take_look(roads, world, cues, own, controller, attention, found, last, perception.looks[free])
                # Half a step early, so that rounding to ticks does not lengthen the delay.
                due = t + (0.0 if first else perception.levels[DELAY]) - 0.5 * clock.dt
                perception.due[free] = max(due, perception.due[perception.latest] + TIME_TOLERANCE, TIME_TOLERANCE)
                perception.next_due = min(perception.next_due, perception.due[free]) if not first else 0.0
                perception.latest = free
                break
    _misread_lane(roads, perception, own, t)
    if first:
        perception.next_look = t - LOOK_SECONDS * uniform(clock.seed, own.id, rng.PHASE, 0)
    perception.next_look += LOOK_SECONDS


@kernel
def understand(perception: Record, t: float) -> None:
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
def feel(clock: Record, own: Record, perception: Record, scene: Record) -> None:
    """What is perceived in every tick. It also says whether the scene is to be renewed."""
    now = clock.t + 2.0 * TIME_TOLERANCE
    feel_own_motion(own, scene)
    scene.t, scene.standing, scene.grip = clock.t, own.standing, clock.grip
    scene.speed *= pace_factor(perception, own.speed)
    share = clock.dt / (LANE_SETTLING + 0.5 * clock.dt)
    scene.lane_offset += share * (perception.lane_offset - scene.lane_offset)
    scene.lane_bend += share * (perception.lane_bend - scene.lane_bend)
    scene.fresh = (now >= perception.next_due) | (now >= perception.composed_at + 1.5 * LOOK_SECONDS)


@kernel
def renew_scene(roads: Roads, clock: Record, own: Record, perception: Record, scene: Record) -> None:
    """From the look that `understand` has taken up."""
    perception.composed_at = clock.t
    edit_scene(roads, perception, own, clock.seed, perception.looks[perception.current], scene)
