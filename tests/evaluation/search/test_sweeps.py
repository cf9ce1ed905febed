"""A sweep from end to end: its outcomes, the reference driver's, its table, and resuming it."""

import shutil

import pytest

from hdsim_evaluation import classify, stress
from hdsim_evaluation.verdicts.careful_and_competent import reference_outcome
from hdsim_scenarios.loaders import load_scenario
from support.scenarios import saved

# The ego starts at 20 m/s, with a standing car some way ahead.
STANDING = """
map: highway
duration: 6
place: {kind: road, open_road: 300}
ego: {speed: 20, hold_speed: true}
actors: {car: {speed: 0, ahead: [4, 64]}}
"""
AHEAD = "actors.car.ahead"


@pytest.fixture(scope="module")
def standing(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("sweep"), STANDING, "standing.yaml")


def test_the_reference_driver_needs_the_room_that_its_reaction_and_its_brakes_take(standing):
    # 1.15 s of reaction and half of the 0.6 s of jerk at 20 m/s, then 7.59 m/s², between boxes of about 4.6 m.
    needed = 20 * (1.15 + 0.3) + 20**2 / (2 * 7.59) + 4.6

    def outcome(ahead, **flags):
        scenario = load_scenario(standing)
        return reference_outcome(scenario, scenario.settings({"param": {AHEAD: ahead}, **flags}), None)

    assert outcome(needed + 3) == outcome(needed + 3, stack="careful") == {"collides": False, "relative_speed": None}
    assert outcome(needed - 8)["relative_speed"] == pytest.approx((2 * 7.59 * 8) ** 0.5, abs=2.0)
    assert outcome(20)["relative_speed"] == pytest.approx(20, abs=0.3)
    assert outcome(needed + 3, sensor_range=30)["collides"]


def test_a_boundary_search_finds_the_edge_and_resumes_to_the_same_end(standing, tmp_path):
    flags = {"search": "boundary", "budget": 12, "explain": "none", "out": tmp_path}
    whole = stress(standing, workers=1, **flags)
    [overlapping] = [row for row in whole.episodes if row["error"]]
    assert overlapping["values"] == {AHEAD: 4} and "would overlap the stack" in whole.document["notes"][0]
    rows, failed = (
        [row for row in whole.episodes if row is not overlapping],
        [row["values"][AHEAD] for row in whole.episodes if row["failures"]],
    )
    passed = [row["values"][AHEAD] for row in rows if not row["failures"]]
    assert 0 < min(passed) - max(failed) < 3
    assert classify(tmp_path, [{AHEAD: max(failed) - 1}, {AHEAD: min(passed) + 1}]) == [True, False]
    assert any(row["reference"]["collides"] and not row["failures"] for row in rows)
    assert rows[0]["case"] == f"standing, {AHEAD}={rows[0]['values'][AHEAD]:g}"
    line = next(line for line in str(whole).splitlines() if line.startswith("standing"))
    assert line.split()[2:6] == ["12", str(len(passed)), str(len(failed)), "1"]
    (tmp_path / "campaign.json").unlink()
    for row in rows[5::2]:
        shutil.rmtree(tmp_path / row["path"])
    assert stress(standing, workers=2, **flags).document == whole.document
