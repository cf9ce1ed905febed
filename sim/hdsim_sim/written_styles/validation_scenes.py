"""The scenarios of a style's test drive, with their test tracks. Each measures motion, and gives a value per driver.

A track's map holds many copies of one site, to try many drivers at once.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import Body, draw_body
from hdsim.jit import Floats, Table
from hdsim.roads.builtin.alignment import Alignment, Piece
from hdsim.roads.builtin.alignment import Pose as RoadPose
from hdsim.roads.builtin.layout import DRIVING, LANE_WIDTH, Layout, Road, Section
from hdsim.roads.builtin.writer import opendrive
from hdsim.roads.load import map_from_text
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import AMBER, GREEN, RED
from hdsim_drivers.perception.program import RoadUser
from hdsim_drivers.styles.style import MeasureName, Style
from hdsim_sim.hooks import NEVER, Hook, Lapses, Script, play
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Drive, Enter, Intervention, Leave
from hdsim_sim.written_styles.style_updates import StyleUpdates

SITES = 40
APART = 800.0  # m northwards from one site to the next: farther than anybody sees
ARM = 250.0  # m
MOUTH = 12.0  # m from a junction's middle to its arms
TOWN_KMH, OPEN_KMH = 50, 80
OPEN_LENGTH = 4000.0  # m
WIDE = DRIVING._replace(width=6.0)

EAST, NORTH, WEST = 0.0, math.pi / 2, math.pi

DT = 0.1  # s
TESTED = "tested"
FIRST_OTHER = 1000  # id; the drivers under test count from 1
DRIVEN_FOR = 300.0  # s at the wheel beforehand, so that fatigue has set in
TOWN_SPEED, OPEN_SPEED = TOWN_KMH / 3.6, OPEN_KMH / 3.6
BRAKING = 1.0  # m/s² of deceleration that counts as braking
LONGEST_REACTION = 5.0  # s
_SPEEDS = {"cyclist": 6.0, "pedestrian": 1.5}  # m/s
_GAPS = np.arange(2.5, 13.0, 0.75)  # s between the vehicles of a stream
_STREAM_FROM = 200.0  # m upstream, where they appear

Site = Callable[[Layout, complex], None]
Values = dict[MeasureName, Floats]


def _road(layout: Layout, start: complex, heading: float, length: float, kmh: int = TOWN_KMH, lanes: int = 1) -> Road:
    """A one-way road, with its leftmost lane centred on `start`."""
    pose = RoadPose(start, heading).moved(left=LANE_WIDTH / 2)
    return layout.road(Alignment(pose, [Piece(length)]), [Section(0.0, (DRIVING,) * lanes)], kmh)


def _through(layout: Layout, middle: complex, heading: float) -> tuple[Road, Road]:
    """The arms into and out of a junction."""
    along = complex(math.cos(heading), math.sin(heading))
    approach = _road(layout, middle - (MOUTH + ARM) * along, heading, ARM)
    return approach, _road(layout, middle + MOUTH * along, heading, ARM)


def open_road(layout: Layout, origin: complex) -> None:
    _road(layout, origin, EAST, OPEN_LENGTH, OPEN_KMH)


def street(layout: Layout, origin: complex) -> None:
    _road(layout, origin - 2 * ARM, EAST, 3 * ARM)


def wide_street(layout: Layout, origin: complex) -> None:
    start = RoadPose(origin - 2 * ARM, EAST).moved(left=WIDE.width / 2)
    layout.road(Alignment(start, [Piece(3 * ARM)]), [Section(0.0, (WIDE,))], TOWN_KMH)


def avenue(layout: Layout, origin: complex) -> None:
    """A second lane lies to the left."""
    _road(layout, origin - 2 * ARM + LANE_WIDTH * 1j, EAST, 3 * ARM, lanes=2)


def light(layout: Layout, origin: complex) -> None:
    junction, (approach, onward) = layout.junction(), _through(layout, origin, EAST)
    layout.connect(junction, approach.end, onward.start)
    layout.signal(approach.end, "light")
    layout.phase(junction, [approach.end])


def crossing(layout: Layout, origin: complex) -> None:
    """Eastbound traffic gives way to northbound."""
    junction, minor, major = layout.junction(), _through(layout, origin, EAST), _through(layout, origin, NORTH)
    for approach, onward in (minor, major):
        layout.connect(junction, approach.end, onward.start)
    layout.signal(minor[0].end, "yield")


def left_turn(layout: Layout, origin: complex) -> None:
    """Eastbound traffic turns north, across a westbound lane."""
    junction = layout.junction()
    approach = _road(layout, origin - MOUTH - ARM, EAST, ARM)
    side_road = _road(layout, origin + (MOUTH + LANE_WIDTH) * 1j, NORTH, ARM)
    oncoming, onward = _through(layout, origin + LANE_WIDTH * 1j, WEST)
    layout.connect(junction, approach.end, side_road.start)
    layout.connect(junction, oncoming.end, onward.start)


@cache
def _track_map(site: Site) -> RoadMap:
    """A map of SITES copies of a site. Each driver under test heads east through its origin, (0, number * APART)."""
    layout = Layout(site.__name__)
    for number in range(SITES):
        site(layout, complex(0.0, number * APART))
    return map_from_text(opendrive(layout), layout.name, "map")


class Subject(NamedTuple):
    """What a scene tests. The seed decides the cars, the timing and what drivers share, whatever the style."""

    style: Style
    who: RoadUser  # the other road users
    seed: int
    hooks: tuple[Hook, ...] = ()  # extra hooks, for experiments


class Trajectories(Hook):
    """The motion of the drivers under test, as (tick, driver) arrays. `y` is measured from the driver's own site."""

    def __init__(self, ticks: int) -> None:
        self.x, self.y, self.speed = np.full((3, ticks, SITES), np.nan)
        self.crashed = np.zeros((ticks, SITES), bool)

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        own = np.flatnonzero(rows["id"] < FIRST_OTHER)
        cell = rows["tick"][own], rows["id"][own] - 1
        self.x[cell], self.y[cell] = rows["x"][own], rows["y"][own] - APART * cell[1]
        self.speed[cell], self.crashed[cell] = rows["speed"][own], rows["wrecked"][own]
        return False

    def slowing(self) -> Table:
        return np.diff(self.speed, axis=0, append=self.speed[-1:]) < -BRAKING * DT


