"""Maps hdsim's actors to CARLA's, and batches the commands that spawn, move, control and destroy them."""

import math
from typing import Any

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import EMPTY, WRECK
from hdsim.jit import Table, table
from hdsim.roads.tables import LEFT, RIGHT
from hdsim_carla.backend.actuation import Pedals
from hdsim_carla.backend.blueprint_matching import HERO_ROLE, OWN_ROLE, BlueprintMatcher, MeasuredBlueprint
from hdsim_carla.backend.connection import CarlaConnection
from hdsim_carla.backend.coordinates import Offset, transform_of, velocity_of

LIFTS = (0.15, 0.5, 1.5)  # m above the road; CARLA refuses to spawn what touches it
NO_ACTOR = 0
DARK = 100.0  # m of visibility, below which headlights are on
BRAKE_LIGHTS = 0.05  # brake pedal position from which the brake lights are on
READ_EVERY = 0.2  # s; vehicle lights are not in a snapshot, so reading them costs a call

PROXY = np.dtype(
    [
        ("offset", "f8", (3,)),
        ("carla_id", "i8"),  # NO_ACTOR until it is spawned
        ("actor", "i4"),
        ("lights", "i8"),  # the VehicleLightState that was last sent
        ("ours", "?"),  # hdsim spawned it, and must destroy it
        ("drives", "?"),  # hdsim sends its controls
    ]
)


