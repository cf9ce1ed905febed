"""Time limits on the calls of a stack that runs in hdsim's own process.

A watchdog interrupts a call that takes too long. A worker also records in shared memory which call it is in, so that
its parent can blame the stack for a crash, or for a hang in native code.
"""

import math
import mmap
import os
import signal
import struct
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from hdsim.stack.errors import StackError, StackTimeout

WATCH_PERIOD = 0.2  # s
GRACE = 2.0  # s after a call's time is up, in which the worker may still stop it by itself

Result = TypeVar("Result")

_LAYOUT = struct.Struct("ddq16s")  # when the call began, its timeout, the steps before it, and the method
_own: mmap.mmap | None = None  # the shared memory, if this process is a worker


class TimeIsUp(BaseException):
    """Interrupts a late call. It is not an `Exception`, since a stack may catch those."""


class _Watchdog:
    """Signals the main thread while its call is late. It uses the harmless SIGURG, and leaves SIGALRM to stacks."""

    def __init__(self) -> None:
        self.deadline = math.inf
        self.debugged = False
        if sys.platform != "win32":
            signal.signal(signal.SIGURG, self._stop)
            threading.Thread(target=self._watch, args=(threading.get_ident(),), daemon=True).start()

    def _watch(self, main_thread: int) -> None:
        while True:
            time.sleep(WATCH_PERIOD)
            if time.monotonic() > self.deadline:
                signal.pthread_kill(main_thread, signal.SIGURG)

    def _stop(self, *_: object) -> None:
        if time.monotonic() > self.deadline:
            if not _debugging():
                raise TimeIsUp
            self.deadline, self.debugged = math.inf, True


_main_watchdog = cache(_Watchdog)


def within(seconds: float, method: str, call: Callable[[], Result]) -> Result:
    """Run `call`, or raise `StackTimeout`. Native code is stopped only on return, and nothing under a debugger."""
    if threading.current_thread() is not threading.main_thread():  # signals can stop only the main thread
        return call()
    watch, deadline, where = _main_watchdog(), time.monotonic() + seconds, ""
    watch.deadline, watch.debugged = deadline, False

    def in_time() -> bool:
        return time.monotonic() <= deadline or watch.debugged or _debugging()

    try:
        try:
            result = call()
        finally:
            watch.deadline = math.inf
        if in_time():
            return result
    except TimeIsUp:
        watch.deadline = math.inf
    except StackError as error:
        if in_time():
            raise
        where = f"\n{error}"
    raise StackTimeout(f"The stack gave no answer within {seconds:g} s during {method}.{where}")


def _debugging() -> bool:
    if sys.version_info >= (3, 12) and sys.monitoring.get_tool(sys.monitoring.DEBUGGER_ID):
        return True
    return (trace := sys.gettrace()) is not None and not type(trace).__module__.startswith("coverage")


class StackCall(NamedTuple):
    method: str
    steps: int  # steps that the stack had answered since its reset
    timeout: float  # s
    began: float  # on the monotonic clock, which processes share

    @property
    def deadline(self) -> float:
        return self.began + self.timeout + GRACE


class CallMarker:
    """The parent's view of the shared memory that says which call a worker is in. The worker calls `attach(path)`."""

    def __init__(self) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="hdsim-call-")
        with os.fdopen(descriptor, "r+b", buffering=0) as file:
            file.write(bytes(_LAYOUT.size))
            self._memory = mmap.mmap(descriptor, _LAYOUT.size)

    def call(self) -> StackCall | None:
        """The call that is under way, or in which the worker died."""
        while (content := self._memory[:]) != self._memory[:]:  # read again if it changed while being read
            pass
        began, timeout, steps, method = _LAYOUT.unpack(content)
        return StackCall(name.decode(), steps, timeout, began) if (name := method.rstrip(b"\0")) else None

    def deadline(self) -> float:
        return call.deadline if (call := self.call()) else math.inf

    def close(self) -> None:
        self._memory.close()
        Path(self.path).unlink(missing_ok=True)


def attach(path: str) -> None:
    global _own
    with Path(path).open("r+b") as file:
        _own = mmap.mmap(file.fileno(), _LAYOUT.size)
    with suppress(PermissionError):  # as on Windows, where the parent removes it
        Path(path).unlink()


@contextmanager
def marked(method: str, steps: int, timeout: float) -> Iterator[None]:
    if _own is None:
        yield
        return
    _own[:] = _LAYOUT.pack(time.monotonic(), timeout, steps, method.encode())
    try:
        yield
    finally:
        _own[:] = _LAYOUT.pack(math.inf, 0.0, 0, b"")
