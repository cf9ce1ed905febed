"""Changes that are no bugs. A search must not expose them."""

from hdsim import Control, Observation
from hdsim_validation.planted.bug import Bug


class NoBrakeLights(Bug):
    """Is not told of brake lights, which it never reads."""

    stage = "perception"

    def see(self, obs: Observation) -> None:
        for other in obs.objects:
            other.braking = False


class RoundedControls(Bug):
    """Rounds its controls to 0.01 m/s² and 0.1 mrad, as a bus message would."""

    stage = "control"

    def act(self, control: Control, obs: Observation) -> None:
        control.accel, control.steer = round(control.accel, 2), round(control.steer, 4)
