"""Hands a plan's episodes to workers, collects their outcomes, and has the causes of failures sought."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from hdsim.io.files import write_json
from hdsim.process.remote import ProcessDied
from hdsim.recording.documents import Stub, Summary, checked
from hdsim.recording.files import FORMAT, SUMMARY_FILE
from hdsim.stack.errors import sanitised_message
from hdsim_evaluation.campaign.plan import BATCH, Job, Outcome, Outcomes, Plan, without_ghosts
from hdsim_evaluation.campaign.result_transfer import amend_elsewhere, run_elsewhere
from hdsim_evaluation.campaign.resume import is_done, refuse_another_stack
from hdsim_evaluation.campaign.worker import Judged, explain_failures, run_job
from hdsim_evaluation.executors.executor import DiedInStack, Executor, Worker
from hdsim_evaluation.findings import NO_FINDINGS
from hdsim_evaluation.report.ranking import rank_of
from hdsim_sim.console import progress_bar
from hdsim_sim.results_folder import clear_scratch
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.user_stack import KnownFault

AHEAD = 50  # episodes for each worker, by which the others may pass one that is slow

Done = Callable[[], None]

# The first check of a document builds pydantic's validators. That is not safe in two threads at once, and in the main
# thread it would swallow a Ctrl-C.
_validating = threading.Lock()


def run_episodes(folder: Path, plan: Plan, executor: Executor, explain: str) -> Outcomes:
    """Episodes that `folder` holds already are only read."""
    folder, outcomes, latest = folder.resolve(), Outcomes(), deque[Outcome](maxlen=BATCH)
    stack_files = dict(plan.stack_files)
    with progress_bar() as bar:
        done = partial(bar.advance, bar.add_task("Episodes", total=plan.total))
        for jobs in plan.batches(latest):
            for outcome in executor.map((partial(_run, folder, job, stack_files, done) for job in jobs), AHEAD):
                latest.append(outcome)
                outcomes.add(outcome)
        if unexplained := to_explain(outcomes.rows, explain):
            done = partial(bar.advance, bar.add_task("Causes", total=len(unexplained)))
            tasks = (partial(_explain, folder, path, numbers, done) for path, numbers in unexplained.items())
            outcomes.add_causes({path: findings for path, findings in executor.map(tasks, AHEAD) if findings})
    return outcomes


def _run(folder: Path, job: Job, stack_files: dict[str, str], done: Done, worker: Worker) -> Outcome:
    """A process that fails costs its episode, and is replaced."""
    if is_done(folder / job.path):
        with _validating:
            saved = SavedEpisode(folder / job.path)
            judged: Judged | str = saved.summary, without_ghosts(saved.findings)
    else:
        try:
            judged = _record(folder, job, worker)
        except ProcessDied as death:
            judged = f"The worker process {death}."
    if isinstance(judged, str):
        worker.renew()
        judged = _save_stub(folder / job.path, job, judged), NO_FINDINGS
    summary, findings = judged
    done()
    with _validating:
        refuse_another_stack(folder / job.path, summary, stack_files)
    return Outcome(job, summary, NO_FINDINGS if summary["status"] == "simulator_error" else findings)


def _save_stub(folder: Path, job: Job, error: str) -> Summary:
    stub = {"format": FORMAT, "settings": job.settings.model_dump(), "seed": job.settings.seed}
    stub |= {"status": "simulator_error", "error": sanitised_message(error)}
    with _validating:
        write_json(folder / SUMMARY_FILE, dict(checked(Stub, stub)))
    return cast(Summary, stub)


def _record(folder: Path, job: Job, worker: Worker) -> Judged | str:
    """A stack that ends its worker takes the recording with it, so that is made again, up to the fault."""

    def run(job: Job) -> Judged | str:
        if worker.shares_disk:
            return worker.call(run_job, folder, job)
        return run_elsewhere(worker, run_job, folder, job.path, job)

    try:
        return run(job)
    except DiedInStack as death:
        fault = KnownFault(death.steps, death.fault)
    clear_scratch(folder / job.path)
    return run(replace(job, spec=job.spec.with_settings(stack_process=True), fault=fault))


def _explain(
    folder: Path, path: str, numbers: list[int], done: Done, worker: Worker
) -> tuple[str, dict[str, Any] | None]:
    findings = None
    with suppress(ProcessDied):  # which loses the causes, and not the episode
        if worker.shares_disk:
            findings = worker.call(explain_failures, folder / path, numbers)
        else:
            findings = amend_elsewhere(worker, explain_failures, folder, path, numbers)
    done()
    return path, findings


def to_explain(rows: Iterable[dict[str, Any]], level: str) -> dict[str, list[int]]:
    """The failures to explain, by episode. Of the failures of one type and place, the gravest stands for all."""
    gravest: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    for order, row in enumerate(rows if level != "none" else ()):
        for number, failure in enumerate(row["failures"]):
            kind = (row["map"], failure["type"], failure["place"]) if level == "distinct" else (order, number)
            found = (rank_of(failure), order, number, row["path"], failure["cause"] is None)
            gravest[kind] = min(gravest.get(kind, found), found)
    wanted = defaultdict(list)
    for *_, number, path, lacks_cause in sorted(gravest.values()):
        if lacks_cause:
            wanted[path].append(number)
    return wanted
