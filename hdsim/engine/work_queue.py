"""Threads that share out the slots of one world.

The leading thread runs the loop. For a stage whose actors do not depend on each other it posts batches of slots, and
every thread claims them one at a time. Batches are the same for any number of threads, and so are the results. The
leader does not wait for a helper to start, so one that has no core costs little.
"""

from hdsim.jit import Table, kernel, table
from hdsim.jit.intrinsics import add_shared, claim_shared, give_way, read_shared

BATCH = 128  # slots; the drivers of one batch fit a core's own cache
LARGE_WORLD = 600  # slots, beyond which a world is too large for that cache
NONE_LEFT = -1

# Counts of batches since the start, and what describes the present stage. Those that helpers write are a line apart.
_POSTED, _STAGE, _FIRST, _DISMISSED = range(4)
_CLAIMED, _FINISHED = 8, 16


def new_board() -> Table:
    return table(24, "i8")


def call_helpers(board: Table) -> None:
    board[_DISMISSED] = 0


def dismiss_helpers(board: Table) -> None:
    board[_DISMISSED] = 1


@kernel
def batches_of(slots: int) -> int:
    return (slots + BATCH - 1) // BATCH


@kernel
def post(board: Table, stage: int, slots: int) -> None:
    """Every earlier batch is finished."""
    board[_STAGE], board[_FIRST] = stage, board[_POSTED]
    add_shared(board, _POSTED, batches_of(slots))


@kernel
def next_batch(board: Table, leading: bool) -> tuple[int, int]:
    """A stage and a first slot. Without one, the leader waits for the stage's end, and a helper for the next stage."""
    while True:
        claimed, posted = read_shared(board, _CLAIMED), read_shared(board, _POSTED)
        if claimed < posted:
            if claim_shared(board, _CLAIMED, claimed):
                return board[_STAGE], (claimed - board[_FIRST]) * BATCH
        elif read_shared(board, _FINISHED) == posted if leading else read_shared(board, _DISMISSED):
            return NONE_LEFT, 0
        else:
            give_way()


@kernel
def finish_batch(board: Table) -> None:
    add_shared(board, _FINISHED, 1)
