"""`run`: runs and saves one episode, of a scenario or of ordinary traffic. It is `hdsim run` as a Python call."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hdsim.errors import InputError, suggest
from hdsim.process.cores import usable_cores
from hdsim.roads.load import load_map
from hdsim.routes.route import Route
from hdsim.routes.select import FIRST, RouteChoice, choose_routes
from hdsim.stack.loading import refuse_during_import
from hdsim_drivers.deliberation.situation import Chooser
from hdsim_scenarios.base import refuse_flags, refuse_scenario_flags
from hdsim_sim.backends import with_backend_map
from hdsim_sim.console import progress_bar
from hdsim_sim.ego import ego_size
from hdsim_sim.episode import check_settings, simulate
from hdsim_sim.flags import checked_count, settings_from_flags
from hdsim_sim.llm_session import ledger_for
from hdsim_sim.own_files import refuse_foreign
from hdsim_sim.results_folder import OF_A_RUN, REPORT_FILE, clear_results, refuse_results, results_folder
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.traffic.vehicle_spawner import check_vehicle_capacity
from hdsim_sim.user_stack import close_stack
from hdsim_sim.warm_up import warm_up_aloud
from hdsim_sim.written_styles.style_set import gather_styles
from hdsim_viewer.page.facts import episode_notes

DEFAULT_ROUTE_COUNT = 16
NO_TRAFFIC = {
    "vehicles": 0,
    "pedestrians": 0,
    "parked": 0,
    "traffic": "normal",
}  # a scenario checks the map's capacity itself

Routes = str | int | os.PathLike[str]


@dataclass(frozen=True)
class RunResult:
    folder: Path
    report: Path | None  # None if nothing was recorded
    status: str
    trace_hash: str
    notes: list[str] = field(repr=False)  # caveats to know before trusting the figures
    summary: dict[str, Any] = field(repr=False)  # the content of episode.json


def run(
    scenario: str | os.PathLike[str] | None = None,
    *,
    routes: Routes | None = None,
    route: str | int | None = None,
    threads: int | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    chooser: Chooser | None = None,
    **flags: Any,
) -> RunResult:
    """Run one episode. The keywords are the flags of `hdsim run`, with `_` for `-`. Bad input raises `InputError`.

    With `deliberate`, a `chooser` takes the model's place. The score, verdicts and causes that the command adds come
    from `hdsim_evaluation.judge(result.folder)`, which also takes `explain`.
    """
    refuse_during_import()
    threads = usable_cores() if threads is None else checked_count("threads", threads)
    only = FIRST if route is None else str(route)
    flags = with_backend_map(flags, routes, named_only=scenario is not None, only=only)
    if scenario is None:
        refuse_scenario_flags(flags)
        spec = EpisodeSpec(*_choose_route(settings_from_flags(flags), routes, route))
    else:
        from hdsim_scenarios.loaders import load_scenario  # the schemas are slow to import

        unused = {"routes": routes, "route": route, "deliberate": flags.get("deliberate")}
        refuse_flags(unused, "does not go with a scenario")
        loaded = load_scenario(scenario)
        own = loaded.settings({flag: value for flag, value in flags.items() if value is not None})
        warm_up_aloud()
        spec = loaded.episode(own)
    settings = spec.settings
    with results_folder(out, "run") as folder, ExitStack() as afterwards:
        afterwards.callback(close_stack)
        refuse_foreign(folder, OF_A_RUN)
        if not overwrite:
            refuse_results(folder)
        check_settings(settings.model_copy(update=NO_TRAFFIC) if spec.is_scripted else settings, chooser)
        warm_up_aloud()
        ledger = ledger_for(settings)
        style_set = None if spec.is_scripted else gather_styles(settings, ledger=ledger)
        clear_results(folder)
        with progress_bar("{task.percentage:.0f}%") as bar:
            task = bar.add_task("Simulating", total=1.0)
            record = simulate(
                replace(spec, style_set=style_set, chooser=chooser),
                progress=lambda done: bar.update(task, completed=done),
                ledger=ledger,
                threads=threads,
                spool_in=folder,
            )
            bar.update(task, completed=1.0)
        record.save(folder)
        if settings.record:
            from hdsim_viewer.page.episode_page import write_episode_report  # deferred, to start sooner

            write_episode_report(record, folder)
    summary, report = record.summary, folder / REPORT_FILE if settings.record else None
    notes = episode_notes([summary], spec.route, whole_routes=not spec.is_scripted)
    return RunResult(folder, report, summary["status"], summary["trace_hash"], notes, dict(summary))


def route_choice(settings: EpisodeSettings, routes: Routes, only: str | None = None) -> RouteChoice:
    """The routes that `--routes` names: a route file's, or so many generated ones."""
    wanted = os.fspath(routes) if isinstance(routes, str | os.PathLike) else checked_count("routes", routes)
    return choose_routes(settings.map, wanted, settings.signals, settings.seed, only, ego_size(settings.ego))


def _choose_route(
    settings: EpisodeSettings, routes: Routes | None, route: str | int | None
) -> tuple[EpisodeSettings, Route | None]:
    if settings.stack is None:
        refuse_flags({"routes": routes, "route": route}, "needs --stack: without one, there is only traffic")
        return settings, None
    if routes is None:
        routes = 1 if route is None else DEFAULT_ROUTE_COUNT
    choice = route_choice(settings, routes, FIRST if route is None else str(route))
    if len(choice.maps) == 1:
        check_vehicle_capacity(load_map(choice.maps[0], settings.signals), settings)
    offered = choice.routes()
    for source, candidate in offered:
        if route is None or candidate.id == str(route):
            return settings.model_copy(update={"map": source}), candidate
    raise InputError(f"--route '{route}' is not among the routes. {suggest(str(route), [r.id for _, r in offered])}")
