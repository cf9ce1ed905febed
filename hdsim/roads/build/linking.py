"""Lane connectivity: reads OpenDRIVE's lane links, checks them against the geometry, and repairs them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hdsim.roads.build.lane_draft import HEADING, NO_LENGTH, TOO_NARROW, WIDTH, LaneDraft, Z, bind
from hdsim.roads.opendrive.model import END, RESERVED_TYPES, START, Network, Road, Section
from hdsim.roads.opendrive.notes import IGNORED, REPAIRED, Notebook

MAX_JUMP = 1.5  # m between the ends of linked lanes
MAX_KINK = math.radians(75)

_MAX_STEP_UP = 2.0  # m
_COINCIDENT = 0.3  # m
_COINCIDENT_KINK = math.radians(30)


class _End(NamedTuple):
    section: Section
    lane: int
    side: int  # START or END of the section


def link_pieces(network: Network, drafts: list[LaneDraft], notebook: Notebook) -> list[LaneDraft]:
    """Link the pieces, and return those that have a length."""
    by_place = {(piece.section, piece.lane): draft for draft in drafts for piece in draft.pieces}
    cut_off: list[tuple[LaneDraft, bool]] = []  # pieces that meet a closed lane, with True if they lead into it
    for *ends, certain in _stated_contacts(network, notebook):
        one, two = (by_place.get((end.section, end.lane)) for end in ends)
        if one is None or two is None:
            for draft, end, other in ((one, ends[0], ends[1]), (two, ends[1], ends[0])):
                if draft and any(lane.id == other.lane and lane.type in RESERVED_TYPES for lane in other.section.lanes):
                    cut_off.append((draft, (end.side == END) == draft.pieces[0].forward))
            continue
        one_leaves, two_leaves = (
            (end.side == END) == draft.pieces[0].forward for end, draft in zip(ends, (one, two), strict=True)
        )
        before, after = (one, two) if one_leaves else (two, one)
        if one_leaves != two_leaves and (certain or _jump(before, after) < MAX_JUMP):
            before.link(after)
        elif certain:
            notebook.add(IGNORED, "A link between lanes of opposite directions was dropped", _between(one, two))
    drafts = _without_empty_pieces(_without_turns(drafts, cut_off))
    through = {draft for draft in drafts if draft.junction is not None and draft.previous and draft.next}
    for before in drafts:
        for after in list(before.next):
            _check(before, after, notebook)
    _infer_links(drafts, notebook)
    # A path that meets neither of its roads, as netconvert's left-hand U-turns do not, would only be in the way.
    drafts = _without_turns(drafts, [(draft, True) for draft in drafts if draft in through and not draft.previous])
    _attach_inside_junctions(drafts, notebook)
    return drafts


def _road_end(road: Road, lane: int, side: int) -> _End:
    return _End(road.sections[-1 if side == END else 0], lane, side)


def _stated_contacts(network: Network, notebook: Notebook) -> Iterator[tuple[_End, _End, bool]]:
    """Pairs of lane ends that the file links, with False if it does not say which end of a road it means."""
    for road in network.roads.values():
        for index, section in enumerate(road.sections):
            for lane in section.lanes:
                for side, others, beyond in ((START, lane.predecessors, index - 1), (END, lane.successors, index + 1)):
                    if 0 <= beyond < len(road.sections):
                        for other in others:
                            yield _End(section, lane.id, side), _End(road.sections[beyond], other, 1 - side), True
        for side, target in enumerate(road.links):
            if target is None:
                continue
            if target.id not in (network.junctions if target.to_junction else network.roads):
                absent = f"road {road.id} to {'junction' if target.to_junction else 'road'} {target.id}"
                notebook.add(IGNORED, "A link to something that is not in the map became a dead end", absent)
            elif not target.to_junction:
                contacts = (START, END) if target.contact is None else (target.contact,)
                for lane in road.sections[-1 if side == END else 0].lanes:
                    for other in lane.successors if side == END else lane.predecessors:
                        for contact in contacts:
                            far_end = _road_end(network.roads[target.id], other, contact)
                            yield _road_end(road, lane.id, side), far_end, len(contacts) == 1
    yield from _junction_contacts(network, notebook)


def _junction_contacts(network: Network, notebook: Notebook) -> Iterator[tuple[_End, _End, bool]]:
    for junction in network.junctions.values():
        if not junction.connections:
            notebook.add(IGNORED, "A junction has no connections", f"junction {junction.id}")
        for connection in junction.connections:
            incoming, onward = network.roads.get(connection.incoming), network.roads.get(connection.onward)
            if incoming is None or onward is None:
                absent = f"junction {junction.id}, road {connection.onward if incoming else connection.incoming}"
                notebook.add(IGNORED, "A connection names a road that is not in the map", absent)
                continue
            sides = [side for side, end in enumerate(incoming.links) if end and end[:2] == (True, junction.id)]
            contacts = (START, END) if connection.contact is None else (connection.contact,)
            certain = len(sides) == len(contacts) == 1
            for first, second in connection.lanes:
                for side in sides or (START, END):
                    for contact in contacts:
                        yield _road_end(incoming, first, side), _road_end(onward, second, contact), certain


def _without_turns(drafts: list[LaneDraft], cut_off: list[tuple[LaneDraft, bool]]) -> list[LaneDraft]:
    """Drop the paths through junctions that are cut off: at their exit where True, else at their entry."""
    dropped = set()
    for draft, leads_in in cut_off:  # it grows
        if draft.junction is not None and draft not in dropped and not (draft.next if leads_in else draft.previous):
            dropped.add(draft)
            cut_off += [(before, True) for before in draft.previous] + [(after, False) for after in draft.next]
            draft.detach()
            bind([other for other in draft.bundle if other is not draft])
    return [draft for draft in drafts if draft not in dropped]


def _without_empty_pieces(drafts: list[LaneDraft]) -> list[LaneDraft]:
    kept = []
    for draft in drafts:
        if draft.pieces[0].section.length >= NO_LENGTH:
            kept.append(draft)
            continue
        for before in list(draft.previous):
            for after in list(draft.next):
                before.link(after)
        draft.detach()
        bind([other for other in draft.bundle if other is not draft])
    return kept


def _between(one: LaneDraft, two: LaneDraft) -> str:
    return f"{one.pieces[0]} to {two.pieces[0]}"


def _jump(before: LaneDraft, after: LaneDraft) -> float:
    return math.dist(before.samples[-1, :Z], after.samples[0, :Z])


def _kink(before: LaneDraft, after: LaneDraft) -> float:
    return abs(math.remainder(after.samples[0, HEADING] - before.samples[-1, HEADING], math.tau))


def _closed(draft: LaneDraft, sample: int) -> bool:
    """Whether a lane's end outside a junction is too narrow to drive through, so that drivers must change lane."""
    return draft.junction is None and bool(draft.samples[sample, WIDTH] < TOO_NARROW)


