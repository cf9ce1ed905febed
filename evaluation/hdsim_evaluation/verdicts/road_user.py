"""One road user's recorded motion against the map: its lanes, stop lines, lane departures and conflict zones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdsim.engine.kinds import OBSTACLE, PEDESTRIAN
from hdsim.jit import Floats, Ints, Record, Table
from hdsim.metrics.crash_types import sideways_travel
from hdsim.metrics.route_monitor import JUNCTION_MARGIN, STOP_ZONE
from hdsim.roads.tables import FORK, LIGHT, MERGE, RED, STOP_SIGN, UNCONTROLLED, Roads
from hdsim_evaluation.verdicts.paths import Mask, Path, Positions, first_true, lanes_ahead, last_run_start, positions

OVER_THE_LINE = 0.3  # m by which a nose is past a stop line before it has crossed it
HALTED = 0.5  # m/s below which a vehicle has stopped
OUT_OF_LANE = 0.1  # m by which a side is past the lane's edge
LANE_MEMORY = 6.0  # s; a lane that was entered earlier is a vehicle's own
KERB = 0.3  # m outside a lane that are still road
AFTER_A_MERGE = 40.0  # m after a merge, within which a crash may still come of it


@dataclass(frozen=True)
class StopLine:
    """A stop line on a road user's way."""

    lane: int
    control: int
    signal: int
    to_go: Floats  # m from the nose, at each tick
    crossed: int | None  # the tick; None if it is still ahead, or was behind from the start
    ran: bool  # on red, or without stopping at a stop sign


@dataclass(frozen=True)
class LaneDeparture:
    """A road user's move out of its lane."""

    began: int  # the tick of the first sideways motion
    crossed: int  # the tick at which its side was over the edge
    offset: float  # m to the left of that lane's centre, at the end


