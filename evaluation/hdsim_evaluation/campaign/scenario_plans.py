"""Plans a campaign of scenarios: each with several seeds, a sweep of their ranges, or a search in them."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from hdsim.errors import InputError
from hdsim_evaluation.campaign import plan
from hdsim_evaluation.campaign.plan import BATCH, Batches, Job, Outcome, Plan, drawn_seed, episode_path
from hdsim_evaluation.campaign_file import PathLike, Sweep, digest
from hdsim_evaluation.regression.problems import counted, problems
from hdsim_evaluation.search.boundary import LARGEST_BATCH, BoundarySearch, candidate_grid
from hdsim_evaluation.search.grid import (
    Grid,
    ValidPoints,
    combinations_of,
    counted_or_estimated,
    draw_fairly,
    grids_within,
)
from hdsim_evaluation.search.parameters import shown, varied_parameters
from hdsim_evaluation.search.ranges import RangeSample, RangeSearch, robustness
from hdsim_scenarios.api import NO_TRAFFIC
from hdsim_scenarios.base import Scenario, refuse_flags
from hdsim_scenarios.loaders import load_scenarios
from hdsim_sim.flags import settings_from_flags
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec

GRID, BOUNDARY = "grid", "boundary"
DEFAULT_COMBINATIONS = 2000  # of variation files
FAILED_CONDITION = -1.0  # the highest `robustness` of an episode that failed a condition of its scenario
NAMED = 3  # scenarios that a note names


class _Test(NamedTuple):
    scenario: Scenario
    settings: EpisodeSettings

    def seeded(self, repeat: int = 0) -> EpisodeSpec:
        """All points of a sweep have these seeds, so that only the parameters vary."""
        own = self.settings
        return EpisodeSpec(
            own if self.scenario.failure else own.model_copy(update={"seed": drawn_seed(own.seed, repeat)})
        )


class _Schedule(NamedTuple):
    total: int
    batches: Batches
    sweeps: list[Sweep]
    notes: list[str]


def scenario_plan(
    flags: Mapping[str, Any], given: Sequence[PathLike], method: str, repeats: int | None, budget: int | None
) -> Plan:
    flags = {flag: value for flag, value in flags.items() if value is not None}
    scenarios, shared = load_scenarios(given), settings_from_flags(flags)
    tests = [_Test(each, each.settings(flags)) for each in scenarios]
    plan.check_episodes(shared.model_copy(update=NO_TRAFFIC), [tests[0].settings.map], ["normal"])
    own_flags: dict[str, Any] = {"scenarios": [os.fspath(each) for each in given]}
    own_flags["traffic"] = [flags["traffic"]] if "traffic" in flags else []
    digests = {"set of scenarios": digest([each.digest for each in scenarios])}
    maps = list(dict.fromkeys(test.settings.map for test in tests))
    files = list(dict.fromkeys(path for each in scenarios for path in each.files))
    varies = any(each.is_variation for each in scenarios)
    if method == "none":
        if not varies:
            refuse_flags({"budget": budget}, "needs --search, or a variation file")
        own_flags |= _repeats_flag(scenarios, repeats)
        own_flags |= (
            {"budget": budget or min(DEFAULT_COMBINATIONS * (repeats or 1), plan.MAX_EPISODES)} if varies else {}
        )
        schedule = _listed(tests, repeats, own_flags.get("budget", 0), shared.seed)
        plan.check_total(schedule.total, f"--repeats {repeats or plan.DEFAULT_REPEATS}")
    else:
        _check_searchable(scenarios, method)
        budget = budget or (DEFAULT_COMBINATIONS if varies and method == GRID else plan.DEFAULT_BUDGET)
        own_flags |= {"search": method, "budget": budget}
        if method == GRID:
            schedule = _gridded(tests, budget, shared.seed)
        elif method == BOUNDARY:
            schedule = _along_the_edge(tests, budget, shared.seed)
        else:
            schedule = _searched(tests, method == "evolve", budget, shared.seed)
    more: Any = {"notes": schedule.notes, "sweeps": schedule.sweeps, "maps": maps, "files": files}
    more["largest_batch"] = LARGEST_BATCH if method == BOUNDARY else BATCH
    return Plan("cases", shared, own_flags, digests, schedule.total, schedule.batches, **more)


def _check_searchable(scenarios: Sequence[Scenario], method: str) -> None:
    for case in (each for each in scenarios if each.failure):
        raise InputError(f"--search '{method}' does not go with the saved case '{case.name}': it is one episode.")
    if method in (GRID, BOUNDARY) and not any(each.ranges for each in scenarios):
        raise InputError(
            f"--search '{method}' needs a range, and '{scenarios[0].name}' has none. Add --param NAME=LOW..HIGH."
        )


def _repeats(scenario: Scenario, given: int | None) -> int:
    """Unless asked to, nothing runs again whose episodes are all alike, and nor does a combination of a variation."""
    differs = not scenario.is_variation and (scenario.is_random or bool(scenario.ranges))
    return 1 if scenario.failure else given or (plan.DEFAULT_REPEATS if differs else 1)


def _repeats_flag(scenarios: Sequence[Scenario], given: int | None) -> dict[str, int]:
    """`--repeats` as it is stored, if one number stands for all the scenarios."""
    counts = {_repeats(each, given) for each in scenarios if not each.failure}
    return {"repeats": counts.pop()} if len(counts) == 1 and (given or counts != {1}) else {}


def _listed(tests: Sequence[_Test], repeats: int | None, budget: int, seed: int) -> _Schedule:
    """Each scenario with its seeds, and then the combinations of the variations."""
    plain, varied = ([test for test in tests if test.scenario.is_variation == which] for which in (False, True))
    if varied and budget < (repeats or 1):
        raise InputError(f"--budget {budget} is too small for one combination with --repeats {repeats}.")
    first = sum(_repeats(test.scenario, repeats) for test in plain)
    swept = _gridded(varied, budget // (repeats or 1), seed, repeats or 1, first, among=tests)

    def jobs(latest: Sequence[Outcome]) -> Iterator[Job]:
        numbers = count()
        for test in plain:
            for repeat in range(_repeats(test.scenario, repeats)):
                yield Job(episode_path(next(numbers), test.scenario.name), test.seeded(repeat), repeat, test.scenario)
        yield from next(swept.batches(latest))

    return swept._replace(total=first + swept.total, batches=lambda latest: iter([jobs(latest)]))


def _drawn(grids: Sequence[Grid], budget: int, seed: int) -> list[ValidPoints]:
    draw_fairly(sources := [ValidPoints(grid, seed) for grid in grids], budget)
    if sources and not any(source.drawn for source in sources):
        tried, name = sum(source.refused for source in sources), grids[0].scenario.name
        raise InputError(f"All {tried:,} combinations of '{name}' that were tried break its constraints.")
    return sources


def _tell_apart(scenarios: Iterable[Scenario]) -> None:
    """A sweep is known by its scenario's name, so files that share one get their folders' names too, or a number."""
    namesakes = defaultdict[str, list[Scenario]](list)
    for scenario in scenarios:
        namesakes[scenario.name].append(scenario)
    for name, some in namesakes.items():
        shared, seen = os.path.commonpath([each.folder.absolute() for each in some]), Counter[str]()
        for scenario in some:
            seen[longer := (scenario.folder.absolute().relative_to(shared) / name).as_posix()] += 1
            scenario.name = longer if seen[longer] == 1 else f"{longer} ({seen[longer]})"


def _sweep(source: ValidPoints, method: str) -> Sweep:
    grid = source.grid
    sweep: Sweep = {"scenario": grid.scenario.name, "method": method, "parameters": varied_parameters(grid)}
    if method == GRID or combinations_of(grid.scenario) == grid.size:
        sweep |= {"combinations": grid.size, "checked": source.checked, "refused": source.refused}
    return sweep


def _job(test: _Test, sweep: Sweep, quantiles: tuple[float, ...], number: int, repeat: int | None = None) -> Job:
    """The job at a point of a sweep. `repeat` is None unless each point has several."""
    values = test.scenario.values(quantiles)
    words = [f"{name}={shown(values[name])}" for each in sweep["parameters"] if (name := each["name"]) in values]
    point = ", ".join(words + [f"repeat {repeat}"] * (repeat is not None))
    # Among traffic, the reference driver would brake for whoever it came upon first, and never meet the hazard.
    alone = not (test.settings.vehicles or test.settings.pedestrians)
    job = Job("", test.seeded(repeat or 0), repeat or 0, test.scenario, quantiles, point=point, with_reference=alone)
    return replace(job, path=episode_path(number, test.scenario.name, job.key[:8]))


def _gridded(
    tests: Sequence[_Test], budget: int, seed: int, repeats: int = 1, first: int = 0, among: Sequence[_Test] = ()
) -> _Schedule:
    _tell_apart(test.scenario for test in (among or tests) if tests)
    sources = _drawn(grids_within([test.scenario for test in tests], budget), budget, seed)
    sweeps, total = [_sweep(source, GRID) for source in sources], sum(len(source.drawn) for source in sources)

    def jobs() -> Iterator[Job]:
        numbers = count(first)
        for test, sweep, source in zip(tests, sweeps, sources, strict=True):
            for point in sorted(source.drawn):
                for repeat in range(repeats) if repeats > 1 else [None]:
                    yield _job(test, sweep, source.grid.quantiles(point), next(numbers), repeat)

    return _Schedule(total * repeats, lambda _: iter([jobs()]), sweeps, [*_coverage(sources), *_left_out(sources)])


def _coverage(sources: Sequence[ValidPoints]) -> Iterator[str]:
    size, drawn = sum(each.grid.size for each in sources), sum(len(each.drawn) for each in sources)
    refused = counted_or_estimated((each.refused, each.checked, each.grid.size) for each in sources)
    broke = any(each.refused for each in sources)
    if sampled := sum(not each.is_complete for each in sources):
        which = f", evenly over {sampled} of the {len(sources)} scenarios; the others ran in full"
        which = ", evenly over the scenarios" if sampled == len(sources) else which
        which *= len(sources) > 1
        yield (
            f"This is a sample: {drawn:,} of {size:,} combinations were drawn, with no repeats{which}. "
            + f"Of them all, {refused} break a constraint, and are never drawn. " * broke
            + "A larger --budget runs more."
        )
    elif broke:
        yield f"{refused} of {size:,} combinations broke a constraint, and were left out. The other {drawn:,} ran."


def _left_out(sources: Sequence[ValidPoints]) -> Iterator[str]:
    whys = {False: "none of its combinations that were tried meets its constraints", True: "--budget is too small"}
    for has_valid, why in whys.items():
        if names := [
            repr(each.grid.scenario.name) for each in sources if not each.drawn and bool(each.spare) == has_valid
        ]:
            some = ", ".join(names[:NAMED]) + " and others" * (len(names) > NAMED)
            yield f"{counted(len(names), 'scenario')} had no episode, since {why}: {some}."


def _along_the_edge(tests: Sequence[_Test], budget: int, seed: int) -> _Schedule:
    _tell_apart(test.scenario for test in tests)
    sources = _drawn([candidate_grid(test.scenario, budget) for test in tests], budget, seed)
    sweeps, notes = [_sweep(source, BOUNDARY) for source in sources], list(_left_out(sources))

    def batches(latest: Sequence[Outcome]) -> Iterator[Iterable[Job]]:
        numbers = count()
        for test, sweep, source in zip(tests, sweeps, sources, strict=True):
            if not (sweep["parameters"] and source.drawn):  # there is no edge to find
                yield [_job(test, sweep, source.grid.quantiles(point), next(numbers)) for point in source.drawn]
                continue
            search = BoundarySearch(source, sweep["parameters"], seed)
            while batch := search.propose():
                yield (_job(test, sweep, search.quantiles(candidate), next(numbers)) for candidate in batch)
                for candidate, outcome in zip(batch, list(latest)[-len(batch) :], strict=True):
                    fails = None if outcome.score is None else bool(problems(outcome.row()))
                    search.learn(candidate, fails, (found := outcome.findings.get("reference")) and found["collides"])
            own, reference = search.boundaries()
            if own:
                sweep["boundary"] = own
            if reference:
                sweep["reference_boundary"] = reference

    return _Schedule(sum(len(source.drawn) for source in sources), batches, sweeps, notes)


def _searched(tests: Sequence[_Test], evolves: bool, budget: int, seed: int) -> _Schedule:
    """Random or evolutionary search. A combination that would give the same episode again is not repeated."""
    scenarios = [test.scenario for test in tests]
    _tell_apart(scenarios)
    sources = [ValidPoints(Grid.within(each, 1), seed) for each in scenarios]
    finite = {
        number: sources[number]
        for number, each in enumerate(scenarios)
        if combinations_of(each) == sources[number].grid.size and (each.is_variation or not each.is_random)
    }
    if len(finite) == len(tests):
        _drawn([source.grid for source in sources], 1, seed)
        draw_fairly(sources, budget)
        budget = sum(len(source.drawn) for source in sources)
    else:
        draw_fairly(list(finite.values()), budget)

    def job_for(sample: RangeSample, number: int) -> Job:
        test = tests[sample.scenario]
        own = EpisodeSpec(test.settings.model_copy(update={"seed": sample.seed}))
        job = Job("", test.seeded() if sample.scenario in finite else own, 0, test.scenario, sample.quantiles)
        return replace(job, path=episode_path(number, test.scenario.name, job.key[:8]))

    def batches(latest: Sequence[Outcome]) -> Iterator[Iterable[Job]]:
        search = RangeSearch(scenarios, evolves, np.random.default_rng(seed), finite)
        if not evolves:  # it learns nothing, so nobody need wait for a batch to end
            yield (job_for(search.propose(), number) for number in range(budget))
            return
        for first in range(0, budget, BATCH):
            samples = [search.propose() for _ in range(min(BATCH, budget - first))]
            yield (job_for(sample, number) for number, sample in enumerate(samples, first))
            for sample, outcome in zip(samples, list(latest)[-len(samples) :], strict=True):
                conditions = outcome.summary.get("scenario", {}).get("conditions", ())
                score = robustness(outcome.findings)
                passed = all(condition["passed"] for condition in conditions)
                search.learn(sample, score if passed else min(score, FAILED_CONDITION))

    method = "evolve" if evolves else "random"
    sweeps = [_sweep(source, method) for source in sources if source.grid.scenario.ranges]
    return _Schedule(budget, batches, sweeps, list(_left_out(list(finite.values()))))
