"""`ScenicScenario`: a Scenic program as a scenario of `run` and `stress`. Its errors name the file and the line."""

import hashlib
import random
import sys
import sysconfig
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scenic
from scenic.core import dynamics
from scenic.core.distributions import RejectionException, needsSampling
from scenic.core.dynamics import GuardViolation, RejectSimulationException
from scenic.core.errors import ScenicSyntaxError
from scenic.syntax.compiler import compileScenicAST
from scenic.syntax.parser import parse_string

import hdsim
import hdsim_drivers
import hdsim_scenarios
import hdsim_sim
from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError, suggest
from hdsim.roads.load import load_map
from hdsim.routes.route import Route
from hdsim_scenarios.base import Scenario, refuse_entity_flags
from hdsim_scenarios.format.yaml_reader import scalar
from hdsim_scenarios.params import parse_params
from hdsim_scenarios.scenic.actor_adapter import pose_of
from hdsim_scenarios.scenic.maps import map_source, own_map_loading
from hdsim_scenarios.scenic.routes import route_along, route_onward, trajectory_of
from hdsim_scenarios.scenic.simulator import CollisionFlags, HdsimSimulation, settings_for
from hdsim_scenarios.scenic.verifai_parameters import seed_verifai
from hdsim_sim.ego import ego_body
from hdsim_sim.flags import settings_from_flags, spelled
from hdsim_sim.hooks import Hook, Lapses
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec, ScenarioEvaluator
from hdsim_sim.timeline import Enter

MODEL = "hdsim_scenarios.scenic.model"
MAX_SAMPLES = 5_000  # attempts to sample one scene that meets the requirements
MAX_SCENES = 20  # scenes that may be rejected for one episode
USUAL_SECONDS = 60.0  # after which a program that has not terminated is stopped
REFUSED_FLAGS = ("vehicles", "pedestrians", "parked", "traffic", "fleet", "describe")

_REJECTIONS = (RejectSimulationException, RejectionException, GuardViolation)
_compiled: dict[tuple[Path, str, str | None], Any] = {}  # by file, digest and map; a worker compiles once

_LIBRARIES = (
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")),
    *(Path(package.__path__[0]) for package in (scenic, hdsim, hdsim_drivers, hdsim_sim, hdsim_scenarios)),
)


class _GlobalRng:
    """Swaps a scene's own state into the global random generators, which Scenic and a user's stack both use."""

    def __init__(self, *seeds: int) -> None:
        first, second = np.random.SeedSequence(seeds).generate_state(2)
        self._aside: tuple[Any, Any] = random.Random(int(first)).getstate(), np.random.RandomState(second).get_state()

    def __enter__(self) -> None:
        aside, self._aside = self._aside, (random.getstate(), np.random.get_state())
        random.setstate(aside[0])
        np.random.set_state(aside[1])

    def __exit__(self, *_: object) -> None:
        self.__enter__()


