"""Rounds in the engine, the two studies at their smallest, and the radio in ordinary traffic.

The scripted model tests only what reaches it.
"""

import json
import math
import re
from functools import lru_cache

import numpy as np
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from hdsim import InputError
from hdsim_agents_lab.common import results
from hdsim_agents_lab.common.options import read_options
from hdsim_agents_lab.peers import study
from hdsim_agents_lab.peers.experiment import simulate_round
from hdsim_agents_lab.peers.study import ExploreOptions, explore
from hdsim_agents_lab.uncertainty.study import uncertainty
from hdsim_agents_lab.v2v import fleet_setup
from hdsim_agents_lab.v2v.radio.answers import ByRule
from hdsim_agents_lab.v2v.task.campaigns import recorded, write_campaigns
from hdsim_agents_lab.v2v.task.fleet import RoundSpec
from hdsim_agents_lab.v2v.task.layouts import TASKS
from hdsim_agents_lab.v2v.task.rounds import Round
from hdsim_agents_lab.v2v.task.scene import TaskDriver
from hdsim_agents_lab.v2v.task.survey import survey
from hdsim_cli.main import app
from hdsim_drivers.llm.interface import CapReached
from hdsim_evaluation.regression.compare import compare
from hdsim_sim.episode import check_settings
from hdsim_sim.replay import replay
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_viewer.page.clip import whole_clip
from support.episodes import run_and_save
from support.models import keep_replies_in, scripted_server

SMALL = {"agents": 3, "task": "junction", "replays": 0}
METHODS = """
from hdsim_agents_lab.peers.selector import Selector
from hdsim_agents_lab.v2v.radio.answers import Prompts
from hdsim_agents_lab.uncertainty.estimators import Estimator

class LastId(Selector):
    def pick(self, offer):
        return max(offer.peers)

class Backwards(Estimator):
    def score(self, trajectory):
        return -trajectory.gated

class Terse(Prompts):
    system = "Be terse."

class Idle(Selector):
    pass
"""


@lru_cache
def sites(task):
    return survey("town", {task: TASKS[task]()}, 2)


@pytest.fixture(autouse=True)
def _one_survey(monkeypatch):
    monkeypatch.setattr(fleet_setup, "survey", lambda map_name, tasks, peers: sites(*tasks))


@pytest.fixture
def no_figures(monkeypatch):
    """Writing them is most of a small study's time."""
    monkeypatch.setattr(results.Plot, "save", lambda *_: dict.fromkeys(("title", "caption", "pdf", "image"), ""))


@pytest.fixture
def methods(tmp_path):
    (tmp_path / "own_methods.py").write_text(METHODS)
    return f"{tmp_path / 'own_methods.py'}:"


def round_with(task, due, style="normal", seed=0):
    """Driver 1 chooses. Peer 2 has the best view and that style, and peer 3 the worst view."""
    site = sites(task)[task][2]
    peers = (TaskDriver(2, style, 1.5), site.posts[0]), (TaskDriver(3, "normal"), site.posts[-1])
    return Round(RoundSpec(site, due, 0.45, seed, TaskDriver(1, "normal"), peers))


@pytest.mark.parametrize("task", TASKS)
def test_only_a_peer_with_a_view_knows_what_is_coming(task):
    window = sites(task)[task][2].place.layout.question.window
    coming, clear = round_with(task, 0.7 * window), round_with(task, 2.0 * window)
    reports = coming.reports()
    assert math.isinf(reports[1].due) and reports[2].due == pytest.approx(0.7 * window, abs=1.0)
    assert coming.is_unsafe() and coming.outcome((), True).met_traffic and not coming.outcome((), False).collided
    assert not clear.is_unsafe() and clear.outcome((), True) == (False, False)