class ActorProxies:
    """The CARLA actor, or proxy, of each hdsim actor. Commands are queued, and go to CARLA with the next `send`."""

    def __init__(self, connection: CarlaConnection, matcher: BlueprintMatcher, actors: Table) -> None:
        self._connection, self._matcher, self._actors = connection, matcher, actors
        self.rows = table(len(actors), PROXY)  # by slot
        self.arriving: dict[int, tuple[str, Pose]] = {}  # by slot, the blueprint and where
        self._queued: list[Any] = []
        self._lights_read_at, self._their_lights = -READ_EVERY, dict[int, int]()

    def add(
        self, slot: int, actor: int, model: MeasuredBlueprint, pose: Pose, drives: bool, carla_id: int = NO_ACTOR
    ) -> None:
        self.drop(slot)
        self.rows[slot] = model.offset, carla_id, actor, 0, carla_id == NO_ACTOR, drives
        if carla_id == NO_ACTOR:
            self.arriving[slot] = model.blueprint, pose
        elif drives:  # the Traffic Manager switches physics off far from the hero
            self._queued.append(self._connection.carla.command.SetSimulatePhysics(carla_id, True))

    def drop(self, slot: int) -> None:
        row = self.rows[slot]
        if row["ours"] and row["carla_id"]:
            self._queued.append(self._connection.carla.command.DestroyActor(int(row["carla_id"])))
        row["carla_id"] = NO_ACTOR
        self.arriving.pop(slot, None)

    def move(self, slot: int, pose: Pose) -> None:
        carla, row = self._connection.carla, self.rows[slot]
        if slot in self.arriving:
            self.arriving[slot] = self.arriving[slot][0], pose
        elif row["carla_id"]:
            transform = transform_of(carla, pose, Offset(*row["offset"].tolist()), 0.05)
            self._queued.append(carla.command.ApplyTransform(int(row["carla_id"]), transform))
            self.set_speed(slot, pose)

    def set_speed(self, slot: int, pose: Pose) -> None:
        carla, number = self._connection.carla, int(self.rows["carla_id"][slot])
        self._queued.append(carla.command.ApplyTargetVelocity(number, velocity_of(carla, pose)))

    def control(self, slots: Table, actuators: Table, visibility: float) -> None:
        """Queue the controls of the vehicles and walkers that hdsim moves among `slots`, and any change of lights."""
        carla, numbers = self._connection.carla, self.rows["carla_id"]
        driven = slots[actuators["drives"][slots]]
        controls = map(carla.VehicleControl, *(actuators[name][driven].tolist() for name in Pedals._fields))
        self._queued += map(carla.command.ApplyVehicleControl, numbers[driven].tolist(), controls)
        for slot in slots[actuators["walks"][slots]].tolist():
            way = carla.Vector3D(math.cos(actuators["angle"][slot]), -math.sin(actuators["angle"][slot]), 0.0)
            stride = carla.WalkerControl(way, float(actuators["aim"][slot]))
            self._queued.append(carla.command.ApplyWalkerControl(int(numbers[slot]), stride))
        self._set_lights(driven, actuators, visibility)

    def _set_lights(self, slots: Table, actuators: Table, visibility: float) -> None:
        command, flags = self._connection.carla.command, self._connection.carla.VehicleLightState
        side, wrecked = self._actors["command"]["indicator"][slots], self._actors["status"][slots] == WRECK
        wanted = (
            int(flags.LeftBlinker) * ((side == LEFT) | wrecked)
            + int(flags.RightBlinker) * ((side == RIGHT) | wrecked)
            + int(flags.Brake) * (actuators["brake"][slots] > BRAKE_LIGHTS)
            + int(flags.Reverse) * actuators["reverse"][slots]
            + (int(flags.Position) | int(flags.LowBeam)) * (visibility < DARK)
        )
        changed = wanted != self.rows["lights"][slots]
        self.rows["lights"][slots] = wanted
        numbers, states = self.rows["carla_id"][slots[changed]].tolist(), map(flags, wanted[changed].tolist())
        self._queued += map(command.SetVehicleLightState, numbers, states)

    def indicated(self, slots: Table, world: Any, t: float) -> list[int]:
        """The side that each of other clients' vehicles indicates. Hazard lights are neither."""
        if t - self._lights_read_at >= READ_EVERY - 1e-6:
            self._lights_read_at, self._their_lights = t, dict(world.get_vehicles_light_states())
        flags = self._connection.carla.VehicleLightState
        left, right = int(flags.LeftBlinker), int(flags.RightBlinker)
        lit = (int(self._their_lights.get(number, 0)) for number in self.rows["carla_id"][slots].tolist())
        return [LEFT * bool(state & left) + RIGHT * bool(state & right) for state in lit]

    def present(self) -> Table:
        """The slots of the actors that are in both worlds. Any that has left hdsim's is dropped."""
        tied, gone = self.rows["carla_id"] != NO_ACTOR, self._actors["status"] == EMPTY
        for slot in [*np.flatnonzero(tied & gone).tolist(), *(slot for slot in self.arriving if gone[slot])]:
            self.drop(slot)
        return np.flatnonzero(tied & ~gone)

    def ours(self) -> list[int]:
        numbers = self.rows["carla_id"][self.rows["ours"]].tolist()
        return [number for number in numbers if number]

    def adopted(self) -> list[int]:
        numbers = self.rows["carla_id"][self.rows["drives"] & ~self.rows["ours"]].tolist()
        return [number for number in numbers if number]

    def send(self, lift: float = LIFTS[0]) -> None:
        """Send the queued commands and spawns as one batch. An actor that CARLA refuses to spawn has no proxy."""
        spawns = [self._spawn_command(slot, *arrival, lift) for slot, arrival in self.arriving.items()]
        responses = self._connection.send([*self._queued, *spawns])
        for slot, response in zip(self.arriving, responses[len(responses) - len(spawns) :], strict=True):
            self.rows["carla_id"][slot] = NO_ACTOR if response.has_error() else response.actor_id
        self._queued, self.arriving = [], {}

    def _spawn_command(self, slot: int, name: str, pose: Pose, lift: float) -> Any:
        carla, command, row = self._connection.carla, self._connection.carla.command, self.rows[slot]
        blueprint = self._matcher.blueprint(name, HERO_ROLE if row["actor"] == EGO_ID else OWN_ROLE, int(row["actor"]))
        spawn = command.SpawnActor(blueprint, transform_of(carla, pose, Offset(*row["offset"].tolist()), lift))
        if not name.startswith("vehicle."):
            return spawn
        if row["drives"] and pose.speed:
            return spawn.then(command.ApplyTargetVelocity(command.FutureActor, velocity_of(carla, pose)))
        held = carla.VehicleControl(brake=1.0, hand_brake=not row["drives"])
        return spawn.then(command.ApplyVehicleControl(command.FutureActor, held))