class ScenicScenario(Scenario):
    def __init__(self, path: Path, text: str) -> None:
        self.path, self.files, self._text = path, (path,), text
        self.name, self.digest = path.stem, hashlib.sha256(text.encode()).hexdigest()
        self._params: dict[str, Any] = {}

    def scenario(self, road_map: str | None) -> Any:
        """The compiled program, on its own map if none is given. Whatever model it names, it gets hdsim's."""
        file = self.path.resolve()
        if (file, self.digest, road_map) not in _compiled:
            params = self._params | ({"map": road_map} if road_map else {})
            with _program_errors(self.path), own_map_loading(), _GlobalRng(0):
                scenario = _compile(self._text, file, params)
                if "hdsim_seed" not in scenario.params:
                    raise InputError(f"it has no `model` line. Add: model {MODEL}")
                seed_verifai(scenario)
                own_map = map_source(scenario.params["map"])
            _compiled[file, self.digest, road_map] = _compiled[file, self.digest, own_map] = scenario
        return _compiled[file, self.digest, road_map]

    def settings(self, flags: Mapping[str, Any]) -> EpisodeSettings:
        for flag in REFUSED_FLAGS:
            if flags.get(flag):
                raise InputError(f"{spelled(flag)} does not go with '{self.path}': a Scenic program places everybody.")
        refuse_entity_flags(flags)
        given = settings_from_flags(flags)
        self._set_params(given.param, given.map if "map" in flags else None)
        scenario = self.scenario(given.map if "map" in flags else None)
        own = {"map": map_source(scenario.params["map"]), "dt": scenario.params["timestep"], "duration": USUAL_SECONDS}
        with _program_errors(self.path):
            if given.stack and not getattr(scenario.egoObject, "isVehicle", False):
                raise InputError("--stack needs the program's `ego` to be a vehicle.")
            settings = settings_from_flags({**own, **flags, "map": own["map"]})
        load_map(settings.map, settings.signals)
        return settings

    def _set_params(self, given: Sequence[str], road_map: str | None) -> None:
        """Override the program's `param` lines. It is first compiled as it is, to learn their names."""
        self._params, self.digest = {}, hashlib.sha256(self._text.encode()).hexdigest()
        params = {}
        for name, value in sorted(parse_params(given).items()):
            if name not in (known := [each for each in self.scenario(road_map).params if each != "hdsim_seed"]):
                raise InputError(f"--param {name!r}: '{self.path}' has no such param. {suggest(name, known)}")
            if name == "map":
                raise InputError("--param 'map': give it as --map.")
            if isinstance(value, tuple):
                raise InputError(f"--param {name!r}: a Scenic program takes one value, and draws its own ranges.")
            params[name] = scalar(value)
        if params:
            self._params, self.digest = params, hashlib.sha256(f"{self._text}{params!r}".encode()).hexdigest()

    def episode(self, settings: EpisodeSettings, quantiles: Sequence[float] | None = None) -> EpisodeSpec:
        return self.draw(settings, 0, "")

    def draw(self, given: EpisodeSettings, first: int, rejection: str) -> EpisodeSpec:
        """The first usable scene from number `first` on. `rejection` is what was wrong with the one before."""
        scenario = self.scenario(given.map)
        for number in range(first, MAX_SCENES):
            rng = _GlobalRng(given.seed, number)
            with _program_errors(self.path), rng:
                try:
                    scene = scenario.generate(maxIterations=MAX_SAMPLES)[0]
                except RejectionException:
                    raise InputError(f"none of {MAX_SAMPLES:,} scenes met its requirements.") from None
                try:
                    settings, route, entries = _place_the_stack(scene, settings_for(scene, given))
                except RejectSimulationException as error:
                    rejection = str(error)
                    continue
            run = _SceneRun(self, given, scene, rng, number)
            about = {"name": self.name, "values": _drawn_values(scenario, scene), "rejected": number}
            return EpisodeSpec(settings, route, entries, hooks=run.hooks, run_loop=run.run_loop, scenario=about)
        raise InputError(f"'{self.path}': {MAX_SCENES} simulations in a row were rejected, the last for: {rejection}.")


def _compile(text: str, file: Path, params: dict[str, Any]) -> Any:
    try:
        return scenic.scenarioFromString(text, params, MODEL, filename=str(file), path=str(file), mode2D=True)
    except UnicodeDecodeError:  # to quote a line with bad syntax, Scenic reads the file again, as UTF-8
        compileScenicAST(parse_string(text, "exec"))
        raise


def _drawn_values(scenario: Any, scene: Any) -> dict[str, Any]:
    names = (name for name, value in scenario.params.items() if needsSampling(value) and name != "hdsim_seed")
    values = {name: scene.params[name] for name in names if isinstance(scene.params[name], str | int | float)}
    return {name: round(float(value), 4) if isinstance(value, float) else value for name, value in values.items()}


def _place_the_stack(scene: Any, settings: EpisodeSettings) -> tuple[EpisodeSettings, Route | None, tuple[Enter, ...]]:
    """Put the stack in the ego's place, with its speed and, unless flags give one, its size."""
    if settings.stack is None:
        return settings, None, ()
    ego, road_map = scene.egoObject, load_map(settings.map, settings.signals)
    sizes = {"ego_length": round(float(ego.length), 4), "ego_width": round(float(ego.width), 4)}
    sizes |= {f"ego_{name}": value for name, value in settings.ego.model_dump(exclude_unset=True).items()}
    vehicle = settings_from_flags(sizes).ego
    pose, trajectory = pose_of(ego, road_map), ego.route
    if not trajectory and ego.behavior is not None:
        trajectory = trajectory_of(ego.behavior, scene.behaviorNamespaces.get(ego.behavior.__module__, ({}, {}))[1])
    if trajectory:
        route = route_along(road_map, pose, trajectory)
    else:
        route = route_onward(road_map, pose, scene.params["route_length"])
    return settings.model_copy(update={"ego": vehicle}), route, (Enter(0, EGO_ID, ego_body(vehicle), pose, None),)


