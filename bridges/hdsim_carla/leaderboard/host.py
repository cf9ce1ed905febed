"""Runs a Leaderboard agent, as a second client of the CARLA server that hdsim ticks. It never ticks.

This is a script for the agent's own Python, 3.7 or later. It needs `carla` and numpy, and nothing of hdsim.
Each line on stdin is a JSON request, answered by the method of `Host` that its type names.
"""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import json
import math
import os
import random
import re
import sys
import threading
import traceback
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import Any

EARTH_RADIUS = 6378137.0  # m
REGISTERED = ("vehicle.", "walker.", "static.prop.")  # the kinds of actor that ScenarioRunner knows of
ROAD_OPTIONS = ("LEFT", "RIGHT", "STRAIGHT", "LANEFOLLOW", "CHANGELANELEFT", "CHANGELANERIGHT")  # numbered from 1

carla: Any
np: Any


class Host:
    def load(self, file: str, path: list[str]) -> dict[str, Any]:
        global carla, np
        sys.path[:0] = [str(Path(file).parent), *path]
        try:
            carla, np = importlib.import_module("carla"), importlib.import_module("numpy")
            self._boxes = _remember_boxes()
            name = Path(file).stem
            spec: Any = importlib.util.spec_from_file_location(f"_{name}" if name in sys.modules else name, file)
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            self._class = getattr(module, module.get_entry_point())
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            theirs = [each for each in frames if each.filename != __file__ and "importlib" not in each.filename]
            place = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
            missing = error.name if isinstance(error, ModuleNotFoundError) else None
            return {"problem": f"{type(error).__name__}: {error}{place}", "missing": missing}
        if getattr(self._class, "get_ros_version", lambda: -1)() != -1:
            return {"problem": "it is a ROS agent, and hdsim starts no ROS bridge"}
        return {"is_2x": _takes_host(self._class) or hasattr(self._class, "get_ros_version")}

    def connect(self, host: str, port: int, hero: int, timeout: float) -> dict[str, Any]:
        self._address, client = (host, port), carla.Client(host, port)
        client.set_timeout(timeout)
        versions = [client.get_client_version(), client.get_server_version()]
        if versions[0] != versions[1] and all(re.fullmatch(r"\d+\.\d+\.\d+", each) for each in versions):
            return {"mismatch": versions}  # the next call could abort the process
        self._world = client.get_world()
        self._boxes.clear()
        self._hero, self._map = self._world.get_actors([hero])[0], self._world.get_map()
        self._provider = Provider(client, self._world, self._hero)
        self._sensors = Sensors(self._world, self._map, self._hero)
        return {}

    def build(self, config: str, route_id: str, plan: list[Any], seed: int) -> dict[str, Any]:
        random.seed(seed)
        np.random.seed(seed % 2**32)
        if "torch" in sys.modules:
            sys.modules["torch"].manual_seed(seed)
        options = _optional("agents.navigation.local_planner", "RoadOption", IntEnum("RoadOption", ROAD_OPTIONS))
        route = [(_transform(pose), options[option]) for *pose, option in plan]
        origin = self._map.transform_to_geolocation(carla.Location())
        gps = [(dict(zip(("lat", "lon", "z"), _gps(origin, pose.location))), option) for pose, option in route]
        self._provider.set_route(route)
        if hasattr(self._class, "get_metric_info"):  # Bench2Drive's base class. Its agents save under this name
            config += f"+RouteScenario_{route_id}_rep0_{self._map.name.rpartition('/')[2]}_hdsim_{seed}"
        # 1.0's constructor calls `setup` itself. 2.x's leaves that to the evaluator, and so do some forks' of 1.0's.
        agent = self._agent = self._class.__new__(self._class)
        setup, set_up = agent.setup, []
        agent.setup = lambda *args, **keywords: set_up.append(setup(*args, **keywords))
        takes_host = _takes_host(self._class)
        _call(agent.__init__, *((*self._address, False) if takes_host else (config,)), route_index=route_id)
        vars(agent).pop("setup")
        agent.set_global_plan(gps, route)
        if not set_up:
            _call(setup, config, route_index=route_id)
        caller = getattr(agent.__call__, "__globals__", {}) if callable(agent) else {}
        if caller.get("__name__", "").startswith("leaderboard."):
            caller["print"] = lambda *args, **keywords: None  # the Leaderboard prints the time in every tick
        return {"sensors": agent.sensors()}

    def attach(self, sensors: list[dict[str, Any]]) -> dict[str, Any]:
        self._interface, self._time = getattr(self._agent, "sensor_interface", None), 0.0
        for sensor in sensors:
            try:
                actor = self._sensors.add(sensor)
            except (IndexError, RuntimeError) as error:
                return {"refused": sensor, "problem": str(error)}
            if self._interface is not None:
                self._interface.register_sensor(sensor["id"], sensor["type"], actor)
        return {}

    def sense(self, frame: int, patience: float) -> dict[str, Any]:
        return {"silent": self._sensors.wait(frame, patience)}

    def step(self) -> dict[str, Any]:
        snapshot = self._world.get_snapshot()
        self._boxes.clear()
        self._provider.update(snapshot)
        self._time += snapshot.timestamp.delta_seconds
        readings = self._sensors.read(self._time)
        if self._interface is not None and callable(self._agent):
            for tag, data in readings.items():
                self._interface.update_sensor(tag, data, snapshot.frame)
            control = _call(self._agent, sensors=list(self._sensors.actors.items()))
        else:
            control = self._agent.run_step({tag: (snapshot.frame, data) for tag, data in readings.items()}, self._time)
        if not isinstance(control, carla.VehicleControl):
            raise TypeError(f"run_step() returned {control!r:.200}; it must return a carla.VehicleControl.")
        return {"pedals": [control.throttle, control.steer, control.brake, control.hand_brake, control.reverse]}

    def end(self) -> dict[str, Any]:
        try:
            _call(getattr(self._agent, "destroy", lambda: None))
        except Exception:
            traceback.print_exc()  # a fault in the agent's clean-up changes no result
        self._sensors.close()
        self._provider.close()
        vars(self).pop("_agent")  # frees the agent's memory before the next one is built
        return {}


