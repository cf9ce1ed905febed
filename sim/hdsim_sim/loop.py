"""The compiled loop. This is the one place that states the order of events in a tick."""

from typing import NamedTuple

import numpy as np

from hdsim.engine.collisions import mark_contacts
from hdsim.engine.neighbours import SPARE, note_place, sort_places
from hdsim.engine.state import COLLISION, LEAVE, World
from hdsim.engine.step import begin_step, end_step, move_actors, settle_places
from hdsim.engine.work_queue import BATCH, LARGE_WORLD, NONE_LEFT, finish_batch, new_board, next_batch, post
from hdsim.jit import Ints, Table, entry, kernel, table
from hdsim.jit.by_reference import by_reference
from hdsim.jit.intrinsics import prefetch
from hdsim.metrics.route_monitor import RUNNING, RouteMonitor, watch
from hdsim.recording.trace import Trace, close_tick, is_nearly_full, record_actors
from hdsim.roads.tables import Roads
from hdsim_drivers.pedestrians.state import Walkers
from hdsim_drivers.pedestrians.walk import walk_all
from hdsim_drivers.pool import WORKSPACE, DriverPool, note_cues, step_drivers
from hdsim_drivers.stacks.builtin import step_planner, track_objects
from hdsim_drivers.stacks.sensors import observe
from hdsim_drivers.styles.lapse_clocks import LapseClocks, LapseLog, begin_due_lapses, is_log_full
from hdsim_sim.ego_buffers import COMPILED, NO_STACK, PLAYBACK, PYTHON, WATCHING, EgoBuffers

PLACE, DRIVE, RECORD, MOVE, TOUCH = range(5)  # the stages that threads share


class ThreadBuffers(NamedTuple):
    board: Table
    workspaces: Table  # WORKSPACE, by thread
    found: Ints  # a stretch for each thread
    order: Ints  # the slots in use and then the others, neighbours together. It changes no result
    asked: Table  # one flag: a driver has posted a question in this tick


def new_thread_buffers(capacity: int, threads: int) -> ThreadBuffers:
    found, order = table(threads * (capacity + SPARE), "i4"), np.arange(capacity, dtype=np.int32)
    return ThreadBuffers(new_board(), table(threads, WORKSPACE), found, order, table(1, "?"))


@kernel
def _work(
    roads: Roads, world: World, pool: DriverPool, trace: Trace, thread_buffers: ThreadBuffers, thread: int
) -> None:
    clock, found = world.clock[0], thread_buffers.found[thread * len(world.near.found) :]
    while True:
        stage, first = next_batch(thread_buffers.board, thread == 0)
        if stage == NONE_LEFT:
            return
        last = min(first + BATCH, clock.slots_used)
        if stage == DRIVE:
            if step_drivers(
                roads, world, pool, thread_buffers.order[first:last], thread_buffers.workspaces[thread], found
            ):
                thread_buffers.asked[0] = True
        elif stage == TOUCH:
            for index in range(first, last):
                if clock.slots_used > LARGE_WORLD:
                    prefetch(world.actors[thread_buffers.order[min(index + 12, clock.slots_used - 1)]], 2)
                    prefetch(world.near.places[thread_buffers.order[min(index + 12, clock.slots_used - 1)]], 1)
                mark_contacts(world, thread_buffers.order[index], found)
        elif stage == RECORD:
            record_actors(world, trace, first, last)
        else:
            if stage == MOVE:
                move_actors(roads, world, first, last)
            else:
                for slot in range(first, last):
                    note_place(world.near, slot, world.actors[slot], clock.dt)
            note_cues(roads, world, pool, first, last)
        finish_batch(thread_buffers.board)


@kernel
def _together(
    stage: int, roads: Roads, world: World, pool: DriverPool, trace: Trace, thread_buffers: ThreadBuffers
) -> None:
    post(thread_buffers.board, stage, world.clock[0].slots_used)
    _work(roads, world, pool, trace, thread_buffers, 0)


