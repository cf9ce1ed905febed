"""report.html for a campaign."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hdsim.recording.episode import Episode
from hdsim.roads.load import load_map
from hdsim.routes.route import Route
from hdsim_evaluation.campaign.outcomes import Outcome
from hdsim_evaluation.campaign.plan import Plan
from hdsim_evaluation.campaign.summary import TrafficSummary
from hdsim_evaluation.report.table import headings, rows
from hdsim_scenarios.report.collisions import Overview, picture_collision, picture_map
from hdsim_scenarios.report.pages import write_page
from hdsim_scenarios.results_folder import REPORT_FILE


def write_campaign_report(
    folder: Path, plan: Plan, outcomes: Sequence[Outcome], summaries: Sequence[TrafficSummary], notes: Sequence[str]
) -> None:
    failures = _failures(folder, outcomes)
    routes: dict[int, list[Outcome]] = defaultdict(list)
    errors: dict[tuple[str, str], list[str]] = defaultdict(list)
    for outcome in outcomes:
        routes[outcome.job.route_number].append(outcome)
        if error := outcome.summary.get("error"):
            errors[outcome.summary["status"], error].append(outcome.job.path)
    context = {
        "plan": plan,
        "flags": plan.flags(),
        "headline": headline(str(plan.settings.stack), summaries),
        "summaries": summaries,
        "headings": headings(summaries),
        "rows": rows(summaries),
        "notes": notes,
        "outcomes": outcomes,
        "routes": list(routes.values()),
        "statuses": list(dict.fromkeys(["completed", *(outcome.summary["status"] for outcome in outcomes)])),
        "infractions": sorted({key for summary in summaries for key in summary.infractions_per_km}),
        "failures": failures,
        "first_failures": {failure["outcome"].job.path: failure["number"] for failure in reversed(failures)},
        "distinct": len(
            {(failure["picture"].event["type"], failure["picture"].event["place"]) for failure in failures}
        ),
        "overviews": _overviews(plan, failures),
        "errors": errors,
    }
    write_page(folder / REPORT_FILE, __package__, "campaign.html", context)


def headline(stack: str, summaries: Sequence[TrafficSummary]) -> str:
    """The score in the first traffic, and in the worst of the others."""
    scores = [(each.driving_score.mean, each.traffic) for each in summaries if each.driving_score]
    if not scores:
        return "No episode could be scored"
    shown = [scores[0], min(scores[1:])] if len(scores) > 1 else scores
    return f"{stack} scores " + ", and ".join(f"{score:.1f} in {traffic} traffic" for score, traffic in shown)


def _failures(folder: Path, outcomes: Sequence[Outcome]) -> list[dict[str, Any]]:
    failures: list[dict[str, Any]] = []
    for outcome in outcomes:
        if outcome.failures:
            episode = Episode(folder / outcome.job.path)
            for name, event in outcome.failures.items():
                picture = picture_collision(episode, event)
                failures.append({"id": name, "number": len(failures) + 1, "outcome": outcome, "picture": picture})
    return failures


def _overviews(plan: Plan, failures: Sequence[dict[str, Any]]) -> list[Overview]:
    routes: dict[str, set[Route]] = defaultdict(set)
    for job in plan.jobs:
        routes[job.settings.map].add(job.route)
    return [
        picture_map(
            load_map(source, plan.settings.signals),
            sorted(on_map, key=lambda route: route.id),
            {each["number"]: each["picture"].event for each in failures if each["outcome"].job.settings.map == source},
        )
        for source, on_map in routes.items()
    ]
