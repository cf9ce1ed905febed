"""A short form of `hdsim study carla-server`: CARLA's Traffic Manager drives, and the client's own map judges."""

import pytest

from hdsim_validation.studies.interfaces.carla_scripts import run_script, why_unavailable


def test_autopilots_keep_their_lanes_and_stop_at_red():
    if reason := why_unavailable(isolated=True):
        pytest.skip(reason)
    drive = {"vehicles": 20, "seed": 0, "seconds": 25.0}
    usual, blind = run_script(
        "autopilot",
        ["--map", "town"],
        drive | {"ignore_lights": False},
        drive | {"ignore_lights": True, "seconds": 15.0},
    )
    assert usual["km"] > 1.0 and usual["red_stops"] >= 3 and usual["lit_entries"] >= 3, usual
    assert usual["off_lane"] == usual["wrong_way"] == usual["red_entries"] == 0 and usual["offset_p99"] < 0.8, usual
    assert blind["red_entries"] > 0, blind
