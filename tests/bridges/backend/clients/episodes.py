"""Runs in a process of its own with the real client, and prints what became of several episodes."""

import json
import sys
from pathlib import Path

import carla
import differences

from hdsim import Control
from hdsim_carla.backend.conformance import check
from hdsim_evaluation import judge
from hdsim_evaluation.metrics.driving_score import episode_score
from hdsim_scenarios import run
from hdsim_validation.studies.interfaces.bridge import trait_measures


class Meddler:
    """A stack that stands still. Meanwhile another client takes a car away, and parks one of its own."""

    def __init__(self, port):
        self.world = carla.Client("127.0.0.1", port).get_world()

    def step(self, obs):
        if abs(obs.t - 1.0) < 0.01:
            cars = self.world.get_actors().filter("vehicle.*")
            next(car for car in cars if car.attributes["role_name"] == "hdsim").destroy()
            x, y = obs.route[25]
            van = self.world.get_blueprint_library().find("vehicle.mercedes.sprinter")
            self.van = self.world.spawn_actor(van, carla.Transform(carla.Location(x, -y, 0.3)))
        return Control()

    def close(self):
        if hasattr(self, "van"):
            self.van.destroy()


if __name__ == "__main__":
    weak, port, folder = int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])
    there = {"backend": "carla", "port": port}
    found = {"check": list(check(port=weak))}
    found["score"] = episode_score(
        run(stack="basic", map="roundabout", vehicles=12, out=folder / "route", **there).summary
    )
    meddler = {"stack": f"{__file__}:Meddler", "stack_arg": {"port": port}}
    run(vehicles=2, duration=3, out=folder / "meddled", **meddler, **there)
    blind = "hdsim_validation.studies.planners:Blind"
    for name, scenario, stack in (("blind", "lead-braking", blind), ("struck", "distracted-follower", "basic")):
        for backend, flags in (("embedded", {}), ("carla", there)):
            result = run(scenario, stack=stack, seed=3, vehicles=0, out=folder / f"{name}-{backend}", **flags)
            found[f"{name}-{backend}"] = judge(result.folder).failures
    cut_in = Path(__file__).parents[4] / "examples" / "openscenario" / "cut_in.xosc"
    for backend, flags in (("embedded", {}), ("carla", there)):
        run(cut_in, stack=blind, out=folder / f"storyboard-{backend}", **flags)
    found["traits"] = trait_measures(port, 10, 4, seed=1)
    print(json.dumps(found | differences.run_all(), default=lambda value: value.item()))
