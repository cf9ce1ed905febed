"""Study: whether every failure that is to fix becomes a case that fails again, with the same id and group."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hdsim import Control, Observation
from hdsim_evaluation.api import stress
from hdsim_evaluation.cases.shrinker import SMALL
from hdsim_evaluation.cases.shrinking import shrink
from hdsim_validation.planted.faulty import EXAMPLE
from hdsim_validation.runner import Row, StudyOptions, StudyResult, Target, always, mostly
from hdsim_validation.studies.planners import Follower, stack_settings

WANTED = 200  # failures
SLOW = 7.0  # m/s, the top speed of the slower stack's vehicle
SHORT = 25.0  # s
ROUTES = {"traffic": ["aggressive+drunk+distracted"], "repeats": 1, "duration": 180.0}

REPLANNING = 0.7  # s
CHORD_ERROR = 400.0  # m/s² of braking for each metre by which the steps between route points differ
PATIENCE = 60.0  # s of driving, over which the time gap halves


class Restless(Follower):
    """A planner that is hard to shrink for, since it depends on all that a case might change.

    It decides its pedals only at whole multiples of a period of `obs.t`, follows ever closer as the drive goes on, and
    takes unevenly spaced route points for a rough road.
    """

    def __init__(self) -> None:
        super().__init__()
        self._accel, self._period, self._first_gap = 0.0, -1, self._time_gap

    def step(self, obs: Observation) -> Control:
        self._time_gap = self._first_gap * 0.5 ** (obs.t / PATIENCE)
        control = super().step(obs)
        if (period := int(obs.t / REPLANNING)) != self._period:
            steps = np.hypot(*np.diff(obs.route[:20], axis=0).T)
            roughness = float(np.median(np.abs(np.diff(steps)))) if len(steps) > 1 else 0.0
            self._period, self._accel = period, control.accel - CHORD_ERROR * roughness
        return Control(accel=self._accel, steer=control.steer)


# For each map: the stack, the episodes of its search, and its whole routes.
STACKS = {
    "basic": ("basic", 300, 40),
    "example": (f"{EXAMPLE}:Planner", 200, 24),
    "restless": (stack_settings(Restless)["stack"], 150, 16),
}
QUICK = 8  # times fewer

COLUMNS: dict[str, Callable[[Row], bool]] = {
    "To fix": lambda case: True,
    "Fail again": lambda case: case["fails"],
    "Same id": lambda case: case["same_id"],
    "Same group": lambda case: case["same_group"],
    "Same verdict": lambda case: case["same_verdict"],
    "2 actors": lambda case: case["actors"] == 2,
    f"3 to {SMALL}": lambda case: 2 < case["actors"] <= SMALL,
    "More": lambda case: case["actors"] > SMALL,
    f"Under {SHORT:g} s": lambda case: case["seconds"] < SHORT,
    "Scripted": lambda case: case["scripted"],
    "Met by careful": lambda case: case["met_by_careful"],
    f"Met at {SLOW:g} m/s": lambda case: case["met_when_slow"],
}


def _cases(options: StudyOptions, name: str, stack: str, **flags: Any) -> list[Row]:
    """Shrinks each of a campaign's failures that is to fix, and runs the cases."""
    rows = options.campaign(name, stack=stack, **flags)["episodes"]
    if not (failures := {each["id"]: each for row in rows for each in row["failures"] if each["to_fix"]}):
        return []
    folder = options.folder / f"{name}-{options.seed}-cases"
    cases = shrink(options.folder / name, failure=list(failures), workers=options.workers, out=folder)["cases"]

    def run_cases(label: str, **flags: Any) -> dict[str, Row]:
        out = options.folder / f"{name}-{label}"
        ran = stress(folder, explain="none", record=False, workers=options.workers, out=out, overwrite=True, **flags)
        return {row["case_failure"]: row for row in ran.episodes}

    again = run_cases("again", stack=stack)
    careful, slow = run_cases("careful", stack="careful"), run_cases("slow", ego_max_speed=SLOW)
    for case in cases:
        before = failures[own := case["failure"]]
        after: Row = next((each for each in again[own]["failures"] if each["other"] == before["other"]), {})
        case |= {
            "fails": bool(after),
            **{f"same_{key}": after.get(key) == before[key] for key in ("id", "group", "verdict")},
        }
        case |= {"met_by_careful": careful[own]["encountered"], "met_when_slow": slow[own]["encountered"]}
        del case["file"]
    return list(cases)


def run(options: StudyOptions) -> StudyResult:
    maps, fewer = ["town", "roundabout" if options.map == "town" else options.map], QUICK if options.quick else 1
    cases: list[Row] = []
    for number, source in enumerate(maps):
        for label, (stack, budget, routes) in STACKS.items():
            sources = {
                "search": {"search": "evolve", "budget": budget // fewer},
                "routes": ROUTES | {"routes": routes // fewer},
            }
            for found_by, flags in sources.items():
                name, about = f"{label}-{found_by}-{number}", {"stack": label, "found_by": found_by, "map": source}
                found = options.once(f"{name}-cases", partial(_cases, options, name, stack, map=source, **flags))
                cases += [about | case for case in found]

    parts = {
        f"{stack}, {by}": [it for it in cases if (it["stack"], it["found_by"]) == (stack, by)]
        for stack in STACKS
        for by in ("search", "routes")
    }
    table = [["Stack and source", *COLUMNS]]
    for title, some in (parts | {"All": cases}).items():
        table.append([title, *(str(sum(map(counts, some))) for counts in COLUMNS.values())])
    by_stack = Counter(case["stack"] for case in cases)
    targets = [
        Target(
            f"{WANTED} failures or more, of all three stacks",
            str(len(cases)),
            len(cases) >= WANTED and len(by_stack) == len(STACKS),
        ),
        always("every one becomes a case that fails again", [case["fails"] for case in cases]),
        always("every one keeps its id and its group", [case["same_id"] and case["same_group"] for case in cases]),
        mostly(f"nine in ten shrink to {SMALL} actors or fewer", [case["actors"] <= SMALL for case in cases], 0.9),
    ]
    return StudyResult({"maps": maps, "cases": cases}, [table], targets)
