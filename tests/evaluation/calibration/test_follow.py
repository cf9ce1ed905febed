from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from hdsim_cli.main import app
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.perception.program import Program
from hdsim_evaluation.calibration.following import Overrides, replace_followers
from hdsim_evaluation.calibration.measures import (
    accelerations,
    goodness_of_fit,
    jerks,
    reaction_times,
    time_gaps,
    wave_growths,
)
from hdsim_evaluation.calibration.pairs import Pair, read_pairs
from hdsim_validation.realism.baselines import Idm, fit_idm, idm_followers

T = np.round(np.arange(601) * 0.1, 1)


def pair(v_leader, gap=25.0, speed=12.0, t=T):
    gaps, speeds, leader = (np.broadcast_to(values, t.shape).astype(float) for values in (gap, speed, v_leader))
    return Pair("a", list(range(len(t))), t, gaps, speeds, leader)


WAVY = pair(12.0 + 4.0 * np.sin(T / 4.0))


def followed(*pairs, seed=0):
    return replace_followers(pairs, "everyday", seed)


def test_an_exact_driver_settles_at_the_controllers_gap():
    overrides = Overrides(Constants(time_gap=1.5, standstill_gap=3.0), {"normal": Program()})
    (result,) = replace_followers([pair(12.0, gap=40.0)], "normal", 0, overrides)
    assert result.gap[-1] == pytest.approx(3.0 + 1.5 * 12.0, abs=0.2)
    assert result.v_follower[-1] == pytest.approx(12.0, abs=0.02)


def test_the_gap_is_what_the_two_speeds_make_it():
    (result,) = followed(WAVY)
    closing = result.v_leader - result.v_follower
    assert (result.gap[0], result.v_follower[0]) == pytest.approx((25.0, 12.0))
    assert np.diff(result.gap) == pytest.approx(0.05 * (closing[1:] + closing[:-1]), abs=2e-3)


def test_only_the_followers_first_row_is_used():
    blanked = replace(WAVY, gap=np.where(T > 0, np.nan, 25.0), v_follower=np.where(T > 0, np.nan, 12.0))
    assert np.array_equal(followed(WAVY)[0].gap, followed(blanked)[0].gap)


def test_the_leaders_future_is_not_known():
    stopping = replace(WAVY, v_leader=np.where(T > 30.0, np.maximum(WAVY.v_leader - 4 * (T - 30), 0), WAVY.v_leader))
    usual, other = followed(WAVY)[0].v_follower, followed(stopping)[0].v_follower
    assert usual[:302] == pytest.approx(other[:302], abs=1e-9)
    assert other[-1] == 0.0 < usual[-1]


def test_a_pair_depends_on_the_seed_and_not_on_its_neighbours():
    alone = followed(WAVY)[0].gap
    assert followed(WAVY, pair(0.0, speed=0.0, t=T[:50]), pair(30.0))[0].gap == pytest.approx(alone, abs=1e-6)
    assert np.abs(followed(WAVY, seed=1)[0].gap - alone).max() > 0.1


def test_other_rates_and_starting_times_give_the_same_drive():
    sparse = followed(pair(10.0, t=T[::5] + 1000.0))[0]
    assert sparse.gap == pytest.approx(followed(pair(10.0))[0].gap[::5])


def test_a_crash_shows_as_no_gap_and_the_follower_stays_behind():
    (result,) = followed(pair(np.where(T < 10.0, 0.0, 10.0), gap=5.0, speed=20.0))
    assert -2.0 < result.gap.min() <= 0.0
    assert result.gap[-1] > 5.0 and result.v_follower[-1] == pytest.approx(10.0, abs=1.0)


def test_the_measures_have_known_values():
    speeding_up = pair(0.0, gap=2.0 * (0.5 * T), speed=0.5 * T)
    assert time_gaps(speeding_up) == pytest.approx(np.full(500, 2.0))
    assert accelerations(speeding_up) == pytest.approx(np.full(591, 0.5))
    assert jerks(pair(0.0, speed=0.01 * T**2)) == pytest.approx(np.full(581, 0.02))
    figures = goodness_of_fit([pair(10.0, 20.0, 10.0)], [pair(10.0, 23.0, 10.0), pair(10.0, 15.0, 10.0)])
    assert (figures["wasserstein"]["time_gap"], figures["gap_rmse"]) == pytest.approx((0.4, 4.0))
    later_and_deeper = pair(WAVY.v_leader, speed=12.0 + 5.0 * np.sin((T - 1.3) / 4.0))
    assert reaction_times(later_and_deeper) == pytest.approx([1.3])
    assert wave_growths(later_and_deeper) == pytest.approx([1.0, 1.0], abs=0.01)


def test_the_first_row_picks_a_driver_who_keeps_such_a_gap():
    near, far = (replace_followers([pair(12.0, gap=gap)], "typical", 0)[0].gap[300:].mean() for gap in (10.0, 40.0))
    assert near < 17.0 and far > 27.0
    near, far = (
        replace_followers([pair(12.0, gap=gap)], "typical", 0, suited=False)[0].gap[-1] for gap in (10.0, 40.0)
    )
    assert near == pytest.approx(far, abs=0.5)


def test_the_idm_settles_at_its_known_gap_and_a_fit_finds_it_again():
    idm = Idm(time_gap=1.0)
    assert idm_followers([pair(15.0)], idm)[0].gap[-1] == pytest.approx(17.0 / np.sqrt(1.0 - 0.5**4), abs=0.05)
    recorded = idm_followers([pair(WAVY.v_leader[:200], t=T[:200])], idm)
    assert goodness_of_fit(recorded, idm_followers(recorded, fit_idm(recorded)))["gap_rmse"] < 0.2


def test_the_command_writes_the_same_rows_and_keeps_existing_files(tmp_path):
    source, out = tmp_path / "pairs.csv", tmp_path / "sim.csv"
    source.write_text("pair,t,gap,v_follower,v_leader\n" + "".join(f"7,{t},5,10,10\n" for t in T[:100]))
    command = ["follow", str(source), "--seed", "3", "--out", str(out)]
    assert CliRunner().invoke(app, command).exit_code == 0
    (result,) = read_pairs(out).pairs
    assert result.name == "7" and np.array_equal(result.t, T[:100]) and (result.v_leader == 10).all()
    assert result.gap[0] == 5.0 and result.gap[-1] > 7.0
    for flags, message in (([], "already exists"), (["--traffic", "drnk"], "'drunk'"), (["--seed", "-1"], "-1")):
        refused = CliRunner().invoke(app, command + flags)
        assert refused.exit_code == 2 and message in refused.output
    assert CliRunner().invoke(app, [*command, "--overwrite"]).exit_code == 0
