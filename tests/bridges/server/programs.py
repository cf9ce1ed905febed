"""Programs for the real client. `python programs.py PORT NAME...` runs some, and prints what each found."""

import json
import math
import queue
import sys
import traceback

import carla
from carla import Location, Rotation, Transform, Vector3D, VehicleControl
from carla import command as commands
from session import LINCOLN, STEP, Session, connect, error_of, xyz


def poses(client):
    session = Session(client, "hill")
    points = session.map.get_spawn_points()
    lanes = [session.map.get_waypoint(point.location).transform for point in points]
    waypoint = session.map.get_waypoint_xodr(1, -1, 50.0)
    van = session.spawn_on(waypoint, "vehicle.ford.ambulance")
    walker = session.spawn_on(waypoint.next(20.0)[0], "walker.pedestrian.0001")
    van.apply_control(VehicleControl(hand_brake=True))
    session.run(STEP)
    at_first = van.get_location().z
    session.run(1.0)
    pose, ground = van.get_transform(), session.world.ground_projection(waypoint.transform.location + Location(z=1), 2)
    wheels = [wheel.position / 100.0 for wheel in van.get_physics_control().wheels]
    box = pose.transform(van.bounding_box.location)
    return {
        "spawn_gaps": [xyz(point.location - lane.location) for point, lane in zip(points, lanes, strict=True)],
        "spawn_yaws": [point.rotation.yaw - lane.rotation.yaw for point, lane in zip(points, lanes, strict=True)],
        "fell": at_first - pose.location.z,
        "gap": xyz(pose.location - waypoint.transform.location),
        "facing": [xyz(pose.get_forward_vector()), xyz(waypoint.transform.get_forward_vector())],
        "box": xyz(van.bounding_box.location),
        "wheels": [
            [(w - box).dot(axis) for axis in (pose.get_forward_vector(), pose.get_right_vector())] for w in wheels
        ],
        "locks": [wheel.max_steer_angle for wheel in van.get_physics_control().wheels],
        "walker_height": walker.get_location().z - waypoint.next(20.0)[0].transform.location.z,
        "ground": [ground.location.z - waypoint.transform.location.z, str(ground.label)],
        "no_ground": session.world.ground_projection(waypoint.transform.location + Location(z=9), 2),
        "name": session.map.name,
    }


def driving(client):
    session = Session(client)
    controls = {
        "full": VehicleControl(throttle=1.0),
        "holding": VehicleControl(throttle=0.37),
        "coasting": VehicleControl(),
        "braking": VehicleControl(brake=0.5),
        "hand_brake": VehicleControl(hand_brake=True),
        "wild": VehicleControl(throttle=7.0, steer=math.nan),
        "right": VehicleControl(throttle=0.37, steer=0.1),
    }
    cars = {name: session.spawn(y=-500.0 - 50.0 * number) for number, name in enumerate(controls)}
    backing, ackermann, cruising, pushed, spun = (session.spawn(x=-100.0 * n, yaw=90.0) for n in range(1, 6))
    for car in (*cars.values(), ackermann, pushed):
        car.apply_control(VehicleControl(manual_gear_shift=True, gear=1))
    session.run(STEP)
    for name, car in cars.items():
        car.apply_control(controls[name])
    backing.apply_control(VehicleControl(throttle=0.6, reverse=True))
    ackermann.apply_ackermann_control(carla.VehicleAckermannControl(speed=4.0))
    cruising.enable_constant_velocity(Vector3D(7.0, 0.0, 0.0))
    session.run(STEP)
    found = {"first_tick": cars["full"].get_velocity().x}
    session.run(2.0)
    for car in cars.values():
        car.set_target_velocity(car.get_transform().get_forward_vector() * 10.0)
    pushed.add_impulse(Vector3D(0.0, 5.0 * pushed.get_physics_control().mass, 0.0))
    spun.set_target_angular_velocity(Vector3D(0.0, 0.0, 40.0))
    yaw = cars["right"].get_transform().rotation.yaw
    session.run(STEP)
    right = cars["right"]
    return found | {
        "accel": {name: (car.get_velocity().length() - 10.0) / STEP for name, car in cars.items()},
        "turn": [(right.get_transform().rotation.yaw - yaw) / STEP, right.get_angular_velocity().z],
        "went_right": right.get_location().y > -500.0 - 50.0 * 6,
        "wheel_angles": [right.get_wheel_steer_angle(carla.VehicleWheelLocation.values[n]) for n in range(3)],
        "steer": right.get_control().steer,
        "velocities": [xyz(car.get_velocity()) for car in (backing, ackermann, cruising, pushed)],
        "spun": spun.get_transform().rotation.yaw,
    }


