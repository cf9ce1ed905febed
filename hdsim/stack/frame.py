"""A frame: one observation as a flat record, which compiled stacks read and a Python `Observation` is built from."""

from hdsim.jit import kernel, record
from hdsim.roads.tables import Roads

MAX_OBJECTS = 64  # the nearest are kept
MAX_SIGNALS = 32
ROUTE_POINTS = 100

EGO = record(
    ("x", "f8"),
    ("y", "f8"),
    ("z", "f8"),
    ("heading", "f8"),
    ("speed", "f8"),  # negative in reverse
    ("accel", "f8"),
    ("yaw_rate", "f8"),
    ("steer", "f8"),
    ("length", "f8"),
    ("width", "f8"),
    ("wheelbase", "f8"),
    ("rear_axle_offset", "f8"),  # m from the box centre back to the rear axle, positive
)

OBJECT = record(
    ("x", "f8"),
    ("y", "f8"),
    ("z", "f8"),
    ("heading", "f8"),
    ("vx", "f8"),
    ("vy", "f8"),
    ("length", "f8"),
    ("width", "f8"),
    ("height", "f8"),
    ("id", "i4"),
    ("kind", "i1"),  # index into `hdsim.engine.kinds.KIND_NAMES`
    ("indicator", "i1"),  # LEFT, RIGHT or 0
    ("braking", "?"),  # brake lights
    ("hazards", "?"),  # hazard lights: a wreck, or a parked vehicle
)

# One row for each lane in view whose light or sign faces the ego. The lane's row in `Roads.lanes` gives the kind of
# control, the light's number and the stop line.
GOVERNED_LANE = record(
    ("lane", "i4"),
    ("state", "i4"),  # GREEN, AMBER or RED for a light, else 0
)

FRAME = record(
    ("t", "f8"),
    ("speed_limit", "f8"),
    ("ego", EGO),
    ("object_count", "i4"),
    ("signal_count", "i4"),
    ("route_start", "i4"),  # `obs.route` is route.points[route_start : route_start + ROUTE_POINTS, :2]
    ("objects", OBJECT, (MAX_OBJECTS,)),
    ("signals", GOVERNED_LANE, (MAX_SIGNALS,)),
)


@kernel
def signal_key(roads: Roads, number: int) -> tuple[int, int, int, bool]:
    """Equal for the lanes of one `Signal`: those of one approach that one light, or one kind of sign, governs."""
    lane = roads.lanes[number]
    entered = lane.junction >= 0 and lane.previous_count > 0
    bundle = roads.lanes[roads.links[lane.first_previous]].bundle if entered else lane.bundle
    return int(lane.control), int(lane.signal), int(bundle), bool(entered)
