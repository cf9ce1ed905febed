"""The embedded backend: hdsim's own engine, behind the backend contract."""

import math

import numpy as np

from hdsim.engine.backend import Backend, Pose
from hdsim.engine.bodies import Body
from hdsim.engine.kinds import KIND_NAMES, PEDESTRIAN
from hdsim.engine.neighbours import note_place
from hdsim.engine.state import ACTIVE, ACTOR, EMPTY, LIGHT_CHANGE, World, add_event, new_world
from hdsim.engine.step import step_world, update_lights
from hdsim.engine.weather import Weather
from hdsim.jit import Floats, Record, Table, entry, table
from hdsim.jit.by_reference import by_reference
from hdsim.roads.locate import track_lane
from hdsim.roads.tables import Roads

_BLANK = table(1, ACTOR)


class EmbeddedBackend(Backend):
    can_snapshot = True
    in_the_loop = True
    memory: tuple[Table, ...] = ()
    readings: list[Table] | None = None

    def __init__(self, roads: Roads, capacity: int, dt: float, seed: int, weather: Weather, wreck_seconds: float):
        self.roads = roads
        origin = float(roads.points["x"][0]), float(roads.points["y"][0])
        self.world = new_world(capacity, len(roads.signals), origin)
        clock = self.clock = self.world.clock[0]
        clock.dt, clock.seed, clock.wreck_seconds = dt, seed, wreck_seconds
        clock.visibility, clock.grip = weather
        self._event_count, self._no_events = self.world.clock["event_count"], self.world.events[:0]
        self._ids, self._statuses, self._slots = self.world.actors["id"], self.world.actors["status"], dict[int, int]()
        _start_lights(roads, self.world)

    def slot_of(self, actor: int) -> int | None:
        slot = self._slots.get(actor, -1)  # only a guess, since actors leave and snapshots are restored
        if slot < 0 or self._ids[slot] != actor or not self._statuses[slot]:
            slot = _find_slot(self.world.actors, actor)
            self._remember(actor, slot)
        return slot if slot >= 0 else None

    def _remember(self, actor: int, slot: int) -> None:
        if len(self._slots) > 4 * len(self._ids):
            self._slots.clear()
        self._slots[actor] = slot

    def _present(self, actor: int) -> int:
        slot = self.slot_of(actor)
        if slot is None:
            raise KeyError(f"there is no actor {actor}")
        return slot

    def actor(self, actor: int) -> Record:
        return self.world.actors[self._present(actor)]

    def spawn(self, actor: int, body: Body, pose: Pose, drives_on: bool = False) -> int:
        kind, sizes = KIND_NAMES.index(body.kind), np.array(body[1:], np.float64)
        slot = _spawn(self.world, int(actor), kind, sizes, bool(drives_on))
        if slot < 0:
            raise RuntimeError(f"the world has room for {len(self.world.actors)} actors")
        self._remember(actor, slot)
        _place(self.roads, self.world, slot, *map(float, pose))
        return slot

    def destroy(self, actor: int) -> None:
        slot = self._present(actor)
        self._statuses[slot], self.world.near.places["cell"][slot] = EMPTY, -1

    def set_pose(self, actor: int, pose: Pose) -> None:
        _place(self.roads, self.world, self._present(actor), *map(float, pose))

    def apply_control(self, actor: int, accel: float, steer: float, indicator: int = 0, reverse: bool = False) -> None:
        command = self.actor(actor).command
        command.accel, command.steer, command.indicator, command.reverse = accel, steer, indicator, reverse

    def set_light(self, signal: int, state: int, seconds: float) -> None:
        light = self.world.lights[signal]
        light.state, light.since, light.until = state, self.clock.t, self.clock.t + seconds
        self.clock.next_light_change = min(self.clock.next_light_change, light.until)
        add_event(self.world, LIGHT_CHANGE, signal, state)

    def shift_lights(self, seconds: float) -> None:
        self.clock.light_shift += seconds
        self.clock.next_light_change = self.world.lights["until"] = 0.0
        _start_lights(self.roads, self.world)

    def advance(self) -> None:
        step_world(self.roads, self.world)

    def take_events(self) -> Table:
        count, self._event_count[0] = self._event_count[0], 0
        return self.world.events[:count].copy() if count else self._no_events


@entry
def _find_slot(actors: Table, actor: int) -> int:
    for slot in range(len(actors)):
        if actors[slot].id == actor and actors[slot].status != EMPTY:
            return slot
    return -1


@entry
def _spawn(world: World, number: int, kind: int, sizes: Floats, drives_on: bool) -> int:
    """Put a new actor into the first empty slot and return it, or -1 if none. `sizes` are the numbers of a `Body`."""
    clock, slot = world.clock[0], 0
    while slot < clock.slots_used and (world.near.places[slot].cell >= 0 or world.actors[slot].status != EMPTY):
        slot += 1
    if slot == len(world.actors):
        return -1
    clock.slots_used = max(clock.slots_used, slot + 1)
    world.actors[slot] = _BLANK[0]
    actor = world.actors[slot]
    vehicle = actor.vehicle
    actor.id, actor.kind, actor.status, actor.drives_on, actor.touched = number, kind, ACTIVE, drives_on, -1
    actor.length, actor.width, actor.height = sizes[0], sizes[1], sizes[2]
    vehicle.kind, vehicle.length, vehicle.width, vehicle.wheelbase = kind, sizes[0], sizes[1], sizes[3]
    vehicle.max_speed, vehicle.max_accel, vehicle.max_brake = sizes[4], sizes[5], sizes[6]
    vehicle.max_steer, vehicle.max_steer_rate, vehicle.delay = sizes[7], sizes[8], sizes[9]
    return slot


@entry
def _place(roads: Roads, world: World, slot: int, x: float, y: float, z: float, heading: float, speed: float) -> None:
    actor = world.actors[slot]
    actor.x, actor.y, actor.z, actor.speed = x, y, z, speed
    actor.cos, actor.sin = math.cos(heading), math.sin(heading)
    actor.heading = math.atan2(actor.sin, actor.cos)
    actor.vx, actor.vy, actor.lane = speed * actor.cos, speed * actor.sin, -1
    if actor.kind != PEDESTRIAN:
        track_lane(by_reference(roads), actor)
    note_place(by_reference(world).near, slot, actor, world.clock[0].dt)


@entry
def _start_lights(roads: Roads, world: World) -> None:
    update_lights(by_reference(roads), by_reference(world))
