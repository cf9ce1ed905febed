"""Regular expressions for the line formats of `plain_forms`, for constrained decoding. Whatever matches is valid."""

from collections.abc import Iterable

from hdsim_drivers.perception.program import DIRECTIONS, EDIT_KINDS, EDITS_PER_LAYER
from hdsim_drivers.styles.from_text.forms import MOST_LAPSES
from hdsim_drivers.styles.from_text.misperceptions import CATALOGUE
from hdsim_drivers.styles.from_text.plain_forms import NOTHING, ROAD_USERS
from hdsim_drivers.styles.library import LAYER_TRAITS
from hdsim_drivers.styles.style import LAYER_NAMES, MEASURES, LayerName


def _one_of(choices: Iterable[str]) -> str:
    return f"({'|'.join(choices)})"


_SENTENCE = r"[A-Z][a-zA-Z ,;'-]{4,240}"
_DECIMALS = r"(\.[0-9]{1,3})?"
_LIMITS = f"( {_one_of((*DIRECTIONS, *ROAD_USERS))}){{0,6}}"
_EDIT = f"{_one_of(EDIT_KINDS)} -?[0-3]{_DECIMALS}( wobble [01]{_DECIMALS})?{_LIMITS}"
_EDITS = f"{_EDIT}(; {_EDIT}){{0,{EDITS_PER_LAYER - 1}}}"
_STATEMENT = rf": {_SENTENCE}\. \({_one_of(MEASURES)} (up|down)(, {_one_of(ROAD_USERS)})?\)"
_CLOCKS: dict[LayerName, str] = {
    "personality": "",
    "physiology": r" \((build_up|episodic)\)",
    "attention": r" \(rate 0\.[0-4][0-9]{0,2}, seconds [1-5](\.[0-9])?\)",
}

PROSE = r"[A-Z][a-zA-Z0-9 ,;'()-]{9,400}\."
VARIANT = f"{_SENTENCE}: {_EDITS}"
REPERTOIRE = rf"{VARIANT}(\n{VARIANT}){{0,{MOST_LAPSES - 1}}}"


def statements(traits: Iterable[str]) -> str:
    """A line for each trait that was given by name. If none was, a line for any of the layers, in their order."""
    if named := sorted(traits, key=lambda trait: LAYER_NAMES.index(CATALOGUE[trait].layer)):
        return r"\n".join(trait + _STATEMENT for trait in named)
    first, second, third = (_one_of((layer, *LAYER_TRAITS[layer])) + _STATEMENT for layer in LAYER_NAMES)
    return _one_of([NOTHING, rf"{first}(\n{second})?(\n{third})?", rf"{second}(\n{third})?", third])


def program(layers: Iterable[LayerName]) -> str:
    return r"\n".join(f"{layer}{_CLOCKS[layer]}: {_EDITS}" for layer in sorted(layers, key=LAYER_NAMES.index))
