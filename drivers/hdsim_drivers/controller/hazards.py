"""Whatever is in the way, or is about to be: leaders, cut-ins, obstacles, people and oncoming vehicles."""

from hdsim.engine.kinds import CYCLIST, MOTORCYCLE, PEDESTRIAN
from hdsim.geometry import clamp
from hdsim.jit import Record, hot_kernel, kernel
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.controller.path import expected_offset, gap_to, point_at, swept_gap
from hdsim_drivers.controller.pedestrians import heed_pedestrian
from hdsim_drivers.controller.speed import follow, offer_leader, slow_for
from hdsim_drivers.controller.state import CUT_IN, FOLLOWING, OBSTACLE_AHEAD, ONCOMING, SLOW_LANE, stop_before
from hdsim_drivers.scene import expected_drift

STANDING = 0.3  # m/s
LANE_SHARE = 1.9  # m that a motorcycle keeps free, as it does not filter through queues
WANDER = 0.2  # m/s of sideways motion that ordinary lane keeping explains
SWEEP_RANGE = 16.0  # m within which standing objects are checked against the exact swept path
PAST_AN_OBSTACLE = 8.0  # m/s, where there is little room
ROOM_TO_STEER = 2.5  # m more behind a leader, for a driver who wants to change lane
PASSING_MARGIN = 12.0  # m/s by which a driver is willing to be faster than the next lane
ROOM_FOR_ONCOMING = 16.0  # m left to a vehicle that has to get back to its own side


@kernel
def claimed_width(state: Record) -> float:
    return LANE_SHARE if state.vehicle.kind == MOTORCYCLE else state.vehicle.width


@kernel
def room_to_pull_out(state: Record) -> float:
    """The gap to keep behind something that may have to be driven round."""
    return 4.5 + 0.8 * state.vehicle.length


@hot_kernel
def _corridor(state: Record, placed: Record) -> tuple[float, float]:
    """The lateral positions between which an object's centre is in the way while the driver goes past it."""
    first = last = state.shift_to
    gap = gap_to(state, placed)
    if gap < max(state.shift_length - state.shift_done, 12.0):
        first = expected_offset(state, max(gap, 0.0))
        last = expected_offset(state, placed.along + placed.half_along) if state.changing == 0 else state.shift_to
    half = 0.5 * claimed_width(state) + placed.half_across
    return min(first, last) - half, max(first, last) + half


@kernel
def _crossing_times(lateral: float, speed_across: float, low: float, high: float) -> tuple[float, float]:
    """When something at constant velocity enters and leaves a corridor."""
    if abs(speed_across) < 0.05:
        return (0.0, FAR) if low < lateral < high else (FAR, FAR)
    to_low, to_high = (low - lateral) / speed_across, (high - lateral) / speed_across
    return (max(min(to_low, to_high), 0.0), max(to_low, to_high)) if max(to_low, to_high) > 0.0 else (FAR, FAR)


@kernel
def _is_tight(roads: Roads, state: Record, placed: Record, clearance: float) -> bool:
    """Whether the vehicle's nose or tail may swing far enough out to matter."""
    shifting = state.shift_done < state.shift_length
    if not shifting and placed.on_path and abs(placed.lateral - state.shift_to) < 1.0:
        return False
    bend = max(abs(placed.curvature), abs(point_at(roads, state.path, state.s).curvature))
    swing = 0.3 * state.vehicle.length**2 * bend + (0.2 * state.vehicle.length if shifting else 0.0)
    return bool(swing > 0.1 and clearance < state.constants.side_margin + swing)


