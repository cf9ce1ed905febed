"""Junction geometry: approaches, turn directions, the paved area, and roundabouts."""

import cmath
import math
from collections import defaultdict
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from hdsim.jit import Table
from hdsim.roads.build.graph import LaneGraph
from hdsim.roads.tables import STRAIGHT, positions

LEAST_TURN = math.radians(35)

_FORK_SPAN = 60.0  # m after a fork at which its branches are compared
_GENTLE_RADIUS = 40.0  # m; a connector with a wider radius may be a road's own bend, and not a turn
_MAX_ROOM = 25.0  # m

MAX_RING_LENGTH = 450.0  # m
_LEAST_CURVATURE = 1 / 120  # 1/m, of a roundabout's lanes
_LEAST_CURVED_SHARE = 0.65


@dataclass(eq=False)
class Approach:
    """The connectors that one bundle feeds into a junction."""

    direction: complex  # unit vector of travel on entering the junction
    width: int  # number of lanes in the bundle
    connectors: list[int] = field(default_factory=list)

    def angle_to(self, other: "Approach") -> float:
        """Positive if the other approach comes from the right."""
        return cmath.phase(other.direction / self.direction)


def opposed(angle: float) -> bool:
    return abs(angle) > math.radians(135)


def aligned(angle: float) -> bool:
    return abs(angle) < math.radians(35)


def find_approaches(graph: LaneGraph) -> list[list[Approach]]:
    """The approaches of each junction, anticlockwise."""
    result = []
    for connectors in graph.connectors:
        approaches: dict[int, Approach] = {}
        for lane in connectors:
            bundle = graph.bundle_of((graph.previous[lane] or [lane])[0])
            if bundle.start not in approaches:
                approaches[bundle.start] = Approach(graph.pose(lane, 0)[1], len(bundle))
            approaches[bundle.start].connectors.append(lane)
        result.append(sorted(approaches.values(), key=lambda arm: (cmath.phase(arm.direction) + 0.3) % math.tau))
    return result


def is_turn(graph: LaneGraph, lane: int) -> bool:
    """Whether a connector is a turn. A multi-lane road's own gentle bend, lane for lane, is not."""
    turning = abs(graph.turning[lane])
    if turning < LEAST_TURN or graph.drafts[lane].junction is None:
        return False
    if graph.lanes["length"][lane] < _GENTLE_RADIUS * turning or not (graph.previous[lane] and graph.next[lane]):
        return True
    before, after = graph.previous[lane][0], graph.next[lane][0]
    same_rank = graph.lanes["rank"][before] == graph.lanes["rank"][after]
    return not (same_rank and len(graph.bundle_of(before)) == len(graph.bundle_of(after)) > 1)


def mark_turns(graph: LaneGraph, ring: set[int]) -> None:
    lanes = graph.lanes
    turns = [is_turn(graph, lane) for lane in range(len(lanes))]
    lanes["turn"] = np.where(turns, np.sign(graph.turning), STRAIGHT)
    lanes["turn"][list(ring)] = STRAIGHT
    for first in np.flatnonzero(lanes["rank"] == 0).tolist():
        branches = defaultdict[int, list[int]](list)  # by the bundle that they lead to
        for after in (after for lane in graph.bundle_of(first) for after in graph.next[lane]):
            beyond = graph.next[after][0] if lanes["junction"][after] >= 0 and graph.next[after] else after
            if lanes["turn"][after] == STRAIGHT or first in ring:
                branches[lanes["bundle"][beyond]].append(after)
        if len(branches) > 1:
            _mark_fork(graph, ring, list(branches.values()))


def _mark_fork(graph: LaneGraph, ring: set[int], branches: list[list[int]]) -> None:
    def precedence(branch: list[int]) -> tuple[bool, bool, int, float]:
        lane = branch[0]
        swerve = abs(cmath.phase(graph.pose(lane, _FORK_SPAN)[1] / graph.pose(lane, 0)[1]))
        return lane in ring, not graph.drafts[lane].pieces[0].ramp, len(branch), -swerve

    main = max(branches, key=precedence)
    for lane in (lane for branch in branches if branch is not main for lane in branch):
        s = min(graph.lanes["length"][lane], graph.lanes["length"][main[0]], _FORK_SPAN)
        origin, direction = graph.pose(main[0], s)
        graph.lanes["turn"][lane] = np.sign(((graph.pose(lane, s)[0] - origin) / direction).imag)


def open_junction_areas(graph: LaneGraph) -> None:
    """Widen connectors' `room_left` and `room_right` to the convex hull of their junction and its arms' mouths."""
    lanes, points = graph.lanes, graph.points
    first, last = lanes["first_point"], lanes["first_point"] + lanes["point_count"] - 1
    for connectors in graph.connectors:
        rows = slice(first[connectors[0]], last[connectors[-1]] + 1)
        inside = points[rows]
        for side in ("room_left", "room_right"):
            inside[side] = np.maximum(inside[side], inside["half_width"])
        mouths = [last[before] for lane in connectors for before in graph.previous[lane]]
        mouths += [first[after] for lane in connectors for after in graph.next[lane]]
        paved = np.concatenate([inside[::2], points[mouths]])
        origin = complex(inside["x"][0], inside["y"][0])
        centre, normal = positions(paved) - origin, 1j * paved["cos"] - paved["sin"]
        edge = np.concatenate([centre + normal * paved["room_left"], centre - normal * paved["room_right"]])
        hull = shapely.convex_hull(shapely.linestrings(edge.real, edge.imag)).buffer(0.05, join_style="mitre")
        corners = shapely.get_coordinates(hull.simplify(0.02).normalize()) @ [1, 1j]  # clockwise
        outward = np.conj(1j * np.diff(corners) / np.abs(np.diff(corners)))
        depth = ((corners[:-1] - (positions(inside) - origin)[:, None]) * outward).real
        rate = ((1j * inside["cos"] - inside["sin"])[:, None] * outward).real
        for side, sign in (("room_left", 1), ("room_right", -1)):
            reach = (np.maximum(depth, 0.01) / np.maximum(sign * rate, 1e-6)).min(axis=1)
            inside[side] = np.maximum(inside[side], np.minimum(reach, _MAX_ROOM))


def ring_lanes(graph: LaneGraph) -> set[int]:
    """The lanes of roundabouts: short one-way cycles that bend away from the kerb most of the way round."""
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
