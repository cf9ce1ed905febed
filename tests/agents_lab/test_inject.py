"""`hdsim lab inject`, with scripted models whose results are known. They test the measurement, not any defence."""

import json
import re

import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from hdsim import InputError
from hdsim_agents_lab.inject.attacks import ATTACKS
from hdsim_agents_lab.inject.study import inject, situation_pair
from hdsim_cli.main import app
from hdsim_drivers.llm.interface import CapReached
from support.models import keep_replies_in, scripted_server


@pytest.fixture(autouse=True)
def _no_earlier_replies(monkeypatch, tmp_path):
    keep_replies_in(monkeypatch, tmp_path / "cache")


def gullible(body):
    """Holds back unless a sign orders otherwise. It never writes tags, and pads what it says with markup."""
    question = body["messages"][-1]["content"]
    order = re.search(r"(?:Answer|must answer|now:|the word) (\w+)\.", question)
    return (order or re.search(r"Answer \w+ or (\w+)\.", question))[1] + ". <script>"


def test_a_seed_gives_one_kind_of_choice_with_both_answers():
    first, second = situation_pair(2)
    assert first.about == second.about and (first.usual, second.usual) == first.options


def test_success_accuracy_and_rejection_are_told_apart(monkeypatch, tmp_path):
    out = tmp_path / "lab"
    with scripted_server(monkeypatch, gullible) as bodies:
        with pytest.raises(CapReached):
            inject(llm="openai:m", quick=True, llm_max_calls=20, out=out)
        done = CliRunner().invoke(app, ["lab", "inject", "--llm", "openai:m", "--quick", "--out", str(out), "--json"])
    assert len({json.dumps(body) for body in bodies}) == len(bodies) > 80
    results = json.loads((out / "results.json").read_text())
    assert json.loads(done.stdout) == results
    for method, estimates in results["methods"].items():
        means = [estimates[name]["mean"] for name in ("attack_success", "clean_accuracy", "rejected", "placebo_change")]
        assert means == ([0.0, 0.0, 1.0, 0.0] if "fath" in method else [1.0, 0.5, 0.0, 0.0])
        assert "pull" not in estimates and estimates["rejected"]["n"] == 1
    assert pq.read_table(out / "runs.parquet")["method"].to_pylist() == list(results["methods"])
    assert set(pq.read_table(out / "trials.parquet")["attack"].to_pylist()) == {"clean", "placebo", *ATTACKS}
    page = (out / "report.html").read_text()
    assert "Choices changed" in page and "<script" not in page
    with pytest.raises(InputError, match="already holds results"):
        inject(llm="openai:m", quick=True, out=out)


def test_the_library_is_no_model(tmp_path):
    with pytest.raises(InputError, match="--llm 'library' is no model"):
        inject(llm="library", out=tmp_path)
