"""The searches that the director is set beside, run in memory as its own episodes are."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from hdsim.stack.handle import StackError
from hdsim_agents_lab.director.playout import Outcome, outcome_of
from hdsim_agents_lab.director.unsaved import UnsavedEpisode
from hdsim_evaluation.blame.verdict import judge_collisions
from hdsim_evaluation.campaign.plan import BATCH
from hdsim_evaluation.campaign.search_plan import METHODS
from hdsim_evaluation.search.approach import traced_approaches
from hdsim_evaluation.search.space import Space
from hdsim_scenarios.chronicle import Chronicle
from hdsim_scenarios.encounters.encounter import ENCOUNTER_SECONDS, Encounter
from hdsim_scenarios.forks import Witness
from hdsim_scenarios.hooks import Script, play
from hdsim_scenarios.simulation import Simulation
from hdsim_scenarios.user_stack import stack_for


def _findings(space: Space, encounter: Encounter) -> dict[str, Any]:
    """As much of findings.json as a search reads."""
    settings, (route, staging) = space.settings.model_copy(update={"seed": encounter.seed}), space.stage(encounter)
    stack, script, chronicle, witness = stack_for(settings), Script(staging.timeline), Chronicle(), Witness()
    simulation = Simulation(encounter.site.road_map, settings, route, stack=stack, programs=staging.programs)
    script.before(simulation)
    with suppress(StackError), stack.driving(simulation) if stack else nullcontext():
        play(simulation, [script, chronicle, witness], round((settings.duration or ENCOUNTER_SECONDS) / settings.dt))
    simulation.finish()
    witness.after(simulation, simulation.world.events[:0], simulation.take_rows())
    failures = judge_collisions(UnsavedEpisode(simulation, chronicle)) if chronicle.collided else []
    return {"failures": failures, "approaches": traced_approaches(witness.rows(), settings.dt)}


def search_outcomes(space: Space, method: str, budget: int) -> Iterator[Outcome]:
    """Those of `hdsim stress --search METHOD`, with the space's seed."""
    search = METHODS[method](space, np.random.default_rng(space.settings.seed))
    for first in range(0, budget, BATCH):
        findings = [_findings(space, encounter) for encounter in search.propose(min(BATCH, budget - first))]
        search.learn(findings)
        yield from (outcome_of(found["failures"]) for found in findings)
