"""Writes a campaign's report.html, from templates/campaign.html."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

from hdsim_evaluation.campaign_file import Campaign, Row
from hdsim_evaluation.executors.executor import Executor
from hdsim_evaluation.regression.problems import about_evidence
from hdsim_evaluation.report import incidents, outcomes, sweeps
from hdsim_evaluation.report.coverage import coverage_tables
from hdsim_evaluation.report.groups import extent, summarise_group
from hdsim_evaluation.report.regressions import regressions_of
from hdsim_evaluation.report.replays import Replays, filter_traits
from hdsim_evaluation.report.text import gate_flags, headline, score_table
from hdsim_evaluation.verdicts import VERDICTS
from hdsim_sim.results_folder import REPORT_FILE
from hdsim_viewer.page.facts import MARGINS
from hdsim_viewer.page.moments import GRADES
from hdsim_viewer.page.pages import write_page

MAX_NEAR_MISSES = 12
MAX_LISTED = 1000  # episodes in a table of them all


def write_report(folder: Path, campaign: Campaign, executor: Executor | None = None) -> None:
    """`folder` holds the campaign's episodes. An executor's workers cut the replays, and must share this disk."""
    rows, mode, gate = campaign["episodes"], campaign["mode"], campaign["gate"]
    groups, violations = incidents.failure_groups(rows), incidents.violations_by_kind(rows)
    near_misses = incidents.closest_near_misses(rows, MAX_NEAR_MISSES)
    drives, drive_count = outcomes.poor_drives(rows, gate, MAX_LISTED)
    replayed = {drive.episode["path"]: drive for drive in drives if drive.wants_replay}
    replays = Replays(folder, campaign)
    replay_notes = replays.collect(groups, violations, list(replayed.values()), near_misses, executor)

    def link(row: Row) -> str | None:
        subject = incidents.worst_collision(row) or replayed.get(row["path"])
        return subject.anchor if subject else None

    errors, routes, choices = defaultdict(list), defaultdict(list), defaultdict[str, Counter[str]](Counter)
    for row in rows:
        if row["error"]:
            errors[row["status"], row["error"]].append(row["path"])
    tests = sweeps.swept_tests(campaign, {path: drive.anchor for path, drive in replayed.items()})
    swept = {test.sweep["scenario"] for test in tests}
    listed = list(islice((row for row in rows if row.get("scenario") not in swept), MAX_LISTED))
    for row in listed if mode == "routes" else ():
        routes[row["map"], row["route"]].append(row)
    for collision in chain(*groups):  # so that a filter offers the worst failure's choices first
        for name, traits in filter_traits(collision).items():
            choices[name].update(traits)
    counts, miss_counts = outcomes.by_traffic(rows) if mode == "routes" else outcomes.by_other_style(rows)
    usual = ["completed"] * (mode == "routes") + list(VERDICTS)
    context = {
        **campaign,
        "headline": headline(str(campaign["flags"]["stack"]), groups, rows, gate),
        "gate_flags": gate and gate_flags(gate),
        "untested": about_evidence(rows),
        "notes": campaign["notes"] + replay_notes,
        "groups": groups,
        "summarise_group": summarise_group,
        "extent": extent,
        "violations": violations,
        "near_misses": near_misses,
        "grades": GRADES,
        "choices": choices,
        "drives": drives,
        "drive_count": drive_count,
        "most_remarks": outcomes.MAX_REMARKS,
        "discomforts": outcomes.discomforts(rows),
        "gallery": replays.gallery,
        "entries": {entry.anchor: entry for entry in replays.gallery.entries},
        "listed": listed,
        "unswept_count": len(rows) - sum(len(test.points) for test in tests),
        "sweep_table": sweeps.figures_table(tests),
        "sweep_data": sweeps.plot_data(tests),
        "route_count": len({(row["map"], row["route"]) for row in rows}),
        "are_cases": all(row.get("case_failure") for row in rows),
        "near_miss_count": miss_counts.total(),
        "margins": MARGINS,
        "outcomes": usual + sorted(set(chain(*counts.values())) - set(usual)),
        "outcome_counts": counts,
        "most_outcomes": max((each.total() for each in counts.values()), default=0),
        "miss_counts": miss_counts,
        "found": {"bad": incidents.discoveries(rows, True), "unavoidable": incidents.discoveries(rows, False)},
        "coverage_tables": coverage_tables(campaign.get("coverage", [])),
        "score_table": score_table(campaign["traffics"]),
        "infractions": sorted({key for summary in campaign["traffics"] for key in summary.infractions_per_km}),
        "routes": [(driven, replays.route_length(driven)) for driven in routes.values()],
        "overviews": replays.overviews(groups),
        "errors": errors,
        "outcome_of": outcomes.case_outcome if mode == "cases" else outcomes.outcome_of,
        "worst_collision": incidents.worst_collision,
        "link": link,
        "count_grades": lambda collisions: Counter(each.grade for each in collisions),
    }
    regressions = regressions_of(campaign)
    context |= {"regressions": regressions, "unfiltered": partial(replace, traits={})}
    context |= {"headline": regressions.headline} if regressions else {}
    write_page(folder / REPORT_FILE, __package__, "campaign.html", context)
