"""Small staged scenes, run by the real loop."""

import cmath
import math
from functools import cache

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import Body
from hdsim.engine.kinds import EGO_ID
from hdsim.recording.trace import TRACE
from hdsim.routes.route import Route
from hdsim.stack.control import Control
from hdsim_drivers.controller.state import CAUSE_NAMES
from hdsim_drivers.perception.program import Edit, Program
from hdsim_sim.ego import ego_body, start_pose
from hdsim_sim.hooks import Hook, play
from hdsim_sim.recorder import EventLog
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Drive, Enter
from support import opendrive as od

CAR = Body("car", 4.5, 1.8, 1.5, 2.7, max_speed=60.0, max_accel=3.0, max_brake=8.0, max_steer=0.75, max_steer_rate=1.0)
TRUCK = CAR._replace(kind="truck", length=10.0, width=2.5, height=3.5, wheelbase=6.0, max_accel=1.4, max_brake=6.0)
CYCLIST = CAR._replace(kind="cyclist", length=1.8, width=0.6, height=1.7, wheelbase=1.1, max_speed=5.0, max_accel=1.2)
PEDESTRIAN = CAR._replace(kind="pedestrian", length=0.5, width=0.6, height=1.8, max_speed=3.0)
OBSTACLE = CAR._replace(kind="obstacle")

FLAWLESS = "flawless"  # the style of a driver whose program has no edits
LIMIT = 50 / 3.6  # m/s on `straight`
MOUTH = 12.0  # m from the middle of `crossroads` to its stop lines
LINE = 200.0  # x of the line on `controlled`
LIGHT_CODE, STOP_CODE, YIELD_CODE = 1000001, 206, 205


@cache
def straight(lanes=1, oncoming=0, length=1500, kmh=50, rule="RHT", extra=""):
    """Runs east from x = 0. The innermost eastbound lane is centred on y = 0, and oncoming lanes lie inside it."""
    own = -1 if rule == "RHT" else 1
    ids = [own * n for n in range(1, lanes + 1)] + [-own * n for n in range(1, oncoming + 1)]
    extra += od.road_type("town", kmh)
    section = od.section(*map(od.lane, ids))
    return od.build(od.road(1, length, section, rule=rule, extra=extra, at=-0.5j * own * od.WIDTH), signals="map")


def controlled(code):
    """A straight road with a light or a sign at x = LINE."""
    return straight(length=500, extra=od.signals(od.signal(1, code, LINE)))


@cache
def crossroads(code=None, arms="WSEN", rule="RHT"):
    """With a light or a sign on each of `arms`."""
    signs = {arm: od.signals(od.signal(arm, code, 100)) if code and arm in arms else "" for arm in od.ARMS}
    on_arm = {arm: sign + od.road_type("town", 50) for arm, sign in signs.items()}
    return od.build(*od.crossroads(on_arm=on_arm, rule=rule), signals="map")


def east(x, speed=0.0, y=0.0):
    return Pose(x, y, 0.0, 0.0, speed)


def west(x, speed=0.0, y=od.WIDTH):
    return Pose(x, y, 0.0, math.pi, speed)


def approaching(arm, distance, speed=0.0, rule="RHT"):
    """On an arm of `crossroads`, with the centre `distance` before the line."""
    place = od.ARMS[arm] * complex(-MOUTH - distance, od.WIDTH / 2 * (-1 if rule == "RHT" else 1))
    return Pose(place.real, place.imag, 0.0, cmath.phase(od.ARMS[arm]), speed)


def through(road_map, turn):
    """The three lanes of a way across `crossroads`, such as `WN`."""
    connector = od.number(road_map, turn)
    return [*od.predecessors(road_map, connector), connector, *od.successors(road_map, connector)]


def lane_at(road_map, x, y):
    points = road_map.roads.points
    return int(points["lane"][np.hypot(points["x"] - x, points["y"] - y).argmin()])


def pose_on(road_map, lane, s, speed=0.0):
    """A negative `s` counts from the lane's end."""
    point = road_map.lane_points(lane)[round(s / road_map.roads.lanes["step"][lane])]
    return Pose(float(point["x"]), float(point["y"]), float(point["z"]), math.atan2(point["sin"], point["cos"]), speed)


