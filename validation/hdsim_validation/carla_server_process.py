"""Runs the CARLA-compatible server in a subprocess, as a context manager."""

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hdsim.errors import InputError

STARTING_SECONDS = 600  # the first start compiles


class ServerProcess(NamedTuple):
    port: int
    process: "subprocess.Popen[str]"
    log_file: Path

    def log(self) -> str:
        """What the server has written to stderr."""
        return self.log_file.read_text(errors="replace")


@contextmanager
def running_server(*flags: object) -> Iterator[ServerProcess]:
    """`hdsim carla serve` with these flags, on a free port unless they give one."""
    main = "from hdsim_cli.main import main; main()"
    command = [sys.executable, "-c", main, "carla", "serve", "--json", "--port", "0", *map(str, flags)]
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as stderr:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True)
        watchdog = threading.Timer(STARTING_SECONDS, process.kill)
        try:
            watchdog.start()
            ready = process.stdout.readline() if process.stdout else ""
            watchdog.cancel()
            if not ready:
                raise InputError(f"The server did not start. {log.read_text(errors='replace').strip()}")
            yield ServerProcess(json.loads(ready)["port"], process, log)
        finally:
            watchdog.cancel()
            process.kill()
            process.communicate()
