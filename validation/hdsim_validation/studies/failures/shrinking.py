"""Study: whether every failure that is to fix becomes a case that fails again, with the same id and group."""

import shutil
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
ROUTES = {"traffic": ["aggressive+drunk+distracted"], "repeats": 1, "duration": 90.0}
IN_PROCESS: Row = {"stack_process": False}  # which is quicker, and gives the same drive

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


# Each stack's flags, the episodes of its search on each map, and its whole routes. `basic` sees late, to fail often.
STACKS: dict[str, tuple[Row, int, int]] = {
    "basic": ({"stack": "basic", "sensor_latency": 1.0}, 190, 8),
    "example": ({"stack": f"{EXAMPLE}:Planner"}, 125, 8),
    "restless": ({"stack": stack_settings(Restless)["stack"]}, 110, 8),
}
QUICK = 4  # times fewer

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
    f"Met at {SLOW:g} m/s": lambda case: case["met_when_slow"],
}


def _cases(options: StudyOptions, label: str, maps: list[str]) -> list[Row]:
    """Shrinks each of a stack's failures that is to fix, and runs the cases from their files."""
    flags, budget, routes = STACKS[label]
    fewer, folder = QUICK if options.quick else 1, options.folder / f"{label}-cases"
    if options.overwrite:
        shutil.rmtree(folder, ignore_errors=True)  # as `shrink` keeps the cases that it finds there
    sources: list[tuple[str, Row]] = [
        ("search", {"search": "evolve", "budget": budget // fewer, "map": it}) for it in maps
    ]
    sources.append(("routes", ROUTES | {"routes": routes // fewer, "map": maps[0]}))
    failures, cases = dict[str, Any](), list[Row]()
    for number, (found_by, source) in enumerate(sources):
        rows = options.campaign(name := f"{label}-{found_by}-{number}", **IN_PROCESS, **flags, **source)["episodes"]
        if found := {each["id"]: each for row in rows for each in row["failures"] if each["to_fix"]}:
            shrunk = shrink(options.folder / name, failure=list(found), workers=options.workers, out=folder)
            cases += [case | {"stack": label, "found_by": found_by, "map": source["map"]} for case in shrunk["cases"]]
            failures |= found

    def run_cases(name: str, **flags: Any) -> dict[str, Row]:
        files = [case["file"] for case in cases]
        usual: Row = {"explain": "none", "record": False, "workers": options.workers, "overwrite": options.overwrite}
        usual["out"] = out = options.folder / f"{label}-{name}"
        ran = options.once(out.name, lambda: stress(*files, **usual, **flags).episodes if files else [])
        return {row["case_failure"]: row for row in ran}

    again = run_cases("again", stack=flags["stack"], **IN_PROCESS)
    slow = run_cases("slow", stack="careful", ego_max_speed=SLOW)
    for case in cases:
        before = failures[own := case["failure"]]
        after: Row = next((each for each in again[own]["failures"] if each["other"] == before["other"]), {})
        case |= {f"same_{key}": after.get(key) == before[key] for key in ("id", "group", "verdict")}
        case |= {"fails": bool(after), "met_when_slow": slow[own]["encountered"], "other_kind": before["other_kind"]}
        del case["file"]
    return cases


def run(options: StudyOptions) -> StudyResult:
    maps = ["town", "highway" if options.map == "town" else options.map]
    cases = [case for label in STACKS for case in options.once(label, partial(_cases, options, label, maps))]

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
