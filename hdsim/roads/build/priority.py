"""Right of way: decides who gives way in each conflict zone, and builds the table of conflicts."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from hdsim.jit import Table, table
from hdsim.roads.build.graph import LaneGraph
from hdsim.roads.build.junctions import Approach, aligned, is_turn, opposed
from hdsim.roads.build.lane_draft import LaneDraft
from hdsim.roads.opendrive.model import Network
from hdsim.roads.tables import CONFLICT, CROSS, FAR, FORK, LIGHT, STOP_SIGN, UNCONTROLLED, YIELD_SIGN

_SIGN_RANK = {UNCONTROLLED: 2, LIGHT: 2, YIELD_SIGN: 1, STOP_SIGN: 0}
_CLEARLY_FASTER = 1.35  # a road has priority if its limit is more than this many times the other's
_CLEARLY_STRAIGHTER = math.radians(5)
_PARTED = 6.0  # m after a fork, from which it shows which branch a vehicle has taken
_RAMP_SPAN = 40.0  # m before a merge over which lanes are judged straight or not


class _Claim(NamedTuple):
    """The facts about one lane that decide its right of way in a conflict."""

    roads: frozenset[str]
    control: int
    favoured: bool  # a sign says that its road has priority
    on_ring: bool
    ramp: bool
    through_lanes: int  # number of lanes of its approach that go straight on
    limit: float
    across: bool  # it turns across oncoming traffic
    swerve: float  # rad
    position: complex  # where it comes from
    direction: complex


class RightOfWay:
    def __init__(
        self,
        network: Network,
        graph: LaneGraph,
        approaches: list[list[Approach]],
        ring: set[int],
        ring_junctions: set[int],
        favoured: set[LaneDraft],
    ) -> None:
        """`favoured` holds the connectors that follow a priority sign."""
        self._favoured = {lane for arms in approaches for lane in _priority_road(graph, arms, favoured)}
        self._graph, self._ring = graph, ring
        self.circling = {lane for junction in ring_junctions for lane in graph.connectors[junction]}
        self._stated = {pair for junction in network.junctions.values() for pair in junction.priorities}
        self._kerb_side = graph.lanes["kerb_side"].tolist()
        self._connectors = {}
        for arm in (arm for arms in approaches for arm in arms):
            straight = [lane for lane in arm.connectors if not is_turn(graph, lane)]
            through_lanes = len({(graph.previous[lane] or [lane])[0] for lane in straight})
            for lane in arm.connectors:
                self._connectors[lane] = self._claim(lane, 0.0, through_lanes, float(graph.turning[lane]))

    def first_has_priority(self, lanes: list[int], enter: list[float]) -> bool:
        one, two = (
            self._connectors.get(lane) or self._ordinary_claim(lane, s) for lane, s in zip(lanes, enter, strict=True)
        )
        kerb_side, angle = self._kerb_side[lanes[0]], cmath.phase(two.direction / one.direction)
        rules: list[float] = []  # in order of precedence; positive for the first lane, zero for no opinion
        if not one.control == two.control == LIGHT:
            rules += [self._stated_over(one, two) - self._stated_over(two, one)] if self._stated else []
            rules += [_SIGN_RANK[one.control] - _SIGN_RANK[two.control], one.favoured - two.favoured]
            rules.append(one.on_ring - two.on_ring)
            if lanes[0] in self.circling:  # whoever has come further is already on the ring
                rules.append(round(enter[0] - enter[1]))
            rules.append(two.ramp - one.ramp)
            if not opposed(angle):
                faster = (one.limit > _CLEARLY_FASTER * two.limit) - (two.limit > _CLEARLY_FASTER * one.limit)
                rules += [one.through_lanes - two.through_lanes, faster]
        if opposed(angle):
            rules.append(two.across - one.across)
        elif aligned(angle):
            rules.append(math.trunc((two.swerve - one.swerve) / _CLEARLY_STRAIGHTER))
            to_the_left = ((two.position - one.position) / (one.direction + two.direction)).imag
            rules.append(-kerb_side * round(to_the_left, 1))
        else:
            rules.append(kerb_side * angle)
        return next((rule > 0 for rule in rules if rule), True)

    def _stated_over(self, high: _Claim, low: _Claim) -> bool:
        return any((one, two) in self._stated for one in high.roads - low.roads for two in low.roads - high.roads)

    def _ordinary_claim(self, lane: int, s: float) -> _Claim:
        graph = self._graph
        swerve = cmath.phase(graph.pose(lane, s + _RAMP_SPAN)[1] / graph.pose(lane, s - _RAMP_SPAN)[1])
        return self._claim(lane, s, len(graph.bundle_of(lane)), swerve)

    def _claim(self, lane: int, s: float, through_lanes: int, turning: float) -> _Claim:
        graph = self._graph
        pieces, feeders = graph.drafts[lane].pieces, graph.previous[lane][:1]
        if graph.drafts[lane].junction is None:
            ramp, feeders = pieces[-1].ramp, []
        else:
            pieces = pieces + [graph.drafts[before].pieces[-1] for before in feeders]
            ramp = any(piece.ramp for piece in pieces)
        # A connector's own limit may be that of its bend; its road's is the one on the approach.
        limit = graph.points_of((feeders or [lane])[0])["limit"][-1]
        return _Claim(
            frozenset(piece.road.id for piece in pieces),
            int(graph.lanes["control"][lane]),
            lane in self._favoured,
            any(member in self._ring for member in (lane, *feeders)),
            ramp,
            through_lanes,
            float(limit),
            is_turn(graph, lane) and turning * self._kerb_side[lane] < 0,
            abs(turning),
            *graph.pose(lane, s),
        )


def _priority_road(graph: LaneGraph, arms: list[Approach], favoured: set[LaneDraft]) -> list[int]:
    """The connectors of a junction's priority road. If only one approach is signed, the road runs straight across."""
    signed = [arm for arm in arms if any(graph.drafts[lane] in favoured for lane in arm.connectors)]
    if len(signed) == 1:
        signed += [arm for arm in arms if opposed(signed[0].angle_to(arm))]
    return [lane for arm in signed for lane in arm.connectors]


