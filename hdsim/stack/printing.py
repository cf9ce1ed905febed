"""Keeps a stack's prints off stdout, which is for hdsim's own results."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

_LIBC = ctypes.CDLL(None) if os.name == "posix" else None


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Covers native code and child processes as well as `print`."""
    _flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _flush()
        os.dup2(saved, 1)
        os.close(saved)


def _flush() -> None:
    if sys.__stdout__:
        sys.__stdout__.flush()
    if _LIBC:
        _LIBC.fflush(None)
