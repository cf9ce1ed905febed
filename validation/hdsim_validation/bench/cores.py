"""Benchmark: the speed-up from one core to two, of one large world and of a campaign."""

import time
from contextlib import redirect_stderr
from io import StringIO
from statistics import median
from typing import Any, NamedTuple

from hdsim.process.cores import usable_cores
from hdsim.roads.load import load_map
from hdsim_evaluation.api import stress
from hdsim_scenarios.api import run as run_once
from hdsim_sim.warm_up import warm_up
from hdsim_validation.bench.scale import sizes, world
from hdsim_validation.bench.timing import FreshProcess, at_least, in_turns, paired_ratios, spread
from hdsim_validation.runner import StudyOptions, StudyResult, always

LEAST_SPEED_UP = 1.7
WORLD_SECONDS = 40.0
QUICK_CAMPAIGN = {"routes": 4, "repeats": 1}


class TimedRun(NamedTuple):
    wall_s: float
    hashes: list[str | None]  # None where the simulator failed


def run(options: StudyOptions) -> StudyResult:
    if usable_cores() < 2:
        return StudyResult({"notes": ["Skipped: this process may use only one core."]})
    with FreshProcess(1) as one, FreshProcess(2) as two:
        processes, seeds = {1: one, 2: two}, options.seeds(3, quick=1)
        worlds = in_turns("world", processes, seeds, lambda n, seed: processes[n](world_run, options, seed, n))
        campaigns = in_turns("campaign", processes, seeds, lambda n, seed: processes[n](campaign_run, options, seed, n))
    labels = {"world": f"one world of {sizes(options.quick)[-1]:,} vehicles"}
    labels["campaign"] = "a small campaign" if options.quick else "the default campaign"
    return compare({"world": worlds, "campaign": campaigns}, labels)


def world_run(options: StudyOptions, seed: int, cores: int) -> TimedRun:
    """The stepping alone: the time of a run of one step, which is that of filling the roads, is taken off."""
    settings = world(sizes(options.quick)[-1], WORLD_SECONDS, seed)
    flags = settings.model_dump(exclude_unset=True, exclude={"duration"})
    with redirect_stderr(StringIO()):  # its progress bars would bury ours
        first, whole = (
            run_once(threads=cores, out=options.folder, overwrite=True, duration=seconds, **flags)
            for seconds in (settings.dt, settings.duration)
        )
    return TimedRun(whole.summary["wall_s"] - first.summary["wall_s"], [whole.trace_hash])


def campaign_run(options: StudyOptions, seed: int, cores: int) -> TimedRun:
    """The whole campaign, from choosing the routes and starting the workers to writing the report."""
    flags: dict[str, Any] = {"map": options.map, "seed": seed, **(QUICK_CAMPAIGN if options.quick else {})}
    warm_up()
    load_map(options.map)
    with redirect_stderr(StringIO()):
        started = time.perf_counter()
        episodes = stress(workers=cores, out=options.folder / f"campaign-{seed}-{cores}", **flags).episodes
        return TimedRun(time.perf_counter() - started, [episode["trace_hash"] for episode in episodes])


def compare(runs: dict[str, dict[int, list[TimedRun]]], labels: dict[str, str]) -> StudyResult:
    """`runs` are by the name of the work, and then by the number of cores."""
    table, results, targets = [["Wall time", "One core\ns", "Two cores\ns", "Speed-up"]], {}, []
    for name, label in labels.items():
        one, two = ([each.wall_s for each in repeats] for repeats in runs[name].values())
        alone, together = ([found for each in repeats for found in each.hashes] for repeats in runs[name].values())
        speed_ups = paired_ratios(one, two)
        same = [first is not None and first == second for first, second in zip(alone, together, strict=True)]
        table.append([label.capitalize(), spread(one, ".1f"), spread(two, ".1f"), spread(speed_ups, ".2f")])
        results[name] = {"speed_up": median(speed_ups), "one_core_s": one, "two_cores_s": two, "same_hashes": all(same)}
        targets.append(at_least(f"on two cores, {label}", speed_ups, LEAST_SPEED_UP, "times as fast"))
        targets.append(always(f"{label} has the same trace hashes", same))
    return StudyResult(results, [table], targets)
