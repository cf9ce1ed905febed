"""The style file: a style written from a description, with its perception program and testable claims about it."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import AfterValidator, Field

from hdsim.errors import InputError
from hdsim.io.json_input import KeyPath, check_format, known_part, read_json, validated
from hdsim.io.plain_text import one_line
from hdsim_drivers.perception.program import EDITS_PER_LAYER, Edit, Layer, Program, RoadUser, Strict
from hdsim_drivers.styles.library import NORMAL

MeasureName = Literal[
    "speed",
    "speed_spread",
    "lane_position",
    "lane_spread",
    "time_gap",
    "gap_spread",
    "reaction",
    "slowest_reaction",
    "warning_time",
    "side_clearance",
    "amber_passes",
    "red_lights_run",
    "crossing_margin",
    "turning_margin",
    "lane_change_margin",
]
LayerName = Literal["personality", "physiology", "attention"]
LAYER_NAMES: tuple[LayerName, ...] = get_args(LayerName)

FORMAT = 1
SUFFIX = ".json"
LARGEST_FILE = 1 << 20  # bytes
LONGEST_TEXT = 2000  # characters
REVISION_SECONDS = 100.0  # s between revisions of physiology: the paper's 2000 steps, at CARLA's usual 20 a second
NEARLY = 0.8  # difflib's ratio from which a key is taken for a misspelling
MOST_NAMED = 20  # the most unknown keys that a note names

_DRIVING_KEYS = ("program", "revisions", "lapses")


class Measure(NamedTuple):
    label: str
    unit: str
    least_change: float  # a smaller one does not count, however certain it is


MEASURES: dict[MeasureName, Measure] = {
    "speed": Measure("speed on an empty road", "m/s", 0.3),
    "speed_spread": Measure("unevenness of speed", "m/s", 0.05),
    "lane_position": Measure("position left of the lane's centre", "m", 0.05),
    "lane_spread": Measure("wandering within the lane", "m", 0.01),
    "time_gap": Measure("time gap to a leader", "s", 0.05),
    "gap_spread": Measure("unevenness of the gap to a leader", "s", 0.02),
    "reaction": Measure("mean brake reaction", "s", 0.05),
    "slowest_reaction": Measure("slowest brake reaction", "s", 0.1),
    "warning_time": Measure("time in hand on braking for something ahead", "s", 0.1),
    "side_clearance": Measure("clearance when passing", "m", 0.03),
    "amber_passes": Measure("changing lights driven through", "share", 0.05),
    "red_lights_run": Measure("red lights run", "share", 0.05),
    "crossing_margin": Measure("margin left to crossing traffic", "s", 0.1),
    "turning_margin": Measure("margin left to oncoming traffic on turning", "s", 0.1),
    "lane_change_margin": Measure("margin left on changing lane", "s", 0.1),
}


class Claim(Strict):
    """Says that one layer moves a measure away from a normal driver's. It is made before the program is written."""

    layer: LayerName
    measure: MeasureName
    change: Literal["up", "down"]
    who: RoadUser = "car"  # the other road users in the scene

    def __str__(self) -> str:
        among = "" if self.who == "car" else f" ({self.who})"
        return f"{MEASURES[self.measure].label}{among} goes {self.change}"


Text = Annotated[str, Field(max_length=LONGEST_TEXT), AfterValidator(one_line)]


class Variant(Strict):
    """Another content for one layer."""

    text: Text
    edits: Layer = Field(max_length=EDITS_PER_LAYER)


class Style(Strict):
    format: Literal[1] = 1
    text: Text = ""  # as it was given
    personality: Literal["normal", "aggressive", "cautious"] = "normal"
    physiology: Literal["normal", "drunk", "fatigued"] = "normal"
    attention: Literal["normal", "distracted"] = "normal"
    author: Text = ""
    fallback: Text | None = None  # why the library stood in for the model that was asked for
    description: Text = ""
    misperceptions: dict[LayerName, Text] = Field(default={})  # an empty layer has none
    claims: tuple[Claim, ...] = Field(default=(), max_length=32)
    program: Program
    revisions: tuple[Variant, ...] = Field(default=(), max_length=32)  # of physiology, each from the one before
    lapses: tuple[Variant, ...] = Field(default=(), max_length=32)  # each attention event draws one

    @property
    def traits(self) -> str:
        """The name of the nearest built-in style."""
        named = (self.personality, self.physiology, self.attention)
        return "+".join(trait for trait in named if trait != NORMAL) or NORMAL

    def only(self, layer: LayerName) -> "Style":
        """This style with the other two layers empty."""
        emptied: dict[str, object] = {name: () for name in LAYER_NAMES if name != layer}
        emptied |= {} if layer == "attention" else {"lapse_rate": 0.0, "lapse_seconds": Program().lapse_seconds}
        emptied |= {} if layer == "physiology" else {"physiology_clock": Program().physiology_clock}
        program = self.program.model_copy(update=emptied)
        revisions = self.revisions if layer == "physiology" else ()
        lapses = self.lapses if layer == "attention" else ()
        return self.model_copy(update={"program": program, "revisions": revisions, "lapses": lapses})


def read_style(path: Path) -> Style:
    """Read a style file, and print any notes on it to stderr."""
    style, notes = read_style_and_notes(path)
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
    return style


def read_style_and_notes(path: Path) -> tuple[Style, list[str]]:
    """A style, and a note naming any unknown keys. A likely misspelling of a key that affects driving is refused."""
    content, name = read_json(path, LARGEST_FILE), f"The style file '{path}'"
    if isinstance(content, dict):
        check_format(content.get("format", FORMAT), FORMAT, name)
    content, unknown = known_part(Style.model_validate, content)
    named: dict[KeyPath, str] = {}  # a key that many items of a list have is named once
    for place in unknown:
        key = repr(".".join(f"{step!s:.60}" for step in place))
        named.setdefault(tuple(step for step in place if isinstance(step, str)), key)
        if meant := _meant(content, place):
            raise InputError(f"{name} has the key {key}, which is not known. Did you mean '{meant}'?")
    keys = list(named.values())
    listed = ", ".join(keys[:MOST_NAMED]) + f" and {len(keys) - MOST_NAMED} more" * (len(keys) > MOST_NAMED)
    notes = [f"{name} has keys that this version of hdsim does not know, and has not used: {listed}."]
    return validated(Style, content, name), notes if keys else []


def _meant(content: Any, place: KeyPath) -> str | None:
    """The missing key, of those that affect driving, of which the unknown key at `place` is a likely misspelling."""
    *path, key = place
    if not path:
        deciding: Iterable[str] = _DRIVING_KEYS
    elif path[0] in _DRIVING_KEYS:
        deciding = (Program if len(path) == 1 else Edit if path[0] == "program" or path[2:] else Variant).model_fields
    else:
        return None
    missing = [name for name in deciding if name not in reduce(getitem, path, content)]
    return next(iter(get_close_matches(str(key).lower(), missing, n=1, cutoff=NEARLY)), None)


def is_style_file(name: str) -> bool:
    return name.lower().endswith(SUFFIX)
