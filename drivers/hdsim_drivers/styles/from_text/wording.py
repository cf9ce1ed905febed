"""Shallow parsing of a description: its clauses, its intensifiers, and the road users and directions that it names."""

import re
import unicodedata

from hdsim_drivers.perception.program import Direction, RoadUser

MILD, STRONG = 0.6, 1.35  # factors on a misperception's size

_BREAK = re.compile(
    r"[.!?]+(?:\s|$)|[,;:()+/]|\s[-–—]+\s|—|\s(?=(?:and|but|yet|while|whilst|although|though|because|who|so|as|after)\s)"
)
_MILD = re.compile(
    r"\b(slight(ly)?|a (little|bit|touch|tad|shade)|somewhat|mild(ly)?|rather|kind of|kinda|sort of|faintly|marginally"
    r"|occasional(ly)?|sometimes|now and (then|again)|at times|once in a while|tipsy|buzzed|tiddly|merry)\b"
)
_STRONG = re.compile(
    r"\b(very|extreme(ly)?|utter(ly)?|total(ly)?|complete(ly)?|absolute(ly)?|severe(ly)?|heavily|wildly|badly|ultra"
    r"|super|incredibly|insanely|seriously|terribly|really|highly|dangerously|constantly|always|never|far too|way too"
    r"|blind drunk|dead (tired|drunk)|paralytic|blackout)\b"
)
_WHO: dict[RoadUser, str] = {
    "motorcycle": r"motor ?(bikes?|cycl\w+)|bikers?|scooters?|mopeds?|two.wheel\w*|(?<!-)bikes",
    "cyclist": r"(?<!motor )(bi)?cycl(es?|ists?)|(?<!motor )(e-|push)?bikes|e-bike|two.wheel\w*",
    "pedestrian": r"pedestrians?|walkers|joggers|on foot|people (crossing|walking)",
    "truck": r"trucks|lorries|hgvs|semis|(large|big|heavy) vehicles",
    "bus": r"buses|coaches|(large|big|heavy) vehicles",
    "van": r"vans",
    "obstacle": r"parked|obstacles?|debris",
}
_WHERE: dict[Direction, str] = {
    "ahead": r"ahead|(cars?|vehicles?|traffic|one) in front",
    "oncoming": r"on-?coming|opposite|the other way|towards (him|her|them|me)",
    "crossing": r"cross(ing)?[ -](traffic|cars|vehicles)|side (roads?|streets?)|junctions?|intersections?",
    "beside": r"beside|alongside|next lane|blind ?spots?",
    "behind": r"(from|cars|vehicles|traffic) behind|mirrors?|blind ?spots?",
}


def plain(text: str) -> str:
    """The text in lower case, with one kind of apostrophe."""
    return unicodedata.normalize("NFKC", text).replace("’", "'").replace("_", " ").lower()


def clauses(text: str) -> list[str]:
    return [part.strip() for part in _BREAK.split(text) if re.search(r"\w", part)]


def intensity(clause: str) -> float:
    return MILD if _MILD.search(plain(clause)) else STRONG if _STRONG.search(plain(clause)) else 1.0


def road_users(text: str) -> tuple[RoadUser, ...]:
    return tuple(kind for kind, words in _WHO.items() if re.search(rf"\b({words})\b", plain(text)))


def directions(text: str) -> tuple[Direction, ...]:
    return tuple(where for where, words in _WHERE.items() if re.search(rf"\b({words})\b", plain(text)))
