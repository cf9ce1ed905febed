"""Builds the lane graph: successors, neighbours, oncoming lanes, lane drops and the next junction."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from hdsim.jit import Floats, Ints, Table, table
from hdsim.roads.build.centre_lines import lay_points, slow_at_joints
from hdsim.roads.build.lane_draft import USABLE_WIDTH, LaneDraft
from hdsim.roads.tables import FAR, LANE, LEFT, RIGHT

MERGE_NOTICE = 400.0  # m upstream that the end of a lane is known

_SHORTEST_MERGE = 12.0  # m
_STRAIGHTNESS_SPAN = 40  # points over which a lane outside junctions is measured, to sort links by straightness


@dataclass
class LaneGraph:
    drafts: list[LaneDraft]
    lanes: Table
    points: Table
    pitch: Floats  # (points, 2) m to the centre of the next driving lane on the left and right, or FAR
    next: list[list[int]]  # each lane's successors, the straightest first
    previous: list[list[int]]
    turning: Floats  # rad that each lane turns from end to end
    junction_ids: list[str]
    connectors: list[list[int]]  # each junction's lanes, whose numbers are consecutive

    @cached_property
    def straightest(self) -> Ints:
        """(2, lanes) the first predecessor and the first successor of each lane, or -1."""
        return np.array([[found[0] if found else -1 for found in links] for links in (self.previous, self.next)])

    def points_of(self, lane: int) -> Table:
        first = self.lanes["first_point"][lane]
        return self.points[first : first + self.lanes["point_count"][lane]]

    def pose(self, lane: int, s: float) -> tuple[complex, complex]:
        """Position and unit direction of the point nearest to `s`."""
        points = self.points_of(lane)
        point = points[min(max(round(s / self.lanes["step"][lane]), 0), len(points) - 1)]
        return complex(point["x"], point["y"]), complex(point["cos"], point["sin"])

    def bundle_of(self, lane: int) -> range:
        first = lane - int(self.lanes["rank"][lane])
        return range(first, first + len(self.drafts[lane].bundle))

    def links(self) -> Ints:
        """The array of links. Fills in the fields of `lanes` that locate them."""
        lists = self.next + self.previous
        counts = np.array([len(found) for found in lists])
        self.lanes["next_count"], self.lanes["previous_count"] = counts.reshape(2, -1)
        self.lanes["first_next"], self.lanes["first_previous"] = (np.cumsum(counts) - counts).reshape(2, -1)
        return np.array([lane for found in lists for lane in found], np.int32)


def build_graph(bundles: list[list[LaneDraft]]) -> LaneGraph:
    bundles = sorted(bundles, key=lambda bundle: bundle[0].junction or "")
    drafts = [draft for bundle in bundles for draft in bundle]
    numbers = {draft: lane for lane, draft in enumerate(drafts)}
    junctions: dict[str, list[int]] = {}
    lanes = table(len(drafts), LANE)
    lanes["junction"] = lanes["signal"] = lanes["oncoming"] = -1
    for lane, draft in enumerate(drafts):
        if draft.junction is not None:
            junctions.setdefault(draft.junction, []).append(lane)
    for junction, connectors in enumerate(junctions.values()):
        lanes["junction"][connectors] = junction
    sizes = [len(bundle) for bundle in bundles]
    lanes["bundle"] = np.repeat(np.arange(len(bundles)), sizes)
    lanes["rank"] = [rank for size in sizes for rank in range(size)]
    lanes["right"] = np.where(lanes["rank"] > 0, np.arange(len(lanes)) - 1, -1)
    lanes["left"] = np.where(lanes["rank"] < np.repeat(sizes, sizes) - 1, np.arange(len(lanes)) + 1, -1)
    lanes["kerb_side"] = [LEFT if draft.pieces[0].road.left_hand else RIGHT for draft in drafts]
    lanes["dead_end"] = np.repeat([not any(draft.next for draft in bundle) for bundle in bundles], sizes)

    points, pitch = lay_points(drafts, lanes)
    turning, opening, closing = _turns(lanes, points)
    graph = LaneGraph(
        drafts,
        lanes,
        points,
        pitch,
        [sorted((numbers[after] for after in draft.next), key=opening.__getitem__) for draft in drafts],
        [sorted((numbers[before] for before in draft.previous), key=closing.__getitem__) for draft in drafts],
        turning,
        list(junctions),
        list(junctions.values()),
    )
    slow_at_joints(lanes, points, graph.previous)
    _find_usable_stretches(graph)
    _find_lane_ends(graph)
    _find_next_junctions(graph)
    _find_oncoming(graph)
    return graph


def _turns(lanes: Table, points: Table) -> tuple[Floats, Floats, Floats]:
    """For each lane, in rad: its net turn, and how much it bends near its start and near its end."""
    heading = np.unwrap(np.arctan2(points["sin"], points["cos"], dtype=float))
    first, last = lanes["first_point"], lanes["first_point"] + lanes["point_count"] - 1
    span = np.where(lanes["junction"] >= 0, last - first, np.minimum(last - first, _STRAIGHTNESS_SPAN))
    swing = np.concatenate([[0.0], np.cumsum(np.abs(np.diff(heading)))])
    return heading[last] - heading[first], swing[first + span] - swing[first], swing[last] - swing[last - span]


def _find_usable_stretches(graph: LaneGraph) -> None:
    lanes = graph.lanes
    lanes["usable_to"] = lanes["length"]
    for lane in range(len(lanes)):
        if graph.previous[lane] and graph.next[lane]:
            continue
        half_width = graph.points_of(lane)["half_width"]
        wide = np.flatnonzero(half_width >= min(USABLE_WIDTH / 2, half_width.max()) - 1e-3) * lanes["step"][lane]
        if not graph.previous[lane]:
            # A lane that opens at full width beside others does not come in from the edge of the map.
            opens = any(graph.previous[other] for other in graph.bundle_of(lane))
            lanes["usable_from"][lane] = min(max(wide[0], opens * lanes["step"][lane]), wide[-1])
        if not graph.next[lane]:
            lanes["usable_to"][lane] = wide[-1]


def _find_lane_ends(graph: LaneGraph) -> None:
    lanes = graph.lanes
    lanes["merge_by"] = FAR
    pending = []
    for lane in (lane for lane, onward in enumerate(graph.next) if not onward):
        end = lanes["usable_to"][lane]
        going_on = [other for other in graph.bundle_of(lane) if graph.next[other]] or [
            other
            for other in graph.bundle_of(lane)
            if end < lanes["length"][lane] - 1 and lanes["usable_to"][other] > lanes["length"][other] - 1
        ]
        if going_on:
            nearest = min(going_on, key=lambda other: abs(other - lane))
            side = "left" if nearest > lane else "right"
            if end < _SHORTEST_MERGE and any(lanes[side][before] < 0 for before in graph.previous[lane]):
                lanes["dead_end"][lane] = True  # a vehicle that enters it has no room to change lane
                continue
            lanes["merge_by"][lane], lanes["merge_side"][lane] = end, LEFT if nearest > lane else RIGHT
            pending.append(lane)
    for lane in pending:
        for before in graph.previous[lane] if lanes["merge_by"][lane] < MERGE_NOTICE else ():
            if len(graph.next[before]) == 1:
                lanes["merge_by"][before] = lanes["length"][before] + lanes["merge_by"][lane]
                lanes["merge_side"][before] = lanes["merge_side"][lane]
                pending.append(before)


def _find_next_junctions(graph: LaneGraph) -> None:
    """Find each lane's next junction, breadth first from the connectors. A lane that ends takes its neighbour's."""
    lanes = graph.lanes
    junction, length = lanes["junction"].tolist(), lanes["length"].tolist()
    found, distance = [-1] * len(lanes), [FAR] * len(lanes)
    pending = [lane for connectors in graph.connectors for lane in connectors]
    for lane in pending:
        offer = (junction[lane], 0.0) if junction[lane] >= 0 else (found[lane], distance[lane] + length[lane])
        for before in graph.previous[lane]:
            for other in graph.bundle_of(before):
                if (other == before or not graph.next[other]) and offer[1] < distance[other]:
                    found[other], distance[other] = offer
                    pending += [other] if junction[other] < 0 else []
    lanes["next_junction"], lanes["to_junction"] = found, distance


def _find_oncoming(graph: LaneGraph) -> None:
    lanes, points = graph.lanes, graph.points
    innermost = np.where(lanes["kerb_side"] == RIGHT, lanes["left"], lanes["right"]) < 0
    asking = np.flatnonzero(innermost & (lanes["junction"] < 0))
    if not len(asking):
        return
    others = points[["x", "y", "z", "cos", "sin", "half_width", "lane"]][np.isin(points["lane"], asking)]
    middle = points[lanes["first_point"][asking] + lanes["point_count"][asking] // 2]
    across = -lanes["kerb_side"][asking] * (middle["half_width"] + 1.5)
    probes = np.column_stack([middle["x"] - across * middle["sin"], middle["y"] + across * middle["cos"], middle["z"]])
    tree = KDTree(np.column_stack([others[axis] for axis in "xyz"]), balanced_tree=False)
    other = others[tree.query(probes)[1]]
    apart = np.sqrt(sum((other[axis] - middle[axis]) ** 2 for axis in "xyz"))
    facing = other["cos"] * middle["cos"] + other["sin"] * middle["sin"] < -math.cos(0.5)
    touching = facing & (apart < other["half_width"] + middle["half_width"] + 0.75)
    lanes["oncoming"][asking[touching]] = other["lane"][touching]
