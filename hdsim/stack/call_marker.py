"""Records in shared memory which call of a stack a worker is in, so that its parent can blame a hang or a crash."""

import math
import mmap
import os
import struct
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

GRACE = 2.0  # s after a call's time is up, in which the worker may still stop it by itself

_LAYOUT = struct.Struct("ddq16s")  # when the call began, its timeout, the steps before it, and the method
_own: mmap.mmap | None = None  # if this process is a worker


class StackCall(NamedTuple):
    method: str
    steps: int  # that the stack had answered since its reset
    timeout: float  # s
    began: float  # on the monotonic clock, which processes share

    @property
    def deadline(self) -> float:
        return self.began + self.timeout + GRACE


class CallMarker:
    """The parent's side. The worker passes `path` to `attach`."""

    def __init__(self) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="hdsim-call-")
        with os.fdopen(descriptor, "r+b", buffering=0) as file:
            file.write(bytes(_LAYOUT.size))
            self._memory = mmap.mmap(descriptor, _LAYOUT.size)

    def call(self) -> StackCall | None:
        """The call that is under way, or in which the worker died."""
        while (content := self._memory[:]) != self._memory[:]:  # it was being written
            pass
        began, timeout, steps, method = _LAYOUT.unpack(content)
        return StackCall(name.decode(), steps, timeout, began) if (name := method.rstrip(b"\0")) else None

    def deadline(self) -> float:
        return call.deadline if (call := self.call()) else math.inf

    def close(self) -> None:
        self._memory.close()
        Path(self.path).unlink(missing_ok=True)


def attach(path: str) -> None:
    global _own
    with Path(path).open("r+b") as file:
        _own = mmap.mmap(file.fileno(), _LAYOUT.size)
    with suppress(PermissionError):  # as on Windows, where the parent removes it
        Path(path).unlink()


@contextmanager
def marked(method: str, steps: int, timeout: float) -> Iterator[None]:
    if _own is None:
        yield
        return
    _own[:] = _LAYOUT.pack(time.monotonic(), timeout, steps, method.encode())
    try:
        yield
    finally:
        _own[:] = _LAYOUT.pack(math.inf, 0.0, 0, b"")
