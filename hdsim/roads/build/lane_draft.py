"""`LaneDraft`: a lane while its map is being compiled, as dense samples and links to other drafts."""

from dataclasses import dataclass, field

import numpy as np

from hdsim.roads.opendrive.model import Road, Values

TOO_NARROW = 1.8  # m; no car passes where a lane is narrower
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
    PITCH_LEFT,  # m to the centre of the next driving lane, of either direction, or FAR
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


@dataclass(frozen=True, slots=True)
class LanePiece:
    """One driving lane of one lane section."""

    number: int
    road: Road
    section: int  # index into the road's sections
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
    bundle: list["LaneDraft"] = field(default_factory=list, repr=False)  # from the right, itself included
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


def link(before: LaneDraft, after: LaneDraft) -> None:
    if after not in before.next:
        before.next.append(after)
        after.previous.append(before)


def unlink(before: LaneDraft, after: LaneDraft) -> None:
    before.next.remove(after)
    after.previous.remove(before)


def detach(draft: LaneDraft) -> None:
    for after in list(draft.next):
        unlink(draft, after)
    for before in list(draft.previous):
        unlink(before, draft)


def bind(bundle: list[LaneDraft]) -> list[LaneDraft]:
    for draft in bundle:
        draft.bundle = bundle
    return bundle
