"""The state machine, and each kind of motion, against values that are worked out by hand."""

import math

import pytest

from support.opendrive import crossroads, document, geometry, lane, road, section
from support.openscenario import (
    after,
    at,
    car,
    change_lane,
    condition,
    event,
    follow,
    group,
    of_entity,
    on_lane,
    pedestrian,
    played,
    speed,
    start,
    state_is,
    tag,
    time_is,
    write,
)

COUNTER = tag("VariableDeclarations/VariableDeclaration", name="n", variableType="int", value=0)
COUNT = tag("GlobalAction/VariableAction", tag("ModifyAction/Rule/AddValue", value=1), variableRef="n")


def one_car(folder, *events, value=10, **more):
    return write(folder, [car("Ego")], [start("Ego", on_lane(10), value)], group("Ego", *events), head=COUNTER, **more)


def first_time(path, has_happened, dt=0.05):
    """The time of the step in which something happens, if it does within 6 s."""
    low, high = 0, round(6 / dt)
    if not has_happened(played(path, high * dt)):
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if has_happened(played(path, middle * dt)) else (middle, high)
    return round(low * dt, 6)


@pytest.mark.parametrize(
    ("conditions", "fires_at"),
    [
        ([time_is("greaterThan", 1)], 1.05),
        ([time_is("equalTo", 1.02)], 1.05),
        ([time_is("greaterOrEqual", 0, edge="rising")], None),
        ([time_is("lessThan", 2, edge="falling", delay=0.5)], 2.5),
        ([time_is("greaterOrEqual", 1, edge="rising", delay=1), after(2)], 2.0),
        ([time_is("greaterOrEqual", 1, edge="rising", delay=1), after(3)], None),  # a delay is no latch
        ([of_entity("Ego", tag("TraveledDistanceCondition", value=25))], 2.5),
        ([of_entity("Ego", tag("ReachPositionCondition", on_lane(50), tolerance=5.1))], 3.5),
    ],
)
def test_when_a_trigger_fires(tmp_path, conditions, fires_at):
    path = one_car(tmp_path, event("e", COUNT, *conditions))
    assert first_time(path, lambda stage: stage.values["Variable"]["n"]) == fires_at


@pytest.mark.parametrize(
    ("name", "attributes", "fires_at"),
    [
        ("RelativeDistance", {"value": 20.1, "freespace": False, "relativeDistanceType": "longitudinal"}, 4.0),
        ("RelativeDistance", {"value": 20.1, "freespace": True, "relativeDistanceType": "longitudinal"}, 3.0),
        (
            "TimeHeadway",
            {"value": 2.01, "freespace": True, "coordinateSystem": "road", "relativeDistanceType": "longitudinal"},
            3.0,
        ),
        ("TimeToCollision", {"value": 2.01, "freespace": True, "relativeDistanceType": "longitudinal"}, 5.0),
    ],
)
def test_distances_are_between_points_or_boxes(tmp_path, name, attributes, fires_at):
    target = tag("TimeToCollisionConditionTarget/EntityRef", entityRef="Lead") if name == "TimeToCollision" else ""
    near = of_entity("Ego", tag(f"{name}Condition", target, entityRef="Lead", rule="lessThan", **attributes))
    init = [start("Ego", on_lane(10), 10), start("Lead", on_lane(50, -2), 5)]
    path = write(tmp_path, [car("Ego"), car("Lead")], init, group("Ego", event("e", COUNT, near)), head=COUNTER)
    assert first_time(path, lambda stage: stage.values["Variable"]["n"]) == fires_at


@pytest.mark.parametrize(
    ("priority", "at_two", "runs"), [("override", 11.0, 1), ("parallel", 12.0, 1), ("skip", 12.0, 0)]
)
def test_priorities(tmp_path, priority, at_two, runs):
    events = event("first", speed(20, "linear", "rate", 1)), event("second", COUNT, after(1), priority=priority)
    stage = played(one_car(tmp_path, *events), 2)
    assert (stage.entities["Ego"].speed, stage.values["Variable"]["n"]) == (pytest.approx(at_two), runs)


