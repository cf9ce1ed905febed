"""The built-in styles: each trait's perception program, and the parsing of names such as `aggressive+drunk`."""

from functools import cache, lru_cache
from itertools import product
from typing import Any

from hdsim.errors import InputError, suggest
from hdsim_drivers.perception.program import BOUNDS, Edit, Program
from hdsim_drivers.styles.doses import MISS_POWERS, TASKS, dose_severity, parse_dose
from hdsim_drivers.styles.population import TYPICAL_DRIVERS

NORMAL, TYPICAL = "normal", "typical"  # styles without any trait; `typical` is fitted to recorded drivers
LAYER_TRAITS = {
    "personality": ("aggressive", "cautious"),
    "physiology": ("drunk", "fatigued"),
    "attention": ("distracted",),
}
STYLES = tuple(
    "+".join(filter(None, traits)) or NORMAL for traits in product(*(("", *names) for names in LAYER_TRAITS.values()))
)

# No two people judge alike, and nobody judges exactly.
BASELINE = (
    Edit(kind="delay", amount=0.3, spread=0.05),
    Edit(kind="distance", amount=-0.1, spread=0.22, wobble=0.12, wobble_seconds=20.0, where=("ahead",)),
    Edit(kind="own_speed", amount=0.02, spread=0.035, wobble=0.02, wobble_seconds=15.0),
    Edit(kind="lane_offset", spread=0.04, wobble=0.17, wobble_seconds=5.0),
)

_TRAITS = {
    # Gaps look longer, speeds lower, and amber as good as green.
    "aggressive": Program(
        personality=(
            Edit(kind="distance", amount=0.35, spread=0.12),
            Edit(kind="distance", amount=0.4, spread=0.12, where=("ahead", "beside", "behind")),
            Edit(kind="own_speed", amount=-0.15, spread=0.04),
            Edit(kind="others_speed", amount=-0.2, spread=0.08, where=("oncoming", "crossing", "behind")),
            Edit(kind="light_colour", amount=1.0, spread=0.5),
        )
    ),
    "cautious": Program(
        personality=(
            Edit(kind="distance", amount=-0.1, spread=0.03),
            Edit(kind="distance", amount=-0.18, spread=0.04, where=("ahead",)),
            Edit(kind="own_speed", amount=0.12, spread=0.035),
            Edit(kind="others_speed", amount=0.1, spread=0.04, where=("oncoming", "crossing", "behind")),
            Edit(kind="size", amount=0.05, spread=0.02),
        )
    ),
    # The lane swims, judgement comes and goes, and things at the edge of the view drop out.
    "drunk": Program(
        physiology_clock="episodic",
        physiology=(
            Edit(kind="lane_offset", wobble=0.7, wobble_seconds=4.0),
            Edit(kind="lane_bend", wobble=0.8, wobble_seconds=3.0),
            Edit(kind="delay", amount=0.5, spread=0.15),
            Edit(kind="distance", amount=0.08, wobble=0.18, wobble_seconds=6.0),
            Edit(kind="own_speed", wobble=0.06, wobble_seconds=8.0),
            Edit(kind="miss_sign", amount=0.25, spread=0.08),
            Edit(kind="miss_object", amount=0.5, spread=0.16, where=("oncoming", "crossing", "beside", "behind")),
        ),
    ),
    # Understanding slows as the drive goes on. Late in it the eyes close for a second or two.
    "fatigued": Program(
        physiology_clock="build_up",
        physiology=(
            Edit(kind="delay", amount=0.7, spread=0.12),
            Edit(kind="lane_offset", wobble=0.25, wobble_seconds=8.0),
            Edit(kind="glance", amount=0.05, spread=0.03, wobble=0.25, wobble_seconds=2.5),
        ),
    ),
    # The HDSim paper's rate of lapses, taken to be per second.
    "distracted": Program(attention=(Edit(kind="glance", amount=1.0),), lapse_rate=0.064, lapse_seconds=1.9),
}


def scaled(edit: Edit, severity: float) -> Edit:
    low, high = BOUNDS[edit.kind]
    widths = {name: min(severity * getattr(edit, name), (high - low) / 2) for name in ("spread", "wobble")}
    return edit.model_copy(update={"amount": min(max(severity * edit.amount, low), high), **widths})


@lru_cache(maxsize=256)
def at_severity(program: Program, severity: float) -> Program:
    """Scale the edits of personality and physiology, within their bounds. A lapse has a strength of its own."""
    if severity == 1.0:
        return program
    layers = {name: getattr(program, name) for name in ("personality", "physiology")}
    update = {name: tuple(scaled(edit, severity) for edit in edits) for name, edits in layers.items()}
    return program.model_copy(update=update)


def parse_style(text: str) -> str:
    """The canonical name of a style: its traits in the order of their layers, each with any dose."""
    parts = [[piece.strip().lower() for piece in part.split(":", 1)] for part in text.split("+")]
    known = [NORMAL, TYPICAL, *_TRAITS]
    for trait, *_ in parts:
        if trait not in known:
            raise InputError(f"Unknown trait '{trait}' in style '{text}'. {suggest(trait, known)}")
    traits = {":".join([trait, *(parse_dose(trait, each) for each in dose)]) for trait, *dose in parts}
    chosen = []
    for layer, names in LAYER_TRAITS.items():
        present = sorted(trait for trait in traits if trait.partition(":")[0] in names)
        if len(present) > 1:
            raise InputError(f"Style '{text}' has two traits of the {layer} layer: choose {' or '.join(present)}.")
        chosen += present
    needs_saying = TYPICAL in traits and not any(":" in trait for trait in chosen)
    return "+".join([TYPICAL] * needs_saying + chosen) or NORMAL


def _dosed(trait: str, dose: str) -> Program:
    if trait != "distracted":
        severity = dose_severity(trait, dose)
        edits = (scaled(edit, severity ** MISS_POWERS.get(edit.kind, 1)) for edit in _TRAITS[trait].physiology)
        return Program(physiology=tuple(edits), physiology_clock="episodic")  # the dose itself does not change
    task = TASKS[dose]
    throughout = Edit(kind="delay", amount=task.delay), Edit(kind="lane_offset", wobble=task.wander)
    slowed = {"personality": tuple(edit for edit in throughout if edit.amount or edit.wobble)}
    glances = {"attention": _TRAITS[trait].attention, "lapse_rate": task.glance_rate} if task.glance_rate else {}
    return Program.model_validate({**slowed, **glances, "lapse_seconds": task.glance_seconds, "self_paced": True})


@cache
def library_program(style: str) -> Program:
    """The program of a built-in style. Doses were fitted on typical drivers, so they bring the typical baseline."""
    name = parse_style(style)
    fields: dict[str, Any] = {"baseline": TYPICAL_DRIVERS.baseline() if TYPICAL in name or ":" in name else BASELINE}
    for trait, _, dose in (part.partition(":") for part in name.split("+")):
        if trait in _TRAITS:
            program = _dosed(trait, dose) if dose else _TRAITS[trait]
            own = {field: getattr(program, field) for field in program.model_fields_set}
            fields |= own | {"personality": (*fields.get("personality", ()), *program.personality)}
    return Program.model_validate(fields)
