"""Files that an earlier release wrote. They are never made again: a later release must open them as they are.

How drivers behave may change, so nothing here needs a stored episode to replay identically.
"""

import csv
import json
import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from hdsim.errors import InputError
from hdsim_agents_lab.director.saved import SavedDirector
from hdsim_agents_lab.monitor.model import load_monitor
from hdsim_cli.main import app
from hdsim_drivers.llm.cache import ReplyCache
from hdsim_drivers.llm.interface import Message, Request
from hdsim_drivers.llm.ledger import Ledger, Usage
from hdsim_drivers.llm.model import LanguageModel
from hdsim_drivers.styles.style import read_style
from hdsim_evaluation.regression.compare import compare
from hdsim_scenarios.loaders import load_scenario, load_scenarios
from hdsim_sim.own_files import is_own
from hdsim_sim.results_folder import RECORDING_FILES
from hdsim_sim.saved_episode import SavedEpisode
from support.episodes import write_page_of
from support.formats import resume_campaign
from support.models import ScriptedClient

STORED = sorted(Path(__file__).parent.glob("format_*"))
EPISODES = ("episode", "traffic", "carla_episode")
BLIND = "--stack stack.py:Blind"


@pytest.fixture(autouse=True, params=STORED, ids=lambda folder: folder.name)
def in_a_copy(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__")))


def hdsim(command, *codes):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code in (codes or (0,)), result.output
    return result


def stored(path):
    return json.loads(Path(path).read_text())


def change(path, **values):
    Path(path).write_text(json.dumps(stored(path) | values))


def from_another_release(folder):
    change(f"{folder}/episode.json", versions={"hdsim": "0.0.1"})


def test_the_examples_are_complete_and_belong_to_no_machine():
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert set(RECORDING_FILES) <= {path.name for path in files}
    assert sum(path.stat().st_size for path in files) < 700_000
    assert not [path for path in files if re.search(rb"""["' ]/(home|tmp|work|Users|usr)/""", path.read_bytes())]
    documents = [stored(path) for path in files if path.suffix == ".json"]
    documents += map(json.loads, Path("traffic/replies.jsonl").read_text().splitlines())
    assert {type(document.get("format")) for document in documents} == {int}


def test_every_episode_opens_whole():
    folders = [path.parent for path in Path().rglob("episode.json")]
    assert len(folders) >= 7
    for episode in map(SavedEpisode, folders):
        summary, rows = episode.summary, episode.trajectories()
        entered = {done.actor for done in episode.timeline if hasattr(done, "body")}
        assert set(rows["id"].to_pylist()) == entered and max(rows["t"].to_pylist()) == summary["simulated_s"]
        assert sum(event["kind"] == "collision" for event in episode.events) == summary["collisions"]
        assert episode.settings.model_dump().items() >= {"seed": summary["seed"], "dt": 0.1}.items()
        assert set(episode.light_changes.signal.tolist()) == set(range(len(episode.road_map.signal_ids)))
        assert all(len(episode.table(path.name)) for path in episode.folder.glob("[cr]*.parquet"))
        if episode.route:
            assert episode.route.length == pytest.approx(summary["route"]["length"], abs=1.0)
            failures = episode.findings["failures"]
            assert len(failures) == (summary["status"] == "collided")


@pytest.mark.parametrize("folder", EPISODES)
def test_an_episode_is_reported_and_exported(folder):
    from_another_release(folder)
    write_page_of(Path(folder), Path("report.html"))
    assert "crossroads" in Path("report.html").read_text("utf-8")
    hdsim(f"export {folder} --out rows.csv")
    with Path("rows.csv").open() as file:
        assert [float(row["x"]) for row in csv.DictReader(file)] == SavedEpisode(folder).trajectories()["x"].to_pylist()
    if find_spec("scenariogeneration"):
        hdsim(f"export {folder} --out scene.xosc")
        actors = len(set(SavedEpisode(folder).trajectories()["id"].to_pylist()))
        assert len(ElementTree.parse("scene.xosc").findall("Entities/ScenarioObject")) == actors


def test_an_episode_is_animated(monkeypatch):
    monkeypatch.setattr("hdsim_viewer.export.animation.FRAME_SECONDS", 3.0)
    hdsim("export episode --out crash.gif")
    with Image.open("crash.gif") as animation:
        assert animation.n_frames >= 2


@pytest.mark.parametrize("folder", EPISODES)
def test_a_replay_says_what_is_the_case(folder):
    from_another_release(folder)
    result = hdsim(f"replay {folder} --json", 0, 1)
    answer = json.loads(result.stdout)
    assert answer["identical"] == (result.exit_code == 0) == (answer["first_differing_tick"] is None)
    assert answer["note"].startswith("It was recorded by hdsim 0.0.1, and this is hdsim ")
    change(f"{folder}/episode.json", trace_hash="0" * 16)
    assert re.search(r"differs.*\n.*by hdsim 0\.0\.1.*only within one version", hdsim(f"replay {folder}", 1).stdout)


def test_an_episode_outlives_a_new_numbering_of_lanes_and_lights():
    before = SavedEpisode("episode")
    route, lights, count = before.route, before.lights(1.0), len(before.road_map.lane_ids)
    from_another_release("episode")
    moved = {name: ((getattr(route, name) + 1) % count).tolist() for name in ("lanes", "point_lanes")}
    change("episode/route.json", **moved)
    timeline = stored("episode/timeline.json")["interventions"]
    change("episode/timeline.json", interventions=[each | {"way": [count]} for each in timeline])
    after = SavedEpisode("episode")
    assert after.route.lanes.tolist() == route.lanes.tolist()
    assert np.abs(after.route.points[[0, -1]] - route.points[[0, -1]]).max() < 0.1
    write_page_of(Path("episode"), Path("report.html"))
    assert re.search(r"timeline\.json.*recorded by hdsim 0\.0\.1", hdsim("replay episode", 2).stderr)
    after = SavedEpisode("episode")
    after.road_map = type("Reversed", (), {"signal_ids": before.road_map.signal_ids[::-1]})
    assert len(set(lights)) > 1 and after.lights(1.0).tolist() == lights[::-1].tolist()


def test_a_case_outlives_a_new_numbering_of_lanes():
    [before], [map_file] = load_scenarios(["cases"]), Path("cases").rglob("*.xodr")
    root = ElementTree.parse(map_file).getroot()
    root[:] = root[::-1]
    map_file.write_bytes(ElementTree.tostring(root))
    [after] = load_scenarios(["cases"])
    assert after.recording.route.lanes.tolist() != before.recording.route.lanes.tolist()
    assert after.digest == before.digest
    assert json.loads(hdsim(f"run {next(Path('cases').glob('*.yaml'))} {BLIND} --out ran --json").stdout)["collisions"]


def test_what_a_case_leaves_out_keeps_its_value():
    [case], [folder] = load_scenarios(["cases"]), Path("cases_campaign/episodes").iterdir()
    summary, settings = SavedEpisode(folder).summary, case.recording.spec.settings.model_dump()
    for name in ("ego", "sensors"):
        assert settings[name].items() >= summary["settings"][name].items()
    for name in ("dt", "seed", "rules", "weather", "signals", "wreck_seconds"):
        assert settings[name] == summary["settings"][name]
    assert case.recording.spec.programs["style.json"] == read_style(Path("style.json")).program
    staged = {type(done).__name__: done for done in case.recording.spec.timeline[::-1]}
    recorded = {type(done).__name__: done for done in SavedEpisode(folder).timeline[::-1]}
    assert staged["Drive"] == recorded["Drive"] and staged["Enter"].body == recorded["Enter"].body


def test_stored_cases_pair_with_a_stored_campaign_of_them():
    hdsim(f"stress cases {BLIND} --workers 1 --explain none --fail-on new --baseline cases_campaign --out again")
    compared = compare("cases_campaign", "again")
    assert compared["episodes"]["paired"] == len(compared["still_failing"]) == 1


def test_an_episode_is_shrunk():
    [case] = json.loads(hdsim("shrink episode --workers 1 --out shrunk --json").stdout)["cases"]
    assert [path.name for path in Path("cases").glob("*.yaml")] == [f"{case['type']}-{case['failure']}.yaml"]
    assert case["file"] is None or load_scenario(case["file"]).failure == case["failure"]


def test_an_unfinished_campaign_is_finished_only_by_the_release_that_began_it():
    before = stored("campaign/campaign.json")["episodes"]
    change("campaign/plan.json", inputs=stored("campaign/plan.json")["inputs"] | {"hdsim version": "0.0.1"})
    with pytest.raises(InputError, match="holds an unfinished campaign with"):
        resume_campaign()
    [after] = resume_campaign(whatever_its_plan=True).document["episodes"]
    assert after.items() >= before[0].items()


def test_campaigns_are_compared_and_scored_as_they_were():
    compared = json.loads(hdsim("compare campaign campaign --json").stdout)
    assert compared.items() >= stored("printed/compare.json").items()
    assert len(compare("search", "search")["still_failing"]) == sum(
        len(row["failures"]) for row in stored("search/campaign.json")["episodes"]
    )
    hdsim("export campaign --format leaderboard --out again.json")
    assert stored("again.json")["_checkpoint"] == stored("leaderboard.json")["_checkpoint"]
    assert json.loads(hdsim("score leaderboard.json --json").stdout).items() >= stored("printed/score.json").items()


def test_a_scenario_runs_with_its_style_and_a_monitor():
    summary = json.loads(hdsim(f"run scenario.yaml {BLIND} --monitor monitor --out ran --json").stdout)
    assert summary["status"] == "collided" and summary["monitor"]["impact_t"] == summary["simulated_s"]
    assert summary["scenario"]["values"] == stored("episode/episode.json")["scenario"]["values"]
    assert summary["programs"]["style.json"].items() >= stored("style.json")["program"].items()


def test_a_calibration_drives():
    hdsim("follow pairs.csv --traffic calibration.json --out followed.csv")
    assert len(Path("followed.csv").read_text().splitlines()) == len(Path("pairs.csv").read_text().splitlines())


def test_a_monitor_scores_as_it_did():
    network = load_monitor("monitor").network
    steps = np.sin(np.arange(3.0 * len(network.mean))).reshape(3, -1).round(2)
    assert network.scores([steps])[0] == pytest.approx(stored("monitor/expected.json")["scores"], abs=1e-6)


def test_a_director_writes_as_it_did():
    """Its words are known by their places in the vocabulary, so a change there shows here."""
    pytest.importorskip("transformers", reason="it needs the extra `lab`")
    from hdsim_agents_lab.director.env import DirectorEnv
    from hdsim_agents_lab.director.grammar import SceneText, Step, directions_for

    saved, expected = SavedDirector.at("director"), stored("director/expected.json")
    moment, text, names = expected["account"]
    account = SceneText(moment, text, tuple(names))
    scores = saved.load()[0].score([Step(account, each) for each in directions_for(account.names)[:4]])
    assert scores.log_probs.tolist() == pytest.approx(expected["log_probs"], abs=1e-3)
    assert DirectorEnv(saved.card.settings, saved.card.routes, saved.card.casts).tree(0)


def test_a_lab_folder_is_scored_again(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.draw", lambda *_: None)  # which would take most of the time
    again = json.loads(hdsim("lab uncertainty --rescore lab --out again --json").stdout)
    assert again["methods"]["gated"].items() >= stored("lab/results.json")["methods"]["gated"].items()


def test_a_cached_reply_and_the_count_of_calls_are_found():
    client = ScriptedClient(lambda prompt: "go")
    model = LanguageModel("scripted", client, Ledger(path=Path("model-usage.sqlite")), ReplyCache(Path("replies")))
    [reply] = model.ask([Request([Message("user", "The light is red. Answer go or wait.")], options=("go", "wait"))])
    assert (reply.value, reply.cached, client.prompts) == ("wait", True, [])
    assert model.ledger.total == Usage(calls=1, prompt_tokens=10, completion_tokens=2, cached=1)


def make_newer(path):
    """With a key that this release does not know, and without one that it needs."""
    if path.suffix == ".npz":
        np.savez(path, format=99)
    else:
        path.write_text('{"format": 99, "novelty": true}')


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("episode/episode.json", "replay episode"),
        ("episode/timeline.json", "replay episode"),
        ("episode/route.json", "replay episode"),
        ("episode/findings.json", "shrink episode --workers 1 --out new"),
        ("campaign/campaign.json", "compare campaign search"),
        ("search/plan.json", "stress --map crossroads.xodr --routes routes.xml --vehicles 1 --out search"),
        ("scenario.yaml", "run scenario.yaml --out new"),
        ("cases/*.yaml", "stress cases --out new"),
        ("style.json", "run --traffic style.json --out new"),
        ("director/director.json", "stress --map crossroads.xodr --search director --director director --out new"),
        ("monitor/monitor.npz", "run --map crossroads.xodr --vehicles 1 --stack basic --monitor monitor --out new"),
        ("lab/results.json", "lab uncertainty --rescore lab --out new"),
    ],
)
def test_a_newer_format_is_refused(name, command):
    make_newer(path := next(Path().glob(name)))
    if path.name == "plan.json":
        path.with_name("campaign.json").unlink()
    message = hdsim(command, 2).stderr
    assert f"{path.name}' has format 99, and this version of hdsim reads format 1. A newer hdsim wrote it" in message


