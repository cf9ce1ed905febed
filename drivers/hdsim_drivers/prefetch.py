"""Software prefetching for `step_drivers`: while one driver is worked on, the next ones' memory is loaded.

It changes no result. An address often depends on a field that is itself not in the cache, so most is fetched in two
steps: for the driver `after` the next, and then for the `following` one.
"""

import numpy as np

from hdsim.engine.state import ACTOR, World
from hdsim.engine.work_queue import LARGE_WORLD
from hdsim.jit import Ints, Record, Table, hot_kernel
from hdsim.jit.intrinsics import CACHE_LINE, prefetch
from hdsim.roads.locate import prefetch_point
from hdsim.roads.tables import Roads
from hdsim_drivers.controller.path import point_at
from hdsim_drivers.controller.speed import PREVIEW
from hdsim_drivers.controller.state import CONTROLLER_STATE
from hdsim_drivers.perception.perceive import is_look_due
from hdsim_drivers.perception.state import EDIT, PERCEPTION
from hdsim_drivers.scene import SCENE, SEEN

SMALL_WORLD = 64  # slots, whose drivers stay in the cache anyway
_USUAL_LOOKS = 3  # looks that a driver usually holds at once; more need an unusually long delay
HEADS_A_LOOK = 4  # drivers whose first cache lines are prefetched for each one who looks, as a quarter do in a tick


def _lines_before(kind: np.dtype[np.void], field: str, more: int = 0) -> int:
    assert kind.fields
    return -(-(kind.fields[field][1] + more) // CACHE_LINE)


_PERCEPTION_HEAD, _EDIT_SIZE = _lines_before(PERCEPTION, "edits"), EDIT.itemsize
_SCENE_HEAD, _USUAL_SCENE = _lines_before(SCENE, "signs"), _lines_before(SCENE, "objects", 4 * SEEN.itemsize)
_CONTROLLER_HEAD, _CONTROLLER = _lines_before(CONTROLLER_STATE, "path", 80), _lines_before(CONTROLLER_STATE, "choices")
_ACTOR_HEAD = _lines_before(ACTOR, "vehicle")


@hot_kernel
def lookers_first(drivers: Table, batch: Ints, t: float) -> None:
    """Move the drivers who are due a look to the front of the batch, which helps the processor's branch prediction."""
    count = 0
    for index, slot in enumerate(batch):
        batch[index], batch[count] = batch[count], slot
        count += is_look_due(drivers[slot].perception, t)


@hot_kernel
def planners_first(drivers: Table, batch: Ints) -> None:
    count = 0
    for index, slot in enumerate(batch):
        batch[index], batch[count] = batch[count], slot
        count += drivers[slot].scene.fresh


@hot_kernel
def _next_two(drivers: Table, batch: Ints, index: int) -> tuple[Record, Record]:
    return drivers[batch[min(index + 1, len(batch) - 1)]], drivers[batch[min(index + 2, len(batch) - 1)]]


@hot_kernel
def for_batch(world: World, drivers: Table, slots: Ints) -> None:
    if world.clock[0].slots_used > LARGE_WORLD:
        for slot in slots:
            prefetch(world.actors[slot], _ACTOR_HEAD)
            prefetch(drivers[slot].perception, 1)


@hot_kernel
def for_sense(roads: Roads, world: World, drivers: Table, batch: Ints, index: int) -> None:
    clock = world.clock[0]
    if clock.slots_used <= SMALL_WORLD:
        return
    if clock.slots_used > LARGE_WORLD:  # fetch what every tick needs a little at a time, or the processor stalls
        for slot in batch[HEADS_A_LOOK * index : HEADS_A_LOOK * (index + 1)]:
            prefetch(drivers[slot].scene, _SCENE_HEAD)
            prefetch(drivers[slot].controller, _CONTROLLER_HEAD)
            prefetch_point(roads, roads.lanes[max(world.actors[slot].lane, 0)], world.actors[slot].s)
    following, after = _next_two(drivers, batch, index)
    perception, free = following.perception, 0
    if not is_look_due(perception, clock.t):
        return
    prefetch(after.perception, _PERCEPTION_HEAD)
    prefetch(after.controller, _CONTROLLER)
    prefetch(perception.edits[0], perception.edit_count * _EDIT_SIZE // CACHE_LINE + 2)
    for number in range(_USUAL_LOOKS):
        free += (free == number) & ((perception.due[number] != 0.0) | (perception.current == number))
    prefetch(perception.looks[free], _USUAL_SCENE)
    for number in range(4 if clock.slots_used > LARGE_WORLD else 0):
        prefetch(roads.lanes[following.controller.path.lanes[number]], 2)


@hot_kernel
def _due_look(perception: Record, t: float) -> Record:
    """A guess at the look that `apply_delay` will take up."""
    number = max(perception.current, 0)
    for other in range(_USUAL_LOOKS):
        number = other if (perception.due[other] > 0.0) & (perception.due[other] <= t) else number
    return perception.looks[number]


@hot_kernel
def for_edit(roads: Roads, world: World, drivers: Table, batch: Ints, index: int) -> None:
    (following, after), clock = _next_two(drivers, batch, index), world.clock[0]
    if clock.slots_used <= SMALL_WORLD or not following.scene.fresh:
        return
    prefetch(drivers[batch[min(index + 3, len(batch) - 1)]].perception, _PERCEPTION_HEAD)
    prefetch(_due_look(after.perception, clock.t), _USUAL_SCENE)
    prefetch(following.scene, _USUAL_SCENE)
    for number in range(following.perception.selective_count):
        prefetch(following.perception.edits[following.perception.selective[number]], 2)
    look = _due_look(following.perception, clock.t)
    for number in range(look.count):
        seen = look.objects[number]
        prefetch_point(roads, roads.lanes[max(seen.lane, 0)], seen.s)
        prefetch_point(roads, roads.lanes[max(seen.lane, 0)], seen.s + seen.speed * (clock.t - seen.t))


@hot_kernel
def for_control(roads: Roads, world: World, drivers: Table, batch: Ints, index: int) -> None:
    following, after = _next_two(drivers, batch, index)
    controller, scene = following.controller, following.scene
    if world.clock[0].slots_used <= SMALL_WORLD or not scene.fresh or controller.path.count == 0:
        return
    prefetch(point_at(roads, controller.path, controller.s + PREVIEW * scene.speed), 1)
    if world.clock[0].slots_used > LARGE_WORLD:
        prefetch(after.controller, _CONTROLLER)
        for number in range(1, 4):
            prefetch(roads.lanes[after.controller.path.lanes[number]], 2)
            prefetch(roads.points[roads.lanes[controller.path.lanes[number]].first_point], 1)
        for number in range(scene.count):
            seen = scene.objects[number]
            ahead = (seen.x - scene.x) * scene.cos + (seen.y - scene.y) * scene.sin
            prefetch(point_at(roads, controller.path, controller.s + ahead), 1)
