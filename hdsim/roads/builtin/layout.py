"""`Layout`: a builder of maps from roads, and junctions that join their ends. Traffic keeps right."""

from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple

from hdsim.roads.builtin.alignment import Alignment, Pose, joining

LANE_WIDTH = 3.5  # m
CROSSWALK_WIDTH = 3.0  # m, along the road
CROSSING_ROOM = CROSSWALK_WIDTH + 2.0  # m, with a metre free on either side
WAITING_ROOM = 6.0  # m for one car between a sign's line and the crosswalk behind it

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


class Crosswalk(NamedTuple):
    s: float  # m along the road to the crosswalk's middle
    reach: float  # m to the kerb on either side of the reference line
    width: float = CROSSWALK_WIDTH


@dataclass(eq=False)
class Road:
    id: int
    alignment: Alignment
    sections: list[Section]
    kmh: int
    kind: str  # OpenDRIVE's road type
    junctions: dict[str, int] = field(default_factory=dict)  # by contact point, the junction that is there
    signals: list["Signal"] = field(default_factory=list)
    crosswalks: list[Crosswalk] = field(default_factory=list)
    leads: dict[str, float] = field(default_factory=dict)  # by contact point, m that connectors run straight there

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

    @property
    def kerb_offset(self) -> float:
        return sum(lane.width for lane in self.incoming if lane.kind != "sidewalk")

    def widths(self, lanes: tuple[Lane, ...]) -> list[float]:
        return [lane.last_width if self.contact == "end" else lane.width for lane in lanes]

    def s(self, back: float) -> float:
        return self.road.alignment.length - back if self.contact == "end" else back


class Signal(NamedTuple):
    id: int
    sign: Sign
    end: End  # its stop line is where the road ends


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
        before, after = source.widths(source.incoming), target.widths(target.outgoing)
        start = source.pose.moved(left=-sum(before[:source_lane]))
        end = target.pose.reversed().moved(left=-sum(after[:target_lane]))
        kinds = [lane.kind for lane in source.incoming[source_lane:][:count]]
        lanes = tuple(map(Lane, kinds, before[source_lane:], after[target_lane:]))
        # The inner shoulder of a one-way road carries on through the junction.
        keeps_inner = source_lane == target_lane == 0 and source.outgoing == target.incoming
        inner = source.outgoing if keeps_inner and not driving_count(source.outgoing) else ()
        kmh = min(source.road.kmh, target.road.kmh)
        alignment = joining(start, end, *(side.road.leads.get(side.contact, 0.0) for side in (source, target)))
        road = Road(self._new_id(), alignment, [Section(0.0, lanes, inner)], kmh, source.road.kind)
        junction.connectors.append(Connector(road, source, source_lane, target, target_lane))
        for side in (source, target):
            side.road.junctions[side.contact] = junction.id

    def signal(self, end: End, sign: Sign) -> None:
        end.road.signals.append(Signal(self._new_id(), sign, end))

    def add_controls(self, junction: Junction, end: End, sign: Sign | None) -> None:
        """Give an arm its signal and crosswalk.

        Drivers wait at a light before the crosswalk, which is therefore in the junction. At a sign they wait beyond it,
        from where they can see the traffic.
        """
        if sign:
            self.signal(end, sign)
        if sign in ("stop", "yield"):
            end.road.crosswalks.append(Crosswalk(end.s(WAITING_ROOM + CROSSING_ROOM / 2), end.kerb_offset))
        else:
            inner = next(way for way in junction.connectors if way.source == end and way.source_lane == 0)
            inner.road.crosswalks.append(Crosswalk(CROSSING_ROOM / 2, end.kerb_offset))

    def phase(self, junction: Junction, ends: list[End]) -> None:
        """Make the lights at these ends green together."""
        junction.phases[self._new_id()] = [light for end in ends for light in end.road.signals if light.end == end]

    def _new_id(self) -> int:
        """One series for everything, since CARLA tells a link to a road from a link to a junction by the id alone."""
        self._last_id += 1
        return self._last_id
