"""Hazards that come by lanes of their own: traffic at junctions, and in the lane to which the stack has to change.

A vehicle's script ends as it comes to the stack's path. A driver takes over there, as one who noticed it late.
"""

import math
from typing import NamedTuple

import numpy as np

from hdsim.engine.bodies import Body
from hdsim.jit import Floats
from hdsim_scenarios.hazards.line import Line
from hdsim_scenarios.hazards.stage import (
    OFF_THE_LANE,
    NoRoom,
    ScriptedHazard,
    Stage,
    between,
    controls_on,
    sight_speed,
    travel_times,
    warning,
)
from hdsim_scenarios.sites.lane_path import SETTLED_SECONDS
from hdsim_scenarios.sites.site import Approach, admits, earliest_start
from hdsim_sim.timeline import AssignDriver

PACE = (0.7, 1.1)  # share of the road's speed, by urgency
LATE = (-0.4, 2.0)  # s by which a vehicle with priority comes after the stack would, by offset
RUNNING_LATE = (-0.5, 0.4)  # likewise of one that should have stopped
NOTICING = 0.4  # s before the stack's path, at which its driver takes over
SOONEST = SETTLED_SECONDS + 1.5  # s before which nobody is due at a meeting place
HINDERING = 5.0  # s before a vehicle with priority is due, from which a stack may slow for it
FIRST_GAP, GAP_GROWTH, MOST_IN_A_STREAM = (2.0, 5.6), 0.9, 3  # s between vehicles, by offset; s more for each gap
SINCE_GREEN = (6.0, 0.5)  # s after its light turned green at which cross traffic enters, by urgency
SECOND_GAP = 1.8  # s to the vehicle after it
HIDDEN_AT = (0.8, 3.0)  # s before it reaches the stack's path, at which a vehicle passes behind another
CRAWLING = 1.5  # m/s
OVERTAKING = (0.0, 5.0)  # m/s by which a vehicle in the next lane is faster, by urgency
ABREAST = 3.5  # m by which it may be ahead or behind, as the stack moves over
CYCLING = (4.0, 6.5)  # m/s
ON_THE_LINE, BESIDE_THE_PATH = 1.0, 1.0  # m: between two paths that meet; that a standing vehicle leaves


class _Conflict(NamedTuple):
    way: Approach
    line: Line
    s: float  # on the way, where it meets the stack's path
    own: float  # the same place on the stack's route
    edge: float  # on the way, where it comes within the stack's width


def _conflict(stage: Stage, way: Approach | None) -> _Conflict:
    assert way is not None
    line, anchor = Line.of(way.path), float(way.path.s[way.anchor])
    near = line.between(anchor - 15.0, anchor + 25.0)
    own, left = stage.line.between(stage.focus - 5.0, stage.end + 15.0).locate(near.points)
    apart = np.abs(left)
    meets = int((apart <= max(apart.min(), ON_THE_LINE)).argmax())
    if apart[meets] > stage.body.width:
        raise NoRoom
    edge = int((apart <= max(apart[meets], 0.5 * stage.body.width + 0.6)).argmax())
    return _Conflict(way, line, float(near.s[meets]), float(own[meets]), float(near.s[edge]))


def _times(stage: Stage, conflict: _Conflict, body: Body, share: float, most: Floats | float = math.inf) -> Floats:
    """The time at each point of the way, from that at which the vehicle's centre is on the stack's path."""
    path = conflict.way.path
    if not admits(conflict.way, body.kind, body.length):
        raise NoRoom
    speeds = np.minimum(share * path.speeds, min(body.max_speed, sight_speed(stage.settings.weather)))
    times = travel_times(path.s, np.maximum(np.minimum(speeds, most), 0.5))
    return np.asarray(times - np.interp(conflict.s, path.s, times))


def _drive(stage: Stage, way: Approach, body: Body, times: Floats, until: float, style: str) -> None:
    """Script a vehicle that passes the points of its way at `times`, up to the time `until`."""
    path, dt = way.path, stage.settings.dt
    first = max(math.ceil(times[earliest_start(path, way.anchor)] / dt), 0)
    s = np.interp(stage.clock[first : round(until / dt) + 1], times, path.s)
    actor = stage.move(body, Line.of(path), s, 0.0, first)
    stage.timeline.append(AssignDriver(first + len(s) - 1, actor, style, way=way.lanes_from(path.index_at(s[-1]))))


