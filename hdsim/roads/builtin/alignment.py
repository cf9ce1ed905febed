"""Horizontal alignment of generated roads: straights, arcs, and clothoid spirals between them."""

import cmath
import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

_NEGLIGIBLE = 1e-6  # m or rad
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)


class Pose(NamedTuple):
    at: complex  # x + iy
    heading: float

    def moved(self, ahead: float = 0.0, left: float = 0.0) -> "Pose":
        return Pose(self.at + complex(ahead, left) * cmath.rect(1, self.heading), self.heading)

    def reversed(self) -> "Pose":
        return Pose(self.at, self.heading + math.pi)


class Piece(NamedTuple):
    """A stretch whose curvature (1/m, left positive) changes evenly."""

    length: float
    curvature: float = 0.0
    end_curvature: float = 0.0

    def end(self, start: Pose) -> Pose:
        turn = self.length * (self.curvature + self.end_curvature) / 2
        return Pose(start.at + _chord(*self) * cmath.rect(1, start.heading), start.heading + turn)


@lru_cache(maxsize=1024)
def _chord(length: float, curvature: float, end_curvature: float) -> complex:
    """Where a piece ends if it starts along +x from the origin."""
    if curvature == end_curvature == 0:
        return complex(length)
    share = (_NODES + 1) / 2
    turned = length * share * (curvature + (end_curvature - curvature) * share / 2)
    return complex(_WEIGHTS @ np.exp(1j * turned)) * length / 2


class Alignment:
    def __init__(self, start: Pose, pieces: Iterable[Piece]) -> None:
        self.pieces = [piece for piece in pieces if abs(piece.length) > _NEGLIGIBLE]
        if any(piece.length < 0 for piece in self.pieces):
            raise ValueError(f"The bends of the road from {start.at} do not fit between its ends.")
        self.length = sum(piece.length for piece in self.pieces)
        self.poses = [start]  # at the start of each piece, and at the end of the last
        for piece in self.pieces:
            self.poses.append(piece.end(self.poses[-1]))


def wrapped(angle: float) -> float:
    return math.remainder(angle, math.tau)


def arc(radius: float, turn: float) -> Piece:
    curvature = math.copysign(1 / radius, turn)
    return Piece(abs(turn) * radius, curvature, curvature)


def bend(radius: float, turn: float, spiral: float) -> list[Piece]:
    """An arc between two spirals of length `spiral`, which together turn by `turn`."""
    middle = arc(radius, turn)
    return [
        Piece(spiral, 0.0, middle.curvature),
        middle._replace(length=middle.length - spiral),
        Piece(spiral, middle.curvature, 0.0),
    ]


def ending_at(end: Pose, pieces: Sequence[Piece]) -> Alignment:
    backwards = [Piece(piece.length, -piece.end_curvature, -piece.curvature) for piece in reversed(pieces)]
    return Alignment(Alignment(end.reversed(), backwards).poses[-1].reversed(), pieces)


def joining(start: Pose, end: Pose, lead_in: float = 0.0, lead_out: float = 0.0) -> Alignment:
    """Join two poses with the widest tangent arc that leaves straights of at least `lead_in` and `lead_out` metres."""
    turn = wrapped(end.heading - start.heading)
    offset = (end.at - start.at) / cmath.rect(1, start.heading)
    if abs(turn) < _NEGLIGIBLE:
        if abs(offset.imag) > 1e-3:
            raise ValueError(f"The lanes at {start.at} and {end.at} are parallel but not in line.")
        return Alignment(start, [Piece(offset.real)])
    after_corner = offset.imag / math.sin(turn)
    before_corner = offset.real - after_corner * math.cos(turn)
    tangent = min(before_corner - lead_in, after_corner - lead_out)
    curve = arc(tangent / math.tan(abs(turn) / 2), turn)
    return Alignment(start, [Piece(before_corner - tangent), curve, Piece(after_corner - tangent)])


def along(corners: Sequence[complex], radius: float, spiral: float) -> Alignment:
    """A polyline with a `bend` at each inner corner."""
    legs = [after - before for before, after in pairwise(corners)]
    pieces, used = [], 0.0
    for leg, next_leg in pairwise(legs):
        turn = cmath.phase(next_leg / leg)
        curve = bend(radius, turn, spiral)
        tangent = abs(Alignment(Pose(0j, 0.0), curve).poses[-1].at) / (2 * math.cos(turn / 2))
        pieces += [Piece(abs(leg) - used - tangent), *curve]
        used = tangent
    return Alignment(Pose(corners[0], cmath.phase(legs[0])), [*pieces, Piece(abs(legs[-1]) - used)])
