"""Scenic actions beyond the driving domain's: hdsim's own, and those of Scenic's CARLA model."""

import warnings
from dataclasses import dataclass
from typing import Any

from scenic.core.dynamics import Action
from scenic.domains.driving.actions import SetPositionAction, SteeringAction, Steers, WalkingAction, Walks

from hdsim.errors import suggest
from hdsim.stack.control import SIDES
from hdsim_drivers.styles.library import NORMAL, parse_style
from hdsim_scenarios.scenic.actor_adapter import finite
from hdsim_scenarios.scenic.lights import state_named

__all__ = [
    "HumanDriveAction",
    "LapseAction",
    "SetAutopilotAction",
    "SetGearAction",
    "SetIndicatorAction",
    "SetJumpAction",
    "SetLocationAction",
    "SetManualFirstGearShiftAction",
    "SetManualGearShiftAction",
    "SetTrafficLightAction",
    "SetTransformAction",
    "SetVehicleLightStateAction",
    "SetWalkAction",
]

MAX_SEVERITY = 3.0
_INDICATORS = {name: side for side, name in SIDES.items()}
_LEFT_BLINKER, _RIGHT_BLINKER = 32, 16  # bits of carla.VehicleLightState

SetLocationAction = SetPositionAction


@dataclass
class HumanDriveAction(Action):
    """Hands over to one of hdsim's drivers or pedestrians, until an action takes the controls back."""

    style: str = NORMAL
    severity: float = 1.0
    trajectory: list[Any] | None = None
    driven_for: float = 0.0

    def __post_init__(self) -> None:
        self.style = parse_style(self.style)
        if not 0.0 <= self.severity <= MAX_SEVERITY:
            raise ValueError(f"the severity {self.severity} should be 0 to {MAX_SEVERITY:g}")
        if finite(self.driven_for, "time driven") < 0.0:
            raise ValueError(f"driven_for {self.driven_for} should be 0 or more")

    def canBeTakenBy(self, agent: Any) -> bool:
        return isinstance(agent, Steers | Walks)

    def applyTo(self, obj: Any, sim: Any) -> None:
        obj.adapter.assign_driver(self.style, self.severity, self.trajectory, self.driven_for)


@dataclass
class LapseAction(SteeringAction):
    """Starts a lapse of attention: switches on the attention layer of the driver's style."""

    duration: float  # s
    strength: float = 1.0

    def __post_init__(self) -> None:
        if finite(self.duration, "duration") <= 0.0 or not 0.0 <= self.strength <= 1.0:
            raise ValueError(f"a lapse of {self.duration} s at {self.strength} needs a time, and a strength of 0 to 1")

    def applyTo(self, obj: Any, sim: Any) -> None:
        obj.adapter.lapse(float(self.duration), float(self.strength))


class SetIndicatorAction(SteeringAction):
    def __init__(self, side: str | None) -> None:
        if side not in _INDICATORS:
            raise ValueError(f"an indicator cannot be '{side}'. {suggest(str(side), map(str, _INDICATORS))}")
        self.side = _INDICATORS[side]

    def applyTo(self, obj: Any, sim: Any) -> None:
        obj.adapter.indicator = self.side


class SetVehicleLightStateAction(SetIndicatorAction):
    def __init__(self, vehicleLightState: int) -> None:
        self.side = bool(int(vehicleLightState) & _LEFT_BLINKER) - bool(int(vehicleLightState) & _RIGHT_BLINKER)


class _SetSelfDriving(Action):
    enabled: bool

    def applyTo(self, obj: Any, sim: Any) -> None:
        if self.enabled:
            obj.adapter.assign_driver(NORMAL)
        else:
            obj.adapter.remove_driver()


class SetAutopilotAction(_SetSelfDriving, SteeringAction):
    def __init__(self, enabled: bool, **options: Any) -> None:
        self.enabled = enabled
        if options:
            warnings.warn(f"hdsim's driver stands in for the autopilot, and ignores {', '.join(options)}", stacklevel=2)


class SetWalkAction(_SetSelfDriving, WalkingAction):
    def __init__(self, enabled: bool, maxSpeed: float | None = None) -> None:
        self.enabled = enabled


@dataclass
class SetTrafficLightAction(SteeringAction):
    color: str
    distance: float = 100.0
    group: bool = False  # it has no effect in CARLA either

    def __post_init__(self) -> None:
        state_named(self.color)

    def applyTo(self, obj: Any, sim: Any) -> None:
        sim.lights.show(sim.lights.ahead_of(obj.adapter, self.distance), self.color)


@dataclass
class SetTransformAction(Action):
    pos: Any
    heading: float

    def applyTo(self, obj: Any, sim: Any) -> None:
        obj.adapter.move(self.pos[0], self.pos[1], self.heading)


@dataclass
class SetGearAction(SteeringAction):
    gear: int

    def applyTo(self, obj: Any, sim: Any) -> None:
        obj.setReverse(self.gear < 0)


class _WithoutEffect(Action):
    """An action that does nothing here: hdsim has no gearbox, and nobody leaves the ground."""

    def __init__(self, on: bool = True) -> None:
        pass

    def applyTo(self, obj: Any, sim: Any) -> None:
        pass


SetManualGearShiftAction = SetManualFirstGearShiftAction = SetJumpAction = _WithoutEffect
