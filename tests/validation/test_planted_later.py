"""Each later bug is a fault: in some situation its planner collides with it, and does not without it."""

from pathlib import Path

import pytest

from hdsim_sim.episode import simulate
from hdsim_validation.planted.faulty import SETS, faulty_settings, sound_settings
from support.scenarios import saved, take

HIGHWAY = "map: highway, place: {open_road: 150}"
STREET = "place: {open_road: 100}"
LEAD = HIGHWAY + ", actors: {a: {kind: %s, pace: 1, headway: %s, do: [{when: {time: 2}, brake: %s}]}}"
WITNESSES = {
    "narrow_view": """place: {kind: junction, turn: left},
        actors: {a: {from: side, path: crosses, pace: 1, hold_speed: true, late: 0.1}}""",
    "far_motorcycles": LEAD % ("motorcycle", 1.8, 5.3),
    "merges_people_with_vehicles": """place: {open_road: 60}, ego: {lead_in: 4},
        actors: {car: {lane: kerb, of: place, ahead: 0},
        a: {kind: pedestrian, lane: kerb, of: car, ahead: 3.4, do: [{when: {ttc: 2.6}, cross: 1.4}]}}""",
    "pedestrians_stand": """place: {open_road: 60}, ego: {lead_in: 4, speed: 17, hold_speed: true},
        actors: {a: {kind: pedestrian, lane: kerb, of: place, ahead: 0, do: [{when: {ttc: 2.2}, cross: 1.1}]}}""",
    "smoothed_velocities": LEAD % ("car", 1.9, 6.5),
    "leader_will_leave": HIGHWAY
    + """, actors: {a: {kind: bus, pace: 0.6, headway: 2.9,
        do: [{change_lane: away, for: 7.7}, {when: {time: 1.2}, brake: 3.9}]}}""",
    "suppresses_emergencies": LEAD % ("car", 1.9, 6.5),
    "gap_to_centre": STREET + ", actors: {a: {kind: bus, speed: 0, headway: 4}}",
    "turns_on_red": """place: {kind: junction, control: lights, light: red, turn: left}, ego: {lead_in: 4},
        actors: {a: {from: side, speed: 15.6, hold_speed: true, late: 0.9}}""",
    "hold_releases": STREET + ", actors: {a: {speed: 0, headway: 2.8}}",
    "late_steering": HIGHWAY + ", actors: {a: {kind: truck, lane: beside, pace: 1, ahead: -2.8}}",
    "brake_times_out": LEAD % ("car", 1.7, 7.0),
}
SEEDS = {"turns_on_red": 8}  # which picks the junction


@pytest.mark.parametrize("bug", SETS["later"])
def test_a_later_bug_causes_a_collision(bug, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    scenario = saved(tmp_path, "{" + WITNESSES[bug] + "}")

    def status(stack):
        episode = take(scenario, seed=SEEDS.get(bug, 0), record=False, **stack)
        return simulate(episode, review=False).summary["status"]

    assert status(faulty_settings(bug)) == "collided"
    assert status(sound_settings(SETS["later"][bug].planner)) in ("timeout", "completed")
    assert status(faulty_settings(bug, planner="basic")) != "stack_error"