def test_a_transition_is_a_moment_and_a_state_lasts(tmp_path):
    def count(state):
        events = event("first", speed(11, "linear", "time", 1)), event("e", COUNT, state_is("first", state), runs=3)
        return played(one_car(tmp_path, *events), 3).values["Variable"]["n"]

    assert (count("endTransition"), count("completeState")) == (1, 3)


@pytest.mark.parametrize(
    ("how", "seconds"),
    [
        (("linear", "rate", 4), 2.5),
        (("sinusoidal", "rate", 4), 2.5 * math.pi / 2),
        (("cubic", "rate", 4), 3.75),
        (("linear", "distance", 45), 3.0),
        (("linear", "time", 0.2), 1.0),  # the vehicle's performance allows no less
    ],
)
def test_how_long_a_change_of_speed_takes(tmp_path, how, seconds):
    path = one_car(tmp_path, event("e", speed(20, *how)))
    assert first_time(path, lambda stage: stage.entities["Ego"].speed > 19.9999) == pytest.approx(seconds, abs=0.06)


def test_a_lane_change_costs_progress_along_the_road(tmp_path):
    ego = played(one_car(tmp_path, event("e", change_lane(-2, "linear", "time", 1)), value=5), 2).entities["Ego"]
    assert ego.position == pytest.approx(complex(15 + math.sqrt(5**2 - 3.5**2), -5.25)) and ego.heading == 0.0


def test_speed_is_along_the_lane_in_a_bend(tmp_path):
    bend = document(road(1, 100, section(lane(-1)), geometry(100, '<arc curvature="0.05"/>')))
    ego = played(one_car(tmp_path, roads=bend), 4).entities["Ego"]
    assert ego.place.s == pytest.approx(10 + 40 * 20 / 21.75, abs=0.01)


@pytest.mark.parametrize(("minor", "heading"), [(2, 0.5), (3, math.pi + 0.5)])
def test_an_orientation_without_a_type_is_relative_from_version_1_3(tmp_path, minor, heading):
    path = write(tmp_path, [car("Ego")], [start("Ego", on_lane(10, 1, tag("Orientation", h=0.5)))], minor=minor)
    assert played(path, 0).entities["Ego"].heading == pytest.approx(heading)


def test_relative_lanes_skip_lane_0_whatever_the_order_of_init(tmp_path):
    init = [
        start("Other", tag("Position/RelativeLanePosition", entityRef="Ego", dLane=1, ds=20)),
        start("Ego", on_lane(10)),
    ]
    assert played(write(tmp_path, [car("Ego"), car("Other")], init), 0).entities["Other"].position == 30 + 1.75j


def test_an_orientation_counts_wherever_it_stands_in_a_route_position(tmp_path):
    route = tag("RouteRef/Route", *(tag("Waypoint", on_lane(s)) for s in (5, 90)), name="r", closed=False)
    parts = (
        route,
        tag("InRoutePosition/FromLaneCoordinates", pathS=20, laneId=-1),
        tag("Orientation", h=3, type="relative"),
    )
    ego = played(write(tmp_path, [car("Ego")], [start("Ego", tag("Position/RoutePosition", *parts))]), 0).entities[
        "Ego"
    ]
    assert (ego.position, ego.heading) == (25 - 1.75j, 3.0)


@pytest.mark.parametrize(
    ("goal", "heading"), [(None, 0.0), (at(1.75, 60), math.pi / 2), (at(-1.75, -60), -math.pi / 2)]
)
def test_a_junction_is_left_straight_on_or_by_the_route(tmp_path, goal, heading):
    routing = [tag("PrivateAction/RoutingAction/AcquirePositionAction", goal)] if goal else []
    init = [start("Ego", at(-40, -1.75, h=0), 10, *routing)]
    ego = played(write(tmp_path, [car("Ego")], init, roads=document(*crossroads())), 9).entities["Ego"]
    assert math.remainder(ego.heading - heading, math.tau) == pytest.approx(0.0, abs=1e-3)
    assert ego.travelled == pytest.approx(90, abs=0.2)


