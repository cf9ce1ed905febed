"""What a deliberating driver asks at a place where it has to give way."""

from hdsim.jit import Record, kernel
from hdsim.roads.tables import FAR, FORK, Roads
from hdsim_drivers.controller.choices import GAP, HOLD, UNASKED, ask
from hdsim_drivers.controller.hazards import STANDING

NO_CHOICE_BEYOND = 12.0  # s; a vehicle that is further off bounds no gap
ASKING_BRAKE = 2.0  # m/s² with which the driver can still stop, a look after it has asked
HARDEST_BRAKE = 7.0  # m/s²


@kernel
def is_approaching(conflict: Record, seen: Record, their_in: float) -> bool:
    """Whether a vehicle with priority is on its way to a conflict, `their_in` metres off."""
    gives_way = conflict.kind != FORK and conflict.together and not conflict.has_priority
    return bool(gives_way and their_in > 0.0 and seen.speed > STANDING)


@kernel
def next_arrival(roads: Roads, scene: Record, scratch: Record, lane: Record) -> tuple[int, float]:
    """The id of the first vehicle with priority to reach `lane`, or -1, and the seconds until it does."""
    first, soonest = -1, NO_CHOICE_BEYOND
    for index in range(scratch.course_count):
        course = scratch.courses[index]
        seen = scene.objects[course.object]
        for row in range(lane.first_conflict, lane.first_conflict + lane.conflict_count):
            conflict = roads.conflicts[row]
            their_in = course.start + conflict.other_enter - 0.5 * seen.length
            meets = conflict.other == course.lane and not conflict.large
            if meets and is_approaching(conflict, seen, their_in) and their_in < soonest * seen.speed:
                first, soonest = seen.id, their_in / seen.speed
    return first, soonest if first >= 0 else FAR


@kernel
def ask_about_gap(
    scene: Record,
    state: Record,
    scratch: Record,
    lane: int,
    other: int,
    arrival: float,
    to_gate: float,
    usual: bool,
    blind: bool,
) -> None:
    """Only the first in the queue asks, once it is near, and while it can still stop."""
    speed = scene.speed
    stopping = speed * speed / (2.0 * ASKING_BRAKE)
    if not 0.5 * stopping < to_gate < stopping + speed + 4.0:
        return
    for number in range(scene.count):
        placed = scratch.placed[number]
        if placed.on_path and 0.0 < placed.along < to_gate + 0.5 * state.vehicle.length:
            return
    ask(scene, state, GAP, lane, other, usual, to_gate)
    state.choices[GAP].arrival, state.choices[GAP].blind = arrival, blind


@kernel
def holds_back(scene: Record, state: Record, lane: int, answer: int, to_gate: float) -> bool:
    """Whether the driver waits by choice. One who was waiting goes on doing so while it asks again."""
    last = state.choices[GAP]
    was_waiting = last.answer == HOLD and last.subject == lane and scene.t < last.until + 1.0
    can_stop = to_gate > -0.5 and scene.speed * scene.speed < 2.0 * HARDEST_BRAKE * max(to_gate, 0.2)
    return bool(can_stop and (answer == HOLD or (answer == UNASKED and was_waiting)))
