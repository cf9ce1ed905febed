"""Scenic's `Simulator` and `Simulation` on hdsim's engine, for `scenic --simulate` and for `ScenicScenario`."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from scenic.core.dynamics.behaviors import Behavior
from scenic.core.vectors import Vector
from scenic.domains.driving.simulators import DrivingSimulation, DrivingSimulator
from scenic.syntax.veneer import verbosePrint

from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import COLLISION, EMPTY
from hdsim.engine.weather import WEATHER
from hdsim.errors import InputError, suggest
from hdsim.jit import Table
from hdsim_scenarios.scenic.actor_adapter import ActorAdapter, body_of, pose_of
from hdsim_scenarios.scenic.controllers import LineEstimate, SpeedController, SteeringController
from hdsim_scenarios.scenic.lights import Lights
from hdsim_scenarios.scenic.maps import map_source
from hdsim_scenarios.scenic.routes import QUARTER_TURN
from hdsim_sim.episode import simulate
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.hooks import Hook, Lapses
from hdsim_sim.results_folder import REPORT_FILE, results_folder
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter
from hdsim_sim.warm_up import warm_up_aloud
from hdsim_viewer.page.episode_page import write_episode_report

DRIVEN_OVER = 0.2  # m; a prop that is lower is no obstacle
KEEPING, CHANGING = 3.0, 1.5  # m/s² sideways, for getting back to a lane's centre and for changing lanes

Controllers = tuple[SpeedController, SteeringController]

UNTIL_SCENIC_STOPS = 1e9  # s: a duration that never ends the episode

SPARE_SLOTS = 56  # room for the objects that a `compose` block makes, beside the engine's spare slots
WRECKS_STAY = 1e9  # s; Scenic has no way to take an object out of a scene

# Words in the names of CARLA's presets, the most telling first.
_PRESET_WORDS = {
    "rain": "rain",
    "wet": "rain",
    "storm": "fog",
    "night": "night",
    "noon": "clear",
    "sunset": "clear",
    "default": "clear",
}


def kind_of(obj: Any) -> str:
    if not hasattr(obj, "adapter"):
        name = type(obj).__name__
        raise TypeError(f"the class {name} is not hdsim's: take it from the `model` line, or derive it from Prop")
    return obj.kind


class CollisionFlags(Hook):
    """Tells the adapters of their collisions."""

    def __init__(self) -> None:
        self.adapters: dict[int, ActorAdapter] = {}

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        for event in events[events["kind"] == COLLISION] if len(events) else ():
            self.adapters[int(event["actor"])].crashed = self.adapters[int(event["detail"])].crashed = True
        return False


class _IdleBehavior(Behavior):
    """Takes the place of the ego's behaviour while the stack drives."""

    def makeGenerator(self, agent: Any) -> Iterator[tuple[()]]:
        while True:
            yield ()

    def checkPreconditions(self, agent: Any) -> None:
        pass

    checkInvariants = checkPreconditions


class HdsimSimulation(DrivingSimulation):
    """Runs as it is built, as Scenic's simulations do. `tick` runs one tick of `engine`, with `crashes` as a hook.

    If the engine has a route, the stack's vehicle is already in it, and stands for the scene's ego.
    """

    def __init__(
        self, scene: Any, engine: Simulation, tick: Callable[[], object], crashes: CollisionFlags, **options: Any
    ) -> None:
        self.engine, self.lights, self._tick, self._adapters = engine, Lights(engine), tick, crashes.adapters
        self._lines: dict[ActorAdapter, LineEstimate] = defaultdict(LineEstimate)
        super().__init__(scene, **{**options, "timestep": engine.settings.dt})

    def createObjectInSimulator(self, obj: Any) -> None:
        engine, kind = self.engine, kind_of(obj)
        is_stack, pose = engine.route is not None and obj is self.scene.egoObject, pose_of(obj, engine.road_map)
        actor = EGO_ID if is_stack else max(self._adapters, default=EGO_ID) + 1
        if is_stack and obj.behavior is not None:
            obj.behavior = _IdleBehavior()
        elif not is_stack and (kind != "obstacle" or obj.height >= DRIVEN_OVER):
            if not (engine.world.actors["status"] == EMPTY).any():
                raise ValueError(f"there is room for {len(engine.world.actors)} objects at a time")
            reason = "scenario" if engine.tick else "start"
            engine.apply(Enter(engine.tick, actor, body_of(obj, engine.settings.seed, actor), pose, None, reason))
        obj.adapter = self._adapters[actor] = ActorAdapter(engine, actor, kind, pose, controllable=not is_stack)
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


