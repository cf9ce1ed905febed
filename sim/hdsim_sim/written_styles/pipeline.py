"""From a description to a style: write it, test-drive it, repair it once, and otherwise refuse it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hdsim.errors import InputError
from hdsim.io.plain_text import one_line
from hdsim_drivers.llm.interface import ModelError
from hdsim_drivers.llm.ledger import Ledger
from hdsim_drivers.llm.specs import LIBRARY, open_model, parse_spec
from hdsim_drivers.styles.from_text.author import Author, DriverDescription
from hdsim_drivers.styles.from_text.catalogue_author import CatalogueAuthor
from hdsim_drivers.styles.from_text.chat import ChatAuthor
from hdsim_drivers.styles.from_text.encoder import encoder_model
from hdsim_drivers.styles.style import LONGEST_TEXT, Style
from hdsim_sim.written_styles.validation import TestDrive, drive_style

AT_ONCE = 8  # descriptions in a batch of calls


class Written(NamedTuple):
    style: Style
    drive: TestDrive
    notes: tuple[str, ...] = ()

    @property
    def refusal(self) -> str | None:
        if faults := self.drive.faults:
            return f"The style for '{self.style.text}' is refused: after one repair, its test drive fails: {faults}."
        return None

    def to_json(self) -> dict[str, Any]:
        validation = {"test_drive": self.drive.to_json(), "notes": list(self.notes), "refusal": self.refusal}
        return self.style.model_dump(mode="json") | validation | ({"program": None} if self.refusal else {})


def open_author(llm: str, ledger: Ledger | None = None, cache: bool = True) -> Author:
    if parse_spec(llm) == ("hf", ""):
        return CatalogueAuthor(encoder_model(ledger, cache))
    model = open_model(llm, ledger, cache)
    return ChatAuthor(model) if model else CatalogueAuthor()


def checked_description(driver: DriverDescription) -> DriverDescription:
    text = one_line(driver.text)
    if not text:
        raise InputError(f"The description {driver.text!r} is empty.")
    if len(text) > LONGEST_TEXT:
        raise InputError(
            f"The description '{text[:40]}...' has {len(text):,} characters; the limit is {LONGEST_TEXT:,}."
        )
    return driver._replace(text=text)


def _validated(author: Author, driver: DriverDescription, style: Style) -> Written:
    drive = drive_style(style)
    if faults := drive.faults:
        style = author.repair(driver, style, faults)
        return Written(style, drive_style(style), (f"The first program was rewritten, because {faults}.",))
    if style.claims:
        return Written(style, drive)
    note = f"'{author.name}' recognised nothing in '{driver.text}', so this is a normal driver."
    return Written(style, drive, (note,))


def _write(author: Author, drivers: Sequence[DriverDescription]) -> list[Written]:
    written = [_validated(author, *pair) for pair in zip(drivers, author.write(drivers), strict=True)]
    passed = [place for place, it in enumerate(written) if not it.refusal]
    whole = author.elaborate([drivers[place] for place in passed], [written[place].style for place in passed])
    for place, style in zip(passed, whole, strict=True):
        drive, before = drive_style(style), written[place]
        if drive.faults:
            note = f"Its revisions and lapses are left out, because with them {drive.faults}."
            written[place] = before._replace(notes=(*before.notes, note))
        else:
            written[place] = Written(style, drive, before.notes)
    return written


def _from_library(driver: DriverDescription, reason: str) -> Written:
    style, drive, notes = _write(CatalogueAuthor(), [driver])[0]
    note = f"The library wrote '{driver.text}' in place of the model. {reason}"
    return Written(style.model_copy(update={"fallback": one_line(reason)[:LONGEST_TEXT]}), drive, (note, *notes))


def _write_or_fall_back(author: Author, drivers: Sequence[DriverDescription]) -> list[Written]:
    try:
        written = _write(author, drivers)
    except ModelError as error:
        if len(drivers) == 1:
            return [_from_library(drivers[0], str(error))]
        return [it for driver in drivers for it in _write_or_fall_back(author, [driver])]
    return [
        _from_library(driver, it.refusal) if it.refusal else it for driver, it in zip(drivers, written, strict=True)
    ]


def write_styles(
    drivers: Sequence[DriverDescription],
    author: Author,
    fallback: bool = False,
    progress: Callable[[int], None] | None = None,
) -> list[Written]:
    """Write and test-drive styles. A model's failure raises `ModelError`, unless `fallback` lets the library write."""
    drivers = [checked_description(driver) for driver in drivers]
    write = _write_or_fall_back if fallback and author.name != LIBRARY else _write
    written: list[Written] = []
    for start in range(0, len(drivers), AT_ONCE):
        written += write(author, drivers[start : start + AT_ONCE])
        if progress:
            progress(len(written))
    return written
