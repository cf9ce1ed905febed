"""A driver's perception state: its program as arrays, and how the strength of each edit varies over time."""

import math

import numpy as np

from hdsim import rng
from hdsim.engine.kinds import KIND_NAMES
from hdsim.geometry import clamp, smoothstep
from hdsim.jit import Record, grouped_record, kernel, record
from hdsim_drivers.perception.program import BOUNDS, DIRECTIONS, EDIT_KINDS, EDITS_PER_LAYER, LAYERS, Program
from hdsim_drivers.scene import SCENE

LOOK_SECONDS = 0.4  # between looks; a look is one scan of the road, kept as a SCENE until its delay has passed
MAX_LOOKS = 7  # looks kept: those still waiting out the longest delay, and the one in use
BUILD_UP_SECONDS = 900.0  # in which fatigue goes from none to full
FIRST_FATIGUE, FATIGUE_SPREAD = 0.3, 0.25  # the least at the start of a drive, and how much more it may be
SPELL_SECONDS = 25.0  # typical length of a spell of drink's effects
SPELL_SWING = 0.6  # how far one standard deviation of noise moves a spell between half and full strength
LAPSE_FADE = 0.25  # s
EVERYBODY = -1
PHYSIOLOGY, ATTENTION = LAYERS.index("physiology"), LAYERS.index("attention")
MOST_EDITS = len(LAYERS) * EDITS_PER_LAYER

LOWEST, HIGHEST = (np.array([BOUNDS[kind][end] for kind in EDIT_KINDS]) for end in (0, 1))

# Smooth noise: an S-curve between independent values at fixed times, so it does not depend on the time step.
NOISE = record(("before", "f8"), ("after", "f8"), ("rate", "f8"), ("phase", "f8"), ("knot", "i8"))

EDIT = record(
    ("amount", "f8"),
    ("spread", "f8"),
    ("wobble", "f8"),
    ("value", "f8"),  # at the last look
    ("noise", NOISE),
    ("stream", "i4"),  # its place in the program, which picks its random numbers
    ("where", "i2"),  # bit masks of directions and, in `who`, of kinds of actor
    ("who", "i2"),
    ("kind", "i1"),
    ("layer", "i1"),
)

_EVERY_TICK = (
    ("next_look", "f8"),
    ("next_due", "f8"),
    ("renewed_at", "f8"),
    ("lane_offset", "f8"),  # this and `lane_bend` are the targets that the scene's values are smoothed towards
    ("lane_bend", "f8"),
    ("levels", "f8", (len(EDIT_KINDS),)),  # the sums of the edits that apply to everybody
)
_EVERY_LOOK = (
    ("spells", NOISE),
    ("tiredness", "f8"),  # at the episode's start
    ("driven_for", "f8"),  # s by which the driver's clocks are ahead of the episode's
    ("lapse_start", "f8"),
    ("lapse_end", "f8"),
    ("lapse_strength", "f8"),
    ("eyes_off_since", "f8"),  # -1 while the eyes are on the road
    ("glance_drift", "f8"),  # m/s² with which the lane slips away meanwhile
    ("due", "f8", (MAX_LOOKS,)),  # when each look will be understood; 0 for a free one
    ("edit_count", "i4"),
    ("glances", "i4"),
    ("latest", "i4"),  # the look taken last
    ("current", "i4"),  # the look understood last, or -1
    ("episodic", "?"),
    ("self_paced", "?"),
    ("selective_count", "i1"),
    ("selective", "i1", (MOST_EDITS,)),  # numbers of the edits that apply only to some objects
)
PERCEPTION = grouped_record(_EVERY_TICK, _EVERY_LOOK, [("edits", EDIT, (MOST_EDITS,)), ("looks", SCENE, (MAX_LOOKS,))])


