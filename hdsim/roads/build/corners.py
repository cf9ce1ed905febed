"""Smooths junction turns that no car can steer round. CARLA's Town05 has some with a radius below 2 m."""

import cmath
import math
from collections.abc import Container

import numpy as np

from hdsim.roads.build.lane_draft import HEADING, OPEN_LEFT, OPEN_RIGHT, LaneDraft, X, Y
from hdsim.roads.opendrive.model import Values
from hdsim.roads.opendrive.notes import REPAIRED, Notebook

TIGHTEST_RADIUS = 4.0  # m
EASED_RADIUS = 4.6  # m

_WINDOW = 2.0  # m over which a bend is measured
_LEAD = 4.5  # m of connector wanted on each side of a corner
_MOST_LEAD = 8.0  # m
_LEAST_ARM = 10.0  # m that an arm keeps


def ease_corners(drafts: list[LaneDraft], fixed: Container[LaneDraft], notebook: Notebook) -> None:
    """Where a corner is at the very edge of its junction, the junction grows into the arm, unless that is `fixed`."""
    tight = [draft for draft in drafts if draft.junction is not None and _sharpest(draft)[0] > 1 / TIGHTEST_RADIUS]
    for connector in tight:
        for entry, arms in ((True, connector.previous), (False, connector.next)):
            corner = _sharpest(connector)[1]
            wanted = _LEAD - (corner if entry else connector.distances()[-1] - corner)
            if wanted > 0 and arms and not any(lane in fixed for lane in arms[0].bundle):
                _take_from_arm(arms[0].bundle, entry, wanted)
    for connector in tight:
        if _round_off(connector):
            finding = f"A turn with a radius below {TIGHTEST_RADIUS:g} m was eased so that cars can steer round it"
            notebook.add(REPAIRED, finding, f"junction {connector.junction}")


def _sharpest(draft: LaneDraft) -> tuple[float, float]:
    """The greatest curvature, and the distance to the middle of that bend."""
    turns = np.abs((draft.samples[1:, HEADING] - draft.samples[:-1, HEADING] + np.pi) % math.tau - np.pi)
    if turns.sum() < _WINDOW / TIGHTEST_RADIUS:
        return 0.0, 0.0
    s, turned = draft.distances(), np.concatenate([[0], np.cumsum(turns)])
    curvature = (np.interp(s + _WINDOW / 2, s, turned) - np.interp(s - _WINDOW / 2, s, turned)) / _WINDOW
    bend = (curvature > 0.7 * curvature.max()) & (np.abs(s - s[curvature.argmax()]) < _LEAD)
    return curvature.max(), (s[bend][0] + s[bend][-1]) / 2


def _take_from_arm(arm: list[LaneDraft], entry: bool, length: float) -> None:
    """Move the last `length` metres of an entry, or the first of an exit, to the connectors that join it."""
    way = 1 if entry else -1  # samples are handled in the order that runs towards the junction
    joined = [(lane, connector) for lane in arm for connector in (lane.next if entry else lane.previous)]
    simple = all(c.junction is not None and len(c.previous if entry else c.next) == 1 for _, c in joined)
    s = arm[0].distances()
    if not simple or arm[0].junction is not None or s[-1] < length + _LEAST_ARM:
        return
    cut = int(np.flatnonzero((s[-1] - s if entry else s[::-1]) >= length)[-1])
    for lane, connector in joined:
        connector.samples = np.concatenate([lane.samples[::way][cut:], connector.samples[::way]])[::way]
        connector.samples[:, [OPEN_LEFT, OPEN_RIGHT]] = 0
    for lane in arm:
        lane.samples = lane.samples[::way][: cut + 1][::way]


def _round_off(connector: LaneDraft) -> bool:
    """Replace the corner with the shortest curve that is gentle enough, or else with the gentlest."""
    samples, s = connector.samples, connector.distances()
    least, corner = _sharpest(connector)
    best = None
    for lead in np.arange(_WINDOW, _MOST_LEAD, 0.25):
        first, last = np.minimum(s.searchsorted([corner - lead, corner + lead]), len(s) - 1)
        shares = (s[first : last + 1] - s[first]) / (s[last] - s[first] + 1e-9)
        curvature, curve = _arc(samples[first], samples[last], shares)
        if curvature < least:
            least, best = curvature, (slice(first, last + 1), curve)
        if least <= 1 / EASED_RADIUS:
            break
    if best:
        samples[best[0], [X, Y, HEADING]] = best[1]
    return best is not None


def _arc(start: Values, end: Values, t: Values) -> tuple[float, Values]:
    """A nearly circular Bézier curve between two samples: its greatest curvature, and x, y, heading at `t`."""
    chord = complex(end[X] - start[X], end[Y] - start[Y])
    leaving, arriving = cmath.exp(1j * start[HEADING]), cmath.exp(1j * end[HEADING])
    handle = abs(chord) / (3 * math.cos(cmath.phase(arriving / leaving) / 4) ** 2)
    b = 3 * handle * leaving
    c = 3 * (chord - handle * arriving) - 2 * b
    d = chord - b - c
    position, tangent = t * (b + t * (c + t * d)), b + t * (2 * c + 3 * t * d)
    curvature = np.abs((tangent.conj() * (2 * c + 6 * t * d)).imag) / np.maximum(np.abs(tangent), 1e-9) ** 3
    curve = np.column_stack([start[X] + position.real, start[Y] + position.imag, np.angle(tangent)])
    return (curvature.max() if len(t) > 2 else math.inf), curve
