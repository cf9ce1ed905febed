"""Finding roundabouts: short one-way cycles that bend away from the kerb most of the way round."""

import math
from itertools import pairwise

import networkx as nx
import numpy as np

from hdsim.roads.graph import LaneGraph

MAX_RING_LENGTH = 450.0  # m

_LEAST_CURVATURE = 1 / 120  # 1/m
_LEAST_CURVED_SHARE = 0.65


def ring_lanes(graph: LaneGraph) -> set[int]:
    lanes, points = graph.lanes, graph.points
    inward = -lanes["kerb_side"]
    curved = points["curvature"] * inward[points["lane"]] > _LEAST_CURVATURE
    curved_share = np.bincount(points["lane"], curved) / lanes["point_count"]
    one_way = [strand.junction is not None or not strand.pieces[0].two_way for strand in graph.strands]
    possible = one_way & (graph.turning * inward > -0.1) & (lanes["length"] < MAX_RING_LENGTH) & (lanes["oncoming"] < 0)
    network = nx.DiGraph()
    for lane in np.flatnonzero(possible).tolist():
        network.add_weighted_edges_from(
            (lane, after, lanes["length"][lane]) for after in graph.next[lane] if possible[after]
        )
    ring: set[int] = set()
    for component in nx.strongly_connected_components(network):
        for lane in sorted(component) if len(component) > 1 else ():
            if lane in ring or curved_share[lane] < _LEAST_CURVED_SHARE:
                continue
            distances, paths = nx.single_source_dijkstra(network, lane, cutoff=MAX_RING_LENGTH)
            closing = [before for before in graph.previous[lane] if before in paths]
            cycle = paths[min(closing, key=distances.get)] if closing else []
            lengths = lanes["length"][cycle]
            once_round = abs(graph.turning[cycle].sum() * inward[lane] - math.tau) < 1
            if (
                once_round
                and lengths.sum() < MAX_RING_LENGTH
                and curved_share[cycle] @ lengths > _LEAST_CURVED_SHARE * lengths.sum()
            ):
                ring.update(other for member in cycle for other in graph.bundle_of(member))
    # Connectors that change lane on the way round are on the ring too.
    for connectors in graph.connectors if ring else ():
        ring.update(lane for lane in connectors if ring & {*graph.previous[lane]} and ring & {*graph.next[lane]})
    return ring


def ring_junctions(graph: LaneGraph) -> set[int]:
    """Junctions that hold a whole roundabout, so that each connector runs from an entry round to an exit."""
    found = set()
    for junction, connectors in enumerate(graph.connectors):
        paths = [graph.strands[lane].pieces for lane in connectors]
        if any(len(path) > 2 for path in paths):
            steps = {(one.number, two.number) for path in paths for one, two in pairwise(path)}
            if not nx.is_directed_acyclic_graph(nx.DiGraph(steps)):
                found.add(junction)
    return found
