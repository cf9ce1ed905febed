"""Cuts clips: stretches of an episode, with all that the player or an animation shows of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.jit import Floats, Table
from hdsim.recording.files import TRAJECTORIES_FILE
from hdsim_sim.perceived import replay_perception
from hdsim_sim.record import EpisodeRecord
from hdsim_viewer.page import charts
from hdsim_viewer.page.charts import Chart, Mark
from hdsim_viewer.page.map_shapes import stop_lines_of
from hdsim_viewer.page.moments import Moment, actor_names, all_collisions, named_actors
from hdsim_viewer.page.tracks import NEARBY, Ghost, Track, ghost_of, ghost_span, read_tracks, speeds_before, velocity
from hdsim_viewer.page.viewpoint import Viewpoint, viewpoint_of

STEP_SECONDS = 0.1  # between the states of a clip, unless the episode's are farther apart
BEFORE, LONGEST_BEFORE, AFTER, LONGEST_AFTER = 8.0, 15.0, 2.0, 30.0  # s before and after a moment: usual, and at most
MAX_VIEWPOINTS = 3
MAX_ROWS = 100_000  # the limit on actors times steps in a clip
MAX_DRIVE_STEPS = 1000  # a longer drive has its states farther apart
MAX_REPLAYED = 2_000_000  # vehicle-steps (a few seconds' work) replayed at most to recover what drivers perceived


@dataclass(frozen=True)
class Clip:
    times: list[float]
    recorded: int  # how many of `times` the recording covers; only the reference driver (`ghost`) goes on after that
    tracks: dict[int, Track]  # at the step of an impact, the parties have their speeds from before contact
    focus: list[int]  # the actors whom the camera follows
    lights: dict[int, Table]  # by signal: its state at each recorded step
    route: Floats  # (n, 2)
    impacts: list[tuple[float, float, float]]  # t, x, y
    marks: list[Mark]
    charts: list[Chart] = field(default_factory=list)
    key_time: float | None = None  # the time of the moment that the clip is about
    viewpoints: list[Viewpoint] = field(default_factory=list)
    ghost: Ghost | None = None

    def spots(self) -> Floats:
        """(n, 2) places around which roads are needed."""
        spots = [self.tracks[actor].boxes[::10, :2] for actor in self.focus or self.tracks]
        spots += [self.ghost.path[::10]] if self.ghost else []
        return np.concatenate(spots) if spots else np.zeros((1, 2))


def whole_clip(episode: EpisodeRecord) -> Clip:
    """A clip from the start of the episode, as long as MAX_ROWS allows."""
    summary, settings = episode.summary, episode.summary["settings"]
    present = settings["vehicles"] + settings["pedestrians"] + settings["parked"] + 1
    return stretch_clip(episode, 0.0, min(summary["simulated_s"], max(round(MAX_ROWS / present * STEP_SECONDS), AFTER)))


def stretch_clip(episode: EpisodeRecord, start: float, end: float) -> Clip:
    """A clip of everybody, with the camera on the stack if there is one."""
    return _overall_clip(episode, _ticks(episode, round(end / episode.summary["settings"]["dt"]), start, end), [])


def drive_clip(episode: EpisodeRecord) -> Clip:
    """The whole of the stack's drive, with those who came near it."""
    length = episode.summary["simulated_s"]
    spacing = STEP_SECONDS * max(math.ceil(length / MAX_DRIVE_STEPS / STEP_SECONDS), 1)
    return _overall_clip(episode, _ticks(episode, episode.summary["ticks"], 0.0, length, spacing), [EGO_ID])


def _overall_clip(episode: EpisodeRecord, ticks: Table, around: list[int]) -> Clip:
    met = {actor.called: actor.moment for actor in named_actors(episode) if actor.met and actor.moment}
    involved = [moment.actors[1] for moment in met.values()]
    clip = _cut(episode, ticks, around, involved)
    marks = [mark for mark in charts.overall_marks(episode, met) if clip.times[0] <= mark.t <= clip.times[-1]]
    curves = charts.overall_charts(clip.tracks, len(ticks)) + charts.recorded_charts(episode, clip.times, clip.focus)
    return replace(clip, charts=curves, marks=clip.marks + marks)


