"""A population of sober, attentive drivers: how their perception differs from the truth, and from each other's."""

from typing import NamedTuple

from hdsim_drivers.perception.program import Edit, Layer

DRIFT_SECONDS, FLICKER_SECONDS = 30.0, 3.0  # between independent errors of distance, and of the leader's speed
DELAY_SPREAD = 0.2  # standard deviation of the delay between drivers, as a share of its mean
LANE_WOBBLE = 0.25  # m; it gives the published 20 cm of spread in lane position
DISTANCE_PLACE = 1  # index of the `distance` edit in a baseline


class Population(NamedTuple):
    """What `hdsim calibrate` fits. Distances and speeds are those of the vehicle ahead, and errors are shares."""

    distance_bias: float
    distance_spread: float  # between drivers
    distance_drift: float  # of one driver over time
    speed_bias: float
    speed_flicker: float
    delay: float  # s

    def baseline(self) -> Layer:
        ahead = {"where": ("ahead",)}
        distance = {"amount": self.distance_bias, "spread": self.distance_spread, "wobble": self.distance_drift}
        speed = {"amount": self.speed_bias, "wobble": self.speed_flicker}
        return (
            Edit(kind="delay", amount=self.delay, spread=round(DELAY_SPREAD * self.delay, 4)),
            Edit.model_validate({"kind": "distance", "wobble_seconds": DRIFT_SECONDS, **distance, **ahead}),
            Edit(kind="own_speed", amount=0.02, spread=0.035, wobble=0.02, wobble_seconds=15.0),
            Edit(kind="lane_offset", spread=0.04, wobble=LANE_WOBBLE, wobble_seconds=5.0),
            Edit.model_validate({"kind": "others_speed", "wobble_seconds": FLICKER_SECONDS, **speed, **ahead}),
        )


# Fitted to 225 pairs of NGSIM I-80 (U.S. DOT FHWA, doi:10.21949/1504477).
TYPICAL_DRIVERS = Population(0.064, 0.422, 0.194, -0.109, 0.088, 0.693)
