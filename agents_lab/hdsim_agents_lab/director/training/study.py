"""`hdsim lab train`: scout, train each method with each seed, and test beside the other searches."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.progress import Progress

from hdsim.errors import InputError
from hdsim_agents_lab.common.options import read_options
from hdsim_agents_lab.director.encounter_templates import EncounterTemplate
from hdsim_agents_lab.director.env import (
    BATCH_SIZE,
    IN_PROCESS,
    DirectorEnv,
    WorkerRunner,
    groups_of,
    held_out_env,
    roll_out,
)
from hdsim_agents_lab.director.rollout import RolloutOutcome, outcome_of
from hdsim_agents_lab.director.saved import (
    CARD_FILE,
    WEIGHTS_FILE,
    DirectorCard,
    SavedDirector,
    need_lab_extra,
    save_director,
)
from hdsim_agents_lab.director.seed_search import search_seeds
from hdsim_agents_lab.director.training.options import SIZES, TrainOptions, parse_methods, parse_recipe
from hdsim_agents_lab.director.training.report import CHARGED, UNTRAINED, TrainingRun, final_reward, study_of
from hdsim_agents_lab.lab_folder import LabResult, save_study
from hdsim_evaluation.campaign.modes import METHODS
from hdsim_evaluation.campaign.plan import BATCH
from hdsim_evaluation.executors.file_selection import Packer
from hdsim_evaluation.executors.options import LOCAL, PathLike, Placement, checked_placement
from hdsim_evaluation.resuming import Journal, claim_folder, episode_inputs, journal_in
from hdsim_evaluation.search.map_elites import approaches
from hdsim_evaluation.search.space import Space
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios.encounters import Encounter
from hdsim_sim.console import progress_bar
from hdsim_sim.episode import simulate
from hdsim_sim.flags import flag_values, settings_from_flags
from hdsim_sim.warm_up import warm_up_aloud

if TYPE_CHECKING:
    from hdsim_agents_lab.director.policy import Director

DIRECTORS_FOLDER = "directors"
TRAINING_SECONDS = 12.0  # of an encounter: the stack is well past the place by then


def train(
    *,
    workers: int | None = None,
    executor: str = LOCAL,
    ray_address: str | None = None,
    ship: PathLike | Sequence[PathLike] | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    **flags: Any,
) -> LabResult:
    """The keywords are the flags of `hdsim lab train`. `out` is then what `--director` takes."""
    placement = checked_placement(executor, workers, ray_address, ship)
    own = {flag: flags.pop(flag) for flag in TrainOptions.model_fields if flag in flags}
    trainer = Trainer(read_options(TrainOptions, None, own), flags)
    inputs = episode_inputs(trainer.settings, trainer.options.test_map)
    written = [f"{within}{name}" for within in ("", f"{DIRECTORS_FOLDER}/*/") for name in (CARD_FILE, WEIGHTS_FILE)]
    with (
        claim_folder(out, "train", overwrite, written) as folder,
        journal_in(folder, flag_values(trainer.settings) | trainer.flags, overwrite, inputs) as journal,
    ):
        with trainer.playing(placement):
            runs = trainer.run(folder, journal)
        best = max((run for run in runs if run.log), key=lambda run: final_reward(run.log))
        saved = SavedDirector.at(folder / DIRECTORS_FOLDER / f"{best.method}-{best.seed}")
        save_director(folder, saved.card, *saved.load())
        return save_study(folder, study_of(runs, trainer.flags, saved.card, trainer.recipe))


class Trainer:
    def __init__(self, options: TrainOptions, episode_flags: dict[str, Any]) -> None:
        self.options, self.recipe = options, parse_recipe(options.recipe)
        self.methods = parse_methods(options.method, options.seal)
        self.seeds = range(options.seed, options.seed + options.seeds)
        self.settings = settings_from_flags({"stack": "basic", **episode_flags, "seed": options.seed})
        if self.settings.backend != "embedded":
            raise InputError(f"--backend '{self.settings.backend}': the director trains on the embedded engine.")
        need_lab_extra("hdsim lab train", ["peft"] if options.model else [])
        self._short = self.settings.model_copy(update={"duration": self.settings.duration or TRAINING_SECONDS})
        self._iterations = math.ceil(options.size("episodes") / (self.recipe.prompts * self.recipe.group))
        episodes = self._iterations * self.recipe.prompts * self.recipe.group
        self._cost = options.size("scouting") + episodes
        self.flags = {"map": self.settings.map, "stack": self.settings.stack, **options.model_dump(exclude={"seal"})}
        self.flags |= {stage: options.size(stage) for stage in SIZES} | {"method": self.methods, "episodes": episodes}
        self._space = DirectorEnv(self._short, options.routes).space
        self._test_env((), options.seed).space  # noqa: B018 (a bad map is refused before any work)
        self._runner = IN_PROCESS

    @contextmanager
    def playing(self, placement: Placement) -> Iterator[None]:
        """Within it, rollouts are played where `placement` says. Locally that is in this process, unless asked."""
        if placement.executor == LOCAL and placement.workers in (None, 1):
            yield
            return
        with placement.open(BATCH_SIZE, self._pack) as executor:
            self._runner = WorkerRunner(executor)
            yield

    def _pack(self, packer: Packer) -> None:
        packer.add_settings(self.settings)
        for source in (self.settings.map, self.options.test_map or self.settings.map):
            packer.add_map(source)
        packer.add(str(self.options.routes))

    def _test_env(self, templates: tuple[EncounterTemplate, ...], seed: int) -> DirectorEnv:
        return held_out_env(self.settings, self.options.routes, self.options.test_map, templates, seed)

    @cached_property
    def reference(self) -> "Director":
        """Every method and seed starts from it."""
        from hdsim_agents_lab.director.policy import warm_started

        return warm_started(self.options.model, self.options.seed)

    def _search_seeds(self, bar: Progress) -> list[dict[str, Any]]:
        budget = self.options.size("scouting")
        task = bar.add_task("Scouting", total=budget)
        templates = search_seeds(
            self._space, np.random.default_rng(self.options.seed), budget, partial(bar.advance, task)
        )
        bar.remove_task(task)
        if not templates:
            raise InputError(
                f"--scouting {budget}: no lapse made '{self.settings.stack}' fail on '{self.settings.map}', so there "
                "is nothing to learn from. Give it more episodes, or another map."
            )
        return [template.model_dump(mode="json") for template in templates]

    def run(self, folder: Path, journal: Journal) -> list[TrainingRun]:
        warm_up_aloud()
        if self.options.model:
            self.reference  # noqa: B018 (likewise a bad model)
        with progress_bar("{task.completed:.0f}/{task.total:.0f}") as bar:
            templates = tuple(
                map(EncounterTemplate.model_validate, journal.once("casts", partial(self._search_seeds, bar)))
            )
            training_env, runs = DirectorEnv(self._short, self.options.routes, templates, is_training=True), []
            task = bar.add_task("Runs", total=len(self.seeds) * (len(self.methods) + 3))
            for seed in self.seeds:
                test_env = self._test_env(templates, seed)
                for method in (*self.methods, UNTRAINED):
                    work = partial(self._direct, folder, journal, bar, training_env, test_env, method, seed)
                    runs.append(TrainingRun(method, seed, **journal.once(f"{method}-{seed}", work)))
                    bar.advance(task)
                for method in ("random", "evolve"):
                    found, count = (
                        journal.once(f"{method}-{seed}", partial(self._search, test_env, method)),
                        self._tests,
                    )
                    runs.append(TrainingRun(method, seed, [], found[:count]))
                    runs += [TrainingRun(CHARGED, seed, [], found)] if len(found) > count else []
                    bar.advance(task)
        return runs

    @property
    def _tests(self) -> int:
        return self.options.size("test_episodes")

    def _search(self, test_env: DirectorEnv, method: str) -> list[Any]:
        charged = method == "evolve" and self.options.charge_training
        return _failures(search_outcomes(test_env.space, method, self._tests + self._cost * charged))

    def _direct(
        self,
        folder: Path,
        journal: Journal,
        bar: Progress,
        training_env: DirectorEnv,
        test_env: DirectorEnv,
        method: str,
        seed: int,
    ) -> dict[str, Any]:
        from hdsim_agents_lab.director.training.loop import Training

        director, log, name = self.reference, [], f"{method}-{seed}"
        if method != UNTRAINED:
            training, task = (
                Training(director, training_env, method, self.recipe, seed, self._runner),
                bar.add_task(name, total=self._iterations),
            )
            training.run(self._iterations, journal.folder / f"{name}.safetensors", partial(bar.advance, task))
            director, log = training.director, training.log
            bar.remove_task(task)
        card = DirectorCard(
            model=director.source,
            method=method,
            seed=seed,
            episodes=self._cost if log else self.options.size("scouting"),
            settings=training_env.settings,
            routes=training_env.routes,
            casts=training_env.templates,
        )
        save_director(folder / DIRECTORS_FOLDER / name, card, director, self.reference)
        tests = roll_out(director.sample, test_env, groups_of(range(self._tests), 1), [seed], self._runner)
        return {"log": log, "failures": _failures(each.outcome for each in tests)}


def _failures(outcomes: Iterable[RolloutOutcome]) -> list[Any]:
    return [outcome.failure for outcome in outcomes]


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
