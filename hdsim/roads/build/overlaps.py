"""Finds conflict zones, where the swept paths of two lanes overlap."""

import math
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np
import shapely

from hdsim.jit import Floats, Table, record, table
from hdsim.roads.build.centre_lines import batches
from hdsim.roads.build.graph import LaneGraph
from hdsim.roads.build.swept_paths import LENGTHS, MARGIN, WIDTHS, Boxes, Sweeps, junction_batches, sweep_lanes
from hdsim.roads.tables import CROSS, FORK, MERGE, TIGHTEST_RADIUS, ragged_range

# One row for each place where two lanes meet; the lower lane number comes first.
OVERLAP = record(("lanes", "i4", (2,)), ("enter", "f4", (2,)), ("leave", "f4", (2,)), ("kind", "i1"), ("large", "?"))

_SEPARATE = 25  # m along a lane between two overlaps that count as two
_AT_THE_END = 2.5  # m from a lane's end within which an overlap counts as being at that end
_ZONE_MARGIN = 10.0  # m of its own lane before and after a zone outside junctions
_STRETCH = 32  # slices of a lane that are searched together, or not at all
_SWING = 12.0  # m²; times the curvature, the m by which two small vehicles' strips widen between them in a bend
_LEAST_SWING = 0.3  # m
_PARTS = 4  # parts into which an overlap's first and last slices are cut, to place its ends more exactly


def find_overlaps(graph: LaneGraph, sweeps: Sweeps, sizes: Table) -> Table:
    """The OVERLAP rows of a map. `sweeps` holds the connectors' swept paths; `sizes` is from `admitted_sizes`."""
    found = [table(0, OVERLAP)]
    for connectors in junction_batches(graph):
        rows = sweeps.connector_rows(connectors)
        found += _search(sweeps, rows, graph.lanes["junction"][sweeps.lane[rows]], sizes)
    for search in _searches_outside_junctions(graph):
        found += _search(*search, sizes)
    overlaps = np.concatenate(found, dtype=OVERLAP)
    _classify(graph, overlaps)
    return overlaps


def zone_bounds(graph: LaneGraph, overlaps: Table) -> list[tuple[int, float]]:
    """Places (lane, s) at which to split lanes outside junctions, so that each crossing zone has its own short lane.

    Drivers take all the conflicts of one lane as one junction, which they enter only when they can clear it.
    """
    crossing = overlaps[overlaps["kind"] == CROSS]
    zones = sorted(zip(*(crossing[field].ravel().tolist() for field in ("lanes", "enter", "leave")), strict=True))
    bounds = []
    for lane, own in groupby((zone for zone in zones if graph.lanes["junction"][zone[0]] < 0), itemgetter(0)):
        clear_from = -_ZONE_MARGIN
        for _, enter, leave in [*own, (lane, graph.lanes["length"][lane] + _ZONE_MARGIN, math.inf)]:
            if enter - clear_from > 2 * _ZONE_MARGIN + _SEPARATE:
                ends = clear_from + _ZONE_MARGIN, enter - _ZONE_MARGIN
                bounds += [(lane, s) for s in ends if _ZONE_MARGIN < s < graph.lanes["length"][lane] - _ZONE_MARGIN]
            clear_from = max(clear_from, leave)
    return bounds


def _searches_outside_junctions(graph: LaneGraph) -> Iterator[tuple[Sweeps, Table, Table]]:
    """Arguments for `_search`, with a group for each pair of lanes. Only stretches that come close are included."""
    pairs = _pairs_outside_junctions(graph)
    if not len(pairs):
        return
    members = np.unique(pairs)
    sweeps = sweep_lanes(graph, members)
    rows, entry = sweeps.usable_rows(members)
    starts = np.flatnonzero(ragged_range(np.bincount(entry)) % _STRETCH == 0)
    counts, lane = np.diff(starts, append=len(rows)), members[entry[starts]]
    bounds = _bounding_boxes(sweeps, rows, starts)
    near = shapely.STRtree(bounds).query(bounds).T  # (n, 2) stretches
    key = [len(graph.lanes), 1]  # turns two lanes into one number
    near = near[np.isin(lane[near] @ key, pairs @ key)]
    pair, stretch = np.unique([np.repeat(lane[near] @ key, 2), near.ravel()], axis=1)
    _, group = np.unique(pair, return_inverse=True)
    for batch in batches(np.bincount(group) * _STRETCH, 50_000):
        taken = slice(*group.searchsorted([batch.start, batch.stop]))
        first, count = starts[stretch[taken]], counts[stretch[taken]]
        yield sweeps, rows[np.repeat(first, count) + ragged_range(count)], np.repeat(group[taken], count)


