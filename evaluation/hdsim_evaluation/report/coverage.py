"""A search's coverage table, for the page and in a few lines for the terminal."""

import textwrap
from collections.abc import Sequence

from hdsim_evaluation.campaign_file import Covered

# Each aspect's heading on the page, and its plural in a sentence.
ASPECTS = {
    "meeting": ("Meeting", "kinds of meeting"),
    "road_user": ("Road user", "kinds of road user"),
    "style": ("Driver's style", "traits of style"),
    "junction": ("Junction", "kinds of place"),
    "light": ("The stack's light", "colours of light"),
    "speed": ("The stack's speed", "bands of speed"),
    "weather": ("Weather", "kinds of weather"),
}
NAMED = 8  # in one list in the terminal


def coverage_tables(coverage: Sequence[Covered]) -> dict[str, list[Covered]]:
    """The lines under each heading."""
    tables = {title: [each for each in coverage if each["aspect"] == aspect] for aspect, (title, _) in ASPECTS.items()}
    return {title: lines for title, lines in tables.items() if lines}


def _listed(lines: Sequence[Covered]) -> str:
    names = [each["name"] + " light" * (each["aspect"] == "light") for each in lines]
    return ", ".join(names[:NAMED]) + f", and {len(names) - NAMED} more" * (len(names) > NAMED)


def coverage_text(coverage: Sequence[Covered], width: int) -> str:
    offered, shares = [each for each in coverage if not each["not_offered"]], []
    for aspect, (_, plural) in ASPECTS.items():
        if met := [bool(each["met"]) for each in offered if each["aspect"] == aspect]:
            shares.append(f"{sum(met)} of {len(met)} {plural}")
    lines = [f"Coverage: the stack met {', '.join(shares)}."]
    if unmet := [each for each in offered if not each["met"]]:
        lines.append(f"Not met: {_listed(unmet)}.")
    if lacking := [each for each in coverage if each["not_offered"]]:
        lines.append(f"Not possible on these routes, with these flags: {_listed(lacking)}.")
    return "\n".join(textwrap.fill(line, width, subsequent_indent="  ") for line in lines)
