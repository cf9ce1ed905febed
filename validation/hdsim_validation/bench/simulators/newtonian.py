"""Scenic's Newtonian simulator."""

import random
import sys
import time
from contextlib import redirect_stdout
from importlib import import_module
from statistics import fmean
from typing import Any

from hdsim.errors import InputError
from hdsim_scenarios.loaders import import_scenic
from hdsim_validation.bench.simulators.simulator import DT, Simulator, Work, Workload
from hdsim_validation.bench.timing import Timing

NEWTONIAN_MODEL = "scenic.simulators.newtonian.driving_model"
SPEED = 8.0  # m/s, at which the cars start and which they hold
SETTLING_STEPS = 2  # in which the behaviours start, and which are not timed

# Nothing collides in this simulator, so cars may start anywhere.
PROGRAM = """
import random
param render = False
model scenic.domains.driving.model

lanes = [lane for road in network.roads for lane in road.lanes if lane.maneuvers]
dice = random.Random(globalParameters.seed)
for lane in dice.choices(lanes, [lane.centerline.length for lane in lanes], k=globalParameters.cars):
    spot = lane.centerline.pointAlongBy(dice.uniform(0.1, 0.9), normalized=True)
    ego = new Car at spot, with speed {speed}, with behavior FollowLaneBehavior({speed}, lane),
        with allowCollisions True, with regionContainedIn None

monitor Stopwatch():
    while True:
        globalParameters.each_step(simulation().objects)
        wait

require monitor Stopwatch()
"""


def compile_program(text: str, model: str, params: dict[str, Any] | None = None) -> Any:
    """Its map may be any that hdsim takes, and Scenic's strictness about outlines is waived."""
    import_scenic("Timing Scenic")
    from hdsim_scenarios.scenic.maps import own_map_loading

    with own_map_loading(), redirect_stdout(sys.stderr):  # pygame greets
        return import_module("scenic").scenarioFromString(text, params or {}, model=model, mode2D=True)


def run(trial: Workload) -> Timing:
    ends: list[float] = []
    starts: list[float] = []
    speeds: list[float] = []

    def each_step(cars: list[Any]) -> None:
        ends.append(time.process_time())
        speeds.append(fmean(car.speed for car in cars))
        starts.append(time.process_time())

    params = {"map": trial.map, "cars": trial.vehicles, "seed": trial.seed, "each_step": each_step}
    random.seed(trial.seed)
    try:
        scenario = compile_program(PROGRAM.format(speed=SPEED), NEWTONIAN_MODEL, params)
        steps = SETTLING_STEPS + round(trial.seconds / DT)
        finished = scenario.getSimulator().simulate(scenario.generate()[0], maxSteps=steps, timestep=DT)
    except (IndexError, AssertionError) as error:  # from lanes that its reader left unusable
        raise InputError(f"Scenic cannot drive on the map '{trial.map}' ({type(error).__name__}).") from error
    if finished is None:
        raise InputError(f"Scenic rejects its own simulation on the map '{trial.map}'.")
    timed = [end - start for start, end in zip(starts[SETTLING_STEPS:], ends[SETTLING_STEPS + 1 :], strict=False)]
    return Timing(len(timed) * trial.vehicles, sum(timed), fmean(speeds[SETTLING_STEPS + 1 :]), trial.vehicles)


WORK = Work(
    driving="FollowLaneBehavior: a set speed, whoever is ahead",
    steering="A turning circle, steered to a lane",
    sensing="No",
    occlusion="No",
    perception="No",
    collisions="No",
    junctions="Driven through, with no giving way",
    lights="No",
    timed="Steps, with behaviours and no drawing",
)
NEWTONIAN = Simulator("Scenic's Newtonian", "scenic", ("scenic",), run, (0.3, 2.0), WORK)
