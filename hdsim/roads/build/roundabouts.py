"""Detects roundabouts: short one-way cycles that bend away from the kerb most of the way round."""

import math
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from hdsim.jit import Table
from hdsim.roads.build.graph import LaneGraph

MAX_RING_LENGTH = 450.0  # m

_LEAST_CURVATURE = 1 / 120  # 1/m
_LEAST_CURVED_SHARE = 0.65


def ring_lanes(graph: LaneGraph) -> set[int]:
    lanes, points = graph.lanes, graph.points
    inward = -lanes["kerb_side"]
    curved = points["curvature"] * inward[points["lane"]] > _LEAST_CURVATURE
    curved_share = np.bincount(points["lane"], curved) / lanes["point_count"]
    one_way = [draft.junction is not None or not draft.pieces[0].two_way for draft in graph.drafts]
    possible = one_way & (graph.turning * inward > -0.1) & (lanes["length"] < MAX_RING_LENGTH) & (lanes["oncoming"] < 0)
    network, members = _cycles(graph, possible)
    ring: set[int] = set()
    for node, lane in enumerate(members.tolist()):
        if lane in ring or curved_share[lane] < _LEAST_CURVED_SHARE:
            continue
        cycle = members[_shortest_cycle(network, node, np.flatnonzero(np.isin(members, graph.previous[lane])))]
        lengths = lanes["length"][cycle]
        once_round = abs(graph.turning[cycle].sum() * inward[lane] - math.tau) < 1
        mostly_curved = curved_share[cycle] @ lengths > _LEAST_CURVED_SHARE * lengths.sum()
        if once_round and mostly_curved and lengths.sum() < MAX_RING_LENGTH:
            ring.update(other for member in cycle for other in graph.bundle_of(member))
    # Connectors that change lane on the way round are on the ring too.
    for connectors in graph.connectors if ring else ():
        ring.update(lane for lane in connectors if ring & {*graph.previous[lane]} and ring & {*graph.next[lane]})
    return ring


def ring_junctions(graph: LaneGraph) -> set[int]:
    """Junctions that hold a whole roundabout, so that each connector runs from an entry round to an exit."""
    found = set()
    for junction, connectors in enumerate(graph.connectors):
        paths = [graph.drafts[lane].pieces for lane in connectors]
        if any(len(path) > 2 for path in paths):
            order = TopologicalSorter[int]()
            for one, two in (step for path in paths for step in pairwise(path)):
                order.add(two.number, one.number)
            try:
                order.prepare()
            except CycleError:
                found.add(junction)
    return found


def _cycles(graph: LaneGraph, possible: Table) -> tuple[csr_array, Table]:
    """The network of the `possible` lanes that lie on a cycle of such lanes, and the lane at each of its nodes."""
    links = [(lane, after) for lane in np.flatnonzero(possible).tolist() for after in graph.next[lane]]
    before, after = np.array(links, np.int32).reshape(-1, 2).T
    network = csr_array((graph.lanes["length"][before], (before, after)), (len(possible),) * 2)
    component = connected_components(network, connection="strong")[1]
    members = np.flatnonzero(np.bincount(component)[component] > 1)
    return network[members][:, members], members


def _shortest_cycle(network: csr_array, start: int, closing: Table) -> list[int]:
    """Nodes from `start` to the nearest of the `closing` ones that lead back to it. Empty if none is near enough."""
    distances, previous = dijkstra(network, indices=start, return_predecessors=True, limit=MAX_RING_LENGTH)
    cycle = [closing[distances[closing].argmin()]]
    if math.isinf(distances[cycle[0]]):
        return []
    while cycle[-1] != start:
        cycle.append(previous[cycle[-1]])
    return cycle[::-1]
