"""Makes lanes drivable: rounds off kinks and tight corners, and drops turns that no car can steer round."""

import cmath
import math
from collections.abc import Container
from typing import NamedTuple

import numpy as np
from scipy.ndimage import find_objects, label

from hdsim.jit import Floats, Table
from hdsim.roads.build.centre_lines import forward_samples
from hdsim.roads.build.lane_draft import HEADING, OPEN_LEFT, OPEN_RIGHT, ROOM_LEFT, ROOM_RIGHT, LaneDraft, X, Y, Z
from hdsim.roads.opendrive.notes import IGNORED, REPAIRED, Notebook
from hdsim.roads.tables import TIGHTEST_RADIUS

EASED_RADIUS = 4.6  # m, the radius that a corner which is too tight is widened to
MOST_OVERRUN = 0.6  # m by which a car at full lock may run wide of a turn that is kept
MOST_SHIFT = 1.5  # m by which an arc may move a centre line

_STEP = 0.5  # m between the points of a course
_CONTEXT = 8  # points of the linked lanes at each end of a course
_WINDOW = 4  # steps over which a bend is measured
_KINK, _KINK_AT_A_JOINT = 0.12, 0.04  # rad that are too abrupt. Within a lane, drivers round off small kinks themselves
_ABRUPT = 0.6  # share of the turn at a place that the turn on either side of it must fail to explain
_KINK_SHIFT = 0.3  # m by which the arc that replaces a kink cuts it
_MOST_LEAD = 16  # points on each side of a corner that its arc may replace
_LEAD = 4.5  # m of connector wanted on each side of a corner
_LEAST_ARM = 10.0  # m that must remain of a junction's arm after connectors take part of it
_LONGEST_TURN = 40  # steps within which a turn is compared with a car's turning circle


class _Course(NamedTuple):
    """A centre line at even steps, continued at each end along the lane that it is linked to."""

    points: Table  # complex
    own: slice  # the lane's own points, both ends included
    step: float  # m

    def headings(self) -> Floats:
        return np.unwrap(np.angle(np.diff(self.points)))


def ease_corners(
    bundles: list[list[LaneDraft]], fixed: Container[LaneDraft], notebook: Notebook
) -> list[list[LaneDraft]]:
    """The bundles that are kept. A corner at a junction's edge takes room from the arm, unless that is `fixed`."""
    dropped = {draft for draft, *_ in bundles if draft.junction is not None and _is_narrow_u_turn(draft)}
    rough = [draft for bundle in bundles for draft in bundle if draft not in dropped and _may_be_rough(draft)]
    rough = [draft for draft in rough if _corners(_course(draft)).any()]
    for draft in dropped:
        draft.detach()
    for connector in (draft for draft in rough if draft.junction is not None):
        _make_room(connector, fixed)
    for draft in rough:
        place = f"junction {draft.junction}" if draft.junction is not None else f"road {draft.pieces[0].road.id}"
        if _round_off(draft):
            finding = f"A kink, or a bend with a radius below {TIGHTEST_RADIUS:g} m, was eased for cars to steer round"
            notebook.add(REPAIRED, finding, place)
        if draft.junction is not None and _overrun(_course(draft)) > MOST_OVERRUN:
            dropped.add(draft)
    for draft, *_ in bundles:
        if draft in dropped:
            draft.detach()
            finding = "A turn that is too tight for a car, such as a U-turn into the next lane, is not driven"
            notebook.add(IGNORED, finding, f"junction {draft.junction}")
    return [bundle for bundle in bundles if bundle[0] not in dropped]


def _places(draft: LaneDraft) -> Table:
    return draft.samples[:, X] + 1j * draft.samples[:, Y]


def _is_narrow_u_turn(connector: LaneDraft) -> bool:
    """Whether it turns back within less than a car's turning circle, and has no loop that makes up for that."""
    before, after = _neighbours(connector)
    first = before.samples[-1] if before else connector.samples[0]
    last = after.samples[0] if after else connector.samples[-1]
    if math.cos(last[HEADING] - first[HEADING]) > -0.95:
        return False
    across = (_places(connector) * np.exp(-1j * first[HEADING])).imag
    return bool(np.ptp(across) < 2 * TIGHTEST_RADIUS - 2 * MOST_OVERRUN)


