"""The pre-crash type of a collision, after NHTSA's typology, from the last seconds of two trajectories."""

import math

import numpy as np

from hdsim.engine.kinds import CYCLIST, KIND_NAMES, OBSTACLE, PEDESTRIAN
from hdsim.jit import Floats, Table
from hdsim.roads.tables import Roads

LOOK_BACK = 3.0  # s
IN_LINE_SHARE = 2 / 3  # of that
CHANGED_LANE = 1.0  # m from a lane's centre
MOVED_OVER = 0.5  # m sideways; somebody who only keeps to one side of a lane is not changing it
NEW_LANE = 1.5  # m; a jump in `d` this big comes from being measured against another lane
TURNING = 8.0  # degrees from the heading on entering a junction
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


def _were_in_line(roads: Roads, own: Table, other: Table) -> bool:
    """One was behind the other in one lane for so long that it no longer matters how they came there."""
    count = round(IN_LINE_SHARE * max(len(own), len(other)))
    if min(len(own), len(other)) < count or _angle(own["heading"][-1], other["heading"][-1]) > 35:
        return False
    own, other = own[-count:], other[-count:]
    lanes = [set(rows["lane"][roads.lanes["junction"][rows["lane"]] >= 0].tolist()) for rows in (own, other)]
    if (all(lanes) and lanes[0].isdisjoint(lanes[1])) or _moved_over(other) > MOVED_OVER:
        return False
    heading, dx, dy = own["heading"][-1], other["x"][-1] - own["x"][-1], other["y"][-1] - own["y"][-1]
    moved = sideways_travel(other) - sideways_travel(own)
    aside = dy * math.cos(heading) - dx * math.sin(heading) + moved - moved[-1]
    return bool(np.abs(aside).max() < 0.4 * (own["width"][-1] + other["width"][-1]))


def _rear_end_type(other: Table, ahead: float) -> str:
    if ahead < 0:
        return "struck_from_behind"
    if abs(other["speed"][len(other) // 2 :]).max() < 0.5:
        return "lead_stopped"
    return "lead_braking" if other["accel"].min() < HARD_BRAKING or other["wrecked"][-1] else "lead_slower"


def encounter_type(roads: Roads, own: Table, other: Table) -> str:
    """Each table holds one actor's TRACE rows over the LOOK_BACK before the impact, oldest first."""
    if not len(own) or not len(other):
        return "other"
    me, it = own[-1], other[-1]
    if it["kind"] in (PEDESTRIAN, CYCLIST, OBSTACLE):
        return KIND_NAMES[it["kind"]]
    dx, dy = it["x"] - me["x"], it["y"] - me["y"]
    ahead = dx * math.cos(me["heading"]) + dy * math.sin(me["heading"])
    if (me["speed"] < -BACKING and ahead < 0) or (it["speed"] < -BACKING and ahead > 0):
        return "other"
    if other["wrecked"][0] and ahead > 0:
        return "lead_stopped"
    if _were_in_line(roads, own, other):
        return _rear_end_type(other, ahead)

    now = _angle(me["heading"], it["heading"])
    connectors = [
        [lane for lane in rows["lane"] if lane >= 0 and roads.lanes["junction"][lane] >= 0] for rows in (own, other)
    ]
    if all(connectors) and connectors[0][-1] != connectors[1][-1]:
        lanes = roads.lanes[[connectors[0][-1], connectors[1][-1]]]
        entries = roads.points[lanes["first_point"]]
        came = np.arctan2(entries["sin"], entries["cos"])
        on_entry = _angle(*came)
        if on_entry > 135:
            turned = np.array([_angle(me["heading"], came[0]), _angle(it["heading"], came[1])]) > TURNING
            return "turn_across_path" if (turned & (lanes["turn"] != 0)).any() else "oncoming"
        if on_entry > 35 and lanes["junction"][0] == lanes["junction"][1]:
            return "crossing_paths"
    if now > 135:
        return "oncoming"
    if now > 50:
        return "crossing_paths" if any(connectors) else "other"

    abreast = abs(ahead) < 0.4 * (me["length"] + it["length"])
    if abreast or _changed_lane(own) or _changed_lane(other):
        side = math.copysign(1.0, dy * math.cos(me["heading"]) - dx * math.sin(me["heading"]))
        if abs(own["d"][-1]) > CHANGED_LANE > abs(other["d"][-1]) and side * sideways_travel(own)[-1] > MOVED_OVER:
            return "own_lane_change"  # the other has settled in its lane, if it ever left one
        if _moved_over(own) > _moved_over(other):
            return "own_lane_change"
        if abreast or ahead > 0:
            return "cut_in"
    return _rear_end_type(other, ahead)
