"""hdsim itself."""

import time

from hdsim_drivers.perception.state import LOOK_SECONDS
from hdsim_sim.episode import simulate
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_validation.bench.options import TRAFFIC
from hdsim_validation.bench.simulators.simulator import DT, Simulator, Work, Workload
from hdsim_validation.bench.timing import Timing


def run(trial: Workload) -> Timing:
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
    summary = simulate(EpisodeSpec(settings)).summary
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
