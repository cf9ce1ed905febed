"""Study: whether each scenario of the catalogue gives its encounter on any map, and tells two stacks apart."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim_scenarios.catalogue import entries
from hdsim_scenarios.loaders import load_scenario
from hdsim_sim.episode import simulate
from hdsim_validation.runner import StudyOptions, StudyResult, Target, tabulate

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
    """The entry's rows: on its own map, and on the first of the others that has a place for it."""
    own = _on_one_map(name, None, seeds)
    for path in maps:
        with suppress(InputError):  # it has no such place
            return [own, _on_one_map(name, str(path), seeds)]
    return [own]


def run(options: StudyOptions) -> StudyResult:
    seeds = options.seeds(SEEDS, quick=QUICK_SEEDS)
    maps = sorted(options.map_files(), key=lambda path: -path.stat().st_size)
    calls = ((name, maps, seeds) for name in entries())
    rows = [row for found in options.call_all("Entries", _rows, calls) for row in found]
    columns = {"Entry": "{entry}", "Map": "{map}"}
    for heading, measure in (("Met by", "encountered"), ("Crashes of", "collided")):
        columns |= {f"{heading} {stack}": f"{{{stack}[{measure}]}}" for stack in STACKS}
    rare = [f"{row['entry']} on {row['map']}" for row in rows if row["basic"]["encountered"] < OFTEN * len(seeds)]
    crashes, count = [sum(row[stack]["collided"] for row in rows) for stack in STACKS], len(rows) * len(seeds)
    often = f"{len(rows) - len(rare)} of {len(rows)}" + f"; not {', '.join(rare)}" * bool(rare)
    targets = [
        Target(f"`basic` meets the encounter in {OFTEN:.0%} of {len(seeds)} seeds", often, not rare),
        Target("`careful` crashes less", f"{crashes[1]} against {crashes[0]} in {count}", crashes[1] < crashes[0]),
    ]
    if maps:
        unplaced = sorted(entries().keys() - {row["entry"] for row in rows if not row["built_in"]})
        placed = f"{len(entries()) - len(unplaced)} of {len(entries())}"
        placed += f"; not {', '.join(unplaced)}" * bool(unplaced)
        targets.append(Target("a map of the folder has a place for each entry", placed, not unplaced))
    return StudyResult({"seeds": len(seeds), "entries": rows}, [tabulate(rows, columns)], targets)
