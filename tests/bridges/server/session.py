"""What the programs for the real client share."""

import queue
import sys

import carla
from carla import Location, Rotation, Transform

STEP = 0.05
LINCOLN = "vehicle.lincoln.mkz_2020"


def connect():
    client = carla.Client("127.0.0.1", int(sys.argv[1]))
    client.set_timeout(30.0)
    return client


def xyz(vector):
    return [vector.x, vector.y, vector.z]


def error_of(action):
    try:
        action()
    except RuntimeError as error:
        return str(error)


class Session:
    """A fresh synchronous world."""

    def __init__(self, client, town="highway", opendrive=None):
        self.client, self.world = client, client.get_world()
        self.set_step(STEP)
        if opendrive:
            self.world = client.generate_opendrive_world(opendrive, reset_settings=False)
        else:
            self.world = client.load_world(town, False)
        self.map, self.library = self.world.get_map(), self.world.get_blueprint_library()

    def set_step(self, step):
        self.world.apply_settings(carla.WorldSettings(synchronous_mode=True, fixed_delta_seconds=step))

    def run(self, seconds):
        for _ in range(round(seconds / STEP)):
            self.world.tick()

    def spawn(self, name=LINCOLN, x=0.0, y=-500.0, yaw=0.0, z=0.0):
        """By default on the open ground beside the map."""
        return self.world.spawn_actor(self.library.find(name), Transform(Location(x, y, z), Rotation(yaw=yaw)))

    def spawn_on(self, waypoint, name=LINCOLN):
        pose = waypoint.transform
        return self.spawn(name, pose.location.x, pose.location.y, pose.rotation.yaw, pose.location.z + 0.5)

    def listen(self, name, parent, mount=None, **attributes):
        blueprint, heard = self.library.find(f"sensor.other.{name}"), queue.Queue()
        for key, value in attributes.items():
            blueprint.set_attribute(key, str(value))
        sensor = self.world.spawn_actor(blueprint, mount or Transform(), attach_to=parent)
        sensor.listen(heard.put)
        return sensor, heard

    def actors(self, pattern):
        return list(self.world.get_actors().filter(pattern))
