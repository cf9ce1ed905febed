"""Calls a function many times, on several processes."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice, starmap
from queue import SimpleQueue
from typing import Any, TypeVar

from hdsim.remote import Remote
from hdsim_evaluation.campaign.pool import usable_cores
from hdsim_scenarios.console import progress_bar
from hdsim_scenarios.episode import warm_up
from hdsim_scenarios.flags import checked_count

LOOK_AHEAD = 2  # calls under way or waiting, for each worker

Result = TypeVar("Result")


class _Caller:
    def apply(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        return function(*args)


def worker_count(given: int | None) -> int:
    """From `--workers`."""
    return usable_cores() if given is None else checked_count("workers", given)


def call_all(
    title: str, function: Callable[..., Result], calls: Iterable[tuple[Any, ...]], workers: int
) -> list[Result]:
    """`in_order` to the end, under a progress bar."""
    listed = list(calls)
    with progress_bar() as bar, closing(in_order(function, listed, min(workers, len(listed)))) as results:
        return list(bar.track(results, len(listed), description=title))


def in_order(
    function: Callable[..., Result], calls: Iterable[tuple[Any, ...]], workers: int
) -> Generator[Result, None, None]:
    """`starmap`. `calls` may be endless: closing the generator ends the processes."""
    if workers <= 1:
        yield from starmap(function, calls)
        return
    warm_up()  # once, rather than in every worker
    remotes = [Remote(_Caller) for _ in range(workers)]
    idle: SimpleQueue[Remote] = SimpleQueue()
    for remote in remotes:
        idle.put(remote)

    def call(args: tuple[Any, ...]) -> Result:
        remote = idle.get()
        try:
            return remote.call("apply", function, args)
        finally:
            idle.put(remote)

    threads, remaining = ThreadPoolExecutor(workers), iter(calls)
    pending: deque[Future[Result]] = deque()
    try:
        while True:
            pending += (threads.submit(call, args) for args in islice(remaining, LOOK_AHEAD * workers - len(pending)))
            if not pending:
                return
            yield pending.popleft().result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        if pending:
            for remote in remotes:
                remote.interrupt()
        threads.shutdown()
        for remote in remotes:
            remote.close()
