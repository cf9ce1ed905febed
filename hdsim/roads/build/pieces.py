"""Samples the geometry of each driving lane of each OpenDRIVE lane section."""

import math

import numpy as np

from hdsim.roads.build import lane_draft as column
from hdsim.roads.build.lane_draft import TOO_NARROW, USABLE_WIDTH, LaneDraft, LanePiece, bind
from hdsim.roads.opendrive.geometry import CrossSection, cross_section, is_absurd
from hdsim.roads.opendrive.model import PAVED_TYPES, RAMP_TYPES, Network, Road, Section, Values
from hdsim.roads.opendrive.notes import IGNORED, REPAIRED, Notebook
from hdsim.roads.tables import FAR

NO_LENGTH = 0.01  # m

_SAMPLE_TURN = 0.05  # rad between samples, so that chords stay within millimetres of the curve
_DENSE_ENDS = 16  # samples at each end of a section that are always kept, as it may be bent there
_SPARSE = 12  # elsewhere, at least one sample in so many
_SLIVER = 0.1  # m; a narrower lane of any type does not end the carriageway


def cut_pieces(network: Network, notebook: Notebook) -> list[LaneDraft]:
    """A draft for each piece, bundled but not yet linked."""
    drafts: list[LaneDraft] = []
    for road in network.roads.values():
        spacing = _spacing(road)
        for index, section in enumerate(road.sections):
            if section.driving_lanes():
                drafts += _section_drafts(road, index, spacing, len(drafts), notebook)
    return drafts


def has_length(piece: LanePiece) -> bool:
    section = piece.road.sections[piece.section]
    return section.end - section.start >= NO_LENGTH


def _spacing(road: Road) -> float:
    sharpest = max(0.1 if part.kind == "cubic" else max(map(abs, part.shape)) for part in road.geometries)
    return min(max(_SAMPLE_TURN / max(sharpest, 1e-9), 0.25), 1.0)


def _section_drafts(road: Road, index: int, spacing: float, first_number: int, notebook: Notebook) -> list[LaneDraft]:
    section = road.sections[index]
    span, place = section.end - section.start, f"road {road.id}"
    # The last sample stops short of records that belong to the next section.
    count = max(math.ceil(span / spacing), 1)
    s = section.start + np.arange(count + 1) * (max(span - 1e-5, 0.0) / count)
    cut, z = cross_section(road, section, s), road.elevation(s)
    if is_absurd(cut, s, z):
        notebook.add(IGNORED, "A lane section with an absurd width, offset, height or jump was left out", place)
        return []
    if cut.clamped:
        notebook.add(REPAIRED, "Negative lane widths were raised to zero", place)
    widths = cut.edges[:-1] - cut.edges[1:]
    widest = widths.max(axis=1).tolist()
    driving = {lane.id for lane in section.driving_lanes()}
    places = [k for k, lane in enumerate(section.lanes) if lane.id in driving]
    if any(section.lanes[k].type == "bidirectional" for k in places):
        notebook.add(REPAIRED, "A two-way lane is all that a road has, and is driven one way", place)
    if road.junction is None:
        places = [k for k in places if widest[k] >= TOO_NARROW]
    two_way = len({section.lanes[k].forward for k in places}) > 1
    paved = [lane.type in PAVED_TYPES or widest[k] < _SLIVER for k, lane in enumerate(section.lanes)]
    centres, road_limit, usual_limit = cut.centres(), road.speed(s), road.usual_speed(s)

    drafts, groups = [], list[list[LaneDraft]]()
    for order, k in enumerate(places):
        lane = section.lanes[k]
        samples = np.zeros((len(s), column.COLUMN_COUNT))
        centre = centres[k]
        samples[:, column.X], samples[:, column.Y], samples[:, column.Z] = centre.real, centre.imag, z
        samples[:, column.HEADING] = cut.heading if lane.forward else cut.heading + math.pi
        samples[:, column.WIDTH], samples[:, column.ROAD_S] = widths[k], s
        samples[:, column.LIMIT], samples[:, column.USUAL_LIMIT] = road_limit, usual_limit
        if lane.speed.starts:
            own = lane.speed(s)
            samples[:, column.LIMIT] = np.where(np.isnan(own), road_limit, own)
        samples[:, column.PIECE] = number = first_number + order
        beside_last = _fill_side(samples, s, section, cut, paved, k, places[order - 1] if order else None, -1)
        _fill_side(samples, s, section, cut, paved, k, places[order + 1] if order + 1 < len(places) else None, 1)
        piece = LanePiece(number, road, index, lane.id, lane.forward, lane.type in RAMP_TYPES, two_way)
        drafts.append(LaneDraft([piece], samples if lane.forward else samples[::-1]))
        if not beside_last:
            groups.append([])
        groups[-1].append(drafts[-1])
    if len(s) > 4 * _DENSE_ENDS and drafts:
        _thin_out(road, s, drafts)
    for group in groups:
        bind(group[::-1] if group[0].pieces[0].forward else group)
    return drafts


