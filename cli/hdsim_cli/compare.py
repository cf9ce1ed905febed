"""`hdsim compare`: prints the regressions and fixes from one campaign to another."""

import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from hdsim.io.plain_text import plain
from hdsim_cli.options import WORKERS, AsJson, Flag, option
from hdsim_cli.output import json_text, print_notes

PAIRED_ONLY = Flag("paired_only", bool, False, "Run no stack: compare only the episodes that two searches share.")
STACK_HELP = "Where the stack that {} ran is today, if it has moved or its files have changed."
OUT = Flag("out", str, None, "The folder for the episodes that are run. Without it: results/compare.", "DIR")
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
    paired_only: Annotated[bool, option(PAIRED_ONLY)] = False,
    stack_a: Annotated[str | None, option(Flag("stack_a", str, None, STACK_HELP.format("A"), "STACK"))] = None,
    stack_b: Annotated[str | None, option(Flag("stack_b", str, None, STACK_HELP.format("B"), "STACK"))] = None,
    workers: Annotated[int | None, option(WORKERS)] = None,
    out: Annotated[str | None, option(OUT)] = None,
    as_json: AsJson = False,
) -> None:
    """Show what was fixed, what broke and what was not encountered, from one campaign to another.

    Of two searches, each one's stack is first run on the encounters that only the other has.
    """
    from hdsim_evaluation.union import compare_on_the_union

    stacks = {"stack_a": stack_a, "stack_b": stack_b}
    document = compare_on_the_union(a, b, paired_only=paired_only, workers=workers, out=out, **stacks)
    print_notes(document["warnings"], "Warning")
    print(json_text(document) if as_json else plain("\n".join(_lines(document))))


def _lines(document: dict[str, Any]) -> list[str]:
    counts = ", ".join(f"{len(document[name])} {heading.lower()}" for name, heading in HEADINGS.items())
    lines = [f"From {document['a']} to {document['b']}. Paired episodes: {document['episodes']['paired']}."]
    if (union := document["union"]) and (union["added_to_a"] or union["added_to_b"]):
        lines.append("Newly run: {added_to_a} with A's stack and {added_to_b} with B's, in {folder}.".format(**union))
    lines.append(f"Collisions: {counts.removesuffix(', 0 only in b').replace(' in b', ' in B')}.")
    violations = document["violations"]
    if any(violations.values()):
        counts = ", ".join(f"{len(violations[name])} {words}" for name, words in VIOLATIONS.items())
        lines.append(f"Violations and stalls: {counts}.")
    if score := document["score"]:
        change = "{mean:+.1f}, 95% interval [{low:+.1f}, {high:+.1f}]".format(**score["change"])
        lines.append(f"Driving score: {score['a']:.1f} to {score['b']:.1f}, a change of {change}.")
    if paired := document["collisions"]:
        lines += ["", textwrap.fill(paired["text"], 120)]
    lines += _section("By group", [[each["group"], _counts(each)] for each in document["groups"]])
    for name, heading in HEADINGS.items():
        lines += _section(heading, [_cells(entry) for entry in document[name]])
    for name, words in VIOLATIONS.items():
        lines += _section(f"Violations {words}", [[each["path"], each["text"]] for each in violations[name]])
    endings = [[each["path"], f"{each['a'] or 'case'} -> {each['b']}"] for each in document["endings"]]
    return lines + _section("Ended otherwise", endings)


def _counts(group: dict[str, Any]) -> str:
    return ", ".join(f"{group[name]} {words[0].lower()}{words[1:]}" for name, words in HEADINGS.items() if group[name])


def _cells(entry: dict[str, Any]) -> list[str]:
    side = next(entry[name] for name in "ba" if entry[name] and entry[name]["failure"])
    failure = side["failure"]
    what = failure["type"] + (f" at {failure['place']}" if failure["place"] else "")
    return [entry["id"], entry["group"], what, failure["verdict"] or "not judged", side["path"], entry["note"] or ""]


def _section(heading: str, rows: list[list[str]]) -> list[str]:
    if not rows:
        return []
    widths = [max(map(len, column)) for column in zip(*rows[:LISTED], strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows[:LISTED]]
    more = [f"  and {len(rows) - LISTED} more, which --json lists"] if len(rows) > LISTED else []
    return ["", heading, *lines, *more]
