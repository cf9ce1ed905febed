"""A finished campaign, as the terminal shows it."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from hdsim.io.plain_text import plain
from hdsim_evaluation.campaign.summary import TrafficSummary
from hdsim_evaluation.regression.charges import charges
from hdsim_evaluation.regression.gate import about_deeds, about_evidence, gate_flags, rows_of
from hdsim_evaluation.report.headline import headline
from hdsim_evaluation.report.outcome_counts import case_outcome
from hdsim_evaluation.report.ranking import ranked_groups
from hdsim_evaluation.report.score_table import plain_table

LISTED = 5  # distinct failures; the report has all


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
