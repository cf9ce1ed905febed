"""The ego is to turn left at a crossroads, while a styled driver comes the other way."""

param map = 'grid:3x3'
model hdsim_scenarios.scenic.model

param gap = Range(20, 30)

junction = Uniform(*filter(lambda each: each.is4Way, network.intersections))
turn = Uniform(*filter(lambda each: each.type == ManeuverType.LEFT_TURN, junction.maneuvers))
straight = Uniform(*filter(lambda each: each.type == ManeuverType.STRAIGHT, turn.conflictingManeuvers))

ego = new Car following roadDirection from turn.startLane.centerline[-1] for -25,
    with speed 6,
    with behavior FollowTrajectoryBehavior(8, [turn.startLane, turn.connectingLane, turn.endLane])

new Van following roadDirection from straight.startLane.centerline[-1] for -globalParameters.gap,
    with speed 6,
    with behavior HumanDriver('aggressive+distracted', trajectory=[straight.startLane, straight.connectingLane, straight.endLane])

terminate after 20 seconds
