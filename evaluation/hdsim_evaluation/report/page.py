"""report.html for a campaign."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from hdsim_evaluation.campaign.summary import TrafficSummary
from hdsim_evaluation.executors.executor import Executor
from hdsim_evaluation.report.outcome_counts import by_other_style, by_traffic, case_outcome, outcome_of
from hdsim_evaluation.report.ranking import (
    Group,
    Row,
    closest_near_misses,
    discoveries,
    ranked_groups,
    worst_failure,
)
from hdsim_evaluation.report.replays import MARGINS, Replays
from hdsim_evaluation.report.score_table import headings, rows
from hdsim_scenarios.report.pages import write_page
from hdsim_scenarios.results_folder import REPORT_FILE

MAX_NEAR_MISSES = 12
MAX_LISTED = 1000  # episodes in a table of them all


def write_report(folder: Path, document: dict[str, Any], executor: Executor | None = None) -> None:
    """`document` is the content of campaign.json, and `folder` holds its episodes. Workers may cut the replays."""
    episodes, mode = document["episodes"], document["mode"]
    groups, near_misses = ranked_groups(episodes), closest_near_misses(episodes, MAX_NEAR_MISSES)
    replays = Replays(folder, document)
    replays.collect(groups, near_misses, executor)
    summaries = TypeAdapter(list[TrafficSummary]).validate_python(document["traffics"])
    errors, routes = defaultdict(list), defaultdict(list)
    for row in episodes:
        if row["error"]:
            errors[row["status"], row["error"]].append(row["path"])
    listed = list(islice(episodes, MAX_LISTED))
    for row in listed if mode == "routes" else ():
        routes[row["map"], row["route"]].append(row)
    context = {
        **{name: document[name] for name in ("mode", "command", "gate", "flags", "episodes")},
        "headline": headline(str(document["flags"]["stack"]), groups, episodes),
        "notes": [*document["notes"], *_replays_notes(replays, groups)],
        "groups": groups,
        "distinct": Counter(group.lead.verdict for group in groups),
        "gallery": replays.gallery,
        "entries": {entry.anchor: entry for entry in replays.gallery.entries},
        "listed": listed,
        "route_count": len({(row["map"], row["route"]) for row in episodes}),
        "are_cases": all(row.get("case_failure") for row in episodes),
        "near_misses": near_misses,
        "near_miss_count": sum(len(row["near_misses"]) for row in episodes),
        "margins": MARGINS,
        "tally": by_traffic(episodes) if mode == "routes" else by_other_style(episodes),
        "found": {"bad": discoveries(episodes, True), "unavoidable": discoveries(episodes, False)},
        "summaries": summaries,
        "score_headings": headings(summaries),
        "score_rows": rows(summaries),
        "infractions": sorted({key for summary in summaries for key in summary.infractions_per_km}),
        "routes": [(driven, replays.route_length(driven)) for driven in routes.values()],
        "overviews": replays.overviews(groups),
        "errors": errors,
        "outcome_of": case_outcome if mode == "cases" else outcome_of,
        "worst_failure": worst_failure,
    }
    write_page(folder / REPORT_FILE, __package__, "campaign.html", context)


def headline(stack: str, groups: Sequence[Group], episodes: Sequence[Row]) -> str:
    to_fix = sum(group.lead.to_fix for group in groups)
    faults = sum(row["status"] in ("stack_error", "stack_timeout") for row in episodes)
    broke = f"broke down in {faults:,} of {len(episodes):,} episodes"
    if to_fix:
        return f"{stack} has {to_fix:,} distinct failure{'s' * (to_fix > 1)} to fix" + f", and {broke}" * bool(faults)
    if faults:
        return f"{stack} {broke}"
    if all(row["status"] == "simulator_error" for row in episodes):
        return "No episode ran to its end"
    return f"{stack} had only unavoidable collisions" if groups else f"{stack} had no collision"


def _replays_notes(replays: Replays, groups: Sequence[Group]) -> list[str]:
    anchors = [failure.anchor for group in groups for failure in group.members]
    shown, notes = sum(anchor in replays.gallery.clips for anchor in anchors), []
    if shown < len(anchors):
        notes.append(f"This page holds replays of {shown:,} of the {len(anchors):,} collisions.")
    if replays.unreadable:
        first = next(iter(replays.unreadable.values()))
        notes.append(f"The files of {len(replays.unreadable):,} of the episodes could not be read. {first}")
    return notes
