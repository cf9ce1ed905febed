"""`hdsim generate` as a Python call."""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hdsim.errors import InputError
from hdsim.io.files import refuse_existing
from hdsim.roads.builtin import is_builtin
from hdsim_drivers.llm.specs import LIBRARY, parse_spec
from hdsim_drivers.styles.library import LAYER_TRAITS, NORMAL
from hdsim_drivers.styles.style import LONGEST_TEXT, one_line
from hdsim_scenarios.catalogue import entries
from hdsim_scenarios.format.writer import SUFFIX, write_scenario
from hdsim_scenarios.format.yaml_reader import YamlDocument, read_document
from hdsim_scenarios.from_text.readers import ScenarioRequest, read_request
from hdsim_scenarios.logical import LogicalScenario
from hdsim_sim.episode import simulate
from hdsim_sim.warm_up import warm_up_aloud

FORMAT = 1
SEEDS = 5
ENOUGH = 4  # of those, in which the encounter must happen

Content = dict[str, Any]

TOWN_SPEED = 15.5  # m/s; a faster stack starts on the highway
CAR_LENGTH = 4.7  # m


class Detail(NamedTuple):
    words: str
    write: Callable[[Content], None] | None  # None if the entry has no place for it


def generate(
    text: str,
    out: str | os.PathLike[str] = f"scenario{SUFFIX}",
    *,
    llm: str = LIBRARY,
    map: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a scenario file, and say what is in it. A detail under which the encounter does not happen is left out."""
    text, path = one_line(text), Path(out).expanduser()
    if not any(letter.isalpha() for letter in text) or len(text) > LONGEST_TEXT:
        raise InputError(f"{text!r:.60} should describe a situation, in at most {LONGEST_TEXT:,} characters.")
    if path.suffix.lower() not in (SUFFIX, ".yml"):
        raise InputError(f"--out '{out}' should end in {SUFFIX}.")
    refuse_existing(path, overwrite)
    wish, doubtful = read_request(text, llm)
    base = read_document(entries()[wish.entry]).content | {"description": text}
    if map is not None:
        base["map"] = map if is_builtin(map) else str(Path(map).expanduser().resolve())
    wanted = list(details(wish.model_copy(update={"road": None}) if map else wish, base))
    left_out = [*wish.left_out, *(f"{each.words}: the entry has no place for it" for each in wanted if not each.write)]
    warm_up_aloud()
    kept = [each for each in wanted if each.write]
    met, why = _trial(_adapted(base, kept), wish.entry)
    if met < ENOUGH:
        offered, kept, met = kept, [], _count(base, wish.entry)
        for detail in offered:
            count, why = _trial(_adapted(base, [*kept, detail]), wish.entry)
            if count >= min(ENOUGH, max(met, 1)):
                kept, met = [*kept, detail], count
            else:
                left_out.append(f"{detail.words}: {why}")
    content = _adapted(base, kept)
    if not is_builtin(content["map"]):
        content["map"] = Path(os.path.relpath(content["map"], path.resolve().parent)).as_posix()
    write_scenario(content, path)
    return {
        "format": FORMAT,
        "file": str(path),
        "llm": llm,
        "by_keywords": parse_spec(llm)[0] == LIBRARY,
        "entry": wish.entry,
        "doubtful": doubtful,
        "encounter": content["expect"]["type"],
        "expressed": [each.words for each in kept],
        "not_expressed": left_out,
        "seeds": SEEDS,
        "encountered": met,
    }


def _adapted(base: Content, chosen: Sequence[Detail]) -> Content:
    content = copy.deepcopy(base)
    for detail in chosen:
        if detail.write:
            detail.write(content)
    return {key: content[key] for key in sorted(content, key=lambda key: (key == "expect", key == "actors"))}


def _count(content: Content, name: str) -> int:
    """The seeds in which `basic` meets the encounter."""
    scenario = LogicalScenario(name, YamlDocument(name, content), Path())
    settings = scenario.settings({"record": False})
    specs = (scenario.episode(settings.model_copy(update={"seed": seed})) for seed in range(SEEDS))
    return sum(bool(simulate(spec).summary["scenario"]["encountered"]) for spec in specs)


def _trial(content: Content, name: str) -> tuple[int, str]:
    """That count, and the reason to give if it is too low."""
    try:
        met = _count(content, name)
    except InputError as error:
        return 0, str(error).partition(": ")[2].partition(". ")[0].rstrip(".")
    return met, f"with it, the encounter happened in only {met} of {SEEDS} runs"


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
