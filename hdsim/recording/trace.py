"""The trace: every actor's state at every tick, hashed and buffered as it is made."""

from typing import NamedTuple

import numpy as np

from hdsim.dice import scramble
from hdsim.engine.kinds import PEDESTRIAN
from hdsim.engine.state import WRECK, World
from hdsim.jit import Table, kernel, record, table

BUFFER_ROWS = 1 << 16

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
    ("d", "f4"),
    ("cause_actor", "i4"),
    ("kind", "i1"),
    ("indicator", "i1"),
    ("cause", "i1"),
    ("wrecked", "?"),
)

TALLY = record(("hash", "u8"), ("vehicle_steps", "i8"), ("speed_sum", "f8"), ("row_count", "i8"))


class Trace(NamedTuple):
    tally: Table  # one TALLY
    rows: Table  # TRACE; none are kept if it is empty


def new_trace(capacity: int, keep_rows: bool) -> Trace:
    return Trace(table(1, TALLY), table(max(BUFFER_ROWS, 8 * capacity) if keep_rows else 0, TRACE))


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
def _bits(value: float) -> np.uint64:
    return np.float64(value).view(np.uint64)


@kernel
def record_tick(world: World, trace: Trace, stepping: bool) -> None:
    """`stepping` is false for an episode's last state, from which no step is taken."""
    clock, tally = world.clock[0], trace.tally[0]
    states = np.uint64(0)  # a sum, so that it does not depend on which slot an actor has
    for slot in range(clock.slots_used):
        actor = world.actors[slot]
        if not actor.status:
            continue
        motion = scramble(_bits(actor.heading), np.uint64(actor.id)) ^ _bits(actor.speed)
        states += scramble(scramble(motion, _bits(actor.x)), _bits(actor.y))
        if stepping and actor.kind < PEDESTRIAN:
            tally.vehicle_steps += 1
            tally.speed_sum += abs(actor.speed)
        if len(trace.rows) > 0:
            row = trace.rows[tally.row_count]
            tally.row_count += 1
            row.tick, row.id, row.kind, row.wrecked = clock.tick, actor.id, actor.kind, actor.status == WRECK
            row.x, row.y, row.z, row.heading, row.speed = actor.x, actor.y, actor.z, actor.heading, actor.speed
            row.length, row.width, row.accel, row.steer = actor.length, actor.width, actor.accel, actor.steer
            row.lane, row.d, row.indicator = actor.lane, actor.d, actor.indicator
            row.cause = actor.command.cause if not row.wrecked else 0
            row.cause_actor = actor.command.cause_actor if row.cause else -1
    tally.hash = scramble(tally.hash, states)
