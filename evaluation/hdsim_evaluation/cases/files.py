"""Cases as files: one JSON document each, with the maps that they share in a folder beside them."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from hdsim.errors import InputError
from hdsim.files import write_text
from hdsim.recording.episode import SUMMARY_FILE, check_route
from hdsim.roads.load import load_map
from hdsim.roads.road_map import RoadMap
from hdsim.routes.route import Route
from hdsim_drivers.perception.program import Program
from hdsim_evaluation.cases.case import Case, Hazard
from hdsim_scenarios.cockpit import EGO_ID
from hdsim_scenarios.results_folder import CAMPAIGN_FILE, MAPS_FOLDER
from hdsim_scenarios.settings import EpisodeSettings
from hdsim_scenarios.simulation import Simulation
from hdsim_scenarios.staging import Staging
from hdsim_scenarios.timeline import Enter, Intervention, intervention_from_json, intervention_to_json

FORMAT = 1
SUFFIX = ".json"
MAX_BYTES = 16 * 2**20

_TIMELINE = TypeAdapter(list[Intervention], config=ConfigDict(revalidate_instances="always", allow_inf_nan=False))


class _Document(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int
    hazard: Hazard
    settings: EpisodeSettings  # its map is relative to the file
    start: int = Field(ge=0)
    programs: dict[str, Program]
    timeline: list[dict[str, Any]]
    route: dict[str, Any]


def store_case_map(road_map: RoadMap, folder: Path) -> Path:
    path = folder / MAPS_FOLDER / road_map.digest[:16] / f"{Path(road_map.name).name.replace(':', '_')}.xodr"
    if not path.exists():
        write_text(path, road_map.opendrive)
    return path


def write_case(case: Case, path: Path) -> None:
    settings = case.settings.model_dump(mode="json", exclude_defaults=True)
    parts = {
        "format": FORMAT,
        "hazard": case.hazard.model_dump(),
        "settings": settings | {"map": Path(os.path.relpath(case.settings.map, path.parent)).as_posix()},
        "start": case.start,
        "programs": {style: each.model_dump(exclude_defaults=True) for style, each in case.staging.programs.items()},
        "route": case.route.to_json(),
    }
    timeline = ",\n".join(f"  {json.dumps(intervention_to_json(done))}" for done in case.staging.timeline)
    lines = [f' "{name}": {json.dumps(value)}' for name, value in parts.items()]
    write_text(path, "{\n" + ",\n".join([*lines[:-1], f' "timeline": [\n{timeline}\n ]', lines[-1]]) + "\n}\n")


def read_cases(paths: Sequence[str | os.PathLike[str]]) -> list[Case]:
    """Each path is a case, or a folder of them."""
    files: list[Path] = []
    for path in (Path(each).expanduser() for each in paths):
        if (path / CAMPAIGN_FILE).exists() or (path / SUMMARY_FILE).exists():
            raise InputError(f"'{path}' holds results, not cases. `hdsim shrink {path} --out DIR` makes cases of them.")
        inside = (file for file in path.glob("[!.]*") if file.suffix.lower() == SUFFIX)
        found = sorted(inside) if path.is_dir() else [path]
        if not found:
            raise InputError(f"'{path}' has no cases: they are the {SUFFIX} files that `hdsim shrink` writes.")
        files += found
    return list({case.digest: case for case in map(read_case, files)}.values())


def read_case(path: Path) -> Case:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"'{path}' is larger than a case may be: {MAX_BYTES // 2**20} MB.")
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise InputError(f"'{path}' is not a case of format {FORMAT}, which is what this version reads.")
        return _checked(_Document.model_validate(content), path)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"'{path}' cannot be read: {error.strerror}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"'{path}' at {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except (ValueError, LookupError, TypeError, RuntimeError, OverflowError) as error:
        raise InputError(f"'{path}' is not a valid case: {type(error).__name__}: {error}") from None


def _checked(document: _Document, path: Path) -> Case:
    settings = document.settings.model_copy(update={"map": str(path.parent / document.settings.map)})
    road_map, route = load_map(settings.map, settings.signals), Route.from_json(document.route)
    check_route(route, road_map)
    timeline = tuple(_TIMELINE.validate_python([intervention_from_json(done) for done in document.timeline]))
    if max(document.start + 1, document.hazard.impact_place) >= len(route.points):
        raise ValueError("its start or its hazard lies beyond the end of its route")
    if not any(isinstance(done, Enter) and (done.actor, done.tick) == (EGO_ID, 0) for done in timeline):
        raise ValueError(f"its timeline does not begin with the entry of the stack, actor {EGO_ID}")
    if settings.stack or settings.stack_args:
        raise ValueError("it names a stack, which only the command line may do")
    trial = Simulation(road_map, settings, route, programs=document.programs)
    for done in timeline:
        if trial.apply(done) and isinstance(done, Enter):
            trial.backend.destroy(done.actor)
    return Case(path.stem, settings, route, document.start, Staging(timeline, document.programs), document.hazard)
