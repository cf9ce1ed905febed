"""An animated GIF of one moment of an episode."""

from pathlib import Path

import numpy as np
from PIL import Image

from hdsim.errors import InputError
from hdsim.recording.episode import Episode
from hdsim_scenarios.report.clip import BEFORE, Clip, moment_clips, stretch_clip
from hdsim_scenarios.report.moments import Moment, collision_moments, near_miss_moments
from hdsim_scenarios.report.road_shapes import road_shapes

FRAME_SECONDS = 0.04  # of the episode; shown for longer, as there is much to read
FRAME_MS, FIRST_MS, LAST_MS = 60, 900, 3500
NEAR_ENOUGH = 0.25  # s between --at and the collision or near miss that it means


def write_gif(episode: Episode, path: Path, at: float | None) -> None:
    from hdsim_scenarios.export.frames import Frames, palette_colours  # matplotlib is slow to import

    moment, clip = _choose(episode, at)
    frames = Frames(clip, road_shapes(episode.road_map, clip.spots()), moment, episode.road_map.name)
    times = np.linspace(frames.start, frames.end, round((frames.end - frames.start) / FRAME_SECONDS) + 1)
    palette = Image.new("P", (1, 1))
    palette.putpalette(palette_colours().tobytes())
    first, *rest = (Image.fromarray(frames.draw(t)).quantize(palette=palette, dither=Image.Dither.NONE) for t in times)
    durations = [FRAME_MS] * len(times)
    durations[0], durations[-1] = FIRST_MS, LAST_MS
    first.save(path, "GIF", save_all=True, append_images=rest, duration=durations if rest else LAST_MS, loop=0)


def _choose(episode: Episode, at: float | None) -> tuple[Moment | None, Clip]:
    """The moment at `at`, or else the stretch round it. Without `at`: the first collision, the stack's if any."""
    length = episode.summary["simulated_s"]
    if at is not None and not 0.0 <= at <= length:
        raise InputError(f"--at '{at:g}' is outside the episode, which lasts {length:g} s.")
    own, others = collision_moments(episode)
    moments = own + others
    if at is not None:
        close = [each for each in (*own, *near_miss_moments(episode), *others) if abs(each.t - at) <= NEAR_ENOUGH]
        moments = sorted(close, key=lambda each: abs(each.t - at))
    if moments:
        return moments[0], moment_clips(episode, moments[:1])[0]
    start = max((at or 0.0) - BEFORE / 2, 0.0)
    return None, stretch_clip(episode, start, min(start + BEFORE, length))
