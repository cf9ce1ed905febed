"""Benchmark: the cost of a vehicle-step, and peak memory, as the world grows at one density."""

import time
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

from hdsim.roads.build.compiler import compile_map
from hdsim.roads.load import load_map, map_text
from hdsim.roads.map_cache import write_cached
from hdsim_sim.console import say
from hdsim_sim.episode import simulate
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.warm_up import warm_up
from hdsim_validation.bench import timing
from hdsim_validation.bench.timing import TRAFFIC, FreshProcess, Timing, at_most, peak_mb
from hdsim_validation.runner import Row, StudyOptions, StudyResult, tabulate

GRIDS = {200: "grid:4x4", 2_000: "grid:11x11", 20_000: "grid:33x34"}  # by number of vehicles, at one density
MOST_GROWTH = 1.5
MOST_MB = 2000.0
LEAST_VEHICLES = 4_000  # in the episodes of one repeat together, so that a small world is timed for long enough
COLUMNS = {
    "Map": "{map}",
    "Vehicles": "{vehicles:,}",
    "\na lane-km": "{vehicles_per_lane_km:.2f}",
    "Mean speed\nm/s": "{mean_speed:.1f}",
    "A vehicle-step\nµs of CPU": "{spread}",
    "Peak\nMB": "{peak_mb:,.0f}",
    "Compiling the map\ns": "{compile_s:.2f}",
    "Loading it\ns": "{load_s:.2f}",
    "Filling it\ns": "{fill_s:.2f}",
}


class Repeat(NamedTuple):
    stepping: Timing
    fill_s: float  # s to place one episode's vehicles


def sizes(quick: bool) -> list[int]:
    return list(GRIDS)[: -1 if quick else None]


def world(vehicles: int, seconds: float, seed: int) -> EpisodeSettings:
    return EpisodeSettings(
        map=GRIDS[vehicles], vehicles=vehicles, traffic=TRAFFIC, duration=seconds, seed=seed, record=False
    )


def run(options: StudyOptions) -> StudyResult:
    seconds, seeds = 20.0 if options.quick else 60.0, options.seeds(3, quick=1)

    def measure(vehicles: int, seed: int) -> Repeat:
        return processes[vehicles](drive, world(vehicles, seconds, seed), max(LEAST_VEHICLES // vehicles, 1))

    with ExitStack() as stack:
        processes = {vehicles: stack.enter_context(FreshProcess(cores=1)) for vehicles in sizes(options.quick)}
        say("scale: compiling the maps")
        loading = {vehicles: process(load, GRIDS[vehicles]) for vehicles, process in processes.items()}
        repeats = timing.in_turns("scale", processes, seeds, measure)
        return compare(repeats, {size: {"peak_mb": each(peak_mb), **loading[size]} for size, each in processes.items()})


def load(name: str) -> Row:
    """Time compiling and loading a map. It is compiled even if cached, so that peak memory is a first run's."""
    warm_up()
    started, signals = time.process_time(), EpisodeSettings().signals
    write_cached(compile_map(map_text(name)[1], name, signals), signals)
    compiled = time.process_time()
    lane_km = float(load_map(name, signals).roads.lanes["length"].sum()) / 1000.0
    return {"lane_km": lane_km, "compile_s": compiled - started, "load_s": time.process_time() - compiled}


def drive(settings: EpisodeSettings, episodes: int) -> Repeat:
    timings, fill_s = [], 0.0
    reports: list[float] = []  # the times of progress reports; the first comes just before the first step
    for number in range(episodes):
        own = settings.model_copy(update={"seed": (settings.seed * episodes + number) % 2**63})
        reports.clear()
        started = time.process_time()
        summary = simulate(EpisodeSpec(own), progress=lambda _: reports.append(time.process_time())).summary
        timings.append(timing.timing_of(summary, time.process_time() - reports[0]))
        fill_s += reports[0] - started
    return Repeat(timing.pooled(timings), fill_s / episodes)


def compare(repeats: dict[int, list[Repeat]], figures: dict[int, Row]) -> StudyResult:
    """The table and targets. Both arguments are by number of vehicles; `figures` has peak memory and `load`'s times."""
    costs = {size: [1e6 / each.stepping.rate for each in own] for size, own in repeats.items()}  # µs a vehicle-step
    rows: dict[int, Row] = {}
    for size, own in repeats.items():
        total = timing.pooled([each.stepping for each in own])
        density = total.mean_vehicles / figures[size]["lane_km"]
        rows[size] = (
            {"map": GRIDS[size], "vehicles": size, "vehicles_per_lane_km": density, "mean_speed": total.mean_speed}
            | {"step_us": median(costs[size]), **figures[size], "fill_s": median(each.fill_s for each in own)}
            | {"runs": [each.stepping._asdict() for each in own]}
        )
    small, large = min(rows), max(rows)
    growths = timing.paired_ratios(costs[large], costs[small])
    targets = [
        at_most(f"a vehicle-step among {large:,}", growths, MOST_GROWTH, f"times one among {small:,}"),
        at_most(f"the peak of memory with {large:,} vehicles", [rows[large]["peak_mb"]], MOST_MB, "MB", ",.0f"),
        timing.flowing("the slowest world", min(row["mean_speed"] for row in rows.values())),
    ]
    table = tabulate((row | {"spread": timing.spread(costs[size], ".2f")} for size, row in rows.items()), COLUMNS)
    return StudyResult({"growth": median(growths), "sizes": list(rows.values())}, [table], targets)
