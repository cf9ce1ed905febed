import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim import InputError
from hdsim_evaluation.campaign_file import campaign_json, read_campaign
from hdsim_evaluation.mechanisms.groups import group_by_type
from hdsim_evaluation.regression.gate import apply_gate, check_gate
from hdsim_evaluation.report.junit import write_junit
from support.campaigns import document, failure, row, saved, violation

ROWS = [
    row("clean"),
    row("at_fault", failure()),
    row("avoidable", failure("f1", place="8", verdict="avoidable")),
    row("unavoidable", failure("f2", place="9", verdict="unavoidable")),
    row("queue", status="blocked", blocked_by="traffic"),
    row("stalled", status="blocked", blocked_by="stack"),
    row("cut_short", status="timeout"),
    row("lost", status="deviated"),
    row("raised", status="stack_error", error="Traceback"),
    row("hung", status="stack_timeout"),
    row("our_bug", failure("f3"), status="simulator_error"),
]
FAILING = {
    "any": ["at_fault", "avoidable", "unavoidable", "stalled", "lost", "raised", "hung"],
    "at_fault": ["at_fault", "stalled", "lost", "raised", "hung"],
    "preventable": ["at_fault", "avoidable", "stalled", "lost", "raised", "hung"],
    "new": ["raised", "hung"],  # against itself
}


def failing(gate):
    return [path.removeprefix("episodes/") for path in gate["failing"]]


def junit(tmp_path, campaign):
    write_junit(tmp_path / "junit.xml", campaign)
    return ElementTree.parse(tmp_path / "junit.xml").getroot()


@pytest.mark.parametrize("fail_on", FAILING)
def test_what_each_gate_fails_and_that_junit_agrees(tmp_path, fail_on):
    baseline = saved(tmp_path / "base", *ROWS) if fail_on == "new" else None
    check_gate(fail_on, baseline)
    gate = apply_gate(document(*ROWS), fail_on, baseline)
    assert (gate["fail_on"], gate["passed"], failing(gate)) == (fail_on, False, FAILING[fail_on])
    assert "The stack gave no answer in time in 1 episode." in gate["reasons"]

    root = junit(tmp_path, document(*ROWS) | {"gate": gate})
    red = [case for case in root.iter("testcase") if {"failure", "error"} & {child.tag for child in case}]
    assert [case.get("name") for case in red] == [f"town, route {key}, seed 1 [{key}]" for key in FAILING[fail_on]]
    counts = [root[0].get(name) for name in ("tests", "failures", "errors", "skipped")]
    assert counts == ["11", str(len(red) - 2), "2", "1"]


def test_without_a_gate_junit_shows_what_any_would(tmp_path):
    assert apply_gate(document(*ROWS), None, None) is None
    assert junit(tmp_path, document(*ROWS)).get("failures") == "5"


def test_a_campaign_with_nothing_of_the_stacks_passes():
    rows = [each for each in ROWS if each["key"] not in FAILING["any"]]
    gate = apply_gate(document(*rows), *check_gate("ANY", None))
    assert gate.items() >= {"fail_on": "any", "passed": True, "reasons": [], "failing": []}.items()


@pytest.mark.parametrize("rows", [[], [row("a", status="simulator_error")]])
def test_an_empty_campaign_fails(tmp_path, rows):
    gate = apply_gate(document(*rows), *check_gate("at-fault", None))
    assert (gate["passed"], gate["failing"]) == (False, [])
    assert junit(tmp_path, document(*rows) | {"gate": gate}).get("failures") == "1"