def test_a_timed_polyline_sets_the_speed_and_a_pedestrian_then_walks_on(tmp_path):
    line = tag("Polyline", *(tag("Vertex", at(50, y), time=t) for y, t in ((-8, 0), (-8, 1), (-4, 2))))
    timing = tag("Timing", domainAbsoluteRelative="relative", scale=2, offset=0)
    path = write(
        tmp_path, [pedestrian("P")], [start("P", at(50, -8))], group("P", event("e", follow(line, timing), after(1)))
    )
    places = [played(path, t).entities["P"].position for t in (3, 4, 7)]
    assert places == pytest.approx([50 - 8j, 50 - 6j, 50 + 0j])


def test_a_clothoid_spline_starts_where_its_follower_is(tmp_path):
    arc = tag("ClothoidSpline/ClothoidSplineSegment", curvatureStart=0.1, curvatureEnd=0.1, length=10 * math.pi)
    ego = played(one_car(tmp_path, event("e", follow(arc)), value=5 * math.pi), 1).entities["Ego"]
    assert ego.position == pytest.approx(20 + 8.25j, abs=0.01)


@pytest.mark.parametrize(("masters_speed", "own_speed"), [(5, 0), (10, 0), (20, 0), (5, 6), (10, 6)])
def test_a_synchronised_entity_arrives_with_its_master_at_its_final_speed(tmp_path, masters_speed, own_speed):
    final = tag("FinalSpeed/AbsoluteSpeed", tag("TargetDistanceSteadyState", distance=5), value=5)
    goals = (
        tag(name, on_lane(70, lane).split(">", 1)[1].rsplit("<", 1)[0])
        for name, lane in (("TargetPositionMaster", -1), ("TargetPosition", -2))
    )
    action = tag("PrivateAction/SynchronizeAction", *goals, final, masterEntityRef="Ego")
    init = [start("Ego", on_lane(10), masters_speed), start("Other", on_lane(50, -2), own_speed)]
    path = write(tmp_path, [car("Ego"), car("Other")], init, group("Other", event("e", action)), stop=after(60))
    other = played(path, 60 / masters_speed).entities["Other"]
    assert (other.position.real, other.speed) == pytest.approx((70, 5), abs=0.3)


def test_a_time_gap_is_kept_between_the_boxes(tmp_path):
    how = {"entityRef": "Ego", "timeGap": 2, "freespace": True, "continuous": True}
    action = tag(
        "PrivateAction/LongitudinalAction/LongitudinalDistanceAction", displacement="leadingReferencedEntity", **how
    )
    init = [start("Ego", on_lane(10), 10), start("Lead", on_lane(90), 0, action)]
    ego, lead = played(write(tmp_path, [car("Ego"), car("Lead")], init), 2).entities.values()
    assert lead.position - ego.position == pytest.approx(25)


def test_an_unknown_element_of_the_storyboard_is_named(tmp_path):
    path = one_car(tmp_path, event("brake", COUNT), event("e", COUNT, state_is("brak", "completeState")))
    with pytest.raises(ValueError, match="Did you mean 'brake'"):
        played(path, 0)


def test_scenariorunner_keeps_a_condition_that_was_true(tmp_path):
    both = (
        time_is("equalTo", 0, edge="rising"),
        condition(tag("ByValueCondition/SimulationTimeCondition", rule="greaterThan", value=2)),
    )
    path = one_car(tmp_path, event("e", COUNT, *both), about="CARLA:Test")
    assert first_time(path, lambda stage: stage.values["Variable"]["n"]) == 2.05
