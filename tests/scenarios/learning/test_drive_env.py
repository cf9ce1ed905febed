import math
from collections import Counter

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_rgb

from hdsim import InputError
from hdsim.jit import table
from hdsim.recording.files import CONTROLS_FILE
from hdsim.stack.frame import FRAME
from hdsim_evaluation import stress
from hdsim_scenarios.learning import ENV_ID, FEATURES, DriveEnv
from hdsim_scenarios.learning.encoding import LINE, encode_frame, line_row
from hdsim_scenarios.learning.spaces import control_for
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_validation.studies.interfaces.linear_policy import drive, search_policy
from hdsim_viewer.export.frames import TONES
from support import scenes
from support.policies import heedless, lawful, named


def play(env, policy, seed=0, **options):
    """The vectors that the policy saw, the sum of each reward, and the last step."""
    seen, earned = [env.reset(seed=seed, options=options)[0]], Counter()
    while True:
        vector, reward, terminated, truncated, info = env.step(policy(seen[-1]))
        assert reward == sum(info["rewards"].values())
        earned.update(info["rewards"])
        if terminated or truncated:
            return np.array(seen), earned, (terminated, truncated, info["status"])
        seen.append(vector)


def on_a_road(folder, road_map, **flags):
    """An environment with one route: along y = 0 from x = 20 to 300. Leaderboard files have y the other way."""
    (folder / "road.xodr").write_text(road_map.opendrive)
    points = '<waypoint x="20" y="0" z="0"/><waypoint x="300" y="0" z="0"/>'
    (folder / "routes.xml").write_text(f'<routes><route id="0" town="road">{points}</route></routes>')
    return DriveEnv(map=folder / "road.xodr", routes=folder / "routes.xml", **{"vehicles": 0} | flags)


@pytest.mark.filterwarnings("error::UserWarning")
def test_gymnasium_accepts_it(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    check_env(gymnasium.make(ENV_ID, vehicles=5, routes=2, render_mode="rgb_array").unwrapped)


def test_a_policy_sees_the_same_vectors_under_stress(tmp_path):
    flags = {"vehicles": 25, "traffic": "mixed", "pedestrians": 4, "duration": 45, "seed": 3, "routes": 1}
    flags |= {"sensor_position_noise": 0.1, "sensor_latency": 0.2, "ego_delay": 0.1}
    stress(stack="support.policies:lawful_stack", stack_process=False, workers=1, repeats=1, out=tmp_path, **flags)
    (episode,) = map(SavedEpisode, (tmp_path / "episodes").iterdir())
    env = DriveEnv(**flags)
    seen = play(env, lawful, episode.summary["seed"])[0]
    assert np.array_equal(seen, episode.table(CONTROLS_FILE)["features"].to_pylist())
    varying = {name for name, column in zip(FEATURES, seen.T, strict=True) if np.ptp(column) > 0}
    assert {"line_nearness", "lead_closing", "object_7_ahead", "object_0_indicator"} <= varying


def test_seeds_decide_the_episode_and_the_route():
    env = DriveEnv(vehicles=8, routes=3, duration=2, seed=5)
    assert env.reset()[1] == {"seed": 5, "route": "2"}
    later = env.reset()[1]["seed"]
    assert later != 5 and env.reset(seed=5)[1]["seed"] == 5 and env.reset()[1]["seed"] == later
    one, again, other = (play(env, lawful, seed, route=0)[0] for seed in (1, 1, 2))
    assert np.array_equal(one, again) and not np.array_equal(one, other)


def test_a_clean_drive_earns_its_metres_and_a_stop_sign_costs(tmp_path):
    env = on_a_road(tmp_path, scenes.controlled(scenes.STOP_CODE))
    seen, earned, ending = play(env, lawful)
    assert ending == (True, False, "completed")
    assert +earned == pytest.approx({"progress": 27.8}, abs=0.2) and not -earned
    assert {(it["line_stop"], it["line_stopped"]) for it in map(named, seen)} == {(0, 0), (1, 0), (1, 1)}
    assert play(env, heedless)[1]["stop_infraction"] == -2.0
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step((0, 0))


def test_speeding_gains_nothing_and_leaving_the_road_ends_it(tmp_path):
    env = on_a_road(tmp_path, scenes.straight(length=400))
    seen, earned, _ = play(env, lambda _: (1, 0))
    allowed = np.minimum(50 * seen[:, FEATURES.index("speed")], scenes.LIMIT).sum() * 0.1  # m of the 280 driven
    assert earned["progress"] == pytest.approx(0.1 * allowed, abs=0.3) and allowed < 200
    _, earned, ending = play(env, lambda _: (0.5, -0.06))
    assert (ending, earned["deviated"]) == ((True, False, "deviated"), -10.0) and earned["progress"] < 0


def test_a_collision_terminates_and_time_truncates():
    _, earned, ending = play(DriveEnv(vehicles=60, routes=1), heedless)
    assert (ending, earned["collision"]) == ((True, False, "collided"), -10.0)
    seen, earned, ending = play(DriveEnv(vehicles=0, routes=1, duration=1.5), lambda _: (0, 0))
    assert (len(seen), ending, any(earned.values())) == (15, (False, True, "timeout"), False)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(-math.pi, math.pi), st.complex_numbers(max_magnitude=1e4))
