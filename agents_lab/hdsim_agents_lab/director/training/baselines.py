"""The searches that the director is set beside, run in memory as its own episodes are."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hdsim_agents_lab.director.rollout import RolloutOutcome, outcome_of
from hdsim_evaluation.campaign.plan import BATCH
from hdsim_evaluation.campaign.search_plan import METHODS
from hdsim_evaluation.search.map_elites import approaches
from hdsim_evaluation.search.space import Space
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios.encounters.encounter import Encounter
from hdsim_sim.episode import simulate


def _findings(space: Space, encounter: Encounter) -> dict[str, Any]:
    """As much of findings.json as a search reads."""
    record = simulate(space.spec(encounter).with_settings(record=True), review=False)
    return {"failures": judge_collisions(record), "approaches": approaches(record)}


def search_outcomes(space: Space, method: str, budget: int) -> Iterator[RolloutOutcome]:
    """Those of `hdsim stress --search METHOD`, with the space's seed."""
    search = METHODS[method](space, np.random.default_rng(space.settings.seed))
    for first in range(0, budget, BATCH):
        findings = [_findings(space, encounter) for encounter in search.propose(min(BATCH, budget - first))]
        search.learn(findings)
        yield from (outcome_of(found["failures"]) for found in findings)
