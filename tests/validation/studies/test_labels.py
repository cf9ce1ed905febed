"""The study that compares result with labels."""

import json

import pytest

from hdsim.errors import InputError
from hdsim_validation.studies.failures.labels import agreement, mistake_in

CRASHES = {
    "01": {"type": "cut_in", "verdict": "avoidable", "cause": "left_its_lane"},
    "02": {"type": "lead_stopped", "verdict": "at_fault", "cause": "none"},
}


def labelled(tmp_path, labels):
    (path := tmp_path / "labels.json").write_text(json.dumps(labels))
    return agreement(path, CRASHES)


def test_each_finding_is_compared_by_itself(tmp_path):
    targets, table = labelled(tmp_path, CRASHES | {"02": CRASHES["02"] | {"verdict": "avoidable", "note": "unsure"}})
    assert [target.passed for target in targets] == [True, False, True]
    assert table[1:] == [["02", "verdict", "at_fault", "avoidable"]]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"01": CRASHES["01"]}, "no label for 02.png"),
        (CRASHES | {"01": CRASHES["01"] | {"cause": "bad luck"}}, "cause"),
    ],
)
def test_labels_that_are_missing_or_unknown_are_refused(labels, message, tmp_path):
    with pytest.raises(InputError, match=message):
        labelled(tmp_path, labels)


@pytest.mark.parametrize(
    ("verdict", "cause", "mistake"),
    [
        ("avoidable", "Car 1 overlooked the light ahead and ran the red light; without that ...", "ran_its_line"),
        ("at_fault", "The stack's own mistake: it ran the red light. No other driver's misperception ...", "none"),
        (
            "at_fault",
            "Both erred. The stack did not give way to car 1. Car 1 strayed 1.0 m to the left.",
            "left_its_lane",
        ),
        ("unavoidable", "Car 1 looked away for 2.0 s and braked too late for the stack.", "did_not_brake"),
        ("avoidable", "Car 1 braked too late for car 2 and hit it.", "none"),
    ],
)
def test_the_mistake_is_the_other_partys(verdict, cause, mistake):
    assert mistake_in({"verdict": verdict}, cause) == mistake
