"""Scaling a style's perception errors by a severity, for milder and graver cases of it."""

from functools import lru_cache

from hdsim_drivers.perception.program import BOUNDS, Edit, Program


def scaled(edit: Edit, severity: float) -> Edit:
    low, high = BOUNDS[edit.kind]
    widths = {name: min(severity * getattr(edit, name), (high - low) / 2) for name in ("spread", "wobble")}
    return edit.model_copy(update={"amount": min(max(severity * edit.amount, low), high), **widths})


@lru_cache(maxsize=256)
def at_severity(program: Program, severity: float) -> Program:
    """Scales personality and physiology, within each edit's bounds. How bad a lapse is belongs to the lapse."""
    if severity == 1.0:
        return program
    layers = {name: getattr(program, name) for name in ("personality", "physiology")}
    update = {name: tuple(scaled(edit, severity) for edit in edits) for name, edits in layers.items()}
    return program.model_copy(update=update)
