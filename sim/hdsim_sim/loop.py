"""The compiled simulation loop. This is the one place that states the order of events in a tick."""

from typing import NamedTuple

import numpy as np

from hdsim.engine.collisions import mark_contacts
from hdsim.engine.neighbours import SPARE, note_place, sort_places
from hdsim.engine.state import COLLISION, LEAVE, World
from hdsim.engine.step import begin_step, end_step, move_actors, settle_places
from hdsim.engine.trajectories import Trajectories, set_goals
from hdsim.engine.work_queue import BATCH, NONE_LEFT, finish_batch, new_counters, next_batch, post
from hdsim.jit import Ints, Record, Table, entry, kernel, record, table
from hdsim.jit.by_reference import by_reference
from hdsim.metrics.route_monitor import RUNNING, RouteMonitor, monitor_step
from hdsim.recording.trace import Trace, close_tick, is_nearly_full, record_actors
from hdsim.roads.tables import Roads
from hdsim.stack.frame import FRAME
from hdsim_drivers.pedestrians.state import Pedestrians
from hdsim_drivers.pedestrians.walk import step_pedestrians
from hdsim_drivers.pool import WORKSPACE, DriverPool, step_drivers
from hdsim_drivers.stacks.builtin import PLANNER, step_planner, track_objects
from hdsim_drivers.stacks.sensors import SENSORS, observe
from hdsim_drivers.styles.lapses import LapseClocks, LapseLog, begin_due_lapses, is_log_full

# Where the ego's commands come from. WATCHING is PLAYBACK, with the built-in planner tracking objects meanwhile.
NO_STACK, COMPILED, PYTHON, PLAYBACK, WATCHING = range(5)

EGO_STATE = record(
    ("frame", FRAME),
    ("sensors", SENSORS),
    ("planner", PLANNER),
    ("answered", "i8"),  # ticks for which `commands` has been given from outside
    ("delay_ticks", "i8"),
    ("slot", "i4"),
    ("source", "i4"),
)

LOCATE, DRIVE, RECORD, MOVE, COLLIDE = range(5)  # the stages that threads share


class EgoBuffers(NamedTuple):
    """The arrays in which the loop and the stack under test exchange observations and commands."""

    state: Table  # one EGO_STATE
    commands: Table  # COMMAND, by the tick in which the stack gave it
    backlog: Table  # FRAME: a ring of recent observations, for the sensors' latency
    lines: Table  # STOP_LINE: the ones that can be seen from the route
    legs: Ints  # the route, as its last lane in each bundle of parallel lanes


@entry
def give_command(
    ego_states: Table, commands: Table, tick: int, accel: float, steer: float, indicator: int, reverse: bool
) -> None:
    command = commands[tick]
    command.accel, command.steer, command.indicator, command.reverse = accel, steer, indicator, reverse
    ego_states[0].answered = tick + 1


class ThreadBuffers(NamedTuple):
    counters: Table  # of the work queue
    workspaces: Table  # WORKSPACE, by thread
    found: Ints  # scratch for neighbour searches, with a part for each thread
    order: Ints  # the slots in use and then the others, neighbours together. It changes no result
    asked: Table  # one flag: a driver has posted a question in this tick


def new_thread_buffers(capacity: int, threads: int) -> ThreadBuffers:
    found, order = table(threads * (capacity + SPARE), "i4"), np.arange(capacity, dtype=np.int32)
    return ThreadBuffers(new_counters(), table(threads, WORKSPACE), found, order, table(1, "?"))


@kernel
def _run_stage(
    stage: int, roads: Roads, world: World, pool: DriverPool, trace: Trace, shared: ThreadBuffers, thread: int
) -> None:
    """Thread 0 posts a stage and works on it to its end. Any other works on what is posted, until it is dismissed."""
    clock, found = world.clock[0], shared.found[thread * len(world.near.found) :]
    if thread == 0:
        post(shared.counters, stage, clock.slots_used)
    while True:
        posted, first = next_batch(shared.counters, thread == 0)
        if posted == NONE_LEFT:
            break
        last = min(first + BATCH, clock.slots_used)
        if posted == DRIVE:
            if step_drivers(roads, world, pool, shared.order[first:last], shared.workspaces[thread], found):
                shared.asked[0] = True
        elif posted == COLLIDE:
            for slot in shared.order[first:last]:
                mark_contacts(world, slot, found)
        elif posted == RECORD:
            record_actors(world, trace, first, last)
        elif posted == MOVE:
            move_actors(roads, world, first, last)
        else:
            for slot in range(first, last):
                note_place(world.near, slot, world.actors[slot], clock.dt)
        finish_batch(shared.counters)
    if stage == LOCATE:
        sort_places(world.near, clock.slots_used)


