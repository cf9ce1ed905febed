"""Runs the stack again with its observations or its commands edited. The world itself stays as it is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from hdsim.jit import Record, Table, joined
from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route
from hdsim.stack.control import Control
from hdsim.stack.frame import MAX_OBJECTS, OBJECT
from hdsim_drivers.perception.program import Program
from hdsim_sim.ego import frame_planner
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.user_stack import live_stack

ObjectEdit = Callable[[Simulation, Record, Table], Table]  # given the frame's ego and OBJECT rows, those to show
ControlEdit = Callable[[int, Control], Control]  # given the tick


@dataclass(frozen=True)
class Change:
    """What is edited, from the tick `since` on."""

    since: int
    objects: ObjectEdit | None = None
    control: ControlEdit | None = None


def with_objects(*parts: Table) -> Table:
    return joined(list(parts), OBJECT)


def edited_simulation(
    road_map: RoadMap, settings: EpisodeSettings, route: Route, programs: Mapping[str, Program], change: Change
) -> Simulation:
    """An empty simulation, with the stack reset. Both this and its steps may raise `StackError`."""
    stack = live_stack(settings, road_map, route) or frame_planner(road_map, route, settings)

    def step(frame: Record) -> Control:
        if simulation.tick < change.since:
            return stack(frame)
        if change.objects:
            frame = frame.copy()
            shown = change.objects(simulation, frame["ego"], frame["objects"][: frame["object_count"]].copy())
            away = np.hypot(shown["x"] - frame["ego"]["x"], shown["y"] - frame["ego"]["y"])
            nearest = np.argsort(away, kind="stable")[:MAX_OBJECTS]
            frame["objects"][: len(nearest)], frame["object_count"] = shown[nearest], len(nearest)
        return change.control(simulation.tick, stack(frame)) if change.control else stack(frame)

    simulation = Simulation(road_map, settings, route, stack=step, programs=programs)
    return simulation
