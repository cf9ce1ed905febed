"""Timed runs, and the figures that are made of them."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, ParamSpec, TypeVar

from hdsim.process.remote import Remote
from hdsim_validation.runner import Gate

LEAST_MEAN_SPEED = 4.0  # m/s; standing traffic is cheaper to simulate

MB = 1e6

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Timing(NamedTuple):
    vehicle_steps: int
    cpu_s: float
    mean_speed: float  # m/s
    mean_vehicles: float

    @property
    def rate(self) -> float:
        return self.vehicle_steps / self.cpu_s


def pooled(timings: Sequence[Timing]) -> Timing:
    """As if they were one run."""
    steps = sum(each.vehicle_steps for each in timings)
    speeds = sum(each.mean_speed * each.vehicle_steps for each in timings)
    ticks = sum(each.vehicle_steps / each.mean_vehicles for each in timings)
    return Timing(steps, sum(each.cpu_s for each in timings), speeds / steps, steps / ticks)


def paired_ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    """Of runs that took turns, so that a change in the machine's pace falls on both."""
    return [one / other for one, other in zip(above, below, strict=True)]


def spread(values: Sequence[float], style: str) -> str:
    """The median, and the range if there is one."""
    middle = f"{median(values):{style}}"
    return f"{middle} ({min(values):{style}} to {max(values):{style}})" if len(values) > 1 else middle


def at_least(what: str, values: Sequence[float], target: float, unit: str, style: str = ".2f") -> Gate:
    return Gate(f"{what} is at least {target:,g} {unit}", spread(values, style), median(values) >= target)


def at_most(what: str, values: Sequence[float], target: float, unit: str, style: str = ".2f") -> Gate:
    return Gate(f"{what} is at most {target:,g} {unit}", spread(values, style), median(values) <= target)


def flowing(what: str, mean_speed: float) -> Gate:
    return at_least(f"the mean speed of {what}", [mean_speed], LEAST_MEAN_SPEED, "m/s", ".1f")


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
