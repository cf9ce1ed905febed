"""`hdsim stress`: runs a campaign of episodes against a stack, and fails a CI job if asked to."""

import shutil
import sys
from collections.abc import Sequence
from typing import Any

import typer

from hdsim_cli import options
from hdsim_cli.options import TRAFFIC_HELP, Flag, with_flags
from hdsim_cli.output import GATE_FAILED, print_notes

EXECUTOR_FLAGS = (
    Flag("executor", str, "local", "local, or ray for a Ray cluster. Results never depend on it.", "WHERE"),
    Flag("ray_address", str, None, "The cluster. Without it: RAY_ADDRESS, this machine's, or a new one.", "HOST:PORT"),
    Flag("ship", list[str], None, "A further file or folder to send to the cluster's nodes. Repeatable.", "PATH"),
)

SEARCH_HELP = "random, evolve or director: search short encounters. grid or boundary: sweep a scenario's ranges."
AGAINST_HELP = "Seek what --stack fails and this one passes. Without a scenario or --repeats, by --search evolve."
FLAGS = (
    Flag("stack", str, "basic", options.STACK_HELP, "STACK"),
    Flag("against", str, None, AGAINST_HELP, "STACK"),
    Flag("against_arg", list[str], None, "Its keyword argument. It gets none of --stack-arg. Repeatable.", "KEY=VALUE"),
    Flag("traffic", list[str], "normal, aggressive+drunk, mixed", f"{TRAFFIC_HELP} Repeat it to compare.", "MIX"),
    Flag("routes", str, 16, options.ROUTES_HELP, "FILE_OR_COUNT"),
    Flag("repeats", int, 3, "Runs of each route or scenario, each with another seed."),
    Flag("search", str, "none", SEARCH_HELP, "METHOD"),
    Flag("director", str, None, "For --search director: a folder that `hdsim lab train` wrote.", "DIR"),
    Flag("budget", int, 300, "The most episodes of a search. For variation files, 2000 unless given.", "EPISODES"),
    options.EXPLAIN,
    Flag(
        "fail_on", str, None, "Exit 1 on a violation, a stall, or a crash: any, at_fault, preventable or new.", "WHAT"
    ),
    Flag("baseline", str, None, "For --fail-on new: an earlier campaign, whose failures are known.", "DIR"),
    Flag(
        "require", list[str], None, "Exit 1 unless each episode meets it, as in 'score >= 90'. Repeatable.", "CONDITION"
    ),
    options.WORKERS,
    *EXECUTOR_FLAGS,
    Flag("stack_process", bool, True, options.STACK_PROCESS_HELP),
)
SCENARIOS_HELP = "Scenario or variation files, saved cases, folders of them, names of the catalogue, or `catalogue`."


@with_flags(*FLAGS, argument=Flag("scenarios", list[str], None, SCENARIOS_HELP, "[SCENARIO]..."))
def stress(as_json: bool, scenarios: Sequence[str] = (), **flags: Any) -> None:
    """Find where a stack fails: on whole routes in several kinds of traffic, by search, or in scenarios.

    The same command with the same --out resumes an unfinished campaign.
    """
    from hdsim_evaluation import api
    from hdsim_evaluation.campaign.plan import DEFAULT_REPEATS
    from hdsim_evaluation.campaign_file import campaign_json
    from hdsim_evaluation.report.text import campaign_text

    if "against" in flags and flags.get("search", "").lower() == "none" and not scenarios:
        flags.setdefault("repeats", DEFAULT_REPEATS)  # whole routes, as asked
    result = api.stress(*scenarios, **flags)
    campaign = api.campaign_of(result)
    print_notes(campaign["notes"])
    if as_json:
        sys.stdout.writelines(campaign_json(campaign, folder=str(result.folder), report=str(result.report)))
    else:
        width = shutil.get_terminal_size(fallback=(1000, 24)).columns
        print(f"\n{campaign_text(campaign, width)}\n\nReport: {result.report}")
    if not result.passed:
        raise typer.Exit(GATE_FAILED)