@kernel
def heed_hazards(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    constants, speed = state.constants, scene.speed
    for number in range(scene.count):
        seen, placed = scene.objects[number], scratch.placed[number]
        if placed.along <= 0.0 or abs(placed.lateral) > 25.0:
            continue
        if seen.kind == PEDESTRIAN and not seen.hazards:
            heed_pedestrian(roads, scene, state, scratch, seen, placed, _corridor(state, placed))
            continue
        low, high = _corridor(state, placed)
        gap = gap_to(state, placed)
        clearance = max(low - placed.lateral, placed.lateral - high)
        standing = abs(seen.speed) < STANDING
        wrong_way = placed.facing < -0.7 and not seen.hazards
        in_junction = seen.lane >= 0 and roads.lanes[seen.lane].conflict_count > 0 and abs(seen.d) < 1.0
        standstill_gap = constants.standstill_gap
        if seen.hazards or (wrong_way and state.passing != 0 and state.shift_to != 0.0):
            standstill_gap = room_to_pull_out(state)
        elif state.intent_shown and state.changing == 0:
            standstill_gap += ROOM_TO_STEER
        by_eye = state.squeezing or (seen.hazards and clearance < 1.0)
        if seen.hazards and clearance < 0.8:
            slow_for(state, speed, gap, PAST_AN_OBSTACLE, OBSTACLE_AHEAD)
        if standing and gap < SWEEP_RANGE and (by_eye or _is_tight(roads, state, placed, clearance)):
            gap = swept_gap(roads, scene, state, scratch.box, seen, min(placed.along + 2.0, SWEEP_RANGE + 4.0))
            if gap < FAR:
                keep = 1.6 if in_junction and placed.facing <= 0.7 else standstill_gap - 1.0
                keep = 0.3 if state.squeezing else keep
                if wrong_way and not in_junction and state.passing == 0:
                    keep = ROOM_FOR_ONCOMING
                stop_before(state, max(gap - keep, min(speed * speed / 5.0, gap - 0.5)), OBSTACLE_AHEAD, seen.id)
            continue
        if placed.facing > 0.7 and 0.0 < clearance < 2.5 and gap > 0.0:
            # Somebody may pull out of a slow lane.
            faster_by = PASSING_MARGIN * (1.0 - 0.3 * constants.wariness)
            slow_for(state, speed, gap, max(placed.speed_along + faster_by, speed - 2.0), SLOW_LANE)

        margin = constants.side_margin if gap > 0.0 else 0.1
        if state.vehicle.kind == CYCLIST and gap > 0.0 and seen.indicator * (placed.lateral - state.d) < 0.0:
            margin += 1.2 * (placed.facing > 0.7)  # no riding up the inside of somebody who signals to come over
        in_the_way = clearance < margin
        if abs(placed.facing) < 0.7 or seen.lane < 0 or (wrong_way and in_junction):
            # Across the road. What follows a lane there is the junction's business until it is really in the way.
            if in_junction and seen.speed > 2.0 and (wrong_way or state.stop_gap < gap):
                continue
            reaches_in = max(gap, 0.0) / (speed + 1.0)  # s
            enters, leaves = _crossing_times(placed.lateral, placed.speed_across, low - margin, high + margin)
            coming = seen.lane < 0 and enters < min(reaches_in + 1.0, 3.0)
            in_the_way = (in_the_way or coming) and leaves > reaches_in - 0.7
            cause = OBSTACLE_AHEAD
        elif in_the_way:
            cause = FOLLOWING
        else:
            drift = seen.drift - clamp(seen.drift, -WANDER, WANDER)
            moved = expected_drift(seen, drift, constants.drift_horizon) * (1.0 if placed.facing > 0.0 else -1.0)
            in_the_way = min(moved, 0.0) < high - placed.lateral and max(moved, 0.0) > low - placed.lateral
            cause = CUT_IN
        if not in_the_way:
            continue
        if wrong_way:
            if not in_junction and state.passing == 0:
                standstill_gap = ROOM_FOR_ONCOMING
            own_share = max(speed, 1.0) / (max(speed, 1.0) + abs(seen.speed))
            follow(
                state, scratch, offer_leader(scratch, gap * own_share, 0.0, seen, standstill_gap, FAR), speed, ONCOMING
            )
        else:
            most = FAR if gap > 0.0 else 3.0  # alongside, dropping back is enough
            follow(
                state, scratch, offer_leader(scratch, gap, placed.speed_along, seen, standstill_gap, most), speed, cause
            )
