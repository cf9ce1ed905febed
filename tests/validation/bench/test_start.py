import os
from pathlib import Path

import pytest

from hdsim.errors import InputError
from hdsim_validation.bench import start
from hdsim_validation.runner import StudyOptions


def test_the_wait_ends_when_the_step_is_saved_and_only_one_launch_is_cold(tmp_path, monkeypatch):
    caches = []

    def launch(words, **variables):
        if words[0] == "run":
            caches.extend(variables.values())
            (summary := Path(words[-1], "episode.json")).touch()
            saved = (tmp_path / "launched").stat().st_mtime + (70.0 if variables else 1.5)
            os.utime(summary, (saved, saved))
        return start.Launch(0.2 if words == ["--help"] else 100.0, "Compiling the engine.\n" * bool(variables))

    monkeypatch.setattr(start, "launch", launch)
    assert [(target.measured, target.passed) for target in start.run(StudyOptions(folder=tmp_path)).targets] == [
        ("0.20 (0.20 to 0.20)", True),
        *[("1.50 (1.50 to 1.50)", True)] * 2,
        ("70.00", False),
        ("Compiling the engine.", True),
    ]
    assert caches == [str(tmp_path / "cache")]


def test_a_command_that_fails_is_not_timed():
    with pytest.raises(InputError, match="exited with code 2"):
        start.launch(["no-such-command"])
