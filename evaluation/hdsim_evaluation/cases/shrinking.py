"""Shrinking, or delta debugging: the fewest actors and seconds that keep a failure's type and verdict."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, cast

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError, suggest
from hdsim.io.files import write_text
from hdsim.recording.documents import Failure
from hdsim.recording.files import SUMMARY_FILE
from hdsim.roads.road_map import RoadMap
from hdsim.routes.subroute import route_part
from hdsim.secrets import concealed
from hdsim_evaluation.campaign_file import campaign_folder, collisions, failure_id, read_campaign
from hdsim_evaluation.cases.cutting import Cutter
from hdsim_evaluation.executors.parallel_map import call_all, worker_count
from hdsim_evaluation.verdicts import VERDICTS
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios.concrete import ConcreteScenario, RecordedCase, as_recorded, place_along
from hdsim_scenarios.format.concrete_schema import ConcreteFile, Hazard
from hdsim_scenarios.format.serialisation import serialise
from hdsim_scenarios.format.writer import SUFFIX, concrete_content, write_scenario
from hdsim_scenarios.format.yaml_reader import YamlDocument, checked, read_document
from hdsim_sim.episode import simulate
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.replay import Forks, blank_simulation
from hdsim_sim.results_folder import CAMPAIGN_FILE, MAPS_FOLDER, results_folder
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EMBEDDED, EpisodeSettings
from hdsim_sim.user_stack import close_stack
from hdsim_sim.warm_up import warm_up_aloud

LEAD_INS = (2.0, 2.4, 2.8, 3.6, 4.8, 6.4, 9.6, 14.0)  # s before the hazard; with less, a stack cannot show its speed
UNSEEN_HAZARD = 2.0  # s before the impact, taken as the onset of a hazard that the stack never saw
AFTERMATH = 5.0  # s after the impact, for a slower stack to get there
NEARBY = 70.0  # m from the stack, within which other actors are tried
SMALL = 4  # actors, the stack among them; a case with more is tried with scripted actors too
ROUTE_BEFORE, ROUTE_AFTER = 80, 350  # m kept before the start, and after the impact
MOST_RUNS = 150
BEING_AHEAD = ("lead_stopped", "lead_braking", "lead_slower", "obstacle")
FORMAT = 1

_KEPT_SETTINGS = ("map", "signals", "weather", "sensors", "rules", "wreck_seconds", "dt", "seed")
_STACK_SETTINGS = ("stack", "stack_args", "stack_process", "stack_timeout")


class Shrunk(NamedTuple):
    case: ConcreteFile
    actors: tuple[int, ...]  # besides the stack
    first: int  # the tick of the episode at which the case starts
    scripted: bool


class Shrinker:
    """Shrinks one failure. `settings` are the episode's, with its map as a file and the stack as it is to be run."""

    def __init__(self, episode: EpisodeRecord, failure: Failure, name: str, settings: EpisodeSettings) -> None:
        self._episode, self._failure, self._name, self._settings = episode, failure, name, settings
        self._impact = round(failure["t"] / settings.dt)
        self._cutter = Cutter(episode, self._impact, self._impact + round(AFTERMATH / settings.dt))
        self._tried: dict[tuple[int, frozenset[int], bool], Shrunk | None] = {}

    def shrink(self) -> Shrunk | None:
        """The smallest case found, or None if the stack does not repeat the failure even in the whole episode."""
        firsts, found = self._firsts(), list[Shrunk]()
        for scripted, starts in ((False, firsts), (True, firsts[::2])):
            for candidate in self._candidates(starts, scripted):
                found.append(candidate)
                if len(candidate.actors) + 1 <= SMALL:
                    return min(found, key=lambda each: len(each.actors))
        if not found and (whole := self._try(0, self._cutter.by_nearness(0, math.inf), False, always=True)):
            found.append(self._reduced(whole))
        return min(found, key=lambda each: len(each.actors), default=None)

    def _firsts(self) -> list[int]:
        dt, hazard = self._settings.dt, self._failure["evidence"]["hazard_t"]
        cue = self._failure["t"] - UNSEEN_HAZARD if hazard is None else hazard
        return list(dict.fromkeys(max(round((cue - lead_in) / dt), 0) for lead_in in LEAD_INS))

    def _candidates(self, firsts: Sequence[int], scripted: bool) -> Iterator[Shrunk]:
        """Try the stack and the other party alone, from each start; then with everybody near, less the needless."""
        other = self._failure["other"]
        yield from filter(None, (self._try(first, [other], scripted) for first in firsts))
        for first in firsts:
            near = list(dict.fromkeys([other, *self._cutter.by_nearness(first, NEARBY)]))
            if whole := self._try(first, near, scripted):
                yield self._reduced(whole)

    def _reduced(self, best: Shrunk) -> Shrunk:
        """Drop the actors that the failure does not need, in ever smaller groups, the farthest first."""
        size = len(best.actors)
        while size > 1:
            size = (size + 1) // 2
            spare = [actor for actor in reversed(best.actors) if actor != self._failure["other"]]
            for group in (spare[start : start + size] for start in range(0, len(spare), size)):
                rest = [actor for actor in best.actors if actor not in group]
                best = self._try(best.first, rest, best.scripted) or best
        return best

    def _try(self, first: int, actors: Sequence[int], scripted: bool, always: bool = False) -> Shrunk | None:
        """The case, if it repeats the failure. Numbers are rounded for a short file; `always` also tries them exact."""
        key = first, frozenset(actors), scripted
        if key not in self._tried and (always or len(self._tried) < MOST_RUNS):
            drafts = (self._draft(first, actors, scripted, rounded) for rounded in (True, False)[: 1 + always])
            case = next(filter(None, map(self._confirmed, filter(None, drafts))), None)
            self._tried[key] = Shrunk(case, tuple(actors), first, scripted) if case else None
        return self._tried.get(key)

    def _draft(self, first: int, actors: Sequence[int], scripted: bool, rounded: bool) -> ConcreteFile | None:
        """A case whose hazard's timing is still to be filled in, by `_confirmed`."""
        road_map, route, failure, settings = self._episode.road_map, self._episode.route, self._failure, self._settings
        assert route is not None
        start, spec = self._cutter.cut(first, actors, scripted)
        end = int(self._cutter.forks.go_to(self._impact, keep=True).route_monitor.progress[0]["passed"]) + ROUTE_AFTER
        before = min(start, ROUTE_BEFORE)
        part = route_part(road_map, route, start - before, end)
        content = serialise(road_map, spec, part, before, rounded)
        if failure["other"] not in content["actors"]:
            return None
        about: dict[str, Any] = {"failure": self._name, "type": failure["type"], "verdict": failure["verdict"]}
        about |= dict.fromkeys(("cue", "cue_place", "cue_speed", "impact_place"), 0.0)
        hazard = Hazard(**about, actor=failure["other"], keeps="nothing")
        kept = {name: getattr(settings, name) for name in _KEPT_SETTINGS}
        duration = round((self._impact - first) * settings.dt + AFTERMATH, 6)
        return ConcreteFile(**kept, **content, vehicle=settings.ego, duration=duration, hazard=hazard)

    def _confirmed(self, draft: ConcreteFile) -> ConcreteFile | None:
        """The finished case, if the failure happens again. What is run is exactly what the file will say."""
        case = ConcreteScenario(self._name, draft, YamlDocument(self._name, {}), Path()).recording
        stack = {name: getattr(self._settings, name) for name in _STACK_SETTINGS}
        episode = simulate(as_recorded(case, case.spec.settings.model_copy(update=stack)), review=False)
        hits = [event for event in episode.events if event["kind"] == "collision" and event["actors"][0] == EGO_ID]
        if not hits or (hits[0]["actors"][1], hits[0]["type"]) != (draft.hazard.actor, draft.hazard.type):
            return None
        failure = judge_collisions(episode)[0]
        changed = failure["verdict"] != draft.hazard.verdict or (self._failure["to_fix"] and not failure["to_fix"])
        if changed and not self._episode.version_note:  # another release may have judged the same crash otherwise
            return None
        cause = self._failure["cause"]
        story = " ".join(filter(None, [failure["evidence"]["text"], cause and cause["text"]]))
        hazard = draft.hazard.model_copy(update=_timing(episode, failure, case) | {"verdict": failure["verdict"]})
        return draft.model_copy(update={"hazard": hazard, "description": story})