def test_the_vector_says_what_the_manual_does_wherever_the_scene_lies(heading, origin):
    def placed(*points):
        moved = np.array(points) * np.exp(1j * heading) + origin
        return np.column_stack([moved.real, moved.imag])

    frames, lines, out = table(1, FRAME), table(2, LINE), np.zeros(len(FEATURES), np.float32)
    frame = frames[0]
    frame["speed_limit"], frame["object_count"], frame["signal_count"] = 15.0, 2, 2
    for row, at, speed in [
        (frame["ego"], 0.5j, 10.0),
        (frame["objects"][0], 20, 4.0),
        (frame["objects"][1], 5 + 4j, 0),
    ]:
        (row["x"], row["y"]), row["heading"], row["length"], row["width"] = placed(at)[0], heading, 4.0, 2.0
        velocity = {"vx": speed * math.cos(heading), "vy": speed * math.sin(heading), "speed": speed}
        for name in set(velocity) & set(row.dtype.names):
            row[name] = velocity[name]
    lines[0] = line_row(placed(30.5 + 9j, 30.5 + 5j), "stop", True)  # of another lane
    lines[1] = line_row(placed(42.5 + 2j, 42.5 - 2j), "light", True)
    frame["signals"][:2] = [(0, 0), (1, 2)]
    encode_frame(frames, placed(*range(1, 101)), lines, out)
    wanted = {"speed": 0.2, "speed_limit": 0.3, "offset": 0.2, "heading_error": 0, "route_10_left": -0.05}
    wanted |= {"line_nearness": 0.595, "line_red": 1, "line_stop": 0, "lead_nearness": 0.84, "lead_closing": 6 / 16}
    wanted |= {"object_0_ahead": 0.2, "object_0_left": 3.5 / 13.5, "object_0_speed_ahead": -0.5, "object_0_cos": 1}
    wanted |= {"object_0_offset": 4 / 6, "object_1_ahead": 0.5, "object_2_present": 0}
    assert {name: named(out)[name] for name in wanted} == pytest.approx(wanted, abs=1e-5)


def test_actions_span_the_vehicles_limits():
    full, hard = control_for([7, 1], scenes.CAR, 1.0), control_for(np.float32([[-0.5, -1]]), scenes.CAR, 30.0)
    assert (full.accel, full.steer, hard.accel) == (3.0, 0.75, -4.0)
    assert 30.0**2 * math.tan(hard.steer) / scenes.CAR.wheelbase == pytest.approx(-9.0)
    for action in ([math.nan, 0], [1], "go", None):
        with pytest.raises(InputError, match="two finite numbers"):
            control_for(action, scenes.CAR, 0.0)


def test_the_picture_and_the_window_show_the_agent_on_its_road(monkeypatch):
    pygame = pytest.importorskip("pygame", reason="needs the extra `gym`")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    offscreen, windowed = (DriveEnv(mode, routes=1, vehicles=5) for mode in ("rgb_array", "human"))
    offscreen.reset(seed=0), windowed.reset(seed=0)
    picture = offscreen.render()
    for tone, (row, column) in {"stack": (200, 192), "asphalt": (205, 165)}.items():
        assert picture[row, column] == pytest.approx(255 * np.array(to_rgb(TONES[tone])))
    assert np.array_equal(pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1), picture)
    windowed.close()


def test_a_short_search_learns_to_drive():
    flags = {"map": "roundabout", "vehicles": 0, "duration": 6, "dt": 0.2, "routes": 4}
    policy = search_policy(DriveEnv(seed=0, **flags), 2, np.random.default_rng(0))
    unseen = DriveEnv(seed=1, **flags)
    assert min(drive(unseen, policy, seed)[0] for seed in range(4)) > 1.0  # 10 m in its lane


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"vehicle": 3}, "Did you mean 'vehicles'"),
        ({"stack": "basic"}, "'stack' is a flag"),
        ({"traffic": "drunken"}, "drunken"),
        ({"routes": 1, "route": 7}, "The route '7'"),
        ({"routes": 1, "render_mode": "ansi"}, "'ansi' is not known"),
    ],
)
def test_bad_keywords_are_refused(flags, said):
    with pytest.raises(InputError, match=said):
        DriveEnv(**flags)
