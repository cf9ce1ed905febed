"""Weather presets. Weather acts through visibility and through the grip of tyres."""

from typing import NamedTuple


class Weather(NamedTuple):
    visibility: float  # m
    grip: float  # m/s²


WEATHER = {
    "clear": Weather(visibility=1000.0, grip=9.0),
    "rain": Weather(visibility=90.0, grip=5.9),
    "fog": Weather(visibility=50.0, grip=8.0),
    "night": Weather(visibility=75.0, grip=9.0),
}
