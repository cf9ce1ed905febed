"""Turns a cut of a failed episode into a case's file, with its hazard's timing and its story."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from hdsim.engine.kinds import EGO_ID
from hdsim.recording.documents import Failure
from hdsim.routes.subroute import route_part
from hdsim_evaluation.cases.cutting import Cutter
from hdsim_scenarios.concrete import place_along
from hdsim_scenarios.format.concrete_schema import ConcreteFile
from hdsim_scenarios.format.serialisation import serialise
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.replay import Forks, blank_simulation

UNSEEN_HAZARD = 2.0  # s before the impact, taken as the onset of a hazard that the stack never saw
AFTERMATH = 5.0  # s after the impact, for a slower stack to get there
ROUTE_BEFORE, ROUTE_AFTER = 80, 350  # m kept before the start, and after the impact
LONGEST_SYNCHRONISED = 30.0  # s to the hazard; after more, moving the start no longer settles when a stack arrives
BEING_AHEAD = ("lead_stopped", "lead_braking", "lead_slower", "obstacle")

_KEPT_SETTINGS = ("signals", "weather", "sensors", "rules", "wreck_seconds", "dt", "seed")


class Cut(NamedTuple):
    first: int  # the tick of the episode at which the case starts
    actors: tuple[int, ...]  # besides the stack: the other party, and then the nearest first
    scripted: bool = False  # they repeat their recorded controls
    exact: bool = False  # from the episode's start, on its whole route, with no number rounded


def onset(failure: Mapping[str, Any]) -> float:
    hazard_t = failure["evidence"]["hazard_t"]
    return float(failure["t"] - UNSEEN_HAZARD if hazard_t is None else hazard_t)


def stack_collisions(episode: EpisodeRecord) -> list[dict[str, Any]]:
    return [event for event in episode.events if event["kind"] == "collision" and event["actors"][0] == EGO_ID]


class Drafter:
    """Drafts cases of the failure whose id is `name`. Most will start at one of the ticks `likely`."""

    def __init__(
        self, episode: EpisodeRecord, failure: Failure, name: str, map_file: str, likely: Iterable[int]
    ) -> None:
        self._episode, self._failure, self._name, self._map_file = episode, failure, name, map_file
        self.impact = round(failure["t"] / episode.settings.dt)
        self.cutter = Cutter(episode, self.impact, self.impact + round(AFTERMATH / episode.settings.dt), likely)
        self.refusal = ""  # why the last cut that no file can hold was refused

    def draft(self, cut: Cut) -> ConcreteFile | None:
        """A case that `timed` has yet to finish. None if a case cannot hold the cut, as when it lasts for hours."""
        episode, failure, settings = self._episode, self._failure, self._episode.settings
        assert episode.route is not None
        if cut.exact:
            spec, route, start = self.cutter.exactly(cut.actors), episode.route, 0
        else:
            passed, spec = self.cutter.cut(cut.first, cut.actors, cut.scripted)
            start = min(passed, ROUTE_BEFORE)
            route = route_part(episode.road_map, episode.route, passed - start, self.cutter.impact_point + ROUTE_AFTER)
        content = serialise(episode.road_map, spec, route, start, rounded=not cut.exact)
        content |= {name: getattr(settings, name) for name in _KEPT_SETTINGS}
        impact = round((self.impact - cut.first) * settings.dt, 6)
        hazard = {name: failure.get(name) for name in ("group", "type", "verdict")}
        hazard |= dict.fromkeys(("cue", "cue_place", "cue_speed", "impact_place"), 0.0)
        hazard |= {"failure": self._name, "actor": failure["other"], "impact": impact, "keeps": "nothing"}
        content |= {"map": self._map_file, "vehicle": settings.ego, "duration": round(impact + AFTERMATH, 6)}
        content["after_collision"] = "continue" if self._has_another_collision(cut) else "stop"
        try:
            return ConcreteFile.model_validate(content | {"hazard": hazard})
        except ValidationError as error:
            fault = error.errors()[0]
            self.refusal = f"{'.'.join(map(str, fault['loc'])) or 'the case'}: {fault['msg']}"
            return None

    def _has_another_collision(self, cut: Cut) -> bool:
        """Whether the stack has to drive on from an earlier collision."""
        dt = self._episode.settings.dt
        hits = stack_collisions(self._episode)
        return any(cut.first <= round(hit["t"] / dt) < self.impact and hit["actors"][1] in cut.actors for hit in hits)

    def timed(self, draft: ConcreteFile, run: EpisodeRecord, failure: Mapping[str, Any]) -> ConcreteFile:
        """The finished case. `run` is an episode of the draft, and `failure` its collision there."""
        timing = _timing(run, failure, draft.route.start) | {"verdict": failure["verdict"], "impact": failure["t"]}
        if draft.ego.do or timing["cue"] > LONGEST_SYNCHRONISED:
            timing["keeps"] = "nothing"
        cause = self._failure["cause"]
        story = " ".join(filter(None, [failure["evidence"]["text"], cause and cause["text"]]))
        return draft.model_copy(update={"hazard": draft.hazard.model_copy(update=timing), "description": story})


def _timing(run: EpisodeRecord, failure: Mapping[str, Any], start: int) -> dict[str, Any]:
    """The keys by which a case is synchronised. `start` is the point of the case's route at which the run's begins."""
    forks, route = Forks(run, lambda: blank_simulation(run)), run.route
    cue = max(onset(failure), run.settings.dt)  # a fork at tick 0 is from before anybody has entered
    simulation = forks.simulation

    def place_at(t: float) -> float:
        assert route is not None
        forks.go_on(round(t / run.settings.dt))
        ego, passed = simulation.backend.actor(EGO_ID), int(simulation.route_monitor.progress[0]["passed"])
        return round(start + place_along(route, passed, ego["x"], ego["y"]), 2)

    timing: dict[str, Any] = {"cue": round(cue, 6), "cue_place": place_at(cue)}
    ego, present = simulation.backend.actor(EGO_ID), simulation.backend.slot_of(failure["other"]) is not None
    other = simulation.backend.actor(failure["other"]) if present else None
    alongside = other is not None and ego["cos"] * other["cos"] + ego["sin"] * other["sin"] > 0.7
    timing["keeps"] = "nothing" if failure["type"] in BEING_AHEAD else "place" if alongside else "arrival"
    timing["cue_speed"] = round(max(float(ego["speed"]), 0.0), 2)
    return timing | {"impact_place": place_at(failure["t"])}
