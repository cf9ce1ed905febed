"""Study: whether every encounter of a search starts free of hazards. Only its first seconds are simulated."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from hdsim.engine.kinds import CYCLIST, EGO_ID
from hdsim.errors import InputError
from hdsim.jit import Table
from hdsim.metrics.crash_types import sideways_travel
from hdsim.roads.load import load_map
from hdsim_evaluation.campaign.modes import search_space
from hdsim_evaluation.search.map_elites import MapElites
from hdsim_evaluation.search.space import Random, SearchSpace, mutated, varied, with_urgency
from hdsim_evaluation.verdicts.paths import Path as Line
from hdsim_evaluation.verdicts.paths import view_from
from hdsim_scenarios.encounters import Encounter, settled_tick
from hdsim_scenarios.sites.lane_path import SETTLED_SECONDS
from hdsim_sim.episode import rehearse
from hdsim_sim.hooks import TraceCollector
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.timeline import Lapse
from hdsim_validation.planted.faulty import EXAMPLE
from hdsim_validation.runner import StudyOptions, StudyResult, never

STACKS = ("basic", f"{EXAMPLE}:Planner")
ENCOUNTERS, QUICK_ENCOUNTERS = 600, 40  # for each stack on each map
ROUTE_COUNT = 16
OFF_LANE = 0.5  # m between the route and its lane's centre
MOVED_OVER = 0.6  # m towards the stack; normal drivers wander by less. A cyclist may move to the kerb of its own lane
NEAR = 2.0  # s ahead of the stack
HARD_BRAKING = 3.5  # m/s²

FAULTS = {
    "contact": "contact",
    "lane_change": "lane change of the stack's route",
    "lapse": "lapse",
    "cut_in": "move towards the stack's path",
    "closing": "closing that calls for hard braking",
}


def drawn(space: SearchSpace, random: Random, count: int) -> Iterator[Encounter]:
    """Encounters, by turns as `random` draws them, and as `evolve` opens and refines them."""
    search = MapElites(space, random)
    for _ in range(math.ceil(count / 4)):
        (opened,) = search.propose(1)
        yield from (space.encounter(random), opened, space.encounter(random))
        yield with_urgency(varied(random, opened), 1.0) if opened.hazard else mutated(space, random, opened, 0)


def _hazards(line: Line, own: Table, other: Table, dt: float) -> Iterator[str]:
    view = view_from(line, own, other, dt)
    closing, ahead = np.maximum(view.speed - np.maximum(view.onward, 0.0), 0.0), view.gap > 0.0
    if (ahead & (view.clearance < 0.0) & (closing**2 > 2.0 * HARD_BRAKING * view.gap)).any():
        yield "closing"
    near = view.ahead[-1] > -own["length"][-1] and view.gap[-1] < NEAR * view.speed[-1] and view.clearance[-1] < 1.5
    if near and view.facing[-1] > 0.7 and view.clearance[0] > 0.0:
        inwards = -np.sign(view.left[0]) * sideways_travel(other)[-1]
        to_the_kerb = other["kind"][-1] == CYCLIST and view.clearance[-1] > OFF_LANE
        if min(inwards, view.clearance[0] - view.clearance[-1]) > MOVED_OVER and not to_the_kerb:
            yield "cut_in"


def faults_of(space: SearchSpace, encounter: Encounter) -> set[str]:
    """Which of FAULTS the encounter shows in its first seconds, which should be free of hazards."""
    road_map, spec, trace = encounter.site.road_map, space.spec(encounter), TraceCollector()
    settings, route = spec.settings, spec.route
    simulation = rehearse(spec, settled_tick(settings.dt), trace)
    assert simulation and route, "the study's stack is built in"
    rows, found = trace.rows(), {"contact"} if trace.collisions else set()
    found |= {"lapse" for done in simulation.timeline if isinstance(done, Lapse)}
    own = rows[rows["id"] == EGO_ID]
    for number in range(min(round(float(own["speed"].sum()) * settings.dt) + 1, len(route.points))):
        centre, (x, y) = road_map.lane_points(route.point_lanes[number]), route.points[number, :2]
        nearest = centre[np.hypot(centre["x"] - x, centre["y"] - y).argmin()]
        if abs((y - nearest["y"]) * nearest["cos"] - (x - nearest["x"]) * nearest["sin"]) > OFF_LANE:
            found.add("lane_change")
    line = Line(road_map.roads, own, route.lanes)
    for actor in set(rows["id"][rows["tick"] == own["tick"][-1]].tolist()) - {EGO_ID}:
        found.update(_hazards(line, own, rows[rows["id"] == actor], settings.dt))
    return found


def run_map(source: str, stack: str, seed: int, count: int) -> dict[str, Any]:
    settings = EpisodeSettings(map=source, stack=stack, stack_process=False, seed=seed)
    space = search_space(settings, None, ROUTE_COUNT)[0]
    found = [faults_of(space, encounter) for encounter in drawn(space, np.random.default_rng(seed), count)]
    row = {"map": load_map(source).name, "stack": stack, "encounters": len(found)}
    return row | {fault: sum(fault in faults for faults in found) for fault in FAULTS}


def run(options: StudyOptions) -> StudyResult:
    if not EXAMPLE.is_file():
        raise InputError(f"The study 'starts' drives '{EXAMPLE}', which is not here. Run it from hdsim's repository.")
    count, (seed,) = QUICK_ENCOUNTERS if options.quick else ENCOUNTERS, options.seeds(1)
    calls = [(source, stack, seed, count) for source in options.drivable_maps() for stack in STACKS]
    runs = options.call_all("Starting", run_map, calls)
    table = [[name.replace("_", " ").capitalize() for name in runs[0]], *([*map(str, row.values())] for row in runs)]
    before = f"before {SETTLED_SECONDS:g} s"
    targets = [never(f"{words} {before}", sum(row[fault] for row in runs)) for fault, words in FAULTS.items()]
    return StudyResult({"runs": runs}, [table], targets)
