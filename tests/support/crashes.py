"""Staged crashes, saved as episodes."""

from hdsim import Control
from hdsim.engine.kinds import EGO_ID
from hdsim_drivers.perception.program import Edit, Program
from hdsim_drivers.styles.library import BASELINE
from hdsim_sim.ego import ego_body
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Drive, Enter, Lapse, ShiftLights
from hdsim_validation.studies.planners import pursue
from support import opendrive as od
from support.episodes import run_and_save
from support.scenes import CAR, approaching, crossroads, east, lane_at, route_along, straight, through


class Scripted:
    """Holds its first speed along the route. From `at` seconds on it has `accel`, and moves `left` metres over."""

    def __init__(self, at=1e9, accel=0.0, left=0.0, over=2.5, reverse=False):
        self.at, self.accel, self.left, self.over, self.reverse = at, accel, left, over, reverse

    def step(self, obs):
        if obs.t < self.at:
            return Control(steer=pursue(obs))
        left = self.left * min((obs.t - self.at) / self.over, 1.0)
        return Control(accel=self.accel, steer=0.0 if self.reverse else pursue(obs, left), reverse=self.reverse)


class Moody(Scripted):
    """From one second on, each new one drives a little differently."""

    built = 0

    def __init__(self):
        Moody.built += 1
        super().__init__(at=1.0, accel=1e-3 * Moody.built)


class Brittle(Scripted):
    """It works only while a file exists."""

    def __init__(self, needs):
        super().__init__()
        self.needs = needs

    def step(self, obs):
        with open(self.needs):  # noqa: PTH123
            return super().step(obs)


def impaired(**layers):
    """A normal driver with, in each layer named, edits by kind and amount."""
    edits = {
        name: tuple(Edit(kind=kind, amount=amount) for kind, amount in layer.items()) for name, layer in layers.items()
    }
    return Program(baseline=BASELINE[:1], **edits)


# Edits that have no part in any of the crashes, and must not be named.
HARMLESS = {"size": 0.02, "lateral": 0.02}
GLANCING = impaired(personality=HARMLESS, attention={"glance": 1.0})


class Stage:
    """Actors get the ids 1, 2 ... in the order in which they are added."""

    def __init__(self, road_map, route, start, stack="support.crashes:Scripted", lights=0.0, settings=None, **script):
        self.road_map, self.route, self.programs = road_map, route, {}
        self.settings = {"stack": stack, "stack_args": script, "vehicles": 4, "duration": 15.0, **(settings or {})}
        body = ego_body(EpisodeSettings().ego)
        self.timeline = [ShiftLights(0, lights), Enter(0, EGO_ID, body, start, None)]

    def add(self, pose, program=None, body=CAR, way=(), glance=None, drive=()):
        """`glance` is (start, length) in seconds. Without a program, `drive` holds (t, accel, steer, indicator)."""
        actor = sum(isinstance(done, Enter) for done in self.timeline)
        dt, style = self.settings.get("dt", 0.1), f"driver {actor}" if program else None
        self.programs |= {style: program} if program else {}
        self.timeline.append(Enter(0, actor, body, pose, style, way=tuple(way)))
        self.timeline += [Lapse(round(glance[0] / dt), actor, glance[1])] if glance else []
        self.timeline += [Drive(round(t / dt), actor, *controls) for t, *controls in drive]
        return self

    def run(self, folder):
        file = folder / "map.xodr"
        file.write_text(self.road_map.opendrive)
        settings = EpisodeSettings(map=str(file), signals="map", **self.settings)
        run_and_save(EpisodeSpec(settings, self.route, tuple(self.timeline), self.programs), folder / "episode")
        return SavedEpisode(folder / "episode")


def on_road(speed, road_map=None, x=100.0, **options):
    """Eastward from `x` along y = 0, with a lane to the right and an oncoming one to the left."""
    road_map = road_map or straight(lanes=2, oncoming=1)
    lanes = [lane_at(road_map, 1.0, 0.0)]
    while onward := od.successors(road_map, lanes[-1]):
        lanes.append(onward[0])
    return Stage(road_map, route_along(road_map, lanes, int(x)), east(x, speed), **options)


def at_crossroads(distance, speed, turn="WE", code=None, arms="WSEN", rule="RHT", **options):
    """From the west, `distance` before the line."""
    road_map = crossroads(code, arms, rule)
    route = route_along(road_map, through(road_map, turn), int(100 - distance), short=2)
    return Stage(road_map, route, approaching("W", distance, speed, rule), **options)
