"""`stress`, the Python call behind `hdsim stress`: plans and runs a campaign, then gates it and writes its report."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hdsim.errors import InputError, suggest
from hdsim.io.files import write_parts
from hdsim.stack.loading import refuse_during_import
from hdsim_drivers.llm.ledger import Ledger
from hdsim_evaluation.campaign.modes import DIRECTOR, METHODS, route_plan, search_plan
from hdsim_evaluation.campaign.plan import DEFAULT_BUDGET, DEFAULT_REPEATS, Plan, check_total
from hdsim_evaluation.campaign.resume import begin_or_resume
from hdsim_evaluation.campaign.running import run_episodes
from hdsim_evaluation.campaign.scenario_plans import BOUNDARY, GRID, scenario_plan
from hdsim_evaluation.campaign.summary import summarise
from hdsim_evaluation.campaign_file import Campaign, PathLike, TrafficSummary, campaign_json
from hdsim_evaluation.executors.executor import Executor
from hdsim_evaluation.executors.file_selection import calls_a_model
from hdsim_evaluation.executors.options import LOCAL, RAY, ExecutorOptions, checked_executor_options
from hdsim_evaluation.findings import checked_explain
from hdsim_evaluation.regression.gate import NO_GATE, Gate, apply_gate, check_gate
from hdsim_evaluation.regression.other_stack import other_stack
from hdsim_evaluation.report.groups import summarise_group
from hdsim_evaluation.report.incidents import failure_groups
from hdsim_evaluation.report.junit import write_junit
from hdsim_evaluation.report.page import write_report
from hdsim_evaluation.report.text import campaign_text
from hdsim_evaluation.resuming import resumable
from hdsim_scenarios.api import DEFAULT_ROUTE_COUNT, Routes
from hdsim_scenarios.base import refuse_flags, refuse_scenario_flags
from hdsim_sim.backends import with_backend_map
from hdsim_sim.flags import checked_count, settings_from_flags
from hdsim_sim.results_folder import CAMPAIGN_FILE, JUNIT_FILE, LEDGER_FILE, REPORT_FILE, results_folder
from hdsim_sim.settings import EMBEDDED
from hdsim_sim.warm_up import warm_up_aloud

DEFAULT_TRAFFICS = ("normal", "aggressive+drunk", "mixed")


@dataclass(frozen=True)
class StressResult:
    """A finished campaign. `print` shows it as tables."""

    folder: Path
    report: Path
    traffics: dict[str, TrafficSummary] = field(repr=False)  # by traffic mix; empty for a search or cases
    _campaign: Campaign = field(repr=False)  # `document`, with its episodes still compressed

    @cached_property
    def document(self) -> dict[str, Any]:
        """The content of campaign.json."""
        traffics = [asdict(summary) for summary in self.traffics.values()]
        return {**self._campaign, "traffics": traffics, "episodes": list(self._campaign["episodes"])}

    @property
    def episodes(self) -> list[dict[str, Any]]:
        """The episodes' rows, as in campaign.json."""
        return self.document["episodes"]

    @property
    def passed(self) -> bool:
        """False only if a gate was asked for, and failed."""
        return self._campaign["gate"] is None or self._campaign["gate"]["passed"]

    def __str__(self) -> str:
        return campaign_text(self._campaign)


def campaign_of(result: StressResult) -> Campaign:
    """The campaign with its rows still compressed, so that the command line can print it in little memory."""
    return result._campaign