def _first(happens: Table) -> Table:
    """The first tick of each driver at which something happens, else the last."""
    return np.where(happens.any(axis=0), happens.argmax(axis=0), len(happens) - 1)


def _at(values: Table, ticks: Table) -> Table:
    return values[ticks, np.arange(SITES)]


def _speed(who: RoadUser) -> float:
    return _SPEEDS.get(who, TOWN_SPEED)


def _body(who: RoadUser, site: int) -> Body:
    return draw_body("car", 0, site)._replace(kind=who) if who == "obstacle" else draw_body(who, 0, site)


def _other(who: RoadUser, site: int, place: complex, speed: float, heading: float = 0.0) -> Enter:
    pose = Pose(place.real, place.imag + site * APART, 0.0, heading, speed)
    return Enter(0, FIRST_OTHER + site, _body(who, site), pose, None)


def _drive(
    subject: Subject,
    track: Site,
    start: tuple[float, float],
    seconds: float,
    others: Iterable[Intervention] = (),
    hooks: Sequence[Hook] = (),
) -> Trajectories:
    """Run the subject's drivers on every site of a track. `start` is their x and speed."""
    settings = EpisodeSettings(vehicles=16 * SITES, dt=DT, seed=subject.seed, wreck_seconds=seconds)
    simulation = Simulation(_track_map(track), settings, programs={TESTED: subject.style.program})
    for site in range(SITES):
        pose = Pose(start[0], site * APART, 0.0, 0.0, start[1])
        simulation.apply(Enter(0, site + 1, draw_body("car", subject.seed, site), pose, TESTED, driven_for=DRIVEN_FOR))
    motion = Trajectories(round(seconds / DT))
    updates = StyleUpdates({TESTED: subject.style})
    play(simulation, [Script(others), *hooks, *subject.hooks, Lapses(), updates, motion], len(motion.x))
    return motion