def load_program(perception: Record, program: Program) -> None:
    """Write a program into a zeroed PERCEPTION, to be copied for each driver and given to `make_personal`."""
    count = 0
    for layer, name in enumerate(LAYERS):
        for place, edit in enumerate(getattr(program, name)):
            row = perception["edits"][count]
            row["kind"], row["layer"], row["stream"] = EDIT_KINDS.index(edit.kind), layer, layer * 100 + place
            row["amount"], row["spread"], row["wobble"] = edit.amount, edit.spread, edit.wobble
            row["noise"]["rate"] = 1.0 / edit.wobble_seconds
            who = {*edit.who, "ego"} if "car" in edit.who else set(edit.who)
            row["where"] = sum(1 << DIRECTIONS.index(direction) for direction in set(edit.where)) or EVERYBODY
            row["who"] = sum(1 << KIND_NAMES.index(kind) for kind in who) or EVERYBODY
            if edit.where or edit.who:
                perception["selective"][perception["selective_count"]] = count
                perception["selective_count"] += 1
            count += 1
    perception["edit_count"], perception["episodic"] = count, program.physiology_clock == "episodic"
    perception["spells"]["rate"], perception["self_paced"] = 1.0 / SPELL_SECONDS, program.self_paced
    perception["current"] = perception["eyes_off_since"] = -1


@kernel
def make_personal(perception: Record, seed: int, actor: int) -> None:
    for number in range(perception.edit_count):
        edit = perception.edits[number]
        edit.amount += edit.spread * rng.triangular(seed, actor, rng.EDIT_SPREAD + edit.stream, 0)
        edit.noise.phase, edit.noise.knot = rng.uniform(seed, actor, rng.EDIT_SPREAD + edit.stream, 1), -2
        edit.noise.phase += perception.driven_for * edit.noise.rate
    perception.spells.phase, perception.spells.knot = rng.uniform(seed, actor, rng.PHYSIOLOGY + 1, 0), -2
    perception.spells.phase += perception.driven_for * perception.spells.rate
    perception.tiredness = FIRST_FATIGUE + FATIGUE_SPREAD * rng.uniform(seed, actor, rng.PHYSIOLOGY + 1, 1)
    perception.tiredness += perception.driven_for / BUILD_UP_SECONDS


@kernel
def sample_noise(noise: Record, t: float, seed: int, actor: int, purpose: int) -> float:
    position = t * noise.rate + noise.phase
    knot = math.floor(position)
    if knot != noise.knot:
        noise.before = noise.after if knot == noise.knot + 1 else rng.triangular(seed, actor, purpose, knot)
        noise.after, noise.knot = rng.triangular(seed, actor, purpose, knot + 1), knot
    return noise.before + (noise.after - noise.before) * smoothstep(position - knot)


@kernel
def bounded(kind: int, value: float) -> float:
    return clamp(value, LOWEST[kind], HIGHEST[kind])


@kernel
def _strength(perception: Record, layer: int, t: float, seed: int, actor: int) -> float:
    if layer == ATTENTION:
        inside = min(t - perception.lapse_start, perception.lapse_end - t)
        return perception.lapse_strength * smoothstep(0.5 + inside / LAPSE_FADE)
    if layer != PHYSIOLOGY:
        return 1.0
    if perception.episodic:
        spell = sample_noise(perception.spells, t, seed, actor, rng.PHYSIOLOGY)
        return 0.5 + 0.5 * smoothstep(0.5 + SPELL_SWING * spell)
    return min(perception.tiredness + t / BUILD_UP_SECONDS, 1.0)


@kernel
def update_levels(perception: Record, t: float, seed: int, actor: int) -> None:
    for kind in range(len(perception.levels)):
        perception.levels[kind] = 0.0
    layer, strength = -1, 0.0
    for number in range(perception.edit_count):
        edit = perception.edits[number]
        if edit.layer != layer:
            layer = edit.layer
            strength = _strength(perception, layer, t, seed, actor)
        value = edit.amount
        if edit.wobble > 0.0 and strength > 0.0:
            value += edit.wobble * sample_noise(edit.noise, t, seed, actor, rng.EDIT_WOBBLE + edit.stream)
        edit.value = bounded(edit.kind, strength * value)
        if edit.where == EVERYBODY and edit.who == EVERYBODY:
            perception.levels[edit.kind] = bounded(edit.kind, perception.levels[edit.kind] + edit.value)
