"""Each study runs from end to end with --quick. That sample is too small to judge by, so a target may be missed."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest
from typer.testing import CliRunner

from hdsim_cli.main import app
from hdsim_validation.studies.interfaces.carla_scripts import why_unavailable
from hdsim_validation.studies.registry import STUDIES
from support.data import data_file

REPOSITORY = Path(__file__).parents[3]


def own_flags(name):
    """Skips the test if what the study needs is missing. The library stands in for a language model."""
    if name in ("bridge", "carla-server") and (reason := why_unavailable(isolated=name == "carla-server")):
        pytest.skip(reason)
    if name == "learning" and not find_spec("highway_env"):
        pytest.skip("needs the extra 'bench'")
    if name == "scenic":
        pytest.importorskip("scenic")
        return ["--programs", "tests/scenarios/scenic_programs/dart_out.scenic"]
    if name == "boundary":
        return ["--alks", str(data_file("openscenario/alks"))]
    if name == "following":
        return ["--pairs", str(min(data_file("human").glob("ngsim*.csv")))]
    return ["--llm", "library"] if "llm" in STUDIES[name].flags else []


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_a_study_runs_and_saves_its_results(name, tmp_path, monkeypatch):
    monkeypatch.chdir(REPOSITORY)  # `starts` drives an example, and `scenic` a test's program
    words = ["study", name, *own_flags(name), "--quick", "--workers", "1", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert "Results:" in result.stdout, result.output
    document = json.loads((tmp_path / "results.json").read_text())
    assert document["study"] == name and result.exit_code == (0 if document["passed"] else 1)
    assert not (tmp_path / "journal").exists()
