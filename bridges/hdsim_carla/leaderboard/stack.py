"""Runs a CARLA Leaderboard agent as the stack: starts its process, attaches its sensors, and steps it."""

import atexit
import math
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError, WorldError, suggest
from hdsim.jit import Floats, Record
from hdsim.secrets import revealed
from hdsim.stack.channel import Channel
from hdsim.stack.control import Control
from hdsim.stack.errors import StackError, sanitised_message
from hdsim.stack.handle import set_up_timeout
from hdsim.stack.loading import AGENT_STEP, agent_file
from hdsim.stack.program import Message, exchange
from hdsim_carla.backend.actuation import Pedals
from hdsim_carla.backend.backend import CarlaBackend
from hdsim_carla.backend.blueprint_matching import OWN_ROLE
from hdsim_carla.leaderboard.plan import global_plan
from hdsim_carla.leaderboard.sensors import read_sensors
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation

ARGUMENTS = ("config", "path", "python")

_HOST = Path(__file__).with_name("host.py")
_HOMES = {
    "leaderboard": "your checkout of the Leaderboard",
    "srunner": "your checkout of ScenarioRunner",
    "agents": "CARLA's PythonAPI/carla",
}

WARM_UP_TICKS = 10  # in which a new sensor may stay silent, as in the Leaderboard
WARM_UP_PATIENCE = 1.0  # s of wall time in each of them
COASTING = Pedals(0.0, 0.0, 0.0)


def check_agent(settings: EpisodeSettings) -> None:
    """Raise for what can be seen to be wrong without starting the agent."""
    spec, file = settings.stack, agent_file(settings.stack)
    if settings.backend != "carla":
        raise InputError(
            f"Stack '{spec}' is a client of CARLA, so it needs --backend carla. "
            "`hdsim carla serve` is a server for that which needs no GPU."
        )
    if settings.dt != AGENT_STEP:
        raise InputError(
            f"--dt {settings.dt:g}: a Leaderboard agent runs at 20 Hz, so the step must be {AGENT_STEP} s."
        )
    if os.name != "posix":
        raise InputError(f"Stack '{spec}': 'leaderboard:' needs Linux. On Windows, use WSL.")
    if not (file and file.endswith(".py") and os.path.isfile(file)):  # noqa: PTH113, since Path raises for a long name
        raise InputError(f"Stack '{spec}': there is no Python file '{file}'.")
    for key in settings.stack_args:
        if key not in ARGUMENTS:
            raise InputError(f"--stack-arg '{key}' means nothing to a Leaderboard agent. {suggest(key, ARGUMENTS)}")


def launch(settings: EpisodeSettings, timeout: float) -> tuple[Channel, bool]:
    """The channel to a new process with the agent's module imported, and whether the agent is for Leaderboard 2.x."""
    python, args = _python(settings.stack_args.get("python")), settings.stack_args
    file = str(Path(str(agent_file(settings.stack))).absolute())
    request = {"type": "load", "file": file, "path": _folders(args.get("path", []))}
    channel = Channel([python, str(_HOST)])
    try:
        reply = exchange(channel, request, ("done",), timeout, "the import")
    except StackError as error:
        raise InputError(f"Stack '{settings.stack}' cannot be loaded. {error}") from None
    if "problem" in reply:
        channel.close(0.0)
        problem, advice = sanitised_message(reply["problem"]), _advice(reply.get("missing"), python)
        raise InputError(f"Stack '{settings.stack}' cannot be loaded: {problem}. {advice}".strip())
    return channel, bool(reply["is_2x"])


def _python(given: Any) -> str:
    if given is None:
        return sys.executable
    if found := shutil.which(os.path.expanduser(str(given))):  # noqa: PTH111, since Path would drop a leading ./
        return found
    raise InputError(f"--stack-arg python='{given}': there is no such program.")


def _folders(given: Any) -> list[str]:
    names = [str(name) for name in given] if isinstance(given, list) else str(given).split(os.pathsep)
    folders = [os.path.expanduser(name) for name in names if name]  # noqa: PTH111, since Path raises for an unknown user
    for folder in folders:
        if not os.path.exists(folder):  # noqa: PTH110, since Path raises for a long name
            raise InputError(f"--stack-arg path: there is no folder '{folder}'.")
    return [str(Path(folder).absolute()) for folder in folders]


def _advice(missing: str | None, python: str) -> str:
    if not missing:
        return ""
    if missing in _HOMES:
        return f"Add {_HOMES[missing]} to PYTHONPATH, or to --stack-arg path=FOLDER{os.pathsep}FOLDER."
    if (package := missing.partition(".")[0]) in _HOMES:
        return f"The agent was written for another version of {_HOMES[package].removeprefix('your checkout of ')}."
    return f"Install it for '{python}', or name the agent's own Python with --stack-arg python=PATH."


