"""`Stage`: the stack's expected drive through a site, and the timeline of the scripted road users around it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import Body, draw_body
from hdsim.engine.kinds import EGO_ID
from hdsim.engine.weather import WEATHER
from hdsim.jit import Floats, Record
from hdsim.roads.locate import neighbour
from hdsim.roads.tables import LEFT, LIGHT, STOP_SIGN, YIELD_SIGN
from hdsim_scenarios.hazards.line import Line, Places
from hdsim_scenarios.sites.lane_path import SETTLED_SECONDS, STOPPING, USUAL_ACCEL, LanePath
from hdsim_scenarios.sites.site import Approach, Site
from hdsim_sim.ego import ego_body
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.timeline import Enter, Follow, Intervention, ShiftLights

AFTERMATH = 5.0  # s for which an encounter goes on after the stack is due at its hazard
FASTEST = 45.0  # m/s; the route is cut to a length that lasts the whole encounter at this speed
PASSAGE_SECONDS = 0.5  # between the samples of a passage
OFF_THE_LANE = 0.35  # m between a lane's edge and a vehicle at the kerb
ON_THE_SIDEWALK = 1.4  # m between that edge and a pedestrian
INTO_GREEN = 0.55  # the share of its green that has gone when the stack is due at its light
HALTING = 3.5  # s that a stop sign costs
SIGHT_REACTION, SIGHT_BRAKE = 1.0, 4.5  # s and m/s² with which the stack can stop, at its start, within its sight
EASY_REACTION, EASY_BRAKE = 1.2, 2.5  # s and m/s² that the least urgent hazard allows
LEAST_WARNING = 0.3  # s that the most urgent one allows
CHILD: dict[str, Any] = {"length": 0.3, "width": 0.4, "height": 1.15}  # m
DEBRIS = {"length": 1.0, "width": 1.3, "height": 0.8}  # m

ON_FOOT = ("pedestrian", "child")
PARKED, OBSTACLE = "parked", "obstacle"  # a parked car; a load that has fallen


class NoRoom(Exception):
    """A hazard does not fit at its site, or within the encounter's time."""


@dataclass(frozen=True)
class ScriptedHazard:
    meeting: str  # a key of MEETINGS
    user: str  # a kind of vehicle, or one of ON_FOOT, PARKED and OBSTACLE
    side: int  # of the stack's path, on which it is or from which it comes
    way: Approach | None  # for one that comes by a lane of its own
    urgency: float  # from 0 to 1: the higher, the less time or room the stack has
    pace: float  # from 0 to 1, within the speeds that suit the meeting
    offset: float  # from -1 to 1; it varies the place or the timing
    second: str  # the kind of a vehicle that hides it, or comes after it
    style: str  # of the driver who takes over a vehicle whose script ends


def warning(urgency: float, closing: float) -> float:
    """The seconds from a hazard's entering the stack's path to the stack's arrival there."""
    easy = EASY_REACTION + closing / (2.0 * EASY_BRAKE)
    return float(easy * (LEAST_WARNING / easy) ** urgency)


def between(low: float, high: float, share: float) -> float:
    return low + (high - low) * share


def sight_speed(weather: str) -> float:
    """The highest speed from which a vehicle can stop within the distance that the weather lets it see."""
    lag = SIGHT_REACTION * SIGHT_BRAKE
    return math.sqrt(lag**2 + 2.0 * SIGHT_BRAKE * WEATHER[weather].visibility) - lag


def controls_on(path: LanePath, *kinds: int) -> list[tuple[float, int]]:
    """`s` of each stop line on a path, with its light, or -1 for a sign. `kinds` picks among them."""
    roads, firsts = path.road_map.roads, np.flatnonzero(np.diff(path.lanes, prepend=-1))
    lanes = roads.lanes[path.lanes[firsts]]
    s = path.s[firsts] - (path.rows[firsts] - lanes["first_point"]) * lanes["step"] + lanes["stop_s"]
    signals = np.where(lanes["control"] == LIGHT, lanes["signal"], -1)
    return [
        (float(s[n]), int(signals[n]))
        for n in np.flatnonzero(np.isin(lanes["control"], kinds or (LIGHT, STOP_SIGN, YIELD_SIGN)))
    ]