def _take_priority(
    stage: Stage, hazard: ScriptedHazard, conflict: _Conflict, due: float, gaps: list[float], share: float
) -> None:
    """A vehicle that is at the stack's path at the time `due`, and one more after each of the gaps."""
    body = stage.body_of(hazard.user)
    times = _times(stage, conflict, body, share)
    speed = 1.0 / float(np.interp(conflict.s + 1.0, conflict.line.s, times))
    if due < SOONEST:
        raise NoRoom
    stage.meets(conflict.own, max(due - HINDERING, 0.0), due)
    onset = stage.onset
    for gap in (None, *gaps[: stage.settings.vehicles - 1]):
        if gap is not None:
            before, body = body, stage.body_of("cyclist" if hazard.user == "cyclist" else hazard.second)
            due += gap + 0.5 * (before.length + body.length) / speed
            if due > stage.seconds - SETTLED_SECONDS or not admits(conflict.way, body.kind, body.length):
                return
            stage.meets(conflict.own, onset, due)
        nose = float(np.interp(conflict.s - 0.5 * body.length, conflict.line.s, times))
        _drive(stage, conflict.way, body, times + due, due + nose - NOTICING, hazard.style)


def _on_a_collision_course(stage: Stage, hazard: ScriptedHazard, conflict: _Conflict) -> float:
    has_priority = conflict.way.family.duty == "has_priority"
    return stage.time_at(conflict.own) + between(*LATE if has_priority else RUNNING_LATE, 0.5 + 0.5 * hazard.offset)


def keeps_going(stage: Stage, hazard: ScriptedHazard) -> None:
    """A vehicle crosses or joins the stack's path without slowing, whether or not it may."""
    conflict = _conflict(stage, hazard.way)
    due = _on_a_collision_course(stage, hazard, conflict)
    _take_priority(stage, hazard, conflict, due, [], between(*PACE, hazard.urgency))


def hidden(stage: Stage, hazard: ScriptedHazard) -> None:
    """Likewise, but on its way it passes behind one that stands beside its lane."""
    conflict, share = _conflict(stage, hazard.way), between(*PACE, hazard.pace)
    times, line = _times(stage, conflict, stage.body_of(hazard.user), share), conflict.line
    due, hidden_at = _on_a_collision_course(stage, hazard, conflict), between(*HIDDEN_AT[::-1], hazard.urgency)
    _take_priority(stage, hazard, conflict, due, [], share)
    screen, path = stage.body_of(hazard.second), conflict.way.path
    behind = float(np.interp(-hidden_at, times, line.s))
    sight = complex(stage.line.at(stage.place_at(due - hidden_at)) - line.at(behind)) / complex(line.direction(behind))
    side, point = 1 if sight.imag > 0.0 else -1, path.points[path.index_at(behind)]
    left = float(point["half_width"]) + OFF_THE_LANE + 0.5 * screen.width
    s = behind + sight.real * min(left / max(abs(sight.imag), 1e-3), 0.5)
    s = min(
        s,
        float(path.s[: conflict.way.anchor][path.open_road()[: conflict.way.anchor]].max(initial=0.0))
        - 0.5 * screen.length,
    )
    ends = line.at(s + 0.5 * screen.length * np.array([-1.0, 0.0, 1.0]), side * left)
    if np.abs(stage.line.locate(ends)[1]).min() < 0.5 * (stage.body.width + screen.width) + BESIDE_THE_PATH:
        raise NoRoom
    lane = path.road_map.roads.lanes[point["lane"]]
    is_oncoming = side != lane["kerb_side"] and lane["left" if side > 0 else "right"] < 0 and lane["oncoming"] >= 0
    stage.stand(screen, line, s, side * left, math.pi * is_oncoming)


def stream(stage: Stage, hazard: ScriptedHazard) -> None:
    """Vehicles with priority, whose gaps grow: a stack takes the shortest that it accepts."""
    conflict = _conflict(stage, hazard.way)
    first = between(*FIRST_GAP, 0.5 + 0.5 * hazard.offset)
    gaps, due = [first + GAP_GROWTH * number for number in range(MOST_IN_A_STREAM - 1)], stage.time_at(conflict.own)
    _take_priority(stage, hazard, conflict, due, gaps, between(*PACE, hazard.urgency))


