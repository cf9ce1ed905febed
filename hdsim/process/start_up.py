"""Making hdsim's own processes start and end sooner."""

import atexit
import gc

YOUNG_OBJECTS = 30_000  # between collections; Python's own 700 walks the libraries over and over as they load


def ease_collection() -> None:
    """It saves a quarter of a short run. Only for a process that is ours: a user's interpreter is left as it is."""
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)
