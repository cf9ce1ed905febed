"""`generate`: adapts the catalogue entry nearest to a sentence, and checks by simulation that it still works."""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hdsim.errors import InputError
from hdsim.io.files import refuse_existing
from hdsim.io.plain_text import one_line
from hdsim.roads.builtin import is_builtin
from hdsim_drivers.llm.specs import LIBRARY, parse_spec
from hdsim_drivers.styles.library import LAYER_TRAITS, NORMAL
from hdsim_drivers.styles.style import LONGEST_TEXT
from hdsim_scenarios.catalogue import entries
from hdsim_scenarios.format.writer import SUFFIX, write_scenario
from hdsim_scenarios.format.yaml_reader import YamlDocument, read_document
from hdsim_scenarios.from_text.readers import ScenarioRequest, read_request
from hdsim_scenarios.logical import LogicalScenario
from hdsim_sim.episode import simulate
from hdsim_sim.warm_up import warm_up_aloud

FORMAT = 1
SEEDS = 5
ENOUGH = 4  # seeds in which the encounter must happen

Content = dict[str, Any]

TOWN_SPEED = 15.5  # m/s; a faster stack starts on the highway
CAR_LENGTH = 4.7  # m


class Detail(NamedTuple):
    words: str
    write: Callable[[Content], None] | None  # adds the detail to a file; None if the entry has no place for it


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
    request, doubtful = read_request(text, llm)
    base = read_document(entries()[request.entry]).content | {"description": text}
    if map is not None:
        base["map"] = map if is_builtin(map) else str(Path(map).expanduser().resolve())
    wanted = list(_details(request.model_copy(update={"road": None}) if map else request, base))
    left_out = list(request.left_out)
    left_out += [f"{each.words}: the entry has no place for it" for each in wanted if not each.write]
    warm_up_aloud()
    kept = [each for each in wanted if each.write]
    met, why = _try_out(_adapted(base, kept), request.entry)
    if met < ENOUGH:
        offered, kept, met = kept, [], _count_encounters(base, request.entry)
        for detail in offered:
            count, why = _try_out(_adapted(base, [*kept, detail]), request.entry)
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
        "entry": request.entry,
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


def _count_encounters(content: Content, name: str) -> int:
    """The number of seeds in which `basic` meets the encounter."""
    scenario = LogicalScenario(name, YamlDocument(name, content), Path())
    settings = scenario.settings({"record": False})
    specs = (scenario.episode(settings.model_copy(update={"seed": seed})) for seed in range(SEEDS))
    return sum(bool(simulate(spec).summary["scenario"]["encountered"]) for spec in specs)


def _try_out(content: Content, name: str) -> tuple[int, str]:
    """The count of encounters, and the reason to give if it is too low."""
    try:
        met = _count_encounters(content, name)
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


def _joined_style(own: str, wanted: str) -> str:
    """The wanted style, plus the entry's own traits on the layers that the sentence leaves empty."""
    traits = [*wanted.split("+"), *own.split("+")]
    chosen = (next((trait for trait in traits if trait in names), "") for names in LAYER_TRAITS.values())
    return "+".join(filter(None, chosen))


def _details(request: ScenarioRequest, content: Content) -> Iterator[Detail]:
    """The changes to the entry that the request asks for. Each can be made alone."""
    name = content["expect"]["actor"]
    actor = content["actors"][name]
    kind = actor.get("kind", "car")
    drives = kind != "pedestrian" and actor.get("speed") != 0 and actor.get("lane") != "kerb"
    if request.road and request.road != content["map"]:
        yield Detail(f"the {request.road}", _setter("map", value=request.road))
    if request.kind:
        vehicle = next((key for key, each in content["actors"].items() if each.get("kind") == "van"), None)
        vehicle = vehicle if kind in ("pedestrian", "cyclist") else name
        yield Detail(f"a {request.kind}", _setter("actors", vehicle, "kind", value=request.kind) if vehicle else None)
    if request.style:
        style = _joined_style(actor.get("style", NORMAL), request.style)
        yield Detail(f"the style {request.style}", _setter("actors", name, "style", value=style) if drives else None)
    if request.weather:
        yield Detail(request.weather, _setter("weather", value=request.weather))
    if request.ego_speed is not None:
        yield Detail(f"the stack at {request.ego_speed:g} m/s", _at_speed(request.ego_speed))
    if request.speed is not None:
        write = _setter("actors", name, "speed", value=request.speed, instead_of=("pace",))
        yield Detail(f"{name} at {request.speed:g} m/s", write if drives or kind == "cyclist" else None)
    if request.distance is not None:
        yield Detail(f"a distance of {request.distance:g} m", _at_distance(name, actor, request.distance))
    if request.vehicles:
        traffic = {"vehicles": request.vehicles, "traffic": "everyday"}
        yield Detail("other traffic", _setter("background", value=traffic))


def _at_speed(speed: float) -> Callable[[Content], None]:
    def write(content: Content) -> None:
        content.setdefault("ego", {})["speed"] = speed
        if content["map"] == "town" and content["place"]["kind"] == "road" and speed > TOWN_SPEED:
            content["map"] = "highway"

    return write


def _at_distance(name: str, actor: Content, metres: float) -> Callable[[Content], None] | None:
    """A setter of the distance: the gap at the start, if the stack places the actor, or else its first trigger."""
    if "of" not in actor and (place := actor.get("headway", actor.get("ahead"))) is not None:
        ahead = round((metres + CAR_LENGTH) * (-1 if max(place) < 0 else 1), 2)
        return _setter("actors", name, "ahead", value=ahead, instead_of=("headway",))
    if not any("when" in step for step in actor.get("do", ())):
        return None
    return lambda content: content["actors"][name]["do"][0].update(when={"distance": metres})
