"""However a world's ticks are shared out, among threads or among returns to Python, the episode is the same."""

import math
from itertools import product

import numba
import pytest

from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim.stack.control import Control
from hdsim_drivers.styles.lapses import nominal_lapse
from hdsim_sim.hooks import Hook, Lapses, Script, play
from hdsim_sim.recorder import EventLog
from hdsim_sim.running import populate
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.threads import useful_threads
from hdsim_sim.timeline import Lapse
from hdsim_sim.traffic.vehicle_spawner import TrafficSpawner, initial_vehicles

unless_checked = pytest.mark.skipif(bool(numba.config.BOUNDSCHECK), reason="bounds are checked on one thread")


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
    play(simulation, [TrafficSpawner(simulation), lapses or Lapses(), log], ticks)
    return simulation, log


@unless_checked
def test_any_number_of_threads_gives_one_episode():
    settings = EpisodeSettings(map="grid:6x6", vehicles=1100, traffic="mixed", wreck_seconds=2.0, seed=2)
    (alone, first), *others = (played(settings, 200, threads) for threads in (1, 2, 4))
    assert {0, 1} <= {kind for _, kind, _, _ in first.events}, "it should have collisions and departures"
    assert len(first.rows) == alone.trace.tally["vehicle_steps"][0]
    for threads, (shared, log) in zip((2, 4), others, strict=True):
        assert len(shared.thread_buffers.workspaces) == threads
        assert (shared.trace_hash, shared.timeline) == (alone.trace_hash, alone.timeline)
        assert (log.events, log.rows) == (first.events, first.rows)


@unless_checked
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
        played(settings, 900, lapses=Lapses(lambda *given: nominal_lapse(*given))),
    ):
        assert (other.trace_hash, other.timeline) == (compiled.trace_hash, compiled.timeline)
    again = Simulation(compiled.road_map, settings)
    play(again, [Script(compiled.timeline)], 900)
    assert again.trace_hash == compiled.trace_hash


def heedless(route):
    """Follows the route at 9 m/s, whatever the lights and signs say."""

    def step(frame):
        ego, (x, y, _) = frame["ego"], route.points[min(frame["route_start"] + 4, len(route.points) - 1)]
        return Control(9.0 - ego["speed"], math.sin(math.atan2(y - ego["y"], x - ego["x"]) - ego["heading"]))

    return step


def test_events_are_in_order_of_time_however_often_the_loop_returns():
    road_map, logs = load_map("town"), {1: [], None: []}
    settings = EpisodeSettings(vehicles=10, traffic="distracted", stack="some:Stack", after_collision="continue")
    for route, every in product(generate_routes(road_map, 6, 1), logs):
        simulation, event_log = Simulation(road_map, settings, route, stack=heedless(route)), EventLog()
        populate(simulation)
        play(simulation, [Lapses(), event_log, Log(every)], 560)
        assert [event["t"] for event in event_log.events] == sorted(event["t"] for event in event_log.events)
        logs[every] += event_log.events
    assert logs[1] == logs[None] and {"red_light", "stop_infraction"} & {event["kind"] for event in logs[1]}


def test_a_large_world_goes_back_to_a_snapshot_with_fewer_actors():
    settings = EpisodeSettings(map="grid:6x6", vehicles=700, record=False)
    simulation, hashes = Simulation(load_map(settings.map), settings, threads=2), []
    entries = initial_vehicles(simulation.road_map, settings, [])
    play(simulation, [Script(entries[:650])], 1)
    before = simulation.snapshot()
    for late in ([], entries[650:], []):
        simulation.restore(before)
        play(simulation, [Script(late)], 22)
        hashes.append(simulation.trace_hash)
    assert hashes[0] == hashes[2] != hashes[1]
