"""The routing graph. Its nodes are stations: places every few metres along each lane, abreast across each bundle."""

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra

from hdsim.jit import Floats
from hdsim.roads.tables import LEFT, RIGHT, UNCONTROLLED, Roads, ragged_range

SPACING = 5.0  # m, at most
LINK_LENGTH = 1e-3  # m from a lane's last station to its successor's first; a sparse graph has no edges of length zero

Indices: TypeAlias = npt.NDArray[np.integer[Any]]
Mask: TypeAlias = npt.NDArray[np.bool_]


def positions(roads: Roads, lane: Indices, s: Floats) -> Floats:
    """(n, 3) points on centre lines."""
    steps = s / roads.lanes["step"][lane]
    whole = np.clip(steps.astype(np.int64), 0, roads.lanes["point_count"][lane] - 2)
    before, share = roads.lanes["first_point"][lane] + whole, steps - whole
    axes = (roads.points[axis] for axis in "xyz")
    return np.column_stack([values[before] * (1 - share) + values[before + 1] * share for values in axes])


class Stations:
    """The stations of a map. Arrays have an entry for each station, except `first` and `last`: one for each lane."""

    def __init__(self, roads: Roads) -> None:
        self.roads = roads
        lanes = roads.lanes
        _, leaders, bundles = np.unique(lanes["bundle"], return_index=True, return_inverse=True)
        leader = leaders[bundles]  # one lane of each bundle sets the stations for all
        counts = np.ceil(lanes["length"][leader] / SPACING).astype(np.int64) + 1
        self.last = np.cumsum(counts) - 1
        self.first = self.last - counts + 1
        self.lane = np.repeat(np.arange(len(lanes)), counts)
        rank = ragged_range(counts)
        self.row = self.first[leader[self.lane]] + rank  # the same for stations that are abreast
        self.s = lanes["length"][self.lane] * (rank / (counts[self.lane] - 1))
        self._line_up(np.flatnonzero((self.row != np.arange(len(rank))) & (rank > 0) & (rank < counts[self.lane] - 1)))
        self.point = self._nearest_points(self.lane, self.s)

        self.in_junction: Mask = lanes["junction"][self.lane] >= 0
        start, end = lanes["usable_from"][self.lane], lanes["usable_to"][self.lane]
        self.usable: Mask = (self.s >= start - 0.01) & (self.s <= end + 0.01)
        self.beside: dict[int, Indices] = {}  # by side, the station that a lane change may make for, or -1
        for side, name in ((LEFT, "left"), (RIGHT, "right")):
            neighbour = lanes[name][self.lane]
            possible = (neighbour >= 0) & roads.points[f"may_go_{name}"][self.point]
            self.beside[side] = np.where(possible, self.first[neighbour] + rank, -1)
        self.forward = self._forward_graph()  # metres from each station to those that come next

    def __len__(self) -> int:
        return len(self.lane)

    def around(self, lane: int, s: float) -> tuple[int, int]:
        """The last station of the lane that is not past `s`, and the first that is not before it."""
        first, last = int(self.first[lane]), int(self.last[lane])
        along = self.s[first : last + 1]
        before, after = np.searchsorted(along, s, "right") - 1, np.searchsorted(along, s, "left")
        return first + max(int(before), 0), min(first + int(after), last)

    def leads_to(self, here: int, there: int) -> bool:
        return there in self.forward.indices[self.forward.indptr[here] : self.forward.indptr[here + 1]]

    def distance_to(self, targets: Mask) -> Floats:
        """Metres to drive to the nearest of the targets without a lane change, or infinity."""
        return dijkstra(self.forward.T, indices=np.flatnonzero(targets), min_only=True)

    def distance_from(self, sources: Mask) -> Floats:
        return dijkstra(self.forward, indices=np.flatnonzero(sources), min_only=True)

    def distance_to_stop(self) -> Floats:
        """Metres to the next stop line or junction. Zero between a stop line and the end of its lane."""
        lanes = self.roads.lanes
        line = np.where(lanes["control"] != UNCONTROLLED, lanes["stop_s"], np.inf)[self.lane]
        return self.distance_to(self.in_junction | (self.s > line - SPACING))

    def distance_to_end(self) -> Floats:
        """Metres to where the lane runs out, or the map does."""
        return self.distance_to(~self.usable | (np.diff(self.forward.indptr) == 0))

    def _nearest_points(self, lane: Indices, s: Floats) -> Indices:
        return self.roads.lanes["first_point"][lane] + np.rint(s / self.roads.lanes["step"][lane]).astype(np.int64)

    def _line_up(self, stations: Indices) -> None:
        """Slide stations abreast of those on their bundle's first lane, since even spacing drifts apart in bends."""
        lane, row = self.lane[stations], self.row[stations]
        target = positions(self.roads, self.lane[row], self.s[row])
        s, length = self.s[stations], self.roads.lanes["length"][lane]
        for _ in range(2):
            point, offset = self._nearest_points(lane, s), target - positions(self.roads, lane, s)
            ahead = offset[:, 0] * self.roads.points["cos"][point] + offset[:, 1] * self.roads.points["sin"][point]
            s = np.clip(s + ahead, 0.0, length)
        self.s[stations] = s

    def _forward_graph(self) -> csr_matrix:
        lanes = self.roads.lanes
        inner = np.flatnonzero(self.lane[:-1] == self.lane[1:])
        linked = np.repeat(np.arange(len(lanes)), lanes["next_count"])
        successors = self.roads.links[lanes["first_next"][linked] + ragged_range(lanes["next_count"])]
        lengths = np.concatenate([self.s[inner + 1] - self.s[inner], np.zeros(len(linked))])
        edges = np.concatenate([inner, self.last[linked]]), np.concatenate([inner + 1, self.first[successors]])
        return csr_matrix((np.maximum(lengths, LINK_LENGTH), edges), shape=(len(self), len(self)))
