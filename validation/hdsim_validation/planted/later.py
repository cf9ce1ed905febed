"""The later half of the planted bugs: those written after the search was finished, without knowledge of it."""

import cmath
import math
from collections import deque

import numpy as np

from hdsim import Control, Observation, ResetInfo
from hdsim.stack.observation import SensedObject
from hdsim_validation.planted.bug import Bug


def place_of(other: SensedObject, obs: Observation) -> complex:
    """Metres ahead of the ego (real), and to its left (imaginary)."""
    return complex(other.x - obs.ego.x, other.y - obs.ego.y) * cmath.rect(1.0, -obs.ego.heading)


def is_beside(person: SensedObject, vehicle: SensedObject, reach: float) -> bool:
    offset = complex(person.x - vehicle.x, person.y - vehicle.y) * cmath.rect(1.0, -vehicle.heading)
    return abs(offset.real) < 0.5 * vehicle.length + reach and abs(offset.imag) < 0.5 * vehicle.width + reach


class NarrowView(Bug):
    """Sees only within 30° of straight ahead, and does not know it."""

    stage = "perception"

    def see(self, obs: Observation) -> None:
        obs.objects = [other for other in obs.objects if abs(cmath.phase(place_of(other, obs))) < math.radians(30.0)]


class FarMotorcycles(Bug):
    """Takes a motorcycle for a car, and so from its width for twice as far away."""

    stage, planner = "perception", "example"

    def see(self, obs: Observation) -> None:
        for other in obs.objects:
            if other.kind == "motorcycle":
                other.kind, other.x, other.y = "car", 2.0 * other.x - obs.ego.x, 2.0 * other.y - obs.ego.y


class MergesPeopleWithVehicles(Bug):
    """Clusters a pedestrian within 1.5 m of a vehicle into that vehicle."""

    stage = "perception"

    def see(self, obs: Observation) -> None:
        vehicles = [other for other in obs.objects if other.kind != "pedestrian"]
        obs.objects = [
            other
            for other in obs.objects
            if other.kind != "pedestrian" or not any(is_beside(other, vehicle, 1.5) for vehicle in vehicles)
        ]


class PedestriansStand(Bug):
    """Keeps no history of a pedestrian, and so predicts that each stays where they are."""

    stage, planner = "prediction", "example"

    def see(self, obs: Observation) -> None:
        for other in obs.objects:
            if other.kind == "pedestrian":
                other.vx = other.vy = 0.0


class SmoothedVelocities(Bug):
    """Predicts from velocities that are smoothed with a time constant of 2 s."""

    stage = "prediction"

    def __init__(self, info: ResetInfo) -> None:
        super().__init__(info)
        self.velocities: dict[int, complex] = {}

    def see(self, obs: Observation) -> None:
        before, self.velocities = self.velocities, {}
        for other in obs.objects:
            measured = complex(other.vx, other.vy)
            smoothed = measured + (before.get(other.id, measured) - measured) * math.exp(-self.info.dt / 2.0)
            self.velocities[other.id], other.vx, other.vy = smoothed, smoothed.real, smoothed.imag


class LeaderWillLeave(Bug):
    """Expects a vehicle that is 0.5 m off its route, and moving further off, to be a lane away when it gets there."""

    stage = "prediction"

    def see(self, obs: Observation) -> None:
        route = obs.route[:, 0] + 1j * obs.route[:, 1]
        for other in obs.objects if len(route) > 1 else ():
            place = complex(other.x, other.y)
            nearest = np.abs(place - route[:-1]).argmin()
            direction = cmath.rect(1.0, cmath.phase(route[nearest + 1] - route[nearest]))
            offset, velocity = (place - route[nearest]) / direction, complex(other.vx, other.vy) / direction
            side = math.copysign(1.0, offset.imag)
            is_leaving = abs(offset.imag) > 0.5 and abs(offset) < 3.0 and 0.2 < side * velocity.imag < velocity.real
            if is_leaving and other.kind != "pedestrian":
                place += 1j * direction * (3.5 * side - offset.imag)
                other.x, other.y = place.real, place.imag


class SuppressesEmergencies(Bug):
    """Takes a need to brake at over 4 m/s² for a false alarm, and coasts, until it has lasted for 1 s."""

    stage, ticks = "planning", 0

    def act(self, control: Control, obs: Observation) -> None:
        self.ticks = self.ticks + 1 if control.accel < -4.0 else 0
        if 0 < self.ticks <= round(1.0 / self.info.dt):
            control.accel = 0.0


class GapToCentre(Bug):
    """Measures its gap to the centre of whoever is ahead, not to their rear."""

    stage = "planning"

    def see(self, obs: Observation) -> None:
        for other in obs.objects:
            other.length = min(other.length, 0.1)


class TurnsOnRed(Bug):
    """Takes every red light for green where its route turns, as if it had an arrow."""

    stage, planner = "planning", "example"

    def see(self, obs: Observation) -> None:
        steps = np.diff(obs.route[:, 0] + 1j * obs.route[:, 1])
        for signal in obs.signals:
            if signal.state == "red" and signal.distance is not None:
                beyond = steps[max(int(signal.distance), 0) :][:30]  # m, through the junction
                if len(beyond) and abs(cmath.phase(beyond[-1] * beyond[0].conjugate())) > math.radians(45.0):
                    signal.state = "green"


class HoldReleases(Bug):
    """Lets go of the brake after standing for 3 s, and creeps until the planner asks to move off."""

    stage, stood = "control", 0.0

    def act(self, control: Control, obs: Observation) -> None:
        if control.accel > 0.3:
            self.stood = 0.0
        elif self.stood >= 3.0:
            control.accel = 0.5 * (1.5 - obs.ego.speed)  # the idling engine levels off at 1.5 m/s
        elif obs.ego.speed < 0.1:
            self.stood += self.info.dt


class LateSteering(Bug):
    """Steers 0.4 s late, and does not allow for it."""

    stage, planner = "control", "example"

    def __init__(self, info: ResetInfo) -> None:
        super().__init__(info)
        self.backlog: deque[float] = deque(maxlen=round(0.4 / info.dt) + 1)

    def act(self, control: Control, obs: Observation) -> None:
        self.backlog.append(control.steer)
        control.steer = self.backlog[0]


class BrakeTimesOut(Bug):
    """Drops the brake for 1 s whenever it has braked at over 2 m/s² for 2 s on end."""

    stage, ticks = "control", 0

    def act(self, control: Control, obs: Observation) -> None:
        is_dropped = self.ticks >= round(2.0 / self.info.dt)
        self.ticks = (self.ticks + 1) % round(3.0 / self.info.dt) if is_dropped or control.accel < -2.0 else 0
        if is_dropped:
            control.accel = max(control.accel, 0.0)
