"""Writes a style with a chat model, in stages, each prompted with few-shot examples from the bank.

The first stage is shown in plain words and sent with a schema, so its reply tells whether the server holds the model
to one. If it does, the other stages are asked for as JSON. If not, they stay in plain words, as they do for a local
model, which is held to a pattern.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from hdsim_drivers.llm.interface import Message, PlainTextForm, Request
from hdsim_drivers.llm.model import LanguageModel
from hdsim_drivers.llm.reply_parsing import is_json
from hdsim_drivers.perception.program import BOUNDS, DIRECTIONS, EditKind
from hdsim_drivers.styles.from_text import forms
from hdsim_drivers.styles.from_text.author import DriverDescription, ValidationFaults
from hdsim_drivers.styles.from_text.catalogue_author import with_revisions
from hdsim_drivers.styles.from_text.examples import similar_policies, similar_styles
from hdsim_drivers.styles.library import NORMAL, library_program
from hdsim_drivers.styles.style import LAYER_NAMES, MEASURES, REVISION_SECONDS, Style, Variant

REVISIONS = 2  # with the three first stages and the lapses, six calls for a style
JSON_LENGTH = 3  # factor on `max_tokens` when the answer is JSON and not plain words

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
_LIMITS = f"Those about others can be limited to: {', '.join((*DIRECTIONS, *forms.ROAD_USERS))}."
_IN_A_LAPSE: tuple[EditKind, ...] = ("glance", "delay", "miss_object", "miss_sign", "lane_offset")


def _explained(kinds: Iterable[EditKind]) -> str:
    return "".join(f"\n{kind} ({BOUNDS[kind][0]:g} to {BOUNDS[kind][1]:g}): {_MEANINGS[kind]}" for kind in kinds)


class PromptStage(NamedTuple):
    purpose: str
    guide: str
    question: str
    given: Callable[[Style], dict[str, str]]
    form: type[forms.Form]
    examples: int
    max_tokens: int  # in plain words
    concerns: Callable[[Style], object] = lambda style: True
    kinds: Callable[[Style], Iterable[EditKind]] = lambda style: ()  # the kinds of edit that the guide explains

    def written(self, style: Style, as_json: bool) -> str:
        """The answer of a worked example."""
        answer = self.form.of(style)
        return json.dumps(answer.model_dump(exclude_defaults=True)) if as_json else answer.lines()


def _driver(style: Style) -> dict[str, str]:
    return {"Driver": style.text, "Description": style.description}


def _stated(style: Style) -> dict[str, str]:
    stated = {}
    for layer in (layer for layer in LAYER_NAMES if layer in style.misperceptions):
        claims = (forms.write_claim(it.measure, it.change, it.who) for it in style.claims if it.layer == layer)
        stated[f"Misperception in {layer}"] = " ".join([style.misperceptions[layer], *claims])
    return stated


def _last_state(style: Style) -> dict[str, str]:
    first = Variant(text=style.misperceptions["physiology"][: forms.LONGEST_SENTENCE], edits=style.program.physiology)
    return {"Description": style.description, "State": forms.variant_form((first, *style.revisions)[-1]).lines()}


PROSE = PromptStage(
    "description", f"{_LAYERS} Describe each driver in one sentence, and add nothing that is not implied.",
    "Say how this driver drives.",
    lambda style: {"Driver": style.text}, forms.Prose, examples=4, max_tokens=70,
)  # fmt: skip
STATEMENTS = PromptStage(
    "misperceptions",
    f"{_LAYERS} For each layer that the description touches, give its trait if it is one of those five, what is "
    f"misperceived, and the measure that this changes most: {', '.join(MEASURES)}. Left of centre is up.",
    "State the misperceptions.",
    _driver, forms.Statements, examples=2, max_tokens=160,
)  # fmt: skip
PROGRAM = PromptStage(
    "program", f"{_EDITS} {_LIMITS}", "Write the edits.",
    _stated, forms.ProgramForm, examples=2, max_tokens=240,
    concerns=lambda style: style.claims, kinds=lambda style: BOUNDS,
)  # fmt: skip
REVISION = PromptStage(
    "revision", f"{_EDITS} A bodily state changes gradually: keep its kinds, and change their sizes a little.",
    f"Write the state {REVISION_SECONDS:g} seconds later.",
    _last_state, forms.VariantForm, examples=1, max_tokens=140,
    concerns=lambda style: style.program.physiology,
    kinds=lambda style: dict.fromkeys(it.kind for it in style.program.physiology),
)  # fmt: skip
LAPSES = PromptStage(
    "lapses", _EDITS, "Write this driver's lapses of attention.",
    _driver, forms.Repertoire, examples=1, max_tokens=140,
    concerns=lambda style: style.program.attention, kinds=lambda style: _IN_A_LAPSE,
)  # fmt: skip


def _examples(stage: PromptStage, style: Style) -> list[Style]:
    """Few-shot examples for a stage. Stages that write edits get similar misperceptions; the others, similar text."""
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
    stage: PromptStage, driver: DriverDescription, style: Style, as_json: bool, faults: ValidationFaults | None
) -> Request:
    """One stage's request. If the description is untrusted (`outside`), so is all that a model wrote from it."""
    messages = [Message("system", stage.guide + _explained(stage.kinds(style)))]
    for example in _examples(stage, style)[-1 if faults else 0 :]:  # a repair shows only the nearest example
        messages += [_asking(stage, stage.given(example)), Message("assistant", stage.written(example, as_json))]
    given = stage.given(style)
    if faults:
        given = {"Last try": stage.written(style, as_json), "It failed its test drive": str(faults), **given}
    messages.append(_asking(stage, {} if driver.outside else given))
    return Request(
        messages,
        stage.form,
        outside=given if driver.outside else {},
        max_tokens=stage.max_tokens * (JSON_LENGTH if as_json else 1),
        purpose=stage.purpose,
        words=PlainTextForm(stage.form.read, stage.form.pattern(style, driver.traits)),
    )