def stress(
    *scenarios: PathLike,
    stack: Any = "basic",
    against: Any = None,
    against_arg: Mapping[str, Any] | Sequence[str] | None = None,
    traffic: str | Sequence[str] | None = None,
    routes: Routes | None = None,
    repeats: int | None = None,
    search: str = "none",
    director: PathLike | None = None,
    budget: int | None = None,
    explain: str = "distinct",
    fail_on: str | None = None,
    baseline: PathLike | None = None,
    require: str | Sequence[str] | None = None,
    workers: int | None = None,
    executor: str = LOCAL,
    ray_address: str | None = None,
    ship: PathLike | Sequence[PathLike] | None = None,
    stack_process: bool = True,
    out: PathLike | None = None,
    overwrite: bool = False,
    **flags: Any,
) -> StressResult:
    """Drive whole routes, search for failures or run scenarios; or finish the campaign that was begun in `out`.

    The keywords are the flags of `hdsim stress`, with `_` for `-`. Bad input raises `InputError`.
    """
    refuse_during_import()
    if (backend := settings_from_flags({"backend": flags.get("backend")}).backend) != EMBEDDED:
        many = {"workers": None if workers == 1 else workers, "executor": None if executor == LOCAL else executor}
        refuse_flags(many, f"does not go with --backend {backend}: a server has one world")
        workers = 1
    options = checked_executor_options(executor, workers, ray_address, ship)
    other = other_stack(against, against_arg, backend)
    level, gate = checked_explain(explain), check_gate(fail_on, baseline, out, require, other is not None)
    if (method := str(search or "none").lower()) not in (methods := ("none", *METHODS, GRID, BOUNDARY, DIRECTOR)):
        raise InputError(f"--search '{method}' is not known. {suggest(method, methods)}")
    if other and method == "none" and not scenarios and repeats is None:
        method = search = "evolve"
    traffics = [traffic] if isinstance(traffic, str) else traffic
    given = {"routes": routes, "repeats": repeats, "budget": budget, "director": director, "search": search}
    _check_mode(bool(scenarios), method, given | flags | {"traffic": next(iter((traffics or ())[1:]), None)})
    repeats = None if repeats is None else checked_count("repeats", repeats)
    if budget is not None:
        check_total(budget := checked_count("budget", budget), f"--budget {budget}")
    flags |= {"stack": stack or "", "stack_process": stack_process}
    flags = with_backend_map(flags, routes, named_only=bool(scenarios))
    routes = DEFAULT_ROUTE_COUNT if routes is None else routes
    if scenarios:
        plan = scenario_plan(flags | {"traffic": traffics[0] if traffics else None}, scenarios, method, repeats, budget)
    elif method != "none":
        budget, is_paired = budget or DEFAULT_BUDGET, other is not None
        plan = search_plan(settings_from_flags(flags), method, budget, traffics, routes, director, is_paired)
    else:
        traffics = DEFAULT_TRAFFICS if traffics is None else traffics
        plan = route_plan(settings_from_flags(flags), traffics, routes, repeats or DEFAULT_REPEATS)
    if other:
        other.check(plan.maps[0], plan.settings)
        plan = replace(plan, against=other, notes=[*plan.notes, *other.notes(plan.settings)])
    return run_plan(plan, out, overwrite, options, level, gate)


def _check_mode(has_scenarios: bool, method: str, given: dict[str, Any]) -> None:
    """Refuse the flags that the mode has no use for. The `traffic` that is given here is the second, if any."""
    searches = method != "none"
    if not has_scenarios:
        refuse_scenario_flags(given)
    for flag, is_refused, why in (
        ("deliberate", has_scenarios or searches, "goes only with whole routes: an encounter or a case is scripted"),
        ("director", method != DIRECTOR, "needs --search director"),
        ("search", has_scenarios and method == DIRECTOR, "does not go with a scenario: it makes its own encounters"),
        ("search", not has_scenarios and method in (GRID, BOUNDARY), "needs a scenario, whose ranges it varies"),
        ("budget", not (searches or has_scenarios), "needs --search, or a variation file"),
        ("repeats", searches, "does not go with --search, which takes --budget"),
        ("routes", has_scenarios, "does not go with a scenario"),
        ("traffic", has_scenarios, "is one too many: a scenario has one background"),
    ):
        if is_refused:
            refuse_flags(given, why, [flag])


def run_plan(
    plan: Plan,
    out: PathLike | None,
    overwrite: bool,
    executor_options: ExecutorOptions,
    explain: str,
    gate: Gate = NO_GATE,
) -> StressResult:
    if executor_options.executor == RAY and calls_a_model(plan.settings):
        caps = {flag: getattr(plan.settings, flag) for flag in ("llm_max_calls", "llm_max_tokens")}
        refuse_flags(caps, "cannot be kept with --executor ray: nodes that call a model share no count")
    with results_folder(out, "stress") as folder:
        begin_or_resume(folder, plan, overwrite)
        if any(plan.style_set.usage):
            Ledger(path=folder / LEDGER_FILE).add(plan.style_set.usage)
        with resumable(folder):
            with executor_options.open(plan.total, plan.select_files) as executor:
                warm_up_aloud()  # while the workers start, and so that only one process compiles
                campaign = summarise(folder, plan, *run_episodes(folder, plan, executor, explain))
                if executor_options.executor == LOCAL:  # these workers can read the folder, and so help with the report
                    return _conclude(folder, campaign, gate, executor)
            return _conclude(folder, campaign, gate, None)


def _conclude(folder: Path, campaign: Campaign, gate: Gate, executor: Executor | None) -> StressResult:
    campaign["groups"] = [summarise_group(each) for each in failure_groups(campaign["episodes"])]
    campaign["gate"] = apply_gate(campaign, *gate)
    write_junit(folder / JUNIT_FILE, campaign)
    write_report(folder, campaign, executor)
    write_parts(folder / CAMPAIGN_FILE, campaign_json(campaign))  # last, since it marks the campaign as finished
    return StressResult(folder, folder / REPORT_FILE, {each.traffic: each for each in campaign["traffics"]}, campaign)
