"""Maps hdsim's actors to CARLA's, and batches the commands that spawn, move, control and destroy them."""

import math
from typing import Any

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.kinds import EGO_ID, PEDESTRIAN
from hdsim.engine.state import EMPTY, WRECK
from hdsim.jit import Table, table
from hdsim.roads.locate import point_number
from hdsim.roads.tables import LEFT, RIGHT, Roads
from hdsim_carla.backend.actuation import Pedals
from hdsim_carla.backend.blueprint_matching import HERO_ROLE, OWN_ROLE, BlueprintMatcher, MeasuredBlueprint
from hdsim_carla.backend.connection import CarlaConnection
from hdsim_carla.backend.coordinates import Offset, transform_of, velocity_of
from hdsim_carla.level import KERB_HEIGHT

LIFTS = (0.15, 0.5, 1.5)  # m above the ground, tried in turn: CARLA refuses to spawn what touches it
MOVING_LIFT = 0.05  # m
SHIFT_TICKS = 3  # for which a gear is held by hand, since only a step's last control counts, and it may come late
NO_ACTOR = 0
DARK = 100.0  # m of visibility, below which headlights are on
BRAKE_LIGHTS = 0.05  # brake pedal position from which the brake lights are on
READ_EVERY = 0.2  # s; vehicle lights are not in a snapshot, so reading them costs a call

PROXY = np.dtype(
    [
        ("offset", "f8", (3,)),
        ("carla_id", "i8"),  # NO_ACTOR until it is spawned
        ("actor", "i4"),
        ("shifting", "i4"),  # ticks for which its gear is still to be set by hand
        ("lights", "i8"),  # the VehicleLightState that was last sent
        ("ours", "?"),  # hdsim spawned it, and must destroy it
        ("drives", "?"),  # hdsim sends its controls
        ("dormant", "?"),  # far from the hero on a large map, where CARLA does not move it
    ]
)


