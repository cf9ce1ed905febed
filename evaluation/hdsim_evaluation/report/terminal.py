"""A finished campaign, as the terminal shows it."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any

from hdsim_evaluation.campaign.summary import TrafficSummary
from hdsim_evaluation.report.outcome_counts import case_outcome
from hdsim_evaluation.report.page import headline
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
    parts.append(headline(str(document["flags"]["stack"]), groups, episodes))
    for group in groups[:LISTED]:
        failure = group.lead.details
        where = f"at {failure['place']}" if failure["place"] else "off the road"
        title = f"{failure['id']}  {failure['verdict']}  {failure['type']} {where}"
        told = " ".join(filter(None, [failure["evidence"]["text"], failure["cause"]]))
        parts.append(f"{title}\n{textwrap.fill(told, min(width, 120), initial_indent='  ', subsequent_indent='  ')}")
    if len(groups) > LISTED:
        parts.append(f"The report has {len(groups) - LISTED} more.")
    if gate := document["gate"]:
        parts.append(
            " ".join([f"--fail-on {gate['fail_on']}: {'passed' if gate['passed'] else 'FAILED'}.", *gate["reasons"]])
        )
    return "\n\n".join(parts)
