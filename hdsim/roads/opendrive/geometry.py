"""Evaluates a road's geometry: its reference line, and the edges and centres of the lanes across it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from hdsim.roads.opendrive.model import Geometry, Lane, Network, Road, Section, Values

Points = npt.NDArray[np.complex128]  # x + iy

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2  # for the unit interval
_KNOT_TURN = 0.25  # rad that a clothoid may turn between knots of its integral
_KNOT_SPACING = 0.25  # m between knots of a cubic's table of arc lengths

_DIFFERENCE = 1e-3  # m, the step over which a heading is measured
_MAX_OFFSET = 500.0  # m from the reference line
_MAX_HEIGHT = 20_000.0  # m
_MAX_STRETCH, _MAX_DETOUR = 4.0, 200.0  # a lane is at most so many times its section's length, plus so many metres


def reference_line(road: Road, s: Values) -> tuple[Points, Values]:
    """Position and heading at each `s`, which must be sorted."""
    geometries = road.geometries
    if len(geometries) == 1:
        return along(geometries[0], s - geometries[0].s)
    position, heading = np.empty(len(s), complex), np.empty(len(s))
    bounds = [0, *s.searchsorted([geometry.s for geometry in geometries[1:]]).tolist(), len(s)]
    for geometry, first, last in zip(geometries, bounds, bounds[1:], strict=False):
        if last > first:
            position[first:last], heading[first:last] = along(geometry, s[first:last] - geometry.s)
    return position, heading


def pose_at(road: Road, s: float, t: float) -> tuple[complex, float, float]:
    """The position x + iy, the height of the road and the heading of its reference line at a place on a road."""
    along_road = np.array([min(max(s, 0.0), road.length)])
    (origin,), (heading,) = reference_line(road, along_road)
    return complex(origin + 1j * t * np.exp(1j * heading)), float(road.elevation(along_road)[0]), float(heading)


def along(geometry: Geometry, distance: Values) -> tuple[Points, Values]:
    """Position and heading at true arc lengths from the geometry's start. Beyond its ends it goes straight on."""
    origin, facing = complex(geometry.x, geometry.y), complex(math.cos(geometry.heading), math.sin(geometry.heading))
    if not any(geometry.shape):
        return origin + facing * distance, np.full(len(distance), geometry.heading)
    inside = np.minimum(np.maximum(distance, 0), geometry.length)
    local, turn = (_clothoid if geometry.kind == "clothoid" else _cubic)(geometry, inside)
    return origin + facing * (local + (distance - inside) * np.exp(1j * turn)), geometry.heading + turn


def cubic_lengths(shape: tuple[float, ...], about: float) -> tuple[Values, Values]:
    """Values of a cubic's parameter, and the arc length up to each. `about` is roughly its length."""
    knots = np.linspace(0, shape[8], min(max(math.ceil(about / _KNOT_SPACING), 32), 20_000) + 1)
    speed = np.abs(_cubic_tangent(shape, knots[:-1, None] + knots[1] * _NODES))
    return knots, np.concatenate([[0], np.cumsum(speed @ _WEIGHTS) * knots[1]])


def _clothoid(geometry: Geometry, distance: Values) -> tuple[Points, Values]:
    first, last = geometry.shape
    if first == last:
        turn = first * distance
        return distance * np.sinc(turn / (2 * np.pi)) * np.exp(0.5j * turn), turn

    # Quadrature, since Fresnel integrals lose all precision as the two curvatures come together.
    def turn_at(at: Values) -> Values:
        return at * (first + at * (last - first) / (2 * geometry.length))

    def integral(start: Values, span: Values) -> Points:
        return np.exp(1j * turn_at(start[:, None] + span[:, None] * _NODES)) @ _WEIGHTS * span

    count = math.ceil(max(abs(first), abs(last)) * geometry.length / _KNOT_TURN) + 1
    knots = np.linspace(0, geometry.length, count + 1)
    reached = np.concatenate([[0], np.cumsum(integral(knots[:-1], np.diff(knots)))])
    knot = knots.searchsorted(distance, "right") - 1
    return reached[knot] + integral(knots[knot], distance - knots[knot]), turn_at(distance)


