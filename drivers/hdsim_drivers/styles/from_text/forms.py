"""The form that a chat model fills in at each stage: as JSON, or as short lines, which a small model manages better.

Every `Form` is a JSON schema, with these methods. A docstring on its class would go into the schema, and the prompt.

- `of(style)`: the answer that a worked example gives.
- `lines()`: that answer as lines.
- `read(text)`: parses lines, passing over chatter, into a document that still has to fit the schema.
- `pattern(style, traits)`: a regular expression of the lines, for constrained decoding. Whatever matches is valid.
- `added_to(style, traits)`: the style with this answer in it. `traits` are those that were given by name.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field

from hdsim.io.plain_text import one_line
from hdsim_drivers.llm.reply_parsing import InvalidReply
from hdsim_drivers.perception.program import (
    BOUNDS,
    DIRECTIONS,
    EDIT_KINDS,
    EDITS_PER_LAYER,
    MISS_OBJECT,
    Direction,
    Edit,
    EditKind,
    Layer,
    Program,
    RoadUser,
    Strict,
)
from hdsim_drivers.styles.from_text.catalogue_author import with_revisions
from hdsim_drivers.styles.from_text.keywords import read_keywords
from hdsim_drivers.styles.from_text.misperceptions import CATALOGUE, TRAITS
from hdsim_drivers.styles.library import BASELINE, LAYER_TRAITS, NORMAL
from hdsim_drivers.styles.style import LAYER_NAMES, MEASURES, Claim, LayerName, MeasureName, Style, Variant

LONGEST_SENTENCE, LONGEST_PROSE = 300, 600  # characters
MOST_LAPSES = 4
SPREAD = 0.2  # between drivers, as a share of an edit's amount
NOTHING = "none"
LONGEST_LINE, LONGEST_HEADING = 1000, 60  # characters that are read
ROAD_USERS: tuple[str, ...] = get_args(RoadUser)

Document = dict[str, Any]
Traits = tuple[str, ...]
Sentence = Annotated[str, Field(max_length=LONGEST_SENTENCE), AfterValidator(one_line)]


def _one_of(choices: Iterable[str]) -> str:
    return f"({'|'.join(choices)})"


# What constrained decoding may write.
_SENTENCE_PATTERN = r"[A-Z][a-zA-Z ,;'-]{4,240}"
_DECIMALS = r"(\.[0-9]{1,3})?"
_LIMITS = f"( {_one_of((*DIRECTIONS, *ROAD_USERS))}){{0,6}}"
_EDIT_PATTERN = f"{_one_of(EDIT_KINDS)} -?[0-3]{_DECIMALS}( wobble [01]{_DECIMALS})?{_LIMITS}"
_EDITS_PATTERN = f"{_EDIT_PATTERN}(; {_EDIT_PATTERN}){{0,{EDITS_PER_LAYER - 1}}}"
_STATEMENT_PATTERN = rf": {_SENTENCE_PATTERN}\. \({_one_of(MEASURES)} (up|down)(, {_one_of(ROAD_USERS)})?\)"
_CLOCK_PATTERNS: dict[LayerName, str] = {
    "personality": "",
    "physiology": r" \((build_up|episodic)\)",
    "attention": r" \(rate 0\.[0-4][0-9]{0,2}, seconds [1-5](\.[0-9])?\)",
}


def _any_of(names: Sequence[str]) -> str:
    return rf"\b({'|'.join(names).replace('_', '[_ ]')})"


def _name(written: str) -> str:
    return written.lower().replace(" ", "_")


def _named(names: Sequence[str], text: str) -> list[str]:
    return list(dict.fromkeys(map(_name, re.findall(rf"{_any_of(names)}(?:e?s)?\b", text, re.I))))


# Patterns that parse a reply, from any model.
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


def write_claim(measure: str, change: str, who: str) -> str:
    return f"({measure} {change}{'' if who == 'car' else f', {who}'})"


class Prose(Strict):
    description: Annotated[str, AfterValidator(lambda words: one_line(words)[:LONGEST_PROSE])]

    @classmethod
    def of(cls, style: Style) -> "Prose":
        return cls(description=style.description)

    def lines(self) -> str:
        return self.description

    @staticmethod
    def read(text: str) -> Document:
        return {"description": text}

    @staticmethod
    def pattern(style: Style, traits: Traits) -> str:
        return r"[A-Z][a-zA-Z0-9 ,;'()-]{9,400}\."

    def added_to(self, style: Style, traits: Traits) -> Style:
        return style.model_copy(update={"description": self.description})


class Statement(Strict):
    trait: Literal["normal", "aggressive", "cautious", "drunk", "fatigued", "distracted"]
    misperception: Sentence
    measure: MeasureName
    change: Literal["up", "down"]
    who: RoadUser = "car"


class Statements(Strict):
    personality: Statement | None
    physiology: Statement | None
    attention: Statement | None

    @classmethod
    def of(cls, style: Style) -> "Statements":
        layers: dict[str, object] = dict.fromkeys(LAYER_NAMES)
        for claim in style.claims:
            said = {"trait": getattr(style, claim.layer), "misperception": style.misperceptions[claim.layer]}
            layers[claim.layer] = said | claim.model_dump(exclude={"layer"})
        return cls.model_validate(layers)

    def lines(self) -> str:
        lines = []
        for layer, it in self:
            if it:
                heading = layer if it.trait == NORMAL else it.trait
                lines.append(f"{heading}: {it.misperception} {write_claim(it.measure, it.change, it.who)}")
        return "\n".join(lines) or NOTHING

    @staticmethod
    def read(text: str) -> Document:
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

    @staticmethod
    def pattern(style: Style, traits: Traits) -> str:
        """A line for each trait that was given by name. If none was, a line for any of the layers, in their order."""
        if named := sorted(traits, key=lambda trait: LAYER_NAMES.index(CATALOGUE[trait].layer)):
            return r"\n".join(trait + _STATEMENT_PATTERN for trait in named)
        first, second, third = (_one_of((layer, *LAYER_TRAITS[layer])) + _STATEMENT_PATTERN for layer in LAYER_NAMES)
        return _one_of([NOTHING, rf"{first}(\n{second})?(\n{third})?", rf"{second}(\n{third})?", third])

    def added_to(self, style: Style, traits: Traits) -> Style:
        """The style with these statements. Traits given by name keep the catalogue's claims regardless."""
        said: dict[LayerName, Statement] = {layer: it for layer in LAYER_NAMES if (it := getattr(self, layer))}
        named = traits or [it.trait for layer, it in said.items() if it.trait != NORMAL]
        chosen = {CATALOGUE[trait].layer: trait for trait in named}
        misperceptions, claims = {}, []
        for layer in LAYER_NAMES:
            entry, statement = CATALOGUE.get(chosen.get(layer, "")), said.get(layer)
            if statement and statement.trait not in (NORMAL, chosen.get(layer)):
                statement = None  # it is about another layer
            if (
                statement
                and not traits
                and (not entry or entry.effects.get(statement.measure) in (None, statement.change))
            ):
                misperceptions[layer] = statement.misperception
                claims.append(Claim(layer=layer, measure=statement.measure, change=statement.change, who=statement.who))
            elif entry:
                misperceptions[layer] = statement.misperception if statement else f"{entry.misperception.capitalize()}."
                claims += [Claim(layer=layer, measure=name, change=change) for name, change in entry.effects.items()]
        by_layer = {str(layer): trait for layer, trait in chosen.items()}
        return style.model_copy(update={**by_layer, "misperceptions": misperceptions, "claims": tuple(claims)})


