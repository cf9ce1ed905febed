"""The real client drives the bridge against `hdsim carla serve`."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pytest import approx

from hdsim.roads.tables import LIGHT, YIELD_SIGN
from hdsim_sim.perceived import replay_perception
from hdsim_sim.replay import replay
from hdsim_sim.saved_episode import SavedEpisode
from support import carla_maps
from support.carla import run_client, serving
from support.opendrive import row as lane_row

CLIENTS = Path(__file__).parent / "clients"
WEAK = ("--engine-scale", 0.7, "--brake-scale", 0.7, "--drag-scale", 1.3, "--control-delay", 1)


@pytest.fixture(scope="module")
def server(folder):
    (folder / "Town12.xodr").write_text(carla_maps.street(900))
    (folder / "level.xodr").write_text(carla_maps.street(300))
    with serving("--map", folder) as running:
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


def test_a_storyboard_moves_its_entities_as_in_the_embedded_engine(found, folder):
    here, there = (SavedEpisode(folder / f"storyboard-{backend}") for backend in ("embedded", "carla"))
    assert here.summary["status"] == there.summary["status"] == "collided"
    assert there.summary["simulated_s"] == approx(here.summary["simulated_s"], abs=0.5)
    vans = [next(row for row in each.trajectories(4.5, 4.5).to_pylist() if row["id"] == 1) for each in (here, there)]
    assert (vans[1]["x"], vans[1]["y"]) == approx((vans[0]["x"], vans[0]["y"]), abs=0.5)
    assert replay(there.folder)["identical"]


def test_basic_scores_95_or_more_in_normal_traffic(found):
    assert found["score"] >= 95.0


def test_each_traits_measure_is_within_15_percent_of_the_embedded_one(found):
    assert len({row["trait"] for row in found["traits"]}) == 5
    for row in found["traits"]:
        assert row["carla"] == approx(row["embedded"], rel=0.15), row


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
    assert there["t"] == approx(here["t"], abs=0.3)
    assert there["closing_speed"] == approx(here["closing_speed"], abs=1.0)
    assert there["evidence"]["against_record"] and "against_record" not in here["evidence"]
    assert there["cause"]["kind"] == "active_edits" and "No cause is proven" in there["cause"]["text"]
    assert [edit["kind"] for edit in there["cause"]["edits"]] == [edit["kind"] for edit in here["cause"]["edits"]]


@pytest.fixture
def outcome(found, request):
    """What the program of differences.py found whose name the test's starts with."""
    result = found[request.node.name.split("_")[1]]
    assert isinstance(result, dict), result
    return result


def test_gear_is_engaged_at_every_spawn_and_then_left_to_the_gearbox(outcome):
    assert outcome == {"first": approx(2.8, abs=0.4), "later": approx(12.8, abs=0.5), "manual": False}


def test_spawns_clear_the_sidewalk_and_a_slope(outcome):
    assert outcome == {"left": 0, "heights": approx([3.1524, 9.0], abs=0.1)}


def test_falling_through_the_road_is_undone_or_reported(outcome):
    assert outcome["once"] == approx(0.0, abs=0.01) and "no ground under the vehicle at x=10, y=-2" in outcome["always"]


def test_hero_is_that_of_the_rules(outcome):
    assert outcome == {"1.0": "vehicle.lincoln.mkz_2017", "2.0": "vehicle.lincoln.mkz_2020"}


def test_kerb_is_no_collision_under_either_of_its_names(outcome):
    assert outcome == {"mine": [True, 0], "level": [True, 0]}


def test_junction_arm_without_an_actor_gives_way_also_in_the_saved_episode(outcome, folder):
    episode = SavedEpisode(folder / "lit")
    assert outcome["ids"] == episode.road_map.signal_ids == ["1", "2", "3"]
    assert [lane_row(episode.road_map, name)["control"] for name in ("42", "13")] == [YIELD_SIGN, LIGHT]
    assert episode.summary["carla"]["unmatched_lights"] == 0
    assert "signal 4." in " ".join(episode.summary["map"]["notes"])
    assert replay(folder / "lit")["identical"]


def test_junction_heads_of_one_signal_agree(outcome):
    assert outcome["heads"] == ["Yellow", "Yellow"]


def test_junction_red_is_expected_to_last_by_carlas_times(outcome):
    assert outcome["red_until"] == approx(45.0 - 0.9, abs=0.3)  # three turns of 15 s, from a reset before the landing


def test_conforming_excuses_only_the_lights_that_carla_never_makes(outcome):
    assert [passed for _, passed, _ in outcome["whole"]] == [True, True] and "none for 4" in outcome["whole"][0][2]
    assert outcome["short"][0][1] is False and outcome["short"][0][2].startswith("2 of 3, none for 2.")


def test_groupless_light_is_not_red_for_ever(outcome):
    assert outcome["signals"] == ["7"] and outcome["furthest"] > 80.0


def test_large_map_has_its_dormant_cars_moved_and_woken_in_gear(outcome):
    assert (outcome["distances"], outcome["dormant"]) == ([650.0, 650.0], [True, False])
    assert outcome["x"] == approx(721.0, abs=0.5) and outcome["theirs"] == approx(outcome["x"], abs=0.5)
    assert outcome["speed"] == approx(13.4, abs=0.5)
