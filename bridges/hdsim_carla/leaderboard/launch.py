"""Checks a Leaderboard agent's settings and starts its process, or says why it cannot be started."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from hdsim.errors import InputError, suggest
from hdsim.stack.channel import Channel
from hdsim.stack.errors import StackError, sanitised_message
from hdsim.stack.loading import AGENT_STEP, agent_file
from hdsim.stack.program import exchange
from hdsim_sim.settings import EpisodeSettings

ARGUMENTS = ("config", "path", "python")

_HOST = Path(__file__).with_name("host.py")
_HOMES = {
    "leaderboard": "your checkout of the Leaderboard",
    "srunner": "your checkout of ScenarioRunner",
    "agents": "CARLA's PythonAPI/carla",
}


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


def launch(settings: EpisodeSettings, timeout: float) -> Channel:
    """The channel to a new process, with the agent's module imported."""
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
    return channel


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
