"""Study: whether a search exposes a bug that is planted in `basic`, by a failure that `basic` itself passes."""

from typing import Any

from hdsim_sim.episode import simulate
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.spec import EpisodeSpec
from hdsim_validation.planted.faulty import STACK
from hdsim_validation.runner import StudyOptions, StudyResult, always

BUDGET = 100


def passes_without_the_bug(episode: EpisodeRecord) -> bool:
    """Whether `basic` completes the very same encounter."""
    spec = EpisodeSpec(episode.settings, episode.route, tuple(episode.timeline), episode.programs)
    return simulate(spec.with_settings(stack="basic", stack_args={}, record=False)).summary["status"] == "completed"


def _search(options: StudyOptions, bug: str, seed: int) -> dict[str, Any]:
    name = f"{bug}-{seed}"
    flags = {"search": "evolve", "budget": BUDGET, "stack": STACK, "stack_arg": {"bugs": bug}}
    exposing = [
        {"episode": number, **{key: row["failures"][0][key] for key in ("id", "type", "verdict", "to_fix")}}
        for number, row in enumerate(options.campaign(name, seed=seed, **flags)["episodes"], 1)
        if row["failures"] and passes_without_the_bug(SavedEpisode(options.folder / name / row["path"]))
    ]
    return {"seed": seed, "exposing": exposing}


def run(options: StudyOptions) -> StudyResult:
    seeds = options.seeds(5, quick=1)
    searches = {
        bug: [_search(options, bug, seed) for seed in seeds]
        for bug in ("late_cut_in", "forgets_hidden", "oncoming_speed")
    }
    table, targets = [["Bug", "First exposed in episode", "Exposing failures", "Of those, to fix"]], []
    for bug, runs in searches.items():
        found = [each["exposing"] for each in runs]
        to_fix = (sum(failure["to_fix"] for failure in failures) for failures in found)
        columns = (failures[0]["episode"] if failures else "-" for failures in found), map(len, found), to_fix
        table.append([bug, *(" ".join(map(str, column)) for column in columns)])
        targets.append(always(f"{bug} is exposed within {BUDGET} episodes on every seed", found))
    return StudyResult({"map": options.map, "bugs": searches}, [table], targets)
