"""Validation of a written style by test drive: does it do what was described, and can it still drive?"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from hdsim.jit import Floats, Table
from hdsim.roads.load import load_map
from hdsim_drivers.perception.program import Program, RoadUser
from hdsim_drivers.styles.from_text.author import ValidationFaults
from hdsim_drivers.styles.library import NORMAL, library_program
from hdsim_drivers.styles.style import MEASURES, Claim, MeasureName, Style, Variant
from hdsim_sim.hooks import Hook, Lapses, play
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.simulation import Simulation
from hdsim_sim.traffic.vehicle_spawner import initial_vehicles
from hdsim_sim.written_styles.style_updates import StyleUpdates
from hdsim_sim.written_styles.validation_scenes import DT, SCENES, Subject, Values

CONFIDENCE = 0.95  # one-sided, of a paired t-test over drivers
TOWN_DRIVERS, TOWN_SECONDS = 30, 120.0
LEAST_PROGRESS = 0.5  # share of the distance that normal drivers cover, which the style's must reach
LEAST_INTACT = 0.5  # share of the drivers that must not crash

ORDINARY = Style(program=library_program(NORMAL))


class Comparison(NamedTuple):
    """Means over the same drivers in the same scene."""

    normal: float
    styled: float
    margin: float  # margin of error of their difference

    def shows(self, measure: MeasureName, change: str) -> bool:
        gain = (self.styled - self.normal) * (1.0 if change == "up" else -1.0)
        return gain > self.margin and gain >= MEASURES[measure].least_change


class TestDrive(NamedTuple):
    claims: dict[Claim, Comparison]  # each with its layer alone, since layers can cancel
    progress: float  # distance in a town full of this style, as a share of normal drivers'
    intact: float  # share of those drivers that did not crash

    @property
    def faults(self) -> ValidationFaults | None:
        unmet = tuple(claim for claim, found in self.claims.items() if not found.shows(claim.measure, claim.change))
        cannot_drive = self.progress < LEAST_PROGRESS or self.intact < LEAST_INTACT
        return ValidationFaults(unmet, cannot_drive) if unmet or cannot_drive else None

    def to_json(self) -> dict[str, Any]:
        faults = self.faults or ValidationFaults((), False)
        measures = [
            {
                **claim.model_dump(),
                "unit": MEASURES[claim.measure].unit,
                **found._asdict(),
                "shown": claim not in faults.unmet,
            }
            for claim, found in self.claims.items()
        ]
        return {"passed": not self.faults, "measures": measures, "progress": self.progress, "intact": self.intact}


Behaviour = tuple[Program, tuple[Variant, ...], tuple[Variant, ...]]  # all of a style that decides how it drives


def _behaviour(style: Style) -> Behaviour:
    return style.program, style.revisions, style.lapses


def _style(behaviour: Behaviour) -> Style:
    return Style(program=behaviour[0], revisions=behaviour[1], lapses=behaviour[2])


@lru_cache(maxsize=512)
def _observe(scene: Callable[[Subject], Values], behaviour: Behaviour, who: RoadUser, seed: int) -> Values:
    return scene(Subject(_style(behaviour), who, seed))


def compare(style: Style, measure: MeasureName, who: RoadUser = "car", seed: int = 0) -> Comparison:
    normal, styled = (_observe(SCENES[measure], _behaviour(it), who, seed)[measure] for it in (ORDINARY, style))
    differences: Floats = styled - normal
    margin = stdtrit(len(differences) - 1, CONFIDENCE) * differences.std(ddof=1) / np.sqrt(len(differences))
    return Comparison(*(round(float(value), 3) for value in (normal.mean(), styled.mean(), margin)))


class _TownTally(Hook):
    def __init__(self) -> None:
        self.metres, self.wrecked = 0.0, set[int]()

    def after(self, simulation: Simulation, events: Table, rows: Table) -> bool:
        self.metres += DT * float(rows["speed"].sum())
        self.wrecked.update(rows["id"][rows["wrecked"]].tolist())
        return False


@lru_cache(maxsize=256)
def _in_town(behaviour: Behaviour, seed: int) -> _TownTally:
    """Drive a town full of the style. Revisions come often enough for the drive to go through them all."""
    style, road_map = _style(behaviour), load_map("town")
    settings = EpisodeSettings(vehicles=TOWN_DRIVERS, fleet="urban", dt=DT, seed=seed, wreck_seconds=5.0)
    simulation, tally = Simulation(road_map, settings, programs={NORMAL: style.program}), _TownTally()
    for entry in initial_vehicles(road_map, settings, []):
        simulation.apply(entry)
    updates = StyleUpdates({NORMAL: style}, TOWN_SECONDS / (len(style.revisions) + 1))
    play(simulation, [Lapses(), updates, tally], round(TOWN_SECONDS / DT))
    return tally


def drive_style(style: Style, seed: int = 0) -> TestDrive:
    claims = {claim: compare(style.only(claim.layer), claim.measure, claim.who, seed) for claim in style.claims}
    normal, styled = (_in_town(_behaviour(it), seed) for it in (ORDINARY, style))
    progress, intact = styled.metres / normal.metres, 1.0 - len(styled.wrecked) / TOWN_DRIVERS
    return TestDrive(claims, round(progress, 3), round(intact, 3))
