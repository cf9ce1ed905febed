"""A campaign of scenarios: files, entries of the catalogue, and saved cases."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hdsim.errors import InputError, suggest
from hdsim_evaluation.campaign.job import Job, digest
from hdsim_evaluation.campaign.outcomes import Outcome
from hdsim_evaluation.campaign.plan import BATCH, Batches, Plan, check_episodes, check_total, drawn_seed, episode_path
from hdsim_evaluation.campaign.search_plan import METHODS
from hdsim_evaluation.search.ranges import RangeSample, RangeSearch, safety
from hdsim_scenarios.api import NOBODY
from hdsim_scenarios.base import Scenario
from hdsim_scenarios.loaders import load_scenarios
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec

FAILED_CONDITION = -1.0  # as a search's score


def scenario_plan(flags: Mapping[str, Any], given: Sequence[str | os.PathLike[str]], method: str, count: int) -> Plan:
    """`count` is the seeds for each scenario or, with a method of search, the episodes in all. A case runs once."""
    if method not in ("none", *METHODS):
        raise InputError(f"--search '{method}' is not known. {suggest(method, ['none', *METHODS])}")
    flags = {flag: value for flag, value in flags.items() if value is not None}
    sources, shared = load_scenarios(given), settings_from_flags(flags)
    settings = [source.settings(flags) for source in sources]
    check_episodes(shared.model_copy(update=NOBODY), [settings[0].map], ["normal"])
    own_flags: dict[str, Any] = {"scenarios": [os.fspath(each) for each in given]}
    own_flags["traffic"] = [flags["traffic"]] if "traffic" in flags else []
    digests = {"set of scenarios": digest([source.digest for source in sources])}
    maps, files = list(dict.fromkeys(own.map for own in settings)), [path for each in sources for path in each.files]
    if method != "none":
        for case in (source for source in sources if source.failure):
            raise InputError(f"--search '{method}' does not go with the saved case '{case.name}': it is one episode.")
        check_total(total := count, f"--budget {count}")
        own_flags |= {"search": method, "budget": count}
        batches = _searched(sources, settings, method, count, shared.seed)
    else:
        check_total(total := sum(1 if source.failure else count for source in sources), f"--repeats {count}")
        own_flags |= {} if all(source.failure for source in sources) else {"repeats": count}
        batches = _repeated(sources, settings, count)
    return Plan("cases", shared, own_flags, digests, total, batches, maps=maps, files=files)


def _repeated(sources: Sequence[Scenario], settings: Sequence[EpisodeSettings], repeats: int) -> Batches:
    def jobs() -> Iterator[Job]:
        numbers = itertools.count()
        for source, own in zip(sources, settings, strict=True):
            for repeat in range(1 if source.failure else repeats):
                seeded = own if source.failure else own.model_copy(update={"seed": drawn_seed(own.seed, repeat)})
                yield Job(episode_path(next(numbers), source.name), EpisodeSpec(seeded), repeat=repeat, scenario=source)

    return lambda _: iter([jobs()])


def _searched(
    sources: Sequence[Scenario], settings: Sequence[EpisodeSettings], method: str, budget: int, seed: int
) -> Batches:
    def job_for(trial: RangeSample, number: int) -> Job:
        source, own = sources[trial.scenario], settings[trial.scenario].model_copy(update={"seed": trial.seed})
        job = Job("", EpisodeSpec(own), scenario=source, quantiles=trial.shares)
        return replace(job, path=episode_path(number, source.name, job.key[:8]))

    def batches(latest: Sequence[Outcome]) -> Iterator[Iterable[Job]]:
        search = RangeSearch([len(each.ranges) for each in sources], method == "evolve", np.random.default_rng(seed))
        if method != "evolve":  # it learns nothing, so nobody need wait for a batch to end
            yield (job_for(search.propose(), number) for number in range(budget))
            return
        for first in range(0, budget, BATCH):
            trials = [search.propose() for _ in range(min(BATCH, budget - first))]
            yield (job_for(trial, number) for number, trial in enumerate(trials, first))
            for trial, outcome in zip(trials, list(latest)[-len(trials) :], strict=True):
                conditions, score = outcome.summary.get("scenario", {}).get("conditions", ()), safety(outcome.findings)
                passed = all(condition["passed"] for condition in conditions)
                search.learn(trial, score if passed else min(score, FAILED_CONDITION))

    return batches
