import json
from contextlib import nullcontext

import pytest
from typer.testing import CliRunner

from hdsim.errors import InputError
from hdsim_cli.bench import PARTS_HELP
from hdsim_cli.main import app
from hdsim_validation.bench import api, peers
from hdsim_validation.bench.timing import Timing
from hdsim_validation.runner import StudyResult, Target


def bench(out, *words):
    return CliRunner().invoke(app, ["bench", *words, "--out", str(out)])


@pytest.fixture
def ran(monkeypatch):
    """Stand-ins for the parts, which note that they ran. Only `start` misses its target."""
    names = []

    def stand_in(name):
        def run(options):
            names.append(name)
            (options.folder / "litter").touch()
            return StudyResult({"seed": options.seed}, [[["Part"], [name]]], [Target(name, "1", name != "start")])

        return run

    monkeypatch.setattr(api, "PARTS", {name: stand_in(name) for name in api.PARTS})
    return names


def test_the_help_names_every_part():
    assert all(name in PARTS_HELP for name in api.PARTS)


def test_without_a_part_the_usual_ones_run_and_a_missed_target_gives_exit_1(ran, tmp_path):
    result = bench(tmp_path, "--json", "--seed", "7")
    document = json.loads(result.stdout)
    assert ran == ["peers", "scale", "cores", "episode", "memory", "start"] and result.exit_code == 1
    assert document == json.loads((tmp_path / "results.json").read_text()) and document["scale"]["seed"] == 7
    assert [path.name for path in tmp_path.iterdir()] == ["results.json"]
    assert bench(tmp_path, "scale").exit_code == 2
    assert bench(tmp_path, "Scale", "scale", "--overwrite").exit_code == 0 and ran[6:] == ["scale"]


@pytest.mark.parametrize(("again", "repeated"), [((), []), (("--overwrite",), ["peers"])])
def test_a_stopped_run_goes_on_with_the_next_part(again, repeated, ran, tmp_path, monkeypatch):
    def stop(options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setitem(api.PARTS, "scale", stop)
        assert bench(tmp_path, "peers", "scale").exit_code == 130
    assert "unfinished study with --seed 0, not 1" in bench(tmp_path, "peers", "scale", "--seed", "1").output
    result = bench(tmp_path, "peers", "scale", *again)
    assert ran == ["peers", *repeated, "scale"] and "pass  peers: 1" in result.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["pears"], "Did you mean 'peers'?"),
        (["--map", "nowhere"], "'nowhere'"),
        (["--seed", "-1"], "--seed -1"),
        (["scale", "--stack", "mine.py:Mine"], "only with the part 'episode'"),
        (["episode", "--stack", "careful"], "'careful' is built in"),
        (["--stack", "nothing.py:Mine"], "nothing.py"),
    ],
)
def test_bad_input_gives_exit_2_before_any_work(words, message, ran, tmp_path):
    result = bench(tmp_path / "out", *words)
    assert result.exit_code == 2 and message in result.output and not ran


def test_a_missing_peer_is_skipped_and_one_that_cannot_read_the_map_takes_another(tmp_path, monkeypatch):
    def fussy(workload):
        if workload.map != "grid":
            raise InputError(f"It cannot read '{workload.map}'.")
        return Timing(1000, 1.0, 5.0, 150.0)

    ours = peers.HDSIM._replace(run=lambda workload: Timing(3000, 1.0, 5.0, 150.0))
    others = ours._replace(name="Fussy", run=fussy), ours._replace(name="Absent", modules=("no_such_module",))
    monkeypatch.setattr(peers, "HDSIM", ours)
    monkeypatch.setattr(peers, "PEERS", others)
    monkeypatch.setattr(peers, "FreshProcess", lambda cores: nullcontext(lambda function, workload: function(workload)))
    found = json.loads(bench(tmp_path, "peers", "--json").stdout)["peers"]
    assert [(row["name"], row["map"], row["ratio"]) for row in found["simulators"]] == [
        ("hdsim", "town", 1.0),
        ("Fussy", "grid", 3.0),
    ]
    skipped, moved = found["notes"]
    assert skipped.startswith("Skipped: Absent") and " install " in skipped and "\n" not in skipped
    assert moved == "Fussy runs on 'grid' instead. It cannot read 'town'."
