"""Benchmark: whether peak memory stays flat when a run, or a campaign, is ten times as long."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from threading import Event, Thread
from typing import Any

from hdsim.errors import missing_extra
from hdsim.roads.load import load_map
from hdsim_evaluation.api import stress
from hdsim_sim.console import say
from hdsim_sim.episode import simulate
from hdsim_sim.running import TRAFFIC_SECONDS
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_validation.bench.timing import MB, TRAFFIC, FreshProcess, at_most, peak_mb
from hdsim_validation.runner import StudyOptions, StudyResult
from hdsim_viewer.page.episode_page import write_episode_report

LONGER = 10
MOST_GROWTH = 1.1
VEHICLES = 150
SHORT_EPISODE = {"duration": 2.0, "vehicles": 10}
ROUTES, WORKERS = 10, 2
SAMPLE_SECONDS = 0.25

Peaks = dict[str, float]  # peak memory in MB, by process or stage


def of_a_run(options: StudyOptions) -> StudyResult:
    lengths = {f"{seconds:g} s": seconds for seconds in (TRAFFIC_SECONDS, LONGER * TRAFFIC_SECONDS)}
    return compare(f"Recording {VEHICLES} vehicles", _peaks(_run, options, lengths))


def _run(options: StudyOptions, seconds: float) -> Peaks:
    settings = EpisodeSettings(map=options.map, vehicles=VEHICLES, traffic=TRAFFIC, duration=seconds, seed=options.seed)
    record = simulate(EpisodeSpec(settings), spool_in=options.folder)
    record.save(options.folder)
    episode = peak_mb()
    write_episode_report(record, options.folder)
    return {"episode": episode, "report": peak_mb()}


def of_a_campaign(options: StudyOptions) -> StudyResult:
    if not find_spec("psutil"):
        return StudyResult({"notes": [f"Skipped: {missing_extra('Watching workers', 'bench')}"]})
    usual = ROUTES if options.quick else 1000
    lengths = {f"{count:,} episodes": count for count in (usual, LONGER * usual)}
    return compare("A campaign", _peaks(_campaign, options, lengths))


def _campaign(options: StudyOptions, episodes: int) -> Peaks:
    """The peak memory of this, the main process, and the most that any worker was seen to hold."""
    import psutil

    largest, finished = 0, Event()

    def watch() -> None:
        nonlocal largest
        while not finished.wait(SAMPLE_SECONDS):
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):  # it has just ended
                    if child.ppid() != os.getpid():  # direct children only guard the workers
                        largest = max(largest, child.memory_info().rss)

    Thread(target=watch, daemon=True).start()
    flags: dict[str, Any] = {"map": options.map, "traffic": TRAFFIC, "seed": options.seed, **SHORT_EPISODE}
    stress(routes=ROUTES, repeats=episodes // ROUTES, workers=WORKERS, out=options.folder / str(episodes), **flags)
    finished.set()
    return {"driver": peak_mb(), "worker": largest / MB}


def _peaks(work: Callable[..., Peaks], options: StudyOptions, lengths: Mapping[str, float]) -> dict[str, Peaks]:
    load_map(options.map)  # into the cache, since compiling it could be the peak
    peaks = {}
    for label, length in lengths.items():
        say(f"memory: {label}")
        with FreshProcess() as process:
            peaks[label] = process(work, options, length)
    return peaks


def compare(work: str, peaks: dict[str, Peaks]) -> StudyResult:
    """`peaks` are by the length of the work, the shorter first."""
    lengths = list(peaks)
    table, results, targets = [[work, *(f"{length}\nMB" for length in lengths), "Growth"]], {}, []
    for name in peaks[lengths[0]]:
        short, long = (each[name] for each in peaks.values())
        who = "main process" if name == "driver" else name  # "driver" is its key in results.json
        table.append([f"The {who}'s peak", f"{short:,.0f}", f"{long:,.0f}", f"{long / short:.2f}"])
        results[name] = {"lengths": lengths, "peaks_mb": [short, long], "growth": long / short}
        what, unit = f"the {who}'s peak of memory in {lengths[1]}", f"times that in {lengths[0]}"
        targets.append(at_most(what, [long / short], MOST_GROWTH, unit))
    return StudyResult(results, [table], targets)
