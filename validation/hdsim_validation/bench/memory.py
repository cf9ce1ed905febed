"""Whether memory stays flat: the peak of a usual piece of work, and of one ten times as long."""

import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

from hdsim.extras import missing_extra
from hdsim.roads.load import load_map
from hdsim_evaluation.api import stress
from hdsim_sim.console import say
from hdsim_sim.episode import simulate
from hdsim_sim.running import TRAFFIC_SECONDS
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_validation.bench.options import TRAFFIC, BenchOptions
from hdsim_validation.bench.timing import MB, FreshProcess, at_most, peak_mb
from hdsim_validation.runner import StudyResult
from hdsim_viewer.page.episode_page import write_episode_report

LONGER = 10
MOST_GROWTH = 1.1
VEHICLES = 150
SHORT_EPISODE = {"duration": 2.0, "vehicles": 10}
ROUTES, WORKERS = 10, 2
SAMPLE_SECONDS = 0.25

Peaks = dict[str, float]  # MB, by whose they are


def of_a_run(options: BenchOptions, scratch: Path) -> StudyResult:
    load_map(options.map)  # into the cache, since compiling it could be the peak
    lengths, peaks = (TRAFFIC_SECONDS, LONGER * TRAFFIC_SECONDS), []
    for seconds in lengths:
        say(f"memory: a run of {seconds:g} s")
        settings = EpisodeSettings(
            map=options.map, vehicles=VEHICLES, traffic=TRAFFIC, duration=seconds, seed=options.seed
        )
        with FreshProcess() as process:
            peaks.append(process(_run, settings, scratch))
    return compare(f"Recording {VEHICLES} vehicles", [f"{seconds:g} s" for seconds in lengths], peaks)


def _run(settings: EpisodeSettings, scratch: Path) -> Peaks:
    record = simulate(EpisodeSpec(settings), spool_in=scratch)
    record.save(scratch)
    episode = peak_mb()
    write_episode_report(record, scratch)
    return {"episode": episode, "report": peak_mb()}


def of_a_campaign(options: BenchOptions, scratch: Path) -> StudyResult:
    if not find_spec("psutil"):
        return StudyResult({"notes": [f"Skipped: {missing_extra('Watching workers', 'bench')}"]}, [], [])
    load_map(options.map)
    usual = ROUTES if options.quick else 1000
    counts, peaks = (usual, LONGER * usual), []
    for episodes in counts:
        say(f"campaign: {episodes:,} episodes")
        with FreshProcess() as process:
            peaks.append(process(_campaign, options, episodes, scratch))
    return compare("A campaign", [f"{count:,} episodes" for count in counts], peaks)


def _campaign(options: BenchOptions, episodes: int, scratch: Path) -> Peaks:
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
    flags: dict[str, Any] = {"map": options.map, "traffic": TRAFFIC, "seed": options.seed, **SHORT_EPISODE}
    with TemporaryDirectory(dir=scratch) as out:
        stress(routes=ROUTES, repeats=episodes // ROUTES, workers=WORKERS, out=out, **flags)
        finished.set()
    return {"driver": peak_mb(), "worker": largest / MB}


def compare(work: str, lengths: list[str], peaks: list[Peaks]) -> StudyResult:
    """The shorter piece of work comes first."""
    table, results, gates = [[work, *(f"{length}\nMB" for length in lengths), "Growth"]], {}, []
    for name in peaks[0]:
        short, long = (each[name] for each in peaks)
        table.append([f"The {name}'s peak", f"{short:,.0f}", f"{long:,.0f}", f"{long / short:.2f}"])
        results[name] = {"lengths": lengths, "peaks_mb": [short, long], "growth": long / short}
        what, unit = f"the {name}'s peak of memory in {lengths[1]}", f"times that in {lengths[0]}"
        gates.append(at_most(what, [long / short], MOST_GROWTH, unit))
    return StudyResult(results, [table], gates)
