"""Crash reconstruction: replays the seconds before one collision of the stack, and measures its severity."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hdsim.engine.kinds import EGO_ID, KIND_NAMES, OBSTACLE
from hdsim.errors import InputError
from hdsim.jit import Record, Table
from hdsim_evaluation.verdicts.paths import FrenetView, Mask, velocities, view_from
from hdsim_evaluation.verdicts.road_user import LANE_MEMORY, RoadUserTrack
from hdsim_sim.hooks import TraceCollector
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.replay import Forks, blank_simulation
from hdsim_sim.simulation import Simulation
from hdsim_sim.takeover import watch
from hdsim_sim.timeline import Follow

# The relative speed, in m/s, at which a car's front seriously injures one in ten (Lubbe, Wu and Jeppsson 2022).
ONE_IN_TEN = {"pedestrian": 29 / 3.6, "cyclist": 44 / 3.6, "motorcycle": 48 / 3.6}
ONE_IN_TEN_IN_A_CAR = 112 / 3.6
STEEPNESS = 3.5  # log odds of injury for each multiple of that speed. This project chose it; it changes no ranking
MUCH_MILDER = math.sqrt(0.5)  # the share of the speed, half of the energy, at which a crash is much milder
WORTH_GAINING = 10 / 3.6  # m/s by which it must also be slower

IN_LINE = 2.0  # s for which one has been behind the other, in a rear-end crash
JUST_TAKEN_OVER = 2.0  # s before the impact, from which a driver who ends a script has not caused the crash
HISTORY = 15.0  # s before the impact that are looked at


class Severity(NamedTuple):
    """How hard a collision is. Speeds are in m/s, from the last rows before the contact."""

    speed: float
    other_speed: float
    relative_speed: float
    delta_v: float  # of the stack
    injury_index: float  # 1 where the party that is worse off has a risk of one in ten

    @property
    def harm(self) -> float:
        """The risk of a serious injury, as a logistic curve."""
        return 1.0 / (1.0 + 9.0 * math.exp(STEEPNESS * (1.0 - self.injury_index)))

    def is_much_milder_than(self, other: "Severity") -> bool:
        gain = other.relative_speed - self.relative_speed
        return self.injury_index <= MUCH_MILDER * other.injury_index and gain >= WORTH_GAINING

    def figures(self) -> dict[str, float]:
        speeds = {name: round(getattr(self, name), 3) for name in ("speed", "other_speed", "relative_speed", "delta_v")}
        return speeds | {"harm": round(self.harm, 6)}


def against_scenery(speed: float, closing: float) -> Severity:
    """The severity of hitting a wall: that of a head-on crash with a like car at the same speed."""
    return Severity(speed, 0.0, speed, closing, 2.0 * speed / ONE_IN_TEN_IN_A_CAR)


def severity_of(simulation: Simulation, rows: Table, collision: Record) -> Severity:
    """A collision's severity. `simulation` has just had it, and `rows` are the TRACE rows that led to it."""
    ids, closing = (int(collision["actor"]), int(collision["detail"])), float(collision["value"])
    own, theirs = (complex(velocities(rows[rows["id"] == actor][-2:], simulation.settings.dt)[-1]) for actor in ids)
    bodies = [simulation.world.actors[simulation.world.actors["id"] == actor][0] for actor in ids]
    own_mass, their_mass = (float(body["length"] * body["width"] * body["height"]) for body in bodies)
    share, kind = their_mass / (own_mass + their_mass), int(bodies[1]["kind"])
    relative = abs(own - theirs)
    if closing > relative + 2.0 * simulation.world.clock["grip"][0] * simulation.settings.dt:
        relative = closing  # the other took an impulse in the last step, which is in no row yet
    # The occupants of the lighter vehicle take more than the half of the delta-v that two like cars take each.
    occupants = 2.0 * max(share, 1.0 - share if kind != OBSTACLE else 0.0) / ONE_IN_TEN_IN_A_CAR
    injury_index = relative * (1.0 / ONE_IN_TEN[name] if (name := KIND_NAMES[kind]) in ONE_IN_TEN else occupants)
    return Severity(abs(own), abs(theirs), relative, closing * (1.0 if kind == OBSTACLE else share), injury_index)


def name_in(rows: Table, actor: int) -> str:
    """An actor's name in sentences. `rows` holds some TRACE rows of it."""
    kind = int(rows["kind"][rows["id"] == actor][0])
    return "the stack" if actor == EGO_ID else f"{'parked vehicle' if kind == OBSTACLE else KIND_NAMES[kind]} {actor}"


def track_of(episode: EpisodeRecord, rows: Table, actor: int) -> RoadUserTrack:
    """One actor's track, from the TRACE rows of everybody."""
    dt = episode.summary["settings"]["dt"]
    route = episode.route.lanes if actor == EGO_ID and episode.route else np.zeros(0, np.int32)
    own = rows[rows["id"] == actor]
    return RoadUserTrack(episode.road_map.roads, own, route, dt, lambda tick: episode.lights((tick + 0.5) * dt))


