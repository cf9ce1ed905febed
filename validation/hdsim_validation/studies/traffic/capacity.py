"""Study: the capacity of one lane: a queue's saturation flow at a light, and a motorway's fundamental diagram."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from hdsim.engine.backend import Pose
from hdsim.jit import Floats
from hdsim.roads.builtin.maps import MAIN_KMH
from hdsim.roads.tables import AMBER, GREEN, RED
from hdsim_evaluation.calibration.following import NO_OVERRIDES, Overrides
from hdsim_evaluation.calibration.one_lane_roads import light_approach, ring
from hdsim_sim.hooks import Lapses, TraceCollector, play
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import Enter
from hdsim_sim.traffic.actor_sampler import ActorSampler
from hdsim_sim.traffic.spawn_points import speed_behind
from hdsim_validation.runner import StudyOptions, StudyResult, Target, never

DISCHARGE_RANGE = (1500.0, 2100.0)  # vehicles an hour of green
PEAK_RANGE = (1800.0, 2400.0)  # vehicles an hour

STREET_KMH = 50
GREEN_SECONDS, AMBER_SECONDS, RED_SECONDS = 30.0, 3.0, 45.0
GREENS = 3  # green phases for each queue
QUEUE = 72  # vehicles: more than those greens can serve
QUEUE_SPACING = 10.0  # m at the start; drivers close up as they see fit during the first red
STARTERS = 4  # vehicles whose headways hold the time lost in starting, and are left out of the saturation flow

RING = 4000.0  # m; wide enough to be driven at the limit
DENSITIES = (5, 10, 14, 16, 18, 20, 22, 24, 27, 30, 35, 45, 60, 80, 110)  # vehicles a km
QUICK_DENSITIES = (10, 18, 22, 27, 45)


class Discharge(NamedTuple):
    crossings: list[Floats]  # for each green, the seconds after its start at which fronts crossed the line
    collisions: int


class RingRun(NamedTuple):
    density: float  # vehicles a km
    flow: float  # vehicles an hour
    collisions: int


def _line_up(simulation: Simulation, poses: list[Pose]) -> None:
    sampler = ActorSampler(simulation.settings)
    for actor, pose in enumerate(poses, 1):
        simulation.apply(Enter(0, actor, sampler.body(actor), pose, sampler.style(actor)))


def discharge(seed: int, overrides: Overrides = NO_OVERRIDES) -> Discharge:
    settings = EpisodeSettings(vehicles=QUEUE, seed=seed)
    simulation = overrides.simulation(light_approach((QUEUE + 2) * QUEUE_SPACING, 400.0, STREET_KMH), settings)
    _line_up(simulation, [Pose(-QUEUE_SPACING * place, 0.0, 0.0, 0.0) for place in range(1, QUEUE + 1)])
    trace, lapses, now, starts = TraceCollector(), Lapses(), 0.0, []
    for state, seconds in [(RED, RED_SECONDS), (GREEN, GREEN_SECONDS), (AMBER, AMBER_SECONDS)] * GREENS + [(RED, 5.0)]:
        starts += [now] * (state == GREEN)
        simulation.backend.set_light(0, state, seconds + 1.0)
        now += seconds
        play(simulation, [lapses, trace], round(now / settings.dt))
    rows = trace.rows()
    rows = rows[np.abs(rows["x"]) < 20.0]  # near the line
    tracks = (rows[rows["id"] == actor] for actor in np.unique(rows["id"]))
    fronts = ((track["x"] + track["length"] / 2, track["tick"] * settings.dt) for track in tracks)
    times = np.sort([np.interp(0.0, front, t) for front, t in fronts if front[-1] > 0.0])
    cycles = np.split(times, np.searchsorted(times, starts))[1:]
    return Discharge([cycle - start for cycle, start in zip(cycles, starts, strict=True)], len(trace.collisions))


def saturation_flow(crossings: list[Floats]) -> float:
    """Vehicles an hour, from the mean headway between the fourth vehicle and the last to cross on green."""
    runs = [times[times <= GREEN_SECONDS][STARTERS - 1 :] for times in crossings]
    headways = np.concatenate([np.diff(run) for run in runs])
    return 3600.0 / float(headways.mean()) if len(headways) else 0.0


def whole_green_flow(crossings: list[Floats]) -> float:
    """Vehicles an hour of green, counting all that a green lets through, those on its amber too."""
    return 3600.0 * sum(map(len, crossings)) / (GREEN_SECONDS * len(crossings))


def ring_run(
    density: float, seed: int, settling: float, measured: float, overrides: Overrides = NO_OVERRIDES
) -> RingRun:
    """Flow is the distance that all vehicles cover, over the ring's length and the time."""
    count, radius = round(density * RING / 1000.0), RING / math.tau
    settings = EpisodeSettings(vehicles=count, seed=seed, record=False)
    simulation = overrides.simulation(ring(RING, MAIN_KMH), settings)
    gap = RING / count - 5.0
    speed = min(0.8 * speed_behind(gap, math.inf), 0.85 * MAIN_KMH / 3.6)
    angles = np.linspace(0.0, math.tau, count, endpoint=False) + 0.001
    poses = [Pose(radius * math.cos(a), radius * math.sin(a), 0.0, a + math.pi / 2, speed) for a in angles]
    _line_up(simulation, poses)
    trace, lapses, tally = TraceCollector(), Lapses(), simulation.trace.tally[0]
    play(simulation, [lapses, trace], round(settling / settings.dt))
    before = float(tally["speed_sum"])
    play(simulation, [lapses, trace], round((settling + measured) / settings.dt))
    metres = (float(tally["speed_sum"]) - before) * settings.dt
    return RingRun(1000.0 * count / RING, 3600.0 * metres / (RING * measured), len(trace.collisions))


