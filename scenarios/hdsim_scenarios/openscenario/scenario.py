"""`OpenScenario`: an OpenSCENARIO file, or a variation of one, as a scenario of `run` and `stress`."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hdsim.errors import InputError, suggest
from hdsim.routes.select import map_of, maps_in
from hdsim_scenarios.base import Scenario, level_at, refuse_flags
from hdsim_scenarios.openscenario.document import ConstraintError, Document, xml_file
from hdsim_scenarios.openscenario.episode import episode_of
from hdsim_scenarios.openscenario.expressions import Value, as_number
from hdsim_scenarios.openscenario.settings import settings_of
from hdsim_scenarios.openscenario.variation import Distribution, read_variation
from hdsim_scenarios.params import parse_params
from hdsim_sim.backends import with_backend_map
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.settings import EMBEDDED, EpisodeSettings
from hdsim_sim.spec import EpisodeSpec

MOST_DRAWS = 20_000  # combinations that are tried, in search of one that meets the constraints
MOST_CHECKED = 50  # values of each distribution that are tried, for the files that they lead to
MOST_TRIALS = 12  # combinations that are tried, in search of one that can be set up
DIGITS = 6  # of a value that is drawn from a range

Range = Distribution | tuple[str, float, float]


def scenario_of(path: Path) -> Path | None:
    """The scenario that a variation file varies; itself if it is one; None for a catalog."""
    root = xml_file(path).root
    if root.find("ParameterValueDistribution") is not None:
        return read_variation(Document(path, {}))[0]
    return None if root.find("Catalog") is not None else path


class OpenScenario(Scenario):
    scripts_the_ego = True

    def __init__(self, path: Path) -> None:
        self.name, self._path, self._distributions = path.stem, path, list[Distribution]()
        if (root := xml_file(path).root).find("Catalog") is not None:
            raise InputError(f"'{path}' is a catalog, which scenarios refer to. It cannot be run by itself.")
        self.is_variation = root.find("ParameterValueDistribution") is not None
        if self.is_variation:
            self._path, self._distributions = read_variation(Document(path, {}))
        self.digest = self._content = xml_file(path).digest + xml_file(self._path).digest
        self._flags: dict[str, Any] = {}
        self._fixed: dict[str, Value] = {}
        self._ranges: list[Range] = []

    def _vary(self, params: Mapping[str, str | tuple[float, float]]) -> None:
        """Set the ranges. What `--param` gives takes the place of the file's values for that parameter."""
        declarations = xml_file(self._path).root.iterfind("ParameterDeclarations/ParameterDeclaration")
        declared = [each.get("name", "").strip().removeprefix("$") for each in declarations]
        wanted = dict.fromkeys(params, "--param")
        wanted |= {name: each.where for each in self._distributions for row in each.rows for name in row}
        for name in (name for name in wanted if name not in declared):
            hint = suggest(name, declared) if declared else "It has none."
            raise InputError(f"{wanted[name]} sets {name!r:.60}, which '{self._path.name}' does not declare. {hint}")
        self._fixed = {name: value for name, value in params.items() if isinstance(value, str)}
        self._ranges = []
        for each in self._distributions:
            kept = ({name: value for name, value in row.items() if name not in params} for row in each.rows)
            if any(rows := tuple({tuple(row.items()): row for row in kept}.values())):
                self._ranges.append(each._replace(rows=rows))
        self._ranges += ((name, *ends) for name, ends in params.items() if not isinstance(ends, str))
        self.ranges = tuple(each[0] for each in self._ranges)
        self.levels = tuple(len(each.rows) if isinstance(each, Distribution) else None for each in self._ranges)

    def _given(self, quantiles: Sequence[float]) -> dict[str, Value]:
        given: dict[str, Value] = {}
        for each, quantile in zip(self._ranges, quantiles, strict=True):
            if isinstance(each, Distribution):
                given |= each.rows[level_at(quantile, len(each.rows))]
            else:
                given[each[0]] = round(each[1] + quantile * (each[2] - each[1]), DIGITS)
        return given

    def _document(self, quantiles: Sequence[float]) -> Document:
        return Document(self._path, self._given(quantiles) | self._fixed)

    def values(self, quantiles: Sequence[float]) -> dict[str, float | str]:
        return {name: _plain(value) for name, value in self._given(quantiles).items()}

    def admits(self, quantiles: Sequence[float]) -> bool:
        try:
            self._document(quantiles)
        except ConstraintError:
            return False
        return True

    def _drawn(self, seed: int) -> list[float]:
        """A combination that meets the constraints."""
        random = np.random.default_rng(seed)
        is_single = all(levels == 1 for levels in self.levels)
        for _ in range(0 if is_single else MOST_DRAWS):
            if self.admits(quantiles := random.random(len(self.ranges)).tolist()):
                return list(quantiles)
        self._document(quantiles := [0.5] * len(self.ranges))  # it raises the error, if there is one
        return quantiles

    def settings(self, flags: Mapping[str, Any]) -> EpisodeSettings:
        why = "does not go with a scenario file: `hdsim style --out` writes a style that --driver can name"
        refuse_flags(flags, why, ("describe", "llm"))
        given = settings_from_flags({name: flags.get(name) for name in ("param", "ego", "driver")})
        self._vary(parse_params(given.param))
        self._flags = {name: value for name, value in flags.items() if value is not None}
        usual, settings, trial = self._trial()
        document = self._document(usual)
        has_people = bool(trial.programs or settings.pedestrians or settings.parked)
        noise = settings.sensors.position_noise, settings.sensors.speed_noise, settings.sensors.dropout
        self.is_random = has_people or None in self.levels or any(noise)
        self.files = tuple(dict.fromkeys([self._path, *document.catalog_files(), *self._maps(usual)]))
        catalogs = sorted(xml_file(each).digest for each in document.catalog_files())
        content = [self._content, catalogs, sorted(given.param), given.ego_entity, sorted(given.driver)]
        self.digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()
        return settings

    def _trial(self) -> tuple[list[float], EpisodeSettings, EpisodeSpec]:
        """A combination that can be set up. If none can, whatever is wrong with the file shows before any work."""
        errors = []
        for seed in range(MOST_TRIALS if any(levels != 1 for levels in self.levels) else 1):
            usual = self._drawn(seed)
            try:
                settings = self._settings(self._document(usual))
                return usual, settings, episode_of(partial(self._document, usual), settings, {}, [])
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def _maps(self, usual: list[float]) -> Iterator[Path]:
        """The maps of the episodes, for a variation may choose among several."""
        network = xml_file(self._path).root.find("RoadNetwork/LogicFile")
        varies = network is not None and "$" in network.get("filepath", "")
        for number, levels in enumerate(self.levels if varies else ()):
            for level in range(min(levels or 0, MOST_CHECKED)):
                with suppress(ConstraintError):
                    quantiles = [*usual[:number], (level + 0.5) / (levels or 1), *usual[number + 1 :]]
                    yield Path(self._map(self._document(quantiles)))

    def _map(self, document: Document) -> str:
        if (logic := document.root.optional("RoadNetwork/LogicFile")) is None:
            if "map" not in self._flags:
                raise document.root.child("RoadNetwork").error("names no <LogicFile>. Give --map a road to drive on")
            return str(self._flags["map"])
        named, given = logic.path("filepath"), self._flags.get("map")
        town = logic.text("filepath") if not named.suffix else ""  # ScenarioRunner names one of CARLA's maps
        if town and self._flags.get("backend", EMBEDDED) != EMBEDDED:
            return str(with_backend_map(self._flags | {"map": given or town})["map"])
        if given is not None and not town and not Path(given).is_dir():
            return str(given)
        if named.is_file() and given is None:
            return str(named)
        folder = Path(given).expanduser() if given is not None else document.file.path.parent
        maps = [str(given)] if not folder.is_dir() else maps_in(folder) if any(folder.glob("*.xodr")) else []
        if found := map_of(town or named.stem, maps):
            return found
        what = f"the town {town!r:.60}" if town else f"the map '{named}', which is not there"
        raise logic.error(f"needs {what}. Give --map its OpenDRIVE file, or a folder that has it")

    def _settings(self, document: Document) -> EpisodeSettings:
        return settings_of(document, self._flags | {"map": self._map(document)})

    def episode(self, settings: EpisodeSettings, quantiles: Sequence[float] | None = None) -> EpisodeSpec:
        chosen = self._drawn(settings.seed) if quantiles is None else quantiles
        document = self._document(chosen)
        own = self._settings(document)
        kept = {name: getattr(settings, name) for name in ("seed", "record", "stack", "stack_args", "stack_process")}
        about = {"name": self.name, "values": self.values(chosen)}
        notes = []
        if quantiles is None and any(levels not in (1, None) for levels in self.levels):
            notes.append(f"This is one combination of '{self.name}', which --seed picks. `hdsim stress` runs them all.")
        return episode_of(partial(self._document, chosen), own.model_copy(update=kept), about, notes)


def _plain(value: Value) -> float | str:
    try:
        return str(value).lower() if isinstance(value, bool) else as_number(value)
    except ValueError:
        return str(value)