class EditForm(Strict):
    kind: EditKind
    amount: float = Field(ge=-4.0, le=6.0)
    wobble: float = Field(default=0.0, ge=0.0, le=2.0)
    where: list[Direction] = Field(default=[], max_length=5)
    who: list[RoadUser] = Field(default=[], max_length=8)

    def bounded(self) -> Edit:
        low, high = BOUNDS[self.kind]
        amount = min(max(self.amount, low), high)
        about_others = self.kind != "own_speed" and EDIT_KINDS.index(self.kind) <= MISS_OBJECT
        return Edit(
            kind=self.kind,
            amount=amount,
            spread=0.0 if self.kind == "glance" else round(SPREAD * abs(amount), 3),
            wobble=min(self.wobble, (high - low) / 2),
            where=tuple(dict.fromkeys(self.where)) if about_others else (),
            who=tuple(dict.fromkeys(self.who)) if about_others else (),
        )


Edits = Annotated[list[EditForm], Field(max_length=EDITS_PER_LAYER)]


def _bounded(edits: Edits) -> Layer:
    return tuple(dict.fromkeys(edit.bounded() for edit in edits))


def _forms(edits: Layer) -> Edits:
    return [EditForm.model_validate(edit.model_dump(mode="json", include=set(EditForm.model_fields))) for edit in edits]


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


