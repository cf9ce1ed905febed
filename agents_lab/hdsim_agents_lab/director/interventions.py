"""From directions to interventions, within the bounds that a search has."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from hdsim.engine.kinds import EGO_ID
from hdsim.engine.state import ACTIVE
from hdsim_agents_lab.director.grammar import DEGREES, MOMENTS, WAIT, Account, Step
from hdsim_agents_lab.director.scene_text import account_of, name_of, sighting
from hdsim_drivers.perception.program import Program
from hdsim_evaluation.search.space import Space
from hdsim_scenarios.encounters.encounter import LAPSE_END, LAPSES, Encounter, PlannedLapse
from hdsim_scenarios.encounters.initial_state import settled_tick
from hdsim_scenarios.encounters.sites import Family
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter, Intervention, Lapse, Revise

_LATEST = PlannedLapse("glance", LAPSE_END[1], 1.0)
_WINDOW = LAPSE_END[1] - LAPSE_END[0]
# Seconds for which every kind of lapse may last.
_SHORTEST, _LONGEST = max(low for _, (low, _) in LAPSES.values()), min(high for _, (_, high) in LAPSES.values())


class Cue(NamedTuple):
    """A driver who can have a lapse."""

    actor: int
    family: Family
    program: Program
    enters: int  # tick
    latest_end: float  # s


@dataclass(frozen=True)
class Cues:
    manoeuvre: tuple[str, int]
    dt: float
    drivers: dict[str, Cue]  # by name

    def tick(self, moment: int) -> int:
        """The first moment is the first at which a hazard may arise."""
        return settled_tick(self.dt) + round((MOMENTS[moment] - MOMENTS[0]) / self.dt)

    def account(self, simulation: Simulation, moment: int, earlier: Iterable[Step]) -> Account | None:
        """None if nobody can be given a lapse now. Nobody has two."""
        tick, lapsed, backend = self.tick(moment), {step.direction[0] for step in earlier}, simulation.backend
        stack, sightings = backend.actor(EGO_ID), []
        for name, cue in self.drivers.items():
            in_time = _SHORTEST <= cue.latest_end - tick * self.dt <= _LONGEST + _WINDOW
            if in_time and name not in lapsed and cue.enters < tick and backend.slot_of(cue.actor) is not None:
                actor = backend.actor(cue.actor)
                sightings += [sighting(cue.family, stack, actor)] if actor["status"] == ACTIVE else []
        return account_of(moment, self.manoeuvre, float(stack["speed"]), sightings) if sightings else None

    def interventions(self, step: Step) -> list[Intervention]:
        """The lapse is cut short, or drawn out, to end when a search's may."""
        if step.direction == WAIT:
            return []
        (name, kind, degree), tick = step.direction, self.tick(step.account.moment)
        cue, (edits, (shortest, longest)) = self.drivers[name], LAPSES[kind]
        most = cue.latest_end - tick * self.dt
        duration = min(max(shortest + DEGREES[degree] * (longest - shortest), most - _WINDOW), most)
        lapsing = cue.program.model_copy(update={"attention": edits})
        return [Revise(tick, cue.actor, lapsing), Lapse(tick, cue.actor, round(duration, 2))]


def stage_for_directing(space: Space, encounter: Encounter) -> tuple[EpisodeSpec, Cues]:
    """The episode has no lapses. The latest that a search allows are tried first, to find each driver's bounds."""
    drivers = [
        replace(each, lapse=_LATEST if space.programs[each.style].attention else None) for each in encounter.drivers
    ]
    timeline = space.spec(replace(encounter, drivers=tuple(drivers))).timeline or ()
    enters = {done.actor: done.tick for done in timeline if isinstance(done, Enter)}
    programs = {done.actor: done.program for done in timeline if isinstance(done, Revise)}
    dt, cues = space.settings.dt, {}
    for lapse in (done for done in timeline if isinstance(done, Lapse)):
        actor, family = lapse.actor, drivers[lapse.actor - 1].way.family
        cues[name_of(family)] = Cue(actor, family, programs[actor], enters[actor], lapse.tick * dt + lapse.duration)
    plain = space.spec(replace(encounter, drivers=tuple(replace(each, lapse=None) for each in drivers)))
    return plain, Cues(encounter.site.manoeuvre, dt, cues)
