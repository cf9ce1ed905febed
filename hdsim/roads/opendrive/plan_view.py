"""Reading the geometries that make up a road's reference line."""

from itertools import pairwise
from xml.etree.ElementTree import Element

import numpy as np

from hdsim.roads.opendrive.attributes import Flaw, number, word
from hdsim.roads.opendrive.model import Geometry
from hdsim.roads.opendrive.notes import REPAIRED, Notebook
from hdsim.roads.opendrive.reference_line import cubic_lengths

MAX_ROAD_LENGTH = 200_000.0  # m
MAX_TURN = 200.0  # rad in one geometry

_NO_LENGTH = 1e-6  # m
_ROUNDING = 1e-5  # m; a smaller mismatch of s is not worth a note


def read_plan_view(road: Element, place: str, notebook: Notebook) -> list[Geometry]:
    """Sorted by s. A road of no length keeps one geometry, which says where it is."""
    elements = [element for view in road.findall("planView") for element in view.findall("geometry")]
    if not elements:
        raise Flaw("it has no <geometry>")
    geometries = sorted((_geometry(element) for element in elements), key=lambda geometry: geometry.s)
    kept = [geometry for geometry in geometries if geometry.length > _NO_LENGTH]
    if len(kept) < len(geometries):
        notebook.add(REPAIRED, "Geometry of no length was dropped and its links kept", place)
    if any(abs(before.s + before.length - after.s) > _ROUNDING for before, after in pairwise(kept)):
        notebook.add(REPAIRED, "Values of s miss the summed lengths of the geometries, and were taken as given", place)
    return kept or geometries[:1]


def _geometry(element: Element) -> Geometry:
    s, x, y, heading, length = (number(element, name) for name in ("s", "x", "y", "hdg", "length"))
    if max(abs(s), s + length) > MAX_ROAD_LENGTH:
        raise Flaw(f"it reaches s={s + length:g}, past the limit of {MAX_ROAD_LENGTH:,.0f} m")
    if length <= _NO_LENGTH:
        return Geometry(s, x, y, heading, 0.0, "clothoid", (0.0, 0.0))
    for curve in element:
        if curve.tag in ("line", "arc", "spiral"):
            return Geometry(s, x, y, heading, length, "clothoid", _curvatures(curve, length))
        if curve.tag in ("poly3", "paramPoly3"):
            return Geometry(s, x, y, heading, length, "cubic", _cubic(curve, length))
    raise Flaw(f"the <geometry> at s={s:g} is of no known kind")


def _curvatures(curve: Element, length: float) -> tuple[float, float]:
    if curve.tag == "line":
        return 0.0, 0.0
    first, last = (
        number(curve, name) for name in (("curvature",) * 2 if curve.tag == "arc" else ("curvStart", "curvEnd"))
    )
    sharpest = max(first, last, key=abs)
    if abs(sharpest) * length > MAX_TURN:
        raise Flaw(f"its <{curve.tag}> keeps a curvature of up to {sharpest:g} for {length:g} m")
    return first, last


def _cubic(curve: Element, length: float) -> tuple[float, ...]:
    if curve.tag == "poly3":
        factors = (0.0, 1.0, 0.0, 0.0, *(number(curve, name, 0.0) for name in "abcd"))
        knots, lengths = cubic_lengths((*factors, length), length)
        return (*factors, float(np.interp(length, lengths, knots)))
    factors = tuple(number(curve, name + axis, 0.0) for axis in "UV" for name in "abcd")

    def misfit(last: float) -> float:
        return abs(cubic_lengths((*factors, last), 0.0)[1][-1] - length)

    last = {"arclength": length, "normalized": 1.0}.get(word(curve, "pRange")) or min(1.0, length, key=misfit)
    if misfit(last) > max(length / 2, 1.0):
        raise Flaw(f"its <paramPoly3> is far from the stated length of {length:g} m")
    return (*factors, last)
