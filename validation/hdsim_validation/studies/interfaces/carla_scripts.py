"""Scripts that drive `hdsim carla serve` through CARLA's real client. They judge by the client's map, never hdsim's.

Each runs in a process of its own, since a fault on the wire kills the client's. The Traffic Manager listens on every
interface, so a script that starts it gets a network of its own, with only loopback in it.
"""

import json
import os
import random
import socket
import struct
import subprocess
import sys
import threading
import time
from collections import Counter
from importlib.util import find_spec
from shutil import which
from typing import Any

from hdsim.errors import InputError, missing_extra
from hdsim_validation.carla_server_process import ServerProcess, running_server

STEP = 0.05  # s
ISOLATE = ("unshare", "--net", "--map-root-user")
QUEUE_REACH = 8.0  # m from a vehicle's front to the junction, within which it is first at its light
# Once in very many ticks the Traffic Manager misses a wake-up between two of its threads, and `tick` never returns.
PATIENCE, STALLED, ATTEMPTS = 40.0, 75, 3  # s without a frame, the exit code that follows, and tries in all
_SET_FLAGS, _UP = 0x8914, 0x1  # SIOCSIFFLAGS and IFF_UP


def why_unavailable(isolated: bool) -> str | None:
    """What keeps a script from running on this machine."""
    if not (find_spec("carla") and find_spec("msgpack")):
        return str(missing_extra("Driving with CARLA's client", "carla"))
    if isolated and (not which(ISOLATE[0]) or subprocess.run([*ISOLATE, "true"], capture_output=True).returncode):
        return "The Traffic Manager listens on every interface, and `unshare` cannot make a network namespace here."
    return None


