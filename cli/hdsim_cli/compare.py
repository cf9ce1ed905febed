"""`hdsim compare`: prints the regressions and fixes from one campaign to another."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hdsim.io.plain_text import plain
from hdsim_cli.options import AsJson
from hdsim_cli.output import json_text, print_notes

LISTED = 20  # entries printed of each group; --json has them all
HEADINGS = {
    "broke": "Broke",
    "fixed": "Fixed",
    "still_failing": "Still failing",
    "not_encountered": "Not encountered",
    "only_in_b": "Only in B",
}
VIOLATIONS = {
    "came": "new in B",
    "worse": "worse in B",
    "gone": "gone in B",
    "still": "in both",
    "not_reached": "that B did not get to",
}


def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="The campaign from before the change.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The same campaign after it, or a campaign of A's cases.")],
    as_json: AsJson = False,
) -> None:
    """Show what was fixed, what broke and what was not encountered, from one campaign to another."""
    from hdsim_evaluation.regression.compare import compare as compare_campaigns

    document = compare_campaigns(a, b)
    print_notes(document["warnings"], "Warning")
    print(json_text(document) if as_json else plain("\n".join(_lines(document))))


def _lines(document: dict[str, Any]) -> list[str]:
    counts = ", ".join(f"{len(document[name])} {heading.lower()}" for name, heading in HEADINGS.items())
    lines = [f"From {document['a']} to {document['b']}. Paired episodes: {document['episodes']['paired']}."]
    lines.append(f"Collisions: {counts.removesuffix(', 0 only in b').replace(' in b', ' in B')}.")
    violations = document["violations"]
    if any(violations.values()):
        counts = ", ".join(f"{len(violations[name])} {words}" for name, words in VIOLATIONS.items())
        lines.append(f"Violations and stalls: {counts}.")
    if score := document["score"]:
        change = "{mean:+.1f}, 95% interval [{low:+.1f}, {high:+.1f}]".format(**score["change"])
        lines.append(f"Driving score: {score['a']:.1f} to {score['b']:.1f}, a change of {change}.")
    for name, heading in HEADINGS.items():
        lines += _section(heading, [_cells(entry) for entry in document[name]])
    for name, words in VIOLATIONS.items():
        lines += _section(f"Violations {words}", [[each["path"], each["text"]] for each in violations[name]])
    endings = [[each["path"], f"{each['a'] or 'case'} -> {each['b']}"] for each in document["endings"]]
    return lines + _section("Ended otherwise", endings)


def _cells(entry: dict[str, Any]) -> list[str]:
    side = next(entry[name] for name in "ba" if entry[name] and entry[name]["failure"])
    failure = side["failure"]
    what = failure["type"] + (f" at {failure['place']}" if failure["place"] else "")
    return [entry["id"], what, failure["verdict"] or "not judged", side["path"], entry["note"] or ""]


def _section(heading: str, rows: list[list[str]]) -> list[str]:
    if not rows:
        return []
    widths = [max(map(len, column)) for column in zip(*rows[:LISTED], strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows[:LISTED]]
    more = [f"  and {len(rows) - LISTED} more, which --json lists"] if len(rows) > LISTED else []
    return ["", heading, *lines, *more]