def _neighbours(draft: LaneDraft) -> tuple[LaneDraft | None, LaneDraft | None]:
    """The lanes that it has to line up with. Connectors, and the branches of a fork or merge, yield to the others."""
    inside = draft.junction is not None
    before, after = (
        links[0] if links and (inside or (len(links) == 1 and links[0].junction is None)) else None
        for links in (draft.previous, draft.next)
    )
    return before, after


def _may_be_rough(draft: LaneDraft) -> bool:
    """A quick test that most lanes fail, so that their courses need not be laid out."""
    before, after = _neighbours(draft)
    parts = [before.samples[-2:-1] if before else None, draft.samples, after.samples[1:2] if after else None]
    samples = np.concatenate([part[:, :Z] for part in parts if part is not None])
    chords = np.diff(samples[:, X] + 1j * samples[:, Y])
    chords = chords[np.abs(chords) > 0.02]
    return bool(np.abs(np.angle(chords[1:] * chords[:-1].conj())).max(initial=0.0) > 0.75 * _KINK_AT_A_JOINT)


def _line(draft: LaneDraft, s: Floats) -> Table:
    kept, distances = forward_samples(draft)
    return np.interp(s, distances, _places(draft)[kept])


def _length(draft: LaneDraft) -> float:
    return float(forward_samples(draft)[1][-1])


def _course(draft: LaneDraft) -> _Course:
    length = _length(draft)
    count = max(round(length / _STEP), 1)
    step = max(length / count, 0.1)
    points, reach = _line(draft, np.linspace(0.0, length, count + 1)), step * np.arange(1, _CONTEXT + 1)
    ends = []
    for other, end, way in zip(_neighbours(draft), (0, -1), (-1, 1), strict=True):
        if other and (room := _length(other)) > step:
            near = np.minimum(reach, room)
            beyond = _line(other, near if way > 0 else room - near)
            ends.append(beyond + (reach - near) * np.exp(1j * np.angle(beyond[-1] - points[end])))
        else:  # straight on
            chord = points[end] - points[end - way]
            heading = np.angle(chord * way) if length > 2 * _STEP else draft.samples[end, HEADING]
            ends.append(points[end] + way * reach * np.exp(1j * heading))
    return _Course(np.concatenate([ends[0][::-1], points, ends[1]]), slice(_CONTEXT, _CONTEXT + count + 1), step)


