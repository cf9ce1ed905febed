"""The threads that help the compiled loop with a large world. `hdsim.engine.team` has how they share the work."""

import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import numba

from hdsim.engine.team import batches_of, call_helpers, dismiss_helpers
from hdsim.jit import Table

BATCHES_A_THREAD = 2  # with fewer, waiting for each other costs more than is gained


def useful_threads(most: int, capacity: int) -> int:
    if numba.config.BOUNDSCHECK:  # a helper that failed a check would be waited for for ever
        return 1
    return max(min(most, batches_of(capacity) // BATCHES_A_THREAD), 1)


class Helpers:
    def __init__(self, board: Table, count: int) -> None:
        self._board, self._count, self._pool = board, count, ThreadPoolExecutor(count, "hdsim")
        weakref.finalize(self, self._pool.shutdown, False)

    @contextmanager
    def helping(self, advance: Callable[..., bool], arguments: tuple[Any, ...]) -> Iterator[None]:
        calls: list[Future[bool]] = []
        call_helpers(self._board)
        try:
            calls += (self._pool.submit(advance, *arguments, thread + 1, 0, False) for thread in range(self._count))
            yield
        finally:
            dismiss_helpers(self._board)
            wait([call for call in calls if not call.cancel()])  # or one could go on into the next call
