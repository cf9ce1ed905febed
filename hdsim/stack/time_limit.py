"""Stops a call of a stack that runs in this process when its time is up."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from hdsim.stack.errors import StackError, StackTimeout

REPEAT = 0.5  # s between attempts, since a stack may catch one
LONGEST = 1e8  # s that the system's timer takes


class TimeIsUp(BaseException):
    """Not an `Exception`, which a stack may catch."""


@contextmanager
def time_limit(seconds: float, method: str) -> Iterator[None]:
    """Raises `StackTimeout`. Native code is stopped only when it returns, and nothing is stopped under a debugger."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    running, late, where = True, False, ""

    def stop(*_: object) -> None:
        nonlocal running, late
        running = running and not _debugging()
        if running:
            late = True
            raise TimeIsUp

    handler = signal.signal(signal.SIGALRM, stop)
    timer = signal.setitimer(signal.ITIMER_REAL, min(seconds, LONGEST), REPEAT)
    try:
        try:
            yield
        finally:
            running = False
    except TimeIsUp:
        pass
    except StackError as error:
        if not late:
            raise
        where = f"\n{error}"
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
    if late:
        raise StackTimeout(f"The stack gave no answer within {seconds:g} s during {method}.{where}")


def _debugging() -> bool:
    if sys.version_info >= (3, 12) and sys.monitoring.get_tool(sys.monitoring.DEBUGGER_ID):
        return True
    return (trace := sys.gettrace()) is not None and not type(trace).__module__.startswith("coverage")
