"""Wall time on one core and on two, for one large world and for a campaign."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from hdsim.process.cores import usable_cores
from hdsim.roads.load import load_map
from hdsim_evaluation.api import stress
from hdsim_scenarios.api import run as run_once
from hdsim_sim.console import say
from hdsim_sim.warm_up import warm_up
from hdsim_validation.bench.options import BenchOptions
from hdsim_validation.bench.scale import sizes, world
from hdsim_validation.bench.timing import FreshProcess, at_least, on_cores, paired_ratios, spread, without_progress
from hdsim_validation.runner import Gate, StudyResult

LEAST_SPEED_UP = 1.7
CORES = (1, 2)
WORLD_SECONDS = 40.0
QUICK_CAMPAIGN = {"routes": 4, "repeats": 1}


class Run(NamedTuple):
    wall_s: float
    hashes: list[str | None]  # None where the simulator failed


class Job(NamedTuple):
    name: str
    label: str
    function: Callable[[BenchOptions, int, int, Path], Run]  # of the options, the seed, the cores and a scratch folder
    repeats: int


def run(options: BenchOptions, scratch: Path) -> StudyResult:
    if usable_cores() < max(CORES):
        return StudyResult({"notes": ["Skipped: this process may use only one core."]}, [], [])
    jobs = [
        Job("world", f"one world of {sizes(options.quick)[-1]:,} vehicles", world_run, 3),
        Job("campaign", "a small campaign" if options.quick else "the default campaign", campaign_run, 3),
    ]
    runs = {job: {cores: list[Run]() for cores in CORES} for job in jobs}
    with ExitStack() as stack:
        processes = {}
        for cores in CORES:
            with on_cores(cores):
                processes[cores] = stack.enter_context(FreshProcess())
        for job in jobs:
            seeds = options.seeds(1 if options.quick else job.repeats)
            for number, seed in enumerate(seeds, 1):
                say(f"cores: {job.label}, repeat {number} of {len(seeds)}")
                for cores, process in processes.items():
                    runs[job][cores].append(process(job.function, options, seed, cores, scratch))
    return compare(runs)


def world_run(options: BenchOptions, seed: int, cores: int, scratch: Path) -> Run:
    """The stepping alone: the time of a run of one step, which is that of filling the roads, is taken off."""
    settings = world(sizes(options.quick)[-1], WORLD_SECONDS, seed)
    flags = settings.model_dump(exclude_unset=True, exclude={"duration"})
    with without_progress():
        first, whole = (
            run_once(threads=cores, out=scratch, overwrite=True, duration=seconds, **flags)
            for seconds in (settings.dt, settings.duration)
        )
    return Run(whole.summary["wall_s"] - first.summary["wall_s"], [whole.trace_hash])


def campaign_run(options: BenchOptions, seed: int, cores: int, scratch: Path) -> Run:
    """All of it, from choosing the routes and starting the workers to writing the report."""
    flags: dict[str, Any] = {"map": options.map, "seed": seed, **(QUICK_CAMPAIGN if options.quick else {})}
    warm_up()
    load_map(options.map)
    with TemporaryDirectory(dir=scratch) as out, without_progress():
        started = time.perf_counter()
        episodes = stress(workers=cores, out=out, **flags).episodes
        return Run(time.perf_counter() - started, [episode["trace_hash"] for episode in episodes])


def compare(runs: dict[Job, dict[int, list[Run]]]) -> StudyResult:
    table, results, gates = [["Wall time", "One core\ns", "Two cores\ns", "Speed-up"]], {}, []
    for job, by_cores in runs.items():
        one, two = ([each.wall_s for each in by_cores[cores]] for cores in CORES)
        speed_ups = paired_ratios(one, two)
        alone, together = ([found for each in by_cores[cores] for found in each.hashes] for cores in CORES)
        same = sum(first is not None and first == second for first, second in zip(alone, together, strict=True))
        table.append([job.label.capitalize(), spread(one, ".1f"), spread(two, ".1f"), spread(speed_ups, ".2f")])
        results[job.name] = {"speed_up": median(speed_ups), "one_core_s": one, "two_cores_s": two}
        results[job.name] |= {"same_hashes": same == len(alone)}
        gates.append(at_least(f"on two cores, {job.label}", speed_ups, LEAST_SPEED_UP, "times as fast"))
        gates.append(Gate(f"{job.label} has the same trace hashes", f"{same} of {len(alone)}", same == len(alone)))
    return StudyResult(results, [table], gates)
