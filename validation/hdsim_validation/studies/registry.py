"""The studies by name, and running one into a folder."""

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from hdsim.errors import InputError, suggest
from hdsim.process.cores import usable_cores
from hdsim.recording.files import STYLES_FILE
from hdsim_evaluation.executors.parallel_map import worker_count
from hdsim_evaluation.resuming import refuse_finished
from hdsim_sim.flags import settings_from_flags, spelled
from hdsim_sim.own_files import own_files, refuse_foreign
from hdsim_sim.results_folder import EPISODE_FOLDERS, OF_EPISODES, refuse_results, results_folder
from hdsim_validation.runner import RESULTS_FILE, Options, StudyResult


class Study(NamedTuple):
    module: str  # here, with `run(options, folder)`
    flags: tuple[str, ...] = ()  # beyond those that every study takes
    writes: tuple[str, ...] = ()  # patterns for its files, besides results, plots, episodes and campaigns


STUDIES = {
    "following": Study("drivers.following", ("pairs",)),
    "traits": Study("drivers.traits"),
    "step": Study("drivers.step"),
    "impairments": Study("drivers.impairments"),
    "descriptions": Study("drivers.descriptions", ("llm",)),
    "ablation": Study("drivers.ablation", ("llm",), (STYLES_FILE,)),
    "capacity": Study("traffic.capacity"),
    "clean": Study("traffic.clean", ("maps", "km")),
    "blame": Study("failures.blame", ("maps",)),
    "verdicts": Study("failures.verdicts", ("map",), ("encounters/*/outcomes.json", "encounters/*/*/*")),
    "labels": Study("failures.labels", ("maps",)),
    "starts": Study("failures.starts", ("maps",)),
    "search": Study("failures.search", ("map",)),
    "bugs": Study("failures.bugs", ("map",)),
    "shrinking": Study("failures.shrinking", ("map",)),
    "drops": Study("failures.drops", ("map",)),
    "gates": Study("failures.gates", ("maps",)),
    "estimate": Study("failures.estimate", ("map",)),
    "catalogue": Study("scenarios.catalogue", ("maps",)),
    "sentences": Study("scenarios.sentences", ("llm",), ("[0-9][0-9].yaml",)),
    "bridge": Study("interfaces.bridge", ("map",)),
    "carla-server": Study("interfaces.carla_server", ("map",)),
    "scenic": Study("interfaces.scenic", ("programs",)),
    "learning": Study("interfaces.learning"),
}


class SavedStudy(NamedTuple):
    findings: StudyResult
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
) -> SavedStudy:
    """What `hdsim study` does. A flag that is None keeps its default."""
    study = name.lower()
    if study not in STUDIES:
        raise InputError(f"Unknown study '{name}'. {suggest(name, STUDIES)}")
    given = {flag: value for flag, value in own_flags.items() if value is not None}
    for flag in given:
        if flag not in STUDIES[study].flags:
            raise InputError(f"The study '{study}' takes no {spelled(flag)}.")
    workers = min(worker_count(workers), usable_cores())
    options = Options(settings_from_flags({"seed": seed}).seed, quick, workers, overwrite, **given)
    run: Callable[[Options, Path], StudyResult] = import_module(f"{__package__}.{STUDIES[study].module}").run
    with results_folder(out, study) as folder:
        refuse_foreign(folder, (*OF_EPISODES, *STUDIES[study].writes))
        refuse_finished(folder, [RESULTS_FILE], overwrite)
        if not overwrite and any(own_files(folder, [f"{EPISODE_FOLDERS}/*"])):
            refuse_results(folder)
        findings = run(options, folder)
        return SavedStudy(findings, findings.save(folder, study, options), folder)
