import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from pytest import approx

from hdsim.roads.tables import AMBER, GREEN, RED
from hdsim_drivers.perception.program import BOUNDS, DIRECTIONS, EDIT_KINDS, EDITS_PER_LAYER, LAYERS, Edit, Program
from hdsim_drivers.perception.state import LOOK_SECONDS
from hdsim_drivers.styles.from_text import chat
from hdsim_evaluation.verdicts import mistakes, wording
from hdsim_sim.timeline import Lapse
from support.scenes import (
    CAR,
    CYCLIST,
    LIGHT_CODE,
    LIMIT,
    LINE,
    OBSTACLE,
    STOP_CODE,
    Scene,
    controlled,
    east,
    program_of,
    straight,
)

DRIVER, LEADER = 1, 2


def following(program, seconds=60.0, leader=CAR, **settings):
    scene = Scene(straight(), **settings)
    scene.add(east(20.0, 10.0), program)
    scene.add(east(45.0, 10.0), None, leader)
    return scene.run(seconds)


def gap(scene):
    return scene.actor(LEADER)["x"] - scene.actor(DRIVER)["x"] - CAR.length


def alone(program, seconds=30.0, road_map=None, **settings):
    scene = Scene(road_map or straight(), **settings)
    scene.add(east(20.0, LIMIT), program)
    return scene.run(seconds)


def reaction_time(scene):
    """To a leader who now brakes hard."""
    start = scene.simulation.tick
    scene.drive(LEADER, accel=-4.0)
    return scene.run(6).when(DRIVER, lambda rows: (rows["tick"] >= start) & (rows["accel"] < -0.5)) - start * scene.dt


def test_without_edits_a_driver_perceives_the_truth():
    scene = following(Program(), 20)
    seen = scene.seen_by(DRIVER)[LEADER]
    assert (seen["x"], seen["y"], seen["speed"], seen["length"]) == approx((45.0 + 10.0 * seen["t"], 0.0, 10.0, 4.5))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("kind", "closer"), [("distance", 1), ("others_speed", 1), ("size", -1)])
def test_misjudging_the_leader_moves_the_gap(kind, closer, sign):
    change = gap(following(program_of(**{kind: 0.3 * sign}))) - gap(following(Program()))
    assert -change * closer * sign > 0.4


@pytest.mark.parametrize("amount", [-0.2, 0.2])
def test_a_driver_who_seems_faster_to_itself_drives_slower(amount):
    speed = alone(program_of(own_speed=amount)).actor(DRIVER)["speed"]
    assert speed == approx(LIMIT / (1.0 + amount), rel=0.03)


@pytest.mark.parametrize("amount", [-0.6, 0.6])
def test_a_driver_keeps_to_where_the_lane_seems_to_be(amount):
    assert alone(program_of(lane_offset=amount)).actor(DRIVER)["y"] == approx(amount, abs=0.1)
    assert alone(program_of(lane_bend=amount)).actor(DRIVER)["y"] * np.sign(amount) > 0.05


@pytest.mark.parametrize("amount", [-0.5, 0.5])
@pytest.mark.parametrize(("own_y", "other_y"), [(0.0, -3.5), (-3.5, 0.0)])
def test_a_lateral_edit_moves_a_neighbour_sideways(own_y, other_y, amount):
    scene = Scene(straight(lanes=2))
    scene.add(east(20.0, LIMIT, own_y), program_of(lateral=amount))
    other = scene.add(east(22.0, LIMIT, other_y), None)
    assert abs(scene.run(0.1).seen_by(DRIVER)[other]["y"] - own_y) == approx(3.5 + amount)


def test_an_overlooked_object_is_noticed_only_when_it_looms():
    def first_noticed(program):
        scene = Scene(straight())
        scene.add(east(20.0, LIMIT), program)
        scene.add(east(120.0), None, OBSTACLE)
        return next(gap(scene) for _ in scene.ticks(10) if scene.seen_by(DRIVER))

    assert first_noticed(Program()) > 60.0
    assert 4.0 < first_noticed(program_of(miss_object=1.0)) < 18.0


