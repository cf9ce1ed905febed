"""From a `SCENARIO` argument to its source."""

import os
from importlib import import_module
from pathlib import Path

from hdsim.errors import InputError
from hdsim_scenarios.scenario.source import Source

# For each suffix, `module:function` that makes a Source of a Path. The module is imported when it is needed.
LOADERS: dict[str, str] = {}


def load_scenario(given: str | os.PathLike[str]) -> Source:
    path = Path(given).expanduser()
    if path.suffix.lower() not in LOADERS:
        raise InputError(f"'{given}' is not a scenario: their files end in {', '.join(LOADERS)}.")
    module, function = LOADERS[path.suffix.lower()].split(":")
    return getattr(import_module(module), function)(path)
