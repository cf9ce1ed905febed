"""Triggers of a logical scenario: conditions on time, distance or TTC that start a lapse or a manoeuvre."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import ACTIVE
from hdsim.geometry import reach
from hdsim.jit import Record
from hdsim.roads.tables import LEFT, RIGHT
from hdsim_scenarios.encounters import LAPSES
from hdsim_scenarios.format.logical_schema import Actor, Step, When
from hdsim_sim.hooks import NEVER, Hook
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import AssignDriver, Drive, Enter, Lapse, Revise

USUAL_SECONDS = 3.0  # the length of a lapse or a lane change, unless the file gives one
AIM_SECONDS, LEAST_AIM = 0.5, 4.0  # the look-ahead of steering: s at the present speed, and m at least
SETTLING = 0.8  # s after a lane change, before its driver has the wheel again
LANE_WIDTH = 3.5  # m, for an actor that is on no lane
ACROSS = 25.0  # m that a pedestrian walks


@dataclass(frozen=True, eq=False)
class PlacedActor:
    name: str
    actor: Actor
    entry: Enter
    line: NDArray[np.complex128]  # the path that it follows when no driver steers it, as x + iy
    towards: int  # the side on which it has the stack's lane, or 0
    s: float  # m along the stack's route at which it starts
    on_time: bool = True  # it reaches its meeting with the stack on time


class Triggers(Hook):
    def __init__(self, actors: Sequence[PlacedActor]) -> None:
        self._scripts = [_ActorScript(each) for each in actors]

    def before(self, simulation: Simulation) -> int:
        self._scripts = [script for script in self._scripts if script.act(simulation)]
        return simulation.tick + 1 if self._scripts else NEVER


def is_due(when: When, t: float, own: Record, ego: Record | None) -> bool:
    if t < when.time - 1e-9:
        return False
    if when.distance is None and when.ttc is None:
        return True
    if ego is None:
        return False
    dx, dy = own.x - ego.x, own.y - ego.y
    centres = max(math.hypot(dx, dy), 1e-9)
    cos, sin = dx / centres, dy / centres
    gap = max(centres - reach(own, cos, sin) - reach(ego, cos, sin), 0.0)
    closing = (ego.vx - own.vx) * cos + (ego.vy - own.vy) * sin
    return (when.distance is None or gap <= when.distance) and (when.ttc is None or gap <= when.ttc * closing)


class _ActorScript:
    """Runs one actor's steps. During a manoeuvre it follows its line by pure pursuit, and has no driver."""

    def __init__(self, placed: PlacedActor) -> None:
        self._placed, self._id, self._waiting = placed, placed.entry.actor, list(placed.actor.do)
        self._speed, self._rate, self._pedals_until = placed.entry.pose.speed, 0.0, 0.0
        self._shift = (0.0, 0.0, 0.0, 0.0)  # a lane change: offset from and to (m left), and time from and to
        self._steered = placed.entry.style is None and self._speed > 0.0
        self._last_controls = (0.0, 0.0, 0)

    def act(self, simulation: Simulation) -> bool:
        """False once the actor has nothing more to do."""
        backend, t = simulation.backend, simulation.tick * simulation.settings.dt
        if backend.slot_of(self._id) is None:
            return simulation.tick <= self._placed.entry.tick
        own = backend.actor(self._id)
        if own.status != ACTIVE:
            return False
        ego = backend.actor(EGO_ID) if simulation.route else None
        for step in [step for step in self._waiting if is_due(step.when, t, own, ego)]:
            self._waiting.remove(step)
            if step.lapse:
                self._lapse(simulation, step.lapse, step.seconds or USUAL_SECONDS)
            else:
                self._begin(simulation, step, own, t)
        if self._steered and self._placed.entry.style and t >= max(self._pedals_until, self._shift[3] + SETTLING):
            entry, self._steered = self._placed.entry, False
            driver = AssignDriver(simulation.tick, self._id, entry.style, entry.severity, driven_for=entry.driven_for)
            simulation.apply(driver)
        elif self._steered:
            self._steer(simulation, own, t)
        return self._steered or bool(self._waiting)

    def _lapse(self, simulation: Simulation, kind: str, seconds: float) -> None:
        if kind == "drift":
            kind = "drift_right" if self._placed.towards == RIGHT else "drift_left"
        lapsing = simulation.program_of(self._id).model_copy(update={"attention": LAPSES[kind][0]})
        simulation.apply(Revise(simulation.tick, self._id, lapsing))
        simulation.apply(Lapse(simulation.tick, self._id, seconds))

    def _project(self, own: Record) -> tuple[int, float]:
        """The nearest point of its line, and how far it is to the left of it."""
        line, here = self._placed.line, complex(own.x, own.y)
        index = min(int(np.abs(line - here).argmin()), len(line) - 2)
        return index, ((here - line[index]) * np.exp(-1j * np.angle(line[index + 1] - line[index]))).imag

    def _begin(self, simulation: Simulation, step: Step, own: Record, t: float) -> None:
        if not self._steered:
            if self._placed.entry.style:
                simulation.apply(AssignDriver(simulation.tick, self._id, None))
            offset = self._project(own)[1]
            self._steered, self._speed, self._last_controls = True, float(own.speed), (math.nan, 0.0, 0)
            self._shift = (offset, offset, t - SETTLING, t - SETTLING)
        if step.change_lane:
            lane, offset = simulation.roads.lanes[own.lane], self._project(own)[1]
            away = -self._placed.towards or (LEFT if lane["left"] >= 0 else RIGHT)
            side = {"left": LEFT, "right": RIGHT, "towards": -away, "away": away}[step.change_lane]
            width = 2.0 * simulation.roads.points["half_width"][lane["first_point"] + lane["point_count"] // 2]
            width = float(width) if own.lane >= 0 and width > 2.5 else LANE_WIDTH
            self._shift = (offset, (round(offset / width) + side) * width, t, t + (step.seconds or USUAL_SECONDS))
        elif step.cross:
            self._speed, self._rate = step.cross, float(own.vehicle.max_accel)
            self._pedals_until = t + (step.seconds or ACROSS / step.cross)
        else:
            fastest = float(own.vehicle.max_speed) if step.to is None else step.to
            self._speed = min(step.to or 0.0, own.speed) if step.brake else max(fastest, own.speed)
            self._rate, self._pedals_until = step.brake or step.accelerate or 0.0, t + (step.seconds or math.inf)

    def _steer(self, simulation: Simulation, own: Record, t: float) -> None:
        on_foot, steer, indicator = self._placed.actor.kind == "pedestrian", 0.0, 0
        if 0.0 < self._pedals_until <= t:
            self._speed = 0.0 if on_foot else float(own.speed)
        accel = min(max((self._speed - own.speed) / simulation.settings.dt, -self._rate), self._rate)
        if not on_foot:
            line, (start, end, began, ends) = self._placed.line, self._shift
            share = min((t + AIM_SECONDS - began) / (ends - began + AIM_SECONDS), 1.0)
            metres = max(AIM_SECONDS * own.speed, LEAST_AIM)
            index = min(self._project(own)[0] + round(metres), len(line) - 2)
            way = np.exp(1j * np.angle(line[index + 1] - line[index]))
            target = line[index] + 1j * way * (start + (end - start) * share**2 * (3.0 - 2.0 * share))
            aim = (target - complex(own.x, own.y)) / complex(own.cos, own.sin)
            steer = math.atan(2.0 * own.vehicle.wheelbase * aim.imag / abs(aim) ** 2) if aim.real > 1.0 else 0.0
            indicator = int(np.sign(end - start)) * (t < ends)
        controls = round(float(accel), 3) + 0.0, round(steer, 4) + 0.0, indicator
        if controls != self._last_controls:
            self._last_controls = controls
            simulation.apply(Drive(simulation.tick, self._id, *controls))
