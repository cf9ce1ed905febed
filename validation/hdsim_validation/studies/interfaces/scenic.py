"""Study: whether other people's Scenic programs run, and hdsim's speed under Scenic beside Scenic's own simulator."""

import random
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim_scenarios.loaders import import_scenic, load_scenario
from hdsim_sim.console import say
from hdsim_sim.episode import simulate
from hdsim_sim.replay import replay
from hdsim_sim.results_folder import EPISODES_FOLDER, MAPS_FOLDER
from hdsim_validation.bench.simulators import NEWTONIAN_MODEL, compile_program
from hdsim_validation.bench.timing import in_turns
from hdsim_validation.runner import StudyOptions, StudyResult, never

DRIVERS = {"own": None, "basic": "basic"}  # who drives the ego: its own behaviour, or a stack
MODELS = {"hdsim": "hdsim_scenarios.scenic.model", "Newtonian": NEWTONIAN_MODEL}
BEHAVIOURS = {
    "FollowLaneBehavior(8)": tuple(MODELS),
    "ConstantThrottleBehavior(0.05)": tuple(MODELS),
    "HumanDriver()": ("hdsim",),
}
CARS = 10
PROGRAM = """
param map = 'grid:3x3'
param render = False
model scenic.domains.driving.model
for lane in [road.lanes[0] for road in network.roads if road.centerline.length > 40][:{cars}]:
    ego = new Car at lane.centerline.pointAlongBy(5), with behavior {behaviour}
"""


def run(options: StudyOptions) -> StudyResult:
    import_scenic("The study 'scenic'")
    files = list(_files(options.programs))
    programs = [_try(name, path, number, options) for number, (name, path) in enumerate(files)]
    speeds = [_speeds(behaviour, options) for behaviour in BEHAVIOURS]
    outcomes = [program[driver] for program in programs for driver in DRIVERS]
    tried = [["Program", "With its own ego", "With basic as ego"]]
    tried += [[program["name"], *(_cell(program[driver]) for driver in DRIVERS)] for program in programs]
    timed = [[f"Steps a CPU second, {CARS} cars", *MODELS]]
    timed += [[row["behaviour"], *(f"{row[name]:,.0f}" if name in row else "" for name in MODELS)] for row in speeds]
    targets = [
        never("run fails", sum("error" in outcome for outcome in outcomes)),
        never("replay differs", sum(outcome.get("replays") is False for outcome in outcomes)),
    ]
    tables = [tried, timed] if programs else [timed]
    return StudyResult({"programs": programs, "steps_per_second": speeds}, tables, targets if programs else [])


def _files(given: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    for root in given:
        found = [root] if root.is_file() else sorted(root.rglob("*.scenic"))
        if not found:
            raise InputError(f"--programs '{root}' is neither a file nor a folder with .scenic files.")
        yield from ((path.relative_to(root.parent).as_posix(), path) for path in found)


def _try(name: str, path: Path, number: int, options: StudyOptions) -> dict[str, Any]:
    result: dict[str, Any] = {"name": name}
    for driver, stack in DRIVERS.items():
        episode = options.folder / EPISODES_FOLDER / f"{number:04d}-{path.stem}-{driver}"
        flags = {"stack": stack, "seed": options.seed, "duration": 5.0 if options.quick else 20.0}
        try:
            source = load_scenario(path)
            record = simulate(source.episode(source.settings(flags)))
        except InputError as error:
            result[driver] = {"error": str(error)}
        else:
            record.save(episode, options.folder / MAPS_FOLDER)
            kept = {key: record.summary.get(key) for key in ("status", "simulated_s", "collisions", "scenario")}
            result[driver] = kept | {"replays": replay(episode)["identical"]}
        say(f"{name}, {driver}: {_cell(result[driver])}")
    return result


def _cell(outcome: dict[str, Any]) -> str:
    if "error" in outcome:
        return outcome["error"]
    status = "terminated" if outcome["scenario"]["terminated"] else outcome["status"]
    replayed = "" if outcome["replays"] else ", THE REPLAY DIFFERS"
    return f"{status} at {outcome['simulated_s']:g} s, collisions: {outcome['collisions']}{replayed}"


def _speeds(behaviour: str, options: StudyOptions) -> dict[str, Any]:
    """Steps a CPU second in each simulator, from the same scene. Making the scene is left out."""
    text = PROGRAM.format(cars=CARS, behaviour=behaviour)
    scenarios = {name: compile_program(text, MODELS[name]) for name in BEHAVIOURS[behaviour]}

    def rate(name: str, seed: int) -> float:
        random.seed(seed)
        scene, simulator = scenarios[name].generate()[0], scenarios[name].getSimulator()
        started = time.process_time()
        steps = simulator.simulate(scene, maxSteps=10 if options.quick else 100, timestep=0.1).currentTime
        return steps / (time.process_time() - started)

    rates = in_turns(behaviour, scenarios, options.seeds(5, quick=1), rate)
    return {"behaviour": behaviour, **{name: statistics.median(each) for name, each in rates.items()}}
