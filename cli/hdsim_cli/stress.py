"""`hdsim stress`"""

import json
import shutil
import sys
from typing import Any

from hdsim_cli.options import ROUTES_HELP, STACK_HELP, STACK_PROCESS_HELP, TRAFFIC_HELP, Flag, with_flags

FLAGS = (
    Flag("stack", str, "basic", STACK_HELP, "STACK"),
    Flag("traffic", list[str], "normal, aggressive+drunk, mixed", f"{TRAFFIC_HELP} Repeat it to compare.", "MIX"),
    Flag("routes", str, 16, ROUTES_HELP, "FILE_OR_COUNT"),
    Flag("repeats", int, 3, "Seeds for each route."),
    Flag("workers", int, None, "Processes. Without it: one for each core. Results never depend on it."),
    Flag("stack_process", bool, True, STACK_PROCESS_HELP),
)


@with_flags(*FLAGS)
def stress(as_json: bool, **flags: Any) -> None:
    """Score a stack on many routes, in several kinds of traffic.

    The same command with the same --out resumes an unfinished campaign.
    """
    from hdsim_evaluation.campaign.api import stress as run_campaign
    from hdsim_evaluation.report.table import plain_table

    result = run_campaign(**flags)
    for note in result.document["notes"]:
        print(f"Note: {note}", file=sys.stderr)
    if as_json:
        print(json.dumps(result.document | {"folder": str(result.folder), "report": str(result.report)}, indent=1))
    else:
        table = plain_table(list(result.traffics.values()), shutil.get_terminal_size(fallback=(1000, 24)).columns)
        print(f"\n{table}\n\nReport: {result.report}")
