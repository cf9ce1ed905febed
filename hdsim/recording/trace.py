"""The trace: every actor's state at every tick, hashed and buffered as it is made."""

from typing import NamedTuple

import numpy as np

from hdsim.engine.kinds import PEDESTRIAN
from hdsim.engine.state import WRECK, World
from hdsim.engine.work_queue import BATCH, batches_of
from hdsim.jit import Table, kernel, record, table
from hdsim.rng import scramble

BUFFER_ROWS = 1 << 15

TRACE = record(
    ("x", "f8"),
    ("y", "f8"),
    ("tick", "i4"),
    ("id", "i4"),
    ("z", "f4"),
    ("heading", "f4"),
    ("speed", "f4"),
    ("length", "f4"),
    ("width", "f4"),
    ("accel", "f4"),
    ("steer", "f4"),
    ("lane", "i4"),
    ("d", "f4"),  # m to the left of the centre of `lane`
    ("cause_actor", "i4"),  # id of the actor that the command responded to, or -1
    ("kind", "i1"),
    ("indicator", "i1"),
    ("cause", "i1"),  # code of the reason for the actor's command, as in COMMAND; 0 for none
    ("wrecked", "?"),
)

TALLY = record(("hash", "u8"), ("vehicle_steps", "i8"), ("speed_sum", "f8"), ("row_count", "i8"))


class Trace(NamedTuple):
    tally: Table  # one TALLY, the totals of the episode so far
    shares: Table  # a TALLY for each batch of slots: its share of the current tick, which `close_tick` adds to `tally`
    rows: Table  # buffer of TRACE rows; of length 0 if rows are not being kept


def new_trace(capacity: int, keep_rows: bool) -> Trace:
    rows = table(max(BUFFER_ROWS, 8 * capacity) if keep_rows else 0, TRACE)
    return Trace(table(1, TALLY), table(batches_of(capacity), TALLY), rows)


def take_rows(trace: Trace) -> Table:
    if not len(trace.rows):
        return trace.rows
    count = trace.tally["row_count"]
    rows = trace.rows[: count[0]].view(np.uint8).copy().view(TRACE)  # numpy copies records field by field
    count[0] = 0
    return rows


@kernel
def is_nearly_full(trace: Trace, world: World) -> bool:
    return bool(len(trace.rows) > 0 and trace.tally[0].row_count + 2 * len(world.actors) > len(trace.rows))


@kernel
def _fold(state: np.uint64, value: float) -> np.uint64:
    """Mix a number into a hash. Changing either argument alone always changes the result."""
    product = (state ^ np.float64(value).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return product ^ (product >> np.uint64(29))


@kernel
def record_actors(world: World, trace: Trace, first: int, last: int) -> None:
    """Hash and record one batch of slots. Its rows go where they would be if no earlier slot were empty."""
    tick, start = world.clock[0].tick, trace.tally[0].row_count + first
    states, vehicles, speeds, count = np.uint64(0), 0, 0.0, 0  # hashes are summed, so slot order does not matter
    for slot in range(first, last):
        actor = world.actors[slot]
        if not actor.status:
            continue
        states += _fold(_fold(_fold(_fold(np.uint64(actor.id), actor.heading), actor.speed), actor.x), actor.y)
        if actor.kind < PEDESTRIAN:
            vehicles += 1
            speeds += abs(actor.speed)
        if len(trace.rows) > 0:
            row = trace.rows[start + count]
            count += 1
            row.tick, row.id, row.kind, row.wrecked = tick, actor.id, actor.kind, actor.status == WRECK
            row.x, row.y, row.z, row.heading, row.speed = actor.x, actor.y, actor.z, actor.heading, actor.speed
            row.length, row.width, row.accel, row.steer = actor.length, actor.width, actor.accel, actor.steer
            row.lane, row.d, row.indicator = actor.lane, actor.d, actor.indicator
            row.cause = actor.command.cause if not row.wrecked else 0
            row.cause_actor = actor.command.cause_actor if row.cause else -1
    share = trace.shares[first // BATCH]
    share.hash, share.vehicle_steps, share.speed_sum, share.row_count = states, vehicles, speeds, count


@kernel
def close_tick(world: World, trace: Trace, stepping: bool) -> None:
    """Add up the batches. `stepping` is false for an episode's last state, from which no step is taken."""
    tally, states = trace.tally[0], np.uint64(0)
    start = tally.row_count
    for batch in range(batches_of(world.clock[0].slots_used)):
        share = trace.shares[batch]
        states += share.hash
        if stepping:
            tally.vehicle_steps += share.vehicle_steps
            tally.speed_sum += share.speed_sum
        if tally.row_count < start + batch * BATCH:
            for number in range(share.row_count):
                trace.rows[tally.row_count + number] = trace.rows[start + batch * BATCH + number]
        tally.row_count += share.row_count
    tally.hash = scramble(tally.hash, states)