def bodies(client):
    session = Session(client)
    car, hidden, walker = session.spawn(), session.spawn(z=-50.0), session.spawn("walker.pedestrian.0001", x=50, z=1)
    found = {"overlap": error_of(lambda: session.spawn("vehicle.audi.a2", x=3.0))}
    hidden.set_simulate_physics(False)
    hidden.apply_control(VehicleControl(throttle=1.0))
    walker.apply_control(carla.WalkerControl(Vector3D(0.0, -1.0, 0.0), 1.5))
    car.set_transform(Transform(Location(20.0, -600.0, 0.0), Rotation(yaw=135.0)))
    spawn = commands.SpawnActor(session.library.find(LINCOLN), Transform(Location(0.0, -700.0, 0.3)))
    lamps = carla.VehicleLightState.LeftBlinker
    batch = [
        spawn.then(commands.ApplyVehicleControl(commands.FutureActor, VehicleControl(throttle=0.75))),
        spawn,
        commands.SetVehicleLightState(car.id, lamps),
        commands.ApplyWalkerControl(car.id, carla.WalkerControl()),
        commands.DestroyActor(10**6),
    ]
    frame = session.world.get_snapshot().frame
    outcomes = client.apply_batch_sync(batch, True)
    found["frames"] = session.world.tick() - frame
    session.run(1.0)
    physics = car.get_physics_control()
    physics.mass = 2500.0
    car.apply_physics_control(physics)
    found |= {
        "errors": [outcome.error for outcome in outcomes],
        "throttle": session.world.get_actor(outcomes[0].actor_id).get_control().throttle,
        "lamps": car.get_light_state() == lamps,
        "placed": [*xyz(car.get_location()), car.get_transform().rotation.yaw],
        "hidden": xyz(hidden.get_location()),
        "walker": [*xyz(walker.get_velocity()), walker.get_transform().rotation.yaw, walker.get_control().speed],
        "mass": car.get_physics_control().mass,
        "destroyed": [walker.destroy(), session.world.get_spectator().destroy()],
    }
    session.run(STEP)
    bike = session.library.find("vehicle.diamondback.century")
    found["bike"] = [bike.get_attribute("number_of_wheels").as_int(), bike.get_attribute("base_type").as_str()]
    return found | {"walkers_left": len(session.actors("walker.*"))}


def crashes(client):
    session, found, trials = Session(client), {}, {}
    for number, name in enumerate((LINCOLN, "static.prop.container", "walker.pedestrian.0001")):
        y = -500.0 - 50.0 * number
        car, other = session.spawn(y=y), session.spawn(name, x=12.0, y=y, z=1.0 * name.startswith("walker"))
        car.set_target_velocity(Vector3D(20.0, 0.0, 0.0))
        car.apply_control(VehicleControl(throttle=0.5))
        trials[name], found[name] = (car, other, *session.listen("collision", car)), {"least_gap": math.inf}
    for _ in range(40):
        session.world.tick()
        for name, (car, other, _, _) in trials.items():
            reach = car.bounding_box.extent.x + other.bounding_box.extent.x
            gap = other.get_location().x - car.get_location().x - reach
            found[name]["least_gap"] = min(found[name]["least_gap"], gap)
    for name, (car, other, sensor, heard) in trials.items():
        event = heard.get(timeout=10.0)
        found[name] |= {"ids": [event.actor.id == car.id, event.other_actor.id == other.id]}
        found[name] |= {
            "impulse": xyz(event.normal_impulse),
            "speed": car.get_velocity().x,
            "x": other.get_location().x,
        }
        sensor.stop()
        car.apply_control(VehicleControl(throttle=1.0, reverse=True))
    session.run(1.0)
    return found | {"backs_out": trials["static.prop.container"][0].get_velocity().x}


def sensors(client):
    session = Session(client, "hill")
    car = session.spawn(x=700.0, y=-900.0, yaw=30.0)
    car.enable_constant_velocity(Vector3D(8.0, 0.0, 0.0))
    car.apply_control(VehicleControl(steer=0.2))
    mount = Transform(Location(1.5, 0.5, 2.0), Rotation(10.0, 20.0, 30.0))
    listening = [
        session.listen("gnss", car, mount),
        session.listen("imu", car),
        session.listen("gnss", car, sensor_tick=0.25, noise_alt_bias=3.0),
    ]
    frames = [session.world.tick() for _ in range(20)]
    fixes, readings, slow = (
        [heard.get(timeout=10.0) for _ in range(n)] for (_, heard), n in zip(listening, (20, 20, 4), strict=True)
    )
    pose, fix, reading = car.get_transform(), fixes[-1], readings[-1]
    place = pose.transform(Location(1.5, 0.5, 2.0))
    expected, right = session.map.transform_to_geolocation(place), mount.get_right_vector()
    for sensor, _ in listening:
        sensor.stop()
    return {
        "frames": [[each.frame - frames[0] for each in heard] for heard in (fixes, readings, slow)],
        "fix": [
            [fix.latitude, fix.longitude, fix.altitude],
            [expected.latitude, expected.longitude, expected.altitude],
        ],
        "mounted": [xyz(fix.transform.location), xyz(place)],
        "right": [xyz(fix.transform.get_right_vector()), xyz(pose.transform_vector(right))],
        "biased": slow[0].altitude,
        "accelerometer": xyz(reading.accelerometer),
        "gyroscope": xyz(reading.gyroscope),
        "compass": [math.degrees(reading.compass), pose.rotation.yaw],
        "yaw_rate": car.get_angular_velocity().z,
    }


