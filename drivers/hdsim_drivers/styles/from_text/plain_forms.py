"""Writes and parses the chat stages' answers as short lines, which a small model manages better than JSON.

A reader passes over chatter, and gives a document that still has to fit its form.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from hdsim_drivers.llm.reply_parsing import InvalidReply
from hdsim_drivers.perception.program import DIRECTIONS, EDIT_KINDS, EDITS_PER_LAYER, RoadUser
from hdsim_drivers.styles.from_text.forms import (
    LONGEST_SENTENCE,
    MOST_LAPSES,
    EditForm,
    ProgramForm,
    Prose,
    Repertoire,
    Statements,
    VariantForm,
)
from hdsim_drivers.styles.from_text.keywords import read_keywords
from hdsim_drivers.styles.from_text.misperceptions import CATALOGUE, TRAITS
from hdsim_drivers.styles.library import NORMAL
from hdsim_drivers.styles.style import LAYER_NAMES, MEASURES

NOTHING = "none"
LONGEST_LINE, LONGEST_HEADING = 1000, 60  # characters that are read
ROAD_USERS: tuple[str, ...] = get_args(RoadUser)

Document = dict[str, Any]


def _any_of(names: Sequence[str]) -> str:
    return rf"\b({'|'.join(names).replace('_', '[_ ]')})"


def _name(written: str) -> str:
    return written.lower().replace(" ", "_")


def _named(names: Sequence[str], text: str) -> list[str]:
    return list(dict.fromkeys(map(_name, re.findall(rf"{_any_of(names)}(?:e?s)?\b", text, re.I))))


_NUMBER = r"([-+]?(?:\d+(?:\.\d+)?|\.\d+))(%?)"
_EDIT = re.compile(rf"{_any_of(EDIT_KINDS)}[\s:=*`]+{_NUMBER}", re.I)
_CLAIM = re.compile(rf"(?:\bso )?{_any_of(list(MEASURES))}`? (?:goes |go )?(up|down)\b", re.I)
_EMPTY = re.compile(rf"\W*({NOTHING}|null|{NORMAL}|nothing)?\W*$", re.I)


def _lines(text: str) -> list[str]:
    return [line[:LONGEST_LINE].replace("−", "-") for line in text.splitlines() if line.strip()]


def _traits(heading: str) -> list[str]:
    return [label for label in read_keywords(heading) if label in TRAITS]


def _layers(text: str) -> Iterator[tuple[str, str, str]]:
    """The first line about each layer, unless it is empty: the layer, the heading, and the content.

    A heading names a layer, or a trait in it by any keyword.
    """
    firsts: dict[str, tuple[str, str]] = {}
    for heading, colon, content in (line.partition(":") for line in _lines(text)):
        if colon and len(heading) <= LONGEST_HEADING:
            for layer in [*_named(LAYER_NAMES, heading), *(CATALOGUE[it].layer for it in _traits(heading))][:1]:
                firsts.setdefault(layer, (heading, content))
    if not firsts and not _EMPTY.match(text.partition("\n")[0][:LONGEST_LINE]):
        raise InvalidReply(f"no line starts with one of {', '.join((*TRAITS, *LAYER_NAMES))} and has a colon")
    return ((layer, *line) for layer, line in firsts.items() if not _EMPTY.match(line[1]))


def _sentence(text: str) -> str:
    words = re.sub(r"^\W*(\d+[.)])?\W*", "", text).rstrip(" .,:;*(")[: LONGEST_SENTENCE - 1]
    return words and f"{words}."


def _value(number: str, percent: str) -> float:
    return float(number) / (100.0 if percent else 1.0)


def _write_edits(edits: Sequence[EditForm]) -> str:
    return "; ".join(
        " ".join([it.kind, f"{it.amount:g}", *[f"wobble {it.wobble:g}"] * bool(it.wobble), *it.where, *it.who])
        for it in edits
    )


def _read_edits(text: str) -> list[Document]:
    _, *pieces = _EDIT.split(text)
    edits: list[Document] = []
    for kind, number, percent, rest in zip(*[iter(pieces)] * 4, strict=True):
        rest = rest.partition(";")[0]
        edit = {"kind": _name(kind), "amount": _value(number, percent)}
        edit |= {"where": _named(DIRECTIONS, rest), "who": _named(ROAD_USERS, rest)}
        if wobble := re.search(rf"wobble[\s:=]+{_NUMBER}", rest, re.I):
            edit["wobble"] = _value(*wobble.groups())
        edits += [edit] * (edit not in edits)
    return edits[:EDITS_PER_LAYER]


def write_prose(prose: Prose) -> str:
    return prose.description


def read_prose(text: str) -> Document:
    return {"description": text}


def write_claim(measure: str, change: str, who: str) -> str:
    return f"({measure} {change}{'' if who == 'car' else f', {who}'})"


def write_statements(statements: Statements) -> str:
    lines = [
        f"{layer if it.trait == NORMAL else it.trait}: {it.misperception} {write_claim(it.measure, it.change, it.who)}"
        for layer, it in statements
        if it
    ]
    return "\n".join(lines) or NOTHING


def read_statements(text: str) -> Document:
    document: Document = dict.fromkeys(LAYER_NAMES)
    for layer, heading, content in _layers(text):
        if not (claims := list(_CLAIM.finditer(content))):
            raise InvalidReply(f"the line on {layer} does not end in (MEASURE up) or (MEASURE down)")
        claim = claims[-1]
        document[layer] = {
            "trait": (*_traits(heading), NORMAL)[0],
            "misperception": _sentence(content[: claim.start()]),
            "measure": _name(claim[1]),
            "change": claim[2].lower(),
            "who": (*_named(ROAD_USERS, content[claim.end() :]), "car")[0],
        }
    return document


def write_program(program: ProgramForm) -> str:
    clocks = {
        "personality": "",
        "physiology": f" ({program.physiology_clock})",
        "attention": f" (rate {program.lapse_rate:g}, seconds {program.lapse_seconds:g})",
    }
    lines = [f"{it}{clocks[it]}: {_write_edits(edits)}" for it in LAYER_NAMES if (edits := getattr(program, it))]
    return "\n".join(lines) or NOTHING


def read_program(text: str) -> Document:
    document: Document = {layer: [] for layer in LAYER_NAMES}
    for layer, heading, content in _layers(text):
        document[layer] = _read_edits(content)
        if layer == "physiology" and "episodic" in heading.lower():
            document["physiology_clock"] = "episodic"
        if layer == "attention":
            clocks = re.findall(rf"(rate|seconds)[\s=]+{_NUMBER}", heading.lower())
            document |= {f"lapse_{name}": _value(number, percent) for name, number, percent in clocks}
    if not any(document[layer] for layer in LAYER_NAMES):
        raise InvalidReply("it has no line of the form 'LAYER: KIND AMOUNT; KIND AMOUNT'")
    return document


def write_variant(variant: VariantForm) -> str:
    return f"{variant.text.rstrip('.')}: {_write_edits(variant.edits)}"


def _variants(text: str) -> list[Document]:
    variants = [
        {"text": _sentence(line[: first.start()]), "edits": _read_edits(line)}
        for line in dict.fromkeys(_lines(text))
        if (first := _EDIT.search(line))
    ]
    if not variants:
        raise InvalidReply("it has no line of the form 'A SENTENCE: KIND AMOUNT; KIND AMOUNT'")
    return variants


def read_variant(text: str) -> Document:
    return _variants(text)[0]


def write_repertoire(repertoire: Repertoire) -> str:
    return "\n".join(map(write_variant, repertoire.lapses))


def read_repertoire(text: str) -> Document:
    return {"lapses": _variants(text)[:MOST_LAPSES]}
