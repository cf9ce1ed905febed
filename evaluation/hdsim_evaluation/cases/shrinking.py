"""The fewest actors and seconds that keep a failure's type and verdict."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hdsim.engine.kinds import EGO_ID
from hdsim.routes.subroute import route_part
from hdsim_evaluation.cases.cutting import Cutter
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios.concrete import ConcreteScenario
from hdsim_scenarios.format.concrete_schema import ConcreteFile, Hazard
from hdsim_scenarios.format.serialisation import spell
from hdsim_scenarios.format.yaml_reader import YamlDocument
from hdsim_scenarios.placement.synchronisation import Recording, as_recorded, place_along
from hdsim_sim.episode import simulate
from hdsim_sim.forks import Forks
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.replay import blank_simulation
from hdsim_sim.settings import EpisodeSettings

LEAD_INS = (2.0, 2.4, 2.8, 3.6, 4.8, 6.4, 9.6, 14.0)  # s before the hazard; a stack needs the first to show its pace
UNSEEN_HAZARD = 2.0  # s before the impact, which stand for a hazard that the stack never saw
AFTERMATH = 5.0  # s after the impact, for a slower stack to get there
NEARBY = 70.0  # m from the stack
SMALL = 4  # actors, the stack among them; a case with more is tried with scripted actors too
ROUTE_BEFORE, ROUTE_AFTER = 80, 350  # m kept before the start, and after the impact
MOST_RUNS = 150
BEING_AHEAD = ("lead_stopped", "lead_braking", "lead_slower", "obstacle")


class Shrunk(NamedTuple):
    case: ConcreteFile
    actors: tuple[int, ...]  # besides the stack
    first: int  # the tick of the episode at which it starts
    scripted: bool


class Shrinker:
    """`settings` are the episode's, with its map as a file and the stack as it is to be run."""

    def __init__(self, episode: EpisodeRecord, failure: dict[str, Any], name: str, settings: EpisodeSettings) -> None:
        self._episode, self._failure, self._name, self._settings = episode, failure, name, settings
        self._impact = round(failure["t"] / settings.dt)
        self._cutter = Cutter(episode, self._impact, self._impact + round(AFTERMATH / settings.dt))
        self._tried: dict[tuple[int, frozenset[int], bool], Shrunk | None] = {}

    @property
    def runs(self) -> int:
        return len(self._tried)

    def shrink(self) -> Shrunk | None:
        """None if the stack does not repeat the failure even in the whole episode."""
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
        """The two alone, from each start; then with everybody near, less whoever is not needed."""
        other = self._failure["other"]
        yield from filter(None, (self._try(first, [other], scripted) for first in firsts))
        for first in firsts:
            if whole := self._try(
                first, list({other: 0, **dict.fromkeys(self._cutter.by_nearness(first, NEARBY))}), scripted
            ):
                yield self._reduced(whole)

    def _reduced(self, best: Shrunk) -> Shrunk:
        """Leaves out ever smaller groups, the farthest first."""
        size = len(best.actors)
        while size > 1:
            size = (size + 1) // 2
            spare = [actor for actor in reversed(best.actors) if actor != self._failure["other"]]
            for group in (spare[start : start + size] for start in range(0, len(spare), size)):
                rest = [actor for actor in best.actors if actor not in group]
                best = self._try(best.first, rest, best.scripted) or best
        return best

    def _try(self, first: int, actors: Sequence[int], scripted: bool, always: bool = False) -> Shrunk | None:
        """Numbers are rounded, so that the file is short. The last resort may keep them all."""
        key = first, frozenset(actors), scripted
        if key not in self._tried and (always or self.runs < MOST_RUNS):
            drafts = (self._draft(first, actors, scripted, rounded) for rounded in (True, False)[: 1 + always])
            case = next(filter(None, map(self._confirmed, filter(None, drafts))), None)
            self._tried[key] = Shrunk(case, tuple(actors), first, scripted) if case else None
        return self._tried.get(key)

    def _draft(self, first: int, actors: Sequence[int], scripted: bool, rounded: bool) -> ConcreteFile | None:
        """Its hazard is filled in once it has been run."""
        road_map, route, failure, settings = self._episode.road_map, self._episode.route, self._failure, self._settings
        assert route is not None
        start, spec = self._cutter.cut(first, actors, scripted)
        end = int(self._cutter.forks.go_to(self._impact, keep=True).route_monitor.progress[0]["passed"]) + ROUTE_AFTER
        before = min(start, ROUTE_BEFORE)
        part = route_part(road_map, route, start - before, end)
        content = spell(road_map, spec, part, before, rounded)
        if failure["other"] not in content["actors"]:
            return None
        told = {
            "failure": self._name,
            "type": failure["type"],
            "verdict": failure["verdict"],
            "actor": failure["other"],
        }
        hazard = Hazard(**told, cue=0.0, cue_place=0.0, cue_speed=0.0, impact_place=0.0, keeps="nothing")
        kept = {name: getattr(settings, name) for name in _KEPT_SETTINGS}
        duration = round((self._impact - first) * settings.dt + AFTERMATH, 6)
        return ConcreteFile(**kept, **content, vehicle=settings.ego, duration=duration, hazard=hazard)

    def _confirmed(self, draft: ConcreteFile) -> ConcreteFile | None:
        """What is run is what the file will say."""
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
        story = " ".join(filter(None, [failure["evidence"]["text"], (self._failure["cause"] or {}).get("text")]))
        hazard = draft.hazard.model_copy(update=_timing(episode, failure, case) | {"verdict": failure["verdict"]})
        return draft.model_copy(update={"hazard": hazard, "description": story})


_KEPT_SETTINGS = ("map", "signals", "weather", "sensors", "rules", "wreck_seconds", "dt", "seed")
_STACK_SETTINGS = ("stack", "stack_args", "stack_process", "stack_timeout")


def _timing(episode: EpisodeRecord, failure: dict[str, Any], case: Recording) -> dict[str, Any]:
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
