"""Study: whether every failure replays, shrinks to a few actors, recurs as a case, and is met by a slower stack."""

from typing import Any

from hdsim_evaluation.api import stress
from hdsim_evaluation.cases.shrinking import SMALL, shrink
from hdsim_sim.replay import replay
from hdsim_validation.runner import Row, StudyOptions, StudyResult, Target

SLOW = 7.0  # m/s, the top speed of the slower stack's vehicle
SOURCES: dict[str, dict[str, Any]] = {
    "search": {"search": "evolve", "budget": 200},
    "routes": {"traffic": ["aggressive+drunk", "aggressive+drunk+distracted"], "routes": 16, "repeats": 5},
}
QUICK: dict[str, dict[str, Any]] = {"search": {"budget": 40}, "routes": {"routes": 4, "repeats": 1}}
MEASURES = ("failures", "replay", "shrink", "small", "scripted", "recur", "met by careful", "met at 7 m/s")


def _counts(options: StudyOptions, source: str) -> dict[str, int]:
    flags, folder = SOURCES[source] | (QUICK[source] if options.quick else {}), options.folder / source
    failed = [row for row in options.campaign(source, **flags)["episodes"] if row["failures"]]
    cases = options.folder / f"{source}-{options.seed}-cases"
    shrunk = [case for case in shrink(folder, every=True, workers=options.workers, out=cases)["cases"] if case["file"]]
    if not shrunk:
        return dict.fromkeys(MEASURES, 0) | {"failures": len(failed)}

    def run_cases(name: str, **flags: Any) -> list[Row]:
        out = options.folder / f"{source}-{name}"
        return stress(cases, explain="none", workers=options.workers, out=out, overwrite=True, **flags).episodes

    wanted = {case["failure"]: (case["type"], case["verdict"]) for case in shrunk}
    again = [(row["case_failure"], (it["type"], it["verdict"])) for row in run_cases("again") for it in row["failures"]]
    return {
        "failures": len(failed),
        "replay": sum(replay(folder / row["path"])["identical"] for row in failed),
        "shrink": len(shrunk),
        "small": sum(case["actors"] <= SMALL for case in shrunk),
        "scripted": sum(case["scripted"] for case in shrunk),
        "recur": sum(wanted.get(failure) == found for failure, found in again),
        "met by careful": sum(row["encountered"] for row in run_cases("careful", stack="careful")),
        "met at 7 m/s": sum(row["encountered"] for row in run_cases("slow", ego_max_speed=SLOW)),
    }


def run(options: StudyOptions) -> StudyResult:
    counts = {source: _counts(options, source) for source in SOURCES}
    total = {measure: sum(each[measure] for each in counts.values()) for measure in MEASURES}
    table = [["Found by", *MEASURES], *([source, *map(str, each.values())] for source, each in counts.items())]

    def target(claim: str, measure: str, of: str, share: float) -> Target:
        return Target(claim, f"{total[measure]} of {total[of]}", total[measure] >= share * total[of] > 0)

    targets = [
        target("every failure replays", "replay", "failures", 1.0),
        target(f"nine in ten shrink to {SMALL} actors or fewer", "small", "failures", 0.9),
        target("every case gives its type and verdict again", "recur", "shrink", 1.0),
    ]
    return StudyResult({"map": options.map, "counts": counts}, [table], targets)
