"""Asking for drivers' memory before it is needed, so that the waits overlap. It changes no result.

Where something lies is often told by a field that is itself not in the cache, so most is asked for in steps.
"""

import numpy as np

from hdsim.engine.state import ACTOR
from hdsim.jit import Ints, Record, Table, hot_kernel, kernel
from hdsim.jit.intrinsics import CACHE_LINE, prefetch
from hdsim.roads.locate import prefetch_point
from hdsim.roads.tables import Roads
from hdsim_drivers.controller.path import point_at
from hdsim_drivers.controller.speed import PREVIEW
from hdsim_drivers.controller.state import CONTROLLER_STATE
from hdsim_drivers.perception.state import EDIT, PERCEPTION
from hdsim_drivers.scene import SCENE, SEEN

AHEAD = 3  # drivers between two steps


def _lines_before(kind: np.dtype[np.void], field: str, more: int = 0) -> int:
    assert kind.fields
    return -(-(kind.fields[field][1] + more) // CACHE_LINE)


_PERCEPTION_HEAD, _EDIT_SIZE = _lines_before(PERCEPTION, "edits"), EDIT.itemsize
_SCENE_HEAD, _USUAL_SCENE = _lines_before(SCENE, "signs"), _lines_before(SCENE, "objects", 4 * SEEN.itemsize)
_CONTROLLER_HEAD, _CONTROLLER = _lines_before(CONTROLLER_STATE, "path", 80), _lines_before(CONTROLLER_STATE, "choices")
_ACTOR_HEAD = _lines_before(ACTOR, "vehicle")


@kernel
def fetch_for_tick(roads: Roads, actors: Table, drivers: Table, cues: Table, slots: Ints) -> None:
    """For a world that is too large for the cache. Neighbours in the batch then find each other there too."""
    for index in range(len(slots) + AHEAD):
        if index < len(slots):
            driver = drivers[slots[index]]
            prefetch(actors[slots[index]], _ACTOR_HEAD)
            prefetch(driver.perception, 1)
            prefetch(cues[slots[index]], 1)
        if index >= AHEAD:
            prefetch(roads.lanes[max(actors[slots[index - AHEAD]].lane, 0)], 2)


@hot_kernel
def fetch_head(roads: Roads, actor: Record, driver: Record) -> None:
    """What every tick needs."""
    prefetch(driver.scene, _SCENE_HEAD)
    prefetch(driver.controller, _CONTROLLER_HEAD)
    prefetch_point(roads, roads.lanes[max(actor.lane, 0)], actor.s)


@hot_kernel
def fetch_clocks(perception: Record) -> None:
    prefetch(perception, _PERCEPTION_HEAD)


@hot_kernel
def fetch_for_look(roads: Roads, following: Record, after: Record, large: bool) -> None:
    perception, path = following.perception, following.controller.path
    fetch_clocks(after.perception)
    prefetch(after.controller, _CONTROLLER)
    prefetch(perception.edits[0], perception.edit_count * _EDIT_SIZE // CACHE_LINE + 2)
    free = 0
    for number in range(3):  # a longer delay than that is rare
        free += (free == number) & ((perception.due[number] != 0.0) | (perception.current == number))
    prefetch(perception.looks[free], _USUAL_SCENE)
    for index in range(1, 4 if large else 1):
        prefetch(roads.lanes[path.lanes[index]], 2)


@hot_kernel
def fetch_for_scene(roads: Roads, t: float, following: Record, after: Record) -> None:
    prefetch(after.perception.looks[after.perception.current], _USUAL_SCENE)
    prefetch(following.scene, _USUAL_SCENE)
    for number in range(following.perception.selective_count):
        prefetch(following.perception.edits[following.perception.selective[number]], 2)
    look = following.perception.looks[following.perception.current]
    for number in range(look.count):
        seen = look.objects[number]
        prefetch_point(roads, roads.lanes[max(seen.lane, 0)], seen.s)
        prefetch_point(roads, roads.lanes[max(seen.lane, 0)], seen.s + seen.speed * (t - seen.t))


@hot_kernel
def fetch_for_plan(roads: Roads, following: Record, after: Record, large: bool) -> None:
    controller, scene = following.controller, following.scene
    if controller.path.count == 0:
        return
    prefetch(point_at(roads, controller.path, controller.s + PREVIEW * scene.speed), 1)
    if large:
        prefetch(after.controller, _CONTROLLER)
        for index in range(1, 4):
            prefetch(roads.lanes[after.controller.path.lanes[index]], 2)
            prefetch(roads.points[roads.lanes[controller.path.lanes[index]].first_point], 1)
        for number in range(scene.count):
            seen = scene.objects[number]
            ahead = (seen.x - scene.x) * scene.cos + (seen.y - scene.y) * scene.sin
            prefetch(point_at(roads, controller.path, controller.s + ahead), 1)
