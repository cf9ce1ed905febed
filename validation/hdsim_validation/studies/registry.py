"""`hdsim study`: the table of validation studies by name, with the flags that each takes, and running one."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from hdsim.errors import InputError, suggest
from hdsim.process.cores import usable_cores
from hdsim.recording.files import STYLES_FILE
from hdsim_evaluation.executors.parallel_map import worker_count
from hdsim_sim.flags import settings_from_flags, spelled
from hdsim_sim.own_files import own_files
from hdsim_sim.results_folder import EPISODE_FOLDERS, OF_EPISODES, refuse_results
from hdsim_validation.runner import SavedStudy, StudyOptions, StudyResult, run_and_save
from hdsim_validation.studies.drivers import ablation, descriptions, following, impairments, step, traits
from hdsim_validation.studies.failures import (
    against,
    blame,
    boundary,
    bugs,
    drops,
    estimate,
    gates,
    groups,
    labels,
    search,
    shrinking,
    starts,
    verdicts,
)
from hdsim_validation.studies.interfaces import bridge, carla_server, learning, scenic
from hdsim_validation.studies.scenarios import catalogue, sentences
from hdsim_validation.studies.traffic import capacity, clean, everyday, long_runs


class Study(NamedTuple):
    run: Callable[[StudyOptions], StudyResult]
    flags: tuple[str, ...] = ()  # beyond those that every study takes
    writes: tuple[str, ...] = ()  # patterns for its files, besides results, plots, episodes and campaigns


STUDIES = {
    "following": Study(following.run, ("pairs",)),
    "traits": Study(traits.run),
    "step": Study(step.run),
    "impairments": Study(impairments.run),
    "descriptions": Study(descriptions.run, ("llm",)),
    "ablation": Study(ablation.run, ("llm",), (STYLES_FILE,)),
    "capacity": Study(capacity.run),
    "clean": Study(clean.run, ("maps", "km")),
    "long-runs": Study(long_runs.run, ("maps", "km"), (f"{long_runs.MAPS_FOLDER}/*.xodr",)),
    "everyday": Study(everyday.run, ("km",)),
    "blame": Study(blame.run, ("maps",)),
    "verdicts": Study(verdicts.run, ("map",), ("encounters/*/*/*",)),
    "labels": Study(labels.run, ("maps",)),
    "starts": Study(starts.run, ("maps",)),
    "search": Study(search.run, ("map",)),
    "boundary": Study(boundary.run, ("alks",)),
    "bugs": Study(bugs.run, ("maps", "bugs")),
    "groups": Study(groups.run, ("map",)),
    "against": Study(against.run, ("map",)),
    "shrinking": Study(shrinking.run, ("map",)),
    "drops": Study(drops.run, ("map",)),
    "gates": Study(gates.run, ("maps",)),
    "estimate": Study(estimate.run, ("map",)),
    "catalogue": Study(catalogue.run, ("maps",)),
    "sentences": Study(sentences.run, ("llm",), ("[0-9][0-9].yaml",)),
    "bridge": Study(bridge.run, ("map",)),
    "carla-server": Study(carla_server.run, ("map",)),
    "scenic": Study(scenic.run, ("programs",)),
    "learning": Study(learning.run),
}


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
    """Run `hdsim study`. A flag that is None keeps its default."""
    study = name.lower()
    if study not in STUDIES:
        raise InputError(f"Unknown study '{name}'. {suggest(name, STUDIES)}")
    given = {flag: value for flag, value in own_flags.items() if value is not None}
    for flag in given:
        if flag not in STUDIES[study].flags:
            raise InputError(f"The study '{study}' takes no {spelled(flag)}.")
    workers = min(worker_count(workers), usable_cores())
    options = StudyOptions(settings_from_flags({"seed": seed}).seed, quick, workers, overwrite, **given)

    def measure(options: StudyOptions) -> StudyResult:
        if not overwrite and any(own_files(options.folder, [f"{EPISODE_FOLDERS}/*"])):
            refuse_results(options.folder)
        return STUDIES[study].run(options)

    return run_and_save(study, measure, options, out, writes=(*OF_EPISODES, *STUDIES[study].writes))
