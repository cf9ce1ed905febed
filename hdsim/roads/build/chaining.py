"""Chains the short lanes of OpenDRIVE's lane sections into long lanes and junction connectors."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from hdsim.roads.build.lane_draft import OPEN_LEFT, OPEN_RIGHT, PIECE, TOO_NARROW, WIDTH, LaneDraft, X, Y, bind
from hdsim.roads.opendrive.notes import IGNORED, Notebook

MAX_PATHS = 200  # the most paths through a junction that are kept for one entry
_MAX_SEARCH = 20_000  # steps taken to find them

_LEAST_CONNECTOR_WIDTH = 2.75  # m
_SHORTEST_PART = 6.0  # m; lanes side by side ask for nearly the same cut

Cuts = list[tuple[list[int], complex]]  # places, each after the numbers of the pieces of the lane that it lies on


def chain_pieces(pieces: list[LaneDraft], notebook: Notebook) -> list[list[LaneDraft]]:
    """Join pieces into bundles: of lanes outside junctions, as long as can be, and a connector per junction path."""
    bundles: list[list[LaneDraft]] = []
    starting, ending = defaultdict[LaneDraft, list[LaneDraft]](list), defaultdict[LaneDraft, list[LaneDraft]](list)
    runs = [*_ordinary_paths(pieces), *([path] for path in _junction_paths(pieces, notebook))]
    uses = Counter(piece for paths in runs for path in paths for piece in path)
    for paths in runs:
        lanes = [_join(path, uses) for path in paths]
        for lane, path in zip(lanes, paths, strict=True):
            starting[path[0]].append(lane)
            ending[path[-1]].append(lane)
        bundles.append(bind(lanes))
    for piece, lanes in ending.items():
        for onward in piece.next:
            if not _same_junction(piece, onward):
                for before in lanes:
                    for after in starting.get(onward, ()):
                        before.link(after)
    for piece in pieces:  # break the reference cycles, so that the samples are freed at once
        piece.bundle = []
        piece.detach()
    return _break_loops([part for bundle in bundles for part in _split_at_pinches(bundle)])


def split_bundle(bundle: list[LaneDraft], cuts: list[int]) -> list[list[LaneDraft]]:
    """Cut a bundle at the given samples, and return the consecutive bundles that replace it."""
    bounds = sorted({0, *cuts, len(bundle[0].samples) - 1})
    if len(bounds) <= 2:
        return [bundle]
    parts = []
    for first, last in pairwise(bounds):
        part = []
        for lane in bundle:
            samples = lane.samples[first : last + 1].copy()
            numbers = set(samples[:, PIECE].tolist())
            part.append(LaneDraft([piece for piece in lane.pieces if piece.number in numbers], samples))
        parts.append(bind(part))
    for earlier, later in pairwise(parts):
        for before, after in zip(earlier, later, strict=True):
            if before.samples[-1, WIDTH] >= TOO_NARROW:
                before.link(after)
    heads = dict(zip(bundle, parts[0], strict=True))
    for lane, tail in zip(bundle, parts[-1], strict=True):
        for after in list(lane.next):
            lane.unlink(after)
            tail.link(heads.get(after, after))
    for lane, head in heads.items():
        for before in list(lane.previous):
            before.unlink(lane)
            before.link(head)
    return parts


def split_at(bundles: list[list[LaneDraft]], cuts: Cuts) -> list[list[LaneDraft]]:
    ordinary = (lane for bundle in bundles if cuts for lane in bundle if lane.junction is None)
    lanes_of, samples = defaultdict[int, list[LaneDraft]](list), defaultdict[LaneDraft, list[int]](list)
    for lane in ordinary:
        for piece in lane.pieces:
            lanes_of[piece.number].append(lane)
    for numbers, place in cuts:
        lanes = dict.fromkeys(lane for number in numbers for lane in lanes_of[number])
        away = {lane: np.hypot(lane.samples[:, X] - place.real, lane.samples[:, Y] - place.imag) for lane in lanes}
        lane, distances = min(away.items(), key=lambda item: item[1].min())
        taken, s = samples[lane.bundle[0]], lane.distances()
        if np.abs(s[[0, -1, *taken]] - s[distances.argmin()]).min() > _SHORTEST_PART:
            taken.append(int(distances.argmin()))
    return [part for bundle in bundles for part in split_bundle(bundle, samples.get(bundle[0], []))]


def _join(path: list[LaneDraft], uses: Counter[LaneDraft]) -> LaneDraft:
    """Join a path's pieces into one lane. `uses` counts the paths that still need each piece's samples."""
    lane = LaneDraft([part.pieces[0] for part in path], np.concatenate([part.samples for part in path]))
    for part in path:
        uses[part] -= 1
        if not uses[part]:
            part.release()
    if lane.junction is not None:
        lane.samples[:, OPEN_LEFT] = lane.samples[:, OPEN_RIGHT] = 0
        lane.samples[:, WIDTH] = np.maximum(lane.samples[:, WIDTH], _LEAST_CONNECTOR_WIDTH)
    return lane


def _same_junction(one: LaneDraft, two: LaneDraft) -> bool:
    return one.junction is not None and one.junction == two.junction


def _continuation(bundle: list[LaneDraft]) -> list[LaneDraft] | None:
    """The bundle outside junctions that continues this one lane for lane, or None."""
    onward = bundle[0].next[0].bundle if bundle[0].next else []
    if len(onward) != len(bundle) or onward[0].junction is not None:
        return None
    if onward[0].pieces[0].road.left_hand != bundle[0].pieces[0].road.left_hand:
        return None
    pairs = zip(bundle, onward, strict=True)
    return onward if all(before.next == [after] and after.previous == [before] for before, after in pairs) else None


def _ordinary_paths(pieces: list[LaneDraft]) -> Iterator[list[list[LaneDraft]]]:
    """For each chain of bundles outside junctions, the pieces of each of its lanes."""
    onward = {
        piece: _continuation(piece.bundle) for piece in pieces if piece.junction is None and piece is piece.bundle[0]
    }
    continued = {bundle[0] for bundle in onward.values() if bundle}
    taken = set()
    for first in sorted(onward, key=lambda piece: piece in continued):  # heads of chains first; the rest are loops
        run = []
        bundle: list[LaneDraft] | None = first.bundle
        while bundle and bundle[0] not in taken:
            taken.add(bundle[0])
            run.append(bundle)
            bundle = onward[bundle[0]]
        if run:
            yield [list(path) for path in zip(*run, strict=True)]


def _junction_paths(pieces: list[LaneDraft], notebook: Notebook) -> Iterator[list[LaneDraft]]:
    for entry in pieces:
        if entry.junction is None or (entry.previous and all(_same_junction(entry, other) for other in entry.previous)):
            continue
        paths = list(islice(_paths_from(entry), MAX_PATHS + 1))
        if len(paths) > MAX_PATHS:
            finding = f"Only the {MAX_PATHS} simplest paths from one entry of a junction were kept"
            notebook.add(IGNORED, finding, f"junction {entry.junction}")
        for path in paths[:MAX_PATHS]:
            if max(piece.samples[:, WIDTH].max() for piece in path) >= TOO_NARROW:
                yield path


def _paths_from(entry: LaneDraft) -> Iterator[list[LaneDraft]]:
    """The paths through a junction from one entry piece, breadth first. A path passes no piece twice."""
    paths = [[entry]]
    for path in islice(paths, _MAX_SEARCH):
        inside = [piece for piece in path[-1].next if _same_junction(entry, piece)]
        if not inside or len(inside) < len(path[-1].next):
            yield path
        paths += [[*path, piece] for piece in inside if piece not in path]


def _split_at_pinches(bundle: list[LaneDraft]) -> list[list[LaneDraft]]:
    """Split a bundle where a lane narrows to nothing and opens again, since that makes two lanes."""
    cuts = []
    for lane in (lane for lane in bundle if lane.samples[:, WIDTH].min() < TOO_NARROW):
        wide = np.flatnonzero(lane.samples[:, WIDTH] >= TOO_NARROW)
        cuts += [int(wide[gap] + wide[gap + 1]) // 2 for gap in np.flatnonzero(wide[1:] - wide[:-1] > 1)]
    return split_bundle(bundle, cuts)


def _break_loops(bundles: list[list[LaneDraft]]) -> list[list[LaneDraft]]:
    """Leave no loop of fewer than three bundles."""
    result = []
    for bundle in bundles:
        following = [after for lane in bundle for after in lane.next]
        count = 1
        if any(after.bundle is bundle for after in following):
            count = 3
        elif any(later.bundle is bundle for after in following for other in after.bundle for later in other.next):
            count = 1 if bundle[0].junction is not None else 2
        if count == 1:
            result.append(bundle)
            continue
        distances = bundle[0].distances()
        result += split_bundle(bundle, distances.searchsorted(distances[-1] * np.arange(1, count) / count).tolist())
    return result
