"""An animated GIF of one moment of an episode."""

from pathlib import Path

import numpy as np
from PIL import Image

from hdsim.errors import InputError
from hdsim_sim.record import EpisodeRecord
from hdsim_viewer.export.camera import frame_clip
from hdsim_viewer.page.clip import BEFORE, Clip, moment_clips, stretch_clip, with_speeds
from hdsim_viewer.page.moments import Moment, collision_moments, near_miss_moments, violation_moments
from hdsim_viewer.page.road_shapes import road_shapes

FRAME_SECONDS = 0.04  # of the episode; shown for longer, as there is much to read
QUICKER = 3  # times, once only the reference driver is left to watch
FRAME_MS, FIRST_MS, BETWEEN_SHOTS_MS, LAST_MS = 60, 900, 1500, 3500
NEAR_ENOUGH = 0.25  # s between --at and the collision, near miss or violation that it means


def write_gif(episode: EpisodeRecord, path: Path, at: float | None) -> None:
    from hdsim_viewer.export.frames import STAGE, WIDTH, Frames, palette_colours  # matplotlib is slow to import

    moment, clip = _choose(episode, at)
    roads, palette = road_shapes(episode.road_map, clip.spots()), Image.new("P", (1, 1))
    palette.putpalette(palette_colours().tobytes())
    pictures, durations = [], []
    for number, shot in enumerate(frame_clip(clip, WIDTH / STAGE)):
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
