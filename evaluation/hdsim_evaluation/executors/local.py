"""Workers on this machine."""

import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any

from hdsim.remote import ProcessDied, Remote
from hdsim_evaluation.executors.executor import Result, Worker, WorkerLost

CLOSING_GRACE = 15.0  # s for a worker to let its stack clean up


class Caller:
    """What lives in a worker's process. It imports the simulator while its first task is being prepared."""

    def __init__(self) -> None:
        import_module("hdsim_scenarios.episode")

    def apply(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        return function(*args)


class LocalWorker(Worker):
    shares_disk = True

    def __init__(self, caller: Callable[[], Caller] = Caller) -> None:
        self._caller = caller
        self._remote: Remote | None = None
        self._lock = threading.Lock()
        self._interrupted = False

    def start(self) -> None:
        self._process()

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        try:
            result = self._process().call("apply", function, args)
        except ProcessDied:
            self.renew()
            if not self._interrupted:
                raise
        if self._interrupted:
            raise WorkerLost
        return result

    def renew(self) -> None:
        if remote := self._remote:
            remote.close(CLOSING_GRACE)
        self._remote = None

    def interrupt(self) -> None:
        with self._lock:
            self._interrupted = True
            if remote := self._remote:
                remote.interrupt()

    def close(self) -> None:
        self.renew()

    def _process(self) -> Remote:
        with self._lock:
            if self._interrupted:
                raise WorkerLost
            self._remote = self._remote or Remote(self._caller)
            return self._remote
