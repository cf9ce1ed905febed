"""Benchmark: vehicle-steps a CPU second on one core, beside SUMO, highway-env and Scenic's simulator."""

from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from statistics import median
from textwrap import fill

from hdsim.errors import InputError, missing_extra
from hdsim_sim.console import say
from hdsim_sim.episode import check_settings
from hdsim_sim.settings import EpisodeSettings
from hdsim_validation.bench import timing
from hdsim_validation.bench.simulators import DT, HDSIM, HIGHWAY_ENV, LIBSUMO, NEWTONIAN, Simulator, Work, Workload
from hdsim_validation.bench.timing import FreshProcess, Timing
from hdsim_validation.runner import StudyOptions, StudyResult

PEERS = (LIBSUMO, HIGHWAY_ENV, NEWTONIAN)
VEHICLES = 150
LEAST_RATIO = 10.0  # hdsim's rate over libsumo's
SPARE_MAP = "grid"  # for a simulator that cannot read the map given
WARMING_SHARE = 1 / 60  # a warm-up run's length, as a share of a timed one's
COLUMN_WIDTH = 24

Contender = tuple[Simulator, Workload]


def run(options: StudyOptions) -> StudyResult:
    check_settings(EpisodeSettings(map=options.map, vehicles=VEHICLES))
    present = [HDSIM, *(peer for peer in PEERS if peer.is_installed)]
    notes = [f"Skipped: {missing_extra(peer.name, 'bench')}" for peer in PEERS if peer not in present]
    contenders: list[Contender] = []

    def measure(contender: Contender, seed: int) -> Timing:
        simulator, workload = contender
        return processes[simulator](simulator.run, workload._replace(seed=seed))

    with ExitStack() as stack:
        processes = {simulator: stack.enter_context(FreshProcess(cores=1)) for simulator in present}
        for simulator, process in processes.items():
            say(f"peers: setting up {simulator.name}")
            seconds = simulator.seconds[not options.quick]
            workload = Workload(options.map, VEHICLES, seconds, options.seed, options.folder)
            workload = _warmed_up(simulator, process, workload, notes)
            sizes = filter(None, (VEHICLES, simulator.usual_vehicles))
            contenders += [(simulator, workload._replace(vehicles=vehicles)) for vehicles in sizes]
        return compare(timing.in_turns("peers", contenders, options.seeds(5, quick=2), measure), notes)


def _warmed_up(simulator: Simulator, process: FreshProcess, workload: Workload, notes: list[str]) -> Workload:
    """A short run loads whatever is loaded once, and shows whether the map can be read."""
    short = workload._replace(seconds=max(WARMING_SHARE * workload.seconds, DT))
    try:
        process(simulator.run, short)
    except InputError as error:
        if simulator is HDSIM:
            raise
        notes.append(f"{simulator.name} runs on '{SPARE_MAP}' instead. {error}")
        process(simulator.run, short._replace(map=SPARE_MAP))
        return workload._replace(map=SPARE_MAP)
    return workload


def compare(timings: dict[Contender, list[Timing]], notes: list[str]) -> StudyResult:
    """The table of rates, and the targets. hdsim's timings must come first."""
    (_, our_workload), ours = next(iter(timings.items()))
    headings = "Mean speed\nm/s", "Vehicle-steps\na CPU second", "hdsim does\ntimes that"
    table = [["Simulator", "Map", "Vehicles", *headings]]
    rows, targets = [], [timing.flowing("hdsim's traffic", timing.pooled(ours).mean_speed)]
    for (simulator, workload), runs in timings.items():
        total, rates = timing.pooled(runs), [run.rate for run in runs]
        ratios = timing.paired_ratios([run.rate for run in ours], rates)
        road, release = simulator.own_road or Path(workload.map).stem, version(simulator.package)
        lead = "" if runs is ours else timing.spread(ratios, ",.1f" if median(ratios) < 100 else ",.0f")
        means = f"{total.mean_vehicles:.1f}", f"{total.mean_speed:.1f}"
        table.append([f"{simulator.name} {release}", road, *means, timing.spread(rates, ",.0f"), lead])
        rows.append(
            {"name": simulator.name, "version": release, "map": road, "vehicles": workload.vehicles}
            | {"rate": median(rates), "ratio": median(ratios), "mean_speed": total.mean_speed}
            | {"computes": simulator.work._asdict(), "runs": [run._asdict() for run in runs]}
        )
        if simulator is LIBSUMO and workload.map == our_workload.map:
            targets.insert(0, timing.at_least("hdsim's rate", ratios, LEAST_RATIO, "times libsumo's", ".1f"))
    simulators = list(dict.fromkeys(simulator for simulator, _ in timings))
    computes = [["Computes", *(each.name for each in simulators)]]
    for aspect in Work._fields:
        computes.append([aspect.capitalize(), *(fill(getattr(each.work, aspect), COLUMN_WIDTH) for each in simulators)])
    return StudyResult({"dt": DT, "simulators": rows, "notes": notes}, [table, computes], targets)