class Provider:
    """Keeps ScenarioRunner's `CarlaDataProvider` and `GameTime` filled, where they can be imported."""

    def __init__(self, client: Any, world: Any, hero: Any) -> None:
        self._data = _optional("srunner.scenariomanager.carla_data_provider", "CarlaDataProvider")
        self._clock = _optional("srunner.scenariomanager.timer", "GameTime")
        self._world, self._seen = world, {hero.id}
        if self._clock:
            self._clock.restart()
        if self._data:
            self._data.set_client(client)
            self._data.set_world(world)
            self._register(hero)
            self._follow(world.get_snapshot())

    def set_route(self, route: list[Any]) -> None:
        if hasattr(self._data, "set_ego_vehicle_route"):
            self._data.set_ego_vehicle_route([(pose.location, option) for pose, option in route])

    def update(self, snapshot: Any) -> None:
        if self._clock:
            self._clock.on_carla_tick(snapshot.timestamp)
        if self._data:
            self._follow(snapshot)

    def close(self) -> None:
        if self._data:
            self._forget(self._seen)  # or `cleanup` would destroy them
            self._data.cleanup()

    def _follow(self, snapshot: Any) -> None:
        present = {actor.id for actor in snapshot}
        self._forget(self._seen - present)
        for actor in self._world.get_actors(sorted(present - self._seen)):
            if actor.type_id.startswith(REGISTERED) and not self._data.actor_id_exists(actor.id):
                self._register(actor)
        self._seen = present
        self._data.on_carla_tick()

    def _register(self, actor: Any) -> None:
        self._data.register_actor(actor)
        self._data._carla_actor_pool[actor.id] = actor

    def _forget(self, ids: set[int]) -> None:
        """Unregister actors. `CarlaDataProvider` has no call for this, except one that destroys the actor too."""
        for actor in [self._data._carla_actor_pool.pop(each, None) for each in ids]:
            for name in ("_actor_velocity_map", "_actor_location_map", "_actor_transform_map"):
                getattr(self._data, name).pop(actor, None)


