"""Asking for the memory of the next drivers while the present one is worked on. It changes no result.

What a driver needs is named by fields that are themselves not in the cache, so each is asked for in two steps.
"""

from hdsim.compiler.hardware import CACHE_LINE, prefetch
from hdsim.jit import Record, hot_kernel
from hdsim.roads.locate import prefetch_point
from hdsim.roads.tables import Roads
from hdsim_drivers.controller.mind import MIND
from hdsim_drivers.controller.path import point_at
from hdsim_drivers.controller.speed import PREVIEW
from hdsim_drivers.perception.state import EDIT, MAX_LOOKS, PERCEPTION
from hdsim_drivers.scene import SCENE, SEEN


def _lines(size: int) -> int:
    return -(-size // CACHE_LINE)


_PERCEPTION_HEAD = _lines(PERCEPTION.fields["edits"][1])  # type: ignore[index]
_USUAL_SCENE = _lines(SCENE.fields["objects"][1] + 4 * SEEN.itemsize)  # type: ignore[index]
_MIND, _EDIT_SIZE = _lines(MIND.itemsize), EDIT.itemsize


@hot_kernel
def fetch_for_look(following: Record, after: Record) -> None:
    perception = following.perception
    prefetch(after.perception, _PERCEPTION_HEAD)
    prefetch(following.mind, _MIND)
    prefetch(perception.edits[0], perception.edit_count * _EDIT_SIZE // CACHE_LINE + 1)
    free = 0
    for number in range(3):  # a longer delay than that is rare
        free += (free == number) & ((perception.due[number] != 0.0) | (perception.current == number))
    prefetch(perception.looks[min(free, MAX_LOOKS - 1)], _USUAL_SCENE)


@hot_kernel
def fetch_for_plan(roads: Roads, following: Record, after: Record) -> None:
    prefetch(after.perception, _PERCEPTION_HEAD)
    prefetch(after.perception.looks[after.perception.latest], _USUAL_SCENE)
    prefetch(following.scene, _USUAL_SCENE)
    prefetch(following.perception.edits[following.perception.selective[0]], 2)
    mind, look = following.mind, following.perception.looks[following.perception.latest]
    if mind.path.count > 0:
        prefetch(point_at(roads, mind.path, mind.s + PREVIEW * following.scene.speed), 1)
    for number in range(look.count):
        seen = look.objects[number]
        prefetch_point(roads, roads.lanes[max(seen.lane, 0)], seen.s)
