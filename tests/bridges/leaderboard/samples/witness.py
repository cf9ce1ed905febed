"""Agents in the shapes of the Leaderboard's base classes. Each writes down what it was given, in its config file."""

import json
import os
from pathlib import Path

import carla
from srunner.scenariomanager.carla_data_provider import CarlaDataProvider


def get_entry_point():
    return os.environ["WITNESS"]


class Inbox(dict):
    def register_sensor(self, tag, kind, sensor):
        pass

    def update_sensor(self, tag, data, frame):
        self[tag] = data


class TraceCollector:
    def begin(self, *args):
        self.sensor_interface, self.calls, self.steps = Inbox(), [["init", *args]], []

    def setup(self, config):
        self.file = Path(config)
        self.calls.append(["setup", CarlaDataProvider._carla_actor_pool != {}])

    def set_global_plan(self, gps, world):
        self.calls.append(["plan", world[0][1].name])
        self.start = world[0][0].location

    def sensors(self):
        return [
            {"type": "sensor.speedometer", "id": "speed"},
            {"type": "sensor.opendrive_map", "id": "map", "reading_frequency": 5},
        ]

    def __call__(self):
        pool = CarlaDataProvider._carla_actor_pool.values()
        hero = next(actor for actor in pool if actor.attributes["role_name"] == "hero")
        step = {"tags": list(self.sensor_interface), "actors": len(pool), "hero": hero.type_id}
        step["from_start"] = CarlaDataProvider._actor_location_map[hero].distance(self.start)
        hero.bounding_box.extent.x = 0.0
        step["length"] = 2.0 * hero.bounding_box.extent.x
        self.steps.append(step | {"speed": self.sensor_interface["speed"]["speed"]})
        self.sensor_interface.clear()
        return carla.VehicleControl(throttle=1.0, reverse=True)

    def destroy(self):
        self.file.write_text(json.dumps({"calls": self.calls, "steps": self.steps}))


class One(TraceCollector):
    def __init__(self, path_to_conf_file):
        self.begin()
        self.setup(path_to_conf_file)


class Base(TraceCollector):
    def __init__(self, carla_host, carla_port, debug=False):
        self.begin(carla_host, debug)


class Two(Base):
    def __init__(self, *args, **keywords):
        super().__init__(*args, **keywords)


class Bench(Base):
    def get_metric_info(self):
        return {}

    def setup(self, config):
        file, name = config.split("+")
        super().setup(file)
        self.calls.append(name)


class Fork(TraceCollector):
    def __init__(self, path_to_conf_file, route_index=None):
        self.begin(route_index)

    def setup(self, path_to_conf_file, traffic_manager):
        super().setup(path_to_conf_file)

    def destroy(self, results):
        super().destroy()
