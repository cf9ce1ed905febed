"""Swept path analysis: the strip that a vehicle covers as its centre follows a lane, and the longest vehicle that fits.

The body points from the rear axle to the centre, so in a bend the nose swings wide and the rear axle cuts in. The edges
of the strip are traced by the corners and by the ends of the rear axle. It is kept as slices, a metre long, across it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hdsim.jit import Floats, Table
from hdsim.roads.build.centre_lines import batches
from hdsim.roads.build.graph import LaneGraph
from hdsim.roads.tables import FAR, LEFT, RIGHT, SMALL_VEHICLE_LENGTH, ragged_range

LENGTHS = np.array([SMALL_VEHICLE_LENGTH, 7.5, 9.0, 10.5, 12.0])  # m, the sizes of vehicle
WIDTHS = np.array([2.0, 2.55, 2.55, 2.55, 2.55])
REAR_AXLE = 0.3  # share of a vehicle's length by which the rear axle is behind the centre
MARGIN = 0.15  # m around each vehicle
OVERHANG = 8  # m before and after a connector for which its strip is known
KERB_OVERHANG = 1.0  # m by which a body may reach over the edge of the carriageway
TURNING_RADIUS = 0.7  # the tightest radius that a large vehicle's centre can follow, as a share of its length

_CONTEXT = 18  # m of path before and after a lane
_HEADROOM = 3.0  # m; lanes further apart in height pass over each other
_LEAST_BEND = 2e-3  # rad; where a path turns less, the strip is as wide as the vehicle
_MAX_SLIP = 0.9  # sine of the angle between body and path
_LARGEST = len(LENGTHS) - 1


class Boxes(NamedTuple):
    centre: Table  # complex
    direction: Table
    half_length: Floats
    half_width: Floats
    z: Floats

    def take(self, which: Table) -> "Boxes":
        return Boxes(*(values[which] for values in self))

    def touching(self, other: "Boxes") -> Table:
        """Whether each box overlaps its partner in `other`, by the separating axis test."""
        offset = (other.centre - self.centre).astype(np.complex64)
        turn = other.direction * self.direction.conj()
        from_self, from_other = offset * self.direction.conj(), offset * other.direction.conj()
        cos, sin = np.abs(turn.real), np.abs(turn.imag)
        return (
            (np.abs(from_self.imag) < self.half_width + other.half_length * sin + other.half_width * cos)
            & (np.abs(from_other.imag) < other.half_width + self.half_length * sin + self.half_width * cos)
            & (np.abs(from_self.real) < self.half_length + other.half_length * cos + other.half_width * sin)
            & (np.abs(from_other.real) < other.half_length + self.half_length * cos + self.half_width * sin)
            & (np.abs(self.z - other.z) < _HEADROOM)
        )

    def search_tree(self, group: Table) -> tuple[KDTree, float]:
        """A tree in which only boxes of one group are near each other, and the radius of the largest box."""
        places = np.column_stack([self.centre.real, self.centre.imag, group * 1e3])
        radius = float(np.hypot(self.half_length, self.half_width).max(initial=0))
        return KDTree(places, 32, compact_nodes=False, balanced_tree=False), radius


@dataclass
class Sweeps:
    """The swept paths of some lanes, a row for each metre of s, extended at both ends along the straightest links."""

    graph: LaneGraph
    origin: Table  # (lanes,) the row at which each lane's s is 0; meaningless for lanes that were not swept
    lane: Table
    under: Table  # the lane that the path is on at each row, which is another one where it is extended
    point: Table  # the nearest point of that lane
    position: Table  # complex
    direction: Table  # complex, unit
    reach: Floats  # (sizes, 2, rows) m from the path to the left and right edge of the strip

    def _rows(self, lanes: Table, first: Table, last: Table) -> tuple[Table, Table]:
        """The rows of the slices from s = first to s = last of each lane, and which entry of `lanes` each is for."""
        first = np.rint(first).astype(int)
        counts = np.rint(last).astype(int) - first + 1
        rows = np.repeat(self.origin[lanes] + first, counts) + ragged_range(counts)
        return rows, np.repeat(np.arange(len(lanes)), counts)

    def s(self, rows: Table) -> Table:
        return rows - self.origin[self.lane[rows]]

    def usable_rows(self, lanes: Table) -> tuple[Table, Table]:
        return self._rows(lanes, self.graph.lanes["usable_from"][lanes], self.graph.lanes["usable_to"][lanes])

    def connector_rows(self, connectors: Table) -> Table:
        length = self.graph.lanes["length"][connectors]
        return self._rows(connectors, np.full(len(connectors), -OVERHANG), length + OVERHANG)[0]

    def bend(self, rows: Table) -> Floats:
        return np.abs(self.direction[rows + 1] - self.direction[rows - 1]) / 2

    def slices(self, rows: Table, size: Table | int) -> Boxes:
        """Boxes that cover the strips at `rows`, margin included."""
        behind, here, ahead = (self.reach[size, :, rows + shift].T for shift in (-1, 0, 1))
        left, right = np.maximum(here, (here + np.maximum(behind, ahead)) / 2)
        direction = self.direction[rows]
        return Boxes(
            self.position[rows] + 0.5j * (left - right) * direction,
            direction,
            (1 + self.bend(rows) * np.maximum(left, right)) / 2,
            (left + right) / 2 + MARGIN,
            self.graph.points["z"][self.point[rows]],
        )


def sweep_lanes(graph: LaneGraph, lanes: Table) -> Sweeps:
    """The swept paths of the given distinct lanes. Those of a whole map would take more memory than the map."""
    counts = np.ceil(graph.lanes["length"][lanes]).astype(int) + 2 * _CONTEXT + 1
    starts, total = np.cumsum(counts) - counts, counts.sum()
    origin = np.zeros(len(graph.lanes), int)
    origin[lanes] = starts + _CONTEXT
    sweeps = Sweeps(
        graph,
        origin,
        np.repeat(lanes.astype(np.int32), counts),
        np.empty(total, np.int32),
        np.empty(total, np.int32),
        np.empty(total, complex),
        np.empty(total, np.complex64),
        np.empty((len(LENGTHS), 2, total), np.float32),
    )
    sweeps.reach[:] = WIDTHS[:, None, None] / 2
    for batch in batches(counts, 20_000):
        first, count = starts[batch.start], counts[batch]
        rows, place = slice(first, first + count.sum()), ragged_range(count)
        _lay_paths(graph, sweeps, rows, place - float(_CONTEXT))
        direction = sweeps.direction[rows]
        turn = np.where(place > 0, np.angle(direction * np.roll(direction, 1).conj()), 0.0)
        bent = np.flatnonzero(np.repeat(np.add.reduceat(np.abs(turn), starts[batch] - first) > _LEAST_BEND, count))
        if len(bent):
            left = np.repeat(count, count) - 1 - place
            path = sweeps.position[rows][bent], direction[bent], turn[bent], place[bent], left[bent]
            reach = [_reach(*path, size) for size in range(len(LENGTHS))]
            sweeps.reach[:, :, first + bent] = np.maximum.accumulate(reach)
    return sweeps


def _lay_paths(graph: LaneGraph, sweeps: Sweeps, rows: slice, s: Floats) -> None:
    lanes, points = graph.lanes, graph.points
    under, length, junction = sweeps.lane[rows].copy(), lanes["length"], lanes["junction"]
    # A lane outside junctions is extended straight on into one, since each turn's swing belongs to its connector.
    may_turn = junction[under] >= 0
    for onward, way in enumerate(graph.straightest):
        moving = np.flatnonzero(s > length[under] if onward else s < 0)
        for _ in range(4 * _CONTEXT):
            beyond = s[moving] > length[under[moving]] if onward else s[moving] < 0
            target = way[under[moving]]
            moving = moving[beyond & (target >= 0) & (may_turn[moving] | (junction[target] < 0))]
            if not len(moving):
                break
            target = way[under[moving]]
            s[moving] += -length[under[moving]] if onward else length[target]
            under[moving] = target
    inside = np.clip(s, 0, length[under])
    steps = inside / lanes["step"][under]
    whole = np.minimum(steps.astype(int), lanes["point_count"][under] - 2)
    before, share = lanes["first_point"][under] + whole, steps - whole

    def between(real: str, imaginary: str) -> Table:
        first, second = (points[real][at] + 1j * points[imaginary][at] for at in (before, before + 1))
        return first + share * (second - first)

    direction = np.exp(1j * np.angle(between("cos", "sin")))
    sweeps.under[rows], sweeps.point[rows] = under, before + (share > 0.5)
    sweeps.position[rows], sweeps.direction[rows] = between("x", "y") + (s - inside) * direction, direction


def _reach(position: Table, direction: Table, turn: Floats, place: Table, left: Table, size: int) -> Floats:
    """(2, rows) the strip's edges. `place` and `left` count the rows from the start of each path and to its end."""
    length, half_width = LENGTHS[size], WIDTHS[size] / 2
    axle, index = REAR_AXLE * length, np.arange(len(place))
    curvature = (turn + np.roll(turn, -1)) / 2
    # The sine of the slip relaxes towards curvature * axle over about one axle length. Each path starts without any.
    decay = np.exp(-1 / axle)
    slip = np.convolve(turn, axle * (1 - decay) * decay ** np.arange(int(12 * axle)))[: len(turn)]
    slip = np.clip(slip - slip[index - place] * decay**place, -_MAX_SLIP, _MAX_SLIP)
    bending = np.convolve(np.abs(turn), np.ones(2 * int(length) + 1), "same") > _LEAST_BEND
    poses = np.flatnonzero(bending & (np.minimum(place, left) > length / 2 + 2))
    centre, body = position[poses], direction[poses] * np.exp(-1j * np.arcsin(slip[poses]))
    low, high = poses - place[poses], poses + left[poses]

    reach = np.full((2, len(place)), half_width)
    for side, sign in enumerate((1, -1)):
        for along in (length / 2, -axle, -length / 2):
            corner, at = centre + body * complex(along, sign * half_width), poses + along
            for _ in range(3):
                nearest = np.rint(at).astype(int)
                local = (corner - position[nearest]) * direction[nearest].conj()
                at = np.clip(nearest + local.real / np.maximum(1 - curvature[nearest] * local.imag, 0.3), low, high)
            station, offset = index + along, np.full(len(place), half_width)
            station[poses], offset[poses] = at, sign * (local.imag - curvature[nearest] * local.real**2 / 2)
            reach[side] = np.maximum(reach[side], np.interp(index, np.maximum.accumulate(station), offset))
    return reach


