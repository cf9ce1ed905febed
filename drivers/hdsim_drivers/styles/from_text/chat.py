"""Writes a style with a chat model, in stages, each prompted with few-shot examples from the bank.

The first stage is shown in plain words and sent with a schema, so its reply tells whether the server holds the model
to one. If it does, the other stages are asked for as JSON. If not, they stay in plain words, as they do for a local
model, which is held to a pattern.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from hdsim_drivers.llm.interface import Message, PlainTextForm, Reply, Request
from hdsim_drivers.llm.model import LanguageModel
from hdsim_drivers.llm.reply_parsing import is_json
from hdsim_drivers.perception.program import BOUNDS, DIRECTIONS, EditKind, Strict
from hdsim_drivers.styles.from_text import patterns
from hdsim_drivers.styles.from_text import plain_forms as plain
from hdsim_drivers.styles.from_text.author import DriverDescription, ValidationFaults
from hdsim_drivers.styles.from_text.catalogue_author import with_revisions
from hdsim_drivers.styles.from_text.examples import similar_policies, similar_styles
from hdsim_drivers.styles.from_text.forms import (
    LONGEST_SENTENCE,
    MOST_LAPSES,
    ProgramForm,
    Prose,
    Repertoire,
    Statements,
    VariantForm,
)
from hdsim_drivers.styles.library import NORMAL, library_program
from hdsim_drivers.styles.style import LAYER_NAMES, MEASURES, SLOW_CLOCK, Style, Variant

REVISIONS = 2  # with the three first stages and the lapses, six calls for a style
JSON_LENGTH = 3  # against the same in plain words

_MEANINGS: dict[EditKind, str] = {
    "others_speed": "share by which others seem faster",
    "own_speed": "share by which one's own speed seems higher, so above 0 slows the driver",
    "distance": "share by which gaps seem longer, so above 0 closes them",
    "size": "share by which others seem bigger",
    "lateral": "m by which others seem farther to the side",
    "miss_object": "share of road users that go unseen",
    "lane_bend": "m by which the lane seems to curve left",
    "lane_offset": "m by which the lane seems to lie to the left",
    "light_colour": "s for which a light still seems green; below 0, amber seems red",
    "miss_sign": "share of lights and signs that go unseen",
    "delay": "s from seeing to understanding",
    "glance": "above 0.5, the eyes are off the road",
}
_LAYERS = (
    "Drivers differ only in what they misperceive, in three layers: personality is lasting (aggressive, cautious, or a "
    "habit), physiology is a bodily state (drunk, fatigued, or another), and attention is brief lapses (distracted)."
)
_EDITS = "Edits change what a driver perceives. Each has a kind, an amount, and maybe a wobble (variation over time)."
_LIMITS = f"Those about others can be limited to: {', '.join((*DIRECTIONS, *plain.ROAD_USERS))}."
_IN_A_LAPSE: tuple[EditKind, ...] = ("glance", "delay", "miss_object", "miss_sign", "lane_offset")


def _explained(kinds: Iterable[EditKind]) -> str:
    return "".join(f"\n{kind} ({BOUNDS[kind][0]:g} to {BOUNDS[kind][1]:g}): {_MEANINGS[kind]}" for kind in kinds)


class PromptStage(NamedTuple):
    purpose: str
    guide: str
    question: str
    given: Callable[[Style], dict[str, str]]
    form: type[Strict]
    answer: Callable[[Style], Strict]  # for a worked example
    to_words: Callable[[Any], str]
    from_words: Callable[[str], object]
    pattern: Callable[[DriverDescription, Style], str]
    examples: int
    max_tokens: int  # in plain words
    concerns: Callable[[Style], object] = lambda style: True
    kinds: Callable[[Style], Iterable[EditKind]] = lambda style: ()  # those that the guide explains

    def written(self, style: Style, as_json: bool) -> str:
        form = self.answer(style)
        return json.dumps(form.model_dump(exclude_defaults=True)) if as_json else self.to_words(form)


def _driver(style: Style) -> dict[str, str]:
    return {"Driver": style.text, "Description": style.description}


def _stated(style: Style) -> dict[str, str]:
    stated = {}
    for layer in (layer for layer in LAYER_NAMES if layer in style.misperceptions):
        claims = (plain.write_claim(it.measure, it.change, it.who) for it in style.claims if it.layer == layer)
        stated[f"Misperception in {layer}"] = " ".join([style.misperceptions[layer], *claims])
    return stated


def _last_state(style: Style) -> dict[str, str]:
    first = Variant(text=style.misperceptions["physiology"][:LONGEST_SENTENCE], edits=style.program.physiology)
    state = VariantForm.of((first, *style.revisions)[-1])
    return {"Description": style.description, "State": plain.write_variant(state)}


def _next_state(style: Style) -> VariantForm:
    return VariantForm.of(with_revisions(style).revisions[len(style.revisions)])


def _lapses(style: Style) -> Repertoire:
    lapses = style.lapses or (Variant(text="The eyes leave the road.", edits=style.program.attention),)
    return Repertoire(lapses=[VariantForm.of(lapse) for lapse in lapses[:MOST_LAPSES]])


PROSE = PromptStage(
    "description", f"{_LAYERS} Describe each driver in one sentence, and add nothing that is not implied.",
    "Say how this driver drives.",
    lambda style: {"Driver": style.text},
    Prose, lambda style: Prose(description=style.description), plain.write_prose, plain.read_prose,
    lambda *_: patterns.PROSE, 4, 70,
)  # fmt: skip
STATEMENTS = PromptStage(
    "misperceptions",
    f"{_LAYERS} For each layer that the description touches, give its trait if it is one of those five, what is "
    f"misperceived, and the measure that this changes most: {', '.join(MEASURES)}. Left of centre is up.",
    "State the misperceptions.",
    _driver, Statements, Statements.of, plain.write_statements, plain.read_statements,
    lambda brief, _: patterns.statements(brief.traits), 2, 160,
)  # fmt: skip
PROGRAM = PromptStage(
    "program", f"{_EDITS} {_LIMITS}", "Write the edits.",
    _stated, ProgramForm, ProgramForm.of, plain.write_program, plain.read_program,
    lambda _, style: patterns.program(style.misperceptions), 2, 240, lambda style: style.claims, lambda style: BOUNDS,
)  # fmt: skip
REVISION = PromptStage(
    "revision", f"{_EDITS} A bodily state changes gradually: keep its kinds, and change their sizes a little.",
    f"Write the state {SLOW_CLOCK:g} seconds later.",
    _last_state, VariantForm, _next_state, plain.write_variant, plain.read_variant, lambda *_: patterns.VARIANT, 1, 140,
    lambda style: style.program.physiology, lambda style: dict.fromkeys(it.kind for it in style.program.physiology),
)  # fmt: skip
LAPSES = PromptStage(
    "lapses", _EDITS, "Write this driver's lapses of attention.",
    _driver, Repertoire, _lapses, plain.write_repertoire, plain.read_repertoire,
    lambda *_: patterns.REPERTOIRE, 1, 140,
    lambda style: style.program.attention, lambda style: _IN_A_LAPSE,
)  # fmt: skip


def _examples(stage: PromptStage, style: Style) -> list[Style]:
    """Where edits are written from misperceptions, those are what the examples should resemble."""
    if stage not in (PROGRAM, REVISION):
        return similar_styles(f"{style.text} {style.description}", stage.examples, stage.concerns)
    return [
        it.model_copy(update={"revisions": with_revisions(it).revisions[: len(style.revisions)]})
        for it in similar_policies(style, stage.examples, stage.concerns)
    ]


def _asking(stage: PromptStage, given: dict[str, str]) -> Message:
    lines = "\n".join(f"{label}: {words}" for label, words in given.items())
    return Message("user", "\n\n".join(filter(None, [lines, stage.question])))


def _request(
    stage: PromptStage, brief: DriverDescription, style: Style, as_json: bool, faults: ValidationFaults | None = None
) -> Request:
    """Whatever a model wrote from outside text is outside text too."""
    messages = [Message("system", stage.guide + _explained(stage.kinds(style)))]
    for example in _examples(stage, style)[-1 if faults else 0 :]:  # the second nearest may be what misled it
        messages += [_asking(stage, stage.given(example)), Message("assistant", stage.written(example, as_json))]
    given = stage.given(style)
    if faults:
        given = {"Last try": stage.written(style, as_json), "It failed its test drive": str(faults), **given}
    messages.append(_asking(stage, {} if brief.outside else given))
    return Request(
        messages,
        stage.form,
        outside=given if brief.outside else {},
        max_tokens=stage.max_tokens * (JSON_LENGTH if as_json else 1),
        purpose=stage.purpose,
        words=PlainTextForm(stage.from_words, stage.pattern(brief, style)),
    )


class ChatAuthor:
    def __init__(self, model: LanguageModel) -> None:
        self.model: LanguageModel | None = model
        self.name, self._ask = model.spec, model.ask
        self._answered_in_json: set[DriverDescription] = set()  # by brief, so that no style depends on those before it

    def _request(
        self, stage: PromptStage, brief: DriverDescription, style: Style, faults: ValidationFaults | None = None
    ) -> Request:
        return _request(stage, brief, style, stage is not PROSE and brief in self._answered_in_json, faults)

    def _each(
        self, stage: PromptStage, briefs: Sequence[DriverDescription], styles: Sequence[Style]
    ) -> dict[int, Reply]:
        """One batch: the replies by place, for the styles that the stage concerns."""
        places = [place for place, style in enumerate(styles) if stage.concerns(style)]
        replies = self._ask([self._request(stage, briefs[place], styles[place]) for place in places])
        return dict(zip(places, replies, strict=True))

    def write(self, briefs: Sequence[DriverDescription]) -> list[Style]:
        styles = [Style(text=brief.text, author=self.name, program=library_program(NORMAL)) for brief in briefs]
        for place, reply in self._each(PROSE, briefs, styles).items():
            styles[place] = styles[place].model_copy(update={"description": reply.value.description})
            if is_json(reply.text):
                self._answered_in_json.add(briefs[place])
        for place, reply in self._each(STATEMENTS, briefs, styles).items():
            styles[place] = reply.value.added_to(styles[place], briefs[place].traits)
        for place, reply in self._each(PROGRAM, briefs, styles).items():
            styles[place] = reply.value.added_to(styles[place])
        return styles

    def repair(self, brief: DriverDescription, style: Style, faults: ValidationFaults) -> Style:
        return self._ask([self._request(PROGRAM, brief, style, faults)])[0].value.added_to(style)

    def elaborate(self, briefs: Sequence[DriverDescription], styles: Sequence[Style]) -> list[Style]:
        styles = list(styles)
        for _ in range(REVISIONS):
            for place, reply in self._each(REVISION, briefs, styles).items():
                revisions = (*styles[place].revisions, reply.value.bounded())
                styles[place] = styles[place].model_copy(update={"revisions": revisions})
        for place, reply in self._each(LAPSES, briefs, styles).items():
            lapses = tuple(lapse.bounded() for lapse in reply.value.lapses)
            styles[place] = styles[place].model_copy(update={"lapses": lapses})
        return styles
