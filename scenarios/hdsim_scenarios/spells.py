"""Spells: the seconds in which a driver's own impairment or temperament is at its worst, as in a microsleep.

A spell adds no edit to a driver's program. It holds some of its edits at the end of the range that they have anyway.
"""

import math

from hdsim_drivers.perception.program import BOUNDS, Edit, EditKind, Program

PEAK = math.sqrt(6.0)  # standard deviations, the most of a triangular draw
LONG_DRIVE = 3600.0  # s at the wheel, after which fatigue is at its full strength
LAYERS = ("personality", "physiology")
CHANCES = ("miss_object", "miss_sign")  # their amounts are chances, and a spell is an occasion on which they come true

# For each kind: the edits that it needs one of, and those that it takes to their peak, with the direction of each.
_LANE: tuple[EditKind, ...] = ("lane_offset", "lane_bend")
_UNSEEING: dict[EditKind, int] = {"miss_object": 1, "delay": 1}
SPELLS: dict[str, tuple[tuple[EditKind, ...], dict[EditKind, int]]] = {
    "glance": (("glance",), {"glance": 1, "delay": 1}),
    "overlook": (("miss_object",), _UNSEEING),
    "tunnel_vision": (("miss_sign",), _UNSEEING | {"miss_sign": 1}),
    "drift_left": (_LANE, _UNSEEING | {"glance": 1, "lane_offset": 1, "lane_bend": 1}),
    "drift_right": (_LANE, _UNSEEING | {"glance": 1, "lane_offset": -1, "lane_bend": -1}),
    "misjudge": (
        ("distance", "others_speed", "delay"),
        {"distance": 1, "others_speed": -1, "own_speed": -1, "size": -1, "lateral": 1, "light_colour": 1, "delay": 1},
    ),
}


def _at_its_peak(edit: Edit, direction: int) -> Edit:
    low, high = BOUNDS[edit.kind]
    peak = high if edit.kind in CHANCES else edit.amount + direction * PEAK * (edit.spread + edit.wobble)
    return edit.model_copy(update={"amount": round(min(max(peak, low), high), 4), "spread": 0.0, "wobble": 0.0})


def in_a_spell(program: Program, kind: str) -> Program:
    directions = SPELLS[kind][1]
    layers = {
        layer: tuple(
            _at_its_peak(edit, directions[edit.kind]) if edit.kind in directions else edit
            for edit in getattr(program, layer)
        )
        for layer in LAYERS
    }
    return program.model_copy(update={**layers, "physiology_clock": "build_up"})


def spells_of(program: Program) -> list[str]:
    """The kinds of spell that a program can have: those in which one of its own edits errs on the unsafe side."""
    edits = [edit for layer in LAYERS for edit in getattr(program, layer) if edit.amount or edit.spread or edit.wobble]
    return [
        kind
        for kind, (needed, directions) in SPELLS.items()
        if any(edit.kind in needed and edit.amount * directions[edit.kind] >= 0.0 for edit in edits)
    ]
