"""The words of a scenario's `pass`, and `--require`."""

import math
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from hdsim import InputError
from hdsim.metrics.conditions import JUDGED_MEASURES, MEASURES, Condition, parse_condition
from hdsim_cli.main import app
from hdsim_evaluation.regression.gate import apply_gate, check_gate, episode_measures, parse_requirements
from support.campaigns import document, failure, row

ALL = [*MEASURES, *JUDGED_MEASURES]
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
CONDITIONS = st.builds(
    Condition,
    st.sampled_from(ALL),
    st.sampled_from(["<", "<=", "=", "==", ">=", ">"]),
    NUMBERS,
    st.sampled_from([None, "mean", "total"]),
)
PIECES = st.sampled_from(
    [*ALL[:3], "mean", "<", "=", "≥", " ", "\n", "-", ".", "1", "٣", "9" * 400, "nan", "e", "\x1b"]
)
quickly = settings(max_examples=200, deadline=None, derandomize=True)


@quickly
@given(CONDITIONS, st.sampled_from([" ", "  ", "\t"]), st.sampled_from([str.lower, str.upper]))
def test_a_condition_is_read_as_it_is_written(condition, space, case):
    assert parse_condition(case(space + str(condition).replace(" ", space)), in_a_campaign=True) == condition


@quickly
@given(st.one_of(st.text(), st.lists(PIECES).map("".join)))
def test_any_text_is_read_or_refused_in_a_short_plain_line(text):
    try:
        [condition] = parse_requirements(text)
    except InputError as error:
        assert str(error).isprintable() and len(str(error)) < 600
    else:
        assert condition.measure in ALL and math.isfinite(condition.limit)
    with suppress(ValueError):
        assert parse_condition(text).measure in MEASURES


@quickly
@given(CONDITIONS, st.floats(-1e-3, 1e-3))
def test_the_value_that_is_shown_decides_as_the_true_one_does(condition, off):
    condition = condition._replace(measure="score", limit=condition.limit % 100)
    value = condition.limit + off
    assert condition.holds(float(condition.shown(value))) == condition.holds(value)


@pytest.mark.parametrize("text", ["score >= 90", "mean clearance > 1"])
def test_a_scenario_is_told_what_only_a_campaign_knows(text):
    with pytest.raises(ValueError, match="goes in --require"):
        parse_condition(text)


def test_every_measure_has_a_value():
    assert episode_measures(row("a")).keys() == set(ALL)


ROWS = [
    row("good"),
    row("hit", failure(verdict="unavoidable") | {"delta_v": 3.0}, driving_score=40.0),
    row("fair", driving_score=80.0, progress={"distance_m": 50.0, "reference_m": 100.0, "ratio": 0.5}),
    row("our_bug", status="simulator_error"),
]


@pytest.mark.parametrize(
    ("required", "failing", "reason"),
    [
        ("score >= 40", [], None),
        ("score >= 90", ["hit", "fair"], "score >= 90 failed in 2 of 3 episodes: at worst it was 40."),
        ("mean score >= 70", [], None),
        ("mean driving_score >= 75", [], "mean score >= 75 failed: it was 73.3."),
        ("total collisions <= 1", [], None),
        ("to_fix == 0", [], None),
        ("delta_v < 2", ["hit"], "at worst it was 3 m/s."),
        ("progress > 0.1", [], "progress was not measured in 2 of 3 episodes."),
    ],
)
def test_a_requirement_is_of_each_episode_unless_it_says_otherwise(required, failing, reason):
    gate = apply_gate(document(*ROWS), *check_gate(None, None, require=required))
    assert (gate["passed"], gate["failing"]) == (reason is None, [f"episodes/{key}" for key in failing])
    assert reason is None or gate["reasons"][0].endswith(reason)


@pytest.mark.parametrize(
    ("text", "message"),
    [("scor >= 90", "Did you mean 'score'"), ("score", "should be a measure"), ("", "should be a measure")],
)
def test_a_bad_requirement_is_refused_before_any_work(tmp_path, text, message):
    result = CliRunner().invoke(app, ["stress", "--require", "ttc > 1", "--require", text, "--out", f"{tmp_path}/out"])
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr
    with pytest.raises(InputError, match="should be text"):
        parse_requirements([90])
