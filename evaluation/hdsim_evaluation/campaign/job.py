"""`Job`: one episode of a campaign, as it is sent to a worker."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hdsim.roads.load import load_map
from hdsim_scenarios.base import Scenario
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import intervention_to_json
from hdsim_sim.user_stack import KnownFault


@dataclass(frozen=True, eq=False)
class Job:
    path: str  # relative to the campaign
    spec: EpisodeSpec  # with a scenario, only its settings count: the worker makes the rest
    route_number: int = 0
    repeat: int = 0
    scenario: Scenario | None = None
    quantiles: tuple[float, ...] | None = None  # of the scenario's ranges, if a search chose them
    fault: KnownFault | None = None  # with which the stack ended a worker that ran this job

    @property
    def settings(self) -> EpisodeSettings:
        return self.spec.settings

    @cached_property
    def map_name(self) -> str:
        return load_map(self.settings.map, self.settings.signals).name

    @cached_property
    def key(self) -> str:
        """The same for the same episode in any campaign, whatever the stack and wherever the files are."""
        settings, scenario = self.settings, self.scenario
        where = self.spec.route and self.spec.route.id
        identity: list[Any] = [load_map(settings.map, settings.signals).digest, where, settings.traffic, settings.seed]
        identity += settings.describe
        if scenario:
            identity = [scenario.digest] if scenario.failure else [*identity, scenario.digest, self.quantiles]
        else:
            identity += [intervention_to_json(done) for done in self.spec.timeline or ()]
        return digest(identity)[:16]


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
