"""A request-and-reply channel of lines to a user's program, with a limit on every wait and on every line."""

import os
import select
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, cast

from hdsim.io.plain_text import plain_parts
from hdsim.process.guard import Guarded, describe_exit
from hdsim.secrets import secret_texts
from hdsim.stack.errors import StackError, StackTimeout

MAX_LINE = 16 * 2**20  # bytes
TAIL = 4000  # characters of stderr that are kept
DRAIN_SECONDS = 1.0  # s that a faulty program has to finish what it is writing to stderr

_CHUNK = 2**16


class Channel:
    """Runs a program, and passes its stderr on to ours as plain text. After any fault the program has been ended."""

    def __init__(self, command: Sequence[str]) -> None:
        self._process = Guarded(command, stderr=subprocess.PIPE)
        self._in, self._out, self._err = (
            cast(IO[bytes], pipe) for pipe in (self._process.stdin, self._process.stdout, self._process.stderr)
        )
        os.set_blocking(self._in.fileno(), False)
        self._unread, self._tail = bytearray(), ""
        self._listener = threading.Thread(target=self._listen, args=(secret_texts(),), daemon=True)
        self._listener.start()

    @property
    def idle(self) -> bool:
        """Whether the program is running, and has written nothing unasked."""
        return not (self._out.closed or self._unread.strip() or self._ready(0.0, writing=False))

    def forget_stderr(self) -> None:
        self._tail = ""

    def ask(self, line: bytes, timeout: float, during: str) -> bytes:
        """Send a line, and return the next one that is not blank."""
        try:
            return self._exchange(memoryview(line), time.monotonic() + timeout, during)
        except TimeoutError:
            self.close(0.0)
            raise StackTimeout(
                self._with_stderr(f"gave no answer within {timeout:g} s during {during}. Does it flush each line?")
            ) from None
        except (EOFError, BrokenPipeError):
            ended = self.close(DRAIN_SECONDS)
            how = describe_exit(self._process.returncode) if ended else "closed its stdin or stdout"
            raise StackError(self._with_stderr(f"{how} during {during}.")) from None
        except KeyboardInterrupt:
            self.close(0.0)  # the answer is still to come, and would be taken for that of the next question
            raise

    def fault(self, what: str) -> StackError:
        """End the program, and return the error to raise. `what` follows the words "The stack's program"."""
        self.close(DRAIN_SECONDS)
        return StackError(self._with_stderr(what))

    def close(self, grace: float, last_line: bytes = b"") -> bool:
        """Close the program's input, and kill it after `grace` seconds. Returns whether it ended by itself."""
        with suppress(OSError, ValueError):
            os.write(self._in.fileno(), last_line)
        self._in.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
            return self._process.returncode is not None
        finally:
            self._process.kill()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(10.0)
            self._out.close()
            self._listener.join(DRAIN_SECONDS)

    def _exchange(self, unsent: memoryview, deadline: float, during: str) -> bytes:
        searched = 0
        while True:
            while not unsent and (end := self._unread.find(b"\n", searched)) >= 0:
                line, searched = bytes(self._unread[:end]), 0
                del self._unread[: end + 1]
                if line.strip():
                    return line
            searched = 0 if unsent else len(self._unread)
            if len(self._unread) > MAX_LINE:
                raise self.fault(f"wrote over {MAX_LINE // 2**20} MB without ending its answer during {during}.")
            if (left := deadline - time.monotonic()) <= 0.0:
                raise TimeoutError
            ready = self._ready(min(left, 3600.0), writing=bool(unsent))
            if self._out.fileno() in ready:
                if not (chunk := os.read(self._out.fileno(), _CHUNK)):
                    raise EOFError
                self._unread += chunk
            elif ready:
                with suppress(BlockingIOError):
                    unsent = unsent[os.write(self._in.fileno(), unsent) :]

    def _ready(self, seconds: float, writing: bool) -> list[int]:
        poll = select.poll()
        poll.register(self._out, select.POLLIN)
        if writing:
            poll.register(self._in, select.POLLOUT)
        return [descriptor for descriptor, _ in poll.poll(1000.0 * seconds)]

    def _listen(self, secrets: list[str]) -> None:
        with self._err:
            for part in filter(None, plain_parts(self._err.fileno(), secrets)):
                self._tail = (self._tail + part)[-TAIL:]
                with suppress(OSError):
                    os.write(2, part.encode())

    def _with_stderr(self, what: str) -> str:
        tail = self._tail.strip()
        return f"The stack's program {what}" + (f"\nThe end of its stderr:\n{tail}" if tail else "")
