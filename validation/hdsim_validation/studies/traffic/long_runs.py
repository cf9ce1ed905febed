"""Study: whether normal traffic stays free of collisions and jams in long, dense runs, on many maps.

Its episodes are too long to record, so it counts the engine's own collisions. `clean` checks those independently.
"""

import shlex
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np

from hdsim.engine.kinds import OBSTACLE, PEDESTRIAN
from hdsim.engine.state import ACTIVE
from hdsim.jit import Table
from hdsim.roads.tables import positions
from hdsim_evaluation.executors.parallel_map import in_order
from hdsim_evaluation.resuming import Journal
from hdsim_sim.console import progress_bar
from hdsim_sim.hooks import Hook, TraceCollector
from hdsim_sim.running import RunningEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_validation.runner import Row, Rows, StudyOptions, StudyResult, Target, never, vehicles_for, with_room_for
from hdsim_validation.studies.traffic.checker import CREEP, LONGEST_STAND
from hdsim_validation.studies.traffic.generated_maps import generate_maps

KM = 500_000.0
SECONDS, QUICK_SECONDS = 3000.0, 200.0  # of each episode
DENSITIES = (1 / 3, 0.15, 0.05)  # shares of the spawn points, which are as close as standing cars: of jam density
MOST_VEHICLES, QUICK_VEHICLES = 1500, 60
FLEETS = ("car", "urban")
VEHICLES_PER_PEDESTRIAN, LEAST_PEDESTRIANS, MOST_PEDESTRIANS = 3, 30, 100
SAMPLE_SECONDS = 1.0
MAPS_FOLDER = "maps"
FAULTS_PRINTED = 20


class _Standing(Hook):
    """Times how long each actor stays within CREEP of one place. A pedestrian who paces about is not standing."""

    def __init__(self, capacity: int) -> None:
        self.longest: Row = {"seconds": 0.0}
        self._ids, self._places, self._since = np.full(capacity, -1), np.zeros(capacity, complex), np.zeros(capacity)
        self._due = 0

    def before(self, simulation: Simulation) -> int:
        if simulation.tick >= self._due:
            self._sample(simulation.world.actors, simulation.tick * simulation.settings.dt)
            self._due = simulation.tick + round(SAMPLE_SECONDS / simulation.settings.dt)
        return self._due

    def _sample(self, actors: Table, t: float) -> None:
        places = positions(actors)
        anew = (actors["id"] != self._ids) | (np.abs(places - self._places) > CREEP) | (actors["status"] != ACTIVE)
        anew |= (actors["kind"] == OBSTACLE) | ((actors["kind"] == PEDESTRIAN) & (actors["standing"] == 0.0))
        self._ids, self._places[anew], self._since[anew] = actors["id"].copy(), places[anew], t
        slot = self._since.argmin()
        if t - self._since[slot] > self.longest["seconds"]:
            self.longest = _where(actors[slot], t) | {"seconds": round(t - float(self._since[slot]), 1)}


def _where(thing: Table, t: float) -> Row:
    return {"t": round(t, 1), "x": round(float(thing["x"]), 1), "y": round(float(thing["y"]), 1)}


