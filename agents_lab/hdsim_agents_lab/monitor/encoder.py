"""The crash monitor's input features: one observation and one command of the stack, encoded as a vector.

Nothing here can reach the truth or a style: it is given the FRAME that the stack was given, and the stack's route.
Values are scaled to about one, and are the same for a scene and its mirror image.
"""

import math

import numpy as np

from hdsim.engine.kinds import CYCLIST, PEDESTRIAN
from hdsim.geometry import clamp, contact, reach, separation
from hdsim.jit import Floats, Record, Table, entry, kernel, record, table
from hdsim.roads.tables import GREEN, LIGHT, Roads
from hdsim.routes.route import Route

NEAREST = 12  # objects that are looked at. Only the gravest threat among them is described
HORIZON, STEPS = 4.0, 16  # s of a forecast, and its steps
FIRM_BRAKE = 4.0  # m/s²
BEHIND, AHEAD = 15, 60  # points of the route, about 1 m apart

# Kinds of forecast. In STRAIGHT both vehicles go straight. In the rest the stack follows its route, while both keep
# their speeds (STEADY), both keep their accelerations and the other its turn (TREND), or one of them brakes.
STRAIGHT, STEADY, TREND, OWN_BRAKING, OTHER_BRAKING = range(5)

# The vector starts with these urgencies: 1 - (time to collision) / HORIZON, or 0, for the most urgent object. Where one
# combines several forecasts, the latest collision counts.
URGENCIES = ("straight", "on the route", "with trends", "straight and with trends", "all three")
_URGENCIES, _OWN, _THREAT = len(URGENCIES), 10, 30
WIDTH = _URGENCIES + _OWN + _THREAT

_BOX = record(*((name, "f8") for name in ("x", "y", "cos", "sin", "length", "width")))
_TRACK = record(*((name, "f8") for name in ("t", "since", "speed", "heading", "accel", "turn")), ("id", "i4"))
_POINT = record(("x", "f8"), ("y", "f8"), ("cos", "f8"), ("sin", "f8"), ("lane", "i4"), ("control", "i4"))


class ObservationEncoder:
    """The encoder of one episode. It remembers the objects of the last call, to tell how they speed up and turn."""

    def __init__(self, roads: Roads, route: Route) -> None:
        self._points, steps = table(len(route.points), _POINT), np.gradient(route.points[:, :2], axis=0)
        self._points["x"], self._points["y"] = route.points[:, :2].T
        self._points["cos"], self._points["sin"] = steps.T / np.maximum(np.hypot(*steps.T), 1e-9)
        self._points["lane"], self._points["control"] = route.point_lanes, roads.lanes["control"][route.point_lanes]
        self._tracks = table(2 * NEAREST, _TRACK)  # this call's objects, then the previous call's
        self._tracks["id"] = -1
        self._scratch = table(4, _BOX), np.zeros(_THREAT)

    def __call__(self, frames: Table, commands: Table, tick: int) -> Floats:
        """Encode the one FRAME in `frames`, and the command with which the stack answered it at `tick`."""
        vector = np.zeros(WIDTH)
        _encode(frames, commands, tick, self._points, self._tracks, *self._scratch, vector)
        return vector


@kernel
def _travel(speed: float, accel: float, t: float) -> float:
    """Metres covered in `t` seconds. Braking stops at zero speed."""
    if speed * accel < 0.0:
        t = min(t, -speed / accel)
    elif accel < 0.0 and speed == 0.0:
        return 0.0
    return (speed + 0.5 * accel * t) * t


@kernel
def _along_route(points: Table, start: int, ego: Record, metres: float, box: Record) -> None:
    """Set `box` to the stack's box `metres` farther along its route, to which it drifts back from any offset."""
    here, kept = points[start], math.exp(-abs(metres) / 10.0)
    dx, dy = ego.x - here.x, ego.y - here.y
    onward, aside = metres + dx * here.cos + dy * here.sin, kept * (dy * here.cos - dx * here.sin)
    number = min(max(start + round(onward), 0), len(points) - 1)
    point, rest = points[number], onward - (number - start)
    box.x, box.y = point.x + rest * point.cos - aside * point.sin, point.y + rest * point.sin + aside * point.cos
    cos = point.cos + kept * (math.cos(ego.heading) - here.cos)
    sin = point.sin + kept * (math.sin(ego.heading) - here.sin)
    size = max(math.sqrt(cos * cos + sin * sin), 1e-9)
    box.cos, box.sin = cos / size, sin / size


