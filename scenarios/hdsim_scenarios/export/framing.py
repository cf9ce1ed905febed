"""Where the fixed camera of an animation stands, and for how long it films."""

from dataclasses import dataclass

import numpy as np

from hdsim.jit import Floats
from hdsim_scenarios.report.clip import Clip

LONGEST, SHORTEST, AFTERWARDS = 6.0, 3.0, 1.0  # s filmed before the moment, and after it
WIDEST, NARROWEST = 85.0, 55.0  # m across the picture; the film is cut short to stay within the first
MARGIN = 7.0  # m


@dataclass(frozen=True)
class Framing:
    start: float
    end: float
    centre: Floats  # in the map's coordinates
    angle: float  # of the picture's x axis on the map
    metres: float  # across


def frame_clip(clip: Clip, aspect: float) -> Framing:
    """The map is turned so that the action fills a picture `aspect` times as wide as it is high."""
    times = np.array(clip.times)
    paths = [clip.tracks[actor].padded(len(times))[:, :2] for actor in clip.focus or clip.tracks]
    if clip.key_time is None:
        return _fit(paths, times, times[0], times[-1], aspect)
    end = min(clip.key_time + AFTERWARDS, times[-1])
    for lead in np.arange(LONGEST, SHORTEST - 0.1, -0.5):
        framing = _fit(paths, times, max(clip.key_time - lead, times[0]), end, aspect)
        if framing.metres <= WIDEST:
            break
    return framing


def _fit(paths: list[Floats], times: Floats, start: float, end: float, aspect: float) -> Framing:
    points = np.concatenate(
        [np.zeros((0, 2)), *(path[(times >= start - 1e-6) & (times <= end + 1e-6)] for path in paths)]
    )
    spots = (points[:, 0] + 1j * points[:, 1])[~np.isnan(points[:, 0])]
    options = []
    for angle in np.radians(np.arange(-90, 90, 5)):
        turned = spots / np.exp(1j * angle) if len(spots) else np.zeros(1, complex)
        metres = max(np.ptp(turned.real) + 2 * MARGIN, (np.ptp(turned.imag) + 2 * MARGIN) * aspect)
        middle = complex(*((part.min() + part.max()) / 2 for part in (turned.real, turned.imag))) * np.exp(1j * angle)
        options.append(
            (metres, Framing(start, end, np.array([middle.real, middle.imag]), angle, max(metres, NARROWEST)))
        )
    return min(options, key=lambda option: option[0] + abs(option[1].angle))[1]
