"""Exports one moment of an episode as an animated GIF, and frames the fixed camera of each shot."""

import cmath
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from hdsim.errors import InputError
from hdsim.jit import Floats
from hdsim_sim.record import EpisodeRecord
from hdsim_viewer.export.frames import VIEW_HEIGHT, WIDTH, Frames, Framing, palette_colours
from hdsim_viewer.page.clip import BEFORE, Clip, moment_clips, stretch_clip, with_speeds
from hdsim_viewer.page.map_shapes import road_shapes
from hdsim_viewer.page.moments import Moment, collision_moments, near_miss_moments, violation_moments

FRAME_SECONDS = 0.04  # of simulated time between frames; each is shown for longer, as there is much to read
QUICKER = 3  # times faster, once only the reference driver is left to watch
FRAME_MS, FIRST_MS, BETWEEN_SHOTS_MS, LAST_MS = 60, 900, 1500, 3500
NEAR_ENOUGH = 0.25  # s by which --at may miss the collision, near miss or violation that it means

LONGEST, SHORTEST, AFTERWARDS = 6.0, 3.0, 1.0  # s filmed: the most and least before the moment, and after it
WIDEST, NARROWEST = 85.0, 55.0  # m across the picture; the film is cut short to stay within WIDEST
MARGIN = 8.0  # m kept free around the action


def write_gif(episode: EpisodeRecord, path: Path, at: float | None) -> None:
    moment, clip = _choose(episode, at)
    roads, palette = road_shapes(episode.road_map, clip.spots()), Image.new("P", (1, 1))
    palette.putpalette(palette_colours().tobytes())
    pictures, durations = [], []
    for number, shot in enumerate(frame_clip(clip, WIDTH / VIEW_HEIGHT)):
        frames = Frames(clip, roads, moment, episode.road_map.name, shot)
        count = max(round((shot.end - shot.start) / (FRAME_SECONDS * (QUICKER if number else 1))), number)
        for t in np.linspace(shot.start, shot.end, count + 1)[number:]:
            pictures.append(Image.fromarray(frames.draw(t)).quantize(palette=palette, dither=Image.Dither.NONE))
            durations.append(FRAME_MS)
        durations[-1] = BETWEEN_SHOTS_MS
    first, *rest = pictures
    durations[0], durations[-1] = FIRST_MS, LAST_MS
    first.save(path, "GIF", save_all=True, append_images=rest, duration=durations if rest else LAST_MS, loop=0)


def _choose(episode: EpisodeRecord, at: float | None) -> tuple[Moment | None, Clip]:
    """The moment at `at`, or else the stretch round it. Without `at`: the first collision, the stack's if any."""
    length = episode.summary["simulated_s"]
    if at is not None and not 0.0 <= at <= length:
        raise InputError(f"--at '{at:g}' is outside the episode, which lasts {length:g} s.")
    own, others = collision_moments(episode)
    moments = own + others
    if at is not None:
        known = (*own, *near_miss_moments(episode), *violation_moments(episode), *others)
        close = [each for each in known if abs(each.t - at) <= NEAR_ENOUGH]
        moments = sorted(close, key=lambda each: abs(each.t - at))
    if moments:
        (clip,) = moment_clips(episode, moments[:1])
        return with_speeds(moments[0], clip), clip
    start = max((at or 0.0) - BEFORE / 2, 0.0)
    return None, stretch_clip(episode, start, min(start + BEFORE, length))


def frame_clip(clip: Clip, aspect: float) -> list[Framing]:
    """The camera shots: one of the moment, and one of the reference driver if it drives on afterwards."""
    first, ghost, times = _frame_moment(clip, aspect), clip.ghost, np.array(clip.times)
    if ghost is None or times[-1] <= first.end + 1e-6:
        return [first]
    rest = ghost.boxes[(times >= first.end) & ~np.isnan(ghost.boxes[:, 0])]
    offsets = (rest[:, 0] + 1j * rest[:, 1] - first.centre) / first.turn / first.metres
    if (np.maximum(np.abs(offsets.real), aspect * np.abs(offsets.imag)) < 0.46).all():
        return [first, replace(first, start=first.end, end=times[-1])]
    step = np.minimum(np.searchsorted(times, first.end), clip.recorded - 1)
    crash = clip.tracks[clip.focus[0]].padded(len(times))[step]
    paths = [ghost.boxes, np.tile(crash, (len(times), 1))]
    return [first, _fit(paths, times, first.end, times[-1], aspect, [cmath.phase(first.turn)])]


def _frame_moment(clip: Clip, aspect: float) -> Framing:
    """The shot of the moment, turned so that the action fills a picture `aspect` times as wide as it is high."""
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
    """The tightest framing of the paths, turned to one of `headings`, or so that somebody drives left to right."""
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