@dataclass(frozen=True)
class Crash:
    """One collision. Arrays have a value for each tick at which both parties were there, up to the last before it."""

    forks: Forks  # to replay the episode with a reference driver
    impact: int  # the episode's tick
    rows: Table  # TRACE, of everybody
    stack: RoadUserTrack
    other: RoadUserTrack
    seen: Mask  # by tick: the other party was in the stack's sensors
    sight: float  # m that the sensors reach in this weather
    hardest_brake: float  # m/s² that the stack's vehicle can do on this road
    severity: Severity

    def limits(self, points: Table) -> Table:
        """The speed limits that hold for the stack at some POINT rows."""
        route = self.forks.simulation.route
        return (route.with_limits(points) if route else points)["limit"]

    @property
    def dt(self) -> float:
        return self.stack.dt

    @property
    def last(self) -> int:
        return len(self.seen) - 1

    @property
    def other_id(self) -> int:
        return int(self.other.rows["id"][-1])

    @property
    def name(self) -> str:
        """How sentences name the other party."""
        row = self.other.rows[-1]
        return ("the wreck of " if row["wrecked"] else "") + name_in(self.other.rows, int(row["id"]))

    @property
    def kind(self) -> str:
        return KIND_NAMES[int(self.other.rows["kind"][-1])]

    @property
    def on_foot(self) -> bool:
        return self.kind == "pedestrian"

    def ticks(self, seconds: float) -> int:
        return round(seconds / self.dt)

    def before(self, tick: int) -> float:
        """Seconds from a tick of the arrays to the impact."""
        return (len(self.seen) - tick) * self.dt

    def index(self, tick: int) -> int:
        """Convert a tick of the episode to an index of the arrays."""
        return tick - self.impact + len(self.seen)

    def shared(self, tick: int) -> int:
        """Convert an index of the stack's own rows, which may start earlier, to an index of the arrays."""
        return tick - len(self.stack.rows) + len(self.seen)

    @cached_property
    def ahead(self) -> FrenetView:
        """The other, from the stack's path."""
        return view_from(self.stack.path, self.stack.rows, self.other.rows, self.dt)

    @cached_property
    def opposite(self) -> FrenetView:
        """The stack, from the other's path."""
        return view_from(self.other.path, self.other.rows, self.stack.rows[-len(self.seen) :], self.dt)

    @cached_property
    def meeting(self) -> tuple[int, Record] | None:
        return self.stack.meeting_with(self.other)

    @cached_property
    def from_behind(self) -> bool:
        """The other's front struck the stack's back."""
        view = self.opposite
        return bool(view.facing[-1] > 0.7 and view.gap[-1] > -0.7 and view.ahead[-1] > 0.0)

    @cached_property
    def rear_ended(self) -> bool:
        """Struck from behind by somebody who had been following in its lane, and not as the stack pulled in."""
        view, one_road, one_lane = self.ahead, self.ticks(LANE_MEMORY), self.ticks(IN_LINE)
        in_line = (view.facing[-one_road:] > 0.7).all() and (view.clearance[-one_lane:] < 0.5).all()
        return bool(self.from_behind and in_line and not self.stack.departure)


class _DetectionLog(TraceCollector):
    """Notes the ticks at which the other party is in the stack's sensors. It needs `watched_forks`."""

    def __init__(self, other: int) -> None:
        super().__init__()
        self._other = other
        self.ticks: list[int] = []

    def before(self, simulation: Simulation) -> int:
        return simulation.tick + 1

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        backlog, tick, settings = simulation.ego_buffers.backlog, simulation.tick - 1, simulation.settings
        latency = 0 if settings.sensors.ground_truth else round(settings.sensors.latency / settings.dt)
        place = max(tick - latency, 0) % len(backlog)
        if self._other in backlog["objects"]["id"][place, : backlog["object_count"][place]].tolist():
            self.ticks.append(tick)
        return super().after(simulation, events, rows)


def until_first_crash() -> TraceCollector:
    """A collector that ends a run at the stack's first collision."""
    return TraceCollector(lambda collision: True)


def impact_tick(episode: EpisodeRecord, t: float) -> int:
    return round(t / float(episode.summary["settings"]["dt"]))


def followed_a_script(episode: EpisodeRecord, t: float, actor: int) -> bool:
    """Whether a scripted trajectory brought the actor to a crash, though it may have had a driver in the end."""
    lately, impact = impact_tick(episode, t - JUST_TAKEN_OVER), impact_tick(episode, t)
    scripts = (done for done in episode.timeline if isinstance(done, Follow) and done.actor == actor)
    return any(done.tick < impact and done.tick + len(done.poses) >= lately for done in scripts)


def watched_forks(episode: EpisodeRecord) -> Forks:
    """Forks in which the recorded controls drive, while the careful driver senses in shadow mode."""

    def start() -> Simulation:
        simulation = blank_simulation(episode)
        watch(simulation, 0.0)
        return simulation

    return Forks(episode, start)


def reconstruct(episode: EpisodeRecord, forks: Forks, t: float, other: int) -> Crash:
    """Replay the seconds before the collision with `other` at time `t`. `forks` come from `watched_forks`."""
    impact, detections = impact_tick(episode, t), _DetectionLog(other)
    start = max(impact - impact_tick(episode, HISTORY), 0)
    forks.forget_after(start)
    simulation = forks.go_to(start, keep=True)
    forks.go_on(impact, detections)
    hits = [
        hit for hit in detections.collisions if (hit["actor"], hit["detail"], hit["tick"]) == (EGO_ID, other, impact)
    ]
    if not hits:
        message = f"{episode.name} does not replay: its collision at {t:g} s does not happen again."
        raise InputError(message + episode.version_note)
    rows = detections.rows()
    stack, theirs = track_of(episode, rows, EGO_ID), track_of(episode, rows, other)
    sight = float(simulation.ego_buffers.state[0]["planner"]["scene"]["sight"])
    hardest = min(simulation.settings.ego.max_brake, float(simulation.world.clock["grip"][0]))
    seen = np.isin(theirs.rows["tick"], detections.ticks)
    return Crash(forks, impact, rows, stack, theirs, seen, sight, hardest, severity_of(simulation, rows, hits[0]))
