"""Draws a program's VerifAI parameters from the episode's seed.

VerifAI's own samplers keep their place in a sequence, so each process would begin with the same scene.
"""

import random
from typing import Any

from scenic.core.external_params import ExternalSampler, VerifaiDiscreteRange, VerifaiRange, VerifaiSampler

from hdsim_sim.console import say


class SeededSampler(ExternalSampler):
    """Draws from Python's global generator, as Scenic's own distributions do."""

    def __init__(self, params: tuple[Any, ...]) -> None:
        super().__init__(params, {})
        self._params = params
        for index, param in enumerate(params):
            param.sampler, param.index = self, index

    def nextSample(self, feedback: Any) -> list[Any]:
        return [_draw(param) for param in self._params]

    def valueFor(self, param: Any) -> Any:
        return self.cachedSample[param.index]


def seed_verifai(scenario: Any) -> None:
    """Give a compiled program the seeded sampler, unless it has a sampler class of its own."""
    if type(scenario.externalSampler) is not VerifaiSampler:
        return
    if (kind := scenario.params.get("verifaiSamplerType", "random")) != "random":
        say(f"Note: the VerifAI sampler '{kind}' is not used. Its parameters are drawn at random, by --seed.")
    scenario.externalSampler = SeededSampler(scenario.externalParams)


def _draw(param: Any) -> Any:
    if not isinstance(param, VerifaiRange | VerifaiDiscreteRange):
        return param.domain.uniformPoint()
    ((low, high),) = param.domain.intervals
    bucket = random.choices(range(len(param.probs)), param.probs)[0] if param.probs else None
    if isinstance(param, VerifaiDiscreteRange):
        return (random.randint(low, high) if bucket is None else low + bucket,)
    share = random.random() if bucket is None else (bucket + random.random()) / len(param.probs)
    return (low + share * (high - low),)
