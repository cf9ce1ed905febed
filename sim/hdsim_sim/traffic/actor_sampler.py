"""Sampling each background vehicle's style and body, from the seed and the actor's id alone."""

import math

from hdsim import rng
from hdsim.engine.bodies import Body, draw_body
from hdsim_drivers.styles.mix import parse_fleet, parse_traffic
from hdsim_sim.settings import EpisodeSettings

FIRST_PARKED_ID, FIRST_PEDESTRIAN_ID = 100_000_000, 200_000_000  # vehicles count from 1, whoever else is there
GOLDEN = (math.sqrt(5.0) - 1.0) / 2.0


class ActorSampler:
    def __init__(self, settings: EpisodeSettings) -> None:
        self._seed, self._count = settings.seed, max(settings.vehicles, 1)
        self._traffic = parse_traffic(settings.traffic, len(settings.describe))
        self._fleet = parse_fleet(settings.fleet)
        self._stride = round(GOLDEN * self._count)
        while math.gcd(self._stride, self._count) != 1:
            self._stride += 1

    def style(self, actor: int) -> str:
        """Systematic sampling: each run of `vehicles` ids holds the mix's shares as exactly as whole drivers can."""
        block, place = divmod(actor - 1, self._count)
        offset = rng.draw_uniform(self._seed, 0, rng.STYLE, block)
        return self._traffic.pick((place * self._stride % self._count + offset) / self._count)

    def body(self, actor: int) -> Body:
        return draw_body(self._fleet.pick(rng.draw_uniform(self._seed, actor, rng.BODY, 2)), self._seed, actor)

    def car(self, actor: int) -> Body:
        """A car's body, for when the map has no place for the actor's own."""
        return draw_body("car", self._seed, actor)
