"""From a campaign to a monitor, and back into a campaign."""

import io
import json
import shutil
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from hdsim.errors import InputError
from hdsim.roads.load import load_map
from hdsim_agents_lab.monitor.conformal import first_alarm
from hdsim_agents_lab.monitor.dataset import LabelledRun, recorded_runs, searched_runs, split_runs, usable_episodes
from hdsim_agents_lab.monitor.encoder import URGENCIES, WIDTH
from hdsim_agents_lab.monitor.inputs import FEATURES, OBSERVATIONS
from hdsim_agents_lab.monitor.model import Monitor, Network, load_monitor
from hdsim_agents_lab.monitor.study import monitor
from hdsim_evaluation import stress
from hdsim_evaluation.verdicts.cause import find_cause
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios import run
from hdsim_sim.replay import replay
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Alarm
from hdsim_viewer.page.clip import whole_clip
from support.episodes import run_and_save

STACKS = Path(__file__).with_name("coaster.py")
SEARCH = {"search": "random", "budget": 10, "routes": 2, "duration": 8, "workers": 1, "explain": "none"}
SEARCH |= {"stack": f"{STACKS}:Coaster", "stack_process": False, "sensor_position_noise": 0.1, "sensor_latency": 0.1}


def built_by_hand(folder, inputs, column, level):
    """One cell that forgets everything, and an alarm when that input passes that level."""
    width = WIDTH if inputs == OBSERVATIONS else 2
    weights = np.zeros((width, 4))
    weights[column, 2] = 1.0
    bias = np.array([30.0, -30.0, -level, 30.0])
    network = Network(np.zeros(width), np.ones(width), weights, bias, np.zeros((1, 4)), np.array([9.0, 0.0]))
    Monitor(network, 0.5, inputs).save(folder)
    return str(folder)


@pytest.fixture(scope="module")
def by_urgency(tmp_path_factory):
    return built_by_hand(tmp_path_factory.mktemp("monitor"), OBSERVATIONS, URGENCIES.index("on the route"), 0.75)


@pytest.fixture(scope="module")
def watched(tmp_path_factory, by_urgency):
    return stress(**SEARCH, monitor=by_urgency, out=tmp_path_factory.mktemp("watched"))


@pytest.fixture(scope="module")
def runs(watched):
    return list(recorded_runs(usable_episodes(str(watched.folder))))


@pytest.fixture(scope="module")
def handed(tmp_path_factory, watched):
    """The same episodes, with a handover."""
    episodes = []
    for row in watched.episodes:
        episode, folder = SavedEpisode(watched.folder / row["path"]), tmp_path_factory.mktemp("handed")
        settings = EpisodeSettings(**episode.summary["settings"] | {"hand_over": True})
        timeline = tuple(done for done in episode.timeline if not isinstance(done, Alarm))
        run_and_save(EpisodeSpec(settings, episode.route, timeline), folder)
        episodes.append(SavedEpisode(folder))
        episodes[-1].road_map = load_map("town")
    return episodes


def saved_scores(folder):
    return pq.read_table(folder / "curves.parquet", filters=[("curve", "=", "score")])["value"].to_numpy() / 100


def test_a_replay_gives_the_scores_and_alarms_of_the_live_episode(watched, runs, by_urgency):
    curves = load_monitor(by_urgency).network.scores([each.encodings for each in runs])
    for row, each, curve in zip(watched.episodes, runs, curves, strict=True):
        assert saved_scores(watched.folder / row["path"]) == pytest.approx(curve, abs=1e-9)
        alarm = first_alarm(curve, np.array([0.5]))
        if alarm != len(curve) - 1 or each.failed:  # else the episode was over
            assert row["alarm_t"] == (None if alarm is None else pytest.approx(each.tick_of(alarm) * each.dt))
    warned = sum(bool(row["failures"] and row["alarm_t"]) for row in watched.episodes)
    assert warned >= 2 and any(f"alarm came in {warned} of" in note for note in watched.document["notes"])


def test_no_step_is_known_at_or_after_the_impact(runs):
    assert {each.warning(len(each.encodings) - 1) for each in runs if each.failed} <= {0.1, 0.2}


