"""The studies by name, and running one into a folder."""

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from hdsim.errors import InputError, suggest
from hdsim_evaluation.campaign.pool import usable_cores
from hdsim_evaluation.studies.findings import RESULTS_FILE, Findings
from hdsim_evaluation.studies.options import Options
from hdsim_scenarios.flags import checked_count, settings_from_flags, spelled
from hdsim_scenarios.results_folder import EPISODES_FOLDER, results_folder

# Each is a module here with `run(options, folder)`. These are the flags that only it takes.
STUDIES = {
    "following": ("pairs",),
    "capacity": (),
    "traits": (),
    "impairments": (),
    "estimate": ("map",),
    "step": (),
    "clean": ("maps", "km"),
    "blame": ("maps",),
    "search": ("map",),
    "drops": ("map",),
    "shrinking": ("map",),
    "bugs": ("map",),
    "learning": (),
    "bridge": ("map",),
    "catalogue": ("maps",),
    "sentences": ("llm",),
    "scenic": ("programs",),
    "descriptions": ("llm",),
    "ablation": ("llm",),
    "carla-server": ("map",),
}
_MODULES = {"catalogue": "entries", "carla-server": "carla_server"}  # where the name is taken, or is no identifier


class StudyResult(NamedTuple):
    findings: Findings
    document: dict[str, Any]  # the content of results.json
    folder: Path


def run_study(
    name: str,
    out: str | os.PathLike[str] | None = None,
    *,
    seed: int = 0,
    quick: bool = False,
    workers: int | None = None,
    overwrite: bool = False,
    **own_flags: Any,
) -> StudyResult:
    """What `hdsim study` does. A flag that is None keeps its default."""
    study = name.lower()
    if study not in STUDIES:
        raise InputError(f"Unknown study '{name}'. {suggest(name, STUDIES)}")
    given = {flag: value for flag, value in own_flags.items() if value is not None}
    for flag in given:
        if flag not in STUDIES[study]:
            raise InputError(f"The study '{study}' takes no {spelled(flag)}.")
    workers = usable_cores() if workers is None else min(checked_count("workers", workers), usable_cores())
    options = Options(settings_from_flags({"seed": seed}).seed, quick, workers, **given)
    run: Callable[[Options, Path], Findings] = import_module(f"{__package__}.{_MODULES.get(study, study)}").run
    with results_folder(out, study) as folder:
        if not overwrite and any((folder / held).exists() for held in (RESULTS_FILE, EPISODES_FOLDER)):
            raise InputError(f"--out '{folder}' already holds results. Choose another folder, or add --overwrite.")
        findings = run(options, folder)
        return StudyResult(findings, findings.save(folder, study, options), folder)
