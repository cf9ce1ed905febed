"""highway-env, on its own motorway."""

import time
from statistics import fmean
from typing import Any

from hdsim_validation.bench.simulators.simulator import DT, Simulator, Work, Workload
from hdsim_validation.bench.timing import Timing


def highway_env(name: str, vehicles: int, **config: Any) -> Any:
    import gymnasium

    return gymnasium.make(f"highway_env:{name}", config={"vehicles_count": vehicles, **config})


def run(trial: Workload) -> Timing:
    """The road alone, which is its fastest mode: there is no agent, observation or reward."""
    env = highway_env("highway-v0", trial.vehicles)
    env.reset(seed=trial.seed)
    road = env.unwrapped.road
    road.vehicles.remove(env.unwrapped.vehicle)
    speeds: list[float] = []
    cpu_s = 0.0
    for _ in range(round(trial.seconds / DT)):
        started = time.process_time()
        road.act()
        road.step(DT)
        cpu_s += time.process_time() - started
        speeds += (vehicle.speed for vehicle in road.vehicles)
    return Timing(len(speeds), cpu_s, fmean(speeds), len(road.vehicles))


WORK = Work(
    driving="IDM every step, and MOBIL lane changes every second",
    steering="Bicycle model, steered to a lane",
    sensing="The true leader and follower in a lane",
    occlusion="No",
    perception="No",
    collisions="Swept boxes, all pairs, every step",
    junctions="None on this road",
    lights="No",
    timed="Road.act and Road.step",
)
HIGHWAY_ENV = Simulator(
    "highway-env", "highway-env", ("highway_env",), run, (0.3, 2.0), WORK, own_road="its motorway", usual_vehicles=50
)
