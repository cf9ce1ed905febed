"""Responses to whatever is in the path or about to be: leaders, cut-ins, obstacles and oncoming vehicles."""

from hdsim.engine.kinds import CYCLIST, MOTORCYCLE, PEDESTRIAN
from hdsim.geometry import clamp
from hdsim.jit import Record, hot_kernel, kernel
from hdsim.roads.tables import FAR, Roads
from hdsim_drivers.controller.constants import OFF_PATH, SAME_WAY
from hdsim_drivers.controller.path import SETTLING_LENGTH, SWEEP_BEYOND, expected_offset, gap_to, point_at, swept_gap
from hdsim_drivers.controller.pedestrians import respond_to_pedestrian
from hdsim_drivers.controller.speed import follow, offer_leader, slow_for, stop_short
from hdsim_drivers.controller.state import CUT_IN, FOLLOWING, OBSTACLE_AHEAD, ONCOMING, SLOW_LANE, stop_before
from hdsim_drivers.scene import expected_drift

STANDING, CRAWLING, ROLLING = 0.3, 1.0, 2.0  # m/s below which a vehicle counts as standing, crawling or just rolling
LANE_SHARE = 1.9  # m of width that a motorcycle claims, so that it does not filter through queues
WANDER = 0.2  # m/s of sideways motion that ordinary lane keeping explains
SWEEP_RANGE, LONGEST_SWEEP = 16.0, 20.0  # m: standing objects this near get a swept-path check; its longest reach
PAST_AN_OBSTACLE, NARROW_PASS = 8.0, 0.8  # m/s past an obstacle with less than so many m of clearance
ROOM_TO_STEER = 2.5  # m more behind a leader, for a driver who wants to change lane
PASSING_MARGIN = 12.0  # m/s by which a driver is willing to be faster than the next lane
ROOM_FOR_ONCOMING = 16.0  # m left to a vehicle that has to get back to its own side
PULL_OUT_GAP, PULL_OUT_LENGTHS = 4.5, 0.8  # gap left for pulling out: m, plus this many of its own lengths
IN_LINE = 1.0  # m of lateral offset within which a vehicle is in line with its lane, or with the driver
BEND_SWING, SHIFT_SWING = 0.3, 0.2  # m that the nose swings: times length² × curvature; times length in a shift
LEAST_SWING, SWEPT_CLEARANCE = 0.1, 1.0  # m: more swing, or less clearance from an obstacle, needs the swept path
JUNCTION_GAP, RECOVERY_GAP, LEAST_GAP = 1.6, 0.3, 0.5  # m of swept gap kept: in a junction; edging round; if late
SWEPT_GAP_SAVING = 1.0  # m by which the swept gap to keep is otherwise less than the standstill gap
NEXT_LANE = 2.5  # m of clearance within which somebody may pull out in front
WARY_SHARE, MOST_EASING = 0.3, 2.0  # share of PASSING_MARGIN that a wary driver gives up; most m/s shed per plan
ALONGSIDE_MARGIN, ALONGSIDE_BRAKE = 0.1, 3.0  # m of side margin, and the most m/s², for a vehicle alongside
CYCLIST_MARGIN = 1.2  # m of extra side margin, so that a cyclist does not ride up beside one who signals towards it
LEAST_ACROSS = 0.05  # m/s that count as crossing the path
CROSSING_HORIZON, ENTRY_MARGIN, EXIT_MARGIN = 3.0, 1.0, 0.7  # s of crossing predicted; s of margin before and after


@kernel
def claimed_width(state: Record) -> float:
    return LANE_SHARE if state.vehicle.kind == MOTORCYCLE else state.vehicle.width


@kernel
def room_to_pull_out(state: Record) -> float:
    """The gap to keep behind something that may have to be driven round."""
    return PULL_OUT_GAP + PULL_OUT_LENGTHS * state.vehicle.length


@hot_kernel
def _corridor(state: Record, placed: Record) -> tuple[float, float]:
    """The lateral positions between which an object's centre is in the way while the driver goes past it."""
    first = last = state.shift_to
    gap = gap_to(state, placed)
    if gap < max(state.shift_length - state.shift_done, SETTLING_LENGTH):
        first = expected_offset(state, max(gap, 0.0))
        last = expected_offset(state, placed.along + placed.half_along) if state.changing == 0 else state.shift_to
    half = 0.5 * claimed_width(state) + placed.half_across
    return min(first, last) - half, max(first, last) + half


@kernel
def _crossing_times(lateral: float, speed_across: float, low: float, high: float) -> tuple[float, float]:
    """When something at constant velocity enters and leaves a corridor."""
    if abs(speed_across) < LEAST_ACROSS:
        return (0.0, FAR) if low < lateral < high else (FAR, FAR)
    to_low, to_high = (low - lateral) / speed_across, (high - lateral) / speed_across
    return (max(min(to_low, to_high), 0.0), max(to_low, to_high)) if max(to_low, to_high) > 0.0 else (FAR, FAR)


@kernel
def _is_tight(roads: Roads, state: Record, placed: Record, clearance: float) -> bool:
    """Whether the vehicle's nose or tail may swing far enough out to matter."""
    shifting = state.shift_done < state.shift_length
    if not shifting and placed.on_path and abs(placed.lateral - state.shift_to) < IN_LINE:
        return False
    bend = max(abs(placed.curvature), abs(point_at(roads, state.path, state.s).curvature))
    swing = BEND_SWING * state.vehicle.length**2 * bend + (SHIFT_SWING * state.vehicle.length if shifting else 0.0)
    return bool(swing > LEAST_SWING and clearance < state.constants.side_margin + swing)


