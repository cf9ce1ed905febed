"""junit.xml: a suite for each traffic, and a case for each episode."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from hdsim.files import write_text
from hdsim_evaluation.campaign.outcomes import Outcome

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write_junit(path: Path, outcomes: Sequence[Outcome]) -> None:
    root = Element("testsuites", name="hdsim")
    suites: dict[str, Element] = {}
    for outcome in outcomes:
        traffic = outcome.job.settings.traffic
        if traffic not in suites:
            suites[traffic] = SubElement(root, "testsuite", name=traffic)
        suites[traffic].append(_case(outcome))
    for element in (root, *suites.values()):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            element.set(count, str(len(element.findall(f".//{tag}"))))
    indent(root)
    write_text(path, _NOT_XML.sub("\ufffd", tostring(root, encoding="utf-8", xml_declaration=True).decode()) + "\n")


def _case(outcome: Outcome) -> Element:
    job, status = outcome.job, outcome.summary["status"]
    name = f"route {job.route.id}, repeat {job.repeat}"
    case = Element(
        "testcase", classname=job.settings.traffic, name=name, time=f"{outcome.summary.get('wall_s', 0):.2f}"
    )
    if status == "simulator_error":
        SubElement(case, "skipped", message="The simulator failed, which is not the stack's fault.")
        SubElement(case, "system-err").text = outcome.summary["error"]
    elif status in ("stack_error", "stack_timeout"):
        SubElement(case, "error", type=status, message=status.replace("_", " ")).text = outcome.summary["error"]
    elif outcome.failures or status != "completed":
        crashes = [f"{event['type']} at {event['place']}, {event['t']:.1f} s" for event in outcome.failures.values()]
        kind = "collided" if crashes else status
        failure = SubElement(case, "failure", type=kind, message="; ".join(crashes) or status)
        failure.text = f"Driving score {outcome.score:.1f}. The episode is in {job.path}."
    return case
