"""The embedded simulation under the server: hdsim's own traffic, and the bodies that clients move."""

import math
from collections import deque
from itertools import count

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import Body
from hdsim.engine.kinds import CAR, OBSTACLE, PEDESTRIAN
from hdsim.engine.state import ACTIVE, ACTOR, VEHICLE_FIELDS
from hdsim.jit import Record, Table, table
from hdsim.roads.locate import point_number
from hdsim.roads.road_map import RoadMap
from hdsim_carla.level import KERB_HEIGHT, is_generated
from hdsim_carla.server.blueprints import ActorModel
from hdsim_carla.server.contacts import CONTACT, GHOST_HEIGHT, is_taken, set_height, settle
from hdsim_carla.server.dynamics import BODY, CONTROL, apply_controls, into_neutral
from hdsim_carla.server.protocol import Refusal, Transform, Vector
from hdsim_carla.server.sidewalks import sidewalks_of
from hdsim_sim.hooks import play
from hdsim_sim.llm_session import LlmSession
from hdsim_sim.running import populate, traffic_hooks
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import AssignDriver, Leave
from hdsim_sim.traffic.actor_sampler import FIRST_PARKED_ID, FIRST_PEDESTRIAN_ID
from hdsim_sim.traffic.pedestrian_spawner import PedestrianSpawner
from hdsim_sim.traffic.vehicle_spawner import TrafficSpawner
from hdsim_sim.written_styles.style_set import StyleSet

MAX_BODIES = 1000  # the most bodies that clients may spawn
_FIRST_ID = (FIRST_PARKED_ID + FIRST_PEDESTRIAN_ID) // 2  # in a range of ids that no spawner uses
GROUND_CLEARANCE = 0.15  # m by which the end of a vehicle's box may be in a slope as it spawns

# The engine's limits are set wide, so that the forces of `dynamics` decide. Only the steering's rate binds.
_LIMITS = {"max_speed": 100.0, "max_accel": 30.0, "max_brake": 30.0, "max_steer": 1.5, "max_steer_rate": 3.0}


