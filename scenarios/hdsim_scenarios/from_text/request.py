"""What a sentence asks for, and the part of it that plain rules can read."""

import re
from typing import Literal

from pydantic import Field

from hdsim_drivers.perception.program import Strict
from hdsim_drivers.styles.from_text.keywords import read_keywords
from hdsim_drivers.styles.from_text.wording import plain
from hdsim_drivers.styles.library import LAYER_TRAITS

Kind = Literal["car", "van", "truck", "bus", "motorcycle"]
Weather = Literal["clear", "rain", "fog", "night"]

BUSY = 20  # vehicles of background traffic


class ScenarioRequest(Strict):
    """All but the entry may be None, for what the sentence does not say."""

    entry: str
    kind: Kind | None = None  # of the other party, or of the vehicle that hides a pedestrian
    style: str | None = None
    weather: Weather | None = None
    road: Literal["highway", "town"] | None = None
    ego_speed: float | None = Field(default=None, ge=0.0)  # m/s
    speed: float | None = Field(default=None, ge=0.0)  # m/s, of the other party
    distance: float | None = Field(default=None, ge=0.0)  # m
    vehicles: int | None = Field(default=None, ge=0)  # in the background
    left_out: tuple[str, ...] = ()


_KINDS = {
    "truck": r"trucks?|truckers?|lorry|lorries|hgv|semi|tractor|articulated",
    "bus": r"bus|buses|coach",
    "van": r"vans?|pickup|pick-up|minivan",
    "motorcycle": r"motor ?(bike|cycl)\w*|scooter|moped|biker",
}
_WEATHERS = {
    "fog": r"fog\w*|mist\w*|haz[ey]",
    "rain": r"rain\w*|wet|downpour|drizzl\w*|storm\w*|slippery",
    "night": r"(mid)?night(time)?(?![- ]shift)|dark(ness)?|dusk",
}
_ROADS = {"highway": r"highway|motorway|freeway|interstate|autobahn|expressway", "town": r"town|city|urban|downtown"}
_BUSY = r"(heavy|dense|busy|thick) (traffic|road|street|highway|motorway|junction|intersection)|rush.hour|congest\w+"
_BEYOND = (
    r"snow\w*|ic[ey]|hail|glare|low sun|wind[sy]?|crosswind|deer|dogs?|cats?|animals?|horses?|cows?|moose"
    r"|trams?|trains?|level crossing|ambulance|police|fire (engine|truck)|sirens?|roadworks|construction"
    r"|cones?|potholes?|debris"
    r"|tunnel|bridge|hill\w*|uphill|downhill|trailer|u-turn|revers\w+|car park|parking lot|doors?|horn|honk\w*"
    r"|blowout|wheelchair|pram|stroller|child(ren)?|kids?|school|wrong.way|driveway"
)
_SPEED_UNITS = {
    r"km/?h|kph|kilomet\w+ (?:an|per) hour": 1 / 3.6,
    r"mph|miles (?:an|per) hour": 0.44704,
    r"m/s(?![²2^])": 1.0,
}
_LENGTH_UNITS = {r"m(?!/)|met(?:er|re)s?": 1.0, r"ft|feet|foot": 0.3048, r"yards?": 0.9144, r"car.lengths?": 4.7}
_US = r"\b(we|we're|i|i'm|ego|av|stack|our (car|vehicle))\b"
_THEM = rf"\b(a|an|another|someone|somebody|he|she|it|that|who|driver|{'|'.join(_KINDS.values())})\b"


def _first(text: str, patterns: dict[str, str]) -> list[str]:
    """The names whose words are there, in the order in which they come."""
    found = {name: re.search(rf"(?<!no )(?<!not )\b({words})\b", text) for name, words in patterns.items()}
    return [name for _, name in sorted((match.start(), name) for name, match in found.items() if match)]


def _amounts(text: str, units: dict[str, float]) -> list[tuple[int, float]]:
    """Where each is, and its size in SI units."""
    return sorted(
        (match.start(), round(float(match[1].replace(",", ".")) * factor, 2))
        for unit, factor in units.items()
        for match in re.finditer(rf"(\d{{1,4}}(?:[.,]\d{{1,2}})?)[ -]?(?:{unit})\b", text)
    )


def _last(pattern: str, text: str) -> int:
    return max((match.end() for match in re.finditer(pattern, text)), default=-1)


def read_wish(text: str, entry: str) -> ScenarioRequest:
    words, labels = plain(text), read_keywords(text)
    traits = [next((name for name in names if name in labels), "") for names in LAYER_TRAITS.values()]
    weathers, speeds = _first(words, _WEATHERS), dict[str, float]()
    for at, speed in _amounts(words, _SPEED_UNITS):
        speeds.setdefault("ego_speed" if _last(_US, words[:at]) >= _last(_THEM, words[:at]) else "speed", speed)
    beyond = dict.fromkeys(match[0] for match in re.finditer(rf"\b({_BEYOND})\b", words))
    found = {
        "kind": next(iter(_first(words, _KINDS)), None),
        "style": "+".join(filter(None, traits)) or None,
        "weather": next(iter(weathers), None),
        "road": next(iter(_first(words, _ROADS)), None),
        "distance": next((metres for _, metres in _amounts(words, _LENGTH_UNITS)), None),
        "vehicles": BUSY if re.search(_BUSY, words) else None,
        "left_out": (*(f"{name} as well as {weathers[0]}" for name in weathers[1:]), *map(repr, beyond)),
    }
    return ScenarioRequest.model_validate({"entry": entry, **found, **speeds})
