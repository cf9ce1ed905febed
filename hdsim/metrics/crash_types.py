"""The pre-crash type of a collision, after NHTSA's typology, from the last seconds of two trajectories."""

import cmath
import math

import numpy as np

from hdsim.engine.kinds import CYCLIST, KIND_NAMES, OBSTACLE, PEDESTRIAN
from hdsim.jit import Floats, Record, Table
from hdsim.roads.tables import FORK, Roads

LOOK_BACK = 3.0  # s before the impact that decide the type
IN_LINE_SHARE = 2 / 3  # share of LOOK_BACK for which two vehicles must be in line to count as following
IN_LINE_WIDTH = 0.4  # two vehicles are in line if their sideways offset is under this share of their summed widths
CHANGED_LANE = 1.0  # m from a lane's centre that a lane change must reach
MOVED_OVER = 0.5  # m of sideways travel that a lane change needs; keeping to one side of a lane is not one
EDGED_OVER = 0.25  # m of sideways travel that is enough to explain a side contact
GLANCING = 0.35  # m of overlap in width, below which a contact is one of sides or corners
NEW_LANE = 1.5  # m; a jump in `d` this big comes from being measured against another lane
SAME_WAY, ACROSS, OPPOSED = 35.0, 50.0, 135.0  # degrees between two headings
TURNING = 8.0  # degrees from the heading on entering a junction
STRAIGHT_ON = 3.0  # a vehicle that turns by fewer degrees than this over LOOK_BACK goes straight on
BACKING = 0.2  # m/s
HARD_BRAKING = -1.5  # m/s²


def _angle(a: float, b: float) -> float:
    """Degrees between two headings."""
    return abs(math.degrees(math.remainder(a - b, math.tau)))


def sideways_travel(rows: Table) -> Floats:
    """Metres to the left since the first row, across lanes."""
    steps = np.diff(rows["d"], prepend=rows["d"][0]).astype(float)
    return np.cumsum(np.where(np.abs(steps) < NEW_LANE, steps, 0.0))


def _moved_over(rows: Table) -> float:
    """Metres between the leftmost and the rightmost place on the road."""
    return float(np.ptp(sideways_travel(rows)))


def _changed_lane(rows: Table) -> bool:
    return _moved_over(rows) > MOVED_OVER and bool(np.abs(rows["d"]).max() > CHANGED_LANE)


def _aside(own: Table, other: Table) -> Floats:
    """Metres by which `other` was to the left of `own` on the road, at each tick. Both tables cover the same ticks."""
    if own["lane"][-1] == other["lane"][-1] >= 0:
        last = float(other["d"][-1] - own["d"][-1])
    else:
        last = _left_of(own[-1], other[-1])
    moved = sideways_travel(other) - sideways_travel(own)
    return np.asarray(last + moved - moved[-1])


def _were_in_line(roads: Roads, own: Table, other: Table) -> bool:
    """Whether one was behind the other in one lane for so long that it no longer matters how they came there."""
    count = round(IN_LINE_SHARE * max(len(own), len(other)))
    if min(len(own), len(other)) < count or _angle(own["heading"][-1], other["heading"][-1]) > SAME_WAY:
        return False
    own, other = own[-count:], other[-count:]
    lanes = [set(rows["lane"][roads.lanes["junction"][rows["lane"]] >= 0].tolist()) for rows in (own, other)]
    if (all(lanes) and lanes[0].isdisjoint(lanes[1])) or _moved_over(other) > MOVED_OVER:
        return False
    return bool(np.abs(_aside(own, other)).max() < IN_LINE_WIDTH * (own["width"][-1] + other["width"][-1]))