def _corners(course: _Course) -> Floats:
    """For each point, the rad by which the course turns round it too tightly or too abruptly, or else 0."""
    heading = np.pad(course.headings(), 2 * _WINDOW, "edge")
    turn = heading[_WINDOW:] - heading[:-_WINDOW]
    before, here, after = (turn[shift:][: len(course.points)] for shift in _WINDOW // 2 + _WINDOW * np.arange(3) - 1)
    kink = np.abs(here - np.clip(here, np.minimum(before, after), np.maximum(before, after)))
    place = np.arange(len(kink))
    inside = np.minimum(place - course.own.start, course.own.stop - 1 - place)
    abrupt = kink > np.maximum(np.where(inside == 0, _KINK_AT_A_JOINT, _KINK), _ABRUPT * np.abs(here))
    rough = abrupt | (np.abs(here) > _WINDOW * course.step / TIGHTEST_RADIUS)
    return np.where(rough & (inside >= 0), np.maximum(np.abs(here), kink), 0.0)


def _make_room(connector: LaneDraft, fixed: Container[LaneDraft]) -> None:
    course = _course(connector)
    corners = _corners(course)[course.own]
    at = np.flatnonzero(corners > 0.7 * corners.max()) * course.step
    if not len(at):
        return
    middle, length = (at[0] + at[-1]) / 2, _length(connector)
    first, last = (middle, middle) if at[-1] - at[0] < _LEAD else (at[0], at[-1])
    for entry, arms, room in ((True, connector.previous, first), (False, connector.next, length - last)):
        if room < _LEAD - _STEP and arms and not any(lane in fixed for lane in arms[0].bundle):
            _take_from_arm(arms[0].bundle, entry, _LEAD - room)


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


def _round_off(draft: LaneDraft) -> bool:
    """Replace each corner with an arc, the sharpest first. False if none could be made gentler."""
    course = _course(draft)
    corners, points = _corners(course), course.points.copy()
    runs = [np.arange(run.start, run.stop) for (run,) in find_objects(label(corners)[0])]
    for run in sorted(runs, key=lambda run: -corners[run].max()):
        is_tight = corners[run].max() > _WINDOW * course.step / TIGHTEST_RADIUS
        _fit_arc(course, points, int(run.mean()), 0.0 if is_tight else _KINK_SHIFT)
    if changed := bool((points != course.points).any()):
        _adopt(draft, course, points)
    return changed


def _fit_arc(course: _Course, points: Table, corner: int, least_shift: float) -> None:
    """Put into `points` the shortest arc that is gentle enough and cuts the corner by so many m, else the gentlest."""
    chords, own = np.diff(points), course.own
    tangents = np.gradient(points)
    tangents[own.start], tangents[own.stop - 1] = chords[own.start - 1], chords[own.stop - 1]
    bends = np.abs(np.angle(chords[1:] * chords[:-1].conj()) / chords[1:])
    least, best = bends[max(corner - _WINDOW, own.start) - 1 : min(corner + _WINDOW, own.stop - 1)].max(), None
    for lead in range(_WINDOW, _MOST_LEAD + 1):
        first, last = max(corner - lead, own.start), min(corner + lead, own.stop - 1)
        curvature, arc = _arc(points[first], tangents[first], points[last], tangents[last], last - first + 1)
        shift = np.abs(((arc - course.points[first : last + 1]) * np.exp(-1j * np.angle(np.gradient(arc)))).imag).max()
        if shift > MOST_SHIFT:
            break
        if curvature < least:
            least, best = curvature, (slice(first, last + 1), arc)
        if least <= 1 / EASED_RADIUS and shift >= least_shift:
            break
    if best:
        points[best[0]] = best[1]


def _arc(start: complex, leaving: complex, end: complex, arriving: complex, count: int) -> tuple[float, Table]:
    """A nearly circular Bézier curve between two points and directions: its greatest curvature, and `count` points."""
    chord, t = end - start, np.linspace(0.0, 1.0, count)
    handle = abs(chord) / (3 * math.cos(cmath.phase(arriving / leaving) / 4) ** 2)
    b = 3 * handle * leaving / abs(leaving)
    c = 3 * (chord - handle * arriving / abs(arriving)) - 2 * b
    d = chord - b - c
    tangent = b + t * (2 * c + 3 * t * d)
    curvature = np.abs((tangent.conj() * (2 * c + 6 * t * d)).imag) / np.maximum(np.abs(tangent), 1e-9) ** 3
    return (curvature.max() if count > 2 else math.inf), start + t * (b + t * (c + t * d))


def _adopt(draft: LaneDraft, course: _Course, points: Table) -> None:
    """Give a lane these points in place of its course's own."""
    kept, distances = forward_samples(draft)
    old, s = draft.samples[kept], np.linspace(0.0, distances[-1], course.own.stop - course.own.start)
    samples = old[np.rint(np.interp(s, distances, np.arange(len(old)))).astype(int)]
    heading = np.angle(np.gradient(points))[course.own]
    leftward = ((points - course.points)[course.own] * np.exp(-1j * heading)).imag
    samples[:, X], samples[:, Y], samples[:, HEADING] = points[course.own].real, points[course.own].imag, heading
    samples[:, Z] = np.interp(s, distances, old[:, Z])
    for side, sign in ((ROOM_LEFT, -1), (ROOM_RIGHT, 1)):
        samples[:, side] = samples[:, side] + sign * leftward
    draft.samples = samples


def _overrun(course: _Course) -> float:
    """About how many m a car at full lock runs wide, in the stretch that is worst for it."""
    heading, worst = course.headings(), 0.0
    for steps in range(1, min(_LONGEST_TURN, len(heading))):
        turn = np.minimum(np.abs(heading[steps:] - heading[:-steps]), math.pi) + 1e-9
        worst = max(worst, ((TIGHTEST_RADIUS - steps * course.step / turn) * (1 - np.cos(turn))).max())
    return worst
