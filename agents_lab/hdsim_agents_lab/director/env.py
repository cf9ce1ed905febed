"""Where rollouts take place, in a form that can be sent to another process."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hdsim_agents_lab.director.encounter_templates import Casting, EncounterTemplate
from hdsim_agents_lab.director.rollout import Playout
from hdsim_evaluation.campaign.search_plan import search_space
from hdsim_evaluation.search.space import Space
from hdsim_scenarios.api import DEFAULT_ROUTE_COUNT
from hdsim_sim.settings import EpisodeSettings

AWAY_SEEDS = 1_000_000  # added to a seed, to keep a test's routes and dice from those of training


@dataclass(frozen=True)
class DirectorEnv:
    """Numbered encounters. At home, number n is the n-th cast as it was found; elsewhere it is a draw from them all."""

    settings: EpisodeSettings
    routes: str | int
    casts: tuple[EncounterTemplate, ...] = ()
    is_home: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return DirectorEnv, (self.settings, self.routes, self.casts, self.is_home)  # without what is cached

    @cached_property
    def space(self) -> Space:
        return search_space(self.settings, None, self.routes)[0]

    @cached_property
    def _casting(self) -> Casting:
        return Casting(self.space)

    @cached_property
    def _playouts(self) -> dict[int, Playout]:
        return {}

    def playout(self, number: int) -> Playout:
        if number not in self._playouts:
            if self.is_home:
                encounter = self.casts[number].at_home(self.space)
            else:
                encounter = self._casting.encounter(self.casts, np.random.default_rng([self.settings.seed, number]))
            self._playouts[number] = Playout(self.space, encounter)
        return self._playouts[number]


def away_arena(
    home: EpisodeSettings, routes: str | int, other_map: str | None, casts: tuple[EncounterTemplate, ...], seed: int
) -> DirectorEnv:
    """New encounters on new routes. A route file belongs to its map, so another map gets generated routes."""
    settings = home.model_copy(update={"map": other_map or home.map, "seed": AWAY_SEEDS + seed})
    return DirectorEnv(settings, DEFAULT_ROUTE_COUNT if other_map else routes, casts)
