"""Benchmark: how many times real time a recorded and scored episode runs, and what calling a Python stack adds."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from hdsim.roads.load import load_map
from hdsim.routes.generate import generate_routes
from hdsim_evaluation.campaign.modes import route_plan
from hdsim_evaluation.campaign.plan import Job, Outcome
from hdsim_evaluation.campaign.worker import run_job
from hdsim_sim.console import say
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.hooks import play
from hdsim_sim.running import populate
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.user_stack import close_stack, live_stack
from hdsim_validation.bench.stacks import Follower, Playback
from hdsim_validation.bench.timing import TRAFFIC, FreshProcess, at_least, in_turns, spread
from hdsim_validation.runner import StudyOptions, StudyResult, never

VEHICLES = 30
LEAST_TIMES_REAL = 500.0
FAULTS = ("stack_error", "stack_timeout")
MOST_TICKS = 1000  # ticks of the episode in which calls are timed


class TimedEpisodes(NamedTuple):
    simulated_s: float
    wall_s: float
    cpu_s: float  # not counting a stack's own process
    scores: list[float]
    statuses: Sequence[str]


def run(options: StudyOptions) -> StudyResult:
    routes, seeds = 2 if options.quick else 8, options.seeds(3, quick=1)
    flags = {"map": options.map, "vehicles": VEHICLES, "traffic": TRAFFIC}
    stacks = {
        "basic": flags | {"stack": "basic"},
        "in_process": flags | {"stack": options.stack},
        "own_process": flags | {"stack": options.stack, "stack_process": True},
    }

    def measure(name: str, seed: int) -> TimedEpisodes:
        return process(drive, settings_from_flags(stacks[name] | {"seed": seed}), routes, options.folder)

    with FreshProcess(cores=1) as process:
        batches = in_turns("episode", stacks, seeds, measure)
        say("episode: the cost of a call")
        calls = process(call_cost_us, settings_from_flags(stacks["basic"] | {"seed": options.seed}), 2 * len(seeds) + 1)
    return compare(batches, calls, options.stack)


def drive(settings: EpisodeSettings, routes: int, scratch: Path) -> TimedEpisodes:
    """Run episodes as a campaign's worker does, after a short one that starts the stack and warms the caches."""
    jobs = list(next(route_plan(settings, [TRAFFIC], routes, 1).batches([])))
    with TemporaryDirectory(dir=scratch) as name:

        def finish(job: Job) -> Outcome:
            if isinstance(judged := run_job(Path(name), job), str):
                raise RuntimeError(f"The simulator failed:\n{judged}")
            return Outcome(job, *judged)

        finish(replace(jobs[0], path="first", spec=jobs[0].spec.with_settings(duration=1.0)))
        started, cpu_started = time.perf_counter(), time.process_time()
        outcomes = [finish(job) for job in jobs]
        wall_s, cpu_s = time.perf_counter() - started, time.process_time() - cpu_started
    summaries = [outcome.summary for outcome in outcomes]
    simulated_s, statuses = sum(each["simulated_s"] for each in summaries), [each["status"] for each in summaries]
    return TimedEpisodes(simulated_s, wall_s, cpu_s, [outcome.score or 0.0 for outcome in outcomes], statuses)


def compare(batches: dict[str, list[TimedEpisodes]], calls: dict[str, list[float]], stack: str) -> StudyResult:
    short = stack.rpartition(":")[2]
    labels = {"basic": "basic", "in_process": f"{short}, in process", "own_process": f"{short}, in its own process"}
    headings = [f"Stack, among {VEHICLES} vehicles", "Times real time", "\nby CPU time", "A call\nµs", "Simulated\ns"]
    table = [[*headings, "Driving score\nmean", "Endings"]]
    results: dict[str, Any] = {"stack": stack}
    speeds, faults = {}, 0
    for name, found in batches.items():
        speeds[name] = [batch.simulated_s / batch.wall_s for batch in found]
        by_cpu = None if name == "own_process" else median(batch.simulated_s / batch.cpu_s for batch in found)
        endings = Counter(status for batch in found for status in batch.statuses)
        faults += sum(endings[status] for status in FAULTS)
        simulated_s, score = sum(batch.simulated_s for batch in found), fmean(s for b in found for s in b.scores)
        row = [labels[name], spread(speeds[name], ",.0f"), "" if by_cpu is None else f"{by_cpu:,.0f}"]
        row += [spread(calls[name], ".0f") if name in calls else "", f"{simulated_s:,.0f}", f"{score:.1f}"]
        table.append([*row, ", ".join(f"{count} {ending}" for ending, count in endings.most_common())])
        results[name] = {"times_real_time": median(speeds[name]), "by_cpu_time": by_cpu}
        results[name] |= {"call_us": median(calls[name]) if name in calls else None}
        results[name] |= {"runs": [batch._asdict() for batch in found]}
    target = at_least(
        "an episode of basic, recorded and scored,", speeds["basic"], LEAST_TIMES_REAL, "times real time", ",.0f"
    )
    return StudyResult(results, [table], [target, never("stack fails", faults)])


def call_cost_us(settings: EpisodeSettings, repeats: int) -> dict[str, list[float]]:
    """The µs that calling a stack adds to a step, over the same episode played back: the stack's sensors, leaving the
    compiled loop, building the observation, checking the control, and the pipe to a process of its own."""
    road_map = load_map(settings.map, settings.signals)
    route = generate_routes(road_map, 1, settings.seed)[0]

    def drive(stack: type | None, playback: Any = None, **changes: Any) -> tuple[Simulation, float]:
        own = settings.model_copy(update={"stack": stack and f"{stack.__module__}:{stack.__name__}", **changes})
        simulation = Simulation(road_map, own, route, stack=live_stack(own, road_map, route), playback=playback)
        populate(simulation)
        started = time.perf_counter()
        play(simulation, [], MOST_TICKS)
        return simulation, time.perf_counter() - started

    first = drive(Follower)[0]
    commands = first.ego_buffers.commands
    known = {"controls": commands[["accel", "steer"]].tolist()}
    costs: dict[str, list[float]] = {}
    for name, own_process in (("in_process", False), ("own_process", True)):
        for _ in range(repeats):
            played, without = drive(None, commands)
            called, with_calls = drive(Playback, stack_args=known, stack_process=own_process)
            if called.trace_hash != played.trace_hash:
                raise RuntimeError("The same controls gave two different episodes.")
            costs.setdefault(name, []).append(1e6 * (with_calls - without) / called.tick)
    close_stack()
    return costs
