"""Vehicle-steps a CPU second on one core, beside other simulators'."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from textwrap import fill
from typing import Any

from hdsim.errors import InputError
from hdsim.extras import missing_extra
from hdsim_sim.console import say
from hdsim_sim.episode import check_settings
from hdsim_sim.settings import EpisodeSettings
from hdsim_validation.bench.options import BenchOptions
from hdsim_validation.bench.simulators import (
    DT,
    HDSIM,
    HIGHWAY_ENV,
    LIBSUMO,
    NEWTONIAN,
    Simulator,
    Work,
    Workload,
)
from hdsim_validation.bench.timing import (
    FreshProcess,
    Timing,
    at_least,
    flowing,
    on_cores,
    paired_ratios,
    pooled,
    spread,
)
from hdsim_validation.runner import Rows, StudyResult

PEERS = (LIBSUMO, HIGHWAY_ENV, NEWTONIAN)
VEHICLES = 150
LEAST_RATIO = 10.0  # to libsumo
SPARE_MAP = "grid"  # for a peer that cannot read the one given
WARMING_SHARE = 1 / 60  # of a run's length
COLUMN_WIDTH = 24


@dataclass
class Entry:
    """A simulator on one map with one number of vehicles."""

    simulator: Simulator
    trial: Workload
    runs: list[Timing] = field(default_factory=list)

    @property
    def rates(self) -> list[float]:
        return [run.rate for run in self.runs]


def run(options: BenchOptions, scratch: Path) -> StudyResult:
    check_settings(EpisodeSettings(map=options.map, vehicles=VEHICLES))
    present = [HDSIM, *(peer for peer in PEERS if all(map(find_spec, peer.modules)))]
    notes = [f"Skipped: {missing_extra(peer.name, 'bench')}" for peer in PEERS if peer not in present]
    entries, seeds = [], options.seeds(2 if options.quick else 5)
    with on_cores(1), ExitStack() as stack:
        processes = {simulator: stack.enter_context(FreshProcess()) for simulator in present}
        for simulator, process in processes.items():
            say(f"peers: setting up {simulator.name}")
            trial = Workload(options.map, VEHICLES, simulator.seconds[not options.quick], options.seed, scratch)
            entries.append(Entry(simulator, _warmed_up(simulator, process, trial, notes)))
            if simulator.usual_vehicles:
                entries.append(Entry(simulator, entries[-1].trial._replace(vehicles=simulator.usual_vehicles)))
        for number, seed in enumerate(seeds, 1):
            say(f"peers: repeat {number} of {len(seeds)}")
            for entry in entries:
                entry.runs.append(processes[entry.simulator](entry.simulator.run, entry.trial._replace(seed=seed)))
    return compare(entries, notes)


def _warmed_up(simulator: Simulator, process: FreshProcess, trial: Workload, notes: list[str]) -> Workload:
    """A short run loads whatever is loaded once, and shows whether the map can be read."""
    short = trial._replace(seconds=max(WARMING_SHARE * trial.seconds, DT))
    try:
        process(simulator.run, short)
    except InputError as error:
        if simulator is HDSIM:
            raise
        notes.append(f"{simulator.name} runs on '{SPARE_MAP}' instead. {error}")
        process(simulator.run, short._replace(map=SPARE_MAP))
        return trial._replace(map=SPARE_MAP)
    return trial


def compare(entries: list[Entry], notes: list[str]) -> StudyResult:
    """hdsim's entry comes first."""
    ours = entries[0]
    table = [
        ["Simulator", "Map", "Vehicles", "Mean speed\nm/s", "Vehicle-steps\na CPU second", "hdsim does\ntimes that"]
    ]
    rows: list[dict[str, Any]] = []
    gates = [flowing("hdsim's traffic", pooled(ours.runs).mean_speed)]
    for entry in entries:
        simulator, total, ratios = entry.simulator, pooled(entry.runs), paired_ratios(ours.rates, entry.rates)
        road, release = simulator.own_road or Path(entry.trial.map).stem, version(simulator.package)
        lead = "" if entry is ours else spread(ratios, ",.1f" if median(ratios) < 100 else ",.0f")
        means = f"{total.mean_vehicles:.1f}", f"{total.mean_speed:.1f}"
        table.append([f"{simulator.name} {release}", road, *means, spread(entry.rates, ",.0f"), lead])
        rows.append(
            {"name": simulator.name, "version": release, "map": road, "vehicles": entry.trial.vehicles}
            | {"rate": median(entry.rates), "ratio": median(ratios), "mean_speed": total.mean_speed}
            | {"computes": simulator.work._asdict(), "runs": [run._asdict() for run in entry.runs]}
        )
        if simulator is LIBSUMO and entry.trial.map == ours.trial.map:
            gates.insert(0, at_least("hdsim's rate", ratios, LEAST_RATIO, "times libsumo's", ".1f"))
    simulators = list(dict.fromkeys(entry.simulator for entry in entries))
    return StudyResult({"dt": DT, "simulators": rows, "notes": notes}, [table, _work_table(simulators)], gates)


def _work_table(simulators: list[Simulator]) -> Rows:
    rows = [
        [aspect.capitalize(), *(fill(getattr(each.work, aspect), COLUMN_WIDTH) for each in simulators)]
        for aspect in Work._fields
    ]
    return [["Computes", *(each.name for each in simulators)], *rows]
