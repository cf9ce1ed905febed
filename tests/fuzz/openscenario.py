"""A sound OpenSCENARIO file with most kinds of element, and a variation of it, for the fuzzer to damage."""

from pathlib import Path

from support.openscenario import (
    after,
    at,
    car,
    change_lane,
    controller,
    event,
    follow,
    group,
    of_entity,
    on_lane,
    parameter,
    pedestrian,
    speed,
    start,
    state_is,
    tag,
    vary,
    write,
)


def _events():
    near = {"entityRef": "Other", "rule": "lessThan", "value": 40, "freespace": True, "coordinateSystem": "road"}
    limits = tag("DynamicConstraints", maxAcceleration=3, maxDeceleration=5, maxSpeed=30, maxAccelerationRate=4)
    keep = {"entityRef": "Ego", "distance": 3, "freespace": True, "continuous": False}
    entries = (tag("SpeedProfileEntry", time=0.3, speed=value) for value in (9, 7))
    offset = tag("LaneOffsetActionDynamics", dynamicsShape="cubic", maxLateralAcc=2)
    points = (tag("ControlPoint", at(60 + 9 * k, k - 5), weight=1, time=k) for k in range(3))
    actions = [
        change_lane(-1, "cubic", "rate", 2),
        speed("${$Speed / 2}", "sinusoidal", "distance", 9),
        tag("PrivateAction/LongitudinalAction/LongitudinalDistanceAction", limits, **keep),
        tag("PrivateAction/LateralAction/LateralDistanceAction", limits, **keep),
        tag("PrivateAction/LongitudinalAction/SpeedProfileAction", limits, *entries, followingMode="follow"),
        tag(
            "PrivateAction/LateralAction/LaneOffsetAction",
            offset,
            tag("LaneOffsetTarget/AbsoluteTargetLaneOffset", value=1),
        ),
        tag("PrivateAction/RoutingAction/AcquirePositionAction", on_lane(300)),
        follow(tag("Nurbs", *points, *(tag("Knot", value=k // 3) for k in range(6)), order=3)),
        follow(tag("ClothoidSpline/ClothoidSplineSegment", curvatureStart=0, curvatureEnd=0.01, length=20)),
        tag("GlobalAction/VariableAction", tag("ModifyAction/Rule/MultiplyByValue", value=2), variableRef="n"),
    ]
    yield from (event(f"e{k}", action, after(0.2 * k)) for k, action in enumerate(actions))
    yield event(
        "last",
        speed(3),
        of_entity("Ego", tag("TimeHeadwayCondition", **near), delay=0.1),
        state_is("e9", "completeState"),
    )


def write_samples():
    (folder := Path("openscenario")).mkdir(exist_ok=True)
    positive = tag("ConstraintGroup/ValueConstraint", rule="greaterThan", value=0)
    head = tag("ParameterDeclarations", parameter("Kph", 36, positive), parameter("Speed", "${$Kph / 3.6}"))
    head += tag("VariableDeclarations/VariableDeclaration", name="n", variableType="double", value=1)
    line = tag(
        "Polyline", *(tag("Vertex", tag("Position/RoadPosition", roadId=1, s=60, t=t), time=t + 8) for t in (-8, 4))
    )
    goals = tag("TargetPositionMaster/WorldPosition", x=58, y=-2), tag("TargetPosition/WorldPosition", x=60, y=-2)
    meet = tag(
        "PrivateAction/SynchronizeAction", *goals, tag("FinalSpeed/AbsoluteSpeed", value=1.5), masterEntityRef="Ego"
    )
    beside = tag(
        "Position/RelativeLanePosition", tag("Orientation", h=0, type="relative"), entityRef="Ego", dLane=-1, ds=30
    )
    init = [
        start("Ego", on_lane(10), "$Speed"),
        start("Other", beside, 8),
        start("P", at(60, -8), 0, follow(line), meet),
    ]
    objects = [car("Ego"), car("Other"), pedestrian("P"), car("Human", controller(hdsim_style="drunk"))]
    path = write(
        folder,
        objects,
        [*init, start("Human", on_lane(200, 1), 9)],
        group("Other", *_events()),
        head=head,
        stop=after(3),
    )
    steps = tag("DistributionRange", tag("Range", lowerLimit=20, upperLimit=40), stepWidth=10)
    vary(path, tag("DeterministicSingleParameterDistribution", steps, parameterName="Kph"))