class RoadUserTrack:
    """One road user's TRACE rows on the map. Ticks count from the first row, but `lights` takes the episode's."""

    def __init__(self, roads: Roads, rows: Table, route: Ints, dt: float, lights: Callable[[int], Ints]) -> None:
        self.roads, self.rows, self.dt = roads, rows, dt
        self._route, self._lights = route, lights
        self.drives = rows["kind"][0] not in (PEDESTRIAN, OBSTACLE)

    @cached_property
    def path(self) -> Path:
        return Path(self.roads, self.rows, self._route)

    def _intended(self, lane: int) -> int:
        """The branch of a fork that the route takes. Early in a fork, position alone cannot tell them apart."""
        row = self.roads.lanes[lane]
        if lane in self._route or row["junction"] < 0 or not row["previous_count"]:
            return lane
        siblings = self.roads.successors(self.roads.predecessors(lane)[0])
        return next((sibling for sibling in siblings if sibling in self._route), lane)

    @cached_property
    def lanes(self) -> list[int]:
        """The lanes taken, with one branch of each fork, and then the next two."""
        tracked = self.rows["lane"][self.rows["lane"] >= 0]
        if not self.drives or not len(tracked):
            return []
        taken: list[int] = []
        for lane in tracked[np.append(True, np.diff(tracked) != 0)].tolist():
            junctions = self.roads.lanes["junction"][[*taken[-1:], lane]]
            if taken and junctions[0] == junctions[1] >= 0 and lane not in self.roads.successors(taken[-1]):
                taken.pop()
            taken.append(self._intended(lane))
        last = self.rows[-1].copy()
        last["lane"] = taken[-1]
        return taken + lanes_ahead(self.roads, last, self._route)[1:3]

    def along(self, lane: int, s: float) -> float:
        """Metres along the path to a place on a lane."""
        line = self.roads.points_of(lane)
        point = int(np.clip(round(s / self.roads.lanes["step"][lane]), 0, len(line) - 1))
        beyond = s - point * float(self.roads.lanes["step"][lane])
        return float(self.path.locate(positions(line[point : point + 1]))[0][0]) + beyond

    @cached_property
    def lines(self) -> list[StopLine]:
        lines, nose = [], self.path.along + 0.5 * self.rows["length"]
        for number in dict.fromkeys(self.lanes):
            lane = self.roads.lanes[number]
            if lane["control"] == UNCONTROLLED:
                continue
            to_go = self.along(number, float(lane["stop_s"])) - nose
            crossed = first_true(to_go < -OVER_THE_LINE) if to_go[0] > 0.0 else None
            ran = crossed is not None and self._ran(lane, to_go, crossed)
            lines.append(StopLine(number, int(lane["control"]), int(lane["signal"]), to_go, crossed, ran))
        return lines

    def _ran(self, lane: Record, to_go: Floats, crossed: int) -> bool:
        if lane["control"] == LIGHT:
            reached = first_true(to_go < 0.0) or crossed
            waited = bool((self.rows["speed"][reached : crossed + 1] < HALTED).any())
            return self.light(int(lane["signal"]), crossed if waited else reached) == RED
        in_zone = (to_go < STOP_ZONE) & (to_go > -2.0)
        return bool(lane["control"] == STOP_SIGN and not (np.abs(self.rows["speed"][in_zone]) < HALTED).any())

    def light(self, signal: int, tick: int) -> int:
        return int(self._lights(int(self.rows["tick"][tick]))[signal])

    def line_at(self, junction: int) -> StopLine | None:
        """The last stop line that the road user met at a junction."""
        there = [line for line in self.lines if self.roads.lanes["junction"][line.lane] == junction]
        return there[-1] if there else None

    @cached_property
    def lane_points(self) -> Table:
        """The POINT of its lane that is nearest at each tick."""
        track, numbers = positions(self.rows), np.zeros(len(self.rows), int)
        for lane in np.unique(self.rows["lane"][self.rows["lane"] >= 0]).tolist():
            on, line = self.rows["lane"] == lane, positions(self.roads.points_of(lane))
            numbers[on] = self.roads.lanes["first_point"][lane] + np.abs(track[on, None] - line).argmin(axis=1)
        return self.roads.points[numbers]

    @cached_property
    def departure(self) -> LaneDeparture | None:
        """The move out of the lane that the road user had a few seconds before, or None if it ends in that lane."""
        if not self.drives or self.rows["lane"][-1] < 0:
            return None
        start = max(len(self.rows) - 1 - round(LANE_MEMORY / self.dt), 0)
        rows = self.rows[start:]
        offsets = sideways_travel(rows) + rows["d"][0]
        room = np.maximum(self.lane_points["half_width"][start:] - 0.5 * rows["width"], 0.3) + OUT_OF_LANE
        if start == 0 and abs(offsets[0]) > room[0] and offsets[0] * (offsets[-1] - offsets[0]) < 0.0:
            # It was first seen between two lanes, and already counted to the one that it was moving into.
            offsets -= np.sign(offsets[0]) * 2.0 * self.lane_points["half_width"][0]
        outside = np.abs(offsets) > room
        if not outside[-1]:
            return None
        crossed = last_run_start(outside) or 0
        rising = np.sign(offsets[-1]) * np.diff(offsets[: crossed + 1], prepend=offsets[0]) > 0.05 * self.dt
        began = last_run_start(rising, round(0.3 / self.dt))
        return LaneDeparture(start + (crossed if began is None else began), start + crossed, float(offsets[-1]))

    @property
    def off_road(self) -> bool:
        point, row = self.lane_points[-1], self.rows[-1]
        room = point["room_left"] if row["d"] > 0.0 else point["room_right"]
        return bool(abs(row["d"]) + 0.5 * row["width"] > room + KERB)

    def meeting_with(self, other: "RoadUserTrack") -> tuple[int, Record] | None:
        """This road user's lane, and the CONFLICT zone on it in which both road users end; or None."""
        best, least = None, 4.0  # m by which the two may be outside their zones
        for lane in dict.fromkeys(self.lanes):
            conflicts = self.roads.conflicts_of(lane)
            for conflict in conflicts[np.isin(conflicts["other"], other.lanes) & (conflicts["kind"] != FORK)]:
                if conflict["other"] in self.lanes:  # a lane that both have used, as on a roundabout
                    continue
                beyond = AFTER_A_MERGE if conflict["kind"] == MERGE else 0.0
                outside = self._outside(lane, conflict["enter"], conflict["leave"] + beyond)
                outside += other._outside(conflict["other"], conflict["other_enter"], conflict["other_leave"] + beyond)
                if outside + 0.5 * conflict["large"] < least:
                    best, least = (lane, conflict), outside + 0.5 * conflict["large"]
        return best

    def _outside(self, lane: int, enter: float, leave: float) -> float:
        here, half = self.path.along[-1], 0.5 * float(self.rows["length"][-1])
        return float(max(self.along(lane, enter) - here - half, here - half - self.along(lane, leave), 0.0))


def in_road(roads: Roads, rows: Table, steps: Floats | float = 0.0) -> Mask:
    """Whether somebody on foot is in the carriageway, or would be after `steps` more metres."""
    spots = positions(rows) + steps * np.exp(1j * rows["heading"].astype(float))
    points, reach = roads.points, float(np.abs(spots - spots[-1]).max()) + 5.0
    near = points[(np.abs(positions(points) - spots[-1]) < reach) & (np.abs(points["z"] - rows["z"][-1]) < 2.5)]
    return np.asarray((np.abs(spots[:, None] - positions(near)) < near["half_width"] + KERB).any(axis=1))


def on_carriageway(roads: Roads, spots: Positions, z: float) -> bool:
    """Whether all the spots are on the road, shoulders and oncoming lanes included."""
    if not len(spots):
        return True
    points, middle = roads.points, spots.mean()
    reach = float(np.abs(spots - middle).max()) + 10.0
    near = points[(np.abs(points["x"] - middle.real) < reach) & (np.abs(points["y"] - middle.imag) < reach)]
    near = near[np.abs(near["z"] - z) < 2.5 + 0.1 * reach]
    local = (spots[:, None] - positions(near)) * (near["cos"] - 1j * near["sin"])
    # A connector's room is generous, and covers verges and islands.
    most = np.where(roads.lanes["junction"][near["lane"]] >= 0, near["half_width"] + JUNCTION_MARGIN, np.inf)
    room = np.minimum(np.where(local.imag > 0.0, near["room_left"], near["room_right"]), most)
    return bool(((np.abs(local.real) < 1.0) & (np.abs(local.imag) < room + KERB)).any(axis=1).all())