@kernel
def _command_ego(roads: Roads, world: World, progress: Record, buffers: EgoBuffers, work: Record) -> bool:
    """Show the stack its frame, and pass on its command once the delay is over. False if Python has yet to answer."""
    clock, state = world.clock[0], buffers.state[0]
    ego = world.actors[state.slot]
    if state.source != PLAYBACK and state.answered <= clock.tick:
        observe(roads, world, ego, state.sensors, buffers.lines, buffers.backlog, state.frame)
        state.frame.route_start = progress.passed + 1
        if state.source == PYTHON:
            return False
    if state.source == WATCHING:
        track_objects(roads, state.planner, state.frame)
    elif state.source == COMPILED:
        command = buffers.commands[clock.tick]
        step_planner(roads, state.frame, buffers.legs, state.planner, work, clock.dt, command)
    if clock.tick >= state.delay_ticks:
        ego.command = buffers.commands[clock.tick - state.delay_ticks]
    return True


@entry
def advance(
    roads: Roads,
    world: World,
    pool: DriverPool,
    pedestrians: Pedestrians,
    ego_buffers: EgoBuffers,
    route_monitor: RouteMonitor,
    trace: Trace,
    thread_buffers: ThreadBuffers,
    lapses: LapseClocks,
    log: LapseLog,
    trajectories: Trajectories,
    thread: int,
    until: int,
    steps: bool,
) -> bool:
    """Run up to tick `until`, or until Python is needed. True if a Python stack must answer `ego_state.frame`.

    Without `steps` it returns once everybody has decided, for a world that is moved by another simulator. Any `thread`
    but 0 only helps, until it is dismissed.
    """
    roads, world, pool, trace = by_reference(roads), by_reference(world), by_reference(pool), by_reference(trace)
    pedestrians, route_monitor = by_reference(pedestrians), by_reference(route_monitor)
    shared = by_reference(thread_buffers)
    if thread > 0:
        _run_stage(NONE_LEFT, roads, world, pool, trace, shared, thread)
        return False
    clock, ego_state, progress = world.clock[0], ego_buffers.state[0], route_monitor.progress[0]
    ego_buffers, has_stack = by_reference(ego_buffers), ego_state.source != NO_STACK
    _run_stage(LOCATE, roads, world, pool, trace, shared, 0)  # Python may have added or moved actors
    while clock.tick < until:
        begin_due_lapses(world, pool, lapses, log)
        if has_stack and not _command_ego(roads, world, progress, ego_buffers, shared.workspaces[0]):
            return True
        shared.asked[0] = False
        _run_stage(DRIVE, roads, world, pool, trace, shared, 0)
        step_pedestrians(world, pedestrians)
        set_goals(world, trajectories)
        _run_stage(RECORD, roads, world, pool, trace, shared, 0)
        close_tick(world, trace, True)
        if not steps:
            return False
        first_event = clock.event_count
        begin_step(clock)
        _run_stage(MOVE, roads, world, pool, trace, shared, 0)
        settle_places(world)
        _run_stage(COLLIDE, roads, world, pool, trace, shared, 0)
        touched = end_step(roads, world)
        if has_stack:
            if touched:  # the stack's vehicle may have been pushed back, with no event to return for
                _run_stage(LOCATE, roads, world, pool, trace, shared, 0)
            monitor_step(roads, world, route_monitor, world.actors[ego_state.slot])
        for number in range(first_event, clock.event_count):
            if world.events[number].kind == COLLISION or world.events[number].kind == LEAVE:
                return False
        full = 2 * clock.event_count > len(world.events) or is_nearly_full(trace, world) or is_log_full(log)
        if shared.asked[0] or full or progress.status != RUNNING:
            return False
    return False


@entry
def record_last_tick(world: World, trace: Trace) -> None:
    world, trace, slots_used = by_reference(world), by_reference(trace), world.clock[0].slots_used
    for first in range(0, slots_used, BATCH):
        record_actors(world, trace, first, min(first + BATCH, slots_used))
    close_tick(world, trace, False)