class ChatAuthor:
    def __init__(self, model: LanguageModel) -> None:
        self.model: LanguageModel | None = model
        self.name, self._ask = model.spec, model.ask
        self._answered_in_json: set[DriverDescription] = (
            set()
        )  # kept for each description, so that no style depends on those before it

    def _run(
        self,
        stage: PromptStage,
        drivers: Sequence[DriverDescription],
        styles: Sequence[Style],
        faults: ValidationFaults | None = None,
    ) -> list[Style]:
        """Ask in one batch about the styles that the stage concerns, and add each answer to its style."""
        styles, requests = list(styles), {}
        for place, (driver, style) in enumerate(zip(drivers, styles, strict=True)):
            if faults or stage.concerns(style):
                as_json = stage is not PROSE and driver in self._answered_in_json
                requests[place] = _request(stage, driver, style, as_json, faults)
        for place, reply in zip(requests, self._ask(list(requests.values())), strict=True):
            styles[place] = reply.value.added_to(styles[place], drivers[place].traits)
            if stage is PROSE and is_json(reply.text):
                self._answered_in_json.add(drivers[place])
        return styles

    def write(self, drivers: Sequence[DriverDescription]) -> list[Style]:
        styles = [Style(text=driver.text, author=self.name, program=library_program(NORMAL)) for driver in drivers]
        for stage in (PROSE, STATEMENTS, PROGRAM):
            styles = self._run(stage, drivers, styles)
        return styles

    def repair(self, driver: DriverDescription, style: Style, faults: ValidationFaults) -> Style:
        return self._run(PROGRAM, [driver], [style], faults)[0]

    def elaborate(self, drivers: Sequence[DriverDescription], styles: Sequence[Style]) -> list[Style]:
        for _ in range(REVISIONS):
            styles = self._run(REVISION, drivers, styles)
        return self._run(LAPSES, drivers, styles)
