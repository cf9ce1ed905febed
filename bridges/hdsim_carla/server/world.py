"""The server's world for one CARLA episode: its registry of actors, its ticks and its snapshots."""

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdsim.engine.kinds import KIND_NAMES
from hdsim.jit import Floats, Table, table
from hdsim.roads.road_map import RoadMap
from hdsim_carla.level import UNTAGGED, is_generated
from hdsim_carla.server.blueprints import BLUEPRINTS, MODELS, UNSERVED, describe, most_like, semantic_tags
from hdsim_carla.server.dynamics import AIRBORNE
from hdsim_carla.server.engine_world import EngineWorld
from hdsim_carla.server.level_objects import Head, Pole, lights_ahead, sign_poles, speed_poles
from hdsim_carla.server.lights import LightController
from hdsim_carla.server.physics import Detuning, tune, usual_physics
from hdsim_carla.server.protocol import Description, Physics, Refusal, Transform, Vector, WorldSettings
from hdsim_carla.server.snapshot import (
    ALIVE,
    LIGHT_DATA,
    LIGHT_STATE,
    STATE_BYTES,
    VEHICLE_STATE,
    WALKER_STATE,
    write_states,
)

NOTHING = (0.0, 0.0, 0.0)
ORIGIN = (NOTHING, NOTHING)
_STILL = struct.Struct(f"<IB6f{STATE_BYTES - 29}x")
_HERO = re.compile("hero|ego_vehicle")  # in a role name

LONGEST_STEP = 0.1  # s; a longer tick is split
MAX_MARKERS = 2000
LARGE_MAPS = ("Town11", "Town12", "Town13")  # the levels that CARLA streams in tiles
KERB_JOLT = 0.02  # share of a vehicle's momentum that is reported as a kerb's impulse
OWN_ROLE = "background"  # of hdsim's actors, as the Leaderboard names its traffic

Contact = tuple[int, int, float, float]  # two ids, and the impulse on the first in CARLA's x and y


@dataclass(eq=False)
class Actor:
    id: int
    description: Description
    centre: Vector = NOTHING  # of its box, in its own frame
    extent: Vector = NOTHING
    slot: int | None = None  # in the engine, if it has a body there
    transform: Transform = ORIGIN  # for an actor without a body, as of the last frame
    parent: "Actor | None" = None
    mount: Transform = ORIGIN  # in the parent's frame
    head: int | None = None  # of a traffic light
    physics: Physics | None = None  # of a vehicle
    token: bytes = b""  # of a sensor's stream
    fixed: bool = False  # part of the map, or the spectator: it cannot be destroyed

    @property
    def type(self) -> str:
        return self.description.id

    def attribute(self, name: str) -> str:
        return next(value for key, _, value in self.description.attributes if key == name)

    def box(self) -> Any:
        return self.centre, self.extent, NOTHING, self.id

    def on_the_wire(self) -> Any:
        parent = self.parent.id if self.parent else 0
        return self.id, parent, self.description, self.box(), semantic_tags(self.type), self.token

    def still_state(self) -> bytes:
        """The snapshot row of an actor that has no body."""
        return _STILL.pack(self.id, ALIVE, *self.transform[0], *self.transform[1])


def axes(rotation: Vector) -> Floats:
    """The (3, 3) rotation matrix, whose columns are forward, right and up."""
    cp, cy, cr = (math.cos(math.radians(angle)) for angle in rotation)  # of pitch, yaw and roll
    sp, sy, sr = (math.sin(math.radians(angle)) for angle in rotation)
    return np.array(
        [
            [cp * cy, cy * sp * sr - sy * cr, -cy * sp * cr - sy * sr],
            [cp * sy, sy * sp * sr + cy * cr, cy * sr - sy * sp * cr],
            [sp, -cp * sr, cp * cr],
        ]
    )


def mounted(parent: Transform, mount: Transform) -> Transform:
    """The transform in the world of an actor that is attached at `mount` in its parent's frame."""
    if mount == ORIGIN:
        return parent
    turn = axes(parent[1])
    x, y, z = (turn @ mount[0] + parent[0]).tolist()
    forward, right, up = (turn @ axes(mount[1])).T.tolist()
    pitch = math.atan2(forward[2], math.hypot(forward[0], forward[1]))
    yaw, roll = math.atan2(forward[1], forward[0]), math.atan2(-right[2], up[2])
    return (x, y, z), (math.degrees(pitch), math.degrees(yaw), math.degrees(roll))