def lights(client):
    session = Session(client, "town")
    every = session.actors("traffic.traffic_light")

    def lanes(waypoints):
        return sorted({(waypoint.road_id, waypoint.lane_id) for waypoint in waypoints})

    def distance_to_junction(actor):
        waypoint = session.map.get_waypoint(actor.get_transform().transform(actor.trigger_volume.location))
        return next((n / 2 for n in range(1, 30) if waypoint.next(n / 2)[0].is_junction), None)

    found = {
        "stop_lanes": [lanes(light.get_stop_waypoints()) for light in every],
        "signal_lanes": [lanes(light.get_affected_lane_waypoints()) for light in every],
        "ids": [sorted(each.get_opendrive_id() for each in every)],
        "setbacks": [distance_to_junction(actor) for actor in every + session.actors("traffic.stop")],
        "stop_signs": len(session.actors("traffic.stop")),
    }
    found["ids"].append(sorted({mark.id for mark in session.map.get_all_landmarks_of_type("1000001")}))
    light = every[0]
    group = light.get_group_traffic_lights()
    near, far = (session.spawn_on(light.get_stop_waypoints()[0].previous(back)[0]) for back in (1.0, 30.0))
    for each in group:
        each.set_green_time(0.5), each.set_yellow_time(0.25), each.set_red_time(0.1)
    light.reset_group()
    found["cycle"] = []
    for _ in range(40):
        session.world.tick()
        found["cycle"].append("".join(str(each.state)[0] for each in group))
    light.freeze(True)
    light.set_state(carla.TrafficLightState.Yellow)
    session.run(2.0)
    found["frozen"] = [str(light.state), light.is_frozen(), light.get_green_time()]
    found["near"] = [
        near.is_at_traffic_light(),
        str(near.get_traffic_light_state()),
        near.get_traffic_light().id == light.id,
    ]
    return found | {
        "far": [far.is_at_traffic_light(), str(far.get_traffic_light_state())],
        "limit": far.get_speed_limit(),
        "road": session.map.get_waypoint(far.get_location()).road_id,
    }


def episodes(client):
    session = Session(client)
    car, world = session.spawn(), session.world
    world.set_weather(carla.WeatherParameters(precipitation=40.0))
    car.enable_constant_velocity(Vector3D(10.0, 0.0, 0.0))
    found = {"steps": [], "rain": world.get_weather().precipitation}
    for step in (0.25, 0.01, STEP):
        session.set_step(step)
        world.tick()
        before, x = world.get_snapshot().timestamp, car.get_location().x
        world.tick()
        found["steps"].append([world.get_snapshot().elapsed_seconds - before.elapsed_seconds, car.get_location().x - x])
    other = connect()
    seen = other.get_world()
    heard = queue.Queue()
    seen.on_tick(heard.put)
    frame = world.tick()
    while (snapshot := heard.get(timeout=10.0)).frame < frame:
        pass
    found["second_client"] = [snapshot.frame - frame, snapshot.has_actor(car.id)]
    text = session.map.to_opendrive().replace('name="highway"', 'name="mine"')
    sent = Session(client, opendrive=text)
    found["sent"] = [
        sent.map.name,
        sent.map.to_opendrive() == text,
        sent.world.id != world.id,
        sent.actors("vehicle.*"),
    ]
    found["still_synchronous"] = client.reload_world(False).get_settings().synchronous_mode
    free = client.reload_world()
    first, second = free.wait_for_tick(), free.wait_for_tick()
    found["free"] = [free.get_settings().synchronous_mode, second.frame > first.frame]
    return found | {"maps": client.get_available_maps(), "version": client.get_server_version()}


def refusals(client):
    session = Session(client)
    car, world = session.spawn(), session.world
    world.debug.draw_point(Location())
    car.add_angular_impulse(Vector3D(1.0, 0.0, 0.0))
    paint = "wall", carla.MaterialParameter.Diffuse, carla.TextureColor(1, 1)
    return {
        "sensor.camera.rgb": error_of(lambda: session.spawn("sensor.camera.rgb")),
        "sensor.lidar.ray_cast": error_of(lambda: session.spawn("sensor.lidar.ray_cast")),
        "cast_ray": error_of(lambda: world.cast_ray(Location(), Location(x=1.0))),
        "start_recorder": error_of(lambda: client.start_recorder("log")),
        "apply_color_texture_to_objects": error_of(lambda: world.apply_color_texture_to_object(*paint)),
        "Map 'Town99' not found": error_of(lambda: client.load_world("Town99")),
        "not well-formed": error_of(lambda: client.generate_opendrive_world("<OpenDRIVE")),
        "fixed_delta_seconds is 5": error_of(lambda: session.set_step(5.0)),
        "sensor_tick of sensor.other.imu is '1e20'": error_of(lambda: session.listen("imu", car, sensor_tick="1e20")),
    }


if __name__ == "__main__":
    results, the_client = {}, connect()
    for program in sys.argv[2:]:
        try:
            results[program] = globals()[program](the_client)
        except Exception:
            results[program] = traceback.format_exc()
    print(json.dumps(results))