def _within(what: str, value: float, low: float, high: float) -> Target:
    return Target(f"{what} is {low:,g} to {high:,g}", f"{value:,.0f}", bool(low <= value <= high))


def run(options: StudyOptions) -> StudyResult:
    quick, overrides = options.quick, options.overrides
    queues = options.call_all("Queues", discharge, ((seed, overrides) for seed in options.seeds(20, quick=2)))
    crossings = [times for queue in queues for times in queue.crossings]
    saturation, whole = saturation_flow(crossings), whole_green_flow(crossings)
    densities, seconds = (QUICK_DENSITIES, (150.0, 100.0)) if quick else (DENSITIES, (600.0, 300.0))
    calls = ((density, seed, *seconds, overrides) for density in densities for seed in options.seeds(2, quick=1))
    runs = options.call_all("Rings", ring_run, calls)
    flows = {density: float(np.mean([run.flow for run in runs if run.density == density])) for density in densities}
    collisions = sum(queue.collisions for queue in queues) + sum(run.collisions for run in runs)
    results = {
        "queue": {"saturation_flow": saturation, "whole_green_flow": whole, "greens": len(crossings)},
        "motorway": {"peak_flow": max(flows.values()), "runs": [run._asdict() for run in runs]},
        "collisions": collisions,
    }
    table = [["Density\nvehicles/km", "Flow\nvehicles/h", "Speed\nkm/h"]]
    table += [[str(density), f"{flow:,.0f}", f"{flow / density:.0f}"] for density, flow in flows.items()]
    targets = [
        _within("a queue's saturation flow, in vehicles an hour,", saturation, *DISCHARGE_RANGE),
        _within("its flow over whole greens", whole, *DISCHARGE_RANGE),
        _within("a motorway lane's peak flow", max(flows.values()), *PEAK_RANGE),
        never("collision", collisions),
    ]
    return StudyResult(results, [table], targets, {"capacity.png": _plot(crossings, runs, flows)})


def _plot(crossings: list[Floats], runs: list[RingRun], flows: dict[int, float]) -> Figure:
    figure = Figure(figsize=(10.0, 4.0), layout="constrained")
    motorway, queue = figure.subplots(1, 2)
    motorway.axhspan(*PEAK_RANGE, color="0.9", label="range for the peak")
    motorway.plot([0, *flows], [0, *flows.values()], label="mean")
    motorway.plot([run.density for run in runs], [run.flow for run in runs], "k.", label="one run")
    motorway.set(title=f"Motorway lane, {MAIN_KMH} km/h", xlabel="Density (vehicles/km)", ylabel="Flow (vehicles/h)")
    motorway.set(xlim=(0, None), ylim=(0, None))
    queue.axhspan(*(3600.0 / flow for flow in DISCHARGE_RANGE), color="0.9", label="range for saturation flow")
    headways = [np.diff(times, prepend=0.0) for times in crossings]
    places = range(1, min(map(len, headways)) + 1)
    for cycle in headways:
        queue.plot(range(1, len(cycle) + 1), cycle, "k.", alpha=0.2)
    queue.plot(places, [np.mean([cycle[place - 1] for cycle in headways]) for place in places], label="mean")
    queue.set(title=f"Queue at a light, {STREET_KMH} km/h", xlabel="Place in the queue", ylabel="Headway (s)")
    queue.set_ylim(bottom=0)
    queue.locator_params(axis="x", integer=True)
    for axes in (motorway, queue):
        axes.legend(frameon=False, loc="lower center")
    return figure
