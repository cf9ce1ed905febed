"""What `sensors()` lists, as blueprints."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim.errors import InputError
from hdsim_carla.leaderboard.sensors import read_sensors

CAMERA = {"type": "sensor.camera.rgb", "id": "front", "width": 300, "height": 200, "fov": 100}
RADAR = {"type": "sensor.other.radar", "id": "radar"}


def test_a_camera_keeps_its_pose_and_size_and_only_that_of_1_0_has_a_lens():
    camera = CAMERA | {"x": 0.7, "y": -0.4, "z": 1.6, "roll": 1, "pitch": 2, "yaw": 3}
    [new], [old] = read_sensors([camera], is_2x=True), read_sensors([camera], is_2x=False)
    assert new.pose == [0.7, -0.4, 1.6, 2.0, 3.0, 1.0]
    assert new.attributes == {"image_size_x": "300", "image_size_y": "200", "fov": "100.0"}
    assert old.attributes["lens_circle_multiplier"] == "3.0"


@pytest.mark.parametrize(
    ("given_fov", "found"),
    [({"fov": 30}, ("30.0", "30.0")), ({"horizontal_fov": 40, "vertical_fov": 10}, ("40.0", "10.0"))],
)
def test_a_radar_takes_either_version_s_field_of_view(given_fov, found):
    [radar] = read_sensors([RADAR | given_fov], is_2x=True)
    assert (radar.attributes["horizontal_fov"], radar.attributes["vertical_fov"]) == found


@pytest.mark.parametrize(
    ("listed", "words"),
    [
        (None, "returned None"),
        ([CAMERA, CAMERA], "the id 'front' twice"),
        ([{"type": "sensor.other.imu"}], "has no 'id'"),
        ([CAMERA | {"type": "sensor.camera.rbg"}], "Did you mean 'sensor.camera.rgb'"),
        ([CAMERA | {"width": "wide"}], "Sensor 'front' has width 'wide'"),
        ([CAMERA | {"x": float("nan")}], "has x nan"),
        ([RADAR], "has no 'horizontal_fov'"),
        ([{"type": "sensor.opendrive_map", "id": "map", "reading_frequency": 0}], "above 0"),
    ],
)
def test_a_bad_list_is_refused(listed, words):
    with pytest.raises(InputError, match=words):
        read_sensors(listed, is_2x=True)


JUNK = st.none() | st.floats() | st.integers() | st.text(max_size=3) | st.lists(st.integers(), max_size=1)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.dictionaries(st.sampled_from([*CAMERA, "x", "yaw"]), JUNK, max_size=2))
def test_any_values_give_a_camera_or_a_refusal(changes):
    try:
        [camera] = read_sensors([CAMERA | changes], is_2x=True)
    except InputError:
        return
    assert int(camera.attributes["image_size_x"]) >= 0 and len(camera.pose) == 6
