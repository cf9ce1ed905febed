"""Lane centre lines: closes their gaps, and resamples them evenly with curvature and speeds."""

import math
from collections import defaultdict

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hdsim.jit import Floats, Table, table
from hdsim.roads.build import lane_draft as column
from hdsim.roads.build.lane_draft import HEADING, PIECE, LaneDraft, X, Y, Z
from hdsim.roads.tables import POINT, REFERENCE_CORNERING, REFERENCE_SLOWING, directions, positions, ragged_range

TOP_SPEED = 70.0  # m/s, the `bend_speed` of a straight

_FADE = 25.0  # m of lane over which a sideways jump of 1 m is smoothed out; it grows as the jump's square root
_KINK_SPREAD = 8  # points on each side over which the turn at a kink is spread
_WINDING = 0.25  # 1/(m·s), the change of curvature that a van's steering keeps up with
_JOINT_SWERVE = 0.7  # m/s sideways at which a kink between two lanes may be met, so as to run wide by only 0.25 m
_CRAWL = 2.0  # m/s, the least that either calls for
_LEAST_LENGTH = 0.01  # m
_LEAST_ADVANCE = 1e-4  # m from one sample to the next

_INTERPOLATED = {"x": X, "y": Y, "z": Z, "room_left": column.ROOM_LEFT, "room_right": column.ROOM_RIGHT}
_STEPPED = {
    "limit": column.LIMIT,
    "may_go_left": column.OPEN_LEFT,
    "may_go_right": column.OPEN_RIGHT,
    "solid_left": column.SOLID_LEFT,
    "solid_right": column.SOLID_RIGHT,
}


def close_gaps(drafts: list[LaneDraft]) -> None:
    """Bend lanes so that their pieces join, and so that each ends where its successors start."""
    for draft in drafts:
        _close_inner_gaps(draft)
    for joint in _joints(drafts):
        # Connectors bend to meet lanes outside junctions, and short lanes bend to meet long ones.
        weights = [len(draft.samples) * (1.0 if draft.junction is None else 1e-6) for draft, _ in joint]
        places = [complex(draft.samples[end, X], draft.samples[end, Y]) for draft, end in joint]
        pull = sum(weight * (place - places[0]) for weight, place in zip(weights, places, strict=True))
        meeting = places[0] + pull / sum(weights)
        for (draft, end), place in zip(joint, places, strict=True):
            if abs(meeting - place) > 1e-3:
                distances = draft.distances()
                reach = max(min(_FADE * math.sqrt(abs(meeting - place)), distances[-1]), 1e-9)
                _shift(draft, (meeting - place) * _fade(np.abs(distances - distances[end]) / reach))


def lay_points(drafts: list[LaneDraft], lanes: Table) -> tuple[Table, Table]:
    """The POINT rows, and the (n, 2) pitch at each (see `LaneGraph`). Completes `lanes`, and frees the samples."""
    tracks = [forward_samples(draft) for draft in drafts]
    lanes["length"] = [max(distances[-1], _LEAST_LENGTH) for _, distances in tracks]
    lanes["point_count"] = np.ceil(lanes["length"]) + 1
    lanes["step"] = lanes["length"] / (lanes["point_count"] - 1)
    lanes["per_metre"] = 1.0 / lanes["step"]
    lanes["first_point"] = np.cumsum(lanes["point_count"]) - lanes["point_count"]
    points = table(int(lanes["point_count"].sum()), POINT)
    pitch = np.empty((len(points), 2), np.float32)
    for batch in batches(lanes["point_count"], 100_000):
        first = lanes["first_point"][batch.start]
        rows = slice(first, first + lanes["point_count"][batch].sum())
        points["lane"][rows] = np.repeat(np.arange(batch.start, batch.stop), lanes["point_count"][batch])
        samples = _resample(drafts[batch], tracks[batch], lanes[batch], points[rows])
        pitch[rows] = samples[:, [column.PITCH_LEFT, column.PITCH_RIGHT]]
        _derive_curvature(points[rows], lanes[batch], samples[:, HEADING])
        for draft in drafts[batch]:
            draft.release()
    return points, pitch


