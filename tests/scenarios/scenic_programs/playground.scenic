"""Each object tries one thing, on a road of its own. Actor ids count from 1 in this order, the ego first."""

param map = 'grid:3x3'
param weather = 'HardRainNoon'
model scenic.simulators.carla.model

crossroads = [each for each in network.intersections if each.is4Way][0]
right_turn, *_ = [each for each in crossroads.maneuvers if each.type == ManeuverType.RIGHT_TURN]
way = [right_turn.startLane, right_turn.connectingLane, right_turn.endLane]
approach = [lane for lane in crossroads.incomingLanes if lane.road not in (way[0].road, way[2].road)][0]
lanes = [lane for road in network.roads if road not in crossroads.roads for lane in (road.lanes[0],)
         if lane.centerline.length > 60]

def spot(lane, s):
    place = lane.centerline.pointAlongBy(s % lane.centerline.length)
    return new OrientedPoint at place, facing roadDirection

behavior BackAndForth():
    take SetThrottleAction(1), SetIndicatorAction('left')
    wait for 9 steps
    take SetBrakeAction(1)
    wait for 9 steps
    take SetBrakeAction(0), SetReverseAction(True)

behavior Jump():
    take SetSpeedAction(3)
    wait for 9 steps
    take OffsetAction(0 @ 10)

behavior SecondThoughts():
    do HumanDriver('drunk') for 3 seconds
    take SetBrakeAction(1)
    wait for 2 seconds
    do HumanDriver('drunk')

behavior StopAtRed():
    try:
        do FollowLaneBehavior(6)
    interrupt when withinDistanceToRedYellowTrafficLight(self, 10):
        take SetBrakeAction(1)

behavior TurnAbout():
    do WalkForwardBehavior(1.5)
    wait for 2 seconds
    take SetWalkingDirectionAction(self.heading + 180 deg)
    wait for 2 seconds
    take SetWalkingSpeedAction(0)

ego = new Car at spot(way[0], -5), with speed 8, with behavior FollowTrajectoryBehavior(8, way, 6)
new Car at spot(lanes[0], 20), with blueprint 'vehicle.lincoln.mkz_2017', with behavior BackAndForth
new Bicycle at spot(lanes[1], 10), with behavior Jump
new Car at spot(lanes[2], 5), with speed 8, with behavior SecondThoughts
waiter = new Motorcycle at spot(approach, -25), with speed 6, with behavior StopAtRed
new Pedestrian at spot(lanes[3], 20), with regionContainedIn None, facing 90 deg, with behavior TurnAbout
rammer = new Truck at spot(lanes[4], 10), with speed 10
new Debris at spot(lanes[4], 20), with regionContainedIn None
new Barrel at spot(lanes[4], 35)

monitor Lights():
    freezeTrafficLights()
    setAllIntersectionTrafficLightsStatus(crossroads, 'red')
    wait for 6 seconds
    require getClosestTrafficLightStatus(waiter) == 'red' and rammer.crashed and not ego.crashed
    setClosestTrafficLightStatus(waiter, 'green')
    wait for 1 seconds
    unfreezeTrafficLights()

require monitor Lights()
terminate after 8 seconds
