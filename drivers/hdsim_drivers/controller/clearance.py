"""Collision checks of the vehicle's own box along its path, for places where offsets from the path would misjudge."""

from hdsim.engine.kinds import PEDESTRIAN
from hdsim.geometry import separation
from hdsim.jit import Record, kernel, rare_kernel
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.controller.choices import GAP, was_chosen
from hdsim_drivers.controller.constants import EASY_BRAKE
from hdsim_drivers.controller.hazards import (
    IN_LINE,
    JUNCTION_GAP,
    LEAST_GAP,
    LONGEST_SWEEP,
    RECOVERY_GAP,
    ROLLING,
    STANDING,
)
from hdsim_drivers.controller.path import SWEEP_MARGIN, own_box, point_at, swept_gap, tow
from hdsim_drivers.controller.speed import stop_short
from hdsim_drivers.controller.state import OBSTACLE_AHEAD, stop_before
from hdsim_drivers.scene import slide

# Standing vehicles, in a sharp bend.
SWEEP_AHEAD = 4.0  # m beyond its stopping distance that a driver checks
WINDING, WINDING_STEP, WINDING_SPEED = 0.2, 2.0, 9.0  # a bend is sharp from this curvature × length; m; most m/s there

# Moving vehicles, while manoeuvring slowly.
MANOEUVRING = 4.0  # m/s up to which a driver checks them all. A faster one checks only those that are just rolling
NEAR_A_JUNCTION = 6.0  # m from a junction, within which it checks
OFF_CENTRE = 1.2  # m from the middle of its lane, beyond which it checks too
HORIZON, STEP = 2.4, 0.3  # s
DRIFT_LEFT = 0.7  # share of a sideways motion that is expected to outlast a step
OWN_ACCEL = 1.5  # m/s² that the driver expects of itself, up to its target speed


@kernel
def _is_winding(roads: Roads, state: Record, length: float) -> bool:
    ahead = 0.0
    while ahead < length:
        if abs(point_at(roads, state.path, state.s + ahead).curvature) * state.vehicle.length > WINDING:
            return True
        ahead += WINDING_STEP
    return False


@kernel
def _move_on(roads: Roads, other: Record) -> None:
    """Move a vehicle by one STEP. It goes on braking or speeding up, but does not turn round."""
    speed = max(other.speed + other.accel * STEP, 0.0) if other.speed > 0.0 else other.speed
    slide(roads, other, 0.5 * (other.speed + speed) * STEP, other.drift * STEP)
    other.speed, other.drift = speed, DRIFT_LEFT * other.drift


@rare_kernel
def _gap_to_contact(roads: Roads, scene: Record, state: Record, scratch: Record, seen: Record) -> float:
    """How far the driver can go before it would meet a moving vehicle. FAR if stopping would not help."""
    box, t, covered = scratch.box, 0.0, 0.0
    scratch.other = seen
    other = scratch.other
    other.length += abs(seen.speed) * STEP  # so that it cannot jump past between two steps
    own_box(scene, state, box)
    while t < HORIZON:
        t += STEP
        ahead = min(t * min(scene.speed + 0.5 * OWN_ACCEL * t, max(state.target_speed, scene.speed)), state.stop_gap)
        if ahead > covered:
            tow(roads, state, box, ahead)
        _move_on(roads, other)
        if separation(box, other) < SWEEP_MARGIN:
            is_behind = (other.x - box.x) * box.cos + (other.y - box.y) * box.sin < 0.0
            own_box(scene, state, box)
            for _ in range(int(HORIZON / STEP) if is_behind else 0):
                if separation(box, other) < 0.0:
                    return FAR
                _move_on(roads, other)
            return covered
        covered = max(ahead, covered)
    return FAR


@kernel
def keep_clear_of_vehicles(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    """Stop short of any vehicle that would be touched, except one in line, which is a matter of car following."""
    speed = max(scene.speed, 0.0)
    if speed > WINDING_SPEED or (speed == 0.0 and state.stop_gap < LEAST_GAP):
        return
    sweep = min(SWEEP_AHEAD + speed * (1.0 + speed / (2.0 * EASY_BRAKE)), state.stop_gap + JUNCTION_GAP, LONGEST_SWEEP)
    winding = _is_winding(roads, state, sweep)
    manoeuvres = winding or state.recovering or state.changing != 0 or state.to_junction < NEAR_A_JUNCTION
    trusts_the_gap = was_chosen(scene, state, GAP)
    manoeuvres |= abs(state.d) > OFF_CENTRE
    for number in range(scene.count if manoeuvres else 0):
        seen, placed = scene.objects[number], scratch.placed[number]
        if seen.kind == PEDESTRIAN or (placed.on_path and abs(placed.lateral - state.d) < IN_LINE):
            continue
        dx, dy, abreast = seen.x - scene.x, seen.y - scene.y, 0.5 * (state.vehicle.length + seen.length)
        if abs(seen.speed) < STANDING:
            near = dx * dx + dy * dy < (sweep + abreast) ** 2 and dx * scene.cos + dy * scene.sin > -0.5 * seen.length
            gap = swept_gap(roads, scene, state, scratch.box, seen, sweep) if winding and near else FAR
        else:
            near = dx * dx + dy * dy < (abreast + HORIZON * (speed + OWN_ACCEL + abs(seen.speed))) ** 2
            near &= speed < (WINDING_SPEED if abs(seen.speed) < ROLLING else MANOEUVRING) and not trusts_the_gap
            gap = _gap_to_contact(roads, scene, state, scratch, seen) if near else FAR
        if gap < FAR:
            keep = RECOVERY_GAP if state.recovering else JUNCTION_GAP
            stop_before(state, stop_short(gap, keep, LEAST_GAP, speed), OBSTACLE_AHEAD, seen.id)