def _rear_end_type(other: Table, ahead: float) -> str:
    if ahead < 0:
        return "struck_from_behind"
    if abs(other["speed"][len(other) // 2 :]).max() < 0.5:
        return "lead_stopped"
    return "lead_braking" if other["accel"].min() < HARD_BRAKING or other["wrecked"][-1] else "lead_slower"


def _bearing(viewer: Record, other: Record) -> complex:
    """Where `other` is, seen from `viewer`: metres ahead (real part) and to the left (imaginary part)."""
    return complex(other["x"] - viewer["x"], other["y"] - viewer["y"]) * cmath.exp(-1j * float(viewer["heading"]))


def _left_of(viewer: Record, other: Record) -> float:
    """Metres that `other` is left of `viewer`, averaged over both headings, so that bends and yaw matter little."""
    return 0.5 * (_bearing(viewer, other).imag - _bearing(other, viewer).imag)


def _side_overlap(viewer: Record, other: Record) -> float:
    """Metres by which the other reaches into the strip that the viewer covers."""
    turned = float(other["heading"] - viewer["heading"])
    across = other["length"] * abs(math.sin(turned)) + other["width"] * abs(math.cos(turned))
    return float(0.5 * (viewer["width"] + across) - abs(_bearing(viewer, other).imag))


def _connector(roads: Roads, rows: Table) -> int:
    """The last lane inside a junction that the actor was on, or -1."""
    lanes = rows["lane"][(rows["lane"] >= 0) & (roads.lanes["junction"][rows["lane"]] >= 0)]
    return int(lanes[-1]) if len(lanes) else -1


def _conflict(roads: Roads, lane: int, other: int) -> Record | None:
    """The conflict zone where two lanes cross or merge, or None."""
    if min(lane, other) < 0:
        return None
    zones = roads.conflicts_of(lane)
    zones = zones[(zones["other"] == other) & (zones["kind"] != FORK) & ~zones["large"]]
    return zones[0] if len(zones) else None


def _junction_type(roads: Roads, own: Table, other: Table) -> str | None:
    """The type for two vehicles that came to one junction by different roads. One may still be short of it."""
    both, lanes = (own, other), [_connector(roads, rows) for rows in (own, other)]
    strayed = any(abs(rows["d"][-1]) > CHANGED_LANE for rows in both)
    if min(lanes) >= 0:
        if lanes[0] == lanes[1] or len(set(roads.lanes["junction"][lanes].tolist())) > 1:
            return None
    elif strayed or not any(lane >= 0 and lane == rows["lane"][-1] for lane, rows in zip(lanes, both, strict=True)):
        return None
    crosses, came, turning = _conflict(roads, *lanes) is not None, [], False
    for lane, rows in zip(lanes, both, strict=True):
        entry, heading = roads.points[roads.lanes["first_point"][lane]], rows["heading"][-1]
        came.append(math.atan2(entry["sin"], entry["cos"]) if lane >= 0 else heading)
        means_to = crosses or roads.lanes["turn"][lane] != 0 or rows["indicator"][-1] != 0
        turning |= means_to and _angle(heading, came[-1]) > TURNING
    if _angle(*came) > OPPOSED:
        # Where a road forks, one may cross the other's path by going straight on.
        return "turn_across_path" if turning or (crosses and not strayed) else "oncoming"
    if strayed and not crosses and _angle(own["heading"][-1], other["heading"][-1]) > OPPOSED:
        return "oncoming"
    return "crossing_paths" if _angle(*came) > SAME_WAY and (min(lanes) >= 0 or _are_at_an_angle(own, other)) else None


def _are_at_an_angle(own: Table, other: Table) -> bool:
    return _angle(own["heading"][-1], other["heading"][-1]) > ACROSS


def _moved_towards(rows: Table, side: float) -> float:
    """Metres moved towards `side` (1 for left, -1 for right), from the position farthest to the other side."""
    travel = side * sideways_travel(rows)
    return float(travel[-1] - travel.min())


def _same_way_type(roads: Roads, own: Table, other: Table) -> str:
    """The type for two vehicles going the same way. Side contacts, and any after a lane change, go by who moved."""
    me, it = own[-1], other[-1]
    ahead = _bearing(me, it).real
    abreast = abs(ahead) < 0.4 * (me["length"] + it["length"])
    glancing = abreast or min(_side_overlap(me, it), _side_overlap(it, me)) < GLANCING
    count = min(len(own), len(other))
    aside, in_line = _aside(own[-count:], other[-count:]), IN_LINE_WIDTH * (me["width"] + it["width"])
    same_lane = own["lane"][-count] == other["lane"][-count] or abs(aside[0]) < in_line
    if same_lane and abs(_left_of(own[-count], other[-count])) < in_line and not abreast:
        return _rear_end_type(other, ahead)  # one was following, though it may have swerved, or the other turned off
    # Where the two meet end to end, the side from which they closed shows only earlier on.
    side = math.copysign(1.0, aside[-1 if glancing else 0])
    mine, theirs = _moved_towards(own, side), _moved_towards(other, -side)
    changed = (mine > MOVED_OVER and _changed_lane(own)) or (theirs > MOVED_OVER and _changed_lane(other))
    merge = _conflict(roads, _connector(roads, own), _connector(roads, other))
    turns = [math.degrees(math.remainder(rows["heading"][-1] - rows["heading"][0], math.tau)) for rows in (own, other)]
    hooked = min(map(abs, turns)) < STRAIGHT_ON and max(side * turns[0], -side * turns[1]) > TURNING
    if hooked and min(_connector(roads, own), _connector(roads, other)) >= 0:
        own_move = abs(turns[0]) > abs(turns[1])  # in a junction, one that goes straight on may be on no lane at all
    elif changed or (glancing and max(mine, theirs) > EDGED_OVER):
        other_has_settled = abs(me["d"]) > CHANGED_LANE > abs(it["d"]) and mine > MOVED_OVER
        own_move = mine > theirs or other_has_settled
    elif merge is not None:
        own_move = not merge["has_priority"]
    elif abreast:  # both kept to their lanes: one was off its centre, or turned more tightly
        own_move = side * (me["d"] + it["d"]) + math.radians(abs(turns[0]) - abs(turns[1])) > 0.0
    else:
        return _rear_end_type(other, ahead)
    return "own_lane_change" if own_move else "cut_in" if glancing or ahead > 0.0 else "struck_from_behind"


def meeting_type(roads: Roads, own: Table, other: Table) -> str:
    """How two vehicles met, whatever their kinds. The tables are those of `encounter_type`."""
    me, it = own[-1], other[-1]
    ahead = _bearing(me, it).real
    if (me["speed"] < -BACKING and ahead < 0) or (it["speed"] < -BACKING and ahead > 0):
        return "other"
    if other["wrecked"][0] and ahead > 0:
        return "lead_stopped"
    if _were_in_line(roads, own, other):
        return _rear_end_type(other, ahead)
    if found := _junction_type(roads, own, other):
        return found
    if _angle(me["heading"], it["heading"]) > OPPOSED:
        return "oncoming"
    if _are_at_an_angle(own, other):
        return "crossing_paths" if max(_connector(roads, own), _connector(roads, other)) >= 0 else "other"
    return _same_way_type(roads, own, other)


def encounter_type(roads: Roads, own: Table, other: Table) -> str:
    """Each table holds one actor's TRACE rows over the LOOK_BACK before the impact, oldest first."""
    if not len(own) or not len(other):
        return "other"
    if other["kind"][-1] in (PEDESTRIAN, CYCLIST, OBSTACLE):
        return KIND_NAMES[other["kind"][-1]]
    return meeting_type(roads, own, other)
