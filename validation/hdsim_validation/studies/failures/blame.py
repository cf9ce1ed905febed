"""Study: whether verdicts and causes are right for crashes whose answer is known beforehand."""

import math
from collections import Counter
from itertools import chain, product
from typing import Any

import numpy as np

from hdsim.engine.backend import Pose
from hdsim.engine.bodies import draw_body
from hdsim.engine.kinds import EGO_ID
from hdsim.roads.load import load_map
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LIGHT
from hdsim.routes.generate import generate_routes
from hdsim.routes.route import Route
from hdsim.routes.subroute import route_part
from hdsim_evaluation.verdicts.counterfactuals import CounterfactualReplay
from hdsim_evaluation.verdicts.hazard_onset import EARLIEST
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_sim.ego import ego_body, start_pose
from hdsim_sim.episode import simulate
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter, ShiftLights
from hdsim_validation.runner import Row, StudyOptions, StudyResult, mostly, vehicles_for
from hdsim_validation.studies.planners import Blind, stack_settings

EPISODES, QUICK_EPISODES = 20, 3  # episodes of each of PARTS on each map
DENSITY, MOST_VEHICLES = 0.12, 60  # a share of the spawn points, and the most vehicles
IMPAIRED = "aggressive+drunk+distracted"
BYSTANDERS = 10  # drivers nearest to each crash, who are made normal in turn
RUN_UP = (15, 40)  # m behind the waiting stack


def _busy(source: str, seed: int, **settings: Any) -> EpisodeSettings:
    return EpisodeSettings(map=source, vehicles=vehicles_for(source, DENSITY, MOST_VEHICLES), seed=seed, **settings)


def _verdicts(episode: EpisodeRecord) -> list[Row]:
    return [
        {key: failure[key] for key in ("type", "verdict", "to_fix")} | {"rule": failure["evidence"]["rule"]}
        for failure in judge_collisions(episode)
    ]


def _blind(source: str, seed: int, route: Route) -> list[Row]:
    return _verdicts(simulate(EpisodeSpec(_busy(source, seed, **stack_settings(Blind)), route)))


def _first_light(road_map: RoadMap, route: Route) -> tuple[int, int] | None:
    """The point of the route at which a lane with a light starts, after a run-up, and that light."""
    lanes = road_map.roads.lanes[route.point_lanes]
    starts = np.flatnonzero((lanes["control"] == LIGHT) & (np.diff(route.point_lanes, prepend=-1) != 0))
    starts = starts[(starts > RUN_UP[1] + 5) & (lanes["junction"][starts] >= 0)]
    return (int(starts[0]), int(lanes["signal"][starts[0]])) if len(starts) else None


def _at_red(source: str, seed: int, route: Route) -> list[Row]:
    road_map, random = load_map(source), np.random.default_rng(seed)
    if (light := _first_light(road_map, route)) is None:
        return []
    waits, signal = light[0] - 4, road_map.roads.signals[light[1]]
    turns_red = float(signal["green_start"] + signal["green"] + signal["amber"])
    red = float(signal["cycle"] - signal["green"] - signal["amber"])
    settings = EpisodeSettings(map=source, vehicles=1, stack="basic", seed=seed, duration=red)
    own = route_part(road_map, route, waits, waits + 60)
    x, y, z = route.points[waits - random.integers(*RUN_UP)].tolist()
    aim_x, aim_y = own.points[0, :2] + random.uniform(-0.7, 0.7, 2)
    unbraked = Pose(x, y, z, math.atan2(aim_y - y, aim_x - x), float(random.uniform(5.0, 15.0)))
    timeline = (
        ShiftLights(0, turns_red),
        Enter(0, EGO_ID, ego_body(settings.ego), start_pose(own), None),
        Enter(0, 1, draw_body("car", seed, 1), unbraked, None),
    )
    return _verdicts(simulate(EpisodeSpec(settings, own, timeline)))


def _involved(episode: EpisodeRecord, t: float, parties: list[int]) -> set[int]:
    """The parties to a crash and all whom they were following or giving way to, directly or down a chain."""
    rows = episode.trajectories(t - EARLIEST, t)
    reactions, found = set(zip(rows["id"].to_pylist(), rows["cause_actor"].to_pylist(), strict=True)), set(parties)
    while more := {other for actor, other in reactions if actor in found} - found:
        found |= more
    return found


def _bystanders(source: str, seed: int, route: Route) -> list[Row]:
    """For each crash and each nearby driver who hit nobody: whether the crash stays if that driver is made normal."""
    episode, rows = simulate(EpisodeSpec(_busy(source, seed, stack="basic", traffic=IMPAIRED), route)), []
    for event in episode.events:
        if event["kind"] == "collision" and event["actors"][0] == EGO_ID:
            replay = CounterfactualReplay(episode, event["t"], event["actors"][1])
            crashed = {int(hit[party]) for hit in replay.record.collisions for party in ("actor", "detail")}
            involved = _involved(episode, event["t"], event["actors"])
            rows += [
                {
                    "involved": actor in involved,
                    "stays": replay.run(replay.forks[-1], replay.edits_by_driver[actor]).crashes,
                }
                for actor in [actor for actor in replay.edits_by_driver if actor not in crashed][:BYSTANDERS]
            ]
    return rows


PARTS = {"blind": _blind, "at_red": _at_red, "bystanders": _bystanders}


def run_part(part: str, source: str, seed: int) -> list[Row]:
    road_map = load_map(source)
    rows = PARTS[part](source, seed, generate_routes(road_map, 1, seed)[0])
    return [{"map": road_map.name, "seed": seed, **row} for row in rows]


def run(options: StudyOptions) -> StudyResult:
    episodes = options.drivable_maps(), options.seeds(EPISODES, quick=QUICK_EPISODES)
    found = {part: list(chain(*options.call_all(part, run_part, product([part], *episodes)))) for part in PARTS}
    blind, at_red, bystanders = found.values()
    stays = [[row["stays"] for row in bystanders if row["involved"] == involved] for involved in (False, True)]
    targets = [
        mostly("a blind stack is at fault in 85% of its crashes", _at_fault(blind), 0.85),
        mostly("one that is hit at a red light has nothing to fix", [not row["to_fix"] for row in at_red], 1.0),
        mostly("95% of crashes stay when an uninvolved driver is made normal", stays[0], 0.95),
    ]
    table = [["The blind stack's crashes", "Crashes", "At fault", "Rules broken"]]
    for crash_type, count in Counter(row["type"] for row in blind).most_common():
        rows = [row for row in blind if row["type"] == crash_type]
        rules = Counter(row["rule"] for row in rows if row["rule"]).most_common()
        table.append([crash_type, str(count), str(sum(_at_fault(rows))), ", ".join(rule for rule, _ in rules)])
    control = [["Nearby driver made normal", "Replays", "The crash stays"]]
    control += [[who, str(len(row)), str(sum(row))] for who, row in zip(("uninvolved", "involved"), stays, strict=True)]
    return StudyResult(found, [table, control], targets)


def _at_fault(rows: list[Row]) -> list[bool]:
    return [row["verdict"] == "at_fault" for row in rows]
