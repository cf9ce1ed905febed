"""Courtesy: making room for a driver who signals to change lane, or to get round an obstacle."""

from hdsim.jit import Record, kernel
from hdsim.roads.locate import neighbour
from hdsim.roads.tables import Roads
from hdsim_drivers.controller.constants import EASY_BRAKE, IN_LANE, PARALLEL
from hdsim_drivers.controller.hazards import CRAWLING
from hdsim_drivers.controller.lane_change import NEXT_LANE_FROM, SLOW_TRAFFIC
from hdsim_drivers.controller.passing import HEAD_ON, IMPATIENT_AFTER, ONCOMING_WITHIN, TAKING_THE_LANE
from hdsim_drivers.controller.path import gap_to, point_at
from hdsim_drivers.controller.speed import follow, needed_brake, offer_leader
from hdsim_drivers.controller.state import LETTING_IN, stop_before
from hdsim_drivers.scene import LANE_WIDTH, likeliest_next

# Letting others in.
FAVOUR_BRAKE, MOST_FAVOUR_BRAKE = 1.8, 2.2  # m/s² of braking to let somebody in: to decide to; at most afterwards
FAVOUR_FROM, FAVOUR_CLEARANCE, FAVOUR_GAP = 0.7, 1.2, 1.0  # m of gap: the least; left after braking; extra at a stop
NEXT_LANE_TO = 1.57  # lane widths to the side, within which a vehicle is in the next lane
LONGEST_FAVOUR = 55.0  # s of waiting, after which a driver lets nobody in; twice that for one who has waited longer
TURN_RANGE = 50.0  # m from a turn, within which an indicator means the turn
PRESSED_SECONDS = 12.0  # s from the end of its lane, within which a vehicle has to come over

# Letting an oncoming driver pass.
FAVOUR_ROOM, FAVOUR_LENGTHS, FAVOUR_SLACK = 22.0, 3.5, 2.0  # gap left for it: m, plus its lengths; m that may lack
LONGEST_PAUSE = 40.0  # s of its own waiting, after which a driver goes on


@kernel
def _signals_change(roads: Roads, seen: Record) -> bool:
    """Whether an indicator means a lane change and not a turn."""
    if seen.indicator == 0 or seen.lane < 0:
        return False
    lane = roads.lanes[seen.lane]
    if neighbour(lane, seen.indicator) < 0:
        return False
    if lane.next_count > 0 and lane.length - seen.s < TURN_RANGE:
        return bool(roads.lanes[likeliest_next(roads, lane, seen.indicator)].turn != seen.indicator)
    return True


@kernel
def let_others_in(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    reach = NEXT_LANE_TO * max(2.0 * point_at(roads, state.path, state.s).half_width, LANE_WIDTH)
    for number in range(scene.count):
        seen, placed = scene.objects[number], scratch.placed[number]
        beside = seen.indicator * placed.lateral < -NEXT_LANE_FROM and abs(placed.lateral) < reach
        if not (beside and placed.facing > PARALLEL):
            continue
        overtakes = seen.lane < 0 or (placed.on_path and abs(seen.d) > IN_LANE)  # and has to get back in
        if not overtakes and (placed.on_path or not _signals_change(roads, seen)):
            continue
        waited = scene.standing if seen.standing > LONGEST_FAVOUR else scene.waiting  # in a queue that only crawls
        if waited > (2.0 if seen.waiting > scene.waiting else 1.0) * LONGEST_FAVOUR:
            continue
        gap = gap_to(state, placed)
        pressed = overtakes or seen.speed < SLOW_TRAFFIC
        pressed = pressed or roads.lanes[seen.lane].merge_by - seen.s < PRESSED_SECONDS * seen.speed
        needed = needed_brake(gap - FAVOUR_CLEARANCE, scene.speed, seen.speed, 0.0)
        under_way = seen.speed > 0.0 and scene.speed < CRAWLING
        if pressed and gap > (0.0 if under_way else FAVOUR_FROM) and needed < FAVOUR_BRAKE:
            standstill_gap = state.constants.standstill_gap + FAVOUR_GAP
            offer = offer_leader(scratch, gap, seen.speed, seen, standstill_gap, MOST_FAVOUR_BRAKE)
            follow(state, scratch, offer, scene.speed, LETTING_IN)


@kernel
def let_oncoming_pass(roads: Roads, scene: Record, state: Record, scratch: Record) -> None:
    """Leave a gap in the queue for an oncoming driver who has long been signalling to get round an obstacle."""
    oncoming = roads.lanes[state.path.lanes[0]].oncoming
    for number in range(scene.count if oncoming >= 0 and state.passing == 0 else 0):
        seen, placed = scene.objects[number], scratch.placed[number]
        is_opposite = seen.lane >= 0 and placed.facing < HEAD_ON and abs(placed.lateral) < ONCOMING_WITHIN
        if not is_opposite or not waits_to_pass(roads, seen) or scene.waiting > min(seen.waiting, LONGEST_PAUSE):
            continue
        gap = gap_to(state, placed) - FAVOUR_ROOM - FAVOUR_LENGTHS * seen.length
        if scene.speed * scene.speed < 2.0 * EASY_BRAKE * (gap + FAVOUR_SLACK):
            stop_before(state, gap, LETTING_IN, seen.id)


@kernel
def waits_to_pass(roads: Roads, vehicle: Record) -> bool:
    """Whether a vehicle has long been signalling towards the oncoming lane, and is not at a junction."""
    lane = roads.lanes[vehicle.lane]
    signals = vehicle.indicator == -lane.kerb_side and vehicle.waiting > IMPATIENT_AFTER
    return bool(signals and lane.junction < 0 and lane.length + lane.to_junction - vehicle.s > TAKING_THE_LANE)
