"""What a reader must know before trusting a campaign's table."""

from collections import Counter

from hdsim_evaluation.campaign.outcomes import Outcomes
from hdsim_evaluation.campaign.plan import Plan
from hdsim_viewer.page.facts import episode_notes


def campaign_notes(plan: Plan, outcomes: Outcomes) -> list[str]:
    notes, scored, count = list(plan.notes), outcomes.scored, len(outcomes.rows)
    statuses = Counter(row["status"] for row in outcomes.rows)
    if faults := statuses["stack_error"] + statuses["stack_timeout"]:
        notes.append(
            f"The stack failed or gave no answer in {faults} of {count} episodes. "
            "Each is scored as far as it got, and the report has its traceback."
        )
    if faults := statuses["simulator_error"]:
        notes.append(f"The simulator failed in {faults} of {count} episodes. They are left out of all figures.")
    return notes + (episode_notes(scored, outcomes.route, plan.mode == "routes") if scored else [])