@pytest.mark.parametrize("code", [LIGHT_CODE, STOP_CODE])
def test_an_overlooked_light_or_sign_is_driven_past(code):
    def slowest(program):
        scene = alone(program, 0.0, controlled(code))
        scene.hold_lights(RED)
        return scene.run(22).track(DRIVER)["speed"].min()

    assert slowest(Program()) == 0.0
    assert slowest(program_of(miss_sign=1.0)) > 10.0


@pytest.mark.parametrize(
    ("amount", "distance", "goes"), [(0.0, 50, False), (3.0, 50, True), (0.0, 30, True), (-2.0, 30, False)]
)
def test_a_misread_amber_moves_the_point_of_no_return(amount, distance, goes):
    scene = alone(program_of(light_colour=amount), 0.0, controlled(LIGHT_CODE))
    scene.hold_lights(GREEN)
    while scene.actor(DRIVER)["x"] + CAR.length / 2 < LINE - distance:
        scene.run(0.1)
    scene.hold_lights(AMBER)
    assert (scene.run(12).actor(DRIVER)["x"] > LINE) == goes


@pytest.mark.parametrize("dt", [0.05, 0.1])
@pytest.mark.parametrize("delay", [0.4, 1.0, 1.8])
def test_delay_is_a_true_delay_and_leaves_the_headway_alone(delay, dt):
    prompt, slow = following(Program(), dt=dt), following(program_of(delay=delay), dt=dt)
    assert gap(slow) == approx(gap(prompt), abs=0.1)
    assert reaction_time(slow) - reaction_time(prompt) == approx(delay, abs=0.15)


def test_a_glance_freezes_what_the_driver_knows():
    scene = following(Program(attention=(Edit(kind="glance", amount=1.0),)))
    scene.simulation.apply(Lapse(scene.simulation.tick, DRIVER, 3.0))
    scene.run(LOOK_SECONDS + 0.1).drive(LEADER, accel=-2.0)
    seen = scene.run(2.4).seen_by(DRIVER)[LEADER]
    assert (seen["x"], seen["speed"]) == approx((45.0 + 10.0 * seen["t"], 10.0), abs=0.01)
    assert scene.actor(DRIVER)["speed"] == approx(10.0, abs=0.1)
    assert scene.run(LOOK_SECONDS + 0.3).seen_by(DRIVER)[LEADER]["speed"] < 5.5
    assert scene.actor(DRIVER)["accel"] < -1.0


def test_a_lapse_does_nothing_to_a_driver_without_an_attention_layer():
    plain, lapsing = following("normal"), following("normal")
    lapsing.simulation.apply(Lapse(lapsing.simulation.tick, DRIVER, 3.0))
    assert reaction_time(plain) == reaction_time(lapsing)


@pytest.mark.parametrize(
    ("only", "body", "applies"),
    [
        ({"where": ("ahead",)}, CAR, True),
        ({"where": ("oncoming", "crossing", "beside", "behind")}, CAR, False),
        ({"who": ("cyclist",)}, CYCLIST._replace(width=1.8), True),
        ({"who": ("cyclist",)}, CAR, False),
        ({"who": ("car",), "where": ("behind",)}, CAR, False),
    ],
)
def test_an_edit_applies_only_where_and_to_whom_it_says(only, body, applies):
    scene = following(Program(personality=(Edit(kind="size", amount=0.5, **only),)), 0.1, body)
    assert scene.seen_by(DRIVER)[LEADER]["length"] == approx(body.length * (1.5 if applies else 1.0))


