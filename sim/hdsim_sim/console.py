"""Progress bars and notices, on stderr."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _terminal() -> AbstractContextManager[TextIO | None]:
    """A handle on the terminal that stays unredirected while a stack is being called, or None without one."""
    encoding = sys.stderr.encoding
    if sys.stderr is not sys.__stderr__ or not os.isatty(2):
        return nullcontext()
    return os.fdopen(os.dup(2), "w", encoding=encoding)


@contextmanager
def progress_bar(counter: str = "{task.completed:.0f}/{task.total:.0f}") -> Iterator[Progress]:
    """A progress bar on stderr. `counter` is a format for the task, shown beside the bar."""
    with (
        _terminal() as terminal,
        Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TextColumn(counter),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            console=Console(file=terminal, stderr=True, force_jupyter=False),
            refresh_per_second=4,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar,
    ):
        yield bar
