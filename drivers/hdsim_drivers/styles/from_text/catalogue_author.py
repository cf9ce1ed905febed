"""Writes a style by classifying its description into the catalogue's labels: by keywords, or with a local encoder."""

from collections.abc import Sequence

from hdsim_drivers.llm.model import LanguageModel
from hdsim_drivers.llm.request import Message, Request
from hdsim_drivers.llm.specs import LIBRARY
from hdsim_drivers.perception.program import Program, Strict
from hdsim_drivers.styles.from_text.author import DriverDescription, ValidationFaults
from hdsim_drivers.styles.from_text.compose import Reading, compose, resized, thinned, with_revisions
from hdsim_drivers.styles.from_text.keywords import read_keywords
from hdsim_drivers.styles.style import Style

STRONGER, WEAKER = 1.6, 0.6  # what a repair does to a layer
MAX_LAPSE_RATE = 0.5  # 1/s


class FoundLabels(Strict):
    labels: dict[str, str]


class ChoosingAuthor:
    """An encoder takes no instructions, so outside text has nothing to subvert: at worst it is labelled wrongly."""

    def __init__(self, model: LanguageModel | None = None) -> None:
        self.model, self.name = model, model.spec if model else LIBRARY

    def _read(self, texts: Sequence[str]) -> list[Reading]:
        if self.model is None:
            return [read_keywords(text) for text in texts]
        requests = [Request([Message("user", text)], FoundLabels, purpose="reading") for text in texts]
        return [reply.value.labels for reply in self.model.ask(requests)]

    def write(self, briefs: Sequence[DriverDescription]) -> list[Style]:
        readings = iter(self._read([brief.text for brief in briefs if not brief.traits]))
        return [compose(it.text, dict.fromkeys(it.traits, "") or next(readings), self.name) for it in briefs]

    def repair(self, brief: DriverDescription, style: Style, faults: ValidationFaults) -> Style:
        """Entries that may be cancelling give way to their layer's first. Failing that, layers are resized."""
        if not (faults.cannot_drive or brief.traits):
            reading = self._read([brief.text])[0]
            fewer = thinned(reading, {claim.layer for claim in faults.unmet})
            if (simpler := compose(brief.text, fewer, self.name)).program != style.program:
                return simpler
        factor = WEAKER if faults.cannot_drive else STRONGER
        layers = set(style.misperceptions) if faults.cannot_drive else {claim.layer for claim in faults.unmet}
        fields = dict(style.program)
        fields |= {layer: resized(fields[layer], factor) for layer in layers if layer != "attention"}
        if "attention" in layers:
            fields["lapse_rate"] = min(round(factor * style.program.lapse_rate, 3), MAX_LAPSE_RATE)
        return style.model_copy(update={"program": Program.model_validate(fields)})

    def elaborate(self, briefs: Sequence[DriverDescription], styles: Sequence[Style]) -> list[Style]:
        return [with_revisions(style) for style in styles]