def test_a_peer_errs_by_what_its_style_does_to_its_scene():
    due = {
        style: [round_with("junction", 3.0, style, seed).reports()[2].due for seed in range(8)]
        for style in ("normal", "aggressive", "drunk")
    }
    assert np.array(due["normal"]) == pytest.approx(3.3, abs=0.4)  # the stack eases off beside the trucks
    assert min(due["aggressive"]) > 4.0
    assert 0 < sum(map(math.isinf, due["drunk"])) < 8


def test_the_choice_of_peer_decides_a_collision_which_the_harness_judges(tmp_path):
    played, answerer = round_with("junction", 3.0), ByRule()
    data = simulate_round(played, 0, answerer)
    goes = {peer: data.after_asking(peer, answerer).goes for peer in (2, 3)}
    assert goes == {2: False, 3: True} and data.expected[2] == 1.0 and data.expected[3] == 0.0
    assert data.outcomes[True].collided
    assert simulate_round(played, 0, answerer, liar=2).after_asking(2, answerer).goes

    sources = {f"asks_{peer}": [recorded("round 0", played, (), went, [peer])] for peer, went in goes.items()}
    waited, crashed = write_campaigns(tmp_path, sources, "hdsim lab explore")
    assert (waited["verdicts"], crashed["verdicts"]) == ([], ["avoidable"])
    [broke] = compare(tmp_path / waited["path"], tmp_path / crashed["path"])["broke"]
    assert broke["type"] == "crossing_paths" and broke["b"]["failure"]["other"] == 1
    assert replay(tmp_path / crashed["path"] / broke["b"]["path"])["identical"]


def test_explore_writes_a_lab_folder_with_a_selector_of_ones_own(tmp_path, methods):
    config = tmp_path / "study.yaml"
    config.write_text(f"agents: 3\ntask: junction\nreplays: 0\nother-map: town\nseeds: 9\nmethod: {methods}LastId\n")
    command = ["lab", "explore", "--config", config, "--seeds", 1, "--rounds", 4, "--out", tmp_path / "lab", "--json"]
    document = json.loads(CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).stdout)
    rows = pq.read_table(tmp_path / "lab" / "decisions.parquet").to_pylist()
    own = [row for row in rows if (row["part"], row["method"]) == ("main", "last_id")]
    assert [row["peer"] for row in own] == [3, 3, 2] * 8
    regret = document["methods"]["last_id"]["regret"]
    assert (regret["mean"], regret["n"]) == (pytest.approx(100 * np.mean([row["regret"] for row in own])), 1)
    assert document["methods"]["oracle"]["regret"]["mean"] == 0.0 < document["methods"]["alone"]["regret"]["mean"]
    assert {row["part"] for row in rows} == {"main", "sweep", "transfer", "turns_drunk", "lies"}
    assert len(list((tmp_path / "lab" / "figures").glob("*.pdf"))) == 6 and not (tmp_path / "lab" / "journal").exists()


def test_a_study_resumes_and_gives_a_model_peers_words_only_through_fath(monkeypatch, tmp_path, methods, no_figures):
    def reply(body):
        question = body["messages"][-1]["content"]
        return "Billie" if "Whom do you ask" in question else "wait" if "A vehicle is due" in question else "go"

    keep_replies_in(monkeypatch, tmp_path / "cache")
    flags = SMALL | {"llm": "openai:m", "seeds": 2, "rounds": 1, "method": f"{methods}Terse", "out": tmp_path / "lab"}
    with scripted_server(monkeypatch, reply) as bodies:
        explore(**flags | {"seeds": 1, "out": tmp_path / "first"})
        with pytest.raises(CapReached):
            explore(**flags, llm_max_calls=0)  # the first seed is all in the cache
        with pytest.raises(InputError, match="unfinished study with --rounds 1, not 2"):
            explore(**flags | {"rounds": 2})
        kept = tmp_path / "lab" / "journal" / "0-decisions.parquet"
        pq.write_table(pq.read_table(kept).drop_columns("task"), kept)  # to tell it from one that is played again
        result = explore(**flags)
    tasks = {(row["seed"], row["task"]) for row in pq.read_table(result.folder / "decisions.parquet").to_pylist()}
    assert tasks == {(0, None), (1, "junction")}
    assert result.document["methods"]["in_context"]["regret"]["n"] == 2
    calls = pq.read_table(result.folder / "calls.parquet").to_pylist()
    heard = [call for call in calls if call["outside"] != "{}"]
    assert heard and all(call["error"] and "Be terse." in call["prompt"] for call in heard)  # it writes no tags
    assert not any("Go now." in call["prompt"] or "Wait there." in call["prompt"] for call in calls)
    told = [body["messages"][-1]["content"] for body in bodies if "Go now." in body["messages"][-1]["content"]]
    assert told and all(re.search(r"[0-9a-f]{16}", each.partition("Go now.")[0]) for each in told)


