"""One run of a Scenic scene in hdsim's engine."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from scenic.core.dynamics.behaviors import Behavior
from scenic.core.vectors import Vector
from scenic.domains.driving.simulators import DrivingSimulation

from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import COLLISION, EMPTY
from hdsim.jit import Table
from hdsim_scenarios.scenic.actor_adapter import ActorAdapter, body_of, pose_of
from hdsim_scenarios.scenic.controllers import Line, SpeedController, SteeringController
from hdsim_scenarios.scenic.lights import Lights
from hdsim_scenarios.scenic.routes import QUARTER_TURN
from hdsim_sim.hooks import Hook
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Enter

DRIVEN_OVER = 0.2  # m; a prop that is lower is no obstacle
KEEPING, CHANGING = 3.0, 1.5  # m/s² sideways, for getting back to a lane's centre and for changing lanes

Controllers = tuple[SpeedController, SteeringController]


def kind_of(obj: Any) -> str:
    if not hasattr(obj, "adapter"):
        raise TypeError(
            f"the class {type(obj).__name__} is not hdsim's: take it from the `model` line, or derive it from Prop"
        )
    return obj.kind


class Crashes(Hook):
    """Tells the adapters of their collisions."""

    def __init__(self) -> None:
        self.adapters: dict[int, ActorAdapter] = {}

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        for event in events[events["kind"] == COLLISION] if len(events) else ():
            self.adapters[int(event["actor"])].crashed = self.adapters[int(event["detail"])].crashed = True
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
        self.engine, self.lights, self._tick, self._adapters = engine, Lights(engine), tick, crashes.adapters
        self._lines: dict[ActorAdapter, Line] = defaultdict(Line)
        super().__init__(scene, **{**options, "timestep": engine.settings.dt})

    def createObjectInSimulator(self, obj: Any) -> None:
        engine, kind = self.engine, kind_of(obj)
        is_stack, pose = engine.route is not None and obj is self.scene.egoObject, pose_of(obj, engine.road_map)
        actor = EGO_ID if is_stack else max(self._adapters, default=EGO_ID) + 1
        if is_stack and obj.behavior is not None:
            obj.behavior = _Passenger()
        elif not is_stack and (kind != "obstacle" or obj.height >= DRIVEN_OVER):
            if not (engine.world.actors["status"] == EMPTY).any():
                raise ValueError(f"there is room for {len(engine.world.actors)} objects at a time")
            reason = "scenario" if engine.tick else "start"
            engine.apply(Enter(engine.tick, actor, body_of(obj, engine.settings.seed, actor), pose, None, reason))
        obj.adapter = self._adapters[actor] = ActorAdapter(engine, actor, kind, pose, obedient=not is_stack)
        obj.adapter.north = float(obj.parentOrientation.yaw)

    def step(self) -> None:
        for adapter in self._adapters.values():
            adapter.send_controls()
        self.lights.send()
        self._tick()

    def getProperties(self, obj: Any, properties: set[str]) -> dict[str, Any]:
        pose, velocity, yaw_rate = obj.adapter.motion()
        values = {
            "position": Vector(pose.x, pose.y),
            "elevation": pose.z,
            "yaw": pose.heading - QUARTER_TURN - obj.adapter.north,
            "pitch": 0.0,
            "roll": 0.0,
            "velocity": velocity,
            "speed": abs(pose.speed),
            "angularVelocity": Vector(0.0, 0.0, yaw_rate),
            "angularSpeed": yaw_rate,
        }
        return {name: values[name] if name in values else getattr(obj, name) for name in properties}

    def getLaneFollowingControllers(self, agent: Any) -> Controllers:
        return self._controllers(agent.adapter, KEEPING)

    getTurningControllers = getLaneFollowingControllers

    def getLaneChangingControllers(self, agent: Any) -> Controllers:
        return self._controllers(agent.adapter, CHANGING)

    def _controllers(self, adapter: ActorAdapter, sideways: float) -> Controllers:
        steering = SteeringController(self.engine, adapter, self._lines[adapter], sideways)
        return SpeedController(self.engine, adapter), steering