@kernel
def _place(box: Record, thing: Record) -> None:
    box.x, box.y, box.cos, box.sin = thing.x, thing.y, math.cos(thing.heading), math.sin(thing.heading)
    box.length, box.width = thing.length, thing.width


@kernel
def _forecast(
    way: int, points: Table, start: int, ego: Record, seen: Record, track: Record, boxes: Table
) -> tuple[float, float, float]:
    """Forecast the stack and one object. Returns the urgency, the least gap, and that gap's time."""
    own, other, next_own, next_other = boxes[0], boxes[1], boxes[2], boxes[3]
    for number in range(2):
        _place(boxes[2 * number], ego)
        _place(boxes[2 * number + 1], seen)
    own_accel = ego.accel if way == TREND else -math.copysign(FIRM_BRAKE, ego.speed) * (way == OWN_BRAKING)
    accel = -FIRM_BRAKE if way == OTHER_BRAKING else track.accel * (way >= TREND)
    speed, course, gone = math.hypot(seen.vx, seen.vy), math.atan2(seen.vy, seen.vx), 0.0
    least, least_t, step = separation(own, other), 0.0, HORIZON / STEPS
    for number in range(STEPS):
        t = (number + 1) * step
        if way == STRAIGHT:
            next_own.x, next_own.y = ego.x + ego.speed * t * own.cos, ego.y + ego.speed * t * own.sin
        else:
            _along_route(points, start, ego, _travel(ego.speed, own_accel, t), next_own)
        metres = _travel(speed, accel, t) - gone
        gone += metres
        turned = track.turn * gone / max(speed, 1.0) / (1.0 + 0.3 * t) * (way >= TREND)
        next_other.x += metres * math.cos(course + turned)
        next_other.y += metres * math.sin(course + turned)
        next_other.cos, next_other.sin = math.cos(seen.heading + turned), math.sin(seen.heading + turned)
        shift_x, shift_y = next_other.x - other.x - next_own.x + own.x, next_other.y - other.y - next_own.y + own.y
        gap = separation(next_own, next_other)
        share = contact(own, other, shift_x, shift_y)[0] if gap < math.hypot(shift_x, shift_y) else 2.0
        if share <= 1.0 or gap <= 0.0:
            t = (number + min(share, 1.0)) * step
            return 1.0 - t / HORIZON, 0.0, t
        if gap < least:
            least, least_t = gap, t
        boxes[0], boxes[1] = next_own, next_other
    return 0.0, max(least, 0.0), least_t


@kernel
def _follow(tracks: Table, track: Record, seen: Record, t: float) -> None:
    speed = math.hypot(seen.vx, seen.vy)
    track.id, track.t, track.since, track.speed, track.heading = seen.id, t, t, speed, seen.heading
    track.accel = track.turn = 0.0
    for number in range(NEAREST, len(tracks)):
        last = tracks[number]
        if last.id == seen.id and last.t < t:
            turned = (seen.heading - last.heading + math.pi) % math.tau - math.pi
            track.since, track.accel = last.since, clamp((speed - last.speed) / (t - last.t), -9.0, 4.0)
            track.turn = clamp(turned / (t - last.t), -1.0, 1.0)


@kernel
def _foot(points: Table, start: int, x: float, y: float) -> int:
    best, least = start, math.inf
    for number in range(max(start - BEHIND, 0), min(start + AHEAD, len(points))):
        distance = (points[number].x - x) ** 2 + (points[number].y - y) ** 2
        if distance < least:
            best, least = number, distance
    return best