def admitted_sizes(graph: LaneGraph, sweeps: Sweeps) -> Table:
    """For each lane, an index into LENGTHS. Every lane admits a small vehicle. `sweeps` holds the connectors."""
    sizes = np.full(len(graph.lanes), _LARGEST)
    ordinary = np.flatnonzero(graph.lanes["junction"] < 0)
    for batch in batches(graph.lanes["point_count"][ordinary], 50_000):
        _keep_to_the_road(graph, sweep_lanes(graph, ordinary[batch]), ordinary[batch], sizes)
    for connectors in junction_batches(graph):
        _keep_to_the_road(graph, sweeps, connectors, sizes)
        _keep_off_other_arms(graph, sweeps, connectors, sizes)
    return _with_a_way_on(graph, sizes.tolist())


def junction_batches(graph: LaneGraph) -> list[Table]:
    """The connectors of a few whole junctions at a time."""
    sizes = [graph.lanes["point_count"][found].sum() + 2 * OVERHANG * len(found) for found in graph.connectors]
    return [np.concatenate(graph.connectors[batch]) for batch in batches(np.array(sizes, int), 4000)]


def _keep_to_the_road(graph: LaneGraph, sweeps: Sweeps, lanes: Table, sizes: Table) -> None:
    rows, entry = sweeps.usable_rows(lanes)
    lane, point = sweeps.lane[rows], sweeps.point[rows]
    # Where a lane opens or closes, a large vehicle simply uses less of it.
    half_width = graph.points["half_width"][point]
    widest = np.zeros(len(sizes), np.float32)
    np.maximum.at(widest, lane, half_width)
    start, end, length = (graph.lanes[field][lanes] for field in ("usable_from", "usable_to", "length"))
    tapers = (start > 0) | (end < length - 0.5)
    judged = ~tapers[entry] | (half_width > widest[lane] - 0.05)
    ordinary = graph.lanes["junction"][lane] < 0
    curvature = np.abs(graph.points["curvature"][point])
    for size in range(_LARGEST, 0, -1):
        np.minimum.at(sizes, lane[curvature * TURNING_RADIUS * LENGTHS[size] > 1], size - 1)
    for side, field in enumerate(("room_left", "room_right")):
        room = graph.points[field][point] + KERB_OVERHANG
        pitch = np.maximum(graph.pitch[point, side], 2 * half_width)  # not less beside a lane that tapers
        # Converters make a road for each direction, so the lanes of a street need not know of each other.
        meets = (graph.lanes["oncoming"][lane] >= 0) & (graph.lanes["kerb_side"][lane] == (RIGHT, LEFT)[side])
        pitch = np.where(meets & (pitch >= FAR), 2 * half_width, pitch)
        for size in range(_LARGEST, 0, -1):
            mine = sweeps.reach[size, side][rows]
            # A vehicle of the same size in the next lane takes the same bend, perhaps from the other end.
            far_side = sweeps.reach[size, 1 - side]
            theirs = np.maximum.reduce([far_side[rows + shift] for shift in (-OVERHANG, 0, OVERHANG)])
            misfits = judged & ((mine > room) | (ordinary & (mine + theirs + 2 * MARGIN > pitch)))
            if not misfits.any():
                break
            np.minimum.at(sizes, lane[misfits], size - 1)