def test_a_study_that_was_stopped_while_overwriting_resumes_unless_a_method_has_changed(
    monkeypatch, tmp_path, methods, no_figures
):
    flags = SMALL | {"two_peers": True, "seeds": 2, "rounds": 1, "method": f"{methods}LastId", "out": tmp_path / "lab"}
    whole, played, play = explore(**flags).document, [], study.play_two_peers

    def stopped_once(*arguments):
        played.append(arguments[-2])
        if len(played) == 2:
            raise KeyboardInterrupt
        return play(*arguments)

    monkeypatch.setattr(study, "play_two_peers", stopped_once)
    with pytest.raises(KeyboardInterrupt):
        explore(**flags, overwrite=True)
    (tmp_path / "own_methods.py").write_text(METHODS + "# edited")
    with pytest.raises(InputError, match="unfinished study with another version of a file"):
        explore(**flags)
    (tmp_path / "own_methods.py").write_text(METHODS)
    assert explore(**flags).document == whole and played == [0, 1, 1]


def test_two_peers_counts_the_runs_that_lock_on(tmp_path, no_figures):
    methods = explore(**SMALL, two_peers=True, seeds=1, rounds=20, out=tmp_path).document["methods"]
    assert (methods["fixed"]["locked"]["mean"], methods["random"]["locked"]["mean"]) == (1.0, 0.0)


def test_saved_episodes_can_be_scored_by_a_new_estimator(request, tmp_path, methods):
    first = uncertainty(**SMALL, seeds=1, rounds=5, out=tmp_path / "first")
    assert len(list((first.folder / "figures").glob("*.pdf"))) == 4
    episodes = pq.read_table(first.folder / "episodes.parquet").to_pylist()
    assert {len(row["asked"]) for row in episodes if row["policy"] == "never"} == {0}
    assert min(len(row["asked"]) for row in episodes if row["policy"] == "always") == 1
    request.getfixturevalue("no_figures")
    again = uncertainty(rescore=first.folder, method=f"{methods}Backwards", out=tmp_path / "again").document["methods"]
    assert again["gated"] == first.document["methods"]["gated"]
    assert again["backwards"]["auroc"]["mean"] == pytest.approx(1.0 - again["gated"]["auroc"]["mean"])
    pq.write_table(pq.read_table(turns := first.folder / "turns.parquet").drop_columns("danger"), turns)
    with pytest.raises(InputError, match=r"turns\.parquet has no column 'danger'"):
        uncertainty(rescore=first.folder, out=tmp_path / "damaged")