def empty_road(subject: Subject) -> Values:
    motion = _drive(subject, open_road, (20.0, OPEN_SPEED), 75.0)
    speed, y = motion.speed[150:], motion.y[150:]
    return {
        "speed": np.nanmean(speed, axis=0),
        "speed_spread": np.nanstd(speed, axis=0),
        "lane_position": np.nanmean(y, axis=0),
        "lane_spread": np.nanstd(y, axis=0),
    }


def steady_leader(subject: Subject) -> Values:
    speed = _speed(subject.who)
    lead = 28.0 + 2.0 * speed
    others = [_other(subject.who, site, lead, speed) for site in range(SITES)]
    motion = _drive(subject, open_road, (20.0, speed), 80.0, others)
    bumpers = [
        (other.body.length + draw_body("car", subject.seed, site).length) / 2 for site, other in enumerate(others)
    ]
    gaps = (lead + speed * DT * np.arange(len(motion.x))[:, None] - motion.x - bumpers) / speed
    gaps = np.where(motion.crashed, 0.0, gaps)[250:]
    return {"time_gap": np.nanmean(gaps, axis=0), "gap_spread": np.nanstd(gaps, axis=0)}


def braking_leader(subject: Subject) -> Values:
    """In each of ten rounds, the leader brakes without warning and speeds up again."""
    onsets = 200 * np.arange(1, 11)[:, None] + np.random.default_rng(subject.seed).integers(50, size=(10, SITES))
    others: list[Intervention] = []
    for site in range(SITES):
        others.append(leader := _other("car", site, 55.0, TOWN_SPEED))
        for onset in onsets[:, site].tolist():
            others += [Drive(onset + after, leader.actor, accel) for after, accel in ((0, -3.0), (15, 1.5), (45, 0.0))]
    motion = _drive(subject, open_road, (20.0, TOWN_SPEED), 215.0, others)
    window, slowing = np.arange(round(LONGEST_REACTION / DT))[:, None], motion.slowing()
    reactions = np.array([DT * _first(_at(slowing, onset + window)) for onset in onsets])
    reactions[_at(motion.crashed, onsets)] = np.nan  # the drive was already over
    reactions[0, np.isnan(reactions[0])] = LONGEST_REACTION
    return {"reaction": np.nanmean(reactions, axis=0), "slowest_reaction": np.nanmax(reactions, axis=0)}


def blocked_lane(subject: Subject) -> Values:
    others = [_other(subject.who, site, 0j, 0.0) for site in range(SITES)]
    motion = _drive(subject, street, (-200.0, TOWN_SPEED), 30.0, others)
    onset = _first(motion.slowing() & (motion.x > -120.0))
    return {"warning_time": np.clip(-_at(motion.x, onset) / np.maximum(_at(motion.speed, onset), 1.0), 0.0, 10.0)}


def narrowed_lane(subject: Subject) -> Values:
    """A cyclist rides, or a vehicle is parked, at the side of a wide lane. Never getting past is a wide berth."""
    who: RoadUser = "cyclist" if subject.who == "cyclist" else "obstacle"
    edge, speed = -1.0, _SPEEDS.get(who, 0.0)  # m left of the lane's centre, and m/s
    others = [_other(who, site, (edge - _body(who, site).width / 2) * 1j, speed) for site in range(SITES)]
    motion = _drive(subject, wide_street, (-100.0, TOWN_SPEED), 28.0, others)
    past = motion.x > speed * DT * np.arange(len(motion.x))[:, None]
    widths = np.array([draw_body("car", subject.seed, site).width for site in range(SITES)])
    clearance = np.where(past.any(axis=0), _at(motion.y, _first(past)) - widths / 2 - edge, 2.5)
    return {"side_clearance": np.where(motion.crashed.any(axis=0), 0.0, clearance)}


