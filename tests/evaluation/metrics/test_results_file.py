import json

import pytest

from hdsim.errors import InputError
from hdsim_cli.score import score
from hdsim_evaluation.metrics.results_file import score_results
from support.data import data_file

OUTSIDE = "Agent went outside its route lanes for about 40.0 meters (10.0% of the completed route)"
SLOW = "Average speed is 50.0% of the surrounding traffic's one"


def results(**changes):
    record = {
        "route_id": "[bold]Straße_0",
        "scores": {"score_route": 50.0, "score_penalty": 1.0, "score_composed": 99.0},
        "infractions": {"red_light": ["a", "b"], "outside_route_lanes": [OUTSIDE], "min_speed_infractions": [SLOW]},
        "meta": {"route_length": 800.0},
    }
    return json.dumps({"_checkpoint": {"records": [record | changes]}}, ensure_ascii=False)


@pytest.mark.parametrize(
    ("name", "rules", "count"),
    [("result_lb1_sample.json", "1.0", 60), ("result_bench2drive_23910.json", "bench2drive", 1)],
)
def test_reproduces_real_results(name, rules, count):
    path = data_file(f"leaderboard/{name}")
    records = json.loads(path.read_text())["_checkpoint"]["records"]
    routes = score_results(path, rules)["routes"]
    assert len(routes) == count
    for route, record in zip(routes, records, strict=True):
        # The share outside the lanes survives only in a message, rounded to two decimals.
        tolerance = 0.005 if record["infractions"]["outside_route_lanes"] else 1e-9
        assert route["route_id"] == record["route_id"]
        assert route["score"] == pytest.approx(record["scores"]["score_composed"], abs=tolerance)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_scores_come_from_the_events_and_not_from_the_stated_penalty(tmp_path, encoding):
    path = tmp_path / "results.json"
    path.write_text(results(), encoding=encoding)
    document = score_results(path, "2.0")
    assert document["routes"][0]["score"] == pytest.approx(50 * 0.7 * 0.7 * 0.9 * 0.85)
    assert document["infractions_per_km"]["red_light"] == pytest.approx(2 / 0.4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        (results()[:60], "not valid JSON.*line 1"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "has no _checkpoint"),
        ('{"_checkpoint": {"records": []}}', "no route to score"),
        (results(scores={"score_route": 120}), "records.0.scores.score_route is 120"),
        (results(scores={"score_route": float("nan")}), "score_route is nan"),
        (results(scores={"score_route": "half"}), "'half'. Input should be a valid number"),
        (results(infractions={"red_light": 2}), "red_light is 2. Input should be a valid list"),
        (results(infractions={"red_lights": ["a"]}), "Did you mean 'red_light'"),
        (results(infractions={"outside_route_lanes": ["a bit"]}), "'a bit' should give a percentage"),
    ],
    ids=range(11),
)
def test_bad_files_are_refused(tmp_path, text, message):
    path = tmp_path / "results.json"
    path.write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=f"results.json.*{message}"):
        score_results(path, "1.0")


def test_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"absent\.json"):
        score_results(tmp_path / "absent.json", "1.0")


def test_command_prints_json_or_a_table(tmp_path, capsys):
    path = tmp_path / "results.json"
    path.write_text(results(), encoding="utf-8")
    score(path, "1.0", as_json=True)
    assert json.loads(capsys.readouterr().out)["routes"][0]["score"] == pytest.approx(22.05)
    score(path, "1.0")
    table = capsys.readouterr().out
    assert "[bold]Straße_0" in table
    assert "22.05" in table
