"""Maps hdsim's actors to CARLA's, and batches the commands that spawn, move and destroy them."""

from typing import Any

import numpy as np

from hdsim.backend import Pose
from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import EMPTY
from hdsim.jit import Table, table
from hdsim_carla.backend.blueprint_matching import HERO_ROLE, OWN_ROLE, BlueprintMatcher, MeasuredBlueprint
from hdsim_carla.backend.connection import CarlaConnection
from hdsim_carla.backend.coordinates import Offset, transform_of, velocity_of

LIFTS = (0.15, 0.5, 1.5)  # m above the road; CARLA refuses to spawn what touches it
NO_ACTOR = 0

PROXY = np.dtype(
    [
        ("offset", "f8", (3,)),
        ("carla_id", "i8"),  # NOBODY until it is spawned
        ("actor", "i4"),
        ("ours", "?"),  # hdsim spawned it, and must destroy it
        ("drives", "?"),  # hdsim sends its controls
    ]
)


class ActorProxies:
    """Commands are queued, and go to CARLA with the next `send`."""

    def __init__(self, connection: CarlaConnection, matcher: BlueprintMatcher, actors: Table) -> None:
        self._connection, self._matcher, self._actors = connection, matcher, actors
        self.rows = table(len(actors), PROXY)  # by slot
        self.arriving: dict[int, tuple[str, Pose]] = {}  # by slot, the blueprint and where
        self._queued: list[Any] = []

    def add(
        self, slot: int, actor: int, model: MeasuredBlueprint, pose: Pose, drives: bool, carla_id: int = NO_ACTOR
    ) -> None:
        self.drop(slot)
        self.rows[slot] = model.offset, carla_id, actor, carla_id == NO_ACTOR, drives
        if carla_id == NO_ACTOR:
            self.arriving[slot] = model.blueprint, pose
        elif drives:  # the Traffic Manager switches it off far from the hero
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

    def send(self, commands: list[Any], lift: float = LIFTS[0]) -> None:
        """One batch. An actor that CARLA refuses to spawn is left without a proxy."""
        spawns = [self._spawn_command(slot, *arrival, lift) for slot, arrival in self.arriving.items()]
        responses = self._connection.send([*self._queued, *commands, *spawns])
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
