"""A clip: a stretch of an episode, with all that the player or an animation shows of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hdsim.errors import InputError
from hdsim.jit import Floats, Table
from hdsim.recording.episode import TRAJECTORIES_FILE, Episode
from hdsim_scenarios.cockpit import EGO_ID
from hdsim_scenarios.perceived import replay_perception
from hdsim_scenarios.report.charts import Chart, Mark, encounter_charts, marks_of, overall_charts, recorded_charts
from hdsim_scenarios.report.moments import Moment
from hdsim_scenarios.report.road_shapes import stop_lines_of
from hdsim_scenarios.report.tracks import NEARBY, Track, read_tracks
from hdsim_scenarios.report.viewpoint import Viewpoint, set_against_truth

STEP_SECONDS = 0.1  # between the states of a clip, unless the episode's are farther apart
BEFORE, LONGEST_BEFORE, AFTER = 8.0, 15.0, 2.0  # s around a moment
MAX_VIEWPOINTS = 3
MAX_ROWS = 100_000  # actors times steps
MAX_REPLAYED = 2_000_000  # vehicle-steps, or a few seconds; later in an episode than this, perception is left out


@dataclass(frozen=True)
class Ghost:
    """The careful driver in the stack's place."""

    avoids: bool
    boxes: Floats  # by step: NaN before it takes over, and its last pose once its drive has ended
    path: Floats  # (n, 2) all of its drive, which may go on after the clip


@dataclass(frozen=True)
class Clip:
    times: list[float]
    tracks: dict[int, Track]
    focus: list[int]  # those whom the camera follows
    lights: dict[int, Table]  # by signal: its state at each step
    route: Floats  # (n, 2)
    impacts: list[tuple[float, float, float]]  # t, x, y
    marks: list[Mark]
    charts: list[Chart] = field(default_factory=list)
    key_time: float | None = None  # of the moment that it is about
    viewpoints: list[Viewpoint] = field(default_factory=list)
    ghost: Ghost | None = None

    def spots(self) -> Floats:
        """(n, 2) places around which roads are needed."""
        spots = [self.tracks[actor].boxes[::10, :2] for actor in self.focus or self.tracks]
        return np.concatenate(spots) if spots else np.zeros((1, 2))


def whole_clip(episode: Episode) -> Clip:
    """From the start, for as long as MAX_ROWS lasts."""
    summary, settings = episode.summary, episode.summary["settings"]
    present = settings["vehicles"] + settings["pedestrians"] + settings["parked"] + 1
    return stretch_clip(episode, 0.0, min(summary["simulated_s"], max(round(MAX_ROWS / present * STEP_SECONDS), AFTER)))


def stretch_clip(episode: Episode, start: float, end: float) -> Clip:
    """Everybody, with the camera on the stack if there is one."""
    ticks = _ticks(episode, round(end / episode.summary["settings"]["dt"]), start, end)
    clip = _cut(episode, ticks, [EGO_ID] if episode.route else [], [], None)
    charts = overall_charts(clip.tracks, len(ticks)) + recorded_charts(episode, clip.times, clip.focus)
    return replace(clip, charts=charts)


def moment_clips(episode: Episode, moments: Sequence[Moment]) -> list[Clip]:
    """One for each moment. However many there are, the episode is replayed once."""
    summary, dt = episode.summary, episode.summary["settings"]["dt"]
    clips, wanted = [], []
    for number, moment in enumerate(moments):
        known = [moment.evidence.get("hazard_t"), moment.evidence.get("last_takeover_t")]
        start = min([moment.t - BEFORE, *(t - 1.0 for t in known if t is not None)])
        ticks = _ticks(episode, round(moment.t / dt), max(start, moment.t - LONGEST_BEFORE), moment.t + AFTER)
        clip = _cut(episode, ticks, list(moment.actors), moment.drivers[:MAX_VIEWPOINTS], moment)
        clips.append(replace(clip, key_time=moment.t, ghost=_ghost(moment, clip)))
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
        clip, lines = clips[number], stop_lines_of(episode.road_map)
        if perceived and (
            view := set_against_truth(driver, perceived, clip.tracks, moments[number].actors, lines, clip.lights)
        ):
            clip.viewpoints.append(view)
    for clip in clips:
        ghost = clip.ghost.boxes if clip.ghost else None
        clip.charts.extend(
            encounter_charts([clip.tracks[actor] for actor in clip.focus], len(clip.times), clip.viewpoints, ghost)
        )
        clip.charts.extend(recorded_charts(episode, clip.times, clip.focus))
    return clips


def _ticks(episode: Episode, key_tick: int, start: float, end: float) -> Table:
    """Evenly spaced, with the key tick among them."""
    dt = episode.summary["settings"]["dt"]
    stride = max(round(STEP_SECONDS / dt), 1)
    first, last = round(max(start, 0.0) / dt), round(min(end / dt, episode.summary["ticks"]))
    return np.arange(first + (key_tick - first) % stride, last + 1, stride)


def _cut(episode: Episode, ticks: Table, focus: list[int], named: list[int], moment: Moment | None) -> Clip:
    dt = episode.summary["settings"]["dt"]
    times = np.round(ticks * dt, 6)
    with episode.reading(TRAJECTORIES_FILE):
        table = episode.trajectories(times[0] - dt / 2, times[-1] + dt / 2)
        tracks = read_tracks(table, ticks, dt, [*focus, *named] if moment else [], EGO_ID if episode.route else None)
    focus = [actor for actor in focus if actor in tracks]
    impacts = [
        (event["t"], event["x"], event["y"])
        for event in episode.events
        if event["kind"] == "collision" and times[0] <= event["t"] <= times[-1] + dt / 2
    ]
    marks = marks_of(episode.events, moment, tracks, times[0], times[-1])
    return Clip(times.tolist(), tracks, focus, _lights(episode, times), _route(episode, tracks), impacts, marks)


def _lights(episode: Episode, times: Floats) -> dict[int, Table]:
    states = np.zeros((len(episode.road_map.signal_ids), len(times)), np.int8)
    changes = episode.light_changes
    for step, signal, state in zip(np.searchsorted(times, changes.t - 1e-6), *changes[1:], strict=True):
        states[signal, step:] = state
    return dict(enumerate(states))


def _route(episode: Episode, tracks: dict[int, Track]) -> Floats:
    """The part of the stack's route that it drove in the clip, and a little more."""
    if episode.route is None or EGO_ID not in tracks:
        return np.zeros((0, 2))
    points = episode.route.points[:, :2]
    ends = [int(np.hypot(*(points - box[:2]).T).argmin()) for box in tracks[EGO_ID].boxes[[0, -1]]]
    return points[min(ends) : max(ends) + round(NEARBY) : 2]


def _ghost(moment: Moment, clip: Clip) -> Ghost | None:
    drive = moment.evidence.get("ghost")
    if not drive or not drive["t"] or EGO_ID not in clip.tracks:
        return None
    times, own = np.round(drive["t"], 6), clip.tracks[EGO_ID].boxes[0]
    sizes = (np.full(len(times), size) for size in own[3:5])
    columns = (drive["x"], drive["y"], np.unwrap(drive["heading"]), *sizes, drive["speed"])
    boxes = np.column_stack([np.interp(clip.times, times, column, left=np.nan) for column in columns])
    return Ghost(bool(drive["avoids"]), boxes, np.column_stack([drive["x"], drive["y"]]))
