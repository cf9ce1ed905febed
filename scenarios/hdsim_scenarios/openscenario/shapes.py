"""The shapes of trajectories (polylines, clothoids, clothoid splines and NURBS), each sampled as a polyline."""

import cmath
import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from hdsim.roads.opendrive.coordinates import RoadPlace
from hdsim.roads.opendrive.geometry import along
from hdsim.roads.opendrive.model import Geometry
from hdsim_scenarios.openscenario.document import Node

STEP = 0.25  # m between the samples of a curve
LONGEST, SHARPEST = 20_000.0, 10.0  # m of a curve; 1/m of its curvature
MAX_CURVE_SAMPLES = 200_000
CORNER = 2.0  # m to each side of a vertex, over which the heading turns


class Spot(NamedTuple):
    """A position, once it has been worked out."""

    position: complex  # x + iy
    heading: float
    has_heading: bool = True  # the file states it
    place: RoadPlace | None = None
    z: float | None = None  # only to tell a bridge from the road below: everybody is put on the ground


Position = Callable[[], Spot]


def turn(angle: float) -> float:
    return math.remainder(angle, math.tau)


class Path:
    """A polyline. A *parameter* is the number of a vertex, plus the share of the way to the next."""

    def __init__(self, points: list[complex], headings: Sequence[float | None], times: list[float] | None) -> None:
        self.points, self.headings, self.times = points, headings, times
        steps = np.diff(points)
        self.s: list[float] = np.append(0.0, np.cumsum(np.abs(steps))).tolist()
        self.length, moves = self.s[-1], np.flatnonzero(np.abs(steps) > 1e-6)
        if len(moves):  # where it stands, it faces as it last went
            nearest = moves[np.maximum(np.searchsorted(moves, np.arange(len(steps)), "right") - 1, 0)]
            self._ways = np.angle(steps[nearest]).tolist()
        else:
            self._ways = [headings[0] or 0.0] * len(steps)

    def parameter(self, value: float, by_time: bool = False) -> float:
        values = self.times if by_time and self.times else self.s
        k = min(max(bisect_right(values, value + 1e-9) - 1, 0), len(values) - 2)
        span = values[k + 1] - values[k]
        return k + (min(max((value - values[k]) / span, 0.0), 1.0) if span > 0.0 else 1.0)

    def at(self, parameter: float) -> tuple[complex, float, float, float | None]:
        """The position, the s, the direction of the line, and the heading that the file states, if it does."""
        k = min(int(parameter), len(self.points) - 2)
        share, length, way = parameter - k, self.s[k + 1] - self.s[k], self._ways[k]
        other = k + 1 if share > 0.5 else k - 1
        if 0 <= other < len(self._ways) and abs(bend := turn(self._ways[other] - way)) < math.pi / 2:
            reach = min(CORNER, 0.5 * length, 0.5 * (self.s[other + 1] - self.s[other]))
            way += 0.5 * bend * max(1.0 - min(share, 1.0 - share) * length / max(reach, 1e-9), 0.0)
        stated, following = self.headings[k : k + 2]
        if stated is not None and following is not None:
            stated += share * turn(following - stated)
        position = self.points[k] + share * (self.points[k + 1] - self.points[k])
        return position, self.s[k] + share * length, way, stated

    def project(self, position: complex, near: float | None = None) -> tuple[float, float]:
        """The s of the nearest place, which may be beyond an end, and how far to its left the position is."""
        first, last = 0, len(self.points)
        if near is not None:
            first, last = int(self.parameter(near - 10.0)), int(self.parameter(near + 10.0)) + 2
        first = min(first, len(self.points) - 2)
        points, ways = np.array(self.points[first:last]), np.array(self._ways[first : last - 1])
        offsets = (position - points[:-1]) * np.exp(-1j * ways)
        k = int(np.abs(offsets - offsets.real.clip(0.0, np.abs(np.diff(points)))).argmin())
        return self.s[first + k] + float(offsets[k].real), float(offsets[k].imag)


Shape = Callable[[Spot | None], Path]  # given where whoever follows it is


def read_trajectory(node: Node, read_position: Callable[[Node], Position]) -> tuple[Shape, bool]:
    """A <Trajectory>'s shape, and whether it is closed."""
    kind, closed = node.child("Shape").choice(), node.flag("closed", False)
    readers = {"Polyline": _polyline, "Clothoid": _clothoid, "ClothoidSpline": _spline, "Nurbs": _nurbs}
    if kind.tag not in readers:
        raise kind.unsupported()
    return readers[kind.tag](kind, read_position, closed), closed


def _times(node: Node, times: list[float]) -> list[float] | None:
    if any(map(math.isnan, times)) or times[0] == times[-1]:
        return None
    if times != sorted(times):
        raise node.error("has times that go backwards")
    return times


