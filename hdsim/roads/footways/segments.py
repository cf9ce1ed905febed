"""Intersections of line segments, vectorised. Positions are complex numbers."""

from typing import NamedTuple

import numpy as np
import shapely

from hdsim.jit import Floats, Table
from hdsim.roads.opendrive.reference_line import Points

SAME_LEVEL = 2.5  # m


class Segments(NamedTuple):
    start: Points
    end: Points
    z: Floats


class Intersections(NamedTuple):
    """Sorted by `one`, and then along it. A share runs from 0 at a segment's start to 1 at its end."""

    one: Table
    other: Table
    share: Floats
    other_share: Floats


def positions(rows: Table) -> Points:
    return rows["x"] + 1j * rows["y"]


def directions(rows: Table) -> Points:
    return rows["cos"].astype(complex) + 1j * rows["sin"]


def _lines(segments: Segments) -> Table:
    ends = np.column_stack([segments.start, segments.end])
    return shapely.linestrings(np.stack([ends.real, ends.imag], axis=-1))


def intersections(ones: Segments, others: Segments) -> Intersections:
    one, other = shapely.STRtree(_lines(others)).query(_lines(ones))
    span, other_span = (ones.end - ones.start)[one], (others.end - others.start)[other]
    apart = others.start[other] - ones.start[one]
    with np.errstate(divide="ignore", invalid="ignore"):
        share, other_share = ((apart.conj() * way).imag / (span.conj() * other_span).imag for way in (other_span, span))
    met = (share >= 0) & (share <= 1) & (other_share >= -1e-6) & (other_share <= 1 + 1e-6)
    met &= np.abs(ones.z[one] - others.z[other]) < SAME_LEVEL
    order = np.flatnonzero(met)[np.lexsort((share[met], one[met]))]
    return Intersections(one[order], other[order], share[order], other_share[order])
