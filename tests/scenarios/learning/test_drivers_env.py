from collections import Counter, defaultdict

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from hdsim import InputError
from hdsim_drivers.perception.program import Edit, Program
from hdsim_drivers.styles.library import library_program
from hdsim_scenarios.learning import DriversEnv
from support import scenes
from support.policies import heedless, lawful, named


def play(env, policy, seed=0):
    """By agent: what it saw, the sum of each reward, and how it ended."""
    vectors, seen, earned, endings = env.reset(seed=seed)[0], defaultdict(list), defaultdict(Counter), {}
    while env.agents:
        vectors, _, terminated, truncated, infos = env.step({name: policy(vectors[name]) for name in env.agents})
        for name, info in infos.items():
            seen[name].append(named(vectors[name]))
            earned[name].update(info["rewards"])
            endings[name] = terminated[name], truncated[name], info["status"]
    return seen, earned, endings


def on_a_road(folder, road_map, **flags):
    (folder / "road.xodr").write_text(road_map.opendrive)
    return DriversEnv(map=folder / "road.xodr", **flags)


@pytest.mark.filterwarnings("error::UserWarning")
def test_pettingzoo_accepts_it():
    parallel_api_test(DriversEnv(agents=3, vehicles=8, traffic="mixed", duration=10), num_cycles=150)
    parallel_seed_test(lambda: DriversEnv(agents=2, vehicles=4, traffic="distracted"), num_cycles=20)


def test_agents_and_not_controllers_drive(tmp_path):
    env = on_a_road(tmp_path, scenes.straight(), agents=2, vehicles=2, duration=5)
    seen, _, endings = play(env, lambda _: (-1, 0))
    assert [rows[-1]["speed"] for rows in seen.values()] == [0, 0]
    assert set(endings.values()) == {(False, True, "timeout")}
    _, earned, endings = play(env, lambda _: (0.5, 0.3))
    assert set(endings.values()) == {(True, False, "deviated")} and earned["driver_0"]["deviated"] == -10


def test_an_agent_is_given_what_its_driver_perceives(tmp_path, monkeypatch):
    def gaps(program):
        monkeypatch.setattr("hdsim_sim.simulation.library_program", lambda _: program)
        env = on_a_road(tmp_path, scenes.straight(length=90), agents=5, vehicles=5, duration=4)
        last = [rows[-1] for rows in play(env, lambda _: (-1, 0))[0].values()]
        return np.array([100 * (1 - seen["lead_nearness"]) for seen in last])

    true, stretched = gaps(Program()), gaps(scenes.program_of(distance=0.5))
    near = true < 15
    assert near.any() and stretched[near] == pytest.approx(true[near] + 0.5 * np.maximum(true[near] - 2, 0), abs=0.1)
    assert (stretched[near] > true[near] + 0.3).any()
    assert (gaps(Program(personality=(Edit(kind="miss_object", amount=1.0),))) == 100).all()


def test_lapses_reach_an_agent(tmp_path, monkeypatch):
    """Its eyes leave the road, so the lane seems to drift although it drives dead straight."""
    program = Program(**library_program("distracted").model_dump(exclude={"personality", "physiology"}))
    monkeypatch.setattr("hdsim_sim.simulation.library_program", lambda _: program)
    env = on_a_road(tmp_path, scenes.straight(), agents=1, vehicles=1, duration=40, traffic="distracted")
    offsets = np.array([seen["offset"] for seen in play(env, lambda _: (0, 0))[0]["driver_0"]])
    assert np.ptp(offsets) > 0.02


def test_agents_answer_for_signs_and_crashes():
    env = DriversEnv(agents=6, vehicles=30, duration=30)
    _, earned, endings = play(env, heedless, seed=2)
    assert sum(it["red_light"] + it["stop_infraction"] for it in earned.values()) < -2
    crashed = [name for name, ending in endings.items() if ending == (True, False, "collided")]
    assert crashed and all(earned[name]["collision"] <= -10 for name in crashed)
    env = DriversEnv(agents=3, vehicles=3, duration=30)
    seen, earned, _ = play(env, lawful, seed=1)
    assert all(it["progress"] > 3 and not -it for it in earned.values())
    assert any(row["line_red"] or row["line_stopped"] for rows in seen.values() for row in rows)


def test_an_agent_that_drives_off_the_map_has_completed(tmp_path):
    env = on_a_road(tmp_path, scenes.straight(length=90), agents=1, vehicles=1, render_mode="rgb_array")
    assert play(env, heedless)[2] == {"driver_0": (True, False, "completed")}
    assert env.render().shape == (400, 640, 3)


def test_agents_can_drive_around_a_stack():
    env = DriversEnv(agents=2, vehicles=6, stack="basic", routes=2, duration=3)
    assert env.reset(seed=1)[1]["driver_0"]["route"] == "1"
    assert set(play(env, lawful)[2].values()) == {(False, True, "timeout")}


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="agents=5 is more than vehicles=4"):
        DriversEnv(agents=5, vehicles=4)
    env = DriversEnv(agents=2, vehicles=2)
    env.reset(seed=0)
    with pytest.raises(InputError, match="no action for 'driver_1'"):
        env.step({"driver_0": (0, 0)})


def test_its_route_leads_out_of_a_lane_that_ends():
    env = DriversEnv(agents=1, vehicles=1, map="highway", duration=25)

    def lane_ends_soon(seed):
        env.reset(seed=seed)
        simulation = env._episodes.simulation
        actor = simulation.backend.actor(1)
        return 100 < simulation.roads.lanes[actor["lane"]]["merge_by"] - actor["s"] < 200

    seen, earned, endings = play(env, heedless, next(filter(lane_ends_soon, range(500))))
    assert endings["driver_0"][2] == "timeout" and earned["driver_0"]["progress"] > 25
    assert abs(seen["driver_0"][-1]["offset"]) < 0.05
