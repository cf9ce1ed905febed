"""The question that drivers ask by radio, "will anything reach this spot before I am through?", and the reply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hdsim.jit import Floats, Record, Table
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import FORK
from hdsim_agents_lab.v2v.radio.observation import observe_stream
from hdsim_drivers.controller.constants import GATE_MARGIN, Constants
from hdsim_drivers.controller.speed import travel_time
from hdsim_scenarios.sites.lane_path import chain
from hdsim_sim.simulation import Simulation

SLOT_SECONDS, SLOTS = 0.5, 28  # a slot is the stretch of road that traffic covers in half a second
CAR_LENGTH = 4.5  # m
PASSING_LENGTH = 32.0  # m from a stand behind a truck to being back in one's lane
MARGIN = 0.5  # s added to the time that a manoeuvre needs


class Stream(NamedTuple):
    """Traffic with priority, and where on its lane it meets the driver's way."""

    lane: int
    s: float


class Report(NamedTuple):
    """What one driver makes of a question at one moment."""

    t: float
    due: float  # s until the next vehicle that it perceives reaches the spot; infinite if it perceives none
    in_view: int  # bit k: it can see the stretch whose traffic is due in slot k


@dataclass(frozen=True, eq=False)
class Question:
    about: str  # gap or overtake
    subject: int  # as in the controller's choice: a gap's lane, or the side on which to overtake
    junction: int  # -1 on the open road
    window: float  # s that the driver needs the road for
    spots: Floats = field(repr=False)  # (streams, 2): x, y of the point where each stream meets the driver's way
    to_spot: Floats = field(repr=False)  # by lane: m from its start to the spot, or infinite
    cells: Floats = field(repr=False)  # (SLOTS, streams, 2): x, y of each slot; NaN where the road has ended

    @property
    def slots(self) -> int:
        return math.ceil(self.window / SLOT_SECONDS)

    def report(self, simulation: Simulation, slot: int, own: bool = False) -> Report:
        """The report of the driver in `slot`. All that it says of traffic comes from that driver's perceived scene."""
        state = simulation.roads, simulation.world.actors, simulation.pool.drivers, simulation.thread_buffers.workspaces
        read = observe_stream(*state, slot, self.junction, self.to_spot, self.cells, own)
        return Report(round(simulation.tick * simulation.settings.dt, 6), *read)

    def is_due(self, report: Report) -> bool:
        return report.due < self.window

    def hidden_share(self, report: Report) -> float:
        return 1.0 - (report.in_view & (1 << self.slots) - 1).bit_count() / self.slots


def give_way_zones(road_map: RoadMap, lane: int) -> Table:
    """The CONFLICT rows in which a car on this lane has to give way."""
    zones = road_map.roads.conflicts_of(lane)
    return zones[(zones["kind"] != FORK) & zones["together"] & ~zones["has_priority"] & ~zones["large"]]


@lru_cache(maxsize=512)
def gap_question(road_map: RoadMap, lane: int, only: int | None = None) -> Question | None:
    """The question about the traffic to which a junction's lane gives way, or `only` one lane's. None without any."""
    row, zones = road_map.roads.lanes[lane], give_way_zones(road_map, lane)
    zones = zones if only is None else zones[zones["other"] == only]
    if not len(zones) or row["junction"] < 0:
        return None
    across = float(zones["leave"].max() - float(row["gate"])) + GATE_MARGIN + CAR_LENGTH
    window = _seconds_for(across, road_map.lane_points(lane)[row["point_count"] // 3])
    streams = [Stream(int(zone["other"]), float(zone["other_enter"])) for zone in zones]
    return _question(road_map, "gap", lane, int(row["junction"]), window, streams)


@lru_cache(maxsize=512)
def overtake_question(road_map: RoadMap, lane: int, point: int) -> Question | None:
    """The question about oncoming traffic at a point of a lane. Its window allows for the closing speed."""
    row, here = road_map.roads.lanes[lane], road_map.lane_points(lane)[point]
    if (oncoming := int(row["oncoming"])) < 0:
        return None
    points = road_map.lane_points(oncoming)
    level = np.hypot(points["x"] - here["x"], points["y"] - here["y"]).argmin()
    window = _seconds_for(PASSING_LENGTH, here) + PASSING_LENGTH / float(points[level]["limit"])
    stream = Stream(oncoming, float(level * road_map.roads.lanes["step"][oncoming]))
    return _question(road_map, "overtake", -int(row["kerb_side"]), -1, window, [stream])


def _seconds_for(metres: float, point: Record) -> float:
    return float(travel_time(metres, 0.0, Constants.accel, min(point["limit"], point["bend_speed"]))) + MARGIN


def _question(
    road_map: RoadMap, about: str, subject: int, junction: int, window: float, streams: Sequence[Stream]
) -> Question:
    roads = road_map.roads
    to_spot, cells = np.full(len(roads.lanes), np.inf), np.full((SLOTS, len(streams), 2), np.nan)
    spots = np.zeros((len(streams), 2))
    for number, (lane, s) in enumerate(streams):
        speed = min(
            float(road_map.lane_points(lane)["limit"][0]), Constants.junction_speed if junction >= 0 else math.inf
        )
        lanes = [*chain(roads, lane, speed * SLOTS * SLOT_SECONDS - s, backwards=True), lane]
        lengths = roads.lanes["length"][lanes]
        starts = np.cumsum(lengths) - lengths
        to_spot[lanes] = np.minimum(to_spot[lanes], starts[-1] + s - starts)
        points = np.concatenate([road_map.centre_line(each) for each in lanes])
        counts = roads.lanes["point_count"][lanes]
        along = np.concatenate([np.linspace(a, a + b, n) for a, b, n in zip(starts, lengths, counts, strict=True)])
        wanted = starts[-1] + s - speed * SLOT_SECONDS * (np.arange(SLOTS) + 0.5)
        for axis in range(2):
            cells[:, number, axis] = np.interp(wanted, along, points[:, axis], left=np.nan)
            spots[number, axis] = np.interp(starts[-1] + s, along, points[:, axis])
    return Question(about, subject, junction, round(min(window, SLOTS * SLOT_SECONDS), 1), spots, to_spot, cells)
