"""An OpenSCENARIO file is an episode like any other: for stacks, drivers, replays, verdicts, cases and export."""

import json

import numpy as np
import pytest

from hdsim.errors import InputError
from hdsim_evaluation import judge, stress
from hdsim_evaluation.cases.shrinking import shrink
from hdsim_evaluation.executors import options
from hdsim_scenarios.api import run
from hdsim_sim.replay import replay
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.timeline import Follow
from hdsim_viewer.export.api import export
from support.opendrive import crossroads, document, signal, signals
from support.openscenario import (
    EXAMPLE,
    after,
    at,
    car,
    change_lane,
    controller,
    episode_of,
    event,
    follow,
    group,
    of_entity,
    on_lane,
    parameter,
    pedestrian,
    rows_of,
    speed,
    start,
    state_is,
    tag,
    vary,
    wall,
    write,
)
from support.workers import WorkerInThisProcess

ACTIVATE = tag("PrivateAction/ControllerAction/ActivateControllerAction", lateral=True, longitudinal=True)
NEVER = {"value": 0, "freespace": True, "rule": "lessThan"}
STACKS = """
import json
from hdsim import Control

class Brakes:
    def step(self, obs):
        return Control(accel=-5.0, steer=0.0)

class Coasts:
    def __init__(self, log=None):
        self.log, self.seen = log, {}
    def reset(self, info):
        self.seen = {"speed": info.route.speed, "last": info.route.points[-1].tolist()}
    def step(self, obs):
        if self.log:
            self.seen["limit"] = obs.speed_limit
            if any(each.kind == "pedestrian" for each in obs.objects):
                self.seen.setdefault("pedestrian_at", obs.ego.x)
            open(self.log, "w").write(json.dumps(self.seen))
        return Control(accel=0.0, steer=0.0)
"""


@pytest.fixture
def stacks(tmp_path, monkeypatch):
    monkeypatch.setattr(options, "LocalWorker", WorkerInThisProcess)
    (path := tmp_path / "stacks.py").write_text(STACKS)
    return path


def braking_lead(folder, **more):
    init = [start("Ego", on_lane(10), 20), start("Lead", on_lane(45), 20)]
    return write(
        folder,
        [car("Ego"), car("Lead")],
        init,
        group("Lead", event("e", speed(0, "linear", "rate", 4), after(1))),
        **more,
    )


def test_the_script_ends_at_the_first_contact_and_replays(tmp_path):
    result = run(braking_lead(tmp_path), stack="script", dt=0.05, out=tmp_path / "out")
    assert (result.status, result.summary["actor_ids"]) == ("collided", {"Ego": 0, "Lead": 1})
    assert result.summary["simulated_s"] == pytest.approx(1 + (2 * 30 / 4) ** 0.5, abs=0.06)
    assert replay(result.folder)["identical"] and replay(result.folder, 2.0)["identical"]
    assert sum(isinstance(done, Follow) for done in SavedEpisode(result.folder).timeline) == 2


def test_the_episode_ends_at_the_stop_trigger_with_boxes_where_the_file_has_them(tmp_path):
    record = episode_of(braking_lead(tmp_path, stop=after(2)), stack="script")
    assert (record.summary["status"], record.summary["simulated_s"]) == ("completed", 2.0)
    assert rows_of(record, "Ego")[-1]["x"] == pytest.approx(10 + 1.4 + 40)


def test_a_late_stop_trigger_is_waited_for_though_nothing_moves(tmp_path):
    record = episode_of(
        write(tmp_path, [car("Ego")], [start("Ego", on_lane(10))], stop=after(190)), stack="script", dt=0.2
    )
    assert (record.summary["status"], record.summary["simulated_s"]) == ("completed", 190.0)


