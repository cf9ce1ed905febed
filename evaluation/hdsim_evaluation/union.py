"""`hdsim compare` of two searches: runs each stack on the encounters that only the other's search has.

Those runs are campaigns of their own, in a folder apart, so they resume as any does.
"""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.recording.files import SUMMARY_FILE
from hdsim.secrets import concealed, printable
from hdsim.stack.source_digests import changed_file, stack_digests
from hdsim_evaluation.api import run_plan
from hdsim_evaluation.campaign.encounters import encounters_of, settings_of
from hdsim_evaluation.campaign.plan import Job, Plan, check_episodes, episode_path
from hdsim_evaluation.campaign.resume import stored_digests
from hdsim_evaluation.campaign.summary import command_line
from hdsim_evaluation.campaign_file import PathLike, Row, campaign_folder, collisions, digest, read_campaign
from hdsim_evaluation.executors.options import ExecutorOptions
from hdsim_evaluation.executors.parallel_map import worker_count
from hdsim_evaluation.regression.baseline import rows_by_key
from hdsim_evaluation.regression.compare import Added, compare
from hdsim_evaluation.regression.problems import counted
from hdsim_evaluation.resuming import STACK_FILES, document_or_none
from hdsim_scenarios.api import NO_TRAFFIC
from hdsim_scenarios.base import refuse_flags
from hdsim_sim.console import say
from hdsim_sim.ego import ego_body
from hdsim_sim.results_folder import CAMPAIGN_FILE, PLAN_FILE
from hdsim_sim.settings import EMBEDDED, EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Enter

DEFAULT_OUT = Path("results", "compare")
# The settings that a stack takes with it into the other's encounters.
_OWN = ("stack", "stack_args", "stack_process", "stack_timeout", "ego", "sensors", "monitor", "hand_over")
_OF_ITS_SCORE = ("rules", "after_collision")


class _Search:
    """One of the two campaigns. `stack` is where its stack is today, if the user has said."""

    def __init__(self, name: str, given: PathLike, stack: str | None) -> None:
        self.name, self.folder, self.campaign = name, campaign_folder(given).resolve(), read_campaign(given)
        self.rows, self._stack, self._flag = rows_by_key(self.campaign), stack, f"--stack-{name.lower()}"
        self.added: dict[str, Row] = {}
        self.warnings: list[str] = []

    def _settings(self) -> EpisodeSettings:
        """Its settings, if its stack can be run as it was. Else raises `InputError`."""
        settings = settings_of(self.campaign)
        if settings.backend != EMBEDDED:
            raise InputError(f"It ran on --backend {settings.backend}.")
        files = stored_digests(document_or_none(self.folder / PLAN_FILE) or {}, STACK_FILES)
        for row in self.rows.values():
            files |= stored_digests(document_or_none(self.folder / row["path"] / SUMMARY_FILE) or {}, STACK_FILES)
        if self._stack is not None:
            settings = settings.model_copy(update={"stack": concealed(self._stack, self._flag)})
            today = stack_digests(str(settings.stack), settings.stack_args)
            names = {Path(name).name for name in today}
            lost = (name for name, was in files.items() if Path(name).name in names and was not in today.values())
            if name := next(lost, None) or (not set(files.values()) & set(today.values()) and next(iter(files), None)):
                self.warnings.append(f"{self._flag} is not quite the stack that {self.name} ran: '{name}' differs.")
        elif name := changed_file(files):
            raise InputError(f"'{name}' has {'changed' if Path(name).exists() else 'moved or gone'} since then.")
        elif not files and stack_digests(str(settings.stack), settings.stack_args):
            raise InputError(f"Without its {PLAN_FILE}, nothing says that its files are still the same.")
        check_episodes(settings.model_copy(update=NO_TRAFFIC), ["town"], ["normal"])
        return settings

    def run_on(self, other: "_Search", out: Path, workers: int, command: str) -> None:
        """Run its stack on the other's encounters, and on those of its own that lack a recording which is needed."""
        missing = [key for key in other.rows if key not in self.rows]
        if not missing:
            return
        try:
            settings = self._settings()
        except InputError as error:
            if self._stack is not None:
                raise InputError(f"{self._flag}: {error}") from None
            self.warnings.append(
                f"{self.name}'s stack was not run on the {counted(len(missing), 'encounter')} that only {other.name} "
                f"has. {error} Name the version that {self.name} ran with {self._flag}."
            )
            return
        specs = encounters_of(other.folder, other.campaign, set(missing))
        if lost := len(missing) - len(specs):
            self.warnings.append(
                f"{lost} of {other.name}'s encounters cannot be run again. They were not recorded, or their map or the "
                "search has changed since."
            )
        if self.name == "B" and (unrecorded := self._unrecorded_passes(other)):
            specs |= encounters_of(self.folder, self.campaign, unrecorded)
        if specs := {key: specs[key] for key in (*other.rows, *self.rows) if key in specs}:
            folder, rows = self._run(settings, specs, out, workers, command)
            for key, row in zip(specs, rows, strict=True):
                self.added[key] = row | {"key": key, "path": os.path.relpath(folder / row["path"], self.folder)}

    def _unrecorded_passes(self, other: "_Search") -> set[str]:
        """Where only the other collided, it takes this one's recording to tell whether it met the hazard."""
        crashed = (key for key, row in (other.rows | other.added).items() if collisions(row) and key in self.rows)
        recorded = self.campaign["flags"].get("record", True)
        return set() if recorded else {key for key in crashed if not collisions(self.rows[key])}

    def _run(
        self, settings: EpisodeSettings, specs: dict[str, EpisodeSpec], out: Path, workers: int, command: str
    ) -> tuple[Path, Collection[Row]]:
        jobs = [Job(episode_path(n, key[:8]), _driven_by(specs[key], settings)) for n, key in enumerate(specs)]
        digests = {"set of encounters": digest(list(specs))}
        plan = Plan("search", settings, {}, digests, len(jobs), lambda _: iter([jobs]), command=command)
        own = [row["trace_hash"] for row in self.rows.values()]
        folder = out / f"{self.name.lower()}-{digest([plan.flags(), plan.inputs(), plan.stack_files, own])[:12]}"
        if not (folder / CAMPAIGN_FILE).exists():
            say(printable(f"Running {self.name}'s stack, {settings.stack}, on {counted(len(jobs), 'encounter')}."))
            run_plan(plan, folder, False, ExecutorOptions(workers=workers), "none")
        return folder.resolve(), read_campaign(folder)["episodes"]


