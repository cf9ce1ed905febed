"""Study: whether a crash is `to_fix` whenever another stack meets the same hazard and avoids it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.recording.parquet import to_numpy
from hdsim.roads.tables import LIGHT, RED
from hdsim_evaluation.campaign.modes import search_space
from hdsim_evaluation.metrics.near_misses import CROSSING
from hdsim_evaluation.search.map_elites import MapElites
from hdsim_evaluation.search.measures import approaches
from hdsim_evaluation.search.space import SearchSpace
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios.base import Scenario
from hdsim_scenarios.loaders import load_scenarios
from hdsim_sim.episode import simulate
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.results_folder import MAPS_FOLDER
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_validation.runner import Row, StudyOptions, StudyResult, Target
from hdsim_validation.studies.planners import Blind, Evader, Follower, stack_settings

ENCOUNTERS, QUICK_ENCOUNTERS = 600, 6
FROM_THE_CATALOGUE = 3  # one encounter in so many comes from the scenario catalogue
DURATION = 14.0  # s of a search's encounter
MOST_MISSED = 0.03
# The hazard was met if the two came this near. The verdicts themselves use none of these tests.
MET_CLEARANCE, MET_TTC, MET_PET = 3.0, 3.0, 2.0  # m, s and s
STANDING, AT_THE_LINE = 0.5, 15  # m/s, and points of the route
SPEED_TOLERANCE = 0.5  # m/s; a difference of two positions is the velocity of half a step before

STACKS: dict[str, dict[str, Any]] = {
    "basic": {"stack": "basic"},
    "careful": {"stack": "careful"},
    "blind": stack_settings(Blind),
    "follower": stack_settings(Follower),
    "braking": stack_settings(Evader, reach=0.0),
    "edging": stack_settings(Evader, reach=0.8),
    "swerving": stack_settings(Evader, reach=2.0),
}


@cache
def _space(source: str, seed: int) -> SearchSpace:
    return search_space(EpisodeSettings(map=source, stack="basic", seed=seed, duration=DURATION), None, 16)[0]


@cache
def _catalogue(source: str) -> list[Scenario]:
    """The entries that have a place on the map."""
    fitting = []
    for entry in load_scenarios(["catalogue"]):
        with suppress(InputError):
            entry.settings({"map": source, "stack": "basic"})
            fitting.append(entry)
    return fitting


def encounter_specs(source: str, seed: int, number: int, stacks: dict[str, Row]) -> Iterator[tuple[str, EpisodeSpec]]:
    """The same encounter for each stack: the first that `evolve` proposes, or an entry of the catalogue."""
    random = np.random.default_rng([seed, number])
    if number % FROM_THE_CATALOGUE == 0 and _catalogue(source):
        entry = _catalogue(source)[number // FROM_THE_CATALOGUE % len(_catalogue(source))]
        own = {"map": source, "seed": int(random.integers(2**31))}
        for name, stack in stacks.items():
            flags = own | {"stack": stack["stack"], "stack_arg": stack.get("stack_args", {})}
            yield name, entry.episode(entry.settings(flags))
        return
    space = _space(source, seed)
    (encounter,) = MapElites(space, random).propose(1)
    for name, stack in stacks.items():
        yield name, space.spec(encounter).with_settings(**stack)


def _tracked_relative_speed(episode: EpisodeRecord, failure: Row) -> float:
    """The relative speed by the last two positions of each party, and the change of speed in that step."""
    dt = episode.summary["settings"]["dt"]
    rows = episode.trajectories(failure["t"] - 2.5 * dt, failure["t"] - 0.5 * dt)
    ids, speeds, spots = to_numpy(rows["id"]), to_numpy(rows["speed"]), to_numpy(rows["x"]) + 1j * to_numpy(rows["y"])
    own, other = (
        np.exp(1j * np.angle(np.diff(spots[ids == actor])[0])) * abs(speeds[ids == actor][-1])
        for actor in (EGO_ID, failure["other"])
    )
    return float(abs(own - other))


def _stood_at_red(episode: EpisodeRecord, failure: Row) -> bool:
    """Whether, by the record, the stack stood and the next light on its route was near and red."""
    assert episode.route is not None
    dt, roads = episode.summary["settings"]["dt"], episode.road_map.roads
    rows = episode.trajectories(failure["t"] - 1.5 * dt, failure["t"] - 0.5 * dt).to_pylist()
    (own,) = (row for row in rows if row["id"] == EGO_ID)
    here = int(np.hypot(*(episode.route.points[:, :2] - (own["x"], own["y"])).T).argmin())
    lanes = roads.lanes[episode.route.point_lanes[here + 1 : here + AT_THE_LINE]]
    signals = lanes["signal"][lanes["control"] == LIGHT]
    return abs(own["speed"]) < STANDING and len(signals) > 0 and bool(episode.lights(failure["t"])[signals[0]] == RED)


def _has_met(approach: Row) -> bool:
    """Whether the stack met this driver as a hazard. A follower's time gap is no post-encroachment time."""
    clearance, ttc, pet = (np.inf if approach[key] is None else approach[key] for key in ("clearance", "ttc", "pet"))
    crossed = (approach["pet_angle"] or 0.0) >= CROSSING and abs(pet) < MET_PET
    return bool(clearance < MET_CLEARANCE or ttc < MET_TTC or crossed)


