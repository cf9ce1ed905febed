"""What the model's classes must be able to do for the domain's actions."""

from typing import Any

from scenic.domains.driving.actions import Steers, Walks

from hdsim_scenarios.scenic.puppet import Puppet
from hdsim_scenarios.scenic.ways import QUARTER_TURN


class Movable:
    puppet: Puppet

    @property
    def crashed(self) -> bool:
        return self.puppet is not None and self.puppet.crashed

    def setPosition(self, pos: Any, elevation: float | None) -> None:
        self.puppet.move(pos[0], pos[1])

    def setVelocity(self, vel: Any) -> None:
        self.puppet.set_velocity(vel[0], vel[1])


class Wheeled(Steers):
    puppet: Puppet

    def setThrottle(self, throttle: float) -> None:
        self.puppet.take_controls(throttle=throttle)

    def setSteering(self, steering: float) -> None:
        self.puppet.take_controls(steer=steering)

    def setBraking(self, braking: float) -> None:
        self.puppet.take_controls(brake=braking)

    def setHandbrake(self, handbrake: bool) -> None:
        self.puppet.take_controls(handbrake=handbrake)

    def setReverse(self, reverse: bool) -> None:
        self.puppet.take_controls(reverse=reverse)


class OnFoot(Walks):
    puppet: Puppet

    def setWalkingDirection(self, heading: float) -> None:
        self.puppet.take_controls(bearing=heading + QUARTER_TURN)

    def setWalkingSpeed(self, speed: float) -> None:
        self.puppet.take_controls(pace=speed)
