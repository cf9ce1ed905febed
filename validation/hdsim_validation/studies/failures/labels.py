"""Study: whether a crash's type, verdict and cause agree with labels that were made from its plot alone."""

import re
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.figure import Figure
from pydantic import BaseModel, RootModel

from hdsim.errors import InputError
from hdsim.io.json_input import parse_json, validated
from hdsim.io.text_input import read_text
from hdsim.recording.documents import Verdict, Word
from hdsim_evaluation.executors.parallel_map import in_order
from hdsim_evaluation.verdicts.cause import find_cause
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_sim.console import progress_bar
from hdsim_sim.episode import simulate
from hdsim_validation.planted.faulty import faulty_settings
from hdsim_validation.runner import StudyOptions, StudyResult, Target, mostly
from hdsim_validation.studies.failures.crash_plots import plot_crash
from hdsim_validation.studies.failures.verdicts import encounter_specs
from hdsim_validation.studies.planners import Evader, Follower, stack_settings

CRASHES, QUICK_CRASHES = 60, 2
MOST_DRAWS = 100  # encounters tried for each crash that is wanted
AGREEMENT = 0.95
LABELS_FILE, MAX_BYTES = "labels.json", 2**20

# None of these stacks is among those of the study `verdicts`, on which the judge was tuned.
STACKS: dict[str, dict[str, Any]] = {
    **{bug: faulty_settings(bug) for bug in ("late_cut_in", "forgets_hidden", "oncoming_speed")},
    "tailgating": stack_settings(Follower, time_gap=0.5),
    "wary": stack_settings(Evader, reach=1.4, time_gap=2.5),
}

# The other party's mistake, as a cause's sentence words it. The first that is found counts.
MISTAKES = {
    "ran_its_line": r"ran the (red light|stop sign)",
    "did_not_give_way": r"did not give way",
    "reversed": r"reversed into",
    "left_its_lane": r"moved over|strayed",
    "stepped_out": r"[Pp]edestrian \d+ was moving",
    "did_not_brake": r"(brake|stop|in time|late) for (it|the stack)|ran into the stack",
}


class Label(BaseModel):
    type: Word
    verdict: Verdict
    cause: Literal[(*MISTAKES, "none")]  # type: ignore[valid-type]


def mistake_in(failure: dict[str, Any], cause: str) -> str:
    """The other party's mistake that a cause names. To respond late to a stack that breaks a rule is none."""
    about_others = re.sub(r"(The stack's own mistake|Both erred\. The stack)[^.]*\.", "", cause)
    mistake = next((name for name, words in MISTAKES.items() if re.search(words, about_others)), "none")
    return "none" if mistake == "did_not_brake" and failure["verdict"] == "at_fault" else mistake


def draw_crash(sources: list[str], seed: int, number: int) -> tuple[dict[str, Any], Figure] | None:
    """What hdsim says of a random encounter's crash, and its plot. None if the encounter ends well."""
    random = np.random.default_rng([seed, number, len(sources)])
    source, stack = str(random.choice(sources)), str(random.choice(list(STACKS)))
    ((_, spec),) = encounter_specs(source, seed, int(random.integers(2**31)), {stack: STACKS[stack]})
    if not (failures := judge_collisions(episode := simulate(spec))):
        return None
    failure, cause = failures[0], find_cause(episode, failures[0])["text"]
    facts = {"draw": number, "map": episode.road_map.name, "stack": stack}
    facts |= {"type": failure["type"], "verdict": failure["verdict"], "cause": mistake_in(failure, cause)}
    facts["text"] = f"{failure['evidence']['text']} {cause}"
    return facts, plot_crash(episode, failure["t"], failure["other"])


def agreement(path: Path, crashes: dict[str, dict[str, Any]]) -> tuple[list[Target], list[list[str]]]:
    document = parse_json(read_text(path, MAX_BYTES), f"'{path}'")
    labels = validated(RootModel[dict[str, Label]], document, f"'{path}'").root
    for name in sorted(crashes.keys() - labels.keys()):
        raise InputError(f"'{path}' has no label for {name}.png.")
    targets, table = [], [["Plot", "Differs in", "hdsim", "Label"]]
    for key in Label.model_fields:
        pairs = {name: (crash[key], getattr(labels[name], key)) for name, crash in crashes.items()}
        targets.append(mostly(f"the {key} agrees in {AGREEMENT:.0%}", [a == b for a, b in pairs.values()], AGREEMENT))
        table += [[name, key, ours, label] for name, (ours, label) in pairs.items() if ours != label]
    return targets, table


def run(options: StudyOptions) -> StudyResult:
    sources = options.drivable_maps()[-len(options.map_files()) :]
    wanted = QUICK_CRASHES if options.quick else CRASHES
    calls = ((sources, options.seed, number) for number in range(wanted * MOST_DRAWS))
    with progress_bar() as bar, closing(in_order(draw_crash, calls, options.workers)) as draws:
        drawn = list(bar.track(islice(filter(None, draws), wanted), wanted, description="Crashes"))
    if not drawn:
        raise InputError(f"No stack crashed on --maps '{options.maps}', so there is nothing to label.")
    crashes = {f"{number:02d}": facts for number, (facts, _) in enumerate(drawn, 1)}
    targets = [Target(f"there is a {LABELS_FILE} beside the plots", "none", False)]
    table = [["Plots"], [str(len(drawn))]]
    if (labels := options.folder / LABELS_FILE).exists():
        targets, table = agreement(labels, crashes)
    plots = {f"{name}.png": plot for name, (_, plot) in zip(crashes, drawn, strict=True)}
    return StudyResult({"crashes": crashes}, [table], targets, plots)