def _driven_by(spec: EpisodeSpec, own: EpisodeSettings) -> EpisodeSpec:
    timeline = (
        replace(done, body=ego_body(own.ego)) if isinstance(done, Enter) and done.actor == EGO_ID else done
        for done in spec.timeline or ()
    )
    changes = {name: getattr(own, name) for name in (*_OWN, *_OF_ITS_SCORE)}
    return replace(spec, timeline=tuple(timeline)).with_settings(**changes, record=True)


def compare_on_the_union(
    a: PathLike,
    b: PathLike,
    *,
    paired_only: bool = False,
    stack_a: str | None = None,
    stack_b: str | None = None,
    workers: int | None = None,
    out: PathLike | None = None,
) -> dict[str, Any]:
    """The document that `hdsim compare --json` prints. Only for two searches is anything run."""
    sides, given = (_Search("A", a, stack_a), _Search("B", b, stack_b)), {"stack_a": stack_a, "stack_b": stack_b}
    if paired_only or any(side.campaign["mode"] != "search" for side in sides):
        why = "does not go with --paired-only" if paired_only else "needs two searches: only then is a stack run"
        refuse_flags(given | {"out": out}, why)
        return compare(a, b)
    folder = Path(DEFAULT_OUT if out is None else out).expanduser()
    if sides[0].rows.keys() == sides[1].rows.keys():
        return compare(a, b)
    if any(folder.resolve().is_relative_to(side.folder) for side in sides):
        raise InputError(f"--out '{folder}' lies in one of the two campaigns. Give it a folder of its own.")
    flags = {flag: concealed(value, flag) for flag, value in given.items() if value is not None}
    command = command_line(["compare", os.fspath(a), os.fspath(b)], flags | {"out": folder})
    for side, other in (sides, sides[::-1]):
        side.run_on(other, folder, worker_count(workers), command)
    return compare(a, b, Added(sides[0].added, sides[1].added, [*sides[0].warnings, *sides[1].warnings], str(folder)))