class Sensors:
    """The newest measurement of each sensor, in the Leaderboard's forms. hdsim destroys the actors."""

    def __init__(self, world: Any, road_map: Any, hero: Any) -> None:
        self._world, self._map, self._hero = world, road_map, hero
        self._origin = road_map.transform_to_geolocation(carla.Location())
        self._wanted: list[dict[str, Any]] = []
        self.actors: dict[Any, Any] = {}
        self._newest: dict[Any, Any] = {}  # by sensor id; the key None holds the world's snapshot
        self._arrival = threading.Condition()
        self._subscription = world.on_tick(partial(self._keep, None))
        self._keep(None, world.get_snapshot())

    def add(self, sensor: dict[str, Any]) -> Any:
        self._wanted.append(dict(sensor, due=0.0))
        if sensor["pose"] is None:
            return None
        blueprint = self._world.get_blueprint_library().find(sensor["type"])
        for name, value in sensor["attributes"].items():
            blueprint.set_attribute(name, value)
        actor = self.actors[sensor["id"]] = self._world.spawn_actor(blueprint, _transform(sensor["pose"]), self._hero)
        actor.listen(partial(self._keep, sensor["id"]))
        return actor

    def wait(self, frame: int, patience: float) -> list[Any]:
        """Wait up to `patience` seconds for `frame`, and return the sensors that have still not sent it."""

        def silent() -> list[Any]:
            return [tag for tag in (None, *self.actors) if getattr(self._newest.get(tag), "frame", -1) < frame]

        with self._arrival:
            self._arrival.wait_for(lambda: not silent(), patience)
            return silent()

    def read(self, time: float) -> dict[Any, Any]:
        due = [sensor for sensor in self._wanted if sensor["due"] <= time + 1e-6]
        for sensor in due:
            sensor["due"] = time + sensor["period"]
        return {sensor["id"]: self._parse(sensor["type"], self._newest.get(sensor["id"])) for sensor in due}

    def close(self) -> None:
        self._world.remove_on_tick(self._subscription)
        for actor in self.actors.values():
            actor.stop()

    def _keep(self, tag: Any, measurement: Any) -> None:
        with self._arrival:
            if measurement.frame >= getattr(self._newest.get(tag), "frame", -1):
                self._newest[tag] = measurement
                self._arrival.notify()

    def _parse(self, kind: str, data: Any) -> Any:
        if kind == "sensor.opendrive_map":
            return {"opendrive": self._map.to_opendrive()}
        if kind == "sensor.speedometer":
            return {"speed": np.float64(self._hero.get_velocity().dot(self._hero.get_transform().get_forward_vector()))}
        if kind == "sensor.other.imu":
            motion = [getattr(vector, axis) for vector in (data.accelerometer, data.gyroscope) for axis in "xyz"]
            return np.array([*motion, data.compass])
        if kind == "sensor.other.gnss":
            # CARLA 0.9.16 mirrors latitude. Agents expect the plan's projection, so only the reading's error is kept.
            exact = self._map.transform_to_geolocation(data.transform.location)
            error = [getattr(data, name) - getattr(exact, name) for name in ("latitude", "longitude", "altitude")]
            return np.add(_gps(self._origin, data.transform.location), error)
        if kind.startswith("sensor.camera."):
            return np.frombuffer(data.raw_data, np.uint8).reshape(data.height, data.width, 4).copy()
        points = np.frombuffer(data.raw_data, np.float32).reshape(-1, 4)
        return (points[:, ::-1] if kind == "sensor.other.radar" else points).copy()


def _remember_boxes() -> dict[int, Any]:
    """Cache `bounding_box`: 0.9.16 asks the server at each use, and agents made for 0.9.15 use it all the time."""
    boxes: dict[int, Any] = {}
    ask = carla.Actor.bounding_box.fget

    def box_of(actor: Any) -> Any:
        if actor.id not in boxes:
            boxes[actor.id] = ask(actor)
        box = carla.BoundingBox(boxes[actor.id].location, boxes[actor.id].extent)
        box.rotation = boxes[actor.id].rotation
        return box

    carla.Actor.bounding_box = property(box_of)
    return boxes


def _gps(origin: Any, location: Any) -> tuple[float, float, float]:
    """Mercator's projection, true to scale at the origin, with north along -y."""
    radius = EARTH_RADIUS * math.cos(math.radians(origin.latitude))
    northing = math.asinh(math.tan(math.radians(origin.latitude))) - location.y / radius
    latitude = math.degrees(math.atan(math.sinh(northing)))
    return latitude, origin.longitude + math.degrees(location.x / radius), location.z


def _transform(pose: list[float]) -> Any:
    """A `carla.Transform` from x, y, z, pitch, yaw and roll."""
    return carla.Transform(carla.Location(*pose[:3]), carla.Rotation(*pose[3:]))


def _optional(module: str, name: str, otherwise: Any = None) -> Any:
    try:
        return getattr(importlib.import_module(module), name)
    except ImportError:
        return otherwise


def _takes_host(agent_class: Any) -> bool:
    """Whether the constructor is 2.x's, (host, port, debug). One that takes `*args` is looked through."""
    for each in agent_class.__mro__:
        parameters = list(inspect.signature(each.__init__).parameters.values())[1:]
        if not parameters or parameters[0].kind is not parameters[0].VAR_POSITIONAL:
            named = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
            return len(named) > 1 and ("host" in named[0].name or "port" in named[1].name)
    return False


def _call(function: Any, *args: Any, **offered: Any) -> Any:
    """Call a method to which forks may add parameters. Each gets its `offered` value, else its default, else None."""
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    if not any(p.kind is p.VAR_POSITIONAL for p in parameters):
        args = args[: len(named)]
    rest = [p.name for p in named[len(args) :] if p.name in offered or p.default is p.empty]
    return function(*args, **{name: offered.get(name) for name in rest})


def main() -> None:
    # The protocol gets descriptors of its own, so that neither print() nor native code can disturb it.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    sys.path[:] = [folder for folder in sys.path if folder != str(Path(__file__).resolve().parent)]
    host = Host()
    for line in requests:
        request = json.loads(line)
        try:
            reply = {"type": "done", **getattr(host, request.pop("type"))(**request)}
            text = json.dumps(reply, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
        except (Exception, SystemExit):
            text = json.dumps({"type": "error", "message": traceback.format_exc()})
        replies.write(text.encode() + b"\n")
        replies.flush()


if __name__ == "__main__":
    main()
