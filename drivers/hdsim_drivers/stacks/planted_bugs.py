"""Bugs that can be planted in a built-in stack, to see whether a search finds them."""

from collections.abc import Mapping
from typing import Any

from hdsim.errors import InputError, suggest
from hdsim.jit import Record, kernel
from hdsim.roads.tables import Roads
from hdsim_drivers.scene import slide

BUG_NAMES = ("none", "late_cut_in", "forgets_hidden", "oncoming_speed")
NO_BUG, LATE_CUT_IN, FORGETS_HIDDEN, ONCOMING_SPEED = range(len(BUG_NAMES))

SEEMING_SPEED = 0.5  # share of its speed that oncoming traffic seems to have
ONCOMING = -0.5  # cosine of the angle between the headings


def planted_bug(stack: str, args: Mapping[str, Any]) -> int:
    """What `--stack-arg` means for a built-in stack."""
    for key in args:
        if key != "bug":
            raise InputError(f"--stack-arg '{key}': '{stack}' takes only 'bug'.")
    name = str(args.get("bug", "none")).lower()
    if name not in BUG_NAMES:
        raise InputError(f"--stack-arg bug='{name}' is not known. {suggest(name, BUG_NAMES)}")
    return BUG_NAMES.index(name)


@kernel
def _is_in_a_lane_beside(roads: Roads, path: Record, seen: Record) -> bool:
    for index in range(path.count):
        if roads.lanes[path.lanes[index]].bundle == roads.lanes[seen.lane].bundle:
            return bool(path.lanes[index] != seen.lane)
    return False


@kernel
def misread(roads: Roads, bug: int, controller: Record, scene: Record, seen: Record) -> None:
    if bug == LATE_CUT_IN and seen.lane >= 0 and _is_in_a_lane_beside(roads, controller.path, seen):
        slide(roads, seen, 0.0, -seen.d)
        seen.drift, seen.indicator = 0.0, 0
    elif bug == ONCOMING_SPEED and controller.indicator != 0 and seen.cos * scene.cos + seen.sin * scene.sin < ONCOMING:
        seen.speed *= SEEMING_SPEED
