"""The lane graph as arrays, which kernels read: lanes, centre-line points, conflict zones and signals.

A *lane* runs in the direction of travel, and `s` is metres along its own centre line. Outside junctions, lanes that
run side by side in one direction form a *bundle*: they begin and end together. A lane inside a junction is a
*connector*: it runs from the junction's entry to its exit, and is a bundle by itself.
"""

from typing import NamedTuple

import numpy as np

from hdsim.jit import Ints, Table, record

LEFT, STRAIGHT, RIGHT = 1, 0, -1  # sides, turns and indicators share the sign of the steering angle

# What governs a lane's stop line.
UNCONTROLLED, LIGHT, STOP_SIGN, YIELD_SIGN = range(4)

# How two lanes meet.
CROSS, MERGE, FORK = range(3)

GREEN, AMBER, RED = range(3)
LIGHT_NAMES = ("green", "amber", "red")

SMALL_VEHICLE_LENGTH = 5.6  # m; anything longer sweeps a wider path, and uses the `large` conflicts
TIGHTEST_RADIUS = 4.0  # m that the centre of the longest van can follow. CARLA's Town05 has turns below 2 m
REFERENCE_CORNERING = 2.5  # m/s², the lateral acceleration behind `bend_speed`
REFERENCE_SLOWING = 1.5  # m/s², the deceleration behind `bend_speed` and `limit_ahead`
FAR = 1e6  # m, a distance that stands for "none"

POINT = record(
    ("x", "f8"),
    ("y", "f8"),
    ("z", "f4"),
    ("cos", "f4"),  # of the heading
    ("sin", "f4"),
    ("curvature", "f4"),  # 1/m, left positive
    ("half_width", "f4"),  # m
    ("limit", "f4"),  # m/s
    ("limit_ahead", "f4"),  # m/s, the most from which every lower limit on the rest of this lane can be met
    ("bend_speed", "f4"),  # m/s, the most from which every bend on the rest of this lane can be taken
    ("room_left", "f4"),  # m from the centre line to the edge of the carriageway, shoulders and oncoming lanes included
    ("room_right", "f4"),
    ("lane", "i4"),
    ("may_go_left", "?"),  # a lane change is possible here: the neighbour exists and is wide enough
    ("may_go_right", "?"),
    ("solid_left", "?"),  # the marking forbids crossing, so drivers do it only when they must
    ("solid_right", "?"),
)

LANE = record(
    ("length", "f8"),  # m, above zero
    ("step", "f8"),  # m between points, at most 1: length / (point_count - 1)
    ("per_metre", "f8"),  # 1 / step, to spare kernels a division
    ("first_point", "i4"),
    ("point_count", "i4"),  # at least 2
    ("first_next", "i4"),  # successors are links[first_next : first_next + next_count], the straightest first
    ("next_count", "i4"),
    ("first_previous", "i4"),  # predecessors, likewise
    ("previous_count", "i4"),
    ("left", "i4"),  # neighbours in the bundle, or -1
    ("right", "i4"),
    ("oncoming", "i4"),  # the lane of the other direction that touches this one at mid-length, or -1
    ("bundle", "i4"),
    ("rank", "i4"),  # place in the bundle: 0 is rightmost
    ("junction", "i4"),  # -1 unless a connector
    ("next_junction", "i4"),  # the junction first reached after this lane's end, or -1
    ("to_junction", "f4"),  # m from this lane's end to there, or FAR
    ("usable_from", "f4"),  # the range of s in which the lane is wide enough for a car; it matters where it tapers
    ("usable_to", "f4"),
    ("merge_by", "f4"),  # s, perhaps on a later lane, at which this lane runs out while a neighbour goes on; or FAR
    ("max_length", "f4"),  # m, the longest vehicle that fits here and can also drive on from here
    ("stop_s", "f4"),  # s of the stop line; 0 on a connector
    ("signal", "i4"),  # row of `signals` if `control` is LIGHT, else -1
    ("first_conflict", "i4"),  # conflicts[first_conflict : first_conflict + conflict_count]
    ("conflict_count", "i4"),
    ("gate", "f4"),  # s of the last place that is clear of all traffic which can move at the same time, or FAR
    ("clear_from", "f4"),  # s beyond which a small vehicle blocks no crossing or merge
    ("crossed", "?"),  # other traffic crosses this lane
    ("gives_way", "?"),
    ("control", "i1"),
    ("turn", "i1"),  # what a driver indicates before taking this lane
    ("merge_side", "i1"),  # the side to move to before `merge_by`, else 0
    ("kerb_side", "i1"),  # RIGHT in right-hand traffic
    ("dead_end", "?"),  # the map ends here: there is no way on, even by a lane change
)

# Where the strip swept by a vehicle on one lane overlaps that of another lane. Each row has its mirror image on the
# other lane. A vehicle is clear while its front is before `enter` or its rear is past `leave`.
CONFLICT = record(
    ("other", "i4"),
    ("enter", "f4"),  # s on this lane
    ("leave", "f4"),
    ("other_enter", "f4"),  # s on the other lane
    ("other_leave", "f4"),
    ("kind", "i1"),  # MERGE: they end on one lane. FORK: they start from one lane. CROSS: any other overlap
    ("has_priority", "?"),  # this lane has right of way; true for exactly one of the two
    ("together", "?"),  # both lanes' traffic can move at once: false if their lights are never both green
    ("large", "?"),  # the row is for pairs with a large vehicle in them; other rows are for two small vehicles
)

# A light is green while (t - green_start) % cycle < green, then amber for `amber` seconds, then red.
SIGNAL = record(
    ("x", "f8"),  # middle of the stop lines that it governs
    ("y", "f8"),
    ("z", "f4"),
    ("cycle", "f4"),  # s
    ("green_start", "f4"),
    ("green", "f4"),
    ("amber", "f4"),
    ("junction", "i4"),  # -1 for a light along a road
)


class Roads(NamedTuple):
    lanes: Table  # LANE
    points: Table  # POINT, evenly spaced along each lane, both ends included
    links: Ints  # lane numbers
    conflicts: Table  # CONFLICT
    signals: Table  # SIGNAL
    cell_start: Ints  # the spatial index of `hdsim.roads.point_index`
    cell_points: Ints

    # These methods are for Python. Kernels index the tables themselves.

    def successors(self, lane: int) -> list[int]:
        return self.links[self.lanes["first_next"][lane] :][: self.lanes["next_count"][lane]].tolist()

    def predecessors(self, lane: int) -> list[int]:
        return self.links[self.lanes["first_previous"][lane] :][: self.lanes["previous_count"][lane]].tolist()

    def conflicts_of(self, lane: int) -> Table:
        return self.conflicts[self.lanes["first_conflict"][lane] :][: self.lanes["conflict_count"][lane]]

    def points_of(self, lane: int) -> Table:
        return self.points[self.lanes["first_point"][lane] :][: self.lanes["point_count"][lane]]


def positions(rows: Table) -> Table:
    """x + iy of each row."""
    return rows["x"] + 1j * rows["y"]


def directions(rows: Table) -> Table:
    """cos + i sin of each row."""
    return rows["cos"].astype(complex) + 1j * rows["sin"]


def ragged_range(counts: Table) -> Table:
    """0 to count - 1 for each count, end to end: offsets into ragged rows, such as each lane's points."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
