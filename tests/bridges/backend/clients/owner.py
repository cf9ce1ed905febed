"""Owns and ticks a world, as the Leaderboard does, while our drivers take over its cars. Prints what it saw."""

import json
import signal
import subprocess
import sys
import time

import carla

port, mode = int(sys.argv[1]), sys.argv[2]
client = carla.Client("127.0.0.1", port)
client.set_timeout(60.0)
STEP, HERO_AHEAD = 0.1, 40.0


def synchronous(world, on=True):
    settings = world.get_settings()
    settings.synchronous_mode, settings.fixed_delta_seconds = on, STEP if on else None
    world.apply_settings(settings)
    return world


def stage(world):
    """A hero that stands in the only lane, and a car of the background some way behind it."""
    lanes = (point for point in world.get_map().generate_waypoints(10.0) if not point.is_junction)
    behind, ahead = next(
        (point, onward[0])
        for point in lanes
        if len(onward := point.next(HERO_AHEAD)) == 1 and onward[0].road_id == point.road_id
    )
    cars = []
    for role, point in (("background", behind), ("hero", ahead)):
        blueprint, where = world.get_blueprint_library().find("vehicle.lincoln.mkz_2020"), point.transform
        blueprint.set_attribute("role_name", role)
        where.location.z += 0.2
        cars.append(world.spawn_actor(blueprint, where))
    return cars


def watch(world, tick):
    car, hero = stage(world)
    speeds, gaps = [], []
    for _ in range(round(14.0 / STEP)):
        world.tick()
        tick(car)
        speeds.append(car.get_velocity().length())
        gaps.append(car.get_location().distance(hero.get_location()) - 2.0 * car.bounding_box.extent.x)
    return {"fastest": max(speeds), "speed": speeds[-1], "gap": min(gaps), "own": count(world, "hdsim")}


def count(world, role):
    return sum(actor.attributes.get("role_name") == role for actor in world.get_actors())


def pace(car):
    """Slowly enough for a process apart, and not at all far until that has taken the car over."""
    deadline = time.monotonic() + (0.01 if car.get_velocity().length() > 0.1 or car.get_control().brake else 0.3)
    while time.monotonic() < deadline:
        time.sleep(0.005)


world = synchronous(client.load_world("roundabout"))
if mode == "inside":
    from hdsim_scenarios import CarlaTraffic

    with CarlaTraffic(client, adopt="background", vehicles=2) as traffic:
        seen = [watch(world, lambda car: traffic.tick())]
        seen.append(watch(world := client.reload_world(False), lambda car: traffic.tick()))
    counts = traffic.counts
else:
    flags = ["carla", "traffic", "--port", str(port), "--adopt", "background", "--vehicles", "2", "--json"]
    command = [sys.executable, "-c", "from hdsim_cli.main import main; main()", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as traffic:
        try:
            while "Attached" not in (line := traffic.stderr.readline()):
                assert line, "it ended before it attached"
            seen = [watch(world, pace)]
            world = client.reload_world(False)
            while "new world" not in (line := traffic.stderr.readline()):
                assert line, "it did not survive the reload"
            seen.append(watch(world, pace))
        finally:
            traffic.send_signal(signal.SIGINT)
        counts = json.loads(traffic.communicate(timeout=60)[0])
world.tick()
left = {role: count(world, role) for role in ("hdsim", "background", "hero")}
synchronous(client.reload_world(False), on=False)
print(json.dumps({"seen": seen, "counts": counts, "left": left}))
