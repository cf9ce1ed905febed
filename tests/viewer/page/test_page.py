"""What a campaign's page says, and in which order."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from hdsim_evaluation.campaign.running import to_explain
from hdsim_evaluation.campaign_file import read_campaign
from hdsim_evaluation.executors.executor import Executor
from hdsim_evaluation.executors.local import LocalWorker
from hdsim_evaluation.regression.gate import apply_gate, check_gate
from hdsim_evaluation.report import replays
from hdsim_evaluation.report.groups import extent, summarise_group
from hdsim_evaluation.report.incidents import closest_near_misses, discoveries, failure_groups
from hdsim_evaluation.report.outcomes import (
    by_other_style,
    by_traffic,
    case_outcome,
    discomforts,
    failing_anchors,
    poor_drives,
)
from hdsim_evaluation.report.page import write_report
from hdsim_evaluation.report.text import campaign_text, headline
from hdsim_viewer.page.gallery import episode_commands
from support import campaigns
from support.episodes import write_page_of
from support.recorded import campaign_document, campaign_row


def hit(id, verdict, place, speed=5.0, kind="car", style="drunk", cause=None):
    more = {"closing_speed": speed, "other_kind": kind, "other_style": style, "cause": cause}
    return campaigns.failure(id, place=place, verdict=verdict) | more | {"group": f"group_{place}"}


def row(key, *failures, **fields):
    return campaigns.row(key, *failures) | fields


def broke(*kinds):
    return [{"kind": kind, "t": 4.0, "x": 0.0, "y": 0.0, "place": "1", "text": f"It did {kind}."} for kind in kinds]


ROWS = [
    row("a", hit("hard", "unavoidable", "1", 20.0)),
    row("b", hit("soft", "avoidable", "2", 2.0), hit("walker", "avoidable", "3", 1.0, "pedestrian", "none")),
    row("c", hit("fast", "avoidable", "4", 9.0)),
    row("d", hit("excused", "unavoidable", "5", 30.0)),
    row("e", hit("rule", "at_fault", "5", 3.0), hit("explained", "at_fault", "5", 1.0, cause="Because.")),
    row("f", traffic="drunk", status="blocked"),
]


def test_failures_stored_without_their_harm_are_ranked_by_verdict_then_closing_speed():
    ranked = [[each.details["id"] for each in group] for group in failure_groups(ROWS)]
    assert ranked == [["explained", "rule", "excused"], ["walker"], ["fast"], ["soft"], ["hard"]]


def harmful(id, verdict, place, harm, closing, to_fix=True):
    return hit(id, verdict, place, closing) | {"harm": harm, "relative_speed": 10.0, "to_fix": to_fix}


HARMFUL = [
    row("a", harmful("excused", "unavoidable", "1", 0.9, 30.0, to_fix=False)),
    row("b", harmful("nudge", "avoidable", "2", 0.01, 4.0), harmful("oncoming", "avoidable", "2", 0.4, 0.8)),
    row("c", harmful("square", "avoidable", "3", 0.1, 9.0)),
    row("d", harmful("milder", "unavoidable", "1", 0.5, 20.0)),
]


def test_failures_are_ranked_by_whether_they_are_to_fix_and_by_harm_whatever_their_closing_speed():
    groups = failure_groups(HARMFUL)
    ranked = [[each.details["id"] for each in group] for group in groups]
    assert ranked == [["oncoming", "nudge"], ["square"], ["milder", "excused"]]
    assert headline("basic", groups, HARMFUL) == "basic has 3 groups of failures to fix"
    assert (discoveries(HARMFUL, only_to_fix=True), discoveries(HARMFUL, only_to_fix=False)) == ([2, 3, 4], [1, 2, 3])


def test_a_cause_is_sought_for_the_failure_that_stands_for_its_kind():
    assert to_explain(HARMFUL, "distinct") == {"episodes/b": [1], "episodes/c": [0], "episodes/d": [0]}


def test_a_group_spans_places_and_maps_and_says_what_its_failures_share():
    def blind(id, place, harm, outcome, **more):
        experiments = [{"change": "the other is a car", "outcome": outcome}, {"change": "x is y", "outcome": "same"}]
        about = {"group": "misses_pedestrians", "mechanism": {"text": "", "experiments": experiments}}
        return harmful(id, "avoidable", place, harm, 5.0) | about | {"other_kind": "pedestrian"} | more

    rows = [
        row("a", blind("crowded", "1", 0.4, "milder"), styles={"drunk": 4}),
        row("b", blind("alone", "1", 0.1, "avoided"), map="elsewhere", styles={}),
        row("c", blind("third", "1", 0.2, "same", type="obstacle"), styles={"drunk": 1}),
    ]
    (group,) = map(summarise_group, failure_groups(rows))
    assert extent(group) == "3 collisions at 2 places, worst harm 40%"
    assert (group["worst"], group["simplest"]) == ("crowded", "alone")
    assert group["in_common"][:3] == [
        "The crash goes away or is much milder if the other is a car (2 of 3 tried).",
        "The crash stays if x is y (3 of 3 tried).",
        "The other is always a pedestrian.",
    ]


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (ROWS, "basic has 4 groups of failures to fix"),
        (ROWS[:1], "basic had only unavoidable collisions"),
        ([row("a")], "basic had no collision"),
        ([row("a"), row("b", status="stack_error")], "basic broke down in 1 of 2 episodes"),
        ([row("a", status="simulator_error")], "No episode ran to its end"),
        ([row("a", violations=broke("stall", "stall")), row("b")], "basic stalled in 1 of 2 episodes"),
        ([row("a", infractions={"red_light": 1})], "basic ran a red light in 1 of 1 episode"),  # as 0.1 stored it
        ([ROWS[0] | {"violations": broke("off_road")}], "basic drove off the road in 1 of 1 episode"),
        (
            [
                ROWS[2],
                row("a", violations=broke("speeding", "stall", "wrong_way")),
                row("b", violations=broke("stall")),
            ],
            "basic has 1 group of failures to fix, stalled in 2 of 3 episodes, kept speeding in 1, "
            "and had other violations",
        ),
        (
            [row("a", conditions=[{"text": "ttc > 1", "passed": False}])],
            "basic failed a condition of its scenario in 1 of 1 episode",
        ),
        ([row("a", encountered=False)], "Too little was tested to judge basic"),
    ],
)
def test_the_headline_never_calls_a_broken_campaign_clean(rows, said):
    assert headline("basic", failure_groups(rows), rows) == said


def gate_of(rows, fail_on, *require):
    return apply_gate(campaigns.document(*rows), *check_gate(fail_on, None, require=list(require)))


def test_the_headline_owns_up_to_a_failed_gate():
    rows = [row("a", driving_score=80.0)]
    assert headline("basic", [], rows, gate_of(rows, None, "score >= 90")).endswith("no collision, but failed the gate")
    assert headline("basic", [], rows, gate_of(rows, None, "score >= 70")).endswith("no collision")


@pytest.mark.parametrize(
    ("fail_on", "failing"),
    [
        ("at_fault", set()),
        ("preventable", {"nudge", "oncoming", "square", "milder"}),
        ("any", {"nudge", "oncoming", "square", "milder", "excused"}),
    ],
)
def test_the_page_marks_just_what_the_gate_fails_on(fail_on, failing):
    rows = [*HARMFUL, row("e", violations=broke("red_light")), row("f", driving_score=60.0), row("g")]
    gate = gate_of(rows, fail_on)
    assert failing_anchors(rows, gate) == {"violation-4-0", *(f"failure-{id}" for id in failing)}
    drives, count = poor_drives(rows, gate, 10)
    assert {drive.episode["path"] for drive in drives if drive.fails_gate} == set(gate["failing"])
    assert ({drive.episode["key"] for drive in drives if drive.wants_replay}, count) == ({"e", "f"}, len(drives))


def test_a_low_score_is_explained_and_the_lowest_come_first():
    rows = [
        row("a", status="timeout", driving_score=70.0),
        row("b", status="blocked", blocked_by="traffic", driving_score=40.0),
        row("c", encountered=False),
    ]
    drives, count = poor_drives(rows, None, 2)
    said = [remark.text.split()[:3] for drive in drives for remark in drive.remarks]
    assert (said, count) == ([["Other", "traffic", "held"], ["Time", "ran", "out"]], 3)


def test_discomfort_is_counted_with_its_worst_episode():
    rides = [{"exceeded": ["jerk"] * (jerk > 9), "jerk": jerk} for jerk in (10.0, 2.0, 30.0)]
    rows = [row(key, comfort=ride) for key, ride in zip("abc", rides, strict=True)]
    assert discomforts([*rows, row("d")]) == [("jerk", "8.37 m/s³", 2, "30.00 m/s³", "episodes/c")]


def test_the_terminal_says_where_a_failure_off_the_road_was():
    lost = hit("lost", "at_fault", None) | {"evidence": {"text": "It left the road.", "hazard_t": None}}
    assert "lost  at_fault  cut_in off the road" in campaign_text(campaigns.document(row("a", lost), stack="basic"))


def test_a_failure_is_discovered_by_its_first_episode_of_that_verdict():
    assert discoveries(ROWS, only_to_fix=True) == [2, 2, 3, 5]


def test_episodes_count_once_by_traffic_and_collisions_once_by_style():
    assert list(by_traffic(ROWS)[0].values()) == [{"unavoidable": 2, "avoidable": 2, "at_fault": 1}, {"blocked": 1}]
    styles = {"drunk": {"unavoidable": 2, "avoidable": 2, "at_fault": 2}, "none": {"avoidable": 1}}
    assert by_other_style(ROWS)[0] == styles


def test_a_case_that_missed_its_hazard_has_not_passed():
    rows = [row("a", encountered=True), row("b", encountered=False), ROWS[2], ROWS[5]]
    assert list(map(case_outcome, rows)) == ["passed", "not_encountered", "avoidable", "blocked"]


def test_near_misses_are_ranked_by_the_time_to_spare():
    figures = [(None, None, 0.1), (1.2, None, 2.0), (1.4, -0.3, 3.0)]
    met = {"t": 1.0, "x": 0.0, "y": 0.0, "place": "1", "other": 1}
    misses = [met | dict(zip(("ttc", "pet", "clearance"), each, strict=True)) for each in figures]
    assert [each.details for each in closest_near_misses([row("a", near_misses=misses)], 9)] == misses[::-1]


def replays_in(folder):
    return re.findall(r'id="clip-failure-(\w+)"', (folder / "report.html").read_text(encoding="utf-8"))


def test_under_the_cap_every_group_gets_a_replay_before_any_gets_two(crash, tmp_path, monkeypatch):
    monkeypatch.setattr(replays, "MAX_REPLAYS", 2)
    rows = [campaign_row(crash, tmp_path, key, {"group": kind}) for key, kind in zip("abc", "xxy", strict=True)]
    write_report(tmp_path, campaign_document(*rows))
    assert replays_in(tmp_path) == ["a0", "c0"]
    assert "replays of 2 of the 3 collisions" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_page_keeps_within_its_size_and_says_what_it_left_out(stall, tmp_path, monkeypatch):
    scores = {"a": 50.0, "b": 20.0, "c": 70.0}
    document = campaign_document(*(campaign_row(stall, tmp_path, key, driving_score=scores[key]) for key in scores))

    def page():
        write_report(tmp_path, document)
        text = (tmp_path / "report.html").read_text(encoding="utf-8")
        return text, dict(re.findall(r'id="clip-([\w-]+)" data-map="0">([^<]+)', text))

    clips = page()[1]
    assert list(clips) == ["episode-1", "episode-0", "episode-2"]
    monkeypatch.setattr(replays, "MAX_BYTES", sum(map(len, clips.values())) - 1)
    text, clips = page()
    assert list(clips) == ["episode-1", "episode-0"] and "replays of 2 of the 3 whole drives" in text


@pytest.mark.parametrize(("name", "count"), [("campaign", 0), ("search", 0), ("cases_campaign", 1)])
def test_a_campaign_of_the_first_release_shows_its_verdicts_and_closing_speeds(name, count, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "formats" / "format_1" / name, tmp_path / name)
    document = read_campaign(folder)
    write_report(folder, document)
    text = (folder / "report.html").read_text(encoding="utf-8")
    entries = {each["anchor"]: each for each in json.loads(re.search(r'id="entries">(.*?)</script>', text)[1])}
    failures = [failure for episode in document["episodes"] for failure in episode["failures"]]
    assert (len(failures), replays_in(folder)) == (count, [failure["id"] for failure in failures])
    for failure in failures:
        entry = entries[f"failure-{failure['id']}"]
        assert entry["tone"] == failure["verdict"]
        assert dict(entry["facts"])["Closing speed"] == f"{failure['closing_speed'] * 3.6:.0f} km/h"


def test_an_episode_that_was_not_recorded_is_listed_without_a_replay(stall, tmp_path):
    found = campaign_row(stall, tmp_path, "a", driving_score=50.0)
    summary = json.loads((path := tmp_path / found["path"] / "episode.json").read_text())
    summary["settings"]["record"] = False
    path.write_text(json.dumps(summary))
    write_report(tmp_path, campaign_document(found))
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert 'href="#episode-0"' in text and 'id="clip-' not in text and "--no-record left 1 of the episodes" in text


def test_an_episodes_headline_names_its_violations_and_a_failed_condition(stall, tmp_path):
    count = len(stall.summary["review"]["violations"])
    stored = shutil.copytree(Path(__file__).parents[2] / "formats" / "format_1" / "episode", tmp_path / "stored")
    for folder, said in ((stall.folder, f"of its own and {count} violation"), (stored, "own, and failed a condition")):
        write_page_of(folder, tmp_path / "report.html")
        assert said in re.search(r"<h1>(.*?)</h1>", (tmp_path / "report.html").read_text(encoding="utf-8"), re.S)[1]


def test_a_damaged_episode_costs_only_its_replay(crash, tmp_path):
    rows = [campaign_row(crash, tmp_path, key, {}) for key in "abc"]
    shutil.rmtree(tmp_path / rows[0]["path"])
    (tmp_path / rows[1]["path"] / "trajectories.parquet").write_text("damaged")
    write_report(tmp_path, campaign_document(*rows))
    assert replays_in(tmp_path) == ["c0"]
    assert "The files of 2 of the episodes could not be read" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_workers_cut_the_same_replays_and_name_the_same_damage(crash, tmp_path):
    document = campaign_document(*(campaign_row(crash, tmp_path, key, {}) for key in "abc"))
    (tmp_path / document["episodes"][1]["path"] / "trajectories.parquet").write_text("damaged")
    write_report(tmp_path, document)
    alone, answers = (tmp_path / "report.html").read_bytes(), []

    class Watched(LocalWorker):
        def call(self, *args):
            answers.append(super().call(*args))
            return answers[-1]

    with Executor(Watched, 1) as executor:
        write_report(tmp_path, document, executor)
    assert [len(clips or ()) for clips in answers] == [1, 0, 1]
    assert (tmp_path / "report.html").read_bytes() == alone


def test_a_folder_stays_one_argument_of_a_command(tmp_path):
    odd = type(tmp_path)("-it's $(odd)")
    assert [shlex.split(line)[2] for line in episode_commands(odd, 1234.56).values()] == ["./-it's $(odd)"] * 2
    assert "--at 1234.56 " in episode_commands(odd, 1234.56)["Save an animation"]
