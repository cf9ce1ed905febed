"""A campaign in words: the terminal's summary, and the headline and table of scores that the page shares with it."""

import textwrap
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from hdsim.io.plain_text import plain
from hdsim_evaluation.campaign_file import STACK_FAULTS, Campaign, GateResult, Row, TrafficSummary
from hdsim_evaluation.metrics.statistics import Estimate
from hdsim_evaluation.regression.problems import about_evidence, about_problems, phrase, problems
from hdsim_evaluation.report.coverage import coverage_text
from hdsim_evaluation.report.groups import extent, summarise_group
from hdsim_evaluation.report.incidents import Collision, failure_groups
from hdsim_evaluation.report.outcomes import case_outcome
from hdsim_evaluation.report.regressions import regressions_of
from hdsim_evaluation.report.sweeps import NO_DATA, sweeps_text
from hdsim_evaluation.text_table import render_grid

LISTED = 6  # groups of failures in the terminal; the report has all
NAMED = 2  # kinds of violation in the headline

Cell = tuple[str, str]  # a name or a figure, and what qualifies it


def campaign_text(campaign: Campaign, width: int = 1000) -> str:
    rows, gate = campaign["episodes"], campaign["gate"]
    groups = failure_groups(rows)
    parts = [_plain_table(campaign["traffics"], width)] if campaign["traffics"] else []
    parts += sweeps_text(campaign)
    if campaign["mode"] == "cases":
        outcomes = Counter(case_outcome(row).replace("_", " ") for row in rows)
        parts.append(f"Cases: {', '.join(f'{count} {name}' for name, count in outcomes.items())}.")
    if regressions := regressions_of(campaign):
        parts = [*regressions.text(width), *parts]
    parts.append(headline(str(campaign["flags"]["stack"]), groups, rows, gate))
    parts += (_about_group(group, min(width, 120)) for group in groups[:LISTED])
    if len(groups) > LISTED:
        parts.append(f"The report has {len(groups) - LISTED} more.")
    if "coverage" in campaign:
        parts.append(coverage_text(campaign["coverage"], min(width, 120)))
    reasons = gate["reasons"] if gate else []
    found = about_problems((row["path"], problem) for row in rows for problem in problems(row))
    if remarks := [
        each for each in (*found, about_evidence(rows), _about_comfort(rows)) if each and each not in reasons
    ]:
        parts.append("\n".join(remarks))
    if gate:
        parts.append("\n".join([f"{gate_flags(gate)}: {'passed' if gate['passed'] else 'FAILED'}.", *reasons]))
    return plain("\n\n".join(parts))


def _about_group(collisions: list[Collision], width: int) -> str:
    group, failure = summarise_group(collisions), collisions[0].details
    where = f"at {failure['place']}" if failure["place"] else "off the road"
    is_one = group["count"] == 1
    lines = [
        " ".join([f"{group['title']}.", *group["in_common"]]),
        f"{'The worst: ' * (not is_one)}{failure['id']}  {failure['verdict']}  {failure['type']} {where}",
        " ".join(filter(None, [failure["evidence"]["text"], failure["cause"]])),
        *[f"The simplest: {group['simplest']}"] * (group["simplest"] != group["worst"]),
    ]
    indented = (textwrap.fill(line, width, initial_indent="  ", subsequent_indent="  ") for line in lines)
    return "\n".join([f"{group['group']}: {extent(group)}", *indented])


def gate_flags(gate: GateResult) -> str:
    flags = [f"--fail-on {gate['fail_on']}"] * bool(gate["fail_on"])
    return " ".join(flags + [f'--require "{text}"' for text in gate.get("require", ())])


def _about_comfort(rows: Iterable[Row]) -> str | None:
    measured = [comfort["exceeded"] for row in rows if (comfort := row.get("comfort"))]
    if not any(measured):
        return None
    names = Counter(name for exceeded in measured for name in exceeded)
    counts = ", ".join(f"{name.replace('_', ' ')} in {count}" for name, count in names.most_common())
    return f"The ride was uncomfortable in {sum(map(bool, measured))} of {len(measured)} episodes: {counts}."