class ActorProxies:
    """The CARLA actor, or proxy, of each hdsim actor. Commands are queued, and go to CARLA with the next `send`."""

    def __init__(self, connection: CarlaConnection, matcher: BlueprintMatcher, roads: Roads, actors: Table) -> None:
        self._connection, self._matcher, self._roads, self._actors = connection, matcher, roads, actors
        self.rows = table(len(actors), PROXY)  # by slot
        self.arriving: dict[int, tuple[str, Pose]] = {}  # by slot, the blueprint and where
        self._queued: list[Any] = []
        self._models: dict[int, MeasuredBlueprint] = {}  # by slot
        self._handles: dict[int, Any] = {}  # the client's actors, by CARLA's id
        self._lights_read_at, self._their_lights = -READ_EVERY, dict[int, int]()

    def add(
        self, slot: int, actor: int, model: MeasuredBlueprint, pose: Pose, drives: bool, carla_id: int = NO_ACTOR
    ) -> None:
        self.drop(slot)
        self.rows[slot] = model.offset, carla_id, actor, SHIFT_TICKS, 0, carla_id == NO_ACTOR, drives, False
        self._models[slot] = model
        if carla_id == NO_ACTOR:
            self.arriving[slot] = model.blueprint, pose
        elif drives:  # the Traffic Manager switches physics off far from the hero
            self._queued.append(self._connection.carla.command.SetSimulatePhysics(carla_id, True))

    def drop(self, slot: int) -> None:
        row = self.rows[slot]
        if row["ours"] and row["carla_id"]:
            self._queued.append(self._connection.carla.command.DestroyActor(int(row["carla_id"])))
        self._handles.pop(int(row["carla_id"]), None)
        row["carla_id"] = NO_ACTOR
        self.arriving.pop(slot, None)

    def move(self, slot: int, pose: Pose) -> None:
        """Its gear is set anew too: for its new speed, and since a dormant vehicle wakes in neutral."""
        carla, row = self._connection.carla, self.rows[slot]
        if slot in self.arriving:
            self.arriving[slot] = self.arriving[slot][0], pose
        elif row["carla_id"]:
            transform, row["shifting"] = self._transform(slot, pose, MOVING_LIFT), SHIFT_TICKS
            self._queued.append(carla.command.ApplyTransform(int(row["carla_id"]), transform))
            self.set_speed(slot, pose)

    def _transform(self, slot: int, pose: Pose, lift: float) -> Any:
        """A vehicle is tilted to its lane's slope. A walker is put above any sidewalk, which is flat in hdsim."""
        actor, grade = self._actors[slot], 0.0
        if actor["kind"] == PEDESTRIAN:
            lift += KERB_HEIGHT
        elif actor["lane"] >= 0:
            lane = self._roads.lanes[actor["lane"]]
            ends = [point_number(lane, actor["s"] + side * max(0.5 * actor["length"], 1.0)) for side in (-1, 1)]
            back, front = self._roads.points[ends]
            facing = front["cos"] * math.cos(pose.heading) + front["sin"] * math.sin(pose.heading)
            grade = float((front["z"] - back["z"]) / max((ends[1] - ends[0]) * lane["step"], 1.0) * facing)
        return transform_of(self._connection.carla, pose, Offset(*self.rows["offset"][slot].tolist()), lift, grade)

    def set_speed(self, slot: int, pose: Pose) -> None:
        carla, number = self._connection.carla, int(self.rows["carla_id"][slot])
        self._queued.append(carla.command.ApplyTargetVelocity(number, velocity_of(carla, pose)))

    def control(self, slots: Table, actuators: Table, visibility: float) -> None:
        """Queue the controls of the vehicles and walkers that hdsim moves among `slots`, and any change of lights."""
        carla, numbers = self._connection.carla, self.rows["carla_id"]
        driven = slots[actuators["drives"][slots]]
        controls = list(map(carla.VehicleControl, *(actuators[name][driven].tolist() for name in Pedals._fields)))
        for place in np.flatnonzero(self.rows["shifting"][driven]).tolist():
            self._set_gear(int(driven[place]), controls[place])
            self.rows["shifting"][driven[place]] -= 1
        self._queued += map(carla.command.ApplyVehicleControl, numbers[driven].tolist(), controls)
        for slot in slots[actuators["walks"][slots]].tolist():
            way = carla.Vector3D(math.cos(actuators["angle"][slot]), -math.sin(actuators["angle"][slot]), 0.0)
            stride = carla.WalkerControl(way, float(actuators["aim"][slot]))
            self._queued.append(carla.command.ApplyWalkerControl(int(numbers[slot]), stride))
        self._set_lights(driven, actuators, visibility)

    def _set_gear(self, slot: int, control: Any) -> Any:
        """A new vehicle is in neutral, and left to itself it has no drive for over 2 s."""
        gear = -1 if control.reverse else self._models[slot].gear_at(float(self._actors["speed"][slot]))
        control.manual_gear_shift, control.gear = True, gear
        return control

    def find_dormant(self, slots: Table, world: Any) -> Table:
        """Which of `slots` are dormant. A snapshot does not tell, and gives the velocity that they last had."""
        numbers = self.rows["carla_id"][slots].tolist()
        if new := [number for number in numbers if number not in self._handles]:
            self._handles |= {actor.id: actor for actor in world.get_actors(new)}
        dormant = np.array([number in self._handles and self._handles[number].is_dormant for number in numbers], bool)
        self.rows["dormant"][slots] = dormant
        return dormant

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

    def send(self, lifts: tuple[float, ...] = LIFTS[:2]) -> None:
        """Send the queued commands and spawns as one batch, and try any refused spawn again at the next height.

        An actor that CARLA still refuses has no proxy. The highest of LIFTS could drop a car onto one that is passing.
        """
        arriving = sorted(self.arriving.items(), key=lambda each: self.rows["actor"][each[0]] != EGO_ID)  # tiles first
        queued, self._queued, self.arriving = self._queued, [], {}
        for lift in lifts:
            spawns = [self._spawn_command(slot, *arrival, lift) for slot, arrival in arriving]
            responses = self._connection.send([*queued, *spawns])[len(queued) :]
            for (slot, _), response in zip(arriving, responses, strict=True):
                self.rows["carla_id"][slot] = NO_ACTOR if response.has_error() else response.actor_id
            queued, arriving = [], [each for each in arriving if not self.rows["carla_id"][each[0]]]

    def _spawn_command(self, slot: int, name: str, pose: Pose, lift: float) -> Any:
        carla, command, row = self._connection.carla, self._connection.carla.command, self.rows[slot]
        blueprint = self._matcher.blueprint(name, HERO_ROLE if row["actor"] == EGO_ID else OWN_ROLE, int(row["actor"]))
        spawn = command.SpawnActor(blueprint, self._transform(slot, pose, lift))
        if not name.startswith("vehicle."):
            return spawn
        control = carla.VehicleControl(brake=float(not (row["drives"] and pose.speed)), hand_brake=not row["drives"])
        if row["drives"]:
            self._set_gear(slot, control)
            spawn = spawn.then(command.ApplyTargetVelocity(command.FutureActor, velocity_of(carla, pose)))
        return spawn.then(command.ApplyVehicleControl(command.FutureActor, control))