def _polyline(node: Node, read_position: Callable[[Node], Position], closed: bool) -> Shape:
    if not (vertices := node.children("Vertex")):
        raise node.error("has no <Vertex>")
    positions = [read_position(each.child("Position")) for each in vertices]
    times = _times(node, [each.number("time", math.nan) for each in vertices])

    def shape(_: Spot | None) -> Path:
        spots = [position() for position in positions]
        spots += spots[:1] * (len(spots) == 1 or (closed and not times))
        return Path(
            [each.position for each in spots], [each.heading if each.has_heading else None for each in spots], times
        )

    return shape


class _Segment(NamedTuple):
    curvatures: tuple[float, float]
    length: float
    start: Position | None
    turn: float
    time: float


def _clothoids(node: Node, segments: list[_Segment], end_time: float) -> Shape:
    if not 0.0 < sum(each.length for each in segments) <= LONGEST:
        raise node.error(f"should be over 0 and up to {LONGEST:,.0f} m long")
    if max(abs(curvature) for each in segments for curvature in each.curvatures) > SHARPEST:
        raise node.error(f"has a curvature above the limit of {SHARPEST:g} a metre")
    times = _times(node, [*(each.time for each in segments), end_time])

    def shape(follower: Spot | None) -> Path:
        points, headings, clock, start = list[complex](), list[float](), list[float](), follower
        for number, each in enumerate(segments):
            if (start := each.start() if each.start else start) is None:
                raise node.error("needs a <PositionStart> here, since nobody follows it")
            x, y, heading = start.position.real, start.position.imag, start.heading + each.turn
            s = np.linspace(0.0, each.length, math.ceil(each.length / STEP) + 1 if any(each.curvatures) else 2)
            line, ways = along(Geometry(0.0, x, y, heading, max(each.length, 1e-9), "clothoid", each.curvatures), s)
            points += line.tolist()
            headings += ways.tolist()
            clock += np.linspace(times[number], times[number + 1], len(s)).tolist() if times else []
            start = Spot(points[-1], headings[-1])
        return Path(points, headings, clock or None)

    return shape


def _clothoid(node: Node, read_position: Callable[[Node], Position], closed: bool) -> Shape:
    curvature, length = node.number("curvature"), node.amount("length")
    last = curvature + length * node.number("curvaturePrime", node.number("curvatureDot", 0.0))
    start = read_position(node.child("Position"))
    segment = _Segment((curvature, last), length, start, 0.0, node.number("startTime", math.nan))
    return _clothoids(node, [segment], node.number("stopTime", math.nan))


def _spline(node: Node, read_position: Callable[[Node], Position], closed: bool) -> Shape:
    segments = [
        _Segment(
            (each.number("curvatureStart"), each.number("curvatureEnd")),
            each.amount("length"),
            read_position(start) if (start := each.optional("PositionStart")) else None,
            each.number("hOffset", 0.0),
            each.number("timeStart", math.nan),
        )
        for each in node.children("ClothoidSplineSegment")
    ]
    return _clothoids(node, segments, node.number("timeEnd", math.nan))


def _nurbs(node: Node, read_position: Callable[[Node], Position], closed: bool) -> Shape:
    controls, knots = node.children("ControlPoint"), [each.number("value") for each in node.children("Knot")]
    order = node.whole("order", low=2, high=20)
    if len(controls) < order or len(knots) != len(controls) + order or knots != sorted(knots):
        raise node.error(f"needs {order} or more control points, and {order} more knots than those, in rising order")
    if knots[order - 1] == knots[-order]:
        raise node.error("has knots that span nothing")
    positions = [read_position(each.child("Position")) for each in controls]
    weights = np.array([each.number("weight", 1.0, 1e-6) for each in controls])
    times = _times(node, [each.number("time", math.nan) for each in controls])

    def shape(_: Spot | None) -> Path:
        points = np.array([position().position for position in positions])
        count = min(math.ceil(np.abs(np.diff(points)).sum() / STEP) + 2, MAX_CURVE_SAMPLES)
        columns = np.column_stack([points.real, points.imag, times or 0.0 * weights, np.ones(len(points))])
        spline = BSpline(knots, columns * weights[:, None], order - 1)
        x, y, t, weight = spline(np.linspace(knots[order - 1], knots[-order] - 1e-12, count)).T
        return Path(((x + 1j * y) / weight).tolist(), [None] * count, (t / weight).tolist() if times else None)

    return shape


def beside(path: Path, s: float, t: float) -> tuple[complex, float]:
    """The position `t` to the left of a path, and the path's direction there."""
    position, reached, way, _ = path.at(path.parameter(s))
    return position + complex(s - reached, t) * cmath.rect(1.0, way), way
