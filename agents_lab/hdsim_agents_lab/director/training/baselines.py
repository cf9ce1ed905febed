"""The searches that the director is set beside, run in memory as its own episodes are."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from hdsim.stack.handle import StackError
from hdsim_agents_lab.director.rollout import RolloutOutcome, outcome_of
from hdsim_agents_lab.director.unsaved import UnsavedEpisode
from hdsim_evaluation.campaign.plan import BATCH
from hdsim_evaluation.campaign.search_plan import METHODS
from hdsim_evaluation.search.approach import traced_approaches
from hdsim_evaluation.search.space import Space
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios.encounters.encounter import ENCOUNTER_SECONDS, Encounter
from hdsim_sim.event_log import EventLog
from hdsim_sim.forks import TraceCollector
from hdsim_sim.hooks import Script, play
from hdsim_sim.simulation import Simulation
from hdsim_sim.user_stack import stack_for


def _findings(space: Space, encounter: Encounter) -> dict[str, Any]:
    """As much of findings.json as a search reads."""
    settings, (route, staging) = space.settings.model_copy(update={"seed": encounter.seed}), space.stage(encounter)
    stack, script, event_log, witness = stack_for(settings), Script(staging.timeline), EventLog(), TraceCollector()
    simulation = Simulation(encounter.site.road_map, settings, route, stack=stack, programs=staging.programs)
    script.before(simulation)
    with suppress(StackError), stack.driving(simulation) if stack else nullcontext():
        play(simulation, [script, event_log, witness], round((settings.duration or ENCOUNTER_SECONDS) / settings.dt))
    simulation.finish()
    witness.after(simulation, simulation.world.events[:0], simulation.take_rows())
    failures = judge_collisions(UnsavedEpisode(simulation, event_log)) if event_log.collided else []
    return {"failures": failures, "approaches": traced_approaches(witness.rows(), settings.dt)}


def search_outcomes(space: Space, method: str, budget: int) -> Iterator[RolloutOutcome]:
    """Those of `hdsim stress --search METHOD`, with the space's seed."""
    search = METHODS[method](space, np.random.default_rng(space.settings.seed))
    for first in range(0, budget, BATCH):
        findings = [_findings(space, encounter) for encounter in search.propose(min(BATCH, budget - first))]
        search.learn(findings)
        yield from (outcome_of(found["failures"]) for found in findings)
