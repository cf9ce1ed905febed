import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from hdsim.errors import InputError
from hdsim_cli.main import app
from hdsim_drivers.styles.library import library_program, parse_style
from hdsim_drivers.styles.mix import parse_traffic
from hdsim_drivers.styles.population import TYPICAL_DRIVERS
from hdsim_evaluation.calibration import fit
from hdsim_evaluation.calibration.following import FollowingTest, replace_followers, run_following_tests
from hdsim_evaluation.calibration.measures import distances, goodness_of_fit
from hdsim_evaluation.calibration.pairs import Pair, read_pairs
from hdsim_validation.realism import api
from hdsim_validation.realism.recognition import f1_scores
from support.data import data_file

T = np.round(np.arange(301) * 0.1, 1)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Drunk: 0.080%", "drunk:0.08"),
        ("fatigued:3 hours", "fatigued:3h"),
        ("distracted:Texting + typical + aggressive", "aggressive+distracted:texting"),
        ("cautious+typical", "typical+cautious"),
    ],
)
def test_a_dose_has_one_name(text, name):
    assert parse_style(text) == parse_style(name) == name and parse_traffic(f"{text}=2").names == (name,)
    assert library_program(name).baseline == TYPICAL_DRIVERS.baseline()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("drunk:0.8", "0.8‰ is drunk:0.08"),
        ("fatigued:nan", "hours at the wheel"),
        ("distracted:textng", "Did you mean 'texting'"),
        ("aggressive:2", "take a dose"),
        ("drunk:0.05+drunk", "two traits"),
    ],
)
def test_a_bad_dose_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_traffic(text)


def test_doses_spread_the_lane_position_as_published():
    def spread(style):
        drives = run_following_tests([FollowingTest(1000.0, 25.0, np.full(1500, 37.0))] * 64, style, 90, seed=5)
        return np.mean([drive.offset[200:].std() for drive in drives])

    sober = spread("typical")
    assert 0.18 < sober < 0.22
    for style, published in (("drunk:0.05", 0.025), ("fatigued:3h", 0.043)):
        assert spread(style) - sober == pytest.approx(published, rel=0.25)


def test_everyday_drivers_keep_recorded_time_gaps_and_accelerations():
    pairs = [
        pair
        for period in ("0400", "0500", "0515")
        for pair in read_pairs(data_file(f"human/ngsim_i80_{period}pm.csv")).pairs
    ]
    found = goodness_of_fit(pairs, replace_followers(pairs, "everyday", 7))
    assert found["wasserstein"]["time_gap"] < 0.15 and found["wasserstein"]["accel"] < 0.05
    assert found["collisions"] == 0


def test_calibrate_finds_a_population_with_longer_gaps_and_a_mix_can_name_it(tmp_path, monkeypatch):
    leaders = [
        Pair(str(n), list(range(len(T))), T, T * 0 + 28, T * 0 + 12, 12 + 3 * np.sin(T / 3 + n)) for n in range(24)
    ]
    wary = TYPICAL_DRIVERS._replace(distance_bias=-0.3, distance_spread=0.05)
    recorded = replace_followers(leaders, "typical", 9, fit.overrides_for(wary))
    rows = (
        ",".join(map(str, (it.name, *row)))
        for it in recorded
        for row in zip(T, it.gap, it.v_follower, it.v_leader, strict=True)
    )
    (source := tmp_path / "ours.csv").write_text("pair,t,gap,v_follower,v_leader\n" + "\n".join(rows))
    monkeypatch.setattr(fit, "STEPS", 3)
    out = tmp_path / "ours.json"
    result = CliRunner().invoke(app, ["calibrate", str(source), "--out", str(out), "--json"])
    assert json.loads(result.stdout)["fit"]["wasserstein"]["time_gap"] < 0.2
    assert distances(recorded, replace_followers(leaders, "typical", 3, suited=False))["time_gap"] > 0.4
    follow = ["follow", str(source), "--traffic", str(out), "--out", str(tmp_path / "again.csv")]
    assert CliRunner().invoke(app, follow).exit_code == 0
    assert distances(recorded, read_pairs(tmp_path / "again.csv").pairs)["time_gap"] < 0.25
    again = CliRunner().invoke(app, ["calibrate", str(source), "--out", str(out)])
    assert again.exit_code == 2 and "--overwrite" in again.output


def test_long_pairs_are_cut_and_rows_without_a_follower_left_out():
    t = np.arange(4000) * 0.1
    whole = Pair("a", list(range(4000)), t, np.where(t < 360.0, 20.0, np.nan), t * 0 + 9, t * 0 + 9)
    assert [len(piece.t) for piece in fit.pieces([whole, replace(whole, gap=t * np.nan)], 0)] == [1800, 1800]


def test_f1_is_one_for_classes_apart_and_counts_each_confusion():
    known = np.repeat([[-5.0], [5.0]], 10, axis=0), np.repeat([1, 2], 10)
    unknown = np.array([[-5.0], [-5.0], [5.0], [-5.0], [0.0]]), np.array([1, 1, 2, 2, 0])
    assert f1_scores([known], [unknown], ("aggressive", "cautious")) == pytest.approx(
        {"aggressive": 0.8, "cautious": 2 / 3}
    )


def test_recordings_with_like_names_get_plots_of_their_own():
    assert api._stems(["ngsim", "day 1"]) == {"ngsim": "ngsim", "day 1": "day_1"}
    assert list(api._stems(["day 1", "Day-1"]).values()) == ["1-day_1", "2-Day_1"]


def test_the_realism_report_has_every_part_and_keeps_text_as_text(tmp_path, monkeypatch):
    rows = "".join(f"{pair},{t},20,10,{10 + np.sin(t):.2f}\n" for pair in range(2) for t in T[:60])
    (source := tmp_path / "<b>ours.csv").write_text("pair,t,gap,v_follower,v_leader\n" + rows)
    monkeypatch.setattr(api, "CENSUS_SECONDS", 5.0)
    monkeypatch.setattr(api, "QUICK_CENSUSES", 1)
    monkeypatch.setattr(api, "QUICK_RUNS", (1, 1))
    monkeypatch.setattr(api, "LIBSUMO", api.LIBSUMO._replace(modules=("no_such_module",)))
    document = api.run_realism([source], tmp_path / "out", quick=True, workers=1).document
    assert list(document["following"]["<b>ours"]["drivers"]) == ["two real halves", "everyday", "fitted IDM"]
    assert document["crash_types"]["km"] > 1.0 and np.mean(list(document["styles"]["f1"].values())) > 0.6
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<b>ours" not in page and "not comparable" in page and page.count("data:image/png") == 3