def _outcome(episode: EpisodeRecord) -> Row:
    """The first failure, or else whom the stack met and avoided. An episode with an infraction avoids nothing."""
    if not (failures := judge_collisions(episode)):
        met = [each["actor"] for each in approaches(episode) if _has_met(each)]
        lawful = not any(episode.summary["measures"]["infractions"].values())
        return {"failure": None, "met": met if lawful and episode.summary["status"] in ("completed", "timeout") else []}
    first = failures[0]
    kept = {name: first[name] for name in ("t", "other", "type", "verdict", "to_fix", "relative_speed")}
    kept |= {name: first["evidence"][name] for name in ("decided_by", "text")}
    kept |= {"tracked_speed": _tracked_relative_speed(episode, first), "at_red": _stood_at_red(episode, first)}
    return {"failure": kept, "met": []}


def run_encounter(options: StudyOptions, number: int) -> Row:
    """The outcome for each stack. Episodes with a crash are saved."""

    def run_stacks() -> Row:
        outcomes = {}
        for name, spec in encounter_specs(options.map, options.seed, number, STACKS):
            outcomes[name] = _outcome(record := simulate(spec))
            if outcomes[name]["failure"]:
                record.save(options.folder / f"encounters/{number:04d}/{name}", options.folder / MAPS_FOLDER)
        return outcomes

    return options.once(str(number), run_stacks)


def _crashes(encounters: list[Row]) -> Iterator[Row]:
    for number, outcomes in enumerate(encounters):
        for name, outcome in outcomes.items():
            if failure := outcome["failure"]:
                avoided_by = [other for other, its in outcomes.items() if failure["other"] in its["met"]]
                yield {"encounter": number, "stack": name, **failure, "avoided_by": avoided_by}


def run(options: StudyOptions) -> StudyResult:
    count = QUICK_ENCOUNTERS if options.quick else ENCOUNTERS
    crashes = list(_crashes(options.call_all("Encounters", run_encounter, ((options, n) for n in range(count)))))
    avoided = [crash for crash in crashes if crash["avoided_by"] and not crash["at_red"]]
    at_red = [crash for crash in crashes if crash["at_red"]]
    missed = sum(not crash["to_fix"] for crash in avoided)
    errors = [abs(crash["relative_speed"] - crash["tracked_speed"]) for crash in crashes]
    targets = [
        Target(
            f"at most {MOST_MISSED:.0%} of the crashes that another stack avoids are not to fix",
            f"{missed} of {len(avoided)} ({missed / max(len(avoided), 1):.1%})",
            bool(avoided) and missed <= MOST_MISSED * len(avoided),
        ),
        Target(
            "no stack that stood at a red light has anything to fix",
            f"{sum(crash['to_fix'] for crash in at_red)} of {len(at_red)}",
            not any(crash["to_fix"] for crash in at_red),
        ),
        Target(
            f"every relative speed is within {SPEED_TOLERANCE:g} m/s of the recorded tracks'",
            f"at most {max(errors, default=0.0):.2f} m/s off in {len(errors)} crashes",
            bool(errors) and max(errors) <= SPEED_TOLERANCE,
        ),
    ]
    questions = ("rule", "escape", "approach", "mitigation")
    table = [["Stack", "Crashes", *(f"By {each}" for each in questions), "Not to fix", "Of those, another avoids"]]
    for name in STACKS:
        own = [crash for crash in crashes if crash["stack"] == name]
        decided = Counter(crash["decided_by"] for crash in own)
        counts = [len(own), *(decided[each] for each in (*questions, None))]
        table.append([name, *map(str, [*counts, sum(not it["to_fix"] and bool(it["avoided_by"]) for it in own)])])
    return StudyResult({"encounters": count, "crashes": crashes}, [table], targets)