class HdsimSimulator(DrivingSimulator):
    """With `out`, each simulation is saved there as an episode, in the first numbered folder that is free."""

    def __init__(self, timestep: float = 0.1, out: str | os.PathLike[str] | None = None) -> None:
        super().__init__()
        self._timestep, self._out = timestep, None if out is None else Path(str(out)).expanduser()
        warm_up_aloud()
        if out is None:
            verbosePrint("To save each simulation with a page that replays it, add: --param out DIR")

    def createSimulation(self, scene: Any, *, timestep: float | None = None, **options: Any) -> HdsimSimulation:
        flags = {"map": map_source(scene.params["map"]), "seed": scene.params["hdsim_seed"]}
        flags |= {"dt": timestep or self._timestep, "duration": UNTIL_SCENIC_STOPS, "record": self._out is not None}
        settings, crashes = settings_for(scene, settings_from_flags(flags)), CollisionFlags()
        hooks, done = [Lapses(), crashes], []

        def run_loop(engine: Simulation, tick: Callable[[], bool]) -> bool:
            done.append(HdsimSimulation(scene, engine, tick, crashes, **options))
            return False

        record = simulate(EpisodeSpec(settings, timeline=(), hooks=lambda _: hooks, run_loop=run_loop))
        if self._out is not None:
            with results_folder(_free_folder(self._out), "scenic") as folder:
                record.save(folder)
                write_episode_report(record, folder)
            verbosePrint(f"  Report: {folder / REPORT_FILE}")
        return done[0]


def _free_folder(out: Path) -> Path:
    if out.is_file():
        raise InputError(f"The parameter out, '{out}', is a file and not a folder.")
    return next(folder for number in count(1) if not (folder := out / f"{number:04d}").exists())


def settings_for(scene: Any, given: EpisodeSettings) -> EpisodeSettings:
    """The settings of a scene's episode, with room for its objects. What the user has set stays."""
    kinds = Counter(kind_of(obj) for obj in scene.objects)
    spare = SPARE_SLOTS if scene.dynamicScenario._compose else 0
    on_foot, standing = kinds.pop("pedestrian", 0), kinds.pop("obstacle", 0)
    counts = {
        "vehicles": max(kinds.total() - (given.stack is not None), 0) + spare,
        "pedestrians": max(on_foot, bool(spare)),  # with none, the engine leaves out the sidewalks
        "parked": standing,
    }
    own = {"weather": weather_named(scene.params["weather"]), "wreck_seconds": WRECKS_STAY}
    return given.model_copy(update=counts | {name: own[name] for name in own.keys() - given.model_fields_set})


def weather_named(weather: Any) -> str:
    """One of hdsim's weathers, or the nearest to one of CARLA's presets or sets of parameters."""
    if isinstance(weather, Mapping):
        tests = {
            "fog": weather.get("fog_density", 0) > 40,
            "rain": weather.get("precipitation", 0) > 20,
            "night": weather.get("sun_altitude_angle", 0) < 0,
        }
        return next((name for name, holds in tests.items() if holds), "clear")
    name = str(weather).lower()
    found = name if name in WEATHER else next((own for word, own in _PRESET_WORDS.items() if word in name), None)
    if found is None:
        raise ValueError(f"the weather '{weather}' is not known. {suggest(name, WEATHER)}")
    return found