@st.composite
def edits(draw):
    kind = draw(st.sampled_from(EDIT_KINDS))
    low, high = BOUNDS[kind]
    deviation = st.sampled_from([0.0, (high - low) / 2])
    selective = kind in ("others_speed", "distance", "size", "lateral", "miss_object")
    where = draw(st.lists(st.sampled_from(DIRECTIONS), max_size=2 * selective))
    amount = draw(st.sampled_from([low, high]) | st.floats(low, high))
    return Edit(
        kind=kind, amount=amount, spread=draw(deviation), wobble=draw(deviation), wobble_seconds=1.0, where=where
    )


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.fixed_dictionaries({layer: st.lists(edits(), max_size=EDITS_PER_LAYER) for layer in LAYERS}))
def test_no_program_takes_perception_out_of_bounds(layers):
    scene = following(Program(**layers), 0.0)
    scene.simulation.apply(Lapse(0, DRIVER, 3.0, strength=2.0))
    low, high = np.array([BOUNDS[kind] for kind in EDIT_KINDS]).T
    for _ in range(12):
        levels = scene.run(0.4).driver(DRIVER)["perception"]["levels"]
        assert ((low <= levels) & (levels <= high)).all()
        for seen in scene.seen_by(DRIVER).values():
            assert BOUNDS["size"][0] - 1e-6 <= seen["length"] / CAR.length - 1.0 <= BOUNDS["size"][1] + 1e-6
    assert all(np.isfinite(scene.track()[name]).all() for name in ("x", "y", "speed", "steer"))


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({"personality": [{"kind": "delay", "amount": 1.9}]}, "1.9 is outside"),
        ({"personality": [{"kind": "distance", "amount": float("nan")}]}, "finite"),
        ({"personality": [{"kind": "size", "wobble": 0.5}]}, "at most 0.45"),
        ({"personality": [{"kind": "time_gap"}]}, "time_gap"),
        ({"personality": [{"kind": "delay", "where": ["ahead"]}]}, "takes no 'where'"),
        ({"personality": [{"kind": "own_speed", "who": ["car"]}]}, "takes no 'where'"),
        ({"attention": [{"kind": "glance", "lapse_rate": 0.1}]}, "lapse_rate"),
        ({"amount": 0.2}, "amount"),
        ({"physiology": [{"kind": "delay"}] * 9}, "at most 8"),
    ],
)
def test_misplaced_keys_and_values_out_of_bounds_are_refused(document, words):
    with pytest.raises(ValidationError, match=words):
        Program.model_validate(document)


def levels_of(scene, kind, seconds, every=LOOK_SECONDS):
    levels = scene.driver(DRIVER)["perception"]["levels"]
    return np.array([scene.run(every) and levels[EDIT_KINDS.index(kind)] for _ in range(round(seconds / every))])


def test_wobble_is_smooth_and_the_same_at_any_step():
    program = Program(personality=(Edit(kind="lane_offset", wobble=0.4, wobble_seconds=4.0),))
    coarse, fine = (levels_of(alone(program, 0.0, dt=dt), "lane_offset", 100) for dt in (0.1, 0.025))
    assert coarse.std() == approx(0.35, rel=0.3)
    assert np.abs(np.diff(coarse)).max() < 0.3
    assert fine.std() == approx(coarse.std(), rel=0.05)
    assert np.corrcoef(fine, coarse)[0, 1] > 0.95


def test_the_perceived_lane_never_jumps():
    scene = alone("drunk", 0.0)
    offsets = [scene.driver(DRIVER)["scene"]["lane_offset"] for _ in scene.ticks(60)]
    assert np.abs(np.diff(offsets)).max() < 0.12 < np.std(offsets)


def test_each_layer_keeps_its_own_clock():
    edit = (Edit(kind="delay", amount=1.0),)

    def course(**layers):
        return levels_of(alone(Program(**layers), 0.0, straight(length=12_000)), "delay", 800, every=10.0)

    assert set(course(personality=edit)) == {1.0}
    assert set(course(attention=edit)) == {0.0}
    tiring = course(physiology=edit, physiology_clock="build_up")
    assert (np.diff(tiring) >= 0).all() and tiring[0] < 0.7 < tiring[-1]
    spells = course(physiology=edit, physiology_clock="episodic")
    assert (np.diff(spells) > 0.1).sum() > 3 and (np.diff(spells) < -0.1).sum() > 3


def test_every_kind_of_edit_is_explained_to_models_and_can_be_named_as_a_cause():
    kinds = set(EDIT_KINDS)
    assert set(chat._MEANINGS) == set(wording._PHRASES) == kinds
    assert {*mistakes.ABOUT_SIGNS, *mistakes.ABOUT_LANES, *mistakes.ABOUT_OTHERS} == kinds
