"""Writing what a sentence gives into an entry of the catalogue."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hdsim_drivers.styles.library import LAYER_TRAITS, NORMAL
from hdsim_scenarios.from_text.request import ScenarioRequest

Content = dict[str, Any]

TOWN_SPEED = 15.5  # m/s; a faster stack starts on the highway
CAR_LENGTH = 4.7  # m


class Detail(NamedTuple):
    words: str
    write: Callable[[Content], None] | None  # None if the entry has no place for it


def _setter(*key: str, value: Any, instead_of: tuple[str, ...] = ()) -> Callable[[Content], None]:
    def write(content: Content) -> None:
        for part in key[:-1]:
            content = content.setdefault(part, {})
        for other in instead_of:
            content.pop(other, None)
        content[key[-1]] = value

    return write


def _joined(own: str, wanted: str) -> str:
    """The entry's traits stay, on the layers that the sentence leaves empty."""
    traits = [*wanted.split("+"), *own.split("+")]
    chosen = (next((trait for trait in traits if trait in names), "") for names in LAYER_TRAITS.values())
    return "+".join(filter(None, chosen))


def details(wish: ScenarioRequest, content: Content) -> Iterator[Detail]:
    """Each can be written alone."""
    name = content["expect"]["actor"]
    actor = content["actors"][name]
    kind = actor.get("kind", "car")
    drives = kind != "pedestrian" and actor.get("speed") != 0 and actor.get("lane") != "kerb"
    if wish.road and wish.road != content["map"]:
        yield Detail(f"the {wish.road}", _setter("map", value=wish.road))
    if wish.kind:
        vehicle = next((key for key, each in content["actors"].items() if each.get("kind") == "van"), None)
        vehicle = vehicle if kind in ("pedestrian", "cyclist") else name
        yield Detail(f"a {wish.kind}", _setter("actors", vehicle, "kind", value=wish.kind) if vehicle else None)
    if wish.style:
        style = _joined(actor.get("style", NORMAL), wish.style)
        yield Detail(f"the style {wish.style}", _setter("actors", name, "style", value=style) if drives else None)
    if wish.weather:
        yield Detail(wish.weather, _setter("weather", value=wish.weather))
    if wish.ego_speed is not None:
        yield Detail(f"the stack at {wish.ego_speed:g} m/s", _at_speed(wish.ego_speed))
    if wish.speed is not None:
        write = _setter("actors", name, "speed", value=wish.speed, instead_of=("pace",))
        yield Detail(f"{name} at {wish.speed:g} m/s", write if drives or kind == "cyclist" else None)
    if wish.distance is not None:
        yield Detail(f"a distance of {wish.distance:g} m", _at_distance(name, actor, wish.distance))
    if wish.vehicles:
        yield Detail("other traffic", _setter("background", value={"vehicles": wish.vehicles, "traffic": "everyday"}))


def _at_speed(speed: float) -> Callable[[Content], None]:
    def write(content: Content) -> None:
        content.setdefault("ego", {})["speed"] = speed
        if content["map"] == "town" and content["place"]["kind"] == "road" and speed > TOWN_SPEED:
            content["map"] = "highway"

    return write


def _at_distance(name: str, actor: Content, metres: float) -> Callable[[Content], None] | None:
    """The gap at the start, for an actor that is placed by the stack; else at which its first step begins."""
    if "of" not in actor and (place := actor.get("headway", actor.get("ahead"))) is not None:
        ahead = round((metres + CAR_LENGTH) * (-1 if max(place) < 0 else 1), 2)
        return _setter("actors", name, "ahead", value=ahead, instead_of=("headway",))
    if not any("when" in step for step in actor.get("do", ())):
        return None
    return lambda content: content["actors"][name]["do"][0].update(when={"distance": metres})
