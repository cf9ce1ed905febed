"""A short, seeded run of the fuzzer. HDSIM_FUZZ=50 tries fifty times as many inputs, and HDSIM_FUZZ_SEED others."""

import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")

TESTS = Path(__file__).parents[1]


def run(*arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTS), os.environ.get("PYTHONPATH", "")])}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


def test_every_input_is_taken_or_refused_by_name(tmp_path):
    flags = ["--times", os.environ.get("HDSIM_FUZZ", "1"), "--seed", os.environ.get("HDSIM_FUZZ_SEED", "0")]
    done = run("-m", "fuzz.harness", *flags, "--progress", str(progress := tmp_path / "input"))
    results = {each["reader"]: each for each in map(json.loads, done.stdout.splitlines())}
    assert {name: each["kinds"] for name, each in results.items() if each["kinds"]} == {}
    assert done.returncode == 0, f"at {progress.exists() and progress.read_text()}:\n{done.stderr}"
    assert len(results) >= 14
    for name, each in results.items():
        assert each["inputs"] < 60 or (each.get("taken") and each.get("refused")), f"{name} tries only one side"


def test_the_harness_catches_errors_hangs_and_greed():
    program = """if True:
        import json, os, pathlib
        from fuzz import harness

        def hang():
            while True:
                pass

        faults = [hang, lambda: bytearray(2 * harness.MEMORY), lambda: {}["key"]]
        harness.SECONDS = 0.3
        attempt = lambda random: random is None or faults.pop()()
        print(json.dumps(harness.fuzz("faulty", attempt, range(3), 0, pathlib.Path(os.devnull))))
    """
    kinds = json.loads(run("-c", program).stdout)["kinds"]
    assert [kind.split()[0] for kind in kinds] == ["KeyError", "MemoryError", "OutOfTime"]


def test_an_input_depends_on_its_seed_alone():
    from fuzz.mutations import damaged

    sound = (TESTS / "formats" / "format_1" / "crossroads.xodr").read_bytes()
    first, again, other = (damaged(Random(seed), sound, ".xodr") for seed in ("a", "a", "b"))
    assert first == again and len({first, other, sound}) == 3
