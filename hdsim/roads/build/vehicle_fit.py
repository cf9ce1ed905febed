"""Finds the longest vehicle whose swept path fits each lane."""

import numpy as np

from hdsim.jit import Table
from hdsim.roads.build.centre_lines import batches
from hdsim.roads.build.graph import LaneGraph
from hdsim.roads.build.swept_paths import (
    LENGTHS,
    MARGIN,
    OVERHANG,
    WIDTHS,
    Sweeps,
    search_tree,
    slices,
    sweep_lanes,
    touching,
)

KERB_OVERHANG = 1.0  # m by which a body may reach over the edge of the carriageway
TURNING_RADIUS = 0.7  # of its length, the tightest that a large vehicle's centre can follow

_LARGEST = len(LENGTHS) - 1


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
    rows, entry = sweeps.rows(lanes, graph.lanes["usable_from"][lanes], graph.lanes["usable_to"][lanes])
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
        for size in range(_LARGEST, 0, -1):
            mine = sweeps.reach[size, side][rows]
            # A like vehicle in the next lane takes the same bend, perhaps from the other end.
            far_side = sweeps.reach[size, 1 - side]
            theirs = np.maximum.reduce([far_side[rows + shift] for shift in (-OVERHANG, 0, OVERHANG)])
            misfits = judged & ((mine > room) | (ordinary & (mine + theirs + 2 * MARGIN > pitch)))
            if not misfits.any():
                break
            np.minimum.at(sizes, lane[misfits], size - 1)


def _keep_off_other_arms(graph: LaneGraph, sweeps: Sweeps, connectors: Table, sizes: Table) -> None:
    lanes, count = graph.lanes, len(graph.lanes)
    rows, _ = sweeps.rows(connectors, np.full(len(connectors), -OVERHANG), lanes["length"][connectors] + OVERHANG)
    lane, s = sweeps.lane[rows], sweeps.s(rows)
    outside = rows[(lanes["junction"][sweeps.under[rows]] < 0) & ((s <= -1) | (s >= lanes["length"][lane] + 1))]
    arms = outside[np.unique(sweeps.point[outside], return_index=True)[1]]
    others = slices(graph, sweeps, arms, 0)
    others = others._replace(centre=sweeps.position[arms], half_width=np.full(len(arms), WIDTHS[-1] / 2 + MARGIN))
    tree, radius = search_tree(others, lanes["junction"][sweeps.lane[arms]])
    own_tree, own_radius = search_tree(slices(graph, sweeps, rows, _LARGEST), lanes["junction"][lane])
    near = own_tree.sparse_distance_matrix(tree, radius + own_radius, output_type="ndarray")
    mine, theirs = near["i"], near["j"]
    pair = lane[mine].astype(np.int64) * count + sweeps.under[arms[theirs]]
    foreign = ~np.isin(pair, np.unique(lane.astype(np.int64) * count + sweeps.under[rows]))
    mine, theirs = mine[foreign], theirs[foreign]
    for size in range(_LARGEST, 0, -1):  # each strip lies within that of the next larger size
        hit = touching(slices(graph, sweeps, rows[mine], size), others.take(theirs))
        mine, theirs = mine[hit], theirs[hit]
        np.minimum.at(sizes, lane[mine], size - 1)


def _with_a_way_on(graph: LaneGraph, sizes: list[int]) -> Table:
    """Lower each lane to the most that one of its successors admits, or the neighbour that it merges into."""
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
