"""Runs episodes on worker processes."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any

from hdsim.files import write_json
from hdsim.recording.episode import FORMAT, SUMMARY_FILE
from hdsim.remote import ProcessDied, Remote
from hdsim_evaluation.campaign.plan import Job
from hdsim_evaluation.campaign.worker import EpisodeWorker

CLOSING_GRACE = 15.0  # s for a worker to let its stack clean up

Done = Callable[[], None]


def usable_cores() -> int:
    """The cores that this process may use, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    return cores


class Pool:
    """One thread feeds each worker process. A worker that fails costs its episode, and is replaced.

    However the `with` block ends, no worker is left.
    """

    def __init__(self, folder: Path, workers: int) -> None:
        self._folder, self._threads = folder.resolve(), ThreadPoolExecutor(workers)
        self._workers: dict[int, Remote] = {}  # by thread
        self._lock = threading.Lock()
        self._stopping = False

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        with self._lock:
            self._stopping = True
            workers = list(self._workers.values())
        for worker in workers:
            worker.interrupt() if error else worker.close(CLOSING_GRACE)
        self._threads.shutdown(cancel_futures=True)
        for worker in workers:
            worker.close()

    def run(self, jobs: Iterable[Job], on_done: Done) -> None:
        self._finish(self._run, ((job, on_done) for job in jobs))

    def explain(self, failures: Mapping[Job, list[int]], on_done: Done) -> None:
        """Seek the causes of some of the failures of each job."""
        self._finish(self._explain, ((job, numbers, on_done) for job, numbers in failures.items()))

    def _finish(self, task: Callable[..., None], calls: Iterable[tuple[Any, ...]]) -> None:
        for future in wait([self._threads.submit(task, *args) for args in calls], return_when=FIRST_EXCEPTION).done:
            future.result()

    def _call(self, method: str, *args: Any) -> str | None:
        """What went wrong in the simulator, if anything."""
        thread = threading.get_ident()
        with self._lock:
            if self._stopping:
                return None
            if thread not in self._workers:
                self._workers[thread] = Remote(EpisodeWorker)
            worker = self._workers[thread]
        try:
            error = worker.call(method, self._folder, *args)
        except ProcessDied as death:
            error = f"The worker process {death}."
        if error and not self._stopping:
            worker.close(CLOSING_GRACE)
            with self._lock:
                del self._workers[thread]
        return None if self._stopping else error

    def _run(self, job: Job, on_done: Done) -> None:
        if error := self._call("run", job):
            settings = job.settings.model_dump()
            summary = {"format": FORMAT, "settings": settings, "seed": job.settings.seed, "status": "simulator_error"}
            write_json(self._folder / job.path / SUMMARY_FILE, summary | {"error": error})
        on_done()

    def _explain(self, job: Job, numbers: list[int], on_done: Done) -> None:
        self._call("explain", job, numbers)
        on_done()
