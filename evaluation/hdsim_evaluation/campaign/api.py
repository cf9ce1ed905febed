"""`hdsim stress` as a Python call."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hdsim.files import write_json
from hdsim.stack.loading import refuse_during_import
from hdsim_evaluation.campaign.outcomes import read_outcome
from hdsim_evaluation.campaign.plan import Job, Plan, make_plan
from hdsim_evaluation.campaign.pool import Pool, usable_cores
from hdsim_evaluation.campaign.resume import claim_folder
from hdsim_evaluation.campaign.summary import TrafficSummary, summarise
from hdsim_evaluation.report.campaign_page import write_campaign_report
from hdsim_evaluation.report.junit import write_junit
from hdsim_evaluation.report.notes import campaign_notes
from hdsim_evaluation.report.table import plain_table
from hdsim_scenarios.api import DEFAULT_ROUTE_COUNT, Routes
from hdsim_scenarios.console import progress_bar, say, warm_up_aloud
from hdsim_scenarios.flags import checked_count, settings_from_flags
from hdsim_scenarios.results_folder import CAMPAIGN_FILE, JUNIT_FILE, REPORT_FILE, results_folder

FORMAT = 1
DEFAULT_TRAFFICS = ("normal", "aggressive+drunk", "mixed")
DEFAULT_REPEATS = 3


@dataclass(frozen=True)
class StressResult:
    """`print` shows it as a table."""

    folder: Path
    report: Path
    traffics: dict[str, TrafficSummary] = field(repr=False)
    episodes: list[dict[str, Any]] = field(repr=False)  # as in campaign.json
    document: dict[str, Any] = field(repr=False)  # the content of campaign.json

    def __str__(self) -> str:
        return plain_table(list(self.traffics.values()))


def stress(
    *,
    stack: Any = "basic",
    traffic: str | Sequence[str] = DEFAULT_TRAFFICS,
    routes: Routes = DEFAULT_ROUTE_COUNT,
    repeats: int = DEFAULT_REPEATS,
    workers: int | None = None,
    stack_process: bool = True,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **flags: Any,
) -> StressResult:
    """Drive every route `repeats` times in every traffic, or finish the campaign that was begun in `out`.

    The keywords are the flags of `hdsim stress`, with `_` for `-`. Bad input raises `InputError`.
    """
    refuse_during_import()
    settings = settings_from_flags(flags | {"stack": stack or "", "stack_process": stack_process})
    workers = usable_cores() if workers is None else checked_count("workers", workers)
    traffics = [traffic] if isinstance(traffic, str) else traffic
    plan = make_plan(settings, traffics, routes, checked_count("repeats", repeats))
    with results_folder(out, "stress") as folder:
        pending = claim_folder(folder, plan, overwrite)
        try:
            _run(folder, pending, len(plan.jobs), workers)
            return _conclude(folder, plan)
        except (KeyboardInterrupt, OSError):
            say(f"Stopped. To resume, run the same command with --out {shlex.quote(str(folder))} and no --overwrite.")
            raise


def _run(folder: Path, pending: Sequence[Job], total: int, workers: int) -> None:
    done = total - len(pending)
    if done:
        say(f"Resuming: {done} of {total} episodes are already done.")
    warm_up_aloud()
    with progress_bar("{task.completed:.0f}/{task.total:.0f}") as bar:
        task = bar.add_task("Episodes", total=total, completed=done)
        Pool(folder, lambda: bar.advance(task)).run(pending, workers)


def _conclude(folder: Path, plan: Plan) -> StressResult:
    outcomes = [read_outcome(folder, job) for job in plan.jobs]
    summaries = summarise(outcomes, plan.traffics)
    notes = campaign_notes(plan, outcomes)
    episodes = [outcome.row() for outcome in outcomes]
    document = {
        "format": FORMAT,
        "flags": plan.flags(),
        "notes": notes,
        "traffics": [asdict(summary) for summary in summaries],
        "episodes": episodes,
    }
    write_junit(folder / JUNIT_FILE, outcomes)
    write_campaign_report(folder, plan, outcomes, summaries, notes)
    write_json(folder / CAMPAIGN_FILE, document)  # last, since it marks the campaign as finished
    return StressResult(folder, folder / REPORT_FILE, {each.traffic: each for each in summaries}, episodes, document)