def _timing(episode: EpisodeRecord, failure: dict[str, Any], case: RecordedCase) -> dict[str, Any]:
    forks, hazard_t = Forks(episode, lambda: blank_simulation(episode)), failure["evidence"]["hazard_t"]
    first_tick = episode.settings.dt  # a fork at tick 0 is from before anybody has entered
    cue = max(failure["t"] - UNSEEN_HAZARD if hazard_t is None else hazard_t, first_tick)

    def place_at(t: float) -> float:
        simulation = forks.go_to(round(t / episode.settings.dt))
        ego, passed = simulation.backend.actor(EGO_ID), int(simulation.route_monitor.progress[0]["passed"])
        return round(place_along(case.route, case.start + passed, ego["x"], ego["y"]), 2)

    timing = {"impact_place": place_at(failure["t"]), "cue_place": place_at(cue), "cue": round(cue, 6)}
    backend = forks.simulation.backend
    ego, present = backend.actor(EGO_ID), backend.slot_of(failure["other"]) is not None
    other = backend.actor(failure["other"]) if present else None
    alongside = other is not None and ego["cos"] * other["cos"] + ego["sin"] * other["sin"] > 0.7
    keeps = "nothing" if failure["type"] in BEING_AHEAD else "place" if alongside else "arrival"
    return timing | {"cue_speed": round(max(float(ego["speed"]), 0.0), 2), "keeps": keeps}


