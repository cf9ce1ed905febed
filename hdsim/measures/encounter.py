"""The pre-crash type of a collision, after NHTSA's typology, from the last seconds of two trajectories."""

import math

import numpy as np

from hdsim.engine.kinds import CYCLIST, KIND_NAMES, OBSTACLE, PEDESTRIAN
from hdsim.jit import Floats, Table
from hdsim.roads.tables import Roads

LOOK_BACK = 3.0  # s
CHANGED_LANE = 1.0  # m from a lane's centre
MOVED_OVER = 0.5  # m sideways; somebody who only keeps to one side of a lane is not changing it
NEW_LANE = 1.5  # m; a jump in `d` this big comes from being measured against another lane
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


def encounter_type(roads: Roads, own: Table, other: Table) -> str:
    """Each table holds one actor's TRACE rows over the LOOK_BACK before the impact, oldest first."""
    if not len(own) or not len(other):
        return "other"
    me, it = own[-1], other[-1]
    if it["kind"] in (PEDESTRIAN, CYCLIST, OBSTACLE):
        return KIND_NAMES[it["kind"]]
    dx, dy = it["x"] - me["x"], it["y"] - me["y"]
    ahead = dx * math.cos(me["heading"]) + dy * math.sin(me["heading"])
    if other["wrecked"][0] and ahead > 0:
        return "lead_stopped"

    now = _angle(me["heading"], it["heading"])
    connectors = [
        [lane for lane in rows["lane"] if lane >= 0 and roads.lanes["junction"][lane] >= 0] for rows in (own, other)
    ]
    if all(connectors) and connectors[0][-1] != connectors[1][-1]:
        lanes = roads.lanes[[connectors[0][-1], connectors[1][-1]]]
        entries = roads.points[lanes["first_point"]]
        on_entry = _angle(*np.arctan2(entries["sin"], entries["cos"]))
        if on_entry > 135:
            return "turn_across_path" if lanes["turn"].any() else "oncoming"
        if on_entry > 35 and lanes["junction"][0] == lanes["junction"][1]:
            return "crossing_paths"
    if now > 135:
        return "oncoming"
    if now > 50:
        return "crossing_paths" if any(connectors) else "other"

    abreast = abs(ahead) < 0.4 * (me["length"] + it["length"])
    if abreast or _changed_lane(own) or _changed_lane(other):
        if _moved_over(own) > _moved_over(other):
            return "own_lane_change"
        if abreast or ahead > 0:
            return "cut_in"
    if ahead < 0:
        return "struck_from_behind"
    if abs(other["speed"][len(other) // 2 :]).max() < 0.5:
        return "lead_stopped"
    return "lead_braking" if other["accel"].min() < HARD_BRAKING else "lead_slower"
