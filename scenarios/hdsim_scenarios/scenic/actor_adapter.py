"""The actor behind a Scenic object: what the program does to the object in a step becomes interventions."""

import math
from typing import Any

import numpy as np
from scenic.core.dynamics import RejectSimulationException
from scenic.core.vectors import Vector
from scenic.domains.driving.actions import Steers, Walks

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import WHEELBASE_SHARE, Body, draw_body
from hdsim.engine.state import ACTIVE, EMPTY
from hdsim.jit import Record
from hdsim.roads.road_map import RoadMap
from hdsim_scenarios.scenic.routes import QUARTER_TURN, lane_under, nearest_point, route_along
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import AssignDriver, Drive, Lapse, Place

# A scripted pedestrian turns and sets off at once, as it does in Scenic's other simulators.
PEDESTRIAN_LIMITS: dict[str, Any] = {"max_speed": 8.0, "max_accel": 8.0, "max_brake": 8.0, "max_steer_rate": 400.0}
UNCHANGED = 1e-6  # m/s or rad; a smaller change of speed or heading is ignored


def finite(value: Any, what: str) -> float:
    if not math.isfinite(value):
        raise ValueError(f"the {what} is {value}")
    return float(value)


def body_of(obj: Any, seed: int, actor: int) -> Body:
    """The object's size, with the limits of one of its kind."""
    body = draw_body("car" if obj.kind == "obstacle" else obj.kind, seed, actor)
    sizes: dict[str, Any] = {name: round(finite(getattr(obj, name), name), 4) for name in ("length", "width", "height")}
    if min(sizes.values()) <= 0.0:
        raise ValueError(f"a {type(obj).__name__} has the size {sizes}")
    body = body._replace(kind=obj.kind, wheelbase=round(WHEELBASE_SHARE * obj.length, 4), **sizes)
    return body._replace(**PEDESTRIAN_LIMITS) if obj.kind == "pedestrian" else body


def pose_of(obj: Any, road_map: RoadMap) -> Pose:
    """A Scenic object's pose. Scenic's maps are flat, so the height is the road's unless it has an `elevation`."""
    x, y, heading = finite(obj.position.x, "x"), finite(obj.position.y, "y"), float(obj.heading) + QUARTER_TURN
    z = nearest_point(road_map, x, y, heading, obj.elevation)["z"]
    speed = obj.velocity.x * math.cos(heading) + obj.velocity.y * math.sin(heading)
    return Pose(x, y, float(z), heading, 0.0 if obj.kind == "obstacle" else round(finite(speed, "speed"), 9))


