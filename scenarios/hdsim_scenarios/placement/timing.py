"""Bringing an actor and the stack to one place together, by rehearsing each alone."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hdsim.jit import Table
from hdsim.routes.route import Route
from hdsim.stack.errors import StackError
from hdsim_scenarios.encounters.lane_path import Course
from hdsim_scenarios.encounters.sites import Way
from hdsim_scenarios.format.logical_schema import Actor
from hdsim_scenarios.placement.actor_placement import ActorPlacement, Role
from hdsim_scenarios.triggers import Cues
from hdsim_sim.forks import TraceCollector
from hdsim_sim.hooks import Script, play
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Intervention
from hdsim_sim.user_stack import live_stack

REHEARSALS = 3
LONGEST = 40.0  # s of one
ON_TIME, OFF_TIME = 0.15, 1.0  # s
TOO_LATE = 8.0  # s
PASSED = 3.0  # m from a point


class Timing:
    """So a stack of any pace meets the same hazard. `lights` are those of the episode."""

    def __init__(self, casting: ActorPlacement, route: Route, lights: list[Intervention]) -> None:
        self._casting, self._route, self._lights = casting, route, lights
        self._settings = casting.settings.model_copy(update={"vehicles": 1, "pedestrians": 0, "record": True})
        self._rows: Table | None = None

    def due(self, point: int) -> float:
        """When the stack, alone, passes a point of the site's route. If it never does, when a driver would."""
        site, ego = self._casting.site, self._casting.ego
        usual = site.course.seconds(site.start, point, ego.pose.speed, ego.body.max_speed)
        if self._rows is None:
            witness = TraceCollector()
            with suppress(StackError):  # the episode itself will show it
                stack = live_stack(self._settings, site.road_map, self._route)
                simulation = Simulation(site.road_map, self._settings, self._route, stack=stack)
                script = Script([ego, *self._lights])
                script.before(simulation)
                play(simulation, [script, witness], self._ticks(self._settings.duration or LONGEST))
            self._rows = witness.rows()
        return self._passing(self._rows, site.course, point) or usual

    def across(self, name: str, actor: Actor, number: int, way: Way) -> Role:
        """One who never gets there alone, as at a red light, is timed as if nothing held it up."""
        casting, wanted = self._casting, self.due(way.meeting) + (actor.late or 0.0)
        aim, tried = wanted, []
        for _ in range(REHEARSALS):
            role, witness = casting.across(name, actor, number, way, aim), TraceCollector()
            simulation = Simulation(casting.site.road_map, self._settings, programs=casting.programs)
            hooks = [Script([*self._lights, role.entry]), Cues([role]), witness]
            play(simulation, hooks, self._ticks(wanted + TOO_LATE))
            error = (self._passing(witness.rows(), way.course, way.anchor) or math.inf) - wanted
            tried.append((abs(error), role))
            if not ON_TIME < abs(error) < math.inf:
                break
            aim -= error
        error, role = min(tried, key=lambda pair: pair[0])
        return replace(role, on_time=error < OFF_TIME)

    def _ticks(self, seconds: float) -> int:
        return max(round(min(seconds, LONGEST) / self._settings.dt), 1)

    def _passing(self, rows: Table, course: Course, point: int) -> float | None:
        pose = course.pose(point, 0.0)
        distances = np.hypot(rows["x"] - pose.x, rows["y"] - pose.y)
        if distances.min(initial=np.inf) > PASSED:
            return None
        return float(rows["tick"][distances.argmin()] * self._settings.dt)
