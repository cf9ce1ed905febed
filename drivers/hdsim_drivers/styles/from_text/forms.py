"""The schemas that a chat model fills in at each stage, and how each becomes part of a style."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from hdsim_drivers.perception.program import (
    BOUNDS,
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
from hdsim_drivers.styles.from_text.misperceptions import CATALOGUE
from hdsim_drivers.styles.library import BASELINE, NORMAL
from hdsim_drivers.styles.style import LAYER_NAMES, Claim, LayerName, MeasureName, Style, Variant, one_line

LONGEST_SENTENCE, LONGEST_PROSE = 300, 600  # characters
MOST_LAPSES = 4
SPREAD = 0.2  # between drivers, as a share of an edit's amount

Sentence = Annotated[str, Field(max_length=LONGEST_SENTENCE), AfterValidator(one_line)]


class Prose(Strict):
    description: Annotated[str, AfterValidator(lambda words: one_line(words)[:LONGEST_PROSE])]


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

    def added_to(self, style: Style, traits: tuple[str, ...]) -> Style:
        """Traits that were given by name are held to the catalogue's claims, whatever the model says."""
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

    def added_to(self, style: Style) -> Style:
        """A layer for which no misperception was stated stays empty."""
        layers = {layer: _bounded(getattr(self, layer)) for layer in style.misperceptions}
        clocks = {"physiology_clock", *(("lapse_rate", "lapse_seconds") if layers.get("attention") else ())}
        program = Program.model_validate({"baseline": BASELINE, **layers, **self.model_dump(include=clocks)})
        return style.model_copy(update={"program": program})


class VariantForm(Strict):
    text: Sentence
    edits: Edits = Field(min_length=1)

    @classmethod
    def of(cls, variant: Variant) -> "VariantForm":
        return cls(text=variant.text, edits=_forms(variant.edits))

    def bounded(self) -> Variant:
        return Variant(text=self.text, edits=_bounded(self.edits))


class Repertoire(Strict):
    lapses: list[VariantForm] = Field(min_length=1, max_length=MOST_LAPSES)
