"""Hands a plan's episodes to workers, collects their rows, and has the causes of failures sought."""

import threading
from collections import defaultdict, deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from hdsim.io.files import write_json
from hdsim.process.remote import ProcessDied
from hdsim.recording.documents import Findings, Stub, Summary, checked
from hdsim.recording.files import FORMAT, SUMMARY_FILE
from hdsim.stack.errors import sanitised_message
from hdsim_evaluation.campaign.plan import Job, Outcome, Plan
from hdsim_evaluation.campaign.resume import is_done, refuse_another_stack
from hdsim_evaluation.campaign.worker import Judged, explain_on, run_on
from hdsim_evaluation.campaign_file import CANNOT_RUN, Row, row_failures
from hdsim_evaluation.compressed_list import CompressedList
from hdsim_evaluation.executors.executor import DiedInStack, Executor, Worker
from hdsim_evaluation.findings import NO_FINDINGS
from hdsim_evaluation.report.incidents import ranked_collisions
from hdsim_sim.console import progress_bar
from hdsim_sim.results_folder import clear_scratch
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.user_stack import KnownFault
from hdsim_viewer.page.facts import episode_notes

AHEAD = 50  # episodes for each worker that may finish ahead of one that is slow

_NOTED = (
    "settings",
    "map",
    "carla",
    "monitor",
    "llm",
    "style_notes",
    "scenario",
)  # what `episode_notes` reads of a summary

# The first check of a document builds pydantic's validators. That is not safe in two threads at once, and in the main
# thread it would swallow a Ctrl-C.
_validating = threading.Lock()


def run_episodes(folder: Path, plan: Plan, executor: Executor, explain: str) -> tuple[Collection[Row], list[str]]:
    """Returns the rows, and notes on how they were made. Episodes that `folder` holds already are only read."""
    folder, latest = folder.resolve(), deque[Outcome](maxlen=plan.largest_batch)
    stack_files = plan.stack_files | plan.against_files
    rows, scored, route = CompressedList[Row](), CompressedList[Any](), None
    with progress_bar() as bar:
        episodes = bar.add_task("Episodes", total=plan.total)

        def run(job: Job, worker: Worker) -> Outcome:
            outcome = _outcome(folder, replace(job, against=plan.against), worker)
            bar.advance(episodes)
            with _validating:
                refuse_another_stack(folder / job.path, outcome.summary, stack_files)
            return outcome

        for jobs in plan.batches(latest):
            for outcome in executor.map((partial(run, job) for job in jobs), AHEAD):
                latest.append(outcome)
                rows.append(outcome.row())
                route = route or outcome.job.spec.route
                if outcome.score is not None:
                    scored.append({key: value for key, value in outcome.summary.items() if key in _NOTED})
        if wanted := to_explain(rows, explain):
            results = executor.map((partial(_explain, folder, *each) for each in wanted.items()), AHEAD)
            found = dict(zip(wanted, bar.track(results, len(wanted), description="Causes"), strict=True))
            rows = CompressedList(_with_causes(row, found.get(row["path"])) for row in rows)
    return rows, episode_notes(scored, route, plan.mode == "routes") if scored else []


def _outcome(folder: Path, job: Job, worker: Worker) -> Outcome:
    """Run a job, or read it if it is done. A worker process that fails loses only this episode, and is replaced."""
    if is_done(folder / job.path):
        with _validating:
            saved = SavedEpisode(folder / job.path)
            return Outcome(job, saved.summary, NO_FINDINGS | (saved.findings or NO_FINDINGS))
    try:
        judged = _record(folder, job, worker)
    except ProcessDied as death:
        judged = f"The worker process {death}."
    if isinstance(judged, str):
        if not judged.startswith(CANNOT_RUN):
            worker.renew()
        judged = _save_stub(folder / job.path, job, judged), NO_FINDINGS
    summary, findings = judged
    return Outcome(job, summary, NO_FINDINGS if summary["status"] == "simulator_error" else findings)


def _save_stub(folder: Path, job: Job, error: str) -> Summary:
    stub = {"format": FORMAT, "settings": job.settings.model_dump(), "seed": job.settings.seed}
    stub |= {"status": "simulator_error", "error": sanitised_message(error)}
    with _validating:
        write_json(folder / SUMMARY_FILE, dict(checked(Stub, stub)))
    return cast(Summary, stub)


def _record(folder: Path, job: Job, worker: Worker) -> Judged | str:
    """Run a job on the worker. If the stack kills the worker, the lost recording is made again, up to the fault."""
    try:
        return run_on(worker, folder, job)
    except DiedInStack as death:
        fault = KnownFault(death.steps, death.fault)
    clear_scratch(folder / job.path)
    return run_on(worker, folder, replace(job, spec=job.spec.with_settings(stack_process=True), fault=fault))


def _explain(folder: Path, path: str, numbers: list[int], worker: Worker) -> Findings | None:
    with suppress(ProcessDied):  # only the causes are lost, not the episode
        return explain_on(worker, folder, path, numbers)
    return None


def _with_causes(row: Row, findings: Findings | None) -> Row:
    return row | {"failures": row_failures(findings, (each["id"] for each in row["failures"]))} if findings else row


def to_explain(rows: Collection[Row], level: str) -> dict[str, list[int]]:
    """The numbers of the failures to explain, by episode. Of those of one group, the worst stands for all."""
    wanted, seen = defaultdict(list), set()
    for each in ranked_collisions(rows) if level != "none" else ():
        if each.details["cause"] is None and (level == "all" or each.group not in seen):
            wanted[each.episode["path"]].append(each.episode["failures"].index(each.details))
        seen.add(each.group)
    return wanted
