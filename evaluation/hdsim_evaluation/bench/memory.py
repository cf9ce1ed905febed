"""Whether memory stays flat: the peak of a usual piece of work, and of one ten times as long."""

import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

from hdsim.extras import missing_extra
from hdsim.roads.load import load_map
from hdsim_evaluation.bench.options import TRAFFIC, BenchOptions
from hdsim_evaluation.bench.processes import MB, FreshProcess, peak_mb, without_progress
from hdsim_evaluation.bench.timing import at_most
from hdsim_evaluation.campaign.api import stress
from hdsim_evaluation.studies.findings import Findings
from hdsim_scenarios.api import run as run_once
from hdsim_scenarios.console import say
from hdsim_scenarios.episode import TRAFFIC_SECONDS

LONGER = 10
MOST_GROWTH = 1.1
VEHICLES = 150
SHORT_EPISODE = {"duration": 2.0, "vehicles": 10}
ROUTES, WORKERS = 10, 2
SAMPLE_SECONDS = 0.25


def of_a_run(options: BenchOptions, scratch: Path) -> Findings:
    load_map(options.map)  # into the cache, since compiling it could be the peak
    usual, peaks = TRAFFIC_SECONDS / (4 if options.quick else 1), []
    for seconds in (usual, LONGER * usual):
        say(f"memory: a run of {seconds:g} s")
        with FreshProcess() as process:
            peaks.append(process(_run, options, seconds, scratch))
    return compare({"run": peaks}, f"Recording {VEHICLES} vehicles", [f"{usual:g} s", f"{LONGER * usual:g} s"])


def _run(options: BenchOptions, seconds: float, scratch: Path) -> float:
    flags = {"map": options.map, "vehicles": VEHICLES, "traffic": TRAFFIC, "seed": options.seed}
    with without_progress():
        run_once(duration=seconds, out=scratch, overwrite=True, **flags)
    return peak_mb()


def of_a_campaign(options: BenchOptions, scratch: Path) -> Findings:
    if not find_spec("psutil"):
        return Findings({"notes": [f"Skipped: {missing_extra('Watching workers', 'bench')}"]}, [], [])
    load_map(options.map)
    usual = ROUTES if options.quick else 1000
    counts, peaks = (usual, LONGER * usual), []
    for episodes in counts:
        say(f"campaign: {episodes:,} episodes")
        with FreshProcess() as process:
            peaks.append(process(_campaign, options, episodes, scratch))
    driver, worker = map(list, zip(*peaks, strict=True))
    return compare({"driver": driver, "worker": worker}, "A campaign", [f"{count:,} episodes" for count in counts])


def _campaign(options: BenchOptions, episodes: int, scratch: Path) -> tuple[float, float]:
    """The peak of this process, and the most that any worker was seen to hold."""
    import psutil

    largest, finished = 0, Event()

    def watch() -> None:
        nonlocal largest
        while not finished.wait(SAMPLE_SECONDS):
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):  # it has just ended
                    if child.ppid() != os.getpid():  # our own children only guard the workers
                        largest = max(largest, child.memory_info().rss)

    Thread(target=watch, daemon=True).start()
    flags = {"map": options.map, "traffic": TRAFFIC, "seed": options.seed, **SHORT_EPISODE}
    with TemporaryDirectory(dir=scratch) as out:
        stress(routes=ROUTES, repeats=episodes // ROUTES, workers=WORKERS, out=out, **flags)
        finished.set()
    return peak_mb(), largest / MB


def compare(peaks: dict[str, list[float]], work: str, lengths: list[str]) -> Findings:
    """Each process's peak in MB, in the shorter piece of work and in the longer."""
    table, results, gates = [[work, *(f"{length}\nMB" for length in lengths), "Growth"]], {}, []
    for name, (short, long) in peaks.items():
        table.append([f"The {name}'s peak", f"{short:,.0f}", f"{long:,.0f}", f"{long / short:.2f}"])
        results[name] = {"lengths": lengths, "peaks_mb": [short, long], "growth": long / short}
        what, unit = f"the {name}'s peak of memory in {lengths[1]}", f"times that in {lengths[0]}"
        gates.append(at_most(what, [long / short], MOST_GROWTH, unit))
    return Findings(results, [table], gates)
