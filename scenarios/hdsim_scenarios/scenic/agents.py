"""What the model's classes must be able to do for the domain's actions."""

from typing import Any

from scenic.domains.driving.actions import Steers, Walks

from hdsim_scenarios.scenic.actor_adapter import ActorAdapter
from hdsim_scenarios.scenic.routes import QUARTER_TURN


class Movable:
    adapter: ActorAdapter

    @property
    def crashed(self) -> bool:
        return self.adapter is not None and self.adapter.crashed

    def setPosition(self, pos: Any, elevation: float | None) -> None:
        self.adapter.move(pos[0], pos[1])

    def setVelocity(self, vel: Any) -> None:
        self.adapter.set_velocity(vel[0], vel[1])


class Wheeled(Steers):
    adapter: ActorAdapter

    def setThrottle(self, throttle: float) -> None:
        self.adapter.take_controls(throttle=throttle)

    def setSteering(self, steering: float) -> None:
        self.adapter.take_controls(steer=steering)

    def setBraking(self, braking: float) -> None:
        self.adapter.take_controls(brake=braking)

    def setHandbrake(self, handbrake: bool) -> None:
        self.adapter.take_controls(handbrake=handbrake)

    def setReverse(self, reverse: bool) -> None:
        self.adapter.take_controls(reverse=reverse)


class OnFoot(Walks):
    adapter: ActorAdapter

    def setWalkingDirection(self, heading: float) -> None:
        self.adapter.take_controls(bearing=heading + QUARTER_TURN)

    def setWalkingSpeed(self, speed: float) -> None:
        self.adapter.take_controls(pace=speed)