class Stage:
    """Distances `s` are those of the site's route.

    `passage` is the metres that the stack had driven here, every PASSAGE_SECONDS, in an episode in which nobody
    hindered it. Beyond that, it is expected to drive as the road allows.
    """

    def __init__(self, site: Site, settings: EpisodeSettings, passage: tuple[float, ...], first_id: int) -> None:
        self.site, self.settings, self.path, self._passage = site, settings, site.path, passage
        self.body, self.seconds = ego_body(settings.ego), settings.duration or 0.0
        speed = self.path.settled_speed(site.start, self.body.length)
        speed = min(speed, self.body.max_speed, sight_speed(settings.weather))
        self.ego = Enter(0, EGO_ID, self.body, self.path.pose(site.start, speed), None)
        self.start, self.focus, self.end = (float(self.path.s[point]) for point in (site.start, site.focus, site.end))
        self.last = self.path.index_at(self.start + FASTEST * self.seconds)
        self._stretch = slice(site.start, self.last + 1)
        self.timeline: list[Intervention] = []
        self.lights: ShiftLights | None = None
        self.next_id, self._stop_signs = first_id, list[float]()
        self.spot = self.focus  # where the stack meets the hazard
        self.onset = 0.0  # s up to which the hazard gives the stack no reason to respond
        self.over = self.seconds  # s after which there is nothing more to see

    @cached_property
    def line(self) -> Line:
        points = self.site.route.points[self._stretch]
        return Line(points[:, 0] + 1j * points[:, 1], points[:, 2], self.path.s[self._stretch])

    @cached_property
    def clock(self) -> Floats:
        """The time of each tick."""
        return np.arange(round(self.seconds / self.settings.dt) + 1, dtype=np.float64) * self.settings.dt

    @cached_property
    def _usual_times(self) -> Floats:
        return self.path.times(self.site.start, self.last, self.ego.pose.speed, self.body.max_speed)

    def expect_halts(self) -> None:
        """Allow for the stack's stopping at stop signs. Call it before asking for any time."""
        signs = (s for s, _ in controls_on(self.path, STOP_SIGN) if s > self.start)
        self._stop_signs = [s - 0.5 * self.body.length for s in signs]

    @cached_property
    def _times(self) -> Floats:
        s, usual = self.line.s - self.start, self._usual_times
        usual = usual + HALTING * np.searchsorted(self._stop_signs, self.line.s)
        if len(self._passage) < 2:
            return usual
        driven = np.maximum.accumulate(self._passage) + 1e-6 * np.arange(len(self._passage))
        times = PASSAGE_SECONDS * np.arange(len(driven))
        before, at_the_end = np.interp(driven[-2:], s, usual)
        slowness = np.clip(PASSAGE_SECONDS / max(at_the_end - before, 1e-3), 0.8, 1.3)
        return np.where(s <= driven[-1], np.interp(s, driven, times), times[-1] + slowness * (usual - at_the_end))

    def time_at(self, s: float) -> float:
        """When the stack's centre is expected at `s`."""
        return float(np.interp(s, self.line.s, self._times))

    def place_at(self, t: ArrayLike) -> Floats:
        return np.asarray(np.interp(np.asarray(t), self._times, self.line.s))

    def speed_at(self, s: float) -> float:
        return 4.0 / max(self.time_at(max(s, self.start + 4.0)) - self.time_at(max(s - 4.0, self.start)), 0.05)

    def point(self, s: float) -> Record:
        return self.path.road_map.roads.points[self.path.rows[self.path.index_at(s)]]

    def lane(self, s: float) -> Record:
        return self.path.road_map.roads.lanes[self.point(s)["lane"]]

    def has_lane(self, s: float, side: int) -> bool:
        """Whether there is a lane on that side, of either direction."""
        lane = self.lane(s)
        return bool(neighbour(lane, side) >= 0 or (side != lane["kerb_side"] and lane["oncoming"] >= 0))

    def edge(self, s: float, side: int) -> float:
        """Metres from the stack's path to the outer edge of the lanes on that side."""
        room = "room_left" if side == LEFT else "room_right"
        return float(self.point(s)[room if self.has_lane(s, side) else "half_width"])

    @cached_property
    def _open(self) -> Floats:
        s = self.line.s
        changing = np.abs(s[:, None] - self.path.changes).min(axis=1, initial=math.inf) < 5.0
        return s[self.path.open_road()[self._stretch] & ~changing]

    def is_open(self, first: float, last: float) -> bool:
        """Whether the stack keeps its lane all along a stretch, and there is no junction."""
        counts = (np.diff(np.searchsorted(s, (first, last)))[0] for s in (self._open, self.line.s))
        return next(counts) == next(counts) and last < self.line.s[-1]

    def open_spot(self, least: float, before: float = 0.0, after: float = 0.0) -> float:
        """The first place from `least` on that has open road around it."""
        for s in self._open[self._open >= least][::3].tolist():
            if self.time_at(s) > self.seconds:
                break
            if self.is_open(s - before, s + after):
                return float(s)
        raise NoRoom

    @cached_property
    def next_stop(self) -> float:
        """Where a vehicle that goes ahead of the stack first has to stop."""
        own = self.site.signal
        lines = [s for s, signal in controls_on(self.path) if s > self.start and (signal < 0 or signal != own)]
        return min([*lines, float(self.line.s[-1])])

    def cruise(self, body: Body, s: float, share: float, top: float = math.inf) -> Floats:
        """For each tick, `s` of a vehicle that starts there, and goes at a share of the speed that the road allows."""
        grid, stop = self.line.s, self.next_stop - 0.5 * body.length - 1.0
        if s > stop:
            raise NoRoom
        usual = np.gradient(grid) / np.maximum(np.gradient(self._usual_times), 1e-3)
        speeds = np.minimum(share * usual, min(top, body.max_speed, share * sight_speed(self.settings.weather)))
        speeds = np.minimum(speeds, np.sqrt(2.0 * STOPPING * np.maximum(stop - grid, 0.0)))
        times = travel_times(grid, speeds)
        return np.asarray(np.minimum(np.interp(self.clock + np.interp(s, grid, times), times, grid), stop))

    def meets(self, spot: float, onset: float, due: float | None = None) -> None:
        """Say where the stack meets the hazard, and when it is due there."""
        due = self.time_at(spot) if due is None else due
        if due > self.seconds - 0.4 * AFTERMATH or due < SETTLED_SECONDS:
            raise NoRoom
        if any(self.start < s < spot and signal != self.site.signal for s, signal in controls_on(self.path, LIGHT)):
            raise NoRoom  # nothing says when the stack will get past that light
        self.spot, self.onset, self.over = spot, onset, min(math.ceil(due + AFTERMATH), self.seconds)

    def show_light(self, signal: int, since_green: float, at: float) -> None:
        """Shift the lights so that, at the time `at`, a light turned green so many seconds ago."""
        start = float(self.path.road_map.roads.signals["green_start"][signal])
        self.lights = ShiftLights(0, round(since_green + start - at, 2))

    @cached_property
    def at_the_light(self) -> float:
        """When the stack is due at the site's light."""
        lines = [s for s, signal in controls_on(self.path) if signal == self.site.signal and s > self.start]
        return self.time_at(lines[0] if lines else self.focus)

    def show_green(self) -> None:
        if (signal := self.site.signal) >= 0:
            green = float(self.path.road_map.roads.signals["green"][signal])
            self.show_light(signal, INTO_GREEN * green, self.at_the_light)

    def body_of(self, user: str, later: int = 0) -> Body:
        """The body of the next road user, or of one that enters so many `later`."""
        kind = "pedestrian" if user in ON_FOOT else "car" if user in (PARKED, OBSTACLE) else user
        body = draw_body(kind, self.settings.seed, self.next_id + later)
        if user in (PARKED, OBSTACLE):
            body = body._replace(kind="obstacle")
        return body._replace(**{"child": CHILD, OBSTACLE: DEBRIS}.get(user, {}))

    def stand(self, body: Body, line: Line, s: float, left: float, turned: float = 0.0) -> None:
        heading = float(np.angle(line.direction(s) * np.exp(1j * turned)))
        self._enter(0, body, _poses(line.at([s], left), line.height([s]), np.array([heading]), np.zeros(1)))

    def move(self, body: Body, line: Line, s: ArrayLike, left: ArrayLike = 0.0, first: int = 0) -> int:
        """Script a road user, and return its id. `s` and `left` are its places on `line`, by tick from `first`."""
        places: Places = line.at(s, left)
        if len(places) < 2:
            raise NoRoom
        velocities = np.gradient(places) / self.settings.dt
        moving = np.flatnonzero(np.abs(velocities) > 0.02)
        if not len(moving):
            raise NoRoom
        facing = velocities[moving[np.minimum(np.searchsorted(moving, np.arange(len(places))), len(moving) - 1)]]
        velocities[moving[-1] + 1 :] = 0.0
        heights = np.broadcast_to(line.height(s), places.shape)
        return self._enter(first, body, _poses(places, heights, np.angle(facing), np.abs(velocities))[: moving[-1] + 2])

    def _enter(self, tick: int, body: Body, poses: list[Pose]) -> int:
        actor, self.next_id = self.next_id, self.next_id + 1
        self.timeline.append(Enter(tick, actor, body, poses[0], None, "encounter"))
        if poses[1:]:
            self.timeline.append(Follow(tick, actor, tuple((x, y, z, h, v) for x, y, z, h, v in poses[1:])))
        return actor


def travel_times(s: Floats, speeds: Floats) -> Floats:
    """The seconds to each `s`, within these speeds, for a vehicle that gathers and loses speed at the usual rates."""
    squares = np.minimum.accumulate(speeds**2 - 2.0 * USUAL_ACCEL * s) + 2.0 * USUAL_ACCEL * s
    squares = np.minimum.accumulate((squares + 2.0 * STOPPING * s)[::-1])[::-1] - 2.0 * STOPPING * s
    speeds = np.sqrt(np.maximum(squares, 0.0))
    return np.concatenate([[0.0], np.cumsum(2.0 * np.diff(s) / np.maximum(speeds[1:] + speeds[:-1], 1e-3) + 1e-9)])


def _poses(places: Places, heights: Floats, headings: Floats, speeds: Floats) -> list[Pose]:
    columns = np.column_stack([places.real, places.imag, heights, headings, speeds]).round(3) + 0.0
    return [Pose(*row) for row in columns.tolist()]
