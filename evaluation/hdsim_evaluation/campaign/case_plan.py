"""A campaign of saved cases: the failures of one stack, run against another."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from hdsim.errors import InputError
from hdsim_evaluation.campaign.plan import Job, Plan, check_episodes, check_total, digest, episode_path
from hdsim_evaluation.cases.files import read_cases
from hdsim_scenarios.flags import flag_values, settings_from_flags, spelled

CASE_TRAFFIC = "case"
DECIDED_BY_A_CASE = ("map", "signals", "vehicles", "fleet", "pedestrians", "parked", "seed", "dt")


def case_plan(flags: Mapping[str, Any], paths: Sequence[str | os.PathLike[str]]) -> Plan:
    """A case keeps the vehicle, sensors and weather with which it was found, but for the flags that are given."""
    given = {flag: value for flag, value in flags.items() if value is not None}
    for flag in DECIDED_BY_A_CASE:
        if flag in given:
            raise InputError(f"{spelled(flag)} '{given[flag]}' does not go with saved cases: each has its own.")
    cases = read_cases(paths)
    check_total(len(cases), f"'{paths[0]}'")
    jobs = []
    for number, case in enumerate(cases):
        settings = settings_from_flags(flag_values(case.settings) | {"traffic": CASE_TRAFFIC} | given)
        jobs.append(Job(episode_path(number, case.name), settings, case.route, case=case))
    shared = settings_from_flags(given)
    check_episodes(shared.model_copy(update={"vehicles": 0}), [jobs[0].settings.map], [shared.traffic])
    own_flags = {"scenarios": [os.fspath(path) for path in paths], "traffic": []}
    digests = {"set of cases": digest([case.digest for case in cases])}
    return Plan("cases", shared, own_flags, digests, len(jobs), lambda _: iter([jobs]))