class ServerWorld:
    def __init__(
        self, road_map: RoadMap, heads: list[Head], engine: EngineWorld, detuning: Detuning, ids: Iterator[int]
    ) -> None:
        self.road_map, self.engine, self._detuning, self._ids = road_map, engine, detuning, ids
        self.actors: dict[int, Actor] = {}
        self.departed: list[Actor] = []  # actors that have gone, until the server takes them
        self._markers: dict[int, Actor] = {}  # actors with no body that can move: parents come before their children
        self._buffer = np.zeros(len(engine.actors) * STATE_BYTES, np.uint8)
        self.states, self._walker_states = self._buffer.view(VEHICLE_STATE), self._buffer.view(WALKER_STATE)
        self._ahead = lights_ahead(road_map, heads)
        self.kerb = Actor(0, describe(UNTAGGED if is_generated(road_map.name) else "static.sidewalk"))
        self._on_kerbs: set[int] = set()
        self._groupless = [number for number, head in enumerate(heads) if head.junction is None]
        self.spectator = self._add(Actor(next(ids), describe("spectator"), fixed=True))
        self._markers[self.spectator.id] = self.spectator
        lights = [self._add_pole("traffic.traffic_light", head.pole, n) for n, head in enumerate(heads)]
        self._light_bytes = np.frombuffer(b"".join(light.still_state() for light in lights), np.uint8).copy()
        light_states = self._light_bytes.view(LIGHT_STATE) if lights else table(0, LIGHT_STATE)
        self.lights = LightController(heads, engine.simulation.road_map.signal_ids, engine.world, light_states)
        signs = [*sign_poles(road_map.roads), *speed_poles(road_map)]
        self._signs = b"".join(self._add_pole(name, pole).still_state() for name, pole in signs)
        self._sync_traffic()

    def _add(self, actor: Actor) -> Actor:
        self.actors[actor.id] = actor
        return actor

    def _add_pole(self, name: str, pole: Pole, head: int | None = None) -> Actor:
        actor = Actor(next(self._ids), describe(name), pole.centre, pole.extent, head=head, fixed=True)
        actor.transform = pole.transform
        return self._add(actor)

    def _add_body(self, actor: Actor, slot: int) -> Actor:
        row, body, model = self.engine.actors[slot], self.engine.bodies[slot], MODELS[actor.type]
        actor.slot, actor.extent = slot, (0.5 * row.length, 0.5 * row.width, 0.5 * row.height)
        actor.centre = (model.centre, 0.0, 0.5 * row.height - body.origin_height)
        if actor.type.startswith("vehicle."):
            body.sticky = actor.attribute("sticky_control").lower() != "false"
            self.tune(actor, usual_physics(model))
        return self._add(actor)

    def tune(self, actor: Actor, physics: Physics) -> None:
        tune(self.engine.bodies[actor.slot], physics, 2.0 * actor.extent[1], self._detuning)
        actor.physics = physics

    def _sync_traffic(self) -> None:
        engine = self.engine
        for slot in engine.changed_slots():
            row, body = engine.actors[slot], engine.bodies[slot]
            if body.actor:
                self.departed.append(self.actors.pop(int(body.id)))
                body.actor = 0
            if row.status:
                name = most_like(KIND_NAMES[row.kind], row.length, row.height)
                actor = Actor(next(self._ids), describe(name, {"role_name": OWN_ROLE}))
                engine.init_body(slot, MODELS[name], actor.id)
                self._add_body(actor, slot)

    def find(self, actor: int) -> Actor:
        if actor not in self.actors:
            raise Refusal(f"Actor could not be found in the registry. Actor Id: {actor}")
        return self.actors[actor]

    def new_actor(self, description: Description, parent: int | None) -> Actor:
        """An actor that is not yet in the world."""
        name = description.id
        if name in UNSERVED:
            raise Refusal(f"hdsim's server cannot spawn '{name}': {UNSERVED[name]}")
        if name not in BLUEPRINTS:
            raise Refusal(f"Spawn failed because of invalid actor description: there is no blueprint '{name}'")
        if parent is not None and name in MODELS:
            raise Refusal(f"hdsim's server attaches only sensors to other actors, and not '{name}'")
        described = describe(name, {key: value for key, _, value in description.attributes})
        return Actor(next(self._ids), described, parent=None if parent is None else self.find(parent))

    def spawn(self, actor: Actor, transform: Transform) -> None:
        model = MODELS.get(actor.type)
        if model and model.kind != "flat":
            self._add_body(actor, self.engine.spawn(model, transform, actor.id))
            return
        if len(self._markers) >= MAX_MARKERS:
            raise Refusal(f"Spawn failed because the world holds {MAX_MARKERS} sensors and flat props already")
        if model:
            actor.centre = (0.0, 0.0, model.height / 2)
            actor.extent = (model.length / 2, model.width / 2, model.height / 2)
        self._markers[actor.id] = self._add(actor)
        self.place(actor, transform)

    def place(self, actor: Actor, transform: Transform) -> None:
        """Move an actor. `transform` is in the frame of its parent, if it has one."""
        if actor.slot is not None:
            self.engine.place(actor.slot, transform)
        elif actor.id in self._markers:
            actor.transform = actor.mount = transform
        else:
            raise Refusal(f"hdsim's server cannot move '{actor.type}', which is part of the map")

    def destroy(self, actor: Actor) -> None:
        """Destroy an actor. As in CARLA, what was attached to it stays behind."""
        if actor.fixed:
            raise Refusal(f"'{actor.type}' is part of the world, and cannot be destroyed")
        if actor.slot is not None:
            self.engine.remove(actor.slot)
        self._markers.pop(actor.id, None)
        self.departed.append(self.actors.pop(actor.id))

    def tick(self, seconds: float) -> list[Contact]:
        engine, steps, contacts = self.engine, math.ceil(seconds / LONGEST_STEP - 1e-6), []
        engine.begin_tick()
        for _ in range(steps):
            engine.step(seconds / steps)
            self.lights.advance(seconds / steps)
            self._sync_traffic()
            for row in engine.settle():
                ids = engine.bodies["id"]
                contacts.append((int(ids[row.slot]), int(ids[row.other]), float(row.impulse_x), float(-row.impulse_y)))
        return contacts

    def stream_tiles(self, settings: WorldSettings) -> None:
        """On a large map, only what is near a hero is simulated. Without a hero, the spectator may count as one."""
        if self.road_map.name not in LARGE_MAPS:
            return
        bodies = (actor for actor in self.actors.values() if actor.slot is not None)
        rows = (self.engine.actors[each.slot] for each in bodies if _HERO.search(each.attribute("role_name")))
        around, (x, y, _) = [complex(row.x, row.y) for row in rows], self.spectator.transform[0]
        around = around or [complex(x, -y)] * settings.spectator_as_ego
        self.engine.put_to_sleep(np.array(around, complex), settings.active_distance)

    def kerb_strikes(self, vehicles: set[Actor]) -> list[Contact]:
        """A contact for each of these that has just mounted a sidewalk. It does not slow the vehicle."""
        strikes, before, self._on_kerbs = [], self._on_kerbs, set()
        for vehicle in (each for each in vehicles if each.physics and each.id in self.actors):
            row, body = self.engine.actors[vehicle.slot], self.engine.bodies[vehicle.slot]
            if body.lift < AIRBORNE and self.engine.sidewalks.under_a_wheel(row):
                self._on_kerbs.add(vehicle.id)
                if vehicle.id not in before:
                    jolt = KERB_JOLT * float(body.mass)
                    strikes.append((vehicle.id, self.kerb.id, -jolt * float(row.vx), jolt * float(row.vy)))
        return strikes

    def state_of(self, actor: Actor) -> Table:
        """The VEHICLE_STATE of an actor with a body, in the last frame."""
        return self.states[self.engine.bodies["row"][actor.slot]]

    def snapshot(self, seconds: float) -> bytes:
        """Every actor's state. `seconds` is since the last."""
        engine, views = self.engine, (self.states, self._walker_states)
        rows = write_states(
            engine.roads, engine.world, engine.bodies, engine.controls, self._ahead, self.lights.states, *views, seconds
        )
        for actor in self._markers.values():
            if actor.parent and actor.parent.id not in self.actors:
                actor.parent, actor.mount = None, ORIGIN
            elif actor.parent:
                actor.transform = mounted(self._transform_of(actor.parent), actor.mount)
        markers = (actor.still_state() for actor in self._markers.values())
        lights = self._light_bytes.reshape(-1, STATE_BYTES).copy()
        lights[self._groupless, LIGHT_DATA:] = 0  # CARLA says nothing of these, which reads as red and with no id
        return b"".join((self._buffer[: rows * STATE_BYTES].data, lights.tobytes(), self._signs, *markers))

    def _transform_of(self, actor: Actor) -> Transform:
        if actor.slot is None:
            return actor.transform
        _, _, x, y, z, pitch, yaw, roll, *_ = self.state_of(actor).item()
        return (x, y, z), (pitch, yaw, roll)
