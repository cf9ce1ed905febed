"""The ablation study's baseline: styles made the usual way, by other controller constants and noise on the actions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from hdsim.engine.state import ACTIVE
from hdsim.jit import Floats
from hdsim_drivers.controller.constants import Constants
from hdsim_drivers.perception.program import Edit, Program
from hdsim_drivers.styles.library import BASELINE
from hdsim_drivers.styles.style import MeasureName, Style
from hdsim_sim.hooks import Hook
from hdsim_sim.simulation import Simulation
from hdsim_sim.written_styles.style_set import StyleSet
from hdsim_sim.written_styles.validation_scenes import SCENES, TESTED, Subject

PERIOD = 4  # ticks whose noise is applied at once
NOISE_SECONDS = 2.0  # between independent values; quicker noise is steered away without a trace
NOISE_TABLE = 512, 256  # values in time, and drivers, before either repeats
SPREAD = 0.2  # between drivers, as a share of a constant's distance from the usual
FULL_NOISE_SPEED = 5.0  # m/s; a standing vehicle is not pushed about
STYLE_MEASURES: tuple[MeasureName, ...] = (
    "speed",
    "speed_spread",
    "time_gap",
    "lane_spread",
    "reaction",
    "slowest_reaction",
    "crossing_margin",
)

_USUAL = Constants()


class Parameters(NamedTuple):
    pace: float = 0.0  # share by which the speed is higher
    time_gap: float = _USUAL.time_gap
    gap_margin: float = _USUAL.gap_margin
    anticipation: float = _USUAL.anticipation
    comfortable_brake: float = _USUAL.comfortable_brake
    accel_noise: float = 0.0  # m/s²
    steering_noise: float = 0.0  # m/s² sideways

    @property
    def style(self) -> Style:
        """The controller has no constant for speed, so that alone is an edit: a fixed factor on the speedometer."""
        edit = Edit(kind="own_speed", amount=1.0 / (1.0 + self.pace) - 1.0, spread=SPREAD * abs(self.pace))
        return Style(program=Program(baseline=BASELINE, personality=(edit,)))


LOWEST, HIGHEST = Parameters(-0.3, 0.2, -1.0, 0.0, 1.0, 0.0, 0.0), Parameters(0.4, 3.5, 4.0, 1.0, 7.0, 2.0, 4.0)
_CONSTANTS = [name for name in Parameters._fields if hasattr(_USUAL, name)]


class ParameterHook(Hook):
    """Gives drivers their constants and noise, outside the timeline. It has no state, so it suits any snapshot."""

    def __init__(self, parameters: Mapping[str, Parameters]) -> None:
        self._parameters = parameters
        self._noise: dict[int, Floats] = {}  # by seed: (time, driver, accel or steering or spread)

    def before(self, simulation: Simulation) -> int:
        seed, dt, actors = simulation.settings.seed, simulation.settings.dt, simulation.world.actors
        if simulation.tick % PERIOD:
            return simulation.tick + -simulation.tick % PERIOD
        if seed not in self._noise:
            self._noise[seed] = np.random.default_rng(seed).standard_normal((*NOISE_TABLE, 3)).clip(-2.5, 2.5)
        slots = np.flatnonzero((actors["status"] == ACTIVE) & (simulation.pool.driver_id == actors["id"]))
        ids = actors["id"][slots]
        rows = [self._parameters.get(simulation.styles[actor], Parameters()) for actor in ids.tolist()]
        own = dict(zip(Parameters._fields, np.reshape(rows, (-1, len(Parameters._fields))).T, strict=True))
        noise, drivers = self._noise[seed], ids % NOISE_TABLE[1]
        for name in _CONSTANTS:
            usual = getattr(_USUAL, name)
            personal = usual + (own[name] - usual) * (1.0 + SPREAD * noise[0, drivers, 2])
            simulation.pool.drivers["controller"]["constants"][name][slots] = personal.clip(getattr(LOWEST, name))
        knot, share = divmod(simulation.tick * dt / NOISE_SECONDS, 1.0)
        before, after = (noise[(int(knot) + step) % NOISE_TABLE[0], drivers] for step in (0, 1))
        speed = actors["speed"][slots]
        now = (before + share * (after - before)).T * np.clip(speed / FULL_NOISE_SPEED, 0.0, 1.0) * PERIOD * dt
        actors["speed"][slots] = speed + own["accel_noise"] * now[0]
        heading = actors["heading"][slots] + own["steering_noise"] * now[1] / np.maximum(speed, FULL_NOISE_SPEED)
        actors["heading"][slots], actors["cos"][slots], actors["sin"][slots] = heading, np.cos(heading), np.sin(heading)
        return simulation.tick + PERIOD


@dataclass(frozen=True)
class TunedStyleSet(StyleSet):
    parameters: dict[str, Parameters] = field(default_factory=dict)

    def hooks(self) -> list[Hook]:
        return [ParameterHook(self.parameters)]


def style_measures(style: Style, seed: int, parameters: Parameters | None = None) -> dict[MeasureName, Floats]:
    """Each measure has a value for each driver."""
    subject = Subject(style, "car", seed, (ParameterHook({TESTED: parameters}),) if parameters else ())
    values: dict[MeasureName, Floats] = {}
    for scene in dict.fromkeys(SCENES[measure] for measure in STYLE_MEASURES):
        values |= scene(subject)
    return {measure: values[measure] for measure in STYLE_MEASURES}


def fit_parameters(target: Style, seed: int, steps: int) -> Parameters:
    """Least squares on the style measures, each in units of its spread between the target's drivers."""
    wanted = style_measures(target, seed)
    low, span = np.array(LOWEST), np.subtract(HIGHEST, LOWEST)

    def at(place: Floats) -> Parameters:
        """The parameters at a point whose coordinates run from 1 to 2, so that relative steps suit them all."""
        return Parameters(*(low + (place - 1.0) * span).round(3).tolist())

    def misfit(place: Floats) -> list[float]:
        found = style_measures(at(place).style, seed, at(place))
        return [(found[name].mean() - values.mean()) / values.std() for name, values in wanted.items()]

    start = 1.0 + (np.array(Parameters(anticipation=0.7, accel_noise=0.2, steering_noise=0.3)) - low) / span
    return at(least_squares(misfit, start, bounds=(1.0, 2.0), diff_step=0.05, max_nfev=steps, loss="soft_l1").x)
