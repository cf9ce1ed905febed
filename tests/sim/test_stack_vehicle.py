import numpy as np
import pytest
from pytest import approx

from hdsim.roads.load import load_map
from hdsim.roads.tables import GREEN, RED
from hdsim.routes.generate import generate_routes
from hdsim.stack.control import Control
from hdsim_sim.replay import replay
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.user_stack import close_stack
from support.episodes import run_and_save
from support.scenes import LIGHT_CODE, LINE, OBSTACLE, Scene, blind, controlled, east, route_east, straight


@pytest.mark.parametrize("dt", [0.05, 0.1])
@pytest.mark.parametrize("delay", [0.0, 0.3, 1.0])
def test_a_command_reaches_the_actuators_after_the_delay(delay, dt):
    def stack(frame):
        return Control(accel=1.0, steer=0.02) if frame["t"] > 0.99 else Control()

    scene = Scene(straight(), route_east(straight()), stack, ego={"delay": delay}, dt=dt).run(4)
    assert scene.when(0, lambda rows: rows["speed"] > 0) == approx(1.0 + delay + dt)
    assert scene.when(0, lambda rows: rows["steer"] > 0) == approx(1.0 + delay + dt)


def test_the_stacks_vehicle_has_the_set_size_and_limits():
    ego = {"length": 6.0, "width": 2.2, "max_speed": 4.0, "max_accel": 1.5, "max_brake": 2.0, "max_steer": 0.3}

    def stack(frame):
        assert frame["ego"][["length", "width", "wheelbase", "rear_axle_offset"]].tolist() == (6.0, 2.2, 3.6, 1.8)
        return Control(accel=9.0 if frame["t"] < 4.0 else -9.0, steer=1.0)

    rows = Scene(straight(), route_east(straight()), stack, ego={**ego, "max_steer_rate": 0.2}).run(7).track(0)
    extremes = rows["speed"].max(), rows["accel"].max(), rows["accel"].min(), rows["steer"].max(), rows["steer"][5]
    assert extremes == approx((4.0, 1.5, -2.0, 0.3, 0.1))


@pytest.mark.parametrize(("width", "crashes"), [(1.9, 0), (2.4, 1)])
def test_a_wider_vehicle_hits_what_a_narrower_one_misses(width, crashes):
    scene = Scene(straight(), route_east(straight()), blind(10.0), ego={"width": width})
    scene.add(east(60.0, y=-2.0), None, OBSTACLE)
    assert len(scene.run(10).events("collision")) == crashes


VARIANTS = {
    "usual": {},
    "delayed": {"ego": {"delay": 0.3}},
    "van": {"ego": {"length": 6.0, "width": 2.1, "max_accel": 2.0, "max_brake": 6.5}},
    "fog": {"weather": "fog"},
    "rain": {"weather": "rain"},
    "faulty sensors": {"sensors": {"position_noise": 0.1, "speed_noise": 0.1, "dropout": 0.1, "latency": 0.2}},
    "careful": {"stack": "careful"},
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ["town", "roundabout", "highway"])
def test_built_in_stacks_complete_routes_in_normal_traffic(name, variant, tmp_path):
    for seed, route in enumerate(generate_routes(load_map(name), 3, 0)):
        options = {"map": name, "stack": "basic", "vehicles": 15, "seed": seed, "record": False, **VARIANTS[variant]}
        summary = run_and_save(EpisodeSpec(EpisodeSettings(**options), route), tmp_path)
        assert summary["status"] == "completed"
        assert not any(summary["measures"]["infractions"].values())
        assert summary["measures"]["outside_lanes_percent"] == summary["measures"]["speeding_s"] == 0.0


@pytest.mark.parametrize("variant", VARIANTS)
def test_built_in_stacks_wait_at_a_red_light(variant):
    road_map = controlled(LIGHT_CODE)
    scene = Scene(road_map, route_east(road_map), **{"stack": "basic", **VARIANTS[variant]})
    scene.hold_lights(RED)
    ego = scene.run(40).actor(0)
    assert ego["speed"] == 0.0 and LINE - 4.0 < ego["x"] + ego["length"] / 2 < LINE
    scene.hold_lights(GREEN)
    assert scene.run(60).simulation.status == "completed"


RAMMER = """
from hdsim import Control

class Rammer:
    def __init__(self, fail_at=1e9):
        self.fail_at = fail_at

    def step(self, obs):
        assert obs.t < self.fail_at, "planner gave up"
        return Control(accel=3.0)

    def features(self):
        return [1.0, 2.0]
"""


@pytest.mark.parametrize(
    ("options", "status"),
    [({}, "collided"), ({"after_collision": "continue"}, "timeout"), ({"stack_args": {"fail_at": 2.0}}, "stack_error")],
)
def test_an_episode_of_a_users_stack_replays_without_it(options, status, tmp_path):
    road_map, stack = straight(length=4000, kmh=30), tmp_path / "rammer.py"
    (tmp_path / "road.xodr").write_text(road_map.opendrive)
    stack.write_text(RAMMER)
    settings = EpisodeSettings(map=str(tmp_path / "road.xodr"), stack=f"{stack}:Rammer", duration=40.0, **options)
    summary = run_and_save(EpisodeSpec(settings, route_east(road_map)), tmp_path / "episode")
    close_stack()
    stack.unlink()
    episode = SavedEpisode(tmp_path / "episode")
    times = [event["t"] for event in episode.events if event["kind"] == "collision" and 0 in event["actors"]]
    assert summary["status"] == status
    assert summary["measures"]["infractions"]["collisions_vehicle"] == len(times)
    assert summary["simulated_s"] == (times[0] if status == "collided" else 40.0 if status == "timeout" else 2.0)
    assert ("planner gave up" in (summary["error"] or "")) == (status == "stack_error")
    assert np.array_equal(episode.table("controls.parquet")["features"].to_pylist(), [[1.0, 2.0]] * summary["ticks"])
    assert replay(episode.folder, 1.0)["identical"]
