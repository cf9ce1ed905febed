"""How benchmarks are timed: in fresh processes on given cores, in turns, with medians held against targets."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TypeVar

from hdsim.process.remote import Remote
from hdsim.recording.documents import Summary
from hdsim_sim.console import say
from hdsim_validation.runner import Target, Value

TRAFFIC = "mixed"
LEAST_MEAN_SPEED = 4.0  # m/s; standing traffic is cheaper to simulate
MB = 1e6

Key = TypeVar("Key")


class Timing(NamedTuple):
    vehicle_steps: int
    cpu_s: float
    mean_speed: float  # m/s
    mean_vehicles: float

    @property
    def rate(self) -> float:
        return self.vehicle_steps / self.cpu_s


def timing_of(summary: Summary, cpu_s: float) -> Timing:
    return Timing(summary["vehicle_steps"], cpu_s, summary["mean_speed"], summary["vehicle_steps"] / summary["ticks"])


def in_turns(
    title: str, keys: Iterable[Key], seeds: Sequence[int], measure: Callable[[Key, int], Value]
) -> dict[Key, list[Value]]:
    """Measure each key for each seed. The keys take turns, so that a change in the machine's speed falls on all."""
    found: dict[Key, list[Value]] = {key: [] for key in keys}
    for number, seed in enumerate(seeds, 1):
        say(f"{title}: repeat {number} of {len(seeds)}")
        for key, values in found.items():
            values.append(measure(key, seed))
    return found


def pooled(timings: Sequence[Timing]) -> Timing:
    """The timings as if they were one run."""
    steps = sum(each.vehicle_steps for each in timings)
    speeds = sum(each.mean_speed * each.vehicle_steps for each in timings)
    ticks = sum(each.vehicle_steps / each.mean_vehicles for each in timings)
    return Timing(steps, sum(each.cpu_s for each in timings), speeds / steps, steps / ticks)


def paired_ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    return [one / other for one, other in zip(above, below, strict=True)]


def spread(values: Sequence[float], style: str) -> str:
    """The median, and the range if there is one."""
    middle = f"{median(values):{style}}"
    return f"{middle} ({min(values):{style}} to {max(values):{style}})" if len(values) > 1 else middle


def at_least(what: str, values: Sequence[float], target: float, unit: str, style: str = ".2f") -> Target:
    return Target(f"{what} is at least {target:,g} {unit}", spread(values, style), median(values) >= target)


def at_most(what: str, values: Sequence[float], target: float, unit: str, style: str = ".2f") -> Target:
    return Target(f"{what} is at most {target:,g} {unit}", spread(values, style), median(values) <= target)


def flowing(what: str, mean_speed: float) -> Target:
    return at_least(f"the mean speed of {what}", [mean_speed], LEAST_MEAN_SPEED, "m/s", ".1f")


class _Caller:
    def call(self, function: Callable[[], Any]) -> Any:
        return function()


class FreshProcess(ExitStack):
    """Calls functions in a new interpreter, whose prints go to stderr. On Linux it keeps to so many `cores`."""

    def __init__(self, cores: int | None = None) -> None:
        super().__init__()
        with ExitStack() as pinned:
            if cores and hasattr(os, "sched_setaffinity"):
                pinned.callback(os.sched_setaffinity, 0, ours := os.sched_getaffinity(0))
                os.sched_setaffinity(0, sorted(sorted(ours), key=_is_second_thread)[:cores])  # the child inherits it
            self._remote = Remote(_Caller)
        self.callback(self._remote.close)

    def __call__(self, function: Callable[..., Value], *args: Any) -> Value:
        return self._remote.call("call", partial(function, *args))


def _is_second_thread(cpu: int) -> bool:
    """Whether the CPU is a further hardware thread of another's core."""
    try:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    except OSError:
        return False
    return int(re.split("[,-]", siblings)[0]) != cpu


def peak_mb() -> float:
    """The most resident memory that this process has had."""
    import resource  # not at the top: Windows lacks it

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MB
