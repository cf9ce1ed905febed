"""A backend from outside hdsim attaches through the contract alone."""

from types import SimpleNamespace

import numpy as np
import pytest

from hdsim.engine.external import NO_SENSOR, READING, ExternalBackend
from hdsim.engine.state import EMPTY
from hdsim.jit import table
from hdsim.roads.tables import GREEN
from hdsim_scenarios import run
from hdsim_sim import plugins
from hdsim_sim.backends import BackendSession
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.replay import replay
from hdsim_sim.running import RunningEpisode
from hdsim_sim.spec import EpisodeSpec


class Unicycles(ExternalBackend):
    """Another simulator, with dynamics of its own and lights that are always green. It has no state to keep in step."""

    def advance(self):
        actors, dt = self.world.actors, self.clock.dt
        actors = np.sort(actors[actors["status"] != EMPTY], order="id")
        speed = np.maximum(actors["speed"] + actors["command"]["accel"] * dt, 0.0)
        heading = actors["heading"] + speed * np.tan(actors["command"]["steer"]) / actors["vehicle"]["wheelbase"] * dt
        readings = table(len(actors), READING)
        readings["id"], readings["hit"], readings["heading"] = actors["id"], NO_SENSOR, heading
        readings["vx"], readings["vy"] = speed * np.cos(heading), speed * np.sin(heading)
        readings["x"], readings["y"] = actors["x"] + readings["vx"] * dt, actors["y"] + readings["vy"] * dt
        self.sync(readings)
        self.show_lights(np.full(len(self.world.lights), GREEN))


class Session(BackendSession):
    closed = 0

    def make_backend(self, *arguments):
        return Unicycles(*arguments)

    def summary(self):
        return {"unicycles": True}

    def __exit__(self, *error):
        Session.closed += 1


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(plugins.installed(plugins.BACKENDS), "unicycles", SimpleNamespace(load=lambda: Session))
    monkeypatch.setattr(Session, "closed", 0)


def test_a_stack_drives_in_it_and_the_episode_replays_without_it(tmp_path):
    flags = {"map": "town", "stack": "basic", "vehicles": 5, "duration": 8.0}
    result = run(backend="unicycles", out=tmp_path / "there", **flags)
    assert result.summary["unicycles"] and Session.closed == 1
    assert result.summary["measures"]["distance_m"] > 20.0
    assert result.trace_hash != run(out=tmp_path / "here", **flags).trace_hash
    assert replay(result.folder)["identical"] and Session.closed == 1


def test_a_backend_without_snapshots_refuses_one():
    with RunningEpisode(EpisodeSpec(settings_from_flags({"backend": "unicycles", "vehicles": 1}))) as episode:
        with pytest.raises(RuntimeError, match="cannot take a snapshot"):
            episode.checkpoint()
        assert Session.closed == 0