def run_one(source: str, density: float, fleet: str, seed: int, quick: bool) -> Row:
    vehicles = vehicles_for(source, density, QUICK_VEHICLES if quick else MOST_VEHICLES)
    seconds = QUICK_SECONDS if quick else SECONDS
    settings = EpisodeSettings(map=source, vehicles=vehicles, fleet=fleet, duration=seconds, seed=seed, record=False)
    if fleet == "urban":
        pedestrians = min(max(vehicles // VEHICLES_PER_PEDESTRIAN, LEAST_PEDESTRIANS), MOST_PEDESTRIANS)
        settings = with_room_for(settings, pedestrians=pedestrians)
    with RunningEpisode(EpisodeSpec(settings)) as episode:
        trace, standing = TraceCollector(), _Standing(len(episode.simulation.world.actors))
        episode.play(episode.last_tick, [trace, standing])
        metres = float(episode.simulation.trace.tally["speed_sum"][0]) * settings.dt
    return {
        **settings.model_dump(include={"map", "vehicles", "pedestrians", "fleet", "duration", "seed"}),
        "density": density,
        "km": metres / 1000.0,
        "collisions": [_where(each, int(each["tick"]) * settings.dt) for each in trace.collisions],
        "longest_stand": standing.longest,
    }


def _calls(sources: list[str], round_: int, options: StudyOptions) -> Iterator[tuple[str, float, str, int, bool]]:
    """Arguments for `run_one`: every map at each density. The fleets take turns."""
    seeds = iter(options.seeds((round_ + 1) * len(sources) * len(DENSITIES))[-len(sources) * len(DENSITIES) :])
    for turn, density in enumerate(DENSITIES[:1] if options.quick else DENSITIES, round_):
        for place, source in enumerate(sources, turn):
            yield source, density, FLEETS[place % 2], next(seeds), options.quick


def _generated_maps(options: StudyOptions) -> list[str]:
    """They stay in the study's folder, so that a fault can be run again."""
    return options.once("maps", lambda: list(map(str, generate_maps(options.folder.resolve() / MAPS_FOLDER))))


def _run_round(sources: list[str], round_: int, options: StudyOptions) -> list[Row]:
    journal, calls = Journal(options.folder), dict(enumerate(_calls(sources, round_, options)))
    names = {number: f"part-run-{round_}-{number}" for number in calls}
    pending = [number for number in calls if names[number] not in journal]
    with (
        progress_bar() as bar,
        closing(in_order(run_one, (calls[number] for number in pending), options.workers)) as results,
    ):
        for number in bar.track(pending, description=f"Round {round_ + 1}"):
            journal.write(names[number], next(results))
    return [journal.read(name) for name in names.values()]


def run(options: StudyOptions) -> StudyResult:
    wanted, sources = options.wanted_km(KM), options.drivable_maps()
    sources += [] if options.quick else _generated_maps(options)
    runs: list[Row] = []
    for round_ in count():
        runs += _run_round(sources, round_, options)
        km = sum(each["km"] for each in runs)
        if km >= wanted or km < 1.0:
            break
    collisions = sum(len(each["collisions"]) for each in runs)
    jammed = [each for each in runs if each["longest_stand"]["seconds"] > LONGEST_STAND]
    targets = [Target(f"vehicles cover {wanted:,.0f} km or more", f"{km:,.0f}", km >= wanted)] if wanted else []
    targets += [never("collision", collisions), never(f"run with a stand of over {LONGEST_STAND:g} s", len(jammed))]
    faulty = [each for each in runs if each["collisions"] or each in jammed]
    commands = "\n".join(map(_command, faulty[:FAULTS_PRINTED]))
    results = {"km": km, "maps": len(sources), "collisions": collisions, "jammed_runs": len(jammed), "runs": runs}
    return StudyResult(results, [_table(runs)], targets, about=commands and f"To see a fault again:\n{commands}")


def _table(runs: list[Row]) -> Rows:
    rows = [["Map", "Runs", "Most vehicles", "km", "Collisions", "Longest stand, s"]]
    for source in dict.fromkeys(each["map"] for each in runs):
        own = [each for each in runs if each["map"] == source]
        vehicles, km = max(each["vehicles"] for each in own), sum(each["km"] for each in own)
        crashes = str(sum(len(each["collisions"]) for each in own) or "-")
        stand = max(each["longest_stand"]["seconds"] for each in own)
        rows.append([Path(source).stem, str(len(own)), str(vehicles), f"{km:,.0f}", crashes, f"{stand:.0f}"])
    return rows


def _command(run: Row) -> str:
    """The command that runs an episode until just after its first fault."""
    fault = (run["collisions"] or [run["longest_stand"]])[0]
    flags = {name: run[name] for name in ("map", "vehicles", "pedestrians", "fleet", "seed")}
    words = [f"--{name}={value}" for name, value in (flags | {"duration": round(fault["t"]) + 10}).items()]
    return f"{shlex.join(['hdsim', 'run', *words])}  # at x={fault['x']}, y={fault['y']}"
