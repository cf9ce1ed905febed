"""Caution at a junction where other vehicles hide the traffic that may cross: waiting for a view, or creeping out."""

from hdsim.geometry import crosses_sight
from hdsim.jit import Record, kernel
from hdsim.roads.locate import pose_at
from hdsim.roads.tables import CROSS, FAR, Roads
from hdsim_drivers.controller.constants import CREEP_SPEED, LATE_BRAKE
from hdsim_drivers.controller.hazards import ROLLING
from hdsim_drivers.controller.right_of_way import gives_way_at
from hdsim_drivers.controller.speed import hold_gap, slow_for
from hdsim_drivers.controller.state import VIEW_BLOCKED, stop_before

APPROACH_POINTS = (10.0, 17.0, 25.0, 40.0)  # m before a conflict, which the driver wants to see
BLIND_PATIENCE = 20.0  # s of waiting for a view, before creeping out
QUEUE_OF = 2  # slow cars in the line of sight that may hide another


@kernel
def _screen(roads: Roads, scene: Record, state: Record, conflict: Record, farthest: float) -> tuple[int, bool]:
    """Id of a vehicle that hides the last `farthest` m before a conflict, else -1; and whether it does so alone."""
    other, queued = roads.lanes[conflict.other], -1
    if other.previous_count == 0:
        return -1, False
    approach = roads.links[other.first_previous]
    for back in APPROACH_POINTS:
        if back > farthest:
            break
        s, cars = conflict.other_enter - back, 0
        lane = other if s >= 0.0 else roads.lanes[approach]
        x, y, _, _ = pose_at(roads, lane, s if s >= 0.0 else max(lane.length + s, 0.0), 0.0)
        for number in range(scene.count):
            seen = scene.objects[number]
            is_tall = seen.height >= state.constants.screen_height
            is_between = seen.lane != approach and seen.lane != conflict.other and (is_tall or seen.speed < ROLLING)
            if is_between and crosses_sight(seen, scene.x, scene.y, x, y):
                if is_tall:
                    return seen.id, True
                cars += 1
                queued = seen.id if cars >= QUEUE_OF else queued
    return queued, False


@kernel
def waits_for_view(roads: Roads, scene: Record, state: Record, lane: Record, start: float, to_gate: float) -> bool:
    """Stop or creep, for a driver who gives way on `lane`, or who moves off across somebody who may be committed."""
    for row in range(lane.first_conflict, lane.first_conflict + lane.conflict_count):
        conflict = roads.conflicts[row]
        to_conflict, gives_way = start + conflict.enter - 0.5 * state.vehicle.length, gives_way_at(conflict)
        if conflict.large or to_conflict < 0.0 or not (gives_way or (conflict.kind == CROSS and state.waited > 0.0)):
            continue
        screen, is_tall = _screen(roads, scene, state, conflict, FAR if gives_way else APPROACH_POINTS[0])
        if screen < 0:
            continue
        can_stop = scene.speed * scene.speed < 2.0 * LATE_BRAKE * to_gate
        if gives_way and is_tall and can_stop and max(state.waited, scene.waiting) < BLIND_PATIENCE:
            stop_before(state, hold_gap(to_gate, scene.speed), VIEW_BLOCKED, screen)
            return True
        slow_for(state, scene.speed, to_conflict, CREEP_SPEED, VIEW_BLOCKED)
    return False
