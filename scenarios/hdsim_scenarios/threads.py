"""The threads that help the compiled loop with a large world. `hdsim.engine.team` has how they share the work."""

import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from hdsim.engine.team import batches_of, call_helpers, dismiss_helpers
from hdsim.jit import Table

BATCHES_A_THREAD = 2  # with fewer, waiting for each other costs more than is gained


def useful_threads(most: int, capacity: int) -> int:
    return max(min(most, batches_of(capacity) // BATCHES_A_THREAD), 1)


class Helpers:
    def __init__(self, board: Table, count: int) -> None:
        self._board, self._count, self._pool = board, count, ThreadPoolExecutor(count, "hdsim")
        weakref.finalize(self, self._pool.shutdown, False)

    @contextmanager
    def helping(self, advance: Callable[..., bool], arguments: tuple[Any, ...]) -> Iterator[None]:
        call_helpers(self._board)
        try:
            calls = [self._pool.submit(advance, *arguments, thread + 1, 0, False) for thread in range(self._count)]
            yield
        finally:
            dismiss_helpers(self._board)
        for call in calls:
            call.result()