def _thin_out(road: Road, s: Values, drafts: list[LaneDraft]) -> None:
    """Keep few samples where a section runs straight and nothing changes. On a large map that halves the memory."""
    needed = np.arange(len(s)) % _SPARSE == 0
    needed[:_DENSE_ENDS] = needed[-_DENSE_ENDS:] = True
    for placement in [signal.placement for signal in road.signals] + [place for _, place in road.signal_references]:
        needed |= np.abs(s - placement.s) < 2
    ways = [1 if draft.pieces[0].forward else -1 for draft in drafts]
    samples = np.stack([draft.samples[::way].T for draft, way in zip(drafts, ways, strict=True)])  # lane, column, s
    samples[np.isnan(samples)] = 0
    places, others = samples[:, : column.HEADING], samples[:, column.HEADING : column.ROAD_S]
    needed[1:-1] |= (np.abs(np.diff(places, 2)) > 1e-4).any(axis=(0, 1))
    needed[1:-1] |= (np.abs(others[..., 2:] - others[..., :-2]) > 1e-6).any(axis=(0, 1))
    for draft, way in zip(drafts, ways, strict=True):
        draft.samples = draft.samples[needed[::way]]


def _fill_side(
    samples: Values,
    s: Values,
    section: Section,
    cut: CrossSection,
    paved: list[bool],
    k: int,
    other: int | None,
    way: int,
) -> bool:
    """Describe what lies beside lane `k`, towards lower (-1) or higher (1) places. True if `other` is in its bundle."""
    lanes, edges = section.lanes, cut.edges
    right = int((way > 0) == lanes[k].forward)  # the right-hand column follows the left-hand one
    far = int(way > 0)  # lane k's edge on this side is k + far
    centre = cut.middles[k]
    last = k
    while 0 <= last + way < len(lanes) and paved[last + way]:
        last += way
    samples[:, column.ROOM_LEFT + right] = np.abs(edges[last + far] - centre)

    # A marking belongs to the lane on its inner side.
    if (lanes[k].id < 0) == (way > 0):
        marking = lanes[k].solid
    elif 0 <= k + way < len(lanes) and lanes[k + way].id * lanes[k].id > 0:
        marking = lanes[k + way].solid
    else:
        marking = section.centre_solid
    samples[:, column.SOLID_LEFT + right] = marking(s, 0.0)

    samples[:, column.PITCH_LEFT + right] = FAR
    if other is None:
        return False
    usable = edges[other] - edges[other + 1] >= USABLE_WIDTH
    np.copyto(samples[:, column.PITCH_LEFT + right], np.abs(cut.middles[other] - centre), where=usable)
    touching = other == k + way or (
        (last - other) * way >= 0 and np.abs(edges[other + 1 - far] - edges[k + far]).max() < TOO_NARROW
    )
    if not touching or lanes[other].forward != lanes[k].forward:
        return False
    samples[:, column.OPEN_LEFT + right] = usable
    return True