def _check(before: LaneDraft, after: LaneDraft, notebook: Notebook) -> None:
    if _closed(before, -1) or _closed(after, 0):
        before.unlink(after)
        return
    jump = _jump(before, after)
    # Where the width changes at once, the centre moves by half as much though one edge runs on.
    allowed = MAX_JUMP + abs(before.samples[-1, WIDTH] - after.samples[0, WIDTH]) / 2
    step_up = abs(before.samples[-1, Z] - after.samples[0, Z])
    if jump > allowed or step_up > _MAX_STEP_UP or _kink(before, after) > MAX_KINK:
        before.unlink(after)
        notebook.add(IGNORED, "A link between lanes that do not meet was dropped", _between(before, after))
    elif jump > 0.1:
        finding = "Linked lanes that miss each other by over 0.1 m were bent to meet"
        notebook.add(REPAIRED, finding, _between(before, after))


def _infer_links(drafts: list[LaneDraft], notebook: Notebook) -> None:
    if not drafts:
        return
    ends, starts = (KDTree([draft.samples[sample, : Z + 1] for draft in drafts]) for sample in (-1, 0))
    lacks_next, lacks_previous = np.array([(not draft.next, not draft.previous) for draft in drafts]).T
    first, second = np.array(sorted(ends.sparse_distance_matrix(starts, _COINCIDENT).keys()), int).reshape(-1, 2).T
    loose = lacks_next[first] | lacks_previous[second]
    for before, after in ((drafts[i], drafts[j]) for i, j in zip(first[loose], second[loose], strict=True)):
        wide = min(before.samples[-1, WIDTH], after.samples[0, WIDTH]) >= TOO_NARROW
        # The two ends of a very short piece are near each other, and near those of its neighbours in line.
        apart = min(before.distances()[-1], after.distances()[-1]) > 2 * _jump(before, after)
        if wide and apart and _kink(before, after) < _COINCIDENT_KINK:
            before.link(after)
            notebook.add(REPAIRED, "Lanes that meet end to end without a link were linked", _between(before, after))


def _attach_inside_junctions(drafts: list[LaneDraft], notebook: Notebook) -> None:
    """Nobody changes lane in a junction, so a lane that opens or closes there forks from or joins its neighbour."""
    for draft in drafts:
        if draft.junction is None:
            continue
        rank = draft.bundle.index(draft)
        neighbours = draft.bundle[max(rank - 1, 0) : rank + 2]
        finding = "A lane that opens or closes inside a junction was joined to its neighbour"
        if not draft.next and (onward := next((other.next for other in neighbours if other.next), None)):
            for after in onward:
                draft.link(after)
            notebook.add(REPAIRED, finding, str(draft.pieces[0]))
        opens = not draft.previous and draft.samples[0, WIDTH] < TOO_NARROW
        if opens and (feeding := next((other.previous for other in neighbours if other.previous), None)):
            for before in feeding:
                before.link(draft)
            notebook.add(REPAIRED, finding, str(draft.pieces[0]))
