"""report.html for a campaign."""

from collections import Counter, defaultdict
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from hdsim_evaluation.campaign.summary import TrafficSummary
from hdsim_evaluation.executors.executor import Executor
from hdsim_evaluation.regression.gate import about_evidence, gate_flags, rows_of
from hdsim_evaluation.report.outcomes import (
    MAX_POINTS,
    by_other_style,
    by_traffic,
    case_outcome,
    discomforts,
    failing_anchors,
    outcome_of,
    short_drives,
    violations_by_kind,
)
from hdsim_evaluation.report.ranking import (
    FILTERS,
    Row,
    closest_near_misses,
    discoveries,
    filter_choices,
    ranked_groups,
    worst_failure,
)
from hdsim_evaluation.report.replays import MAX_BYTES, Replays, Subjects
from hdsim_evaluation.report.text import headings, headline, rows
from hdsim_sim.results_folder import REPORT_FILE
from hdsim_viewer.page.facts import MARGINS
from hdsim_viewer.page.moments import GRADES
from hdsim_viewer.page.pages import write_page

MAX_NEAR_MISSES = 12
MAX_LISTED = 1000  # episodes in a table of them all


def write_report(folder: Path, document: dict[str, Any], executor: Executor | None = None) -> None:
    """`document` is the content of campaign.json, and `folder` holds its episodes. Workers may cut the replays."""
    episodes, mode, gate = document["episodes"], document["mode"], document["gate"]
    groups, near_misses = ranked_groups(episodes), closest_near_misses(episodes, MAX_NEAR_MISSES)
    drives, drive_count = short_drives(episodes, gate, MAX_LISTED)
    subjects = Subjects(
        groups, violations_by_kind(episodes), [each for each in drives if each.wants_replay], near_misses
    )
    replays = Replays(folder, document, failing_anchors(episodes, gate))
    replays.collect(subjects, executor)
    drive_anchors = {drive.episode["path"]: drive.anchor for drive in subjects.drives}

    def link(row: Row) -> str | None:
        failure = worst_failure(row)
        return failure.anchor if failure else drive_anchors.get(row["path"])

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
        "headline": headline(str(document["flags"]["stack"]), groups, episodes, gate),
        "gate_flags": gate and gate_flags(gate),
        "untested": about_evidence(rows_of(document)),
        "notes": [*document["notes"], *_replays_notes(replays, subjects)],
        "groups": groups,
        "violations": subjects.violations,
        "near_misses": near_misses,
        "distinct": Counter(group.lead.grade for group in groups),
        "grades": GRADES,
        "filters": FILTERS,
        "choices": filter_choices(groups),
        "violation_count": sum(map(len, subjects.violations)),
        "drives": drives,
        "drive_count": drive_count,
        "most_points": MAX_POINTS,
        "discomforts": discomforts(episodes),
        "gallery": replays.gallery,
        "entries": {entry.anchor: entry for entry in replays.gallery.entries},
        "listed": listed,
        "route_count": len({(row["map"], row["route"]) for row in episodes}),
        "are_cases": all(row.get("case_failure") for row in episodes),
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
        "link": link,
    }
    write_page(folder / REPORT_FILE, __package__, "campaign.html", context)


def _replays_notes(replays: Replays, subjects: Subjects) -> list[str]:
    failures = [failure for group in subjects.groups for failure in group.members]
    violations, notes = list(chain(*subjects.violations)), []
    for some, what in ((failures, "collisions"), (violations, "violations"), (subjects.drives, "whole drives")):
        if (shown := sum(each.anchor in replays.gallery.clips for each in some)) < len(some):
            notes.append(f"This page holds replays of {shown:,} of the {len(some):,} {what}.")
    if replays.is_full:
        notes.append(f"A page holds at most {MAX_BYTES / 1e6:g} MB of replays.")
    if replays.unrecorded:
        notes.append(f"--no-record left {replays.unrecorded:,} of the episodes with nothing to replay.")
    if replays.unreadable:
        first = next(iter(replays.unreadable.values()))
        notes.append(f"The files of {len(replays.unreadable):,} of the episodes could not be read. {first}")
    return notes
