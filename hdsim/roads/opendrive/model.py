"""The data model of a parsed OpenDRIVE file. `s` runs along a road's reference line and `t` to its left. SI units."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import numpy.typing as npt

Values = npt.NDArray[np.float64]
# Of a signal. One that is "untyped" changes state, and is settled as a light or "other" once the map has been read.
Meaning = Literal["light", "stop", "yield", "priority", "speed", "untyped", "other"]

START, END = 0, 1  # the two ends of a road

# Lane types, in lower case.
RAMP_TYPES = frozenset({"entry", "exit", "onramp", "offramp", "connectingramp", "sliplane", "mwyentry", "mwyexit"})
DRIVING_TYPES = RAMP_TYPES | {"driving"}
CLOSED = "closed"  # not a type of OpenDRIVE's: a driving lane where cars have no access
RESERVED_TYPES = frozenset({CLOSED, "bus", "hov", "roadworks", "taxi"})
PAVED_TYPES = (
    DRIVING_TYPES | RESERVED_TYPES | {"bidirectional", "biking", "parking", "restricted", "shoulder", "stop", "tram"}
)

# The sides from which a marking must not be crossed, as bits. The centre marking's inside is the road's left.
FROM_INSIDE, FROM_OUTSIDE = 1, 2


class Cubics(NamedTuple):
    """A function of s made of cubics, each holding from its start to the next one's. Zero if there are none."""

    rows: tuple[tuple[float, ...], ...] = ()  # start, a, b, c, d; sorted by start

    def __call__(self, s: Values) -> Values:
        if not self.rows:
            return np.zeros(len(s))
        if len(self.rows) == 1:
            start, a, b, c, d = self.rows[0]
            if b == c == d == 0:
                return np.full(len(s), a)
            ds = s - start
            return a + ds * (b + ds * (c + ds * d))
        rows = np.array(self.rows)
        starts, *factors = rows[np.maximum(rows[:, 0].searchsorted(s, "right") - 1, 0)].T
        ds = s - starts
        return factors[0] + ds * (factors[1] + ds * (factors[2] + ds * factors[3]))


class Steps(NamedTuple):
    """A function of s that holds each value from its start to the next one's."""

    starts: tuple[float, ...] = ()
    values: tuple[float, ...] = ()

    def __call__(self, s: Values, before: float = np.nan) -> Values:
        if not self.starts:
            return np.full(len(s), before)
        if len(self.starts) == 1:
            return np.where(s + 1e-6 >= self.starts[0], float(self.values[0]), before)
        return np.array((before, *self.values))[np.searchsorted(self.starts, s + 1e-6, "right")]


class Geometry(NamedTuple):
    s: float
    x: float
    y: float
    heading: float
    length: float
    kind: str  # "clothoid" (lines and arcs too) or "cubic"
    # Clothoid: the curvature at each end. Cubic: four factors of u, four of v, and the parameter's last value.
    shape: tuple[float, ...]


@dataclass(slots=True)
class Lane:
    id: int
    type: str
    forward: bool  # traffic runs towards greater s
    width: Cubics
    border: Cubics  # t of the outer edge, used where there is no width
    predecessors: tuple[int, ...]
    successors: tuple[int, ...]
    speed: Steps
    solid: Steps  # FROM_INSIDE and FROM_OUTSIDE, of the marking on the outer edge
    closed: Steps  # 1 where cars have no access


@dataclass(eq=False, slots=True)
class Section:
    index: int  # place among the road's sections in the file
    start: float
    end: float
    lanes: list[Lane]  # from left to right, without the centre lane
    centre_solid: Steps

    @property
    def length(self) -> float:
        return self.end - self.start

    def distance_to(self, s: float) -> float:
        """Metres from `s` to this section: zero from its start up to, but not at, its end."""
        return max(self.start - s, s - self.end + 1e-9, 0.0)

    def driving_lanes(self) -> list[Lane]:
        """The lanes to drive on. A two-way lane counts only if it is all there is; otherwise it is a turning strip."""
        lanes = [lane for lane in self.lanes if lane.type in DRIVING_TYPES]
        return lanes or [lane for lane in self.lanes if lane.type == "bidirectional"]


class RoadLink(NamedTuple):
    to_junction: bool
    id: str
    contact: int | None  # START or END of the other road


class Placement(NamedTuple):
    """Where a signal applies: its own place, or that of a reference to it."""

    s: float
    forward: bool | None  # the direction of the traffic that it faces; None for both
    validity: tuple[tuple[int, int], ...]  # ranges of lane ids, lowest first; empty for all lanes


class Signal(NamedTuple):
    id: str
    meaning: Meaning
    speed: float  # m/s on a speed sign; NaN where it ends a limit
    t: float
    placement: Placement
    zone: bool = False  # its limit also holds for those who turn off
    kind: str = ""  # its type in the file, for notes
    lamps: tuple[str, ...] | None = None  # a light's colours from the top down, if its type tells them


class RoadObject(NamedTuple):
    id: str
    type: str
    s: float
    t: float
    heading: float  # relative to the road
    length: float
    width: float
    local_outline: tuple[tuple[float, float], ...]  # u, v in the object's frame
    road_outline: tuple[tuple[float, float], ...]  # s, t
    meaning: Meaning  # "speed" for a speed sign, "stop" for a painted stop
    speed: float  # m/s on a speed sign


@dataclass(slots=True)
class Road:
    id: str
    length: float
    junction: str | None
    left_hand: bool
    states_rule: bool  # the file says which side traffic keeps to
    links: tuple[RoadLink | None, RoadLink | None]  # at START and END
    geometries: list[Geometry]
    elevation: Cubics
    lane_offset: Cubics
    sections: list[Section]
    speed: Steps  # NaN where the file gives none
    usual_speed: Steps  # what the road's type suggests; NaN where it has none
    signals: list[Signal]
    signal_references: list[tuple[str, Placement]]
    objects: list[RoadObject]


class Connection(NamedTuple):
    incoming: str
    onward: str  # the connecting road, or the linked road of a direct junction
    contact: int | None  # START or END of the onward road
    lanes: tuple[tuple[int, int], ...]


@dataclass(slots=True)
class Junction:
    id: str
    connections: list[Connection]
    priorities: list[tuple[str, str]]  # roads, high then low
    controllers: dict[str, int | None]  # id to sequence, in the file's order


class Controller(NamedTuple):
    id: str
    sequence: int | None
    signals: tuple[str, ...]


@dataclass(slots=True)
class Network:
    roads: dict[str, Road]
    junctions: dict[str, Junction]
    controllers: list[Controller]