@pytest.mark.parametrize(
    ("now", "is_new"),
    [
        (row("a", failure(verdict="avoidable", t=5.4)), False),
        (row("a", failure(verdict="unavoidable")), False),
        (row("a", failure(verdict="avoidable", type="lead_braking", place="8", t=6.0)), False),
        (row("a", failure(verdict="at_fault")), True),
        (row("a", failure(verdict="avoidable", type="oncoming", place="2", other=9)), True),  # the same id
        (row("a", failure(verdict="avoidable"), failure("f9", verdict="avoidable", other=5, t=9.0)), True),
        (row("a", status="blocked", blocked_by="stack"), True),
        (row("b", failure("f5", verdict="avoidable")), True),
        (row("unpaired", failure("f6", verdict="avoidable", other=8)), False),
        (row("unpaired", failure("f6", verdict="avoidable"), map="grid"), True),
        (row("unpaired", failure("f6", verdict="avoidable", place="8")), True),
        (row("case", failure("f7", verdict="avoidable", place="8"), case_failure="f0"), False),
    ],
)
def test_what_is_new(tmp_path, now, is_new):
    baseline = saved(tmp_path, row("a", failure(verdict="avoidable")), row("b"))
    assert apply_gate(document(now), "new", baseline)["passed"] is not is_new


def test_bad_flags_and_baselines_are_refused(tmp_path):
    good = saved(tmp_path / "good", row("a"))
    for arguments, message in [
        (("fault", None), "Did you mean 'at_fault'"),
        (("new", None), "needs --baseline"),
        (("any", good), "only by --fail-on new"),
        ((None, good), "only by --fail-on new"),
        (("new", tmp_path / "absent"), "no such file"),
        (("new", tmp_path), "not a finished campaign"),
        (("new", saved(tmp_path / "empty")), "no episode that could be scored"),
        (("new", good / "campaign.json", good), "its own baseline"),
    ]:
        with pytest.raises(InputError, match=message):
            check_gate(*arguments)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('{"format": 1}', "no 'episodes'"),
        (json.dumps(document() | {"format": 2}), "format 2"),
        (json.dumps(document(row("a", status="fine"))), "episodes.0.status is 'fine'"),
        (json.dumps(document(row("a", driving_score=float("nan")))), "NaN is not a finite number"),
        (json.dumps(document({name: value for name, value in row("a").items() if name != "key"})), "no episodes.0.key"),
    ],
    ids=range(7),
)
def test_a_damaged_campaign_names_the_place(tmp_path, text, message):
    (tmp_path / "campaign.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_campaign(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_as_a_shell_saves_it(tmp_path, encoding):
    (tmp_path / "base.json").write_text(json.dumps(document(*ROWS), indent=1), encoding, newline="\r\n")
    assert read_campaign(tmp_path / "base.json") == read_campaign(saved(tmp_path, *ROWS))


@pytest.mark.parametrize("name", ["campaign", "search", "cases_campaign"])
def test_a_campaign_of_the_first_release_is_read_whole(name):
    path = Path(__file__).parents[2] / "formats" / "format_1" / name / "campaign.json"
    stored = json.loads(path.read_text())
    for each in (each for episode in stored["episodes"] for each in episode["failures"]):
        each["to_fix"] = each["verdict"] != "unavoidable"
        each["group"] = group_by_type(each)
    for summary in stored["traffics"]:
        summary |= {"violations": None, "comfortable_percent": None}
    assert json.loads("".join(campaign_json(read_campaign(path)))) == stored


def test_a_row_that_could_not_be_read_is_not_written():
    with pytest.raises(ValueError, match=r"episodes\.0\.status"):
        list(campaign_json(document(row("a"), row("b", status="fine"))))


def test_a_case_that_was_not_encountered_is_skipped(tmp_path):
    case = junit(tmp_path, document(row("a", case="a.json", encountered=False), mode="cases"))[0][0]
    assert (case.get("classname"), case.get("name"), case[0].tag) == ("hdsim.cases", "a.json", "skipped")


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.text(st.sampled_from("<>&\"']\x00\x1b\n\ufffe\udc80é😀")))
def test_junit_holds_any_text(tmp_path_factory, text):
    campaign = document(row("a", status="stack_error", error=f"<{text}]]>", traffic=text))
    found = junit(tmp_path_factory.getbasetemp(), campaign).find(".//error").text
    assert found.endswith("<" + text.translate(dict.fromkeys([0, 0x1B, 0xFFFE, 0xDC80], "\ufffd")) + "]]>")


RED = violation("red_light")


def speeding(over, seconds=10.0):
    return violation("speeding") | {"size": {"speed": over, "duration": seconds}}