def _bounding_boxes(sweeps: Sweeps, rows: Table, starts: Table) -> Table:
    """A rectangle round the strips of each run of `rows`, with ample space for any slice."""
    axes = sweeps.position.real[rows], sweeps.position.imag[rows]
    space = 2 * np.maximum.reduceat(sweeps.reach[-1].max(axis=0)[rows], starts) + 2
    return shapely.box(
        *(np.minimum.reduceat(axis, starts) - space for axis in axes),
        *(np.maximum.reduceat(axis, starts) + space for axis in axes),
    )


def _outlines(lanes: Table, points: Table) -> Table:
    """The usable part of each centre line, simplified. `lanes` are consecutive."""
    counts = lanes["point_count"]
    points, place = points[lanes["first_point"][0] :][: counts.sum()], ragged_range(counts)
    first, last = (np.rint(lanes[end] / lanes["step"]).astype(int) for end in ("usable_from", "usable_to"))
    first = np.minimum(first, counts - 2)
    first, last = np.repeat(first, counts), np.repeat(np.maximum(last, first + 1), counts)
    kept = (place == first) | (place == last) | ((place > first) & (place < last) & (place % 2 == 0))
    lines = shapely.linestrings(points["x"][kept], points["y"][kept], indices=points["lane"][kept] - points["lane"][0])
    return shapely.simplify(lines, 0.02, preserve_topology=False)


def _pairs_outside_junctions(graph: LaneGraph) -> Table:
    """(n, 2) lanes that come close, or in a bend may, but are not in one junction and do not follow each other."""
    lanes = graph.lanes
    sharpest = np.maximum.reduceat(np.abs(graph.points["curvature"]), lanes["first_point"])
    swing = np.where(lanes["junction"] < 0, _SWING * np.minimum(sharpest, 1 / TIGHTEST_RADIUS), 0.0)
    within = WIDTHS[0] + 2 * MARGIN + np.where(swing > _LEAST_SWING, swing, -0.05)
    lines = np.concatenate([_outlines(lanes[batch], graph.points) for batch in batches(lanes["point_count"], 100_000)])
    reach = shapely.box(*(shapely.bounds(lines) + within[:, None] * np.array([-1, -1, 1, 1])).T)
    one, two = np.unique(np.sort(shapely.STRtree(lines).query(reach), axis=0), axis=1)
    junction = lanes["junction"]
    linked = [min(a, b) * len(lanes) + max(a, b) for a, onward in enumerate(graph.next) for b in onward]
    open_question = (one < two) & ((junction[one] < 0) | (junction[one] != junction[two]))
    # Where an arm swings into its junction's connectors, that is an overlap of those which it leads to.
    on_roads = np.maximum(junction[one], junction[two]) < 0
    within = np.where(on_roads, np.maximum(within[one], within[two]), WIDTHS[0] + MARGIN)
    asked = open_question & ~np.isin(one * len(lanes) + two, linked)
    one, two, within = one[asked], two[asked], within[asked]
    shapely.prepare(lines)  # without this, every segment of one line is compared with every segment of the other
    close = shapely.dwithin(lines[one], lines[two], within)
    return np.column_stack([one[close], two[close]])


def _search(sweeps: Sweeps, rows: Table, group: Table, sizes: Table) -> list[Table]:
    """Overlaps within each group of `rows`, sorted by lane: for small vehicles, and the largest that a lane admits."""
    lane, under = sweeps.lane[rows], sweeps.under[rows]
    boxes = sweeps.slices(rows, sizes[lane])
    tree, radius = boxes.search_tree(group)
    one, two = tree.query_pairs(2 * radius, output_type="ndarray").T
    # Vehicles on one and the same lane follow each other; that is no conflict.
    apart = (under[one] != under[two]) & (lane[one] != lane[two])
    one, two = _touching_pairs(boxes, one[apart], two[apart])
    order = np.argsort((lane[one].astype(np.int64) * len(sizes) + lane[two]) * len(rows) + one)
    one, two = one[order], two[order]
    large = _gather(sweeps, rows, boxes, sizes[lane], one, two)
    large["large"] = True
    boxes = sweeps.slices(rows, 0)  # a small vehicle's slices lie within the large one's, so the same pairs suffice
    return [_gather(sweeps, rows, boxes, np.zeros_like(lane), *_touching_pairs(boxes, one, two)), large]


