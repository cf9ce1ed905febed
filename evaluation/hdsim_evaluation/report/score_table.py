"""The table of scores by traffic, as text cells that the terminal and the page share."""

from collections.abc import Sequence

from hdsim_evaluation.campaign.summary import TrafficSummary
from hdsim_evaluation.metrics.statistics import Estimate
from hdsim_evaluation.text_table import render_grid

NO_DATA = "-"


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
