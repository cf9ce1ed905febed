"""From a `SCENARIO` argument to its source."""

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from hdsim.errors import InputError, suggest
from hdsim.recording.files import SUMMARY_FILE
from hdsim_scenarios.base import Scenario
from hdsim_scenarios.catalogue import entries
from hdsim_sim.results_folder import CAMPAIGN_FILE

WHOLE_CATALOGUE = "catalogue"

# For each suffix, `module:function` that makes a Source of a Path. The module is imported when it is needed.
LOADERS = {
    ".yaml": "hdsim_scenarios.format.files:read_scenario",
    ".yml": "hdsim_scenarios.format.files:read_scenario",
    ".scenic": "hdsim_scenarios.scenic.loader:load",
}


def load_scenario(given: str | os.PathLike[str]) -> Scenario:
    """A file, or a name from the catalogue."""
    path, name = Path(given).expanduser(), os.fspath(given).strip().lower().replace("_", "-")
    if name in entries():
        path = entries()[name]
    elif path.is_dir() or name == WHOLE_CATALOGUE:
        raise InputError(f"'{given}' is not one scenario. `hdsim stress` takes several.")
    elif not path.suffix:
        raise InputError(f"The scenario '{given}' is not in the catalogue. {suggest(name, entries())}")
    if path.suffix.lower() not in LOADERS:
        raise InputError(f"'{given}' is not a scenario: their files end in {', '.join(LOADERS)}.")
    module, function = LOADERS[path.suffix.lower()].split(":")
    return getattr(import_module(module), function)(path)


def load_scenarios(given: Sequence[str | os.PathLike[str]]) -> list[Scenario]:
    """Each may also be a folder of scenarios, or `catalogue`. One that comes twice counts once."""
    wanted: list[str | os.PathLike[str]] = []
    for each in given:
        path = Path(each).expanduser()
        if isinstance(each, str) and (each.lower() == WHOLE_CATALOGUE or each in entries()):
            wanted += [each] if each in entries() else entries()
        elif (path / CAMPAIGN_FILE).exists() or (path / SUMMARY_FILE).exists():
            raise InputError(f"'{path}' holds results, not cases. `hdsim shrink {path} --out DIR` makes cases of them.")
        elif not path.is_dir():
            wanted.append(each)
        elif inside := sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in LOADERS):
            wanted += inside
        else:
            raise InputError(f"'{path}' has no scenarios: their files end in {', '.join(LOADERS)}.")
    return list({source.digest: source for source in map(load_scenario, wanted)}.values())
