"""The work of `hdsim style`: reads descriptions, has their styles written, and lays each out for the terminal."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from hdsim.errors import InputError
from hdsim.io.files import refuse_existing
from hdsim.io.text_input import read_text
from hdsim_drivers.llm.ledger import Ledger, Usage
from hdsim_drivers.perception.program import Edit, Layer
from hdsim_drivers.styles.from_text.author import DriverDescription
from hdsim_drivers.styles.style import LARGEST_FILE, LAYER_NAMES, MEASURES, REVISION_SECONDS, is_style_file
from hdsim_sim.console import progress_bar
from hdsim_sim.warm_up import warm_up_aloud
from hdsim_sim.written_styles.pipeline import Written, checked_description, open_author, write_styles

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")  # in text that was saved from a terminal

LABEL_WIDTH = 14


def read_descriptions(path: Path) -> list[DriverDescription]:
    """One description on each line. Blank lines, and those that start with #, are skipped."""
    text = read_text(path, LARGEST_FILE)
    drivers = []
    for number, line in enumerate(_COLOUR.sub("", text).splitlines(), 1):
        if "\0" in line:
            raise InputError(f"--file '{path}', line {number}: this is not text. Save it as UTF-8.")
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                drivers.append(checked_description(DriverDescription(line, outside=True)))
            except InputError as error:
                raise InputError(f"--file '{path}', line {number}: {error}") from None
    if not drivers:
        raise InputError(f"--file '{path}' holds no description.")
    return drivers


def write_described(
    texts: Sequence[str],
    file: Path | None,
    llm: str,
    max_calls: int | None,
    max_tokens: int | None,
    fallback: bool,
    out: Path | None,
    overwrite: bool,
) -> tuple[list[Written], Usage | None]:
    """Write the styles, and return them with the model's usage, if any. `out` is only checked, before any call."""
    drivers = [checked_description(DriverDescription(text)) for text in texts]
    drivers += read_descriptions(file) if file else []
    if not drivers:
        raise InputError("Give a description, as in: hdsim style 'a tired courier, checking the next address'.")
    for flag, cap in (("--llm-max-calls", max_calls), ("--llm-max-tokens", max_tokens)):
        if cap is not None and cap < 0:
            raise InputError(f"{flag} '{cap}': should be zero or more.")
    if out and len(drivers) > 1:
        raise InputError(f"--out '{out}' holds one style, and there are {len(drivers)} descriptions.")
    if out and (not is_style_file(out.name) or set(",;=") & set(out.name)):
        raise InputError(f"--out '{out}': for a mix to name it, it must end in .json and have none of , ; =")
    if out:
        refuse_existing(out, overwrite)
    author = open_author(llm, Ledger(max_calls, max_tokens))
    warm_up_aloud()
    with progress_bar() as bar:
        task = bar.add_task("Styles", total=len(drivers))
        written = write_styles(drivers, author, fallback, lambda done: bar.update(task, completed=done))
    return written, author.model.usage if author.model else None


def _edit(edit: Edit) -> str:
    amount = f"{edit.amount:+g}" if edit.amount or not edit.wobble else ""
    wobble = f"wobbling by {edit.wobble:g}" if edit.wobble else ""
    scope = (f"({', '.join(limit)})" for limit in (edit.who, edit.where) if limit)
    return " ".join(filter(None, [edit.kind, amount, wobble, *scope]))


def _edits(edits: Layer) -> Iterator[tuple[str, str]]:
    return (("", f"  {_edit(edit)}") for edit in edits)


def _lines(written: Written) -> Iterator[tuple[str, str]]:
    style, drive = written.style, written.drive
    yield "Text", style.text
    yield "Written by", style.author
    yield "Description", style.description
    for layer in LAYER_NAMES:
        trait = getattr(style, layer)
        yield layer.capitalize(), f"{trait}. {style.misperceptions[layer]}" if layer in style.misperceptions else trait
        yield from _edits(getattr(style.program, layer))
        if layer == "physiology":
            for number, revision in enumerate(style.revisions, 1):
                yield f"  at {number * REVISION_SECONDS:g} s", revision.text
                yield from _edits(revision.edits)
    if style.program.attention:
        yield "  lapses", f"{style.program.lapse_rate:g} a second, {style.program.lapse_seconds:g} s long at the median"
    for lapse in style.lapses:
        yield "  a lapse", lapse.text
        yield from _edits(lapse.edits)
    yield "Test drive", "refused" if drive.faults else "passed"
    for claim, found in drive.claims.items():
        figures = f"{found.styled:.2f} against {found.normal:.2f} {MEASURES[claim.measure].unit} (±{found.margin:.2f})"
        yield "  yes" if found.shows(claim.measure, claim.change) else "  NO", f"{claim}: {figures}"
    yield "  in town", f"{drive.progress:.0%} of normal drivers' distance, {drive.intact:.0%} without a crash"
    for note in written.notes:
        yield "Note", note


def sheet(written: Written) -> str:
    return "\n".join(f"{label:<{LABEL_WIDTH}}{words}" for label, words in _lines(written))
