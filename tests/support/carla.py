"""`hdsim carla serve` and the real client, each in a process of its own: a wrong byte kills the client's."""

import json
import os
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest

from hdsim_validation.carla_server_process import running_server

TESTS = Path(__file__).parents[1]


def serving(*flags):
    """A context that yields `.port`, `.process`, and `.log()`, which gives what the server has written to stderr."""
    if find_spec("msgpack") is None:
        pytest.skip("the carla extra is not installed")
    return running_server(*flags)


def run_client(script_or_path, port, *args, timeout=60):
    """Run Python source or a file with the arguments `port, *args`, and return its last line of output, as JSON."""
    if find_spec("carla") is None:
        pytest.skip("the carla extra is not installed")
    is_file = isinstance(script_or_path, Path) or script_or_path.endswith(".py")
    program = [str(script_or_path)] if is_file else ["-c", textwrap.dedent(script_or_path)]
    command = [sys.executable, *program, str(port), *map(str, args)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(TESTS), os.getenv("PYTHONPATH")]))}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == 0, f"the client ended with {done.returncode}:\n{done.stdout}{done.stderr}"
    return json.loads(done.stdout.splitlines()[-1])
