"""`hdsim run`: runs one episode, and prints its score and verdicts."""

import sys
from dataclasses import asdict
from typing import Any

from hdsim.io.plain_text import plain
from hdsim_cli.options import EXPLAIN, ROUTES_HELP, STACK_HELP, STACK_PROCESS_HELP, TRAFFIC_HELP, Flag, with_flags
from hdsim_cli.output import json_text, print_notes

FLAGS = (
    Flag("stack", str, None, f"{STACK_HELP} Without it there is only traffic.", "STACK"),
    Flag("traffic", str, "normal", TRAFFIC_HELP, "MIX"),
    Flag("routes", str, None, ROUTES_HELP, "FILE_OR_COUNT"),
    Flag("route", str, None, "The id of the route to drive. Without it: the first.", "ID"),
    Flag("threads", int, None, "Threads for a large world. Without it: one per core. Results never depend on it."),
    EXPLAIN,
    Flag("stack_process", bool, False, STACK_PROCESS_HELP),
)
SCENARIO = Flag("scenario", str, None, "A scenario's file, or a name that `hdsim scenarios` lists.", "[SCENARIO]")


@with_flags(*FLAGS, argument=SCENARIO)
def run(as_json: bool, explain: str = "distinct", **flags: Any) -> None:
    """Run one episode: traffic alone, a stack on one route, or a scenario."""
    from hdsim_evaluation.findings import checked_explain
    from hdsim_scenarios.api import run as run_once
    from hdsim_viewer.page.facts import episode_facts

    checked_explain(explain)
    result = run_once(**flags)
    from hdsim_evaluation.judging import judge  # slow to import, so not before the first step

    summary, judged = result.summary, judge(result.folder, explain=explain)
    score, failures = judged.driving_score, judged.failures
    if summary["error"]:
        print(summary["error"], file=sys.stderr)
    if as_json:
        paths = {"folder": str(result.folder), "report": result.report and str(result.report)}
        print(json_text(summary | asdict(judged) | paths))
        return
    print_notes(result.notes)
    facts = episode_facts(summary) | ({} if score is None else {"Driving score": f"{score:.1f}"})
    facts["Trace hash"] = result.trace_hash
    facts["Report" if result.report else "Folder"] = str(result.report or result.folder)
    for name, value in facts.items():
        print(f"{name + ':':<19}{value}")
    if judged.charges:
        print("\n" + plain("\n".join(judged.charges)))
    for failure in failures:
        print(f"\n{failure['t']:.1f} s  {failure['verdict']}  {failure['type']} at {failure['place']}")
        print(f"  {failure['evidence']['text']} {failure['cause']['text'] if failure['cause'] else ''}".rstrip())
