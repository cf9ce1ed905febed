"""Remote procedure calls on an object in a child process, by pickle over pipes.

The process is a fresh interpreter. It is never forked, since numba has threads, and unlike the processes of
`multiprocessing` it does not import the caller's script, so scripts need no `__main__` guard and notebooks work.
"""

import atexit
import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, cast

from hdsim.process.garbage_collection import tune_garbage_collector
from hdsim.process.guard import Guarded, allow_interrupts, describe_exit
from hdsim.secrets import keep_secrets, kept_secrets

_START = "import sys; sys.path[:] = sys.argv[1:]; from hdsim.process.remote import serve; serve()"
_WATCH_PERIOD = 0.1  # s


class ProcessDied(Exception):
    """The process ended in the middle of a call. The message says how."""


class ProcessTimeout(ProcessDied):
    """A call took too long, and the process was killed."""


class RemoteTraceback(Exception):
    """The cause attached to an exception that was raised in the other process."""


class Remote:
    """Calls the methods of `factory()` in a new process. That process knows our secrets, and dies when we do.

    It prints to `stderr`, or else to ours. It is killed if the monotonic clock passes what `deadline` returns.
    """

    def __init__(
        self, factory: Callable[[], object], deadline: Callable[[], float] = lambda: math.inf, stderr: int | None = None
    ) -> None:
        self._process = Guarded([sys.executable, "-c", _START, *map(str, sys.path)], stderr, deferring=True)
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        self._deadline, self._other_deadline = math.inf, deadline
        self._timed_out = False
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()
        atexit.register(self.close)
        with suppress(OSError):  # the first call reports a process that did not start
            _send(self._requests, (factory, kept_secrets()))

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, method: str, *args: Any, timeout: float = math.inf) -> Any:
        """Return what the method returns, or raise what it raises. `timeout` is in seconds."""
        self._deadline = time.monotonic() + timeout
        try:
            _send(self._requests, (method, args))
            result, trace = pickle.load(self._replies)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.close()
            if self._timed_out:
                raise ProcessTimeout(f"gave no answer within {timeout:g} s") from None
            raise ProcessDied(describe_exit(self._process.returncode)) from None
        except BaseException:
            self.interrupt()  # the reply is still to come, and would be taken for that of the next call
            self.close()
            raise
        finally:
            self._deadline = math.inf
        if trace:
            raise result from RemoteTraceback(trace)
        return result

    def interrupt(self, grace: float = 3.0) -> None:
        """End the process as Ctrl-C would, and kill it after `grace` seconds. Any thread may call this."""
        self._process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
        threading.Thread(target=self._kill_after, args=(grace,), daemon=True).start()

    def close(self, grace: float = 3.0) -> None:
        """Let the process end, and kill it after `grace` seconds."""
        atexit.unregister(self.close)
        with suppress(OSError):
            self._requests.close()
        self._kill_after(grace)
        self._watcher.join()
        self._replies.close()

    def _kill_after(self, grace: float) -> None:
        self._watcher.join(grace)
        self._process.kill()

    def _watch(self) -> None:
        while self.alive:
            if time.monotonic() > min(self._deadline, self._other_deadline()):
                self._timed_out = True
                self._process.kill()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_WATCH_PERIOD)


def serve() -> None:
    """The child's main loop, which answers the calls of a `Remote`."""
    tune_garbage_collector()
    del sys.argv[1:]
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    serving = True

    def interrupt(*_: object) -> None:
        nonlocal serving
        if serving:  # only once, and never during the clean-up at exit
            serving = False
            raise KeyboardInterrupt

    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        try:
            signal.signal(signal.SIGINT, interrupt)
            allow_interrupts()
            factory, secrets = pickle.load(requests)
            keep_secrets(secrets)
            target = factory()
            while True:
                _send(replies, _answer(target, *pickle.load(requests)))
        finally:
            serving = False


def _answer(target: object, method: str, args: tuple[Any, ...]) -> tuple[Any, str]:
    try:
        return getattr(target, method)(*args), ""
    except Exception as error:
        return error, traceback.format_exc()


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()
