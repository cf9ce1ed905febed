"""OpenDRIVE's own coordinates, on lanes of every type: to and from the world, along the roads, and between places.

A *direction* is 1 towards greater `s`, and -1 against it.
"""

import cmath
import heapq
import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hdsim.roads.opendrive.geometry import cross_section, reference_line
from hdsim.roads.opendrive.model import DRIVING_TYPES, END, START, Lane, Network, Road

STEP = 0.5  # m between samples, at most
INDEX_STEP = 8  # samples between the points of the spatial index
NEAREST = 24  # of those, which are tried for a place
SAME_PLACE = 0.5  # m by which the centres of two lanes may differ where one continues the other
# Costs in m, when a position could be on several roads.
HEADING_COST, OTHER_LANE_COST, HEIGHT_COST, OFF_ROUTE_COST = 1.0, 0.5, 0.3, 0.4


class RoadFrame:
    """One road, sampled on first use, for quick questions about single places."""

    def __init__(self, road: Road) -> None:
        self.road, self.id, self.length = road, road.id, road.length
        self._count = max(math.ceil(road.length / STEP), 1)
        self._step = max(road.length, 1e-9) / self._count
        self._starts = [section.start for section in road.sections]
        self._sections: dict[int, tuple[float, list[list[float]]]] = {}

    @cached_property
    def samples(self) -> tuple[list[complex], list[float], list[float]]:
        """The reference line's positions, heights and unwrapped headings."""
        s = np.linspace(0.0, self.length, self._count + 1)
        position, heading = reference_line(self.road, s)
        return position.tolist(), self.road.elevation(s).tolist(), np.unwrap(heading).tolist()

    def pose(self, s: float, t: float) -> tuple[complex, float, float]:
        """The position x + iy, the road's height and its heading."""
        (points, heights, headings), at = self.samples, s / self._step
        k = min(max(int(at), 0), self._count - 1)
        share = at - k
        heading = headings[k] + min(max(share, 0.0), 1.0) * (headings[k + 1] - headings[k])
        position = points[k] + share * (points[k + 1] - points[k]) + 1j * cmath.rect(t, heading)
        return position, heights[k] + share * (heights[k + 1] - heights[k]), heading

    def stretch(self, s: float, t: float) -> float:
        """Metres driven at `t` for each metre of `s`."""
        headings, k = self.samples[2], min(max(int(s / self._step), 0), self._count - 1)
        return max(1.0 - t * (headings[k + 1] - headings[k]) / self._step, 0.1)

    def project(self, position: complex, s: float) -> tuple[float, float]:
        """The s and t of a position, by Newton's method from a guess. The s may lie beyond the road's ends."""
        offset = 0j
        for _ in range(8):
            origin, _, heading = self.pose(s := min(max(s, 0.0), self.length), 0.0)
            offset = (position - origin) * cmath.rect(1.0, -heading)
            s += offset.real / self.stretch(s, offset.imag)
            if abs(offset.real) < 1e-4:
                break
        return s, offset.imag

    def section(self, s: float) -> int:
        return max(bisect_right(self._starts, min(s, self.length - 1e-6)) - 1, 0)

    def lanes(self, s: float) -> list[Lane]:
        """From left to right."""
        return self.road.sections[self.section(s)].lanes

    def lane(self, s: float, number: int) -> Lane | None:
        return next((lane for lane in self.lanes(s) if lane.id == number), None)

    def _edge(self, s: float, number: int) -> float:
        """The t of an edge, counted from the left."""
        section = self.road.sections[index := self.section(s)]
        if index not in self._sections:
            along = np.linspace(section.start, section.end, max(math.ceil(section.length / (2.0 * STEP)), 1) + 1)
            self._sections[index] = (
                max(float(along[1] - along[0]), 1e-9),
                cross_section(self.road, section, along).edges.tolist(),
            )
        step, edges = self._sections[index]
        edge, at = edges[number], max(s - section.start, 0.0) / step
        k = min(int(at), len(edge) - 2)
        return edge[k] + min(at - k, 1.0) * (edge[k + 1] - edge[k])

    def centre(self, s: float, lane: int) -> float:
        """The t of a lane's centre. Lane 0 is the line between the two sides; one that is absent is the outermost."""
        lanes = self.lanes(s)
        left = sum(each.id > lane for each in lanes)
        right = left + (left < len(lanes) and lanes[left].id == lane)
        return 0.5 * (self._edge(s, left) + self._edge(s, right))

    def lane_at(self, s: float, t: float) -> tuple[Lane, float]:
        """The lane at `t` or else the nearest, and how far `t` is outside it."""
        lanes = self.lanes(s)
        edges = [self._edge(s, number) for number in range(len(lanes) + 1)]
        outside = [max(t - left, right - t, 0.0) + (left - right < 0.01) for left, right in pairwise(edges)]
        return lanes[outside.index(least := min(outside))], least

    def has_traffic(self, direction: int) -> bool:
        return any(
            lane.forward == (direction > 0) or lane.type == "bidirectional"
            for section in self.road.sections
            for lane in section.driving_lanes()
        )