def route_along(road_map, lanes, start=20, short=20):
    """Down successive lanes, leaving out `start` and `short` metres at the ends."""
    lines = [road_map.centre_line(lane)[:-1] for lane in lanes]
    points = np.concatenate(lines)[start:-short]
    point_lanes = np.repeat(lanes, [len(line) for line in lines]).astype(np.int32)[start:-short]
    length = float(np.hypot(*np.diff(points[:, :2], axis=0).T).sum())
    end_s = float(road_map.roads.lanes["length"][lanes[-1]] - short)
    return Route("staged", np.array(lanes, np.int32), float(start), end_s, points, point_lanes, length)


def route_east(road_map, short=20):
    """From x = 20 along y = 0."""
    lanes = [lane_at(road_map, 1.0, 0.0)]
    while onward := od.successors(road_map, lanes[-1]):
        lanes.append(onward[0])
    return route_along(road_map, lanes, short=short)


def program_of(**amounts):
    return Program(personality=tuple(Edit(kind=kind, amount=amount) for kind, amount in amounts.items()))


def blind(speed, steer=0.0):
    """A stack that holds a speed and a steering angle, whatever is there."""
    return lambda frame: Control(accel=2.0 * (speed - frame["ego"]["speed"]), steer=steer)


class Scene(Hook):
    """With a route, the stack's vehicle is there at once. `stack` is a built-in name, or a function of a FRAME."""

    def __init__(self, road_map, route=None, stack=None, start=None, **settings):
        built_in = isinstance(stack, str)
        settings = EpisodeSettings(**{"vehicles": 40, "stack": stack if built_in else None, **settings})
        self.simulation = Simulation(
            road_map, settings, route, stack=None if built_in else stack, programs={FLAWLESS: Program()}
        )
        self.road_map, self.dt, self.event_log, self._rows = road_map, settings.dt, EventLog(), []
        if route:
            self.simulation.apply(Enter(0, EGO_ID, ego_body(settings.ego), start or start_pose(route), None))

    def add(self, pose, style=FLAWLESS, body=CAR, lanes=None):
        """`style` is a name, a Program, or None for an actor with no driver. With `lanes` the driver keeps to those."""
        simulation = self.simulation
        actor = max(simulation.styles, default=EGO_ID) + 1
        if isinstance(style, Program):
            simulation.programs[f"driver {actor}"], style = style, f"driver {actor}"
        simulation.apply(Enter(simulation.tick, actor, body, pose, style))
        if lanes:
            controller = self.driver(actor)["controller"]
            controller["routed"], controller["leg_count"], controller["legs"][: len(lanes)] = True, len(lanes), lanes
            controller["path"]["lanes"][0], controller["s"] = self.actor(actor)["lane"], self.actor(actor)["s"]
        return actor

    def drive(self, actor, accel=0.0, steer=0.0, indicator=0):
        self.simulation.apply(Drive(self.simulation.tick, actor, accel, steer, indicator))

    def hold_lights(self, state, seconds=1000.0):
        for signal in range(len(self.road_map.signal_ids)):
            self.simulation.backend.set_light(signal, state, seconds)

    def run(self, seconds, *hooks):
        play(self.simulation, [*hooks, self.event_log, self], self.simulation.tick + round(seconds / self.dt))
        return self

    def ticks(self, seconds, *hooks):
        """Runs a tick at a time, and yields after each."""
        for _ in range(round(seconds / self.dt)):
            yield self.run(self.dt, *hooks).simulation.tick * self.dt

    def after(self, simulation, events, rows):
        self._rows.append(rows)
        return False

    def actor(self, actor):
        """Its true state now."""
        return self.simulation.backend.actor(actor)

    def driver(self, actor):
        return self.simulation.pool.drivers[self.simulation.backend.slot_of(actor)]

    def seen_by(self, actor):
        """What a driver now believes to be there, by id."""
        scene = self.driver(actor)["scene"]
        return {int(seen["id"]): seen for seen in scene["objects"][: scene["count"]].copy()}

    def track(self, actor=None):
        """The TRACE rows so far, of one actor or of all."""
        rows = np.concatenate([part.view(np.uint8) for part in self._rows]).view(TRACE)
        return rows if actor is None else rows[rows["id"] == actor]

    def causes(self, actor):
        return {CAUSE_NAMES[cause] for cause in np.unique(self.track(actor)["cause"])}

    def events(self, kind):
        return [event for event in self.event_log.events if event["kind"] == kind]

    def when(self, actor, condition):
        """The time of the actor's first row that meets a condition, or infinity."""
        rows = self.track(actor)
        ticks = rows["tick"][condition(rows)]
        return float(ticks[0] * self.dt) if len(ticks) else math.inf
