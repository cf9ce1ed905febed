import re

import numpy as np
import pytest

from hdsim.errors import InputError
from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim_sim.episode import check_settings
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from support import opendrive as od
from support.episodes import run_and_save
from support.scenes import LIGHT_CODE, crossroads


def run(folder, **options):
    settings = EpisodeSettings(**options)
    check_settings(settings)
    route = generate_routes(load_map(settings.map), 1, settings.seed)[0] if settings.stack else None
    run_and_save(EpisodeSpec(settings, route), folder)
    episode = SavedEpisode(folder)
    table = episode.trajectories()
    return episode, {name: table[name].to_numpy() for name in ("t", "id", "x", "y", "speed")}


def events_of(episode, kind):
    return [event for event in episode.events if event["kind"] == kind]


def assert_events_tell_who_came_and_went(episode, rows):
    came, went = ({event["actors"][0]: event["t"] for event in events_of(episode, kind)} for kind in ("enter", "leave"))
    for actor in np.unique(rows["id"]):
        times = rows["t"][rows["id"] == actor]
        assert times[0] == came.get(actor, 0.0)
        assert times[-1] == pytest.approx(went[actor] - 0.1 if actor in went else episode.summary["simulated_s"])


@pytest.mark.parametrize(("name", "vehicles"), [("highway", 60), ("roundabout", 16)])
def test_who_leaves_at_a_dead_end_is_replaced(name, vehicles, tmp_path):
    episode, rows = run(tmp_path, map=name, vehicles=vehicles, duration=150.0)
    counts = np.unique(rows["t"], return_counts=True)[1]
    assert counts.max() == vehicles and counts.min() >= vehicles - 2 and counts.mean() > 0.99 * vehicles
    assert len(events_of(episode, "enter")) > vehicles
    assert {event["reason"] for event in events_of(episode, "leave")} == {"dead_end"}
    assert not events_of(episode, "collision")
    assert_events_tell_who_came_and_went(episode, rows)


def test_left_hand_traffic_flows_through_lights(tmp_path):
    path = tmp_path / "left.xodr"
    path.write_text(crossroads(LIGHT_CODE, rule="LHT").opendrive)
    episode, rows = run(tmp_path, map=str(path), vehicles=12, duration=200.0)
    assert not events_of(episode, "collision") and len(events_of(episode, "leave")) > 24
    eastbound = [
        rows["y"][rows["id"] == event["actors"][0]][0] for event in events_of(episode, "enter") if event["x"] < -100
    ]
    assert eastbound and np.allclose(eastbound, od.WIDTH / 2)


@pytest.mark.parametrize("fleet", ["car", "urban", "bus"])
@pytest.mark.parametrize("stack", [None, "basic"])
@pytest.mark.parametrize("name", ["roundabout", "grid:2x2", "highway"])
def test_the_number_that_is_said_to_fit_does(name, stack, fleet, tmp_path):
    options = {"map": name, "stack": stack, "fleet": fleet, "duration": 8.0}
    with pytest.raises(InputError, match=f"'100000'.*{name}") as refusal:
        check_settings(EpisodeSettings(vehicles=100_000, **options))
    room = int(re.findall(r"\d+", str(refusal.value))[-1])
    with pytest.raises(InputError):
        check_settings(EpisodeSettings(vehicles=room + 1, **options))
    episode, rows = run(tmp_path, vehicles=room, **options)
    assert (rows["t"] == 0.0).sum() == room + bool(stack)
    assert not events_of(episode, "collision")


@pytest.mark.parametrize("sight", [100.0, 160.0])
def test_traffic_stays_around_the_stack_and_comes_and_goes_out_of_its_sight(sight, tmp_path):
    episode, rows = run(tmp_path, map="grid:5x5", stack="basic", vehicles=20, sensors={"range": sight})
    assert episode.summary["status"] == "completed"
    assert_events_tell_who_came_and_went(episode, rows)
    places = rows["x"] + 1j * rows["y"]
    from_stack = np.abs(places - places[rows["id"] == 0][np.rint(rows["t"] * 10).astype(int)])
    for kind, end in (("enter", 0), ("leave", -1)):
        assert min(from_stack[rows["id"] == event["actors"][0]][end] for event in events_of(episode, kind)) > sight
    late = (rows["t"] > rows["t"].max() / 2) & (rows["id"] > 0)
    assert (from_stack[late] < 100.0).mean() > 0.1