def moment_clips(episode: EpisodeRecord, moments: Sequence[Moment]) -> list[Clip]:
    """One clip for each moment. However many there are, the episode is replayed once."""
    summary, clips, wanted = episode.summary, [], []
    for number, moment in enumerate(moments):
        clip, ticks = _moment_clip(episode, moment)
        clips.append(clip)
        if summary["vehicle_steps"] * ticks[-1] <= MAX_REPLAYED * summary["ticks"]:
            drivers = [actor for actor in moment.drivers if actor in clip.tracks and clip.tracks[actor].style]
            wanted += [(number, driver, ticks.tolist()) for driver in drivers[:MAX_VIEWPOINTS]]
    try:
        scenes = replay_perception(episode, [(driver, ticks) for _, driver, ticks in wanted]) if wanted else []
    except InputError:
        if not episode.version_note:
            raise
        scenes = []  # another release's episode need not replay, and the clips do without
    for (number, driver, _), perceived in zip(wanted, scenes, strict=False):
        clip, parties, lines = clips[number], moments[number].actors, stop_lines_of(episode.road_map)
        if perceived and (view := viewpoint_of(driver, perceived, clip.tracks, parties, lines, clip.lights)):
            clip.viewpoints.append(view)
    for clip in clips:
        pair = [clip.tracks[actor] for actor in clip.focus]
        clip.charts.extend(charts.encounter_charts(pair, clip.recorded, clip.viewpoints, clip.ghost))
        clip.charts.extend(charts.recorded_charts(episode, clip.times, clip.focus))
    return clips


def with_speeds(moment: Moment, clip: Clip) -> Moment:
    """The moment with its speeds filled in from the clip, if it is a collision that was not judged."""
    if moment.verdict or not moment.is_collision or len(clip.focus) < 2:
        return moment
    step, pair = int(np.abs(np.subtract(clip.times, moment.t)).argmin()), [clip.tracks[actor] for actor in clip.focus]
    if not all(0 <= step - track.first < len(track.boxes) for track in pair):
        return moment
    one, other = (velocity(track, step) for track in pair)
    return replace(moment, speed=abs(one), other_speed=abs(other), relative_speed=abs(one - other))


def _moment_clip(episode: EpisodeRecord, moment: Moment) -> tuple[Clip, Table]:
    """A clip that still lacks perception and charts, and those of its ticks that were recorded."""
    dt, span = episode.summary["settings"]["dt"], ghost_span(moment.evidence)
    known = [moment.evidence.get("hazard_t"), moment.evidence.get("last_takeover_t")]
    wanted = min([moment.t - BEFORE, *(t - 1.0 for t in known if t is not None), *span[:1]])
    start = max(wanted, moment.t - LONGEST_BEFORE)
    after = AFTER if len(moment.actors) > 1 else BEFORE  # a violation goes on after it has begun
    end = max([min(moment.t + after, episode.summary["simulated_s"]), *span[1:]])
    every = _ticks(episode, round(moment.t / dt), start, min(end, moment.t + LONGEST_AFTER), beyond=bool(span))
    ticks, parties = every[every <= episode.summary["ticks"]], [*moment.actors, *moment.drivers[:MAX_VIEWPOINTS]]
    involved = [actor for actor in parties if not (episode.route and actor == EGO_ID)]
    clip, times = _cut(episode, ticks, parties, involved, moment), np.round(every * dt, 6).tolist()
    stack, met = clip.tracks.get(EGO_ID), clip.tracks.get(moment.actors[-1])
    ghost = ghost_of(moment.evidence, met, stack, times) if span and stack else None
    marks = clip.marks + charts.ghost_marks(ghost, times)
    return replace(clip, times=times, key_time=moment.t, ghost=ghost, marks=marks), ticks


