"""The compiled loop. This is the one place that states the order of events in a tick."""

from typing import NamedTuple

import numpy as np

from hdsim.compiler.hardware import prefetch
from hdsim.compiler.reference import by_reference
from hdsim.engine.collisions import mark_contacts
from hdsim.engine.neighbours import SPARE, note_place, sort_places
from hdsim.engine.state import COLLISION, LEAVE, World
from hdsim.engine.step import begin_step, end_step, move_actors, settle_places
from hdsim.engine.team import BATCH, LARGE_WORLD, NONE_LEFT, finish_batch, new_board, next_batch, post
from hdsim.jit import Ints, Table, entry, kernel, table
from hdsim.measures.referee import RUNNING, Referee, watch
from hdsim.recording.trace import Trace, close_tick, is_nearly_full, record_actors
from hdsim.roads.tables import Roads
from hdsim_drivers.crowd import WORKSPACE, Crowd, drive_crowd, note_cues
from hdsim_drivers.stacks.builtin import step_planner, track_objects
from hdsim_drivers.stacks.sensors import observe
from hdsim_drivers.styles.lapse_clocks import LapseClocks, LapseLog, begin_due_lapses, is_log_full
from hdsim_drivers.walking.state import Walkers
from hdsim_drivers.walking.walk import walk_all
from hdsim_scenarios.seat import COMPILED, NO_STACK, PLAYBACK, PYTHON, WATCHING, Cockpit

PLACE, DRIVE, RECORD, MOVE, TOUCH = range(5)  # the stages that threads share


class Crew(NamedTuple):
    board: Table
    workspaces: Table  # WORKSPACE, by thread
    found: Ints  # a stretch for each thread
    order: Ints  # the slots in use and then the others, neighbours together. It changes no result
    asked: Table  # one flag: a driver has posted a question in this tick


def new_crew(capacity: int, threads: int) -> Crew:
    found, order = table(threads * (capacity + SPARE), "i4"), np.arange(capacity, dtype=np.int32)
    return Crew(new_board(), table(threads, WORKSPACE), found, order, table(1, "?"))


@kernel
def _work(roads: Roads, world: World, crowd: Crowd, trace: Trace, crew: Crew, thread: int) -> None:
    clock, found = world.clock[0], crew.found[thread * len(world.near.found) :]
    while True:
        stage, first = next_batch(crew.board, thread == 0)
        if stage == NONE_LEFT:
            return
        last = min(first + BATCH, clock.slots_used)
        if stage == DRIVE:
            if drive_crowd(roads, world, crowd, crew.order[first:last], crew.workspaces[thread], found):
                crew.asked[0] = True
        elif stage == TOUCH:
            for index in range(first, last):
                if clock.slots_used > LARGE_WORLD:
                    prefetch(world.actors[crew.order[min(index + 12, clock.slots_used - 1)]], 2)
                    prefetch(world.near.places[crew.order[min(index + 12, clock.slots_used - 1)]], 1)
                mark_contacts(world, crew.order[index], found)
        elif stage == RECORD:
            record_actors(world, trace, first, last)
        else:
            if stage == MOVE:
                move_actors(roads, world, first, last)
            else:
                for slot in range(first, last):
                    note_place(world.near, slot, world.actors[slot], clock.dt)
            note_cues(roads, world, crowd, first, last)
        finish_batch(crew.board)


@kernel
def _together(stage: int, roads: Roads, world: World, crowd: Crowd, trace: Trace, crew: Crew) -> None:
    post(crew.board, stage, world.clock[0].slots_used)
    _work(roads, world, crowd, trace, crew, 0)


@kernel
def _find_places(roads: Roads, world: World, crowd: Crowd, trace: Trace, crew: Crew) -> None:
    _together(PLACE, roads, world, crowd, trace, crew)
    sort_places(world.near, world.clock[0].slots_used)


@entry
def advance(
    roads: Roads,
    world: World,
    crowd: Crowd,
    walkers: Walkers,
    cockpit: Cockpit,
    referee: Referee,
    trace: Trace,
    crew: Crew,
    lapses: LapseClocks,
    log: LapseLog,
    thread: int,
    until: int,
    steps: bool,
) -> bool:
    """Run up to tick `until`, or until Python is needed. True if that is to answer `seat.frame` with a command.

    Without `steps` it returns once everybody has decided, for a world that is moved by another simulator. Any `thread`
    but 0 only helps, until it is dismissed.
    """
    roads, world, crowd, crew = by_reference(roads), by_reference(world), by_reference(crowd), by_reference(crew)
    walkers, referee, trace = by_reference(walkers), by_reference(referee), by_reference(trace)
    if thread > 0:
        _work(roads, world, crowd, trace, crew, thread)
        return False
    clock, seat, verdict = world.clock[0], cockpit.seat[0], referee.verdict[0]
    _find_places(roads, world, crowd, trace, crew)  # Python may have added or moved actors
    while clock.tick < until:
        begin_due_lapses(world, crowd, lapses, log)
        ego = world.actors[seat.slot]
        if seat.source != NO_STACK:
            if seat.source != PLAYBACK and seat.answered <= clock.tick:
                observe(roads, world, ego, seat.sensors, cockpit.lines, cockpit.backlog, seat.frame)
                seat.frame.route_start = verdict.passed + 1
                if seat.source == PYTHON:
                    return True
            if seat.source == WATCHING:
                track_objects(roads, seat.planner, seat.frame)
            elif seat.source == COMPILED:
                command, work = cockpit.commands[clock.tick], crew.workspaces[0]
                step_planner(roads, seat.frame, cockpit.legs, seat.planner, work.desk, work.gaze, clock.dt, command)
            if clock.tick >= seat.delay_ticks:
                ego.command = cockpit.commands[clock.tick - seat.delay_ticks]
        crew.asked[0] = False
        _together(DRIVE, roads, world, crowd, trace, crew)
        walk_all(world, walkers)
        _together(RECORD, roads, world, crowd, trace, crew)
        close_tick(world, trace, True)
        if not steps:
            return False
        first_event = clock.event_count
        begin_step(clock)
        _together(MOVE, roads, world, crowd, trace, crew)
        settle_places(world)
        _together(TOUCH, roads, world, crowd, trace, crew)
        touched = end_step(roads, world)
        if seat.source != NO_STACK:
            if touched:  # the stack's vehicle may have been pushed back, with no event to return for
                _find_places(roads, world, crowd, trace, crew)
            watch(roads, world, referee, ego)
        for number in range(first_event, clock.event_count):
            if world.events[number].kind == COLLISION or world.events[number].kind == LEAVE:
                return False
        full = 2 * clock.event_count > len(world.events) or is_nearly_full(trace, world) or is_log_full(log)
        if crew.asked[0] or full or verdict.status != RUNNING:
            return False
    return False


@entry
def record_last_tick(world: World, trace: Trace) -> None:
    world, trace, slots_used = by_reference(world), by_reference(trace), world.clock[0].slots_used
    for first in range(0, slots_used, BATCH):
        record_actors(world, trace, first, min(first + BATCH, slots_used))
    close_tick(world, trace, False)
