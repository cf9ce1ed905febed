"""Writes a campaign's junit.xml for CI: a suite for each traffic, and a test case for each episode."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hdsim.io.files import write_parts
from hdsim_evaluation.campaign_file import STACK_FAULTS, Campaign, Row, collisions
from hdsim_evaluation.compressed_list import CompressedList
from hdsim_evaluation.regression.problems import (
    about_evidence,
    bad_ending,
    compared_problems,
    describe_failure,
    problems,
    why_untested,
)
from hdsim_evaluation.report.regressions import group_of, regressions_of

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


class _Suite:
    """A test suite. It keeps its test cases as compressed text, since there may be very many."""

    def __init__(self) -> None:
        self.cases, self.tags, self.seconds = CompressedList[str](), Counter[str](), 0.0

    def add(self, case: Element) -> None:
        self.tags.update(element.tag for element in case.iter())
        self.seconds += float(case.attrib["time"])
        indent(case, level=2)
        self.cases.append(f"    {tostring(case, 'unicode')}\n")


def write_junit(path: Path, campaign: Campaign) -> None:
    """A test fails if it fails the gate, or `--fail-on any` if there is none. Regressions come first, by group."""
    gate, mode, suites = campaign["gate"], campaign["mode"], defaultdict[str, _Suite](_Suite)
    regressions = regressions_of(campaign)
    first = {f"hdsim.regressions.{group.name}": group.examples for group in regressions.groups} if regressions else {}
    moved = {example.row["path"]: name for name, examples in reversed(first.items()) for example in examples}
    suites.update({name: _Suite() for name in first if name in moved.values()})
    for row in campaign["episodes"]:
        suite = f"hdsim.{row['traffic'] if mode == 'routes' else mode}"
        against = gate["charges"].get(row["path"], []) if gate else [problem.text for problem in problems(row)]
        is_shared = {each["standing"] for _, each in compared_problems(row)} == {"shared"}
        suites[moved.get(row["path"], "hdsim.shared" if is_shared else suite)].add(_test_case(row, suite, against))
    if reasons := gate["campaign_reasons"] if gate else list(filter(None, [about_evidence(campaign["episodes"])])):
        case = Element("testcase", classname="hdsim.campaign", name="the campaign as a whole", time="0")
        SubElement(case, "failure" if gate else "skipped", message=" ".join(reasons))
        suites["hdsim.campaign"].add(case)
    write_parts(path, (_NOT_XML.sub("\ufffd", part) for part in _text(suites)))


def _text(suites: dict[str, _Suite]) -> Iterator[str]:
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites {_attributes("hdsim", suites.values())}>\n'
    for name, suite in suites.items():
        yield f"  <testsuite {_attributes(name, [suite])}>\n"
        yield from suite.cases
        yield "  </testsuite>\n"
    yield "</testsuites>\n"


def _attributes(name: str, suites: Collection[_Suite]) -> str:
    counts = {count: str(sum(suite.tags[tag] for suite in suites)) for count, tag in _COUNTED.items()}
    element = Element("x", {"name": name, **counts, "time": f"{sum(suite.seconds for suite in suites):.1f}"})
    return tostring(element, "unicode").removeprefix("<x ").removesuffix(" />")


def _test_case(row: Row, suite: str, against: list[str]) -> Element:
    """An episode's test case. Its name is the same in every run, so that CI can follow it. Its time is simulated."""
    name = row.get("case") or "{map}, route {route}, seed {seed} [{key}]".format(**row)
    case = Element("testcase", classname=suite, name=name, time=f"{row['simulated_s']:.1f}")
    message, details = " ".join(against), _details(row, against)
    if row["status"] in STACK_FAULTS:
        SubElement(case, "error", type=row["status"], message=message).text = details
    elif against:
        kinds = (each.kind.replace("collision", "collided") for each in problems(row) if each.text in against)
        SubElement(case, "failure", type=bad_ending(row) or next(kinds, "measure"), message=message).text = details
    elif why := why_untested(row):
        SubElement(case, "skipped", message=f"Nothing was tested: {why}.")
    if not against:
        SubElement(case, "system-out").text = details
    return case


def _details(row: Row, against: list[str]) -> str:
    score = "" if row["driving_score"] is None else f" Driving score {row['driving_score']:.1f}."
    held_up = ", held up by other traffic" if row["blocked_by"] == "traffic" else ""
    lines = [f"Status: {row['status']}{held_up}.{score} The episode is in {row['path']}."]
    for failure in collisions(row):
        lines.append(f"Failure {failure['id']}: {describe_failure(failure)}. {failure['cause'] or ''}".strip())
    lines += [each.text for each in problems(row) if not each.failure and each.text not in against]
    for problem, comparison in compared_problems(row):
        why = f" ({comparison['note']})" * bool(comparison["note"])
        lines.append(f"Against the other stack, {group_of(problem)} is: {comparison['standing']}{why}.")
    return "\n".join([*lines, row["error"]] if row["error"] else lines)
