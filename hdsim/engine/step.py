"""One step of the embedded world: actors move, leave and collide, and lights change."""

import math

from hdsim.engine.collisions import mark_contacts, resolve_collisions
from hdsim.engine.dynamics import STANDSTILL, move_pedestrian, move_vehicle, slide_wreck, waited_for
from hdsim.engine.kinds import OBSTACLE, PEDESTRIAN
from hdsim.engine.neighbours import note_place, sort_places
from hdsim.engine.state import DEAD_END, EMPTY, LIGHT_CHANGE, WRECK, WRECK_CLEARED, World, add_event, take_away
from hdsim.engine.trajectories import move_to_goal
from hdsim.engine.work_queue import LARGE_WORLD
from hdsim.jit import Record, entry, hot_kernel, kernel
from hdsim.jit.by_reference import by_reference
from hdsim.jit.intrinsics import prefetch
from hdsim.roads.locate import prefetch_point, track_lane
from hdsim.roads.tables import AMBER, GREEN, RED, Roads

TIME_TOLERANCE = 1e-6  # s; keeps rounding from moving a change by a whole tick


@kernel
def update_lights(roads: Roads, world: World) -> None:
    clock = world.clock[0]
    now = clock.t + TIME_TOLERANCE
    if now < clock.next_light_change:
        return
    clock.next_light_change = math.inf
    for number in range(len(world.lights)):
        light, signal = world.lights[number], roads.signals[number]
        if now >= light.until:
            into_cycle = (now + clock.light_shift - signal.green_start) % signal.cycle
            if into_cycle < signal.green:
                state, start, end = GREEN, 0.0, float(signal.green)
            elif into_cycle < signal.green + signal.amber:
                state, start, end = AMBER, float(signal.green), float(signal.green + signal.amber)
            else:
                state, start, end = RED, float(signal.green + signal.amber), float(signal.cycle)
            light.state, light.since, light.until = state, now - into_cycle + start, now - into_cycle + end
            add_event(world, LIGHT_CHANGE, number, state)
        clock.next_light_change = min(clock.next_light_change, light.until)


@kernel
def _reason_to_leave(roads: Roads, actor: Record, t: float) -> int:
    if actor.status == WRECK:
        return WRECK_CLEARED if t + TIME_TOLERANCE >= actor.clear_at else -1
    if actor.drives_on or actor.scripted or actor.kind == PEDESTRIAN or actor.lane < 0:
        return -1
    lane = roads.lanes[actor.lane]
    return DEAD_END if lane.dead_end and actor.s + 0.5 * actor.length >= lane.usable_to else -1


@kernel
def move_actor(actor: Record, grip: float, dt: float) -> None:
    if actor.status == WRECK:
        slide_wreck(actor, grip, dt)
    elif actor.has_goal:
        move_to_goal(actor, dt)
        actor.indicator = actor.command.indicator
    elif actor.kind == PEDESTRIAN:
        move_pedestrian(actor, grip, dt)
    else:
        move_vehicle(actor, grip, dt)
        actor.indicator = actor.command.indicator


@hot_kernel
def follow_up(roads: Roads, actor: Record, moved: bool, t: float, elapsed: float) -> int:
    """Update the lane and standing time of an actor that has a new state. Returns its reason to leave, or -1."""
    actor.standing = actor.standing + elapsed if abs(actor.speed) < STANDSTILL else 0.0
    actor.waiting = waited_for(actor.waiting, actor.speed, elapsed)
    if actor.kind != PEDESTRIAN and moved:
        track_lane(roads, actor)
    return _reason_to_leave(roads, actor, t)


@kernel
def begin_step(clock: Record) -> None:
    clock.tick += 1
    clock.t = clock.tick * clock.dt


@kernel
def move_actors(roads: Roads, world: World, first: int, last: int) -> None:
    """Carry out the commands in some slots, and mark those who leave. Other slots are not touched."""
    clock, actors, marks = world.clock[0], world.actors, world.marks
    large = clock.slots_used > LARGE_WORLD
    for slot in range(first, last):  # short loops let the processor overlap one actor's arithmetic with the next's
        actor = actors[slot]
        if large:
            prefetch(actors[min(slot + 16, len(actors) - 1)], 4)
            prefetch(roads.lanes[max(actors[min(slot + 8, len(actors) - 1)].lane, 0)], 2)
            prefetch_point(roads, roads.lanes[max(actor.lane, 0)], actor.s + 0.5)
        if actor.status != EMPTY and (actor.kind != OBSTACLE or actor.has_goal):
            x, y = actor.x, actor.y
            move_actor(actor, clock.grip, clock.dt)
            marks[slot] = (actor.x != x) | (actor.y != y)
    for slot in range(first, last):
        actor, reason = actors[slot], -1
        if actor.status != EMPTY and (actor.kind != OBSTACLE or actor.has_goal):
            reason = follow_up(roads, actor, marks[slot] != 0, clock.t, clock.dt)
        marks[slot] = reason
        note_place(world.near, slot, actor, clock.dt)


@kernel
def settle_places(world: World) -> None:
    """Once every actor has moved: remove the ones that leave, and sort the neighbour index."""
    slots_used = world.clock[0].slots_used
    for slot in range(slots_used):
        if world.marks[slot] >= 0:
            take_away(world, world.actors[slot], world.marks[slot])
            world.near.places[slot].cell = -1
    sort_places(world.near, slots_used)


@kernel
def end_step(roads: Roads, world: World) -> bool:
    """Resolve the contacts that `mark_contacts` found, and update the lights. True if any actor was in contact."""
    touched = resolve_collisions(world)
    update_lights(roads, world)
    return touched


@entry
def step_world(roads: Roads, world: World) -> None:
    """Carry out every actor's command for one step, on one thread."""
    roads, world = by_reference(roads), by_reference(world)
    clock = world.clock[0]
    begin_step(clock)
    move_actors(roads, world, 0, clock.slots_used)
    settle_places(world)
    for slot in range(clock.slots_used):
        mark_contacts(world, slot, world.near.found)
    end_step(roads, world)
