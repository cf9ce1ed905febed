"""`hdsim shrink`: turns failures into minimal regression cases."""

import shlex
from typing import Any

from hdsim_cli.options import WORKERS, Flag, with_flags
from hdsim_cli.output import json_text


@with_flags(
    Flag("failure", list[str], None, "Shrink only the failure with this id, from the report. Repeatable.", "ID"),
    Flag("all", bool, False, "Shrink every failure, not just a few of each group that is to fix."),
    Flag("stack", str, None, "Where the stack is now, if it has moved.", "STACK"),
    WORKERS,
    argument=Flag("source", str, ..., "A campaign's folder, or an episode's.", "DIR"),
    only=["out"],
)
def shrink(as_json: bool, all: bool = False, **flags: Any) -> None:
    """Cut failures down to the fewest actors and seconds, and save them as cases for `hdsim stress`.

    A case that is already in --out is kept, so the same command finishes one that was stopped.
    """
    from hdsim_evaluation.cases.shrinking import shrink as shrink_failures
    from hdsim_evaluation.text_table import render_grid

    result = shrink_failures(every=all, **flags)
    if as_json:
        print(json_text(result))
        return
    if not result["cases"]:
        print("No failure is the stack's to fix, so no case was written. --all shrinks the others too.")
        return
    rows, said = [["Group", "Failure", "Type", "Verdict", "Actors", "Seconds", "File"]], []
    groups = list(dict.fromkeys(case["group"] for case in result["cases"]))
    for case in sorted(result["cases"], key=lambda case: groups.index(case["group"])):
        about = [case[key] for key in ("group", "failure", "type", "verdict")]
        rows.append([*about, str(case["actors"]), f"{case['seconds']:.1f}", case["file"]])
        if case["tries"] > 1:
            said.append(f"Case {case['failure']} failed in {case['failed']} of {case['tries']} tries.")
    if said:
        said.append("The stack is not deterministic, or has changed since it failed.")
    said += dict.fromkeys(case["note"] for case in result["cases"] if case["note"])
    command = f"hdsim stress {shlex.quote(result['folder'])} --stack STACK"
    print(render_grid(rows), "", *said, f"Run them with: {command}", sep="\n")
