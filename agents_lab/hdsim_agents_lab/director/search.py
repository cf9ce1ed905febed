"""`hdsim stress --search director`: a search in which a learnt adversary chooses the drivers' lapses of attention."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hdsim.errors import InputError
from hdsim_agents_lab.director.encounter_templates import TemplatePlacer
from hdsim_agents_lab.director.grammar import DECISION_TIMES, Step
from hdsim_agents_lab.director.rollout import LapseControls, directable_episode
from hdsim_agents_lab.director.saved import FILES, SavedDirector
from hdsim_evaluation.search.space import Random, RandomSearch, SearchSpace
from hdsim_scenarios.encounters import Encounter
from hdsim_sim.hooks import NEVER, Hook
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec

if TYPE_CHECKING:
    from hdsim_agents_lab.director.policy import Director


class DirectorHook(Hook):
    """Asks the director at each decision. Its lapses join the timeline, so a replay does not need the model."""

    def __init__(self, director: "Director", controls: LapseControls, random: Random) -> None:
        self._director, self._controls, self._random, self._decision = director, controls, random, 0
        self.steps: list[Step] = []

    def before(self, simulation: Simulation) -> int:
        while self._decision < len(DECISION_TIMES):
            if simulation.tick < (due := self._controls.tick(self._decision)):
                return due
            if scene := self._controls.scene(simulation, self._decision, self.steps):
                [direction] = self._director.sample([scene], self._random)
                self.steps.append(Step(scene, direction))
                for intervention in self._controls.interventions(self.steps[-1]):
                    simulation.apply(intervention)
            self._decision += 1
        return NEVER


@lru_cache(maxsize=1)
def _loaded(folder: Path, digest: str) -> "Director":
    import torch

    saved = SavedDirector.at(folder)
    if saved.digest != digest:
        raise InputError(f"--director '{folder}' has changed since the campaign began.")
    if saved.card.model is None:
        torch.set_num_threads(1)  # there is a worker for each core
    return saved.load()[0]


def _hooks(folder: Path, digest: str, controls: LapseControls, seed: int, simulation: Simulation) -> list[Hook]:
    return [DirectorHook(_loaded(folder, digest), controls, np.random.default_rng(seed))]


class TrainedDirector(SavedDirector):
    """A saved director as a campaign uses it: its files, and the search that it drives."""

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(self.folder / name for name in FILES)

    def searches(self, space: SearchSpace) -> Callable[[Random], RandomSearch]:
        if not any(program.attention for program in space.programs.values()):
            styles = ", ".join(space.programs)
            raise InputError(f"--traffic '{styles}' leaves the director nobody: only a distracted style has lapses.")
        return partial(_DirectedSearch, self, space)


class _DirectedSearch(RandomSearch):
    def __init__(self, trained: TrainedDirector, space: SearchSpace, random: Random) -> None:
        super().__init__(space, random)
        self._trained, self._placer = trained, TemplatePlacer(space)

    def propose(self, count: int) -> list[Encounter]:
        return [self._placer.encounter(self._trained.card.casts, self.random) for _ in range(count)]

    def spec(self, encounter: Encounter) -> EpisodeSpec:
        spec, controls = directable_episode(self.space, encounter)
        hooks = partial(_hooks, self._trained.folder, self._trained.digest, controls, self.space.seed(self.random))
        return replace(spec, hooks=hooks)


def open_director(folder: str | os.PathLike[str] | None) -> TrainedDirector:
    if folder is None:
        raise InputError("--search 'director' needs --director DIR. `hdsim lab train --quick --out DIR` writes one.")
    saved = SavedDirector.at(folder)
    return TrainedDirector(saved.folder, saved.card)
