"""Matches an OpenSCENARIO <Environment> to the nearest of hdsim's presets of weather."""

import math
import re
from typing import NamedTuple

from hdsim.engine.weather import WEATHER
from hdsim_scenarios.openscenario.document import Node

FOG = 200.0  # m of visual range, below which there is fog
DUSK = 10.0  # lux, below which it is night
RAIN = 0.5  # mm/h; version 1.0 gives a share, from 0 to 1
SLIPPERY = 0.15  # by which a road's friction may fall short of its preset's


class Environment(NamedTuple):
    node: Node
    weather: str
    friction: float  # as a share of a dry road's

    def is_more_slippery_than(self, weather: str) -> bool:
        return self.friction < WEATHER[weather].grip / WEATHER["clear"].grip - SLIPPERY


def read_environment(node: Node) -> Environment:
    node.ignore()
    sun, fog, rain = (node.optional(f"Weather/{tag}") for tag in ("Sun", "Fog", "Precipitation"))
    clock, road = node.optional("TimeOfDay"), node.optional("RoadCondition")
    hour = re.search(r"T(\d\d)", clock.text("dateTime", "")) if clock else None
    is_dark = bool(hour and not 5 <= int(hour[1]) < 22)
    if sun:
        is_dark = sun.number("elevation", 1.0) < 0.0 or sun.amount("illuminance", math.inf) < DUSK
    is_wet = bool(rain and rain.text("precipitationType") != "dry")
    is_wet = is_wet and bool(rain and rain.amount("precipitationIntensity", rain.amount("intensity", RAIN)) >= RAIN)
    view = fog.amount("visualRange") if fog else math.inf
    is_foggy = view < (WEATHER["rain"].visibility if is_wet else FOG)
    weather = "fog" if is_foggy else "rain" if is_wet else "night" if is_dark else "clear"
    return Environment(node, weather, road.amount("frictionScaleFactor", 1.0) if road else 1.0)
