"""The base of backends for other simulators, whose states are copied into the engine's arrays for drivers to sense."""

import math
from abc import ABC, abstractmethod

import numpy as np

from hdsim.engine.collisions import may_collide, report_crash, take_blow
from hdsim.engine.embedded import EmbeddedBackend
from hdsim.engine.kinds import OBSTACLE
from hdsim.engine.neighbours import gather, rebuild
from hdsim.engine.state import EMPTY, LIGHT_CHANGE, VANISHED, World, add_event, take_away
from hdsim.engine.step import follow_up, move_actor
from hdsim.engine.weather import Weather
from hdsim.geometry import contact, separation
from hdsim.jit import Floats, Ints, Record, Table, entry, kernel, record, table
from hdsim.jit.by_reference import by_reference
from hdsim.roads.tables import AMBER, GREEN, Roads

AT_REST = 0.03  # m/s; a physics engine's vehicles never stand quite still
REBOUND = 0.3  # m by which two actors that collided within a step may have parted again
NO_SENSOR, NO_HIT = -2, -1

# What the other simulator says of one actor after a step. Positions are those of the box centre.
READING = record(
    ("x", "f8"),
    ("y", "f8"),
    ("z", "f4"),
    ("heading", "f4"),
    ("vx", "f4"),
    ("vy", "f4"),
    ("steer", "f4"),
    ("id", "i4"),
    ("hit", "i4"),  # the id of what its collision sensor felt, or NO_HIT. Set NO_SENSOR to let boxes decide
    ("indicator", "i1"),
)

# An actor before the step, since a collision has changed its velocity by the time that it is read.
_BEFORE = record(*((name, "f8") for name in ("x", "y", "cos", "sin", "vx", "vy", "length", "width")), ("hit", "i4"))


class ExternalBackend(EmbeddedBackend, ABC):
    """`advance` sends each actor's `command` to the other simulator, steps it, and calls `sync` and `show_lights`.

    Extend `spawn`, `set_pose` and `destroy` to do the same there. Override `fit` if it has only some sizes of vehicle,
    and `set_light` and `shift_lights` to pass a scenario's lights on. An actor without a reading has vanished.
    """

    in_the_loop = can_snapshot = False

    def __init__(self, roads: Roads, capacity: int, dt: float, seed: int, weather: Weather, wreck_seconds: float):
        super().__init__(roads, capacity, dt, seed, weather, wreck_seconds)
        self.take_events()
        self.world.lights["state"] = -1
        self._released, self._before = table(capacity, np.int32) - 1, table(capacity, _BEFORE)  # by slot
        self.memory = (self._released,)

    @abstractmethod
    def advance(self) -> None: ...

    def sync(self, readings: Table, ticks: int = 1) -> None:
        """Copy the other simulator's READING rows, sorted by id, into the world, and detect collisions."""
        _sync(self.roads, self.world, readings, self._released, self._before, ticks)
        if self.readings is not None:
            self.readings.append(readings)

    def show_lights(self, states: Ints, until: Floats | None = None) -> None:
        """Report each signal's state, and the time at which it is due to end. Pedestrians go by that.

        Without `until`, a state is expected to last for as long as in the map's own programme.
        """
        lights = self.world.lights
        for number in np.flatnonzero(lights["state"] != states).tolist():
            signal, state = self.roads.signals[number], int(states[number])
            lasts = {GREEN: signal["green"], AMBER: signal["amber"]}
            light, now = lights[number], self.clock.t
            light.state, light.since = state, now
            light.until = now + lasts.get(state, signal["cycle"] - signal["green"] - signal["amber"])
            add_event(self.world, LIGHT_CHANGE, number, state)
        if until is not None:
            lights["until"] = until


@kernel
def _find(readings: Table, actor: int) -> int:
    low, high = 0, len(readings)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if readings[middle].id < actor else (low, middle)
    return low if low < len(readings) and readings[low].id == actor else -1


@kernel
def _copy_state(actor: Record, reading: Record, elapsed: float) -> None:
    cos, sin = math.cos(float(reading.heading)), math.sin(float(reading.heading))
    vx, vy = float(reading.vx), float(reading.vy)
    speed = math.copysign(math.sqrt(vx * vx + vy * vy), vx * cos + vy * sin)
    if abs(speed) < AT_REST:
        speed = vx = vy = 0.0
    actor.accel = (speed - actor.speed) / elapsed
    actor.yaw_rate = math.atan2(sin * actor.cos - cos * actor.sin, cos * actor.cos + sin * actor.sin) / elapsed
    actor.x, actor.y, actor.z, actor.heading = reading.x, reading.y, reading.z, reading.heading
    actor.cos, actor.sin, actor.speed, actor.vx, actor.vy = cos, sin, speed, vx, vy
    actor.steer, actor.indicator = reading.steer, reading.indicator


@kernel
def _meet(world: World, a: Record, b: Record, was_a: Record, was_b: Record, elapsed: float) -> None:
    felt = was_a.hit == b.id or was_b.hit == a.id
    if not felt and (was_a.hit != NO_SENSOR or was_b.hit != NO_SENSOR or not may_collide(a, b)):
        return
    apart = separation(a, b)
    if not felt and apart > REBOUND:
        return
    share, normal_x, normal_y = contact(was_a, was_b, (was_b.vx - was_a.vx) * elapsed, (was_b.vy - was_a.vy) * elapsed)
    if share > 1.0:
        if not felt and apart > 0.0:
            return
        distance = max(math.sqrt((b.x - a.x) ** 2 + (b.y - a.y) ** 2), 0.1)
        normal_x, normal_y = (b.x - a.x) / distance, (b.y - a.y) / distance
    report_crash(world, a, b, max((was_a.vx - was_b.vx) * normal_x + (was_a.vy - was_b.vy) * normal_y, 0.0))
    take_blow(world.clock[0], a, b, 0.0, 0.0)
    take_blow(world.clock[0], b, a, 0.0, 0.0)


@entry
def _sync(roads: Roads, world: World, readings: Table, released: Ints, before: Table, ticks: int) -> None:
    roads, world = by_reference(roads), by_reference(world)
    clock = world.clock[0]
    clock.tick += ticks
    clock.t, elapsed, longest = clock.tick * clock.dt, ticks * clock.dt, 0.0
    for slot in range(clock.slots_used):
        actor, was = world.actors[slot], before[slot]
        if actor.status == EMPTY:
            continue
        was.x, was.y, was.cos, was.sin, was.vx, was.vy = actor.x, actor.y, actor.cos, actor.sin, actor.vx, actor.vy
        was.length, was.width, was.hit = actor.length, actor.width, NO_SENSOR
        longest, number = max(longest, actor.length + actor.width), _find(readings, actor.id)
        if released[slot] == actor.id:
            if actor.kind != OBSTACLE:
                move_actor(actor, clock.grip, clock.dt)
        elif number >= 0:
            _copy_state(actor, readings[number], elapsed)
            was.hit = readings[number].hit
        else:
            take_away(world, actor, VANISHED)
            continue
        if actor.kind != OBSTACLE:
            reason = follow_up(roads, actor, actor.x != was.x or actor.y != was.y, clock.t, elapsed)
            if reason >= 0:
                take_away(world, actor, reason)
    rebuild(world.near, world.actors, clock.slots_used, clock.dt)
    for slot in range(clock.slots_used):
        a = world.actors[slot]
        if a.status != EMPTY:
            for found in range(gather(world.near, a.x, a.y, longest + 2.0)):
                other = world.near.found[found]
                if other > slot:
                    _meet(world, a, world.actors[other], before[slot], before[other], elapsed)
