"""`hdsim stress --search director`. The model runs in the workers, beside the stack."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hdsim.errors import InputError
from hdsim_agents_lab.director.encounter_templates import Casting, EncounterTemplate
from hdsim_agents_lab.director.grammar import MOMENTS, Step
from hdsim_agents_lab.director.interventions import Cues, stage_for_directing
from hdsim_agents_lab.director.saved import CARD_FILE, WEIGHTS_FILE, SavedDirector
from hdsim_evaluation.search.space import Random, RandomSearch, Space
from hdsim_scenarios.encounters.encounter import Encounter
from hdsim_sim.hooks import NEVER, Hook
from hdsim_sim.simulation import Simulation
from hdsim_sim.spec import EpisodeSpec

if TYPE_CHECKING:
    from hdsim_agents_lab.director.policy import Director


class Directing(Hook):
    """What the director says joins the timeline as plain lapses, so nothing later needs the model."""

    def __init__(self, director: "Director", cues: Cues, random: Random) -> None:
        self._director, self._cues, self._random, self._moment = director, cues, random, 0
        self.steps: list[Step] = []

    def before(self, simulation: Simulation) -> int:
        while self._moment < len(MOMENTS):
            if simulation.tick < (due := self._cues.tick(self._moment)):
                return due
            if account := self._cues.account(simulation, self._moment, self.steps):
                [direction] = self._director.sample([account], self._random)
                self.steps.append(Step(account, direction))
                for intervention in self._cues.interventions(self.steps[-1]):
                    simulation.apply(intervention)
            self._moment += 1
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


def _hooks(folder: Path, digest: str, cues: Cues, seed: int, simulation: Simulation) -> list[Hook]:
    return [Directing(_loaded(folder, digest), cues, np.random.default_rng(seed))]


@dataclass(frozen=True)
class Trained:
    """What a campaign needs of a director."""

    folder: Path
    digest: str
    casts: tuple[EncounterTemplate, ...]

    @property
    def files(self) -> tuple[Path, ...]:
        return self.folder / CARD_FILE, self.folder / WEIGHTS_FILE

    def searches(self, space: Space) -> Callable[[Random], RandomSearch]:
        if not any(program.attention for program in space.programs.values()):
            styles = ", ".join(space.programs)
            raise InputError(f"--traffic '{styles}' leaves the director nobody: only a distracted style has lapses.")
        return partial(_DirectedSearch, self, space)


class _DirectedSearch(RandomSearch):
    def __init__(self, trained: Trained, space: Space, random: Random) -> None:
        super().__init__(space, random)
        self._trained, self._casting = trained, Casting(space)

    def propose(self, count: int) -> list[Encounter]:
        return [self._casting.encounter(self._trained.casts, self.random) for _ in range(count)]

    def spec(self, encounter: Encounter) -> EpisodeSpec:
        spec, cues = stage_for_directing(self.space, encounter)
        hooks = partial(_hooks, self._trained.folder, self._trained.digest, cues, self.space.seed(self.random))
        return replace(spec, hooks=hooks)


def open_director(folder: str | os.PathLike[str] | None) -> Trained:
    if folder is None:
        raise InputError("--search 'director' needs --director DIR. `hdsim lab train --quick --out DIR` writes one.")
    saved = SavedDirector.at(folder)
    return Trained(saved.folder, saved.digest, saved.card.casts)