@kernel
def _describe(points: Table, start: int, ego: Record, seen: Record, track: Record, boxes: Table, row: Floats) -> None:
    """Fill the first 21 values of `row` with an object's position and motion, along and across the route."""
    own, other, number = boxes[0], boxes[1], _foot(points, start, seen.x, seen.y)
    _place(own, ego)
    _place(other, seen)
    foot = points[number]
    along = number - start + (seen.x - foot.x) * foot.cos + (seen.y - foot.y) * foot.sin
    aside = (seen.y - foot.y) * foot.cos - (seen.x - foot.x) * foot.sin
    inwards = -math.copysign(1.0, aside)  # towards the route; +1 is to the left
    room = abs(aside) - reach(other, -foot.sin, foot.cos) - 0.5 * ego.width  # between it and the stack's path
    nearing, facing = inwards * (seen.vy * foot.cos - seen.vx * foot.sin), other.cos * foot.cos + other.sin * foot.sin
    dx, dy = seen.x - ego.x, seen.y - ego.y
    closing = (ego.speed * own.cos - seen.vx) * dx + (ego.speed * own.sin - seen.vy) * dy
    closing, gap = closing / max(math.hypot(dx, dy), 0.1), max(separation(own, other), 0.0)
    row[0], row[1], row[2], row[3] = 1.0, math.tanh(along / 25.0), math.tanh(room / 1.5), math.tanh(room / 12.0)
    row[4], row[5], row[6] = math.tanh(nearing), nearing / 8.0, facing
    row[7], row[8], row[9] = track.speed / 10.0, track.accel / 3.0, math.tanh(4.0 * inwards * track.turn * facing)
    row[10], row[11], row[12] = math.exp(-gap / 3.0), math.exp(-gap / 20.0), closing / 10.0
    # The braking that would keep it out of the stack's path, and that would keep the two apart.
    row[13] = math.tanh(max(nearing, 0.0) ** 2 / (2.0 * max(room, 0.1)) / 5.0)
    row[14] = math.tanh(max(closing, 0.0) ** 2 / (2.0 * max(gap, 0.1)) / 5.0)
    row[15] = math.tanh((max(room, 0.0) / max(nearing, 0.1) - max(along, 0.0) / max(ego.speed, 0.5)) / 2.0)
    row[16], row[17] = seen.length / 8.0, math.exp(track.since - track.t)
    row[18], row[19], row[20] = seen.braking, seen.indicator * inwards * facing, seen.kind in (CYCLIST, PEDESTRIAN)


@kernel
def _describe_own(frame: Record, command: Record, points: Table, start: int, row: Floats) -> None:
    ego, here, ahead = frame.ego, points[start], points[min(start + 25, len(points) - 1)]
    row[0], row[1], row[2] = ego.speed / 10.0, ego.accel / 3.0, abs(ego.yaw_rate * ego.speed) / 3.0
    row[3], row[4] = clamp(command.accel, -12.0, 12.0) / 3.0, min(abs(command.steer), 1.2) * 3.0
    row[5], row[6] = min(frame.speed_limit, 50.0) / 15.0, 1.0 - here.cos * ahead.cos - here.sin * ahead.sin
    for number in range(start, min(start + AHEAD, len(points))):
        for index in range(frame.signal_count):
            signal = frame.signals[index]
            if signal.lane == points[number].lane:
                which = 9 if points[number].control != LIGHT else 7 if signal.state == GREEN else 8
                row[which] = 1.0 - (number - start) / AHEAD
                return


@entry
def _encode(
    frames: Table, commands: Table, tick: int, points: Table, tracks: Table, boxes: Table, row: Floats, out: Floats
) -> None:
    frame = frames[0]
    ego, count = frame.ego, min(frame.object_count, NEAREST)
    start = min(max(frame.route_start - 1, 0), len(points) - 1)
    _describe_own(frame, commands[tick], points, start, out[_URGENCIES:])
    for number in range(NEAREST):
        tracks[NEAREST + number] = tracks[number]
        tracks[number].id = -1
    gravest = 0.0
    for number in range(count):
        seen, track, threat, straight = frame.objects[number], tracks[number], 0.0, 0.0
        _follow(tracks, track, seen, frame.t)
        for way in range(OTHER_BRAKING + 1):
            urgency, gap, t = _forecast(way, points, start, ego, seen, track, boxes)
            if way == STRAIGHT:
                straight = urgency
                continue
            row[19 + 2 * way], row[20 + 2 * way] = urgency, math.exp(-gap / 2.0)
            threat += math.exp(-gap / 4.0 - t / HORIZON) * (1.0 if t > 0.0 or urgency > 0.0 else 0.3)
            if way == STEADY:
                row[29] = t / HORIZON
        steady, trend = row[19 + 2 * STEADY], row[19 + 2 * TREND]
        for column, urgency in enumerate((straight, steady, trend, min(straight, trend), min(straight, steady, trend))):
            out[column] = max(out[column], urgency)
        if threat > gravest:
            gravest = threat
            _describe(points, start, ego, seen, track, boxes, row)
            for column in range(_THREAT):
                out[_URGENCIES + _OWN + column] = row[column]
