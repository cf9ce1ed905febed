"""Calls a function on many sets of arguments in local worker processes, and gives the results in order."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from itertools import starmap
from typing import Any, TypeVar

from hdsim.process.cores import usable_cores
from hdsim_evaluation.executors.executor import Executor, calling
from hdsim_evaluation.executors.local import LocalWorker
from hdsim_sim.console import progress_bar
from hdsim_sim.flags import checked_count
from hdsim_sim.warm_up import warm_up

LOOK_AHEAD = 2  # calls under way or waiting, for each worker

Result = TypeVar("Result")


def worker_count(given: int | None) -> int:
    """The checked value of `--workers`, or else the number of cores."""
    return usable_cores() if given is None else checked_count("workers", given)


def call_all(
    title: str, function: Callable[..., Result], calls: Iterable[tuple[Any, ...]], workers: int
) -> list[Result]:
    """The list of `function(*args)` for each `args` in `calls`, computed in parallel under a progress bar."""
    listed = list(calls)
    with progress_bar() as bar, closing(in_order(function, listed, min(workers, len(listed)))) as results:
        return list(bar.track(results, len(listed), description=title))


def in_order(
    function: Callable[..., Result], calls: Iterable[tuple[Any, ...]], workers: int
) -> Generator[Result, None, None]:
    """Yield `function(*args)` for each `args` in `calls`, which may be endless. Closing it ends the workers."""
    if workers <= 1:
        yield from starmap(function, calls)
        return
    with Executor(LocalWorker, workers) as executor:
        warm_up()  # compile once, rather than in every worker
        yield from executor.map((calling(function, *args) for args in calls), LOOK_AHEAD)