class ProgramForm(Strict):
    personality: Edits
    physiology: Edits
    attention: Edits
    physiology_clock: Literal["build_up", "episodic"] = "build_up"
    lapse_rate: float = Field(default=0.064, ge=0.0, le=0.5)
    lapse_seconds: float = Field(default=1.9, ge=0.3, le=6.0)

    @classmethod
    def of(cls, style: Style) -> "ProgramForm":
        program = style.program
        clocks = {"physiology_clock", *(("lapse_rate", "lapse_seconds") if program.attention else ())}
        layers = {layer: _forms(getattr(program, layer)) for layer in LAYER_NAMES}
        return cls.model_validate(layers | program.model_dump(include=clocks))

    def lines(self) -> str:
        clocks = {
            "personality": "",
            "physiology": f" ({self.physiology_clock})",
            "attention": f" (rate {self.lapse_rate:g}, seconds {self.lapse_seconds:g})",
        }
        lines = [f"{it}{clocks[it]}: {_write_edits(edits)}" for it in LAYER_NAMES if (edits := getattr(self, it))]
        return "\n".join(lines) or NOTHING

    @staticmethod
    def read(text: str) -> Document:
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

    @staticmethod
    def pattern(style: Style, traits: Traits) -> str:
        layers = (layer for layer in LAYER_NAMES if layer in style.misperceptions)
        return r"\n".join(f"{layer}{_CLOCK_PATTERNS[layer]}: {_EDITS_PATTERN}" for layer in layers)

    def added_to(self, style: Style, traits: Traits) -> Style:
        """The style with this program. A layer for which no misperception was stated stays empty."""
        layers = {layer: _bounded(getattr(self, layer)) for layer in style.misperceptions}
        clocks = {"physiology_clock", *(("lapse_rate", "lapse_seconds") if layers.get("attention") else ())}
        program = Program.model_validate({"baseline": BASELINE, **layers, **self.model_dump(include=clocks)})
        return style.model_copy(update={"program": program})


def _variants(text: str) -> list[Document]:
    variants = [
        {"text": _sentence(line[: first.start()]), "edits": _read_edits(line)}
        for line in dict.fromkeys(_lines(text))
        if (first := _EDIT.search(line))
    ]
    if not variants:
        raise InvalidReply("it has no line of the form 'A SENTENCE: KIND AMOUNT; KIND AMOUNT'")
    return variants


class VariantForm(Strict):
    text: Sentence
    edits: Edits = Field(min_length=1)

    @classmethod
    def of(cls, style: Style) -> "VariantForm":
        """The revision of physiology that comes after those that the style has."""
        return variant_form(with_revisions(style).revisions[len(style.revisions)])

    def lines(self) -> str:
        return f"{self.text.rstrip('.')}: {_write_edits(self.edits)}"

    @staticmethod
    def read(text: str) -> Document:
        return _variants(text)[0]

    @staticmethod
    def pattern(style: Style, traits: Traits) -> str:
        return f"{_SENTENCE_PATTERN}: {_EDITS_PATTERN}"

    def added_to(self, style: Style, traits: Traits) -> Style:
        return style.model_copy(update={"revisions": (*style.revisions, self.bounded())})

    def bounded(self) -> Variant:
        return Variant(text=self.text, edits=_bounded(self.edits))


def variant_form(variant: Variant) -> VariantForm:
    return VariantForm(text=variant.text, edits=_forms(variant.edits))


class Repertoire(Strict):
    lapses: list[VariantForm] = Field(min_length=1, max_length=MOST_LAPSES)

    @classmethod
    def of(cls, style: Style) -> "Repertoire":
        lapses = style.lapses or (Variant(text="The eyes leave the road.", edits=style.program.attention),)
        return cls(lapses=[variant_form(lapse) for lapse in lapses[:MOST_LAPSES]])

    def lines(self) -> str:
        return "\n".join(lapse.lines() for lapse in self.lapses)

    @staticmethod
    def read(text: str) -> Document:
        return {"lapses": _variants(text)[:MOST_LAPSES]}

    @staticmethod
    def pattern(style: Style, traits: Traits) -> str:
        line = VariantForm.pattern(style, traits)
        return rf"{line}(\n{line}){{0,{MOST_LAPSES - 1}}}"

    def added_to(self, style: Style, traits: Traits) -> Style:
        return style.model_copy(update={"lapses": tuple(lapse.bounded() for lapse in self.lapses)})


Form = Prose | Statements | ProgramForm | VariantForm | Repertoire