class ActorAdapter:
    """Ties a Scenic object to its actor. The stack's vehicle is not `controllable`, and a flat prop has no actor."""

    def __init__(self, simulation: Simulation, actor: int, kind: str, pose: Pose, controllable: bool = True) -> None:
        self.actor, self.kind, self.crashed = actor, kind, False
        self.throttle = self.brake = self.steer = 0.0  # steering is -1 to 1, right positive
        self.handbrake = self.reverse = False
        self.indicator = 0
        self.auto_brake = 0.0  # braking that its speed controller wants, for this step alone
        self.planned_lanes: set[int] = set()
        self.north = 0.0  # the heading from which its object's yaw is measured
        self.pose, self.walk_speed, self.walk_heading = pose, pose.speed, pose.heading
        self._simulation, self._controllable, self._slot = simulation, controllable, simulation.backend.slot_of(actor)
        self._driver: tuple[Any, ...] | None = None  # the arguments of its present driver
        self._controls: tuple[float, float, int, bool] | None = (0.0, 0.0, 0, False)

    @property
    def state(self) -> Record | None:
        """Its ACTOR row, while it is in the world."""
        if self._slot is None:
            return None
        state = self._simulation.world.actors[self._slot]
        return state if state["id"] == self.actor and state["status"] != EMPTY else None

    @property
    def top_speed(self) -> float:
        return 0.0 if (state := self.state) is None else float(state["vehicle"]["max_speed"])

    def _active_state(self) -> Record | None:
        state = self.state if self._controllable else None
        return state if state is not None and state["status"] == ACTIVE else None

    def motion(self) -> tuple[Pose, Vector, float]:
        """Pose, velocity and yaw rate. An actor that has left the world stands where it was last."""
        if (state := self.state) is None:
            return self.pose._replace(speed=0.0), Vector(0.0, 0.0), 0.0
        self.pose = Pose(*(float(state[name]) for name in Pose._fields))
        return self.pose, Vector(float(state["vx"]), float(state["vy"])), float(state["yaw_rate"])

    def move(self, x: float, y: float, heading: float | None = None) -> None:
        x, y = finite(x, "x"), finite(y, "y")
        self.walk_heading = self.pose.heading if heading is None else finite(heading, "heading") + QUARTER_TURN
        if self._slot is None:
            self.pose = self.pose._replace(x=x, y=y, heading=self.walk_heading)
        elif self._active_state() is not None:
            self.remove_driver()
            z = float(nearest_point(self._simulation.road_map, x, y, self.walk_heading, self.pose.z)["z"])
            self._simulation.apply(Place(self._simulation.tick, self.actor, x, y, z, self.walk_heading))

    def set_velocity(self, vx: float, vy: float) -> None:
        """Set the velocity. Wheels do not slide, so a vehicle turns to go that way, forwards or backwards."""
        speed = finite(math.hypot(vx, vy), "speed")
        if self.kind == "pedestrian":
            self.take_controls(walk_speed=speed, walk_heading=math.atan2(vy, vx) if speed else self.walk_heading)
        elif self.kind != "obstacle" and (state := self._active_state()) is not None:
            off = math.atan2(vy, vx) - float(state["heading"]) if speed else 0.0
            speed, turn = math.copysign(speed, math.cos(off)), math.remainder(off, math.pi)
            if max(abs(speed - state["speed"]), abs(turn)) > UNCHANGED:
                heading = float(state["heading"]) + turn if abs(turn) > UNCHANGED else None
                self._simulation.apply(Place(self._simulation.tick, self.actor, heading=heading, speed=speed))

    def plan_lanes(self, trajectory: Any) -> None:
        self.planned_lanes = {lane_under(self._simulation.road_map, lane) for lane in trajectory or ()}

    def take_controls(self, **controls: float) -> None:
        self.remove_driver()
        for name, value in controls.items():
            setattr(self, name, finite(value, name))

    def assign_driver(self, style: str, severity: float = 1.0, trajectory: Any = None, driven_for: float = 0.0) -> None:
        """Asking again for the driver that it has changes nothing."""
        wanted = style, severity, tuple(trajectory or ()), driven_for
        if wanted == self._driver or (state := self._active_state()) is None:
            return
        simulation, way = self._simulation, ()
        if self.kind == "pedestrian":
            if not len(simulation.pedestrians.footways.nodes):
                raise ValueError(f"the map '{simulation.road_map.name}' has no sidewalk to walk on")
        elif state["lane"] < 0:
            raise RejectSimulationException("a driver was asked for, far from any lane")
        elif trajectory:
            way = tuple(route_along(simulation.road_map, self.pose, trajectory).lanes.tolist())
        simulation.apply(AssignDriver(simulation.tick, self.actor, style, float(severity), way, float(driven_for)))
        self._driver, self._controls = wanted, None

    def remove_driver(self) -> None:
        """Take the controls back. The wheel stays where the driver left it, and the pedals are released."""
        if self._driver is not None and (state := self._active_state()) is not None:
            self._simulation.apply(AssignDriver(self._simulation.tick, self.actor, None))
            self.throttle, self.brake, self.handbrake, self.reverse = 0.0, 0.0, False, False
            self.steer = -float(state["steer"] / state["vehicle"]["max_steer"])
            self.walk_speed, self.walk_heading = self.pose.speed, self.pose.heading
        self._driver = None

    def lapse(self, duration: float, strength: float) -> None:
        if self._driver is not None:
            self._simulation.apply(Lapse(self._simulation.tick, self.actor, duration, strength))

    def send_controls(self) -> None:
        if self._driver is not None or self.kind == "obstacle" or (state := self._active_state()) is None:
            return
        accel, steer = self._walking(state) if self.kind == "pedestrian" else self._driving(state["vehicle"])
        controls = round(float(accel), 3), round(float(steer), 5), self.indicator, bool(self.reverse)
        self.auto_brake = 0.0
        if controls != self._controls:
            self._controls = controls
            self._simulation.apply(Drive(self._simulation.tick, self.actor, *controls))

    def _driving(self, vehicle: Record) -> tuple[float, float]:
        """The acceleration and steering angle. Braking overrides the throttle, which Scenic programs seldom release.

        Scenic's behaviours never go past half throttle, and are timed for simulators where that gives most power.
        """
        braking = max(self.brake, self.handbrake, 0.0 if self.throttle else self.auto_brake)
        pull = vehicle["max_accel"] * self.throttle * (2.0 - self.throttle)
        return -braking * vehicle["max_brake"] if braking else pull, -self.steer * vehicle["max_steer"]

    def _walking(self, state: Record) -> tuple[float, float]:
        limits, speed = state["vehicle"], state["speed"]
        accel = (np.clip(self.walk_speed, 0.0, limits["max_speed"]) - speed) / self._simulation.settings.dt
        stopping, turn = self.walk_speed <= 0.0 < speed, math.remainder(self.walk_heading - state["heading"], math.tau)
        return -limits["max_brake"] if stopping else accel, turn


class Movable:
    """This mixin and the next two give the model's classes the methods that Scenic's driving actions call."""

    adapter: ActorAdapter

    @property
    def crashed(self) -> bool:
        return self.adapter is not None and self.adapter.crashed

    def setPosition(self, pos: Any, elevation: float | None) -> None:
        self.adapter.move(pos[0], pos[1])

    def setVelocity(self, vel: Any) -> None:
        self.adapter.set_velocity(vel[0], vel[1])


class Wheeled(Steers):
    adapter: ActorAdapter

    def setThrottle(self, throttle: float) -> None:
        self.adapter.take_controls(throttle=throttle)

    def setSteering(self, steering: float) -> None:
        self.adapter.take_controls(steer=steering)

    def setBraking(self, braking: float) -> None:
        self.adapter.take_controls(brake=braking)

    def setHandbrake(self, handbrake: bool) -> None:
        self.adapter.take_controls(handbrake=handbrake)

    def setReverse(self, reverse: bool) -> None:
        self.adapter.take_controls(reverse=reverse)


class OnFoot(Walks):
    adapter: ActorAdapter

    def setWalkingDirection(self, heading: float) -> None:
        self.adapter.take_controls(walk_heading=heading + QUARTER_TURN)

    def setWalkingSpeed(self, speed: float) -> None:
        self.adapter.take_controls(walk_speed=speed)
