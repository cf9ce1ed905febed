"""The node's end of a Ray worker: it runs a local worker there, in a copy of the user's files.

Ray's own process runs no episode. So a crash in one is told apart from the loss of the node, as it has to be: an
episode's crash is recorded, and a lost node is not.
"""

import fcntl
import os
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from hdsim.io.files import cache_folder
from hdsim.process.guard import describe_exit
from hdsim.process.remote import ProcessDied
from hdsim.secrets import keep_secrets
from hdsim_evaluation.executors.local import LocalWorker, WorkerProcess
from hdsim_evaluation.executors.staged_files import Manifest, StagedFiles, pickle_for_main_process, unpickled

# A machine that shuts down ends its processes one by one. A reply that tells of a killed process is held back for this
# many seconds, so that it is lost with the machine if that was the cause.
DYING_SECONDS = 3.0

_KILLED = [describe_exit(-number).encode() for number in (signal.SIGKILL, signal.SIGTERM)]
_FOLDER = "shipped"  # in the cache. It holds a root folder for each run, and beside it these marker files:
_IN_USE, _UNPACKING, _READY = ".in-use", ".unpacking", ".ready"


class Node:
    def __init__(self) -> None:
        self._worker: LocalWorker | None = None
        self._held = ExitStack()

    def set_up(self, manifest: Manifest, fetch: Callable[[], StagedFiles]) -> str:
        """Start the worker, and return the root folder. A node's first worker unpacks and compiles; the rest wait."""
        (folder := cache_folder().resolve() / _FOLDER).mkdir(parents=True, exist_ok=True, mode=0o700)
        self._root = root = str(folder / manifest.id)
        self._held.callback(_sweep, folder)
        with (folder / "lock").open("a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            fcntl.flock(self._held.enter_context(Path(root + _IN_USE).open("a+")), fcntl.LOCK_SH)  # noqa: SIM115
        _sweep(folder)
        self._worker = LocalWorker(partial(_NodeProcess, manifest, root))
        with Path(root + _UNPACKING).open("a+") as unpacking:
            fcntl.flock(unpacking, fcntl.LOCK_EX)
            if not Path(root + _READY).exists():
                fetch().unpack(root)
                self._worker.call(_warm_up)
                Path(root + _READY).touch()
        self._worker.start()
        return root

    def call(self, request: bytes) -> bytes:
        assert self._worker
        try:
            reply = self._worker.call(_answer, request, self._root)
        except ProcessDied as death:
            reply = pickle_for_main_process((death, str(death)), self._root)
        if any(words in reply for words in _KILLED):
            time.sleep(DYING_SECONDS)
        return reply

    def renew(self) -> None:
        assert self._worker
        self._worker.renew()

    def interrupt(self) -> None:
        if self._worker:
            self._worker.interrupt()

    def close(self) -> None:
        with self._held:
            if self._worker:
                self._worker.close()


class _NodeProcess(WorkerProcess):
    def __init__(self, manifest: Manifest, root: str) -> None:
        super().__init__()
        keep_secrets(manifest.secrets)
        os.chdir(root + manifest.working_folder)
        sys.path[:0] = [root + folder for folder in manifest.import_folders]


def _warm_up() -> None:
    from hdsim_sim.warm_up import warm_up_aloud  # only in the child: Ray's own process does not need it

    warm_up_aloud()


def _answer(request: bytes, root: str) -> bytes:
    """Run a pickled call. The reply is a result and no traceback, or an error and its traceback."""
    reply: tuple[Any, str]
    try:
        function, args = unpickled(request)
        reply = function(*args), ""
    except Exception as error:
        reply = error, traceback.format_exc()
    return pickle_for_main_process(reply, root)


def _sweep(folder: Path) -> None:
    """Remove the files of every run that has no worker left here, however it ended."""
    with (folder / "lock").open("a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for mark in folder.glob(f"*{_IN_USE}"):
            with mark.open("a+") as in_use, suppress(BlockingIOError):
                fcntl.flock(in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
                mark.with_suffix(_READY).unlink(missing_ok=True)
                shutil.rmtree(mark.with_suffix(""), ignore_errors=True)
                mark.with_suffix(_UNPACKING).unlink(missing_ok=True)
                mark.unlink()