class RoadPlace(NamedTuple):
    frame: RoadFrame
    s: float
    lane: int
    offset: float  # m of t from the lane's centre

    @property
    def t(self) -> float:
        return self.frame.centre(self.s, self.lane) + self.offset

    def pose(self) -> tuple[complex, float, float]:
        return self.frame.pose(self.s, self.t)

    def in_lane(self, lane: int) -> "RoadPlace":
        """The same place, measured from another lane."""
        return RoadPlace(self.frame, self.s, lane, self.t - self.frame.centre(self.s, lane))


class Leg(NamedTuple):
    frame: RoadFrame
    direction: int

    @property
    def entry(self) -> float:
        return 0.0 if self.direction > 0 else self.frame.length

    @property
    def exit(self) -> float:
        return self.frame.length - self.entry


def place_at(frame: RoadFrame, s: float, t: float) -> RoadPlace:
    lane = frame.lane_at(s, t)[0].id
    return RoadPlace(frame, s, lane, t - frame.centre(s, lane))


def lane_beside(lane: int, count: int) -> int:
    """The id that is `count` lanes towards greater t. There is no lane 0."""
    rank = lane - (lane > 0) + count
    return rank + (rank >= 0)


class RoadCoordinates:
    def __init__(self, network: Network) -> None:
        self._network = network
        roads = (road for road in network.roads.values() if any(section.lanes for section in road.sections))
        self.frames = {road.id: RoadFrame(road) for road in roads}
        self.is_flat = not any(any(row[1:]) for road in network.roads.values() for row in road.elevation.rows)
        self._onward: dict[Leg, list[Leg]] = {}
        self._ways: dict[tuple[Leg, RoadFrame, bool], list[Leg] | None] = {}

    @cached_property
    def _index(self) -> tuple[KDTree, list[tuple[RoadFrame, float]]]:
        places, points = [], []
        for frame in self.frames.values():
            s = np.linspace(0.0, frame.length, math.ceil(frame.length / (INDEX_STEP * STEP)) + 1)
            places += [(frame, each) for each in s.tolist()]
            points.append(reference_line(frame.road, s)[0])
        every = np.concatenate(points)
        return KDTree(np.column_stack([every.real, every.imag])), places

    def locate(
        self, position: complex, heading: float, z: float | None, last: RoadPlace | None, route: Sequence[Leg] = ()
    ) -> RoadPlace:
        """The place on the roads that fits a pose best. Somebody stays on the road of their `last` while they can."""
        if last:
            s, t = last.frame.project(position, last.s)
            if 0.0 <= s <= last.frame.length and not last.frame.lane_at(s, t)[1]:
                return place_at(last.frame, s, t)
        tree, places = self._index
        nearest = np.atleast_1d(tree.query((position.real, position.imag), min(NEAREST, len(places)))[1])
        guesses, on_route = dict(places[number] for number in nearest[::-1]), {leg.frame for leg in route}

        def fit(frame: RoadFrame) -> tuple[float, str, float, float]:
            along, t = frame.project(position, guesses[frame])
            s = min(max(along, 0.0), frame.length)
            (lane, outside), (_, height, way) = frame.lane_at(s, t), frame.pose(s, t)
            cost = math.hypot(along - s, outside) + OTHER_LANE_COST * (lane.type not in DRIVING_TYPES)
            cost += HEADING_COST * (1.0 - math.cos(heading - way - math.pi * (not lane.forward))) / 2.0
            cost += OFF_ROUTE_COST * (frame not in on_route) + (0.0 if z is None else HEIGHT_COST * abs(z - height))
            return cost, frame.id, s, t

        _, road, s, t = min(map(fit, guesses))
        return place_at(self.frames[road], s, t)

    def onward(self, leg: Leg) -> list[Leg]:
        """The roads that meet a leg's end, each in the direction that leads away from it."""
        if leg not in self._onward:
            found = ((self.frames.get(road), contact) for road, contact in self._linked(leg))
            legs = (Leg(frame, -1 if contact == END else 1) for frame, contact in found if frame)
            self._onward[leg] = list(dict.fromkeys(legs))
        return self._onward[leg]

    def _linked(self, leg: Leg) -> Iterator[tuple[str, int]]:
        if (link := leg.frame.road.links[END if leg.direction > 0 else START]) is None:
            return
        roads = [link.id]
        if link.to_junction:
            junction, own = self._network.junctions.get(link.id), leg.frame.id
            connections = junction.connections if junction else []
            roads = [each.onward for each in connections if each.incoming == own]
            roads += [each.incoming for each in connections if each.onward == own]
            inside = (frame.road for frame in self.frames.values() if frame.road.junction == link.id)
            roads += [road.id for road in inside if any(end and end.id == own for end in road.links)]
        here = leg.frame.pose(leg.exit, 0.0)[0]
        for frame in filter(None, map(self.frames.get, roads)):
            start, end = (abs(frame.pose(s, 0.0)[0] - here) for s in (0.0, frame.length))
            stated = None if link.to_junction else link.contact
            yield frame.id, (END if end < start else START) if stated is None else stated

    def advance(
        self, place: RoadPlace, direction: int, ds: float, route: Sequence[Leg] = ()
    ) -> tuple[RoadPlace, int, bool]:
        """Go `ds` (0 or more) along a lane: the place, the direction on its road, and whether the roads ended first.

        At a fork it keeps to the route, or else goes as straight on as it can.
        """
        for _ in range(len(self.frames) + int(ds) + 1):  # roads of no length may form a ring
            leg = Leg(place.frame, direction)
            if ds <= (left := (leg.exit - place.s) * direction):
                return _along_road(place, place.s + direction * ds), direction, False
            place, ds = _along_road(place, leg.exit), ds - left
            if not (entries := [self._entry(place, leg, onward, route) for onward in self.onward(leg)]):
                break
            _, place, direction = min(entries, key=lambda entry: entry[0])
        return place, direction, True

    def _entry(
        self, place: RoadPlace, leg: Leg, onward: Leg, route: Sequence[Leg]
    ) -> tuple[tuple[float, ...], RoadPlace, int]:
        """Where a lane goes on in the next road, after how badly that suits."""
        frame, s, own = onward.frame, onward.entry, place.frame.lane(place.s, place.lane)
        t = frame.project(place._replace(offset=0.0).pose()[0], s)[1]
        lane = frame.lane_at(s, t)[0]
        miss, flip = t - frame.centre(s, lane.id), leg.direction * onward.direction
        is_alike = own is None or ((own.type in DRIVING_TYPES) == (lane.type in DRIVING_TYPES))
        is_against = own is not None and (own.forward == lane.forward) != (flip > 0)
        fits = abs(miss) < SAME_PLACE and is_alike and not is_against
        wanted = route[route.index(leg) + 1 :][:2] if leg in route else ()
        is_wanted = onward in wanted[:1] or (
            frame.road.junction and any(each in wanted[1:] for each in self.onward(onward))
        )
        turn = abs(frame.samples[2][-1] - frame.samples[2][0])
        entered = RoadPlace(frame, s, lane.id, place.offset * flip + miss * (abs(miss) >= SAME_PLACE))
        return (not is_wanted, not fits, is_against, abs(miss) * (not fits), turn), entered, onward.direction

    def way(self, start: Leg, goal: RoadFrame, with_traffic: bool) -> list[Leg] | None:
        """The shortest chain of legs from the end of one to a road, both included; or None."""
        if (key := (start, goal, with_traffic)) not in self._ways:
            self._ways[key] = self._search(*key)
        return self._ways[key]

    def _search(self, start: Leg, goal: RoadFrame, with_traffic: bool) -> list[Leg] | None:
        queue, seen = [(0.0, 0, [start])], set[Leg]()
        while queue:
            length, _, legs = heapq.heappop(queue)
            for leg in self.onward(legs[-1]):
                if leg in seen or (with_traffic and not leg.frame.has_traffic(leg.direction)):
                    continue
                if leg.frame is goal:
                    return [*legs, leg]
                seen.add(leg)
                heapq.heappush(queue, (length + leg.frame.length, len(seen), [*legs, leg]))
        return None

    def between(self, start: RoadPlace, direction: int, goal: RoadPlace) -> tuple[float, int] | None:
        """The s from one place to another, negative if it lies behind, and the direction there that matches."""
        if start.frame is goal.frame:
            return (goal.s - start.s) * direction, direction
        found = []
        for sign in (1, -1):
            if legs := self.way(Leg(start.frame, sign * direction), goal.frame, False):
                found.append((sign * length_of(legs, start.s, goal.s), sign * legs[-1].direction))
        return min(found, key=lambda each: abs(each[0]), default=None)


def length_of(legs: Sequence[Leg], start: float, end: float) -> float:
    """Of legs, from an s on the first to an s on the last."""
    return sum(leg.frame.length for leg in legs) - abs(start - legs[0].entry) - abs(end - legs[-1].exit)


def _along_road(place: RoadPlace, s: float) -> RoadPlace:
    """The place at another s of its road, in the lane that its own leads to. If that ends, t is kept."""
    frame, _, lane, offset = place
    index, last = frame.section(place.s), frame.section(s)
    while index != last:
        step, sections = 1 if last > index else -1, frame.road.sections
        border, own = (
            sections[max(index, index + step)].start,
            [each for each in sections[index].lanes if each.id == lane],
        )
        index += step
        links = (own[0].successors if step > 0 else own[0].predecessors) if own else ()
        if linked := [each.id for each in sections[index].lanes if each.id in links]:
            lane = linked[0]
        elif lane and sections[index].lanes:
            _, _, new, miss = place_at(frame, border + step * 1e-6, frame.centre(border - step * 1e-6, lane))
            lane, offset = new, offset + miss
    return RoadPlace(frame, s, lane, offset)
