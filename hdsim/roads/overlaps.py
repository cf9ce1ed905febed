"""Where the strips of two lanes overlap."""

import numpy as np
import shapely

from hdsim.jit import Floats, Table, record, table
from hdsim.roads.centre_lines import batches
from hdsim.roads.graph import LaneGraph
from hdsim.roads.strand import TOO_NARROW
from hdsim.roads.sweeps import LENGTHS, MARGIN, OVERHANG, Boxes, Sweeps, search_tree, slices, touching
from hdsim.roads.tables import CROSS, FORK, MERGE
from hdsim.roads.vehicle_fit import junction_batches

# One row for each place where two lanes meet; the lower lane number comes first.
OVERLAP = record(("lanes", "i4", (2,)), ("enter", "f4", (2,)), ("leave", "f4", (2,)), ("kind", "i1"), ("large", "?"))

_SEPARATE = 25  # m along a lane between two overlaps that count as two
_AT_THE_END = 2.5  # m
_PARTS = 4  # into which the first and last slice of an overlap are cut


def find_overlaps(graph: LaneGraph, sweeps: Sweeps, sizes: Table) -> Table:
    lanes, found = graph.lanes, [table(0, OVERLAP)]
    searches = []
    for connectors in junction_batches(graph):
        rows, entry = sweeps.rows(
            connectors, np.full(len(connectors), -OVERHANG), lanes["length"][connectors] + OVERHANG
        )
        searches.append((rows, lanes["junction"][connectors][entry]))
    pairs = _pairs_outside_junctions(graph)
    for batch in batches(lanes["point_count"][pairs].sum(axis=1), 50_000):
        members = pairs[batch].ravel()
        rows, entry = sweeps.rows(members, lanes["usable_from"][members], lanes["usable_to"][members])
        searches.append((rows, entry // 2))
    for rows, group in searches:
        small = _search(graph, sweeps, rows, group, np.zeros_like(sizes))
        large = _search(graph, sweeps, rows, group, sizes) if sizes[sweeps.lane[rows]].any() else small.copy()
        large["large"] = True
        found += [small, large]
    overlaps = np.concatenate(found, dtype=OVERLAP)
    _classify(graph, overlaps)
    return overlaps


def _pairs_outside_junctions(graph: LaneGraph) -> Table:
    """(n, 2) lanes whose centre lines come close, though they are not in one junction and neither follows the other."""
    lanes, points = graph.lanes, graph.points
    lane = points["lane"]
    place = np.arange(len(points)) - lanes["first_point"][lane]
    first, last = (np.rint(lanes[end] / lanes["step"]).astype(int) for end in ("usable_from", "usable_to"))
    first = np.minimum(first, lanes["point_count"] - 2)
    first, last = first[lane], np.maximum(last, first + 1)[lane]
    kept = (place == first) | (place == last) | ((place > first) & (place < last) & (place % 2 == 0))
    lines = shapely.linestrings(points["x"][kept], points["y"][kept], indices=lane[kept])
    lines = shapely.simplify(lines, 0.02, preserve_topology=False)
    reach = shapely.box(*(shapely.bounds(lines) + TOO_NARROW * np.array([-1, -1, 1, 1])).T)
    one, two = shapely.STRtree(lines).query(reach)
    junction = lanes["junction"]
    linked = [min(a, b) * len(lanes) + max(a, b) for a, onward in enumerate(graph.next) for b in onward]
    open_question = (one < two) & ((junction[one] < 0) | (junction[one] != junction[two]))
    one, two = (side[open_question & ~np.isin(one * len(lanes) + two, linked)] for side in (one, two))
    close = shapely.dwithin(lines[one], lines[two], TOO_NARROW - 0.05)
    pairs = np.column_stack([one[close], two[close]])
    return pairs[np.lexsort(pairs.T[::-1])]


def _search(graph: LaneGraph, sweeps: Sweeps, rows: Table, group: Table, sizes: Table) -> Table:
    """Overlaps between slices of one group. `rows` is sorted by lane within each group."""
    lane, under, s = sweeps.lane[rows], sweeps.under[rows], sweeps.s(rows)
    boxes = slices(graph, sweeps, rows, sizes[lane])
    tree, radius = search_tree(boxes, group)
    one, two = tree.query_pairs(2 * radius, output_type="ndarray").T
    # Vehicles on one and the same lane follow each other; that is no conflict.
    apart = (under[one] != under[two]) & (lane[one] != lane[two])
    one, two = one[apart], two[apart]
    hit = touching(boxes.take(one), boxes.take(two))
    one, two = one[hit], two[hit]
    order = np.argsort((lane[one].astype(np.int64) * len(sizes) + lane[two]) * len(rows) + one)
    one, two = one[order], two[order]
    if not len(one):
        return table(0, OVERLAP)
    fresh = np.concatenate(
        [[True], (np.diff(lane[one]) != 0) | (np.diff(lane[two]) != 0) | (np.diff(s[one]) > _SEPARATE)]
    )
    starts, overlap = np.flatnonzero(fresh), np.cumsum(fresh) - 1

    found = table(len(starts), OVERLAP)
    bend = np.abs(sweeps.direction[rows + 1] - sweeps.direction[rows - 1]) / 2
    for side, (mine, theirs) in enumerate(((one, two), (two, one))):
        found["lanes"][:, side] = lane[mine[starts]]
        # In a bend, the inner corners of a box lie further along the lane than the middles of its ends.
        sharpest = np.minimum(np.maximum.reduceat(bend[mine], starts), 0.3)
        slack = MARGIN + 0.5 * LENGTHS[sizes[found["lanes"][:, side]]] * sharpest
        for field, sign in (("enter", -1), ("leave", 1)):
            extreme = np.maximum.reduceat(sign * s[mine], starts)
            edge = np.flatnonzero(sign * s[mine] == extreme[overlap])
            depth = np.full(len(starts), -0.5)
            np.maximum.at(depth, overlap[edge], _depth(boxes.take(mine[edge]), boxes.take(theirs[edge]), sign))
            found[field][:, side] = sign * (extreme + depth + slack)
    same_way = (boxes.direction[one[starts]] * boxes.direction[two[starts]].conj()).real > 0.5
    at_end = found["enter"] > graph.lanes["length"][found["lanes"]] - _AT_THE_END
    end_to_start = (at_end & (found["leave"] < _AT_THE_END)[:, ::-1]).any(axis=1)
    return found[~(same_way & end_to_start)]


def _depth(mine: Boxes, theirs: Boxes, sign: int) -> Floats:
    """How far from the middle of each slice, forwards (1) or backwards (-1), it is touched: at most 0.5 m."""
    depth = np.full(len(mine.centre), -0.5)
    for part in range(_PARTS):
        middle = (part + 0.5) / _PARTS - 0.5
        thin = mine._replace(
            centre=mine.centre + sign * middle * mine.direction, half_length=mine.half_length - 0.5 + 0.5 / _PARTS
        )
        depth[touching(thin, theirs)] = middle + 0.5 / _PARTS
    return depth


def _classify(graph: LaneGraph, overlaps: Table) -> None:
    """Past a shared end, vehicles are on one lane, so the overlap stops there."""
    pairs, length = overlaps["lanes"].tolist(), graph.lanes["length"][overlaps["lanes"]]

    def sharing(links: list[list[int]]) -> Table:
        return np.array([not set(links[one]).isdisjoint(links[two]) for one, two in pairs], bool)

    forks = sharing(graph.previous) & (overlaps["enter"] < _AT_THE_END).all(axis=1)
    merges = sharing(graph.next) & (overlaps["leave"] > length - _AT_THE_END).all(axis=1)
    overlaps["kind"] = np.where(merges, MERGE, np.where(forks, FORK, CROSS))
    overlaps["enter"][forks] = 0
    overlaps["leave"][merges] = length[merges]
