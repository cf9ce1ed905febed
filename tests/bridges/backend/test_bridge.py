"""The real client drives the bridge against `hdsim carla serve`."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from hdsim_sim.perceived import replay_perception
from hdsim_sim.replay import replay
from hdsim_sim.saved_episode import SavedEpisode
from support.carla import run_client, serving

CLIENTS = Path(__file__).parent / "clients"
WEAK = ("--engine-scale", 0.7, "--brake-scale", 0.7, "--drag-scale", 1.3, "--control-delay", 1)


@pytest.fixture(scope="module")
def server():
    with serving("--map", "roundabout") as running:
        yield running


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("carla")


@pytest.fixture(scope="module")
def found(server, folder):
    with serving("--map", "town", *WEAK) as weak:
        return run_client(CLIENTS / "episodes.py", weak.port, server.port, folder, timeout=600)


def test_drivers_take_over_another_clients_cars_stop_for_its_hero_and_outlive_a_reload(server):
    for mode in ("inside", "apart"):
        result = run_client(CLIENTS / "owner.py", server.port, mode, timeout=400)
        for world in result["seen"]:
            assert world["fastest"] > 4.0 and world["speed"] == 0.0 and 1.0 < world["gap"] < 5.0 and world["own"] == 2
        assert (result["counts"]["worlds"], result["counts"]["adopted"], result["counts"]["collisions"]) == (2, 2, 0)
        assert result["left"] == {"hdsim": 0, "background": 1, "hero": 1}
        assert mode == "apart" or result["counts"]["late"] == result["counts"]["missed"] == 0


def test_every_case_of_the_check_passes_even_with_weak_and_late_vehicles(found):
    assert len(found["check"]) == 13
    assert [case for case in found["check"] if not case[1]] == []


def test_basic_scores_95_or_more_in_normal_traffic(found):
    assert found["score"] >= 95.0


def test_each_traits_measure_is_within_15_percent_of_the_embedded_one(found):
    assert len({row["trait"] for row in found["traits"]}) == 5
    for row in found["traits"]:
        assert row["carla"] == pytest.approx(row["embedded"], rel=0.15), row


def test_an_episode_replays_from_its_readings_without_a_server(found, folder):
    for name in ("route", "meddled", "struck-carla"):
        assert replay(folder / name, start=1.5)["identical"]
    [seen] = replay_perception(SavedEpisode(folder / "struck-carla"), [(1, range(80))])
    assert seen.eyes_off[-1] and not seen.eyes_off[0]


def test_a_changed_reading_shows_in_the_replay(found, folder):
    path = folder / "blind-carla" / "readings.parquet"
    readings = pq.read_table(path)
    x = readings["x"].to_numpy() + (readings["tick"].to_numpy() == 7)
    pq.write_table(readings.set_column(readings.column_names.index("x"), "x", [x]), path)
    assert replay(folder / "blind-carla")["first_differing_tick"] == 7


def test_other_programs_actors_come_and_go_as_events(found, folder):
    events = [json.loads(line) for line in (folder / "meddled" / "events.jsonl").read_text().splitlines()]
    reasons = [(event["kind"], event["reason"]) for event in events if 1.0 <= event["t"] <= 1.3]
    assert reasons == [("leave", "vanished"), ("enter", "replacement"), ("enter", "stranger")]


@pytest.mark.parametrize(("name", "verdict"), [("blind", "at_fault"), ("struck", "unavoidable")])
def test_a_failure_of_the_embedded_engine_recurs_and_is_judged_alike_but_marked(found, name, verdict):
    [here], [there] = found[f"{name}-embedded"], found[f"{name}-carla"]
    assert (there["type"], there["verdict"]) == (here["type"], here["verdict"]) and here["verdict"] == verdict
    assert there["t"] == pytest.approx(here["t"], abs=0.3)
    assert there["closing_speed"] == pytest.approx(here["closing_speed"], abs=1.0)
    assert there["evidence"]["against_record"] and "against_record" not in here["evidence"]
    assert there["cause"]["kind"] == "active_edits" and "No cause is proven" in there["cause"]["text"]
    assert [edit["kind"] for edit in there["cause"]["edits"]] == [edit["kind"] for edit in here["cause"]["edits"]]
