"""Sends what a stack prints to stderr as plain text, and keeps it off stdout, which is for hdsim's own results."""

import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import IO, cast

from hdsim.io import plain_text
from hdsim.secrets import secret_texts

DRAIN_SECONDS = 2.0  # s to wait for the last output, which a process that the stack left behind may hold up

_LIBC = ctypes.CDLL(None) if os.name == "posix" else None


class OutputRelay:
    """A process that filters output. A thread would neither outlive a crash nor run while native code has the GIL."""

    def __init__(self) -> None:
        command = [sys.executable, "-I", "-S", plain_text.__file__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2, start_new_session=True)
        self._pipe = cast(IO[bytes], self._process.stdin)
        self._pipe.write(json.dumps(secret_texts()).encode() + b"\n")
        self._pipe.flush()
        self.descriptor = self._pipe.fileno()

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """Redirect this process's stdout and stderr, for native code and child processes as well as `print`."""
        _flush()
        saved = {number: os.dup(number) for number in (1, 2)}
        try:
            for number in saved:
                os.dup2(self.descriptor, number)
            with redirect_stdout(sys.stderr):
                yield
        finally:
            _flush()
            for number, copy in saved.items():
                os.dup2(copy, number)
                os.close(copy)

    def close(self) -> None:
        self._pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(DRAIN_SECONDS)


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream:
            stream.flush()
    if _LIBC:
        _LIBC.fflush(None)