class EngineWorld:
    def __init__(self, road_map: RoadMap, settings: EpisodeSettings, style_set: StyleSet, control_delay: int) -> None:
        roomy = settings.model_copy(update={"parked": settings.parked + MAX_BODIES})
        self.simulation = Simulation(road_map, roomy, programs=style_set.programs)
        self.simulation.settings = settings
        populate(self.simulation)
        self._hooks = traffic_hooks(self.simulation, style_set, LlmSession(settings), None)
        self.roads, self.world, self.actors = road_map.roads, self.simulation.world, self.simulation.world.actors
        self.bodies, self.controls = table(len(self.actors), BODY), table(len(self.actors), CONTROL)
        self.sidewalks, self._is_generated = sidewalks_of(road_map), is_generated(road_map.name)
        self._delayed = deque(self.controls.copy() for _ in range(control_delay))
        self._acting = self.controls  # the controls that have reached the actuators
        self._contacts = table(4 * MAX_BODIES, CONTACT)
        self._ids, self._spawned = count(_FIRST_ID), set[int]()
        self._slots_used, self._known = self.world.clock["slots_used"], self.bodies["actor"]
        self._present = self.actors["id"], self.actors["status"]

    def begin_tick(self) -> None:
        if self._delayed:
            self._delayed.append(self.controls.view(np.uint8).copy().view(CONTROL))
            self._acting = self._delayed.popleft()

    def step(self, dt: float) -> None:
        if dt != self.simulation.settings.dt:
            self._change_step(dt)
        apply_controls(self.world, self.bodies, self._acting)
        play(self.simulation, self._hooks, self.simulation.tick + 1)

    def settle(self) -> Table:
        """Resolve the step's contacts, and return their CONTACT rows. Call it after handling `changed_slots`."""
        actors = self.actors[: self._slots_used[0]]
        if len(walkers := np.flatnonzero((actors["kind"] == PEDESTRIAN) & (actors["status"] > 0))):
            self._find_kerbs(walkers)
        return self._contacts[: settle(self.roads, self.world, self.bodies, self._contacts)]

    def _find_kerbs(self, walkers: Table) -> None:
        x, y, z = (self.actors[axis][walkers] for axis in "xyz")
        self.bodies["kerb"][walkers] = KERB_HEIGHT * np.isfinite(self.sidewalks.tops(x + 1j * y, z))

    def put_to_sleep(self, around: Table, distance: float) -> None:
        """Make clients' actors dormant if they are over `distance` from all of `around` (x + iy), and wake the rest."""
        slots = np.flatnonzero(self.bodies["owned"] & (self.actors["status"] > 0))
        places = self.actors["x"][slots] + 1j * self.actors["y"][slots]
        far = (np.abs(places[:, None] - around) > distance).all(axis=1)
        for slot in slots[self.bodies["dormant"][slots] & ~far].tolist():
            into_neutral(self.bodies[slot])
        self.bodies["dormant"][slots] = far

    def changed_slots(self) -> list[int]:
        """The slots in which one of hdsim's own actors has come or gone."""
        used, (ids, status) = self._slots_used[0], self._present
        return (ids[:used] * (status[:used] > 0) != self._known[:used]).nonzero()[0].tolist()

    def _change_step(self, dt: float) -> None:
        """Change the step. The engine's time is its tick times its step, so the tick is counted anew."""
        clock = self.world.clock[0]
        clock.tick, clock.dt = math.ceil(clock.t / dt - 1e-9), dt
        clock.t = clock.tick * dt
        self._change_settings(dt=dt)

    def _change_settings(self, **changes: float) -> None:
        """Change the settings, and make the spawners anew, so that they check at once whether any actor is missing."""
        simulation = self.simulation
        simulation.settings = simulation.settings.model_copy(update=changes)
        self._hooks = [
            type(hook)(simulation) if isinstance(hook, TrafficSpawner | PedestrianSpawner) else hook
            for hook in self._hooks
        ]

    def _count_taken(self, actor: Record, change: int) -> None:
        """Adjust the spawner's target, since a car that a client takes from its driver still counts in --vehicles."""
        if actor.id < FIRST_PARKED_ID:
            self._change_settings(vehicles=self.simulation.settings.vehicles - change)

    def init_body(self, slot: int, model: ActorModel, carla_id: int) -> None:
        """Start the body of an actor that has just entered."""
        actor = self.actors[slot]
        self.bodies[slot] = table(1, BODY)[0]
        for controls in (self.controls, *self._delayed):
            controls[slot] = table(1, CONTROL)[0]
        body = self.bodies[slot]
        body.id, body.actor = carla_id, actor.id
        body.centre, body.height, body.mass = model.centre, actor.height, model.mass
        body.origin_height = 0.5 * actor.height * (actor.kind == PEDESTRIAN)
        body.physics = body.gravity = body.solid = body.sticky = True
        body.gear = 1
        body.ground, body.cruise, body.spin = actor.z, math.nan, math.nan
        body.last_x, body.last_y, body.shown_vx, body.shown_vy = actor.x, actor.y, actor.vx, -actor.vy

    def spawn(self, model: ActorModel, transform: Transform, carla_id: int) -> int:
        if len(self._spawned) >= MAX_BODIES:
            raise Refusal(f"Spawn failed because the world holds {MAX_BODIES} vehicles, walkers and props already")
        walks = model.kind == "pedestrian"
        pose = _box_pose(transform, model.centre, 0.5 * model.height * walks)
        box = table(1, ACTOR)
        box["x"], box["y"], box["z"], box["cos"], box["sin"] = *pose[:3], math.cos(pose.heading), math.sin(pose.heading)
        box["length"], box["width"], box["height"] = model.length, model.width, model.height
        taken = is_taken(self.world, self.bodies, box) or self._is_in_the_ground(model, pose, transform[1][0])
        if taken and model.kind != "obstacle":
            raise Refusal("Spawn failed because of collision at spawn position")
        shape = Body(model.kind, model.length, model.width, model.height, model.wheelbase, **_LIMITS)
        slot = self.simulation.backend.spawn(next(self._ids), shape, pose, drives_on=True)
        self.init_body(slot, model, carla_id)
        self.bodies[slot].owned, self.bodies[slot].physics = True, model.kind != "obstacle"
        into_neutral(self.bodies[slot])
        self._spawned.add(slot)
        self.place(slot, transform)
        return slot

    def _is_in_the_ground(self, model: ActorModel, pose: Pose, pitch: float) -> bool:
        """Whether a walker is in a generated world's sidewalk, or one end of a vehicle is in a slope."""
        if model.kind == "pedestrian":
            (top,) = self.sidewalks.tops(np.array([complex(pose.x, pose.y)]), pose.z)
            return self._is_generated and bool(pose.z + 1e-4 < top < pose.z + model.height)
        probe, body = table(1, ACTOR), table(1, BODY)
        probe[["x", "y", "z", "cos", "sin", "lane"]] = *pose[:3], math.cos(pose.heading), math.sin(pose.heading), -1
        set_height(self.roads, probe, body, 0, pose.z)
        dip = 0.5 * model.length * abs(body[0].grade - math.sin(math.radians(pitch))) * bool(body[0].grade)
        return bool(-1e-3 < body[0].lift < dip - GROUND_CLEARANCE)

    def remove(self, slot: int) -> None:
        """Destroy an actor. If it was part of hdsim's own traffic, a spawner replaces it elsewhere."""
        actor = self.actors[slot]
        if slot in self._spawned:
            self._spawned.remove(slot)
            self.simulation.backend.destroy(actor.id)
        else:
            self.simulation.apply(Leave(self.simulation.tick, int(actor.id), "destroyed"))
            self._count_taken(actor, -int(self.bodies[slot].owned))
        self._known[slot] = 0

    def own(self, slot: int) -> Record:
        """Give an actor to the clients, and return its BODY. If one of hdsim's drivers has it, that is removed."""
        actor, body = self.actors[slot], self.bodies[slot]
        if not body.owned:
            if actor.kind == OBSTACLE:  # parked
                actor.kind = actor.vehicle.kind = CAR
            self._count_taken(actor, 1)
            actor.status, actor.drives_on, body.owned, body.light_flags = ACTIVE, True, True, 0
            self.simulation.apply(AssignDriver(self.simulation.tick, int(actor.id), None))
            for name in VEHICLE_FIELDS:
                actor.vehicle[name] = _LIMITS.get(name, actor.vehicle[name])
        return body

    def place(self, slot: int, transform: Transform) -> None:
        actor, body = self.actors[slot], self.own(slot)
        pose = _box_pose(transform, body.centre, body.origin_height)
        speed = actor.vx * math.cos(pose.heading) + actor.vy * math.sin(pose.heading)
        self.simulation.backend.set_pose(actor.id, pose._replace(speed=speed))
        body.pitch, _, body.roll = transform[1]
        if actor.kind == PEDESTRIAN:
            self._find_kerbs(np.array([slot]))
        set_height(self.roads, self.actors, self.bodies, slot, pose.z)

    def move(self, slot: int, location: Vector) -> None:
        body = self.bodies[slot]
        self.place(slot, (location, (body.pitch, -math.degrees(self.actors[slot].heading), body.roll)))

    def set_velocity(self, slot: int, x: float, y: float) -> None:
        """Set a velocity. Wheels do not slide sideways, so a vehicle keeps only the part along its heading."""
        actor = self.actors[slot]
        if not self.own(slot).physics or actor.kind == OBSTACLE:
            return
        if actor.kind == PEDESTRIAN and (x or y):
            actor.heading = math.atan2(-y, x)
            actor.cos, actor.sin = math.cos(actor.heading), math.sin(actor.heading)
        actor.speed = limited_speed(x * actor.cos - y * actor.sin)
        actor.vx, actor.vy = actor.speed * actor.cos, actor.speed * actor.sin

    def ground_under(self, location: Vector) -> tuple[float, bool]:
        """The height at which an actor would stand there, and whether that is on a lane."""
        probe, body = table(1, ACTOR), table(1, BODY)
        probe["x"], probe["y"], probe["z"], probe["lane"] = location[0], -location[1], location[2], -1
        set_height(self.roads, probe, body, 0, location[2])
        set_height(self.roads, probe, body, 0, float(body[0].ground))  # again, as from far above it finds no lane
        if probe[0].lane < 0:
            return float(body[0].ground), False
        point = self.roads.points[point_number(self.roads.lanes[probe[0].lane], probe[0].s)]
        return float(body[0].ground), bool(-point.room_right <= probe[0].d <= point.room_left)

    def set_solid(self, slot: int, solid: bool) -> None:
        body = self.own(slot)
        body.solid, self.actors[slot].height = solid, body.height if solid else GHOST_HEIGHT


def limited_speed(speed: float) -> float:
    return min(max(speed, -_LIMITS["max_speed"]), _LIMITS["max_speed"])


def _box_pose(transform: Transform, centre: float, origin_height: float) -> Pose:
    (x, y, z), (_, yaw, _) = transform
    heading = -math.radians(yaw)
    return Pose(x + centre * math.cos(heading), centre * math.sin(heading) - y, z - origin_height, heading)
