"""A worker in a child process of this machine, which tells a crash in the stack from one in the simulator."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from hdsim.process.remote import ProcessDied, ProcessTimeout, Remote
from hdsim.stack.errors import StackError, StackTimeout
from hdsim.stack.time_limit import CallMarker, attach
from hdsim_evaluation.executors.executor import DiedInStack, Result, Worker, WorkerLost

CLOSING_GRACE = 15.0  # s for a worker to let its stack clean up


class WorkerProcess:
    """The object that serves calls in a worker's process. It imports the simulator before its first task."""

    def __init__(self) -> None:
        import hdsim_sim.episode  # noqa: F401, and not at the top, since Ray's own process does without

    def apply(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        return function(*args)


def _start(new_process: Callable[[], WorkerProcess], marker: str) -> WorkerProcess:
    attach(marker)
    return new_process()


class LocalWorker(Worker):
    shares_disk = True

    def __init__(self, new_process: Callable[[], WorkerProcess] = WorkerProcess) -> None:
        self._new_process = new_process
        self._remote: Remote | None = None
        self._lock = threading.Lock()
        self._interrupted = False

    def start(self) -> None:
        self._process()

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        try:
            result = self._process().call("apply", function, args)
        except ProcessDied as death:
            error = self._attributed(death)
            self.renew()
            if not self._interrupted:
                raise error from None
        if self._interrupted:
            raise WorkerLost
        return result

    def renew(self) -> None:
        if remote := self._remote:
            remote.close(CLOSING_GRACE)
            self._marker.close()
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
            if not self._remote:
                self._marker = CallMarker()
                self._remote = Remote(partial(_start, self._new_process, self._marker.path), self._marker.deadline)
            return self._remote

    def _attributed(self, death: ProcessDied) -> ProcessDied:
        """A `DiedInStack`, if the process was in the stack's code."""
        if (call := self._marker.call()) is None:
            return death
        hung = isinstance(death, ProcessTimeout)
        how = f"gave no answer within {call.timeout:g} s" if hung else str(death)
        fault = (StackTimeout if hung else StackError)(f"The stack's process {how} during {call.method}.")
        return DiedInStack(how, fault, call.steps)
