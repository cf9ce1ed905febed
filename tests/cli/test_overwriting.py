"""No command removes or replaces a file that hdsim did not write, and limits are checked before any work."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from hdsim_cli.main import app
from hdsim_evaluation.resuming import journal_in

RUN = "run --stack basic --vehicles 1 --duration 1"
STRESS = "stress --routes 1 --repeats 1 --traffic normal --vehicles 1 --duration 1 --workers 1"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hdsim(command, code=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def put(*names):
    for path in (Path("out", name) for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".parquet":
            pq.write_table(pa.table({"t": [1.0]}), path)
        else:
            path.write_text('{"format": 1, "mine": true}')


def contents():
    return {path.relative_to("out").as_posix(): path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((RUN, name) for name in ("report.html", "episode.json", "route.json", "events.jsonl", "lights.parquet")),
        *((STRESS, name) for name in ("report.html", "plan.json", "junit.xml", "campaign.json", "model-usage.sqlite")),
        (STRESS, "episodes/0000-route-0-normal/findings.json"),
        ("estimate --km 1 --routes 1 --workers 1", "journal/plan.json"),
        ("estimate --km 1 --routes 1 --workers 1", "crashes/00/episode.json"),
        ("study capacity --quick", "results.json"),
        ("bench start --quick", "results.json"),
        ("realism --quick", "report.html"),
        ("lab explore --quick", "runs.parquet"),
        ("lab monitor --quick", "monitor.npz"),
    ],
)
def test_a_users_file_in_the_way_is_refused_by_name(command, name):
    put(name)
    before = contents()
    for flag in ("", "--overwrite"):
        assert f"'{name}', which hdsim did not write" in hdsim(f"{command} --out out {flag}", 2).stderr
    assert contents() == before


def test_only_what_hdsim_wrote_is_removed():
    put("route.json", "styles.json", "episodes/mine/episode.json", "maps/town.xodr", ".2024-old.report.html")
    hdsim(f"{STRESS} --out out")
    put("episodes/0000-route-0-normal/notes.txt")
    Path("out/report.html").rename("report.html")
    put("report.html")
    before = contents()
    hdsim(f"{STRESS} --out out --overwrite", 2)
    assert contents() == before

    Path("report.html").replace("out/report.html")
    for name in ("route.json", "styles.json"):
        Path("out", name).rename(Path("out/episodes/mine", name))
    put("plan.json", "junit.xml")
    hdsim(f"{RUN} --out out --overwrite --no-record")
    assert {name for name, content in contents().items() if b'"mine"' not in content} == {"episode.json"}
    assert len(contents()) == 9


@pytest.mark.parametrize(
    ("command", "name", "key"),
    [
        ("estimate --km 1 --routes 1 --workers 1", "progress.json", "tallies"),
        ("bench start --quick", "unfinished.json", "asked"),
        ("study verdicts --quick", "encounters/0000/outcomes.json", "stacks"),
    ],
)
def test_what_release_0_2_left_unfinished_is_refused_and_kept(command, name, key):
    put(name)
    Path("out", name).write_text(f'{{"format": 1, "{key}": []}}')
    before = contents()
    assert "earlier release" in hdsim(f"{command} --out out", 2).stderr and contents() == before
    with journal_in(Path("out"), {}, overwrite=True):
        pass
    assert not contents()


def test_a_users_files_in_a_journal_are_kept():
    put("journal/diary.json", "journal/notes.txt")
    before = contents()
    for overwrite in (False, True):
        with journal_in(Path("out"), {}, overwrite) as journal:
            assert journal.once("seed-0", lambda: overwrite) == overwrite  # noqa: B023
    journal.discard()
    assert contents() == before


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("stress --routes 10000 --repeats 4", "makes 120,000 episodes"),
        ("stress --routes 10000 --repeats 1 --vehicles 100000", "--vehicles"),
        ("stress --routes 10000 --repeats 1 --traffic missing.json", "missing.json"),
        ("stress --routes 10000 --search random --budget 100001", "--budget"),
        ("stress --routes 10000 --search random --stack bsaic", "basic"),
        ("estimate --routes 10000 --vehicles 100000", "--vehicles"),
        ("run --routes 10000 --stack basic --vehicles 100000", "--vehicles"),
    ],
)
def test_what_is_over_a_limit_is_refused_before_routes_are_traced(command, cause, monkeypatch):
    monkeypatch.setattr("hdsim.routes.select.generate_routes", lambda *_: pytest.fail("routes were traced"))
    assert cause in hdsim(command, 2).stderr
