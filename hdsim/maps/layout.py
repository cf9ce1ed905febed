"""A map under construction: roads, and junctions that join their ends. Traffic keeps right."""

from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple

from hdsim.maps.alignment import Alignment, Pose, joining

LANE_WIDTH = 3.5  # m

Sign = Literal["light", "stop", "yield"]


class Lane(NamedTuple):
    kind: str  # OpenDRIVE's lane type
    width: float  # m
    end_width: float | None = None  # at the section's end, if it tapers

    @property
    def last_width(self) -> float:
        return self.width if self.end_width is None else self.end_width


DRIVING = Lane("driving", LANE_WIDTH)
FOOTWAY = (Lane("shoulder", 0.5), Lane("sidewalk", 2.5))


@cache
def driving_count(lanes: tuple[Lane, ...]) -> int:
    return sum(lane.kind == "driving" for lane in lanes)


class Section(NamedTuple):
    s: float
    right: tuple[Lane, ...]  # outwards from the reference line
    left: tuple[Lane, ...] = ()


@dataclass(eq=False)
class Road:
    id: int
    alignment: Alignment
    sections: list[Section]
    kmh: int
    kind: str  # OpenDRIVE's road type
    junctions: dict[str, int] = field(default_factory=dict)  # by contact point, the junction that is there
    signals: list["Signal"] = field(default_factory=list)
    crosswalks: list[float] = field(default_factory=list)  # s of their middles

    @property
    def start(self) -> "End":
        return End(self, "start")

    @property
    def end(self) -> "End":
        return End(self, "end")


class End(NamedTuple):
    """One end of a road, as a junction sees it."""

    road: Road
    contact: str

    @property
    def pose(self) -> Pose:
        """On the reference line, facing into the junction."""
        poses = self.road.alignment.poses
        return poses[-1] if self.contact == "end" else poses[0].reversed()

    @property
    def incoming(self) -> tuple[Lane, ...]:
        return self.road.sections[-1].right if self.contact == "end" else self.road.sections[0].left

    @property
    def outgoing(self) -> tuple[Lane, ...]:
        return self.road.sections[-1].left if self.contact == "end" else self.road.sections[0].right

    @property
    def incoming_side(self) -> int:
        """The sign of the incoming lanes' ids."""
        return -1 if self.contact == "end" else 1

    def s(self, back: float) -> float:
        return self.road.alignment.length - back if self.contact == "end" else back


class Signal(NamedTuple):
    id: int
    sign: Sign
    end: End
    back: float  # m from the junction to the stop line


class Connector(NamedTuple):
    """Takes the incoming lanes of `source` from `source_lane` outwards to those of `target` from `target_lane`."""

    road: Road
    source: End
    source_lane: int  # 0 is next to the reference line
    target: End
    target_lane: int


@dataclass
class Junction:
    id: int
    connectors: list[Connector] = field(default_factory=list)
    phases: dict[int, list[Signal]] = field(default_factory=dict)  # by controller id, lights that are green together


class Layout:
    def __init__(self, name: str) -> None:
        self.name = name
        self.roads: list[Road] = []
        self.junctions: list[Junction] = []
        self._last_id = 0

    def road(self, alignment: Alignment, sections: list[Section], kmh: int, kind: str = "town") -> Road:
        self.roads.append(Road(self._new_id(), alignment, sections, kmh, kind))
        return self.roads[-1]

    def junction(self) -> Junction:
        self.junctions.append(Junction(self._new_id()))
        return self.junctions[-1]

    def connect(
        self,
        junction: Junction,
        source: End,
        target: End,
        source_lane: int = 0,
        target_lane: int = 0,
        count: int | None = None,
    ) -> None:
        """Join `count` lanes. Without it, all that lie outwards are joined, shoulder and sidewalk included."""
        start = source.pose.moved(left=-sum(lane.last_width for lane in source.incoming[:source_lane]))
        end = target.pose.reversed().moved(left=-sum(lane.width for lane in target.outgoing[:target_lane]))
        pairs = zip(source.incoming[source_lane:][:count], target.outgoing[target_lane:][:count], strict=True)
        lanes = tuple(Lane(before.kind, before.last_width, after.width) for before, after in pairs)
        # The inner shoulder of a one-way road carries on through the junction.
        keeps_inner = source_lane == target_lane == 0 and source.outgoing == target.incoming
        inner = source.outgoing if keeps_inner and not driving_count(source.outgoing) else ()
        kmh = min(source.road.kmh, target.road.kmh)
        road = Road(self._new_id(), joining(start, end), [Section(0.0, lanes, inner)], kmh, source.road.kind)
        junction.connectors.append(Connector(road, source, source_lane, target, target_lane))
        for side in (source, target):
            side.road.junctions[side.contact] = junction.id

    def signal(self, end: End, sign: Sign, back: float) -> Signal:
        end.road.signals.append(Signal(self._new_id(), sign, end, back))
        return end.road.signals[-1]

    def phase(self, junction: Junction, lights: list[Signal]) -> None:
        junction.phases[self._new_id()] = lights

    def _new_id(self) -> int:
        """One series for everything, since CARLA tells a link to a road from a link to a junction by the id alone."""
        self._last_id += 1
        return self._last_id