class ChosenFailure(NamedTuple):
    id: str
    episode: Path
    number: int  # among the episode's failures


def shrink(
    source: str | os.PathLike[str],
    *,
    failure: Sequence[str] = (),
    every: bool = False,
    stack: str | None = None,
    workers: int | None = None,
    out: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Save failures of a campaign or an episode as cases. Those already in `out` are kept, so a call resumes."""
    chosen = _choose(campaign_folder(source), [failure] if isinstance(failure, str) else failure, every)
    workers, stack = worker_count(workers), concealed(stack)
    with results_folder(out, "cases") as folder:
        if any((folder / name).exists() for name in (CAMPAIGN_FILE, SUMMARY_FILE)):
            raise InputError(f"--out '{folder}' holds results. Cases need a folder of their own.")
        warm_up_aloud()
        try:
            cases = call_all("Shrinking", _shrink_one, ((each, folder, stack) for each in chosen), workers)
        finally:
            close_stack()
    return {"format": FORMAT, "folder": str(folder), "cases": cases}


def _failures_of(episode: SavedEpisode) -> list[Failure]:
    return episode.findings["failures"] if episode.findings else cast(list[Failure], judge_collisions(episode))


def _choose(source: Path, ids: Sequence[str], every: bool) -> list[ChosenFailure]:
    """The failures named, or all of an episode's. Of a campaign's, the gravest of each kind that is to be fixed."""
    if (source / SUMMARY_FILE).exists():
        episode, campaign, rows = SavedEpisode(source), source.resolve().parent.parent, []
        if (campaign / CAMPAIGN_FILE).exists():
            rows = [row for row in read_campaign(campaign)["episodes"] if campaign / row["path"] == source.resolve()]
        key = rows[0]["key"] if rows else episode.summary.get("trace_hash", "")
        count = len(_failures_of(episode))
        found = usual = [ChosenFailure(failure_id(key, number), source, number) for number in range(count)]
        if not found:
            raise InputError(f"'{source}' has no collision of the stack, so there is nothing to shrink.")
    else:
        found, kinds = [], defaultdict(list)
        for row in read_campaign(source)["episodes"]:
            for number, each in enumerate(collisions(row)):
                found.append(ChosenFailure(each["id"], source / row["path"], number))
                if each["to_fix"]:
                    rank = VERDICTS.index(each["verdict"]), -(each.get("harm") or 0.0), each["cause"] is None
                    kinds[row["map"], each["type"], each["place"]].append((rank, found[-1]))
        usual = [min(ranked, key=itemgetter(0))[1] for ranked in kinds.values()]
    by_id = {chosen.id: chosen for chosen in found}
    for name in ids:
        if name.strip().lower() not in by_id:
            raise InputError(f"--failure '{name}' is not among those of '{source}'. {suggest(name, list(by_id)[:20])}")
    return list(dict.fromkeys(by_id[name.strip().lower()] for name in ids)) or (found if every else usual)


def _shrink_one(chosen: ChosenFailure, folder: Path, stack: str | None) -> dict[str, Any]:
    episode = SavedEpisode(chosen.episode)
    if episode.settings.backend != EMBEDDED:
        raise InputError(f"'{episode.folder}' ran in CARLA, which cannot be rerun exactly, so it cannot be shrunk.")
    failure = _failures_of(episode)[chosen.number]
    path = folder / f"{failure['type']}-{chosen.id}{SUFFIX}"
    about = {"failure": chosen.id, "type": failure["type"], "verdict": failure["verdict"]}
    if not path.exists():
        settings = episode.settings
        own = {"map": str(_stored_map(episode.road_map, folder)), "stack": stack or settings.stack}
        shrunk = Shrinker(episode, failure, chosen.id, settings.model_copy(update=own)).shrink()
        if shrunk is None:
            return about | {"file": None, "actors": None, "seconds": None, "scripted": None}
        beside = Path(os.path.relpath(shrunk.case.map, folder)).as_posix()
        write_scenario(concrete_content(shrunk.case.model_copy(update={"map": beside})), path)
    document = read_document(path)
    case = checked(ConcreteFile, document.content, document)
    scripted = any(action.drive for action in case.actors[case.hazard.actor].do)
    return about | {"file": str(path), "actors": len(case.actors) + 1, "seconds": case.duration, "scripted": scripted}


def _stored_map(road_map: RoadMap, folder: Path) -> Path:
    """The map's file, which cases share. Even a built-in map is kept, as its lanes may be renumbered one day."""
    path = folder / MAPS_FOLDER / road_map.digest[:16] / f"{Path(road_map.name).name.replace(':', '_')}.xodr"
    if not path.exists():
        write_text(path, road_map.opendrive)
    return path
