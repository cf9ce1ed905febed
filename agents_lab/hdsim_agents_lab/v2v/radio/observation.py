"""The kernel behind a driver's radio report: when the next vehicle that it sees is due, and how much road it sees."""

import math

from hdsim.engine.state import EMPTY
from hdsim.geometry import crosses_sight
from hdsim.jit import Floats, Record, Table, entry, kernel
from hdsim.jit.by_reference import by_reference
from hdsim.roads.tables import Roads
from hdsim_drivers.controller.hazards import STANDING
from hdsim_drivers.perception.attention import JUNCTION_RANGE, TALL, direct_attention
from hdsim_drivers.perception.sensing import on_another_level

PASSING_SECONDS = 0.8  # how long a vehicle that has reached the spot is still in the way


@kernel
def _next_due(scene: Record, controller: Record, to_spot: Floats, own: bool) -> float:
    due = math.inf
    if own and scene.speed > STANDING:
        seconds = (to_spot[controller.path.lanes[0]] - controller.s - 0.5 * controller.vehicle.length) / scene.speed
        due = seconds if seconds > -PASSING_SECONDS else due
    for number in range(scene.count):
        seen = scene.objects[number]
        if seen.lane >= 0 and seen.speed > STANDING:
            seconds = (to_spot[seen.lane] - seen.s - 0.5 * seen.length) / seen.speed - (scene.t - seen.t)
            due = seconds if -PASSING_SECONDS < seconds < due else due
    return due


@kernel
def _in_view(roads: Roads, actors: Table, slot: int, cells: Floats, sight: float) -> int:
    """A bit for each row of `cells` in the driver's true line of sight. It reveals no traffic, only the view."""
    eye, in_view = actors[slot], (1 << len(cells)) - 1
    for other in range(len(actors)):
        screen = actors[other]
        hides = other != slot and screen.status != EMPTY and screen.height >= TALL
        hides = hides and not on_another_level(roads, eye, screen)
        for row in range(len(cells) if hides or other == slot else 0):
            for stream in range(cells.shape[1]):
                x, y = cells[row, stream, 0], cells[row, stream, 1]
                if crosses_sight(screen, eye.x, eye.y, x, y) if hides else math.hypot(x - eye.x, y - eye.y) > sight:
                    in_view &= ~(1 << row)
    return in_view


@entry
def observe_stream(
    roads: Roads,
    actors: Table,
    drivers: Table,
    workspaces: Table,
    slot: int,
    junction: int,
    to_spot: Floats,
    cells: Floats,
    own: bool,
) -> tuple[float, int]:
    """Seconds until the next vehicle reaches the spot, and a bit for each row of `cells` that the driver is watching.

    `to_spot` is in metres from the start of each lane. With `own`, the driver's own vehicle counts as traffic.
    """
    roads, attention = by_reference(roads), workspaces[0].attention
    scene, controller = drivers[slot].scene, drivers[slot].controller
    direct_attention(roads, controller, scene.speed, attention)
    watching = junction < 0 and controller.wants_to_pass
    for index in range(attention.spot_count):
        watching |= junction >= 0 and attention.spots[index].junction == junction
    sight = scene.sight if junction < 0 else min(scene.sight, JUNCTION_RANGE)
    return _next_due(scene, controller, to_spot, own), _in_view(roads, actors, slot, cells, sight) if watching else 0