@kernel
def _find_places(roads: Roads, world: World, pool: DriverPool, trace: Trace, thread_buffers: ThreadBuffers) -> None:
    _together(PLACE, roads, world, pool, trace, thread_buffers)
    sort_places(world.near, world.clock[0].slots_used)


@entry
def advance(
    roads: Roads,
    world: World,
    pool: DriverPool,
    walkers: Walkers,
    ego_buffers: EgoBuffers,
    route_monitor: RouteMonitor,
    trace: Trace,
    thread_buffers: ThreadBuffers,
    lapses: LapseClocks,
    log: LapseLog,
    thread: int,
    until: int,
    steps: bool,
) -> bool:
    """Run up to tick `until`, or until Python is needed. True if that is to answer `ego_state.frame` with a command.

    Without `steps` it returns once everybody has decided, for a world that is moved by another simulator. Any `thread`
    but 0 only helps, until it is dismissed.
    """
    roads, world, pool, thread_buffers = (
        by_reference(roads),
        by_reference(world),
        by_reference(pool),
        by_reference(thread_buffers),
    )
    walkers, route_monitor, trace = by_reference(walkers), by_reference(route_monitor), by_reference(trace)
    if thread > 0:
        _work(roads, world, pool, trace, thread_buffers, thread)
        return False
    clock, ego_state, progress = world.clock[0], ego_buffers.state[0], route_monitor.progress[0]
    _find_places(roads, world, pool, trace, thread_buffers)  # Python may have added or moved actors
    while clock.tick < until:
        begin_due_lapses(world, pool, lapses, log)
        ego = world.actors[ego_state.slot]
        if ego_state.source != NO_STACK:
            if ego_state.source != PLAYBACK and ego_state.answered <= clock.tick:
                observe(roads, world, ego, ego_state.sensors, ego_buffers.lines, ego_buffers.backlog, ego_state.frame)
                ego_state.frame.route_start = progress.passed + 1
                if ego_state.source == PYTHON:
                    return True
            if ego_state.source == WATCHING:
                track_objects(roads, ego_state.planner, ego_state.frame)
            elif ego_state.source == COMPILED:
                command, work = ego_buffers.commands[clock.tick], thread_buffers.workspaces[0]
                step_planner(
                    roads,
                    ego_state.frame,
                    ego_buffers.legs,
                    ego_state.planner,
                    work.scratch,
                    work.attention,
                    clock.dt,
                    command,
                )
            if clock.tick >= ego_state.delay_ticks:
                ego.command = ego_buffers.commands[clock.tick - ego_state.delay_ticks]
        thread_buffers.asked[0] = False
        _together(DRIVE, roads, world, pool, trace, thread_buffers)
        walk_all(world, walkers)
        _together(RECORD, roads, world, pool, trace, thread_buffers)
        close_tick(world, trace, True)
        if not steps:
            return False
        first_event = clock.event_count
        begin_step(clock)
        _together(MOVE, roads, world, pool, trace, thread_buffers)
        settle_places(world)
        _together(TOUCH, roads, world, pool, trace, thread_buffers)
        touched = end_step(roads, world)
        if ego_state.source != NO_STACK:
            if touched:  # the stack's vehicle may have been pushed back, with no event to return for
                _find_places(roads, world, pool, trace, thread_buffers)
            watch(roads, world, route_monitor, ego)
        for number in range(first_event, clock.event_count):
            if world.events[number].kind == COLLISION or world.events[number].kind == LEAVE:
                return False
        full = 2 * clock.event_count > len(world.events) or is_nearly_full(trace, world) or is_log_full(log)
        if thread_buffers.asked[0] or full or progress.status != RUNNING:
            return False
    return False


@entry
def record_last_tick(world: World, trace: Trace) -> None:
    world, trace, slots_used = by_reference(world), by_reference(trace), world.clock[0].slots_used
    for first in range(0, slots_used, BATCH):
        record_actors(world, trace, first, min(first + BATCH, slots_used))
    close_tick(world, trace, False)
