"""Study: whether drivers and `basic` behave in CARLA's world, through the real client, as on the embedded engine."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hdsim.jit import Table
from hdsim.roads.load import load_map
from hdsim_carla.backend.conformance import open_case
from hdsim_evaluation.api import stress
from hdsim_evaluation.calibration.following import MOST_AT_ONCE, NO_OVERRIDES, SAMPLER_BLOCK
from hdsim_sim.console import say
from hdsim_sim.hooks import Lapses, TraceCollector, play
from hdsim_sim.replay import blank_simulation, recorded_script
from hdsim_sim.running import populate
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.traffic.actor_sampler import ActorSampler
from hdsim_sim.warm_up import warm_up_aloud
from hdsim_validation.carla_server_process import running_server
from hdsim_validation.runner import StudyOptions, StudyResult, Target
from hdsim_validation.studies.drivers.behaviour import DT, MEASURES, ROUNDS, observe
from hdsim_validation.studies.drivers.traits import EFFECTS

LEAST_SCORE, MOST_APART, MOST_MS = 95.0, 0.15, 3.0
TIMED_DRIVERS = 70
DETUNINGS = {
    "as it is": [],
    "weak": ["--engine-scale", "0.7", "--brake-scale", "0.7", "--drag-scale", "1.3", "--control-delay", "1"],
    "strong": ["--engine-scale", "1.3", "--brake-scale", "1.3", "--drag-scale", "0.7", "--control-delay", "1"],
}


def trait_measures(port: int, count: int, rounds: int, seed: int) -> list[dict[str, Any]]:
    """Each trait's measures in both worlds, with the same drivers and random numbers. The traits share the drives."""
    mix, backend = ",".join(EFFECTS), {"backend": "carla", "port": port}
    sampler = ActorSampler(EpisodeSettings(traffic=mix, seed=seed, vehicles=SAMPLER_BLOCK))
    styles = np.array([sampler.style(number + 1) for number in range(count)])
    here, there = (
        observe(mix, count, seed, DT, overrides, rounds)
        for overrides in (NO_OVERRIDES, replace(NO_OVERRIDES, backend=backend))
    )
    rows = []
    for trait, effects in EFFECTS.items():
        own = np.flatnonzero(styles == trait).astype(np.int32)
        for name in effects.keys() - ({"reaction_growth"} if rounds < ROUNDS else set()):
            embedded, carla = (MEASURES[name].of(behaviour.of(own)) for behaviour in (here, there))
            rows.append({"trait": trait, "measure": name, "drivers": len(own), "embedded": embedded, "carla": carla})
    return sorted(rows, key=lambda row: (row["trait"], row["measure"]))


def _lane_keeping(rows: Table, lanes: Table) -> dict[str, float]:
    """From TRACE rows: how far from their lanes' centres, how fast, and how smoothly vehicles go."""
    steady = (rows["speed"] > 2.0) & (rows["indicator"] == 0) & (lanes["junction"][rows["lane"]] < 0)
    return {
        "lane_p95": float(np.percentile(np.abs(rows["d"][steady]), 95)),
        "mean_speed": float(rows["speed"].mean()),
        "speed_p95": float(np.percentile(rows["speed"], 95)),
        "accel_sd": float(rows["accel"].std()),
    }


def _drive(flags: dict[str, Any], routes: int, folder: Path) -> dict[str, float]:
    result = stress(traffic="normal", routes=routes, repeats=1, workers=1, out=folder, overwrite=True, **flags)
    episodes = [SavedEpisode(folder / row["path"]) for row in result.episodes]
    trace = TraceCollector()
    for episode in episodes:  # trajectories do not hold the place in the lane, but a replay does
        play(blank_simulation(episode), [recorded_script(episode), trace], episode.summary["ticks"])
    return {
        "score": float(np.mean([row["driving_score"] or 0.0 for row in result.episodes])),
        "collisions": sum(episode.summary["collisions"] for episode in episodes),
        **_lane_keeping(trace.rows(), episodes[0].road_map.roads.lanes),
    }


def _own_ms(flags: dict[str, Any], seconds: float) -> dict[str, float]:
    """hdsim's own time for a tick. The CPU time is that of all this process's threads, the client's too."""
    settings = EpisodeSettings(**flags, vehicles=TIMED_DRIVERS, traffic="mixed", dt=0.05, record=True)
    with open_case(settings, load_map(settings.map)) as it:
        populate(it.simulation)
        it.go(1.0, lapses := Lapses())
        wall, cpu, waited = time.perf_counter(), time.process_time(), it.backend.waited
        it.go(seconds, lapses)
        wall, cpu, waited = time.perf_counter() - wall, time.process_time() - cpu, it.backend.waited - waited
    scale = 1e3 * settings.dt / seconds
    return {"own_ms": scale * (wall - waited), "cpu_ms": scale * cpu, "step_ms": scale * wall}


def run(options: StudyOptions) -> StudyResult:
    warm_up_aloud()
    routes, world = 1 if options.quick else 4, {"map": options.map, "seed": options.seed}
    drives = {"embedded": _drive(world, routes, options.folder / "embedded")}
    for name, flags in DETUNINGS.items():
        say(f"The server's vehicles: {name}.")
        with running_server("--map", options.map, *flags) as server:
            there = world | {"backend": "carla", "port": server.port}
            drives[f"CARLA, {name}"] = _drive(there, routes, options.folder / name.replace(" ", "-"))
            if not flags:
                timing = _own_ms(there, 10.0 if options.quick else 60.0)
                size = (10, 4) if options.quick else (MOST_AT_ONCE // 2, ROUNDS)
                traits = trait_measures(server.port, *size, options.seed)

    headings = ["Score of\nbasic", "Collisions\nof anybody", "Off the lane's\ncentre, p95 m", "Mean speed\nm/s"]
    table = [["World", *headings, "Speed p95\nm/s", "Accel sd\nm/s²"]]
    table += [[name, *(f"{value:.4g}" for value in row.values())] for name, row in drives.items()]
    measures = [["Trait", "Measure", "Drivers", "Embedded", "CARLA", "Difference"]]
    for row in traits:
        row["difference"] = row["carla"] / row["embedded"] - 1.0
        values = (f"{row['embedded']:.3f}", f"{row['carla']:.3f}", f"{row['difference']:+.1%}")
        measures.append([row["trait"], MEASURES[row["measure"]].label, str(row["drivers"]), *values])
    worst, least = max(abs(row["difference"]) for row in traits), min(row["score"] for row in drives.values())
    timed = "{own_ms:.2f} ms; {cpu_ms:.2f} ms of CPU; {step_ms:.2f} ms with the server".format(**timing)
    targets = [
        Target(f"basic scores {LEAST_SCORE:g} or more in every world", f"{least:.1f} at least", least >= LEAST_SCORE),
        Target(f"each trait's measure is within {MOST_APART:.0%}", f"{worst:.1%} at most", worst <= MOST_APART),
        Target(f"a tick of {TIMED_DRIVERS} drivers takes under {MOST_MS:g} ms", timed, timing["own_ms"] < MOST_MS),
    ]
    return StudyResult({"drives": drives, "traits": traits, "timing": timing}, [table, measures], targets)
