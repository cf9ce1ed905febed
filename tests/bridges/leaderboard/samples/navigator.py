"""An agent that imports nothing of the Leaderboard, and drives by GNSS, compass and speedometer alone.

Its config names a fault, which it commits in its first episode only.
"""

import math
import os
import time
from pathlib import Path

import carla

METRES_IN_A_DEGREE = 111_319.5
STREAMED = [{"type": "sensor.other.gnss", "id": "gps"}, {"type": "sensor.other.imu", "id": "imu"}]
CAMERA = {"type": "sensor.camera.rgb", "id": "front", "width": 64, "height": 48, "fov": 90}


def get_entry_point():
    return "Navigator"


class Navigator:
    def __init__(self, carla_host, carla_port, debug=False):
        self.client = carla.Client(carla_host, carla_port, 1)

    def set_global_plan(self, gps, world):
        self.plan = [(point["lat"], point["lon"]) for point, _ in gps]

    def setup(self, config):
        self.fault = None if Path(config).exists() else config  # the empty name is that of the folder
        Path(config).touch()

    def sensors(self):
        return [*STREAMED, {"type": "sensor.speedometer", "id": "speed"}, *[CAMERA] * (self.fault == "camera")]

    def run_step(self, input_data, timestamp):
        print("What an agent prints is no answer.")
        assert len({frame for frame, _ in input_data.values()}) == 1
        if timestamp > 0.12 and self.fault:
            return self.fail()
        (latitude, longitude, _), compass = input_data["gps"][1], input_data["imu"][1][-1]
        while True:
            north = (self.plan[0][0] - latitude) * METRES_IN_A_DEGREE
            east = (self.plan[0][1] - longitude) * METRES_IN_A_DEGREE * math.cos(math.radians(latitude))
            if math.hypot(north, east) > 6.0 or len(self.plan) == 1:
                break
            del self.plan[0]
        to_the_right = (math.atan2(east, north) - compass + math.pi) % math.tau - math.pi
        return carla.VehicleControl(throttle=7.0 * (input_data["speed"][1]["speed"] < 7.0), steer=to_the_right)

    def fail(self):
        if self.fault == "hang":
            time.sleep(600)
        if self.fault == "abort":
            os.kill(os.getpid(), 9)
        if self.fault == "server":
            os.kill(int(os.environ["SERVER"]), 9)
        if self.fault in ("raise", "server"):
            raise ValueError("lost the plot")
        return carla.VehicleControl(steer=math.nan)
