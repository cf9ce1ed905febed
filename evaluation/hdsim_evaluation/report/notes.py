"""What a reader must know before trusting a campaign's table."""

from collections import Counter
from collections.abc import Sequence

from hdsim_evaluation.campaign.outcomes import Outcome
from hdsim_evaluation.campaign.plan import Plan
from hdsim_scenarios.report.facts import episode_notes


def campaign_notes(plan: Plan, outcomes: Sequence[Outcome]) -> list[str]:
    scored = [outcome.summary for outcome in outcomes if outcome.score is not None]
    notes = list(plan.notes)
    statuses = Counter(outcome.summary["status"] for outcome in outcomes)
    if faults := statuses["stack_error"] + statuses["stack_timeout"]:
        notes.append(
            f"The stack failed or gave no answer in {faults} of {len(outcomes)} episodes. "
            "Each is scored as far as it got, and the report has its traceback."
        )
    if faults := statuses["simulator_error"]:
        notes.append(f"The simulator failed in {faults} of {len(outcomes)} episodes. They are left out of all figures.")
    return notes + (episode_notes(scored, outcomes[0].job.route, plan.mode == "routes") if scored else [])
