"""The weather, the traffic lights and the map."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scenariogeneration import xosc

from hdsim.engine.weather import WEATHER
from hdsim.io.files import write_text
from hdsim.roads.road_map import RoadMap
from hdsim.roads.tables import LIGHT_NAMES
from hdsim_sim.record import EpisodeRecord
from hdsim_viewer.export.openscenario.motion import Cue

LAMP_STATES = {"red": "on;off;off", "amber": "off;on;off", "green": "off;off;on"}  # from the top down
RAIN = 8.0  # mm/h

_NO_VALUE = re.compile(r'\svalue="-1(\.0*(e[+-]?0+)?)?"')

# The hour, the sun's light in lux and its elevation in degrees, and the cloud cover.
_SKIES = {
    "clear": (12, 100_000.0, 60.0, "zeroOktas"),
    "rain": (12, 10_000.0, 60.0, "eightOktas"),
    "fog": (12, 10_000.0, 60.0, "eightOktas"),
    "night": (0, 0.0, -15.0, "zeroOktas"),
}


def environment_action(name: str) -> Any:
    """The standard has only fog to shorten the view with, so rain has some. At night the dark does it."""
    (hour, lux, elevation, clouds), weather, wet = _SKIES[name], WEATHER[name], name == "rain"
    sky = xosc.Weather(
        getattr(xosc.FractionalCloudCover, clouds),
        sun=xosc.Sun(lux, round(math.pi, 3), round(math.radians(elevation), 3)),
        fog=xosc.Fog(weather.visibility if name in ("rain", "fog") else 100_000.0),
        precipitation=xosc.Precipitation(getattr(xosc.PrecipitationType, "rain" if wet else "dry"), RAIN * wet),
    )
    road = xosc.RoadCondition(round(weather.grip / WEATHER["clear"].grip, 3))
    return xosc.EnvironmentAction(xosc.Environment(name, xosc.TimeOfDay(False, 2020, 6, 21, hour, 0, 0), sky, road))


def invented_lights(road_map: RoadMap) -> set[str]:
    """Those that hdsim put up itself. A scenario can only switch the lights of its map."""
    return set(road_map.signal_ids) - {signal.id for road in road_map.network.roads.values() for signal in road.signals}


def light_cues(episode: EpisodeRecord) -> Iterator[Cue]:
    invented = invented_lights(episode.road_map)
    names, changes = episode.road_map.signal_ids, zip(*(each.tolist() for each in episode.light_changes), strict=True)
    states = {(t, names[signal]): LAMP_STATES[LIGHT_NAMES[state]] for t, signal, state in changes}
    for (t, signal), state in states.items():
        if signal not in invented:
            yield t, xosc.TrafficSignalStateAction(signal, state)


def map_file_name(road_map: RoadMap) -> str:
    """With its hash in it, so that it never takes the place of another map."""
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '_', road_map.name)[:60]}-{road_map.digest[:8]}.xodr"


def write_map(road_map: RoadMap, folder: Path) -> None:
    body = re.sub(r"\A<\?xml.*?\?>\s*", "", road_map.opendrive, flags=re.DOTALL)  # it may name another encoding
    # Lights often carry a value of -1 for "none". esmini takes it for a part of their type, and then refuses them.
    body = re.sub(r'<signal\s[^>]*dynamic="yes"[^>]*>', lambda light: _NO_VALUE.sub("", light[0]), body)
    write_text(folder / map_file_name(road_map), f'<?xml version="1.0" encoding="UTF-8"?>\n{body}')
