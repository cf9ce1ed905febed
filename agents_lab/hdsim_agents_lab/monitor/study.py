"""`hdsim lab monitor`: trains and compares crash monitors, on a search's episodes or a saved campaign's."""

import os
from collections.abc import Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from hdsim.errors import InputError, require_extra
from hdsim.recording.files import SUMMARY_FILE
from hdsim.roads.load import load_map
from hdsim_agents_lab.common.options import Texts, read_options
from hdsim_agents_lab.common.results import LabResult, save_study
from hdsim_agents_lab.monitor.dataset import LabelledRun, recorded_runs, searched_runs, split_runs, usable_episodes
from hdsim_agents_lab.monitor.inputs import FEATURES, OBSERVATIONS
from hdsim_drivers.stacks.builtin import BUILTIN_STACKS
from hdsim_evaluation.resuming import claim_folder, episode_inputs, files_digest, inputs_of, journal_in
from hdsim_sim.console import progress_bar
from hdsim_sim.episode import check_settings
from hdsim_sim.flags import flag_values, settings_from_flags, spelled
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import MONITOR_FILE, Settings
from hdsim_sim.user_stack import close_stack
from hdsim_sim.warm_up import warm_up_aloud

USUAL = {"seeds": 5, "episodes": 3000}
QUICK = {"seeds": 1, "episodes": 2400}
ROUTES, OTHER_ROUTES = 40, 16
OTHER_SHARE = 0.2  # episodes on the other map, as a share of --episodes
NO_MAP = "none"


class MonitorOptions(Settings):
    campaign: Texts = Field(default=[])
    inputs: Literal["auto", "features", "observations"] = "auto"
    alpha: float = Field(default=0.2, ge=0.001, le=0.5)
    other_map: str | None = None
    episodes: int = Field(ge=10, le=100_000)
    seed: int = Field(default=0, ge=0, lt=2**62)
    seeds: int = Field(ge=1, le=1000)


def monitor(
    *, quick: bool = False, out: str | os.PathLike[str] | None = None, overwrite: bool = False, **flags: Any
) -> LabResult:
    """Run `hdsim lab monitor`, with its flags as keywords. The folder gets the monitor of the first seed."""
    require_extra("hdsim lab monitor", "lab", "torch")
    from hdsim_agents_lab.monitor.report import study_of

    flags = {flag: value for flag, value in flags.items() if value is not None}
    own = {flag: flags.pop(flag) for flag in MonitorOptions.model_fields if flag in flags}
    for flag, value in flags.items() if own.get("campaign") else ():
        raise InputError(f"{spelled(flag)} {value!r} does not go with --campaign, whose episodes are already run.")
    options = read_options(MonitorOptions, None, (QUICK if quick else USUAL) | own)
    with claim_folder(out, "monitor", overwrite, [MONITOR_FILE]) as folder:
        source = _RunSource(options, flags)
        described = options.model_dump() | source.flags
        deciding = {flag: value for flag, value in described.items() if flag != "seeds"}
        with journal_in(folder, deciding, overwrite, source.inputs) as journal:
            warm_up_aloud()
            seeds = range(options.seed, options.seed + options.seeds)
            results = [journal.once(f"seed-{seed}", partial(_run_seed, folder, source, seed)) for seed in seeds]
        result = save_study(folder, study_of(results, described))
        journal.discard()
        return result


class _RunSource:
    """The source of the labelled runs: saved campaigns, or a new search for each seed."""

    def __init__(self, options: MonitorOptions, flags: dict[str, Any]) -> None:
        self.options, self._episodes = options, [each for given in options.campaign for each in usable_episodes(given)]
        self.name = f"--campaign '{', '.join(options.campaign)}'" if options.campaign else "The search"
        if self._episodes:
            settings = SavedEpisode(self._episodes[0][0]).settings
        else:
            settings = settings_from_flags({"stack": "basic"} | flags)
        if options.inputs == FEATURES and settings.stack in BUILTIN_STACKS:
            raise InputError(f"--inputs features: --stack '{settings.stack}' has no features().")
        seen = {row["map"] for _, row in self._episodes}
        if not options.campaign:
            check_settings(settings.model_copy(update={"vehicles": 0}))
            close_stack()
            seen = {load_map(settings.map, settings.signals).name}
        other = options.other_map or (NO_MAP if options.campaign else "grid")
        if other != NO_MAP and load_map(other, settings.signals).name in seen:
            if options.other_map:
                raise InputError(f"--other-map '{other}' is trained on. Name another, or `{NO_MAP}`.")
            other = "town"
        self._settings, self._other = settings, None if other == NO_MAP else other
        self.flags = {flag: value for flag, value in flag_values(settings).items() if flag in ("stack", *flags)}
        self.flags |= {"maps": sorted(seen), "other_map": self._other}
        self.flags |= {"episodes": len(self._episodes)} if options.campaign else {}

    @property
    def inputs(self) -> dict[str, Any]:
        if not self.options.campaign:
            return episode_inputs(self._settings, self._other)
        episodes = files_digest(folder / SUMMARY_FILE for folder, _ in self._episodes)
        return inputs_of([self._other], {}) | {"version of an episode": episodes}

    @cached_property
    def _recorded(self) -> list[LabelledRun]:
        return _gather("Replaying", len(self._episodes), recorded_runs(self._episodes))

    def runs(self, seed: int) -> list[LabelledRun]:
        if self.options.campaign:
            return self._recorded
        settings, count = self._settings.model_copy(update={"seed": seed}), self.options.episodes
        return _gather(f"Seed {seed}: encounters", count, searched_runs(settings, ROUTES, count))

    def elsewhere(self, seed: int) -> list[LabelledRun]:
        if self._other is None:
            return []
        settings = self._settings.model_copy(update={"seed": seed, "map": self._other})
        count = round(OTHER_SHARE * self.options.episodes)
        return _gather(f"Seed {seed}: the other map", count, searched_runs(settings, OTHER_ROUTES, count))


def _gather(title: str, count: int, runs: Iterable[LabelledRun]) -> list[LabelledRun]:
    """Collect the runs, with a progress bar. A run that ends within its first step has no inputs, and is left out."""
    with progress_bar() as bar:
        return [run for run in bar.track(runs, count, description=title) if len(run.encodings)]


def _inputs_for(runs: list[LabelledRun], wanted: str, source: str) -> str:
    widths = {None if run.features is None else run.features.shape[1] for run in runs}
    if wanted == OBSERVATIONS or (wanted != FEATURES and widths == {None}):
        return OBSERVATIONS
    if None in widths or len(widths) > 1:
        given = " or ".join(sorted(str(width or "no") for width in widths))
        raise InputError(
            f"{source} has episodes in which features() gave {given} numbers, and a monitor needs as many in each. "
            "--inputs observations does without them."
        )
    return FEATURES


def _run_seed(folder: Path, source: _RunSource, seed: int) -> dict[str, Any]:
    from hdsim_agents_lab.monitor.evaluation import METHODS, evaluate_methods

    options, runs = source.options, source.runs(seed)
    split, elsewhere = split_runs(runs, options.alpha, seed, source.name), source.elsewhere(seed)
    inputs = _inputs_for([*runs, *elsewhere], options.inputs, source.name)
    with progress_bar() as bar:
        task = bar.add_task(f"Seed {seed}: methods", total=len(METHODS))
        trained, result = evaluate_methods(split, elsewhere, inputs, options.alpha, seed, partial(bar.advance, task))
    if seed == options.seed:
        trained.save(folder)
    return result
