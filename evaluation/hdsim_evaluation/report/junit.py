"""junit.xml: a suite for each traffic, and a case for each episode."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hdsim.files import write_parts
from hdsim_evaluation.campaign.document import STACK_FAULTS, Row
from hdsim_evaluation.campaign.packed import Packed
from hdsim_evaluation.regression.gate import ENDINGS, is_empty, rows_of

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


class _Suite:
    """It keeps its cases as packed text, since there may be very many."""

    def __init__(self) -> None:
        self.cases, self.tags, self.seconds = Packed[str](), Counter[str](), 0.0

    def add(self, case: Element) -> None:
        self.tags.update(element.tag for element in case.iter())
        self.seconds += float(case.attrib["time"])
        indent(case, level=2)
        self.cases.append(f"    {tostring(case, 'unicode')}\n")


def write_junit(path: Path, document: dict[str, Any]) -> None:
    """From the content of campaign.json. A test fails if it fails the gate, or `--fail-on any` if there is none."""
    gate, mode, suites = document.get("gate"), document["mode"], defaultdict[str, _Suite](_Suite)
    failing = set(gate["failing"]) if gate else None
    for row in rows_of(document):
        suite = f"hdsim.{row.traffic if mode == 'routes' else mode}"
        fails = bool(row.collisions or row.bad_ending) if failing is None else row.path in failing
        suites[suite].add(_test_case(row, suite, fails))
    if is_empty(rows_of(document)):
        case = Element("testcase", classname="hdsim.campaign", name="some episode is scored", time="0")
        SubElement(case, "failure" if gate else "skipped", message="No episode could be scored.")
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


def _test_case(row: Row, suite: str, fails: bool) -> Element:
    """Its name is the same in every run, so that CI can follow it. Its time is simulated time."""
    name = row.case or f"{row.map}, route {row.route}, seed {row.seed} [{row.key}]"
    case = Element("testcase", classname=suite, name=name, time=f"{row.simulated_s:.1f}")
    findings = [str(failure) for failure in row.collisions]
    findings += [f"the stack {ENDINGS[row.bad_ending]}"] if row.bad_ending else []
    findings += row.unmet
    message, details = "; ".join(findings), _details(row)
    if row.status == "simulator_error":
        SubElement(case, "skipped", message="The simulator failed, which is not the stack's fault.")
    elif row.status in STACK_FAULTS:
        SubElement(case, "error", type=row.status, message=message).text = details
    elif fails:
        SubElement(case, "failure", type=row.bad_ending or "collided", message=message).text = details
    elif row.encountered is False and not row.collisions:
        SubElement(case, "skipped", message="The stack did not meet this case's hazard.")
    if not fails:
        SubElement(case, "system-out").text = details
    return case


def _details(row: Row) -> str:
    score = "" if row.driving_score is None else f" Driving score {row.driving_score:.1f}."
    held_up = ", held up by other traffic" if row.blocked_by == "traffic" else ""
    lines = [f"Status: {row.status}{held_up}.{score} The episode is in {row.path}."]
    lines += [f"Failure {failure.id}: {failure}. {failure.cause or ''}".strip() for failure in row.collisions]
    return "\n".join([*lines, row.error] if row.error else lines)
