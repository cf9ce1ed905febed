"""Whether each entry of the catalogue gives its encounter on any map, and whether they tell two stacks apart."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim_evaluation.executors.parallel_map import call_all
from hdsim_scenarios.catalogue import entries
from hdsim_scenarios.loaders import load_scenario
from hdsim_sim.episode import simulate
from hdsim_validation.runner import Gate, Options, StudyResult, map_files

SEEDS, QUICK_SEEDS = 20, 3
STACKS = ("basic", "careful")
OFTEN = 0.9


def _on_one_map(name: str, road_map: str | None, seeds: list[int]) -> dict[str, Any]:
    source, row = load_scenario(name), dict[str, Any](entry=name, built_in=road_map is None)
    for stack in STACKS:
        settings = source.settings({"stack": stack, "record": False} | ({"map": road_map} if road_map else {}))
        specs = (source.episode(settings.model_copy(update={"seed": seed})) for seed in seeds)
        summaries = [simulate(spec).summary for spec in specs]
        row["map"] = summaries[0]["map"]["name"]
        row[stack] = {
            "encountered": sum(bool(each["scenario"]["encountered"]) for each in summaries),
            "collided": sum(each["status"] == "collided" for each in summaries),
        }
    return row


def _rows(name: str, maps: list[Path], seeds: list[int]) -> list[dict[str, Any]]:
    """On its own map, and on the first of the others that has a place for it."""
    own = _on_one_map(name, None, seeds)
    for path in maps:
        with suppress(InputError):  # it has no such place
            return [own, _on_one_map(name, str(path), seeds)]
    return [own]


def run(options: Options, folder: Path) -> StudyResult:
    seeds = options.seeds(QUICK_SEEDS if options.quick else SEEDS)
    maps = sorted(map_files(options.maps), key=lambda path: -path.stat().st_size)
    calls = ((name, maps, seeds) for name in entries())
    rows = [row for found in call_all("Entries", _rows, calls, options.workers) for row in found]

    def total(stack: str, measure: str) -> float:
        return sum(row[stack][measure] for row in rows)

    headings = ["Entry", "Map", *(f"{what} {stack}" for what in ("Met by", "Crashes of") for stack in STACKS)]
    table = [
        [row["entry"], row["map"], *(str(row[stack][it]) for it in ("encountered", "collided") for stack in STACKS)]
        for row in rows
    ]
    rare = [f"{row['entry']} on {row['map']}" for row in rows if row["basic"]["encountered"] < OFTEN * len(seeds)]
    crashes, count = [total(stack, "collided") for stack in STACKS], len(rows) * len(seeds)
    often = f"{len(rows) - len(rare)} of {len(rows)}" + f"; not {', '.join(rare)}" * bool(rare)
    gates = [
        Gate(f"`basic` meets the encounter in {OFTEN:.0%} of {len(seeds)} seeds", often, not rare),
        Gate("`careful` crashes less", f"{crashes[1]} against {crashes[0]} in {count}", crashes[1] < crashes[0]),
    ]
    if maps:
        homeless = sorted(entries().keys() - {row["entry"] for row in rows if not row["built_in"]})
        placed = f"{len(entries()) - len(homeless)} of {len(entries())}"
        placed += f"; not {', '.join(homeless)}" * bool(homeless)
        gates.append(Gate("a map of the folder has a place for each entry", placed, not homeless))
    return StudyResult({"seeds": len(seeds), "entries": rows}, [[headings, *table]], gates)