def _cubic(geometry: Geometry, distance: Values) -> tuple[Points, Values]:
    knots, lengths = cubic_lengths(geometry.shape, geometry.length)
    # Stretched to the stated length, so that the curve ends where the next one begins.
    p = np.interp(distance * (lengths[-1] / geometry.length), lengths, knots)
    a, b, c, d = _cubic_factors(geometry.shape)
    nudge = knots[-1] * 1e-7  # the tangent may vanish at either end
    tangent = _cubic_tangent(geometry.shape, np.clip(p, nudge, knots[-1] - nudge))
    return a + p * (b + p * (c + p * d)), np.angle(tangent)


def _cubic_factors(shape: tuple[float, ...]) -> list[complex]:
    return [complex(u, v) for u, v in zip(shape[:4], shape[4:8], strict=True)]


def _cubic_tangent(shape: tuple[float, ...], p: Values) -> Points:
    _, b, c, d = _cubic_factors(shape)
    return np.asarray(b + p * (2 * c + p * (3 * d)), complex)


class CrossSection(NamedTuple):
    origin: Points  # on the reference line
    heading: Values  # of the reference line
    edges: Values  # (lanes + 1, n) t from left to right: the section's lane k lies between edges k and k + 1
    middles: Values  # (lanes, n) t of each lane's centre
    clamped: bool  # some width was below zero

    def centres(self) -> Points:
        """(lanes, n) the position of each lane's centre."""
        return self.origin + self.middles * (1j * np.exp(1j * self.heading))


class LaneCentres(NamedTuple):
    road: Road
    section: Section
    lane: Lane
    s: Values
    position: Points
    z: Values
    heading: Values  # as driven


def cross_section(road: Road, section: Section, s: Values) -> CrossSection:
    """The lanes of `section`, of every type, at each sorted `s`."""
    middle = sum(lane.id > 0 for lane in section.lanes)
    edges = np.empty((len(section.lanes) + 1, len(s)))
    edges[middle] = road.lane_offset(s)
    clamped = False
    for side, places in ((1, range(middle - 1, -1, -1)), (-1, range(middle, len(section.lanes)))):
        inner = edges[middle]
        for place in places:
            lane = section.lanes[place]
            if lane.width.rows or not lane.border.rows:
                width = lane.width(s)
            else:  # exporters disagree on the sign of a border on the right
                width = np.abs(lane.border(s)) - side * (inner - edges[middle])
            if (least := width.min()) < 0:
                clamped = clamped or least < -0.01
                width = np.maximum(width, 0)
            inner = edges[place + (side < 0)] = inner + side * width
    return CrossSection(*reference_line(road, s), edges, (edges[:-1] + edges[1:]) / 2, clamped)


def is_absurd(cut: CrossSection, s: Values, z: Values) -> bool:
    """Whether a section is implausibly wide, high or long. A jump or a wide swing could otherwise exhaust memory."""
    if np.abs(cut.edges).max() > _MAX_OFFSET or np.abs(z).max() > _MAX_HEIGHT:
        return True
    return bool(np.abs(np.diff(cut.centres())).sum(axis=1).max() > _MAX_STRETCH * (s[-1] - s[0]) + _MAX_DETOUR)


def driving_lane_centres(network: Network, step: float) -> Iterator[LaneCentres]:
    """Exact centres of each driving lane, every `step` metres of s from the start of its section."""
    for road in network.roads.values():
        for section in road.sections:
            lanes, span = section.driving_lanes(), section.length
            if not lanes or span <= 0:
                continue
            s = section.start + step * np.arange(max(math.ceil(span / step - 1e-9), 1))
            here = cross_section(road, section, s)
            ahead = cross_section(road, section, s + _DIFFERENCE)
            centres, turn = here.centres(), np.angle(np.exp(1j * (ahead.heading - here.heading)))
            for lane in lanes:
                place = section.lanes.index(lane)
                t, t_ahead = here.middles[place], ahead.middles[place]
                tangent = np.exp(1j * here.heading) * (np.abs(_DIFFERENCE - t * turn) + 1j * (t_ahead - t))
                heading = np.angle(tangent if lane.forward else 0 - tangent)  # due west is +pi
                yield LaneCentres(road, section, lane, s, centres[place], road.elevation(s), heading)
