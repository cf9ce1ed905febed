"""Gap acceptance as a question for a deliberating driver's chooser, at a place where it has to give way."""

from hdsim.jit import Record, kernel
from hdsim.roads.tables import FAR, FORK, Roads
from hdsim_drivers.controller.choices import GAP, HOLD, UNASKED
from hdsim_drivers.controller.constants import HARDEST_BRAKE
from hdsim_drivers.controller.hazards import STANDING

NO_CHOICE_BEYOND = 12.0  # s; a vehicle that is further off bounds no gap
ASKING_BRAKE = 2.0  # m/s² with which the driver can still stop, a look after it has asked
ASKING_MARGIN = 4.0  # m more than a second's travel and the stopping distance, from which it asks
STILL_WAITING = 1.0  # s for which an answer to wait outlasts its time, while the driver asks again
PAST_THE_GATE, LEAST_STOP = 0.5, 0.2  # m past the gate at which it can still wait; m always allowed for stopping


@kernel
def gives_way_at(conflict: Record) -> bool:
    return bool(conflict.kind != FORK and conflict.together and not conflict.has_priority)


@kernel
def is_approaching(conflict: Record, seen: Record, their_in: float) -> bool:
    """Whether a vehicle with priority is on its way to a conflict, `their_in` metres off."""
    return bool(gives_way_at(conflict) and their_in > 0.0 and seen.speed > STANDING)


@kernel
def next_arrival(roads: Roads, scene: Record, scratch: Record, lane: Record) -> tuple[int, float]:
    """The id of the first vehicle with priority to reach `lane`, or -1, and the seconds until it does."""
    first, soonest = -1, NO_CHOICE_BEYOND
    for index in range(scratch.prediction_count):
        predicted = scratch.predictions[index]
        seen = scene.objects[predicted.object]
        for row in range(lane.first_conflict, lane.first_conflict + lane.conflict_count):
            conflict = roads.conflicts[row]
            their_in = predicted.start + conflict.other_enter - 0.5 * seen.length
            meets = conflict.other == predicted.lane and not conflict.large
            if meets and is_approaching(conflict, seen, their_in) and their_in < soonest * seen.speed:
                first, soonest = seen.id, their_in / seen.speed
    return first, soonest if first >= 0 else FAR


@kernel
def is_time_to_ask(scene: Record, state: Record, scratch: Record, to_gate: float) -> bool:
    """Only the first in the queue asks, once it is near, and while it can still stop."""
    speed = scene.speed
    stopping = speed * speed / (2.0 * ASKING_BRAKE)
    if not 0.5 * stopping < to_gate < stopping + speed + ASKING_MARGIN:
        return False
    for number in range(scene.count):
        placed = scratch.placed[number]
        if placed.on_path and 0.0 < placed.along < to_gate + 0.5 * state.vehicle.length:
            return False
    return True


@kernel
def holds_back(scene: Record, state: Record, lane: int, answer: int, to_gate: float) -> bool:
    """Whether the driver waits by choice. One who was waiting goes on doing so while it asks again."""
    last = state.choices[GAP]
    was_waiting = last.answer == HOLD and last.subject == lane and scene.t < last.until + STILL_WAITING
    can_stop = to_gate > -PAST_THE_GATE and scene.speed * scene.speed < 2.0 * HARDEST_BRAKE * max(to_gate, LEAST_STOP)
    return bool(can_stop and (answer == HOLD or (answer == UNASKED and was_waiting)))
