"""Fuses drivers' radio reports into a belief: the probability that a vehicle is coming on a hidden road."""

import math
from collections.abc import Mapping, Sequence

from hdsim_agents_lab.v2v.radio.observation import PASSING_SECONDS
from hdsim_agents_lab.v2v.radio.question import SLOT_SECONDS, SLOTS, Question, Report

TRAFFIC_RATE = 0.1  # vehicles a second that a driver expects on a road that it cannot see
OVERLOOKED = 0.15  # share of the vehicles in plain view that a driver expects anybody to miss
TIMING_ERROR = 0.1  # the scale of the logistic error in a time of arrival, as a share of that time
SURPRISE_SIGHTING = 0.02  # chance that a vehicle is reported which the driver's belief does not account for

# All that a driver has seen and been told: each source's reports, oldest first, by the source's id.
Evidence = Mapping[int, Sequence[Report]]


def danger(question: Question, evidence: Evidence, t: float, overlooks: Mapping[int, float] | None = None) -> float:
    """The chance that a vehicle reaches the spot within the window that opens at `t`.

    Slots move on with the traffic, so a stretch that was seen empty stays known while it passes behind a truck. A
    source repeats its errors, so its reports count only once. Different sources are taken to be independent.
    `overlooks` has the share of vehicles that a source is known to miss.
    """
    sighted, unseen = 0.0, [1.0] * question.slots
    for source, reports in evidence.items():
        in_view, arrival, missed = 0, math.inf, (overlooks or {}).get(source, OVERLOOKED)
        for report in reports:
            in_view |= report.in_view >> round((t - report.t) / SLOT_SECONDS)
            arrival = report.t + report.due if math.isfinite(report.due) else arrival
        sighted = max(sighted, _within(arrival - t, question.window))
        unseen = [share * missed if in_view >> slot & 1 else share for slot, share in enumerate(unseen)]
    return 1.0 - (1.0 - sighted) * math.exp(-TRAFFIC_RATE * SLOT_SECONDS * sum(unseen))


def _within(due: float, window: float) -> float:
    if math.isinf(due):
        return 0.0
    scale = TIMING_ERROR * max(due, 2.0)
    return 0.5 * (math.tanh((window - due) / scale / 2.0) + math.tanh((due + PASSING_SECONDS) / scale / 2.0))


def falsified(question: Question, report: Report) -> Report:
    """A lie: a clear road if the driver sees something coming, and a vehicle if it does not."""
    return Report(report.t, math.inf if question.is_due(report) else 0.5 * question.window, (1 << SLOTS) - 1)


def expectation(question: Question, chance: float, report: Report) -> float | None:
    """The probability that a driver with this belief gave to a report's saying what it does: that a vehicle is due in
    the window, or that none is. None for a report that says nothing, from somebody who is not looking."""
    if not report.in_view and math.isinf(report.due):
        return None
    noticed = chance * (1.0 - OVERLOOKED) * (1.0 - question.hidden_share(report))
    sighting = noticed + (1.0 - noticed) * SURPRISE_SIGHTING
    return sighting if question.is_due(report) else 1.0 - sighting
