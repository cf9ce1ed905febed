"""The perceived scene: all that a driver knows of the world. Perception writes it and the controller reads it."""

from hdsim.engine.dynamics import STANDSTILL, waited_for
from hdsim.engine.kinds import PEDESTRIAN
from hdsim.geometry import clamp
from hdsim.jit import Record, grouped_record, kernel, record
from hdsim.roads.locate import point_number, pose_at
from hdsim.roads.tables import Roads

MAX_SEEN = 40
MAX_SIGNS = 4
LANE_WIDTH = 3.5  # m
ACCEL_HORIZON = 1.0  # s for which a seen acceleration is expected to last
DRIFT_HORIZON = 1.0  # s, likewise for sideways motion
MOST_DRIFT = 2.0  # m that anything is expected to move sideways
ALIGNED, OFF_LANE = 0.7, 2.5  # cosine to its lane, and m beyond the lane's edge, up to which a vehicle follows it

SEEN = record(
    ("x", "f8"),
    ("y", "f8"),
    ("t", "f8"),  # when it was in this state
    ("z", "f4"),
    ("cos", "f4"),
    ("sin", "f4"),
    ("speed", "f4"),
    ("accel", "f4"),
    ("drift", "f4"),  # m/s to the left of its lane
    ("length", "f4"),
    ("width", "f4"),
    ("height", "f4"),
    ("s", "f4"),
    ("d", "f4"),
    ("standing", "f4"),  # s since it last moved
    ("waiting", "f4"),  # s, as `waited_for` counts them
    ("id", "i4"),
    ("lane", "i4"),  # -1 if it is not following a lane
    ("kind", "i1"),
    ("indicator", "i1"),
    ("hazards", "?"),  # wrecked or parked
)

SIGN = record(
    ("lane", "i4"),
    ("signal", "i4"),
    ("age", "f4"),  # s since the light was last green, if it is not green now
    ("control", "i1"),  # UNCONTROLLED if it was overlooked
    ("state", "i1"),
)

_SCENE_HEAD = (
    ("t", "f8"),
    ("seen_at", "f8"),  # when the look was taken that its objects come from
    ("x", "f8"),  # the driver's own vehicle
    ("y", "f8"),
    ("z", "f8"),
    ("cos", "f8"),
    ("sin", "f8"),
    ("speed", "f8"),
    ("standing", "f8"),
    ("waiting", "f8"),
    ("lane_offset", "f8"),  # m to the left, where the lane's centre seems to be
    ("lane_bend", "f8"),  # 1/m that seem to be added to the lane's curvature
    ("sight", "f8"),  # m
    ("grip", "f8"),  # m/s²
    ("count", "i4"),
    ("sign_count", "i4"),
    ("fresh", "?"),  # objects and signs were renewed in this tick
)
SCENE = grouped_record(_SCENE_HEAD, [("signs", SIGN, (MAX_SIGNS,))], [("objects", SEEN, (MAX_SEEN,))])


@kernel
def describe(roads: Roads, seen: Record, body: Record, t: float, hazards: bool) -> None:
    """Fill in a SEEN from a located body: an actor, or a stack's track of one."""
    seen.x, seen.y, seen.z, seen.t, seen.cos, seen.sin = body.x, body.y, body.z, t, body.cos, body.sin
    seen.speed, seen.accel, seen.standing = body.speed, body.accel if body.speed > 0.0 else 0.0, body.standing
    seen.length, seen.width, seen.height, seen.waiting = body.length, body.width, body.height, body.waiting
    seen.id, seen.kind, seen.indicator, seen.hazards = body.id, body.kind, body.indicator, hazards
    seen.lane, seen.s, seen.d, seen.drift = -1, body.s, body.d, 0.0
    if body.lane >= 0 and not hazards and body.kind != PEDESTRIAN:
        lane = roads.lanes[body.lane]
        point = roads.points[point_number(lane, body.s)]
        aligned = point.cos * body.cos + point.sin * body.sin > ALIGNED
        if aligned and abs(body.d) < point.half_width + OFF_LANE and body.speed >= 0.0:
            along = body.s - int(body.s * lane.per_metre + 0.5) * lane.step
            seen.lane = body.lane
            seen.drift = body.vy * point.cos - body.vx * point.sin - body.speed * point.curvature * along


@kernel
def likeliest_next(roads: Roads, lane: Record, indicator: int) -> int:
    """The successor that an indicator announces, else the straightest."""
    for link in range(lane.first_next, lane.first_next + lane.next_count):
        if roads.lanes[roads.links[link]].turn == indicator:
            return roads.links[link]
    return roads.links[lane.first_next]


@kernel
def slide(roads: Roads, seen: Record, distance: float, sideways: float) -> None:
    """Move an object along its lane, or along its heading if it has none."""
    if seen.lane < 0:
        seen.x += distance * seen.cos - sideways * seen.sin
        seen.y += distance * seen.sin + sideways * seen.cos
        return
    lane = roads.lanes[seen.lane]
    _, _, old_cos, old_sin = pose_at(roads, lane, seen.s, 0.0)
    s = seen.s + distance
    for _ in range(4):
        if s > lane.length and lane.next_count > 0:
            s -= lane.length
            seen.lane = likeliest_next(roads, lane, seen.indicator)
        elif s < 0.0 and lane.previous_count > 0:
            seen.lane = roads.links[lane.first_previous]
            s += roads.lanes[seen.lane].length
        else:
            break
        lane = roads.lanes[seen.lane]
    seen.s = s
    seen.d += sideways
    seen.x, seen.y, cos, sin = pose_at(roads, lane, s, seen.d)
    turn_cos, turn_sin = cos * old_cos + sin * old_sin, sin * old_cos - cos * old_sin
    seen.cos, seen.sin = seen.cos * turn_cos - seen.sin * turn_sin, seen.sin * turn_cos + seen.cos * turn_sin


@kernel
def expected_drift(seen: Record, drift: float, seconds: float) -> float:
    """How far left an object will move. A signalled lane change is expected to end in the middle of the new lane."""
    moved = clamp(drift * seconds, -MOST_DRIFT, MOST_DRIFT)
    if moved * seen.indicator <= 0.0:
        return moved
    to_go = abs(seen.d) if seen.d * moved < 0.0 else LANE_WIDTH - abs(seen.d)
    return seen.indicator * min(abs(moved), max(to_go, 0.0))


@kernel
def coast(seen: Record, t: float) -> tuple[float, float]:
    """Bring an object's speed up to time `t`, and return its expected travel in m: forwards, and to the left."""
    age, speed = t - seen.t, abs(seen.speed)
    changing = min(age, ACCEL_HORIZON)
    if seen.accel < 0.0:
        changing = min(changing, speed / -seen.accel)
    new_speed = max(speed + seen.accel * changing, 0.0)
    distance = 0.5 * (speed + new_speed) * changing + new_speed * (age - changing)
    sign = -1.0 if seen.speed < 0.0 else 1.0
    seen.t, seen.speed = t, sign * new_speed
    seen.standing = seen.standing + age if new_speed < STANDSTILL else 0.0
    seen.waiting = waited_for(seen.waiting, new_speed, age)
    sideways = expected_drift(seen, seen.drift, min(age, DRIFT_HORIZON))
    if seen.d * sideways < 0.0 and abs(sideways) >= abs(seen.d) and sideways * seen.indicator > 0.0:
        seen.drift = 0.0
    return sign * distance, sideways
