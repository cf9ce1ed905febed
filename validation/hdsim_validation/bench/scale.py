"""The cost of a vehicle-step, and the memory, as the world grows at one density."""

import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from hdsim.roads.build.compiler import compile_map
from hdsim.roads.load import load_map, map_text
from hdsim.roads.map_cache import write_cached
from hdsim_sim.console import say
from hdsim_sim.episode import simulate
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.warm_up import warm_up
from hdsim_validation.bench.options import TRAFFIC, BenchOptions
from hdsim_validation.bench.timing import (
    FreshProcess,
    Timing,
    at_most,
    flowing,
    on_cores,
    paired_ratios,
    peak_mb,
    pooled,
    spread,
)
from hdsim_validation.runner import StudyResult

GRIDS = {200: "grid:4x4", 2_000: "grid:11x11", 20_000: "grid:33x34"}  # by the vehicles that give them one density
MOST_GROWTH = 1.5
MOST_MB = 2000.0
LEAST_VEHICLES = 4_000  # in the episodes of one repeat together, so that a small world is timed for long enough


class Loading(NamedTuple):
    lane_km: float
    compile_s: float
    load_s: float  # from the cache


class Repeat(NamedTuple):
    stepping: Timing
    fill_s: float  # for one episode


class Size(NamedTuple):
    vehicles: int
    loading: Loading
    repeats: list[Repeat]
    peak_mb: float

    @property
    def costs(self) -> list[float]:
        """µs of CPU time a vehicle-step."""
        return [1e6 / repeat.stepping.rate for repeat in self.repeats]


def sizes(quick: bool) -> list[int]:
    return list(GRIDS)[: -1 if quick else None]


def world(vehicles: int, seconds: float, seed: int) -> EpisodeSettings:
    return EpisodeSettings(
        map=GRIDS[vehicles], vehicles=vehicles, traffic=TRAFFIC, duration=seconds, seed=seed, record=False
    )


def run(options: BenchOptions, scratch: Path) -> StudyResult:
    seconds, seeds = (20.0, options.seeds(1)) if options.quick else (60.0, options.seeds(3))
    with on_cores(1), ExitStack() as stack:
        processes = {vehicles: stack.enter_context(FreshProcess()) for vehicles in sizes(options.quick)}
        loadings, repeats = {}, {vehicles: list[Repeat]() for vehicles in processes}
        for vehicles, process in processes.items():
            say(f"scale: compiling {GRIDS[vehicles]}")
            loadings[vehicles] = process(load, GRIDS[vehicles])
        for number, seed in enumerate(seeds, 1):
            say(f"scale: repeat {number} of {len(seeds)}")
            for vehicles, process in processes.items():
                episodes = max(LEAST_VEHICLES // vehicles, 1)
                repeats[vehicles].append(process(drive, world(vehicles, seconds, seed), episodes, scratch))
        return compare(
            [Size(count, loadings[count], repeats[count], each(peak_mb)) for count, each in processes.items()]
        )


def load(name: str) -> Loading:
    """The map is compiled even if it is in the cache, so that the peak of memory is that of a first run."""
    warm_up()
    started, signals = time.process_time(), EpisodeSettings().signals
    write_cached(compile_map(map_text(name)[1], name, signals), signals)
    compiled = time.process_time()
    lanes = load_map(name, signals).roads.lanes
    return Loading(float(lanes["length"].sum()) / 1000.0, compiled - started, time.process_time() - compiled)


def drive(settings: EpisodeSettings, episodes: int, scratch: Path) -> Repeat:
    timings, fill_s = [], 0.0
    reports: list[float] = []  # of progress; the first comes just before the first step
    for number in range(episodes):
        own = settings.model_copy(update={"seed": (settings.seed * episodes + number) % 2**63})
        reports.clear()
        started = time.process_time()
        summary = simulate(EpisodeSpec(own), progress=lambda _: reports.append(time.process_time())).summary
        cpu_s, steps = time.process_time() - reports[0], summary["vehicle_steps"]
        timings.append(Timing(steps, cpu_s, summary["mean_speed"], steps / summary["ticks"]))
        fill_s += reports[0] - started
    return Repeat(pooled(timings), fill_s / episodes)


def compare(found: list[Size]) -> StudyResult:
    """From the smallest to the largest."""
    headings = ["Map", "Vehicles", "\na lane-km", "Mean speed\nm/s", "A vehicle-step\nµs of CPU", "Peak\nMB"]
    table = [[*headings, "Compiling the map\ns", "Loading it\ns", "Filling it\ns"]]
    rows: list[dict[str, Any]] = []
    for size in found:
        total, fill_s = pooled([each.stepping for each in size.repeats]), median(each.fill_s for each in size.repeats)
        density, name = total.mean_vehicles / size.loading.lane_km, GRIDS[size.vehicles]
        figures = f"{density:.2f}", f"{total.mean_speed:.1f}", spread(size.costs, ".2f"), f"{size.peak_mb:,.0f}"
        times = (f"{seconds:.2f}" for seconds in (size.loading.compile_s, size.loading.load_s, fill_s))
        table.append([name, f"{size.vehicles:,}", *figures, *times])
        rows.append(
            {"map": name, "vehicles": size.vehicles, "vehicles_per_lane_km": density, "mean_speed": total.mean_speed}
            | {"step_us": median(size.costs), "peak_mb": size.peak_mb, **size.loading._asdict(), "fill_s": fill_s}
            | {"runs": [each.stepping._asdict() for each in size.repeats]}
        )
    small, large = found[0], found[-1]
    growths = paired_ratios(large.costs, small.costs)
    gates = [
        at_most(
            f"a vehicle-step among {large.vehicles:,}", growths, MOST_GROWTH, f"times one among {small.vehicles:,}"
        ),
        at_most(f"the peak of memory with {large.vehicles:,} vehicles", [large.peak_mb], MOST_MB, "MB", ",.0f"),
        flowing("the slowest world", min(row["mean_speed"] for row in rows)),
    ]
    return StudyResult({"growth": median(growths), "sizes": rows}, [table], gates)
