import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from hdsim import InputError
from hdsim_cli.main import app
from hdsim_evaluation.regression.compare import GROUPS, compare
from support.campaigns import failure, row, saved, summary, violation

CRASH = failure(t=10.0)  # with actor 3, at x = 100


def record(folder, key, seconds, speed=10.0, stop_at=1e9, other=(104.0, 0.0, 0.0)):
    """The stack drives east from the origin, and actor 3 stands."""
    t = np.arange(round(seconds * 10) + 1) / 10
    x, still = np.minimum(speed * t, stop_at), np.zeros_like(t)
    own = {"id": still, "x": x, "y": still, "z": still, "speed": np.gradient(x, t)}
    its = {"id": still + 3, "speed": still} | {axis: still + at for axis, at in zip("xyz", other, strict=True)}
    columns = {name: np.concatenate([own[name], its[name]]) for name in own} | {"t": np.tile(t, 2)}
    (folder / "episodes" / key).mkdir(parents=True)
    (folder / "episodes" / key / "episode.json").write_text(json.dumps(summary()))
    table = pa.table(columns | {"id": columns["id"].astype(np.int32)})
    pq.write_table(table, folder / "episodes" / key / "trajectories.parquet")


def groups(result):
    return {name: [entry["id"] for entry in result[name]] for name in GROUPS if result[name]}


@pytest.fixture
def before(tmp_path):
    record(tmp_path / "a", "k", 10.0)
    return saved(tmp_path / "a", row("k", CRASH), row("clean"))


@pytest.mark.parametrize(
    ("now", "driving", "note"),
    [
        (row("k"), {}, None),
        (row("k", status="timeout", blocked_by="traffic"), {"stop_at": 95.0}, None),
        (row("k", status="timeout", blocked_by="stack"), {"stop_at": 85.0}, "before it was through (stalled"),
        (row("k", status="timeout"), {"speed": 4.5}, "before it was through"),
        (row("k", status="timeout"), {"speed": 2.0}, "before it was through"),
        (row("k", status="deviated", simulated_s=4.0), {}, "before it was through (deviated, 4.0 s)"),
        (row("k"), {"stop_at": 60.0}, "never came near that place"),
        (row("k"), {"other": (104.0, 45.0, 0.0)}, "actor 3 was not near"),
        (row("k"), {"other": (0.0, 4.0, 0.0)}, "actor 3 was not near"),
        (row("k"), {"other": (104.0, 0.0, 7.0)}, "actor 3 was not near"),
        (row("k"), None, "one is missing"),
        (row("k", status="stack_error"), {}, "stack error"),
        (row("k", status="simulator_error"), {}, "simulator error"),
        (row("other"), {}, "no such episode"),
    ],
)
def test_only_a_hazard_that_was_met_is_fixed(tmp_path, before, now, driving, note):
    if driving is not None:
        record(tmp_path / "b", "k", now["simulated_s"], **driving)
    result = compare(before, saved(tmp_path / "b", now, row("clean")))
    assert groups(result) == {"not_encountered" if note else "fixed": ["f0"]}
    assert not note or note in result["not_encountered"][0]["note"]


def test_a_stack_that_stopped_short_and_is_moving_off_again_has_fixed_it(tmp_path, before):
    record(tmp_path / "b", "k", 20.0, stop_at=np.maximum(95.0, np.arange(201) / 10 + 76.0))
    assert groups(compare(before, saved(tmp_path / "b", row("k", status="timeout")))) == {"fixed": ["f0"]}


def test_broke_and_still_failing(tmp_path, before):
    again = failure(verdict="avoidable", t=10.3)
    after = saved(tmp_path / "b", row("k", again), row("clean", failure("f1")), row("more", failure("f2")))
    result = compare(before, after)
    assert groups(result) == {"broke": ["f1"], "still_failing": ["f0"], "only_in_b": ["f2"]}
    assert result["still_failing"][0]["note"] == "was at_fault, is avoidable"
    assert result["warnings"] == ["1 of the 3 episodes of B have no pair."]
    assert groups(compare(before, before)) == {"still_failing": ["f0"]}


def test_an_earlier_crash_with_the_same_id_is_another_crash(tmp_path, before):
    after = saved(tmp_path / "b", row("k", failure(type="oncoming", place="1", other=9, t=2.0)))
    assert groups(compare(before, after)) == {"broke": ["f0"], "not_encountered": ["f0"]}


def test_a_crash_keeps_its_identity_when_the_one_before_it_is_fixed(tmp_path):
    second = {"type": "oncoming", "place": "1", "other": 9, "t": 18.0}
    for name, failures in (("a", [CRASH, failure("f1", **second)]), ("b", [failure("f0", **second)])):
        record(saved(tmp_path / name, row("k", *failures, status="completed")), "k", 20.0)
    assert groups(compare(tmp_path / "a", tmp_path / "b")) == {"fixed": ["f0"], "still_failing": ["f1"]}


def test_the_score_is_paired(tmp_path):
    scores = np.linspace(10.0, 80.0, 400)
    a = saved(tmp_path / "a", *(row(str(n), driving_score=score) for n, score in enumerate(scores)))
    rows = [row(str(n), driving_score=score + 5.0) for n, score in enumerate(scores)]
    b = saved(tmp_path / "b", row("0", status="simulator_error"), *rows[:0:-1])
    change = compare(a, b)["score"]["change"]
    assert (change["mean"], change["n"]) == (pytest.approx(5.0), 399)
    assert 4.0 < change["low"] < 5.0 < change["high"] < 6.0
    other_rules = compare(a, saved(tmp_path / "c", *rows, rules="2.0", stack="mine"))
    assert other_rules["score"] is None
    assert other_rules["warnings"][0] == "Besides the stack, --rules is '1.0' in A and '2.0' in B."


