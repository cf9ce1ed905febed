"""What a campaign's page says, and in which order."""

import re
import shlex
import shutil

import pytest

from hdsim_evaluation.campaign.causes import to_explain
from hdsim_evaluation.executors.executor import Executor
from hdsim_evaluation.executors.local import LocalWorker
from hdsim_evaluation.report import replays
from hdsim_evaluation.report.outcome_counts import by_other_style, by_traffic, case_outcome
from hdsim_evaluation.report.page import headline, write_report
from hdsim_evaluation.report.ranking import closest_near_misses, discoveries, ranked_groups
from hdsim_evaluation.report.terminal import campaign_text
from hdsim_scenarios.report.gallery import episode_commands
from support import campaigns
from support.recorded import campaign_document, campaign_row


def hit(id, verdict, place, speed=5.0, kind="car", style="drunk", cause=None):
    more = {"closing_speed": speed, "other_kind": kind, "other_style": style, "cause": cause}
    return campaigns.failure(id, place=place, verdict=verdict) | more


def row(key, *failures, **fields):
    return campaigns.row(key, *failures) | {"near_misses": []} | fields


ROWS = [
    row("a", hit("hard", "unavoidable", "1", 20.0)),
    row("b", hit("soft", "avoidable", "2", 2.0), hit("walker", "avoidable", "3", 1.0, "pedestrian", "none")),
    row("c", hit("fast", "avoidable", "4", 9.0)),
    row("d", hit("excused", "unavoidable", "5", 30.0)),
    row("e", hit("rule", "at_fault", "5", 3.0), hit("explained", "at_fault", "5", 1.0, cause="Because.")),
    row("f", traffic="drunk", status="blocked"),
]


def test_failures_stored_without_their_harm_are_ranked_by_verdict_then_closing_speed():
    ranked = [[each.details["id"] for each in group.members] for group in ranked_groups(ROWS)]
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
    groups = ranked_groups(HARMFUL)
    ranked = [[each.details["id"] for each in group.members] for group in groups]
    assert ranked == [["oncoming", "nudge"], ["square"], ["milder", "excused"]]
    assert headline("basic", groups, HARMFUL) == "basic has 3 distinct failures to fix"
    assert (discoveries(HARMFUL, only_to_fix=True), discoveries(HARMFUL, only_to_fix=False)) == ([2, 3, 4], [1, 2, 3])


def test_a_cause_is_sought_for_the_failure_that_stands_for_its_kind():
    assert to_explain(HARMFUL, "distinct") == {"episodes/b": [1], "episodes/c": [0], "episodes/d": [0]}


def test_the_same_place_on_another_map_is_another_failure():
    assert len(ranked_groups([ROWS[0], ROWS[0] | {"map": "elsewhere"}])) == 2


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (ROWS, "basic has 4 distinct failures to fix"),
        (ROWS[:1], "basic had only unavoidable collisions"),
        ([row("a")], "basic had no collision"),
        ([row("a"), row("b", status="stack_error")], "basic broke down in 1 of 2 episodes"),
        ([row("a", status="simulator_error")], "No episode ran to its end"),
    ],
)
def test_the_headline_never_calls_a_broken_campaign_clean(rows, said):
    assert headline("basic", ranked_groups(rows), rows) == said


def test_the_terminal_says_where_a_failure_off_the_road_was():
    lost = hit("lost", "at_fault", None) | {"evidence": {"text": "It left the road."}}
    assert "lost  at_fault  cut_in off the road" in campaign_text(campaigns.document(row("a", lost), stack="basic"), [])


def test_a_failure_is_discovered_by_its_first_episode_of_that_verdict():
    assert discoveries(ROWS, only_to_fix=True) == [2, 2, 3, 5]


def test_episodes_count_once_by_traffic_and_collisions_once_by_style():
    assert list(by_traffic(ROWS).counts.values()) == [{"unavoidable": 2, "avoidable": 2, "at_fault": 1}, {"blocked": 1}]
    styles = {"drunk": {"unavoidable": 2, "avoidable": 2, "at_fault": 2}, "none": {"avoidable": 1}}
    assert by_other_style(ROWS).counts == styles


def test_a_case_that_missed_its_hazard_has_not_passed():
    rows = [row("a", encountered=True), row("b", encountered=False), ROWS[2], ROWS[5]]
    assert list(map(case_outcome, rows)) == ["passed", "not_encountered", "avoidable", "blocked"]


def test_near_misses_are_ranked_by_the_time_to_spare():
    figures = [(None, None, 0.1), (1.2, None, 2.0), (1.4, -0.3, 3.0)]
    misses = [dict(zip(("ttc", "pet", "clearance"), each, strict=True)) for each in figures]
    assert [each.details for each in closest_near_misses([row("a", near_misses=misses)], 9)] == misses[::-1]


def replays_in(folder):
    return re.findall(r'id="clip-failure-(\w+)"', (folder / "report.html").read_text(encoding="utf-8"))


def test_under_the_cap_every_distinct_failure_gets_a_replay_before_any_gets_two(crash, tmp_path, monkeypatch):
    monkeypatch.setattr(replays, "MAX_REPLAYS", 2)
    rows = [campaign_row(crash, tmp_path, key, {"type": kind}) for key, kind in zip("abc", "xxy", strict=True)]
    write_report(tmp_path, campaign_document(*rows))
    assert replays_in(tmp_path) == ["a0", "c0"]
    assert "replays of 2 of the 3 collisions" in (tmp_path / "report.html").read_text(encoding="utf-8")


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
