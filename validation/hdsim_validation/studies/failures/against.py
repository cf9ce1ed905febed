"""Study: how soon `--against` finds a regression in a planner that has other faults too, beside a plain search."""

import statistics
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hdsim.errors import InputError
from hdsim_evaluation.campaign.modes import search_plan
from hdsim_evaluation.campaign.plan import Job, Outcome
from hdsim_evaluation.campaign.worker import run_job
from hdsim_evaluation.regression.other_stack import OtherStack
from hdsim_scenarios.api import DEFAULT_ROUTE_COUNT
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.user_stack import close_stack
from hdsim_validation.planted.faulty import BUGS, SETS, STACK, Faulty, faulty_settings
from hdsim_validation.runner import Row, Rows, StudyOptions, StudyResult, Target, never

CAP, QUICK_CAP = 75, 4  # episodes
OLD_BUGS, SEEDS, AIM = 2, 3, 1 / 3
PLANTED = tuple(SETS["earlier"])
NO_CHANGE = "none"


class Change(NamedTuple):
    added: str  # to the old version's bugs, for the new one: a bug, a harmless change, or NO_CHANGE
    old_bugs: list[str]
    planner: str
    seed: int


class _InThisProcess(OtherStack):
    """Two planted versions share their modules, so the old one needs no process of its own, which is slower."""

    def in_place_of(self, settings: EpisodeSettings) -> EpisodeSettings:
        return super().in_place_of(settings).model_copy(update={"stack_process": False})


def _fitting(planner: str) -> Iterator[str]:
    for bug in PLANTED:
        with suppress(InputError):
            Faulty(bug, planner)
            yield bug


def drawn_change(added: str, seed: int) -> Change:
    """The seed draws the bugs that both versions have, and the seed of both searches."""
    planner, random = BUGS[added].planner if added in BUGS else "basic", np.random.default_rng([seed, *added.encode()])
    Faulty(planner=planner)  # refuses a planner that is not here
    old_bugs = random.choice([bug for bug in _fitting(planner) if bug != added], OLD_BUGS, replace=False).tolist()
    return Change(added, old_bugs, planner, int(random.integers(2**31)))


def _outcome(folder: Path, job: Job) -> Outcome:
    if isinstance(judged := run_job(folder, job), str):
        raise RuntimeError(judged)
    return Outcome(job, *judged)


def first_regression(change: Change, source: str, cap: int, is_paired: bool) -> Row:
    """Run the episodes of `hdsim stress --search evolve` up to the first collision that is a regression.

    A plain search is told nothing of the old version, which is run afterwards, and only on its failures.
    """
    new = faulty_settings(*change.old_bugs, *{change.added} - {NO_CHANGE}, planner=change.planner)
    old = _InThisProcess(STACK, faulty_settings(*change.old_bugs, planner=change.planner)["stack_args"])
    flags = {"stack": STACK, "stack_arg": new["stack_args"], "stack_process": False, "record": False}
    settings = settings_from_flags(flags | {"map": source, "seed": change.seed})
    plan = search_plan(settings, "evolve", cap, None, DEFAULT_ROUTE_COUNT, is_paired=is_paired)
    outcomes, drives, shared, episode = list[Outcome](), 0, 0, None
    with tempfile.TemporaryDirectory() as folder:
        for job in (job for batch in plan.batches(outcomes) for job in batch):
            outcomes.append(outcome := _outcome(Path(folder), replace(job, against=old if is_paired else None)))
            if outcome.findings["failures"] and not is_paired:
                outcome = _outcome(Path(folder), replace(job, against=old))
            drives += 1 + ("against" in outcome.findings)
            if any(failure["regression"] for failure in outcome.findings["failures"]):
                episode = len(outcomes)
                break
            shared += bool(outcome.findings["failures"])
    close_stack()
    compared = (problem for each in outcomes for problem in each.findings.get("against", {}).get("problems", ()))
    regressions = sum(problem["standing"] == "regression" for problem in compared)
    found = {"episode": episode, "episodes": len(outcomes), "simulations": drives, "other_failures": shared}
    return found | ({"regressions": regressions} if is_paired else {})


def _searched(options: StudyOptions, change: Change) -> Row:
    cap, methods = QUICK_CAP if options.quick else CAP, ("against", "plain")[: 1 + (change.added in PLANTED)]

    def search() -> Row:
        return {method: first_regression(change, options.map, cap, method == "against") for method in methods}

    return change._asdict() | dict(options.once(f"{change.added}-{change.seed}", search))


def summarise(runs: Sequence[Row]) -> tuple[list[Rows], list[Target]]:
    """An old bug may hide the new one altogether, so the target is about the regressions that either search found."""
    planted, methods = [run for run in runs if "plain" in run], ("against", "plain")
    by_bug = [["Added bug", "--against", "Plain search"]]
    for bug in dict.fromkeys(run["added"] for run in planted):
        own = [run for run in planted if run["added"] == bug]
        by_bug.append([bug, *(" ".join(str(run[method]["episode"] or "-") for run in own) for method in methods)])
    found = [run for run in planted if any(run[method]["episode"] for method in methods)]
    counts = (str(sum(bool(run[method]["episode"]) for run in planted)) for method in methods)
    figures, ratios = [["", "--against", "Plain search", "Ratio"], [f"Found, of {len(planted)}", *counts, ""]], []
    for title, some, key, average in (
        (f"Median episodes, of the {len(found)} that either found", found, "episodes", statistics.median),
        ("Mean episodes, of those", found, "episodes", statistics.mean),
        ("Median simulations, of those", found, "simulations", statistics.median),
        ("Mean simulations, of those", found, "simulations", statistics.mean),
        ("Mean episodes, of all", planted, "episodes", statistics.mean),
    ):
        guided, plain = (average([run[method][key] for run in some] or [np.nan]) for method in methods)
        ratios.append(guided / plain)
        figures.append([title, f"{guided:.1f}", f"{plain:.1f}", f"{ratios[-1]:.2f}"])
    claim = "--against needs a third of a plain search's episodes or fewer, in the median"
    targets = [Target(claim, f"{ratios[0]:.2f}", bool(ratios[0] <= AIM))]
    for what, added in (("in a stack against itself", [NO_CHANGE]), ("from a harmless change", SETS["harmless"])):
        count = sum(run["against"]["regressions"] for run in runs if run["added"] in added)
        targets.append(never(f"regression {what}", count))
    return [by_bug, figures], targets


def run(options: StudyOptions) -> StudyResult:
    seeds, most = options.seeds(SEEDS, quick=1), 1 if options.quick else None
    changes = [drawn_change(bug, seed) for bug in PLANTED[:most] for seed in seeds]
    changes += [drawn_change(added, seeds[0]) for added in (NO_CHANGE, *list(SETS["harmless"])[:most])]
    runs = options.call_all("Searching", _searched, ((options, change) for change in changes))
    about = (
        f"Episodes up to the first regression, for each seed. A search that finds none counts as {CAP}. Simulations "
        "are of either version, without the reruns that judge and confirm a failure."
    )
    return StudyResult({"map": options.map, "runs": runs}, *summarise(runs), about=about)