def test_a_handover_does_what_the_study_says(watched, handed, runs):
    prevented = 0
    for before, after, each in zip(watched.episodes, (episode.summary for episode in handed), runs, strict=True):
        assert before["alarm_t"] == after["monitor"]["alarm_t"]
        assert (before["trace_hash"] == after["trace_hash"]) == (before["alarm_t"] is None)
        if before["alarm_t"] is not None:
            crashes = after["status"] == "collided"
            assert each.crashes_if_handed_over(round(before["alarm_t"] / 0.2) - 1) == crashes
            prevented += each.failed and not crashes
    assert prevented


def test_a_crash_after_a_handover_replays_and_is_judged_explained_and_drawn(handed):
    episode = next(each for each in handed if all(each.summary["monitor"].values()))
    alarm_t = episode.summary["monitor"]["alarm_t"]
    assert replay(episode.folder, start=alarm_t / 2)["identical"]
    [failure] = judge_collisions(episode)
    assert failure["verdict"] and find_cause(episode, failure)["kind"] in ("edits", "timing", "normal_traffic")
    clip = whole_clip(episode)
    score, level = next(chart for chart in clip.charts if chart.name == "Monitor").curves
    step = clip.times.index(alarm_t)
    assert score.values[step] > level.values[step] == 50.0 and np.isnan(score.values[step + 1])
    assert [mark.t for mark in clip.marks if mark.name == "handed over"] == [alarm_t]


def test_careful_itself_drives_after_a_handover_from_a_built_in_stack(tmp_path):
    at_once = built_by_hand(tmp_path, OBSERVATIONS, 0, -1.0)
    speeds = {}
    for name, flags in {"basic": {}, "careful": {"stack": "careful"}, "handed": {"monitor": at_once}}.items():
        flags = {"stack": "basic", "hand_over": name == "handed", "record": False} | flags
        speeds[name] = run(vehicles=0, duration=40, out=tmp_path / name, **flags).summary["mean_speed"]
    assert abs(speeds["handed"] - speeds["careful"]) < 0.1 * abs(speeds["basic"] - speeds["careful"])


def test_a_monitor_of_features_reads_their_means_and_needs_them(tmp_path):
    folder = built_by_hand(tmp_path, FEATURES, 0, 0.9)
    drive = partial(run, monitor=folder, vehicles=20, duration=3, out=tmp_path / "run", overwrite=True)
    result = drive(stack=f"{STACKS}:Coaster")
    nearness = np.array(pq.read_table(result.folder / "controls.parquet")["features"].to_pylist())[:, 0]
    expected = 1 / (1 + np.exp(-9 * np.tanh(np.tanh(nearness.reshape(-1, 2).mean(1) - 0.9))))
    assert saved_scores(result.folder) == pytest.approx(expected, abs=1e-6)
    for stack in ("basic", f"{STACKS}:Mute"):
        with pytest.raises(InputError, match=r"reads features\(\), and --stack .* gives none"):
            drive(stack=stack)


def test_the_study_on_a_campaign(watched, tmp_path, monkeypatch):
    training = pytest.importorskip("hdsim_agents_lab.monitor.training", reason="training needs the extra `lab`")
    monkeypatch.setattr("hdsim_agents_lab.monitor.evaluation.train", partial(training.train, updates=20))
    result = monitor(campaign=watched.folder, alpha=0.5, seeds=1, out=tmp_path)
    document = json.loads((tmp_path / "results.json").read_text())
    assert document["inputs"] == load_monitor(str(tmp_path)).inputs == FEATURES
    assert list(document["methods"]) == ["hide_and_seek", "as_published", "safe_lstm", "safe_mlp", "ttc"]
    [row] = pq.read_table(tmp_path / "runs.parquet", filters=[("method", "=", "hide_and_seek")]).to_pylist()
    accuracy = document["methods"]["hide_and_seek"]["balanced_accuracy"]
    assert accuracy["n"] == 1 and accuracy["mean"] == (row["detected"] + 1 - row["false_alarm_rate"]) / 2
    assert "routes seen in training" in result.report.read_text() and not (tmp_path / "journal").exists()


