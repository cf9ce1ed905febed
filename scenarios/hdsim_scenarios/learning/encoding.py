"""Encodes an agent's observation as a feature vector, alike in the environments and under `stress`."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from hdsim.engine.dynamics import STANDSTILL
from hdsim.engine.kinds import PEDESTRIAN
from hdsim.geometry import clamp
from hdsim.jit import Floats, Record, Table, entry, kernel, record
from hdsim.metrics.route_monitor import STOP_ZONE
from hdsim.roads.tables import FAR, LIGHT_NAMES
from hdsim.stack.frame import ROUTE_POINTS

Vector: TypeAlias = NDArray[np.float32]

WAY_POINTS = (5, 10, 20, 35, 55, 80)  # route points in the vector, about so many metres ahead
NEAREST = 8  # road users that are described one by one
HORIZON = 100.0  # m at which a `nearness` feature falls to 0
TOP_SPEED = 50.0  # m/s
LEAD_MARGIN = 0.3  # m beside the vehicle's width, within which something is in its way

LINE_STATES = (*LIGHT_NAMES, "stop", "yield")
STOP, YIELD, NO_LINE = len(LIGHT_NAMES), len(LIGHT_NAMES) + 1, -1

_OWN = ("speed", "speed_limit", "accel", "yaw_rate", "steer", "offset", "heading_error")
_OBJECT = (
    "present", "ahead", "left", "speed_ahead", "speed_left", "cos", "sin", "length", "width", "on_foot", "indicator",
    "offset",
)  # fmt: skip
FEATURES = (
    *_OWN,
    *(f"route_{metres}_{axis}" for metres in WAY_POINTS for axis in ("ahead", "left")),
    *(f"line_{name}" for name in ("nearness", "stopped", *LINE_STATES)),
    "lead_nearness",
    "lead_closing",
    *(f"object_{number}_{name}" for number in range(NEAREST) for name in _OBJECT),
)
_ROUTE_AT, _LINE_AT = len(_OWN), FEATURES.index("line_nearness")
_LEAD_AT, _OBJECTS_AT, _OBJECT_SIZE = FEATURES.index("lead_nearness"), FEATURES.index("object_0_present"), len(_OBJECT)

# A stop line. `state` indexes LINE_STATES; for a light, the frame's state of that light is added to it.
LINE = record(("left_x", "f8"), ("left_y", "f8"), ("right_x", "f8"), ("right_y", "f8"), ("state", "i8"))


def line_row(ends: Floats, kind: str, on_route: bool) -> tuple[float, float, float, float, int]:
    """A LINE, for `kind` light, stop or yield."""
    (left_x, left_y), (right_x, right_y) = ends.tolist()
    return left_x, left_y, right_x, right_y, {"light": 0, "stop": STOP, "yield": YIELD}[kind] if on_route else NO_LINE


@kernel
def _squash(value: float, half: float) -> float:
    """Map a value into (-1, 1), with nothing cut off. A value of `half` gives 0.5."""
    return value / (abs(value) + half)


@kernel
def _beside(way: Floats, x: float, y: float) -> tuple[float, float, float, float]:
    """A point's metres along `way` and to its left, and the cosine and sine of the way's heading there."""
    nearest, least = 0, FAR * FAR
    for index in range(len(way) - 1):
        squared = (way[index, 0] - x) ** 2 + (way[index, 1] - y) ** 2
        if squared < least:
            nearest, least = index, squared
    dx, dy = way[nearest + 1, 0] - way[nearest, 0], way[nearest + 1, 1] - way[nearest, 1]
    spacing = math.sqrt(dx * dx + dy * dy) + 1e-9
    cos, sin, x, y = dx / spacing, dy / spacing, x - way[nearest, 0], y - way[nearest, 1]
    return nearest * spacing + x * cos + y * sin, y * cos - x * sin, cos, sin


@kernel
def _encode_way(own: Record, way: Floats, out: Vector) -> None:
    cos, sin = math.cos(own.heading), math.sin(own.heading)
    _, offset, way_cos, way_sin = _beside(way[:3], own.x, own.y)
    out[5] = _squash(offset, 2.0)
    out[6] = _squash(math.atan2(sin * way_cos - cos * way_sin, cos * way_cos + sin * way_sin), 0.5)
    for number in range(len(WAY_POINTS)):
        metres, last = WAY_POINTS[number], len(way) - 1
        index, beyond = min(metres - 1, last), max(metres - 1 - last, 0)  # past its end, the route goes straight on
        dx = way[index, 0] + beyond * (way[last, 0] - way[last - 1, 0]) - own.x
        dy = way[index, 1] + beyond * (way[last, 1] - way[last - 1, 1]) - own.y
        out[_ROUTE_AT + 2 * number] = (dx * cos + dy * sin) / metres
        out[_ROUTE_AT + 2 * number + 1] = (dy * cos - dx * sin) / metres


@kernel
def _encode_lead(frame: Record, way: Floats, out: Vector) -> None:
    own, least = frame.ego, HORIZON
    start = _beside(way[:3], own.x, own.y)[0]
    for index in range(frame.object_count):
        other = frame.objects[index]
        along, offset, cos, sin = _beside(way, other.x, other.y)
        turn = other.heading - math.atan2(sin, cos)
        facing, across = abs(math.cos(turn)), abs(math.sin(turn))
        gap = along - start - 0.5 * (own.length + facing * other.length + across * other.width)
        room = 0.5 * (own.width + across * other.length + facing * other.width) + LEAD_MARGIN
        if along > start and abs(offset) < room and gap < least:
            least, out[_LEAD_AT] = gap, 1.0 - gap / HORIZON
            out[_LEAD_AT + 1] = _squash(own.speed - other.vx * cos - other.vy * sin, 10.0)


@kernel
def _encode_object(own: Record, other: Record, way: Floats, out: Vector) -> None:
    cos, sin = math.cos(own.heading), math.sin(own.heading)
    dx, dy = other.x - own.x, other.y - own.y
    out[0], out[1], out[2] = 1.0, _squash(dx * cos + dy * sin, 20.0), _squash(dy * cos - dx * sin, 10.0)
    out[3] = _squash(other.vx * cos + other.vy * sin - own.speed, 10.0)
    out[4] = _squash(other.vy * cos - other.vx * sin, 5.0)
    out[5], out[6] = math.cos(other.heading - own.heading), math.sin(other.heading - own.heading)
    out[7], out[8], out[9], out[10] = other.length / 15.0, other.width / 3.0, other.kind == PEDESTRIAN, other.indicator
    out[11] = _squash(_beside(way, other.x, other.y)[1], 2.0) if len(way) > 1 else 0.0


@kernel
def _encode_nearest(frame: Record, way: Floats, out: Vector) -> None:
    own, taken = frame.ego, (-1.0, -1)
    for place in range(min(NEAREST, frame.object_count)):
        best = (math.inf, -1)
        for index in range(frame.object_count):
            rank = ((frame.objects[index].x - own.x) ** 2 + (frame.objects[index].y - own.y) ** 2, index)
            if taken < rank and rank < best:
                best = rank
        taken = best
        _encode_object(own, frame.objects[best[1]], way, out[_OBJECTS_AT + place * _OBJECT_SIZE :])


@kernel
def encode(frame: Record, way: Floats, line_gap: float, line_state: int, out: Vector) -> None:
    """Write the feature vector. `way` is (n, 2) points about 1 m apart; `line_gap` is m from bumper to stop line.

    `out` must hold the agent's last vector, or zeros: it is the memory of having stopped at a sign.
    """
    own = frame.ego
    stopped = line_state == STOP and line_gap < STOP_ZONE and (out[_LINE_AT + 1] > 0.0 or abs(own.speed) < STANDSTILL)
    for index in range(len(out)):
        out[index] = 0.0
    out[0], out[1], out[2] = own.speed / TOP_SPEED, frame.speed_limit / TOP_SPEED, own.accel / 10.0
    out[3], out[4] = _squash(own.yaw_rate, 0.5), own.steer
    if len(way) > 1:
        _encode_way(own, way, out)
        _encode_lead(frame, way, out)
    if line_state != NO_LINE and line_gap < HORIZON:
        out[_LINE_AT], out[_LINE_AT + 1], out[_LINE_AT + 2 + line_state] = 1.0 - line_gap / HORIZON, stopped, 1.0
    _encode_nearest(frame, way, out)
    for index in range(len(out)):
        out[index] = clamp(out[index], -1.0, 1.0)


@kernel
def _crossing(way: Floats, line: Record) -> float:
    """Metres along the way to where it first crosses a stop line forwards, or FAR."""
    left_x, left_y = line.left_x - line.right_x, line.left_y - line.right_y
    width = math.sqrt(left_x * left_x + left_y * left_y) + 1e-9
    before = 0.0
    for index in range(len(way)):
        dx, dy = way[index, 0] - line.right_x, way[index, 1] - line.right_y
        beyond, aside = (dx * left_y - dy * left_x) / width, (dx * left_x + dy * left_y) / width
        if before < 0.0 <= beyond and -1.0 < aside < width + 1.0:
            return index * math.hypot(way[1, 0] - way[0, 0], way[1, 1] - way[0, 1]) - beyond
        before = beyond
    return FAR


@entry
def encode_frame(frames: Table, route: Floats, lines: Table, out: Vector) -> None:
    """Write a stack's feature vector. `frames` is one FRAME, and `lines` has a LINE for each lane that it names."""
    frame, nearest, state = frames[0], FAR, NO_LINE
    way = route[frame.route_start : frame.route_start + ROUTE_POINTS]
    for index in range(frame.signal_count):
        line = lines[frame.signals[index].lane]
        along = _crossing(way, line) if line.state != NO_LINE else FAR
        if along < nearest:
            nearest, state = along, line.state + frame.signals[index].state
    if state != NO_LINE:
        nearest -= _beside(way[:3], frame.ego.x, frame.ego.y)[0] + 0.5 * frame.ego.length
    encode(frame, way, nearest, state, out)
