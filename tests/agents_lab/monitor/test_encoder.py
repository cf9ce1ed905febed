import math

import numpy as np
import pytest

from hdsim.engine.state import COMMAND
from hdsim.jit import table
from hdsim.routes.route import Route
from hdsim.stack.frame import FRAME
from hdsim_agents_lab.monitor.encoder import HORIZON, URGENCIES, ObservationEncoder
from support.stacks import town


def encode(*scenes, bend=0.0):
    """The stack goes east at 10 m/s. Each frame, 0.2 s after the last, lists objects as (x, y, heading, speed)."""
    turned = bend * np.arange(120.0)
    steps = np.column_stack([np.cos(turned), np.sin(turned), 0 * turned])
    lanes = np.zeros(120, np.int32)
    encoder = ObservationEncoder(
        town()[0].roads, Route("0", lanes[:1], 0, 0, np.cumsum(steps, 0) - steps, lanes, 119.0)
    )
    for number, objects in enumerate(scenes):
        frames = table(1, FRAME)
        frame, ego = frames[0], frames[0]["ego"]
        frame["t"], frame["object_count"], frame["route_start"] = 0.2 * number, len(objects), 1
        ego["speed"], ego["length"], ego["width"] = 10.0, 4.0, 2.0
        for actor, (seen, (x, y, heading, speed)) in enumerate(zip(frame["objects"], objects, strict=False), 1):
            seen["id"], seen["x"], seen["y"], seen["heading"], seen["length"], seen["width"] = (
                actor,
                x,
                y,
                heading,
                4,
                2,
            )
            seen["vx"], seen["vy"] = speed * math.cos(heading), speed * math.sin(heading)
        vector = encoder(frames, table(1, COMMAND), 0)
    return vector


def times_to_collision(vector):
    return dict(zip(URGENCIES, HORIZON * (1.0 - vector[: len(URGENCIES)]), strict=True))


@pytest.mark.parametrize(
    ("other", "seconds"),
    [
        ((24, 0, 0, 0), 2.0),
        ((24, 0, math.pi, 15), 0.8),
        ((-14, 0, 0, 14), 2.5),
        ((20, -20, math.pi / 2, 10), 1.7),
        ((24, 3.5, math.pi, 15), HORIZON),
        ((24, 0, 0, 10), HORIZON),
    ],
)
def test_time_to_collision_of_the_boxes(other, seconds):
    assert list(times_to_collision(encode([other])).values()) == pytest.approx([seconds] * len(URGENCIES))


def test_a_braking_leader_shows_only_in_the_trend():
    found = times_to_collision(encode([(14, 0, 0, 11)], [(14, 0, 0, 10)]))
    assert found["with trends"] == pytest.approx(2.0, abs=0.02)
    assert found["straight"] == found["straight and with trends"] == HORIZON


def test_what_stands_outside_a_bend_is_not_on_the_route():
    found = times_to_collision(encode([(24, 0, 0, 0)], bend=0.04))
    assert found["straight"] == pytest.approx(2.0) and found["on the route"] == HORIZON


def test_a_mirror_image_and_a_bystander_change_nothing():
    vector = encode([(15, 4, -0.1, 8)], [(14.6, 3.8, -0.15, 7.5)], bend=0.004)
    assert encode([(15, -4, 0.1, 8)], [(14.6, -3.8, 0.15, 7.5)], bend=-0.004) == pytest.approx(vector)
    bystander = (-9, 9, math.pi, 10)
    assert encode([bystander, (15, 4, -0.1, 8)], [bystander, (14.6, 3.8, -0.15, 7.5)], bend=0.004) == pytest.approx(
        vector
    )