def slow_at_joints(lanes: Table, points: Table, links: list[list[int]]) -> None:
    """Lower `bend_speed` at the start of each lane that meets a predecessor at an angle. `links` are those."""
    after, before = np.array([(lane, each) for lane, found in enumerate(links) for each in found], int).reshape(-1, 2).T
    ends, starts = (
        points[(lanes["first_point"] + lanes["point_count"] - 1)[before]],
        points[lanes["first_point"][after]],
    )
    speeds = np.maximum(_JOINT_SWERVE / (np.abs(np.angle(directions(starts) / directions(ends))) + 1e-9), _CRAWL)
    slow = speeds < np.minimum(starts["bend_speed"], starts["limit"])
    for lane, speed in zip(lanes[after[slow]], speeds[slow], strict=True):
        first = points["bend_speed"][lane["first_point"] :][: min(lane["point_count"], round(2 + 1.2 * speed))]
        np.minimum(first, speed, out=first)


def batches(sizes: Table, limit: int) -> list[slice]:
    """Runs of consecutive items whose sizes sum to about `limit`, which bounds the memory of a vectorised step."""
    number = (np.cumsum(sizes, dtype=np.int64) - sizes) // limit
    starts = np.flatnonzero(np.diff(number, prepend=-1)).tolist()
    return [slice(first, last) for first, last in zip(starts, [*starts[1:], len(sizes)], strict=False)]


