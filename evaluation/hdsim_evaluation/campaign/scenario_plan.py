"""A campaign of scenarios: files, entries of the catalogue, and saved cases."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hdsim.errors import InputError, suggest
from hdsim_evaluation.campaign.outcomes import Outcome
from hdsim_evaluation.campaign.plan import Batches, Job, Plan, check_episodes, check_total, digest, episode_path
from hdsim_evaluation.campaign.search_plan import BATCH, METHODS
from hdsim_evaluation.search.ranges import RangeSearch, safety
from hdsim_scenarios.api import NOBODY
from hdsim_scenarios.flags import settings_from_flags
from hdsim_scenarios.scenario.loaders import load_scenarios
from hdsim_scenarios.scenario.source import Source
from hdsim_scenarios.settings import EpisodeSettings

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
    if method != "none":
        for case in (source for source in sources if source.failure):
            raise InputError(f"--search '{method}' does not go with the saved case '{case.name}': it is one episode.")
        check_total(count, f"--budget {count}")
        batches = _searched(sources, settings, method, count, shared.seed)
        return Plan("cases", shared, own_flags | {"search": method, "budget": count}, digests, count, batches)
    check_total(sum(1 if source.failure else count for source in sources), f"--repeats {count}")
    jobs: list[Job] = []
    for source, own in zip(sources, settings, strict=True):
        for repeat in range(1 if source.failure else count):
            seed = int(np.random.SeedSequence([own.seed, repeat]).generate_state(1)[0]) >> 1
            seeded = own if source.failure else own.model_copy(update={"seed": seed})
            jobs.append(Job(episode_path(len(jobs), source.name), seeded, None, repeat=repeat, source=source))
    own_flags |= {} if all(source.failure for source in sources) else {"repeats": count}
    return Plan("cases", shared, own_flags, digests, len(jobs), lambda _: iter([jobs]))


def _searched(
    sources: Sequence[Source], settings: Sequence[EpisodeSettings], method: str, budget: int, seed: int
) -> Batches:
    def batches(outcomes: Sequence[Outcome]) -> Iterator[list[Job]]:
        search = RangeSearch([len(each.ranges) for each in sources], method == "evolve", np.random.default_rng(seed))
        for first in range(0, budget, BATCH):
            trials, jobs = [search.propose() for _ in range(min(BATCH, budget - first))], []
            for number, (which, own_seed, shares) in enumerate(trials, first):
                own = settings[which].model_copy(update={"seed": own_seed})
                job = Job("", own, None, source=sources[which], shares=shares)
                jobs.append(replace(job, path=episode_path(number, sources[which].name, job.key[:8])))
            yield jobs
            for trial, outcome in zip(trials, outcomes[first:], strict=True):
                conditions, score = outcome.summary.get("scenario", {}).get("conditions", ()), safety(outcome.findings)
                passed = all(condition["passed"] for condition in conditions)
                search.learn(trial, score if passed else min(score, FAILED_CONDITION))

    return batches
