"""How hard a collision is, and how much harm it is likely to do."""

import math
from typing import NamedTuple

from hdsim.engine.kinds import KIND_NAMES, OBSTACLE
from hdsim.jit import Record, Table
from hdsim_evaluation.verdicts.paths import velocities
from hdsim_sim.simulation import Simulation

# The relative speed, in m/s, at which a car's front seriously injures one in ten (Lubbe, Wu and Jeppsson 2022).
ONE_IN_TEN = {"pedestrian": 29 / 3.6, "cyclist": 44 / 3.6, "motorcycle": 48 / 3.6}
ONE_IN_TEN_IN_A_CAR = 112 / 3.6
STEEPNESS = 3.5  # log odds for each multiple of that speed. It is this project's choice, and changes no ranking
MUCH_MILDER = math.sqrt(0.5)  # of the speed, which is half of the energy
WORTH_GAINING = 10 / 3.6  # m/s


class Severity(NamedTuple):
    """Speeds are in m/s, from the last rows before the contact."""

    speed: float
    other_speed: float
    relative_speed: float
    delta_v: float  # of the stack
    violence: float  # 1 where the party that is worse off has a risk of one in ten

    @property
    def harm(self) -> float:
        return 1.0 / (1.0 + 9.0 * math.exp(STEEPNESS * (1.0 - self.violence)))

    def is_much_milder_than(self, other: "Severity") -> bool:
        gain = other.relative_speed - self.relative_speed
        return self.violence <= MUCH_MILDER * other.violence and gain >= WORTH_GAINING

    def figures(self) -> dict[str, float]:
        speeds = {name: round(getattr(self, name), 3) for name in ("speed", "other_speed", "relative_speed", "delta_v")}
        return speeds | {"harm": round(self.harm, 6)}


def against_scenery(speed: float, closing: float) -> Severity:
    """A wall does not give, so it is like a head-on crash with a like car at the same speed."""
    return Severity(speed, 0.0, speed, closing, 2.0 * speed / ONE_IN_TEN_IN_A_CAR)


def severity_of(simulation: Simulation, rows: Table, collision: Record) -> Severity:
    """`simulation` has just had the collision, an EVENT, and `rows` are the TRACE rows that led to it."""
    ids, closing = (int(collision["actor"]), int(collision["detail"])), float(collision["value"])
    own, theirs = (complex(velocities(rows[rows["id"] == actor][-2:], simulation.settings.dt)[-1]) for actor in ids)
    bodies = [simulation.world.actors[simulation.world.actors["id"] == actor][0] for actor in ids]
    own_mass, their_mass = (float(body["length"] * body["width"] * body["height"]) for body in bodies)
    share, kind = their_mass / (own_mass + their_mass), int(bodies[1]["kind"])
    relative = abs(own - theirs)
    if closing > relative + 2.0 * simulation.world.clock["grip"][0] * simulation.settings.dt:
        relative = closing  # the other took a blow in the last step, which is in no row yet
    # Those in the lighter of two vehicles take more than the half of the blow that two like cars take each.
    occupants = 2.0 * max(share, 1.0 - share if kind != OBSTACLE else 0.0) / ONE_IN_TEN_IN_A_CAR
    violence = relative * (1.0 / ONE_IN_TEN[name] if (name := KIND_NAMES[kind]) in ONE_IN_TEN else occupants)
    return Severity(abs(own), abs(theirs), relative, closing * (1.0 if kind == OBSTACLE else share), violence)
