"""Evaluates a road's reference line: positions and headings on lines, arcs, clothoids and cubics."""

import math

import numpy as np
import numpy.typing as npt

from hdsim.roads.opendrive.model import Geometry, Road, Values

Points = npt.NDArray[np.complex128]  # x + iy

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2  # for the unit interval
_KNOT_TURN = 0.25  # rad that a clothoid may turn between knots of its integral
_KNOT_SPACING = 0.25  # m between knots of a cubic's table of arc lengths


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
