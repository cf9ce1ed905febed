"""A CARLA world behind the backend contract: one batch of commands and one snapshot a tick."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import Body
from hdsim.engine.external import NO_SENSOR, READING, ExternalBackend
from hdsim.engine.kinds import EGO_ID, OBSTACLE
from hdsim.engine.weather import WEATHER
from hdsim.errors import WorldError
from hdsim.jit import Table, table
from hdsim.metrics.route_monitor import new_route_monitor, watch_stack
from hdsim.roads.load import load_map
from hdsim.roads.road_map import RoadMap
from hdsim.stack.control import Control
from hdsim_carla.backend.actor_proxies import LIFTS, NO_ACTOR, ActorProxies
from hdsim_carla.backend.actuation import ACTUATOR, Pedals, full_steer, move_by_engine, reset_actuator, update_actuators
from hdsim_carla.backend.blueprint_matching import HERO, BlueprintMatcher, MeasuredBlueprint
from hdsim_carla.backend.collision_sensor import CollisionSensor
from hdsim_carla.backend.connection import CarlaConnection
from hdsim_carla.backend.coordinates import our_states, raw_state
from hdsim_carla.backend.lights import TrafficLightSync
from hdsim_carla.backend.maps import short_name
from hdsim_carla.level import is_generated

SETTLING = 0.8  # s for the first actors to land on their wheels
FALLEN = 1.5  # m below its place, at which an actor has found no ground
LARGE_MAP = 4000.0  # m across, from which a step may have to load a tile
_ABSENT = (math.nan,) * 6


class Offer(NamedTuple):
    """Another program's actor that is about to enter."""

    model: MeasuredBlueprint
    carla_id: int
    adopted: bool


