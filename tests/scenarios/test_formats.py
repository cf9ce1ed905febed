"""A new scenario format is a subclass of `Scenario` and one entry of `LOADERS`."""

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import draw_body
from hdsim.engine.kinds import EGO_ID
from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim_evaluation import judge
from hdsim_scenarios import run
from hdsim_scenarios.base import Scenario, under_flags
from hdsim_scenarios.loaders import LOADERS, load_scenarios
from hdsim_sim.ego import ego_body, start_pose
from hdsim_sim.replay import replay
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter
from hdsim_validation.studies.planners import Blind


class StoppedCar(Scenario):
    """The file holds one number: how many metres along the ego's route a car stands."""

    def __init__(self, path):
        self.name, self.digest, self.metres = path.stem, path.read_text(), int(path.read_text())

    def settings(self, flags):
        return under_flags({"map": "highway", "vehicles": 1, "duration": 15}, flags)

    def episode(self, settings, quantiles=None):
        route = generate_routes(load_map(settings.map), 1, settings.seed)[0]
        start = start_pose(route)
        ego = Enter(0, EGO_ID, ego_body(settings.ego), start, None)
        car = Enter(0, 1, draw_body("car", settings.seed, 1), Pose(*route.points[self.metres], start.heading), None)
        return EpisodeSpec(settings, route, (ego, car), scenario={"name": self.name})


def test_its_files_are_found_run_judged_and_replayed(tmp_path, monkeypatch):
    monkeypatch.setitem(LOADERS, ".metres", StoppedCar)
    (path := tmp_path / "near.metres").write_text("40")
    assert [each.name for each in load_scenarios([tmp_path])] == ["near"]
    assert run(path, out=tmp_path / "basic").summary["collisions"] == 0
    crashed = run(path, stack=Blind, out=tmp_path / "blind").folder
    assert [failure["verdict"] for failure in judge(crashed, explain="none").failures] == ["at_fault"]
    assert replay(crashed)["identical"]
