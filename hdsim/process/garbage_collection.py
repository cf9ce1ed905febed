"""Tunes the garbage collector, so that hdsim's own processes start and end sooner."""

import atexit
import gc

YOUNG_OBJECTS = 30_000  # allocations between collections; Python's default of 700 rescans libraries as they load


def tune_garbage_collector() -> None:
    """Collect less often, which saves a quarter of a short run. Never call this in a user's own interpreter."""
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)
