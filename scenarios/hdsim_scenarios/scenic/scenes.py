"""The settings of the episode that a Scenic scene becomes."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from hdsim.engine.weather import WEATHER
from hdsim.errors import suggest
from hdsim_scenarios.scenic.simulation import kind_of
from hdsim_sim.settings import EpisodeSettings

LATECOMERS = 56  # room for the objects that a `compose` block makes, beside the engine's spare slots
WRECKS_STAY = 1e9  # s; Scenic has no way to take an object out of a scene

# Words in the names of CARLA's presets, the most telling first.
_PRESET_WORDS = {
    "rain": "rain",
    "wet": "rain",
    "storm": "fog",
    "night": "night",
    "noon": "clear",
    "sunset": "clear",
    "default": "clear",
}


def settings_for(scene: Any, given: EpisodeSettings) -> EpisodeSettings:
    """With room for its objects. What the user has set stays."""
    kinds = Counter(kind_of(obj) for obj in scene.objects)
    spare = LATECOMERS if scene.dynamicScenario._compose else 0
    on_foot, standing = kinds.pop("pedestrian", 0), kinds.pop("obstacle", 0)
    counts = {
        "vehicles": max(kinds.total() - (given.stack is not None), 0) + spare,
        "pedestrians": max(on_foot, bool(spare)),  # with none, the engine leaves out the pavements
        "parked": standing,
    }
    own = {"weather": weather_named(scene.params["weather"]), "wreck_seconds": WRECKS_STAY}
    return given.model_copy(update=counts | {name: own[name] for name in own.keys() - given.model_fields_set})


def weather_named(weather: Any) -> str:
    """One of hdsim's, or the nearest to one of CARLA's presets or sets of parameters."""
    if isinstance(weather, Mapping):
        tests = {
            "fog": weather.get("fog_density", 0) > 40,
            "rain": weather.get("precipitation", 0) > 20,
            "night": weather.get("sun_altitude_angle", 0) < 0,
        }
        return next((name for name, holds in tests.items() if holds), "clear")
    name = str(weather).lower()
    found = name if name in WEATHER else next((own for word, own in _PRESET_WORDS.items() if word in name), None)
    if found is None:
        raise ValueError(f"the weather '{weather}' is not known. {suggest(name, WEATHER)}")
    return found
