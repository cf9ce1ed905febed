"""Workers on this machine."""

import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from hdsim.process.remote import ProcessDied, ProcessTimeout, Remote
from hdsim.stack.call_marker import CallMarker, attach
from hdsim.stack.errors import StackError, StackTimeout
from hdsim_evaluation.executors.executor import DiedInStack, Result, Worker, WorkerLost

CLOSING_GRACE = 15.0  # s for a worker to let its stack clean up


class Caller:
    """What lives in a worker's process. It imports the simulator while its first task is being prepared."""

    def __init__(self) -> None:
        import_module("hdsim_sim.episode")

    def apply(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        return function(*args)


def _start(caller: Callable[[], Caller], marker: str) -> Caller:
    attach(marker)
    return caller()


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
        except ProcessDied as death:
            charged = self._charged(death)
            self.renew()
            if not self._interrupted:
                raise charged from None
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
                self._remote = Remote(partial(_start, self._caller, self._marker.path), self._marker.deadline)
            return self._remote

    def _charged(self, death: ProcessDied) -> ProcessDied:
        """To the stack, if the process was in its code."""
        if (call := self._marker.call()) is None:
            return death
        hung = isinstance(death, ProcessTimeout)
        how = f"gave no answer within {call.timeout:g} s" if hung else str(death)
        fault = (StackTimeout if hung else StackError)(f"The stack's process {how} during {call.method}.")
        return DiedInStack(how, fault, call.steps)
