"""`hdsim stress` as a Python call."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim.io.files import write_parts
from hdsim.stack.loading import refuse_during_import
from hdsim_drivers.llm.ledger import Ledger
from hdsim_evaluation.campaign.modes import DEFAULT_BUDGET, DIRECTOR, route_plan, scenario_plan, search_plan
from hdsim_evaluation.campaign.plan import Outcomes, Plan
from hdsim_evaluation.campaign.resume import claim_folder
from hdsim_evaluation.campaign.running import run_episodes
from hdsim_evaluation.campaign.summary import TrafficSummary, campaign_notes, stress_command, summarise
from hdsim_evaluation.campaign_file import FORMAT
from hdsim_evaluation.executors.executor import Executor
from hdsim_evaluation.executors.file_selection import calls_a_model
from hdsim_evaluation.executors.options import LOCAL, RAY, PathLike, Placement, checked_placement
from hdsim_evaluation.findings import checked_explain
from hdsim_evaluation.regression.gate import NO_GATE, Gate, apply_gate, check_gate
from hdsim_evaluation.report.junit import write_junit
from hdsim_evaluation.report.page import write_report
from hdsim_evaluation.report.text import campaign_text
from hdsim_evaluation.resuming import resumable
from hdsim_scenarios.api import DEFAULT_ROUTE_COUNT, Routes
from hdsim_sim.backends import with_backend_map
from hdsim_sim.flags import checked_count, settings_from_flags, spelled
from hdsim_sim.results_folder import CAMPAIGN_FILE, JUNIT_FILE, LEDGER_FILE, REPORT_FILE, results_folder
from hdsim_sim.settings import EMBEDDED
from hdsim_sim.warm_up import warm_up_aloud

DEFAULT_TRAFFICS = ("normal", "aggressive+drunk", "mixed")
DEFAULT_REPEATS = 3


@dataclass(frozen=True)
class StressResult:
    """`print` shows it as tables."""

    folder: Path
    report: Path
    traffics: dict[str, TrafficSummary] = field(repr=False)  # empty for a search, and for cases
    _packed: dict[str, Any] = field(repr=False)  # `document`, with its episodes still packed

    @cached_property
    def document(self) -> dict[str, Any]:
        """The content of campaign.json."""
        return self._packed | {"episodes": list(self._packed["episodes"])}

    @property
    def episodes(self) -> list[dict[str, Any]]:
        """As in campaign.json."""
        return self.document["episodes"]

    @property
    def passed(self) -> bool:
        """False only if a gate was asked for, and failed."""
        return self._packed["gate"] is None or self._packed["gate"]["passed"]

    def __str__(self) -> str:
        return result_text(self)


def result_text(result: StressResult, width: int = 1000) -> str:
    return campaign_text(result._packed, list(result.traffics.values()), width)


def result_notes(result: StressResult) -> list[str]:
    return result._packed["notes"]


def result_json(result: StressResult, **more: str) -> Iterator[str]:
    """The text of campaign.json, an episode at a time."""
    rest = {key: value for key, value in (result._packed | more).items() if key != "episodes"}
    yield json.dumps(rest, indent=1, allow_nan=False).removesuffix("\n}") + ',\n "episodes": ['
    for number, row in enumerate(result._packed["episodes"]):
        yield "," * bool(number) + "\n" + textwrap.indent(json.dumps(row, indent=1, allow_nan=False), "  ")
    yield "\n ]\n}\n"


def stress(
    *scenarios: PathLike,
    stack: Any = "basic",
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
        _refuse(f"does not go with --backend {backend}: a server has one world", **many)
        workers = 1
    placement = checked_placement(executor, workers, ray_address, ship)
    level, method = checked_explain(explain), str(search or "none").lower()
    gate = check_gate(fail_on, baseline, out, require)
    flags |= {"stack": stack or "", "stack_process": stack_process}
    flags = with_backend_map(flags, routes, named_only=bool(scenarios))
    traffics = [traffic] if isinstance(traffic, str) else traffic
    chosen_routes = DEFAULT_ROUTE_COUNT if routes is None else routes
    if scenarios or method != "none":
        _refuse(
            "goes only with whole routes: an encounter or a case is laid down beforehand",
            deliberate=flags.get("deliberate"),
        )
    if method != DIRECTOR:
        _refuse("needs --search director", director=director)
    elif scenarios:
        _refuse("does not go with a scenario: it directs encounters of its own", search=search)
    if method == "none":
        _refuse("needs --search random or --search evolve", budget=budget)
        count = checked_count("repeats", DEFAULT_REPEATS if repeats is None else repeats)
    else:
        _refuse("does not go with --search, which takes --budget", repeats=repeats)
        count = checked_count("budget", DEFAULT_BUDGET if budget is None else budget)
    if scenarios:
        _refuse("does not go with a scenario", routes=routes)
        for mix in (traffics or ())[1:]:
            _refuse("is one too many: a scenario has one background", traffic=mix)
        plan = scenario_plan(flags | {"traffic": traffics[0] if traffics else None}, scenarios, method, count)
    elif method != "none":
        plan = search_plan(settings_from_flags(flags), method, count, traffics, chosen_routes, director)
    else:
        mixes = DEFAULT_TRAFFICS if traffics is None else traffics
        plan = route_plan(settings_from_flags(flags), mixes, chosen_routes, count)
    return run_plan(plan, out, overwrite, placement, level, gate)


def run_plan(
    plan: Plan,
    out: PathLike | None,
    overwrite: bool,
    placement: Placement,
    explain: str,
    gate: Gate = NO_GATE,
) -> StressResult:
    if placement.executor == RAY and calls_a_model(plan.settings):
        caps = {flag: getattr(plan.settings, flag) for flag in ("llm_max_calls", "llm_max_tokens")}
        _refuse("cannot be kept with --executor ray: nodes that call a model share no count", **caps)
    with results_folder(out, "stress") as folder:
        claim_folder(folder, plan, overwrite)
        if any(plan.style_set.usage):
            Ledger(path=folder / LEDGER_FILE).add(plan.style_set.usage)
        with resumable(folder):
            with placement.open(plan.total, plan.pack) as executor:
                warm_up_aloud()  # while the workers start, and so that only one process compiles
                outcomes = run_episodes(folder, plan, executor, explain)
                if placement.executor == LOCAL:  # these workers can read the folder, and so help with the report
                    return _conclude(folder, plan, outcomes, gate, executor)
            return _conclude(folder, plan, outcomes, gate, None)


def _refuse(why: str, **flags: object) -> None:
    for flag, value in flags.items():
        if value is not None:
            raise InputError(f"{spelled(flag)} {value!r} {why}.")


def _conclude(
    folder: Path,
    plan: Plan,
    outcomes: Outcomes,
    gate: Gate,
    executor: Executor | None,
) -> StressResult:
    summaries = summarise(outcomes, plan.traffics)
    usage = Ledger(path=folder / LEDGER_FILE).total if (folder / LEDGER_FILE).exists() else None
    document = {
        "format": FORMAT,
        "mode": plan.mode,
        "command": plan.command or stress_command(plan.flags()),
        "flags": plan.flags(),
        "notes": campaign_notes(plan, outcomes) + ([f"Model use in all: {usage}."] if usage else []),
        "llm_usage": usage and usage._asdict(),
        "gate": None,
        "traffics": [asdict(summary) for summary in summaries],
        "episodes": outcomes.rows,
    }
    document["gate"] = apply_gate(document, *gate)
    write_junit(folder / JUNIT_FILE, document)
    write_report(folder, document, executor)
    result = StressResult(folder, folder / REPORT_FILE, {each.traffic: each for each in summaries}, document)
    write_parts(folder / CAMPAIGN_FILE, result_json(result))  # last, since it marks the campaign as finished
    return result
