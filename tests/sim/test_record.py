"""An episode's record is the same in memory as it is once saved and read back."""

import hashlib

import numpy as np
import pytest

from hdsim.errors import InputError
from hdsim.recording import parquet
from hdsim.recording.files import LIGHTS_FILE, TRAJECTORIES_FILE
from hdsim.roads.build.compiler import compile_map
from hdsim.routes.leaderboard import RouteRequest
from hdsim.routes.matching import match_route
from hdsim.routes.router import Router
from hdsim_evaluation.findings import make_findings
from hdsim_scenarios.loaders import load_scenario
from hdsim_sim.episode import simulate
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.replay import replay
from hdsim_sim.running import RunningEpisode
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_validation.studies.planners import Blind
from support.episodes import write_page_of
from support.opendrive import document, lane, road, section, signal, signals

TRAFFIC = EpisodeSpec(EpisodeSettings(vehicles=60, traffic="mixed", duration=60.0, seed=3))


def test_simulating_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parquet, "ROWS_IN_MEMORY", 1000)
    record = simulate(TRAFFIC, spool_in=tmp_path)
    assert len(record.trajectories()) > 30_000
    assert not list(tmp_path.iterdir())


def test_a_crash_is_judged_alike_in_memory_and_from_its_folder(tmp_path):
    scenario = load_scenario("lead-stopped")
    record = simulate(scenario.episode(scenario.settings({"stack": Blind})))
    findings = make_findings(record)
    assert [failure["verdict"] for failure in findings["failures"]] == ["at_fault"]
    record.save(tmp_path)
    saved = SavedEpisode(tmp_path)
    assert saved.findings == findings == make_findings(SavedEpisode(tmp_path))
    for name in ("summary", "settings", "events", "programs"):
        assert getattr(saved, name) == getattr(record, name), name
    assert list(saved.timeline) == list(record.timeline)
    assert np.array_equal(saved.commands["accel"], record.commands["accel"])
    assert saved.table(LIGHTS_FILE).equals(record.table(LIGHTS_FILE))


@pytest.mark.parametrize("rows_in_memory", [1000, 10**6])
def test_trajectories_are_the_same_whether_or_not_they_overflow(tmp_path, monkeypatch, rows_in_memory):
    monkeypatch.setattr(parquet, "ROWS_IN_MEMORY", rows_in_memory)
    record = simulate(TRAFFIC)
    part = record.trajectories(20.0, 40.0)
    record.save(tmp_path)
    assert len(part) and part.equals(SavedEpisode(tmp_path).trajectories(20.0, 40.0))
    assert record.table(TRAJECTORIES_FILE).equals(SavedEpisode(tmp_path).table(TRAJECTORIES_FILE))
    assert replay(tmp_path)["identical"]


def test_a_result_that_could_not_be_read_is_not_written(tmp_path):
    record = simulate(TRAFFIC.with_settings(duration=1.0))
    record.summary["status"] = "fine"
    with pytest.raises(ValueError, match="status"):
        record.save(tmp_path)
    assert not (tmp_path / "episode.json").exists()


def test_stepping_and_restoring_give_the_episode_that_simulate_does():
    with RunningEpisode(TRAFFIC) as episode:
        episode.play(200)
        checkpoint = episode.checkpoint()
        episode.play(350)
        episode.restore(checkpoint)
        while not episode.time_is_up:
            episode.intervene()
            episode.step()
        episode.simulation.finish()
        assert episode.simulation.trace_hash == simulate(TRAFFIC).summary["trace_hash"]


def test_a_backend_that_is_not_registered_is_refused_by_name():
    with pytest.raises(InputError, match=r"--backend 'karla' is not known.*carla"):
        settings_from_flags({"backend": "karla"})


def test_an_episode_opens_when_its_map_is_read_otherwise_than_it_was(tmp_path, monkeypatch):
    """It is recorded as by a reader that took the display for a light, and knew nothing of access."""
    closed = '<access sOffset="0" rule="allow" restriction="bus"/>'
    display = signals(signal(1, -1, 200, extra='dynamic="yes"'))
    text = document(road(1, 400, section(lane(-1), lane(-2, extra=closed)), extra=display))
    former = compile_map(text.replace(closed, "").replace('type="-1"', 'type="1000001"'), "street", "auto")
    former.opendrive, former.digest = text, hashlib.sha256(text.encode()).hexdigest()
    request = RouteRequest(tmp_path, "a", "", np.array([(10, -5.25, 0), (390, -5.25, 0)]), 0)
    route = match_route(Router(former.roads), request, "street")
    monkeypatch.setattr("hdsim_sim.running.load_map", lambda *_: former)
    monkeypatch.setattr("hdsim_sim.episode.load_map", lambda *_: former)
    simulate(EpisodeSpec(EpisodeSettings(stack="basic", vehicles=3, duration=2.0), route)).save(tmp_path)
    saved = SavedEpisode(tmp_path)
    assert len(saved.table(LIGHTS_FILE)) and not len(saved.lights(1.0))
    assert saved.route.points[:, 1] == pytest.approx(-1.75)
    write_page_of(tmp_path, tmp_path / "again.html")
