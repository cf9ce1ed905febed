"""A written style: every stage from its description to its program, as a file holds it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from hdsim.json_input import check_format, read_json, validated
from hdsim_drivers.perception.program import EDITS_PER_LAYER, Layer, Program, Strict
from hdsim_drivers.styles.claims import LAYER_NAMES, Claim, LayerName
from hdsim_drivers.styles.library import NORMAL

FORMAT = 1
SUFFIX = ".json"
LARGEST_FILE = 1 << 20  # bytes
LONGEST_TEXT = 2000  # characters
SLOW_CLOCK = 100.0  # s between revisions of physiology: the paper's 2000 steps, at CARLA's usual 20 a second


def one_line(text: str) -> str:
    """Without control characters, so that it cannot command a terminal."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())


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
    revisions: tuple[Variant, ...] = Field(default=(), max_length=32)  # of physiology, each written from the last
    lapses: tuple[Variant, ...] = Field(default=(), max_length=32)  # each attention event draws one

    @property
    def traits(self) -> str:
        """The nearest of the 18 styles."""
        named = (self.personality, self.physiology, self.attention)
        return "+".join(trait for trait in named if trait != NORMAL) or NORMAL

    def only(self, layer: LayerName) -> "Style":
        """With the other two layers empty."""
        emptied: dict[str, object] = {name: () for name in LAYER_NAMES if name != layer}
        emptied |= {} if layer == "attention" else {"lapse_rate": 0.0, "lapse_seconds": Program().lapse_seconds}
        emptied |= {} if layer == "physiology" else {"physiology_clock": Program().physiology_clock}
        program = self.program.model_copy(update=emptied)
        revisions, lapses = (
            (self.revisions if layer == "physiology" else ()),
            (self.lapses if layer == "attention" else ()),
        )
        return self.model_copy(update={"program": program, "revisions": revisions, "lapses": lapses})


def read_style(path: Path) -> Style:
    content, name = read_json(path, LARGEST_FILE), f"The style file '{path}'"
    if isinstance(content, dict):
        check_format(content.get("format", FORMAT), FORMAT, name)
    return validated(Style, content, name)


def is_style_file(name: str) -> bool:
    return name.lower().endswith(SUFFIX)
