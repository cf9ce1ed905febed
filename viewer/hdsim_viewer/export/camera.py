"""Where the fixed camera of an animation stands in each shot, and for how long it films."""

import cmath
from dataclasses import dataclass, replace

import numpy as np

from hdsim.jit import Floats
from hdsim_viewer.page.clip import Clip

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


def frame_clip(clip: Clip, aspect: float) -> list[Framing]:
    """The shots: one of the moment and, if the reference driver goes on after it, one of that."""
    first, ghost, times = _frame_moment(clip, aspect), clip.ghost, np.array(clip.times)
    if ghost is None or times[-1] <= first.end + 1e-6:
        return [first]
    rest = ghost.boxes[(times >= first.end) & ~np.isnan(ghost.boxes[:, 0])]
    offsets = (rest[:, 0] + 1j * rest[:, 1] - first.centre) / first.turn / first.metres
    if (np.maximum(np.abs(offsets.real), aspect * np.abs(offsets.imag)) < 0.46).all():
        return [first, replace(first, start=first.end, end=times[-1])]
    crash = clip.tracks[clip.focus[0]].padded(len(times))[
        np.minimum(np.searchsorted(times, first.end), clip.recorded - 1)
    ]
    paths = [ghost.boxes, np.tile(crash, (len(times), 1))]
    return [first, _fit(paths, times, first.end, times[-1], aspect, [cmath.phase(first.turn)])]


def _frame_moment(clip: Clip, aspect: float) -> Framing:
    """The map is turned so that the action fills a picture `aspect` times as wide as it is high."""
    times = np.array(clip.times[: clip.recorded])
    paths = [clip.tracks[actor].padded(len(times)) for actor in clip.focus or clip.tracks]
    if clip.key_time is None:
        return _fit(paths, times, times[0], times[-1], aspect, None if clip.focus else [0.0])
    paths += [boxes for view in clip.viewpoints[:1] for actor, boxes in view.boxes.items() if actor in clip.focus]
    end = min(clip.key_time + AFTERWARDS, times[-1])
    for lead in np.arange(LONGEST, SHORTEST - 0.1, -0.5):
        framing = _fit(paths, times, max(clip.key_time - lead, times[0]), end, aspect, None)
        if framing.metres <= WIDEST:
            break
    return framing


def _fit(
    paths: list[Floats], times: Floats, start: float, end: float, aspect: float, headings: list[float] | None
) -> Framing:
    """Of `headings`, or of those that have somebody drive from left to right, the one that shows them all largest."""
    filmed = (times >= start - 1e-6) & (times <= end + 1e-6)
    paths = [kept for path in paths if len(kept := path[filmed & ~np.isnan(path[:, 0])])] or [np.zeros((1, 3))]
    spots = np.concatenate([path[:, 0] + 1j * path[:, 1] for path in paths])
    headings = headings or [path[row, 2] for path in paths[:2] for row in (0, -1)]
    options = []
    for turn in np.exp(1j * np.array(headings)):
        turned = spots / turn
        metres = max(np.ptp(turned.real) + 2 * MARGIN, (np.ptp(turned.imag) + 2 * MARGIN) * aspect, NARROWEST)
        middle = complex(*((part.min() + part.max()) / 2 for part in (turned.real, turned.imag)))
        corners = {(x, y): middle + 0.7 * metres * complex(x - 0.5, (y - 0.5) / aspect) for y in (1, 0) for x in (0, 1)}
        room = {corner: np.abs(turned - spot).min() for corner, spot in corners.items()}
        options.append(Framing(start, end, middle * turn, turn, metres, max(room, key=room.__getitem__)))
    return min(options, key=lambda option: option.metres)