class _Lights(Hook):
    """Turns each light amber when its driver is so many seconds from the line, and red three seconds later."""

    def __init__(self, warnings: Floats) -> None:
        self._warnings, self._amber_at = warnings, np.full(SITES, NEVER)

    def before(self, simulation: Simulation) -> int:
        tick, actors = simulation.tick, simulation.world.actors[:SITES]
        near = -MOUTH - actors["x"] - actors["length"] / 2 < self._warnings * actors["speed"]
        self._amber_at[near & (self._amber_at == NEVER)] = tick
        for state, due in ((GREEN, np.zeros(SITES)), (AMBER, self._amber_at), (RED, self._amber_at + round(3.0 / DT))):
            for site in np.flatnonzero(due == tick):
                simulation.backend.set_light(int(site), state, 1000.0)
        return tick + 1


def lights(subject: Subject, measure: MeasureName, warnings: Floats) -> Values:
    motion = _drive(subject, light, (-220.0, TOWN_SPEED), 28.0, hooks=[_Lights(warnings)])
    return {measure: (motion.x > 0.0).any(axis=0).astype(float)}


def _stream(subject: Subject, through: complex, heading: float) -> tuple[list[Intervention], Floats]:
    """Traffic with ever longer gaps. Also when each passes the point `through`, as (vehicle, site)."""
    speed = _speed(subject.who)
    along, lead = complex(math.cos(heading), math.sin(heading)), _STREAM_FROM / TOWN_SPEED
    gaps = _GAPS[:, None] + np.random.default_rng(subject.seed).uniform(0.0, 0.75, SITES)
    passings = np.round(np.cumsum(np.vstack([np.full((4, SITES), 2.5), gaps]), axis=0) / DT) * DT
    others: list[Intervention] = []
    for (number, site), passing in np.ndenumerate(passings):
        tick = max(round((passing - lead) / DT), 0)
        entry = _other(subject.who, site, through - (passing - tick * DT) * speed * along, speed, heading)
        actor = FIRST_OTHER + (number + 1) * SITES + site
        others += [replace(entry, tick=tick, actor=actor), Leave(round((passing + 6.0) / DT), actor, "passed")]
    return others, passings


def _margin(motion: Trajectories, ticks: Table, passings: Floats) -> Floats:
    """Seconds from a driver's taking a place to the next vehicle's arrival there; 0 after a crash."""
    later = passings - DT * ticks
    margin = np.where(later > 0.0, later, _GAPS[-1]).min(axis=0)
    return np.where(motion.crashed[-1], 0.0, margin)


def giving_way(subject: Subject) -> Values:
    others, passings = _stream(subject, 0j, NORTH)
    motion = _drive(subject, crossing, (-50.0, 8.0), passings.max(), others)
    return {"crossing_margin": _margin(motion, _first(motion.x > 0.0), passings)}


def turning_left(subject: Subject) -> Values:
    others, passings = _stream(subject, -4.0 + LANE_WIDTH * 1j, WEST)
    motion = _drive(subject, left_turn, (-50.0, 8.0), passings.max(), others)
    return {"turning_margin": _margin(motion, _first(motion.y > LANE_WIDTH), passings)}


def changing_lane(subject: Subject) -> Values:
    """The driver's own lane is blocked."""
    others, passings = _stream(subject, LANE_WIDTH * 1j, EAST)
    others += [_other("obstacle", site, 30.0, 0.0) for site in range(SITES)]
    motion = _drive(subject, avenue, (-20.0, 4.0), passings.max(), others)
    ticks = _first(motion.y > LANE_WIDTH / 2)
    return {"lane_change_margin": _margin(motion, ticks, passings + _at(motion.x, ticks) / _speed(subject.who))}


SCENES: dict[MeasureName, Callable[[Subject], Values]] = {
    "speed": empty_road,
    "speed_spread": empty_road,
    "lane_position": empty_road,
    "lane_spread": empty_road,
    "time_gap": steady_leader,
    "gap_spread": steady_leader,
    "reaction": braking_leader,
    "slowest_reaction": braking_leader,
    "warning_time": blocked_lane,
    "side_clearance": narrowed_lane,
    "amber_passes": partial(lights, measure="amber_passes", warnings=np.linspace(0.8, 4.5, SITES)),
    "red_lights_run": partial(lights, measure="red_lights_run", warnings=np.full(SITES, 12.0)),
    "crossing_margin": giving_way,
    "turning_margin": turning_left,
    "lane_change_margin": changing_lane,
}
