"""However a world's ticks are shared out, among threads or among returns to Python, the episode is the same."""

import pytest

from hdsim.roads.load import load_map
from hdsim_drivers.styles.lapses import natural_lapse
from hdsim_scenarios.episode import populate
from hdsim_scenarios.hooks import Hook, Lapses, Script, play
from hdsim_scenarios.settings import EpisodeSettings
from hdsim_scenarios.simulation import Simulation
from hdsim_scenarios.threads import useful_threads
from hdsim_scenarios.timeline import Lapse
from hdsim_scenarios.traffic.keeper import Keeper


class Log(Hook):
    def __init__(self, every=None):
        self.events, self.rows, self._every = [], [], every

    def before(self, simulation):
        return simulation.tick + self._every if self._every else super().before(simulation)

    def after(self, simulation, events, rows):
        self.events += events[["tick", "kind", "actor", "detail"]].tolist()
        self.rows += rows[["tick", "id", "x", "cause"]].tolist()
        return False


def played(settings, ticks, threads=1, lapses=None, every=None):
    simulation, log = Simulation(load_map(settings.map), settings, threads=threads), Log(every)
    populate(simulation)
    play(simulation, [Keeper(simulation), lapses or Lapses(), log], ticks)
    return simulation, log


def test_any_number_of_threads_gives_one_episode():
    settings = EpisodeSettings(map="grid:6x6", vehicles=1100, traffic="mixed", wreck_seconds=2.0, seed=2)
    (alone, first), *others = (played(settings, 200, threads) for threads in (1, 2, 4))
    assert {0, 1} <= {kind for _, kind, _, _ in first.events}, "it should have collisions and departures"
    assert len(first.rows) == alone.trace.tally["vehicle_steps"][0]
    for threads, (shared, log) in zip((2, 4), others, strict=True):
        assert len(shared.crew.workspaces) == threads
        assert (shared.trace_hash, shared.timeline) == (alone.trace_hash, alone.timeline)
        assert (log.events, log.rows) == (first.events, first.rows)


def test_a_small_world_keeps_to_one_thread():
    assert [useful_threads(8, capacity) for capacity in (38, 300, 600, 20_000)] == [1, 1, 2, 8]


@pytest.mark.parametrize("traffic", ["distracted", "everyday"])
def test_lapses_are_the_same_from_the_loop_as_from_python(traffic):
    settings = EpisodeSettings(vehicles=40, traffic=traffic, record=False, seed=3)
    compiled, _ = played(settings, 900)
    lapses = [done for done in compiled.timeline if isinstance(done, Lapse)]
    assert len(lapses) > 5
    for other, _ in (
        played(settings, 900, every=1),
        played(settings, 900, lapses=Lapses(lambda *given: natural_lapse(*given))),
    ):
        assert (other.trace_hash, other.timeline) == (compiled.trace_hash, compiled.timeline)
    again = Simulation(compiled.road_map, settings)
    play(again, [Script(compiled.timeline)], 900)
    assert again.trace_hash == compiled.trace_hash