def test_a_campaign_against_its_cases(tmp_path):
    a = saved(tmp_path / "a", *(row(f"k{n}", failure(f"f{n}")) for n in range(4)), mode="search")
    cases = [
        row("c0", status="timeout", case_failure="f0", encountered=True),
        row("c1", failure("g1", other=1), case_failure="f1", encountered=True),
        row("c2", case_failure="f2", encountered=False),
        row("c3", failure("g3"), case_failure="elsewhere", encountered=True),
    ]
    b = saved(tmp_path / "b", *cases, mode="cases")
    result = compare(a, b)
    expected = {"fixed": ["f0"], "still_failing": ["f1"], "not_encountered": ["f2", "f3"], "only_in_b": ["g3"]}
    assert (groups(result), result["episodes"]["paired"], result["score"]) == (expected, 3, None)
    with pytest.raises(InputError, match="came from first"):
        compare(b, a)
    with pytest.raises(InputError, match="None of the cases"):
        compare(a, saved(tmp_path / "c", cases[3], mode="cases"))


def test_the_command(tmp_path, before):
    after = saved(tmp_path / "b", row("k", status="stack_timeout"), row("clean", failure("f1")))
    arguments = ["compare", str(before), str(after / "campaign.json")]
    shown = CliRunner().invoke(app, arguments)
    assert shown.exit_code == 0
    assert "Collisions: 1 broke, 0 fixed, 0 still failing, 1 not encountered." in shown.stdout
    assert "episodes/k  collided -> stack_timeout" in shown.stdout
    assert json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)["broke"][0]["id"] == "f1"

    refused = CliRunner().invoke(app, ["compare", str(before), str(saved(tmp_path / "c", row("x"), seed=4))])
    assert refused.exit_code == 2
    assert "--seed is None in A and 4 in B" in refused.stderr


@pytest.mark.parametrize("kind", ["stall", "off_road", "wrong_way", "needless_braking"])
def test_a_case_is_not_fixed_by_stalling_or_leaving_the_road(tmp_path, kind):
    a = saved(tmp_path / "a", row("k", failure(), encountered=True, violations=[]), mode="cases")
    b = saved(tmp_path / "b", row("k", encountered=True, violations=[violation(kind)]), mode="cases")
    assert groups(compare(a, b)) == {"not_encountered": ["f0"]}


def test_violations_that_came_and_went(tmp_path):
    red, stall = violation("red_light"), violation("stall")
    a = saved(tmp_path / "a", *(row(key, violations=[red]) for key in "xyz"))
    later = row("x", violations=[]), row("y", violations=[red]), row("z", status="blocked", violations=[stall])
    b = saved(tmp_path / "b", *later)
    found = {name: [each["path"][-1] for each in entries] for name, entries in compare(a, b)["violations"].items()}
    assert found == {"gone": ["x"], "still": ["y"], "came": ["z"], "worse": [], "not_reached": ["z"]}
    assert (
        "Violations and stalls: 1 new in B, 0 worse in B, 1 gone"
        in CliRunner().invoke(app, ["compare", str(a), str(b)]).stdout
    )


def test_nothing_is_fixed_by_hardly_moving(tmp_path, before):
    now = row("k", encountered=True, progress={"distance_m": 0.4, "reference_m": 33.0, "ratio": 0.012})
    assert groups(compare(before, saved(tmp_path / "b", now))) == {"not_encountered": ["f0"]}


def test_what_got_worse_is_said(tmp_path):
    def campaign(name, metres, to_fix):
        crash = failure(verdict="unavoidable") | {"to_fix": to_fix}
        return saved(
            tmp_path / name, row("k", crash, violations=[violation("off_road") | {"size": {"distance": metres}}])
        )

    a, b = campaign("a", 5.0, False), campaign("b", 80.0, True)
    printed = CliRunner().invoke(app, ["compare", str(a), str(b)]).output
    assert "1 worse in B" in printed and "was not to fix, is to fix" in printed
    assert [name for name, found in compare(b, a)["violations"].items() if found] == ["still"]


def test_the_paired_collision_counts_are_tested_and_sorted_by_group(tmp_path):
    def campaign(name, crashing, **flags):
        rows = (row(str(n), *[failure(f"f{n}") | {"group": "short_range"}] * (n in crashing)) for n in range(21))
        return saved(tmp_path / name, *rows, row("x", status="stack_error" if name == "b" else None), **flags)

    a, b = campaign("a", {0, 1}), campaign("b", set(range(1, 9)))
    result = compare(a, b)
    tested = result["collisions"]
    assert [tested[name] for name in ("pairs", "both", "only_a", "only_b", "fair_sample")] == [21, 1, 1, 7, True]
    assert tested["p_value"] == pytest.approx(2 * 9 / 256) and "chance could explain" in tested["text"]
    assert [(each["group"], each["broke"], each["still_failing"]) for each in result["groups"]] == [
        ("short_range", 7, 1)
    ]
    searched = compare(campaign("c", set(), search="evolve"), b)["collisions"]
    assert "B collides more often" in searched["text"] and "no fair sample" in searched["text"]