@kernel
def _owes_room(state: Record, seen: Record) -> bool:
    """Whether an oncoming vehicle is off its own lane, while the driver is not."""
    return bool(state.passing == 0 and abs(state.d) < IN_LINE and (seen.lane < 0 or abs(seen.d) > IN_LINE))


@kernel
def respond_to_hazards(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    constants, speed = state.constants, scene.speed
    for number in range(scene.count):
        seen, placed = scene.objects[number], scratch.placed[number]
        if placed.along <= 0.0 or abs(placed.lateral) > OFF_PATH:
            continue
        low, high = _corridor(state, placed)
        if seen.kind == PEDESTRIAN and not seen.hazards:
            respond_to_pedestrian(roads, scene, state, scratch, number, low, high)
            continue
        gap = gap_to(state, placed)
        clearance = max(low - placed.lateral, placed.lateral - high)
        standing = abs(seen.speed) < STANDING
        wrong_way = placed.facing < -SAME_WAY and not seen.hazards
        in_junction = seen.lane >= 0 and roads.lanes[seen.lane].conflict_count > 0 and abs(seen.d) < IN_LINE
        standstill_gap = constants.standstill_gap
        if seen.hazards or (wrong_way and state.passing != 0 and state.shift_to != 0.0):
            standstill_gap = room_to_pull_out(state)
        elif state.intent_shown and state.changing == 0:
            standstill_gap += ROOM_TO_STEER
        needs_sweep = state.recovering or (seen.hazards and clearance < SWEPT_CLEARANCE)
        if seen.hazards and clearance < NARROW_PASS:
            slow_for(state, speed, gap, PAST_AN_OBSTACLE, OBSTACLE_AHEAD)
        if standing and gap < SWEEP_RANGE and (needs_sweep or _is_tight(roads, state, placed, clearance)):
            gap = swept_gap(roads, scene, state, scratch.box, seen, min(placed.along + SWEEP_BEYOND, LONGEST_SWEEP))
            if gap < FAR:
                keep = JUNCTION_GAP if in_junction and placed.facing <= SAME_WAY else standstill_gap - SWEPT_GAP_SAVING
                keep = RECOVERY_GAP if state.recovering else keep
                if wrong_way and not in_junction and _owes_room(state, seen):
                    keep = ROOM_FOR_ONCOMING
                stop_before(state, stop_short(gap, keep, LEAST_GAP, speed), OBSTACLE_AHEAD, seen.id)
            continue
        if placed.facing > SAME_WAY and 0.0 < clearance < NEXT_LANE and gap > 0.0:
            # Somebody may pull out of a slow lane.
            faster_by = PASSING_MARGIN * (1.0 - WARY_SHARE * constants.wariness)
            slow_for(state, speed, gap, max(placed.speed_along + faster_by, speed - MOST_EASING), SLOW_LANE)

        margin = constants.side_margin if gap > 0.0 else ALONGSIDE_MARGIN
        if state.vehicle.kind == CYCLIST and gap > 0.0 and seen.indicator * (placed.lateral - state.d) < 0.0:
            margin += CYCLIST_MARGIN * (placed.facing > SAME_WAY)
        in_the_way = clearance < margin
        if abs(placed.facing) < SAME_WAY or seen.lane < 0 or (wrong_way and in_junction):
            # It is across the road. Traffic on a junction's lanes is left to junctions.py until it is in the way.
            if in_junction and seen.speed > ROLLING and (wrong_way or state.stop_gap < gap):
                continue
            reaches_in = max(gap, 0.0) / (speed + CRAWLING)  # s
            enters, leaves = _crossing_times(placed.lateral, placed.speed_across, low - margin, high + margin)
            coming = seen.lane < 0 and enters < min(reaches_in + ENTRY_MARGIN, CROSSING_HORIZON)
            in_the_way = (in_the_way or coming) and leaves > reaches_in - EXIT_MARGIN
            cause = OBSTACLE_AHEAD
        elif in_the_way:
            cause = FOLLOWING
        else:
            drift = seen.drift - clamp(seen.drift, -WANDER, WANDER)
            announced = drift * seen.indicator > 0.0 and placed.facing > 0.0
            horizon = max(constants.drift_horizon, constants.signal_horizon * announced)
            moved = expected_drift(seen, drift, horizon) * (1.0 if placed.facing > 0.0 else -1.0)
            in_the_way = min(moved, 0.0) < high - placed.lateral and max(moved, 0.0) > low - placed.lateral
            cause = CUT_IN
        if not in_the_way:
            continue
        if wrong_way:
            if not in_junction and state.passing == 0 and (not standing or _owes_room(state, seen)):
                standstill_gap = ROOM_FOR_ONCOMING
            own_share = max(speed, CRAWLING) / (max(speed, CRAWLING) + abs(seen.speed))
            offer, cause = offer_leader(scratch, gap * own_share, 0.0, seen, standstill_gap, FAR), ONCOMING
        else:
            most = FAR if gap > 0.0 else ALONGSIDE_BRAKE  # alongside, dropping back is enough
            offer = offer_leader(scratch, gap, placed.speed_along, seen, standstill_gap, most)
        follow(state, scratch, offer, speed, cause)