@pytest.mark.parametrize(
    ("then", "now", "is_new"),
    [
        (row("a", violations=[RED]), row("a", violations=[RED | {"t": 9.0}]), False),
        (row("a", violations=[RED]), row("a", violations=[RED, RED]), True),
        (row("a", violations=[RED]), row("a", violations=[violation("red_light", place="8", x=500.0)]), True),
        (row("a", violations=[RED]), row("a", violations=[violation("stall")]), True),
        (row("a", violations=[RED]), row("unpaired", violations=[RED]), False),
        (row("a", violations=[]), row("unpaired", violations=[RED]), True),
        (row("a", infractions={"red_light": 1}), row("a", violations=[RED]), False),  # as 0.1 stored it
        (row("a", infractions={"red_light": 1}), row("a", violations=[RED, RED]), True),
        (row("a", status="blocked", blocked_by="stack"), row("a", violations=[violation("stall")]), False),
        (row("a"), row("a", violations=[violation("off_road")]), True),
        (row("a", violations=[speeding(3.4)]), row("a", violations=[speeding(4.5, 14.0)]), False),
        (row("a", violations=[speeding(3.4)]), row("a", violations=[speeding(14.0)]), True),
        (row("a", violations=[speeding(3.4)]), row("a", violations=[speeding(3.4, 50.0)]), True),
        (row("a", violations=[speeding(3.4)]), row("unpaired", violations=[speeding(14.0)]), True),
        (row("a", violations=[speeding(3), speeding(9)]), row("a", violations=[speeding(9), speeding(3)]), False),
        (row("a", violations=[violation("speeding")]), row("a", violations=[speeding(14.0)]), False),
        (row("a", failure(verdict="unavoidable")), row("a", failure(verdict="unavoidable") | {"to_fix": True}), True),
        (row("a"), row("a", driving_score=3.5), True),
        (row("a"), row("a", driving_score=90.0), False),
        (row("a"), row("a", status="blocked", blocked_by="traffic"), False),
        (row("a", driving_score=12.0), row("a", driving_score=3.0), True),
    ],
)
def test_which_violations_and_scores_are_new(tmp_path, then, now, is_new):
    assert apply_gate(document(now), "new", saved(tmp_path, then))["passed"] is not is_new


def test_a_fall_in_score_is_named_and_needs_scores_that_compare(tmp_path):
    now = document(row("a", driving_score=3.5))
    [reason] = apply_gate(now, "new", saved(tmp_path / "same", row("a")))["reasons"]
    assert reason.endswith("from 100.0 in the baseline to 3.5.")
    assert apply_gate(now, "new", saved(tmp_path / "other", row("a"), rules="2.1"))["passed"]


def test_a_crash_that_could_have_been_much_milder_is_preventable():
    campaign = document(row("a", failure(verdict="unavoidable") | {"to_fix": True}))
    assert [apply_gate(campaign, gate)["passed"] for gate in ("at_fault", "preventable")] == [True, False]


@pytest.mark.parametrize(
    ("untested", "most"),
    [
        ({"status": "simulator_error"}, 2),
        ({"encountered": False}, 4),
        ({"status": "timeout", "progress": {"distance_m": 0.0, "reference_m": 0.1, "ratio": 1.0}}, 4),
        ({"encountered": True, "progress": {"distance_m": 0.4, "reference_m": 33.0, "ratio": 0.012}}, 4),
    ],
)
@pytest.mark.parametrize("fail_on", ["any", "at_fault", "preventable"])
def test_a_campaign_that_tested_too_little_fails(tmp_path, untested, most, fail_on):
    def campaign(count):
        rows = document(*(row(str(n), **(untested if n < count else {})) for n in range(8)))
        return rows | {"gate": apply_gate(rows, fail_on)}

    assert campaign(most)["gate"]["passed"]
    assert campaign(most + 1)["gate"]["reasons"][0].startswith(f"Too little was tested: {most + 1} of 8 episodes")
    assert [junit(tmp_path, campaign(count)).get("failures") for count in (most, most + 1)] == ["0", "1"]
