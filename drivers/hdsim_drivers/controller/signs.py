"""Obeying traffic lights and stop signs, and the stop-or-go decision at amber."""

from hdsim.jit import Record, kernel
from hdsim.roads.tables import AMBER, GREEN, LIGHT, RED, STOP_SIGN, UNCONTROLLED, Roads
from hdsim_drivers.controller.choices import AMBER_LIGHT, HOLD, PROCEED, UNASKED, ask, standing_answer
from hdsim_drivers.controller.hazards import CRAWLING
from hdsim_drivers.controller.speed import SHORTEST_GAP
from hdsim_drivers.controller.state import LIGHT_AHEAD, STOP_SIGN_AHEAD, stop_before

LINE_MARGIN = 0.8  # m short of a stop line
AMBER_BRAKE = 3.0  # m/s²; a driver who can stop at amber with less braking always stops
AMBER_SECONDS = 2.6  # within which a driver who goes on expects to reach the line
STOP_ZONE = 2.5  # m from the line, within which a halt counts
HALT_SECONDS = 0.5
TEMPTING_SECONDS = 5.0  # s from the line, within which a deliberating driver is asked about an amber light
PAST_A_SIGN, PAST_A_LIGHT = 1.0, 2.0  # m beyond the line, within which a driver who meant to stop still does
LEAST_MARGIN, LATE_MARGIN = 0.2, 0.3  # m short of the line: in judging whether it can stop; and when it brakes late
PEDAL_SECONDS = 0.15  # to get onto the brake
AMBER_SHARE, RED_SHARE = 0.8, 0.7  # shares of its hardest braking that a driver will use to stop at amber and red
SKID_SHARE, SKID_SECONDS = 1.2, 1.5  # for a red light over these s away it brakes up to this share, and overshoots


@kernel
def perceived_control(scene: Record, lane: Record, number: int) -> tuple[int, int]:
    """The control of lane `number` and its light's colour. Until it is in view, a driver expects the worst."""
    if lane.control != UNCONTROLLED:
        for index in range(scene.sign_count):
            sign = scene.signs[index]
            if sign.lane == number or (sign.signal >= 0 and sign.signal == lane.signal):
                return sign.control, sign.state
    return lane.control, RED


@kernel
def _stops_by_choice(scene: Record, state: Record, number: int, to_line: float, usual: bool, can_stop: bool) -> bool:
    answer = standing_answer(scene, state, AMBER_LIGHT, number, -1)
    free = scene.t >= state.choices[AMBER_LIGHT].until  # the choice about a nearer light comes first
    if answer == UNASKED and free and can_stop and scene.speed > CRAWLING and to_line < TEMPTING_SECONDS * scene.speed:
        ask(scene, state, AMBER_LIGHT, number, -1, not usual, to_line)
    return answer == HOLD or (usual and answer != PROCEED)


@kernel
def obey_control(roads: Roads, scene: Record, state: Record, number: int, to_line: float, stand_back: float) -> bool:
    """Ask for a stop at the line of lane `number` if one is due, and say whether it is."""
    control, colour = perceived_control(scene, roads.lanes[number], number)
    speed, gap = scene.speed, to_line - LINE_MARGIN - stand_back
    if control == STOP_SIGN and state.stopped_for != number and to_line > -PAST_A_SIGN:
        if gap < STOP_ZONE and scene.standing >= HALT_SECONDS:
            state.stopped_for = number
            return False
        stop_before(state, gap, STOP_SIGN_AHEAD, -1)
        return True
    if control != LIGHT:
        return False
    decided = state.braking_for == number
    braking_length = to_line - LEAST_MARGIN - speed * (PEDAL_SECONDS + state.vehicle.delay)
    needed = speed * speed / (2.0 * max(braking_length, SHORTEST_GAP))
    hardest = min(state.vehicle.max_brake, scene.grip)
    if colour == GREEN or to_line < (-PAST_A_LIGHT if decided else 0.0):
        stops = False
    elif decided or speed < CRAWLING:
        stops = True
    elif colour == AMBER:
        stops = needed < AMBER_BRAKE or (needed < AMBER_SHARE * hardest and to_line > AMBER_SECONDS * speed)
    else:
        stops = needed < RED_SHARE * hardest or (needed < SKID_SHARE * hardest and to_line > SKID_SECONDS * speed)
    if state.deliberates and colour == AMBER and to_line > 0.0:
        stops = _stops_by_choice(scene, state, number, to_line, stops, needed < hardest)
    if stops:
        state.braking_for = number
        # Braking late, it uses all the room that there is.
        stop_before(state, gap if needed < AMBER_BRAKE else to_line - LATE_MARGIN, LIGHT_AHEAD, -1)
    elif decided:
        state.braking_for = -1
    return stops
