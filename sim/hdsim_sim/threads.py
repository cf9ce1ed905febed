"""Calls the compiled loop, with helper threads in a large world."""

import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numba
import numpy as np

from hdsim.engine.neighbours import by_neighbourhood
from hdsim.engine.state import World
from hdsim.engine.work_queue import LARGE_WORLD, batches_of, call_helpers, dismiss_helpers
from hdsim.jit import unchecked
from hdsim_sim.loop import advance, new_thread_buffers

BATCHES_A_THREAD = 2  # with fewer, waiting for each other costs more than is gained
ORDER_SECONDS = 2.0  # s between sorts of the slots by neighbourhood


def useful_threads(most: int, capacity: int) -> int:
    if numba.config.BOUNDSCHECK:  # a helper that failed a check would be waited for for ever
        return 1
    return max(min(most, batches_of(capacity) // BATCHES_A_THREAD), 1)


class Threads:
    def __init__(self, world: World, most: int) -> None:
        self._world, self._count = world, useful_threads(most, len(world.actors))
        self.thread_buffers = new_thread_buffers(len(world.actors), self._count)
        self._advance: Callable[..., bool] = advance
        self._is_large, self._ordered_at = len(world.actors) > LARGE_WORLD, -np.inf
        if self._count > 1:
            self._pool = ThreadPoolExecutor(self._count - 1, "hdsim")
            weakref.finalize(self, self._pool.shutdown, False)

    def run(self, state: tuple[Any, ...], until: int, steps: bool) -> bool:
        """Call `loop.advance`. `state` holds its arguments before `thread`."""
        if self._is_large and abs(self._world.clock[0]["t"] - self._ordered_at) >= ORDER_SECONDS:
            self.reorder()
        asks = self._run_shared(state, until, steps) if self._count > 1 else self._advance(*state, 0, until, steps)
        if self._advance is advance:
            self._advance = unchecked(advance)
        return asks

    def reorder(self) -> None:
        """Sort the slots so that a batch holds neighbours, who share the cache. Needed if fewer slots are in use."""
        if self._is_large:
            used, order = int(self._world.clock[0]["slots_used"]), self.thread_buffers.order
            order[:used], order[used:] = by_neighbourhood(self._world.near, used), np.arange(used, len(order))
            self._ordered_at = self._world.clock[0]["t"]

    def _run_shared(self, state: tuple[Any, ...], until: int, steps: bool) -> bool:
        calls: list[Future[bool]] = []
        call_helpers(self.thread_buffers.counters)
        try:
            calls += (self._pool.submit(self._advance, *state, thread, 0, False) for thread in range(1, self._count))
            return self._advance(*state, 0, until, steps)
        finally:
            dismiss_helpers(self.thread_buffers.counters)
            wait([call for call in calls if not call.cancel()])  # or a helper could run on into the next call