def _touching_pairs(boxes: Boxes, one: Table, two: Table) -> tuple[Table, Table]:
    hit = boxes.take(one).touching(boxes.take(two))
    return one[hit], two[hit]


def _gather(sweeps: Sweeps, rows: Table, boxes: Boxes, size: Table, one: Table, two: Table) -> Table:
    """Overlaps from pairs of slices that touch, sorted by their lanes and then along the first."""
    lane, s = sweeps.lane[rows], sweeps.s(rows)
    if not len(one):
        return table(0, OVERLAP)
    fresh = np.append(True, (np.diff(lane[one]) != 0) | (np.diff(lane[two]) != 0) | (np.diff(s[one]) > _SEPARATE))
    starts, overlap = np.flatnonzero(fresh), np.cumsum(fresh) - 1

    found = table(len(starts), OVERLAP)
    bend = sweeps.bend(rows)
    for side, (mine, theirs) in enumerate(((one, two), (two, one))):
        found["lanes"][:, side] = lane[mine[starts]]
        # In a bend, the inner corners of a box lie further along the lane than the middles of its ends.
        sharpest = np.minimum(np.maximum.reduceat(bend[mine], starts), 0.3)
        slack = MARGIN + 0.5 * LENGTHS[size[mine[starts]]] * sharpest
        for field, sign in (("enter", -1), ("leave", 1)):
            extreme = np.maximum.reduceat(sign * s[mine], starts)
            edge = np.flatnonzero(sign * s[mine] == extreme[overlap])
            depth = np.full(len(starts), -0.5)
            np.maximum.at(depth, overlap[edge], _depth(boxes.take(mine[edge]), boxes.take(theirs[edge]), sign))
            found[field][:, side] = sign * (extreme + depth + slack)
    same_way = (boxes.direction[one[starts]] * boxes.direction[two[starts]].conj()).real > 0.5
    at_end = found["enter"] > sweeps.graph.lanes["length"][found["lanes"]] - _AT_THE_END
    end_to_start = (at_end & (found["leave"] < _AT_THE_END)[:, ::-1]).any(axis=1)
    return found[~(same_way & end_to_start)]


def _depth(mine: Boxes, theirs: Boxes, sign: int) -> Floats:
    """How far from the middle of each slice, forwards (1) or backwards (-1), it is touched: at most 0.5 m."""
    middle = (np.arange(_PARTS)[:, None] + 0.5) / _PARTS - 0.5
    thin = mine._replace(
        centre=mine.centre + (sign * middle).astype(np.float32) * mine.direction,
        half_length=mine.half_length - 0.5 + 0.5 / _PARTS,
    )
    return np.where(thin.touching(theirs), middle + 0.5 / _PARTS, -0.5).max(axis=0)


def _classify(graph: LaneGraph, overlaps: Table) -> None:
    """Mark each overlap as a fork, merge or crossing. A fork begins at the lanes' start; a merge ends at their end."""
    length = graph.lanes["length"][overlaps["lanes"]]

    def sharing(links: list[list[int]], candidates: Table) -> Table:
        result, pairs = candidates.copy(), overlaps["lanes"][candidates].tolist()
        result[candidates] = [not set(links[one]).isdisjoint(links[two]) for one, two in pairs]
        return result

    forks = sharing(graph.previous, (overlaps["enter"] < _AT_THE_END).all(axis=1))
    merges = sharing(graph.next, (overlaps["leave"] > length - _AT_THE_END).all(axis=1))
    overlaps["kind"] = np.where(merges, MERGE, np.where(forks, FORK, CROSS))
    overlaps["enter"][forks] = 0
    overlaps["leave"][merges] = length[merges]