def _keep_off_other_arms(graph: LaneGraph, sweeps: Sweeps, connectors: Table, sizes: Table) -> None:
    lanes, count = graph.lanes, len(graph.lanes)
    rows = sweeps.connector_rows(connectors)
    lane, s = sweeps.lane[rows], sweeps.s(rows)
    outside = rows[(lanes["junction"][sweeps.under[rows]] < 0) & ((s <= -1) | (s >= lanes["length"][lane] + 1))]
    arms = outside[np.unique(sweeps.point[outside], return_index=True)[1]]
    others = sweeps.slices(arms, 0)
    others = others._replace(centre=sweeps.position[arms], half_width=np.full(len(arms), WIDTHS[-1] / 2 + MARGIN))
    tree, radius = others.search_tree(lanes["junction"][sweeps.lane[arms]])
    own_tree, own_radius = sweeps.slices(rows, _LARGEST).search_tree(lanes["junction"][lane])
    near = own_tree.sparse_distance_matrix(tree, radius + own_radius, output_type="ndarray")
    mine, theirs = near["i"], near["j"]
    pair = lane[mine].astype(np.int64) * count + sweeps.under[arms[theirs]]
    foreign = ~np.isin(pair, np.unique(lane.astype(np.int64) * count + sweeps.under[rows]))
    mine, theirs = mine[foreign], theirs[foreign]
    for size in range(_LARGEST, 0, -1):  # each strip lies within that of the next larger size
        hit = sweeps.slices(rows[mine], size).touching(others.take(theirs))
        mine, theirs = mine[hit], theirs[hit]
        np.minimum.at(sizes, lane[mine], size - 1)


def _with_a_way_on(graph: LaneGraph, sizes: list[int]) -> Table:
    """Limit each lane's size to the largest that a successor admits, or else the neighbour that it merges into."""
    side = graph.lanes["merge_side"].tolist()
    ways_on = [onward or ([lane + side[lane]] if side[lane] else []) for lane, onward in enumerate(graph.next)]
    pending = list(range(len(sizes)))
    while pending:
        lane = pending.pop()
        best = max((sizes[way] for way in ways_on[lane]), default=_LARGEST)
        if best < sizes[lane]:
            sizes[lane] = best
            pending += [*graph.previous[lane], *graph.bundle_of(lane)]
    return np.array(sizes)
