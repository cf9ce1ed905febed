"""The programs of the built-in traits. They need no language model."""

from functools import cache
from itertools import product

from hdsim.errors import InputError, suggest
from hdsim_drivers.perception.program import Edit, Program

NORMAL = "normal"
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
    # The paper's rate of lapses, read per second.
    "distracted": Program(attention=(Edit(kind="glance", amount=1.0),), lapse_rate=0.064, lapse_seconds=1.9),
}


def parse_style(text: str) -> str:
    """The canonical name of a style: its traits in the order of their layers."""
    traits = [trait.strip().lower() for trait in text.split("+")]
    for trait in traits:
        if trait != NORMAL and trait not in _TRAITS:
            raise InputError(f"Unknown trait '{trait}' in style '{text}'. {suggest(trait, [NORMAL, *_TRAITS])}")
    chosen = []
    for layer, names in LAYER_TRAITS.items():
        present = [name for name in names if name in traits]
        if len(present) > 1:
            raise InputError(f"Style '{text}' has two traits of the {layer} layer: choose {' or '.join(present)}.")
        chosen += present
    return "+".join(chosen) or NORMAL


@cache
def library_program(style: str) -> Program:
    fields: dict[str, object] = {"baseline": BASELINE}
    for trait in parse_style(style).split("+"):
        if trait != NORMAL:
            fields |= {name: getattr(_TRAITS[trait], name) for name in _TRAITS[trait].model_fields_set}
    return Program.model_validate(fields)