def test_a_counterfactual_sees_the_lead_go_on_braking_and_the_cause_says_scripted(tmp_path, stacks):
    result = run(braking_lead(tmp_path), stack=f"{stacks}:Coasts", out=tmp_path / "out")
    [failure] = judge(result.folder).failures
    other = failure["evidence"]["ghost"]["other"]
    assert failure["to_fix"] and "scripted" in failure["cause"]["text"]
    assert other["t"][-1] > 6.0 and other["x"][-1] == pytest.approx(45 + 1.4 + 20 + 50, abs=1.5)


def test_the_stack_is_told_the_tests_speed_and_path_and_a_wall_hides_a_pedestrian(tmp_path, stacks):
    init = [start("Ego", on_lane(10), 25), start("Wall", at(90, -7.5, h=0)), start("P", at(115, -9))]
    path = write(
        tmp_path,
        [car("Ego"), wall("Wall", 50), pedestrian("P")],
        init,
        group("Ego", event("e", change_lane(-2), after(6))),
    )
    record = episode_of(path, stack=f"{stacks}:Coasts", stack_arg={"log": str(log := tmp_path / "log")})
    seen = json.loads(log.read_text())
    assert (seen["speed"], seen["limit"], seen["last"][1]) == (25.0, 25.0, -5.25)
    assert seen["pedestrian_at"] > 105
    assert record.summary["measures"]["speeding_s"] == 0.0


def test_basic_keeps_the_tests_speed_above_the_roads_limit(tmp_path):
    record = episode_of(write(tmp_path, [car("Ego")], [start("Ego", on_lane(10), 22)]))
    assert record.summary["review"]["final_speed"] == pytest.approx(22, abs=0.1)
    assert record.summary["review"]["violations"] == []


def test_the_stack_drives_from_the_hand_over(tmp_path, stacks):
    path = write(
        tmp_path,
        [car("Ego", controller())],
        [start("Ego", on_lane(10), 20)],
        group("Ego", event("e", ACTIVATE, after(3))),
    )
    speeds = {row["t"]: row["speed"] for row in rows_of(episode_of(path, stack=f"{stacks}:Brakes"), "Ego")}
    assert (speeds[3.0], speeds[4.0]) == pytest.approx((20, 15))
    early = episode_of(path, stack=f"{stacks}:Brakes", duration=2).summary["scenario"]
    assert not early["encountered"] and "never drove" in early["notes"][0]


def test_a_stack_that_stops_at_once_has_not_taken_the_test(tmp_path, stacks):
    stands = of_entity("Ego", tag("StandStillCondition", duration=0.1))
    init = [start("Ego", on_lane(10), 10), start("Target", on_lane(150))]
    path = write(tmp_path, [car("Ego"), car("Target")], init, stop=stands)
    for stack, passes in ((f"{stacks}:Brakes", False), ("basic", True)):
        result = stress(path, stack=stack, fail_on="any", workers=1, stack_process=False, out=tmp_path / str(passes))
        assert (len(result.episodes), result.passed) == (1, passes)


@pytest.mark.parametrize(("stack", "status"), [("script", "collided"), ("basic", "completed")])
def test_a_test_in_reverse(tmp_path, stack, status):
    record = episode_of(
        write(tmp_path, [car("Ego"), pedestrian("P")], [start("Ego", on_lane(50), -2), start("P", on_lane(38))]),
        stack=stack,
    )
    assert (record.summary["status"], record.summary["review"]["violations"]) == (status, [])
    assert 40 < rows_of(record, "Ego")[-1]["x"] < 48


def test_scripted_entities_pass_through_each_other_and_come_and_go(tmp_path):
    add = tag("GlobalAction/EntityAction", tag("AddEntityAction", on_lane(60, -2)), entityRef="Late")
    delete = tag("GlobalAction/EntityAction", "<DeleteEntityAction/>", entityRef="Late")
    init = [start("Ego", on_lane(10), 1), start("Other", on_lane(20, -2), 10)]
    path = write(
        tmp_path,
        list(map(car, ("Late", "Ego", "Other"))),
        init,
        group("Late", event("a", add, after(1)), event("d", delete, after(6))),
    )
    record = episode_of(path, stack="script")
    late = rows_of(record, "Late")
    assert (record.summary["collisions"], late[0]["t"], late[-1]["t"]) == (0, 1.0, pytest.approx(5.9))


