"""Study: whether the groups sort the failures of a planner with three planted bugs by the bug that caused each."""

import math
import statistics
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim_sim.episode import simulate
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.spec import EpisodeSpec
from hdsim_validation.planted.faulty import BUGS, SETS, faulty_settings
from hdsim_validation.runner import Row, StudyOptions, StudyResult, Target, tabulate

PLANTED, BUDGET, AIM = 3, 150, 0.7
LEAST_FAILURES = 2  # that each of two bugs must have caused, for an index to mean anything
COLUMNS = {
    "Bugs, with the failures that each caused": "{caused}",
    "Others": "{others}",
    "By group": "{by_group}",
    "By type and place": "{by_place}",
}


def adjusted_rand_index(first: Sequence[Hashable], second: Sequence[Hashable]) -> float:
    """Hubert and Arabie's: 1 if two labellings agree on every pair, and 0 if no more than by chance."""
    both, left, right = (
        sum(math.comb(count, 2) for count in Counter(labels).values())
        for labels in (list(zip(first, second, strict=True)), first, second)
    )
    expected = left * right / math.comb(len(first), 2)
    return (both - expected) / most if (most := 0.5 * (left + right) - expected) else 1.0


def true_bug(folder: Path, bugs: Sequence[str]) -> str | None:
    """The one bug with which alone the planner fails the encounter. None if it fails it with none, or with several."""
    episode = SavedEpisode(folder)
    spec = EpisodeSpec(episode.settings, episode.route, tuple(episode.timeline), episode.programs)

    def collides(*planted: str) -> bool:
        stack = faulty_settings(*planted, planner="basic") | {"record": False}
        events = simulate(spec.with_settings(**stack), review=False).events
        return any(event["kind"] == "collision" and event["actors"][0] == EGO_ID for event in events)

    culprits = [] if collides() else [bug for bug in bugs if collides(bug)]
    return culprits[0] if len(culprits) == 1 else None


def _sorted_failures(options: StudyOptions, bugs: Sequence[str], seed: int) -> Row:
    name, planted = "+".join(bugs), faulty_settings(*bugs, planner="basic")
    flags = {"search": "evolve", "budget": 20 if options.quick else BUDGET, "seed": seed, "stack_process": False}
    rows = options.campaign(name, stack=planted["stack"], stack_arg=planted["stack_args"], **flags)["episodes"]
    failed = [row for row in rows if row["failures"] and row["failures"][0]["to_fix"]]
    calls = [(options.folder / name / row["path"], bugs) for row in failed]
    causes = options.once(f"{name}-causes", lambda: options.call_all("True bugs", true_bug, calls))
    known = [(bug, row["failures"][0]) for bug, row in zip(causes, failed, strict=True) if bug]
    return {
        "bugs": list(bugs),
        "others": len(failed) - len(known),
        "failures": [{"bug": bug, **{key: each[key] for key in ("group", "type", "place")}} for bug, each in known],
    }


def _indices(failures: Sequence[Row]) -> tuple[float, float] | None:
    """By group, and by type and place."""
    truth = [each["bug"] for each in failures]
    if sum(count >= LEAST_FAILURES for count in Counter(truth).values()) < 2:
        return None
    groups, places = [each["group"] for each in failures], [(each["type"], each["place"]) for each in failures]
    return adjusted_rand_index(truth, groups), adjusted_rand_index(truth, places)


def run(options: StudyOptions) -> StudyResult:
    names = np.random.default_rng(options.seed).permutation(sorted(BUGS.keys() - SETS["harmless"].keys())).tolist()
    seeds = options.seeds(len(names) // PLANTED, quick=1)
    runs = [_sorted_failures(options, names[PLANTED * k :][:PLANTED], seed) for k, seed in enumerate(seeds)]
    lines = []
    for each in runs:
        each["indices"], counts = _indices(each["failures"]), Counter(found["bug"] for found in each["failures"])
        shown = [f"{index:.2f}" for index in each["indices"]] if each["indices"] else ["-", "-"]
        caused = ", ".join(f"{bug} {counts[bug]}" for bug in each["bugs"])
        lines.append({"caused": caused, "others": each["others"], "by_group": shown[0], "by_place": shown[1]})
    indices = [each["indices"] for each in runs if each["indices"]]
    by_group, by_place = map(statistics.mean, zip(*indices, strict=True)) if indices else (math.nan, math.nan)
    measured = f"{by_group:.2f}, and {by_place:.2f} by type and place, over {len(indices)} planners"
    target = Target(f"the mean adjusted Rand index is {AIM:g} or more", measured, by_group >= AIM)
    return StudyResult({"map": options.map, "planners": runs}, [tabulate(lines, COLUMNS)], [target])
