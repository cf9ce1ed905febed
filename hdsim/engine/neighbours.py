"""Who is near whom: a square grid that wraps around, so that its size follows the number of actors."""

from typing import NamedTuple

import numpy as np

from hdsim.jit import Ints, Table, kernel, record, table
from hdsim.roads.point_index import cell_of

CELL = 32.0  # m

MEMBER = record(("x", "f8"), ("y", "f8"), ("slot", "i4"))


class NeighbourIndex(NamedTuple):
    starts: Ints  # (side² + 1,): cell c holds members[starts[c] : starts[c + 1]]
    members: Table
    found: Ints  # slots, as left by the last `gather`


def new_index(capacity: int) -> NeighbourIndex:
    side = 16
    while side * side < 4 * capacity:
        side *= 2
    return NeighbourIndex(np.zeros(side * side + 1, np.int32), table(capacity, MEMBER), np.zeros(capacity, np.int32))


@kernel
def _side(index: NeighbourIndex) -> int:
    return int((len(index.starts) - 1) ** 0.5 + 0.5)


@kernel
def rebuild(index: NeighbourIndex, actors: Table, slots_used: int) -> None:
    side, starts = _side(index), index.starts
    for cell in range(len(starts)):
        starts[cell] = 0
    for slot in range(slots_used):
        actor = actors[slot]
        if actor.status:
            cell = (cell_of(actor.x, CELL) & (side - 1)) * side + (cell_of(actor.y, CELL) & (side - 1))
            index.found[slot] = cell
            starts[cell] += 1
    total = 0
    for cell in range(len(starts)):
        total += starts[cell]
        starts[cell] = total
    for slot in range(slots_used):
        actor = actors[slot]
        if actor.status:
            starts[index.found[slot]] -= 1
            member = index.members[starts[index.found[slot]]]
            member.x, member.y, member.slot = actor.x, actor.y, slot


@kernel
def gather(index: NeighbourIndex, x: float, y: float, radius: float) -> int:
    """Put the slots of the actors within `radius` into `index.found`, and return how many there are."""
    side, count = _side(index), 0
    first_column, first_row = cell_of(x - radius, CELL), cell_of(y - radius, CELL)
    columns = min(cell_of(x + radius, CELL) - first_column + 1, side)
    rows = min(cell_of(y + radius, CELL) - first_row + 1, side)
    first_row &= side - 1
    for column in range(first_column, first_column + columns):
        base = (column & (side - 1)) * side
        low, high = first_row, first_row + rows
        while high > 0:  # a column's cells are adjacent, in two runs where they wrap around
            for entry in range(index.starts[base + low], index.starts[base + min(high, side)]):
                member = index.members[entry]
                index.found[count] = member.slot
                count += (member.x - x) ** 2 + (member.y - y) ** 2 <= radius * radius
            low, high = 0, high - side
    return count