def _ticks(
    episode: EpisodeRecord, key_tick: int, start: float, end: float, spacing: float = STEP_SECONDS, beyond: bool = False
) -> Table:
    """Evenly spaced ticks that include the key tick. With `beyond` they reach `end`, even past the recording."""
    dt = episode.summary["settings"]["dt"]
    stride, first = max(round(spacing / dt), 1), round(max(start, 0.0) / dt)
    last = round(end / dt) + stride - 1 if beyond else round(min(end / dt, episode.summary["ticks"]))
    return np.arange(first + (key_tick - first) % stride, last + 1, stride)


def _cut(
    episode: EpisodeRecord, ticks: Table, around: list[int], involved: list[int], moment: Moment | None = None
) -> Clip:
    """A clip of the actors who come near one of `around`. The camera follows the moment's parties, or the stack."""
    dt, followed = episode.summary["settings"]["dt"], moment.actors if moment else [EGO_ID] if episode.route else []
    times, names = np.round(ticks * dt, 6), actor_names(episode)
    with episode.reading(TRAJECTORIES_FILE):
        table = episode.trajectories(times[0] - 1.5 * dt, times[-1] + dt / 2)
        tracks = read_tracks(table, ticks, dt, around, involved, names)
        _restore_speeds(episode, table, ticks, tracks, moment)
    focus = [actor for actor in followed if actor in tracks]
    collisions = (event for event in all_collisions(episode) if times[0] <= event["t"] <= times[-1] + dt / 2)
    impacts = [(event["t"], event["x"], event["y"]) for event in collisions]
    marks = charts.marks_of(episode.events, moment, tracks, times[0], times[-1])
    lights, route = _lights(episode, times), _route(episode, tracks, whole=moment is None)
    return Clip(times.tolist(), len(times), tracks, focus, lights, route, impacts, marks)


def _restore_speeds(
    episode: EpisodeRecord, table: pa.Table, ticks: Table, tracks: dict[int, Track], moment: Moment | None
) -> None:
    """At the step of each impact, give the parties the speeds with which they met."""
    dt, steps = episode.summary["settings"]["dt"], {tick: step for step, tick in enumerate(ticks.tolist())}
    impacts = {(actor, round(event["t"] / dt)) for event in all_collisions(episode) for actor in event["actors"]}
    speeds = speeds_before(table, dt, impacts)
    if moment and moment.speed is not None and moment.other_speed is not None:  # match the text beside the replay
        for actor, speed in zip(moment.actors, (moment.speed, moment.other_speed), strict=True):
            key = actor, round(moment.t / dt)
            speeds[key] = math.copysign(speed, speeds.get(key, 0.0))
    for (actor, tick), speed in speeds.items():
        track = tracks.get(actor)
        if track and tick in steps and 0 <= steps[tick] - track.first < len(track.boxes):
            track.boxes[steps[tick] - track.first, -1] = speed


def _lights(episode: EpisodeRecord, times: Floats) -> dict[int, Table]:
    states = np.zeros((len(episode.road_map.signal_ids), len(times)), np.int8)
    changes = episode.light_changes
    for step, signal, state in zip(np.searchsorted(times, changes.t - 1e-6), *changes[1:], strict=True):
        states[signal, step:] = state
    return dict(enumerate(states))


def _route(episode: EpisodeRecord, tracks: dict[int, Track], whole: bool) -> Floats:
    """The stack's route, or the part that it drove in the clip and a little more."""
    if episode.route is None or EGO_ID not in tracks:
        return np.zeros((0, 2))
    points = episode.route.points[:, :2]
    if whole:
        return points[::2]
    ends = [int(np.hypot(*(points - box[:2]).T).argmin()) for box in tracks[EGO_ID].boxes[[0, -1]]]
    return points[min(ends) : max(ends) + round(NEARBY) : 2]
