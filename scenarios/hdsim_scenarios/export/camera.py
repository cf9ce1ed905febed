"""Where the fixed camera of an animation stands, and for how long it films."""

from dataclasses import dataclass

import numpy as np

from hdsim.jit import Floats
from hdsim_scenarios.report.clip import Clip

LONGEST, SHORTEST, AFTERWARDS = 6.0, 3.0, 1.0  # s filmed before the moment, and after it
WIDEST, NARROWEST = 85.0, 55.0  # m across the picture; the film is cut short to stay within the first
MARGIN = 8.0  # m


@dataclass(frozen=True)
class Framing:
    start: float
    end: float
    centre: complex  # on the map
    turn: complex  # the direction on the map of the picture's x axis
    metres: float  # across
    free_corner: tuple[int, int]  # the one farthest from the action: 0 for left and for bottom, 1 for right and top


def frame_clip(clip: Clip, aspect: float) -> Framing:
    """The map is turned so that the action fills a picture `aspect` times as wide as it is high."""
    times = np.array(clip.times)
    paths = [clip.tracks[actor].padded(len(times)) for actor in clip.focus or clip.tracks]
    if clip.key_time is None:
        return _fit(paths, times, times[0], times[-1], aspect, turning=bool(clip.focus))
    paths += [boxes for view in clip.viewpoints[:1] for actor, boxes in view.boxes.items() if actor in clip.focus]
    end = min(clip.key_time + AFTERWARDS, times[-1])
    for lead in np.arange(LONGEST, SHORTEST - 0.1, -0.5):
        framing = _fit(paths, times, max(clip.key_time - lead, times[0]), end, aspect, turning=True)
        if framing.metres <= WIDEST:
            break
    return framing


def _fit(paths: list[Floats], times: Floats, start: float, end: float, aspect: float, turning: bool) -> Framing:
    """Of the turns that have somebody drive from left to right, the one that shows them all largest."""
    filmed = (times >= start - 1e-6) & (times <= end + 1e-6)
    paths = [kept for path in paths if len(kept := path[filmed & ~np.isnan(path[:, 0])])] or [np.zeros((1, 3))]
    spots = np.concatenate([path[:, 0] + 1j * path[:, 1] for path in paths])
    headings = [path[row, 2] for path in paths[:2] for row in (0, -1)] if turning else [0.0]
    options = []
    for turn in np.exp(1j * np.array(headings)):
        turned = spots / turn
        metres = max(np.ptp(turned.real) + 2 * MARGIN, (np.ptp(turned.imag) + 2 * MARGIN) * aspect, NARROWEST)
        middle = complex(*((part.min() + part.max()) / 2 for part in (turned.real, turned.imag)))
        corners = {(x, y): middle + 0.7 * metres * complex(x - 0.5, (y - 0.5) / aspect) for y in (1, 0) for x in (0, 1)}
        room = {corner: np.abs(turned - spot).min() for corner, spot in corners.items()}
        options.append(Framing(start, end, middle * turn, turn, metres, max(room, key=room.__getitem__)))
    return min(options, key=lambda option: option.metres)
