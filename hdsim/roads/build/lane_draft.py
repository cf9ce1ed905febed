"""`LaneDraft`: a lane while its map is being compiled, and how one is sampled from each lane of a lane section."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from hdsim.roads.opendrive.geometry import CrossSection, cross_section, is_absurd
from hdsim.roads.opendrive.model import (
    FROM_INSIDE,
    FROM_OUTSIDE,
    PAVED_TYPES,
    RAMP_TYPES,
    Network,
    Road,
    Section,
    Values,
)
from hdsim.roads.opendrive.notes import IGNORED, REPAIRED, Notebook
from hdsim.roads.tables import FAR

NO_LENGTH = 0.01  # m
TOO_NARROW = 1.8  # m; no car passes where a lane is narrower
LEAST_PITCH = 2.4  # m between the middles of two lanes in which vans pass each other
USABLE_WIDTH = 2.2  # m; from this width a lane that opens or closes holds a car

# Columns of a draft's samples. Left and right are the driver's.
(
    X,
    Y,
    Z,
    HEADING,  # of the road's reference line, turned to the direction of travel
    WIDTH,
    ROOM_LEFT,
    ROOM_RIGHT,
    PITCH_LEFT,  # "pitch": m to the centre of the next driving lane, of either direction, or FAR
    PITCH_RIGHT,
    SOLID_LEFT,
    SOLID_RIGHT,
    OPEN_LEFT,  # 1 where the neighbour in the bundle is wide enough to move to
    OPEN_RIGHT,
    LIMIT,  # m/s, NaN where the file gives none
    USUAL_LIMIT,  # m/s by the road's type, or NaN
    ROAD_S,
    PIECE,  # the number of the piece that the sample comes from
) = range(COLUMN_COUNT := 17)

_NO_SAMPLES = np.empty((0, COLUMN_COUNT))
_SAMPLE_TURN = 0.05  # rad between samples, so that chords stay within millimetres of the curve
_DENSE_ENDS = 16  # samples at each end of a section that are always kept, as it may be bent there
_SPARSE = 12  # elsewhere, at least one sample in so many
_SLIVER = 0.1  # m; a narrower lane of any type does not end the carriageway


@dataclass(frozen=True, slots=True)
class LanePiece:
    """A piece: one driving lane of one OpenDRIVE lane section. Lanes are made by chaining pieces."""

    number: int
    road: Road
    section: Section
    lane: int
    forward: bool
    ramp: bool
    two_way: bool  # the section has driving lanes in the other direction

    def __str__(self) -> str:
        return f"road {self.road.id} lane {self.lane}"


@dataclass(eq=False, slots=True)
class LaneDraft:
    pieces: list[LanePiece]
    samples: Values  # (n, COLUMN_COUNT) in the direction of travel; the drafts of a bundle are sampled abreast
    bundle: list["LaneDraft"] = field(default_factory=list, repr=False)  # parallel lanes, from the right, itself too
    next: list["LaneDraft"] = field(default_factory=list, repr=False)
    previous: list["LaneDraft"] = field(default_factory=list, repr=False)

    @property
    def junction(self) -> str | None:
        return self.pieces[0].road.junction

    def release(self) -> None:
        """Let go of the samples, which are the largest thing in memory."""
        self.samples = _NO_SAMPLES

    def distances(self) -> Values:
        """Metres from the start to each sample."""
        x, y = self.samples[:, X], self.samples[:, Y]
        distances = np.zeros(len(x))
        np.hypot(x[1:] - x[:-1], y[1:] - y[:-1]).cumsum(out=distances[1:])
        return distances

    def link(self, after: "LaneDraft") -> None:
        if after not in self.next:
            self.next.append(after)
            after.previous.append(self)

    def unlink(self, after: "LaneDraft") -> None:
        self.next.remove(after)
        after.previous.remove(self)

    def detach(self) -> None:
        for after in list(self.next):
            self.unlink(after)
        for before in list(self.previous):
            before.unlink(self)


def bind(bundle: list[LaneDraft]) -> list[LaneDraft]:
    for draft in bundle:
        draft.bundle = bundle
    return bundle


def cut_pieces(network: Network, notebook: Notebook) -> list[LaneDraft]:
    """A draft for each piece, bundled but not yet linked."""
    drafts: list[LaneDraft] = []
    for road in network.roads.values():
        spacing = _spacing(road)
        for section in road.sections:
            if section.driving_lanes():
                drafts += _section_drafts(road, section, spacing, len(drafts), notebook)
    return drafts


def _spacing(road: Road) -> float:
    sharpest = max(0.1 if part.kind == "cubic" else max(map(abs, part.shape)) for part in road.geometries)
    return min(max(_SAMPLE_TURN / max(sharpest, 1e-9), 0.25), 1.0)


def _section_drafts(road: Road, section: Section, spacing: float, numbered: int, notebook: Notebook) -> list[LaneDraft]:
    place = f"road {road.id}"
    # The last sample stops short of records that belong to the next section.
    count = max(math.ceil(section.length / spacing), 1)
    s = section.start + np.arange(count + 1) * (max(section.length - 1e-5, 0.0) / count)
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
    if road.junction is None and _spread_narrow_lanes(cut, places, widest):
        notebook.add(REPAIRED, f"Lanes under {LEAST_PITCH:g} m wide are driven that far apart, for cars to pass", place)
    centres, road_limit, usual_limit = cut.centres(), road.speed(s), road.usual_speed(s)

    drafts, groups = [], list[list[LaneDraft]]()
    for order, k in enumerate(places):
        lane = section.lanes[k]
        samples = np.zeros((len(s), COLUMN_COUNT))
        centre = centres[k]
        samples[:, X], samples[:, Y], samples[:, Z] = centre.real, centre.imag, z
        samples[:, HEADING] = cut.heading if lane.forward else cut.heading + math.pi
        samples[:, WIDTH], samples[:, ROAD_S] = widths[k], s
        samples[:, LIMIT], samples[:, USUAL_LIMIT] = road_limit, usual_limit
        if lane.speed.starts:
            own = lane.speed(s)
            samples[:, LIMIT] = np.where(np.isnan(own), road_limit, own)
        samples[:, PIECE] = number = numbered + order
        beside_last = _fill_side(samples, section, cut, paved, k, places[order - 1] if order else None, -1)
        _fill_side(samples, section, cut, paved, k, places[order + 1] if order + 1 < len(places) else None, 1)
        piece = LanePiece(number, road, section, lane.id, lane.forward, lane.type in RAMP_TYPES, two_way)
        drafts.append(LaneDraft([piece], samples if lane.forward else samples[::-1]))
        if not beside_last:
            groups.append([])
        groups[-1].append(drafts[-1])
    if len(s) > 4 * _DENSE_ENDS and drafts:
        _thin_out(road, s, drafts)
    for group in groups:
        bind(group[::-1] if group[0].pieces[0].forward else group)
    return drafts


def _spread_narrow_lanes(cut: CrossSection, places: list[int], widest: list[float]) -> bool:
    """Move the middles of neighbouring lanes apart, if they are too near for two cars. `places` are their indices."""
    lacking = [max(LEAST_PITCH - (widest[a] + widest[b]) / 2, 0.0) * (b == a + 1) for a, b in pairwise(places)]
    if not any(lacking):
        return False
    moves = np.cumsum([0.0, *lacking])
    cut.middles[places] -= (moves - moves[-1] / 2)[:, None]
    return True


def _thin_out(road: Road, s: Values, drafts: list[LaneDraft]) -> None:
    """Keep few samples where a section runs straight and nothing changes. On a large map that halves the memory."""
    needed = np.arange(len(s)) % _SPARSE == 0
    needed[:_DENSE_ENDS] = needed[-_DENSE_ENDS:] = True
    placements = [signal.placement for signal in road.signals] + [place for _, place in road.signal_references]
    for at in [place.s for place in placements] + [sign.s for sign in road.objects if sign.meaning != "other"]:
        needed |= np.abs(s - at) < 2
    ways = [1 if draft.pieces[0].forward else -1 for draft in drafts]
    samples = np.stack([draft.samples[::way].T for draft, way in zip(drafts, ways, strict=True)])  # lane, column, s
    samples[np.isnan(samples)] = 0
    places, others = samples[:, :HEADING], samples[:, HEADING:ROAD_S]
    needed[1:-1] |= (np.abs(np.diff(places, 2)) > 1e-4).any(axis=(0, 1))
    needed[1:-1] |= (np.abs(others[..., 2:] - others[..., :-2]) > 1e-6).any(axis=(0, 1))
    for draft, way in zip(drafts, ways, strict=True):
        draft.samples = draft.samples[needed[::way]]


def _fill_side(
    samples: Values, section: Section, cut: CrossSection, paved: list[bool], k: int, other: int | None, way: int
) -> bool:
    """Fill in the side of lane `k` towards lower (-1) or higher (1) indices. True if `other` is in its bundle."""
    lanes, edges = section.lanes, cut.edges
    right = int((way > 0) == lanes[k].forward)  # the right-hand column follows the left-hand one
    far = int(way > 0)  # lane k's edge on this side is k + far
    centre = cut.middles[k]
    last = k
    while 0 <= last + way < len(lanes) and paved[last + way]:
        last += way
    samples[:, ROOM_LEFT + right] = np.abs(edges[last + far] - centre)

    # A marking belongs to the lane on its inner side.
    if (lanes[k].id < 0) == (way > 0):
        marking, side = lanes[k].solid, FROM_INSIDE
    elif 0 <= k + way < len(lanes) and lanes[k + way].id * lanes[k].id > 0:
        marking, side = lanes[k + way].solid, FROM_OUTSIDE
    else:
        marking, side = section.centre_solid, FROM_INSIDE if lanes[k].id > 0 else FROM_OUTSIDE
    samples[:, SOLID_LEFT + right] = marking(samples[:, ROAD_S], 0.0).astype(int) & side > 0

    samples[:, PITCH_LEFT + right] = FAR
    if other is None:
        return False
    usable = edges[other] - edges[other + 1] >= USABLE_WIDTH
    np.copyto(samples[:, PITCH_LEFT + right], np.abs(cut.middles[other] - centre), where=usable)
    touching = other == k + way or (
        (last - other) * way >= 0 and np.abs(edges[other + 1 - far] - edges[k + far]).max() < TOO_NARROW
    )
    if not touching or lanes[other].forward != lanes[k].forward:
        return False
    samples[:, OPEN_LEFT + right] = usable
    return True