@dataclass
class _SceneRun(ScenarioEvaluator):
    """One scene's run, with Scenic driving the loop. It ends when either the program or hdsim ends it."""

    source: ScenicScenario
    given: EpisodeSettings
    scene: Any
    rng: _GlobalRng
    number: int
    ending: str | None = None  # why the program terminated, if it did

    def __post_init__(self) -> None:
        self.crashes = CollisionFlags()

    def hooks(self, simulation: Simulation) -> list[Hook]:
        return [Lapses(), self.crashes, self]

    def findings(self, simulation: Simulation, review: Mapping[str, Any]) -> dict[str, Any]:
        return {"terminated": self.ending}

    def run_loop(self, simulation: Simulation, tick: Callable[[], bool]) -> bool | EpisodeSpec:
        def step() -> None:
            try:
                with self.rng:
                    goes_on = tick()
            except Exception as error:
                raise _Escape(error) from None
            if not goes_on:
                raise _Escape(None)

        try:
            rejection = self._simulate(simulation, step)
        except _Escape as escape:
            if error := escape.args[0]:
                raise error from error.__cause__
            return False
        stack = self.crashes.adapters.get(EGO_ID)
        if rejection and not (stack and stack.crashed):  # a failure is never thrown away
            return self.source.draw(self.given, self.number + 1, rejection)
        return bool(self.ending)

    def _simulate(self, simulation: Simulation, step: Callable[[], None]) -> str | None:
        """Returns why Scenic rejected the simulation, if it did."""
        with _program_errors(self.source.path), self.rng:
            try:
                run = HdsimSimulation(self.scene, simulation, step, self.crashes, maxSteps=None, name=self.source.name)
            except _REJECTIONS as error:
                return str(error) or type(error).__name__
        self.ending = run.result.terminationReason
        return None if simulation.tick else "it terminated before its first step"


class _Escape(BaseException):
    """Unwinds through Scenic and the program at the episode's end, or with an error that is not theirs."""


@contextmanager
def _program_errors(path: Path) -> Iterator[None]:
    """Turns the program's errors, and a behaviour stuck for 10 s, into `InputError`. Its prints go to stderr."""
    timeout = dynamics.stuckBehaviorWarningTimeout
    if threading.current_thread() is not threading.main_thread():
        dynamics.stuckBehaviorWarningTimeout = 0  # the timeout uses a signal, which needs the main thread
    try:
        with redirect_stdout(sys.stderr), warnings.catch_warnings():
            warnings.simplefilter("error", dynamics.StuckBehaviorWarning)
            yield
    except (Exception, SystemExit) as error:
        raise InputError(f"{_source_line(error, path)}: {_cause(error)}") from None
    finally:
        dynamics.stuckBehaviorWarningTimeout = timeout


def _is_syntax_error(error: BaseException) -> bool:
    return isinstance(error, SyntaxError | ScenicSyntaxError) and hasattr(error, "lineno")


def _source_line(error: Any, path: Path) -> str:
    if _is_syntax_error(error):
        places = [(error.filename if error.filename and error.filename[0] != "<" else path, error.lineno)]
    else:
        drawn_at = getattr(error, "_scenic_location", None)
        frames = [*traceback.extract_tb(error.__traceback__), *([drawn_at] if drawn_at else [])]
        places = [(frame.filename, frame.lineno) for frame in frames if _is_the_users(frame.filename, path)]
    if not places:
        return f"'{path}'"
    file, line = places[-1]
    return f"'{path if Path(file) == path.resolve() else file}', line {line}"


def _is_the_users(file: str, path: Path) -> bool:
    is_library = file.startswith("<") or any(Path(file).is_relative_to(folder) for folder in _LIBRARIES)
    return Path(file) == path.resolve() or not is_library


def _cause(error: Any) -> str:
    if _is_syntax_error(error):
        text = error.msg
    elif isinstance(error, ModuleNotFoundError) and (error.name or "").partition(".")[0] == "verifai":
        return "its VerifAI parameters need the package verifai. Run: pip install verifai"
    elif isinstance(error, InputError | dynamics.StuckBehaviorWarning):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {error}".rstrip(": ")
    return text if text.endswith((".", "?", "!")) else f"{text}."
