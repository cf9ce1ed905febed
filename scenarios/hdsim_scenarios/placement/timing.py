"""Bringing an actor and the stack to one place together, by rehearsing each alone."""

import math
from dataclasses import replace

import numpy as np

from hdsim.jit import Table
from hdsim.routes.route import Route
from hdsim_scenarios.format.logical_schema import Actor
from hdsim_scenarios.placement.actor_placement import ActorPlacement, Role
from hdsim_scenarios.placement.triggers import Cues
from hdsim_scenarios.sites.lane_path import Course
from hdsim_scenarios.sites.site import Way
from hdsim_sim.episode import rehearse
from hdsim_sim.forks import TraceCollector
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Intervention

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
            spec, collector = EpisodeSpec(self._settings, self._route, (ego, *self._lights)), TraceCollector()
            rehearse(spec, self._ticks(self._settings.duration or LONGEST), collector)
            self._rows = collector.rows()
        return self._passing(self._rows, site.course, point) or usual

    def across(self, name: str, actor: Actor, number: int, way: Way) -> Role:
        """One who never gets there alone, as at a red light, is timed as if nothing held it up."""
        casting, wanted = self._casting, self.due(way.meeting) + (actor.late or 0.0)
        aim, tried = wanted, []
        for _ in range(REHEARSALS):
            role, collector = casting.across(name, actor, number, way, aim), TraceCollector()
            spec = EpisodeSpec(self._settings, None, (*self._lights, role.entry), casting.programs)
            rehearse(spec.with_settings(stack=None), self._ticks(wanted + TOO_LATE), Cues([role]), collector)
            error = (self._passing(collector.rows(), way.course, way.anchor) or math.inf) - wanted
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
