"""`hdsim lab train`: trains an adversary that chooses drivers' lapses, and tests it against the other searches."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.progress import Progress

from hdsim.errors import InputError
from hdsim_agents_lab.common.options import read_options
from hdsim_agents_lab.common.results import LabResult, save_study
from hdsim_agents_lab.director.encounter_templates import EncounterTemplate
from hdsim_agents_lab.director.env import BATCH_SIZE, DirectorEnv, WorkerRunner, groups_of, roll_out
from hdsim_agents_lab.director.rollout import RolloutOutcome, outcome_of
from hdsim_agents_lab.director.saved import FILES, DirectorCard, SavedDirector, need_lab_extra, save_director
from hdsim_agents_lab.director.seed_search import search_seeds
from hdsim_agents_lab.director.training.options import SIZES, TrainOptions, parse_methods, parse_recipe
from hdsim_agents_lab.director.training.report import CHARGED, UNTRAINED, TrainingRun, final_reward, study_of
from hdsim_evaluation.campaign.modes import METHODS
from hdsim_evaluation.campaign.plan import BATCH
from hdsim_evaluation.executors.file_selection import FileSelection
from hdsim_evaluation.executors.options import LOCAL, ExecutorOptions, PathLike, checked_executor_options
from hdsim_evaluation.resuming import Journal, claim_folder, episode_inputs, journal_in
from hdsim_evaluation.search.measures import approaches
from hdsim_evaluation.search.space import SearchSpace
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios.encounters import Encounter
from hdsim_sim.console import progress_bar
from hdsim_sim.episode import simulate
from hdsim_sim.flags import flag_values, settings_from_flags
from hdsim_sim.warm_up import warm_up_aloud

if TYPE_CHECKING:
    from hdsim_agents_lab.director.policy import Director

DIRECTORS_FOLDER = "directors"
TRAINING_SECONDS = 12.0  # the length of a training episode: the stack is well past the site by then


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
    """Run `hdsim lab train`, with its flags as keywords. `out` is then the folder that `--director` takes."""
    executor_options = checked_executor_options(executor, workers, ray_address, ship)
    own = {flag: flags.pop(flag) for flag in TrainOptions.model_fields if flag in flags}
    trainer = Trainer(read_options(TrainOptions, None, own), flags)
    inputs = episode_inputs(trainer.settings, trainer.options.test_map)
    written = [f"{within}{name}" for within in ("", f"{DIRECTORS_FOLDER}/*/") for name in FILES]
    with (
        claim_folder(out, "train", overwrite, written) as folder,
        journal_in(folder, flag_values(trainer.settings) | trainer.flags, overwrite, inputs) as journal,
    ):
        with trainer.runner_for(executor_options) as runner:
            runs = trainer.run(journal, runner)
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
        short = self.settings.model_copy(update={"duration": self.settings.duration or TRAINING_SECONDS})
        self._iterations = math.ceil(options.size("episodes") / (self.recipe.prompts * self.recipe.group))
        episodes = self._iterations * self.recipe.prompts * self.recipe.group
        self._cost, self._tests = options.size("scouting") + episodes, options.size("test_episodes")
        self.flags = {"map": self.settings.map, "stack": self.settings.stack, **options.model_dump(exclude={"seal"})}
        self.flags |= {stage: options.size(stage) for stage in SIZES} | {"method": self.methods, "episodes": episodes}
        self._env = DirectorEnv(short, options.routes, is_training=True)  # it has no templates until `run`
        self._space = self._env.space
        self._test_env(options.seed).space  # noqa: B018 (a bad map is refused before any work)

    @contextmanager
    def runner_for(self, executor_options: ExecutorOptions) -> Iterator[WorkerRunner | None]:
        """A runner with workers, or None: local rollouts stay in this process unless workers are asked for."""
        if executor_options.executor == LOCAL and executor_options.workers in (None, 1):
            yield None
            return
        with executor_options.open(BATCH_SIZE, self._pack) as executor:
            yield WorkerRunner(executor)

    def _pack(self, selection: FileSelection) -> None:
        selection.add_settings(self.settings)
        for source in (self.settings.map, self.options.test_map or self.settings.map):
            selection.add_map(source)
        selection.add(str(self.options.routes))

    def _test_env(self, seed: int) -> DirectorEnv:
        return replace(self._env, settings=self.settings).held_out(self.options.test_map, seed)

    @cached_property
    def reference(self) -> "Director":
        """The untrained director, from which every method and seed starts."""
        from hdsim_agents_lab.director.policy import warm_started

        return warm_started(self.options.model, self.options.seed)

    def _search_seeds(self, bar: Progress) -> list[dict[str, Any]]:
        budget = self.options.size("scouting")
        task, random = bar.add_task("Seed search", total=budget), np.random.default_rng(self.options.seed)
        templates = search_seeds(self._space, random, budget, partial(bar.advance, task))
        bar.remove_task(task)
        if not templates:
            raise InputError(
                f"--scouting {budget}: no lapse made '{self.settings.stack}' fail on '{self.settings.map}', so there "
                "is nothing to learn from. Give it more episodes, or another map."
            )
        return [template.model_dump(mode="json") for template in templates]

    def run(self, journal: Journal, runner: WorkerRunner | None) -> list[TrainingRun]:
        warm_up_aloud()
        if self.options.model:
            self.reference  # noqa: B018 (likewise a bad model)
        runs = []
        with progress_bar("{task.completed:.0f}/{task.total:.0f}") as bar:
            templates = journal.once("casts", partial(self._search_seeds, bar))
            self._env = replace(self._env, templates=tuple(map(EncounterTemplate.model_validate, templates)))
            task = bar.add_task("Runs", total=len(self.seeds) * (len(self.methods) + 3))
            for seed in self.seeds:
                test_env = self._test_env(seed)
                for method in (*self.methods, UNTRAINED):
                    work = partial(self._train_and_test, method, seed, test_env, runner, journal, bar)
                    runs.append(TrainingRun(method, seed, **journal.once(f"{method}-{seed}", work)))
                    bar.advance(task)
                for method in ("random", "evolve"):
                    found = journal.once(f"{method}-{seed}", partial(self._baseline, method, test_env))
                    runs.append(TrainingRun(method, seed, [], found[: self._tests]))
                    runs += [TrainingRun(CHARGED, seed, [], found)] if len(found) > self._tests else []
                    bar.advance(task)
        return runs

    def _baseline(self, method: str, env: DirectorEnv) -> list[Any]:
        charged = method == "evolve" and self.options.charge_training
        return [each.failure for each in search_outcomes(env.space, method, self._tests + self._cost * charged)]

    def _train_and_test(
        self, method: str, seed: int, test: DirectorEnv, runner: WorkerRunner | None, journal: Journal, bar: Progress
    ) -> dict[str, Any]:
        from hdsim_agents_lab.director.training.loop import Training

        director, log, name = self.reference, [], f"{method}-{seed}"
        if method != UNTRAINED:
            training = Training(director, self._env, method, self.recipe, seed, runner)
            task = bar.add_task(name, total=self._iterations)
            training.run(self._iterations, journal.folder / f"{name}.safetensors", partial(bar.advance, task))
            director, log = training.director, training.log
            bar.remove_task(task)
        card = DirectorCard(
            model=director.source,
            method=method,
            seed=seed,
            episodes=self._cost if log else self.options.size("scouting"),
            settings=self._env.settings,
            routes=self._env.routes,
            casts=self._env.templates,
        )
        save_director(journal.folder.parent / DIRECTORS_FOLDER / name, card, director, self.reference)
        rollouts = roll_out(director.sample, test, groups_of(range(self._tests), 1), [seed], runner)
        return {"log": log, "failures": [each.outcome.failure for each in rollouts]}


def _findings(space: SearchSpace, encounter: Encounter) -> dict[str, Any]:
    """Simulate an encounter, and return the part of findings.json that a search reads."""
    record = simulate(space.spec(encounter).with_settings(record=True), review=False)
    return {"failures": judge_collisions(record), "approaches": approaches(record)}


def search_outcomes(space: SearchSpace, method: str, budget: int) -> Iterator[RolloutOutcome]:
    """A baseline: the outcomes of `hdsim stress --search METHOD` with the space's seed, simulated in memory."""
    search = METHODS[method](space, np.random.default_rng(space.settings.seed))
    for first in range(0, budget, BATCH):
        findings = [_findings(space, encounter) for encounter in search.propose(min(BATCH, budget - first))]
        search.learn(findings)
        yield from (outcome_of(found["failures"]) for found in findings)