@pytest.mark.parametrize("by_flag", [True, False])
def test_a_driver_takes_an_entity_and_stops_where_the_script_would_not(tmp_path, by_flag):
    objects = [car("Ego"), car("Other", "" if by_flag else controller(hdsim_style="normal")), car("Parked")]
    init = [start("Ego", on_lane(1900, 1), 1), start("Other", on_lane(1850, 1), 10), start("Parked", on_lane(1790, 1))]
    record = episode_of(
        write(tmp_path, objects, init, stop=after(15)), **({"driver": "Other=normal"} if by_flag else {})
    )
    last = rows_of(record, "Other")[-1]
    assert (last["style"], last["speed"]) == ("normal", pytest.approx(0, abs=0.3)) and 1793 < last["x"] < 1802


def test_a_driver_can_take_the_ego(tmp_path):
    record = episode_of(braking_lead(tmp_path), driver="Ego=normal")
    assert (record.summary["status"], record.summary["scenario"]["entities"]["Ego"]) == ("completed", "normal")


def test_traffic_surrounds_a_test(tmp_path):
    result = run(EXAMPLE / "cut_in.xosc", vehicles=12, traffic="drunk", out=tmp_path / "out")
    rows = SavedEpisode(result.folder).trajectories(0.0, 0.0).to_pylist()
    assert [row["style"] for row in rows].count("drunk") == 12 and replay(result.folder)["identical"]


def test_a_test_whose_event_never_starts_is_no_pass(tmp_path):
    touches = tag("RelativeDistanceCondition", entityRef="Other", relativeDistanceType="longitudinal", **NEVER)
    init = [start("Ego", on_lane(10), 15), start("Other", on_lane(40, -2), 10)]
    cuts_in = group("Other", event("CutIn", change_lane(-1), of_entity("Ego", touches)))
    path = write(tmp_path, [car("Ego"), car("Other")], init, cuts_in, stop=state_is("CutIn", "completeState"))
    scenario = episode_of(path, duration=12.0).summary["scenario"]
    assert not scenario["encountered"] and "'CutIn' did not fire" in scenario["notes"][-1]


def test_a_variation_runs_though_most_of_its_combinations_cannot_be_set_up(tmp_path, stacks):
    head = tag("ParameterDeclarations", parameter("Lane", -1, kind="int"))
    path = write(tmp_path, [car("Ego")], [start("Ego", on_lane(10, "$Lane"), 10)], head=head, stop=after(1))
    lanes = tag("DistributionSet", *(tag("Element", value=each) for each in (-1, -7, -8)))
    variation = vary(path, tag("DeterministicSingleParameterDistribution", lanes, parameterName="Lane"))
    result = stress(variation, stack="basic", workers=1, out=tmp_path / "out")
    assert [each["status"] == "simulator_error" for each in result.episodes] == [False, True, True]


@pytest.mark.parametrize(
    ("kind", "subtype", "states"),
    [
        (1000001, -1, ("on;off;off", "green")),
        (1000009, 20, ("off;off", "off;on")),
        (1000009, 10, ("on;off", "off;off")),
    ],
)
def test_the_file_switches_a_light_by_the_lamps_of_its_type(tmp_path, kind, subtype, states):
    light = signal(7, kind, 95, extra=f'dynamic="yes" subtype="{subtype}"')
    roads = document(*crossroads(on_arm={"W": signals(light)}))
    show = [
        tag("GlobalAction/InfrastructureAction/TrafficSignalAction/TrafficSignalStateAction", name=7, state=state)
        for state in states
    ]
    path = write(
        tmp_path,
        [car("Ego")],
        [show[0], start("Ego", at(-50, -1.75, h=0), 10)],
        group("Ego", event("e", show[1], after(12))),
        roads=roads,
        stop=after(20),
    )
    rows = {row["t"]: row for row in rows_of(episode_of(path), "Ego")}
    assert rows[12.0]["speed"] == 0.0 and rows[12.0]["x"] < -12 < rows[19.0]["x"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"ego": "Led"}, "Did you mean 'Lead'"),
        ({"driver": "Lead"}, "ENTITY=STYLE"),
        ({"driver": "Lead=tipsy"}, "tipsy"),
    ],
)
def test_a_wrong_flag_is_named(tmp_path, flags, cause):
    with pytest.raises(InputError, match=cause):
        episode_of(braking_lead(tmp_path), **flags)


