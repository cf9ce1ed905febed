"""One run of a Scenic scene in hdsim's engine."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from scenic.core.dynamics.behaviors import Behavior
from scenic.core.vectors import Vector
from scenic.domains.driving.simulators import DrivingSimulation

from hdsim.engine.state import COLLISION, EMPTY
from hdsim.jit import Table
from hdsim_scenarios.cockpit import EGO_ID
from hdsim_scenarios.hooks import Hook
from hdsim_scenarios.scenic.controllers import Line, SpeedController, SteeringController
from hdsim_scenarios.scenic.lights import Lights
from hdsim_scenarios.scenic.puppet import Puppet, body_of, pose_of
from hdsim_scenarios.scenic.ways import QUARTER_TURN
from hdsim_scenarios.simulation import Simulation
from hdsim_scenarios.timeline import Enter

DRIVEN_OVER = 0.2  # m; a prop that is lower is no obstacle
KEEPING, CHANGING = 3.0, 1.5  # m/s² sideways, for getting back to a lane's centre and for changing lanes

Controllers = tuple[SpeedController, SteeringController]


def kind_of(obj: Any) -> str:
    if not hasattr(obj, "puppet"):
        raise TypeError(
            f"the class {type(obj).__name__} is not hdsim's: take it from the `model` line, or derive it from Prop"
        )
    return obj.kind


class Crashes(Hook):
    """Tells the puppets of their collisions."""

    def __init__(self) -> None:
        self.puppets: dict[int, Puppet] = {}

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        for event in events[events["kind"] == COLLISION] if len(events) else ():
            self.puppets[int(event["actor"])].crashed = self.puppets[int(event["detail"])].crashed = True
        return False


class _Passenger(Behavior):
    """Takes the place of the ego's behaviour while the stack drives."""

    def makeGenerator(self, agent: Any) -> Iterator[tuple[()]]:
        while True:
            yield ()

    def checkPreconditions(self, agent: Any) -> None:
        pass

    checkInvariants = checkPreconditions


class HdsimSimulation(DrivingSimulation):
    """Like any of Scenic's, it runs as it is built. `tick` runs one tick of `engine` under hooks, `crashes` among them.

    If the engine has a route, the stack's vehicle is already in it, and stands for the scene's ego.
    """

    def __init__(
        self, scene: Any, engine: Simulation, tick: Callable[[], object], crashes: Crashes, **options: Any
    ) -> None:
        self.engine, self.lights, self._tick, self._puppets = engine, Lights(engine), tick, crashes.puppets
        self._lines: dict[Puppet, Line] = defaultdict(Line)
        super().__init__(scene, **{**options, "timestep": engine.settings.dt})

    def createObjectInSimulator(self, obj: Any) -> None:
        engine, kind = self.engine, kind_of(obj)
        is_stack, pose = engine.route is not None and obj is self.scene.egoObject, pose_of(obj, engine.road_map)
        actor = EGO_ID if is_stack else max(self._puppets, default=EGO_ID) + 1
        if is_stack and obj.behavior is not None:
            obj.behavior = _Passenger()
        elif not is_stack and (kind != "obstacle" or obj.height >= DRIVEN_OVER):
            if not (engine.world.actors["status"] == EMPTY).any():
                raise ValueError(f"there is room for {len(engine.world.actors)} objects at a time")
            reason = "scenario" if engine.tick else "start"
            engine.apply(Enter(engine.tick, actor, body_of(obj, engine.settings.seed, actor), pose, None, reason))
        obj.puppet = self._puppets[actor] = Puppet(engine, actor, kind, pose, obedient=not is_stack)
        obj.puppet.north = float(obj.parentOrientation.yaw)

    def step(self) -> None:
        for puppet in self._puppets.values():
            puppet.send_controls()
        self.lights.send()
        self._tick()

    def getProperties(self, obj: Any, properties: set[str]) -> dict[str, Any]:
        pose, velocity, yaw_rate = obj.puppet.motion()
        values = {
            "position": Vector(pose.x, pose.y),
            "elevation": pose.z,
            "yaw": pose.heading - QUARTER_TURN - obj.puppet.north,
            "pitch": 0.0,
            "roll": 0.0,
            "velocity": velocity,
            "speed": abs(pose.speed),
            "angularVelocity": Vector(0.0, 0.0, yaw_rate),
            "angularSpeed": yaw_rate,
        }
        return {name: values[name] if name in values else getattr(obj, name) for name in properties}

    def getLaneFollowingControllers(self, agent: Any) -> Controllers:
        return self._controllers(agent.puppet, KEEPING)

    getTurningControllers = getLaneFollowingControllers

    def getLaneChangingControllers(self, agent: Any) -> Controllers:
        return self._controllers(agent.puppet, CHANGING)

    def _controllers(self, puppet: Puppet, sideways: float) -> Controllers:
        steering = SteeringController(self.engine, puppet, self._lines[puppet], sideways)
        return SpeedController(self.engine, puppet), steering
