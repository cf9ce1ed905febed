"""Compares one driver's perception with the truth, and words each error for the replay."""

import math
from dataclasses import dataclass

import numpy as np

from hdsim.jit import Floats, Table
from hdsim.roads.tables import LIGHT_NAMES, UNCONTROLLED
from hdsim_sim.perceived import Perceived
from hdsim_viewer.page.facts import KMH
from hdsim_viewer.page.map_shapes import StopLine
from hdsim_viewer.page.tracks import Track, gaps

MATTERS_WITHIN = 60.0  # m; a sign or a road user farther off is not remarked on
# The least errors that are worth a remark.
GAP_ERROR, SPEED_ERROR, LANE_ERROR = 2.0, 1.5 * KMH, 0.4  # m, km/h, m

_SIGN_NAMES = {"stop": "stop sign", "yield": "give-way sign"} | {name: f"{name} light" for name in LIGHT_NAMES}


@dataclass(frozen=True)
class Sign:
    x: float  # the middle of its stop line
    y: float
    truly: str  # green, amber, red, stop or yield
    seems: str | None  # the state that the driver perceived; None if it went unnoticed
    mistake: str | None  # the error in words, if there was one


@dataclass(frozen=True)
class Viewpoint:
    driver: int
    boxes: dict[int, Floats]  # by id: each box as the driver perceived it; NaN while it was not perceived
    unnoticed: list[list[int]]  # by step: the actors overlooked, and the encounter's parties who were not perceived
    eyes_off: Table
    signs: list[Sign | None]
    lane: Floats  # (steps, 2 * points): the lane as perceived, x, y, x, y...
    remarks: list[list[str]]  # by step: the driver's errors, in words


def viewpoint_of(
    driver: int,
    perceived: Perceived,
    tracks: dict[int, Track],
    encounter: tuple[int, ...],
    stop_lines: dict[int, StopLine],
    lights: dict[int, Table],
) -> Viewpoint | None:
    """A driver's view. None if the replay differs from the recording, as it may in another version or machine."""
    steps = len(perceived.speed)
    own = tracks[driver].padded(steps)
    if (np.abs(perceived.position - own[:, :2]) > 1e-6).any():
        return None
    driving = ~np.isnan(perceived.speed)
    signs = [
        _sign(sign, box, stop_lines, lights, step)
        for step, (sign, box) in enumerate(zip(perceived.sign, own, strict=True))
    ]
    remarks = [["Eyes off the road"] if off else [] for off in perceived.eyes_off]
    for said, sign in zip(remarks, signs, strict=True):
        if sign and sign.mistake:
            said.append(f"The {sign.mistake}" if sign.seems else f"Has not noticed the {_SIGN_NAMES[sign.truly]}")
    missed = {actor: flags for actor, flags in perceived.overlooked.items() if actor in tracks}
    for actor in encounter:
        if actor != driver and actor in tracks:
            truth, name = tracks[actor].padded(steps), tracks[actor].name
            seeming = perceived.boxes.get(actor, np.full_like(truth, np.nan))
            gap = gaps(own, truth)
            missed[actor] = driving & np.isnan(seeming[:, 0]) & (gap < MATTERS_WITHIN) & ~_is_following(truth, own)
            for step in np.flatnonzero(missed[actor]):
                in_view = actor in perceived.overlooked and perceived.overlooked[actor][step]
                remarks[step].append(f"Overlooks {name}" if in_view else f"Has not seen {name}")
            subject = f"{name.capitalize()} seems"
            _remark(remarks, gaps(own, seeming) - gap, GAP_ERROR, subject + " {:.0f} m {}", "farther off", "nearer")
            faster = KMH * (np.abs(seeming[:, -1]) - np.abs(truth[:, -1]))
            _remark(remarks, faster, SPEED_ERROR, subject + " {:.0f} km/h {}", "faster", "slower")
    felt = KMH * (perceived.speed - own[:, -1])
    _remark(remarks, felt, SPEED_ERROR, "Feels {:.0f} km/h {} than it is", "faster", "slower")
    _remark(remarks, perceived.lane_offset, LANE_ERROR, "The lane seems {:.1f} m to the {}", "left", "right")
    return Viewpoint(
        driver=driver,
        boxes={actor: boxes for actor, boxes in perceived.boxes.items() if actor in tracks},
        unnoticed=[[actor for actor, flags in missed.items() if flags[step]] for step in range(steps)],
        eyes_off=perceived.eyes_off,
        signs=signs,
        lane=perceived.lane.reshape(steps, -1),
        remarks=remarks,
    )


def _is_following(other: Floats, own: Floats) -> Table:
    """By step, whether `other` is straight behind `own`, where nobody is expected to watch."""
    offset = (other[:, 0] - own[:, 0] + 1j * (other[:, 1] - own[:, 1])) * np.exp(-1j * own[:, 2])
    return (offset.real < 0.0) & (np.abs(offset.imag) < 1.5 - 0.1 * offset.real) & (own[:, -1] >= 0.0)


def _remark(remarks: list[list[str]], errors: Floats, least: float, words: str, more: str, less: str) -> None:
    for step in np.flatnonzero(np.abs(errors) >= least):
        remarks[step].append(words.format(abs(errors[step]), more if errors[step] > 0 else less))


def _sign(
    sign: Table, own: Floats, stop_lines: dict[int, StopLine], lights: dict[int, Table], step: int
) -> Sign | None:
    line = stop_lines.get(int(sign["lane"]))
    if line is None or math.dist(line.middle, own[:2]) > MATTERS_WITHIN:
        return None
    is_light = line.signal in lights
    truly = LIGHT_NAMES[lights[line.signal][step]] if is_light else line.kind
    seems = LIGHT_NAMES[sign["state"]] if is_light else line.kind
    if sign["control"] == UNCONTROLLED:
        return Sign(*line.middle, truly, None, f"{_SIGN_NAMES[truly]} unnoticed")
    return Sign(*line.middle, truly, seems, None if seems == truly else f"{_SIGN_NAMES[truly]} seems {seems}")
