"""Tactical choices (gap, lane change, overtaking, amber) that a deliberating driver hands to Python.

The controller posts a question and carries on. An answer that comes before the next tick stands for some seconds.
Without one, the controller's own judgement stands for as long.
"""

import numpy as np

from hdsim.jit import Record, kernel, record

CHOICE_NAMES = ("gap", "lane_change", "overtake", "amber")
GAP, LANE_CHANGE, OVERTAKE, AMBER_LIGHT = range(len(CHOICE_NAMES))
OWN, PROCEED, HOLD, UNASKED = range(4)  # answers; OWN leaves the choice to the controller

# How long an answer stands, in s, by kind of choice. PROCEED has to last until the manoeuvre is well under way.
PROCEED_SECONDS = np.array([8.0, 3.0, 6.0, 6.0])
HOLD_SECONDS = np.array([3.0, 4.0, 3.0, 6.0])
TAKE_BACK_AFTER = 30.0  # s of standing, after which the controller decides: a chooser cannot block a road for ever

CHOICE = record(
    ("asked_at", "f8"),
    ("until", "f8"),
    ("distance", "f4"),  # m to the place where it would stop, to the lane's end, or to the vehicle to be passed
    ("arrival", "f4"),  # s until `other` reaches the driver's path, for a gap
    ("subject", "i4"),  # the lane for a gap or a light; the side for a lane change or for overtaking
    ("other", "i4"),  # id of the vehicle that bounds the gap, or -1
    ("answer", "i1"),
    ("usual", "?"),  # the controller by itself would proceed
    ("blind", "?"),  # something hides the road
)


@kernel
def standing_answer(scene: Record, state: Record, kind: int, subject: int, other: int) -> int:
    choice = state.choices[kind]
    if max(scene.standing, state.waited) > TAKE_BACK_AFTER:
        return OWN
    if scene.t < choice.until and choice.subject == subject and choice.other == other:
        return choice.answer
    return UNASKED


@kernel
def was_chosen(scene: Record, state: Record, kind: int) -> bool:
    """Whether the driver is carrying out a chooser's decision to go, which it does not then second-guess."""
    return bool(state.deliberates and state.choices[kind].answer == PROCEED and scene.t < state.choices[kind].until)


@kernel
def ask(scene: Record, state: Record, kind: int, subject: int, other: int, usual: bool, distance: float) -> None:
    choice = state.choices[kind]
    choice.asked_at, choice.until, choice.answer = scene.t, scene.t + HOLD_SECONDS[kind], OWN
    choice.subject, choice.other, choice.usual, choice.distance = subject, other, usual, distance
    state.asking = True


@kernel
def decide(scene: Record, state: Record, kind: int, side: int, usual: bool, distance: float) -> int:
    """PROCEED or HOLD, for a manoeuvre that cannot be undone. At first it is UNASKED, and the driver waits."""
    answer = standing_answer(scene, state, kind, side, -1)
    if answer == UNASKED:
        ask(scene, state, kind, side, -1, usual, distance)
    elif answer == OWN:
        answer = PROCEED if usual else HOLD
    return answer


def give_answer(state: Record, kind: int, subject: int, other: int, proceed: bool, t: float) -> None:
    """Store an answer. It needs no open question, so it also holds in a replay that has been changed a little."""
    choice = state["choices"][kind]
    choice["subject"], choice["other"], choice["answer"] = subject, other, PROCEED if proceed else HOLD
    choice["until"] = t + (PROCEED_SECONDS if proceed else HOLD_SECONDS)[kind]