def test_ego_picks_the_entity_and_script_needs_a_file(tmp_path):
    assert episode_of(braking_lead(tmp_path), ego="Lead").summary["actor_ids"] == {"Lead": 0, "Ego": 1}
    with pytest.raises(InputError, match="needs an OpenSCENARIO file"):
        run("lead-braking", stack="script", out=tmp_path / "out")


def test_a_failure_shrinks_to_a_case_that_keeps_the_script_and_the_speed(tmp_path, stacks):
    own = {"workers": 1, "stack_process": False, "explain": "none"}
    stress(braking_lead(tmp_path), stack=f"{stacks}:Coasts", out=tmp_path / "found", **own)
    shrink(tmp_path / "found", workers=1, out=tmp_path / "cases")
    [case] = (tmp_path / "cases").glob("*.yaml")
    assert "follow:" in case.read_text() and "speed: 20.0" in case.read_text()
    for stack, status in ((f"{stacks}:Coasts", "collided"), ("careful", "completed")):
        [episode] = stress(case, stack=stack, out=tmp_path / status, **own).episodes
        assert episode["status"] == status


def test_an_export_plays_back_as_it_was_recorded(tmp_path):
    pytest.importorskip("scenariogeneration")
    flags = {"vehicles": 8, "pedestrians": 3, "parked": 2, "fleet": "urban", "duration": 12}
    recorded = SavedEpisode(run(stack="basic", out=tmp_path / "first", **flags).folder)
    export(recorded.folder, out=tmp_path / "again.xosc")
    record = episode_of(tmp_path / "again.xosc", stack="script")
    assert record.summary["simulated_s"] == pytest.approx(12, abs=0.11) and record.summary["collisions"] == 0
    before = {(row["id"], row["t"]): row for row in recorded.trajectories().to_pylist()}
    assert len(record.summary["actor_ids"]) == len({id for id, _ in before})
    for name in record.summary["actor_ids"]:
        rows = [row for row in rows_of(record, name) if row["t"] < 11.9]
        was = [before[0 if name == "Ego" else int(name.rpartition("_")[2]), row["t"]] for row in rows]
        for key, within in (("x", 0.01), ("y", 0.01), ("speed", 0.5)):
            assert np.allclose([row[key] for row in rows], [row[key] for row in was], atol=within), (name, key)
        assert rows[0]["kind"] == was[0]["kind"]
    export(recorded.folder, out=tmp_path / "free.xosc", free_ego=True)
    again = rows_of(episode_of(tmp_path / "free.xosc"), "Ego")[-1]
    assert again["x"] + 1j * again["y"] == pytest.approx(before[0, 12.0]["x"] + 1j * before[0, 12.0]["y"], abs=5)


def test_a_path_off_the_lanes_is_the_route_of_a_users_stack_only(tmp_path):
    line = tag("Polyline", tag("Vertex", at(10, -1.75)), tag("Vertex", at(60, -60)))
    record = episode_of(
        write(
            tmp_path, [car("Ego")], [start("Ego", on_lane(10), 5)], group("Ego", event("e", follow(line), after(0.5)))
        )
    )
    assert "keeps to its own" in record.summary["route"]["notes"][0]
