"""Parses flags, as the command line and the Python calls take them, into `EpisodeSettings`."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, get_args

from pydantic import ValidationError

from hdsim.errors import InputError, suggest
from hdsim.io.plain_text import HIDDEN
from hdsim.secrets import concealed, is_secret
from hdsim.stack.loading import AGENT_STEP, agent_file, is_importable
from hdsim_drivers.llm.specs import refuse_secrets
from hdsim_sim.backends import session_class
from hdsim_sim.settings import EgoSettings, EpisodeSettings, SensorSettings

_RENAMED = ("ego", "ego_entity", "sensors", "stack_args")
_UNPREFIXED = ("occlusion", "ground_truth")

# Where each flag's value goes in `EpisodeSettings`.
FLAG_PATHS: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in EpisodeSettings.model_fields if name not in _RENAMED},
    "ego": ("ego_entity",),
    "stack_arg": ("stack_args",),
    **{f"ego_{name}": ("ego", name) for name in EgoSettings.model_fields},
    **{name if name in _UNPREFIXED else f"sensor_{name}": ("sensors", name) for name in SensorSettings.model_fields},
}
_PYTHON_WORDS = {"True": True, "False": False, "None": None}


def settings_from_flags(flags: Mapping[str, Any]) -> EpisodeSettings:
    """Parse flags. One that is None keeps its default. `no_record=True` is `record=False`, as on the command line."""
    values: dict[str, Any] = {}
    for flag, value in flags.items():
        flag = "stack_arg" if flag == "stack_args" else flag
        if flag.startswith("no_") and flag[3:] in FLAG_PATHS:
            flag, value = flag[3:], not value
        if flag not in FLAG_PATHS:
            raise InputError(f"Unknown flag '{flag}'. {suggest(flag, FLAG_PATHS)}")
        if value is not None:
            *group, name = FLAG_PATHS[flag]
            (values.setdefault(group[0], {}) if group else values)[name] = _plain(flag, value)
    try:
        settings = EpisodeSettings(**values)
    except ValidationError as error:
        raise InputError(" ".join(map(_describe, error.errors()))) from None
    session_class(settings.backend)
    refuse_secrets(settings.llm)
    if agent_file(settings.stack) and "dt" not in values:
        settings = settings.model_copy(update={"dt": AGENT_STEP})
    if "stack_timeout" in values and "stack_process" not in values and is_importable(settings.stack or ""):
        settings = settings.model_copy(update={"stack_process": True})  # only then can native code be stopped
    if settings.stack_args and settings.stack is None:
        raise InputError(f"--stack-arg '{next(iter(settings.stack_args))}' needs --stack.")
    if settings.monitor is not None and settings.stack is None:
        raise InputError(f"--monitor '{settings.monitor}' needs --stack.")
    if settings.hand_over and settings.monitor is None:
        raise InputError("--hand-over needs --monitor, whose alarm says when.")
    if settings.ego.wheelbase and settings.ego.wheelbase > settings.ego.length:
        raise InputError(
            f"--ego-wheelbase {settings.ego.wheelbase:g}: is more than the length, {settings.ego.length:g}."
        )
    return settings


def flag_values(settings: EpisodeSettings) -> dict[str, Any]:
    values = settings.model_dump()
    return {flag: values[path[0]][path[1]] if path[1:] else values[path[0]] for flag, path in FLAG_PATHS.items()}


def spelled(flag: str) -> str:
    return "--" + flag.replace("_", "-")


def checked_count(flag: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{spelled(flag)} {value!r}: should be a whole number, 1 or more.")
    return int(value)


def _plain(flag: str, value: Any) -> Any:
    if flag == "stack_arg":
        return parse_stack_args(value, "--stack-arg")
    if flag == "rules" or (isinstance(value, str) and flag in ("backend", "weather", "signals", "after_collision")):
        return str(value).lower()
    if flag in ("param", "driver") and isinstance(value, Mapping):
        return [f"{name}={each}" for name, each in value.items()]
    if flag in ("describe", "sign", "broadcast", "param", "driver") and isinstance(value, str):
        return [value]
    if flag in ("deliberate", "uncertainty"):
        return str(value)
    if flag == "stack":
        return parse_stack(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def parse_stack(given: Any) -> Any:
    """A stack's name. Python may also give its class."""
    if hasattr(given, "__qualname__"):
        return f"{given.__module__}:{given.__qualname__}"
    return os.fspath(given) if isinstance(given, os.PathLike) else given


def parse_stack_args(given: Mapping[str, Any] | Iterable[str], flag: str) -> dict[str, Any]:
    args, pairs = {}, [given] if isinstance(given, str) else given
    for key, value in pairs.items() if isinstance(pairs, Mapping) else (_split_pair(pair, flag) for pair in pairs):
        try:
            args[key] = json.loads(json.dumps(value, allow_nan=False, default=os.fspath))
        except (TypeError, ValueError):
            raise InputError(
                f"{flag} {key}={concealed(repr(value), key)}: should be something that JSON can hold."
            ) from None
    return args


def _split_pair(pair: str, flag: str) -> tuple[str, Any]:
    key, equals, text = pair.partition("=")
    if not equals or not key.strip():
        name, *rest = re.split(r"[\s:]+", pair, maxsplit=1)
        shown = f"{name} {HIDDEN}" if rest and is_secret(name, rest[0]) else concealed(pair)
        raise InputError(f"{flag} '{shown}': should be KEY=VALUE.")
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)  # `NaN` and `1e999` stay text
    except (ValueError, RecursionError):
        value = _PYTHON_WORDS.get(text, text)
    return key.strip(), value


def _describe(error: Any) -> str:
    flag = next((flag for flag, path in FLAG_PATHS.items() if error["loc"][: len(path)] == path), None)
    problem = error["msg"].removeprefix("Input ").removeprefix("Value error, ").rstrip(".")
    value = error["input"]
    if flag is None:
        return f"{problem}."
    shown = f"{value:.15g}" if isinstance(value, float) else repr(value)
    if error["type"] == "literal_error":
        choices = get_args(EpisodeSettings.model_fields[flag].annotation)
        return f"{spelled(flag)} {shown} is not known. {suggest(str(value), choices)}"
    return f"{spelled(flag)} {shown}: {problem}."