def with_novelties(value, key=None):
    """A new key in every object, but for those whose keys are names."""
    if isinstance(value, list):
        return [with_novelties(each) for each in value]
    if not isinstance(value, dict):
        return value
    is_by_name = key in ("programs", "styles", "infractions", "stack_args", "stack_arg", "actors", "actor_ids")
    return {name: with_novelties(each, name) for name, each in value.items()} | ({} if is_by_name else {"novelty": 1})


def test_keys_that_a_later_release_adds_are_passed_over():
    def read():
        cards = [SavedDirector.at("director").card] if find_spec("torch") else []
        episodes = [(each.settings, each.timeline) for each in map(SavedEpisode, EPISODES)]
        replays = [hdsim(f"replay {folder} --json", 0, 1).stdout for folder in EPISODES]
        return cards, episodes, replays, compare("search", "search")["episodes"], read_style(Path("style.json"))

    before = read()
    for path in Path().rglob("*.json"):
        path.write_text(json.dumps(with_novelties(stored(path))))
    assert read() == before
    hdsim("export episode --out rows.csv")
    write_page_of(Path("episode"), Path("report.html"))
    said = hdsim("run --map crossroads.xodr --traffic style.json --vehicles 2 --duration 1 --out new").stderr
    assert all(f"'{key}novelty'" in said for key in ("", "program.", "program.baseline.0.", "misperceptions."))
    assert "has not used: " in hdsim("run scenario.yaml --duration 1 --no-record --out newer").stderr


