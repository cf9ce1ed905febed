"""A watchdog that interrupts a stack in this process when a call takes too long."""

import math
import signal
import sys
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from hdsim.stack.errors import StackError, StackTimeout

WATCH_PERIOD = 0.2  # s

Result = TypeVar("Result")


class TimeIsUp(BaseException):
    """Not an `Exception`, which a stack may catch."""


class _Watchdog:
    """Signals the main thread for as long as it is late. SIGALRM is left to stacks, and SIGURG harms nobody."""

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
    """Raises `StackTimeout`. Native code is stopped only when it returns, and nothing is stopped under a debugger."""
    if threading.current_thread() is not threading.main_thread():  # which no signal can stop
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
