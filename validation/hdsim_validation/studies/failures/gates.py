"""Whether sound stacks pass `--fail-on at_fault` in normal traffic, on any map."""

from pathlib import Path
from typing import Any

from hdsim.roads.load import load_map
from hdsim_evaluation.regression.gate import apply_gate
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.traffic.spawn_points import spawn_points_of
from hdsim_validation.runner import Gate, Options, StudyResult, drivable_maps
from hdsim_validation.studies.failures.campaigns import campaign

SOUND_STACKS: dict[str, dict[str, Any]] = {
    "basic": {"stack": "basic"},
    "careful": {"stack": "careful"},
    "basic at 7 m/s": {"stack": "basic", "ego_max_speed": 7.0},
}
FULLEST = 0.2  # share of the places where a car can stand, on a map that is small for the usual traffic


def _trial(options: Options, folder: Path, name: str, source: str, flags: dict[str, Any]) -> dict[str, Any]:
    road_map = load_map(source)
    vehicles = min(EpisodeSettings().vehicles, int(FULLEST * len(spawn_points_of(road_map))))
    size = {"routes": 1, "repeats": 1} if options.quick else {"routes": 4, "repeats": 2}
    flags = {"map": source, "traffic": ["normal"], "vehicles": vehicles, "seed": options.seed, **size, **flags}
    document = campaign(options, folder, name, record=False, **flags)
    gate, episodes = apply_gate(document, "at_fault"), document["episodes"]
    assert gate
    return {
        "map": road_map.name,
        "path": name,
        "episodes": len(episodes),
        "km": sum(row["distance_m"] or 0.0 for row in episodes) / 1000,
        "passed": gate["passed"],
        "reasons": gate["reasons"],
    }


def run(options: Options, folder: Path) -> StudyResult:
    sources = drivable_maps(options.maps)
    stacks = {
        stack: [_trial(options, folder, f"{place:02d}-{number}", source, flags) for place, source in enumerate(sources)]
        for number, (stack, flags) in enumerate(SOUND_STACKS.items())
    }
    table, reasons, gates = [["Stack", "Maps", "Episodes", "km"]], [["Failed", "On", "Why"]], []
    for stack, trials in stacks.items():
        totals = (f"{sum(each[name] for each in trials):,.0f}" for name in ("episodes", "km"))
        table.append([stack, str(len(trials)), *totals])
        reasons += [[stack, each["map"], reason] for each in trials for reason in each["reasons"]]
        passed = sum(each["passed"] for each in trials)
        gates.append(Gate(f"{stack} passes at_fault on every map", f"{passed} of {len(trials)}", passed == len(trials)))
    return StudyResult({"stacks": stacks}, [table, reasons] if len(reasons) > 1 else [table], gates)
