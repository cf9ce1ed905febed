"""junit.xml: a suite for each traffic, and a case for each episode."""

import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hdsim.files import write_text
from hdsim_evaluation.campaign_file import STACK_FAULTS, Campaign, Row
from hdsim_evaluation.gate import ENDINGS, is_empty

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write_junit(path: Path, document: dict[str, Any]) -> None:
    """From the content of campaign.json. A test fails if it fails the gate, or `--fail-on any` if there is none."""
    campaign, gate = Campaign.model_validate(document), document.get("gate")
    failing = set(gate["failing"]) if gate else None
    root = Element("testsuites", name="hdsim")
    suites: dict[str, list[Element]] = {}
    for row in campaign.episodes:
        suite = f"hdsim.{row.traffic if campaign.mode == 'routes' else campaign.mode}"
        fails = bool(row.collisions or row.bad_ending) if failing is None else row.path in failing
        suites.setdefault(suite, []).append(_test_case(row, suite, fails))
    if is_empty(campaign):
        case = Element("testcase", classname="hdsim.campaign", name="some episode is scored", time="0")
        SubElement(case, "failure" if gate else "skipped", message="No episode could be scored.")
        suites["hdsim.campaign"] = [case]
    for name, cases in suites.items():
        SubElement(root, "testsuite", name=name).extend(cases)
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            element.set(count, str(len(element.findall(f".//{tag}"))))
        element.set("time", f"{sum(float(case.attrib['time']) for case in element.iter('testcase')):.1f}")
    indent(root)
    write_text(
        path, '<?xml version="1.0" encoding="UTF-8"?>\n' + _NOT_XML.sub("\ufffd", tostring(root, "unicode")) + "\n"
    )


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
