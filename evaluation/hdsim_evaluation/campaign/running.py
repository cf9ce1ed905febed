"""Has a plan's episodes run, and their causes sought."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from hdsim.io.files import write_json
from hdsim.process.remote import ProcessDied
from hdsim.recording.episode import FORMAT, SUMMARY_FILE
from hdsim.stack.errors import fit_to_show
from hdsim_evaluation.campaign.causes import to_explain
from hdsim_evaluation.campaign.findings import explain_failures
from hdsim_evaluation.campaign.outcomes import Outcome, Outcomes, read_outcome
from hdsim_evaluation.campaign.plan import BATCH, Job, Plan
from hdsim_evaluation.campaign.result_transfer import amend_elsewhere, run_elsewhere
from hdsim_evaluation.campaign.resume import is_done, refuse_another_stack
from hdsim_evaluation.campaign.worker import run_job
from hdsim_evaluation.executors.executor import DiedInStack, Executor, Worker
from hdsim_sim.console import progress_bar
from hdsim_sim.results_folder import clear_scratch
from hdsim_sim.user_stack import KnownFault

AHEAD = 50  # episodes for each worker, by which the others may pass one that is slow

Done = Callable[[], None]

# The first reading builds pydantic's validators. That is not safe in two threads at once, and in the main thread it
# would swallow a Ctrl-C.
_reading = threading.Lock()


def run_episodes(folder: Path, plan: Plan, executor: Executor, explain: str) -> Outcomes:
    """Those that `folder` holds already are only read."""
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
            outcomes.read_causes(folder, set(executor.map(tasks, AHEAD)))
    return outcomes


def _run(folder: Path, job: Job, stack_files: dict[str, str], done: Done, worker: Worker) -> Outcome:
    """A process that fails costs its episode, and is replaced."""
    if not is_done(folder / job.path):
        try:
            error = _record(folder, job, worker)
        except ProcessDied as death:
            error = f"The worker process {death}."
        if error:
            worker.renew()
            settings = job.settings.model_dump()
            summary = {"format": FORMAT, "settings": settings, "seed": job.settings.seed, "status": "simulator_error"}
            write_json(folder / job.path / SUMMARY_FILE, summary | {"error": fit_to_show(error)})
    done()
    with _reading:
        outcome = read_outcome(folder, job)
        refuse_another_stack(folder / job.path, outcome.summary, stack_files)
    return outcome


def _record(folder: Path, job: Job, worker: Worker) -> str | None:
    """A stack that ends its worker takes the recording with it, so that is made again, up to the fault."""

    def run(job: Job) -> str | None:
        if worker.shares_disk:
            return worker.call(run_job, folder, job)
        return run_elsewhere(worker, run_job, folder, job.path, job)

    try:
        return run(job)
    except DiedInStack as death:
        fault = KnownFault(death.steps, death.fault)
    clear_scratch(folder / job.path)
    return run(replace(job, settings=job.settings.model_copy(update={"stack_process": True}), fault=fault))


def _explain(folder: Path, path: str, numbers: list[int], done: Done, worker: Worker) -> str:
    with suppress(ProcessDied):  # which loses the cause, and not the episode
        if worker.shares_disk:
            worker.call(explain_failures, folder / path, numbers)
        else:
            amend_elsewhere(worker, explain_failures, folder, path, numbers)
    done()
    return path
