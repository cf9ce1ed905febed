"""Seeing that a stack of another pace still meets a case's hazard.

The traffic and the lights keep their timeline. What gives is the stack's start, which is moved along the route until a
rehearsal brings the stack to the right place at the cue. So nobody pops up or changes speed to suit it.
"""

from dataclasses import dataclass, replace

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.roads.load import load_map
from hdsim.routes.route import Route
from hdsim.routes.subroute import route_part
from hdsim_scenarios.encounters.initial_state import is_clear_of
from hdsim_scenarios.encounters.lane_path import Course, course_of
from hdsim_scenarios.format.concrete_schema import Hazard
from hdsim_sim.ego import ego_body
from hdsim_sim.episode import rehearse
from hdsim_sim.forks import TraceCollector
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter

REHEARSALS = 4
ON_TIME = 1.5  # m
SAME_PACE = 0.5  # m/s
MOVING = 1.0  # m/s


@dataclass(frozen=True, eq=False)
class Recording:
    spec: EpisodeSpec  # with no stack. Its route begins before the stack's start, to leave room for a faster one
    start: int  # the point of the route at which the stack starts
    hazard: Hazard

    @property
    def route(self) -> Route:
        assert self.spec.route is not None
        return self.spec.route


def place_along(route: Route, passed: int, x: float, y: float) -> float:
    """The number of the last point passed, and the share of the way to the next."""
    passed = min(passed, len(route.points) - 2)
    here, step = route.points[passed, :2], np.diff(route.points[passed : passed + 2, :2], axis=0)[0]
    return passed + float(np.clip(((x, y) - here) @ step / max(step @ step, 1e-9), 0.0, 1.0))


def as_recorded(case: Recording, settings: EpisodeSettings) -> EpisodeSpec:
    return _starting_at(case, settings, case.start, _entries(case)[0])


def timed_for_the_stack(case: Recording, settings: EpisodeSettings) -> EpisodeSpec:
    """For a stack that drives up to the cue as the recorded one did, the case is as recorded."""
    hazard, (ego, *others) = case.hazard, _entries(case)
    ego = replace(ego, body=ego_body(settings.ego))
    ego = replace(ego, pose=ego.pose._replace(speed=min(ego.pose.speed, ego.body.max_speed)))
    course, start = course_of(load_map(settings.map, settings.signals), case.route), case.start
    for _ in range(REHEARSALS if hazard.keeps != "nothing" else 0):
        if (reached := _rehearse(case, settings, start, ego)) is None:
            break
        place, speed = reached
        wanted = hazard.cue_place
        if hazard.keeps == "arrival" and hazard.cue_speed > MOVING:
            wanted = hazard.impact_place - (hazard.impact_place - hazard.cue_place) * speed / hazard.cue_speed
        if abs(wanted - place) < ON_TIME and speed > hazard.cue_speed - SAME_PACE:
            break
        pace = ego.pose.speed if speed > hazard.cue_speed - SAME_PACE else min(ego.pose.speed, speed)
        moved = _moved(case, course, round(start + wanted - place), ego, pace, others)
        if moved is None or (moved[0] == start and abs(moved[1].pose.speed - ego.pose.speed) < SAME_PACE):
            break
        start, ego = moved
    return _starting_at(case, settings, start, ego)


def _entries(case: Recording) -> list[Enter]:
    """The stack's first."""
    return sorted((done for done in case.spec.timeline or () if isinstance(done, Enter)), key=lambda entry: entry.actor)


def _starting_at(case: Recording, settings: EpisodeSettings, start: int, ego: Enter) -> EpisodeSpec:
    rest = (done for done in case.spec.timeline or () if not (isinstance(done, Enter) and done.actor == EGO_ID))
    route = route_part(load_map(settings.map, settings.signals), case.route, start, len(case.route.points))
    return replace(case.spec, settings=settings, route=route, timeline=(ego, *rest))


def _rehearse(case: Recording, settings: EpisodeSettings, start: int, ego: Enter) -> tuple[float, float] | None:
    """The stack's place and speed at the cue. None if it does not get there: the episode itself will show why."""
    spec, collector = _starting_at(case, settings, start, ego), TraceCollector(lambda collision: True)
    simulation = rehearse(spec, round(case.hazard.cue / settings.dt), collector)
    if simulation is None or simulation.route is None or collector.ending is not None or simulation.status != "running":
        return None
    actor, passed = simulation.backend.actor(EGO_ID), simulation.route_monitor.progress[0]["passed"]
    return start + place_along(simulation.route, int(passed), actor["x"], actor["y"]), max(float(actor["speed"]), 0.0)


def _moved(
    case: Recording, course: Course, wanted: int, ego: Enter, speed: float, others: list[Enter]
) -> tuple[int, Enter] | None:
    """The start nearest to `wanted` that is fair: clear of everybody, and short of any line that lay ahead."""
    lines = course.lines[course.lines > course.s[case.start] + 0.5 * ego.body.length]
    limit = min(lines.min(initial=np.inf) - 0.5 * ego.body.length - 3.0, course.s[int(case.hazard.impact_place)] - 8.0)
    wanted = max(min(wanted, max(course.index_at(limit), case.start)), 0)
    for start in range(wanted, case.start + (1 if wanted < case.start else -1), 1 if wanted < case.start else -1):
        entry = replace(ego, pose=course.pose(start, min(speed, course.safe_speed(start, ego.body.length))))
        if all(is_clear_of(entry, other, case.spec.settings.dt) for other in others if other.tick == 0):
            return start, entry
    return None
