"""The author that has a chat model write every stage, after examples retrieved from the bank."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hdsim.models.model import Model
from hdsim.models.request import Message, Request
from hdsim_drivers.authors.author import Brief, Faults
from hdsim_drivers.authors.compose import with_revisions
from hdsim_drivers.authors.forms import Form, ProgramForm, Repertoire, Statements, VariantForm
from hdsim_drivers.authors.retrieval import similar_styles
from hdsim_drivers.perception.program import BOUNDS, EditKind
from hdsim_drivers.styles.claims import MEASURES
from hdsim_drivers.styles.library import NORMAL, library_program
from hdsim_drivers.styles.style import SLOW_CLOCK, Style, Variant, one_line

REVISIONS = 2  # with the three first stages and the lapses, six calls for a style
LONGEST_PROSE = 600  # characters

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
    "All simulated drivers control their cars equally well, and differ only in what they misperceive. There are three "
    "layers: personality is lasting (aggressive, cautious, or a habit), physiology is a bodily state (drunk, fatigued, "
    "or another), and attention is brief lapses (distracted)."
)
_EDITS = (
    "An edit has a kind, an amount, and optionally a wobble (its variation over time). Edits of how others are seen "
    "can be limited by where and who. The kinds:\n"
    + "\n".join(f"{kind} ({low:g} to {high:g}): {_MEANINGS[kind]}" for kind, (low, high) in BOUNDS.items())
)
_MEASURES = "\n".join(f"{name}: {measure.label}" for name, measure in MEASURES.items())


class Stage(NamedTuple):
    purpose: str
    guide: str
    question: str
    given: Callable[[Style], dict[str, str]]
    form: type[Form] | None
    answer: Callable[[Style], str]  # for a worked example
    examples: int
    max_tokens: int
    concerns: Callable[[Style], object] = lambda style: True


def _json(form: Form) -> str:
    return json.dumps(form.model_dump(exclude_defaults=True))


def _driver(style: Style) -> dict[str, str]:
    return {"Driver": style.text, "Description": style.description}


def _stated(style: Style) -> dict[str, str]:
    expected = "; ".join(map(str, style.claims))
    return {**{layer.capitalize(): words for layer, words in style.misperceptions.items()}, "Expected": expected}


def _last_state(style: Style) -> dict[str, str]:
    first = Variant(text=style.misperceptions["physiology"][:300], edits=style.program.physiology)
    return {"Description": style.description, "State": _json(VariantForm.of((first, *style.revisions)[-1]))}


def _example_lapses(style: Style) -> str:
    lapses = style.lapses or (Variant(text="The eyes leave the road.", edits=style.program.attention),)
    return _json(Repertoire(lapses=[VariantForm.of(lapse) for lapse in lapses]))


PROSE = Stage(
    "description", _LAYERS,
    "Describe how this driver drives, in one or two sentences. Add nothing that is not implied.",
    lambda style: {"Driver": style.text}, None, lambda style: style.description, 5, 100,
)  # fmt: skip
STATEMENTS = Stage(
    "misperceptions",
    f"{_LAYERS} A layer that the description does not touch is null. A misperception that is none of the five traits "
    f"has the trait normal. Name the measure of a test drive that it should change most:\n{_MEASURES}",
    "State this driver's misperception in each layer.",
    _driver, Statements, lambda style: _json(Statements.of(style)), 4, 300,
)  # fmt: skip
PROGRAM = Stage(
    "program", f"{_LAYERS} {_EDITS}", "Write the edits that bring about these misperceptions.",
    _stated, ProgramForm, lambda style: _json(ProgramForm.of(style)), 3, 600, lambda style: style.claims,
)  # fmt: skip
REVISION = Stage(
    "revision", _EDITS, f"Write this driver's bodily state {SLOW_CLOCK:g} seconds later. It changes gradually.",
    _last_state, VariantForm, lambda style: _json(VariantForm.of(with_revisions(style).revisions[0])), 2, 400,
    lambda style: style.program.physiology,
)  # fmt: skip
LAPSES = Stage(
    "lapses", _EDITS, "Write two or three lapses of attention that this driver would have.",
    _driver, Repertoire, _example_lapses, 2, 400, lambda style: style.program.attention,
)  # fmt: skip


def _asking(stage: Stage, given: dict[str, str], note: str = "") -> Message:
    lines = "\n".join(f"{label}: {words}" for label, words in given.items())
    return Message("user", "\n\n".join(filter(None, [lines, note, stage.question])))


def _request(stage: Stage, brief: Brief, style: Style, faults: Faults | None = None) -> Request:
    """Whatever a model wrote from outside text is outside text too."""
    messages = [Message("system", stage.guide)]
    for example in similar_styles(brief.text, stage.examples, stage.concerns):
        messages += [_asking(stage, stage.given(example)), Message("assistant", stage.answer(example))]
    given, note = stage.given(style), ""
    if faults:
        given["Last try"], note = stage.answer(style), f"The last try failed its test drive: {faults}."
    messages.append(_asking(stage, {} if brief.outside else given, note))
    outside = given if brief.outside else {}
    return Request(messages, stage.form, outside=outside, max_tokens=stage.max_tokens, purpose=stage.purpose)


class ChatAuthor:
    def __init__(self, model: Model) -> None:
        self.model: Model | None = model
        self.name, self._ask = model.spec, model.ask

    def _each(self, stage: Stage, briefs: Sequence[Brief], styles: Sequence[Style]) -> dict[int, Any]:
        """One batch: the answers by place, for the styles that the stage concerns."""
        places = [place for place, style in enumerate(styles) if stage.concerns(style)]
        replies = self._ask([_request(stage, briefs[place], styles[place]) for place in places])
        return {place: reply.value for place, reply in zip(places, replies, strict=True)}

    def write(self, briefs: Sequence[Brief]) -> list[Style]:
        styles = [Style(text=brief.text, author=self.name, program=library_program(NORMAL)) for brief in briefs]
        for place, prose in self._each(PROSE, briefs, styles).items():
            styles[place] = styles[place].model_copy(update={"description": one_line(prose)[:LONGEST_PROSE]})
        for place, statements in self._each(STATEMENTS, briefs, styles).items():
            styles[place] = statements.added_to(styles[place], briefs[place].traits)
        for place, program in self._each(PROGRAM, briefs, styles).items():
            styles[place] = program.added_to(styles[place])
        return styles

    def repair(self, brief: Brief, style: Style, faults: Faults) -> Style:
        return self._ask([_request(PROGRAM, brief, style, faults)])[0].value.added_to(style)

    def elaborate(self, briefs: Sequence[Brief], styles: Sequence[Style]) -> list[Style]:
        styles = list(styles)
        for _ in range(REVISIONS):
            for place, state in self._each(REVISION, briefs, styles).items():
                revisions = (*styles[place].revisions, state.bounded())
                styles[place] = styles[place].model_copy(update={"revisions": revisions})
        for place, repertoire in self._each(LAPSES, briefs, styles).items():
            lapses = tuple(lapse.bounded() for lapse in repertoire.lapses)
            styles[place] = styles[place].model_copy(update={"lapses": lapses})
        return styles