class AgentStack:
    """A Leaderboard agent as the stack. Each episode has a new agent, in a process that is kept unless it fails."""

    def __init__(self, settings: EpisodeSettings) -> None:
        check_agent(settings)
        self.features: list[Floats | None] = []
        self._step_timeout, self._set_up_timeout = settings.stack_timeout, set_up_timeout(settings.stack_timeout)
        self._channel, self.is_2x = launch(settings, self._set_up_timeout)
        atexit.register(self.close)

    @contextmanager
    def driving(self, simulation: Simulation) -> Iterator[None]:
        assert isinstance(simulation.backend, CarlaBackend)
        self._settings, self._backend = simulation.settings, simulation.backend
        self._tick, self._has_stepped = 0, False
        try:
            self._start(simulation)
            yield
        except StackError:
            self._backend.connection.ping("serving the agent")  # an agent fails too when its server does
            raise
        except (InputError, WorldError):
            self._channel.close(0.0)
            raise
        finally:
            if self._channel.idle:
                with suppress(StackError):  # the episode is over, and the next one starts a new process
                    self._ask("end", "destroy()", self._set_up_timeout)

    def __call__(self, frame: Record) -> Control:
        """Step the agent. It senses for itself, so `frame` is not used."""
        pedals = self._step() if self._sensed() else COASTING
        self._tick += 1
        return self._backend.press(EGO_ID, pedals)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._channel.close(self._step_timeout)

    def _start(self, simulation: Simulation) -> None:
        settings, route, limit = self._settings, simulation.route, self._set_up_timeout
        assert route
        if not self._channel.idle:
            self._channel.close(0.0)
            try:
                self._channel, self.is_2x = launch(settings, limit)
            except InputError as error:
                raise StackError(str(error)) from None
        self._channel.forget_stderr()
        server = {"host": settings.host, "port": settings.port, "timeout": settings.carla_timeout}
        hero = self._backend.carla_id(EGO_ID)
        reply = self._ask("connect", "the filling of CarlaDataProvider", limit, **server, hero=hero)
        if versions := reply.get("mismatch"):
            raise InputError(
                f"Stack '{settings.stack}' has CARLA's client {versions[0]}, but the server is {versions[1]}. "
                f"In the agent's Python, run: pip install carla=={versions[1]}"
            )
        episode = {"route_id": route.id, "plan": global_plan(simulation.road_map, route), "seed": settings.seed}
        config = str(revealed(settings.stack_args.get("config", "")))
        built = self._ask("build", "setup()", limit, **episode, config=config)
        self._attach(built["sensors"])

    def _attach(self, listed: Any) -> None:
        settings, limit = self._settings, self._set_up_timeout
        try:
            sensors = read_sensors(listed, self.is_2x)
        except InputError as error:
            raise InputError(f"Stack '{settings.stack}': {error}") from None
        for sensor in sensors:
            sensor.attributes["role_name"] = OWN_ROLE  # so that it is destroyed, whatever becomes of the agent
        self._has_actors = any(sensor.pose for sensor in sensors)
        reply = self._ask("attach", "the spawning of its sensors", limit, sensors=sensors)
        if refused := reply.get("refused"):
            self._backend.connection.ping("spawning the agent's sensors")
            raise InputError(
                f"Stack '{settings.stack}' asks for the sensor '{refused['id']}', a {refused['type']}, which the "
                f"server at {settings.host}:{settings.port} refuses: {reply['problem']}"
            )

    def _sensed(self) -> bool:
        """Whether the agent's process has this frame from the world and from every sensor."""
        if self._tick == 0 and self._has_actors:  # the sensors were spawned after the first frame
            return False
        warming_up = not self._has_stepped and self._tick < WARM_UP_TICKS
        patience = WARM_UP_PATIENCE if warming_up else self._settings.carla_timeout
        during, limit = f"tick {self._tick}", patience + self._step_timeout
        silent = self._ask("sense", during, limit, frame=self._backend.snapshot.frame, patience=patience)["silent"]
        if silent and not warming_up:
            what = "its state" if None in silent else f"the sensor '{silent[0]}'"
            raise WorldError(f"{self._backend.connection.name} did not send the agent {what} within {patience:g} s.")
        return not silent

    def _step(self) -> Pedals:
        # Many agents leave part of their setting up to the first step.
        limit = self._step_timeout if self._has_stepped else self._set_up_timeout
        pedals = Pedals(*self._ask("step", f"tick {self._tick}", limit)["pedals"])
        self._has_stepped = True
        for name, value in pedals._asdict().items():
            if not math.isfinite(value):
                raise self._channel.fault(f"returned {name}={value} during tick {self._tick}; it must be finite.")
        throttle, brake = (min(max(value, 0.0), 1.0) for value in (pedals.throttle, pedals.brake))
        return pedals._replace(throttle=throttle, steer=min(max(pedals.steer, -1.0), 1.0), brake=brake)

    def _ask(self, kind: str, during: str, limit: float, **members: Any) -> Message:
        return exchange(self._channel, {"type": kind, **members}, ("done",), limit, during)