def has_green(stage: Stage, hazard: ScriptedHazard) -> None:
    """Two vehicles cross on their green, just as a stack would that ran its red."""
    conflict, share = _conflict(stage, hazard.way), between(*PACE, hazard.pace)
    lights = [(s, signal) for s, signal in controls_on(conflict.way.path) if signal >= 0 and s < conflict.s]
    if not lights:
        raise NoRoom
    (line, signal), signals = lights[-1], stage.path.road_map.roads.signals
    due = stage.time_at(conflict.own) + 0.3 * hazard.offset
    body = stage.body_of(hazard.user)
    enters = due + float(np.interp(line - 0.5 * body.length, conflict.line.s, _times(stage, conflict, body, share)))
    since = min(between(*SINCE_GREEN, hazard.urgency), float(signals["green"][signal]) - 2.0 * SECOND_GAP)
    own = signals[stage.site.signal]
    phase = (since + signals["green_start"][signal] - enters + stage.at_the_light - own["green_start"]) % own["cycle"]
    if since < 0.0 or phase < own["green"] + own["amber"]:
        raise NoRoom
    stage.show_light(signal, since, enters)
    _take_priority(stage, hazard, conflict, due, [SECOND_GAP], share)
    stage.onset = 0.0


def takes_the_gap(stage: Stage, hazard: ScriptedHazard) -> None:
    """A vehicle that has to give way turns in or across ahead of the stack, too slowly to be gone in time."""
    conflict, body = _conflict(stage, hazard.way), stage.body_of(hazard.user)
    s, due = conflict.line.s, stage.time_at(conflict.own - 0.5 * (stage.body.length + body.width))
    lead = warning(hazard.urgency, stage.speed_at(conflict.own))
    enters, leaves = conflict.edge - 0.5 * body.length, conflict.s + 0.5 * body.length
    speed = max((leaves - enters) / (lead + between(1.2, 0.3, hazard.pace)), CRAWLING)
    times = _times(stage, conflict, body, 1.0, np.where((s > enters) & (s < leaves), speed, math.inf))
    times += due - lead - np.interp(enters, s, times)
    if due - lead < SOONEST:
        raise NoRoom
    stage.meets(conflict.own, due - lead - 1.5, due)
    _drive(stage, conflict.way, body, times, float(np.interp(leaves + 3.0, s, times)), hazard.style)


def in_the_next_lane(stage: Stage, hazard: ScriptedHazard) -> None:
    """A vehicle is abreast of the stack, or overtaking it, where its route changes lane."""
    way, body, changes = hazard.way, stage.body_of(hazard.user), stage.path.changes
    assert way is not None
    if not len(changes := changes[changes > stage.start]) or not admits(way, body.kind, body.length):
        raise NoRoom
    first = changes[: int(np.append(np.diff(changes) > 5.0, True).argmax()) + 1]
    spot = float(first[0] + 0.45 * (first[-1] - first[0]))
    due, faster = stage.time_at(spot), between(*OVERTAKING, hazard.urgency)
    t = stage.clock[stage.clock <= due + NOTICING]
    s = way.path.s[way.anchor] + stage.place_at(t) - stage.start + faster * (t - due) + ABREAST * hazard.offset
    line, lines = Line.of(way.path), [each for each, _ in controls_on(way.path)]
    apart = stage.line.locate(line.at(s[-1:]))[1][0]
    if s[0] < 0.0 or any(s[0] < each < s[-1] for each in lines) or abs(apart) > 3.0:
        raise NoRoom
    if np.diff(s).max(initial=0.0) > body.max_speed * stage.settings.dt:
        raise NoRoom
    stage.meets(spot, 0.0)
    actor = stage.move(body, line, s)
    stage.timeline.append(AssignDriver(len(s) - 1, actor, hazard.style, way=way.lanes_from(way.path.index_at(s[-1]))))


def along_the_kerb(stage: Stage, hazard: ScriptedHazard) -> None:
    """A cyclist rides straight on at the kerb, where the stack turns to that side."""
    body, line = stage.body_of(hazard.user), stage.line.between(stage.start, stage.focus - 1.0)
    left = hazard.side * (float(stage.point(stage.focus - 2.0)["half_width"]) + 0.5 * body.width)
    ahead = stage.focus + np.arange(25.0)
    own, apart = stage.line.between(stage.focus, stage.end).locate(line.at(ahead, left))
    meets, speed = int(np.abs(apart).argmin()), between(*CYCLING, hazard.pace)
    due = stage.time_at(float(own[meets])) + between(-0.6, 0.4, hazard.urgency)
    s = ahead[meets] + speed * (stage.clock - due)
    changes = stage.path.changes
    if stage.has_lane(stage.focus - 2.0, hazard.side) or ((changes > s[0]) & (changes < stage.focus)).any():
        raise NoRoom
    if abs(apart[meets]) > ON_THE_LINE or due < SOONEST or not stage.is_open(max(s[0], stage.start), stage.focus - 6.0):
        raise NoRoom
    stage.meets(float(own[meets]), 0.0)
    stage.move(body, line, s, left)