def _joints(drafts: list[LaneDraft]) -> list[list[tuple[LaneDraft, int]]]:
    """Groups of lane ends that are linked. An end is a lane and its first (0) or last (-1) sample."""
    numbers: dict[tuple[LaneDraft, int], int] = {}
    ends = (end for draft in drafts for after in draft.next for end in ((draft, -1), (after, 0)))
    linked = np.array([numbers.setdefault(end, len(numbers)) for end in ends], np.int32)
    if not numbers:
        return []
    links = coo_array((np.ones(len(linked) // 2), (linked[::2], linked[1::2])), (len(numbers),) * 2)
    joints = defaultdict(list)
    for end, joint in zip(numbers, connected_components(links, directed=False)[1].tolist(), strict=True):
        joints[joint].append(end)
    return list(joints.values())


def _fade(fraction: Floats) -> Floats:
    return (1 + np.cos(np.pi * np.minimum(fraction, 1))) / 2


def _shift(draft: LaneDraft, offsets: Table) -> None:
    draft.samples[:, X] += offsets.real
    draft.samples[:, Y] += offsets.imag


def _close_inner_gaps(draft: LaneDraft) -> None:
    samples = draft.samples
    for last in np.flatnonzero(samples[1:, PIECE] != samples[:-1, PIECE]) if len(draft.pieces) > 1 else ():
        normal = 1j * np.exp(1j * samples[last, HEADING])
        gap = (complex(*(samples[last + 1, :Z] - samples[last, :Z])) / normal).real
        if abs(gap) > 2e-3:
            distances = draft.distances()
            distances[last + 1 :] -= distances[last + 1] - distances[last]
            reach = _FADE * math.sqrt(abs(gap)) / 2
            before, after = min(reach, distances[last]) + 1e-9, min(reach, distances[-1] - distances[last]) + 1e-9
            step = 1 - _fade(np.maximum(distances - distances[last] + before, 0) / (before + after))
            _shift(draft, gap * normal * (step - (np.arange(len(samples)) > last)))


def forward_samples(draft: LaneDraft) -> tuple[Table, Floats]:
    """The samples that move forward, and the distance to each. Inside a tight bend a lane may fold back on itself."""
    samples = draft.samples
    position = samples[:, X] + 1j * samples[:, Y]
    steps = position[1:] - position[:-1]
    progress = (steps * np.exp(-1j * samples[1:, HEADING])).real
    if progress.min() > 2 * _LEAST_ADVANCE:
        return slice(None), np.concatenate([[0.0], (np.abs(steps) + 1e-9).cumsum()])
    advance = progress.cumsum()
    ahead = advance[1:] > np.maximum.accumulate(np.maximum(advance[:-1], 0)) + _LEAST_ADVANCE
    kept = np.flatnonzero(np.concatenate([[True, advance[0] > 0], ahead]))
    if len(kept) == 1:
        kept = np.array([0, 0])
    kept[-1] = len(samples) - 1
    return kept, np.concatenate([[0.0], (np.abs(np.diff(position[kept])) + 1e-9).cumsum()])


def _resample(drafts: list[LaneDraft], tracks: list[tuple[Table, Floats]], lanes: Table, points: Table) -> Floats:
    """Fill in what comes straight from the samples, and return the sample nearest to each point."""
    samples = np.concatenate([draft.samples[kept] for draft, (kept, _) in zip(drafts, tracks, strict=True)])
    spans = np.array([distances[-1] for _, distances in tracks])
    origins = np.cumsum(spans + 1) - (spans + 1)
    known = np.concatenate([distances + origin for (_, distances), origin in zip(tracks, origins, strict=True)])
    counts = lanes["point_count"]
    wanted = np.repeat(origins, counts) + ragged_range(counts) * np.repeat(spans / (counts - 1), counts)
    for field, source in _INTERPOLATED.items():
        points[field] = np.interp(wanted, known, samples[:, source])
    points["half_width"] = np.interp(wanted, known, samples[:, column.WIDTH]) / 2
    for side in ("room_left", "room_right"):  # a lane that was moved takes its own width along
        points[side] = np.maximum(points[side], points["half_width"])
    nearest = samples[np.rint(np.interp(wanted, known, np.arange(len(known)))).astype(int)]
    for field, source in _STEPPED.items():
        points[field] = nearest[:, source]
    return nearest


def _derive_curvature(points: Table, lanes: Table, road_heading: Floats) -> None:
    """Fill in headings, curvature and speeds. No smoothing window reaches past the ends of a lane."""
    counts = lanes["point_count"]
    place, count, step = ragged_range(counts), np.repeat(counts, counts), np.repeat(lanes["step"], counts)
    index = np.arange(len(points))
    first, last = index - place, index - place + count - 1

    def inner(offset: int) -> Table:
        return np.minimum(np.maximum(index + offset, first + 1), last - 1)

    def average(values: Floats, radius: int) -> Floats:
        total = np.concatenate([[0.0], np.cumsum(values)])
        low, high = np.maximum(index - radius, first), np.minimum(index + radius, last) + 1
        return (total[high] - total[low]) / (high - low)

    position, middle = positions(points), inner(0)
    behind, ahead = position[middle] - position[np.maximum(middle - 1, first)], position[middle + 1] - position[middle]
    raw = np.where(count > 2, np.angle(ahead * behind.conj()) / step, 0.0)
    steady = np.sort([raw[inner(offset)] for offset in range(-3, 4)], axis=0)[3]
    curvature = average(steady, 1) + average(raw - steady, _KINK_SPREAD)
    heading = np.angle(ahead + behind) + np.where(count > 2, (index - middle) * step * raw, 0.0)
    heading = np.where(step < 0.3, road_heading, heading)
    points["cos"], points["sin"], points["curvature"] = np.cos(heading), np.sin(heading), curvature

    # Backward pass for braking. Lanes are spaced so far apart on this axis that none affects the one before it.
    credit = 2 * REFERENCE_SLOWING * np.cumsum(np.where(place == 0, TOP_SPEED**2, step))

    def reachable(speeds: Floats) -> Floats:
        return np.sqrt(np.minimum.accumulate((np.minimum(speeds, TOP_SPEED) ** 2 + credit)[::-1])[::-1] - credit)

    winding = np.abs(curvature[np.minimum(index + 1, last)] - curvature[np.maximum(index - 1, first)]) / (2 * step)
    cornering = np.sqrt(REFERENCE_CORNERING / np.maximum(np.abs(curvature), 1e-9))
    points["bend_speed"] = reachable(np.minimum(cornering, np.maximum(_WINDING / (winding + 1e-9), _CRAWL)))
    points["limit_ahead"] = np.minimum(reachable(points["limit"].astype(float)), points["limit"])
