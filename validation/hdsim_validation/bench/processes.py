"""Where measurements are made: in fresh processes, on a given number of cores."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from hdsim.process.remote import Remote

MB = 1e6

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _Caller:
    def call(self, function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return function(*args, **keywords)


class FreshProcess:
    """Calls functions in a new interpreter, whose prints go to stderr."""

    def __init__(self) -> None:
        self._remote = Remote(_Caller)

    def __call__(
        self, function: Callable[Arguments, Result], *args: Arguments.args, **keywords: Arguments.kwargs
    ) -> Result:
        return self._remote.call("call", function, args, keywords)

    def __enter__(self) -> "FreshProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self._remote.close()


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Processes that start in the block keep to `count` of our cores. Only Linux can see to that."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, _apart(sorted(before))[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _apart(cpus: list[int]) -> list[int]:
    """The same, but a core's second hardware thread comes after every core's first."""

    def is_second(cpu: int) -> bool:
        try:
            siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
        except OSError:
            return False
        return int(re.split("[,-]", siblings)[0]) != cpu

    return sorted(cpus, key=is_second)


def without_progress() -> AbstractContextManager[StringIO]:
    """For the many short runs whose bars would bury ours."""
    return redirect_stderr(StringIO())


def peak_mb() -> float:
    """The most resident memory that this process has had."""
    import resource  # which Windows lacks

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MB
