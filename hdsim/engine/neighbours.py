"""Neighbour search in a spatial hash: a square grid that wraps around, so that its size follows the number of actors.

Cells are numbered column by column, and the numbers wrap around at the "seam". The "members" are the actors, sorted by
cell, so those near a point form one contiguous run for each column.
"""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from hdsim.jit import Ints, Record, Table, hot_kernel, kernel, record, table
from hdsim.jit.simd import WIDTH, append_near
from hdsim.roads.point_index import cell_of

CELL = 32.0  # m
SLACK = 0.1  # m added to a search radius, to cover float32 rounding up to 500 km from the origin
SPARE = WIDTH  # extra entries at the end of each array, since SIMD reads and writes `WIDTH` entries at a time

PLACE = record(("x", "f8"), ("y", "f8"), ("extent", "f4"), ("cell", "i4"))  # cell -1 for an empty slot


class NeighbourIndex(NamedTuple):
    side: int  # cells along each side of the grid, a power of two
    origin_x: float
    origin_y: float
    places: Table  # PLACE, by slot
    starts: Ints  # (side² + 1,): cell c holds the members from starts[c] to starts[c + 1]
    slots: Ints  # each member's slot; the next three arrays hold its position from the origin and its extent
    xs: npt.NDArray[np.float32]
    ys: npt.NDArray[np.float32]
    extents: npt.NDArray[np.float32]
    found: Ints  # slots, as left by the last `gather`


def new_index(capacity: int, origin: tuple[float, float] = (0.0, 0.0)) -> NeighbourIndex:
    side = 16
    while side * side < 4 * capacity:
        side *= 2
    slots, xs, ys, extents, found = (table(capacity + SPARE, kind) for kind in ("i4", "f4", "f4", "f4", "i4"))
    places, starts = table(capacity, PLACE), table(side * side + 1, "i4")
    return NeighbourIndex(side, *origin, places, starts, slots, xs, ys, extents, found)


def by_neighbourhood(index: NeighbourIndex, slots_used: int) -> npt.NDArray[np.intp]:
    """The slots along a Z-order curve, on which any stretch covers a compact area."""
    column, row = np.divmod(index.places["cell"][:slots_used], index.side)
    key = sum(
        (column >> bit & 1) << 2 * bit + 1 | (row >> bit & 1) << 2 * bit for bit in range(index.side.bit_length())
    )
    return np.argsort(key)


@hot_kernel
def extent_of(actor: Record, dt: float) -> float:
    """A bound on how far from its centre any part of an actor has been during the last step."""
    longer, shorter = max(actor.length, actor.width), min(actor.length, actor.width)
    return 0.5 * longer + 0.25 * shorter + abs(actor.speed) * dt + 0.2


@hot_kernel
def _cell(side: int, column: int, row: int) -> int:
    """The number of a cell, offset so that the seam lies away from the middle of the map, where the traffic is."""
    return ((column + (side >> 1)) * side + row + (side >> 1)) & (side * side - 1)


@hot_kernel
def note_place(index: NeighbourIndex, slot: int, actor: Record, dt: float) -> None:
    place, cell = index.places[slot], _cell(index.side, cell_of(actor.x, CELL), cell_of(actor.y, CELL))
    place.x, place.y, place.extent, place.cell = actor.x, actor.y, extent_of(actor, dt), cell if actor.status else -1


@kernel
def sort_places(index: NeighbourIndex, slots_used: int) -> None:
    starts, places = index.starts, index.places
    for cell in range(len(starts)):
        starts[cell] = 0
    for slot in range(slots_used):
        if places[slot].cell >= 0:
            starts[places[slot].cell] += 1
    total = 0
    for cell in range(len(starts)):
        total += starts[cell]
        starts[cell] = total
    for slot in range(slots_used):
        place = places[slot]
        if place.cell >= 0:
            member = starts[place.cell] - 1
            starts[place.cell], index.slots[member], index.extents[member] = member, slot, place.extent
            index.xs[member], index.ys[member] = place.x - index.origin_x, place.y - index.origin_y


@kernel
def rebuild(index: NeighbourIndex, actors: Table, slots_used: int, dt: float) -> None:
    for slot in range(slots_used):
        note_place(index, slot, actors[slot], dt)
    sort_places(index, slots_used)


@hot_kernel
def gather_roughly(index: NeighbourIndex, x: float, y: float, radius: float, extent: float, found: Ints) -> int:
    """Put the slots of the actors within `radius` into `found`, and return how many. Some may be `SLACK` farther.

    An actor is kept only if its own extent (see `extent_of`) also comes within `extent` of the point.
    """
    side, count, starts = index.side, 0, index.starts
    first_column, first_row = cell_of(x - radius, CELL), cell_of(y - radius, CELL)
    columns = min(cell_of(x + radius, CELL) - first_column + 1, side)
    rows = min(cell_of(y + radius, CELL) - first_row + 1, side)
    members = index.xs, index.ys, index.extents, index.slots
    query = x - index.origin_x, y - index.origin_y, radius + SLACK, extent + SLACK
    for column in range(first_column, first_column + columns):
        low = _cell(side, column, first_row)
        high = low + rows
        while high > 0:  # runs a second time only if the rows cross the seam
            member, end = int(starts[low]), starts[min(high, side * side)]
            while True:
                count = append_near(members, member, end, query, found, count)
                member += WIDTH
                if member >= end:
                    break
            low, high = 0, high - side * side
    return count


@kernel
def gather(index: NeighbourIndex, x: float, y: float, radius: float) -> int:
    """Put the slots of the actors within `radius` into `index.found`, and return how many. For one thread only."""
    found, count = index.found, 0
    for entry in range(gather_roughly(index, x, y, radius, radius, found)):
        found[count], place = found[entry], index.places[found[entry]]
        count += (place.x - x) ** 2 + (place.y - y) ** 2 <= radius * radius
    return count
