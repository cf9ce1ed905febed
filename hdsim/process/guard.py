"""Process supervision: starts a program so that it leaves no process behind, however it or its parent ends.

This file is also the script of the guard: a small process between the two, in a session of its own. When the program
ends, or the pipe from the parent closes, as it does even on `kill -9`, the guard kills all that the program started.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

CANNOT_START = 126  # the exit code that a shell gives for a program that cannot be run

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


class Guarded(subprocess.Popen[bytes]):
    """A process with pipes for stdin and stdout. It does not get the terminal's Ctrl-C, which is ours to handle.

    With `deferring`, a SIGINT waits until the program calls `allow_interrupts`. A Python that gets one while it is
    starting prints a traceback.
    """

    def __init__(self, command: Sequence[str], stderr: int | None = None, deferring: bool = False) -> None:
        self._parent_pipe, passed = None, []
        if os.name == "posix":
            watched, held = os.pipe()
            self._parent_pipe, passed = os.fdopen(held, "wb", buffering=0), [watched]
            command = [sys.executable, "-I", "-S", __file__, str(watched), str(int(deferring)), *command]
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # for the guard to inherit
        pipe = subprocess.PIPE
        try:
            super().__init__(command, stdin=pipe, stdout=pipe, stderr=stderr, pass_fds=passed, start_new_session=True)
        finally:
            if os.name == "posix":
                os.close(watched)
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def kill(self) -> None:
        """Kill the program. Once `wait` has returned, its descendants are gone too."""
        if self._parent_pipe:
            self._parent_pipe.close()
        else:
            super().kill()


def allow_interrupts() -> None:
    if os.name == "posix":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    return f"was ended by signal {-code} ({signal.strsignal(-code)})"


def _guard(parent_pipe: int, deferring: bool, command: list[str]) -> int:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphans become our children, even those that left the process group
    try:
        program = subprocess.Popen(command, preexec_fn=lambda: _prepare(deferring))
    except OSError as error:
        print(f"Cannot start '{command[0]}': {error.strerror}.", file=sys.stderr)
        return CANNOT_START
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda caught, _: os.kill(program.pid, caught))
    allow_interrupts()
    for descriptor in (0, 1):  # so that each side notices when the other closes its end
        os.close(descriptor)

    def kill_program() -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(program.pid, signal.SIGKILL)

    def watch() -> None:
        os.read(parent_pipe, 1)
        kill_program()

    threading.Thread(target=watch, daemon=True).start()
    while (ended := os.wait())[0] != program.pid:
        pass
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    kill_program()
    _kill_orphans()
    return os.waitstatus_to_exitcode(ended[1])


def _prepare(deferring: bool) -> None:
    if not deferring:
        allow_interrupts()
    os.setsid()
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # in case the guard itself is killed


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _kill_orphans() -> None:
    """The children of a killed orphan become ours in turn, so this repeats until there are none."""
    while orphans := _children():
        for pid in orphans:
            with suppress(PermissionError):
                os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((stat / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.name))
    return found


def _end_as(code: int) -> None:
    """The guard ends as the program did, so that the parent can tell how."""
    if code < 0:
        import resource  # imported here because Windows lacks it

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    os._exit(code)


if __name__ == "__main__":
    _end_as(_guard(int(sys.argv[1]), sys.argv[2] == "1", sys.argv[3:]))