def conflict_table(graph: LaneGraph, overlaps: Table, signals: Table, right_of_way: RightOfWay) -> Table:
    """The CONFLICT table: each overlap from both sides, sorted by lane and `enter`. Fills in the lanes' fields too."""
    lanes = graph.lanes
    # One decision for each pair of lanes, so that all sizes agree. The row for small vehicles is first, and decides.
    keys = overlaps["lanes"].astype(np.int64) @ [len(lanes), 1]
    # Two paths round a roundabout meet at the entry of each, with opposite priority, so each overlap is decided alone.
    circling = np.flatnonzero(np.isin(overlaps["lanes"][:, 0], list(right_of_way.circling)))
    keys[circling] = -1 - circling
    _, deciding, pair = np.unique(keys, return_index=True, return_inverse=True)
    pairs = zip(overlaps["lanes"][deciding].tolist(), overlaps["enter"][deciding].tolist(), strict=True)
    first_wins = np.array([right_of_way.first_has_priority(*each) for each in pairs], bool)[pair]

    conflicts = table(2 * len(overlaps), CONFLICT)
    conflicts["other"] = overlaps["lanes"][:, ::-1].ravel()
    for field in ("enter", "leave"):
        conflicts[field], conflicts[f"other_{field}"] = overlaps[field].ravel(), overlaps[field][:, ::-1].ravel()
    conflicts["has_priority"] = np.column_stack([first_wins, ~first_wins]).ravel()
    conflicts["kind"], conflicts["large"] = np.repeat(overlaps["kind"], 2), np.repeat(overlaps["large"], 2)
    conflicts["together"] = np.repeat(_green_together(lanes["signal"][overlaps["lanes"]], signals), 2)
    owner = overlaps["lanes"].ravel()
    lanes["conflict_count"] = np.bincount(owner, minlength=len(lanes))
    lanes["first_conflict"] = np.cumsum(lanes["conflict_count"]) - lanes["conflict_count"]
    _summarise_by_lane(lanes, conflicts, owner)
    _share_gates(graph)
    return conflicts[np.lexsort((conflicts["enter"], owner))]


def _summarise_by_lane(lanes: Table, conflicts: Table, owner: Table) -> None:
    meets = conflicts["kind"] != FORK
    live, small = meets & conflicts["together"], meets & ~conflicts["large"]
    lanes["gate"] = FAR
    np.minimum.at(lanes["gate"], owner[live], conflicts["enter"][live])
    np.maximum.at(lanes["clear_from"], owner[small], conflicts["leave"][small])
    lanes["crossed"][owner[small & (conflicts["kind"] == CROSS)]] = True
    lanes["gives_way"][owner[small & live & ~conflicts["has_priority"]]] = True


def _share_gates(graph: LaneGraph) -> None:
    """Give one gate to connectors that an onlooker cannot tell apart there: from one lane, with the same signal.

    Otherwise a driver who waits at its own gate would seem to be past that of another, and to be committed to it.
    """
    gate, turn = graph.lanes["gate"], graph.lanes["turn"]
    for branches in (found for found in graph.next if len(found) > 1):
        for lane in (lane for lane in branches if gate[lane] < FAR):
            alike = [gate[other] for other in branches if turn[other] == turn[lane] and gate[other] < _PARTED]
            gate[lane] = min(gate[lane], *alike) if alike else gate[lane]


def _green_together(pairs: Table, signals: Table) -> Table:
    together = np.ones(len(pairs), bool)
    lit = (pairs >= 0).all(axis=1)
    one, two = signals[pairs[lit, 0]], signals[pairs[lit, 1]]
    one_plan = (one["junction"] == two["junction"]) & (one["junction"] >= 0)
    together[lit] = ~one_plan | (one["green_start"] == two["green_start"])
    return together