def test_hide_and_seek_finds_the_onset_from_one_label_a_run():
    training = pytest.importorskip("hdsim_agents_lab.monitor.training", reason="training needs the extra `lab`")
    random = np.random.default_rng(0)
    failed, successful = ([random.normal(0, 0.3, (20, 3)) for _ in range(60)] for _ in range(2))
    onsets = random.integers(2, 9, 60)
    for each, onset in zip(failed, onsets, strict=True):
        each[onset:, 1] += 2.0
    network, _ = training.train(training.DETECTORS["hide_and_seek"], failed[:40], successful[:40], 0, updates=60)
    level = np.array([max(curve.max() for curve in network.scores(successful[40:]))])
    alarms = [first_alarm(curve, level) for curve in network.scores(failed[40:])]
    assert np.median(alarms - onsets[40:]) == 0


def test_encounters_in_memory_can_be_played_back():
    found = list(searched_runs(EpisodeSettings(map="town", stack=f"{STACKS}:Coaster"), 2, 10))
    crashed = next(each for each in found if each.failed)
    assert len(crashed.encodings) == len(crashed.features) == (crashed.impact - 1) // 2
    assert crashed.crashes_if_handed_over(len(crashed.encodings) - 1)


def test_routes_are_split_whole():
    one = LabelledRun(("map", "0"), 0.1, None, None, None, None, None)
    many = [replace(one, route=("map", str(n % 8)), impact=9 if n < 8 else None) for n in range(80)]
    *parts, by_route = split_runs(many, 0.2, 0, "It")
    routes = [{each.route for each in part} for part in parts]
    assert by_route and [len(each) for each in routes] == [4, 2, 2] and len(set.union(*routes)) == 8
    assert not any(each.failed for each in parts[1])
    with pytest.raises(InputError, match="It gave 1 episodes with a collision and 72 without"):
        split_runs(many[7:], 0.2, 0, "It")


def npy(value):
    np.save(file := io.BytesIO(), value, allow_pickle=True)
    return file.getvalue()


@pytest.mark.parametrize(
    ("member", "content", "words"),
    [
        ("format", npy(2), "has format 2"),
        ("weights", npy(np.zeros((3, 4))), "'weights' should be"),
        ("bias", npy(np.full(4, np.nan)), "'bias' should be"),
        ("threshold", npy(np.nan), "threshold, nan"),
        ("inputs", npy({"pickled": 1}), "allow_pickle"),
        ("readout", b"text", "cannot be used"),
        ("mean", None, "mean"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_monitor_is_refused(by_urgency, tmp_path, member, content, words):
    with (
        zipfile.ZipFile(Path(by_urgency, "monitor.npz")) as good,
        zipfile.ZipFile(tmp_path / "monitor.npz", "w") as bad,
    ):
        for name in good.namelist():
            if data := content if name == f"{member}.npy" else good.read(name):
                bad.writestr(name, data)
    with pytest.raises(InputError, match=words):
        load_monitor(str(tmp_path))


def test_bad_flags(by_urgency, watched, tmp_path):
    shutil.copy(STACKS, tmp_path / "text.npz")
    for flags, words in [
        ({"monitor": by_urgency}, "needs --stack"),
        ({"stack": "basic", "hand_over": True}, "--hand-over needs --monitor"),
        ({"stack": "basic", "monitor": tmp_path}, "has no monitor.npz"),
        ({"stack": "basic", "monitor": tmp_path / "text.npz"}, "not a zip file"),
    ]:
        with pytest.raises(InputError, match=words):
            run(**flags, out=tmp_path / "out")
    pytest.importorskip("torch", reason="training needs the extra `lab`")
    (tmp_path / "campaign.json").write_text(json.dumps(watched.document | {"flags": {"hand_over": True}}))
    for flags, words in [
        ({"campaign": tmp_path}, "ran with --hand-over"),
        ({"campaign": watched.folder, "stack": "careful"}, "--stack 'careful' does not go with --campaign"),
        ({"alpha": 0.9}, "--alpha 0.9"),
        ({"other_map": "town"}, "--other-map 'town' is trained on"),
        ({"inputs": "features"}, r"--stack 'basic' has no features\(\)"),
    ]:
        with pytest.raises(InputError, match=words):
            monitor(**flags, out=tmp_path / "out")
