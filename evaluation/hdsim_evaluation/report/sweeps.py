"""A campaign's sweeps, for its report: a table with a line for each test, and the points that the page plots."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hdsim.io.plain_text import one_line, shortened
from hdsim_evaluation.campaign_file import Campaign, Parameter, Row, Sweep, collisions
from hdsim_evaluation.regression.problems import problems
from hdsim_evaluation.report.incidents import worst_collision
from hdsim_evaluation.report.outcomes import case_outcome
from hdsim_evaluation.search.grid import counted_or_estimated
from hdsim_evaluation.search.parameters import shown
from hdsim_evaluation.text_table import render_grid
from hdsim_evaluation.verdicts.rules import KMH

LISTED = 25  # tests in the terminal; the report has all
LONGEST_NAME = 60
BINS = 6  # of a parameter's values, in judging how much it matters
NO_DATA = "-"
GRADES = ("at_fault", "avoidable", "mitigable", "unavoidable")


class Point(NamedTuple):
    """One episode of a sweep. Speeds are relative ones at the impact, in km/h."""

    values: list[float | str]  # by parameter
    outcome: str
    fails: bool
    speed: float | None
    grade: str | None  # of its worst collision
    reference_collides: bool | None
    reference_speed: float | None
    anchor: str | None


@dataclass(frozen=True)
class SweptTest:
    sweep: Sweep
    points: list[Point]

    @property
    def failed(self) -> int:
        return sum(point.fails for point in self.points)


def swept_tests(campaign: Campaign, anchors: dict[str, str] | None = None) -> list[SweptTest]:
    """`anchors` are those of whole drives' replays, by path."""
    tests = {sweep["scenario"]: SweptTest(sweep, []) for sweep in campaign.get("sweeps", ())}
    for row in campaign["episodes"] if tests else ():
        if test := tests.get(row.get("scenario", "")):
            test.points.append(_point(row, test.sweep["parameters"], (anchors or {}).get(row["path"])))
    return list(tests.values())


def _point(row: Row, parameters: Sequence[Parameter], anchor: str | None) -> Point:
    given = [row.get("values", {}).get(each["name"], "") for each in parameters]
    values = [shown(value) if "choices" in each else value for each, value in zip(parameters, given, strict=True)]
    worst, reference = worst_collision(row) if collisions(row) else None, row.get("reference")
    return Point(
        values,
        case_outcome(row),
        bool(problems(row)),
        _kmh(max((each.get("relative_speed") or 0.0 for each in collisions(row)), default=None)),
        worst.grade if worst else None,
        reference["collides"] if reference else None,
        _kmh(reference["relative_speed"]) if reference else None,
        worst.anchor if worst else anchor,
    )


def _kmh(speed: float | None) -> float | None:
    return None if speed is None else round(speed * KMH, 1)


def _valid(sweeps: Sequence[Sweep]) -> str:
    if not all("combinations" in sweep for sweep in sweeps):
        return NO_DATA
    counts = ((each["checked"] - each["refused"], each["checked"], each["combinations"]) for each in sweeps)
    return counted_or_estimated(counts).replace("about ", "~")


def _figures(tests: Sequence[SweptTest]) -> dict[str, str]:
    points = [point for test in tests for point in test.points]
    speeds = [point.speed for point in points if point.speed is not None]
    grades, passed = Counter(point.grade for point in points), sum(point.outcome == "passed" for point in points)
    failed, references = sum(test.failed for test in tests), Counter(point.reference_collides for point in points)
    return {
        "Valid\ncombinations": _valid([test.sweep for test in tests]),
        "Episodes": f"{len(points):,}",
        "Passed": f"{passed:,}",
        "Collided": f"{len(speeds):,}",
        "Failed\notherwise": f"{failed - len(speeds):,}",
        "Tested\nnothing": f"{len(points) - passed - failed:,}",
        "Impact, km/h\nmedian / most": f"{statistics.median(speeds):.0f} / {max(speeds):.0f}" if speeds else NO_DATA,
        **{grade.replace("_", " ").capitalize(): f"{grades[grade]:,}" for grade in GRADES},
        "Reference\ncollides": f"{references[True]:,}" if references[True] or references[False] else NO_DATA,
    }


def figures_table(tests: Sequence[SweptTest]) -> list[list[str]]:
    """Headings, a line for each test, and one for all if there are several. Rare columns go if they hold only 0."""
    lines = [{"Test": test.sweep["scenario"], **_figures([test])} for test in tests]
    total = {"Test": "All", **_figures(tests)}
    kept = [name for name in total if total[name] != "0" or name in ("Passed", "Collided", "Reference\ncollides")]
    return [kept, *([line[name] for name in kept] for line in lines + [total] * (len(tests) > 1))]


def sweeps_text(campaign: Campaign) -> Iterator[str]:
    """The table for the terminal. Of many tests, it has only those that failed most."""
    if not (tests := swept_tests(campaign)):
        return
    headings, *lines = figures_table(tests)
    worst = sorted(sorted(range(len(tests)), key=lambda number: -tests[number].failed)[:LISTED])
    worst = [number for number in worst if tests[number].failed or len(tests) <= LISTED]
    chosen = [*(lines[number] for number in worst), *lines[len(tests) :]]
    yield render_grid([headings, *([shortened(one_line(name), LONGEST_NAME), *cells] for name, *cells in chosen)])
    if len(tests) > LISTED:
        failing = sum(test.failed > 0 for test in tests)
        yield f"{failing:,} of the {len(tests):,} tests had a failure. The report has a line for each test."
    for test in (test for test in tests if test.sweep["method"] == "boundary" and test.points):
        if len(tests) <= LISTED and test.failed in (0, len(test.points)):
            yield f"No edge was found in {test.sweep['scenario']}: {'every' if test.failed else 'no'} episode failed."


def _telling_first(test: SweptTest) -> list[int]:
    """The parameters' numbers, by how much of the variance of the outcome each explains, and then by its values."""
    fails = np.array([point.fails + (point.speed or 0.0) / 100.0 for point in test.points])

    def weight(number: int) -> tuple[float, int]:
        distinct, ranks = np.unique([point.values[number] for point in test.points], return_inverse=True)
        bins = ranks * min(BINS, len(distinct)) // max(len(distinct), 1)
        explained = sum(np.sum(bins == each) * (fails[bins == each].mean() - fails.mean()) ** 2 for each in set(bins))
        return round(float(explained), 6), len(distinct)

    return sorted(range(len(test.sweep["parameters"])), key=weight, reverse=True)


def _first_axes(test: SweptTest) -> list[int]:
    """The two that matter most, but not two of one value set, which would leave all but a diagonal blank."""
    if len(order := _telling_first(test)) < 2:
        return order

    def is_tied(other: int) -> bool:
        pairs = {(point.values[order[0]], point.values[other]) for point in test.points}
        return len(pairs) == max(len(set(column)) for column in zip(*pairs, strict=True)) if pairs else False

    return [order[0], min(order[1:], key=is_tied)]


def plot_data(tests: Sequence[SweptTest]) -> list[dict[str, Any]]:
    """What sweeps.js reads."""
    return [{**test.sweep, "axes": _first_axes(test), "points": test.points} for test in tests]
