"""Whether every failure replays, shrinks to a few actors, comes back as a case, and is met by a slower stack."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hdsim_evaluation.api import stress
from hdsim_evaluation.cases.shrinking import SMALL, shrink
from hdsim_sim.replay import replay
from hdsim_validation.runner import Gate, Options, StudyResult
from hdsim_validation.studies.failures.campaigns import campaign

SLOW = 7.0  # m/s, the top speed of the slower stack's vehicle
SOURCES: dict[str, dict[str, Any]] = {
    "search": {"search": "evolve", "budget": 200},
    "routes": {"traffic": ["aggressive+drunk", "aggressive+drunk+distracted"], "routes": 16, "repeats": 5},
}
QUICK: dict[str, dict[str, Any]] = {"search": {"budget": 40}, "routes": {"routes": 4, "repeats": 1}}
MEASURES = ("failures", "replay", "shrink", "small", "scripted", "recur", "met by careful", "met at 7 m/s")


def _cases_run(options: Options, cases: Path, out: Path, **flags: Any) -> Sequence[dict[str, Any]]:
    return stress(cases, explain="none", workers=options.workers, out=out, overwrite=True, **flags).episodes


def _counts(options: Options, folder: Path, source: str) -> dict[str, int]:
    flags = SOURCES[source] | (QUICK[source] if options.quick else {})
    episodes = campaign(options, folder, source, seed=options.seed, record=False, **flags)["episodes"]
    failed = [row for row in episodes if row["failures"]]
    cases = folder / f"{source}-{options.seed}-cases"
    shrunk = [
        case
        for case in shrink(folder / source, every=True, workers=options.workers, out=cases)["cases"]
        if case["file"]
    ]
    if not shrunk:
        return dict.fromkeys(MEASURES, 0) | {"failures": len(failed)}
    wanted = {case["failure"]: (case["type"], case["verdict"]) for case in shrunk}
    again = _cases_run(options, cases, folder / f"{source}-again")
    careful = _cases_run(options, cases, folder / f"{source}-careful", stack="careful")
    slow = _cases_run(options, cases, folder / f"{source}-slow", ego_max_speed=SLOW)
    counts = (
        len(failed),
        sum(replay(folder / source / row["path"])["identical"] for row in failed),
        len(shrunk),
        sum(case["actors"] <= SMALL for case in shrunk),
        sum(case["scripted"] for case in shrunk),
        sum(
            wanted.get(row["case_failure"]) == (each["type"], each["verdict"])
            for row in again
            for each in row["failures"]
        ),
        sum(row["encountered"] for row in careful),
        sum(row["encountered"] for row in slow),
    )
    return dict(zip(MEASURES, counts, strict=True))


def run(options: Options, folder: Path) -> StudyResult:
    counts = {source: _counts(options, folder, source) for source in SOURCES}
    total = {measure: sum(each[measure] for each in counts.values()) for measure in MEASURES}
    table = [["Found by", *MEASURES], *([source, *map(str, each.values())] for source, each in counts.items())]

    def gate(claim: str, measure: str, of: str, share: float) -> Gate:
        return Gate(claim, f"{total[measure]} of {total[of]}", total[measure] >= share * total[of] > 0)

    gates = [
        gate("every failure replays", "replay", "failures", 1.0),
        gate(f"nine in ten shrink to {SMALL} actors or fewer", "small", "failures", 0.9),
        gate("every case gives its type and verdict again", "recur", "shrink", 1.0),
    ]
    return StudyResult({"map": options.map, "counts": counts}, [table], gates)