def headline(stack: str, groups: list[list[Collision]], rows: Collection[Row], gate: GateResult | None = None) -> str:
    """The campaign in one sentence. It reassures only if nothing is held against the stack, and enough was tested."""
    to_fix = sum(group[0].moment.to_fix for group in groups)
    clauses = [f"has {to_fix:,} group{'s' * (to_fix > 1)} of failures to fix"] * bool(to_fix) + _problem_clauses(rows)
    if clauses:
        return f"{stack} " + ", and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
    if all(row["status"] == "simulator_error" for row in rows):
        return "No episode ran to its end"
    if about_evidence(rows):
        return f"Too little was tested to judge {stack}"
    said = f"{stack} had only unavoidable collisions" if groups else f"{stack} had no collision"
    return f"{said}, but failed the gate" if gate and not gate["passed"] else said


def _problem_clauses(rows: Collection[Row]) -> list[str]:
    """Each kind of problem but judged collisions, with the number of its episodes."""
    violations, others = Counter[str](), Counter[str]()
    for row in rows:
        for kind, problem in {each.kind: each for each in problems(row) if not each.failure}.items():
            counts = violations if problem.is_violation else others
            counts["broke down" if kind in STACK_FAULTS else phrase(kind)] += 1
    clauses = [f"{did} in {count:,}" for did, count in (*violations.most_common(NAMED), *others.items())]
    if clauses:
        clauses[0] += f" of {len(rows):,} episode{'s' * (len(rows) != 1)}"
    return clauses + ["had other violations"] * (len(violations) > NAMED)


def score_table(summaries: Sequence[TrafficSummary]) -> list[dict[Cell, Cell]]:
    """For each traffic, its cell under each heading."""
    table = []
    for each in summaries:
        difference = {("Difference", "paired, from the first"): _estimate(each.difference, "+.1f")}
        rate = f"{sum(each.infractions_per_km.values()):.2f}" if each.distance_km else NO_DATA
        scored = each.driving_score.n if each.driving_score else 0
        cells = {
            ("Traffic", ""): (each.traffic, ""),
            ("Driving score", "95% interval"): _estimate(each.driving_score, ".1f"),
            ("Speeding", "of the time"): _percent(each.speeding_percent),
            **(difference if len(summaries) > 1 else {}),
            ("Route", "completed"): _percent(each.route_completion),
            ("Collisions", "in episodes"): (str(each.collisions), f"in {scored}"),
            ("Infractions", "per km"): (rate, ""),
            ("Violations", "and stalls"): (NO_DATA if each.violations is None else str(each.violations), ""),
            ("Comfort", "of episodes"): _percent(each.comfortable_percent),
        }
        table.append(cells)
    return table


def _plain_table(summaries: Sequence[TrafficSummary], width: int) -> str:
    """A row for each traffic, or a column for each if that is narrower and the rows are wider than `width`."""
    table = score_table(summaries)
    names = ["\n".join(heading).strip() for heading in table[0]]
    wide = render_grid([names, *([" ".join(cell).strip() for cell in row.values()] for row in table)])
    columns = (["\n".join(cell).strip() for cell in row.values()] for row in table)
    tall = render_grid(list(zip(names, *columns, strict=True)))
    return min(wide, tall, key=lambda text: max(width, *map(len, text.splitlines())))


def _estimate(estimate: Estimate | None, style: str) -> Cell:
    if estimate is None:
        return NO_DATA, ""
    return f"{estimate.mean:{style}}", f"[{estimate.low:{style}}, {estimate.high:{style}}]"


def _percent(value: float | None) -> Cell:
    return NO_DATA if value is None else f"{value:.1f}%", ""