class CarlaBackend(ExternalBackend):
    def __init__(self, connection: CarlaConnection, road_map: RoadMap, *arguments: Any, hero: str = HERO) -> None:
        super().__init__(*arguments)
        self.connection, self.carla_world = connection, connection.client.get_world()
        self.matcher, self.snapshot = (
            BlueprintMatcher(connection, self.carla_world, hero),
            self.carla_world.get_snapshot(),
        )
        self.proxies = ActorProxies(connection, self.matcher, self.roads, self.world.actors)
        self.lights = TrafficLightSync(connection.carla, self.carla_world, road_map, self.clock.dt)
        self.collision_sensor: CollisionSensor | None = None
        self.offered: dict[int, Offer] = {}  # by our id
        self.scenery: dict[int, Pose] = {}  # by our id, the post that marks where the stack hit a wall or pole
        self.unseen = 0  # external actors for which there was no room
        self.waited = 0.0  # s of wall time spent on the server's steps and batches
        self._actuators, self._elapsed = table(len(self.world.actors), ACTUATOR), float(self.clock.dt)
        self._pressed: dict[int, Pedals] = {}  # by slot, pedals that a stack has set itself in this tick
        is_large = max(np.ptp(self.roads.points[axis]) for axis in "xy") > LARGE_MAP
        is_tiled = is_large and not is_generated(short_name(self.carla_world.get_map().name))
        self._stepping = connection.loading if is_tiled else connection.doing
        if self.lights.all_readable:
            self.show_lights(*self.lights.states(0))
        else:
            self.override_lights()

    def carla_id(self, actor: int) -> int:
        return int(self.proxies.rows["carla_id"][self._slot(actor)])

    def fit(self, actor: int, body: Body) -> Body:
        if actor in self.offered or actor in self.scenery:
            return body
        with self.connection.doing("trying out its blueprints"):
            return self.matcher.model_for(body).body(body)

    def spawn(self, actor: int, body: Body, pose: Pose, drives_on: bool = False) -> int:
        """Add an actor, which CARLA spawns in the next batch. If CARLA refuses, the actor vanishes."""
        slot = super().spawn(actor, body, pose, drives_on)
        self._actuators[slot] = table(1, ACTUATOR)[0]
        if actor in self.scenery:
            self.proxies.drop(slot)
            return slot
        offer = self.offered.pop(actor, None)
        model, carla_id, driven = offer or (self.matcher.model_for(body), NO_ACTOR, True)
        drives = driven and body.kind != "obstacle" and model.blueprint.startswith("vehicle.")
        reset_actuator(self._actuators[slot], model.full_steer, pose, drives, driven and body.kind == "pedestrian")
        self.proxies.add(slot, actor, model, pose, drives, carla_id)
        return slot

    def set_pose(self, actor: int, pose: Pose) -> None:
        super().set_pose(actor, pose)
        self._actuators["aim"][self._slot(actor)] = abs(pose.speed)
        self.proxies.move(self._slot(actor), pose)

    def set_light(self, signal: int, state: int, seconds: float) -> None:
        self.lights.programme(self.clock.tick).set_light(signal, state, seconds)
        self.override_lights()

    def shift_lights(self, seconds: float) -> None:
        self.lights.programme(self.clock.tick).shift_lights(seconds)
        self.override_lights()

    def override_lights(self) -> None:
        """Have CARLA's lights follow our programme."""
        with self.connection.doing("setting its lights"):
            self.lights.override()
            self.show_lights(*self.lights.states(self.clock.tick))

    def press(self, actor: int, pedals: Pedals) -> Control:
        """Send these pedals as they are in this tick. Returns about what they will do, for the record."""
        self._pressed[self._slot(actor)], actuator = pedals, self._actuators[self._slot(actor)]
        brake = 1.0 if pedals.hand_brake else pedals.brake
        accel = actuator["engine"] * pedals.throttle - actuator["brakes"] * brake - actuator["drag"]
        angle = -pedals.steer * actuator["turning"] * full_steer(actuator, self.actor(actor).speed)
        return Control(float(accel), float(angle), None, pedals.reverse)

    def start(self) -> None:
        """Spawn the first state, let it land, and then give it its speeds."""
        proxies, arrivals = self.proxies, dict(self.proxies.arriving)
        with self.connection.loading("spawning the first actors"):  # a large map loads the tiles around the hero
            proxies.arriving = {slot: (name, pose._replace(speed=0.0)) for slot, (name, pose) in arrivals.items()}
            proxies.send(LIFTS)
            if self.slot_of(EGO_ID) is not None:
                if not (hero := self.carla_id(EGO_ID)):
                    raise WorldError(f"{self.connection.name} will not spawn the stack's vehicle: its place is taken.")
                self.collision_sensor = CollisionSensor(self.connection.carla, self.carla_world, self.matcher, hero)
        with self._stepping("letting the first actors land"):
            self._land({slot: pose._replace(speed=0.0) for slot, (_, pose) in arrivals.items()})
            for slot, (_, pose) in arrivals.items():
                if pose.speed and proxies.rows["drives"][slot] and proxies.rows["carla_id"][slot]:
                    proxies.set_speed(slot, pose)
            if self.collision_sensor:
                self.collision_sensor.forget()
            self.show_lights(*self.lights.states(0))

    def _land(self, poses: dict[int, Pose]) -> None:
        """Generated roads get their collision shapes in the background, so cars that fall through are put back."""
        rows, deadline = self.proxies.rows, time.monotonic() + self.connection.timeout
        while True:
            for _ in range(math.ceil(SETTLING / self.clock.dt)):
                self.carla_world.tick()
            self.snapshot = self.carla_world.get_snapshot()
            states = {slot: self.snapshot.find(int(rows["carla_id"][slot])) for slot in poses}
            fallen = [slot for slot, state in states.items() if state and raw_state(state)[2] < poses[slot].z - FALLEN]
            if not rows["drives"][fallen].any():
                return
            if time.monotonic() > deadline:
                x, y, *_ = next(poses[slot] for slot in fallen if rows["drives"][slot])
                raise WorldError(f"{self.connection.name} has no ground under the vehicle at x={x:.0f}, y={y:.0f}.")
            for slot in fallen:
                self.proxies.move(slot, poses[slot])
            self.proxies.send()

    def advance(self) -> None:
        self.send()
        with self._stepping("stepping"), self._waiting():
            self.carla_world.tick()
        self.read()

    def send(self) -> None:
        """Send everybody's controls, and any other queued commands, as one batch."""
        actuators, slots = self._actuators, self.proxies.present()
        update_actuators(self.world.actors, actuators, self.clock.grip, self.clock.dt, self._elapsed)
        for slot, pedals in self._pressed.items():
            for name, value in pedals._asdict().items():
                actuators[name][slot] = value
        self._pressed.clear()
        self.proxies.control(slots, actuators, float(self.clock.visibility))
        with self.connection.doing("taking the controls"), self._waiting():
            self.proxies.send()

    def read(self, ticks: int = 1, snapshot: Any = None) -> None:
        """Take in the latest snapshot, as the state `ticks` steps on."""
        with self.connection.doing("giving its state"):
            self.snapshot = snapshot or self.carla_world.get_snapshot()
            readings = self._readings(self.proxies.present(), ticks)
            if self.collision_sensor and self.slot_of(EGO_ID) is not None:
                self.collision_sensor.note_hit(readings, self.actor(EGO_ID), self.proxies.rows, self._elapsed)
            self.sync(readings, ticks)
            self.show_lights(*self.lights.states(self.clock.tick))
        self._elapsed = ticks * float(self.clock.dt)

    def own_actors(self) -> list[int]:
        """CARLA's ids of what has to be destroyed in the end. The sensor is stopped, and comes first."""
        return [*([self.collision_sensor.stop()] if self.collision_sensor else []), *self.proxies.ours()]

    def _readings(self, slots: Table, ticks: int) -> Table:
        proxies, actuators = self.proxies.rows, self._actuators
        slots = slots[np.argsort(proxies["actor"][slots])]
        states = map(self.snapshot.find, proxies["carla_id"][slots].tolist())
        raw = np.array([_ABSENT if state is None else raw_state(state) for state in states]).reshape(-1, len(_ABSENT))
        found = np.isfinite(raw).all(axis=1)
        slots, readings = slots[found], table(int(found.sum()), READING)
        for name, values in our_states(raw[found], proxies["offset"][slots]).items():
            readings[name] = values
        angles, drives, walks = actuators["angle"][slots], actuators["drives"][slots], actuators["walks"][slots]
        readings["id"], readings["hit"], readings["steer"] = proxies["actor"][slots], NO_SENSOR, angles * drives
        if walks.any():  # CARLA turns a walker only as it moves, and ours turn before they set off
            readings["heading"][walks] = (angles[walks] + math.pi) % math.tau - math.pi
        if (dormant := self.proxies.find_dormant(slots, self.carla_world) | self.world.actors["has_goal"][slots]).any():
            readings[dormant] = self._move_dormant(slots[dormant], readings[dormant], ticks)
        readings["indicator"] = self.world.actors["command"]["indicator"][slots]
        if (theirs := ~proxies["ours"][slots] & ~drives).any():
            readings["indicator"][theirs] = self.proxies.indicated(slots[theirs], self.carla_world, self.clock.t)
        for actor, pose in self.scenery.items():
            post = table(1, READING)
            post[["id", "x", "y", "z", "heading", "hit"]] = actor, *pose[:4], NO_SENSOR
            readings = np.insert(readings, np.searchsorted(readings["id"], actor), post)
        return readings

    def _move_dormant(self, slots: Table, readings: Table, ticks: int) -> Table:
        """The readings of dormant and scripted actors. The embedded engine moves ours, and CARLA is told where to."""
        readings["vx"] = readings["vy"] = 0.0
        ours = np.flatnonzero(self._actuators["drives"][slots] | self._actuators["walks"][slots])
        ours = ours[self.world.actors["kind"][slots[ours]] != OBSTACLE]
        moved = table(len(ours), self.world.actors.dtype)
        moved[:] = self.world.actors[slots[ours]]
        move_by_engine(moved, self.clock.grip, ticks * self.clock.dt)
        for name in ("x", "y", "z", "heading", "vx", "vy", "steer"):
            readings[name][ours] = moved[name]
        for slot, actor in zip(slots[ours].tolist(), moved, strict=True):
            pose, actuator = Pose(*(float(actor[name]) for name in Pose._fields)), self._actuators[slot]
            self.proxies.move(slot, pose)
            reset_actuator(actuator, actuator["full_steer"], pose, actuator["drives"], actuator["walks"])
        return readings

    def _slot(self, actor: int) -> int:
        if (slot := self.slot_of(actor)) is None:
            raise KeyError(f"there is no actor {actor}")
        return slot

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.waited += time.perf_counter() - started


class _Empty(ExternalBackend):
    def advance(self) -> None:
        self.sync(table(0, READING))


@cache
def warm_up_bridge() -> None:
    roads = load_map("roundabout").roads
    backend = _Empty(roads, 1, 0.1, 0, WEATHER["clear"], 1.0)
    backend.advance()
    update_actuators(backend.world.actors, table(1, ACTUATOR), 1.0, 0.1, 0.1)
    move_by_engine(backend.world.actors[:0], 1.0, 0.1)
    watch_stack(roads, backend.world, new_route_monitor(roads, None, "1.0"), 0)
