"""A campaign is not resumed with another stack."""

import sys
from pathlib import Path

import pytest

from hdsim import InputError
from hdsim.stack.source_digests import stack_digests
from hdsim_evaluation import stress

PROJECT = {
    "pilot/__init__.py": "",
    "pilot/drive.py": """
import importlib, json, os, sys
import numpy
from hdsim import Control
from . import gains
sys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", "lib"))

class Stack:
    def __init__(self, **files):
        pass
    def step(self, obs):
        from late import part
        return Control(importlib.import_module("by_" + "name").ACCEL)
""",
    "pilot/gains.py": "import importlib\nimportlib.import_module('tables.curves')",
    "tables/curves.py": "",
    "lib/late/__init__.py": "",
    "lib/late/part.py": "",
    "by_name.py": "ACCEL = 1.0",
    "unused.py": "",
    "main.py": "import pilot.drive",
    "start.sh": '#!/bin/sh\nexec python "$(dirname "$0")/main.py"',
    "gains.yaml": "",
    "run.log": "",
}
MODULES = {name for name in PROJECT if "/" in name}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in PROJECT.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path("start.sh").chmod(0o755)


@pytest.mark.parametrize(
    ("spec", "args", "others"),
    [
        ("pilot.drive:Stack", {}, ()),
        ("pilot/drive.py:Stack", {"files": {"config": "gains.yaml", "log": "run.log"}}, ["gains.yaml"]),
        ("exec:no-such-python main.py --config=gains.yaml run.log", {}, ["main.py", "gains.yaml"]),
        ("exec:no-such-python -m pilot.drive", {}, ()),
        ("exec:no-such-shell -c 'python3.0 main.py > unused.py'", {}, ["main.py"]),
        ("exec:./start.sh", {}, ["start.sh", "main.py"]),
    ],
)
def test_the_files_of_a_stack_are_found_without_running_it(spec, args, others):
    assert stack_digests(spec, args).keys() == {*MODULES, *others}


def test_an_installed_stack_counts_but_not_what_else_is_installed(monkeypatch):
    (installed := Path("env/site-packages").absolute()).mkdir(parents=True)
    (installed / "shipped.py").write_text("import its_library")
    (installed / "its_library.py").write_text("")
    monkeypatch.setattr(sys, "path", [*sys.path, str(installed)])
    assert list(stack_digests("shipped:Stack", {})) == ["env/site-packages/shipped.py"]


FLAGS = {"stack": "pilot.drive:Stack", "routes": 1, "repeats": 2, "traffic": "normal", "vehicles": 0, "duration": 1}
FLAGS |= {"workers": 1, "out": "out"}


def test_a_resume_is_refused_after_an_edit_to_any_module_of_the_stack():
    whole = stress(**FLAGS)
    Path("out/campaign.json").unlink()
    for name in ("pilot/drive.py", "lib/late/part.py", "by_name.py"):
        Path(name).write_text(PROJECT[name] + "\nEDITED = True")
        with pytest.raises(InputError, match=f"another stack file: '{name}' has changed"):
            stress(**FLAGS)
        Path(name).write_text(PROJECT[name])
    Path("unused.py").write_text("EDITED = True")
    assert stress(**FLAGS).document == whole.document


def test_an_edit_during_a_campaign_stops_it_before_two_stacks_are_mixed():
    edit = "open('pilot/gains.py', 'a').write('\\nEDITED = True'); os._exit(1)"
    Path("lib/late/part.py").write_text(f"import os, pilot.gains\nif not hasattr(pilot.gains, 'EDITED'): {edit}")
    with pytest.raises(InputError, match=r"'pilot/gains\.py' was changed while the campaign ran"):
        stress(**FLAGS)
    assert len(list(Path("out/episodes").iterdir())) == 1
