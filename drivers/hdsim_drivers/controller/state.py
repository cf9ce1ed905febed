"""The controller's state between ticks, its scratch space, and the causes that it gives for its commands."""

from dataclasses import asdict

from hdsim.engine.state import VEHICLE
from hdsim.jit import Record, grouped_record, kernel, record
from hdsim.rng import PATIENCE, uniform
from hdsim.roads.tables import FAR
from hdsim_drivers.controller.choices import CHOICE, CHOICE_NAMES
from hdsim_drivers.controller.constants import CONSTANTS, Constants
from hdsim_drivers.scene import MAX_SEEN, SEEN

_causes: list[str] = []


def _cause(name: str) -> int:
    _causes.append(name)
    return len(_causes) - 1


NO_CAUSE = _cause("none")
CRUISING = _cause("cruising")
CURVE = _cause("curve")
JUNCTION_AHEAD = _cause("junction_ahead")
FOLLOWING = _cause("following")
CUT_IN = _cause("cut_in")
OBSTACLE_AHEAD = _cause("obstacle")
PEDESTRIAN_AHEAD = _cause("pedestrian")
ONCOMING = _cause("oncoming")
LIGHT_AHEAD = _cause("light")
STOP_SIGN_AHEAD = _cause("stop_sign")
GIVING_WAY = _cause("giving_way")
VIEW_BLOCKED = _cause("view_blocked")
KEEPING_CLEAR = _cause("keeping_clear")
LETTING_IN = _cause("letting_in")
CHANGING_LANE = _cause("changing_lane")
LANE_END = _cause("lane_end")
SLOW_LANE = _cause("slow_lane_beside")
POOR_VISIBILITY = _cause("poor_visibility")
EMERGENCY = _cause("emergency")
CAUSE_NAMES = tuple(_causes)  # by number, as recordings spell them

MAX_PATH = 12
MAX_PREDICTIONS = 128
LEAST_PATIENCE, PATIENCE_RANGE = 1.0, 2.6  # s

# A path: the lanes that follow one lane without a lane change. Positions are metres from the start of the first lane.
PATH = grouped_record(
    [
        ("lanes", "i4", (MAX_PATH,)),
        ("count", "i4"),
        ("changes", "i4"),  # lanes to cross before `change_by`
    ],
    [
        ("starts", "f8", (MAX_PATH + 1,)),
        ("change_by", "f8"),  # the route needs a lane change before here, or FAR
        ("ends_at", "f8"),  # there is no way on from here, or FAR
        ("change_side", "i1"),  # side of that change; 0 if a junction comes before it
    ],
    multiple=8,
)

LEADER = record(
    ("gap", "f8"),  # m, bumper to bumper
    ("speed", "f8"),
    ("accel", "f8"),
    ("standstill_gap", "f8"),
    ("most_brake", "f8"),  # m/s², the hardest that the driver will brake for this leader
    ("id", "i4"),
    ("cause", "i1"),
)

_EVERY_TICK = (
    ("t", "f8"),  # time of the last tick
    ("s", "f8"),  # m along its path
    ("d", "f8"),
    # The lateral plan: an S-curve between two offsets from the path.
    ("shift_from", "f8"),
    ("shift_to", "f8"),
    ("shift_length", "f8"),
    ("shift_done", "f8"),  # m of the S-curve driven so far
    # The longitudinal plan: the lowest of a target speed, a leader and a stopping place.
    ("target_speed", "f8"),
    ("target_cause", "i1"),
    ("leader", LEADER),
    ("stop_gap", "f8"),
    ("stop_cause", "i1"),
    ("stop_id", "i4"),
    ("accel", "f8"),  # last commanded
    ("indicator", "i1"),
    ("backing", "f8"),  # m still to reverse
    ("reversing", "?"),
)
_EVERY_PLAN = (
    ("seed", "i8"),
    ("id", "i8"),
    ("draws", "i8"),  # random choices made so far
    ("planned_at", "f8"),
    ("settling", "f8"),  # m in which it would make good a departure from the planned offset
    ("last_seen_at", "f8"),  # when the look was taken that the last plan rested on
    # The route. A leg is the lane on which to leave a bundle (a set of parallel lanes); legs[0] is in this bundle.
    ("legs", "i4", (MAX_PATH + 2,)),
    ("leg_count", "i4"),
    ("legs_done", "i4"),
    ("set_speed", "f4"),  # m/s that a test prescribes in place of the limits, negative in reverse; or 0
    ("routed", "?"),  # its legs are given; otherwise it picks its own
    # Lane changes, passing and deadlock recovery.
    ("changing", "i1"),  # side of the lane change under way
    ("passing", "i1"),  # side to which it has left its lane to get round something
    ("intent", "i1"),  # side of the lane change that it wants
    ("intent_shown", "?"),  # it is indicating, not just checking the mirror
    ("intent_since", "f8"),
    ("clear_since", "f8"),  # when the first look was taken that showed the gap for it, or FAR
    ("next_review", "f8"),  # when it next thinks about a lane change for speed
    ("wants_to_pass", "?"),
    ("pulls_out", "?"),  # there is still something ahead to get round
    ("evading", "?"),  # it is steering away from somebody alongside
    ("recovering", "?"),  # it is edging out of a deadlock
    ("next_escape", "f8"),  # when it next looks for a way out of being stuck
    ("looks_back", "?"),  # it is checking behind, before reversing
    # Junctions.
    ("to_junction", "f8"),  # m to the first lane of its path that has a control or a conflict, or FAR
    ("stopped_for", "i4"),  # the lane whose stop sign it has obeyed
    ("braking_for", "i4"),  # the lane whose light it has decided to stop at
    ("held_at", "i4"),  # the lane on which it was giving way at the last plan
    ("waited", "f8"),  # s standing at this junction
    ("stalled", "f8"),  # s for which only standing vehicles have held it up
    ("favoured", "f8"),  # s of this wait that it has spent letting others go first
    ("favours", "?"),  # it is doing so
    ("boxed_in", "f8"),  # s for which its exit has been full
    ("patience", "f8"),  # s that it leaves a standing vehicle to take its turn
    # Tactical choices that are handed to Python.
    ("deliberates", "?"),
    ("asking", "?"),  # it has posted a question in this tick
)
CONTROLLER_STATE = grouped_record(
    _EVERY_TICK,
    [("vehicle", VEHICLE), ("constants", CONSTANTS), ("path", PATH)],
    _EVERY_PLAN,
    [("choices", CHOICE, (len(CHOICE_NAMES),))],
)

