"""A finished campaign, as the terminal shows it."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from hdsim.io.plain_text import plain
from hdsim_evaluation import campaign_file
from hdsim_evaluation.campaign.summary import TrafficSummary
from hdsim_evaluation.metrics.statistics import Estimate
from hdsim_evaluation.regression.gate import about_deeds, about_evidence, gate_flags, rows_of
from hdsim_evaluation.regression.problems import charges, deed, is_violation
from hdsim_evaluation.report.outcomes import case_outcome
from hdsim_evaluation.report.ranking import Group, Row, ranked_groups
from hdsim_evaluation.text_table import render_grid

LISTED = 5  # distinct failures; the report has all

NAMED = 2  # kinds of violation

NO_DATA = "-"


def campaign_text(document: dict[str, Any], summaries: Sequence[TrafficSummary], width: int = 1000) -> str:
    episodes = document["episodes"]
    groups = ranked_groups(episodes)
    parts = [plain_table(summaries, width)] if summaries else []
    if document["mode"] == "cases":
        outcomes = Counter(case_outcome(row) for row in episodes)
        parts.append(
            "Cases: " + ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in outcomes.items()) + "."
        )
    parts.append(headline(str(document["flags"]["stack"]), groups, episodes, document["gate"]))
    for group in groups[:LISTED]:
        failure = group.lead.details
        where = f"at {failure['place']}" if failure["place"] else "off the road"
        title = f"{failure['id']}  {failure['verdict']}  {failure['type']} {where}"
        told = " ".join(filter(None, [failure["evidence"]["text"], failure["cause"]]))
        parts.append(f"{title}\n{textwrap.fill(told, min(width, 120), initial_indent='  ', subsequent_indent='  ')}")
    if len(groups) > LISTED:
        parts.append(f"The report has {len(groups) - LISTED} more.")
    gate = document["gate"]
    reasons = gate["reasons"] if gate else []
    held = ((row.path, charge) for row in rows_of(document) for charge in charges(row) if not charge.failure)
    found = [*about_deeds(held), about_evidence(rows_of(document)), _about_comfort(episodes)]
    if remarks := [remark for remark in found if remark and remark not in reasons]:
        parts.append("\n".join(remarks))
    if gate:
        verdict = f"{gate_flags(gate)}: {'passed' if gate['passed'] else 'FAILED'}."
        parts.append("\n".join([verdict, *reasons]))
    return plain("\n\n".join(parts))


def _about_comfort(episodes: Iterable[dict[str, Any]]) -> str | None:
    measured = [row["comfort"]["exceeded"] for row in episodes if row.get("comfort")]
    if not any(measured):
        return None
    names = Counter(name for exceeded in measured for name in exceeded)
    counts = ", ".join(f"{name.replace('_', ' ')} in {count}" for name, count in names.most_common())
    return f"The ride was uncomfortable in {sum(map(bool, measured))} of {len(measured)} episodes: {counts}."


def headline(stack: str, groups: Sequence[Group], episodes: Sequence[Row], gate: dict[str, Any] | None = None) -> str:
    """It reassures only if nothing is held against the stack, and enough was tested."""
    to_fix = sum(group.lead.to_fix for group in groups)
    clauses = [f"has {to_fix:,} distinct failure{'s' * (to_fix > 1)} to fix"] * bool(to_fix) + _deeds(episodes)
    if clauses:
        return f"{stack} " + ", and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
    if all(row["status"] == "simulator_error" for row in episodes):
        return "No episode ran to its end"
    if about_evidence(map(campaign_file.Row.model_validate, episodes)):
        return f"Too little was tested to judge {stack}"
    said = f"{stack} had only unavoidable collisions" if groups else f"{stack} had no collision"
    return f"{said}, but failed the gate" if gate and not gate["passed"] else said


def _deeds(episodes: Sequence[Row]) -> list[str]:
    """All that is charged but judged collisions, each with the number of its episodes."""
    violations, others = Counter[str](), Counter[str]()
    for row in map(campaign_file.Row.model_validate, episodes):
        found = [charge for charge in charges(row) if not charge.failure]
        violations.update(dict.fromkeys((deed(each.kind) for each in found if is_violation(each)), 1))
        kinds = (each.kind for each in found if not is_violation(each))
        others.update(
            dict.fromkeys(("broke down" if kind in campaign_file.STACK_FAULTS else deed(kind) for kind in kinds), 1)
        )
    clauses = [f"{did} in {count:,}" for did, count in (*violations.most_common(NAMED), *others.items())]
    if clauses:
        clauses[0] += f" of {len(episodes):,} episode{'s' * (len(episodes) != 1)}"
    return clauses + ["had other violations"] * (len(violations) > NAMED)


def headings(summaries: Sequence[TrafficSummary]) -> list[tuple[str, str]]:
    """Each column's name and unit."""
    return [
        ("Traffic", ""),
        ("Driving score", "95% interval"),
        ("Speeding", "of the time"),
        *([("Difference", "paired, from the first")] if len(summaries) > 1 else []),
        ("Route", "completed"),
        ("Collisions", "in episodes"),
        ("Infractions", "per km"),
        ("Violations", "and stalls"),
        ("Comfort", "of episodes"),
    ]


def rows(summaries: Sequence[TrafficSummary]) -> list[list[tuple[str, str]]]:
    """Each cell's figure, and what qualifies it."""
    return [
        [
            (summary.traffic, ""),
            _estimate(summary.driving_score, ".1f"),
            _percent(summary.speeding_percent),
            *([_estimate(summary.difference, "+.1f")] if len(summaries) > 1 else []),
            _percent(summary.route_completion),
            (str(summary.collisions), f"in {summary.driving_score.n if summary.driving_score else 0}"),
            (f"{sum(summary.infractions_per_km.values()):.2f}" if summary.distance_km else NO_DATA, ""),
            (NO_DATA if summary.violations is None else str(summary.violations), ""),
            _percent(summary.comfortable_percent),
        ]
        for summary in summaries
    ]


def plain_table(summaries: Sequence[TrafficSummary], width: int = 1000) -> str:
    """A row for each traffic, or a column for each if that is narrower and the rows are wider than `width`."""
    names, cells = ["\n".join(heading).strip() for heading in headings(summaries)], rows(summaries)
    wide = render_grid([names, *([" ".join(cell).strip() for cell in row] for row in cells)])
    tall = render_grid(list(zip(names, *(["\n".join(cell).strip() for cell in row] for row in cells), strict=True)))
    return min(wide, tall, key=lambda text: max(width, *map(len, text.splitlines())))


def _estimate(estimate: Estimate | None, style: str) -> tuple[str, str]:
    if estimate is None:
        return NO_DATA, ""
    return f"{estimate.mean:{style}}", f"[{estimate.low:{style}}, {estimate.high:{style}}]"


def _percent(value: float | None) -> tuple[str, str]:
    return NO_DATA if value is None else f"{value:.1f}%", ""
