"""Interrupting a process that may still be starting."""

import os
import signal
import sys
import time

import pytest

from hdsim.process.guard import Guarded
from hdsim.process.remote import ProcessDied, Remote

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it sends signals")


def test_an_interrupt_at_any_moment_of_the_start_ends_the_process_quietly(capfd):
    for delay in (0.0, 0.005, 0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12):
        remote = Remote(dict)
        time.sleep(delay)
        remote.interrupt(grace=60.0)
        while remote.alive:
            time.sleep(0.01)
        with pytest.raises(ProcessDied, match="exited with code 0"):
            remote.call("clear")
    assert capfd.readouterr().err == ""


def test_a_users_program_and_its_parent_can_still_be_interrupted():
    with Guarded(
        [sys.executable, "-c", "import signal; print(len(signal.pthread_sigmask(signal.SIG_BLOCK, [])))"]
    ) as process:
        assert process.stdout.read().strip() == b"0"
        process.wait()
        process.kill()
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])
