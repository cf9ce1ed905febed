"""Somebody steps out from behind a kiosk. Half of the simulations are rejected on the way."""

param map = 'grid:3x3'
model scenic.simulators.carla.model

param luck = Uniform('good', 'bad')

lane = Uniform(*[road.lanes[0] for road in network.roads if road.centerline.length > 60])
ego = new Car at lane.centerline.pointAlongBy(5), with blueprint 'vehicle.lincoln.mkz_2017', with speed 10
spot = new OrientedPoint following roadDirection from ego for 40

new Kiosk at spot offset along spot.heading by 3.5 @ -2, facing spot.heading, with regionContainedIn None
new Pedestrian at spot offset along spot.heading by 3 @ 0,
    facing spot.heading + 90 deg,
    with regionContainedIn None,
    with behavior CrossingBehavior(ego, 1, 12)

monitor Fate():
    wait for 5 steps
    require globalParameters.luck == 'good'

require monitor Fate()
terminate after 8 seconds
