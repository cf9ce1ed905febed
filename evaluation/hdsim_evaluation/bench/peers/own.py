"""hdsim itself."""

import time

from hdsim_drivers.perception.state import LOOK_SECONDS
from hdsim_evaluation.bench.options import TRAFFIC
from hdsim_evaluation.bench.peers.simulator import DT, Simulator, Trial, Work
from hdsim_evaluation.bench.timing import Timing
from hdsim_scenarios.episode import run_episode
from hdsim_scenarios.settings import EpisodeSettings


def run(trial: Trial) -> Timing:
    settings = EpisodeSettings(
        map=trial.map,
        vehicles=trial.vehicles,
        traffic=TRAFFIC,
        duration=trial.seconds,
        dt=DT,
        seed=trial.seed,
        record=False,
    )
    started = time.process_time()
    summary = run_episode(settings, None, trial.scratch)
    steps = summary["vehicle_steps"]
    return Timing(steps, time.process_time() - started, summary["mean_speed"], steps / summary["ticks"])


WORK = Work(
    driving="Following, lane changes and giving way, on what is perceived",
    steering="Bicycle model, free of the lanes",
    sensing=f"Range and field of view, every {LOOK_SECONDS:g} s",
    occlusion="By other vehicles, at each look",
    perception="A program for each driver: delay, misjudgement, lapses",
    collisions="Swept boxes, everywhere, every step",
    junctions="Each driver judges the gaps that it sees",
    lights="Yes",
    timed="The whole episode, with placing and replacing",
)
HDSIM = Simulator("hdsim", "hdsim", (), run, (60.0, 600.0), WORK)
