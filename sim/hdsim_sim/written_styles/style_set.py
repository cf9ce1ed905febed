"""The written styles of a run or a campaign. They are made once, before any episode starts."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hdsim.errors import InputError
from hdsim_drivers.llm.ledger import Ledger, Usage
from hdsim_drivers.llm.specs import LIBRARY, parse_spec
from hdsim_drivers.perception.program import Program
from hdsim_drivers.styles.from_text.author import DriverDescription
from hdsim_drivers.styles.library import NORMAL, STYLES
from hdsim_drivers.styles.mix import described_names, parse_traffic
from hdsim_drivers.styles.style import Style, is_style_file, read_style_and_notes
from hdsim_sim.hooks import Hook
from hdsim_sim.llm_session import ledger_for
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.written_styles.style_updates import StyleUpdates

FORMAT = 1


@dataclass(frozen=True)
class StyleSet:
    styles: dict[str, Style] = field(default_factory=dict)  # by name; any other is the library's
    notes: tuple[str, ...] = ()
    usage: Usage = field(default_factory=Usage)
    record: tuple[dict[str, Any], ...] = ()  # every request to the model, with its reply

    @property
    def programs(self) -> dict[str, Program]:
        return {name: style.program for name, style in self.styles.items()}

    @property
    def digest(self) -> str:
        """A hash of the styles, or an empty string if there are none."""
        content = "".join(name + style.model_dump_json() for name, style in sorted(self.styles.items()))
        return content and hashlib.sha256(content.encode(errors="replace")).hexdigest()

    def hooks(self) -> list[Hook]:
        """The hooks for one episode. They go after those that add drivers and lapses."""
        return [StyleUpdates(self.styles)] if self.styles else []

    def json(self) -> str:
        """The text of styles.json, if there are styles. A replay needs no more than the programs and the timeline."""
        styles = {name: style.model_dump(mode="json") for name, style in self.styles.items()}
        document = {"format": FORMAT, "styles": styles, "usage": self.usage._asdict(), "replies": self.record}
        return json.dumps(document, indent=1) + "\n" if styles else ""


def gather_styles(
    settings: EpisodeSettings, names: Iterable[str] | None = None, ledger: Ledger | None = None
) -> StyleSet:
    """Read or write the styles `names`, or else those of the settings' traffic."""
    wanted = dict.fromkeys(parse_traffic(settings.traffic, len(settings.describe)).names if names is None else names)
    read = {name: read_style_and_notes(Path(name)) for name in wanted if is_style_file(name)}
    styles = {name: style for name, (style, _) in read.items()}
    notes = [note for _, own in read.values() for note in own]
    notes += [
        f"The library wrote '{name}' in place of a model. {it.fallback}" for name, it in styles.items() if it.fallback
    ]
    described = zip(described_names(len(settings.describe)), settings.describe, strict=True)
    drivers = {name: DriverDescription(text) for name, text in described if name in wanted}
    if parse_spec(settings.llm)[0] != LIBRARY:
        named = (name for name in wanted if name in STYLES and name != NORMAL)
        drivers |= {
            name: DriverDescription(name.replace("+", " and "), traits=tuple(name.split("+"))) for name in named
        }
    if not drivers:
        return StyleSet(styles, tuple(notes))

    from hdsim_sim.console import say
    from hdsim_sim.warm_up import warm_up_aloud
    from hdsim_sim.written_styles.pipeline import open_author, write_styles  # most runs need none of it

    warm_up_aloud()
    say(f"Writing and test-driving {len(drivers)} style{'s' * (len(drivers) > 1)} with '{settings.llm}'.")
    author = open_author(settings.llm, ledger or ledger_for(settings))
    results = write_styles(list(drivers.values()), author, settings.llm_fallback)
    for (name, driver), written in zip(drivers.items(), results, strict=True):
        if written.refusal:
            raise InputError(written.refusal)
        styles[name] = written.style
        notes += [f"{name} is '{driver.text}': {written.style.description}"] * (not driver.traits)
        notes += [f"{name}: {note}" for note in written.notes]
    if author.model is None:
        return StyleSet(styles, tuple(notes))
    notes.append(f"--llm '{settings.llm}' wrote {', '.join(drivers)}: {author.model.usage}.")
    return StyleSet(styles, tuple(notes), author.model.usage, tuple(author.model.record))
