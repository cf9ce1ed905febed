"""Counterfactual replay of the episode with the reference driver, `careful`, in the stack's place."""

from functools import cached_property

import numpy as np

from hdsim.engine.kinds import EGO_ID
from hdsim.jit import Floats
from hdsim.roads.tables import LIGHT, positions
from hdsim_sim.hooks import Hook, TraceCollector, play
from hdsim_sim.replay import Forks
from hdsim_sim.review.drive import EgoDrive, Points
from hdsim_sim.review.excuses import GAP_NEEDED, QUEUEING, at_a_light, in_traffic, widened
from hdsim_sim.settings import EMBEDDED, EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.timeline import EXTERNAL, Alarm, Enter, SetLight

LONGEST_ALONE = 3.0  # the reference drives alone for at most this many times the stack's time
TRAFFIC_SAMPLE = 1.0  # s between checks for traffic ahead of the stack
REGAINING = 10.0  # s after being held up, in which the stack may be getting back to speed
CHANGING_SPEED = 0.2  # m/s²


def _take_over(simulation: Simulation, hooks: list[Hook], until: int) -> tuple[Points, Floats]:
    """Let the reference drive up to that tick, or until it collides. Returns its place and speed at each tick."""
    trace = TraceCollector(lambda collision: True, only=EGO_ID)
    simulation.hand_over()
    play(simulation, [*hooks, trace], until)
    simulation.finish()
    trace.after(simulation, simulation.backend.take_events(), simulation.take_rows())
    rows = trace.rows()
    return positions(rows), rows["speed"]


class ReferenceDriver:
    """The reference driver. The others enter, leave and lapse as they did, and react to it.

    It always drives in the embedded engine. So of an episode in CARLA, it can only drive the whole from the start.
    """

    def __init__(self, simulation: Simulation, drive: EgoDrive) -> None:
        self.can_take_over = simulation.settings.backend == EMBEDDED
        self._played, self._drive = simulation, drive
        self._timeline = list(filter(_is_repeated, simulation.timeline))

    def _blank_simulation(self, settings: EpisodeSettings) -> Simulation:
        played, commands = self._played, self._played.ego_buffers.commands.copy()
        return Simulation(played.road_map, settings, played.route, playback=commands, programs=played.programs)

    @cached_property
    def _forks(self) -> Forks:
        return Forks(self._timeline, lambda: self._blank_simulation(self._played.settings))

    def times_alone(self) -> Floats:
        """When the reference is where the stack was at each sample, with nobody else about and every light green."""
        played, drive = self._played, self._drive
        nobody = played.settings.model_copy(update={"vehicles": 0, "pedestrians": 0, "parked": 0})
        alone = self._blank_simulation(nobody)
        alone.apply(next(done for done in self._timeline if isinstance(done, Enter) and done.actor == EGO_ID))
        ticks = round(LONGEST_ALONE * len(drive.track))
        for _, control, signal in drive.stop_lines:
            if control == LIGHT:
                alone.apply(SetLight(0, signal, "green", ticks * nobody.dt))
        places, _ = _take_over(alone, [], ticks)
        reached = drive.line.follow(places)[1]
        return np.interp(drive.reached, reached, np.arange(len(reached)) * nobody.dt)

    def time_ratio(self) -> float:
        """The stack's time over that of the reference alone. Where lights or traffic held it, it loses no time."""
        drive = self._drive
        needed = np.diff(self.times_alone(), prepend=0.0)  # s, for the metres of each sample
        taken = np.diff(drive.t, prepend=drive.t[0])
        checked = np.arange(len(taken)) % max(drive.samples(TRAFFIC_SAMPLE), 1) == 0
        held = at_a_light(drive) | widened(drive, in_traffic(drive, checked), TRAFFIC_SAMPLE, TRAFFIC_SAMPLE)
        accel, waits = np.gradient(drive.speed, drive.step), np.abs(drive.speed) < QUEUEING / 2
        held |= widened(drive, held, GAP_NEEDED, 0.0) & (waits | (accel < -CHANGING_SPEED))
        held |= widened(drive, held, 0.0, REGAINING) & (accel > CHANGING_SPEED)
        return float(np.where(held, needed, taken).sum() / max(needed.sum(), drive.step))

    def distance(self) -> float:
        """The metres that the reference makes in the whole episode, from where the stack started."""
        return max(self.drive(None, len(self._drive.t) - 1)[0] - float(self._drive.reached[0]), 0.0)

    def drive(self, first: int | None, last: int) -> tuple[float, float]:
        """From one of the stack's samples, or the start, to another: how far along it gets, and its least speed."""
        drive = self._drive
        fork = self._forks.go_to(int(drive.track["tick"][0] if first is None else drive.own["tick"][first]), keep=True)
        script = self._forks.rest_of_record()
        script.before(fork)  # the stack's vehicle may enter only now
        places, speeds = _take_over(fork, [script], int(drive.own["tick"][last]))
        reached = drive.line.follow(places, 0 if first is None else drive.stations[first])[1]
        return float(reached.max(initial=0.0)), float(speeds.min(initial=np.inf))


def _is_repeated(done: object) -> bool:
    """Whether to replay an intervention: not alarms, nor other programs' actors, which would have no driver here."""
    return not (isinstance(done, Alarm) or (isinstance(done, Enter) and done.reason == EXTERNAL))