def run_script(name: str, flags: list[str], *runs: dict[str, Any]) -> list[dict[str, float]]:
    """Start a server with `flags`, and run the script on it once with each set of keywords."""
    isolated = name == "autopilot"
    if reason := why_unavailable(isolated):
        raise InputError(reason)
    program = f"from {__name__} import _main; _main()"
    command = [*ISOLATE * isolated, sys.executable, "-c", program, json.dumps([name, flags, runs])]
    for _ in range(ATTEMPTS):
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode != STALLED:
            break
    if done.returncode:
        raise InputError(f"The script '{name}' ended with {done.returncode}: {done.stderr.strip()[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def _synchronous(client: Any) -> Any:
    world = client.get_world()
    settings = world.get_settings()
    settings.synchronous_mode, settings.fixed_delta_seconds = True, STEP
    world.apply_settings(settings)
    return client.reload_world(False)


def _cpu_seconds(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # the id of Linux's CPU clock for that process


def rate(client: Any, server: int, ticks: int) -> dict[str, float]:
    """One car among the server's own drivers. Each tick it is given a control, and its pose is read."""
    import carla

    world = _synchronous(client)
    lincoln = world.get_blueprint_library().find("vehicle.lincoln.mkz_2020")
    car = next(filter(None, (world.try_spawn_actor(lincoln, point) for point in world.get_map().get_spawn_points())))
    started, server_cpu, client_cpu = time.perf_counter(), _cpu_seconds(server), time.process_time()
    for tick in range(ticks):
        car.apply_control(carla.VehicleControl(throttle=0.3, reverse=tick % 80 >= 40))
        world.tick()
        car.get_transform()
    return {
        "ticks_per_s": ticks / (time.perf_counter() - started),
        "server_cpu_ms": 1e3 * (_cpu_seconds(server) - server_cpu) / ticks,
        "client_cpu_ms": 1e3 * (time.process_time() - client_cpu) / ticks,
        "vehicles": len(world.get_actors().filter("vehicle.*")),
    }


def _lights_by_entry(world: Any) -> dict[tuple[int, int], Any]:
    """The light of each road and lane, by the file's signals. One that hdsim added is found by its trigger volume."""
    lights = {}
    for light in world.get_actors().filter("traffic.traffic_light"):
        for waypoint in light.get_affected_lane_waypoints() or light.get_stop_waypoints():
            while waypoint and waypoint.is_junction:
                waypoint = next(iter(waypoint.previous(0.5)), None)
            if waypoint:
                lights[waypoint.road_id, waypoint.lane_id] = light
    return lights


class _LaneAndLightChecker:
    def __init__(self, world: Any) -> None:
        self._map, self._lights = world.get_map(), _lights_by_entry(world)
        self._last_lane: dict[tuple[int, float], Any] = {}
        self._waiting: set[int] = set()
        self.counts, self.offsets = Counter[str](), list[float]()

    def look(self, car: Any, half_length: float) -> None:
        import carla

        pose, speed, counts = car.get_transform(), car.get_velocity().length(), self.counts
        here = self._map.get_waypoint(pose.location)
        gap, lane = pose.location - here.transform.location, here.transform
        counts["samples"] += 1
        counts["off_lane"] += gap.length() > 0.5 * here.lane_width
        if not here.is_junction:
            self.offsets.append(abs(gap.dot(lane.get_right_vector())))
            counts["wrong_way"] += lane.get_forward_vector().dot(pose.get_forward_vector()) < 0.0
        for ahead in (0.0, half_length):
            now = self._map.get_waypoint(pose.transform(carla.Location(x=ahead))) if ahead else here
            before, self._last_lane[car.id, ahead] = self._last_lane.get((car.id, ahead), now), now
            light = self._lights.get((before.road_id, before.lane_id))
            if light is None or before.is_junction:
                continue
            is_red = light.state == carla.TrafficLightState.Red
            if now.is_junction:
                counts["lit_entries"] += not ahead
                counts["red_entries" if not ahead else "red_noses"] += is_red
                self._waiting.discard(car.id)
            elif ahead and is_red and speed < 0.1 and any(each.is_junction for each in now.next(QUEUE_REACH)):
                counts["red_stops"] += car.id not in self._waiting
                self._waiting.add(car.id)


def autopilot(
    client: Any, server: int, vehicles: int, seconds: float, seed: int, ignore_lights: bool
) -> dict[str, float]:
    """CARLA's Traffic Manager drives. It changes no lanes, so that the distance from a lane's centre is an error."""
    import carla

    world, manager, rng = _synchronous(client), client.get_trafficmanager(), random.Random(seed)
    manager.set_synchronous_mode(True)
    manager.set_random_device_seed(seed)
    library, hits = world.get_blueprint_library(), set()
    models = sorted((each for each in library.filter("vehicle.*") if each.get_attribute("base_type") == "car"), key=str)
    cars, sensors = [], []
    for point in rng.sample(world.get_map().get_spawn_points(), vehicles):
        cars.append(car := world.spawn_actor(rng.choice(models), point))
        sensors.append(world.spawn_actor(library.find("sensor.other.collision"), carla.Transform(), attach_to=car))
        sensors[-1].listen(lambda event: hits.add(frozenset((event.actor.id, event.other_actor.id))))
        car.set_autopilot(True)
        manager.auto_lane_change(car, False)
        manager.ignore_lights_percentage(car, 100.0 * ignore_lights)
    checker, halves, driven = _LaneAndLightChecker(world), [car.bounding_box.extent.x for car in cars], [0.0] * vehicles
    for tick in range(round(seconds / STEP)):
        world.tick()
        for number, car in enumerate(cars if tick % 2 and tick * STEP > 1.0 else ()):
            checker.look(car, halves[number])
            driven[number] += car.get_velocity().length() * 2.0 * STEP
    for sensor in sensors:
        sensor.stop()
    manager.shut_down()
    offsets, names = sorted(checker.offsets), "samples off_lane wrong_way lit_entries red_entries red_noses red_stops"
    return {
        **{name: checker.counts[name] for name in names.split()},
        "offset_median": offsets[len(offsets) // 2],
        "offset_p99": offsets[len(offsets) * 99 // 100],
        "offset_max": offsets[-1],
        "km": sum(driven) / 1e3,
        "least_m": min(driven),
        "collisions": sum(0 not in pair for pair in hits),  # 0 is a kerb
    }


def _raise_loopback() -> None:
    import fcntl

    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _end_if_stalled(client: Any, server: ServerProcess) -> None:
    frame = None
    while frame != (frame := client.get_world().get_snapshot().frame):
        time.sleep(PATIENCE)
    print(f"No frame came for {PATIENCE:g} s.", file=sys.stderr, flush=True)
    server.process.kill()
    os._exit(STALLED)


def _main() -> None:
    import carla

    name, flags, runs = json.loads(sys.argv[1])
    if name == "autopilot":
        _raise_loopback()
    with running_server(*flags) as server:
        client = carla.Client("127.0.0.1", server.port)
        client.set_timeout(30.0)
        watching = threading.Timer(PATIENCE, _end_if_stalled, (client, server))
        watching.daemon = True
        watching.start()
        script: Any = {"rate": rate, "autopilot": autopilot}[name]
        print(json.dumps([script(client, server.process.pid, **keywords) for keywords in runs]), flush=True)
    os._exit(0)  # a normal exit would upset the client's threads, whose server is gone