# An object in the frame of a path, measured from the driver's centre.
PLACED = record(
    ("along", "f8"),
    ("lateral", "f8"),  # from the path's centre line, left positive
    ("half_along", "f8"),
    ("half_across", "f8"),
    ("facing", "f8"),  # cosine of its heading to the path
    ("speed_along", "f8"),
    ("speed_across", "f8"),
    ("curvature", "f8"),  # of the path there
    ("on_path", "?"),  # it follows one of the path's lanes, or one that leads to the first
)

# A lane with conflicts that an object is on or may soon take. It starts `start` metres from the object's centre.
PREDICTED_LANE = record(("start", "f8"), ("object", "i4"), ("lane", "i4"), ("likely", "?"))

# What a driver has to get round. Offsets count outward from the kerb.
PASS = record(
    ("least", "f8"),  # offset that clears everything on the kerb side
    ("most", "f8"),  # offset that clears everything on the other
    ("spare", "f8"),  # m of that clearance that can be done without
    ("reached_in", "f8"),  # m that the driver covers before it is alongside
    ("gap", "f8"),  # m to the first on the kerb side
    ("end", "f8"),  # m to the far end of the last
    ("speed", "f8"),  # above zero for a cyclist
)

# The junctions on the path that are linked to the one in hand. Distances are those that the vehicle has to cover.
AREA = record(
    ("to_entry", "f8"),  # m to the gate of the first, or FAR if there is none or it is too late to wait there
    ("to_clear", "f8"),  # m until the last is cleared, or -FAR
    ("lane", "i4"),  # the first
)

BOX = record(*((name, "f8") for name in ("x", "y", "z", "cos", "sin", "length", "width", "s", "d")), ("lane", "i4"))

SCRATCH = record(
    ("placed", PLACED, (MAX_SEEN,)),
    ("beside", PLACED),
    ("other_path", PATH),
    ("predictions", PREDICTED_LANE, (MAX_PREDICTIONS,)),
    ("box", BOX),
    ("walk", BOX),  # the ground that a pedestrian is about to cover
    ("other", SEEN),  # a vehicle whose motion is being predicted
    ("to_pass", PASS),
    ("area", AREA),
    ("offer", LEADER),
    ("leader_accel", "f8"),  # m/s² that the most restrictive leader so far allows
    ("prediction_count", "i4"),
)


def blank_controller_state(state: Record, constants: Constants) -> None:
    """Prepare a zeroed CONTROLLER_STATE, to be copied for each driver."""
    for name, value in asdict(constants).items():
        state["constants"][name] = value
    state["stopped_for"] = state["braking_for"] = state["held_at"] = -1
    state["clear_since"] = state["settling"] = FAR


@kernel
def stop_before(state: Record, gap: float, cause: int, actor: int) -> None:
    """Ask to stop within `gap` metres. The nearest request wins."""
    if gap < state.stop_gap:
        state.stop_gap, state.stop_cause, state.stop_id = gap, cause, actor


@kernel
def draw_patience(state: Record) -> None:
    """Draw a new patience for each stand-off, so that drivers who once moved off together do not do so again."""
    state.draws += 1
    state.patience = LEAST_PATIENCE + PATIENCE_RANGE * uniform(state.seed, state.id, PATIENCE, state.draws)
