"""Study: vehicle-steps a CPU second on one core, beside SUMO's on the same map."""

import platform
import time
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

from hdsim.remote import Remote
from hdsim.roads.load import load_map
from hdsim_evaluation.studies.findings import Findings, Gate
from hdsim_evaluation.studies.options import Options
from hdsim_evaluation.studies.sumo_peer import SumoPeer, Timing, convert, netconvert_path
from hdsim_scenarios.episode import check_settings, run_episode, warm_up
from hdsim_scenarios.settings import EpisodeSettings

VEHICLES, TRAFFIC = 150, "mixed"
LEAST_RATIO = 3.0


def time_episode(settings: EpisodeSettings, folder: Path) -> Timing:
    """Placing, replacing and lapses are timed with the steps."""
    started = time.process_time()
    summary = run_episode(settings, None, folder)
    steps = summary["vehicle_steps"]
    return Timing(steps, time.process_time() - started, summary["mean_speed"], steps / summary["ticks"])


def run(options: Options, folder: Path) -> Findings:
    netconvert_path()
    repeats, seconds = (2, 60.0) if options.quick else (5, 600.0)
    settings = EpisodeSettings(map=options.map, vehicles=VEHICLES, traffic=TRAFFIC, duration=seconds, record=False)
    check_settings(settings)
    road_map = load_map(options.map)
    timings: dict[str, list[Timing]] = {"hdsim": [], "libsumo": []}
    with TemporaryDirectory() as scratch, closing(Remote(SumoPeer)) as sumo:
        network = convert(road_map.opendrive, options.map, Path(scratch))
        warm_up()
        time_episode(settings.model_copy(update={"duration": 10.0}), Path(scratch))  # loads whatever is loaded once
        for seed in options.seeds(repeats):
            timings["hdsim"].append(time_episode(settings.model_copy(update={"seed": seed}), Path(scratch)))
            timings["libsumo"].append(sumo.call("run", network, VEHICLES, seconds, settings.dt, seed))
    rates = {name: [run.vehicle_steps / run.cpu_s for run in runs] for name, runs in timings.items()}
    ratios = [ours / theirs for ours, theirs in zip(*rates.values(), strict=True)]
    table = [["Simulator", "Vehicle-steps\na CPU second", "\nrange", "Vehicles\nmean", "Mean speed\nm/s"]]
    for name, runs in timings.items():
        figures = f"{median(rates[name]):,.0f}", f"{min(rates[name]):,.0f} to {max(rates[name]):,.0f}"
        means = f"{mean(run.mean_vehicles for run in runs):.1f}", f"{mean(run.mean_speed for run in runs):.1f}"
        table.append([f"{name} {version(name)}", *figures, *means])
    results = {
        "map": road_map.name,
        "machine": platform.machine(),
        "ratio": median(ratios),
        "simulators": {
            name: {"version": version(name), "rate": median(rates[name]), "runs": [run._asdict() for run in runs]}
            for name, runs in timings.items()
        },
    }
    measured = f"{median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f} in {repeats} repeats)"
    gate = Gate(f"hdsim is at least {LEAST_RATIO:g} times as fast", measured, median(ratios) >= LEAST_RATIO)
    return Findings(results, [table], [gate])
