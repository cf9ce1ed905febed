"""Runs episodes on worker processes."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from hdsim.files import write_json
from hdsim.recording.episode import FORMAT, SUMMARY_FILE
from hdsim.remote import ProcessDied, Remote
from hdsim_evaluation.campaign.plan import Job
from hdsim_evaluation.campaign.worker import EpisodeWorker
from hdsim_scenarios.results_folder import MAPS_FOLDER

CLOSING_GRACE = 15.0  # s for a worker to let its stack clean up


def usable_cores() -> int:
    """The cores that this process may use, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    return cores


class Pool:
    """One thread feeds each worker process. A worker that fails costs its episode, and is replaced."""

    def __init__(self, folder: Path, on_done: Callable[[], None], factory: Callable[[], object] = EpisodeWorker):
        self._folder, self._on_done, self._factory = folder.resolve(), on_done, factory
        self._pending: deque[Job] = deque()
        self._workers: list[Remote] = []
        self._lock = threading.Lock()
        self._stopping = False

    def run(self, jobs: Sequence[Job], workers: int) -> None:
        """However this returns, no worker is left."""
        self._pending.extend(jobs)
        with ThreadPoolExecutor(workers) as threads:
            try:
                feeders = [threads.submit(self._feed) for _ in range(min(workers, len(jobs)))]
                for feeder in wait(feeders, return_when=FIRST_EXCEPTION).done:
                    feeder.result()
            except BaseException:
                self._stop()
                raise

    def _stop(self) -> None:
        with self._lock:
            self._stopping = True
            for worker in self._workers:
                worker.interrupt()

    def _feed(self) -> None:
        while self._pending and not self._stopping:
            with self._lock:
                if self._stopping:
                    return
                worker = Remote(self._factory)
                self._workers.append(worker)
            try:
                while (job := self._next_job()) and self._run_job(worker, job):
                    pass
            finally:
                worker.close(CLOSING_GRACE)

    def _next_job(self) -> Job | None:
        with self._lock:
            return self._pending.popleft() if self._pending and not self._stopping else None

    def _run_job(self, worker: Remote, job: Job) -> bool:
        """Returns whether the worker can be trusted with another."""
        folder = self._folder / job.path
        try:
            error = worker.call("run", job.settings, job.route, folder, self._folder / MAPS_FOLDER)
        except ProcessDied as death:
            error = f"The worker process {death}."
        if self._stopping:
            return False
        if error:
            settings = job.settings.model_dump()
            summary = {"format": FORMAT, "settings": settings, "seed": job.settings.seed, "status": "simulator_error"}
            write_json(folder / SUMMARY_FILE, summary | {"error": error})
        self._on_done()
        return not error
