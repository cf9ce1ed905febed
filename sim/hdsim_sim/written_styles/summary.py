"""A written style as text for the terminal."""

from collections.abc import Iterator

from hdsim_drivers.perception.program import Edit, Layer
from hdsim_drivers.styles.claims import LAYER_NAMES, MEASURES
from hdsim_drivers.styles.style import SLOW_CLOCK
from hdsim_sim.written_styles.pipeline import Written

LABEL_WIDTH = 14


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
                yield f"  at {number * SLOW_CLOCK:g} s", revision.text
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
