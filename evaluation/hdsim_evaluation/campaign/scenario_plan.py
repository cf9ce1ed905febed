"""A campaign of scenarios: files, entries of the catalogue, and saved cases."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hdsim_evaluation.campaign.plan import Job, Plan, check_episodes, check_total, digest, episode_path
from hdsim_scenarios.flags import settings_from_flags
from hdsim_scenarios.scenario.loaders import load_scenario


def scenario_plan(flags: Mapping[str, Any], given: Sequence[str | os.PathLike[str]], repeats: int) -> Plan:
    flags = {flag: value for flag, value in flags.items() if value is not None}
    sources, shared = [load_scenario(each) for each in given], settings_from_flags(flags)
    check_total(len(sources) * repeats, f"--repeats {repeats}")
    jobs: list[Job] = []
    for source in sources:
        settings = source.settings(flags)
        for repeat in range(repeats):
            seed = int(np.random.SeedSequence([settings.seed, repeat]).generate_state(1)[0]) >> 1
            own = settings.model_copy(update={"seed": seed})
            jobs.append(Job(episode_path(len(jobs), source.name), own, None, repeat=repeat, source=source))
    check_episodes(shared.model_copy(update={"vehicles": 0}), [jobs[0].settings.map], [shared.traffic])
    own_flags = {"scenarios": [os.fspath(each) for each in given], "traffic": [], "repeats": repeats}
    digests = {"set of scenarios": digest([source.digest for source in sources])}
    return Plan("cases", shared, own_flags, digests, len(jobs), lambda _: iter([jobs]))
