"""Loads scenarios by file name or catalogue name.

To add a format, write a subclass of `Scenario` (base.py), and add one line to `LOADERS`: its suffix, and a class or
function that makes the scenario from a path.
"""

import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

from hdsim.errors import InputError, missing_extra, suggest
from hdsim.io.json_input import check_format
from hdsim.io.text_input import read_text
from hdsim.recording.files import SUMMARY_FILE
from hdsim_scenarios.base import Scenario
from hdsim_scenarios.catalogue import entries
from hdsim_scenarios.concrete import ConcreteScenario
from hdsim_scenarios.format.concrete_schema import ConcreteFile
from hdsim_scenarios.format.yaml_reader import MAX_BYTES, YamlDocument, checked, read_document
from hdsim_scenarios.logical import LogicalScenario
from hdsim_sim.results_folder import CAMPAIGN_FILE

WHOLE_CATALOGUE = "catalogue"
OPENSCENARIO = ".xosc"
FORMAT = 1  # of a YAML file


def load_yaml(path: Path) -> Scenario:
    return scenario_from(path.stem, read_document(path), path.parent)


def load_scenic(path: Path) -> Scenario:
    text = read_text(path, MAX_BYTES)
    import_scenic(f"'{path}'")
    from hdsim_scenarios.scenic.scenario import ScenicScenario  # it needs the `scenic` extra

    return ScenicScenario(path, text)


def load_openscenario(path: Path) -> Scenario:
    from hdsim_scenarios.openscenario.scenario import OpenScenario  # scipy is slow to import

    return OpenScenario(path)


def _scenarios_in(folder: Path) -> list[Path]:
    """A folder's scenarios. OpenSCENARIO's come in trees, with catalogs and with the files that variations vary."""
    found = [file for file in folder.glob("[!.]*") if file.suffix.lower() in LOADERS.keys() - {OPENSCENARIO}]
    tree = [file for file in folder.rglob("[!.]*") if file.suffix.lower() == OPENSCENARIO]
    if tree := [file for file in tree if not any(part.startswith(".") for part in file.relative_to(folder).parts)]:
        from hdsim_scenarios.openscenario.scenario import scenario_of

        bases = {file: scenario_of(file) for file in tree}
        varied = {base.resolve() for file, base in bases.items() if base and base != file}
        found += (file for file, base in bases.items() if base and file.resolve() not in varied)
    return sorted(found)


LOADERS: dict[str, Callable[[Path], Scenario]] = {  # by file suffix
    ".yaml": load_yaml,
    ".yml": load_yaml,
    ".scenic": load_scenic,
    OPENSCENARIO: load_openscenario,
}


def load_scenario(given: str | os.PathLike[str]) -> Scenario:
    """Loads a file, or an entry of the catalogue by its name."""
    path, name = Path(given).expanduser(), os.fspath(given).strip().lower().replace("_", "-")
    if name in entries():
        path = entries()[name]
    elif path.is_dir() or name == WHOLE_CATALOGUE:
        raise InputError(f"'{given}' is not one scenario. `hdsim stress` takes several.")
    elif not path.suffix:
        raise InputError(f"The scenario '{given}' is not in the catalogue. {suggest(name, entries())}")
    if path.suffix.lower() not in LOADERS:
        raise InputError(f"'{given}' is not a scenario: their files end in {', '.join(LOADERS)}.")
    scenario = LOADERS[path.suffix.lower()](path)
    scenario.folder = path.parent
    return scenario


def load_scenarios(given: Sequence[str | os.PathLike[str]]) -> list[Scenario]:
    """Each argument may also be a folder of scenarios, or `catalogue`. A scenario that comes twice counts once."""
    wanted: list[str | os.PathLike[str]] = []
    for each in given:
        path = Path(each).expanduser()
        if isinstance(each, str) and (each.lower() == WHOLE_CATALOGUE or each in entries()):
            wanted += [each] if each in entries() else entries()
        elif (path / CAMPAIGN_FILE).exists() or (path / SUMMARY_FILE).exists():
            raise InputError(f"'{path}' holds results, not cases. `hdsim shrink {path} --out DIR` makes cases of them.")
        elif not path.is_dir():
            wanted.append(each)
        elif inside := _scenarios_in(path):
            wanted += inside
        else:
            raise InputError(f"'{path}' has no scenarios: their files end in {', '.join(LOADERS)}.")
    scenarios = list({each.digest: each for each in map(load_scenario, wanted)}.values())
    firsts = {each.failure: each for each in reversed(scenarios)}
    for case in (each for each in scenarios if isinstance(each, ConcreteScenario)):
        case.passes_on_its_id = firsts[case.failure] is case  # an edited copy must not give a second failure that id
    return scenarios


def scenario_from(name: str, document: YamlDocument, folder: Path) -> Scenario:
    """A logical or a concrete scenario, by the document's keys. Its paths are relative to `folder`."""
    check_format(document.content.get("format") or FORMAT, FORMAT, f"'{document.label}'")
    if "hazard" in document.content or "route" in document.content:
        return ConcreteScenario(name, checked(ConcreteFile, document.content, document), document, folder)
    return LogicalScenario(name, document, folder)


def import_scenic(user: str) -> None:
    """Imports Scenic, and undoes its takeover of the printing of tracebacks. `user` begins an error's message."""
    excepthook = sys.excepthook
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "unable to install sys.excepthook")
            import scenic  # noqa: F401
    except ImportError as error:
        if error.name == "scenic":
            raise missing_extra(user, "scenic") from None
        raise InputError(f"{user} needs Scenic, which is installed but cannot be imported: {error}.") from None
    sys.excepthook = excepthook