@pytest.mark.parametrize(
    ("right", "wrong"), [("lapse_rate", "lapse_rte"), ("amount", "Amount"), ("program", "programme"), ("edits", "edit")]
)
def test_a_misspelt_key_of_a_style_is_refused(right, wrong):
    Path("style.json").write_text(Path("style.json").read_text().replace(f'"{right}":', f'"{wrong}":', 1))
    with pytest.raises(InputError, match=f"{wrong}', which is not known. Did you mean '{right}'"):
        read_style(Path("style.json"))


def test_results_are_known_as_hdsims_own_and_can_be_overwritten():
    folders = (*EPISODES, "campaign", "search", "lab", "director", "monitor", "estimate", "study")
    files = [path for folder in folders for path in Path(folder).rglob("*.*") if path.name != "expected.json"]
    assert [path for path in (*files, Path("model-usage.sqlite")) if not is_own(path)] == []
    for folder in ("search", "traffic"):
        hdsim(f"run --map crossroads.xodr --vehicles 1 --duration 1 --no-record --overwrite --out {folder}")
        assert [path.name for path in Path(folder).iterdir()] == ["episode.json"]


def test_a_pedestrian_with_a_style_walks_on_where_there_is_no_sidewalk():
    [case] = Path("cases").glob("*.yaml")
    walker = "  2: {kind: pedestrian, style: normal, pose: {x: -70, y: -9, speed: 1.2}}"
    case.write_text(case.read_text().replace("\nlights:", f"\n{walker}\nlights:"))
    assert "no sidewalks" in hdsim(f"run {case} --duration 5 --out new").stderr
    rows = [row for row in SavedEpisode("new").trajectories().to_pylist() if row["id"] == 2]
    assert (rows[-1]["x"], rows[-1]["y"]) == pytest.approx((-70 + 1.2 * rows[-1]["t"], -9), abs=0.01)
    hdsim("replay new")


def test_a_newer_reply_is_asked_for_again():
    make_newer(path := next(Path("replies").glob("*/*.json")))
    assert ReplyCache(Path("replies")).read(path.stem) is None
