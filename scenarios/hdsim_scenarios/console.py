"""Progress and notices, all on stderr."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from hdsim_scenarios.episode import warm_up

_PATIENCE = 4.0  # s


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def warm_up_aloud() -> None:
    """Load the kernels, and explain the wait if they have to be compiled."""
    notice = threading.Timer(_PATIENCE, say, ["Compiling the engine. This takes about a minute, the first time only."])
    notice.start()
    try:
        warm_up()
    finally:
        notice.cancel()


@contextmanager
def progress_bar(counter: str = "{task.completed:.0f}/{task.total:.0f}") -> Iterator[Progress]:
    """`counter` is a format for the task, shown beside the bar."""
    with Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        TextColumn(counter),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True, force_jupyter=False),
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        yield bar