def test_a_models_answers_and_stated_confidence_make_the_trajectory(monkeypatch, tmp_path, no_figures):
    def reply(body):
        return "fairly sure" if "How sure are you" in body["messages"][-1]["content"] else "go"

    keep_replies_in(monkeypatch, tmp_path / "cache")
    with scripted_server(monkeypatch, reply):
        result = uncertainty(**SMALL, llm="openai:m", quick=True, out=tmp_path / "lab")
    episodes = pq.read_table(result.folder / "episodes.parquet").to_pylist()
    # It writes no tags, so with a peer's message its reply is rejected.
    assert {(bool(row["asked"]), row["went"], row["confidence"]) for row in episodes} == {
        (False, True, 0.75),
        (True, False, 0.5),
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"agents": 2}, "--agents 2: should be greater than or equal to 3"),
        ({"task": "overtaking"}, "--task 'overtaking' is not known.*overtake"),
        ({"method": "mace"}, "--method 'mace': should be path"),
        ({"method": "{}Backwards"}, "should be a subclass of hdsim_agents_lab.peers.selector.Selector"),
        ({"method": "{}Idle"}, "it lacks pick"),
        ({"method": "{}Terse"}, "with --llm"),
        ({"method": "nowhere.py:A"}, "--method 'nowhere.py:A' cannot be imported"),
    ],
)
def test_bad_settings_are_refused_before_any_work(flags, message, methods, tmp_path):
    with pytest.raises(InputError, match=message):
        explore(**{k: v.format(methods) if k == "method" else v for k, v in flags.items()}, out=tmp_path / "lab")
    assert not (tmp_path / "lab").exists()


def test_a_file_of_settings_is_read_as_people_save_it(tmp_path):
    path = tmp_path / "study.yaml"
    path.write_text("Seeds: 3\r\nTwo-Peers: True\r\ntask: [turn]\r\n", encoding="utf-16")
    assert read_options(ExploreOptions, path, {"seed": None}) == ExploreOptions(seeds=3, two_peers=True, task=["turn"])
    path.write_text("seeds: 3\nround: 4\n")
    with pytest.raises(InputError, match=r"line 2, round: is not a setting.*rounds"):
        read_options(ExploreOptions, path, {})


def test_a_map_without_a_blind_spot_is_refused():
    with pytest.raises(InputError, match="'highway' has no place for the tasks junction"):
        survey("highway", {"junction": TASKS["junction"]()}, 2)


TRAFFIC = EpisodeSettings(vehicles=40, traffic="aggressive+drunk", fleet="urban", duration=45.0, seed=1)


def test_tracking_changes_nothing_and_shows_in_the_replay(tmp_path):
    plain = run_and_save(EpisodeSpec(TRAFFIC.model_copy(update={"record": False})), tmp_path / "plain")
    tracked = run_and_save(EpisodeSpec(TRAFFIC.model_copy(update={"uncertainty": "all"})), tmp_path / "tracked")
    assert tracked["trace_hash"] == plain["trace_hash"]
    [curve] = next(
        chart for chart in whole_clip(SavedEpisode(tmp_path / "tracked")).charts if chart.name == "Uncertainty"
    ).curves
    assert np.nanmin(curve.values) >= 0.0 and np.nanmax(curve.values) > 0.5


def test_drivers_act_on_a_warning_by_radio_and_the_episode_replays(tmp_path):
    run_and_save(EpisodeSpec(TRAFFIC.model_copy(update={"peers": "mace"})), tmp_path)
    choices = [event for event in SavedEpisode(tmp_path).events if event["kind"] == "choice"]
    warned = [event["notes"] for event in choices if (event["usual"], event["chosen"]) == ("go", "wait")]
    assert warned and all("A vehicle is due" in notes["heard"] and notes["asked"] in notes["of"] for notes in warned)
    assert replay(tmp_path)["identical"]


@pytest.mark.parametrize(
    ("update", "message"),
    [
        ({"peers": "mase"}, "--peers 'mase' is not known.*mace"),
        ({"peers": "oracle"}, "only in `hdsim lab explore`"),
        ({"peers": "in_context"}, "needs a model"),
        ({"uncertainty": "some"}, "--uncertainty 'some': should be all"),
    ],
)
def test_bad_flags_of_an_episode_are_refused(update, message):
    with pytest.raises(InputError, match=message):
        check_settings(TRAFFIC.model_copy(update=update))
