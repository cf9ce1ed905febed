"""Study: whether sound stacks pass the CI gate `--fail-on at_fault` in normal traffic, on any map."""

from typing import Any, cast

from hdsim.roads.load import load_map
from hdsim_evaluation.campaign_file import Campaign
from hdsim_evaluation.regression.gate import apply_gate
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.traffic.spawn_points import spawn_points_of
from hdsim_validation.runner import StudyOptions, StudyResult, always

SOUND_STACKS: dict[str, dict[str, Any]] = {
    "basic": {"stack": "basic"},
    "careful": {"stack": "careful"},
    "basic at 7 m/s": {"stack": "basic", "ego_max_speed": 7.0},
}
FULLEST = 0.2  # on a small map, vehicles take at most this share of the spawn points


def _on_one_map(options: StudyOptions, name: str, source: str, flags: dict[str, Any]) -> dict[str, Any]:
    road_map = load_map(source)
    vehicles = min(EpisodeSettings().vehicles, int(FULLEST * len(spawn_points_of(road_map))))
    size = {"routes": 1, "repeats": 1} if options.quick else {"routes": 4, "repeats": 2}
    flags = {"map": source, "traffic": ["normal"], "vehicles": vehicles, **size, **flags}
    document = options.campaign(name, **flags)
    gate, episodes = apply_gate(cast(Campaign, document), "at_fault"), document["episodes"]
    assert gate
    return {
        "map": road_map.name,
        "path": name,
        "episodes": len(episodes),
        "km": sum(row["distance_m"] or 0.0 for row in episodes) / 1000,
        "passed": gate["passed"],
        "reasons": gate["reasons"],
    }


def run(options: StudyOptions) -> StudyResult:
    sources = options.drivable_maps()
    stacks = {
        stack: [_on_one_map(options, f"{place:02d}-{number}", source, flags) for place, source in enumerate(sources)]
        for number, (stack, flags) in enumerate(SOUND_STACKS.items())
    }
    table, reasons, targets = [["Stack", "Maps", "Episodes", "km"]], [["Failed", "On", "Why"]], []
    for stack, campaigns in stacks.items():
        totals = (f"{sum(each[name] for each in campaigns):,.0f}" for name in ("episodes", "km"))
        table.append([stack, str(len(campaigns)), *totals])
        reasons += [[stack, each["map"], reason] for each in campaigns for reason in each["reasons"]]
        targets.append(always(f"{stack} passes at_fault on every map", [each["passed"] for each in campaigns]))
    return StudyResult({"stacks": stacks}, [table, reasons] if len(reasons) > 1 else [table], targets)
