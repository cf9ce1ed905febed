"""A lock-free work queue, through which threads share out the slots of one world.

The leading thread runs the loop. For a stage whose actors do not depend on each other it posts batches of slots, and
every thread claims them one at a time. Batches are the same for any number of threads, and so are the results. The
leader does not wait for a helper to start, so one that has no core costs little.
"""

from hdsim.jit import Table, kernel, table
from hdsim.jit.intrinsics import atomic_add, atomic_claim, atomic_load, yield_thread

BATCH = 128  # slots; the drivers of one batch fit a core's own cache
LARGE_WORLD = 600  # slots, beyond which a world is too large for that cache
NONE_LEFT = -1

# Indices into `counters`: batch counts and the current stage. Each that helpers write has a cache line of its own.
_POSTED, _STAGE, _FIRST, _DISMISSED = range(4)
_CLAIMED, _FINISHED = 8, 16


def new_counters() -> Table:
    return table(24, "i8")


def call_helpers(counters: Table) -> None:
    counters[_DISMISSED] = 0


def dismiss_helpers(counters: Table) -> None:
    counters[_DISMISSED] = 1


@kernel
def batches_of(slots: int) -> int:
    return (slots + BATCH - 1) // BATCH


@kernel
def post(counters: Table, stage: int, slots: int) -> None:
    """Offer the batches of a stage. Every earlier batch must be finished."""
    counters[_STAGE], counters[_FIRST] = stage, counters[_POSTED]
    atomic_add(counters, _POSTED, batches_of(slots))


@kernel
def next_batch(counters: Table, leading: bool) -> tuple[int, int]:
    """Claim a batch: its stage and first slot. The leader waits for the stage's end, a helper for the next stage."""
    while True:
        claimed, posted = atomic_load(counters, _CLAIMED), atomic_load(counters, _POSTED)
        if claimed < posted:
            if atomic_claim(counters, _CLAIMED, claimed):
                return counters[_STAGE], (claimed - counters[_FIRST]) * BATCH
        elif atomic_load(counters, _FINISHED) == posted if leading else atomic_load(counters, _DISMISSED):
            return NONE_LEFT, 0
        else:
            yield_thread()


@kernel
def finish_batch(counters: Table) -> None:
    atomic_add(counters, _FINISHED, 1)
